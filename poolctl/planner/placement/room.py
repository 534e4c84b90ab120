"""Using the room that is already paid for."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from poolctl.planner.packing.solve import cheapest
from poolctl.planner.placement.placer import Demand, Placer, largest_first, shortfall
from poolctl.planner.placement.problems import Item, is_local, packing_problem, pattern_of, per_node, quotas_of
from poolctl.planner.placement.turns import schedule_in_turns
from poolctl.planner.state.planned_cluster import PlannedCluster, Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.trial import Mask

# The optimiser's table of items by nodes.
_MOST_CELLS = 400_000


def use_room(planning: PlanningState, demands: Sequence[Demand]) -> None:
    """Place waiting pods, given in queue order: on Ready nodes as the scheduler will, then on nodes in flight.

    If that leaves some over, a tighter packing is looked for. Otherwise pods that were bought for could be bought
    for again; and if the scheduler does strand them, they are the next cycle's demand.
    """
    placer, open_rows = Placer(planning.cluster), planning.cluster.open_rows()
    unordered = planning.cluster.having_role(Role.READY) & open_rows
    unordered[list(planning.orders.by_row)] = False
    in_flight = bool((open_rows & ~unordered).any())

    def as_expected() -> None:
        schedule_in_turns(planning.cluster, demands, unordered)
        if in_flight:
            placer.follow(_ordered_quotas(planning, demands, open_rows))
            placer.pack(_by_priority(demands), open_rows)

    ways: list[Callable[[], object]] = [as_expected]
    if in_flight or _might_fit(planning.cluster, demands, open_rows):
        ways += tight_ways(planning.cluster, demands, open_rows)
    best_of(planning.cluster, demands, ways)


def pack_in_turn(cluster: PlannedCluster, demands: Sequence[Demand], *rooms: Mask) -> None:
    placer = Placer(cluster)
    for allowed in rooms:
        placer.pack(_by_priority(demands), allowed, placer.fullest_first())


def tight_ways(cluster: PlannedCluster, demands: Sequence[Demand], allowed: Mask) -> list[Callable[[], object]]:
    ways: list[Callable[[], object]] = [lambda: pack_in_turn(cluster, demands, allowed)]
    if sum(bool(each.missing) for each in demands) > 1:
        ways.append(lambda: _optimise(cluster, demands, allowed))
    return ways


def best_of(cluster: PlannedCluster, demands: Sequence[Demand], ways: Sequence[Callable[[], object]]) -> None:
    """Take the first way that places everything, or else the one that leaves the least."""
    start, left = cluster.trial.mark(), []
    for way in ways:
        cluster.trial.revert(start)
        way()
        left.append(shortfall(demands))
        if not any(each.missing and _has_any_room(cluster, each, start) for each in demands):
            break
    best = left.index(min(left))
    if best < len(left) - 1:
        cluster.trial.revert(start)
        ways[best]()


def _has_any_room(cluster: PlannedCluster, demand: Demand, start: int) -> bool:
    return cluster.trial.mark() > start and bool(cluster.fit.static(demand.pod_class).any())


def _by_priority(demands: Sequence[Demand]) -> list[Demand]:
    return sorted(largest_first(demands), key=lambda each: (each.purpose == "Headroom", -each.pod_class.priority))


def _might_fit(cluster: PlannedCluster, demands: Sequence[Demand], allowed: Mask) -> bool:
    """Whether the room, all added up, could hold those of the pods that fit anywhere."""
    asked: Counter[object] = Counter()
    offered: dict[object, int] = {}
    for demand in demands:
        if demand.missing and (cluster.fit.has_room(demand.pod_class) & allowed).any():
            checks = cluster.fit.checks(demand.pod_class)
            for need, (tally, amount) in zip(checks.needs, checks.left, strict=True):
                asked[need.supply] += amount * demand.missing
                left = int(np.maximum(tally.values[allowed], 0).sum(dtype=np.float64))
                offered[need.supply] = max(offered.get(need.supply, 0), left)
    return all(amount <= offered[supply] for supply, amount in asked.items())


def _ordered_quotas(planning: PlanningState, demands: Sequence[Demand], allowed: Mask) -> dict[Demand, dict[int, int]]:
    """The packing that each node was ordered for, less the pods that are on it already."""
    by_fingerprint: dict[str, list[Demand]] = {}
    for demand in demands:
        by_fingerprint.setdefault(demand.pod_class.fingerprint, []).append(demand)
    unassigned = {each: each.missing for each in demands}
    quotas: dict[Demand, dict[int, int]] = {}
    for row, order in sorted(planning.orders.by_row.items()):
        there: Counter[str] = Counter()
        for pod, count in planning.trial.residents[row].items():
            there[pod.fingerprint] += count
        for fingerprint, wanted in sorted(order.pattern.items()) if allowed[row] else ():
            wanted -= there[fingerprint]
            for demand in by_fingerprint.get(fingerprint, ()):
                if (count := min(wanted, unassigned[demand])) > 0:
                    quotas.setdefault(demand, {})[row] = count
                    unassigned[demand] -= count
                    wanted -= count
    return quotas


def _optimise(cluster: PlannedCluster, demands: Sequence[Demand], allowed: Mask) -> None:
    placer, fit = Placer(cluster), cluster.fit
    queue = [each for each in _by_priority(demands) if each.missing]
    zonal = [each for each in queue if not all(map(is_local, fit.checks(each.pod_class).constraints))]
    placer.pack(zonal, allowed, placer.fullest_first())
    usable = {each: fit.has_room(each.pod_class) & placer.within(each.pod_class, allowed) for each in queue}
    plain = [each for each in queue if each not in zonal and usable[each].any()]
    if plain:
        rows = np.flatnonzero(np.any([usable[each] for each in plain], axis=0))
        if len(rows) * len(plain) <= _MOST_CELLS:
            items = [Item(d, d.missing, per_node(cluster, d.pod_class, rows, {}) * usable[d][rows]) for d in plain]
            problem = packing_problem(cluster, items, rows, np.zeros(len(rows)), np.ones(len(rows), np.int64))
            patterns = ((int(rows[node.machine]), pattern_of(node, items)) for node in cheapest(problem, 0.5))
            placer.follow(quotas_of(plain, patterns))
    placer.pack(queue, allowed, placer.fullest_first())
