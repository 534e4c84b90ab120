"""Of hundreds of machines, the few dozen that are worth packing with.

The packers' work grows with the number of machines, and a good fleet uses few. So the LP relaxation is solved on some,
and says what each pod is worth. Every machine is then filled once, and those whose pods are worth most for their
price join in. This is a heuristic: no bound may be taken from what it leaves.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.fleet import (
    Bools,
    Floats,
    Ints,
    pods_in,
    with_machines,
)
from poolctl.planner.packing.lp_relaxation import LpRelaxation
from poolctl.planner.packing.patterns import fill
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.search import MOST_PODS
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.work import Work

# On the `choose-*` benchmarks, doubling all of these takes up to twice as long and gains nothing.
_FEW_MACHINES = 48
_ROUNDS = 4
_JOINING = 12  # in a round
_OF_EACH_SIZE = 2
_MOST_ITEMS = 150  # that machines are filled with
# Each replay solves an LP over all machines. Without them, 70 machines pack as quickly as 26, and 0.6% cheaper.
_FEW_WITHOUT_REPLAYS = 3 * _FEW_MACHINES
_WORTH_NARROWING = 0.75  # a judgement: with more of the machines kept, little time is saved


def on_promising(problem: Problem, pack: Callable[[Problem], list[Bin]]) -> list[Bin]:
    """A few pods keep all machines, since the search for them proves its answer."""
    simple = simplify(problem)
    if _is_small(simple.problem):
        return simple.restore(pack(simple.problem))
    return simple.restore(_on_some(simple.problem, promising(simple.problem), pack))


def on_promising_if_plentiful(problem: Problem, pack: Callable[[Problem], list[Bin]], *, replayed: bool) -> list[Bin]:
    """Pack with the most promising machines alone, unless their bounds are so tight that the others are needed."""
    few = _FEW_MACHINES if replayed else _FEW_WITHOUT_REPLAYS
    if _has_choice(problem, few) and len((simple := simplify(problem)).problem.price) > few:
        kept = promising(simple.problem)
        if len(kept) <= _WORTH_NARROWING * len(simple.problem.price) and _suffice(with_machines(simple.problem, kept)):
            bins = _on_some(simple.problem, kept, pack)
            if pods_in(bins) == simple.problem.count.sum():
                return simple.restore(bins)
    return pack(problem)


def _suffice(problem: Problem) -> bool:
    """Whether the relaxation's fleet leaves most machines on sale, and room under each limit for what packing adds."""
    if not problem.limits and (problem.available >= problem.count.sum()).all():
        return True
    relaxed = LpRelaxation(problem, Work(0)).solve()
    sold_out = np.count_nonzero(relaxed.sizes > problem.available - 1)
    within = all(2 * dot(each.weights, relaxed.sizes) <= each.most for each in problem.limits)
    return bool(relaxed.complete and within and 2 * sold_out <= len(problem.price))


def _has_choice(problem: Problem, few: int) -> bool:
    """Many pools of a few groups each leave a pod nothing to narrow."""
    return not _is_small(problem) and int(np.count_nonzero(problem.per_node, axis=1).max()) > few


def _is_small(problem: Problem) -> bool:
    return len(problem.price) <= _FEW_MACHINES or bool(problem.count.sum() <= MOST_PODS)


def _on_some(problem: Problem, machines: Ints, pack: Callable[[Problem], list[Bin]]) -> list[Bin]:
    return [replace(node, machine=machines.item(node.machine)) for node in pack(with_machines(problem, machines))]


def promising(problem: Problem) -> Ints:
    """For a simplified problem. Every item keeps a machine that takes it."""
    price, items = np.maximum(problem.price, 1e-9), np.arange(len(problem.count))
    sample = items[np.argsort(problem.demand[:, 0], kind="stable")][:: -(-len(items) // _MOST_ITEMS)]
    each = np.where(problem.per_node > 0, price / np.maximum(problem.per_node, 1), np.inf)
    kept = np.zeros(len(price), np.bool_)
    kept[each[sample].argmin(axis=1)] = True
    used = gain = np.zeros(len(price))
    for _ in range(_ROUNDS):
        kept = _for_every_item(each, kept)
        program = LpRelaxation(with_machines(problem, np.flatnonzero(kept)), Work(0))
        relaxed = program.solve()
        used = np.zeros(len(price))
        used[kept] = relaxed.sizes
        gain = _worth(problem, sample, program.charges(relaxed).min(axis=1)) / price
        others = np.flatnonzero(~kept)
        kept[others[np.argsort(-gain[others], kind="stable")[:_JOINING]]] = True
    order = np.argsort(-gain, kind="stable")
    kept = used > 1e-6
    kept[order[~kept[order]][:_JOINING]] = True
    # The last pods of a purchase need machines of all sizes.
    sizes = np.frexp(price[order])[1]
    for size in np.unique(sizes):
        kept[order[sizes == size][:_OF_EACH_SIZE]] = True
    return np.flatnonzero(_for_every_item(each, kept))


def _for_every_item(each: Floats, kept: Bools) -> Bools:
    kept = kept.copy()
    while (lacking := ~np.isfinite(each[:, kept]).any(axis=1)).any():
        kept[each[lacking.argmax()].argmin()] = True
    return kept


def _worth(problem: Problem, sample: Ints, values: Floats) -> Floats:
    """[M]: of the pods on one well-filled node of each machine."""
    count = problem.count[sample] * (len(problem.count) // len(sample))
    window = replace(problem, demand=problem.demand[sample], count=count, per_node=problem.per_node[sample])
    machines = np.arange(len(problem.price))
    return dot(fill(window, machines, values[sample], np.ones((len(machines), len(sample))), Work(0)), values[sample])
