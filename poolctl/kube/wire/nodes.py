"""Nodes."""

from collections.abc import Iterable, Iterator, Mapping

from poolctl.kube.wire.common import (
    NO,
    YES,
    AnnotatedMeta,
    Flag,
    Object,
    Quantities,
    TimedCondition,
    Wire,
    labels_of,
    shared,
    to_labels,
    to_resources,
    to_time,
)
from poolctl.kube.wire.placement import Effect
from poolctl.kube.wire.scheduled_events import CONDITIONS, scheduled_event
from poolctl.model import keys
from poolctl.model.faults import FAULTS
from poolctl.model.node import Node
from poolctl.model.notices import Notice, gravest
from poolctl.model.taints import Taint

_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")


class WireTaint(Wire):
    key: str
    effect: Effect
    value: str | None = None


class NodeSpec(Wire):
    taints: list[WireTaint] | None = None
    unschedulable: Flag = None
    providerID: str | None = None


class NodeStatus(Wire):
    allocatable: Quantities = None
    capacity: Quantities = None
    conditions: list[TimedCondition] | None = None
    declared_features: tuple[str, ...] | None = None


class WireNode(Object, kw_only=True):
    metadata: AnnotatedMeta
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


def to_node(wire: WireNode) -> Node:
    meta, spec, status = wire.metadata, wire.spec or NodeSpec(), wire.status or NodeStatus()
    conditions = {condition.type: condition for condition in status.conditions or ()}
    ready = conditions.get("Ready") or TimedCondition()
    changed = ready.last_transition_time
    allocatable = to_resources(status.allocatable, "status.allocatable")
    annotations = (meta.annotations or {}).items()
    return Node(
        name=meta.name,
        allocatable=shared(allocatable or to_resources(status.capacity, "status.capacity")),
        labels=labels_of(meta),
        annotations=to_labels(
            {key: text for key, text in annotations if key.startswith(keys.NODE_ANNOTATION_PREFIXES)}
        ),
        taints=shared(tuple(Taint(taint.key, taint.value or "", taint.effect) for taint in spec.taints or ())),
        unschedulable=spec.unschedulable in YES,
        uid=meta.uid or "",
        provider_id=spec.providerID or "",
        created=to_time(meta.creation_timestamp),
        deleting=bool(meta.deletion_timestamp),
        ready=ready.status in YES,
        ready_changed=to_time(changed, "status.conditions[Ready].lastTransitionTime") if changed else None,
        pressures=tuple(name for name in _PRESSURES if name in conditions and conditions[name].status in YES),
        faults=tuple(_faults(conditions)) if not FAULTS.keys().isdisjoint(conditions) else (),
        notice=None if CONDITIONS.isdisjoint(conditions) else gravest(*_notices(conditions.values())),
        features=shared(tuple(sorted(status.declared_features or ()))),
    )


def _faults(conditions: Mapping[str | None, TimedCondition]) -> Iterator[tuple[str, float]]:
    """A status of Unknown reports nothing, and without a time nobody can tell how long it has lasted."""
    for name, fault in FAULTS.items():
        found = conditions.get(name)
        if found and found.last_transition_time and found.status in (YES if fault.when else NO):
            yield name, to_time(found.last_transition_time, f"status.conditions[{name}].lastTransitionTime")


def _notices(conditions: Iterable[TimedCondition]) -> Iterator[Notice | None]:
    for found in conditions:
        if (name := found.type or "") in CONDITIONS and found.status in YES:
            since = to_time(found.last_transition_time, f"status.conditions[{name}].lastTransitionTime")
            yield scheduled_event(name, found.reason or "", found.message or "", since)
