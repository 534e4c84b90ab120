"""What a plan does for pods: where they go, why some cannot, and the nodes that come and go."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from poolctl.model.cluster import ClusterState
from poolctl.model.offerings import OfferingKey
from poolctl.model.pod import Pod
from poolctl.planner.result import GroupChange, Plan, Removal
from poolctl.planner.state.groups import total_price
from poolctl.report.pages.fullness import NodeSet
from poolctl.report.pages.stages import Stage, Stages
from poolctl.report.workloads import Workload, by_workload
from poolctl.status.records import NodeReport


class WaitingRow(NamedTuple):
    workload: Workload
    since: float | None  # when the oldest was created, if that is known
    stages: list[tuple[Stage, int]]
    reason: str = ""  # why they are unplaced
    message: str = ""


class Arrival(NamedTuple):
    """Nodes of one group that are at one stage on their way in."""

    stage: Stage
    group: str
    nodes: int
    machines: list[tuple[str, int]]
    per_hour: float | None  # of them all
    workloads: list[Workload]
    reason: str = ""  # why the plan adds them
    since: float | None = None  # when the first was ordered
    gangs: Sequence[str] = ()  # those that they are bought for, whose pods may not exist yet


class Departure(NamedTuple):
    removal: Removal
    machine: str
    per_hour: float | None
    workloads: list[Workload]  # those that it moves


class Moves:
    def __init__(self, plan: Plan, state: ClusterState, stages: Stages) -> None:
        self._plan, self._stages, self._orders = plan, stages, state.memory.orders
        self._groups = {each.name: each for each in plan.node_groups}
        self._gangs = {node: f"{gang.kind} {gang.name}" for gang in plan.gangs for node in gang.new_nodes}
        named = {*stages.destinations, *(each.pod for each in plan.unplaced), *plan.displaced}
        self._pods = {key: pod for pod in state.pods if (key := pod.key) in named} if named else {}
        self._coming_from: dict[str, list[Pod]] = defaultdict(list)
        self._going_to: dict[str, list[Pod]] = defaultdict(list)
        for key, node in stages.destinations.items():
            self._coming_from[self._pods[key].node_name].append(self._pods[key])
            self._going_to[node].append(self._pods[key])

    def waiting(self) -> list[WaitingRow]:
        """The unplaced first."""
        alike: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for each in self._plan.unplaced:
            alike[each.reason, each.message].append(self._pods[each.pod])
        unplaced = [self._row(workload, *why) for why, pods in alike.items() for workload in by_workload(pods)]
        unplaced.sort(key=lambda row: (-len(row.workload.pods), row.workload.name, row.reason))
        return [*unplaced, *map(self._row, by_workload(self._coming_from[""]))]

    def arrivals(self, sets: Sequence[NodeSet]) -> list[Arrival]:
        found = [arrival for each in sets if each.group for arrival in self._arrivals(each)]
        return sorted(found, key=lambda each: (list(Stage).index(each.stage), -each.nodes))

    def departures(self, sets: Sequence[NodeSet]) -> list[Departure]:
        reports = {node.name: node.report for each in sets for node in each.nodes}

        def departure(removal: Removal) -> Departure:
            known = reports.get(removal.name) or self._groups[removal.node_group]
            return Departure(removal, _machine(known), known.price_per_hour, self._moving(removal.name))

        return list(map(departure, self._plan.remove_nodes))

    def displaced(self) -> list[Workload]:
        return by_workload(self._pods[key] for key in self._plan.displaced)

    def _row(self, workload: Workload, reason: str = "", message: str = "") -> WaitingRow:
        since = min((pod.created for pod in workload.pods if pod.created), default=None)
        return WaitingRow(workload, since, self._stages.counted(workload.pods), reason, message)

    def _moving(self, node: str) -> list[Workload]:
        return by_workload(self._coming_from.get(node, ()))

    def _served(self, nodes: Iterable[str]) -> list[Workload]:
        return by_workload(pod for name in nodes for pod in self._going_to.get(name, ()))

    def _arrivals(self, nodes: NodeSet) -> Iterator[Arrival]:
        group = self._groups[nodes.group]
        for reason in dict.fromkeys(node.reason for node, _ in nodes.new):
            new = [node for node, _ in nodes.new if node.reason == reason]
            machines = Counter(node.machine if node.machine_type else _machine(group) for node in new)
            price = total_price(group.price_per_hour if n.price_per_hour is None else n.price_per_hour for n in new)
            served = self._served(node.name for node in new)
            arrival = Arrival(Stage.NEEDS_NODE, group.name, len(new), machines.most_common(), price, served, reason)
            yield arrival._replace(gangs=sorted({self._gangs[n.name] for n in new if n.name in self._gangs}))
        if nodes.ordered:
            yield self._on_order(group, nodes.ordered)
        if booting := [node.report for node in nodes.nodes if node.kind == "booting"]:
            names, machines = {each.name for each in booting}, Counter(map(_machine, booting))
            since = min((order.at for order in self._orders if order.node in names), default=None)
            price, served = total_price(each.price_per_hour for each in booting), self._served(sorted(names))
            yield Arrival(Stage.BOOTING, group.name, len(booting), machines.most_common(), price, served, since=since)

    def _on_order(self, group: GroupChange, count: int) -> Arrival:
        orders = [order for order in self._orders if order.group == group.name and not order.node][:count]
        machines = Counter(str(order.offering) for order in orders if order.machine_type)
        machines += Counter({_machine(group): count - machines.total()})
        # The form of these names is part of the plan's: see Placement.
        names = (name for name in self._going_to if name.rpartition("-")[0] == f"ordered-{group.name}")
        served = self._served(name for name in names if self._stages.of_node(name) is Stage.ORDERED)
        price = None if group.chooses or group.price_per_hour is None else count * group.price_per_hour
        since = min((order.at for order in orders), default=None)
        return Arrival(Stage.ORDERED, group.name, count, machines.most_common(), price, served, since=since)


def _machine(of: GroupChange | NodeReport) -> str:
    return str(OfferingKey(of.machine_type, of.zone))
