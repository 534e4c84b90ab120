"""A cluster's pods by node, which a loop can keep from one cycle to the next.

Of 150,000 pods, a cycle finds a few hundred changed. Pods are immutable, and a watch hands over the same object until
it changes, so `update` tells the changed ones by identity and reads only those. The index holds nothing but what
follows from the pods, so it gives the same answers as one that was built afresh.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import filterfalse, islice
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from poolctl.model.evictions import must_move
from poolctl.model.pod import Pod

T = TypeVar("T")

_BY_NAME = attrgetter("namespace", "name")


def likeness(pod: Pod) -> Hashable | None:
    """Equal for replicas that are sure to share a class, for as long as they exist. None if it has to be looked at."""
    if pod.claims or pod.ephemeral_claims or pod.device_claims or pod.resized is not None:
        return None
    return id(pod.spec), id(pod.labels), id(pod.annotations), id(pod.owner), pod.namespace, pod.deleting


class NodePods:
    """The unfinished pods that are bound to one node."""

    __slots__ = ("_derived", "pods", "sets")

    def __init__(self) -> None:
        self.pods: list[Pod] = []
        self.sets: list[int] = []  # for each pod, the number of its set of replicas
        self._derived: dict[Callable[[NodePods], Any], Any] = {}

    def derived(self, make: Callable[["NodePods"], T]) -> T:
        """`make` must read nothing but these pods. It is not asked again until they change."""
        if make not in self._derived:
            self._derived[make] = make(self)
        found: T = self._derived[make]
        return found

    @property
    def movable(self) -> list[Pod]:
        """The pods that would need another node, by name. Do not change the list."""
        return self.derived(_movable)

    @property
    def set_numbers(self) -> NDArray[np.int64]:
        return self.derived(_set_numbers)


def _movable(node: NodePods) -> list[Pod]:
    return sorted(filter(must_move, node.pods), key=_BY_NAME)


def _set_numbers(node: NodePods) -> NDArray[np.int64]:
    return np.array(node.sets, np.int64)


NO_PODS = NodePods()


class PodIndex:
    """It belongs to one thread, and what was read from it holds until the next `update`."""

    def __init__(self, pods: Sequence[Pod] = ()) -> None:
        self._pods: dict[int, Pod] = {}  # by id, which keeps each id from being used again
        self._unbound: dict[int, Pod] = {}
        self._nodes: dict[str, NodePods] = {}
        self._numbers: dict[Hashable, int] = {}  # of each set of replicas, by their likeness
        self._sets: list[dict[int, Pod]] = []  # the bound pods of each, by id
        self._free_numbers: list[int] = []
        self.update(pods)

    def update(self, pods: Sequence[Pod]) -> None:
        before, now = self._pods, dict(zip(map(id, pods), pods, strict=True))
        added = list(filterfalse(before.__contains__, now))
        for key in islice(filterfalse(now.__contains__, before), len(before) + len(added) - len(now)):
            self._remove(key, before[key])
        self._pods = now
        self._add(added)

    def on(self, node_name: str) -> NodePods:
        return self._nodes.get(node_name, NO_PODS)

    @property
    def unbound(self) -> Iterable[Pod]:
        """The pods that have no node and have not finished."""
        return self._unbound.values()

    def bound_samples(self) -> Iterator[Pod | None]:
        """One pod of each set of replicas, by its number. A number that is not in use has None."""
        return (next(iter(members.values()), None) for members in self._sets)

    def samples(self) -> list[Pod]:
        """Every unfinished pod, or a replica of it."""
        return [*filter(None, self.bound_samples()), *self.unbound]

    def _add(self, keys: Iterable[int]) -> None:
        pods, nodes, numbers, sets = self._pods, self._nodes, self._numbers, self._sets
        for key in keys:
            if (pod := pods[key]).finished:
                continue
            if not pod.node_name:
                self._unbound[key] = pod
                continue
            alike = likeness(pod) or key
            if (number := numbers.get(alike)) is None:
                number = numbers[alike] = self._new_set()
            sets[number][key] = pod
            if (node := nodes.get(pod.node_name)) is None:
                node = nodes[pod.node_name] = NodePods()
            node.pods.append(pod)
            node.sets.append(number)
            node._derived.clear()

    def _new_set(self) -> int:
        if self._free_numbers:
            return self._free_numbers.pop()
        self._sets.append({})
        return len(self._sets) - 1

    def _remove(self, key: int, pod: Pod) -> None:
        if pod.finished or self._unbound.pop(key, None) is not None:
            return
        node = self._nodes[pod.node_name]
        place = list(map(id, node.pods)).index(key)
        del node.pods[place]
        number = node.sets.pop(place)
        node._derived.clear()
        if not node.pods:
            del self._nodes[pod.node_name]
        del self._sets[number][key]
        if not self._sets[number]:
            self._free_numbers.append(self._numbers.pop(likeness(pod) or key))
