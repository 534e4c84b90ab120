"""EKS managed node groups. EKS keeps their labels and taints to itself, and copies none to the Auto Scaling group."""

from dataclasses import dataclass, field

from poolctl.model import keys
from poolctl.model.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint
from poolctl.providers.aws.api import Aws, Record, Unreachable, cause_of
from poolctl.providers.aws.groups import AutoScalingGroup
from poolctl.providers.base import NotNow, ProviderError
from poolctl.providers.recent import TEMPLATE_LIFETIME, Recent

CLUSTER_TAG = "eks:cluster-name"
NAME_TAG = "eks:nodegroup-name"
NAME_LABEL = "eks.amazonaws.com/nodegroup"

_EFFECTS = {"NO_SCHEDULE": NO_SCHEDULE, "NO_EXECUTE": NO_EXECUTE, "PREFER_NO_SCHEDULE": PREFER_NO_SCHEDULE}
# Soon enough that a right which was just granted shows, and seldom enough not to fill CloudTrail with refusals.
_RETRY_AFTER = 60.0
# A private cluster may have no route to EKS. Two connection timeouts fit into the time that a provider has to answer.
_ATTEMPTS = 2


@dataclass(frozen=True)
class ManagedGroup:
    """What EKS says of a managed node group. The defaults stand for a group that EKS does not manage."""

    labels: dict[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    instance_types: tuple[str, ...] = ()
    spot: bool = False
    disk_gib: int = 0
    caps_pods: bool = False  # EKS sets the pod limit, unless the image is the user's own


class ManagedGroups:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._fresh: Recent[ManagedGroup] = Recent(TEMPLATE_LIFETIME)
        self._last: dict[str, ManagedGroup] = {}
        self._failures: Recent[str] = Recent(_RETRY_AFTER)

    def of(self, group: AutoScalingGroup) -> tuple[ManagedGroup, str]:
        """With a warning if EKS cannot be asked. Its last answer then stands in."""
        cluster, name = group.tags.get(CLUSTER_TAG), group.tags.get(NAME_TAG)
        if not (cluster and name):
            return ManagedGroup(), ""
        if known := self._fresh.get(group.name):
            return known, ""
        if not (cause := self._failures.get(group.name) or self._failures.get(Unreachable)):
            try:
                answer = self._aws.read(
                    "eks", "describe_nodegroup", attempts=_ATTEMPTS, clusterName=cluster, nodegroupName=name
                )
            except ProviderError as error:
                if isinstance(error, NotNow) and not group.instances and group.name not in self._last:
                    # Better to wait a cycle than to buy a node whose taints are unknown.
                    raise
                cause = "EKS does not answer" if isinstance(error, Unreachable) else cause_of(error)
                self._failures.put(Unreachable if isinstance(error, Unreachable) else group.name, cause)
            else:
                self._last[group.name] = known = _managed_group(answer.get("nodegroup", {}))
                self._fresh.put(group.name, known)
                return known, ""
        warning = f"eks:DescribeNodegroup failed, so a group with no node may lack its labels and taints: {cause}"
        return self._last.get(group.name, ManagedGroup()), warning


def _managed_group(record: Record) -> ManagedGroup:
    capacity_type, image = record.get("capacityType") or "ON_DEMAND", record.get("amiType", "")
    labels = {"eks.amazonaws.com/capacityType": capacity_type, **record.get("labels", {})}
    if image.startswith("WINDOWS"):
        labels[keys.OS] = "windows"
    return ManagedGroup(
        labels,
        tuple(
            Taint(each["key"], each.get("value", ""), _EFFECTS.get(each.get("effect"), NO_SCHEDULE))
            for each in record.get("taints", ())
            if each.get("key")
        ),
        record.get("tags", {}),
        tuple(record.get("instanceTypes", ())),
        spot=capacity_type == "SPOT",
        disk_gib=record.get("diskSize", 0),
        caps_pods=image != "CUSTOM",
    )
