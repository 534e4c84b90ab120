"""PodToleratesNodeTaints, and NodeUnschedulable for cordons."""

from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.taints import Taint, Toleration, first_untolerated
from poolctl.model.traits import tolerated_by_comparison
from poolctl.predicates.base import NodeView, Reason, StaticRule
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Trial

Tolerations = tuple[Toleration, ...]
_CORDON = Taint(keys.UNSCHEDULABLE)


class UntoleratedTaint(Reason, frozen=True):
    taint: Taint

    def __str__(self) -> str:
        return f"does not tolerate the taint {self.taint}"


class Cordoned(Reason, frozen=True):
    def __str__(self) -> str:
        return "the node is cordoned"


class PodToleratesNodeTaints(StaticRule[Tolerations]):
    name = "PodToleratesNodeTaints"

    def __init__(self, comparisons: bool = False) -> None:
        """`comparisons` stands for the feature gate that lets a toleration use Lt and Gt."""
        self._comparisons = comparisons

    def wants(self, pod: PodClass, trial: Trial) -> Tolerations:
        return pod.spec.tolerations

    def check(self, wants: Tolerations, node: Node) -> Reason | None:
        taints = (each for each in node.taints if not (self._comparisons and tolerated_by_comparison(each, wants)))
        taint = first_untolerated(taints, wants)
        return UntoleratedTaint(taint) if taint else None

    def view(self, wants: Tolerations) -> NodeView:
        return NodeView(fields=("taints",))


class NodeUnschedulable(StaticRule[bool]):
    name = "NodeUnschedulable"

    def wants(self, pod: PodClass, trial: Trial) -> bool | None:
        return None if _CORDON.tolerated_by(pod.spec.tolerations) else True

    def check(self, wants: bool, node: Node) -> Reason | None:
        return Cordoned() if node.unschedulable else None

    def view(self, wants: bool) -> NodeView:
        return NodeView(fields=("unschedulable",))


NODE_TAINTS = PodToleratesNodeTaints()
