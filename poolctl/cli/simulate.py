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
    ("What was paid, beside what poolctl would have paid", "poolctl simulate --from recording.jsonl"),
    ("A dump of your cluster, with more work on top", "poolctl simulate --from dump.json arrivals.csv"),
    ("Your config on your arrivals", "poolctl simulate arrivals.csv --config pools.yaml"),
    ("A change, beside what runs today", "poolctl simulate arrivals.csv --config today.yaml --config proposed.yaml"),
    ("Thrift against calm", "poolctl simulate --from recording.jsonl --eviction-price 0 --eviction-price 2"),
)


def simulate(
    arrivals: Annotated[
        Path | None, typer.Argument(metavar="ARRIVALS.csv", help="The pods to replay.", show_default=False)
    ] = None,
    dumps: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="PATH",
            help="Start from a dump, a snapshot or a recording, not from an empty cluster. - is standard input.",
            show_default=False,
        ),
    ] = None,
    configs: Annotated[
        list[Path] | None,
        typer.Option("--config", metavar="FILE", help="Repeat it to compare up to four.", show_default=False),
    ] = None,
    eviction_prices: Annotated[
        list[float] | None,
        typer.Option(
            "--eviction-price",
            metavar="N",
            help="Replay with this evictionPrice in every pool. Repeat it to compare up to four.",
            show_default=False,
        ),
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Replay the built-in day; without --config, under two built-in configs.")
    ] = False,
    boot_time: Annotated[
        str | None,
        typer.Option(
            "--boot-time",
            metavar="TIME[-TIME]",
            help="From an order to a Ready node. Default: as recorded, else within a simulated provider's bootTime, "
            "else 60s-120s.",
        ),
    ] = None,
    stop_time: Annotated[
        str, typer.Option("--stop-time", metavar="TIME", help="How long an evicted pod takes to stop.")
    ] = "10s",
    length: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="TIME",
            help="How much to replay, like 7d. Default: a recording, else to 1h after the last row, else 24h.",
        ),
    ] = None,
    now: Annotated[
        str | None,
        typer.Option(
            "--now",
            metavar="TIME",
            help="When the replay starts. Default: a dump's own time, else a Monday, 00:00 UTC.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option("--seed", metavar="N", help="For boot times and the scheduler's ties.")] = 0,
    prices: options.PriceFile = None,
    discount: options.Discount = None,
    output: options.Output = Format.TABLE,
    html: Html = None,
    everything: options.Everything = False,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Log each decision to standard error.")] = False,
    kubeconfig: options.UnusedKubeconfig = "",
    context: options.UnusedContext = "",
    namespace: options.UnusedNamespace = "",
) -> None:
    """Replay a workload, or your own cluster, over time.

    It runs the real controller on virtual time, and contacts nothing. With --from it needs no config. The CSV file has
    a header and a row for each pod or set of replicas:

    \b
      name,start,duration,count,cpu,memory
      web,0,8h,20,500m,1Gi
      report,1h30m,20m,1,4,16Gi
    """
    from poolctl.cli import simulate_inputs, simulate_runs
    from poolctl.cli.inputs import given_prices

    simulate_inputs.check_sources(arrivals, configs or [], demo=demo, dumps=dumps or [])
    to_try = simulate_inputs.eviction_prices(eviction_prices or [], configs or [])
    if html:
        check_page_path(html, prices, arrivals, *(configs or []), *(dumps or []))
    conditions = simulate_inputs.conditions(
        length, boot_time, stop_time, seed, given_prices(options.Source(prices=prices, discount=discount))
    )
    if dumps:
        result = simulate_runs.run_from(dumps, arrivals, configs or [], now, conditions, to_try, verbose=verbose)
    else:
        named = simulate_inputs.named_configs(configs or [])
        named = simulate_inputs.at_each_price(named[0][1], to_try) or named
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
