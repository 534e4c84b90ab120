"""What a plan does for pods: where they go, why some cannot, and the nodes that are added and removed."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from poolctl.model.cluster import ClusterState
from poolctl.model.pod import Pod
from poolctl.planner.result import Plan, Removal
from poolctl.report.text import listed
from poolctl.report.workloads import Workload, by_workload


class WaitingRow(NamedTuple):
    workload: str
    pods: list[str]
    requests: str
    since: float | None  # when the oldest was created, if that is known
    reason: str  # empty if they are placed
    message: str


class Addition(NamedTuple):
    group: str
    reason: str
    nodes: int
    workloads: str
    machines: str  # where the group chooses


class Moves:
    def __init__(self, plan: Plan, state: ClusterState) -> None:
        self._plan = plan
        self._destinations = {each.pod: each.node for each in plan.placements}
        named = {*self._destinations, *(each.pod for each in plan.unplaced), *plan.displaced}
        self._pods = {key: pod for pod in state.pods if (key := pod.key) in named}
        self._existing = {node.name for node in state.nodes}
        self._new = {node.name: node for node in plan.new_nodes}
        self._coming_from: dict[str, list[Pod]] = defaultdict(list)
        for key in self._destinations:
            self._coming_from[self._pods[key].node_name].append(self._pods[key])

    def unplaced(self) -> list[WaitingRow]:
        alike: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for each in self._plan.unplaced:
            alike[each.reason, each.message].append(self._pods[each.pod])
        rows = (_row(workload, *why) for why, pods in alike.items() for workload in by_workload(pods))
        return sorted(rows, key=lambda row: (-len(row.pods), row.workload, row.reason))

    def placed(self) -> list[WaitingRow]:
        return [_row(each, "", self._where(each.pods)) for each in by_workload(self._coming_from[""])]

    def additions(self) -> list[Addition]:
        served: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for key, destination in self._destinations.items():
            if node := self._new.get(destination):
                served[node.node_group, node.reason].append(self._pods[key])
        machines: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for node in self._plan.new_nodes:
            machines[node.node_group, node.reason][node.machine] += 1
        choosing = {each.name for each in self._plan.node_groups if each.chooses}

        def shown(key: tuple[str, str]) -> str:
            return listed([f"{n:,} {name}" for name, n in machines[key].most_common()], 8) if key[0] in choosing else ""

        largest_first = sorted(machines, key=lambda key: -machines[key].total())
        return [Addition(*key, machines[key].total(), _workloads(served[key]), shown(key)) for key in largest_first]

    def removals(self) -> list[tuple[Removal, str]]:
        """Each with the workloads that it moves."""
        return [(each, _workloads(self._coming_from[each.name])) for each in self._plan.remove_nodes]

    def displaced(self) -> str:
        return _workloads(self._pods[key] for key in self._plan.displaced)

    def _where(self, pods: list[Pod]) -> str:
        nodes = (self._destinations[pod.key] for pod in pods)
        kinds = Counter("existing" if n in self._existing else "new" if n in self._new else "ordered" for n in nodes)
        if len(pods) == 1:
            return f"on {self._destinations[pods[0].key]}"
        return ", ".join(f"{kinds[kind]:,} on {kind} nodes" for kind in ("existing", "ordered", "new") if kinds[kind])


def _row(workload: Workload, reason: str, message: str) -> WaitingRow:
    since = min((pod.created for pod in workload.pods if pod.created), default=None)
    return WaitingRow(workload.name, [pod.key for pod in workload.pods], workload.requests, since, reason, message)


def _workloads(pods: Iterable[Pod]) -> str:
    return listed([str(each) for each in by_workload(pods)])
