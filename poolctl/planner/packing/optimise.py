"""The cheapest packing that a given amount of work finds."""

from dataclasses import replace

import numpy as np

from poolctl.planner.packing.columns import Columns, Relaxation, dive, relax, single_item_columns
from poolctl.planner.packing.fleet import (
    machines_of,
    node_costs,
    patterns_of,
    pods_in,
    rank,
    remainder,
)
from poolctl.planner.packing.greedy import greedy, rough_values
from poolctl.planner.packing.local_search import local_search
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.rounding import round_relaxation
from poolctl.planner.packing.search import MOST_PODS, search
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.work import Work

_MOST_ITEMS = 400  # beyond these, the linear program cannot converge in the work allowed
_MOST_FREE = 60  # kinds of free node; more are filled greedily before anything is bought
_STEPS_PER_ITEM = 1_500  # with less, column generation does not catch up with the quick packers
_SEARCH_STEPS = 30_000  # for the exact search, which is about 30 ms; see Work
# The last pods of a dive are searched exactly, since rounding wastes most there. Both limits are judgements.
_TAIL_PODS = 24
_TAIL_STEPS = 8_000


def optimise(problem: Problem, work: Work) -> list[Bin]:
    """Pack any problem. Pods are left out only where no way was found to hold them all."""
    simple = simplify(problem)
    return simple.restore(optimise_simplified(simple.problem, work))


def optimise_simplified(problem: Problem, work: Work) -> list[Bin]:
    if not problem.count.any():
        return []
    best: list[Bin] = []
    if problem.count.sum() <= MOST_PODS:
        outcome = search(problem, work.at_most(_SEARCH_STEPS))
        best = outcome.bins or []
        if outcome.settled:
            return best
    free = problem.price == 0
    if free.any():
        filled = greedy(replace(problem, available=problem.available * free), rough_values(problem), work)
        few_kinds = free.sum() <= _MOST_FREE and len(problem.count) <= _MOST_ITEMS
        if pods_in(filled) == problem.count.sum():
            return filled
        rest = remainder(problem, filled)
        rest = replace(rest, available=rest.available * ~free)
        best = _better(problem, best, filled + optimise(rest, work.share(0.3 if few_kinds else 1.0)))
        if not few_kinds:
            return best
    else:
        best = _better(problem, best, round_relaxation(problem, work))
    if work.left < _STEPS_PER_ITEM * len(problem.count) or len(problem.count) > _MOST_ITEMS:
        return best
    singles = single_item_columns(problem)
    known = Columns(
        np.concatenate([singles.machines, machines_of(best)]), np.vstack([singles.patterns, patterns_of(problem, best)])
    )
    relaxed = relax(problem, known, work.share(0.55))
    return best if relaxed is None else _whole_nodes(problem, relaxed, best, work)


def _better(problem: Problem, first: list[Bin], second: list[Bin]) -> list[Bin]:
    return second if rank(problem, second) < rank(problem, first) else first


def _whole_nodes(problem: Problem, relaxed: Relaxation, best: list[Bin], work: Work) -> list[Bin]:
    """Round a relaxation. Returns `best` unless that gives something better."""
    costs = node_costs(problem)
    bins: list[Bin] = []
    rest = problem
    for bins, rest, rest_costs in dive(problem, relaxed, work.share(0.8)):
        complete = pods_in(best) == problem.count.sum()
        if complete and costs[machines_of(best)].sum() < costs[machines_of(bins)].sum() + rest_costs < np.inf:
            break
        if 0 < rest.count.sum() <= _TAIL_PODS:
            tail = simplify(rest)
            outcome = search(tail.problem, work.at_most(_TAIL_STEPS))
            best = _better(problem, best, bins + tail.restore(outcome.bins or []))
            if outcome.settled:
                break
    tail = simplify(rest)
    return _better(
        problem, best, local_search(problem, bins + tail.restore(round_relaxation(tail.problem, work)), work)
    )
