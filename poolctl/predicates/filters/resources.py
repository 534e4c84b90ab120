"""PodFitsResources: requests against what is allocatable, pod count included."""

from collections.abc import Iterable

from poolctl.model.node import Node
from poolctl.model.resources import PODS, format_amount
from poolctl.predicates.base import CapacityRule, Need, Reason, Supply
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.devices.claims import DeviceClaims, Selectors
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


class AdvertisedOrPublished(Resource, frozen=True):
    """An extended resource that a DeviceClass stands for. A node that does not advertise it offers those devices."""

    claims: DeviceClaims
    selectors: Selectors

    def offered(self, node: Node) -> int:
        return node.allocatable[self.name] or self.claims.inventory(node).matching(self.selectors).bit_count()


def _supply(name: str, pod: PodClass, trial: Trial) -> Resource:
    for claim in pod.devices.claims if pod.devices else ():
        if claim.wanted.resource == name:
            return AdvertisedOrPublished(name, trial.classes.devices, claim.wanted.spec.requests[0][0].selectors)
    return Resource(name)


class PodFitsResources(CapacityRule):
    name = "PodFitsResources"

    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]:
        return [Need(_supply(name, pod, trial), amount) for name, amount in sorted(pod.requests.items())]
