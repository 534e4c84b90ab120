"""What else a new node of a choosing group could be, if the cloud is out of the offering that was planned."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence

import numpy as np

from poolctl.model.catalogue import family_of
from poolctl.model.offerings import OfferingKey
from poolctl.planner.placement.placer import Demand
from poolctl.planner.scale_up.markets import market_room
from poolctl.planner.scale_up.suitability import Suitability
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Choice
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.base import Supply
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask

MOST_FALLBACKS = 60  # as many as Karpenter gives EC2 in one call
_ON_DEMAND_AFTER_SPOT = 20
# Sizes of one family tend to run out together.
_SIZES_OF_A_FAMILY = 2
# Past this multiple of the cheapest fallback's price, it is better to wait a cycle and pack the pods anew.
_DEAREST = 2.0


def fallbacks(
    cluster: PlannedCluster, sizes: Sizes, placed: Sequence[Demand], for_saving: Container[str]
) -> dict[int, tuple[OfferingKey, ...]]:
    """By row, best first. Like nodes share a list, so that they can be launched in one call.

    The nodes that are named in `for_saving` get only those that cost about the same.
    """
    bought = [each for each in sizes.bought if each.group.spec.choose and each.why != "OutageProbe"]
    pods: dict[int, Counter[PodClass]] = {each.row: Counter() for each in bought}
    for demand in placed if bought else ():
        for row in filter(pods.__contains__, demand.rows):
            pods[row][demand.pod_class] += 1
    ruled = [each.pod_class for each in placed if bought and cluster.fit.checks(each.pod_class).constraints]
    alike: dict[tuple[Choice, bool, Hashable], list[int]] = defaultdict(list)
    for each in bought:
        saves = cluster.trial.nodes[each.row].name in for_saving
        alike[each.choice, saves, frozenset(cluster.fit.checks(pod).static for pod in pods[each.row])].append(each.row)
    found: dict[int, tuple[OfferingKey, ...]] = {}
    for (choice, saves, _), rows in alike.items():
        group = choice.group
        assert isinstance(group, ChoosingGroup)
        allowed = _holding(cluster, group, choice, [pods[row] for row in rows], ruled) & group.available
        own = group.listing.index[choice.key]
        # Every new node may fall back at once, so each has an equal part of what a limit leaves.
        for weights, left in sizes.weights(group):
            allowed &= weights <= weights[own] * (not choice.prepaid) + max(left, 0) / len(bought) + 1e-9
        allowed &= market_room(cluster, sizes, group, dict.fromkeys(pods[rows[0]], 0), 1.0) >= len(rows)
        if saves:
            # Two thirds of the least saving remain, even if every successor falls back.
            dearest = choice.rank_price * (1 + group.policy.minimum_saving / 3)
            allowed &= group.price_columns.quoted & (group.price_columns.per_hour <= dearest)
        allowed[own] = False
        found |= dict.fromkeys(rows, _best_of(group, allowed & ~group.price_columns.doubtful, own))
    return found


def _holding(
    cluster: PlannedCluster,
    group: ChoosingGroup,
    choice: Choice,
    loads: Sequence[Counter[PodClass]],
    ruled: Iterable[PodClass],
) -> Mask:
    """The offerings that hold any one of the loads. `ruled` are the plan's pods that have rules on other pods."""
    fits, own = Suitability.of(cluster, group), group.listing.index[choice.key]
    classes, most = {pod for load in loads for pod in load}, Counter[Supply]()
    for load in loads:
        asked: Counter[Supply] = Counter()
        for pod, count in load.items():
            asked.update({supply: amount * count for supply, amount in cluster.fit.checks(pod).needs})
        most |= asked

    def concerns(pod: PodClass) -> bool:
        counts = (each.counted for each in cluster.fit.checks(pod).constraints if each.counted)
        return pod in classes or any(not classes.isdisjoint(each.weighed) for each in counts)

    domains = fits.domains(filter(concerns, ruled))
    masks = [fits.can_work, domains == domains[own], *map(fits.static, classes)]
    masks += (fits.room(supply) >= amount for supply, amount in most.items())
    if group.policy.zone_balance:
        masks.append(group.table.zones == group.table.zones[own])
    return np.asarray(np.all(masks, axis=0))


def _best_of(group: ChoosingGroup, allowed: Mask, own: int) -> tuple[OfferingKey, ...]:
    spot = group.table.spot
    on_demand = list(_varied(group, allowed & ~spot, own))
    first = list(_varied(group, allowed & spot, own)) if spot[own] or not on_demand else []
    return tuple([*first[: MOST_FALLBACKS - min(len(on_demand), _ON_DEMAND_AFTER_SPOT)], *on_demand][:MOST_FALLBACKS])


def _varied(group: ChoosingGroup, allowed: Mask, own: int) -> Iterator[OfferingKey]:
    prices, zones, rows = group.price_columns.per_hour, group.table.zones, np.flatnonzero(allowed)
    rows = rows[prices[rows] <= _DEAREST * max(prices[rows].min(initial=np.inf), prices[own])]
    taken: Counter[tuple[str, str]] = Counter()
    for index in rows[np.lexsort((zones[rows] != zones[own], prices[rows]))][: 4 * MOST_FALLBACKS].tolist():
        key = group.listing.keys[index]
        taken[family_of(key.machine_type), key.zone] += 1
        if taken[family_of(key.machine_type), key.zone] <= _SIZES_OF_A_FAMILY:
            yield key
