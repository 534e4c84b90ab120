"""The node groups of one cycle, each with its nodes, its provider's report and its pool's policy."""

from collections.abc import Callable, Mapping
from functools import partial

from poolctl.config.policy import PoolPolicy, pool_policy
from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.times import format_time
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Group
from poolctl.planner.state.live_nodes import LiveNodes
from poolctl.planner.state.pricing import PriceBook
from poolctl.planner.state.templates import Templates
from poolctl.snapshot.membership import overlaps
from poolctl.snapshot.node_snapshot import NodeSnapshot
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.outages import Outage


class GroupSet(dict[str, Group]):
    """By name, in the config's order."""

    def __init__(self, groups: Mapping[str, Group], policies: dict[str, PoolPolicy], prices: PriceBook) -> None:
        super().__init__(groups)
        self.policies = policies  # by pool, as its schedules have it now
        self.prices = prices

    def of_pool(self, pool: str) -> list[Group]:
        return [group for group in self.values() if group.pool.name == pool]


def find_groups(
    state: ClusterState, config: Config, now: float, snapshot: NodeSnapshot, outages: Mapping[str, Outage]
) -> GroupSet:
    nodes = [(node, snapshot.state_of(node)) for node in snapshot]
    policies = {pool.name: pool_policy(config, pool, now) for pool in config.pools}
    prices = PriceBook(state, config)
    healthy = [node for node, condition in nodes if _is_healthy(condition)]
    templates = Templates(state, config, LiveNodes(healthy, snapshot.groups, now))
    statuses = {status.name: status for status in state.groups}
    contested = any(snapshot.group_of(node) is None for node, _ in nodes)
    faults = overlaps(state, config) if contested else {}
    faults |= {name: status.error for name, status in statuses.items() if status.error}
    unavailable = {zone: f"that zone is in an outage: {message}" for zone, message in outages.items()}
    for each in state.memory.offering_backoffs:
        if now < each.until:
            unavailable[each.name] = f"{each.message}; it is tried again at {format_time(each.until)}"
    choosing: Callable[..., Group] = Group
    if any(spec.choose for _, spec in config.node_groups):
        zones = sorted({node.zone for node, _ in nodes} - {""})
        choosing = partial(ChoosingGroup, memory=state.memory, cluster_zones=zones)
    groups = {
        spec.name: (choosing if spec.choose else Group)(
            config,
            pool,
            spec,
            policies[pool.name],
            snapshot.expected[spec.name],
            statuses.get(spec.name),
            templates,
            prices,
            faults.get(spec.name, ""),
            unavailable=unavailable,
        )
        for pool, spec in config.node_groups
    }
    for node, condition in nodes:
        if (name := snapshot.group_of(node)) and condition is not NodeState.TERMINATED:
            groups[name].nodes.append(node)
            if _is_healthy(condition):
                groups[name].healthy.append(node)
    for group in groups.values():
        # With nothing better to learn from, a node that is booting, tainted or on its way out will do.
        group.healthy = group.healthy or [node for node in group.nodes if node.ready]
        group.take_orders()
    return GroupSet(groups, policies, prices)


def _is_healthy(state: NodeState) -> bool:
    return state.is_active or state is NodeState.CORDONED
