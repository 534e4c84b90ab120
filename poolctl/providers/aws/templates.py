"""What an Auto Scaling group's next node will be, from its instance types, Cluster Autoscaler's tags, and EKS."""

from collections.abc import Sequence
from dataclasses import dataclass

from poolctl.model import keys
from poolctl.model.groups import MachineTemplate
from poolctl.model.resources import parse_amount
from poolctl.model.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint
from poolctl.providers.aws.api import Aws, cause_of
from poolctl.providers.aws.groups import AutoScalingGroup
from poolctl.providers.aws.instance_types import Hardware, common_allocatable, read_hardware
from poolctl.providers.aws.managed import NAME_LABEL, NAME_TAG, ManagedGroup, ManagedGroups
from poolctl.providers.base import ProviderError
from poolctl.providers.discovery import with_prefix
from poolctl.providers.recent import TEMPLATE_LIFETIME, Recent

TAG_PREFIX = "k8s.io/cluster-autoscaler/node-template/"

_LAUNCH_FIELDS = ("LaunchConfigurationName", "LaunchTemplate", "MixedInstancesPolicy")


@dataclass(frozen=True)
class Launch:
    """What a group launches. Where AWS picks among several types, `allocatable` is what all of them offer."""

    template: MachineTemplate
    instance_types: tuple[str, ...] = ()
    spot: bool = False
    warnings: tuple[str, ...] = ()


class Launches:
    """Remembers what it reads, since that takes calls for each group and AWS throttles by account."""

    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._managed = ManagedGroups(aws)
        self._fresh: Recent[tuple[Hardware, str]] = Recent(TEMPLATE_LIFETIME)
        self._last: dict[str, Hardware] = {}

    def of(self, group: AutoScalingGroup) -> Launch:
        managed, unasked = self._managed.of(group)
        inputs = repr([group.name, managed, *map(group.record.get, _LAUNCH_FIELDS)])
        hardware, unread = self._fresh.fetch(inputs, lambda: self._read(group, managed))
        # EKS does not pass a node group's tags on to its Auto Scaling group.
        tagged, ignored = template_from_tags(group.tags | managed.tags)
        labels = {
            keys.INSTANCE_TYPE: _only(hardware.instance_types),
            keys.ARCH: _only([shape.architecture for shape in hardware.shapes]),
            keys.ZONE: _only(group.zones),
            keys.REGION: self._aws.region,
            NAME_LABEL: group.tags.get(NAME_TAG, ""),
        }
        # What EKS says is what the kubelet is started with, so it beats a tag.
        taints = {(each.key, each.effect): each for each in (*tagged.taints, *managed.taints)}
        template = MachineTemplate(
            allocatable=common_allocatable(hardware.shapes, hardware.disk_gib or managed.disk_gib) | tagged.allocatable,
            labels={key: value for key, value in labels.items() if value} | tagged.labels | managed.labels,
            taints=tuple(sorted(taints.values())),
        )
        no_on_demand = group.mixed.get("InstancesDistribution", {}).get("OnDemandPercentageAboveBaseCapacity") == 0
        warnings = tuple(filter(None, (*ignored, unread, unasked)))
        return Launch(template, hardware.instance_types, hardware.spot or managed.spot or no_on_demand, warnings)

    def _read(self, group: AutoScalingGroup, managed: ManagedGroup) -> tuple[Hardware, str]:
        """One throttled call must not leave an empty group unable to grow, so the last answer stands in."""
        try:
            self._last[group.name] = read_hardware(self._aws, group, managed)
        except ProviderError as error:
            return self._last.get(group.name, Hardware()), f"cannot learn the instance types: {cause_of(error)}"
        return self._last[group.name], ""


def template_from_tags(tags: dict[str, str]) -> tuple[MachineTemplate, list[str]]:
    """The template that the tags spell out, and a warning for each tag that makes no sense."""
    allocatable, taints, warnings = {}, [], []
    for name, quantity in with_prefix(TAG_PREFIX + "resources/", tags).items():
        try:
            allocatable[name] = parse_amount(name, quantity)
        except ValueError as error:
            warnings.append(f"the tag {TAG_PREFIX}resources/{name} is ignored: {error}")
    for key, text in with_prefix(TAG_PREFIX + "taint/", tags).items():
        value, _, effect = text.strip().rpartition(":")
        if effect in (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE):
            taints.append(Taint(key, value, effect))
        else:
            warnings.append(f"the tag {TAG_PREFIX}taint/{key} is ignored: write it like value:NoSchedule")
    return MachineTemplate(allocatable, with_prefix(TAG_PREFIX + "label/", tags), tuple(sorted(taints))), warnings


def _only(values: Sequence[str]) -> str:
    return values[0] if len(set(values)) == 1 else ""
