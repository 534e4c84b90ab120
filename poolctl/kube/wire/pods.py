"""Pods. This is the hot path: whatever replicas have in common is converted once, and then shared."""

from functools import lru_cache
from sys import intern
from typing import TYPE_CHECKING, Literal

import msgspec

from poolctl.kube.wire.common import (
    CACHE_SIZE,
    YES,
    Condition,
    Meta,
    Object,
    OwnerReference,
    Wire,
    controller_of,
    parse_labels,
    shared,
    to_time,
)
from poolctl.kube.wire.devices import ClaimReference, ClaimReferences, to_pod_claims
from poolctl.kube.wire.pod_spec import WireSpec, take_claims, to_spec
from poolctl.kube.wire.requests import Container, ContainerStatus, PodSize
from poolctl.model import keys
from poolctl.model.devices import PodClaim
from poolctl.model.frozen import NO_LABELS, Labels
from poolctl.model.pod import DEFAULT_GRACE_PERIOD, Owner, Pod, PodSpec, runs_per_node
from poolctl.model.resources import Resources

_ANNOTATIONS = sorted(keys.POD_ANNOTATIONS)

# A struct rather than a dict, so that the other annotations, which can be large, are skipped unread.
if TYPE_CHECKING:
    PodAnnotations = msgspec.Struct
else:
    PodAnnotations = msgspec.defstruct(
        "PodAnnotations",
        [(f"key{index}", str | None, msgspec.field(default=None, name=key)) for index, key in enumerate(_ANNOTATIONS)],
        frozen=True,
        gc=False,
    )


class PodMeta(Meta):
    annotations: PodAnnotations | None = None


class PodStatus(Wire):
    phase: Literal["", "Pending", "Running", "Succeeded", "Failed", "Unknown"] | None = None
    nominated_node_name: str | None = None
    qos_class: str | None = None
    start_time: str | None = None
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    resource_claim_statuses: ClaimReferences = None
    extended_resource_claim_status: ClaimReference | None = None


class WirePod(Object, kw_only=True):
    metadata: PodMeta
    spec: WireSpec
    status: PodStatus | None = None


_NO_STATUS = PodStatus()
_Statuses = list[ContainerStatus] | None

# Caches are keyed on the needed fields, encoded again: the cheapest hashable form of them.
_encode = msgspec.json.encode
_decode_spec = msgspec.json.Decoder(WireSpec).decode
_decode_statuses = msgspec.json.Decoder(tuple[_Statuses, _Statuses]).decode


@lru_cache(maxsize=CACHE_SIZE)
def _spec(encoded: bytes, qos: str | None) -> PodSpec:
    return shared(to_spec(_decode_spec(encoded), "spec", qos))


def _is_as_asked(container: Container, status: ContainerStatus) -> bool:
    asked = container.resources and container.resources.requests
    reported = status.name, status.resources, status.allocated_resources or asked
    return reported == (container.name, container.resources, asked)


@lru_cache(maxsize=CACHE_SIZE)
def _resized(encoded_spec: bytes, encoded_statuses: bytes, infeasible: bool) -> Resources | None:
    main, init = _decode_statuses(encoded_statuses)
    spec = _decode_spec(encoded_spec)
    if not init and len(main or ()) == len(spec.containers) and all(map(_is_as_asked, spec.containers, main or ())):
        return None
    size = PodSize(spec, "spec")
    held = size.held({"status.containerStatuses": main, "status.initContainerStatuses": init}, infeasible=infeasible)
    return None if held == size.requests() else held


# An API server writes equal labels as equal text, so this alone lets replicas share them.
_labels = lru_cache(maxsize=CACHE_SIZE)(parse_labels)


@lru_cache(maxsize=CACHE_SIZE)
def to_annotations(annotations: PodAnnotations) -> Labels:
    values = zip(_ANNOTATIONS, msgspec.structs.astuple(annotations), strict=True)
    return Labels((key, value) for key, value in values if value is not None) or NO_LABELS


@lru_cache(maxsize=CACHE_SIZE)
def _owner(references: tuple[OwnerReference, ...]) -> Owner | None:
    owner = controller_of(references)
    return None if owner is None else Owner(owner.kind or "", owner.name or "", owner.uid or "")


def _unpin(spec: WireSpec) -> None:
    """Drop the affinity that ties a daemon's pod to one node. Once bound, it only stops pods sharing a spec."""
    nodes = spec.affinity.node_affinity if spec.affinity else None
    if nodes and nodes.required and all(term.match_fields for term in nodes.required.node_selector_terms or ()):
        nodes.required = None


def to_pod(wire: WirePod) -> Pod:
    meta, spec, status = wire.metadata, wire.spec, wire.status or _NO_STATUS
    owner = _owner(meta.owner_references) if meta.owner_references else None
    node_name, spec.node_name = spec.node_name, None
    grace, spec.termination_grace_period_seconds = spec.termination_grace_period_seconds, None
    annotations = to_annotations(meta.annotations) if meta.annotations else NO_LABELS
    if spec.affinity and node_name and runs_per_node(owner, annotations):
        _unpin(spec)
    claims, ephemeral_claims = take_claims(spec, meta.name) if spec.volumes else ((), ())
    device_claims: tuple[PodClaim, ...] = ()
    if spec.resource_claims or status.extended_resource_claim_status:
        made = status.resource_claim_statuses, status.extended_resource_claim_status
        device_claims = to_pod_claims(spec.resource_claims, *made)
        spec.resource_claims = spec.resource_claims and [ClaimReference()]  # their names may differ between replicas
    encoded = _encode(spec)

    # Only a manifest that was written by hand lacks these, and its pod must not slip past a disruption budget.
    phase = status.phase or ("Running" if node_name else "Pending")
    ready, infeasible = phase == "Running" and not status.conditions, False
    unschedulable, disruption = False, ""
    for condition in status.conditions or ():
        if condition.type == "Ready":
            ready = condition.status in YES
        elif condition.type == "PodResizePending":
            infeasible = condition.reason == "Infeasible"
        elif not node_name and condition.type == "PodScheduled":
            unschedulable = condition.status not in YES and condition.reason == "Unschedulable"
        elif condition.type == "DisruptionTarget" and condition.status in YES:
            disruption = condition.reason or ""
    resized = None
    if node_name and (status.container_statuses or status.init_container_statuses):
        resized = _resized(encoded, _encode((status.container_statuses, status.init_container_statuses)), infeasible)

    return Pod(
        namespace=intern(meta.namespace or "default"),
        name=meta.name,
        spec=_spec(encoded, status.qos_class),
        uid=meta.uid or "",
        created=to_time(meta.creation_timestamp),
        labels=_labels(bytes(meta.labels)),
        annotations=annotations,
        owner=owner,
        node_name=intern(node_name) if node_name else "",
        nominated_node=status.nominated_node_name or "",
        phase=phase,
        ready=ready,
        deleting=bool(meta.deletion_timestamp),
        claims=claims,
        ephemeral_claims=ephemeral_claims,
        resized=resized,
        started=to_time(status.start_time, "status.startTime")
        if status.start_time and keys.DO_NOT_DISRUPT in annotations
        else None,
        grace_ends=to_time(meta.deletion_timestamp, "metadata.deletionTimestamp") if meta.deletion_timestamp else None,
        unschedulable=unschedulable,
        disruption=disruption,
        device_claims=device_claims,
        grace_period=DEFAULT_GRACE_PERIOD if grace is None else min(max(grace, 0), 2**31),
    )
