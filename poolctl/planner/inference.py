"""A config for a cluster that has none, from the labels that clouds and node managers put on nodes.

Only names are inferred. Allocatable resources, labels and taints are left unsaid, so that each group's template is
learnt from its own nodes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.config.schema import API_VERSION, KIND, Config, MachineType, NodeGroup, Pool
from poolctl.config.values import as_name, is_name
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.prices import SPOT_LABELS, capacity_type_of, is_serverless

DEFAULT_POOL = "default"

_OWN = "poolctl"
# The first label that a node has names its group.
_GROUP_LABELS = {
    keys.NODE_GROUP: _OWN,
    "karpenter.sh/nodepool": "Karpenter",
    "karpenter.sh/provisioner-name": "Karpenter",
    "eks.amazonaws.com/nodegroup": "EKS",
    "alpha.eksctl.io/nodegroup-name": "eksctl",
    "cloud.google.com/gke-nodepool": "GKE",
    "kubernetes.azure.com/agentpool": "AKS",
    "agentpool": "AKS",
    "cluster.x-k8s.io/deployment-name": "Cluster API",
    "topology.cluster.x-k8s.io/deployment-name": "Cluster API",
    "cluster.x-k8s.io/pool-name": "Cluster API",
    "cluster.x-k8s.io/set-name": "Cluster API",
    keys.POOLS[0]: "pool",
    keys.POOLS[1]: "Titus",
}
# These labels name no group of a cloud's, but machines that are launched one by one or from several groups.
_CHOOSERS = ("Karpenter", "pool", "Titus")
# Cluster API copies few labels to nodes, but always names the machine's owner in an annotation.
_OWNER_NAME = "cluster.x-k8s.io/owner-name"
_OWNER_KIND = "cluster.x-k8s.io/owner-kind"


@dataclass(frozen=True)
class Inference:
    config: Config
    # The state to plan with. Where no label tells a group's nodes from others, they have been given poolctl's.
    state: ClusterState
    notes: tuple[str, ...]


class _Origin(NamedTuple):
    """A group as its manager knows it."""

    manager: str
    name: str
    pool: str
    label: str  # the key that has `name` as its value; empty if there is none


class _Variant(NamedTuple):
    machine_type: str = ""
    zone: str = ""
    capacity_type: str = ""


def infer(state: ClusterState, *, split: bool = True) -> Inference:
    """With `split`, nodes whose machine type and zone can be chosen, as Karpenter's can, form a group for each pair."""
    found: dict[_Origin, dict[_Variant, list[Node]]] = defaultdict(lambda: defaultdict(list))
    outside: Counter[str] = Counter()
    for node in sorted(state.nodes, key=lambda node: node.name):
        origin = _origin(node)
        if isinstance(origin, str):
            outside[origin] += 1
        else:
            found[origin][_variant(node) if split and origin.manager in _CHOOSERS else _Variant()].append(node)

    carriers = _carriers(state.nodes)
    pools: dict[str, list[NodeGroup]] = defaultdict(list)
    relabelled: dict[str, str] = {}
    for name, origin, nodes in _named(found):
        selector = _selector(origin, nodes, carriers, split=split)
        if selector is None:
            relabelled.update((node.name, name) for node in nodes)
        pools[as_name(origin.pool or nodes[0].label(*keys.POOLS) or DEFAULT_POOL)].append(_group(name, nodes, selector))

    types = sorted({name for groups in pools.values() for group in groups for name in group.machine_types})
    config = Config(
        api_version=API_VERSION,
        kind=KIND,
        machine_types=tuple(MachineType(name=name) for name in types),
        pools=tuple(Pool(name=name, node_groups=tuple(groups)) for name, groups in sorted(pools.items())),
    )
    nodes = [_in_group(node, relabelled[node.name]) if node.name in relabelled else node for node in state.nodes]
    return Inference(config, replace(state, nodes=nodes), tuple(_notes(config, found, outside)))


def _origin(node: Node) -> _Origin | str:
    """The node's group, or else the kind of node that has none."""
    if own := node.labels.get(keys.NODE_GROUP):
        return _Origin(_OWN, own, "", keys.NODE_GROUP)
    if node.label(*keys.CONTROL_PLANE) is not None or node.annotations.get(_OWNER_KIND, "").endswith("ControlPlane"):
        return "control-plane"
    if is_serverless(node):
        return "virtual"
    pool = node.label(*keys.POOLS)
    for key, manager in _GROUP_LABELS.items():
        if name := node.labels.get(key):
            return _Origin(manager, name, pool or name, key)
    if name := node.annotations.get(_OWNER_NAME):
        return _Origin("Cluster API", name, name, "")
    for key in keys.INSTANCE_TYPES:
        if name := node.labels.get(key):
            return _Origin("instance-type", name, DEFAULT_POOL, key)
    return "unlabelled"


