"""What a new node's own disks will hold, for storage drivers that report their capacity node by node."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import FrozenMap
from poolctl.model.node import Node
from poolctl.model.selectors import Requirement
from poolctl.planner.state.live_nodes import own_keys

_ByLabel = dict[tuple[str, str], Counter[str]]  # bytes by storage class, for the node with that label


class LocalStorage:
    def __init__(self, state: ClusterState) -> None:
        self._state = state

    def when_new(self, nodes: Sequence[Node]) -> FrozenMap[int]:
        """By storage class: the least that any of these nodes had before volumes were made on it."""
        found: dict[str, int] = {}
        for node in nodes if self._state.storage_capacities else ():
            for label in ((key, node.labels[key]) for key in sorted(own_keys(node))):
                for name, free in self._free.get(label, {}).items():
                    size = free + self._used.get(label, Counter())[name]
                    found[name] = min(size, found.get(name, size))
        return FrozenMap(sorted(found.items()))

    def reports_on(self, node: Node) -> bool:
        return any((key, node.labels[key]) in self._free for key in own_keys(node))

    @cached_property
    def _free(self) -> _ByLabel:
        found: _ByLabel = {}
        for each in self._state.storage_capacities:
            for label in _exact(each.topology.requirements if each.topology else ()):
                sizes = found.setdefault(label, Counter())
                sizes[each.storage_class] = max(sizes[each.storage_class], each.largest_volume or 0)
        return found

    @cached_property
    def _used(self) -> _ByLabel:
        found: _ByLabel = {}
        for volume in self._state.volumes:
            for label in {label for term in volume.node_affinity or () for label in _exact(term.expressions)}:
                found.setdefault(label, Counter())[volume.storage_class] += volume.size
        return found


def _exact(requirements: Sequence[Requirement]) -> list[tuple[str, str]]:
    return [(each.key, each.values[0]) for each in requirements if each.operator == "In" and len(each.values) == 1]
