"""Column generation for the cutting-stock program, and a dive from its optimum to whole nodes.

There are too many ways to fill a node to list. So a linear program mixes the few patterns that it knows, its dual
prices say what each pod is worth, and a heuristic looks for patterns that are worth more than their machine costs.
The dive then buys the nodes that the mix is surest of, and solves again for the pods that are left.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.fleet import Floats, Ints, bin_of, node_costs, purchasable, remainder
from poolctl.planner.packing.linear import LinearProgram
from poolctl.planner.packing.patterns import fill, random_bias
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.work import Work

_LEFT_OUT = 20  # leaving a pod out costs this many of the dearest nodes
_ROWS = 96  # patterns tried in a round
_PATIENCE = 4  # rounds over which the cost must fall by _PROGRESS
_PROGRESS = 2e-4


@dataclass(frozen=True)
class Columns:
    machines: Ints  # [K]
    patterns: Ints  # [K, I]


@dataclass(frozen=True)
class Relaxation:
    """A packing in fractions of nodes."""

    columns: Columns
    amounts: Floats  # [K]
    values: Floats  # [I]: what one more pod would cost, in the units of node_costs
    cost: float  # infinite if some pod is left out


class _Master:
    """Cover each item with patterns. The rows are items, then machines, then limits."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._costs = problem, node_costs(problem)
        items, machines = problem.per_node.shape
        limits = [limit.scaled() for limit in problem.limits]
        weights = [limit.weights for limit in limits]
        most = [limit.most for limit in limits]
        self._uses = np.column_stack([np.eye(machines), *weights])
        upper = np.concatenate([np.full(items, np.inf), purchasable(problem), most])
        self._program = LinearProgram(np.concatenate([problem.count, np.full(len(upper) - items, -np.inf)]), upper)
        each = np.arange(items)
        self._program.add(np.full(items, _LEFT_OUT * self._costs.max()), each, each, np.ones(items))
        self._seen: set[tuple[int, bytes]] = set()
        self._columns = Columns(np.zeros(0, np.int64), np.zeros((0, items), np.int64))
        self.hurdles = self._costs  # what a pattern on each machine must be worth to lower the cost

    def add(self, machines: Ints, patterns: Ints) -> int:
        new = []
        for row in np.flatnonzero(patterns.any(axis=1)).tolist():
            key = int(machines[row]), patterns[row].tobytes()
            if key not in self._seen:
                self._seen.add(key)
                new.append(row)
        if new:
            machines, patterns, known = machines[new], patterns[new], self._columns
            self._program.add_dense(self._costs[machines], np.hstack([patterns, self._uses[machines]]))
            self._columns = Columns(np.append(known.machines, machines), np.vstack([known.patterns, patterns]))
        return len(new)

    def solve(self, work: Work, *, warm: bool) -> tuple[Relaxation, float] | None:
        """The optimum over the columns so far, and its cost with the penalty for pods left out."""
        if (solution := self._program.solve(work, primal=warm)) is None:
            return None
        items = len(self._problem.count)
        (left_out, amounts), (values, rents) = (np.split(part, [items]) for part in solution)
        machines = len(self._costs)
        self.hurdles = self._costs - rents[:machines] - dot(self._uses[:, machines:], rents[machines:])
        cost = float(dot(self._costs[self._columns.machines], amounts))
        penalty = float(left_out.sum() * _LEFT_OUT * self._costs.max())
        whole = left_out.sum() < 1e-6
        return Relaxation(self._columns, amounts, np.maximum(values, 0), cost if whole else np.inf), cost + penalty


