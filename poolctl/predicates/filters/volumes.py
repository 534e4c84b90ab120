"""VolumeBinding and NoVolumeZoneConflict: which nodes can reach a pod's volumes, or have them made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.selectors import Requirement
from poolctl.predicates.base import Constraint, NodeView, Reason, StaticRule, TopologyRule
from poolctl.predicates.filters.provisioning import Provisioning, provisioning
from poolctl.predicates.filters.volume_stock import FreeVolumes
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.storage import ZONE_LABELS, Fault, Reach
from poolctl.snapshot.trial import Mask, Tally, Trial

_FAULTS: dict[Fault, str] = {
    "missing": "does not exist, or is not in the dump",
    "deleting": "is being deleted",
    "lost": "has lost its volume",
    "foreign": "belongs to another pod",
    "unbound": "is not bound yet, and does not wait for its first consumer",
    "no volume": "names a volume that does not exist, or is not in the dump",
}
_CURRENT_LABEL = dict(zip(ZONE_LABELS, (keys.ZONE, keys.ZONE, keys.REGION, keys.REGION), strict=True))


class UnusableClaim(Reason, frozen=True):
    anywhere = True
    claim: str
    fault: Fault

    def __str__(self) -> str:
        return f"its claim {self.claim} {_FAULTS[self.fault]}"


class VolumeNodeConflict(Reason, frozen=True):
    reach: Reach

    def __str__(self) -> str:
        return f"its volume is reachable only from a node with {' or '.join(map(str, self.reach)) or 'no labels'}"


class VolumeZoneConflict(Reason, frozen=True):
    zones: Requirement

    def __str__(self) -> str:
        return f"its volume is in {self.zones}"


class ClaimPinned(Reason, frozen=True):
    claim: str

    def __str__(self) -> str:
        return f"its unbound claim {self.claim} is to be bound on the node of another pod that uses it"


class Wants(NamedTuple):
    fault: UnusableClaim | None = None
    reaches: tuple[Reach, ...] = ()
    to_provision: tuple[Provisioning, ...] = ()


def claim_users(trial: Trial, namespace: str, claim: str) -> Tally:
    """The pods that use a shared claim."""

    def uses(pod: PodClass) -> bool:
        return pod.namespace == namespace and any(mount.claim == claim for mount in pod.mounts)

    def claims(pod: PodClass) -> set[tuple[str, str]]:
        return {(pod.namespace, mount.claim) for mount in pod.mounts}

    return trial.tally(
        ("claim", namespace, claim), uses, lambda: trial.classes.having(claims, "claims", (namespace, claim))
    )


class SameNode(Constraint):
    """The first pod to be placed decides where a shared claim is bound."""

    counted: Tally

    def __init__(self, pod: PodClass, claim: str, trial: Trial) -> None:
        self.counted = claim_users(trial, pod.namespace, claim)
        self._claim = claim

    def allows(self) -> Mask:
        there = self.counted.values > 0
        return there if there.any() else np.ones_like(there)

    def reason(self, row: int) -> Reason:
        return ClaimPinned(self._claim)


class VolumeBinding(StaticRule[Wants], TopologyRule):
    """Static, but for the claims that pods compete for: shared ones, and those that an existing volume could fill."""

    name = "VolumeBinding"

    def wants(self, pod: PodClass, trial: Trial) -> Wants | None:
        if not pod.mounts:
            return None
        for mount in pod.mounts:
            if mount.fault:
                return Wants(UnusableClaim(mount.claim, mount.fault))
        requests = (mount.request for mount in pod.mounts if mount.request)
        return Wants(
            reaches=tuple(dict.fromkeys(mount.reach for mount in pod.mounts if mount.reach is not None)),
            to_provision=tuple(
                provisioning(each, trial) for each in requests if not trial.classes.storage.candidates(each)
            ),
        )

    def check(self, wants: Wants, node: Node) -> Reason | None:
        if wants.fault:
            return wants.fault
        for reach in wants.reaches:
            if not any(selector.matches(node.labels) for selector in reach):
                return VolumeNodeConflict(reach)
        return next(filter(None, (each.refusal(node) for each in wants.to_provision)), None)

    def view(self, wants: Wants) -> NodeView:
        read = {each.key for reach in wants.reaches for selector in reach for each in selector.requirements}
        views = [each.view for each in wants.to_provision]
        read.update(key for view in views for key in view.labels)
        return NodeView(tuple(sorted(read)), tuple({field for view in views for field in view.fields}))

    def anchor(self, wants: Wants) -> Requirement | None:
        return next((reach[0].anchor for reach in wants.reaches if len(reach) == 1), None)

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        unbound = [mount for mount in pod.mounts if mount.request]
        found: list[Constraint] = [SameNode(pod, mount.claim, trial) for mount in unbound if mount.shared]
        if any(trial.classes.storage.candidates(mount.request) for mount in unbound if mount.request):
            found.append(FreeVolumes(pod, trial))
        return found


class NoVolumeZoneConflict(StaticRule[tuple[Requirement, ...]]):
    name = "NoVolumeZoneConflict"

    def wants(self, pod: PodClass, trial: Trial) -> tuple[Requirement, ...] | None:
        return tuple(zones for mount in pod.mounts for zones in mount.zones) or None

    def check(self, wants: tuple[Requirement, ...], node: Node) -> Reason | None:
        if node.label(*ZONE_LABELS) is None:
            return None
        for zones in wants:
            if node.label(zones.key, _CURRENT_LABEL[zones.key]) not in zones.values:
                return VolumeZoneConflict(zones)
        return None

    def view(self, wants: tuple[Requirement, ...]) -> NodeView:
        return NodeView(ZONE_LABELS)
