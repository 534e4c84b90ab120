"""Retired rules that read a node's labels and conditions. Taints and node affinity took their place."""

from poolctl.model.node import Node
from poolctl.predicates.base import NodeView, Reason, StaticRule
from poolctl.predicates.filters.services import LabelKeys
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Trial


class NodeLabelPresenceViolated(Reason, frozen=True):
    key: str
    wanted: bool

    def __str__(self) -> str:
        return f"only nodes {'with' if self.wanted else 'without'} the label {self.key} may be used"


class NodeUnderPressure(Reason, frozen=True):
    condition: str

    def __str__(self) -> str:
        return f"the node reports {self.condition}"


class CheckNodeLabelPresence(StaticRule[tuple[str, ...]]):
    name = "CheckNodeLabelPresence"

    def __init__(self, labels: LabelKeys, presence: bool = True) -> None:
        self._labels, self._presence = labels, presence

    def wants(self, pod: PodClass, trial: Trial) -> tuple[str, ...]:
        return self._labels

    def check(self, wants: tuple[str, ...], node: Node) -> Reason | None:
        wrong = (key for key in wants if (key in node.labels) != self._presence)
        return next((NodeLabelPresenceViolated(key, self._presence) for key in wrong), None)

    def view(self, wants: tuple[str, ...]) -> NodeView:
        return NodeView(wants)


class _Pressure(StaticRule[str]):
    def check(self, wants: str, node: Node) -> Reason | None:
        return NodeUnderPressure(wants) if wants in node.pressures else None

    def view(self, wants: str) -> NodeView:
        return NodeView(fields=("pressures",))


class NodeUnderMemoryPressure(_Pressure):
    name = "NodeUnderMemoryPressure"

    def wants(self, pod: PodClass, trial: Trial) -> str | None:
        return "MemoryPressure" if pod.spec.qos == "BestEffort" else None


class NodeUnderDiskPressure(_Pressure):
    name = "NodeUnderDiskPressure"

    def wants(self, pod: PodClass, trial: Trial) -> str:
        return "DiskPressure"
