"""`poolctl prices`."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from poolctl.cli import options
from poolctl.cli.options import Format
from poolctl.cli.output import write_data, write_report
from poolctl.cli.times import patience
from poolctl.model.errors import InputError, PoolctlError

if TYPE_CHECKING:
    from poolctl.model.prices import PriceList
    from poolctl.prices.services import Market

EXAMPLES = options.examples(
    ("Fetch what your cluster needs, and show each node's price", "poolctl prices --context prod"),
    ("The same for a dump", "poolctl prices --from dump.json"),
    ("A whole region, with no cluster", "poolctl prices --cloud azure --region westeurope -o json"),
)


class Cloud(StrEnum):
    AWS = "aws"
    AZURE = "azure"
    GOOGLE = "google"


@options.with_source
def prices(
    source: options.Source,
    cloud: Annotated[
        Cloud | None, typer.Option(case_sensitive=False, help="With --region: fetch this instead of reading a cluster.")
    ] = None,
    region: Annotated[str | None, typer.Option(metavar="NAME", help="Such as us-east-1.", show_default=False)] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Fetch even if the cache is fresh.")] = False,
    offline: Annotated[bool, typer.Option("--offline", help="Show what is known, and fetch nothing.")] = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long to wait for each answer.")] = "30s",
    output: options.Output = Format.TABLE,
    everything: options.Everything = False,
) -> None:
    """Fetch, cache and show prices.

    It asks the clouds that the nodes run in. Other commands read its cache. If a service fails, its last prices stay
    in use, and the exit status is 1.
    """
    from msgspec.structs import replace

    from poolctl.cli.inputs import given_prices, read_inputs
    from poolctl.cli.logs import configure_logging
    from poolctl.cost.price_report import listed_prices, node_prices
    from poolctl.prices.cache import for_planning, machine_types_of
    from poolctl.prices.refresher import is_offline
    from poolctl.prices.services import is_region, markets_in, markets_of
    from poolctl.report.prices_table import prices_report

    configure_logging()
    if (cloud is None) != (region is None):
        raise InputError("give --cloud and --region together, as in `poolctl prices --cloud aws --region us-east-1`")
    if region is not None and not is_region(region := region.strip().lower()):
        raise InputError(f"--region: {region!r} is not a region's name, such as us-east-1, westeurope or us-central1")
    seconds, offline = patience("--timeout", timeout, least=1), offline or is_offline()
    names_cluster = source.dumps or source.demo or source.config or source.kubeconfig or source.context
    if (cloud and region) or (source.prices and not names_cluster):
        markets = markets_in(cloud, region) if cloud and region else []
        lists, problems = _updated(markets, seconds, refresh=refresh, offline=offline)
        report = listed_prices([*given_prices(source).lists, *for_planning(lists, ())])
    else:
        inputs = read_inputs(source)
        state, config = inputs.state, inputs.config
        lists, problems = _updated(markets_of(state.nodes, config), seconds, refresh=refresh, offline=offline)
        fetched = for_planning(lists, machine_types_of(state.nodes, config))
        renewed = {(each.source, each.region) for each in fetched}
        kept = [each for each in state.prices.lists if (each.source, each.region) not in renewed]
        report = node_prices(replace(state, prices=replace(state.prices, lists=(*kept, *fetched))), config, inputs.now)
    if offline:
        why = "Nothing was fetched, because of --offline or POOLCTL_OFFLINE."
        report = report.model_copy(update={"notes": [why, *report.notes]})
    if output is Format.TABLE:
        write_report(prices_report(report, everything=everything))
    else:
        write_data(report.model_dump(mode="json"), output)
    if problems:
        raise PoolctlError(*problems)


def _updated(
    markets: Sequence["Market"], timeout: float, *, refresh: bool, offline: bool
) -> tuple[list["PriceList"], list[str]]:
    """Each market's latest prices, and what went wrong."""
    import time

    from poolctl.cli.logs import progress
    from poolctl.prices import cache

    lists, problems = [], []
    for market in markets:
        found, now = cache.load(market), time.time()
        if not offline and (refresh or now >= market.expiry(found, now)):
            try:
                with progress(f"Fetching {market}") as say:
                    found = market.fetch(timeout, lambda page: say(f"Fetching {market}, page {page}"))  # noqa: B023
                cache.store(market, found)
            except PoolctlError as error:
                problems.append(f"{market}: {error}")
        lists += [found] if found else []
    return lists, problems
