"""Putting pods on the trial's nodes: as the scheduler would, or as tightly as they go."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from poolctl.model.pod import Pod
from poolctl.model.resources import CPU, MEMORY
from poolctl.planner.state.groups import rough_price
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.predicates.filters.resources import Resource
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask, Tally

Floats = NDArray[np.float64]
Purpose = Literal["WaitingPods", "Replacement", "Reservation", "Headroom"]

# Up to this many pods at once are scored by every scoring plug-in. More go by resources alone, which is far quicker.
FULLY_SCORED = 100
_MOST_LAPS = 20  # passes over pods that wait for each other, as in a chain of affinities; it only bounds the time


@dataclass(eq=False)
class Demand:
    """Pods of one class that need nodes. `rows` has the node of each that is placed, earliest pod first."""

    pod_class: PodClass
    pods: Sequence[Pod]
    purpose: Purpose = "WaitingPods"
    rows: list[int] = field(default_factory=list)

    @property
    def missing(self) -> int:
        return len(self.pods) - len(self.rows)

    @property
    def is_slot(self) -> bool:
        return self.purpose in ("Reservation", "Headroom")

    @property
    def worth(self) -> float:
        """The rough price of one of its pods, for ranking."""
        return rough_price(self.pod_class.requests)


def largest_first(demands: Iterable[Demand]) -> list[Demand]:
    return sorted((each for each in demands if each.pods), key=lambda each: (-each.worth, each.pods[0].key))


def shortfall(demands: Iterable[Demand]) -> tuple[float, ...]:
    """How much is unplaced; less is better. Pods count before slots, and a higher priority before a lower."""
    missing: dict[tuple[bool, int], float] = {}
    for each in demands:
        level = (each.is_slot, -each.pod_class.priority)
        missing[level] = missing.get(level, 0.0) + each.missing * each.worth
    return tuple(round(missing[level], 9) for level in sorted(missing))


class Placer:
    """Places demands on the trial, which can undo it. Rows beyond the end of a mask or rank are open, and last."""

    def __init__(self, cluster: PlannedCluster) -> None:
        self._cluster, self._trial, self._fit = cluster, cluster.trial, cluster.fit
        self._left = [cluster.fit.left(Resource(name)) for name in (CPU, MEMORY)]

    def put(self, demand: Demand, row: int, count: int = 1) -> None:
        """Add pods to a node, without asking whether they fit."""
        rows, before = demand.rows, len(demand.rows)
        self._trial.add(demand.pod_class, row, count)
        rows += [row] * count
        self._trial.on_revert(lambda: rows.__delitem__(slice(before, None)))

    def lift(self, demand: Demand, only: int | None = None) -> None:
        """Take its pods off their nodes, or off one."""
        before = demand.rows
        demand.rows = [] if only is None else [row for row in before if row != only]
        lifted = Counter(before) if only is None else {only: len(before) - len(demand.rows)}
        for row, count in lifted.items():
            self._trial.add(demand.pod_class, row, -count)
        self._trial.on_revert(lambda: setattr(demand, "rows", before))

    def merge(self, demand: Demand, part: Demand) -> None:
        """Count the placed pods of `part`, which stood in for some of `demand`, as the demand's own."""
        before = demand.rows
        demand.rows = before + part.rows
        self._trial.on_revert(lambda: setattr(demand, "rows", before))

    def fullest_first(self) -> Floats:
        """A rank by row for `pack`, in which the fullest node is lowest."""
        cpu, memory = (left.values * scale for left, scale in zip(self._left, self._scales(), strict=True))
        rank: Floats = np.minimum(cpu, memory)
        return rank

    def schedule(self, demands: Sequence[Demand], allowed: Mask, *, quick: bool = False) -> bool:
        """Place them in this order, each where the scheduler would. Returns whether all are placed."""
        exact = not quick and sum(each.missing for each in demands) <= FULLY_SCORED
        return self._laps(demands, allowed, None, exact=exact)

    def schedule_some(self, demand: Demand, count: int, allowed: Mask, *, quick: bool) -> bool:
        """Like `schedule`, for only its next `count` pods."""
        later = demand.missing - count
        self._place(demand, allowed, None, exact=not quick, leave=later)
        return demand.missing == later

    def stranded(self, demands: Sequence[Demand], allowed: Mask, *, quick: bool = False) -> Demand | None:
        """The first that `schedule` would leave a pod of. It places none.

        Once one node has room for all that are left, none can be stranded, wherever the scheduler puts the others.
        """
        with self._trial.what_if():
            if not all(map(self._only_needs_room, demands)):
                self.schedule(demands, allowed, quick=quick)
                return next((each for each in demands if each.missing), None)
            exact = not quick and sum(each.missing for each in demands) <= FULLY_SCORED
            for demand, (suits_all, asked) in zip(demands, self._needs_from_each_on(demands, allowed), strict=True):
                for tally, amount in asked.items():
                    suits_all = suits_all & (tally.values >= amount)
                if np.count_nonzero(suits_all):
                    break
                self._place(demand, allowed, None, exact=exact)
                if demand.missing:
                    return demand
        return None

    def _only_needs_room(self, demand: Demand) -> bool:
        checks = self._fit.checks(demand.pod_class)
        return not checks.constraints and all(type(need.supply) is Resource for need in checks.needs)

    def _needs_from_each_on(self, demands: Sequence[Demand], allowed: Mask) -> list[tuple[Mask, dict[Tally, int]]]:
        """For each demand and those after it: the nodes that suit them all, and what they ask for together."""
        rows, asked, found, seen = self.within_trial(allowed), dict[Tally, int](), [], set()
        for demand in reversed(demands):
            pod, asked = demand.pod_class, asked.copy()
            checks = self._fit.checks(pod)
            if (checks.static, pod.pools) not in seen:
                seen.add((checks.static, pod.pools))
                rows = self.within(pod, rows) & self._fit.static(pod)
            for tally, amount in checks.left_unpreempted:
                asked[tally] = asked.get(tally, 0) + amount * demand.missing
            found.append((rows, asked))
        return found[::-1]

    def pack(self, demands: Sequence[Demand], allowed: Mask, rank: Floats | None = None) -> bool:
        """Place them in this order, each on the node of lowest rank that takes it: by default, the first."""
        if rank is None:
            rank = np.arange(len(self._trial), dtype=np.float64)
        elif len(rank) < len(self._trial):
            rank = np.concatenate([rank, 2.0**40 + np.arange(len(self._trial) - len(rank))])
        return self._laps(demands, allowed, rank)

    def follow(self, quotas: Mapping[Demand, Mapping[int, int]], also: Mask | None = None) -> None:
        """Place so many of each on each row, as far as the predicates agree.

        Pods with topology rules may also use the rows in `also`, which can be what lets them keep those rules.
        """
        constrained = {each: dict(quota) for each, quota in quotas.items() if self.has_topology_rules(each)}
        self._follow_in_order(constrained, also)
        for demand, quota in quotas.items():
            if demand not in constrained:
                suitable = self._fit.static(demand.pod_class)
                for row, most in quota.items():
                    count = min(most, demand.missing, self._fit.room_on(demand.pod_class, row))
                    if count > 0 and suitable[row]:
                        self.put(demand, row, count)
        for _ in range(_MOST_LAPS):
            if not self._follow_in_order(constrained, also):
                break

    def has_topology_rules(self, demand: Demand) -> bool:
        """Whether the nodes that it may use depend on where other pods are."""
        return bool(self._fit.checks(demand.pod_class).constraints)

    def within_trial(self, allowed: Mask) -> Mask:
        newer = len(self._trial) - len(allowed)
        return np.concatenate([allowed, np.ones(newer, np.bool_)]) if newer else allowed

    def within(self, pod: PodClass, allowed: Mask) -> Mask:
        """Those of the `allowed` nodes that are in the pod's pools."""
        allowed = self.within_trial(allowed)
        return allowed & self._cluster.in_pools(pod.pools) if pod.pools else allowed

    def _follow_in_order(self, quotas: dict[Demand, dict[int, int]], also: Mask | None) -> bool:
        progress, rank = False, np.arange(len(self._trial), dtype=np.float64)
        for demand, quota in quotas.items():
            if before := demand.missing:
                allowed = np.zeros(len(self._trial), np.bool_)
                if also is not None:
                    allowed[: len(also)] = also
                allowed[[row for row, count in quota.items() if count > 0]] = True
                self._place(demand, allowed, rank, quota=quota)
                progress |= demand.missing < before
        return progress

    def _laps(self, demands: Sequence[Demand], allowed: Mask, rank: Floats | None, *, exact: bool = False) -> bool:
        queue = [each for each in demands if each.missing]
        for _ in range(_MOST_LAPS):
            before = self._trial.mark()
            for demand in queue:
                self._place(demand, allowed, rank, exact=exact)
            # Only a pod with topology rules can gain from what was placed after it.
            queue = [each for each in queue if each.missing and self.has_topology_rules(each)]
            if not queue or self._trial.mark() == before:
                break
        return not any(each.missing for each in demands)

    def _place(
        self,
        demand: Demand,
        allowed: Mask,
        rank: Floats | None,
        *,
        exact: bool = False,
        quota: dict[int, int] | None = None,
        leave: int = 0,
    ) -> None:
        pod, fit = demand.pod_class, self._fit
        checks, allowed = fit.checks(pod), self.within(pod, allowed)
        # The scheduler preempts only when no node has room. A slot is indifferent to trough pods.
        may_preempt = checks.left is not checks.left_unpreempted
        for preempting in (False, True) if may_preempt and not demand.is_slot else (True,):
            mask = fit.has_room(pod, preempting=preempting)
            mask &= allowed
            if demand.missing == leave or not np.count_nonzero(mask):
                continue
            cost = np.where(mask, self._cost_by_resources(pod) if rank is None else rank, np.inf)
            while missing := demand.missing - leave:
                row = self._best(pod, cost, exact=exact)
                if row is None:
                    break
                room = fit.room_on(pod, row, preempting=preempting)
                count = 1 if rank is None or checks.constraints else min(room, missing)
                self.put(demand, row, count)
                if quota and row in quota:
                    quota[row] -= count
                    room = min(room, quota[row] + count)
                    if not quota[row]:
                        allowed[row] = False
                if room <= count:
                    cost[row] = np.inf
                elif rank is None:
                    cost[row] = self._cost_on(pod, row)

    def _best(self, pod: PodClass, cost: Floats, *, exact: bool) -> int | None:
        for constraint in self._fit.checks(pod).constraints:
            cost = np.where(self._fit.allows(constraint), cost, np.inf)
        row = int(cost.argmin())
        if cost.item(row) == np.inf:
            return None
        if exact and len(rows := (cost < np.inf).nonzero()[0]) > 1:
            scores = self._fit.scores(pod, rows)
            rows = rows[scores == scores[scores.argmax()]]
            return int(rows[cost[rows].argmin()])
        return row

    def _scales(self) -> list[Floats]:
        return self._trial.cached_for_nodes(Placer, self._find_scales)

    def _find_scales(self) -> list[Floats]:
        return [1 / np.maximum(self._trial.allocatable(name).values, 1) for name in (CPU, MEMORY)]

    def _cost_by_resources(self, pod: PodClass) -> Floats:
        """The scheduler's resource scores alone, by row. The lowest is best.

        With BalancedAllocation, LeastAllocated adds up to preferring the node whose fuller resource is least full, and
        MostAllocated to preferring the one whose emptier resource is fullest.
        """
        (cpu, memory), (per_cpu, per_byte) = self._left, self._scales()
        shares = (pod.requests[CPU] - cpu.values) * per_cpu, (pod.requests[MEMORY] - memory.values) * per_byte
        cost: Floats = -np.minimum(*shares) if pod.packs else np.maximum(*shares)
        return cost

    def _cost_on(self, pod: PodClass, row: int) -> float:
        """The same, for one node."""
        (cpu, memory), (per_cpu, per_byte) = self._left, self._scales()
        shares = (
            (pod.requests[CPU] - cpu.values.item(row)) * per_cpu.item(row),
            (pod.requests[MEMORY] - memory.values.item(row)) * per_byte.item(row),
        )
        return -min(shares) if pod.packs else max(shares)
