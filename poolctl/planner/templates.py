"""What a group's next node will look like: the config first, then the group's live nodes, then its provider."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product

from msgspec.structs import replace

from poolctl.config.schema import Config, NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import FrozenMap, Labels
from poolctl.model.groups import MachineTemplate
from poolctl.model.node import Node
from poolctl.model.resources import PODS, Resources
from poolctl.snapshot.node_states import Expected

_KUBELET_DEFAULT_PODS = 110
_OWN_LABELS = frozenset({keys.HOSTNAME, *keys.REMOVABLE, *keys.UNREMOVABLE, "k8s.io/cloud-provider-aws"})
_HARDWARE_LABELS = (keys.ARCH, "beta.kubernetes.io/arch")
_ENOUGH_SAMPLES = 50


def configured_node(config: Config, pool: Pool, group: NodeGroup, name: str) -> Node:
    """The node that the config alone describes. The group must have at most one machine type and one zone."""
    node = _configured(config, pool, group, next(iter(group.machine_types), ""), next(iter(group.zones), ""))
    return named(replace(node, labels=Labels({keys.OS: "linux", **node.labels})), name)


def named(template: Node, name: str) -> Node:
    return replace(
        template,
        name=name,
        labels=Labels({**template.labels, keys.HOSTNAME: name}),
        alternatives=tuple(named(each, name) for each in template.alternatives),
    )


def promised_labels(node: Node, config: Config, pool: Pool, group: NodeGroup) -> dict[str, str]:
    """What the config says that this node of the group carries."""
    labels = {keys.HOSTNAME: node.name} if len(node.name) <= 63 else {}
    labels[keys.OS] = "linux"
    if len(group.zones) == 1:
        labels[keys.ZONE] = group.zones[0]
    if machine_type := machine_type_of(node, group):
        labels |= {keys.INSTANCE_TYPE: machine_type, **config.machine_type(machine_type).labels}
    return labels | pool.labels | group.labels | {keys.POOL: pool.name, keys.NODE_GROUP: group.name}


def lacking_labels(node: Node, config: Config, pool: Pool, group: NodeGroup) -> dict[str, str]:
    """Those that the controller gives a new node."""
    return {key: value for key, value in promised_labels(node, config, pool, group).items() if key not in node.labels}


def machine_type_of(node: Node, group: NodeGroup) -> str | None:
    if len(group.machine_types) == 1:
        return group.machine_types[0]
    return node.machine_type if node.machine_type in group.machine_types else None


def _configured(config: Config, pool: Pool, group: NodeGroup, machine_type: str, zone: str) -> Node:
    node = Node("", taints=tuple(dict.fromkeys((*pool.taints, *group.taints))))
    labels = {key: value for key, value in ((keys.INSTANCE_TYPE, machine_type), (keys.ZONE, zone)) if value}
    if machine := next((each for each in config.machine_types if each.name == machine_type), None):
        node = replace(node, allocatable=machine.allocatable, volume_limits=machine.volume_limits)
        labels |= machine.labels
    labels |= {**pool.labels, **group.labels, **group.node_selector, keys.POOL: pool.name, keys.NODE_GROUP: group.name}
    return replace(node, labels=Labels(labels))


class Templates:
    """Learns from the cluster's healthy nodes, which are given in the order of their names."""

    def __init__(self, state: ClusterState, config: Config, healthy: Sequence[Node]) -> None:
        self._config, self._healthy, self._volumes = config, healthy, state.volumes
        self._volume_limits = {each.name: each.limits for each in state.csi_nodes}

    def of(
        self, pool: Pool, group: NodeGroup, nodes: Sequence[Node], expected: Expected, told: MachineTemplate | None
    ) -> Node:
        """`nodes` are the group's healthy ones, and `told` is what its provider says."""
        told = told or MachineTemplate()
        hint = Node("", labels=Labels(told.labels))
        types = group.machine_types or sorted({node.machine_type for node in nodes}) or [hint.machine_type]
        zones = group.zones or sorted({node.zone for node in nodes}) or [hint.zone]
        forms = []
        for machine_type, zone in product(types, zones):
            alike = [node for node in nodes if node.machine_type == machine_type] or nodes
            alike = [node for node in alike if node.zone == zone] or alike
            given = _configured(self._config, pool, group, machine_type, zone)
            forms.append(self._completed(given, _spaced(alike), expected, told))
        return forms[0] if len(forms) == 1 else _shared(forms)

    def _completed(self, given: Node, nodes: Sequence[Node], expected: Expected, told: MachineTemplate) -> Node:
        same_type = [node for node in nodes if not given.machine_type or node.machine_type == given.machine_type]
        twins = same_type or self._by_type.get(given.machine_type, [])
        # Devices and disks depend on how a group is set up, so another group's nodes are the last resort.
        learnt = _usual(node.allocatable for node in same_type) or told.allocatable
        learnt = learnt or _usual(node.allocatable for node in twins)
        allocatable = {PODS: _KUBELET_DEFAULT_PODS, **learnt, **given.allocatable}
        limits = {**told.volume_limits, **_usual(self._volume_limits.get(node.name, {}) for node in twins)}

        labels = {keys.OS: "linux"}
        labels |= {key: value for key, value in _common_labels(twins).items() if key in _HARDWARE_LABELS}
        labels |= told.labels | _common_labels(nodes) | self._place_labels(given.zone) | given.labels
        # Cloud providers set the old key too, unless live nodes show otherwise.
        if given.machine_type and (keys.INSTANCE_TYPES[1] in labels or not nodes):
            labels[keys.INSTANCE_TYPES[1]] = given.machine_type
        labels.pop(keys.HOSTNAME, None)

        seen = set.intersection(*(set(node.taints) for node in nodes)) if nodes else set(told.taints)
        if given.taints and len(nodes) == 1:
            # A further taint on a single node is more likely an operator's than one that the config forgot.
            seen = set()
        said = {(taint.key, taint.effect) for taint in given.taints}
        taints = [*given.taints, *sorted(t for t in seen if expected.is_lasting(t) and (t.key, t.effect) not in said)]
        return Node(
            "",
            allocatable=Resources(sorted(allocatable.items())),
            labels=Labels(labels),
            taints=tuple(taint for taint in taints if not expected.is_startup(taint)),
            volume_limits=FrozenMap({**limits, **given.volume_limits}),
        )

    @cached_property
    def _by_type(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self._healthy:
            found.setdefault(node.machine_type, []).append(node)
        return {name: _spaced(nodes) for name, nodes in found.items() if name}

    @cached_property
    def _one_per_zone(self) -> dict[str, Node]:
        return {zone: node for node in self._healthy if (zone := node.zone)}

    @cached_property
    def _places_of_volumes(self) -> dict[str, dict[str, str]]:
        """By zone: how its volumes name it and its region. In a cluster with no node, nothing else says."""
        found: dict[str, dict[str, str]] = {}
        for volume in sorted(self._volumes, key=lambda each: each.name):
            required = (each for term in (volume.node_affinity or ())[:1] for each in term.expressions)
            said = volume.labels | {
                each.key: each.values[0] for each in required if each.operator == "In" and len(each.values) == 1
            }
            place = {key: value for key, value in said.items() if key.endswith("/zone") or key in keys.REGIONS}
            if len(zones := {value for key, value in place.items() if key not in keys.REGIONS}) == 1:
                found.setdefault(zones.pop(), {}).update(place)
        return found

    def _place_labels(self, zone: str) -> dict[str, str]:
        """The region, and the labels under which CSI drivers repeat the zone. Volumes select on both."""
        if not zone:
            return {}
        samples = self._one_per_zone
        if not samples:
            return self._places_of_volumes.get(zone, {})
        aliases = {key for name, node in samples.items() for key, value in node.labels.items() if value == name}
        labels = {key: zone for key in sorted(aliases) if key.endswith("/zone")}
        neighbours = _common_labels([samples[zone]] if zone in samples else list(samples.values()))
        return labels | {key: neighbours[key] for key in keys.REGIONS if key in neighbours}


def _spaced(nodes: Sequence[Node]) -> list[Node]:
    return list(nodes[:: len(nodes) // _ENOUGH_SAMPLES + 1])


def _usual(samples: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """For each key, its most common amount; of equally common ones, the least."""
    seen = Counter(item for sample in samples for item in sample.items() if item[1])
    return dict(sorted(seen, key=lambda item: (seen[item], -item[1])))


def _common_labels(nodes: Sequence[Node]) -> dict[str, str]:
    if not nodes:
        return {}
    first, *others = nodes
    return {
        key: value
        for key, value in first.labels.items()
        if key not in _OWN_LABELS and value != first.name and all(node.labels.get(key) == value for node in others)
    }


def _shared(forms: Sequence[Node]) -> Node:
    """What every one of the nodes that the cloud could pick offers."""
    drivers = {driver for form in forms for driver in form.volume_limits}
    return Node(
        "",
        allocatable=Resources((name, min(form.allocatable[name] for form in forms)) for name in forms[0].allocatable),
        labels=Labels(_common_labels(forms)),
        taints=tuple(dict.fromkeys(taint for form in forms for taint in form.taints)),
        volume_limits=FrozenMap(
            (driver, min(form.volume_limits[driver] for form in forms if driver in form.volume_limits))
            for driver in sorted(drivers)
        ),
        alternatives=tuple(forms),
    )
