"""Which of an Auto Scaling group's instances it would not launch again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.model.groups import GroupStatus
from poolctl.providers.aws.api import Aws, Record, cause_of
from poolctl.providers.aws.groups import AutoScalingGroup, Instance
from poolctl.providers.base import ProviderError
from poolctl.providers.recent import Recent

_LIFETIME = 60.0  # it takes a call for each launch template, and AWS throttles by account
_ALIAS = "resolve:ssm:"
_IDS_IN_FILTER = 200  # EC2's limit


class _Version(NamedTuple):
    """A launch template's, with $Latest or $Default resolved."""

    id: str
    name: str
    number: str
    image: str = ""  # only if an SSM parameter names it, since it can then change within one version


@dataclass(frozen=True)
class Drift:
    revision: str = ""
    by_machine: dict[str, str] = field(default_factory=dict)
    warning: str = ""

    def applied_to(self, status: GroupStatus) -> GroupStatus:
        machines = (replace(each, drift=self.by_machine.get(each.provider_id, "")) for each in status.machines or ())
        return replace(status, machines=tuple(machines), revision=self.revision)


class Drifts:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._fresh: Recent[tuple[list[_Version], str]] = Recent(_LIFETIME)
        self._last: dict[str, list[_Version]] = {}
        self._images: dict[str, dict[str, str]] = {}  # by group and instance

    def of(self, group: AutoScalingGroup) -> Drift:
        configuration, specs = group.record.get("LaunchConfigurationName", ""), list(_specs(group))
        # A new instance may come from a version that is newer than the one remembered, and must not pass for outdated.
        key = group.name, repr(specs), frozenset(each.id for each in group.instances)
        versions, warning = self._fresh.fetch(key, lambda: self._read(group, specs))
        # The overrides are in this very description. A launch template's own type changes only with its version.
        by_attributes = any(each.get("InstanceRequirements") for each in group.overrides)
        types = (
            []
            if by_attributes
            else sorted({each["InstanceType"] for each in group.overrides if each.get("InstanceType")})
        )
        images, known = self._images.get(group.name, {}), [] if warning else versions
        found = {
            each.provider_id: drift
            for each in group.instances
            if (drift := _drift(each, each.image or images.get(each.id, ""), configuration, known, types))
        }
        revision = " ".join((configuration, *types, *(f"{each.id}/{each.number}/{each.image}" for each in versions)))
        return Drift(revision.strip(), found, warning)

    def _read(self, group: AutoScalingGroup, specs: Sequence[Record]) -> tuple[list[_Version], str]:
        try:
            self._last[group.name] = versions = sorted(map(self._version, specs))
            if any(each.image for each in versions):
                self._read_images(group)
        except ProviderError as error:
            # The last answer keeps the revision steady, but is no ground for replacing anything.
            return self._last.get(group.name, []), f"cannot tell which instances have drifted: {cause_of(error)}"
        return versions, ""

    def _version(self, spec: Record) -> _Version:
        def read(**options: bool) -> Record:
            key = "LaunchTemplateId" if spec.get("LaunchTemplateId") else "LaunchTemplateName"
            request = {key: spec[key], "Versions": [spec.get("Version") or "$Default"], **options}
            found = self._aws.read("ec2", "describe_launch_template_versions", **request).get("LaunchTemplateVersions")
            if not found:
                raise ProviderError(f"launch template {spec[key]} has no version {spec.get('Version')}")
            return dict(found[0])

        found = read()
        # Resolving takes a further right, which a template that names its image does not need.
        aliased = found["LaunchTemplateData"].get("ImageId", "").startswith(_ALIAS)
        image = read(ResolveAlias=True)["LaunchTemplateData"]["ImageId"] if aliased else ""
        image = "" if image.startswith(_ALIAS) else image
        return _Version(found["LaunchTemplateId"], found["LaunchTemplateName"], str(found["VersionNumber"]), image)

    def _read_images(self, group: AutoScalingGroup) -> None:
        """Look up the image of each instance whose description has none. Each is asked for once."""
        before = self._images.get(group.name, {})
        self._images[group.name] = images = {each.id: before[each.id] for each in group.instances if each.id in before}
        unknown = [each.id for each in group.instances if not each.image and each.id not in images]
        for start in range(0, len(unknown), _IDS_IN_FILTER):
            filters = [{"Name": "instance-id", "Values": unknown[start : start + _IDS_IN_FILTER]}]
            for reservation in self._aws.pages("ec2", "describe_instances", "Reservations", Filters=filters):
                images.update((each["InstanceId"], each["ImageId"]) for each in reservation.get("Instances", ()))


def _specs(group: AutoScalingGroup) -> Iterator[Record]:
    shared = group.record.get("LaunchTemplate") or group.mixed.get("LaunchTemplate", {}).get(
        "LaunchTemplateSpecification"
    )
    specs = [each.get("LaunchTemplateSpecification") or shared for each in group.overrides] or [shared]
    return iter({repr(each): each for each in specs if each}.values())


def _drift(
    instance: Instance, image: str, configuration: str, versions: Sequence[_Version], types: Sequence[str]
) -> str:
    """What AWS does not say about an instance is no evidence."""
    if types and instance.type and instance.type not in types:
        return f"it is a {instance.type}, which its Auto Scaling group no longer launches"
    own = instance.template
    if configuration and (own or instance.configuration not in ("", configuration)):
        return f"it was not launched from the launch configuration {configuration}"
    if not versions or not (own or instance.configuration):
        return ""
    same = [each for each in versions if own and (each.id == own.id or (not own.id and each.name == own.name))]
    if not own or not same:
        return f"it was not launched from the launch template {versions[0].name}"
    if own.version.isdecimal() and all(each.number != own.version for each in same):
        return (
            f"it is from version {own.version} of {same[0].name}, and its group now launches version {same[0].number}"
        )
    if image and all(each.image not in ("", image) for each in same):
        return f"it runs the image {image}, and its group now launches {same[0].image}"
    return ""
