"""What to plan with under a config that has `discovery`."""

from collections import defaultdict

from msgspec.structs import replace

from poolctl.config.resolving import with_digest, with_discovered, with_types
from poolctl.config.schema import Config, NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.group_warnings import named
from poolctl.planner.inference import Inference, infer
from poolctl.snapshot.membership import node_groups, overlaps


def resolve(state: ClusterState, config: Config) -> Inference:
    """Live or in a snapshot, the state has what was discovered. In a dump, the nodes' labels stand in for it."""
    if not config.discovery:
        return Inference(config, state, ())
    if state.discovered is not None:
        return Inference(with_discovered(config, state.discovered), state, ())
    claimed = node_groups(state, config)
    # The caller reports an overlap, which a guess would only hide.
    rest = [] if overlaps(state, config) else [node for node in state.nodes if node.name not in claimed]
    inference = infer(replace(state, nodes=rest), split=False)
    taken = {group.name for _, group in config.node_groups}
    groups: dict[str, list[NodeGroup]] = defaultdict(list)
    names = {}
    for pool, group in inference.config.node_groups:
        names[group.name] = name = with_digest(group.name, group.name) if group.name in taken else group.name
        # A selector that picked these nodes out of the rest might also match those of a named group.
        update = {"name": name, "node_selector": Labels({keys.NODE_GROUP: name})}
        groups[config.discovery[0].pool or pool.name].append(group.model_copy(update=update))
    group_of = node_groups(inference.state, inference.config)
    nodes = [
        replace(node, labels=Labels({**node.labels, keys.NODE_GROUP: names[group_of[node.name]]}))
        if node.name in group_of
        else node
        for node in state.nodes
    ]
    pools = {pool.name: pool for pool in config.pools}
    startup_taints = tuple(key for entry in config.discovery for key in entry.startup_taints)
    for name, joining in sorted(groups.items()):
        pool = pools.get(name) or Pool(name=name)
        pools[name] = pool.model_copy(
            update={
                "node_groups": (*pool.node_groups, *joining),
                "startup_taints": (*pool.startup_taints, *startup_taints),
            }
        )
    types = with_types(config, [group for each in groups.values() for group in each])
    notes = (
        "No provider was asked, so the nodes' labels stand in for `discovery`. "
        f"Node groups: {named(sorted(names.values())) or 'none'}.",
        "Size limits and groups with no nodes are unknown; `poolctl snapshot --config FILE` keeps them.",
    )
    resolved = config.resolved({"machine_types": types, "pools": tuple(pools.values())}, ())
    return Inference(resolved, replace(state, nodes=nodes), notes)
