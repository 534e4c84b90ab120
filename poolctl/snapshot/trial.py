"""A cluster to experiment on: nodes are rows, pods are counts per class, and every change can be undone.

Rules see it through two kinds of column, made on first use and kept up to date from then on. A tally sums
something over each node's pods. A partition numbers the nodes that look alike in some respect.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from poolctl.model.cluster import ClusterState
from poolctl.model.node import Node
from poolctl.model.taints import Taint
from poolctl.snapshot.classes import PodClass, PodClasses
from poolctl.snapshot.devices.allocations import Allocations
from poolctl.snapshot.pod_index import PodIndex
from poolctl.snapshot.residents import Residents

T = TypeVar("T")
Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]


class Tally:
    """For each node, `base(node)` plus the `weight` of each pod on it."""

    __slots__ = ("_nodes", "_store", "_values", "base", "cells", "weighed", "weight")
    _store: Counts
    _values: Counts

    def __init__(
        self, weight: Callable[[PodClass], int], base: Callable[[Node], int] | None, store: Counts, nodes: list[Node]
    ) -> None:
        """`store` has a number for each of the trial's `nodes`, and then zeros for nodes to come."""
        self.weight = weight
        self.base = base
        self.weighed: Sequence[PodClass] = ()  # the classes that had a weight when it was made
        self._nodes = nodes
        self._keep(store)

    @property
    def values(self) -> Counts:
        # Cut to length only when read: there is a tally for each workload's rule, and nodes come and go often.
        if len(self._values) != len(self._nodes):
            self._values = self._store[: len(self._nodes)]
        return self._values

    def make_room(self, rows: int) -> None:
        self._keep(np.concatenate([self._store, np.zeros(rows - len(self._store), np.int64)]))

    def _keep(self, store: Counts) -> None:
        self._store = self._values = store
        self.cells = store.data  # the same numbers, which are much quicker to change one at a time this way


class Partition:
    """`ids[row]` is equal for nodes with equal `look(node)`, and 0 where that is None."""

    __slots__ = ("_look", "_store", "ids", "index")

    def __init__(self, look: Callable[[Node], Hashable], nodes: Iterable[Node]) -> None:
        self._look = look
        self.index: dict[Hashable, int] = {None: 0}
        self._store: Counts = np.array([self._id(node) for node in nodes], np.int64)
        self.ids: Counts = self._store

    def _id(self, node: Node) -> int:
        return self.index.setdefault(self._look(node), len(self.index))

    def append(self, node: Node) -> None:
        self._store, self.ids = _appended(self._store, len(self.ids), self._id(node))

    def put(self, row: int, node: Node) -> None:
        self.ids[row] = self._id(node)

    def among(self, values: Iterable[Hashable]) -> Mask:
        wanted = np.zeros(len(self.index), np.bool_)
        wanted[[self.index[value] for value in values if value in self.index]] = True
        return wanted[self.ids]


