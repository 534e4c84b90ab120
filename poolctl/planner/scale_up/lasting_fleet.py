"""Choosing, among fleets that all hold the waiting pods, one that will still serve its pool when more have come.

The cheapest machine for each few pods is a small one of just their shape. In a pool that grows a few pods at a time,
that makes a fleet of many small nodes, each with a gap that no pod fits, and only evictions could put it right. So
there, the room that a purchase leaves over counts for nearly what the next pods will pay for it, and each node is
charged for its gap.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from poolctl.model.pod import Pod
from poolctl.model.resources import Resources
from poolctl.planner.placement.placer import Demand
from poolctl.planner.scale_up.proposals import Proposed
from poolctl.planner.state.groups import Choice
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.pool_load import MANY_PODS, pool_load, priced, share_of

# A node that came up to this long before the waiting pods shows that the pool is growing.
_LATELY = 7200.0
_SAME_SURGE = 600.0  # unless it came this shortly before them, or within the cool-down if that is less
# These three were fitted over replayed days. The bill changes little with a third more or less of the last two.
_ROOM_COUNTS = 0.9
_PODS_IN_A_GAP = 4
_MOST_EXTRA = 0.07  # in one purchase, of what the pool's pods cost
_ROOM_FOR_YOUNG_COUNTS = 1.05  # it is sure to be used, and spares them the gaps of small nodes, which are about 5%
_SIZES_TRIED = 2


@dataclass(frozen=True)
class GrowingPool:
    """What is known of one purchase in a pool that is large and growing."""

    choices: list[Choice]  # those whose room the next pods could use
    cheapest: list[Choice]  # the machines of the cheapest fleet
    asked: Resources  # by the pods that are bought for
    mix: Resources  # what all of the pool's pods ask for, those that wait included
    mix_price: float  # what that costs on the machine that suits it best
    pods: int
    young_price: float  # likewise for the young pods

    @property
    def allowance(self) -> float:
        """The most to pay for room to spare."""
        return _MOST_EXTRA * self.mix_price + self.young_price

    def worth_trying(self) -> list[list[Choice]]:
        """For each of the most promising sizes of machine, the choices that have it."""
        by_size: dict[Resources, list[Choice]] = {}
        for each in self.choices:
            by_size.setdefault(each.template.allocatable, []).append(each)
        found = []
        for size, alike in by_size.items():
            if (count := math.ceil(share_of(self.asked, size))) <= len(self.cheapest) + 1:
                at_best = [min(alike, key=lambda each: each.rank_price)] * count
                found += [(self._net_price(at_best), alike)] if self.prefers(at_best) else []
        return [alike for _, alike in sorted(found, key=lambda each: each[0])[:_SIZES_TRIED]]

    def prefers(self, machines: Sequence[Choice]) -> bool:
        affordable = _price(machines) <= _price(self.cheapest) + self.allowance
        return affordable and self._net_price(machines) < self._net_price(self.cheapest)

    def _net_price(self, machines: Sequence[Choice]) -> float:
        room = Resources.total(each.template.allocatable for each in machines) - self.asked
        worth = self.mix_price * min(room[name] / self.mix[name] for name in priced(self.mix))
        gaps = len(machines) * _PODS_IN_A_GAP * self.mix_price / self.pods
        for_young = min(worth, self.young_price)
        credit = _ROOM_FOR_YOUNG_COUNTS * for_young + _ROOM_COUNTS * (min(worth, self.allowance) - for_young)
        return round(_price(machines) + gaps - credit, 9)


def growing_pool(
    planning: PlanningState, demands: Sequence[Demand], choices: Sequence[Choice], cheapest: Sequence[Proposed]
) -> GrowingPool | None:
    """None unless the fleet is for waiting pods alone, in one pool that is large and growing."""
    pools = {node.choice.group.pool.name for node in cheapest}
    if len(pools) != 1 or any(each.purpose != "WaitingPods" for each in demands):
        return None
    pool = pools.pop()
    young = _young_pods(planning, pool)
    if not (young or _grew_before(planning, pool, demands)):
        return None
    load, held = pool_load(planning, pool), [each for node in cheapest for each in node.pattern.items()]
    asked = Resources.total(demand.pod_class.requests * count for demand, count in held)
    coming = Resources.total(pod.spec.requests for pod in young)
    pods, mix = load.pods + sum(count for _, count in held) + len(young), load.requested + asked + coming
    lowest = min(node.choice.priority for node in cheapest)
    suitable = [
        each
        for each in choices
        if each.group.pool.name == pool and each.priority >= lowest and each.sure
        # A group with taints of its own has no room for the pool's other pods.
        if not each.group.spec.taints and all(each.template.allocatable[name] for name in priced(mix))
    ]
    if pods < MANY_PODS or not suitable or not priced(mix):
        return None

    def least_price(requests: Resources) -> float:
        return min(each.rank_price * share_of(requests, each.template.allocatable) for each in suitable)

    machines = [node.choice for node in cheapest]
    return GrowingPool(suitable, machines, asked, mix, least_price(mix), pods, least_price(coming))


def _young_pods(planning: PlanningState, pool: str) -> list[Pod]:
    """Those that the scheduler has turned down already. They will be bought for within seconds."""
    since = planning.now - planning.settings.young_pod_threshold
    refused = (pod for pod in planning.index.unbound if pod.created > since and pod.unschedulable and pod.waiting)
    return [pod for pod in refused if pod.pools[:1] in ((), (pool,)) and not planning.classes.of(pod).trough]


def _grew_before(planning: PlanningState, pool: str, demands: Sequence[Demand]) -> bool:
    """A surge's top-up does not count: its pods are older than the nodes."""
    arrived = min(pod.created for each in demands for pod in each.pods)
    soonest = min(_SAME_SURGE, max(planning.groups.policies[pool].scale_down_after, planning.settings.interval))
    nodes = (node for group in planning.groups.of_pool(pool) for node in group.nodes)
    return any(soonest <= arrived - node.created <= _LATELY for node in nodes)


def _price(machines: Sequence[Choice]) -> float:
    return sum(each.rank_price for each in machines)
