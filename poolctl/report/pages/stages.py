"""How far each pod is on its way to running, in words that promise no machine before there is one."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from poolctl.model.pod import Pod
from poolctl.planner.result import Plan
from poolctl.snapshot.node_states import NodeState
from poolctl.status.records import NodeReport


class Stage(Enum):
    """In the order in which a pod passes them."""

    UNPLACED = "Unplaced", "warn", ""
    NEEDS_NODE = "Needs a node", "info", "for a node that the plan adds"
    ORDERED = "Ordered", "info", "for a machine that is ordered and has not registered"
    BOOTING = "Booting", "info", "for a node that is booting"
    HAS_ROOM = "Has room", "good", "for the scheduler, since a Ready node has room"
    STARTING = "Starting", "good", ""
    RUNNING = "Running", "good", ""
    DELETING = "Deleting", "", ""
    FINISHED = "Finished", "", ""

    def __init__(self, label: str, tone: str, waits: str) -> None:
        self.label, self.tone, self.waits = label, tone, waits


class PodRow(NamedTuple):
    pod: Pod
    stage: Stage
    node: str  # where it is, or where the plan puts it
    reason: str = ""  # why it is unplaced
    message: str = ""


class Stages:
    def __init__(self, plan: Plan, nodes: Iterable[NodeReport]) -> None:
        self.destinations = {each.pod: each.node for each in plan.placements}
        self._unplaced = {each.pod: each for each in plan.unplaced}
        self._of_node = {each.name: Stage.NEEDS_NODE for each in plan.new_nodes} | {
            each.name: Stage.BOOTING if each.state == NodeState.BOOTSTRAPPING else Stage.HAS_ROOM for each in nodes
        }

    def of_node(self, name: str) -> Stage:
        """The stage of the pods that wait for this node."""
        return self._of_node.get(name, Stage.ORDERED)

    def row(self, pod: Pod) -> PodRow:
        if pod.finished or pod.deleting:
            return PodRow(pod, Stage.FINISHED if pod.finished else Stage.DELETING, pod.node_name)
        if pod.node_name:
            return PodRow(pod, Stage.STARTING if pod.phase == "Pending" else Stage.RUNNING, pod.node_name)
        if node := self.destinations.get(pod.key):
            return PodRow(pod, self.of_node(node), node)
        refusal = self._unplaced.get(pod.key)
        return PodRow(pod, Stage.UNPLACED, "", *((refusal.reason, refusal.message) if refusal else ()))

    def counted(self, pods: Iterable[Pod]) -> list[tuple[Stage, int]]:
        counts = Counter(self.row(pod).stage for pod in pods)
        return [(stage, counts[stage]) for stage in Stage if counts[stage]]
