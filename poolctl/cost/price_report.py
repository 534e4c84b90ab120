"""The prices in use, where each comes from, and what a reader should know of them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from poolctl.config.schema import Config
from poolctl.cost.bill import Bill, bill_of
from poolctl.cost.result import MachinePrice, Origin, PriceReport
from poolctl.model.cluster import ClusterState
from poolctl.model.group_warnings import named
from poolctl.model.prices import CORE_RATE, GIB_RATE, GPU_RATE, SPOT_SHARE, PriceList, is_serverless
from poolctl.model.times import format_time
from poolctl.planner.state.pricing import ESTIMATE, PriceBook

_OLD = 7 * 86400.0


def listed_prices(lists: Sequence[PriceList]) -> PriceReport:
    prices = [
        MachinePrice(
            name=one.name, capacity_type=one.capacity_type, place=one.place, per_hour=one.per_hour, source=each.source
        )
        for each in lists
        for one in each.quotes
    ]
    return PriceReport(sources=_origins(lists), prices=sorted(prices, key=lambda each: (each.name, each.capacity_type)))


def node_prices(state: ClusterState, config: Config, now: float) -> PriceReport:
    bill = bill_of(state, config)
    notes = list(price_notes(state, config, bill, now))
    return PriceReport(sources=_origins(state.prices.lists), prices=machine_prices(bill), notes=notes)


def machine_prices(bill: Bill) -> list[MachinePrice]:
    """The largest part of the bill first."""
    kinds = Counter(
        ("(serverless)" if is_serverless(node) else node.machine_type or "(no type)", capacity, node.zone, *price[:2])
        for node, _, _, capacity, price in bill.values()
    )
    prices = [
        MachinePrice(
            name=name, capacity_type=capacity, place=zone, per_hour=round(price, 6), source=source, nodes=count
        )
        for (name, capacity, zone, price, source), count in sorted(kinds.items())
    ]
    return sorted(prices, key=lambda each: -each.per_hour * each.nodes)


def price_notes(state: ClusterState, config: Config, bill: Bill, now: float) -> Iterator[str]:
    guessed = [each for each in bill.values() if each.price.source == ESTIMATE]
    if guessed:
        types = named(sorted({each.node.machine_type or "nodes with no type" for each in guessed}))
        yield (
            f"The prices of {len(guessed):,} of {len(bill):,} nodes are estimated ({types}). The rates are "
            f"${CORE_RATE} a core, ${GIB_RATE} a GiB and ${GPU_RATE} a GPU, each an hour. "
            "`poolctl prices` fetches real ones, and --prices reads a table."
        )
    if spot := sum(each.capacity_type == "spot" for each in guessed):
        yield f"With no spot price known, {spot:,} of them are taken to cost {SPOT_SHARE:.0%} of the on-demand one."
    if sizeless := sorted(
        each.node.name for each in guessed if not each.price.per_hour and not is_serverless(each.node)
    ):
        yield f"The bill leaves out {named(sizeless)}: neither a price nor a size is known."
    if groups := sorted({each.group or each.pool for each in bill.values() if each.price.on_demand_for_spot}):
        yield f"Spot machines in {named(groups)} are billed at the config's on-demand price."
    if discount := PriceBook(state, config).discount:
        yield f"A discount of {discount * 100:g}% is taken off on-demand prices, but for the config's."
    for each in state.prices.lists:
        if each.fetched is not None and now - each.fetched > _OLD:
            yield f"The prices of {each.source} in {each.region} date from {format_time(each.fetched)}."


def _origins(lists: Sequence[PriceList]) -> list[Origin]:
    return [
        Origin(
            name=each.source,
            region=each.region,
            fetched_at=None if each.fetched is None else format_time(each.fetched),
            prices=len(each.quotes),
        )
        for each in lists
    ]
