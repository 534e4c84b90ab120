"""Sums over a list of bins, and what is left of a problem once they are bought."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.problem import Bin, Limit, Problem

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

PRICE_DIGITS = 9  # sums of prices that agree this far are equal
_LIMIT_SLACK = 1e-9  # so that three nodes at 0.1 stay within a limit of 0.3
_NODE_SURCHARGE = 1e-4  # of the cheapest node's price: enough to break a tie, and too little to matter otherwise


def bin_of(machine: int, pattern: Ints) -> Bin:
    (items,) = pattern.nonzero()
    return Bin(int(machine), dict(zip(items.tolist(), pattern[items].tolist(), strict=True)))


def patterns_of(problem: Problem, bins: Sequence[Bin]) -> Ints:
    """[bins, I]: the pods of each item in each bin."""
    patterns = np.zeros((len(bins), len(problem.count)), np.int64)
    for row, node in zip(patterns, bins, strict=True):
        row[list(node.items)] = list(node.items.values())
    return patterns


def machines_of(bins: Iterable[Bin]) -> Ints:
    return np.array([node.machine for node in bins], np.int64)


def sizes_of(problem: Problem, bins: Iterable[Bin]) -> Ints:
    """[M]: the nodes of each machine."""
    return np.bincount(machines_of(bins), minlength=len(problem.price))


def load_of(problem: Problem, node: Bin) -> Ints:
    return np.array(list(node.items.values()), np.int64) @ problem.demand[list(node.items)]


def pods_in(bins: Iterable[Bin]) -> int:
    return sum(sum(node.items.values()) for node in bins)


def price_of(problem: Problem, bins: Iterable[Bin]) -> float:
    return round(float(problem.price[machines_of(bins)].sum()), PRICE_DIGITS)


def rank(problem: Problem, bins: Sequence[Bin]) -> tuple[int, float, int]:
    """Lower is better: more pods, then a lower price, then fewer nodes."""
    return -pods_in(bins), price_of(problem, bins), len(bins)


def node_costs(problem: Problem) -> Floats:
    """Prices in units of the cheapest, plus a small surcharge so that fewer nodes win a tie."""
    paid = problem.price[problem.price > 0]
    if not len(paid):
        return np.ones(len(problem.price))
    return problem.price / float(paid.min()) + _NODE_SURCHARGE


def purchasable(problem: Problem, sizes: Ints | None = None) -> Ints:
    """[M]: how many more nodes of each machine may join a fleet of `sizes`, if only that machine is bought."""
    most = problem.available if sizes is None else problem.available - sizes
    for limit in problem.limits:
        room = limit.most - (0.0 if sizes is None else float(dot(limit.weights, sizes)))
        counted = limit.weights > 0
        allowed = np.floor(room / np.where(counted, limit.weights, 1.0) + _LIMIT_SLACK)
        most = np.where(counted, np.minimum(most, allowed.clip(0, 2**40).astype(np.int64)), most)
    return np.maximum(most, 0)


def remainder(problem: Problem, bins: Sequence[Bin]) -> Problem:
    """The pods that `bins` do not hold, and the machines that they leave."""
    count = problem.count.copy()
    for node in bins:
        for item, pods in node.items.items():
            count[item] -= pods
    return with_count(without_nodes(problem, sizes_of(problem, bins)), count)


def without_nodes(problem: Problem, sizes: Ints) -> Problem:
    limits = tuple(Limit(limit.weights, limit.most - float(dot(limit.weights, sizes))) for limit in problem.limits)
    return replace(problem, available=problem.available - sizes, limits=limits)


def with_count(problem: Problem, count: Ints) -> Problem:
    """The same machines for other pods, whose order is unknown."""
    return replace(problem, count=count, queue=problem.queue[:0])


def with_machines(problem: Problem, machines: Ints) -> Problem:
    """The same pods with only these machines, numbered anew."""
    return replace(
        problem,
        capacity=problem.capacity[machines],
        price=problem.price[machines],
        per_node=problem.per_node[:, machines],
        available=problem.available[machines],
        limits=tuple(Limit(limit.weights[machines], limit.most) for limit in problem.limits),
        overhead=None if problem.overhead is None else problem.overhead[machines],
    )


def queue_of(problem: Problem) -> Ints:
    """The item of each pod in the scheduler's order. Where that is unknown, item by item."""
    if len(problem.queue) == problem.count.sum():
        return problem.queue
    return np.repeat(np.arange(len(problem.count)), problem.count)
