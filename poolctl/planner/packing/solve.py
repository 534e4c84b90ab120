"""Choose the nodes to buy."""

from poolctl.planner.packing.fleet import pods_in, rank, remainder, with_count
from poolctl.planner.packing.greedy import rough_values
from poolctl.planner.packing.optimise import optimise
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.shortage import admit
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.tidy import tidy
from poolctl.planner.packing.work import Work

_STEPS = 1_500_000  # at an effort of 1


def cheapest(problem: Problem, effort: float = 1.0) -> list[Bin]:
    """Pack the pods at the least price and, between equal prices, on the fewest nodes.

    When `available` and `limits` cannot hold them all, pods are admitted in queue order, and one that finds no
    place does not hold up those behind it. `effort` scales the work spent on improving the first answer.
    """
    simple = simplify(problem)
    if not simple.problem.count.any():
        return []
    work = Work(_STEPS * effort)
    bins = optimise(simple.problem, work).bins
    if pods_in(bins) < simple.problem.count.sum():
        bins = _rationed(simple.problem, Work(_STEPS * effort / 2))
    return simple.restore(tidy(simple.problem, bins, work))


def cheapest_unsteered(problem: Problem, effort: float = 1.0) -> list[Bin]:
    """Pack the pods on the fleet that costs least once kube-scheduler has bound them in its own way."""
    return cheapest(problem, effort)


def _rationed(problem: Problem, work: Work) -> list[Bin]:
    values = rough_values(problem)
    bins = admit(problem, [], values)
    for _ in range(3):
        admitted = simplify(with_count(problem, problem.count - remainder(problem, bins).count))
        repacked = admitted.restore(optimise(admitted.problem, work.share(0.5)).bins)
        bins = min(bins, repacked, key=lambda bins: rank(problem, bins))
        more = admit(problem, bins, values)
        if pods_in(more) == pods_in(bins):
            break
        bins = more
    return bins
