"""`poolctl apply`."""

import logging
from typing import Annotated

import typer

from poolctl.cli import options
from poolctl.cli.acting import AllowSimulated, connect, stop_on_signal, writing_config
from poolctl.cli.options import Format
from poolctl.cli.output import write_data, write_report
from poolctl.cli.times import patience
from poolctl.model.errors import InputError, PoolctlError

EXAMPLES = options.examples(
    ("Look, then act", "poolctl plan --config pools.yaml && poolctl apply --config pools.yaml"),
    ("Give drains two minutes at most", "poolctl apply --config pools.yaml --timeout 2m"),
)


@options.with_live_source
def apply(
    source: options.Source,
    allow_simulated: AllowSimulated = False,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for drains and steered nodes.")
    ] = "20m",
    output: options.Output = Format.TABLE,
    everything: options.Everything = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", hidden=True)] = False,
) -> None:
    """Run one cycle and act on it.

    It takes the Lease, so it refuses to run beside `poolctl run`. It waits for its drains and for steered nodes, but
    not for other machines to boot. It prints the plan that it carried out.
    """
    from poolctl.cli.inputs import given_prices
    from poolctl.cli.logs import configure_logging
    from poolctl.controller.once import apply_once

    if dry_run:
        raise InputError("apply always writes; `poolctl plan` shows what it would do")
    configure_logging(logging.DEBUG if source.verbose else logging.INFO)
    config, seconds = writing_config(source, allow_simulated), patience("--timeout", timeout, least=1)
    prices = given_prices(source)
    client, namespace = connect(source)
    (observed, plan), problems = apply_once(config, client, namespace, seconds, stop_on_signal(), prices)
    if output is Format.TABLE:
        from poolctl.report.plan_table import plan_report

        write_report(plan_report(plan, observed.state, everything=everything, dry_run=False))
    else:
        write_data(plan.model_dump(mode="json"), output)
    if problems:
        raise PoolctlError(*problems)
