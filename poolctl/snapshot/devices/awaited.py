"""Whether a young node's DRA drivers have published its devices."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.devices import DeviceClass
from poolctl.model.node import Node
from poolctl.model.resource_names import is_gpu
from poolctl.snapshot.devices.published import Published
from poolctl.snapshot.devices.selectors import driver_selector, selector_of_driver


class AwaitedDrivers:
    """Those of one group: the drivers of its nodes that have had their time to boot, or else those promised."""

    def __init__(
        self,
        published: Published,
        classes: Sequence[DeviceClass],
        nodes: Iterable[Node],
        said: Mapping[str, set[str]],
        booting_since: float,
    ) -> None:
        """`said` is by machine type, with "" for any."""
        self._published, self._classes, self._said = published, classes, said
        old: dict[str, list[set[str]]] = {}
        self._seen: dict[str, set[str]] = {}
        for node in nodes:
            self._seen.setdefault(node.machine_type, set()).update(self._drivers(node))
            if node.ready and node.created <= booting_since:
                old.setdefault(node.machine_type, []).append(self._drivers(node))
        self._usual = {name: _usual(each) for name, each in old.items()}

    def lacking(self, node: Node) -> set[str]:
        name = node.machine_type
        promised = self._said.get(name, self._said.get("", set())) | self._seen.get(name, set())
        return self._usual.get(name, promised) - self._drivers(node)

    def stand_for(self, node: Node, resource: str) -> bool:
        """Whether it publishes devices in place of this extended resource, which it will then never advertise."""
        selectors = (each for one in self._classes if one.extended_resource == resource for each in one.selectors)
        named = set(map(driver_selector, selectors))
        vendors = f"gpu.{resource.partition('/')[0].removeprefix('gpu.')}" if is_gpu(resource) else ""
        return any(driver == vendors or selector_of_driver(driver) in named for driver in self._drivers(node))

    def _drivers(self, node: Node) -> set[str]:
        return {each.driver for each in self._published.own(node) if each.devices}


def awaited_drivers(
    state: ClusterState, config: Config, group_of: Mapping[str, str], now: float
) -> dict[str, AwaitedDrivers]:
    """By group. With no DeviceClass no pod can use a device, and the slices may not be readable, so none is awaited."""
    if not state.device_classes:
        return {}
    published, booting_since = Published(state.resource_slices), now - config.settings.provision_timeout
    members: dict[str, list[Node]] = {}
    for node in state.nodes:
        members.setdefault(group_of.get(node.name, ""), []).append(node)
    stated = {each.name: {entry.driver for entry in each.devices} for each in config.machine_types if each.devices}
    told = {each.name: {one.driver for one in each.template.devices} for each in state.groups if each.template}
    found = {}
    for _, group in config.node_groups:
        said = stated | {"": told.get(group.name, set())}
        if len(group.machine_types) == 1:
            said = {"": said[""] | stated.get(group.machine_types[0], set())}
        nodes = members.get(group.name, ())
        found[group.name] = AwaitedDrivers(published, state.device_classes, nodes, said, booting_since)
    return found


def _usual(offers: Sequence[set[str]]) -> set[str]:
    """As a new node is learnt: those of at least half of the nodes that have any."""
    seen = Counter(driver for each in offers for driver in each)
    return {driver for driver, count in seen.items() if 2 * count >= sum(map(bool, offers))}
