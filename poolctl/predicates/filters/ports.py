"""PodFitsHostPorts: a node has one of each port."""

from collections.abc import Iterable

from poolctl.model.node import Node
from poolctl.model.pod import HostPort
from poolctl.predicates.base import CapacityRule, Need, Reason, Supply
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Trial


class HostPortConflict(Reason, frozen=True):
    port: HostPort

    def __str__(self) -> str:
        return f"host port {self.port.port}/{self.port.protocol} is taken"


class Port(Supply, frozen=True):
    port: HostPort

    def offered(self, node: Node) -> int:
        return 1

    def taken(self, pod: PodClass) -> int:
        return any(self.port.clashes(each) for each in pod.spec.host_ports)

    def shortfall(self, amount: int, left: int, node: Node) -> Reason:
        return HostPortConflict(self.port)

    def takers(self, trial: Trial) -> Iterable[PodClass]:
        return trial.classes.having(lambda pod: {each.port for each in pod.spec.host_ports}, "ports", self.port.port)


class PodFitsHostPorts(CapacityRule):
    name = "PodFitsHostPorts"

    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]:
        return [Need(Port(each), 1) for each in sorted(set(pod.spec.host_ports))]
