"""The packing problem, in plain numbers: I items (pod shapes), M machines and D dimensions."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Limit:
    """A bound over several machines: the sum of `weights` over the nodes bought is at most `most`."""

    weights: NDArray[np.float64]  # [M]
    most: float

    def scaled(self) -> "Limit":
        """The same limit with weights of at most 1, which keeps a linear program well conditioned."""
        scale = max(float(self.weights.max()), 1e-9)
        return Limit(self.weights / scale, max(self.most, 0) / scale)


@dataclass(frozen=True, eq=False)
class Problem:
    """The pods to pack and the machines on sale. Equal problems compare equal, so answers can be cached."""

    # Dimension 0 is cpu in millicores and 1 is memory in bytes. The rest are pod count, GPUs, ports and the like.
    demand: NDArray[np.int64]  # [I, D]
    count: NDArray[np.int64]  # [I]
    capacity: NDArray[np.int64]  # [M, D], after DaemonSets
    price: NDArray[np.float64]  # [M]; 0 for a node that is already paid for
    per_node: NDArray[np.int64]  # [I, M]: the most pods of the item on one such node; 0 where it may not run
    available: NDArray[np.int64]  # [M]: the most nodes of each machine
    limits: tuple[Limit, ...] = ()
    # What DaemonSets take of cpu and memory, which the scheduler's scores count as used.
    overhead: NDArray[np.int64] | None = None  # [M, 2]
    # The item of each pod, in the scheduler's queue order. Empty when the order is unknown.
    queue: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    scheduler_packs: bool = False  # it scores by MostAllocated

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._value == other._value

    def __hash__(self) -> int:
        return hash(self._value)

    @cached_property
    def _value(self) -> tuple[object, ...]:
        arrays = (
            self.demand,
            self.count,
            self.capacity,
            self.price,
            self.per_node,
            self.available,
            self.overhead,
            self.queue,
        )
        limits = ((limit.weights.tobytes(), limit.most) for limit in self.limits)
        contents = (None if each is None else (each.shape, each.tobytes()) for each in arrays)
        return *contents, *limits, self.scheduler_packs


@dataclass(frozen=True)
class Bin:
    """One node to buy."""

    machine: int
    items: dict[int, int]  # pod count by item
    deferred: bool = False  # it is better bought once the scheduler has filled the others
