"""CapacityGroups and CapacityBuffers. Teams write them, so a faulty one is a value like any other."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from poolctl.config.team_spec import spec_text
from poolctl.kube.wire.common import (
    YES,
    Meta,
    Object,
    Quantities,
    Reference,
    Strings,
    TimedCondition,
    Wire,
    condition_document,
    namespace_of,
    to_labels,
    to_resources,
    to_time,
)
from poolctl.model.reservations import CapacityBuffer, ReservationStatus, TeamReservation

_READY = "Ready"
_ACTIVE = "buffer.x-k8s.io/active-capacity"
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class VersionedMeta(Meta):
    generation: int | None = None


class WireCapacityGroup(Object, kw_only=True):
    metadata: VersionedMeta
    spec: Any = None
    status: Any = None


class CapacityGroupStatus(Wire):
    observed_generation: int = 0
    controller: str = ""
    accepted_spec: str = ""
    conditions: tuple[TimedCondition, ...] = ()
    reserved: int = 0
    used: int = 0
    lent: int = 0
    missing: int = 0
    used_resources: Strings = None
    idle_cost_per_hour: float | None = None


def to_team_reservation(wire: WireCapacityGroup) -> TeamReservation:
    meta, version = wire.metadata, str(wire.metadata.resource_version)[:18]
    found = TeamReservation(
        namespace_of(meta),
        meta.name,
        meta.uid or "",
        to_time(meta.creation_timestamp),
        int(version) if version.isascii() and version.isdigit() else 0,
        meta.generation or 0,
        deleting=bool(meta.deletion_timestamp),
    )
    with suppress(ValueError):  # a status that cannot be read is written afresh
        found = with_status(found, wire.status or {})
    try:
        return replace(found, spec=spec_text(wire.spec))
    except ValueError as error:
        return replace(found, problem=str(error))


def malformed_team_reservation(head: Object, problem: str) -> TeamReservation:
    return TeamReservation(namespace_of(head.metadata), head.metadata.name, head.metadata.uid or "", problem=problem)


def with_status(reservation: TeamReservation, document: Mapping[str, Any]) -> TeamReservation:
    wire = msgspec.convert(document, CapacityGroupStatus, strict=False)
    ready = next((each for each in wire.conditions if each.type == _READY), TimedCondition())
    status = ReservationStatus(
        observed_generation=wire.observed_generation,
        controller=wire.controller,
        accepted=wire.accepted_spec,
        ready=ready.status in YES,
        reason=ready.reason or "",
        message=ready.message or "",
        since=to_time(ready.last_transition_time),
        reserved=wire.reserved,
        used=wire.used,
        lent=wire.lent,
        missing=wire.missing,
        used_resources=to_labels(wire.used_resources),
        idle_cost_per_hour=wire.idle_cost_per_hour,
    )
    return replace(reservation, status=status, revision=0 if status.accepted else reservation.revision)


def status_document(status: ReservationStatus) -> dict[str, Any]:
    """The inverse of `with_status`."""
    condition = condition_document(_READY, str(status.ready), status.reason, status.message, status.since)
    document = {
        "observedGeneration": status.observed_generation,
        "controller": status.controller,
        "acceptedSpec": status.accepted or None,
        "conditions": [condition | {"observedGeneration": status.observed_generation}],
        "reserved": status.reserved,
        "used": status.used,
        "lent": status.lent,
        "missing": status.missing,
        "usedResources": dict(status.used_resources) or None,
        "idleCostPerHour": status.idle_cost_per_hour,
    }
    return {key: value for key, value in document.items() if value is not None}


class BufferSpec(Wire):
    provisioning_strategy: str | None = None
    pod_template_ref: Reference | None = None
    scalable_ref: Reference | None = None
    replicas: _Count | None = None
    percentage: _Count | None = None
    limits: Quantities = None


class BufferStatus(Wire):
    pod_template_ref: Reference | None = None


class WireCapacityBuffer(Object, kw_only=True):
    spec: BufferSpec
    status: BufferStatus | None = None


def to_capacity_buffer(wire: WireCapacityBuffer) -> CapacityBuffer:
    meta, spec = wire.metadata, wire.spec
    if bool(spec.pod_template_ref) == bool(spec.scalable_ref):
        raise ValueError("spec: needs either podTemplateRef or scalableRef")
    # For a scalableRef, Cluster Autoscaler leaves behind the template that it last made of the workload.
    template = spec.pod_template_ref or (wire.status or BufferStatus()).pod_template_ref
    workload = spec.scalable_ref or Reference("")
    return CapacityBuffer(
        namespace_of(meta),
        meta.name,
        template.name if template else "",
        workload.kind,
        workload.name,
        spec.replicas,
        spec.percentage,
        to_resources(spec.limits, "spec.limits"),
        active=spec.provisioning_strategy in (None, _ACTIVE) and not meta.deletion_timestamp,
    )


def malformed_capacity_buffer(head: Object, problem: str) -> CapacityBuffer:
    return CapacityBuffer(namespace_of(head.metadata), head.metadata.name, problem=problem)
