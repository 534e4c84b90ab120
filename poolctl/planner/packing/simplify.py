"""Shrink a problem without changing its best price, and translate the answer back."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat

import numpy as np

from poolctl.planner.packing.fleet import Bools, Ints, purchasable, queue_of
from poolctl.planner.packing.problem import Bin, Limit, Problem

_SCORED_DIMENSIONS = 2  # cpu and memory stay, since the scheduler's scores read them
_PLENTY = 2**31


@dataclass(frozen=True)
class Simplified:
    """`problem` has no useless or duplicate item, machine or dimension. Its `per_node` accounts for capacity."""

    problem: Problem
    _original: Problem
    _items: list[list[int]]
    _machines: list[list[int]]

    def restore(self, bins: Iterable[Bin]) -> list[Bin]:
        """The same bins in the original's numbering. Among merged duplicates, the earliest is used first."""
        machines = [_each(twins, self._original.available) for twins in self._machines]
        pods = self._pods()
        return [
            Bin(
                next(machines[node.machine]),
                dict(Counter(chain.from_iterable(islice(pods[item], n) for item, n in node.items.items()))),
                node.deferred,
            )
            for node in bins
        ]

    def _pods(self) -> list[Iterator[int]]:
        queues: list[list[int]] = [[] for _ in self._items]
        merged = {item: queue for twins, queue in zip(self._items, queues, strict=True) for item in twins}
        for item in queue_of(self._original).tolist():
            if item in merged:
                merged[item].append(item)
        return [iter(queue) for queue in queues]


def simplify(problem: Problem) -> Simplified:
    count = problem.count
    capacity = np.maximum(problem.capacity, 0)
    available = np.minimum(purchasable(problem), count.sum())
    room = _room(problem.demand, capacity) * (available > 0)
    unhindered = problem.per_node >= np.minimum(room, count[:, None])
    per_node = np.where(unhindered, room, problem.per_node) * (count > 0)[:, None]
    # Two items that are each limited per node may still share one, so they must stay apart.
    limited = (~unhindered & (per_node > 0)).any(axis=1)
    items = _twins(
        (item, item if limited[item] else (problem.demand[item].tobytes(), per_node[item].tobytes()))
        for item in np.flatnonzero(per_node.any(axis=1)).tolist()
    )
    first_items = [twins[0] for twins in items]
    demand, count = problem.demand[first_items], _totals(count, items)
    per_node = np.minimum(per_node[first_items], count[:, None])

    weights = np.array([problem.price, *(limit.weights for limit in problem.limits)]).T
    offers = np.hstack([np.minimum(capacity, count @ demand), per_node.T])
    useful = per_node.any(axis=0)
    useful &= ~_outclassed(offers, weights, useful & (problem.available >= count.sum()))
    machines = _twins(
        (machine, (capacity[machine].tobytes(), per_node[:, machine].tobytes(), weights[machine].tobytes()))
        for machine in np.flatnonzero(useful).tolist()
    )
    first = [twins[0] for twins in machines]
    capacity, per_node = capacity[first], per_node[:, first]
    dimensions = _binding(demand, capacity, per_node)
    simple = Problem(
        demand=demand[:, dimensions],
        count=count,
        capacity=capacity[:, dimensions],
        price=problem.price[first],
        per_node=per_node,
        available=np.minimum(_totals(available, machines), count.sum()),
        limits=tuple(Limit(limit.weights[first], limit.most) for limit in problem.limits),
        overhead=None if problem.overhead is None else problem.overhead[first],
        queue=_renumbered(queue_of(problem), items, len(problem.count)),
        scheduler_packs=problem.scheduler_packs,
    )
    return Simplified(simple, problem, items, machines)


def _room(demand: Ints, capacity: Ints) -> Ints:
    """[I, M]: the pods of one item that an empty machine has the capacity for."""
    room = np.full((len(demand), len(capacity)), _PLENTY, np.int64)
    for asked, offered in zip(demand.T, capacity.T, strict=True):
        (users,) = asked.nonzero()
        if len(users):
            room[users] = np.minimum(room[users], offered // asked[users, None])
    return room


def _twins(keyed: Iterable[tuple[int, Hashable]]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for index, key in keyed:
        groups.setdefault(key, []).append(index)
    return list(groups.values())


def _totals(amounts: Ints, groups: list[list[int]]) -> Ints:
    each = amounts.tolist()
    return np.array([sum(each[index] for index in group) for group in groups], np.int64)


def _outclassed(offers: Ints, weights: np.ndarray, plentiful: Bools) -> Bools:
    """Machines for which one that cannot run out offers as much and costs no more."""
    outclassed = np.zeros(len(offers), np.bool_)
    for machine in np.argsort(weights[:, 0], kind="stable").tolist():
        if plentiful[machine] and not outclassed[machine]:
            worse = (offers <= offers[machine]).all(axis=1) & (weights >= weights[machine]).all(axis=1)
            worse[machine] = False
            outclassed |= worse
    return outclassed


def _binding(demand: Ints, capacity: Ints, per_node: Ints) -> Bools:
    """Dimensions that can be the reason why a mix of items does not fit."""
    binding = (np.count_nonzero(demand, axis=0) > 1) & (per_node.T @ demand > capacity).any(axis=0)
    if len(demand) and demand[:, 0].all():
        # A node runs out of cpu long before it runs out of, say, pods, unless some pods are tiny.
        densest = (demand / demand[:, :1]).max(axis=0)
        binding &= (capacity[:, :1] * densest * (1 + 1e-9) > capacity).any(axis=0)
    binding[:_SCORED_DIMENSIONS] = True
    return np.asarray(binding)


def _renumbered(queue: Ints, items: list[list[int]], original_items: int) -> Ints:
    number = [-1] * original_items
    for merged, twins in enumerate(items):
        for item in twins:
            number[item] = merged
    queue = np.array(number, np.int64)[queue]
    return queue[queue >= 0]


def _each(twins: list[int], amounts: Ints) -> Iterator[int]:
    return chain.from_iterable(repeat(index, max(int(amounts[index]), 0)) for index in twins)
