"""Launching into one zone of an Auto Scaling group, with LaunchInstances."""

import uuid
from collections.abc import Callable

from botocore import exceptions

from poolctl.providers.aws.api import Aws, Record
from poolctl.providers.aws.groups import AutoScalingGroup, Instance
from poolctl.providers.base import CannotLaunch, NotNow, OutcomeUnknown, ProviderError
from poolctl.providers.recent import Recent

# A missing right or an endpoint that lacks the call will not mend by itself, and each try costs a failed call.
_TRY_AGAIN_AFTER = 3600.0
# In the codes of errors that say that the zone has no such machine to give. Any other is a fault of the call.
_SHORTAGES = ("Insufficient", "Unfulfillable", "SpotMaxPriceTooLow")


class ZoneLauncher:
    def __init__(self, aws: Aws, before_write: Callable[[], None]) -> None:
        self._aws, self._before_write = aws, before_write
        self._refused: Recent[bool] = Recent(_TRY_AGAIN_AFTER)

    def serves(self, asg: AutoScalingGroup) -> bool:
        """Whether it can launch into a given zone.

        With AZRebalance on, AWS would undo that by ending nodes undrained.
        """
        return (
            len(asg.zones) > 1
            and asg.suspends("AZRebalance")
            and not asg.suspends("Launch")
            and bool(asg.record.get("LaunchTemplate") or asg.mixed)
            and not _mixes_capacity_types(asg)
            and not self._refused.get(asg.name)
        )

    def launch(self, asg: AutoScalingGroup, zone: str, count: int) -> list[str]:
        try:
            answer = self._send(asg, zone, count)
            ids = [each for batch in answer.get("Instances", ()) for each in batch.get("InstanceIds", ())]
            codes = [str(each.get("ErrorCode")) for each in answer.get("Errors", ())]
            if not ids and not any(word in code for code in codes for word in _SHORTAGES):
                raise ProviderError(f"AWS launched nothing: {', '.join(codes) or 'it gave no reason'}")
        except NotNow:
            raise
        except ProviderError as error:
            self._refused.put(asg.name, True)
            raise CannotLaunch(str(error)) from error
        return [Instance(each, zone, "Pending").provider_id for each in ids]

    def _send(self, asg: AutoScalingGroup, zone: str, count: int) -> Record:
        if not self._aws.has_operation("launch_instances"):
            raise ProviderError("this version of boto3 lacks LaunchInstances")
        request: Record = {
            "AutoScalingGroupName": asg.name,
            "AvailabilityZones": [zone],
            "RequestedCapacity": count,
            # The other strategy would go on to launch in any zone.
            "RetryStrategy": "none",
            "ClientToken": uuid.uuid4().hex,
        }
        try:
            return self._aws.write(self._before_write, "launch_instances", **request)
        except OutcomeUnknown as error:
            unanswered = _timed_out(error)
        # With the same token, AWS launches nothing twice, and says what the first call did.
        try:
            return self._aws.write(self._before_write, "launch_instances", **request)
        except (OutcomeUnknown, ProviderError) as error:
            if unanswered or _timed_out(error) or isinstance(error, NotNow) or _is_in_progress(error):
                self._refused.put(asg.name, True)
                raise OutcomeUnknown(str(error)) from error
            # The call is synchronous, so a server that has failed it twice is done with it. Whatever it did launch is
            # counted in the absolute size that is written next.
            raise ProviderError(str(error)) from error


def _timed_out(error: Exception) -> bool:
    return isinstance(error.__cause__, exceptions.ReadTimeoutError)


def _is_in_progress(error: Exception) -> bool:
    cause = error.__cause__
    return isinstance(cause, exceptions.ClientError) and "InProgress" in cause.response.get("Error", {}).get("Code", "")


def _mixes_capacity_types(asg: AutoScalingGroup) -> bool:
    shares = asg.mixed.get("InstancesDistribution", {})
    on_demand = shares.get("OnDemandPercentageAboveBaseCapacity", 100)
    return bool(on_demand < 100 and (on_demand or shares.get("OnDemandBaseCapacity")))
