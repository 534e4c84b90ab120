"""Pods that no node can take: gated ones, and those with a constraint that poolctl does not model."""

from poolctl.model.node import Node
from poolctl.predicates.base import NodeView, Reason, StaticRule
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Trial


class SchedulingGated(Reason, frozen=True):
    anywhere = True
    gates: tuple[str, ...]

    def __str__(self) -> str:
        return f"the scheduler will not try it until its gates are lifted: {', '.join(self.gates)}"


class NotModelled(Reason, frozen=True):
    anywhere = True
    constraint: str
    cause: str = ""

    def __str__(self) -> str:
        return f"uses {self.constraint}, " + (f"but {self.cause}" if self.cause else "which poolctl does not model")


class PodRule(StaticRule[Reason]):
    """A rule that reads only the pod: `wants` is its verdict for every node."""

    def check(self, wants: Reason, node: Node) -> Reason:
        return wants

    def view(self, wants: Reason) -> NodeView:
        return NodeView()


class SchedulingGates(PodRule):
    name = "SchedulingGates"

    def wants(self, pod: PodClass, trial: Trial) -> Reason | None:
        return SchedulingGated(pod.spec.gates) if pod.spec.gates else None


class ModelledConstraints(PodRule):
    name = "ModelledConstraints"

    def wants(self, pod: PodClass, trial: Trial) -> Reason | None:
        return NotModelled(*pod.devices.unmodelled) if pod.devices and pod.devices.unmodelled else None
