"""Evaluating a static rule for every node, by checking one of each distinct look."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from poolctl.model.node import Node
from poolctl.model.selectors import NODE_NAME_FIELD
from poolctl.predicates.base import Reason, StaticRule
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask, Trial

_UNKNOWN = -1


class Verdicts:
    """One rule's answers for one thing that pods want."""

    def __init__(self, rule: StaticRule[Any], wants: Hashable, trial: Trial) -> None:
        self._rule, self._wants, self._trial = rule, wants, trial
        self.view = rule.view(wants)
        self._looks = trial.partition(self.view, self.view.of)
        self._anchor = rule.anchor(wants)
        self._passes = np.zeros(0, np.int8)

    def reason(self, node: Node) -> Reason | None:
        """A node that the cloud has yet to pick must pass in every form that it could take."""
        for form in node.alternatives or (node,):
            if (reason := self._rule.check(self._wants, form)) is not None:
                return reason
        return None

    def mask(self) -> Mask:
        return self._trial.cached_for_nodes(self, self._evaluate)

    def _evaluate(self) -> Mask:
        ids, nodes = self._looks.ids, self._trial.nodes
        if missing := len(self._looks.index) - len(self._passes):
            self._passes = np.concatenate([self._passes, np.full(missing, _UNKNOWN, np.int8)])
        unknown = self._passes[ids] == _UNKNOWN
        if self._anchor:
            unknown &= self._anchored(self._anchor.key, self._anchor.values)
        if unknown.any():
            rows = np.flatnonzero(unknown)
            for look, row in dict(zip(ids[rows].tolist(), rows.tolist(), strict=True)).items():
                self._passes[look] = self.reason(nodes[row]) is None
        return self._passes[ids] > 0

    def _anchored(self, key: str, values: tuple[str, ...]) -> Mask:
        if key == NODE_NAME_FIELD:
            return self._trial.partition(("name",), lambda node: node.name).among(values)
        return self._trial.domains(key).among(values) | undecided(self._trial, key)


def verdicts(rule: StaticRule[Any], pod: PodClass, trial: Trial) -> Verdicts | None:
    wants = rule.wants(pod, trial)
    if wants is None:
        return None
    return trial.cached((rule, wants), lambda: Verdicts(rule, wants, trial))


def undecided(trial: Trial, label: str) -> Mask:
    """The new nodes whose value of `label` the cloud has yet to pick."""

    def look(node: Node) -> bool | None:
        if not node.alternatives or label in node.labels:
            return None
        return any(label in each.labels for each in node.alternatives) or None

    return trial.cached_for_nodes(("undecided", label), lambda: trial.partition(("undecided", label), look).ids > 0)
