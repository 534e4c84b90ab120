"""The relaxation in which pods may be split over the nodes of one machine type.

Its dual gives each machine a rent for each of its resources. A pod is worth the least rent that it would pay
on any machine, and no node holds pods worth more than its own rent. So, for any rents at all,

    price of a fleet >= worth of all pods - sum over machines of available * max(0, rent of a node - its price).

The bound is computed from that line. The linear program only suggests good rents: it may see a sample of the
items, and its tolerances cannot make the bound untrue.
"""

from dataclasses import dataclass

import numpy as np

from poolctl.planner.packing.fleet import Floats, Ints
from poolctl.planner.packing.linear import LinearProgram
from poolctl.planner.packing.problem import Problem
from poolctl.planner.packing.work import Work

_MOST_PAIRS = 5_000  # of item and machine in the program
_MOST_DIMENSIONS = 6


@dataclass(frozen=True)
class FluidPrices:
    values: Floats  # [I], in money
    bound: float


def fluid_prices(problem: Problem, work: Work) -> FluidPrices:
    items = len(problem.count)
    unit = float(problem.price.max()) or 1.0
    sample, weight = _sample(problem)
    shares = _shares(problem, sample)
    rents = _rents(problem, sample, weight, shares, problem.price / unit, work) * unit
    values = np.full(items, np.inf)
    for start in range(0, items, 256):
        part = np.arange(start, min(start + 256, items))
        paid = np.einsum("imk,mk->im", _shares(problem, part), rents)
        values[part] = np.where(problem.per_node[part] > 0, paid, np.inf).min(axis=1)
    excess = np.maximum(rents.sum(axis=1) - problem.price, 0)
    return FluidPrices(values, max(float(values @ problem.count - excess @ problem.available) * (1 - 1e-9), 0.0))


def _sample(problem: Problem) -> tuple[Ints, Floats]:
    items = len(problem.count)
    wanted = max(_MOST_PAIRS * items // np.count_nonzero(problem.per_node), 20)
    if items <= wanted:
        return np.arange(items), problem.count.astype(np.float64)
    order = np.lexsort(problem.demand.T)
    pods = np.cumsum(problem.count[order])
    sample, hits = np.unique(
        order[np.searchsorted(pods, (np.arange(wanted) + 0.5) * pods[-1] / wanted)], return_counts=True
    )
    return sample, hits * pods[-1] / wanted


def _shares(problem: Problem, items: Ints) -> Floats:
    """[items, M, K]: measures of a pod's share of a node, each of which sums to at most 1 over any node."""
    dimensions = np.argsort(-np.count_nonzero(problem.demand, axis=0), kind="stable")[:_MOST_DIMENSIONS]
    asked, offered = problem.demand[items][:, None, dimensions], np.maximum(problem.capacity[None, :, dimensions], 1)
    measures = [asked / offered]
    for parts in (1, 2, 3):
        # At most `parts` pods of a node take more than 1 / (parts + 1) of it each.
        measures.append(np.maximum((asked[..., :2] * (parts + 1) - 1) // offered[..., :2], 0) / parts)
    return np.concatenate(measures, axis=2)


def _rents(problem: Problem, sample: Ints, weight: Floats, shares: Floats, prices: Floats, work: Work) -> Floats:
    items, machines, measures = shares.shape
    lower = np.concatenate([weight, np.full(machines * (measures + 1), -np.inf)])
    upper = np.concatenate([np.full(items, np.inf), np.zeros(machines * measures), problem.available])
    program = LinearProgram(lower, upper)
    row_of = items + np.arange(machines * measures).reshape(machines, measures)
    item, machine = problem.per_node[sample].nonzero()
    rows = np.column_stack([item, row_of[machine]])
    entries = np.column_stack([np.ones(len(item)), shares[item, machine]])
    used = entries.nonzero()
    program.add(np.zeros(len(item)), used[0], rows[used], entries[used])
    rows = np.column_stack([row_of, items + machines * measures + np.arange(machines)])
    entries = np.tile([*[-1.0] * measures, 1.0], machines)
    program.add(prices, np.repeat(np.arange(machines), measures + 1), rows.ravel(), entries)
    solution = program.solve(work)
    if solution is None:
        return np.zeros((machines, measures))
    return np.maximum(-solution[1][row_of], 0)
