"""Choose the nodes to buy."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from poolctl.planner.packing.fleet import pods_in, queue_of, rank, remainder, with_count
from poolctl.planner.packing.greedy import rough_values
from poolctl.planner.packing.local_search import local_search
from poolctl.planner.packing.optimise import optimise, optimise_simplified
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.rounding import with_stranding
from poolctl.planner.packing.shortage import admit
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.unsteered import SMALLEST_SAMPLE, STEPS_PER_POD, survive_scheduler
from poolctl.planner.packing.work import Work

# The work allowed at an effort of 1. Few pods get less, because a simulation plans thousands of times.
_STEPS = 2_000_000
_BASE_STEPS = 40_000
_STEPS_PER_POD = 4_000
_STRANDED = 0.3  # of a typical pod, on each node
_MOST_REMEMBERED = 600  # pods, and pairs of an item and a machine. So the remembered problems take 20 MB at most


def cheapest(problem: Problem, effort: float = 1.0) -> list[Bin]:
    """Pack the pods at the least price and, between equal prices, on the fewest nodes.

    When `available` and `limits` cannot hold them all, pods are admitted in queue order, and one that finds no
    place does not hold up those behind it. `effort` scales the work spent on improving the first answer.
    """
    simple = simplify(problem)
    few = max(simple.problem.count.sum(), simple.problem.per_node.size) <= _MOST_REMEMBERED
    return simple.restore((_remembered if few else _remembered.__wrapped__)(simple.problem, effort))


# The same few nodes are examined for a cheaper replacement in cycle after cycle.
@lru_cache(maxsize=1024)
def _remembered(problem: Problem, effort: float) -> list[Bin]:
    return _cheapest(problem, _allowance(problem, effort))


def cheapest_unsteered(problem: Problem, effort: float = 1.0) -> list[Bin]:
    """Pack the pods on the fleet that costs least once kube-scheduler has bound them in its own way.

    The bill counts the nodes that the scheduler leaves empty, and those bought later for the pods it strands.
    """
    simple = simplify(problem)
    problem, work = simple.problem, _allowance(simple.problem, effort)
    pods = int(problem.count.sum())
    if pods > SMALLEST_SAMPLE > work.left / STEPS_PER_POD:
        # With no time to replay, go by what replays mostly find.
        return simple.restore(_cheapest(replace(problem, price=with_stranding(problem, _STRANDED)), work))
    bins = _cheapest(problem, work.share(0.25 if pods > SMALLEST_SAMPLE / 4 else 0.5))
    free = [node for node in bins if problem.price[node.machine] == 0]
    paid = [node for node in bins if problem.price[node.machine] > 0]
    if len(paid) > 1 and pods_in(bins) == pods:
        better = survive_scheduler(_beyond_free_nodes(problem, free), paid, work)
        if better:
            bins = free + better
    return simple.restore(bins)


def _beyond_free_nodes(problem: Problem, free: list[Bin]) -> Problem:
    """The pods that must be bought for, in order. Of each item, the earliest get the free room."""
    rest = remainder(problem, free)
    skip, queue = (problem.count - rest.count).tolist(), []
    for item in queue_of(problem).tolist():
        skip[item] -= 1
        if skip[item] < 0:
            queue.append(item)
    return replace(rest, available=rest.available * (problem.price > 0), queue=np.array(queue, np.int64))


def _allowance(problem: Problem, effort: float) -> Work:
    return Work(min(effort * _STEPS, max(effort, 1) * (_BASE_STEPS + _STEPS_PER_POD * int(problem.count.sum()))))


def _cheapest(problem: Problem, work: Work) -> list[Bin]:
    allowed = work.left
    bins = optimise_simplified(problem, work)
    if pods_in(bins) < problem.count.sum():
        bins = _admitted_in_order(problem, Work(allowed / 2))
    return local_search(problem, bins, work) if bins else []


def _admitted_in_order(problem: Problem, work: Work) -> list[Bin]:
    """Admit pods in order, pack those admitted more tightly, and admit more into the room that this frees."""
    values = rough_values(problem)
    bins = admit(problem, [], values)
    for _ in range(3):
        repacked = optimise(with_count(problem, problem.count - remainder(problem, bins).count), work.share(0.5))
        bins = min(bins, repacked, key=lambda bins: rank(problem, bins))
        more = admit(problem, bins, values)
        if pods_in(more) == pods_in(bins):
            break
        bins = more
    return bins
