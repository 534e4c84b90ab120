"""Launching by instant fleets, so that a launch which is asked for again launches nothing more.

A launch takes up to three calls: for the planned offering, then for its fallbacks of each capacity type. The planned
one goes alone, because among spot offerings EC2 treats an order of preference only as a hint. Each call's client token
follows from the launch's, which the actuator has stored, and its instances are tagged with it. So a repeat finds them
by that tag, or else gets the first answer again from EC2.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from poolctl.model.offerings import OfferingKey
from poolctl.providers.aws.api import Aws, Record, error_code
from poolctl.providers.base import LISTING_LAG, Launch, Launched, NotNow, OutcomeUnknown, ProviderError
from poolctl.providers.ec2.catalogue import InstanceType
from poolctl.providers.ec2.instances import REVISION_TAG, TOKEN_TAG, Instance, Instances, tag_list
from poolctl.providers.ec2.setup import OwnTemplate, Setup
from poolctl.providers.ec2.shortages import SHORTAGES, Shortages
from poolctl.providers.recent import Recent

_NO_TEMPLATE = {"InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound"}


@dataclass(frozen=True)
class Source:
    """What one group's launches are made from."""

    group: str
    setup: Setup
    types: Mapping[str, InstanceType]
    tags: dict[str, str]


class Fleets:
    def __init__(self, aws: Aws, instances: Instances, shortages: Shortages, before_write: Callable[[], None]) -> None:
        self._aws, self._instances, self._shortages, self._before_write = aws, instances, shortages, before_write
        self._creating = threading.Lock()
        self._created: set[str] = set()
        # By token. Another subnet may be the emptiest by the time of a repeat, and EC2 refuses a request that differs.
        self._subnets: Recent[dict[str, str]] = Recent(LISTING_LAG)
        self._remembering = threading.Lock()

    def launch(self, source: Source, launch: Launch, *, again: bool) -> Launched:
        result, faults = Launched(), []
        planned, *fallbacks = launch.offerings
        kinds = dict.fromkeys(each.capacity_type for each in fallbacks)
        calls = [[planned], *([each for each in fallbacks if each.capacity_type == kind] for kind in kinds)]
        try:
            for number, offerings in enumerate(calls):
                if (count := launch.machines - len(result.machines)) > 0:
                    token = f"{launch.token}-{number}"
                    found = self._instances.launched_by(token) if again else []
                    if len(found) < count and (request := self._request(source, token, offerings, count, again)):
                        found, said = self._call(source, request, result)
                        faults += said
                    result.machines |= {each.provider_id: each.offering for each in found}
        except ProviderError as error:
            if again:
                raise OutcomeUnknown(f"it is not known what the first call launched: {error}") from error
            result.error = error
        codes = {code for code, _ in faults}
        if codes and not (result.machines or result.error or codes & SHORTAGES):
            # A template that was just made may not be known yet.
            kind = NotNow if codes <= _NO_TEMPLATE else ProviderError
            result.error = kind(f"EC2 launched nothing: {': '.join(faults[0])}"[:500])
        return result

    def _call(self, source: Source, request: Record, into: Launched) -> tuple[list[Instance], list[tuple[str, str]]]:
        """Returns what it launched, and the codes and messages of its errors."""
        token, kind = request["ClientToken"], request["TargetCapacitySpecification"]["DefaultTargetCapacityType"]
        template, first = source.setup.templates[kind], request["LaunchTemplateConfigs"][0]["Overrides"][0]
        self._create(template, source.tags)
        answer = self._send(request)
        zones = {each.id: each.zone for each in source.setup.subnets}
        launched = []
        for batch in answer.get("Instances", ()):
            override = batch.get("LaunchTemplateAndOverrides", {}).get("Overrides", {})
            subnet = batch.get("SubnetId") or override.get("SubnetId") or first["SubnetId"]
            zone = zones.get(subnet) or batch.get("AvailabilityZone") or override["AvailabilityZone"]
            offering = OfferingKey(batch.get("InstanceType") or override["InstanceType"], zone, kind)
            for each in batch.get("InstanceIds", ()):
                launched.append(Instance(each, source.group, offering, time.time(), token, self._instances.owner))
                self._instances.note(launched[-1])
        errors = answer.get("Errors", [])
        if not launched and not errors:
            raise OutcomeUnknown("EC2's answer had neither instances nor errors")
        for error in errors:
            if (code := error.get("ErrorCode", "")) in _NO_TEMPLATE:
                self._created.discard(template.name)
                continue
            for machine_type, subnet in _overrides_of(error, request):
                offering = OfferingKey(machine_type, zones.get(subnet, ""), kind)
                if cause := self._shortages.learn(code, offering, subnet, source.types):
                    into.refused[offering] = cause
        return launched, [(each.get("ErrorCode", ""), each.get("ErrorMessage", "")) for each in errors]

    def _send(self, request: Record) -> Record:
        try:
            return self._aws.write(self._before_write, "create_fleet", service="ec2", **request)
        except (ProviderError, OutcomeUnknown) as error:
            code = error_code(error)
            if code in SHORTAGES or code in _NO_TEMPLATE:
                return {"Errors": [{"ErrorCode": code}]}
            if code.startswith("Idempotent"):
                raise OutcomeUnknown(
                    "EC2 has had this launch already, but does not list all that it started"
                ) from error
            raise

    def _request(
        self, source: Source, token: str, offerings: Sequence[OfferingKey], count: int, again: bool
    ) -> Record | None:
        """None if none of their zones has room."""
        # The first call may have been made while a subnet still had room.
        subnets = {each.zone: each.id for each in source.setup.subnets} if again else {}
        subnets |= self._shortages.best_subnets(source.setup.subnets)
        with self._remembering:
            subnets, kind = self._subnets.fetch(token, subnets.copy), offerings[0].capacity_type
        overrides = [
            {"InstanceType": each.machine_type, "SubnetId": subnets[each.zone], "Priority": float(rank)}
            for rank, each in enumerate(offerings)
            if each.zone in subnets
        ]
        if not overrides:
            return None
        template = {"LaunchTemplateName": source.setup.templates[kind].name, "Version": "1"}
        tags = tag_list(source.tags | {TOKEN_TAG: token, REVISION_TAG: source.setup.revision})
        return {
            "Type": "instant",
            "ClientToken": token,
            "LaunchTemplateConfigs": [{"LaunchTemplateSpecification": template, "Overrides": overrides}],
            "TargetCapacitySpecification": {"TotalTargetCapacity": count, "DefaultTargetCapacityType": kind},
            "TagSpecifications": [{"ResourceType": each, "Tags": tags} for each in ("fleet", "instance", "volume")],
            **(
                {"SpotOptions": {"AllocationStrategy": "capacity-optimized-prioritized"}}
                if kind == "spot"
                else {"OnDemandOptions": {"AllocationStrategy": "prioritized"}}
            ),
        }

    def _create(self, template: OwnTemplate, tags: dict[str, str]) -> None:
        with self._creating:
            if template.name in self._created:
                return
            try:
                self._aws.write(
                    self._before_write,
                    "create_launch_template",
                    service="ec2",
                    LaunchTemplateName=template.name,
                    LaunchTemplateData=template.data,
                    TagSpecifications=[{"ResourceType": "launch-template", "Tags": tag_list(tags)}],
                )
            except OutcomeUnknown as error:
                raise NotNow(str(error)) from error
            except ProviderError as error:
                if "AlreadyExists" not in error_code(error):
                    raise
            self._created.add(template.name)

    def delete_template(self, name: str) -> None:
        with self._creating:
            self._created.discard(name)
            self._aws.write(self._before_write, "delete_launch_template", service="ec2", LaunchTemplateName=name)


def _overrides_of(error: Record, request: Record) -> Iterator[tuple[str, str]]:
    """The machine types and subnets that an error is about: all that were asked for, unless it names one."""
    named = error.get("LaunchTemplateAndOverrides", {}).get("Overrides", {})
    for each in request["LaunchTemplateConfigs"][0]["Overrides"]:
        if all(named.get(key, each[key]) == each[key] for key in ("InstanceType", "SubnetId")):
            yield each["InstanceType"], each["SubnetId"]
