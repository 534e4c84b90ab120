"""Reading Auto Scaling groups, and what their descriptions mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from poolctl.model.groups import GroupStatus, Machine, MachineTemplate
from poolctl.providers.aws.api import Aws, Record, cause_of
from poolctl.providers.base import NotNow, ProviderError

_PAGE = 100  # the most names, and records, that one call takes
_ACTIVE_REFRESH = {"Pending", "InProgress", "Cancelling", "RollbackInProgress", "Baking"}


class LaunchedFrom(NamedTuple):
    id: str
    name: str
    version: str


@dataclass(frozen=True)
class Instance:
    id: str
    zone: str
    state: str
    # What it was launched as, where AWS says.
    type: str = ""
    image: str = ""
    template: LaunchedFrom | None = None
    configuration: str = ""

    @classmethod
    def of(cls, record: Record) -> "Instance":
        spec = record.get("LaunchTemplate")
        fields = ("LaunchTemplateId", "LaunchTemplateName", "Version")
        return cls(
            record["InstanceId"],
            record["AvailabilityZone"],
            record["LifecycleState"],
            record.get("InstanceType", ""),
            record.get("ImageId", ""),
            LaunchedFrom(*(spec.get(each, "") for each in fields)) if spec else None,
            record.get("LaunchConfigurationName", ""),
        )

    @property
    def provider_id(self) -> str:
        return f"aws:///{self.zone}/{self.id}"

    @property
    def terminating(self) -> bool:
        return self.state.startswith("Terminat")

    @property
    def on_standby(self) -> bool:
        return self.state.endswith("Standby")

    def machine(self) -> Machine:
        if self.terminating:
            return Machine(self.provider_id, "deleting")
        return Machine(self.provider_id, "creating" if self.state.startswith("Pending") else "running")


class AutoScalingGroup:
    """Its sizes include instances on standby, which have nodes although AWS's desired capacity leaves them out."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.name: str = record["AutoScalingGroupName"]
        self.zones: tuple[str, ...] = tuple(sorted(record.get("AvailabilityZones", ())))
        self.instances = [
            Instance.of(each)
            for each in record.get("Instances", ())
            if not each["LifecycleState"].startswith(("Warmed:", "Detach"))
        ]
        self.standby = sum(instance.on_standby for instance in self.instances)
        self.size: int = record["DesiredCapacity"] + self.standby
        self.min_size: int = record["MinSize"] + self.standby
        self.max_size: int = record["MaxSize"] + self.standby

    @cached_property
    def tags(self) -> dict[str, str]:
        return {tag["Key"]: tag.get("Value", "") for tag in self.record.get("Tags", ())}

    @property
    def mixed(self) -> Record:
        return dict(self.record.get("MixedInstancesPolicy", {}))

    @property
    def overrides(self) -> list[Record]:
        return list(self.mixed.get("LaunchTemplate", {}).get("Overrides", ()))

    @property
    def alive(self) -> int:
        return sum(not instance.terminating for instance in self.instances)

    def instance(self, provider_id: str) -> Instance | None:
        return next((each for each in self.instances if each.id == provider_id.rpartition("/")[2]), None)

    def suspends(self, process: str) -> bool:
        return any(each.get("ProcessName") == process for each in self.record.get("SuspendedProcesses", ()))

    def require_usable(self) -> None:
        unit = self.record.get("DesiredCapacityType") or "units"
        weighted = (*self.overrides, *self.record.get("Instances", ()))
        if self.record.get("Status"):
            raise ProviderError(f"Auto Scaling group {self.name} is being deleted")
        if unit != "units":
            raise ProviderError(
                f"Auto Scaling group {self.name} counts its capacity in {unit} (DesiredCapacityType), not in instances"
            )
        if any(int(each.get("WeightedCapacity") or 1) != 1 for each in weighted):
            raise ProviderError(
                f"Auto Scaling group {self.name} weights its instance types (WeightedCapacity), "
                "so its capacity is not an instance count"
            )

    def status(self, name: str, template: MachineTemplate, warnings: Sequence[str]) -> GroupStatus:
        return GroupStatus(
            name,
            target_size=self.size,
            machines=tuple(instance.machine() for instance in self.instances),
            min_size=self.min_size,
            max_size=self.max_size,
            template=replace(template, zones=self.zones) if len(self.zones) > 1 else template,
            warnings=(*self._warnings(), *filter(None, warnings)),
        )

    def _warnings(self) -> Iterator[str]:
        if len(self.zones) > 1 and not self.suspends("AZRebalance"):
            yield (
                "AZRebalance is on, so AWS may replace a node to even out the zones, whatever holds it; "
                "to stop that, suspend the process on the Auto Scaling group"
            )
        if self.suspends("Launch"):
            yield "the Auto Scaling group cannot grow while its Launch process is suspended"


def describe_groups(aws: Aws, names: Sequence[str]) -> dict[str, AutoScalingGroup]:
    """The groups among `names` that exist."""
    return {
        group.name: group
        for start in range(0, len(names), _PAGE)
        for group in list_groups(aws, AutoScalingGroupNames=list(names[start : start + _PAGE]))
    }


def list_groups(aws: Aws, **request: Any) -> Iterator[AutoScalingGroup]:
    records = aws.pages("autoscaling", "describe_auto_scaling_groups", "AutoScalingGroups", MaxRecords=_PAGE, **request)
    return map(AutoScalingGroup, records)


def launch_failure(aws: Aws, name: str, since: float) -> str:
    """Why the group's latest attempt to launch failed, if it did and began after `since`."""
    # The first page is enough: it has the activities in progress, and then the newest.
    page = aws.read("autoscaling", "describe_scaling_activities", AutoScalingGroupName=name, MaxRecords=_PAGE)
    launches = [
        (each["StartTime"].timestamp(), each["StatusCode"] in ("Failed", "Cancelled"), each.get("StatusMessage", ""))
        for each in page.get("Activities", ())
        if not each.get("Description", "").startswith(("Terminating", "Detaching", "Moving"))
    ]
    started, failed, message = max(launches, default=(0.0, False, ""))
    return (message or "AWS could not launch an instance") if failed and started >= since else ""


@dataclass(frozen=True)
class Refresh:
    active: str = ""
    warning: str = ""


def instance_refresh(aws: Aws, name: str) -> Refresh:
    try:
        # Newest first, and only one can be active.
        page = aws.read("autoscaling", "describe_instance_refreshes", attempts=1, AutoScalingGroupName=name)
    except NotNow as error:
        return Refresh(active=f"possibly an instance refresh ({error})")
    except ProviderError as error:
        # Cluster Autoscaler's usual IAM policy lacks this call. Removal by name is safe without it.
        return Refresh(warning=f"cannot tell whether an instance refresh is under way: {cause_of(error)}"[:400])
    for each in page.get("InstanceRefreshes", ()):
        if each.get("Status") in _ACTIVE_REFRESH:
            return Refresh(active=f"instance refresh {each.get('InstanceRefreshId')} ({each['Status']})")
    return Refresh()
