"""PodFitsResources: requests against what is allocatable, pod count included."""

from collections.abc import Iterable

from poolctl.model.node import Node
from poolctl.model.resources import PODS, format_amount
from poolctl.predicates.base import CapacityRule, Need, Reason, Supply
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Trial


class InsufficientResource(Reason, frozen=True):
    resource: str
    requested: int
    used: int
    capacity: int

    def __str__(self) -> str:
        if self.resource == PODS:
            return f"the node holds {self.used} pods of at most {self.capacity}"
        requested, free, capacity = (
            format_amount(self.resource, amount)
            for amount in (self.requested, max(0, self.capacity - self.used), self.capacity)
        )
        has = f"{free} of {capacity} is free" if self.used else f"the node has {capacity}"
        return f"needs {requested} {self.resource}; {has}"


class Resource(Supply, frozen=True):
    name: str

    def offered(self, node: Node) -> int:
        return node.allocatable[self.name]

    def taken(self, pod: PodClass) -> int:
        return pod.requests[self.name]

    def shortfall(self, amount: int, left: int, node: Node) -> Reason:
        return InsufficientResource(self.name, amount, self.offered(node) - left, self.offered(node))


class PodFitsResources(CapacityRule):
    name = "PodFitsResources"

    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]:
        return [Need(Resource(name), amount) for name, amount in sorted(pod.requests.items())]
