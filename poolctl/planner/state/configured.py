"""What the config alone says of a group's nodes. `templates.py` corrects that by what the cluster shows."""

import hashlib
from collections.abc import Mapping

from msgspec import json
from msgspec.structs import replace

from poolctl.config.schema import Config, MachineType, NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.model.prices import capacity_type_of
from poolctl.planner.state.listing import Listing, listing_of
from poolctl.planner.state.node_labels import OWN_NAME


def configured_node(config: Config, pool: Pool, group: NodeGroup, name: str) -> Node:
    """The node that the config alone describes. The group must have at most one machine type and one zone."""
    node = described_node(
        machine_types_by_name(config), pool, group, next(iter(group.machine_types), ""), next(iter(group.zones), "")
    )
    return named(replace(node, labels=Labels({keys.OS: "linux", **node.labels})), name)


def chosen_node(
    config: Config, pool: Pool, group: NodeGroup, name: str, offering: OfferingKey, status: GroupStatus | None = None
) -> Node:
    """The configured node for one offering of a group that chooses. With no machine type, it is the group's first."""
    listing = listing_of(config, pool, group, status)
    offering = offering if offering.machine_type else next(iter(listing.keys), offering)
    node = as_listed(described_node({}, pool, group, "", ""), listing, offering)
    return named(replace(node, labels=Labels({keys.OS: "linux", **node.labels})), name)


def as_listed(shared: Node, listing: Listing, key: OfferingKey) -> Node:
    node = replace(shared, labels=Labels(listing.labels(key) | shared.labels))
    listed = listing.types.get(key.machine_type)
    if listed is None:
        return node
    return replace(node, allocatable=listed.allocatable, volume_limits=listed.volume_limits, devices=listed.devices)


def named(template: Node, name: str) -> Node:
    labels = {**template.labels, keys.HOSTNAME: name}
    if OWN_NAME in labels.values():
        labels = {key: name if value == OWN_NAME else value for key, value in labels.items()}
    return replace(
        template,
        name=name,
        labels=Labels(labels),
        alternatives=tuple(named(each, name) for each in template.alternatives),
    )


def promised_labels(
    node: Node, config: Config, pool: Pool, group: NodeGroup, status: GroupStatus | None = None
) -> dict[str, str]:
    """What the config says that this node of the group carries, and the catalogue of a group that chooses."""
    labels = {keys.HOSTNAME: node.name} if len(node.name) <= 63 else {}
    labels[keys.OS] = "linux"
    if group.choose:
        labels |= _chosen_labels(node, listing_of(config, pool, group, status), status)
    if len(group.zones) == 1:
        labels[keys.ZONE] = group.zones[0]
    if machine_type := machine_type_of(node, group):
        labels |= {keys.INSTANCE_TYPE: machine_type, **config.machine_type(machine_type).labels}
    return labels | pool.labels | group.labels | {keys.POOL: pool.name, keys.NODE_GROUP: group.name}


def _chosen_labels(node: Node, listing: Listing, status: GroupStatus | None) -> dict[str, str]:
    # The label is left unsaid only where the two defaults lead to different answers.
    said = capacity_type_of(node) if capacity_type_of(node) == capacity_type_of(node, "spot") else ""
    key = OfferingKey(node.machine_type, node.zone, said)
    for each in (status and status.machines) or () if not all(key) else ():
        if each.provider_id == node.provider_id:
            key = OfferingKey(key.machine_type or each.machine_type, key.zone or each.zone, said or each.capacity_type)
    return listing.labels(key)


def lacking_labels(
    node: Node, config: Config, pool: Pool, group: NodeGroup, status: GroupStatus | None = None
) -> dict[str, str]:
    """The promised labels that the node lacks, which the controller gives a new node."""
    promised = promised_labels(node, config, pool, group, status)
    return {key: value for key, value in promised.items() if key not in node.labels}


def config_digest(config: Config, pool: Pool, group: NodeGroup) -> str:
    """Changes with what the config says of the group's nodes. Nodes keep it, so its form has a version."""
    choosable = [each for each in config.machine_types if group.choose.names(each.name)] if group.choose else []
    types = (*map(config.machine_type, group.machine_types), *choosable)
    machines = [(each.name, each.allocatable, each.labels, *each.device_sets) for each in types]
    taints = sorted(map(str, (*pool.taints, *group.taints)))
    text = json.encode((machines, group.zones, pool.labels | group.labels, taints), order="deterministic")
    return f"v1-{hashlib.blake2b(text, digest_size=6).hexdigest()}"


def machine_type_of(node: Node, group: NodeGroup) -> str | None:
    if len(group.machine_types) == 1:
        return group.machine_types[0]
    return node.machine_type if node.machine_type in group.machine_types else None


def machine_types_by_name(config: Config) -> dict[str, MachineType]:
    return {each.name: each for each in config.machine_types}


def described_node(
    described: Mapping[str, MachineType], pool: Pool, group: NodeGroup, machine_type: str, zone: str
) -> Node:
    node = Node("", taints=tuple(dict.fromkeys((*pool.taints, *group.taints))))
    labels = {key: value for key, value in ((keys.INSTANCE_TYPE, machine_type), (keys.ZONE, zone)) if value}
    if machine := described.get(machine_type):
        node = replace(
            node, allocatable=machine.allocatable, volume_limits=machine.volume_limits, devices=machine.device_sets
        )
        labels |= machine.labels
    labels |= {**pool.labels, **group.labels, **group.node_selector, keys.POOL: pool.name, keys.NODE_GROUP: group.name}
    return replace(node, labels=Labels(labels))
