"""A fleet that is being edited pod by pod."""

from collections.abc import Iterable

import numpy as np

from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.packing.fleet import Bools, Ints, load_of, purchasable, sizes_of
from poolctl.planner.packing.problem import Bin, Problem


class Layout:
    def __init__(self, problem: Problem, bins: list[Bin]) -> None:
        self.problem = problem
        self.held = [dict(node.items) for node in bins]
        self.machines = np.array([node.machine for node in bins], np.int64)
        loads = np.array([load_of(problem, node) for node in bins], np.int64).reshape(-1, problem.demand.shape[1])
        self.room = problem.capacity[self.machines] - loads
        self.sizes = sizes_of(problem, bins)
        self.open = np.ones(len(bins), np.bool_)
        self._unit = 1 / np.maximum(problem.capacity.max(axis=0), 1)

    def bins(self) -> list[Bin]:
        return [Bin(machine, held) for machine, held in zip(self.machines.tolist(), self.held, strict=True) if held]

    def load(self, node: int) -> Ints:
        load: Ints = self.problem.capacity[self.machines[node]] - self.room[node]
        return load

    def move(self, node: int, item: int, pods: int) -> None:
        """Add pods to a node or, with a negative number, take them off."""
        held = self.held[node]
        held[item] = held.get(item, 0) + pods
        if not held[item]:
            del held[item]
        self.room[node] -= pods * self.problem.demand[item]

    def tightest(self, item: int) -> int | None:
        """The open node with the least room that can take one more pod of the item."""
        allowed = self.problem.per_node[item][self.machines]
        (nodes,) = (self.open & (allowed > 0) & (self.room >= self.problem.demand[item]).all(axis=1)).nonzero()
        for node in nodes[np.argsort(dot(self.room[nodes], self._unit), kind="stable")].tolist():
            if self.held[node].get(item, 0) < allowed[node]:
                return int(node)
        return None

    def add(self, machine: int) -> int:
        self.held.append({})
        self.machines, self.open = np.append(self.machines, machine), np.append(self.open, True)
        self.room = np.vstack([self.room, self.problem.capacity[machine]])
        self.sizes[machine] += 1
        return len(self.held) - 1

    def drop(self, node: int) -> None:
        self.open[node] = False
        self.sizes[self.machines[node]] -= 1

    def change(self, node: int, machine: int) -> None:
        self.room[node] = self.problem.capacity[machine] - self.load(node)
        self.sizes[self.machines[node]] -= 1
        self.sizes[machine] += 1
        self.machines[node] = machine

    def substitutes(self, nodes: Iterable[int], load: Ints, held: dict[int, int]) -> Bools:
        """[M]: the machines that hold these pods and may be bought in place of `nodes`."""
        fits: Bools = np.asarray((self.problem.capacity >= load).all(axis=1))
        fits &= (np.array(list(held.values()))[:, None] <= self.problem.per_node[list(held)]).all(axis=0)
        sizes = self.sizes.copy()
        for node in nodes:
            sizes[self.machines[node]] -= 1
        return fits & (purchasable(self.problem, sizes) > 0)
