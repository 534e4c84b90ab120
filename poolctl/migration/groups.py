"""Node groups for the config: those that were found, each with its nodes, or else those that node labels suggest."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from poolctl.config.resolving import ALL_AT_ONCE
from poolctl.config.schema import NodeGroup
from poolctl.config.values import as_name
from poolctl.migration.notes import Notes
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.group_warnings import left_alone, once_each
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.planner.inference import infer
from poolctl.providers.discovery import DiscoveredGroup, group_names, short_name
from poolctl.report.text import counted, listed
from poolctl.snapshot.membership import node_groups


@dataclass
class Group:
    name: str
    id: str  # Cluster Autoscaler's name for it
    found: DiscoveredGroup
    nodes: list[Node] = field(default_factory=list)
    selector: Mapping[str, str] = field(default_factory=dict)  # empty: the default
    spot: bool = False


class Labelled:
    """The groups that the nodes' own labels suggest."""

    def __init__(self, state: ClusterState) -> None:
        inference = infer(state, split=False)
        self.specs = {group.name: group for _, group in inference.config.node_groups}
        self.group_of = node_groups(inference.state, inference.config)
        self.all_nodes = sorted(state.nodes, key=lambda node: node.name)
        self.nodes: dict[str, list[Node]] = defaultdict(list)
        for node in self.all_nodes:
            if node.name in self.group_of:
                self.nodes[self.group_of[node.name]].append(node)
        self.workers = [node for node in self.all_nodes if node.label(*keys.CONTROL_PLANE) is None]

    def specs_of(self, nodes: Iterable[Node]) -> list[NodeGroup]:
        names = {self.group_of[node.name] for node in nodes if node.name in self.group_of}
        return [self.specs[name] for name in sorted(names)]


def unique_name(text: str, taken: Collection[str]) -> str:
    name = wanted = as_name(text)
    numbers = count(2)
    while name in taken:
        name = f"{wanted[:56]}-{next(numbers)}"
    return name


def unlabelled_note(name: str) -> str:
    return f"No label sets the nodes of {name} apart. Until it has a provider, label them {keys.NODE_GROUP}={name}."


def suggested_groups(labelled: Labelled, notes: Notes) -> list[Group]:
    groups = []
    for name, spec in labelled.specs.items():
        nodes = labelled.nodes[name]
        if any(not spec.node_selector.items() <= node.labels.items() for node in nodes):
            notes.to_do.append(f"{unlabelled_note(name)} They are {listed([node.name for node in nodes])}.")
        selector = {} if keys.NODE_GROUP in spec.node_selector else dict(spec.node_selector)
        found = DiscoveredGroup({}, GroupStatus(name))
        groups.append(Group(name, name, found, nodes, selector, spec.capacity_type == "spot"))
    return groups


def found_groups(found: Mapping[str, DiscoveredGroup], labelled: Labelled, notes: Notes) -> list[Group]:
    by_id = {node.provider_id: node for node in labelled.all_nodes if node.provider_id}
    short_names = {key: short_name(key) for key in found}
    names = dict(zip(found, group_names(list(found.values()), ()), strict=True))
    uses = Counter(short_names.values())
    groups: dict[str, Group] = {}
    for key, each in sorted(found.items()):
        if each.options.get(ALL_AT_ONCE) == "true":
            notes.not_carried.append(f"The group {key}: it scales all at once, and poolctl sizes a group node by node.")
            continue
        if each.status.machines is not None:
            nodes = each.nodes(by_id)
        else:
            nodes = _by_name(short_names[key], each, labelled) if uses[short_names[key]] == 1 else []
        own = {node.labels.get(keys.NODE_GROUP) for node in nodes}
        name = unique_name((own.pop() if len(own) == 1 else None) or names[key], groups)
        specs = labelled.specs_of(nodes)
        spot = each.capacity_type == "spot" or (bool(specs) and all(spec.capacity_type == "spot" for spec in specs))
        groups[name] = Group(name, key, each, nodes, _selector(nodes, specs, labelled), spot)
    claimed = {node.name for group in groups.values() for node in group.nodes}
    if others := [node.name for node in labelled.workers if node.name not in claimed]:
        known = all(group.found.status.machines is not None for group in groups.values())
        notes.to_do.append(
            f"{counted(len(others), 'node')} {'in none of these groups' if known else 'not matched to a group'}: "
            f"{listed(others)}. A node that no group's provider lists is room, and is never removed."
        )
    return list(groups.values())


def _by_name(name: str, found: DiscoveredGroup, labelled: Labelled) -> list[Node]:
    # A MachineDeployment's nodes name only their MachineSet.
    suffix = "(-[b-df-hj-np-tv-z2-9]{5,10})?" if found.provider.get("kind") == "MachineDeployment" else ""
    matching = [each for each in labelled.specs if re.fullmatch(re.escape(name) + suffix, each)]
    return [node for each in matching for node in labelled.nodes[each]]


def _selector(nodes: list[Node], specs: list[NodeGroup], labelled: Labelled) -> dict[str, str]:
    """A label that these nodes have and no others will. It finds them in a dump, where no provider lists them."""
    if len(specs) != 1 or {node.name for node in nodes} != {node.name for node in labelled.nodes[specs[0].name]}:
        return {}
    selector = dict(specs[0].node_selector)
    return {} if selector.keys() & {keys.NODE_GROUP, *keys.INSTANCE_TYPES} else selector


def note_doubts(groups: Sequence[Group], labelled: Labelled, notes: Notes) -> None:
    has_nodes = any(node.provider_id for node in labelled.all_nodes)
    faults = left_alone((group.name, group.found.status.error) for group in groups if group.found.status.error)
    doubts = once_each((group.name, doubt) for group in groups for doubt in _doubts(group, has_nodes))
    notes.to_do += (f"{line}." for line in (*faults, *doubts))


def _doubts(group: Group, has_nodes: bool) -> Iterator[str]:
    status = group.found.status
    yield from status.warnings
    if has_nodes and sum(machine.state == "running" for machine in status.machines or ()) > len(group.nodes):
        yield (
            "a running machine has no node in this cluster. poolctl ends machines that never register, so keep a "
            "group that serves anything else out of the config and its discovery"
        )
    if status.machines is not None and status.target_size < (status.min_size or 0):
        yield "the size is below the minimum, and poolctl will grow it to that"
