"""The cluster as it will be once a plan has been carried out in full: machines booted, drains done and pods running."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.evictions import must_move
from poolctl.model.groups import ControllerState, GroupStatus
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.model.pod import Pod
from poolctl.model.resources import Resources
from poolctl.planner.cycle import Cycle
from poolctl.planner.output.write_up import write_up
from poolctl.planner.result import Plan
from poolctl.planner.scale_up.shortlist import frontier
from poolctl.planner.scale_up.suitability import Suitability
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.planned_cluster import PlannedCluster, Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.predicates.filters.resources import Resource
from poolctl.snapshot.node_states import NodeState


class ForSale(NamedTuple):
    """A machine that a group could be given."""

    room: Resources  # beside its daemons
    price: float  # or an estimate
    most: int | None


class Outcome(NamedTuple):
    plan: Plan
    state: ClusterState
    changed: bool  # planning the new state could decide more
    for_sale: list[ForSale]


def carry_out(state: ClusterState, config: Config, now: float) -> Outcome:
    """Plan once. Back-offs and orders are forgotten in the state that follows; pauses are not."""
    cycle = Cycle(state, config, now)
    planning = cycle.planning
    for_sale = list(_for_sale(planning))
    cycle.decide(bound=False)
    plan = write_up(cycle)
    gone = {each.name for each in plan.remove_nodes} | {
        node.name
        for row, (node, condition) in enumerate(zip(planning.cluster.nodes, planning.cluster.states, strict=True))
        if condition in (NodeState.LEAVING, NodeState.TERMINATED) and planning.cluster.info(row).group
    }
    arrived = {node.name: node for node in _arrivals(planning.cluster) if node.name not in gone}
    staying = [node for node in planning.cluster.nodes if node.name not in gone and node.name not in arrived]
    # A node is not replaced while it is new.
    long_ago = now - config.settings.provision_timeout - 1
    young = {node.name for node in staying if node.ready and node.created > long_ago}
    nodes = [replace(node, created=long_ago) if node.name in young else node for node in staying]
    nodes += [replace(node, created=long_ago) for node in arrived.values()]
    pods = [
        *_pods_after(plan, state, gone, set(arrived)),
        *(pod for name in arrived for pod in _daemons(planning.cluster, name)),
    ]
    # With no target and no machines, a group is as large as its nodes.
    groups = [
        replace(group.status or GroupStatus(name), target_size=0, machines=None, out_of_stock="", rolling="")
        for name, group in planning.groups.items()
    ]
    memory = ControllerState(pauses=state.memory.pauses)
    after = replace(state, nodes=nodes, pods=pods, groups=groups, memory=memory)
    passing = memory != state.memory or any(each.out_of_stock or each.rolling for each in state.groups)
    return Outcome(plan, after, bool(gone or arrived or young or plan.placements or passing), for_sale)


def _for_sale(planning: PlanningState) -> Iterator[ForSale]:
    for group in planning.groups.values():
        if isinstance(group, ChoosingGroup):
            yield from _in_catalogue(planning.cluster, group)
        for offering in group.offerings if not group.spec.choose else ():
            with planning.trial.what_if():
                row = planning.cluster.add_node(
                    group.choice(OfferingKey(offering.machine_type, offering.zone)), Role.NEW, "probe"
                )
                daemons = Resources.total(pod.requests * count for pod, count in planning.trial.residents[row].items())
            yield ForSale(
                offering.template.allocatable - daemons, group.estimate_of(offering.template), group.spec.max_size
            )


def _in_catalogue(cluster: PlannedCluster, group: ChoosingGroup) -> Iterator[ForSale]:
    """The group's machines, without those for which another is at least as large and as cheap."""
    prices, fits = group.price_columns, Suitability.of(cluster, group)
    names = sorted({name for each in group.table.allocatables for name in each})
    rows = np.flatnonzero(fits.can_work & ~prices.doubtful) if names else np.zeros(0, np.int64)
    rows = rows[np.argsort(prices.per_hour[rows], kind="stable")]
    room = np.array([fits.room(Resource(name))[rows] for name in names]).T
    for each in frontier(room, np.ones(len(rows))):
        yield ForSale(
            Resources(zip(names, room[each].tolist(), strict=True)),
            prices.per_hour.item(rows[each]),
            group.spec.max_size,
        )


def _arrivals(cluster: PlannedCluster) -> Iterator[Node]:
    """The nodes that are booting, ordered or bought. Where the cloud picks, it takes the emptiest zone."""
    in_zone = Counter((cluster.info(row).group, node.zone) for row, node in enumerate(cluster.nodes))
    for row, node in enumerate(cluster.trial.nodes):
        role, group, _ = cluster.info(row)
        if role in (Role.BOOTING, Role.ORDERED, Role.NEW):
            picked = min(node.alternatives or (node,), key=lambda each: in_zone[group, each.zone])
            in_zone[group, picked.zone] += role is not Role.BOOTING
            yield picked


def _pods_after(plan: Plan, state: ClusterState, gone: set[str], arrived: set[str]) -> Iterator[Pod]:
    """All but the daemons of the nodes that have arrived."""
    placed, displaced = {each.pod: each.node for each in plan.placements}, set(plan.displaced)
    for pod in state.pods:
        node = placed.get(pod.key) if placed and (displaced or not pod.node_name or pod.node_name in gone) else None
        if pod.deleting or ((node or pod.node_name) in arrived and pod.stays_with_node):
            continue
        if node:
            yield replace(pod, node_name=node, nominated_node="", phase="Running", ready=True)
        elif pod.node_name not in gone and not (displaced and pod.key in displaced):
            yield pod
        elif must_move(pod) and pod.owner and not pod.finished:
            yield replace(pod, node_name="", phase="Pending", ready=False, unschedulable=True)


def _daemons(cluster: PlannedCluster, node: str) -> Iterator[Pod]:
    residents = cluster.trial.residents[cluster.trial.rows[node]]
    daemons = (each.pod for each, count in residents.items() if each.pod.stays_with_node for _ in range(count))
    taken: Counter[tuple[str, str]] = Counter()
    for pod in daemons:
        stem = pod.name.removesuffix(f"-{pod.node_name}")
        name = f"{stem}{taken[pod.namespace, stem] or ''}-{node}"
        taken[pod.namespace, stem] += 1
        yield replace(pod, name=name, node_name=node, phase="Running", ready=True, deleting=False)
