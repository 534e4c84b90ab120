"""NoDiskConflict and ReadWriteOncePod: volumes that pods may not share."""

from collections.abc import Iterable, Sequence

import numpy as np

from poolctl.model.node import Node
from poolctl.model.pod import InlineDisk
from poolctl.predicates.base import CapacityRule, Constraint, Need, Reason, Supply, TopologyRule
from poolctl.predicates.filters.volumes import claim_users
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask, Tally, Trial

_READERS = 2**20


class DiskConflict(Reason, frozen=True):
    disk: InlineDisk

    def __str__(self) -> str:
        return f"another pod on the node uses the {self.disk.kind} disk {self.disk.id}"


class ClaimInUse(Reason, frozen=True):
    anywhere = True
    claim: str

    def __str__(self) -> str:
        return f"another pod uses its ReadWriteOncePod claim {self.claim}"


def _shareable(disk: InlineDisk) -> bool:
    return disk.read_only and disk.kind != "awsElasticBlockStore"


class Disk(Supply, frozen=True):
    """A reader takes one of many shares of a disk, and a writer takes them all."""

    disk: InlineDisk

    def offered(self, node: Node) -> int:
        return _READERS

    def taken(self, pod: PodClass) -> int:
        return max(map(self._share, pod.spec.disks), default=0)

    def _share(self, other: InlineDisk) -> int:
        disk = self.disk
        if (disk.kind, disk.id) != (other.kind, other.id):
            return 0
        if disk.kind == "rbd" and set(disk.monitors).isdisjoint(other.monitors):
            return 0
        return 1 if _shareable(disk) and _shareable(other) else _READERS

    def shortfall(self, amount: int, left: int, node: Node) -> Reason:
        return DiskConflict(self.disk)

    def takers(self, trial: Trial) -> Iterable[PodClass]:
        return trial.classes.having(lambda pod: {disk.id for disk in pod.spec.disks}, "disks", self.disk.id)


class NoDiskConflict(CapacityRule):
    name = "NoDiskConflict"

    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]:
        return [Need(Disk(disk), 1 if _shareable(disk) else _READERS) for disk in dict.fromkeys(pod.spec.disks)]


class Unused(Constraint):
    counted: Tally

    def __init__(self, pod: PodClass, claim: str, trial: Trial) -> None:
        self.counted = claim_users(trial, pod.namespace, claim)
        self._claim = claim

    def allows(self) -> Mask:
        return np.full(len(self.counted.values), not self.counted.values.any())

    def reason(self, row: int) -> Reason:
        return ClaimInUse(self._claim)


class ReadWriteOncePod(TopologyRule):
    name = "ReadWriteOncePod"

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        return [Unused(pod, mount.claim, trial) for mount in pod.mounts if mount.exclusive]
