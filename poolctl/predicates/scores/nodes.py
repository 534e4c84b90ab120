"""Scores that read only the node: preferred node affinity, and PreferNoSchedule taints."""

from collections.abc import Callable, Hashable

import numpy as np

from poolctl.model.node import Node
from poolctl.model.taints import PREFER_NO_SCHEDULE
from poolctl.model.traits import preference_weight
from poolctl.predicates.base import NodeView, Predicate
from poolctl.predicates.filters.node_affinity import terms_view
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Trial

_TAINTS = NodeView(fields=("taints",))


def _per_node(trial: Trial, key: Hashable, view: NodeView, rate: Callable[[Node], int]) -> Counts:
    """`rate` for every node, asked once for each distinct look."""

    def evaluate() -> Counts:
        ids = trial.partition(view, view.of).ids
        _, rows, positions = np.unique(ids, return_index=True, return_inverse=True)
        return np.array([rate(trial.nodes[row]) for row in rows.tolist()], np.int64)[positions]

    return trial.cached_for_nodes(key, evaluate)


def _share_of_highest(values: Counts) -> Counts:
    return 100 * values // max(int(values.max(initial=0)), 1)


class PreferredNodeAffinity(Predicate):
    name = "PreferredNodeAffinity"
    weight = 2

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        preferences = pod.spec.preferred_node_affinity
        if not preferences:
            return None
        view = terms_view(tuple(term for _, term in preferences))
        weights = _per_node(trial, (self.name, preferences), view, lambda node: preference_weight(preferences, node))
        return _share_of_highest(weights[rows])


class FewestSoftTaints(Predicate):
    name = "FewestSoftTaints"
    weight = 3

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        tolerations = pod.spec.tolerations

        def untolerated(node: Node) -> int:
            return sum(each.effect == PREFER_NO_SCHEDULE and not each.tolerated_by(tolerations) for each in node.taints)

        if not trial.cached_for_nodes(self, lambda: _has_soft_taints(trial)):
            return None
        counts = _per_node(trial, (self.name, tolerations), _TAINTS, untolerated)[rows]
        return 100 - _share_of_highest(counts) if np.count_nonzero(counts) else None


def _has_soft_taints(trial: Trial) -> bool:
    def look(node: Node) -> bool | None:
        return any(each.effect == PREFER_NO_SCHEDULE for each in node.taints) or None

    return bool(np.count_nonzero(trial.partition(_has_soft_taints, look).ids))
