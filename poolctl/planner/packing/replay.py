"""What kube-scheduler does with a fleet, for many fleets and boot orders at once.

Its default scores are LeastAllocated, 100 * (1 - mean of the cpu and memory shares), and BalancedAllocation,
100 * (1 - half their difference). Their sum is 200 - 100 * the larger share, so the scheduler takes the node
whose fuller resource would be least full. With MostAllocated, 100 * the mean, the sum is 100 + 100 * the smaller share,
so it takes the node whose emptier resource would be fullest. Rounding to whole points is modelled as a little
noise on each node.

The scheduler goes round its queue while the nodes boot, and a pod that finds no node waits for the next lap.
"""

from dataclasses import dataclass

import numpy as np

from poolctl.planner.packing.fleet import Floats, Ints, queue_of
from poolctl.planner.packing.problem import Problem
from poolctl.planner.packing.work import Work

_NOISE = 0.015  # of a node's share; the scheduler rounds each of its two scores to 0.01
_FULL = 1 + 1e-6  # allows for rounding in float32
_NO_ROOM = np.float32(4)


@dataclass(frozen=True)
class Replay:
    waiting: Ints  # [fleets, scenarios, I]: pods that were never bound
    empty: Floats  # [fleets, M]: nodes that got no pod, on average


def replay_steps(pods: int, nodes: int, runs: int) -> float:
    """About the work that `replay` takes."""
    return pods * (110 + runs * (0.3 + nodes / 130))


def replay(problem: Problem, fleets: Ints, laps: Floats, seed: int, work: Work) -> Replay:
    """Bind the pods to each of `fleets` [F, M], once for each of `laps`: how many laps the boots are spread over."""
    queue = queue_of(problem)
    nodes = _Nodes(problem, fleets, laps, seed)
    span = np.tile(laps, len(fleets))
    # For each place in the queue, the runs in which that pod is neither bound nor refused by the whole fleet.
    untried = dict.fromkeys(range(len(queue)), np.arange(len(span)))
    waiting = np.zeros((len(problem.count), len(span)), np.int64)
    for lap in range(int(laps.max()) + 2):
        trying, untried = untried, {}
        for position, runs in trying.items():
            item, time = queue.item(position), lap + position / len(queue)
            if len(refused := nodes.bind(item, runs, time)):
                final = span[refused] <= time
                if len(again := refused[~final]):
                    untried[position] = again
                if len(again) < len(refused):
                    waiting[item][refused[final]] += 1
    work.spend(replay_steps(len(queue), nodes.machines.shape[1], len(span)))
    empty = np.zeros((len(span), len(problem.price)))
    runs, idle = (np.isfinite(nodes.boots) & ~nodes.used).nonzero()
    np.add.at(empty, (runs, nodes.machines[runs, idle]), 1)
    shape = len(fleets), len(laps), -1
    return Replay(waiting.T.reshape(shape), empty.reshape(shape).mean(axis=1))


class _Nodes:
    """[runs, N] arrays. Smaller fleets are padded with nodes that never boot."""

    def __init__(self, problem: Problem, fleets: Ints, laps: Floats, seed: int) -> None:
        shape = len(fleets), len(laps), int(fleets.sum(axis=1).max())
        machines, boots, noise = np.zeros(shape, np.int64), np.full(shape, np.inf), np.zeros(shape)
        # The k-th node of a machine has the same luck in every fleet, which makes fleets easier to tell apart.
        luck = np.random.default_rng(seed).random((2, len(laps), int(fleets.max(axis=0).sum())))
        first = np.cumsum(fleets.max(axis=0)) - fleets.max(axis=0)
        for fleet, sizes in enumerate(fleets):
            kinds = np.repeat(np.arange(len(sizes)), sizes)
            own = luck[:, :, first[kinds] + np.arange(len(kinds)) - (np.cumsum(sizes) - sizes)[kinds]]
            machines[fleet, :, : len(kinds)] = kinds
            boots[fleet, :, : len(kinds)] = own[0] * laps[:, None]
            noise[fleet, :, : len(kinds)] = own[1] * _NOISE
        self.machines = machines.reshape(-1, shape[2])
        self.boots = boots.reshape(-1, shape[2]).astype(np.float32)
        self.used = np.zeros(self.machines.shape, np.bool_)
        self._starts = np.arange(len(self.machines)) * shape[2]
        self._noise = noise.reshape(-1, shape[2]).astype(np.float32)

        overhead = np.zeros((len(problem.price), 2)) if problem.overhead is None else problem.overhead
        allocatable = np.maximum(problem.capacity[:, :2] + overhead, 1)
        self._scale = (1 / allocatable).T.astype(np.float32).take(self.machines, axis=1)
        self._share = (overhead / allocatable).T.astype(np.float32).take(self.machines, axis=1)
        self._room = problem.capacity.T[2:].astype(np.float32).take(self.machines, axis=1)
        self._packs = problem.scheduler_packs
        self._demand = problem.demand.astype(np.float32)
        self._others = [np.flatnonzero(asked[2:]).tolist() for asked in problem.demand]
        fitting = np.where(
            problem.demand[:, None] > 0, problem.capacity // np.maximum(problem.demand[:, None], 1), 2**40
        )
        ruled = (problem.per_node < np.minimum(fitting.min(axis=2), problem.count[:, None])).any(axis=1)
        places = np.minimum(problem.per_node, 2**15 - 1).astype(np.int16)
        self._places = {item: places[item][self.machines] for item in np.flatnonzero(ruled).tolist()}

    def bind(self, item: int, runs: Ints, time: float) -> Ints:
        """Try one pod in each of `runs`, and return those in which it was not bound."""
        demand, others, places = self._demand[item], self._others[item], self._places.get(item)
        everywhere = len(runs) == len(self.boots)

        def of_runs(values: np.ndarray) -> np.ndarray:
            return values if everywhere else values.take(runs, axis=-2)

        shares = of_runs(self._scale) * demand[:2, None, None]
        shares += of_runs(self._share)
        cpu, memory = shares[0], shares[1]
        cost = np.maximum(cpu, memory)
        barred = cost > _FULL
        barred |= of_runs(self.boots) > time
        for other in others:
            barred |= of_runs(self._room[other]) < demand[2 + other]
        if places is not None:
            barred |= of_runs(places) <= 0
        if self._packs:
            cost = 1 - np.minimum(cpu, memory)
        cost += of_runs(self._noise)
        cost += barred * _NO_ROOM
        choice = cost.argmin(axis=1)
        # Flat indexes are several times quicker than pairs: `chosen` into the arrays above, and `at` into all runs'.
        chosen = self._starts[: len(runs)] + choice
        at = chosen if everywhere else self._starts[runs] + choice
        unbound = barred.take(chosen)
        refused: Ints = runs[unbound]
        if len(refused) == len(runs):
            return refused
        if len(refused):
            bound = ~unbound
            chosen, at = chosen[bound], at[bound]
        self._share[0].put(at, cpu.take(chosen))
        self._share[1].put(at, memory.take(chosen))
        self.used.put(at, True)
        for other in others:
            self._room[other].ravel()[at] -= demand[2 + other]
        if places is not None:
            places.ravel()[at] -= 1
        return refused
