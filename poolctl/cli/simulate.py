"""`poolctl simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from poolctl.cli import options
from poolctl.cli.html_file import Html, check_page_path, write_page
from poolctl.cli.options import Format
from poolctl.cli.output import write_data, write_report

EXAMPLES = options.examples(
    ("Two configs on the built-in day", "poolctl simulate --demo --html day.html"),
    ("Your config on your arrivals", "poolctl simulate arrivals.csv --config pools.yaml"),
    ("A change, beside what runs today", "poolctl simulate arrivals.csv --config today.yaml --config proposed.yaml"),
)


def simulate(
    arrivals: Annotated[
        Path | None, typer.Argument(metavar="ARRIVALS.csv", help="The pods to replay.", show_default=False)
    ] = None,
    configs: Annotated[
        list[Path] | None,
        typer.Option("--config", metavar="FILE", help="Repeat it to compare up to four.", show_default=False),
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Replay the built-in day; without --config, under two built-in configs.")
    ] = False,
    boot_time: Annotated[
        str | None,
        typer.Option(
            "--boot-time",
            metavar="TIME[-TIME]",
            help="From an order to a Ready node. Default: within a simulated provider's bootTime, or else 60s-120s.",
        ),
    ] = None,
    stop_time: Annotated[
        str, typer.Option("--stop-time", metavar="TIME", help="How long an evicted pod takes to stop.")
    ] = "10s",
    length: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="TIME", help="How much to replay, like 7d. Default: until 1h after the last row."
        ),
    ] = None,
    now: Annotated[
        str | None,
        typer.Option(
            "--now", metavar="TIME", help="The moment from which times like 90s count. Default: a Monday, 00:00 UTC."
        ),
    ] = None,
    seed: Annotated[int, typer.Option("--seed", metavar="N", help="For boot times and the scheduler's ties.")] = 0,
    prices: options.PriceFile = None,
    discount: options.Discount = None,
    output: options.Output = Format.TABLE,
    html: Html = None,
    everything: options.Everything = False,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Log each decision to standard error.")] = False,
    dumps: Annotated[list[str] | None, typer.Option("--from", hidden=True)] = None,
    kubeconfig: options.UnusedKubeconfig = "",
    context: options.UnusedContext = "",
    namespace: options.UnusedNamespace = "",
) -> None:
    """Replay a workload over time against a config.

    It runs the real planner on virtual time, from an empty cluster, and contacts nothing. The CSV file has a header
    and a row for each pod or set of replicas:

    \b
      name,start,duration,count,cpu,memory
      web,0,8h,20,500m,1Gi
      report,1h30m,20m,1,4,16Gi
    """
    from poolctl.cli import simulate_inputs, simulate_runs
    from poolctl.cli.inputs import given_prices

    simulate_inputs.check_sources(arrivals, configs or [], demo=demo, dumps=bool(dumps))
    if html:
        check_page_path(html, prices, arrivals, *(configs or []))
    conditions = simulate_inputs.conditions(
        length, boot_time, stop_time, seed, given_prices(options.Source(prices=prices, discount=discount))
    )
    named = simulate_inputs.named_configs(configs or [])
    result = simulate_runs.run_all(simulate_inputs.workload(arrivals, now), named, conditions, verbose=verbose)
    # The page first: a reader that closes the pipe early must not cost it. Neither failure may lose the other.
    try:
        if html:
            from poolctl.report.pages.simulation import simulation_page

            write_page(html, simulation_page(result))
    finally:
        if output is Format.TABLE:
            from poolctl.report.simulation_table import simulation_report

            write_report(simulation_report(result, everything=everything))
        else:
            write_data(result.model_dump(mode="json"), output)
