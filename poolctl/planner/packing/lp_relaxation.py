"""The relaxation in which pods may be split over the nodes of one machine type.

Its dual gives each machine a rent for each of its resources. A pod is worth the least rent that it would pay
on any machine, and no node holds pods worth more than its own rent. So, for any rents at all,

    price of a fleet >= worth of all pods - sum over machines of available * max(0, rent of a node - its price).

Bounds are computed from that line. The linear program only suggests good rents: it may see just a sample of
the items, and its tolerances cannot make a bound untrue.
"""

from dataclasses import dataclass

import numpy as np

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.fleet import Floats, Ints
from poolctl.planner.packing.linear import LinearProgram
from poolctl.planner.packing.problem import Problem
from poolctl.planner.packing.work import Work

_SCARCEST = 4  # other dimensions, and items limited per node, that are measured on each machine
_LEFT_OUT = 20.0  # leaving a pod out costs this many of the dearest nodes
_ITEMS_AT_ONCE = 256  # bounds the memory of one [items, M, measures] array


@dataclass(frozen=True)
class RelaxedFleet:
    sizes: Floats  # [M]: nodes of each machine
    rents: Floats  # [M, measures], in money
    complete: bool  # no pod is left out


class LpRelaxation:
    """Rows are items, then each machine's measures, then limits. The first columns are the machines."""

    def __init__(self, problem: Problem, work: Work, pairs: int = 3_000) -> None:
        self.problem, self._work = problem, work
        self._unit = float(problem.price.max()) or 1.0
        self._measures = _Measures(problem)
        sample, weight = _sample(problem, pairs)
        shares = self._measures.shares(sample)
        items, machines, measures = shares.shape
        self._items = items
        self._rows = items + np.arange(machines * measures).reshape(machines, measures)
        limits = [limit.scaled() for limit in problem.limits]
        most = [limit.most for limit in limits]
        upper = np.concatenate([np.full(items, np.inf), np.zeros(machines * measures), most])
        self._program = LinearProgram(np.concatenate([weight, np.full(len(upper) - items, -np.inf)]), upper)

        limit_rows = np.tile(np.arange(len(upper) - len(most), len(upper)), (machines, 1))
        weights = [limit.weights for limit in limits]
        supply = np.column_stack([-np.ones((machines, measures)), *weights])
        self._add(problem.price / self._unit, np.hstack([self._rows, limit_rows]), supply)
        self._add(np.full(items, _LEFT_OUT), np.arange(items)[:, None], np.ones((items, 1)))
        item, machine = problem.per_node[sample].nonzero()
        entries = np.column_stack([np.ones(len(item)), shares[item, machine]])
        self._add(np.zeros(len(item)), np.column_stack([item, self._rows[machine]]), entries)
        work.spend(800 + shares.size / 10)

    def _add(self, costs: Floats, rows: Ints, entries: Floats) -> None:
        used = entries.nonzero()
        self._program.add(costs, used[0], rows[used], entries[used])

    def solve(
        self, least: Floats | None = None, most: Floats | None = None, price: Floats | None = None
    ) -> RelaxedFleet:
        """The cheapest fleet with between `least` and `most` nodes of each machine."""
        machines = len(self._rows)
        available = self.problem.available.astype(np.float64)
        most = available if most is None else np.minimum(most, available)
        least = np.zeros(machines) if least is None else np.minimum(least, most)
        self._program.revise((self.problem.price if price is None else price) / self._unit, least, most)
        if (solution := self._program.solve(self._work)) is None:
            return RelaxedFleet(least, np.zeros(self._rows.shape), complete=False)
        amounts, duals = solution
        complete = bool(amounts[machines : machines + self._items].sum() < 1e-6)
        return RelaxedFleet(np.maximum(amounts[:machines], 0), np.maximum(-duals[self._rows], 0) * self._unit, complete)

    def charges(self, relaxed: RelaxedFleet) -> Floats:
        """[I, M]: the rent that a pod pays on each machine; infinite where it cannot run."""
        items = np.arange(len(self.problem.count))
        parts = np.split(items, items[_ITEMS_AT_ONCE::_ITEMS_AT_ONCE])
        paid = np.vstack([dot(self._measures.shares(part), relaxed.rents) for part in parts])
        self._work.spend(150 + paid.size / 4)
        return np.where(self.problem.per_node > 0, paid, np.inf)

    def bound(self, relaxed: RelaxedFleet) -> float:
        worth = dot(self.charges(relaxed).min(axis=1), self.problem.count)
        excess = dot(np.maximum(relaxed.rents.sum(axis=1) - self.problem.price, 0), self.problem.available)
        return max(float(worth * (1 - 1e-9) - excess), 0.0)


class _Measures:
    """Ways to measure a pod's share of a node, each of which sums to at most 1 over the pods of any node."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        allowed = (problem.per_node.T > 0) * problem.count
        offered = np.maximum(problem.capacity, 1)
        pressure = (allowed @ problem.demand / offered)[:, 2:]
        scarce = 2 + np.argsort(-pressure, axis=1, kind="stable")[:, :_SCARCEST]
        self._dimensions = np.hstack([np.tile([0, 1], (len(offered), 1)), scarce])
        self._offered = np.take_along_axis(offered, self._dimensions, axis=1)
        most = np.maximum(problem.per_node.T, 1)
        self._limited = np.argsort(-allowed / most, axis=1, kind="stable")[:, :_SCARCEST]
        self._per_node_limit = np.take_along_axis(most, self._limited, axis=1)

    def shares(self, items: Ints) -> Floats:
        """[items, M, measures]"""
        asked = self._problem.demand[items][:, self._dimensions]
        measures = [asked / self._offered, (items[:, None, None] == self._limited) / self._per_node_limit]
        for parts in (1, 2, 3):
            # Cut cpu or memory into parts + 1 slices: the slices that pods strictly exceed number at most `parts`.
            exceeded = np.maximum((asked[..., :2] * (parts + 1) - 1) // self._offered[:, :2], 0)
            measures.append(exceeded / parts)
        return np.concatenate(measures, axis=2)


def _sample(problem: Problem, pairs: int) -> tuple[Ints, Floats]:
    """Items that stand for all of them, and how many pods each stands for."""
    (items,) = problem.count.nonzero()
    wanted = max(pairs * len(items) // max(int(np.count_nonzero(problem.per_node[items])), 1), 30)
    if len(items) <= wanted:
        return items, problem.count[items].astype(np.float64)
    # Bands of cpu, each ordered by memory, so that even steps cover both.
    cpu_rank = problem.demand[items, 0].argsort(kind="stable").argsort()
    band = cpu_rank * int(np.sqrt(wanted)) // len(items)
    order = items[np.lexsort((problem.demand[items, 1], band, np.count_nonzero(problem.per_node[items], axis=1)))]
    pods = np.cumsum(problem.count[order])
    steps = (np.arange(wanted) + 0.5) * pods[-1] / wanted
    sample, hits = np.unique(order[np.searchsorted(pods, steps)], return_counts=True)
    return sample, hits * pods[-1] / wanted
