"""A quick packer for many shapes.

The LP relaxation says how many nodes of each machine to buy. Those numbers are rounded down, the pods are spread over
the nodes, largest first, and what does not fit is packed in another round.
"""

import numpy as np

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.fleet import Bools, Floats, Ints, purchasable, remainder, with_machines
from poolctl.planner.packing.greedy import greedy, rough_values
from poolctl.planner.packing.lp_relaxation import LpRelaxation
from poolctl.planner.packing.problem import Bin, Problem
from poolctl.planner.packing.simplify import simplify
from poolctl.planner.packing.work import Work

_ROUNDS = 4  # a judgement: each handles what the last left over, and the greedy packer takes the rest
_FEW_ITEMS = 12  # the greedy packer is quick and better for these
_SUITS = 1.03  # a machine suits a pod whose rent there is within this of its least
_STRANDED = 0.1  # of a typical pod, on each node


def with_stranding(problem: Problem, share: float) -> Floats:
    """[M]: prices that count a share of a typical pod as wasted on each node, and so favour large ones."""
    paid = problem.price > 0
    if not paid.any():
        return problem.price
    typical = dot(rough_values(with_machines(problem, np.flatnonzero(paid))), problem.count) / problem.count.sum()
    return problem.price + paid * float(share * typical * problem.price[paid].min())


def round_relaxation(problem: Problem, work: Work, rounds: int = _ROUNDS) -> list[Bin]:
    """Pack a simplified problem until the pods or the machines run out."""
    if not problem.count.any():
        return []
    if rounds and len(problem.count) > _FEW_ITEMS:
        program = LpRelaxation(problem, work)
        relaxed = program.solve(price=with_stranding(problem, _STRANDED))
        charges = program.charges(relaxed)
        nodes = _Nodes(problem, _affordable(problem, relaxed.sizes), work)
        values = charges.min(axis=1)
        order = np.argsort(-np.maximum(values, 1e-9 * rough_values(problem)), kind="stable").tolist()
        for suits in (charges <= _SUITS * values[:, None] + 1e-12, np.isfinite(charges)):
            for item in order:
                nodes.spread(item, suits[item])
        if bins := nodes.bins():
            rest = simplify(remainder(problem, bins))
            return bins + rest.restore(round_relaxation(rest.problem, work, rounds - 1))
    return greedy(problem, rough_values(problem), work)


def _affordable(problem: Problem, wanted: Floats) -> Ints:
    """The machine of each node, rounding down."""
    sizes = np.zeros(len(wanted), np.int64)
    for machine in np.flatnonzero(wanted > 0.999):
        sizes[machine] = min(int(wanted[machine] + 1e-3), purchasable(problem, sizes)[machine])
    return np.repeat(np.arange(len(sizes)), sizes)


class _Nodes:
    def __init__(self, problem: Problem, machines: Ints, work: Work) -> None:
        self._problem, self._machines, self._work = problem, machines, work
        self._room = problem.capacity[machines].T.copy()
        self._scale = 1 / np.maximum(self._room[:2], 1)
        self._left = problem.count.copy()
        self._held: list[dict[int, int]] = [{} for _ in machines]
        self._placed: dict[int, tuple[Ints, Ints]] = {}

    def bins(self) -> list[Bin]:
        return [Bin(machine, held) for machine, held in zip(self._machines.tolist(), self._held, strict=True) if held]

    def spread(self, item: int, suits: Bools) -> None:
        """Put the item's pods where they leave the most of the scarcer of cpu and memory."""
        if not self._left[item]:
            return
        demand = self._problem.demand[item]
        (used,) = demand.nonzero()
        places = (self._problem.per_node[item] * suits)[self._machines]
        if item in self._placed:
            nodes, pods = self._placed[item]
            places[nodes] -= pods
        taken = np.zeros(len(places), np.int64)
        while self._left[item]:
            self._work.spend(35 + len(places) / 40)
            (nodes,) = ((places > taken) & (self._room[used] >= demand[used, None]).all(axis=0)).nonzero()
            if not len(nodes):
                break
            spare = ((self._room[:2] - demand[:2, None]) * self._scale).min(axis=0)[nodes]
            # Only the emptier nodes get a pod in one go, so that large nodes can take more than small ones.
            wanted = min(int(self._left[item]), (len(nodes) + 2) // 3)
            nodes = nodes[[spare.argmax()] if wanted == 1 else np.argsort(-spare, kind="stable")[:wanted]]
            self._room[:, nodes] -= demand[:, None]
            taken[nodes] += 1
            self._left[item] -= wanted
        (nodes,) = taken.nonzero()
        self._placed[item] = nodes, taken[nodes]
        for node in nodes.tolist():
            self._held[node][item] = self._held[node].get(item, 0) + int(taken[node])
