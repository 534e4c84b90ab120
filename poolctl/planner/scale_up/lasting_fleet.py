"""Choosing, among fleets that all hold the waiting pods, one that will still serve its pool hours later.

The cheapest machine for each few pods is a small one of just their shape. In a pool that grows a few pods at a time,
that makes a fleet of many small nodes, each with a gap that no pod fits, and only evictions could put it right. So
there, the room that a purchase leaves over counts for nearly what the next pods will pay for it, and each node is
charged for its gap.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from poolctl.model.resources import Resources
from poolctl.planner.placement.placer import Demand
from poolctl.planner.scale_up.proposals import Proposed
from poolctl.planner.state.groups import Choice
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.pool_load import MANY_PODS, PoolLoad, pool_load, share_of

# A pool is growing if it still has a node that came this long before the waiting pods. Any sooner is the same surge.
_GREW_BETWEEN = (600.0, 7200.0)
# The rest were fitted over replayed days. See docs/performance.md.
_ROOM_COUNTS = 0.9
_PODS_IN_A_GAP = 4
_MOST_EXTRA = 0.07  # of the pool's bill, in one purchase
_SIZES_TRIED = 2


class Alternative(NamedTuple):
    choices: list[Choice]  # the fleet is to be made of these
    is_better: Callable[[Sequence[Proposed]], bool]


def alternatives(
    planning: PlanningState,
    demands: Sequence[Demand],
    choices: Sequence[Choice],
    cheapest: Sequence[Proposed],
) -> Iterator[Alternative]:
    """The most promising first."""
    pools = {node.choice.group.pool.name for node in cheapest}
    if len(pools) != 1 or any(each.purpose != "WaitingPods" for each in demands):
        return
    pool, lowest = pools.pop(), min(node.choice.priority for node in cheapest)
    choices = [each for each in choices if each.group.pool.name == pool and each.priority >= lowest and each.sure]
    if _is_growing(planning, pool, demands) and (load := pool_load(planning, pool)).pods >= MANY_PODS:
        yield from _with_room_to_grow(load, choices, cheapest)


def _is_growing(planning: PlanningState, pool: str, demands: Sequence[Demand]) -> bool:
    arrived = min(pod.created for each in demands for pod in each.pods)
    soonest, longest = _GREW_BETWEEN
    nodes = (node for group in planning.groups.of_pool(pool) for node in group.nodes)
    return any(soonest <= arrived - node.created <= longest for node in nodes)


def _with_room_to_grow(load: PoolLoad, choices: list[Choice], cheapest: Sequence[Proposed]) -> Iterator[Alternative]:
    """Fleets of one size of machine."""
    patterns = (each for node in cheapest for each in node.pattern.items())
    requests = Resources.total(demand.pod_class.requests * count for demand, count in patterns)
    allowance, usual = _MOST_EXTRA * load.bill, _machines(cheapest)

    def net_price(machines: Sequence[Choice]) -> float:
        room = Resources.total(each.template.allocatable for each in machines) - requests
        gaps = len(machines) * _PODS_IN_A_GAP * load.per_pod
        return round(_price(machines) + gaps - _ROOM_COUNTS * min(load.worth_of(room), allowance), 9)

    def is_better(machines: Sequence[Choice]) -> bool:
        return _price(machines) <= _price(usual) + allowance and net_price(machines) < to_beat

    to_beat = net_price(usual)
    by_size: dict[Resources, list[Choice]] = {}
    for each in choices:
        # A group with taints of its own has no room for the pool's other pods.
        if not each.group.spec.taints and load.worth_of(each.template.allocatable):
            by_size.setdefault(each.template.allocatable, []).append(each)
    found = []
    for size, alike in by_size.items():
        if (count := math.ceil(share_of(requests, size))) <= len(usual) + 1:
            at_best = [min(alike, key=lambda each: each.rank_price)] * count
            found += [(net_price(at_best), alike)] if is_better(at_best) else []
    for _, alike in sorted(found, key=lambda each: each[0])[:_SIZES_TRIED]:
        yield Alternative(alike, lambda fleet: is_better(_machines(fleet)))


def _machines(fleet: Sequence[Proposed]) -> list[Choice]:
    return [node.choice for node in fleet]


def _price(machines: Sequence[Choice]) -> float:
    return sum(each.rank_price for each in machines)
