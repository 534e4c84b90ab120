"""The labels of a new node that nobody wrote down: those that a cloud, a kubelet or a driver will add."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from poolctl.config.schema import Config
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.node import Node
from poolctl.model.selectors import NodeSelectorTerm
from poolctl.planner.state.live_nodes import LiveNodes, newest, of_type, operating_system, own_keys

# In a template, stands for the name that the node will get.
OWN_NAME = "<name>"

_BETA = {
    f"beta.{keys.OS}": keys.OS,
    f"beta.{keys.ARCH}": keys.ARCH,
    keys.INSTANCE_TYPES[1]: keys.INSTANCE_TYPE,
    keys.ZONES[1]: keys.ZONE,
    keys.REGIONS[1]: keys.REGION,
}
# Prefixes of the labels that are about one node, or about a moment in its life.
_PERSONAL = (
    *keys.REMOVABLE,
    *keys.UNREMOVABLE,
    "k8s.io/cloud-provider-aws",
    "aws-node-termination-handler/",
    "cloud.google.com/active-node-maintenance",
    "node.kubernetes.io/exclude-from-external-load-balancers",
    "topology.k8s.aws/network-node-layer-",
)
# Prefixes of those that follow from the machine type.
_HARDWARE = (
    keys.ARCH,
    f"beta.{keys.ARCH}",
    *keys.INSTANCE_TYPES,
    "karpenter.k8s.aws/instance-",
    "cloud.google.com/machine-family",
    "feature.node.kubernetes.io/cpu-",
    "feature.node.kubernetes.io/pci-",
    "k8s.amazonaws.com/accelerator",
    "nvidia.com/gpu.present",
    "nvidia.com/gpu.family",
    "nvidia.com/gpu.product",
)
# By key: a prefix of the labels by which nodes show that it is in use, and its values for on-demand and for spot.
_CAPACITY_TYPES = {
    "eks.amazonaws.com/capacityType": ("eks.amazonaws.com/capacityType", "ON_DEMAND", "SPOT"),
    "karpenter.sh/capacity-type": ("karpenter.sh/capacity-type", "on-demand", "spot"),
    "node-lifecycle": ("node-lifecycle", "on-demand", "spot"),  # eksctl's
    "cloud.google.com/gke-provisioning": ("cloud.google.com/gke-provisioning", "standard", "spot"),
    "cloud.google.com/gke-spot": ("cloud.google.com/gke-", "", "true"),
    "kubernetes.azure.com/priority": ("kubernetes.azure.com/priority", "regular", "spot"),
    "kubernetes.azure.com/scalesetpriority": ("kubernetes.azure.com/", "", "spot"),
}
_ZONE = re.compile(r".+[/._-]zone")
# The keys by which drivers of local disks tell nodes apart. Their values need not be the nodes' names.
_ONE_MACHINE = re.compile(r"(.+[/._-])?(node|host|machine|instance)(-?(id|uid|name))?", re.IGNORECASE)
_LIFECYCLE = "node.kubernetes.io/lifecycle"
# Machine types of AWS, Google Cloud, Azure and Hetzner.
_ARM = re.compile(r"(a1|[a-z]+\d+g[a-z]*)\.\w+|(t2a|c4a|n4a)-.+|Standard_[A-Z]+\d+p\w+|cax\d+")
_CLOUD_TYPE = re.compile(r"[a-z]+\d[a-z\d-]*\.\w+|[a-z]\d[a-z]?-[a-z]+(-.+)?|Standard_\w+|c[pc]?x\d+")


def is_arm(machine_type: str) -> bool:
    return bool(_ARM.fullmatch(machine_type))


def with_old_keys(labels: Mapping[str, str]) -> dict[str, str]:
    """The labels, with each deprecated key among them set to the value of the key that replaced it."""
    return {**labels, **{old: labels[new] for old, new in _BETA.items() if old in labels and new in labels}}


def as_capacity_type(labels: Mapping[str, str], *, spot: bool) -> dict[str, str]:
    """The labels as a spot or an on-demand node has them, whichever kind of node they were learnt from."""
    values = {key: each[2 if spot else 1] for key, each in _CAPACITY_TYPES.items() if key in labels}
    if _LIFECYCLE in labels and (labels[_LIFECYCLE] == "spot") != spot:
        values[_LIFECYCLE] = "spot" * spot
    return {key: value for key, value in {**labels, **values}.items() if value or key not in values}


class NodeLabels:
    def __init__(self, state: ClusterState, config: Config, live: LiveNodes) -> None:
        self._state, self._config, self._live = state, config, live
        self._shared: dict[str, dict[str, str]] = {}

    def of(self, said: Mapping[str, str], peers: Sequence[Node], *, spot: bool) -> dict[str, str]:
        """`said` is what the config and the provider say, and `peers` are the group's working nodes."""
        said = {new: said[old] for old, new in _BETA.items() if old in said} | dict(said)
        machine_type, zone = said.get(keys.INSTANCE_TYPE, ""), said.get(keys.ZONE, "")
        system = operating_system(said if keys.OS in said or not peers else peers[0].labels)
        alike = of_type(peers, machine_type)
        sample = self._live.complete(alike or peers)
        settled = bool(sample) and self._live.is_settled(sample[0])

        inferred = self._shared_by_all(system) | self._capacity_type(spot=spot) | self._place(zone)
        if settled:
            # What the group's own nodes have not got by now is not coming.
            inferred = {key: value for key, value in inferred.items() if any(key in node.labels for node in sample)}
        twins = self._live.comparable(system, machine_type) if machine_type and not alike else []
        hardware = {key: value for key, value in _agreed(twins).items() if key.startswith(_HARDWARE)}
        labels = {keys.OS: system, keys.ARCH: self._architecture(system, machine_type), **inferred, **hardware}
        labels |= self._shown_by(sample, machine_type, zone) | said
        # Two nodes in a row that contradict the config are believed, whatever older ones carry.
        latest = self._shown_by(newest(alike or peers, 2), machine_type, zone)
        labels |= {key: latest[key] for key in said if key in latest}

        labels.pop(keys.HOSTNAME, None)
        for old, new in _BETA.items():
            # Kubelets and cloud providers repeat these under the old keys, unless live nodes show otherwise.
            repeated = not settled if old.startswith("beta.") else not self._live.all
            if new in labels and (old in labels or repeated):
                labels[old] = labels[new]
        return labels

    def of_type_alone(self, labels: Mapping[str, str], of_any_type: Mapping[str, str]) -> dict[str, str]:
        """Those of a template's labels that it has for its machine type, wherever and however it is bought."""
        elsewhere = {*self._place_keys, *_CAPACITY_TYPES, _LIFECYCLE}
        return {
            key: value
            for key, value in labels.items()
            if key not in elsewhere and (self._follows_type(key) or of_any_type.get(key) != value)
        }

    def _shown_by(self, nodes: Sequence[Node], machine_type: str, zone: str) -> dict[str, str]:
        """What some nodes of a group show of its next one, which may be of another machine type or zone."""
        unknown: set[str] = set()
        shown = _agreed(nodes)
        if any(node.zone != zone for node in nodes):
            unknown |= self._place_keys
        if not of_type(nodes, machine_type):
            unknown.update(filter(self._follows_type, shown))
        if len(nodes) == 1:
            unknown |= self._unique | self._tied_to_volumes
        return {key: value for key, value in shown.items() if key not in unknown or value == OWN_NAME}

    def _follows_type(self, key: str) -> bool:
        return key in self._type_keys or key.startswith((*_HARDWARE, "nvidia.com/"))

    @cached_property
    def _type_keys(self) -> set[str]:
        return {key for each in self._config.machine_types for key in each.labels}

    def _architecture(self, system: str, machine_type: str) -> str:
        if is_arm(machine_type):
            return "arm64"
        seen = set() if _CLOUD_TYPE.fullmatch(machine_type) else self._architectures
        return min(seen) if len(seen) == 1 and system == "linux" else "amd64"

    @cached_property
    def _architectures(self) -> set[str]:
        return {node.labels.get(keys.ARCH, "amd64") for node in self._live.workers}

    def _capacity_type(self, *, spot: bool) -> dict[str, str]:
        return {key: value for key in self._capacity_keys if (value := _CAPACITY_TYPES[key][2 if spot else 1])}

    @cached_property
    def _capacity_keys(self) -> list[str]:
        # Nodes of no group may be Karpenter's, which labels only its own.
        seen = {
            key
            for node in self._live.workers
            for key in node.labels
            if node.name in self._live.group_of or not key.startswith("karpenter.sh/")
        }
        return [key for key, (sign, *_) in _CAPACITY_TYPES.items() if any(each.startswith(sign) for each in seen)]

    def _shared_by_all(self, system: str) -> dict[str, str]:
        """What something puts on every node. One group's labels could be its own, so it takes two to show that."""
        if system not in self._shared:
            nodes = self._live.comparable(system)
            several = len({self._live.group_of.get(node.name) for node in nodes}) > 1
            special = {*self._configured, *self._place_keys, *_CAPACITY_TYPES}
            self._shared[system] = {
                key: value
                for key, value in _agreed(nodes).items()
                if value == OWN_NAME or (several and key not in special and not self._follows_type(key))
            }
        return self._shared[system]

    @cached_property
    def _configured(self) -> set[str]:
        """The keys that some group is given, and that others therefore lack."""
        given: list[Mapping[str, str]] = [each.template.labels for each in self._state.groups if each.template]
        for pool, group in self._config.node_groups:
            given += [pool.labels, group.labels, group.node_selector]
        return self._type_keys.union(*given)

    @cached_property
    def _unique(self) -> set[str]:
        """The keys that have another value on each of three nodes that are otherwise alike."""
        kinds: dict[object, list[Node]] = defaultdict(list)
        for node in self._live.workers:
            kinds[self._live.group_of.get(node.name), node.machine_type, node.zone].append(node)
        return {
            key
            for nodes in kinds.values()
            if len(nodes) > 2
            for key in nodes[0].labels
            if len({node.labels.get(key) for node in nodes}) == len(nodes)
        }

    def _place(self, zone: str) -> dict[str, str]:
        """The region, and the labels by which storage drivers and clouds tell zones apart."""
        if not zone:
            # Some clouds have no zones. Their nodes still agree on a region.
            nodes = [node for node in self._live.workers if not node.zone]
            return {key: value for key, value in _agreed(nodes).items() if key in self._place_keys}
        labels = {}
        for key, by_zone in self._places.items():
            if zone in by_zone:
                values = by_zone[zone]
            elif by_zone and all(values == {name} for name, values in by_zone.items()):
                values = {zone}
            elif by_zone and by_zone == {name: self._places[keys.REGION].get(name) for name in by_zone}:
                values = set.union(*by_zone.values())
            else:
                values = self._named_by_storage.get((key, zone), set()) if not by_zone else set()
            if len(values) == 1:
                labels[key] = min(values)
        return labels

    @cached_property
    def _place_keys(self) -> set[str]:
        used = {key for node in self._live.workers for key in node.labels}
        known = {key for key in used if key.startswith("topology.") or key.endswith(("/zone", "/region"))}
        selected = {each.key for term in self._storage_terms for each in term.expressions}
        selected -= {key for key in selected if key.startswith((*_HARDWARE, keys.OS)) or key in self._configured}
        own = {key for node in self._live.workers for key in own_keys(node)}
        own |= {keys.HOSTNAME, *self._unique, *(key for key in used if key.startswith(_PERSONAL))}
        return (known | selected | {*keys.ZONES, *keys.REGIONS}) - own - self._tied_to_volumes

    @cached_property
    def _tied_to_volumes(self) -> set[str]:
        terms = {term for volume in self._state.volumes for term in volume.node_affinity or ()}
        return set(filter(_ONE_MACHINE.fullmatch, {each.key for term in terms for each in term.expressions}))

    @cached_property
    def _places(self) -> dict[str, dict[str, set[str]]]:
        """By key and zone: the values that nodes have."""
        found: dict[str, dict[str, set[str]]] = {key: {} for key in sorted(self._place_keys)}
        for node in self._live.all:
            zone = node.zone
            for key in found.keys() & node.labels.keys() if zone else ():
                found[key].setdefault(zone, set()).add(node.labels[key])
        return found

    @cached_property
    def _storage_terms(self) -> set[NodeSelectorTerm]:
        """Where storage drivers say that their volumes are, or can be made."""
        state = self._state
        terms = {term for volume in state.volumes if volume.driver for term in volume.node_affinity or ()}
        terms.update(term for each in state.storage_classes for term in each.allowed_topologies)
        reported = {each.topology for each in state.storage_capacities}
        return terms | {NodeSelectorTerm(each.requirements) for each in reported if each}

    @cached_property
    def _named_by_storage(self) -> dict[tuple[str, str], set[str]]:
        """By key and zone: what volumes call the zone and its region. It matters where no node has the key."""
        places = [{each.key: each.values for each in term.expressions} for term in self._storage_terms]
        labelled = {volume.labels for volume in self._state.volumes}
        places += [{key: (value,) for key, value in labels.items()} for labels in labelled]
        found: dict[tuple[str, str], set[str]] = defaultdict(set)
        for place in places:
            for key, zone in ((key, zone) for key, zones in place.items() if _ZONE.fullmatch(key) for zone in zones):
                found[key, zone].add(zone)
                for region in place.keys() & keys.REGIONS:
                    found[region, zone].update(place[region])
        return found


def _agreed(nodes: Sequence[Node]) -> dict[str, str]:
    """The labels that all of them have, with one value or each with its own name."""
    if not nodes:
        return {}
    first, *others = map(_impersonal, nodes)
    return {key: value for key, value in first.items() if all(each.get(key) == value for each in others)}


def _impersonal(node: Node) -> dict[str, str]:
    instance = node.provider_id.rpartition("/")[2] or None
    labels = {key: value for key, value in node.labels.items() if value != instance and not key.startswith(_PERSONAL)}
    return labels | dict.fromkeys(own_keys(node), OWN_NAME)
