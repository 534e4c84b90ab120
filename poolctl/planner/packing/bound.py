"""A price that no fleet can beat."""

from poolctl.planner.packing.fluid import fluid_prices
from poolctl.planner.packing.problem import Problem
from poolctl.planner.packing.search import MOST_PODS, search
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.work import Work

_SEARCH_STEPS = 15_000


def lower_bound(problem: Problem) -> float:
    """No fleet that holds all the pods costs less. Pods that fit no machine are left aside."""
    problem = simplify(problem).problem
    if not problem.count.any():
        return 0.0
    searched = 0.0
    if problem.count.sum() <= MOST_PODS:
        outcome = search(problem, Work(_SEARCH_STEPS))
        if outcome.settled and outcome.bins is not None:
            return outcome.bound
        searched = 0.0 if outcome.settled else outcome.bound
    return max(searched, fluid_prices(problem, Work(0)).bound)
