"""Buy the node that gives the most for its price, again and again."""

from dataclasses import replace

import numpy as np

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.fleet import Floats, Ints, node_costs, purchasable
from poolctl.planner.packing.patterns import fill, random_bias
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.work import Work

_WINDOW = 320  # items in view at once, so that time grows with the pods and not with their square
_ROWS = 24  # nodes filled at once
_AS_GOOD = 0.99  # a pattern within 1% of the best is bought in the same round; a judgement of speed against price


def rough_values(problem: Problem) -> Floats:
    """[I]: about what a pod costs, as its largest share of the machine that suits it best."""
    share = 1 / np.maximum(problem.per_node, 1) / 4
    for asked, offered in zip(problem.demand.T, problem.capacity.T, strict=True):
        (users,) = asked.nonzero()
        share[users] = np.maximum(share[users], asked[users, None] / np.maximum(offered, 1))
    costs = node_costs(problem)
    # A pod that only free nodes can hold must come before those that can also buy their way.
    costs = np.where(problem.price > 0, costs, 4 * costs.max())
    values: Floats = np.where(problem.per_node > 0, share * costs, np.inf).min(axis=1)
    return np.where(np.isfinite(values), values, 0.0)


def greedy(problem: Problem, values: Floats, work: Work) -> list[Bin]:
    """Pack until the pods or the machines run out, free nodes first. It counts its work but always finishes."""
    rng = np.random.default_rng(0)
    costs = node_costs(problem)
    left, sizes = problem.count.copy(), np.zeros(len(costs), np.int64)
    order = rng.permutation(len(left))
    promise = np.full(len(costs), np.inf)  # each machine's last value for money, which seldom rises
    bins: list[Bin] = []
    while True:
        on_sale = purchasable(problem, sizes) > 0
        items = _in_view(problem, order[left[order] > 0], np.flatnonzero(on_sale))
        if not len(items):
            return bins
        window = replace(problem, demand=problem.demand[items], count=left[items], per_node=problem.per_node[items])
        candidates = np.flatnonzero(on_sale & window.per_node.any(axis=0))
        free = candidates[problem.price[candidates] == 0]
        machines = _fewest_choices(window, free) if len(free) else _most_promising(candidates, promise)
        worth = np.maximum(values[items], 1e-6 * max(float(values.max()), 1e-6))
        bias = random_bias(
            rng, window, worth, len(machines), plain=0 if len(free) else min(len(candidates), _ROWS // 2)
        )
        patterns = fill(window, machines, worth, bias, work)
        merit = dot(patterns, worth) / costs[machines]
        promise[machines] = 0
        np.maximum.at(promise, machines, merit)
        good_enough = promise[machines] if len(free) else np.full(len(merit), _AS_GOOD * merit.max())
        work.spend(250 + len(items))
        for row in np.argsort(-merit, kind="stable").tolist():
            if merit[row] < good_enough[row]:
                continue
            machine, (used,) = machines[row], patterns[row].nonzero()
            pods = patterns[row, used]
            copies = int((left[items[used]] // pods).min())
            if copies := copies and min(copies, int(purchasable(problem, sizes)[machine])):
                left[items[used]] -= copies * pods
                sizes[machine] += copies
                held = dict(zip(items[used].tolist(), pods.tolist(), strict=True))
                bins += [Bin(int(machine), dict(held)) for _ in range(copies)]


def _in_view(problem: Problem, waiting: Ints, machines: Ints) -> Ints:
    """The next items that some machine on sale can hold, those that fit a free node first."""
    free = machines[problem.price[machines] == 0]
    for among in (free, machines):
        for start in range(0, len(waiting) if len(among) else 0, _WINDOW):
            items = waiting[start : start + _WINDOW]
            items = items[problem.per_node[items][:, among].any(axis=1)]
            if len(items):
                return items
    return waiting[:0]


def _fewest_choices(problem: Problem, free: Ints) -> Ints:
    """The free nodes that the fewest items fit choose first, before others take those items."""
    choices = np.count_nonzero(problem.per_node[:, free], axis=0)
    return np.resize(free[np.argsort(choices, kind="stable")][:_ROWS], 2 * _ROWS)


def _most_promising(candidates: Ints, promise: Floats) -> Ints:
    ranked = candidates[np.argsort(-promise[candidates], kind="stable")]
    unseen = int(np.isinf(promise[candidates]).sum())
    return np.concatenate([ranked[: max(unseen, _ROWS // 2)], np.resize(ranked[:4], _ROWS // 2)])
