"""PodAffinity and PodAntiAffinity: the pod's required terms, and the anti-affinity of the pods already there."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec import Struct

from poolctl.model.frozen import Labels
from poolctl.model.pod import AffinityTerm
from poolctl.model.selectors import LabelSelector, Requirement, SelectorIndex
from poolctl.predicates.base import Constraint, Reason, TopologyRule
from poolctl.predicates.filters.spread import MissingTopologyKey
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask, Tally, Trial

_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class PodAffinityUnmet(Reason, frozen=True):
    key: str
    selector: LabelSelector | None

    def __str__(self) -> str:
        return f"must share its {self.key} with a pod that has {self.selector or 'a null selector'}"


class PodAntiAffinityConflict(Reason, frozen=True):
    key: str
    selector: LabelSelector | None

    def __str__(self) -> str:
        return f"must not share its {self.key} with a pod that has {self.selector}"


class RepelledByPod(Reason, frozen=True):
    key: str
    selector: LabelSelector | None

    def __str__(self) -> str:
        return f"a pod in the same {self.key} has anti-affinity to pods with {self.selector}"


class Term(Struct, frozen=True, cache_hash=True):
    """An affinity term with its owner's namespace and labels filled in."""

    key: str
    selector: LabelSelector | None
    namespaces: frozenset[str]
    namespace_selector: LabelSelector | None

    @classmethod
    def of(cls, pod: PodClass, term: AffinityTerm) -> "Term":
        selector = term.selector
        if selector is not None and (term.match_label_keys or term.mismatch_label_keys):
            # The API server merges these keys on admission; a plain manifest still lacks them.
            merged = {each.key for each in selector.requirements}
            own = [
                Requirement(key, operator, (pod.labels[key],))
                for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys))
                for key in keys
                if key in pod.labels and key not in merged
            ]
            selector = LabelSelector.of({}, (*selector.requirements, *own))
        listed = term.namespaces or (() if term.namespace_selector is not None else (pod.namespace,))
        return cls(term.topology_key, selector, frozenset(listed), term.namespace_selector)

    def matches(self, pod: PodClass, trial: Trial) -> bool:
        if self.selector is None or not self.selector.matches(pod.labels):
            return False
        return pod.namespace in self.namespaces or (
            self.namespace_selector is not None and self.namespace_selector.matches(_labels_of(pod.namespace, trial))
        )


def _labels_of(namespace: str, trial: Trial) -> Mapping[str, str]:
    known = trial.cached("namespace labels", lambda: {each.name: each.labels for each in trial.state.namespaces})
    return {**known.get(namespace, Labels()), _NAMESPACE_NAME: namespace}


def matching_all(trial: Trial, terms: tuple[Term, ...]) -> Tally:
    first = terms[0].selector
    return trial.tally(
        ("matching", terms),
        lambda pod: all(term.matches(pod, trial) for term in terms),
        lambda: trial.classes.selected_by(first) if first is not None else (),
    )


def _one_node_each(trial: Trial, key: str) -> bool:
    """Whether every node is a domain of its own, as it nearly always is for the host name."""

    def find() -> bool:
        sizes = np.bincount(trial.domains(key).ids, minlength=1)
        return not sizes[0] and sizes.max() <= 1

    return trial.cached_for_nodes((_one_node_each, key), find)


def _occupied(trial: Trial, key: str, pods: Tally) -> Mask:
    """The nodes that share a domain with any of `pods`."""
    if _one_node_each(trial, key):
        return pods.values > 0
    domains = trial.domains(key)
    occupied = np.zeros(len(domains.index), np.bool_)
    occupied[domains.ids[pods.values > 0]] = True
    occupied[0] = False
    return occupied[domains.ids]


class Together(Constraint):
    counted: Tally

    def __init__(self, pod: PodClass, term: Term, terms: tuple[Term, ...], trial: Trial) -> None:
        self.key = term.key
        self.counted = matching_all(trial, terms)
        self._term, self._terms, self._trial = term, terms, trial
        self._itself = bool(self.counted.weight(pod))

    def allows(self) -> Mask:
        near = _occupied(self._trial, self.key, self.counted)
        first = self._itself and not near.any() and not self._any_peer()
        return self._trial.domains(self.key).ids > 0 if first else near

    def _any_peer(self) -> bool:
        return any(_occupied(self._trial, term.key, self.counted).any() for term in self._terms)

    def reason(self, row: int) -> Reason:
        if self.key not in self._trial.nodes[row].labels:
            return MissingTopologyKey(self.key)
        return PodAffinityUnmet(self.key, self._term.selector)

    def most_in_new_domain(self, *, alone: bool) -> int:
        return 0


class Apart(Constraint):
    counted: Tally

    def __init__(
        self,
        pod: PodClass,
        term: Term,
        pods: Tally,
        trial: Trial,
        reason: Callable[[str, LabelSelector | None], Reason],
    ) -> None:
        self.key = term.key
        self.counted = pods
        self._trial = trial
        self._reason = reason(term.key, term.selector)
        self._itself = bool(pods.weight(pod))

    def allows(self) -> Mask:
        return ~_occupied(self._trial, self.key, self.counted)

    def reason(self, row: int) -> Reason:
        return self._reason

    def most_in_new_domain(self, *, alone: bool) -> int | None:
        return 1 if self._itself else None


def _anti_terms(pod: PodClass) -> list[Term]:
    return list(dict.fromkeys(Term.of(pod, term) for term in pod.spec.anti_affinity))


class _Repellers:
    """The cluster's anti-affinity terms, and the classes that hold each."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        terms = {term for pod in trial.classes.all for term in _anti_terms(pod)}
        self._index = SelectorIndex((term.selector, term) for term in terms if term.selector is not None)

    def against(self, pod: PodClass) -> list[Term]:
        found = [term for term in self._index.matching(pod.labels) if term.matches(pod, self._trial)]
        return sorted(found, key=lambda term: (term.key, str(term.selector)))

    def holders(self, term: Term) -> Tally:
        return self._trial.tally(
            ("holding", term),
            lambda pod: term in _anti_terms(pod),
            lambda: self._trial.classes.having(_anti_terms, "anti-affinity", term),
        )


class PodAffinity(TopologyRule):
    name = "PodAffinity"

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        wanted = tuple(Term.of(pod, term) for term in pod.spec.affinity)
        return [Together(pod, term, wanted, trial) for term in wanted]


class PodAntiAffinity(TopologyRule):
    name = "PodAntiAffinity"

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        repellers = trial.cached(_Repellers, lambda: _Repellers(trial))
        return [
            *(
                Apart(pod, term, matching_all(trial, (term,)), trial, PodAntiAffinityConflict)
                for term in _anti_terms(pod)
            ),
            *(Apart(pod, term, repellers.holders(term), trial, RepelledByPod) for term in repellers.against(pod)),
        ]
