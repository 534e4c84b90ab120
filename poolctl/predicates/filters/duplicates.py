"""PodIsADuplicate: a node takes one copy of a controller's pod."""

from collections.abc import Iterable

from poolctl.model.node import Node
from poolctl.model.pod import Owner
from poolctl.predicates.base import CapacityRule, Need, Reason, Supply
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Trial


class DuplicatePod(Reason, frozen=True):
    owner: Owner

    def __str__(self) -> str:
        return f"the node has a pod of {self.owner.kind} {self.owner.name} with the same images"


class Copy(Supply, frozen=True):
    namespace: str
    owner: Owner
    images: tuple[str, ...]

    def offered(self, node: Node) -> int:
        return 1

    def taken(self, pod: PodClass) -> int:
        return not pod.deleting and self in _copies(pod)

    def shortfall(self, amount: int, left: int, node: Node) -> Reason:
        return DuplicatePod(self.owner)

    def takers(self, trial: Trial) -> Iterable[PodClass]:
        return trial.classes.having(_copies, "copies", self)


def _copies(pod: PodClass) -> list[Copy]:
    """A pod with no controller is a copy of nothing."""
    return [Copy(pod.namespace, pod.owner, tuple(sorted(pod.spec.images)))] if pod.owner else []


class PodIsADuplicate(CapacityRule):
    name = "PodIsADuplicate"
    all_owners = True

    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]:
        return [Need(copy, 1) for copy in _copies(pod)]
