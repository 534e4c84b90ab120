"""What the node groups cost before and after a plan."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from poolctl.model.group_warnings import named
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.planner.cycle import Cycle
from poolctl.planner.result import Cost, PrepaidUse
from poolctl.planner.state.groups import Choice, Group, total_price
from poolctl.planner.state.pricing import PriceBook


class _Machine(NamedTuple):
    price: float | None
    estimate: float


def _running(group: Group, node: Node) -> _Machine:
    return _Machine(group.price_of(node), group.estimate_of(node))


def _coming(choice: Choice) -> _Machine:
    choice = choice if choice.sure or choice.prepaid else choice.group.any_offering
    return _Machine(choice.price, choice.estimate)


def plan_cost(cycle: Cycle) -> Cost:
    groups = cycle.planning.groups
    running = {node.name: _running(group, node) for group in groups.values() for node in group.nodes}
    ordered = [_coming(each) for group in groups.values() for each in group.ordered]
    bought = [_coming(each.choice) for each in cycle.sizes.bought]
    removed = [
        running.get(each.name) or _coming(groups[each.node_group].any_offering) for each in cycle.ledger.removals
    ]
    parts = ([*running.values(), *ordered], bought, removed)
    current, added, saved = (total_price(each.price for each in part) for part in parts)
    about_now, about_added, about_saved = (sum(each.estimate for each in part) for part in parts)
    cooling = (
        running[cycle.planning.cluster.nodes[row].name].estimate if stay.saves is None else stay.saves
        for row, stay in cycle.ledger.kept.items()
        if stay.why.reason == "Cooldown" and row not in cycle.ledger.rows
    )
    return Cost(
        current_per_hour=current,
        target_per_hour=None if saved is None else total_price([current, added, -saved]),
        added_per_hour=added,
        added_lower_bound_per_hour=None if added is None else round(cycle.least_price, 6),
        estimated=None in (current, added, saved),
        estimated_current_per_hour=round(about_now, 6),
        estimated_target_per_hour=round(about_now + about_added - about_saved, 6),
        cooldown_saving_per_hour=round(sum(cooling), 6),
        prepaid=prepaid_use(groups.prices),
    )


def prepaid_use(book: PriceBook) -> list[PrepaidUse]:
    return [
        PrepaidUse(
            name=each.spec.name,
            unit=each.spec.unit,
            amount=each.spec.amount,
            used=round(each.used, 6),
            machines=each.machines,
            worth_per_hour=round(each.worth, 6),
        )
        for each in book.commitments
    ]


def _priced_nodes(group: Group) -> Iterable[Node]:
    if group.spec.choose and "spot" in group.spec.choose.allowed_capacity_types:
        return [*group.nodes, group.choice(OfferingKey(capacity_type="spot")).template]
    return group.nodes or ([] if group.spec.choose else group.variants)


def spot_warnings(groups: Iterable[Group]) -> Iterator[str]:
    mispriced = [
        group
        for group in groups
        if any(group.prices.of(node, group.spec).on_demand_for_spot for node in _priced_nodes(group))
    ]
    # A group that chooses has no pricePerHour of its own, so it needs other advice.
    for chooses, advice in (
        (False, "Give a spot group its own pricePerHour, or leave prices out to have them looked up."),
        (True, "`poolctl prices` fetches spot prices, and --prices reads a table of them."),
    ):
        if names := [group.name for group in mispriced if bool(group.spec.choose) == chooses]:
            yield f"Spot machines in {named(names)} are billed at the config's on-demand price. {advice}"
