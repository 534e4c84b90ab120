"""PreferredPodAffinity: the pod's preferred terms, and those of the pods already there."""

from collections import Counter

import numpy as np

from poolctl.model.selectors import SelectorIndex
from poolctl.predicates.base import Predicate
from poolctl.predicates.filters.pod_affinity import Term, matching_all
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Tally, Trial

_REQUIRED_TERM_WEIGHT = 1


def _attractions(pod: PodClass) -> Counter[Term]:
    """How strongly a placed pod draws the pods that match each of its terms."""
    weights: Counter[Term] = Counter()
    for weight, term in (*pod.spec.preferred_affinity, *((_REQUIRED_TERM_WEIGHT, each) for each in pod.spec.affinity)):
        weights[Term.of(pod, term)] += weight
    return weights


def _pulls(pod: PodClass, trial: Trial) -> list[tuple[str, int, Tally]]:
    """Each is a topology key, a weight, and the pods that it is multiplied by."""

    def index() -> SelectorIndex[Term]:
        terms = dict.fromkeys(term for each in trial.classes.all for term in _attractions(each))
        return SelectorIndex((term.selector, term) for term in terms if term.selector is not None)

    def holders(term: Term) -> Tally:
        return trial.tally(
            ("attracting", term),
            lambda each: _attractions(each)[term],
            lambda: trial.classes.having(_attractions, "attractions", term),
        )

    own = [(weight, Term.of(pod, term)) for weight, term in pod.spec.preferred_affinity]
    others = trial.cached("attractions", index).matching(pod.labels)
    return [
        *((term.key, weight, matching_all(trial, (term,))) for weight, term in own),
        *((term.key, 1, holders(term)) for term in others if term.matches(pod, trial)),
    ]


class PreferredPodAffinity(Predicate):
    name = "PreferredPodAffinity"
    weight = 2

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        pulls = trial.cached((self.name, pod), lambda: _pulls(pod, trial))
        if not pulls or not len(rows):
            return None
        total = np.zeros(len(rows))
        for key, weight, pods in pulls:
            ids = trial.domains(key).ids
            by_domain = np.bincount(ids, pods.values)
            by_domain[0] = 0
            total += weight * by_domain[ids[rows]]
        total -= total.min()
        return (100 * (total / total.max())).astype(np.int64) if total.any() else None