def _appended(store: Counts, size: int, value: int) -> tuple[Counts, Counts]:
    if size == len(store):
        store = np.concatenate([store, np.zeros(size // 2 + 32, np.int64)])
    store[size] = value
    return store, store[: size + 1]


class Trial:
    """Starts with `nodes` and the unfinished pods that are bound to them. `pods` is an index of the state's."""

    def __init__(
        self, state: ClusterState, classes: PodClasses, nodes: Iterable[Node], pods: PodIndex | None = None
    ) -> None:
        self.state = state
        self.classes = classes
        self.nodes = list(nodes)
        self.rows = {node.name: row for row, node in enumerate(self.nodes)}
        self.residents = Residents(pods or PodIndex(state.pods), classes, self.nodes)
        self._tallies: dict[Hashable, Tally] = {}
        self._with_base: list[tuple[Tally, Callable[[Node], int]]] = []
        self._most_rows = len(self.nodes)  # that the tallies have room for
        self._partitions: dict[Hashable, Partition] = {}
        self._cache: dict[Hashable, Any] = {}
        self._per_version: dict[Hashable, Any] = {}
        self._effects: list[list[tuple[Tally, int]]] = []  # by class id: the tallies that it weighs in
        self._undo: list[tuple[PodClass, int, int] | Callable[[], object]] = []
        self._adopt_new_classes()
        self.allocations = Allocations(self)
        self._undo.clear()

    def __len__(self) -> int:
        return len(self.nodes)

    def homes(self, pod_class: PodClass) -> dict[int, int]:
        """How many pods of the class are on each row that has any."""
        return self.residents.homes(pod_class)

    def tally(
        self,
        key: Hashable,
        weight: Callable[[PodClass], int],
        among: Callable[[], Iterable[PodClass]] | None = None,
        base: Callable[[Node], int] | None = None,
    ) -> Tally:
        """The tally named `key`. `among` only saves time: it lists the classes that may have a weight."""
        tally = self._tallies.get(key)
        if tally is None:
            self._adopt_new_classes()
            weights = {each: value for each in (among() if among else self.classes.all) if (value := weight(each))}
            start = self.residents.weighed(weights, list(map(base, self.nodes)) if base else None, self._most_rows)
            tally = self._tallies[key] = Tally(weight, base, start, self.nodes)
            if base:
                self._with_base.append((tally, base))
            tally.weighed = list(weights)
            for pod_class, value in weights.items():
                self._effects[pod_class.id].append((tally, value))
        return tally

    def allocatable(self, resource: str) -> Tally:
        return self.tally(("allocatable", resource), lambda pod: 0, tuple, lambda node: node.allocatable[resource])

    def partition(self, key: Hashable, look: Callable[[Node], Hashable]) -> Partition:
        if key not in self._partitions:
            self._partitions[key] = Partition(look, self.nodes)
        return self._partitions[key]

    def domains(self, label: str) -> Partition:
        """Nodes by their value of a label."""
        return self._partitions.get(label) or self.partition(label, lambda node: node.labels.get(label))

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """For what depends on the cluster's objects, but not on the trial's nodes or pods."""
        if key not in self._cache:
            self._cache[key] = make()
        found: T = self._cache[key]
        return found

    def cached_for_nodes(self, key: Hashable, make: Callable[[], T]) -> T:
        """For what depends on the trial's nodes, but not on their pods."""
        if key not in self._per_version:
            self._per_version[key] = make()
        found: T = self._per_version[key]
        return found

    def add_node(self, node: Node) -> int:
        row = self.rows[node.name] = len(self.nodes)
        self.nodes.append(node)
        if row == self._most_rows:
            self._most_rows += row // 4 + 64
            for tally in self._tallies.values():
                tally.make_room(self._most_rows)
        # The others are at 0 already, since a row's pods are undone before the row is.
        for tally, base in self._with_base:
            tally.cells[row] = base(node)
        for partition in self._partitions.values():
            partition.append(node)
        self._nodes_changed()
        self._undo.append(self._drop_last_node)
        return row

    def add(self, pod_class: PodClass, row: int, count: int = 1) -> None:
        """Put pods on a node without asking whether they fit. A negative count takes them off."""
        self._apply(pod_class, row, count)
        self._undo.append((pod_class, row, count))
        if pod_class.devices:
            self.allocations.add(pod_class, row, count)

    def on_revert(self, undo: Callable[[], object]) -> None:
        """Let a caller's own records be rolled back with the trial."""
        self._undo.append(undo)

    def mark(self) -> int:
        return len(self._undo)

    def revert(self, mark: int) -> None:
        while len(self._undo) > mark:
            step = self._undo.pop()
            if isinstance(step, tuple):
                self._apply(step[0], step[1], -step[2])
            else:
                step()

    @contextmanager
    def what_if(self) -> Iterator[None]:
        mark = self.mark()
        try:
            yield
        finally:
            self.revert(mark)

    @contextmanager
    def absent(self, pods: Iterable[tuple[PodClass, int]]) -> Iterator[None]:
        """Take these classes off these rows for a while. Unlike `what_if`, it keeps what is done meanwhile."""
        counts = [(pod_class, row, self.residents[row][pod_class]) for pod_class, row in pods]
        for pod_class, row, count in counts:
            self.add(pod_class, row, -count)
        yield
        for pod_class, row, count in counts:
            self.add(pod_class, row, count)

    @contextmanager
    def tainted(self, rows: Sequence[int], taint: Taint) -> Iterator[None]:
        """Put a taint on these rows for a while. It keeps what is done meanwhile."""
        before = {row: self.nodes[row] for row in rows}
        self._swap_nodes({row: replace(node, taints=(*node.taints, taint)) for row, node in before.items()})
        try:
            yield
        finally:
            self._swap_nodes(before)

    def _swap_nodes(self, nodes: dict[int, Node]) -> None:
        for row, node in nodes.items():
            self.nodes[row] = node
            for partition in self._partitions.values():
                partition.put(row, node)
        if nodes:
            self._nodes_changed()

    def _apply(self, pod_class: PodClass, row: int, count: int) -> None:
        if pod_class.id >= len(self._effects):
            self._adopt_new_classes()
        for tally, weight in self._effects[pod_class.id]:
            tally.cells[row] += weight * count
        self.residents.change(pod_class, row, count)

    def _drop_last_node(self) -> None:
        del self.rows[self.nodes.pop().name]
        for partition in self._partitions.values():
            partition.ids = partition.ids[:-1]
        self._nodes_changed()

    def _nodes_changed(self) -> None:
        self._per_version.clear()

    def _adopt_new_classes(self) -> None:
        for pod_class in self.classes.all[len(self._effects) :]:
            self._effects.append(
                [(each, value) for each in self._tallies.values() if (value := each.weight(pod_class))]
            )
