"""What it costs to evict a node's pods, and whether a saving pays for that.

The price is in money an hour, like the saving, so no timer comes into the comparison. It is a multiple of what the
pool's average pod costs. A node of a few large pods therefore pays for its drain when it is nearly full, and one of
many small pods only once it is fairly empty: by then, some of its pods have ended by themselves.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from poolctl.model import keys
from poolctl.model.evictions import workload_of
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.resources import Resources
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.scale_down.price_floor import Machines
from poolctl.planner.state.groups import Choice
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.pool_load import MANY_PODS, pool_load, sets_on, share_of

_PLAIN = 100  # the weight of a pod that nothing marks out. Whole numbers add up alike on any processor
# No pod is priced at more than twice its own cost, so by default a node that is half empty always pays for its drain.
_MOST_FOR_SIZE = 2
# Idle room fills up again, but a lower rate lasts. This makes the default minimumSaving of 15% pay for a full node.
_LASTING = 7
_RECENT_COOL_DOWNS = 6  # an hour by default, which is as long as evictions are counted
_MOVED_ONCE = 0.5  # what it adds to a pod's weight if its workload has had an eviction for each replica


class EvictionPrices:
    """What evictions cost in one pool."""

    def __init__(self, planning: PlanningState, pool: str) -> None:
        self._planning, self._policy = planning, planning.groups.policies[pool]
        self.load = pool_load(planning, pool)
        setting = self._policy.eviction_price
        self.in_force = setting > 0 and self.load.pods * max(setting, 1.0) >= MANY_PODS

    @classmethod
    def of(cls, planning: PlanningState, pool: str) -> "EvictionPrices":
        return planning.trial.cached((EvictionPrices, pool), lambda: cls(planning, pool))

    def weight(self, candidate: Candidate) -> float:
        """How many of the pool's average pods its own count as."""
        return self._weights.get(candidate.row, float(len(candidate.pods)))

    def refusal(self, nodes: Sequence[Candidate], successors: Sequence[Choice] = ()) -> Obstacle | None:
        """An obstacle if what these nodes save by leaving does not pay for their evictions."""
        charged = [each for each in nodes if self._is_charged(each)]
        saving = sum(each.price for each in nodes) - sum(each.rank_price for each in successors)
        most = self._policy.eviction_price * self.load.per_pod * sum(map(self.weight, charged))
        if most <= saving + 1e-9:
            return None
        price = sum(map(self._price, charged))
        machines = {(each.template.allocatable, each.rank_price) for each in successors}
        if price <= saving + (_LASTING - 1) * _saved_by_rate(nodes, machines) + 1e-9:
            return None
        pods = sum(len(each.pods) for each in charged)
        move = "removing it" if not successors else "replacing it" + f" and {len(nodes) - 1} more" * (len(nodes) > 1)
        evictions = f"{pods:,} eviction{'s' * (pods > 1)}"
        return Obstacle(
            "EvictionPrice", f"{move} would save only {min(saving / price, 0.99):.0%} of the price of {evictions}"
        )

    def most_that_pays(self, nodes: Sequence[Candidate], machines: Machines) -> float:
        """The highest price of successors from these machines that could still pass `refusal`."""
        if not (charged := [each for each in nodes if self._is_charged(each)]):
            return math.inf
        left = sum(each.price for each in nodes) - sum(map(self._price, charged))
        return left + (_LASTING - 1) * _saved_by_rate(nodes, machines) + 2e-9

    def _is_charged(self, candidate: Candidate) -> bool:
        """Whether its evictions are priced: only when it moves to save money.

        A prepaid node frees its amount instead.
        """
        return (
            self.in_force
            and candidate.cause.cools_down
            and bool(candidate.pods)
            and not (candidate.retiring or candidate.prepaid)
        )

    def _price(self, candidate: Candidate) -> float:
        each = min(self.load.per_pod, _MOST_FOR_SIZE * _used(candidate) / len(candidate.pods))
        return self._policy.eviction_price * each * self.weight(candidate)

    @cached_property
    def _weights(self) -> dict[int, float]:
        """Each row's pods, counted in average pods. A priority or deletion cost that all pods share adds no weight."""
        planning, load = self._planning, self.load
        if not load.pods:
            return {}
        rows = list(load.prices)
        sets = sets_on(planning, rows)
        by_set, total = np.zeros(sets.max() + 1, np.int64), 0
        for number, (pod, count) in load.replicas.items():
            weight = _PLAIN * _factor(planning.classes.of(pod).priority) * _factor(_deletion_cost(pod))
            total += round(weight) * count
            moved = self._recently_moved.get(workload_of(pod), 0.0) if self._recently_moved else 0.0
            by_set[number] = round(weight * (1 + _MOVED_ONCE * moved))
        places = np.repeat(np.arange(len(rows)), [len(planning.pods.on(row)) for row in rows])
        by_node = np.bincount(places, by_set[sets], len(rows)) * load.pods / total
        return dict(zip(rows, by_node.tolist(), strict=True))

    @cached_property
    def _recently_moved(self) -> dict[str, float]:
        """Evictions for each replica, by workload. How long they count follows the pool's own pace."""
        planning = self._planning
        window = _RECENT_COOL_DOWNS * max(self._policy.scale_down_after, planning.settings.interval)
        return {
            each.workload: each.per_replica
            for each in planning.memory.recent_evictions
            if not planning.timeline.has_passed(min(each.until, each.last + window))
        }


def _factor(rank: int) -> float:
    """The weight of a priority or a deletion cost: 1 at 0, 2 at a thousand, 3 at a million, and the inverse below 0.

    It is logarithmic, since people pick such numbers by their count of digits.
    """
    factor = 1 + min(abs(rank).bit_length(), 31) / 10
    return factor if rank >= 0 else 1 / factor


def _deletion_cost(pod: Pod) -> int:
    """What is no number counts as 0, as it does for a ReplicaSet."""
    if text := pod.annotations.get(keys.DELETION_COST):
        with suppress(ValueError):
            return int(text)
    return 0


def _requests(nodes: Iterable[Candidate]) -> Resources:
    return Resources.total(pod.spec.requests for each in nodes for pod in each.pods)


def _used(candidate: Candidate) -> float:
    """The part of its price that its pods use."""
    return candidate.price * min(share_of(_requests([candidate]), candidate.node.allocatable), 1.0)


def _saved_by_rate(nodes: Sequence[Candidate], machines: Collection[tuple[Resources, float]]) -> float:
    """What their pods would save on the best of these machines, if no node had any idle room."""
    if not machines:
        return 0.0
    requests = _requests(nodes)
    after = min(price * share_of(requests, offered) for offered, price in machines)
    return max(sum(map(_used, nodes)) - after, 0.0)


def burdens(planning: PlanningState, loads: dict[Candidate, float]) -> dict[Candidate, float]:
    """What it takes to move each node's pods, in the units of its load, so that pools can be compared.

    Where evictions have a price, they are what counts. Elsewhere it is the room that the pods need.
    """
    by_pool: dict[str, list[Candidate]] = {}
    for each in loads:
        by_pool.setdefault(each.pool, []).append(each)
    found = {}
    for pool, members in by_pool.items():
        prices = EvictionPrices.of(planning, pool)
        average = sum(loads[each] for each in members) / max(sum(len(each.pods) for each in members), 1)
        for each in members:
            weight = prices.weight(each) if each.pods else 0.0
            found[each] = average * weight if prices.in_force else loads[each] * (weight / max(len(each.pods), 1))
    return found
