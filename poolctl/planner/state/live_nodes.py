"""The working nodes that new ones are learnt from."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from poolctl.model import keys
from poolctl.model.node import Node

# Enough that an odd node stands out, and few enough that a group of thousands costs no more than a small one.
_SAMPLES = 10
# Drivers, device plug-ins and static pods report within a minute or two of a node's registering.
SETTLING_TIME = 300.0
_VIRTUAL = (("eks.amazonaws.com/compute-type", "fargate"), ("type", "virtual-kubelet"))
_NEVER_OWN = frozenset({keys.POOL, keys.NODE_GROUP, keys.OS, *keys.ZONES, *keys.REGIONS, *keys.INSTANCE_TYPES})


def newest(nodes: Iterable[Node], count: int = _SAMPLES) -> list[Node]:
    return sorted(nodes, key=lambda node: (-node.created, node.name))[:count]


def of_type(nodes: Iterable[Node], machine_type: str) -> list[Node]:
    """A node with no such label could be of any type."""
    return [node for node in nodes if not machine_type or node.machine_type in (machine_type, "")]


def operating_system(labels: Mapping[str, str]) -> str:
    return labels.get(keys.OS) or labels.get(f"beta.{keys.OS}") or "linux"


def own_keys(node: Node) -> set[str]:
    """The labels that repeat its name, as those of drivers for local disks do."""
    names = (node.name, node.labels.get(keys.HOSTNAME))
    return {key for key, value in node.labels.items() if value in names} - _NEVER_OWN


class LiveNodes:
    """Lists are newest first, since the next node is most like the last one."""

    def __init__(self, healthy: Sequence[Node], group_of: Mapping[str, str], now: float) -> None:
        self.all, self.group_of, self.now = healthy, group_of, now
        self._comparable: dict[tuple[str, str], list[Node]] = {}

    def is_settled(self, node: Node) -> bool:
        """What it lacks by now is not just late."""
        return node.created <= self.now - SETTLING_TIME

    def complete(self, nodes: Iterable[Node]) -> list[Node]:
        """A sample of those that have settled or, while none has, of the others."""
        nodes = list(nodes)
        return newest([node for node in nodes if self.is_settled(node)] or nodes)

    def sample(self, nodes: Iterable[Node]) -> list[Node]:
        """Of each machine type in each zone: the newest nodes, and the newest that have settled."""
        kinds: dict[tuple[str, str], list[Node]] = {}
        for node in nodes:
            kinds.setdefault((node.machine_type, node.zone), []).append(node)
        found = {node.name: node for kind in kinds.values() for node in (*newest(kind), *self.complete(kind))}
        return newest(found.values(), len(found))

    def comparable(self, system: str, machine_type: str = "") -> list[Node]:
        """Workers of any group with this operating system and, if one is given, this machine type."""
        if (system, machine_type) not in self._comparable:
            nodes = self._by_type.get(machine_type, []) if machine_type else self.workers
            self._comparable[system, machine_type] = [each for each in nodes if operating_system(each.labels) == system]
        return self._comparable[system, machine_type]

    @cached_property
    def workers(self) -> list[Node]:
        """A few of each group, machine type and zone. Nodes of no group count only while no group has any."""
        kinds: dict[tuple[str, str, str], list[Node]] = {}
        for node in [node for node in self.all if node.name in self.group_of] or filter(_is_worker, self.all):
            kinds.setdefault((self.group_of.get(node.name, ""), node.machine_type, node.zone), []).append(node)
        sample = [node for nodes in kinds.values() for node in self.complete(nodes)[:3]]
        return newest([node for node in sample if self.is_settled(node)] or sample, len(sample))

    @cached_property
    def machine_types(self) -> set[str]:
        return set(self._by_type)

    @cached_property
    def _by_type(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in filter(_is_worker, self.all):
            found.setdefault(node.machine_type, []).append(node)
        return {name: self.complete(nodes) for name, nodes in found.items()}


def _is_worker(node: Node) -> bool:
    labels = node.labels
    return node.label(*keys.CONTROL_PLANE) is None and not any(labels.get(key) == value for key, value in _VIRTUAL)
