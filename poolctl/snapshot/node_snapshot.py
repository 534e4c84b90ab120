"""Nodes at one moment, indexed by state, node group and pool."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from itertools import chain

from poolctl.config.schema import Config, MachineType
from poolctl.model import keys
from poolctl.model.catalogue import ListedType
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import FrozenMap
from poolctl.model.node import Node
from poolctl.model.resource_names import is_extended
from poolctl.model.resources import Resources
from poolctl.snapshot.devices.awaited import awaited_drivers
from poolctl.snapshot.membership import node_groups
from poolctl.snapshot.node_states import Expected, NodeState, node_state

_OUTSIDE = Expected()


class NodeSnapshot:
    """Iterates in the order of names. Nodes that `exclude` picks are listed apart, and have no state."""

    def __init__(
        self, state: ClusterState, config: Config, now: float, exclude: Callable[[Node], bool] | None = None
    ) -> None:
        self._state, self._config, self._exclude = state, config, exclude
        self._booting_since = now - config.settings.provision_timeout
        self._pools = {group.name: pool.name for pool, group in config.node_groups}
        self._ending = {m.provider_id for each in state.groups for m in each.machines or () if m.state == "deleting"}
        self._groups = node_groups(state, config)
        self._nodes: dict[str, tuple[Node, NodeState]] = {}
        self.expected = expectations(state, config, self._groups, now)
        self.excluded: dict[str, Node] = {}
        for node in state.nodes:
            self._index(node)

    def __len__(self) -> int:
        return len(self._nodes)

    def __iter__(self) -> Iterator[Node]:
        return (self._nodes[name][0] for name in sorted(self._nodes))

    def put(self, node: Node) -> None:
        """Add a node, or replace the one of that name."""
        self._groups.pop(node.name, None)
        self._groups |= node_groups(ClusterState(nodes=(node,), groups=self._state.groups), self._config)
        self._index(node)

    def state_of(self, node: Node) -> NodeState:
        return self._nodes[node.name][1]

    def group_of(self, node: Node) -> str | None:
        return self._groups.get(node.name)

    @property
    def groups(self) -> Mapping[str, str]:
        """By node name."""
        return self._groups

    def pool_of(self, node: Node) -> str | None:
        group = self._groups.get(node.name)
        return self._pools[group] if group else node.label(*keys.POOLS)

    def where(self, wanted: Callable[[Node], bool]) -> "NodeSnapshot":
        narrowed = copy(self)
        narrowed._groups = dict(self._groups)
        narrowed._nodes = {name: entry for name, entry in self._nodes.items() if wanted(entry[0])}
        narrowed.excluded = {name: node for name, node in self.excluded.items() if wanted(node)}
        return narrowed

    def for_pool(self, pool: str) -> "NodeSnapshot":
        return self.where(lambda node: self.pool_of(node) == pool)

    def active(self) -> list[Node]:
        return [node for node in self if self.state_of(node).is_active]

    def _index(self, node: Node) -> None:
        self._nodes.pop(node.name, None)
        self.excluded.pop(node.name, None)
        if self._exclude and self._exclude(node):
            self.excluded[node.name] = node
            return
        expected = self.expected.get(self._groups.get(node.name, ""), _OUTSIDE)
        ending = node.provider_id in self._ending
        self._nodes[node.name] = node, node_state(node, expected, self._booting_since, terminated=ending)


def expectations(state: ClusterState, config: Config, group_of: Mapping[str, str], now: float) -> dict[str, Expected]:
    """By group. Its devices are those of its nodes that have had their time to boot, or else those promised."""
    choosing = {group.name for _, group in config.node_groups if group.choose}
    # By group and, where that chooses, by machine type.
    live: dict[tuple[str, str], dict[Resources, None]] = {}
    young: dict[str, set[str]] = {}
    for node in state.nodes:
        name = group_of.get(node.name)
        if name and node.ready and node.created <= now - config.settings.provision_timeout:
            live.setdefault((name, node.machine_type if name in choosing else ""), {})[node.allocatable] = None
        elif name in choosing:
            young.setdefault(name, set()).add(node.machine_type)
    statuses = {each.name: each for each in state.groups}
    described = {each.name: each for each in config.machine_types}
    drivers = awaited_drivers(state, config, group_of, now)
    found = {}
    for pool, group in config.node_groups:
        status, taints = statuses.get(group.name), frozenset((*pool.taints, *group.taints))
        if group.choose:
            names = young.get(group.name, set())
            listed = status.catalogue.machine_types if status and status.catalogue else ()
            said = {name: dict[str, int]() for name in names}
            kinds: Iterable[ListedType | MachineType] = chain(listed, config.machine_types) if names else ()
            for each in kinds:
                if each.name in names:
                    said[each.name] |= _shared_devices([each.allocatable])
            by_type = FrozenMap(
                (name, _awaited(said[name], live.get((group.name, name), ()))) for name in sorted(names)
            )
            found[group.name] = Expected(
                taints, pool.startup_taints, devices_by_type=by_type, drivers=drivers.get(group.name)
            )
        else:
            told = [Resources(status.template.allocatable)] if status and status.template else []
            configured = [described[name].allocatable for name in group.machine_types]
            devices = _awaited(_shared_devices(told) | _shared_devices(configured), live.get((group.name, ""), ()))
            found[group.name] = Expected(taints, pool.startup_taints, devices, drivers=drivers.get(group.name))
    return found


def _awaited(said: dict[str, int], live: Iterable[Resources]) -> Resources:
    if offers := list(live):
        # A device that is listed with an amount of zero has a plug-in that is down, so it is still awaited.
        said = {name: said[name] for name in said if any(name in each for each in offers)} | _shared_devices(offers)
    return Resources(said)


def _shared_devices(offers: list[Resources]) -> dict[str, int]:
    names = (name for name in offers[0] if is_extended(name)) if offers else ()
    return {name: least for name in names if (least := min(offer[name] for offer in offers))}


def idle_room(
    nodes: Iterable[tuple[Resources, Resources]], smallest: Resources | None = None, *, by_fullest: bool = False
) -> Resources:
    """The sum of what is left on nodes, each given as its allocatable and what its pods request.

    A remainder that cannot hold `smallest` is skipped. With `by_fullest`, a node's fullest resource sets the share
    that is left of all the others.
    """
    remainders = []
    for allocatable, used in nodes:
        left = allocatable - used
        if by_fullest:
            share = min((left[name] / amount for name, amount in allocatable.items() if amount), default=0)
            left = Resources((name, min(left[name], round(amount * share))) for name, amount in allocatable.items())
        if smallest is None or left.covers(smallest):
            remainders.append(left)
    return Resources.total(remainders)
