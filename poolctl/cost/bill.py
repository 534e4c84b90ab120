"""The bill: every node with its price, whether or not it is in a group."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.node import Node
from poolctl.model.prices import CapacityType, capacity_type_of, is_serverless
from poolctl.model.resources import Resources
from poolctl.planner.state.pricing import Price, PriceBook
from poolctl.snapshot.membership import node_groups
from poolctl.snapshot.pod_facts import held_resources

NO_POOL = "(no pool)"


class Billed(NamedTuple):
    node: Node
    group: str  # empty if it has none
    pool: str
    capacity_type: CapacityType
    price: Price


Bill = dict[str, Billed]  # by node name


def bill_of(state: ClusterState, config: Config) -> Bill:
    book, group_of = PriceBook(state, config), node_groups(state, config)
    groups = {group.name: (pool.name, group) for pool, group in config.node_groups}
    sizes = _serverless_sizes(state)
    bill = {}
    for node in sorted(state.nodes, key=lambda node: node.name):
        pool, group = groups.get(group_of.get(node.name, ""), (NO_POOL, None))
        if node.name in sizes:
            node = replace(node, allocatable=sizes[node.name])
        capacity = capacity_type_of(node, group.capacity_type if group else "on-demand")
        bill[node.name] = Billed(node, group.name if group else "", pool, capacity, book.of(node, group))
    return bill


def total_of(bill: Bill) -> float:
    return sum(each.price.per_hour for each in bill.values())


def _serverless_sizes(state: ClusterState) -> dict[str, Resources]:
    """A virtual node may report ten thousand cores. What is paid for is what its pods ask."""
    names = {node.name for node in state.nodes if is_serverless(node)}
    asked = defaultdict(list)
    for pod in state.pods if names else ():
        if pod.node_name in names and not pod.finished:
            asked[pod.node_name].append(held_resources(pod))
    return {name: Resources.total(asked[name]) for name in names}
