"""The cheapest packing that a given amount of work finds."""

from dataclasses import dataclass

import numpy as np

from poolctl.planner.packing.columns import Columns, Relaxation, dive, relax, single_item_columns
from poolctl.planner.packing.fleet import (
    Floats,
    machines_of,
    node_costs,
    patterns_of,
    pods_in,
    price_of,
    rank,
)
from poolctl.planner.packing.greedy import greedy, rough_values
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.search import MOST_PODS, search
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.tidy import tidy
from poolctl.planner.packing.work import Work

_MOST_ITEMS = 400  # beyond these, the linear program cannot converge in the work allowed
_MOST_MACHINES = 150
_SEARCH_STEPS = 30_000
_TAIL_PODS = 24
_TAIL_STEPS = 8_000


@dataclass(frozen=True)
class Packing:
    bins: list[Bin]
    relaxed: Relaxation | None = None


def optimise(problem: Problem, work: Work) -> Packing:
    """Pack a simplified problem. Pods are left out only where no way was found to hold them all."""
    found: list[list[Bin]] = []
    if problem.count.sum() <= MOST_PODS:
        outcome = search(problem, work.at_most(_SEARCH_STEPS))
        if outcome.settled:
            return Packing(outcome.bins or [])
        found.append(outcome.bins or [])
    found.append(greedy(problem, rough_values(problem), work))
    best = min(found, key=lambda bins: rank(problem, bins))
    all_free = pods_in(best) == problem.count.sum() and price_of(problem, best) == 0
    if all_free or len(problem.count) > _MOST_ITEMS or len(problem.price) > _MOST_MACHINES:
        return Packing(best)
    singles = single_item_columns(problem)
    known = Columns(
        np.concatenate([singles.machines, machines_of(best)]), np.vstack([singles.patterns, patterns_of(problem, best)])
    )
    if (relaxed := relax(problem, known, work.share(0.55))) is None:
        return Packing(best)
    return Packing(whole_nodes(problem, relaxed, best, work), relaxed)


def whole_nodes(problem: Problem, relaxed: Relaxation, best: list[Bin], work: Work) -> list[Bin]:
    """Round a relaxation. Returns `best` unless that gives something better."""
    costs = node_costs(problem)
    bins: list[Bin] = []
    rest, values = problem, relaxed.values
    for bins, rest, latest in dive(problem, relaxed, work.share(0.8)):
        values = latest.values
        complete = pods_in(best) == problem.count.sum()
        if complete and costs[machines_of(best)].sum() < costs[machines_of(bins)].sum() + latest.cost < np.inf:
            break
        if 0 < rest.count.sum() <= _TAIL_PODS:
            tail = simplify(rest)
            outcome = search(tail.problem, work.at_most(_TAIL_STEPS))
            best = min(best, bins + tail.restore(outcome.bins or []), key=lambda bins: rank(problem, bins))
            if outcome.settled:
                break
    finished = tidy(problem, bins + _finish(rest, values, work), work)
    return min(best, finished, key=lambda bins: rank(problem, bins))


def _finish(rest: Problem, values: Floats, work: Work) -> list[Bin]:
    return greedy(rest, np.maximum(values, 0.3 * rough_values(rest)), work)