def _is_spot(node: Node) -> bool:
    return capacity_type_of(node) == "spot"


def _variant(node: Node) -> _Variant:
    return _Variant(node.machine_type, node.zone, "spot" if _is_spot(node) else "")


def _named(found: Mapping[_Origin, Mapping[_Variant, list[Node]]]) -> Iterator[tuple[str, _Origin, list[Node]]]:
    """A unique name for each group: its manager's, and whatever sets it apart from its siblings."""
    taken: set[str] = set()
    for origin in sorted(found, key=lambda origin: (origin.manager != _OWN, origin)):
        variants = found[origin]
        differing = [index for index, values in enumerate(zip(*variants, strict=True)) if len(set(values)) > 1]
        for variant in sorted(variants):
            name = wanted = as_name("-".join(filter(None, (origin.name, *(variant[index] for index in differing)))))
            numbers = count(2)
            while name in taken:
                name = f"{wanted[:56]}-{next(numbers)}"
            taken.add(name)
            yield name, origin, variants[variant]


def _carriers(nodes: Sequence[Node]) -> dict[tuple[str, str], set[str]]:
    carriers: dict[tuple[str, str], set[str]] = defaultdict(set)
    selectable = {*_GROUP_LABELS, *keys.INSTANCE_TYPES, *keys.ZONES, *SPOT_LABELS}
    for node in nodes:
        for key in selectable.intersection(node.labels):
            carriers[key, node.labels[key]].add(node.name)
    return carriers


def _selector(
    origin: _Origin, nodes: list[Node], carriers: Mapping[tuple[str, str], set[str]], *, split: bool
) -> Labels | None:
    """Labels that select these nodes and no others, if there are any."""
    # Every new node gets poolctl's pool label, so it cannot tell one group from the others in its pool.
    if origin.label in ("", keys.POOL):
        return None
    selector = {origin.label: origin.name}
    if split and origin.manager in _CHOOSERS:
        for aliases in (keys.INSTANCE_TYPES, keys.ZONES, SPOT_LABELS):
            shared = (key for key in aliases if key in nodes[0].labels)
            if key := next((key for key in shared if len({node.labels.get(key) for node in nodes}) == 1), None):
                selector[key] = nodes[0].labels[key]
    if not all(map(is_name, selector.values())):
        return None
    smallest, *rest = sorted((carriers[label] for label in selector.items()), key=len)
    return Labels(selector) if len(smallest.intersection(*rest)) == len(nodes) else None


def _group(name: str, nodes: list[Node], selector: Labels | None) -> NodeGroup:
    return NodeGroup(
        name=name,
        machine_types=tuple(sorted(filter(is_name, {node.machine_type for node in nodes}))),
        zones=tuple(sorted(filter(is_name, {node.zone for node in nodes}))),
        capacity_type="spot" if all(map(_is_spot, nodes)) else "on-demand",
        node_selector=selector or Labels({keys.NODE_GROUP: name}),
    )


def _in_group(node: Node, group: str) -> Node:
    return replace(node, labels=Labels({**node.labels, keys.NODE_GROUP: group}))


def _notes(
    config: Config, found: Mapping[_Origin, Mapping[_Variant, list[Node]]], outside: Mapping[str, int]
) -> Iterator[str]:
    if not found:
        yield "No node has a node group or instance-type label, so there is nothing to grow. Pass --config."
    else:
        managers = sorted({origin.manager for origin in found})
        yield f"No config was given, so it was inferred from the nodes' {', '.join(managers)} labels."
        for noun, names in (
            ("Pools", [pool.name for pool in config.pools]),
            ("Node groups", [group.name for _, group in config.node_groups]),
            ("Machine types", [each.name for each in config.machine_types]),
        ):
            more = f" and {len(names) - 8} more" if len(names) > 8 else ""
            yield f"{noun}: {', '.join(names[:8]) or 'unknown'}{more}."
        if split := sorted({origin.manager for origin, variants in found.items() if len(variants) > 1}):
            yield f"Under {', '.join(split)} labels, each machine type and zone is planned as a group of its own."
        if any(len(group.zones) > 1 or len(group.machine_types) > 1 for _, group in config.node_groups):
            yield "Where a group has several machine types or zones, the cloud picks among them."
        yield (
            "Size limits and groups with no nodes are unknown, and the default settings apply; "
            "`poolctl init` writes a config to fill in, with your autoscaler's settings."
        )
    if outside:
        kinds = ", ".join(f"{number} {kind}" for kind, number in sorted(outside.items()))
        yield f"Nodes in no group, which are room but are never added or removed: {kinds}."
