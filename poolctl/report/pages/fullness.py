"""Nodes by how full they are, with what the plan has in store for each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from poolctl.model.resources import CPU, MEMORY, PODS, Resources, format_amount
from poolctl.planner.result import KeptNode, NewNode, Plan, Removal
from poolctl.snapshot.node_states import NodeState
from poolctl.status.records import NodeReport

_STATE_KINDS = {
    NodeState.BOOTSTRAPPING: "booting",
    NodeState.BROKEN: "broken",
    NodeState.LEAVING: "leaving",
    NodeState.TERMINATED: "leaving",
}


class Share(NamedTuple):
    resource: str
    used: int
    offered: int

    @property
    def ratio(self) -> float:
        return self.used / self.offered if self.offered else 0.0

    def __str__(self) -> str:
        used, offered = (
            f"{each / 1000:,.0f}" if self.resource == CPU and each >= 100_000 else format_amount(self.resource, each)
            for each in (self.used, self.offered)
        )
        return f"{used} of {offered} {self.resource}"


def shares(resources: Iterable[str], used: Mapping[str, str], offered: Mapping[str, str]) -> list[Share]:
    taken, whole = Resources.from_sums(used), Resources.from_sums(offered)
    return [Share(name, taken[name], whole[name]) for name in resources]


class NodeRow(NamedTuple):
    name: str
    report: NodeReport
    cpu: Share
    memory: Share
    fullest: Share
    kind: str  # stays, unneeded, leaving, booting or broken
    reason: str
    message: str


class NodeSet(NamedTuple):
    group: str  # empty for the nodes that no group claims
    nodes: list[NodeRow]  # the fullest first
    ordered: int  # machines with no Node yet
    new: list[tuple[NewNode, int]]  # each with the number of pods planned for it


def node_sets(nodes: Sequence[NodeReport], plan: Plan) -> list[NodeSet]:
    """One for each node group that has or gets nodes, pool by pool."""
    fates: dict[str, KeptNode | Removal] = {each.name: each for each in plan.kept_nodes}
    fates.update((each.name, each) for each in plan.remove_nodes)
    rows: dict[str, list[NodeRow]] = defaultdict(list)
    for node in nodes:
        rows[node.node_group or ""].append(_row(node, fates.get(node.name), unneeded=node.name in plan.notes.unneeded))
    arriving = Counter(each.node for each in plan.placements)
    new: dict[str, list[tuple[NewNode, int]]] = defaultdict(list)
    for each in plan.new_nodes:
        new[each.node_group].append((each, arriving[each.name]))
    pools = {pool.name: index for index, pool in enumerate(plan.pools)}
    sizes = {each.name: each.current for each in sorted(plan.node_groups, key=lambda each: pools[each.pool])} | {"": 0}
    sets = (
        NodeSet(
            group,
            sorted(rows[group], key=lambda row: (-row.fullest.ratio, row.name)),
            max(0, size - sum(row.report.state != NodeState.TERMINATED for row in rows[group])),
            new[group],
        )
        for group, size in sizes.items()
    )
    return [each for each in sets if each.nodes or each.ordered or each.new]


def _row(node: NodeReport, fate: KeptNode | Removal | None, *, unneeded: bool) -> NodeRow:
    cpu, memory, *others = shares(dict.fromkeys((CPU, MEMORY, PODS, *node.requested)), node.requested, node.allocatable)
    if isinstance(fate, Removal):
        kind = "leaving"
    else:
        kind = _STATE_KINDS.get(NodeState(node.state), "unneeded" if unneeded else "stays")
    return NodeRow(
        node.name,
        node,
        cpu,
        memory,
        max(cpu, memory, *others, key=lambda each: each.ratio),
        kind,
        fate.reason if fate else "",
        fate.message if fate else "",
    )
