"""CheckServiceAffinity: the pods of a Service stay on nodes that agree on some labels."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from poolctl.model.selectors import LabelSelector, SelectorIndex
from poolctl.model.workloads import Service
from poolctl.predicates.base import Constraint, Reason, TopologyRule
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask, Tally, Trial

LabelKeys = Annotated[tuple[str, ...], Field(min_length=1)]


class ServiceAffinityViolated(Reason, frozen=True):
    key: str
    value: str | None

    def __str__(self) -> str:
        return f"must stay with the other pods of its Service, on a node with {self.key}={self.value}"


def _services_of(pod: PodClass, trial: Trial) -> list[Service]:
    def index() -> SelectorIndex[Service]:
        services = sorted(trial.state.services, key=lambda each: each.name)
        return SelectorIndex((LabelSelector.of(each.selector), each) for each in services if each.selector)

    return [each for each in trial.cached(Service, index).matching(pod.labels) if each.namespace == pod.namespace]


def service_labels(pod: PodClass, trial: Trial) -> dict[str, str]:
    """The labels by which any Service selects the pod."""
    return {key: value for service in _services_of(pod, trial) for key, value in service.selector.items()}


class WithPeers(Constraint):
    counted: Tally

    def __init__(self, key: str, selected: str | None, peers: Tally, trial: Trial) -> None:
        self.key, self.counted = key, peers
        self._selected, self._trial = selected, trial

    def _value(self) -> str | None:
        """Where peers disagree, the one on the first node by name decides."""
        if self._selected is not None:
            return self._selected
        homes = (self._trial.nodes[row] for row in np.flatnonzero(self.counted.values).tolist())
        first = min(homes, key=lambda node: node.name, default=None)
        return first.labels.get(self.key) if first else None

    def allows(self) -> Mask:
        value = self._value()
        return np.ones(len(self._trial), np.bool_) if value is None else self._trial.domains(self.key).among([value])

    def reason(self, row: int) -> Reason:
        return ServiceAffinityViolated(self.key, self._value())

    def most_in_new_domain(self, *, alone: bool) -> int:
        return 0


class CheckServiceAffinity(TopologyRule):
    name = "CheckServiceAffinity"

    def __init__(self, labels: LabelKeys) -> None:
        self._labels = labels

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        selectors = frozenset(LabelSelector.of(each.selector) for each in _services_of(pod, trial))
        if not selectors:
            return ()
        peers = trial.tally(
            ("service peers", pod.namespace, selectors),
            lambda each: each.namespace == pod.namespace and any(one.matches(each.labels) for one in selectors),
            lambda: {each for one in selectors for each in trial.classes.selected_by(one)},
        )
        return [WithPeers(key, pod.spec.node_selector.get(key), peers, trial) for key in self._labels]
