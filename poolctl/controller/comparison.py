"""Where a shadow would have acted otherwise than the autoscaler in charge.

That autoscaler's acts are read from what changes between two cycles. A node that it drains or removes is judged by the
plan before. Its purchases cannot be, since it often orders machines before the shadow has seen their pods wait. So the
cluster is planned again without those machines.
"""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.observation import Observation
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.planner.planning import plan
from poolctl.planner.result import Plan

MAX_DIFFERENCES = 1000

log = structlog.get_logger()


class Purchase(NamedTuple):
    nodes: dict[str, int]  # by node group; "" stands for none
    per_hour: float | None  # None if it includes nodes of no group, which have no price


class OtherPurchase(NamedTuple):
    at: float
    theirs: Purchase
    lacking: Purchase  # what poolctl would still add to theirs
    ours: Purchase


class OtherRemoval(NamedTuple):
    """A node that began to leave, and why poolctl would have kept it."""

    at: float
    node: str
    group: str
    reason: str
    message: str


class Findings(NamedTuple):
    agreed: int = 0  # purchases and removals that poolctl would have made too
    differed: int = 0
    differences: tuple[OtherPurchase | OtherRemoval, ...] = ()  # the latest, newest first
    # Since when poolctl has wanted what has not been done.
    would_grow: Mapping[str, float] = {}
    would_remove: Mapping[str, float] = {}


class Comparison:
    def __init__(self) -> None:
        self.findings = Findings()
        self._last: Cycle | None = None
        self._differences: deque[OtherPurchase | OtherRemoval] = deque(maxlen=MAX_DIFFERENCES)

    def follow(self, cycle: Cycle) -> None:
        last, before = self._last, self.findings
        if cycle.observed.state.stale or (last and last.plan is cycle.plan):
            return
        self._last, now = cycle, cycle.observed.now
        # After a change of config, a group's size may differ although nobody has acted.
        comparable = last is not None and last.observed.config == cycle.observed.config
        acts = [*_removals(last, cycle), *_purchases(last, cycle)] if last and comparable else []
        differences = [each for each in acts if each]
        for each in differences:
            log.info("would have acted otherwise", **_logged(each))
        self._differences.extendleft(differences)
        self.findings = Findings(
            before.agreed + len(acts) - len(differences),
            before.differed + len(differences),
            tuple(self._differences),
            {each.node_group: before.would_grow.get(each.node_group, now) for each in cycle.plan.new_nodes},
            {each.name: before.would_remove.get(each.name, now) for each in cycle.plan.remove_nodes},
        )


def _logged(difference: OtherPurchase | OtherRemoval) -> dict[str, object]:
    if isinstance(difference, OtherPurchase):
        return {"added": difference.theirs.nodes, "would_add": difference.ours.nodes}
    return {"removed": difference.node, "would_keep": difference.reason}


def _removals(last: Cycle, cycle: Cycle) -> Iterator[OtherRemoval | None]:
    """One for each node that has begun to leave: None if poolctl had no need of it either."""
    kept = {each.name: each for each in last.plan.kept_nodes}
    for name, group in last.observed.group_of.items():
        if _is_gone_or_going(last.observed.nodes[name]) or not _is_gone_or_going(cycle.observed.nodes.get(name)):
            continue
        if name not in kept or name in last.plan.notes.unneeded:
            yield None
        elif kept[name].reason != "Leaving":
            yield OtherRemoval(cycle.observed.now, name, group, kept[name].reason, kept[name].message)


def _is_gone_or_going(node: Node | None) -> bool:
    return node is None or node.deleting or any(taint.key in keys.PEER_REMOVAL_TAINTS for taint in node.taints)


def _purchases(last: Cycle, cycle: Cycle) -> Iterator[OtherPurchase | None]:
    """One if anything was bought: None if it is what poolctl would have bought, or a part of that."""
    observed, then = cycle.observed, last.observed
    sizes = {each.name: each.current for each in last.plan.node_groups}
    # A group that cannot be read seems to have only its registered nodes.
    unread = {each.name for each in (*then.state.groups, *observed.state.groups) if each.error}
    added = +Counter({each.name: each.current - sizes[each.name] for each in cycle.plan.node_groups})
    added = Counter({group: count for group, count in added.items() if group not in unread})
    arrived = [node for node in observed.state.nodes if node.name not in then.nodes]
    if not unread:
        added += Counter("" for node in arrived if node.name not in observed.group_of)
    if not added:
        return
    ours = plan(_without(added, arrived, cycle, then), observed.config, observed.now, bound=False)
    paid = cycle.plan.cost.estimated_current_per_hour - ours.cost.estimated_current_per_hour
    theirs, lacking = Purchase(dict(added), None if "" in added else paid), _bought(cycle.plan)
    agrees = added + Counter(lacking.nodes) == Counter(_bought(ours).nodes)
    yield None if agrees else OtherPurchase(observed.now, theirs, lacking, _bought(ours))


def _bought(made: Plan) -> Purchase:
    prices = {each.name: each.price_per_hour for each in made.node_groups}
    each_costs = [prices[n.node_group] if n.price_per_hour is None else n.price_per_hour for n in made.new_nodes]
    known = None not in each_costs
    return Purchase(
        dict(Counter(n.node_group for n in made.new_nodes)), sum(filter(None, each_costs)) if known else None
    )


def _without(added: Counter[str], arrived: list[Node], cycle: Cycle, then: Observation) -> ClusterState:
    """The cluster as it would be had these machines not been ordered. No pod is too young to buy for."""
    observed = cycle.observed
    in_flight = Counter({each.name: each.current for each in cycle.plan.node_groups})
    in_flight.subtract(observed.group_of.values())
    # The latest orders are those still in flight. Other nodes that have arrived fill earlier ones.
    registered, gone = added - +in_flight, {}
    for node in sorted(arrived, key=lambda node: (node.created, node.name), reverse=True):
        if registered[group := observed.group_of.get(node.name, "")] > 0:
            registered[group] -= 1
            gone[node.name] = node
    nodes = [node for node in observed.state.nodes if node.name not in gone]
    staying = {node.provider_id for node in nodes} | then.machines.keys() - {n.provider_id for n in gone.values()}

    def smaller(status: GroupStatus) -> GroupStatus:
        machines = status.machines and tuple(each for each in status.machines if each.provider_id in staying)
        return replace(status, target_size=max(0, status.target_size - added[status.name]), machines=machines)

    def waiting(pod: Pod) -> Pod:
        return replace(pod, node_name="", nominated_node="", phase="Pending", ready=False, created=0.0)

    pods = [
        waiting(pod) if pod.node_name in gone or (not pod.node_name and pod.waiting) else pod
        for pod in observed.state.pods
        if not (pod.node_name in gone and (pod.stays_with_node or pod.finished))
    ]
    groups = [smaller(each) if each.name in added else each for each in observed.state.groups]
    return replace(observed.state, nodes=nodes, pods=pods, groups=groups)
