"""Which node group each node belongs to."""

from collections.abc import Iterator

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.selectors import LabelSelector, SelectorIndex


def _claims(state: ClusterState, config: Config) -> Iterator[tuple[str, list[str]]]:
    """Each node, with the groups that claim it. Where a provider lists its machines, labels do not count."""
    names = {group.name for _, group in config.node_groups}
    listing = {each.name: each.machines for each in state.groups if each.name in names and each.machines is not None}
    listed: dict[str, list[str]] = {}
    for name, machines in sorted(listing.items()):
        for machine in machines:
            listed.setdefault(machine.provider_id, []).append(name)
    selectors = SelectorIndex(
        (LabelSelector.of(group.node_selector), group.name)
        for _, group in config.node_groups
        if group.name not in listing
    )
    for node in state.nodes:
        yield node.name, (node.provider_id and listed.get(node.provider_id)) or selectors.matching(node.labels)


def node_groups(state: ClusterState, config: Config) -> dict[str, str]:
    """By node name. A node that no group claims, or that several do, is absent."""
    return {name: groups[0] for name, groups in _claims(state, config) if len(groups) == 1}


def overlaps(state: ClusterState, config: Config) -> dict[str, str]:
    """For each group that shares a node with another, a sentence that says so."""
    found: dict[str, str] = {}
    for name, groups in sorted(each for each in _claims(state, config) if len(each[1]) > 1):
        for group in groups:
            found.setdefault(group, f"the node groups {' and '.join(groups)} overlap: both claim the node {name}")
    return found
