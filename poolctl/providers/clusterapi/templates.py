"""What a group's next node will be: its infrastructure template's status, under Cluster Autoscaler's annotations."""

from collections.abc import Iterator

from poolctl.model import keys
from poolctl.model.devices import MOST_PER_NODE, Attribute, Device, DeviceSet
from poolctl.model.groups import MachineTemplate
from poolctl.model.resources import CPU, EPHEMERAL_STORAGE, KUBELET_DEFAULT_PODS, MEMORY, PODS, Resources
from poolctl.model.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint
from poolctl.providers.clusterapi.groups import MachineGroup
from poolctl.providers.clusterapi.objects import InfrastructureStatus, Scalable
from poolctl.providers.discovery import Described, with_prefix

ANNOTATION_PREFIX = "capacity.cluster-autoscaler.kubernetes.io/"

_RESOURCES = {"cpu": CPU, "memory": MEMORY, "ephemeral-disk": EPHEMERAL_STORAGE, "maxPods": PODS}
_DOMAINS_ARE_ZONES = ("AWS", "GCP", "OpenStack")  # by the start of the infrastructure's kind
# Cluster API copies a Machine's labels to its node only in these domains.
_COPIED_DOMAINS = (".node-role.kubernetes.io", ".node-restriction.kubernetes.io", ".node.cluster.x-k8s.io")


def zones_of(group: Scalable) -> tuple[str, ...]:
    """The failure domains, where they are what nodes carry as their zone. On Azure, `1` stands for `eastus-1`."""
    machine = group.spec.template.spec
    domains = tuple(filter(None, group.spec.failure_domains or [machine.failure_domain]))
    kind = machine.infrastructure_ref.kind
    are_zones = kind.startswith(_DOMAINS_ARE_ZONES) if kind else not any(map(str.isdecimal, domains))
    return domains if are_zones else ()


def describe(group: MachineGroup, infrastructure: InfrastructureStatus) -> Described:
    try:
        return _build_template(group.scalable, infrastructure), ()
    except ValueError as error:
        return None, (f"the capacity annotations are ignored: {error}",)


def _build_template(group: Scalable, infrastructure: InfrastructureStatus) -> MachineTemplate:
    """Raises ValueError for an annotation that makes no sense."""
    given = {key: text.strip() for key, text in with_prefix(ANNOTATION_PREFIX, group.metadata.annotations).items()}
    quantities = infrastructure.capacity | {name: given[key] for key, name in _RESOURCES.items() if given.get(key)}
    if given.get("gpu-type") and given.get("gpu-count"):
        quantities[given["gpu-type"]] = given["gpu-count"]
    allocatable = dict(Resources.from_quantities(quantities))
    if allocatable:
        allocatable[PODS] = allocatable.get(PODS) or KUBELET_DEFAULT_PODS
    system = {keys.ARCH: "architecture", keys.OS: "operatingSystem"}
    labels = {key: infrastructure.node_info[name] for key, name in system.items() if infrastructure.node_info.get(name)}
    if len(zones := zones_of(group)) == 1:
        labels[keys.ZONE] = zones[0]
    for key, value in group.spec.template.metadata.labels.items():
        if f".{key.partition('/')[0]}".endswith(_COPIED_DOMAINS):
            labels[key] = value
    taints = (*group.spec.template.spec.taints, *map(_taint, _entries(given.get("taints", ""))))
    return MachineTemplate(
        allocatable=allocatable,
        labels=labels | dict(_pairs(given.get("labels", ""))),
        taints=tuple({(each.key, each.effect): each for each in taints}.values()),
        volume_limits=_volume_limits(given.get("csi-driver", "")),
        devices=_devices(given.get("dra-driver", ""), given.get("gpu-count", "")),
    )


def _devices(driver: str, count: str) -> tuple[DeviceSet, ...]:
    """As in Cluster Autoscaler, all that is known of each is that its `type` is gpu."""
    if not driver:
        return ()
    if not (count.isdecimal() and len(count) < 9 and int(count) <= MOST_PER_NODE):
        raise ValueError(f"dra-driver needs a gpu-count of 0 to {MOST_PER_NODE:,}, not {count[:60]!r}")
    kind = (Attribute(f"{driver}/type", "string", "gpu"),)
    return (DeviceSet(driver, tuple(Device(f"gpu-{number}", kind) for number in range(int(count)))),)


def _entries(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    """As in Cluster Autoscaler, an entry with no `=` is passed over."""
    for entry in _entries(text):
        key, equals, value = entry.partition("=")
        if equals:
            yield key.strip(), value.strip()


def _taint(text: str) -> Taint:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    if not key or effect not in (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE):
        raise ValueError(f"{text[:60]!r} is not a taint; write it like key=value:NoSchedule")
    return Taint(key, value, effect)


def _volume_limits(text: str) -> dict[str, int]:
    # A limit of 0 only says that the driver is installed.
    return {driver: int(limit) for driver, limit in _pairs(text) if int(limit) > 0}
