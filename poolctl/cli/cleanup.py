"""`poolctl cleanup`."""

from poolctl.cli import options
from poolctl.cli.acting import UnusedAllowSimulated, connect, live_config
from poolctl.cli.options import Format
from poolctl.cli.output import write_data, write_lines
from poolctl.model import keys
from poolctl.model.errors import PoolctlError
from poolctl.report.text import counted, listed

EXAMPLES = options.examples(("After uninstalling the controller", "poolctl cleanup --config pools.yaml"))


@options.with_live_source
def cleanup(
    source: options.Source, output: options.Output = Format.TABLE, allow_simulated: UnusedAllowSimulated = False
) -> None:
    """Take poolctl's taints and annotations off every node.

    Stop the controller first: this takes its Lease. It lists the node groups whose new machines will still register
    with the hold, which nothing will lift.
    """
    from poolctl.cli.logs import configure_logging
    from poolctl.controller.once import clean_up

    configure_logging()
    done = clean_up(live_config(source), *connect(source))
    if output is Format.TABLE:
        lines = [f"Cleaned {counted(len(done.nodes), 'node')}" + (f": {listed(done.nodes)}." if done.nodes else ".")]
        if done.ending:
            lines.append(f"Left tainted, since their machines are being ended: {listed(done.ending, None)}.")
        if done.holding:
            lines.append(f"Take the taint {keys.HOLD} out of the templates of: {listed(done.holding, None)}.")
        write_lines(lines)
    else:
        found = {"cleanedNodes": done.nodes, "endingNodes": done.ending, "groupsWithHold": done.holding}
        write_data({"apiVersion": "poolctl.io/v1", "kind": "Cleanup", **found}, output)
    if done.failed:
        raise PoolctlError(f"could not clean {listed(done.failed)}; run it again")
