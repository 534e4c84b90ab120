"""Workloads that prefer their replicas apart. A removal leaves them on two nodes, and in two zones if they ask for it.

Beyond that, preferences hold no node: they are the scheduler's business.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from poolctl.model import keys
from poolctl.model.reasons import Obstacle
from poolctl.model.selectors import LabelSelector
from poolctl.planner.placement.placer import Demand
from poolctl.predicates.filters.pod_affinity import Term
from poolctl.predicates.filters.spread import replica_tally, spread_selector, spread_tally
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask, Tally, Trial


@dataclass(frozen=True)
class Replicas:
    """Pods that want to be in more than one domain of `key`."""

    trial: Trial
    counted: Tally
    key: str

    def _domains(self) -> Counts:
        """By row; 0 for a node that lacks the key."""
        return np.arange(1, len(self.trial) + 1) if self.key == keys.HOSTNAME else self.trial.domains(self.key).ids

    def _occupied(self) -> set[int]:
        return set(self._domains()[self.counted.values > 0].tolist()) - {0}

    @property
    def are_apart(self) -> bool:
        return len(self._occupied()) > 1

    def elsewhere(self) -> Mask:
        """The nodes in a domain that has none of them."""
        return ~np.isin(self._domains(), [0, *self._occupied()])

    def obstacle(self, demand: Demand) -> Obstacle:
        where = "on one node" if self.key == keys.HOSTNAME else f"in one {self.key.rpartition('/')[2]}"
        message = f"{demand.pods[0].key} prefers to be apart from its replicas, and they would all be {where}"
        return Obstacle("PrefersApart", message, demand.pods[0].key)


def now_apart(trial: Trial, demands: Iterable[Demand]) -> list[tuple[Demand, Replicas]]:
    """The preferences of these pods that are met as the trial stands."""
    return [
        (demand, replicas)
        for demand in demands
        if (spec := demand.pod_class.spec).spread or spec.preferred_affinity
        for replicas in _preferences(trial, demand.pod_class)
        if replicas.are_apart
    ]


def _preferences(trial: Trial, pod: PodClass) -> list[Replicas]:
    """The widest domains come first, since pods that are apart in those are on different nodes too."""

    def find() -> list[Replicas]:
        found = [
            Replicas(trial, counted, each)
            for key, selector in _rules(trial, pod)
            for counted in _tallies(trial, pod, selector)
            for each in (key, keys.HOSTNAME)
        ]
        return sorted(dict.fromkeys(found), key=lambda each: each.key == keys.HOSTNAME)

    return trial.cached((Replicas, pod), find)


def _rules(trial: Trial, pod: PodClass) -> Iterator[tuple[str, LabelSelector]]:
    """Its soft rules that select the pod itself."""
    for constraint in pod.spec.spread:
        selector = spread_selector(pod, constraint)
        if not constraint.required and selector is not None and selector.matches(pod.labels):
            yield constraint.topology_key, selector
    for weight, preferred in pod.spec.preferred_affinity:
        if weight < 0 and (term := Term.of(pod, preferred)).selector is not None and term.matches(pod, trial):
            yield term.key, term.selector


def _tallies(trial: Trial, pod: PodClass, selector: LabelSelector) -> Iterator[Tally]:
    """A selector may cover several revisions of one workload, or several workloads. Both readings must hold."""
    yield spread_tally(trial, pod.namespace, selector)
    if pod.owner:
        yield replica_tally(trial, pod, selector)
