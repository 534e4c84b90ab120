"""Asks all predicates where a pod class fits in a trial. It only asks; `Trial.add` commits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poolctl.model.node import Node
from poolctl.predicates.base import (
    ANY_NODE,
    CapacityRule,
    Constraint,
    Need,
    Predicate,
    Reason,
    StaticRule,
    Supply,
    TopologyRule,
    left_of,
)
from poolctl.predicates.static import Verdicts, undecided, verdicts
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask, Tally, Trial

UNLIMITED = 2**31


class UndecidedDomain(Reason, frozen=True):
    key: str

    def __str__(self) -> str:
        return f"depends on {self.key}, which the cloud picks for this group"


class Checks(NamedTuple):
    """Everything that one class is checked for."""

    static: tuple[Verdicts, ...]
    needs: tuple[Need, ...]
    constraints: tuple[Constraint, ...]
    # For each need, what is left and the amount: with the trough pods that it may preempt gone, and with them there.
    left: tuple[tuple[Tally, int], ...]
    left_unpreempted: tuple[tuple[Tally, int], ...]


class Fit:
    def __init__(self, trial: Trial, predicates: Sequence[Predicate]) -> None:
        self.trial = trial
        self.predicates = predicates
        self._static = [each for each in predicates if isinstance(each, StaticRule)]
        self._capacity = [each for each in predicates if isinstance(each, CapacityRule)]
        self._topology = [each for each in predicates if isinstance(each, TopologyRule)]
        self._trough_priorities = sorted({each.priority for each in trial.classes.all if each.trough})
        self._checks: dict[PodClass, Checks] = {}

    def checks(self, pod: PodClass) -> Checks:
        known = self._checks.get(pod)
        if known is None:
            trial, victims = self.trial, self._highest_victim(pod)
            needs = tuple(need for rule in self._capacity for need in rule.needs(pod, trial))
            left = tuple((self.left(supply, victims), amount) for supply, amount in needs)
            known = self._checks[pod] = Checks(
                static=tuple([found for rule in self._static if (found := verdicts(rule, pod, trial))]),
                needs=needs,
                constraints=tuple(each for rule in self._topology for each in rule.constraints(pod, trial)),
                left=left,
                left_unpreempted=left if victims is None else tuple((self.left(s), amount) for s, amount in needs),
            )
        return known

    def left(self, supply: Supply, victims: int | None = None) -> Tally:
        """What each node has left, once trough pods up to the priority `victims` are preempted."""
        return left_of(supply, self.trial, victims)

    def static(self, pod: PodClass) -> Mask:
        """The nodes that would take the pod if no other pod existed. Do not change the array."""
        static = self.checks(pod).static

        def combine() -> Mask:
            mask = np.ones(len(self.trial), np.bool_)
            for each in static:
                mask &= each.mask()
            return mask

        return self.trial.cached_for_nodes(static, combine)

    def room(self, pod: PodClass, rows: Counts, *, preempting: bool = True) -> Counts:
        """How many pods of the class each of `rows` has the capacity for."""
        checks = self.checks(pod)
        room = np.full(len(rows), UNLIMITED, np.int64)
        for tally, amount in checks.left if preempting else checks.left_unpreempted:
            np.minimum(room, tally.values[rows] // amount, out=room)
        return np.maximum(room, 0, out=room)

    def room_on(self, pod: PodClass, row: int, *, preempting: bool = True) -> int:
        """Like `room`, for one node."""
        checks, room = self.checks(pod), UNLIMITED
        for tally, amount in checks.left if preempting else checks.left_unpreempted:
            room = min(room, tally.values.item(row) // amount)
        return max(room, 0)

    def static_reason(self, pod: PodClass, node: Node) -> Reason | None:
        """The first static rule that a node fails. It need not be in the trial."""
        return next((reason for each in self.checks(pod).static if (reason := each.reason(node)) is not None), None)

    def own_fault(self, pod: PodClass) -> Reason | None:
        """A reason that no node could change."""
        reasons = (each.reason(ANY_NODE) for each in self.checks(pod).static)
        return next((reason for reason in reasons if reason is not None and reason.anywhere), None)

    def has_room(self, pod: PodClass, *, preempting: bool = True) -> Mask:
        """The nodes that pass the static and capacity rules."""
        checks = self.checks(pod)
        mask = self.static(pod).copy()
        for tally, amount in checks.left if preempting else checks.left_unpreempted:
            mask &= tally.values >= amount
        return mask

    def allows(self, constraint: Constraint) -> Mask:
        """Do not change the array."""
        mask = constraint.allows()
        if constraint.key and self.trial.cached_for_nodes(undecided, self._has_undecided_nodes):
            return mask & ~undecided(self.trial, constraint.key)
        return mask

    def _has_undecided_nodes(self) -> bool:
        return bool(np.count_nonzero(self.trial.partition(undecided, lambda node: bool(node.alternatives) or None).ids))

    def mask(self, pod: PodClass, *, preempting: bool = True) -> Mask:
        """The nodes that the next pod of the class fits."""
        mask = self.has_room(pod, preempting=preempting)
        for constraint in self.checks(pod).constraints:
            mask &= self.allows(constraint)
        return mask

    def reasons(self, pod: PodClass, row: int, *, preempting: bool = True) -> list[Reason]:
        """Every reason why the pod does not fit the node: static ones, then capacity, then topology."""
        checks, node = self.checks(pod), self.trial.nodes[row]
        found = [reason for each in checks.static if (reason := each.reason(node)) is not None]
        implied: list[Reason] = []
        for need, (tally, _) in zip(checks.needs, checks.left if preempting else checks.left_unpreempted, strict=True):
            if (left := tally.values.item(row)) < need.amount:
                (implied if need.supply.implied else found).append(need.supply.shortfall(need.amount, left, node))
        for constraint in checks.constraints:
            if constraint.key and undecided(self.trial, constraint.key)[row]:
                found.append(UndecidedDomain(constraint.key))
            elif not constraint.allows()[row]:
                found.append(constraint.reason(row))
        return found or implied[:1]

    def scores(self, pod: PodClass, rows: Counts) -> Counts:
        """The scheduler's weighted total for each of `rows`, which must be all the nodes that the pod fits."""
        total = np.zeros(len(rows), np.int64)
        for predicate in self.predicates:
            if (score := predicate.score(pod, self.trial, rows)) is not None:
                total += predicate.weight * score
        return total

    def _highest_victim(self, pod: PodClass) -> int | None:
        if not pod.preempts:
            return None
        return max((each for each in self._trough_priorities if each < pod.priority), default=None)
