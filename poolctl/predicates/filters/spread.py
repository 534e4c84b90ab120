"""PodTopologySpread: constraints with `whenUnsatisfiable: DoNotSchedule`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from poolctl.model.pod import SpreadConstraint
from poolctl.model.selectors import LabelSelector, Requirement
from poolctl.predicates.base import Constraint, Reason, TopologyRule
from poolctl.predicates.filters.node_affinity import NODE_SELECTOR
from poolctl.predicates.filters.taints import NODE_TAINTS
from poolctl.predicates.static import Verdicts, verdicts
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask, Tally, Trial


class MissingTopologyKey(Reason, frozen=True):
    key: str

    def __str__(self) -> str:
        return f"needs a node with the label {self.key}"


class SpreadExceeded(Reason, frozen=True):
    key: str
    domain: str
    count: int
    least: int
    max_skew: int

    def __str__(self) -> str:
        return (
            f"would break its spread over {self.key}: {self.domain} has {self.count} such pods, "
            f"the emptiest has {self.least}, and maxSkew is {self.max_skew}"
        )


def spread_selector(pod: PodClass, constraint: SpreadConstraint) -> LabelSelector | None:
    if constraint.selector is None or not constraint.match_label_keys:
        return constraint.selector
    own = [Requirement(key, "In", (pod.labels[key],)) for key in constraint.match_label_keys if key in pod.labels]
    return LabelSelector.of({}, (*constraint.selector.requirements, *own))


def nominee_tally(trial: Trial, namespace: str) -> Tally:
    """An empty selector counts no bound pod, but it does count nominated ones. Whoever weighs those adds them here."""
    return trial.tally(("nominees", namespace), lambda pod: 0, tuple)


def replica_tally(trial: Trial, pod: PodClass, selector: LabelSelector) -> Tally:
    """The pods of the same controller that the selector picks."""
    family = (pod.namespace, pod.owner)
    return trial.tally(
        ("replicas", family, selector),
        lambda each: (each.namespace, each.owner) == family and not each.deleting and selector.matches(each.labels),
        lambda: trial.classes.having(lambda each: [(each.namespace, each.owner)], "owner", family),
    )


def spread_tally(trial: Trial, namespace: str, selector: LabelSelector | None) -> Tally:
    """The pods that a spread counts."""
    if selector is None:
        return trial.tally("no pods", lambda pod: 0, tuple)
    if not selector.requirements:
        return nominee_tally(trial, namespace)
    return trial.tally(
        ("spread", namespace, selector),
        lambda pod: pod.namespace == namespace and not pod.deleting and selector.matches(pod.labels),
        lambda: trial.classes.selected_by(selector),
    )


class Scope(NamedTuple):
    """The nodes whose pods a spread counts: those with all its keys that pass the rules that it honours."""

    keys: tuple[str, ...]
    honored: tuple[Verdicts, ...]

    @classmethod
    def of(cls, pod: PodClass, constraint: SpreadConstraint, keys: tuple[str, ...], trial: Trial) -> "Scope":
        honored = (
            verdicts(NODE_SELECTOR, pod, trial) if constraint.honor_affinity else None,
            verdicts(NODE_TAINTS, pod, trial) if constraint.honor_taints else None,
        )
        return cls(keys, tuple(filter(None, honored)))

    def mask(self, trial: Trial) -> Mask:
        def evaluate() -> Mask:
            eligible = np.ones(len(trial), np.bool_)
            for key in self.keys:
                eligible &= trial.domains(key).ids > 0
            for each in self.honored:
                eligible &= each.mask()
            return eligible

        return trial.cached_for_nodes(self, evaluate)


class Spread(Constraint):
    counted: Tally

    def __init__(self, pod: PodClass, constraint: SpreadConstraint, all_keys: tuple[str, ...], trial: Trial) -> None:
        selector = spread_selector(pod, constraint)
        self.key = constraint.topology_key
        self.counted = spread_tally(trial, pod.namespace, selector)
        self._constraint, self._trial = constraint, trial
        self._itself = int(selector is not None and selector.matches(pod.labels))
        self._counts_itself = bool(self.counted.weight(pod))
        self._domains = trial.domains(self.key)
        self._scope = (self.key, Scope.of(pod, constraint, all_keys, trial))

    def _find_eligible(self) -> tuple[Counts, Counts]:
        """Each node's domain, or 0 where its pods do not count; and the domains that exist."""
        ids = self._domains.ids * self._scope[1].mask(self._trial)
        return ids, np.flatnonzero(np.bincount(ids, minlength=1)[1:]) + 1

    def _counts(self) -> tuple[NDArray[np.number], int | None]:
        """The count in each domain, and the least; None when there is no domain at all."""
        ids, present = self._trial.cached_for_nodes(self._scope, self._find_eligible)
        counts = np.bincount(ids, self.counted.values, len(self._domains.index))
        if not len(present):
            return counts, None
        return counts, int(counts[present].min()) if len(present) >= self._constraint.min_domains else 0

    def allows(self) -> Mask:
        counts, least = self._counts()
        allowed = counts <= self._constraint.max_skew + (least or 0) - self._itself
        allowed[0] = False
        return allowed[self._domains.ids]

    def reason(self, row: int) -> Reason:
        domain = self._trial.nodes[row].labels.get(self.key)
        if domain is None:
            return MissingTopologyKey(self.key)
        counts, least = self._counts()
        count = int(counts[self._domains.ids[row]])
        return SpreadExceeded(self.key, domain, count, least or 0, self._constraint.max_skew)

    def most_in_new_domain(self, *, alone: bool) -> int | None:
        if not self._counts_itself:
            return None
        least = self._counts()[1] if alone else 0
        return None if least is None else least + self._constraint.max_skew


class PodTopologySpread(TopologyRule):
    name = "PodTopologySpread"

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        required = [each for each in pod.spec.spread if each.required]
        all_keys = tuple(sorted({each.topology_key for each in required}))
        return [Spread(pod, each, all_keys, trial) for each in required]
