"""What a group's nodes have in common. The config keeps it for the day when the group has no node to learn from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

from pydantic import ValidationError

from poolctl.config.schema import MachineType, NodeGroup
from poolctl.config.values import is_name
from poolctl.migration.groups import Group
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.devices import Device, DeviceSet
from poolctl.model.frozen import Labels
from poolctl.model.groups import MAX_COUNT, MachineTemplate
from poolctl.model.node import Node
from poolctl.model.resources import EPHEMERAL_STORAGE, MEMORY, Resources
from poolctl.model.taints import Taint
from poolctl.planner.state.live_nodes import newest
from poolctl.planner.state.new_devices import is_identifier, new_devices
from poolctl.snapshot.devices.published import Published
from poolctl.snapshot.node_states import Expected

T = TypeVar("T")

# Labels in these domains are set by the system, and many change with the next image or release.
_SYSTEM_DOMAINS = (
    *(".kubernetes.io", ".k8s.io", ".x-k8s.io", ".poolctl.io", ".titus.netflix.com", ".nvidia.com"),
    *(".eks.amazonaws.com", ".vpc.amazonaws.com", ".eksctl.io", ".k8s.aws", ".karpenter.sh"),
    *(".cloud.google.com", ".gke.io", ".azure.com"),
)
_USER_DOMAINS = (".node-role.kubernetes.io", ".node-restriction.kubernetes.io", ".node.cluster.x-k8s.io")
# System labels that last, and that pods select on. They tell groups apart, but not pools.
_GROUP_LABELS = {
    *("eks.amazonaws.com/nodegroup", "eks.amazonaws.com/capacityType", "alpha.eksctl.io/nodegroup-name"),
    *("karpenter.sh/nodepool", "karpenter.sh/capacity-type", "kops.k8s.io/instancegroup"),
    *("cloud.google.com/gke-nodepool", "cloud.google.com/gke-spot", "cloud.google.com/gke-accelerator"),
    *("agentpool", "kubernetes.azure.com/agentpool", "kubernetes.azure.com/scalesetpriority"),
    *("node.kubernetes.io/lifecycle", "node-lifecycle", "nvidia.com/gpu.present", "nvidia.com/gpu.product"),
    *(keys.OS, keys.ARCH),
}
# Nodes of one type differ a little in memory and disk.
_TOLERANCE = 0.02


@dataclass(frozen=True)
class Traits:
    machine_types: list[str]
    zones: list[str]
    pool: str  # by the nodes' own label
    labels: dict[str, str]  # those that people chose
    group_labels: dict[str, str]
    taints: list[Taint]


def traits_of(group: Group, startup_taints: Sequence[str]) -> Traits:
    told = group.found.status.template or MachineTemplate()
    hint = Node("", labels=Labels(told.labels), taints=told.taints)
    # An unready or leaving node has taints that say nothing about its group.
    nodes = [node for node in group.nodes if node.ready] or group.nodes
    shared = told.labels | dict(_common(node.labels.items() for node in nodes))
    places = {text for node in nodes[:1] for text in (node.name, node.zone, node.label(*keys.REGIONS)) if text}
    labels = {
        key: value
        for key, value in sorted(shared.items())
        if value not in places and (key, value) != (keys.OS, "linux") and _is_valid(labels={key: value})
    }
    expected = Expected(startup_taints=tuple(startup_taints))
    taints = sorted(_common(node.taints for node in nodes or [hint]))
    return Traits(
        _names(group.found.machine_types, [hint.machine_type], [node.machine_type for node in group.nodes]),
        _names(group.found.zones, [hint.zone], [node.zone for node in group.nodes]),
        next(iter(_names(shared.get(key, "") for key in keys.POOLS)), ""),
        {key: value for key, value in labels.items() if key not in _GROUP_LABELS and _is_chosen(key)},
        {key: value for key, value in labels.items() if key in _GROUP_LABELS and key not in group.selector},
        [taint for taint in taints if expected.is_lasting(taint) and _is_valid(taints=[taint])],
    )


def machine_type_entries(names: Iterable[str], groups: Sequence[Group], state: ClusterState) -> list[dict[str, Any]]:
    """Each with what all of its nodes agree on. The config outranks what nodes show, so the rest is left unsaid."""
    by_type: dict[str, list[Node]] = defaultdict(list)
    for node in (node for group in groups for node in group.nodes if node.ready):
        by_type[node.machine_type].append(node)
    limits = {each.name: each.limits for each in state.csi_nodes}
    published = Published(state.resource_slices)
    entries = []
    for name in sorted(names):
        nodes = by_type[name]
        allocatable = {
            resource: amount // 2**20 * 2**20 if resource in (MEMORY, EPHEMERAL_STORAGE) else amount
            for resource, amount in _agreed([node.allocatable for node in nodes]).items()
            if _is_valid_resource(resource)
        }
        quantities = Resources(allocatable).to_quantities()
        volumes = _agreed([limits[node.name] for node in nodes if node.name in limits])
        entry = {
            "name": name,
            "allocatable": {key: int(text) if text.isdecimal() else text for key, text in quantities.items()},
            # Some drivers say that there is no limit with the largest number that they can.
            "volumeLimits": {driver: min(count, MAX_COUNT) for driver, count in volumes.items()},
            "devices": _device_entries(new_devices(published, (), newest(nodes), (), overdue=True)),
        }
        entries.append({key: value for key, value in entry.items() if value})
    return entries


def _device_entries(sets: Iterable[DeviceSet]) -> list[dict[str, Any]]:
    """Neighbours that are alike share an entry. What names one piece of hardware is left out."""

    def described(device: Device, driver: str) -> dict[str, Any]:
        fields = {
            "attributes": {
                each.name.removeprefix(f"{driver}/"): {"version": each.text} if each.kind == "version" else each.value
                for each in device.attributes
                if not is_identifier(each)
            },
            "capacity": {each.name.removeprefix(f"{driver}/"): each.text for each in device.capacity},
        }
        return {key: value for key, value in fields.items() if value}

    entries = [
        {"driver": each.driver, "count": len(list(run)), **fields}
        for each in sets
        for fields, run in groupby(described(device, each.driver) for device in each.devices if not device.unmodelled)
    ]
    try:
        MachineType.model_validate({"name": "any", "devices": entries})
    except ValidationError:
        return []
    return entries


def _agreed(samples: Sequence[Mapping[str, int]]) -> dict[str, int]:
    ranges = {name: [sample.get(name, 0) for sample in samples] for name in sorted(next(iter(samples), ()))}
    return {name: min(each) for name, each in ranges.items() if min(each) >= max(each) * (1 - _TOLERANCE) > 0}


def _common(collections: Iterable[Iterable[T]]) -> set[T]:
    sets = [set(each) for each in collections]
    return set.intersection(*sets) if sets else set()


def _names(*choices: Iterable[str]) -> list[str]:
    """The usable names of the first choice that has any."""
    return next(filter(None, (sorted(set(filter(is_name, each))) for each in choices)), [])


def _is_chosen(key: str) -> bool:
    domain = f".{key.rpartition('/')[0]}"
    return domain.endswith(_USER_DOMAINS) or not (domain.endswith(_SYSTEM_DOMAINS) or key.endswith("/zone"))


def _is_valid(**fields: Any) -> bool:
    """A cloud's tags can hold what Kubernetes would refuse."""
    try:
        NodeGroup(name="any", **fields)
    except ValidationError:
        return False
    return True


def _is_valid_resource(name: str) -> bool:
    try:
        MachineType.model_validate({"name": "any", "allocatable": {name: 1}})
    except ValidationError:
        return False
    return True
