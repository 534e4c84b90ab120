"""The scheduler's resource scores. Arrays are [cpu and memory, node].

A drain's rehearsal scores every pod on a handful of nodes, so the time goes by the number of calls to NumPy.
"""

import numpy as np

from poolctl.model.resources import CPU, MEMORY
from poolctl.predicates.base import Predicate
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Tally, Trial


def _offered(trial: Trial, rows: Counts) -> Counts:
    """Six rows with a column for each node.

    Rows 0 and 1 are its allocatable cpu and memory, and rows 2 and 3 the same but at least 1, to divide by. Row 4 is
    how many of the two it offers, at least 1, and row 5 whether it offers both.
    """

    def build() -> Counts:
        allocatable = np.array([trial.allocatable(name).values for name in (CPU, MEMORY)])
        kinds = (allocatable > 0).sum(axis=0)
        return np.vstack([allocatable, np.maximum(allocatable, 1), np.maximum(kinds, 1), kinds == 2])

    return trial.cached_for_nodes(_offered, build).take(rows, axis=1)


def _requested(pod: PodClass, trial: Trial, rows: Counts, *, scored: bool) -> Counts:
    """What is requested on each node, the pod that is being placed included."""

    def tally(name: str) -> Tally:
        def weight(each: PodClass) -> int:
            return max(each.requests[name], each.spec.scored_requests[name] if scored else 0)

        return trial.tally(("requested", name, scored), weight)

    def find() -> tuple[Tally, Tally, Counts]:
        cpu, memory = tally(CPU), tally(MEMORY)
        return cpu, memory, np.array([[cpu.weight(pod)], [memory.weight(pod)]])

    cpu, memory, own = trial.cached((_requested, pod, scored), find)
    return np.array((cpu.values[rows], memory.values[rows])) + own


class LeastAllocated(Predicate):
    name = "LeastAllocated"

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        if pod.packs:
            return None
        offered = _offered(trial, rows)
        free = np.maximum(offered[:2] - _requested(pod, trial, rows, scored=True), 0) * 100 // offered[2:4]
        score: Counts = (free[0] + free[1]) // offered[4]
        return score


class MostAllocated(Predicate):
    name = "MostAllocated"

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        if not pod.packs:
            return None
        offered = _offered(trial, rows)
        used = np.minimum(_requested(pod, trial, rows, scored=True), offered[:2]) * 100 // offered[2:4]
        score: Counts = (used[0] + used[1]) // offered[4]
        return score


class BalancedAllocation(Predicate):
    name = "BalancedAllocation"

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        if not (pod.requests[CPU] or pod.requests[MEMORY]):
            return None
        offered = _offered(trial, rows)
        share = np.minimum(_requested(pod, trial, rows, scored=False) / offered[2:4], 1.0)
        deviation = np.abs(share[0] - share[1]) / 2 * offered[5]
        score: Counts = ((1 - deviation) * 100).astype(np.int64)
        return score
