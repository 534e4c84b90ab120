"""`poolctl cleanup`."""

from poolctl.cli import options
from poolctl.cli.apply_options import connect, live_config_path
from poolctl.cli.options import Format
from poolctl.cli.output import write, write_data
from poolctl.cli.pause import Unused
from poolctl.model import keys
from poolctl.model.errors import InputError, PoolctlError
from poolctl.report.text import counted, listed, printable

EXAMPLES = options.examples(("After uninstalling the controller", "poolctl cleanup --config pools.yaml"))


@options.with_source
def cleanup(source: options.Source, output: options.Output = Format.TABLE, allow_simulated: Unused = False) -> None:
    """Take poolctl's taints and annotations off every node.

    Stop the controller first: this takes its Lease. It lists the node groups whose new machines will still register
    with the hold, which nothing will lift.
    """
    from poolctl.cli.inputs import checked_config
    from poolctl.cli.logs import configure_logging
    from poolctl.controller.once import clean_up

    configure_logging()
    if (path := live_config_path(source)) is None:
        raise InputError("cleanup needs --config FILE, to tell which node groups add the hold")
    config = checked_config(path)
    done = clean_up(config, *connect(source))
    if output is Format.TABLE:
        lines = [f"Cleaned {counted(len(done.nodes), 'node')}" + (f": {listed(done.nodes)}." if done.nodes else ".")]
        if done.ending:
            lines.append(f"Left tainted, since their machines are being ended: {listed(done.ending, None)}.")
        if done.holding:
            lines.append(f"Take the taint {keys.HOLD} out of the templates of: {listed(done.holding, None)}.")
        write("".join(f"{printable(line)}\n" for line in lines))
    else:
        found = {"cleanedNodes": done.nodes, "endingNodes": done.ending, "groupsWithHold": done.holding}
        write_data({"apiVersion": "poolctl.io/v1", "kind": "Cleanup", **found}, output)
    if done.failed:
        raise PoolctlError(f"could not clean {listed(done.failed)}; run it again")