def relax(problem: Problem, known: Columns, work: Work, rounds: int = 1_000) -> Relaxation | None:
    """Solve the program in fractions, starting from `known` patterns and adding those that lower its cost."""
    rng = np.random.default_rng(0)
    master = _Master(problem)
    on_sale = purchasable(problem) > 0
    usable = on_sale[known.machines]
    master.add(known.machines[usable], np.minimum(known.patterns[usable], problem.count))
    work.spend(500 + 4 * len(usable))
    best, costs = None, list[float]()
    while solved := master.solve(work, warm=best is not None):
        best = solved[0]
        costs.append(solved[1])
        stalled = len(costs) > _PATIENCE and costs[-1 - _PATIENCE] - costs[-1] < _PROGRESS * costs[-1]
        if stalled or work.spent or len(costs) > rounds or not on_sale.any():
            break
        machines, patterns = _propose(problem, best, np.flatnonzero(on_sale), rng, work)
        gain = dot(patterns, best.values) / master.hurdles[machines]
        (better,) = (gain > 1 + 1e-6).nonzero()
        better = better[np.argsort(-gain[better], kind="stable")][: _ROWS // 2]
        if not master.add(machines[better], patterns[better]) and len(costs) > 1 and costs[-2] == costs[-1]:
            break
    return best


def single_item_columns(problem: Problem) -> Columns:
    """Each item alone on the machine that holds it most cheaply."""
    each = np.where(problem.per_node > 0, node_costs(problem) / np.maximum(problem.per_node, 1), np.inf)
    machines = np.where(problem.price > 0, each, each * 1e9).argmin(axis=1)
    return Columns(machines, np.diag(problem.per_node[np.arange(len(machines)), machines]))


def dive(problem: Problem, relaxed: Relaxation, work: Work) -> Iterator[tuple[list[Bin], Problem, float]]:
    """Buy the surest nodes and solve again for the rest. Yields all bought so far, the rest and about its cost."""
    bins: list[Bin] = []
    while bought := _surest(problem, relaxed):
        bins = bins + bought
        problem = remainder(problem, bought)
        again = None if work.spent or not problem.count.any() else _relax_rest(problem, relaxed, work)
        yield bins, problem, 0.0 if again is None else again.cost
        if again is None:
            return
        relaxed = again


def _relax_rest(problem: Problem, relaxed: Relaxation, work: Work) -> Relaxation | None:
    columns = relaxed.columns
    patterns = np.minimum(columns.patterns, problem.count)
    merit = dot(patterns, relaxed.values) / node_costs(problem)[columns.machines]
    keep = np.lexsort((-merit, relaxed.amounts < 1e-9))[: 100 + 4 * np.count_nonzero(problem.count)]
    return relax(problem, Columns(columns.machines[keep], patterns[keep]), work.share(0.25), rounds=4)


def _surest(problem: Problem, relaxed: Relaxation) -> list[Bin]:
    """The whole nodes of a relaxation or, if it has none, those few that are nearest to whole."""
    amounts, columns = relaxed.amounts, relaxed.columns
    order = np.argsort(-amounts, kind="stable")[: np.count_nonzero(amounts > 1e-6)]
    whole = np.floor(amounts + 1e-6).astype(np.int64)
    if not whole.any():
        whole[order[: 1 + int(amounts.sum() / 5)]] = 1
    left, sizes = problem.count.copy(), np.zeros(len(problem.price), np.int64)
    bins: list[Bin] = []
    for column in order[whole[order] > 0].tolist():
        machine, pattern = columns.machines[column], columns.patterns[column]
        used = pattern > 0
        copies = min(whole[column], (left[used] // pattern[used]).min(), purchasable(problem, sizes)[machine])
        left -= copies * pattern
        sizes[machine] += copies
        bins += [bin_of(machine, pattern) for _ in range(copies)]
    return bins


def _propose(
    problem: Problem, relaxed: Relaxation, on_sale: Ints, rng: np.random.Generator, work: Work
) -> tuple[Ints, Ints]:
    """Fill empty machines, and refill patterns in use after dropping some of their pods."""
    in_use = np.flatnonzero(relaxed.amounts > 1e-9)
    parents = rng.choice(in_use, _ROWS // 2) if len(in_use) else in_use
    fresh = np.resize(on_sale, max(_ROWS // 2, len(on_sale)))
    machines = np.concatenate([fresh, relaxed.columns.machines[parents]])
    (items,) = ((problem.count > 0) & (relaxed.values > 0)).nonzero()
    patterns = np.zeros((len(machines), len(problem.count)), np.int64)
    if len(items):
        window = replace(
            problem, demand=problem.demand[items], count=problem.count[items], per_node=problem.per_node[items]
        )
        start, values = patterns[:, items], relaxed.values[items]
        inherited = relaxed.columns.patterns[parents][:, items]
        start[len(fresh) :] = rng.binomial(inherited, rng.uniform(0.4, 0.9, (len(parents), 1)))
        bias = random_bias(rng, window, values, len(machines), plain=len(on_sale) if len(on_sale) < _ROWS // 3 else 0)
        patterns[:, items] = fill(window, machines, values, bias, work, start)
    work.spend(500 + patterns.size / 25)
    return machines, patterns
