"""NodeVolumeLimits and MaxVolumeCount: how many distinct volumes a node can attach."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import NonNegativeInt

from poolctl.model.node import Node
from poolctl.predicates.base import CapacityRule, Constraint, Need, Reason, Supply, TopologyRule, left_of
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.storage import EBS, GCE_PD, Storage
from poolctl.snapshot.trial import Mask, Trial

_NO_LIMIT = 2**20


class TooManyVolumes(Reason, frozen=True):
    driver: str
    requested: int
    used: int
    limit: int

    def __str__(self) -> str:
        return (
            f"needs {self.requested} more of {self.driver}'s volumes; the node has {self.used} of at most {self.limit}"
        )


class Attachments(Supply, frozen=True):
    """Only volumes with a single user add up pod by pod. `SharedAttachments` counts the others."""

    driver: str
    storage: Storage
    fixed_limit: int | None = None

    def limit(self, node: Node) -> int:
        limit = self.storage.attach_limit(node, self.driver) if self.fixed_limit is None else self.fixed_limit
        return _NO_LIMIT if limit is None else limit

    def offered(self, node: Node) -> int:
        strays = self.storage.stray_attachments[node.name, self.driver] if self.fixed_limit is None else 0
        return self.limit(node) - strays

    def taken(self, pod: PodClass) -> int:
        return sum(mount.driver == self.driver and not mount.shared for mount in pod.mounts)

    def shared(self, pod: PodClass) -> set[str]:
        return {mount.shared for mount in pod.mounts if mount.driver == self.driver and mount.shared}

    def shortfall(self, amount: int, left: int, node: Node) -> Reason:
        return TooManyVolumes(self.driver, amount, self.limit(node) - left, self.limit(node))


class SharedAttachments(Constraint):
    """A volume is attached to a node once, however many pods there use it."""

    def __init__(self, pod: PodClass, supply: Attachments, trial: Trial) -> None:
        self._supply, self._trial = supply, trial
        self._own, self._shared = supply.taken(pod), supply.shared(pod)
        self._left = left_of(supply, trial)
        self._mounted = trial.tally((SharedAttachments, supply), lambda each: len(supply.shared(each)))

    def _wanted_and_left(self, row: int) -> tuple[int, int]:
        there = {name for pod in self._trial.residents[row] for name in self._supply.shared(pod)}
        return self._own + len(self._shared - there), self._left.values.item(row) - len(there)

    def allows(self) -> Mask:
        # Counting every mount apart settles nearly all nodes, and the capacity rule refuses the fullest.
        left = self._left.values
        allowed = (left - self._mounted.values >= self._own + len(self._shared)) | (left < self._own) & (self._own > 0)
        for row in np.flatnonzero(~allowed).tolist():
            wanted, room = self._wanted_and_left(row)
            allowed[row] = wanted <= max(room, 0)
        return allowed

    def reason(self, row: int) -> Reason:
        return self._supply.shortfall(*self._wanted_and_left(row), self._trial.nodes[row])


class NodeVolumeLimits(CapacityRule, TopologyRule):
    name = "NodeVolumeLimits"

    def _supplies(self, pod: PodClass, trial: Trial) -> list[Attachments]:
        drivers = sorted({mount.driver for mount in pod.mounts if mount.driver})
        return [Attachments(driver, trial.classes.storage) for driver in drivers]

    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]:
        return [Need(supply, amount) for supply in self._supplies(pod, trial) if (amount := supply.taken(pod))]

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        supplies = self._supplies(pod, trial)
        return [SharedAttachments(pod, each, trial) for each in supplies if each.driver in each.storage.shared_drivers]


class MaxVolumeCount(NodeVolumeLimits):
    """The fixed limits that the scheduler had before nodes reported their own."""

    name = "MaxVolumeCount"

    def __init__(self, ebs: NonNegativeInt = 39, gce_pd: NonNegativeInt = 16) -> None:
        self._limits = {EBS: ebs, GCE_PD: gce_pd}

    def _supplies(self, pod: PodClass, trial: Trial) -> list[Attachments]:
        drivers = sorted({mount.driver for mount in pod.mounts} & self._limits.keys())
        return [Attachments(driver, trial.classes.storage, self._limits[driver]) for driver in drivers]
