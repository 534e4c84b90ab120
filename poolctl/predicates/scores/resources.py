"""The scheduler's resource scores. The formulas take plain arrays, so that the packer can replay them."""

import numpy as np

from poolctl.model.resources import CPU, MEMORY
from poolctl.predicates.base import Predicate
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Trial


def least_allocated(requested: Counts, allocatable: Counts) -> Counts:
    """Both are [cpu and memory, node], and `requested` includes the pod being placed."""
    offered = allocatable > 0
    free = np.maximum(allocatable - requested, 0) * 100 // np.maximum(allocatable, 1)
    score: Counts = free.sum(axis=0) // np.maximum(offered.sum(axis=0), 1)
    return score


def most_allocated(requested: Counts, allocatable: Counts) -> Counts:
    used = np.minimum(requested, allocatable) * 100 // np.maximum(allocatable, 1)
    score: Counts = used.sum(axis=0) // np.maximum((allocatable > 0).sum(axis=0), 1)
    return score


def balanced_allocation(requested: Counts, allocatable: Counts) -> Counts:
    share = np.minimum(requested / np.maximum(allocatable, 1), 1.0)
    deviation = np.abs(share[0] - share[1]) / 2 * (allocatable > 0).all(axis=0)
    score: Counts = ((1 - deviation) * 100).astype(np.int64)
    return score


def _allocatable(trial: Trial, rows: Counts) -> Counts:
    def build() -> Counts:
        return np.array([[node.allocatable[name] for node in trial.nodes] for name in (CPU, MEMORY)], np.int64)

    return trial.cached_for_nodes("allocatable", build)[:, rows]


def _requested(pod: PodClass, trial: Trial, rows: Counts, *, scored: bool) -> Counts:
    def column(name: str) -> Counts:
        def weight(each: PodClass) -> int:
            return max(each.requests[name], each.spec.scored_requests[name] if scored else 0)

        return trial.tally(("requested", name, scored), weight).values[rows] + weight(pod)

    return np.stack([column(CPU), column(MEMORY)])


class LeastAllocated(Predicate):
    name = "LeastAllocated"

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        if pod.packs:
            return None
        return least_allocated(_requested(pod, trial, rows, scored=True), _allocatable(trial, rows))


class MostAllocated(Predicate):
    name = "MostAllocated"

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        if not pod.packs:
            return None
        return most_allocated(_requested(pod, trial, rows, scored=True), _allocatable(trial, rows))


class BalancedAllocation(Predicate):
    name = "BalancedAllocation"

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        if not (pod.requests[CPU] or pod.requests[MEMORY]):
            return None
        return balanced_allocation(_requested(pod, trial, rows, scored=False), _allocatable(trial, rows))
