"""PodGroups, of Coscheduling and of Volcano, and ProvisioningRequests."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from poolctl.kube.wire.common import (
    YES,
    Int32,
    Object,
    Quantities,
    Reference,
    TimedCondition,
    Wire,
    condition_document,
    namespace_of,
    to_resources,
    to_time,
)
from poolctl.model.gangs import Condition, PodGroup, PodSet, ProvisioningRequest
from poolctl.model.resources import PODS

# Volcano adds these up as a ResourceQuota would, beside the plain names.
_OF_A_QUOTA = ("requests.", "limits.", "count/")


class PodGroupSpec(Wire):
    min_member: Int32 | None = None


class WirePodGroup(Object, kw_only=True):
    spec: PodGroupSpec | None = None


class VolcanoSpec(PodGroupSpec):
    min_resources: Quantities = None
    queue: str | None = None
    priority_class_name: str | None = None


class VolcanoStatus(Wire):
    phase: str | None = None


class WireVolcanoGroup(Object, kw_only=True):
    spec: VolcanoSpec | None = None
    status: VolcanoStatus | None = None


def to_pod_group(wire: WirePodGroup | WireVolcanoGroup) -> PodGroup:
    meta, least = wire.metadata, wire.spec.min_member if wire.spec else 0
    return PodGroup(namespace_of(meta), meta.name, to_time(meta.creation_timestamp), max(least or 0, 0))


def to_volcano_group(wire: WireVolcanoGroup) -> PodGroup:
    spec = wire.spec or VolcanoSpec()
    amounts = (spec.min_resources or {}).items()
    plain = {name: amount for name, amount in amounts if name != PODS and not name.startswith(_OF_A_QUOTA)}
    try:
        resources = to_resources(plain, "spec.minResources")
    except ValueError:
        # Any team may write one, and its pods still say what it needs.
        resources = to_resources(None, "")
    return replace(
        to_pod_group(wire),
        min_resources=resources,
        phase=(wire.status.phase if wire.status else "") or "",
        queue=spec.queue or "default",
        priority_class=spec.priority_class_name or "",
    )


class WirePodSet(Wire):
    pod_template_ref: Reference
    count: Int32


class RequestSpec(Wire):
    provisioning_class_name: str
    pod_sets: list[WirePodSet]
    parameters: dict[str, str | bool | int | float | None] | None = None


class RequestCondition(TimedCondition, kw_only=True):
    type: str
    status: bool | str


class RequestStatus(Wire):
    conditions: list[RequestCondition] | None = None


class WireRequest(Object, kw_only=True):
    spec: RequestSpec
    status: RequestStatus | None = None


def to_request(wire: WireRequest) -> ProvisioningRequest:
    meta, spec, parameters = wire.metadata, wire.spec, wire.spec.parameters or {}
    return ProvisioningRequest(
        namespace_of(meta),
        meta.name,
        uid=meta.uid or "",
        version=str(meta.resource_version or ""),
        created=to_time(meta.creation_timestamp),
        deleting=bool(meta.deletion_timestamp),
        class_name=spec.provisioning_class_name,
        pod_sets=tuple(PodSet(each.pod_template_ref.name, each.count) for each in spec.pod_sets),
        no_retry=parameters.get("noRetry") in ("true", True),
        processor=str(parameters.get("processorInstance") or ""),
        conditions=_conditions(wire.status),
    )


def malformed_request(wire: Object, problem: str) -> ProvisioningRequest:
    return ProvisioningRequest(namespace_of(wire.metadata), wire.metadata.name, problem=problem)


def with_status(request: ProvisioningRequest, status: Mapping[str, Any]) -> ProvisioningRequest:
    return replace(request, conditions=_conditions(msgspec.convert(status, RequestStatus)))


def status_document(conditions: Iterable[Condition]) -> dict[str, Any]:
    """The inverse of `with_status`."""
    return {
        "conditions": [
            condition_document(each.type, each.status, each.reason, each.message, each.since) for each in conditions
        ]
    }


def _conditions(status: RequestStatus | None) -> tuple[Condition, ...]:
    return tuple(
        Condition(
            each.type,
            "True" if each.status in YES else str(each.status),
            each.reason or "",
            each.message or "",
            to_time(each.last_transition_time, "status.conditions.lastTransitionTime"),
        )
        for each in (status.conditions if status else None) or ()
    )
