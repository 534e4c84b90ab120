"""Resizing Auto Scaling groups."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import replace

from msgspec import structs

from poolctl.config.providers import AwsProvider
from poolctl.config.schema import NodeGroup
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.providers.aws.api import Aws, cause_of
from poolctl.providers.aws.drift import Drifts
from poolctl.providers.aws.groups import AutoScalingGroup, Refresh, describe_groups, instance_refresh, launch_failure
from poolctl.providers.aws.launching import ZoneLauncher
from poolctl.providers.aws.templates import Launch, Launches
from poolctl.providers.base import (
    SETTLE_TIME,
    NotNow,
    Provider,
    ProviderContext,
    ProviderError,
    needs_growth,
    require_above_minimum,
    require_steady,
    require_unchanged,
    require_within_maximum,
    settings_of,
    size_after_cancel,
)
from poolctl.providers.batches import read_each
from poolctl.providers.recent import Raised, Recent, Unanswered
from poolctl.providers.registration import Registered

# An older failure says nothing about today's order. AWS keeps trying, so a lasting one shows again.
_FAILURE_AGE = 900.0
_CLOCK_SKEW = 5.0


class AutoScalingGroups(Provider):
    writes_absolute_size = True

    def __init__(self, groups: Sequence[NodeGroup], context: ProviderContext) -> None:
        super().__init__(groups, context)
        settings = settings_of(groups[0], AwsProvider)
        self._aws = Aws(settings.region, settings.timeout)
        self._names = {group.name: settings_of(group, AwsProvider).auto_scaling_group for group in groups}
        self._launches, self._drifts = Launches(self._aws), Drifts(self._aws)
        # This takes a call for each group, and AWS throttles by account.
        self._refreshes: Recent[Refresh] = Recent(60.0)
        self._grown: Recent[float] = Recent(_FAILURE_AGE)
        self._terminated: Recent[bool] = Recent(SETTLE_TIME)
        self._raised = Raised()
        self._launcher = ZoneLauncher(self._aws, context.before_write)
        self._unanswered = Unanswered()

    @classmethod
    def endpoint(cls, group: NodeGroup) -> Hashable:
        settings = settings_of(group, AwsProvider)
        return settings.region, settings.timeout

    def read(self) -> list[GroupStatus]:
        found = describe_groups(self._aws, list(self._names.values()))
        return read_each(self.groups, lambda group: self._status(group, self._pick(group, found)))

    def grow(self, group: str, seen: int, target: int) -> None:
        asg = self._describe(group)
        if not needs_growth(asg.size, seen, target):
            return
        require_within_maximum(target, asg.max_size)
        if asg.suspends("Launch"):
            raise ProviderError(f"the Launch process of Auto Scaling group {asg.name} is suspended")
        self._grown.put(group, time.time())
        self._set_size(asg, target)
        self._raised.note(group, asg.size, target)

    def launch(self, group: str, seen: int, offering: OfferingKey, count: int) -> list[str]:
        asg = self._describe(group)
        require_unchanged(asg.size, seen)
        require_within_maximum(seen + count, asg.max_size)
        launched = self._launcher.launch(asg, offering.zone, count)
        self._raised.note(group, seen, seen + len(launched))
        return launched

    def cancel(self, group: str, seen: int, target: int) -> int:
        refresh = self._refresh(group)
        asg = self._describe(group)
        size = size_after_cancel(asg.size, seen, target, max(asg.alive, asg.min_size))
        if size == asg.size:
            return size
        require_steady(refresh.active)
        self._raised.forget(group)
        self._set_size(asg, size)
        # There is no compare-and-set. If a launch got in between, keep it, or AWS would pick an instance to end.
        after = self._describe(group)
        if after.size < after.alive <= asg.size:
            self._set_size(after, after.alive)
            return after.alive
        return size

    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int) -> None:
        self._check(self._describe(group), provider_id, leaving)
        require_steady(self._refresh(group).active)

    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        registered = None if node else Registered(self.context)
        refresh = self._refresh(group)
        asg = self._describe(group)
        instance = asg.instance(provider_id)
        if instance is None or instance.terminating:
            return
        if registered:
            registered.require_absent(provider_id)
        self._check(asg, provider_id, 0)
        require_steady(refresh.active)
        self._raised.forget(group)
        with self._unanswered.sending(instance.id):
            self._aws.write(
                self.context.before_write,
                "terminate_instance_in_auto_scaling_group",
                InstanceId=instance.id,
                # With more instances than desired, the decrement has been made. Another would cost a second instance.
                ShouldDecrementDesiredCapacity=asg.alive <= asg.size,
            )
        self._terminated.put(instance.id, True)

    def close(self) -> None:
        self._aws.close()

    def _status(self, group: str, asg: AutoScalingGroup) -> GroupStatus:
        launch = self._launches.of(asg)
        refresh = self._refreshes.fetch(group, lambda: self._refresh(group)) if asg.instances else Refresh()
        drift = self._drifts.of(asg)
        warnings = [*launch.warnings, refresh.warning, drift.warning, self._unplanned_types(group, launch)]
        out_of_stock = ""
        if asg.alive < asg.size:
            since = self._grown.get(group) or time.time() - _FAILURE_AGE
            try:
                out_of_stock = launch_failure(self._aws, asg.name, since - _CLOCK_SKEW)
            except ProviderError as error:
                warnings.append(f"cannot tell whether AWS is out of stock: {cause_of(error)}")
        status = drift.applied_to(asg.status(group, launch.template, warnings))
        launch_by = ("zone",) if self._launcher.serves(asg) else ()
        return structs.replace(status, out_of_stock=out_of_stock, rolling=refresh.active, launch_by=launch_by)

    def _unplanned_types(self, group: str, launch: Launch) -> str:
        configured = self.groups[group].machine_types
        others = [each for each in launch.instance_types if each not in configured]
        if not configured or not others:
            return ""
        return f"AWS may launch {', '.join(others)}, which machineType does not list"

    def _refresh(self, group: str) -> Refresh:
        refresh = instance_refresh(self._aws, self._names[group])
        self._refreshes.put(group, refresh)
        return refresh

    def _describe(self, group: str) -> AutoScalingGroup:
        return self._pick(group, describe_groups(self._aws, [self._names[group]]))

    def _pick(self, group: str, found: dict[str, AutoScalingGroup]) -> AutoScalingGroup:
        if not (asg := found.get(self._names[group])):
            raise ProviderError(f"Auto Scaling group {self._names[group]} was not found in {self._aws.region}")
        asg.require_usable()
        # A description can lag behind a write.
        asg.size = self._raised.size(group, asg.size)
        asg.instances = [
            replace(each, state="Terminating") if self._terminated.get(each.id) else each for each in asg.instances
        ]
        return asg

    def _check(self, asg: AutoScalingGroup, provider_id: str, leaving: int) -> None:
        instance = asg.instance(provider_id)
        if instance is None:
            raise ProviderError(f"{provider_id or 'a node with no providerID'} is not in Auto Scaling group {asg.name}")
        if instance.on_standby:
            raise NotNow(f"someone has put instance {instance.id} on standby")
        if not instance.terminating:
            require_above_minimum(max(asg.size, asg.alive), asg.min_size, leaving)

    def _set_size(self, asg: AutoScalingGroup, size: int) -> None:
        self._aws.write(
            self.context.before_write,
            "set_desired_capacity",
            AutoScalingGroupName=asg.name,
            DesiredCapacity=size - asg.standby,
            HonorCooldown=False,
        )
