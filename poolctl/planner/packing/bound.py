"""A price that no fleet can beat."""

from dataclasses import replace

import numpy as np

from poolctl.planner.packing.lp_relaxation import LpRelaxation
from poolctl.planner.packing.problem import Problem
from poolctl.planner.packing.search import MOST_PODS, search
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.work import Work

# Judgements: larger values tighten the reported bound and take longer. None can make it untrue.
_SEARCH_STEPS = 15_000
_MOST_FREE = 24  # kinds of free node; more are pooled
_MOST_PAID = 100  # machines on sale; with more, their availability is ignored


def lower_bound(problem: Problem) -> float:
    """No fleet that holds all the pods costs less. Pods that fit no machine are left aside."""
    problem = simplify(problem).problem
    if not problem.count.any() or not problem.price.any():
        return 0.0
    searched = 0.0
    if problem.count.sum() <= MOST_PODS:
        outcome = search(problem, Work(_SEARCH_STEPS))
        if outcome.settled and outcome.bins is not None:
            return outcome.bound
        searched = 0.0 if outcome.settled else outcome.bound
    program = LpRelaxation(_loosened(problem), Work(0))
    return max(searched, program.bound(program.solve()))


def _loosened(problem: Problem) -> Problem:
    """A problem with few machines that admits every packing of this one."""
    problem = replace(problem, limits=(), overhead=None)
    free, paid = np.flatnonzero(problem.price == 0), np.flatnonzero(problem.price > 0)
    if len(free) > _MOST_FREE:
        # Free nodes of like shape pool their room into one large node.
        usable = np.minimum(problem.capacity, problem.per_node.T @ problem.demand) * problem.available[:, None]
        places = problem.per_node * problem.available
        by_shape = free[np.argsort(usable[free, 1] / np.maximum(usable[free, 0], 1), kind="stable")]
        pools = np.array_split(by_shape, _MOST_FREE)
        problem = replace(
            problem,
            capacity=np.vstack([problem.capacity[paid], *(usable[pool].sum(axis=0) for pool in pools)]),
            per_node=np.column_stack([problem.per_node[:, paid], *(places[:, pool].sum(axis=1) for pool in pools)]),
            price=np.concatenate([problem.price[paid], np.zeros(_MOST_FREE)]),
            available=np.concatenate([problem.available[paid], np.ones(_MOST_FREE, np.int64)]),
        )
    if len(paid) > _MOST_PAID:
        # With no end to any of them, most machines are outclassed by another.
        endless = np.where(problem.price > 0, problem.count.sum(), problem.available)
        problem = simplify(replace(problem, available=endless)).problem
    return problem
