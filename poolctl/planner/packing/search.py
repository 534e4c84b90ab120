"""Exact search for few pods: try fleets from the cheapest up until one holds them all."""

import heapq
from dataclasses import dataclass
from operator import ge, sub

import numpy as np

from poolctl.planner.packing.fleet import PRICE_DIGITS, Floats, Ints, purchasable
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.work import Work

# The search is exponential. Both limits are judgements: past them, quicker packers take over.
MOST_PODS = 64
_STEPS_PER_FLEET = 6_000


@dataclass(frozen=True)
class Outcome:
    bins: list[Bin] | None  # the cheapest packing of all the pods that was found
    bound: float  # no fleet that holds them all costs less
    settled: bool  # `bins` is optimal or, if there are none, nothing is cheaper than `under`


def search(problem: Problem, work: Work, under: float = np.inf) -> Outcome:
    """Best-first search over multisets of machines, in a simplified problem. Free nodes are in every fleet."""
    limited = np.zeros(len(problem.price), np.bool_)
    for limit in problem.limits:
        limited |= limit.weights > 0
    given = (problem.price == 0) & ~limited
    takers = problem.count @ (problem.per_node > 0)
    free = np.repeat(np.flatnonzero(given), np.minimum(problem.available, takers)[given])
    for_sale = np.flatnonzero(~given)
    needs, supply = _needs(problem)
    needs = needs - supply[free].sum(axis=0)
    supply, prices = supply[for_sale], problem.price[for_sale]
    rates = _best_rates(prices, supply)
    packer = _Packer(problem)
    doubt = np.inf  # the price of the cheapest fleet that was neither packed nor ruled out
    heap: list[tuple[float, int, tuple[int, ...]]] = [(0.0, 0, ())]
    while heap:
        estimate, _, fleet = heapq.heappop(heap)
        if work.spent:
            return Outcome(None, min(doubt, estimate), settled=False)
        chosen = list(fleet)
        short, paid = needs - supply[chosen].sum(axis=0), float(prices[chosen].sum())
        if (short <= 0).all():
            allowance = work.at_most(max(_STEPS_PER_FLEET, work.left / 4))
            bins = packer.pack([*free.tolist(), *for_sale[chosen].tolist()], allowance)
            if bins is not None:
                return Outcome(bins, min(doubt, estimate), settled=doubt >= estimate)
            if allowance.spent:
                doubt = min(doubt, estimate)
        if len(fleet) == problem.count.sum():
            continue
        first = fleet[-1] if fleet else 0
        more = (np.maximum(short - supply[first:], 0) * rates[first:]).max(axis=1)
        estimates = (paid + prices[first:] + more * (1 - 1e-12)).round(PRICE_DIGITS)
        sizes = np.bincount(for_sale[chosen], minlength=len(given))
        (children,) = ((purchasable(problem, sizes)[for_sale[first:]] > 0) & (estimates < min(under, 1e17))).nonzero()
        work.spend(60 + 2 * len(children) + supply.size / 200)
        for child, price in zip((children + first).tolist(), estimates[children].tolist(), strict=True):
            heapq.heappush(heap, (price, len(fleet) + 1, (*fleet, child)))
    return Outcome(None, min(doubt, under), settled=doubt == np.inf)


def _needs(problem: Problem) -> tuple[Ints, Ints]:
    """What any fleet must add up to, and [M, needs] what a node gives: resources, and places for each item."""
    usable = np.minimum(problem.capacity, problem.per_node.T @ problem.demand)
    return np.concatenate([problem.count @ problem.demand, problem.count]), np.hstack([usable, problem.per_node.T])


def _best_rates(prices: Floats, supply: Ints) -> Floats:
    """[M, needs]: the least price of a unit among the machines from each one on."""
    rates = np.where(supply > 0, prices[:, None] / np.maximum(supply, 1), 1e18)
    return np.minimum.accumulate(rates[::-1], axis=0)[::-1]


class _Packer:
    """Backtracking over the nodes of one fleet, largest pod first."""

    def __init__(self, problem: Problem) -> None:
        size = (problem.demand / problem.capacity.max(axis=0, initial=1)).max(axis=1)
        order = np.lexsort((-size, np.count_nonzero(problem.per_node, axis=1)))
        self._pods: list[int] = np.repeat(order, problem.count[order]).tolist()
        self._demand = [tuple(row) for row in problem.demand.tolist()]
        self._capacity = [tuple(row) for row in problem.capacity.tolist()]
        self._per_node: list[list[int]] = problem.per_node.tolist()

    def pack(self, machines: list[int], work: Work) -> list[Bin] | None:
        pods, rooms = self._pods, [self._capacity[machine] for machine in machines]
        held: list[dict[int, int]] = [{} for _ in machines]

        def place(position: int, previous: int) -> bool:
            if position == len(pods):
                return True
            item = pods[position]
            asked, allowed = self._demand[item], self._per_node[item]
            # Equal pods go to nodes in order, and of equal empty nodes only the first is tried.
            first = previous if position and pods[position - 1] == item else 0
            work.spend(3 + len(machines) - first)
            for node in range(first, len(machines)):
                room, here = rooms[node], held[node]
                already = here.get(item, 0)
                if already >= allowed[machines[node]] or not all(map(ge, room, asked)):
                    continue
                if not here and node and machines[node - 1] == machines[node] and not held[node - 1]:
                    continue
                if work.spent:
                    return False
                rooms[node], here[item] = tuple(map(sub, room, asked)), already + 1
                if place(position + 1, node):
                    return True
                rooms[node], here[item] = room, already
                if not already:
                    del here[item]
            return False

        if not place(0, 0):
            return None
        return [Bin(machine, items) for machine, items in zip(machines, held, strict=True) if items]
