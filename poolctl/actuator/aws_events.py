"""The EventBridge events that give notice of an EC2 machine. Nothing here does I/O."""

from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct

from poolctl.model import notices
from poolctl.model.notices import Notice
from poolctl.model.times import parse_http_time, parse_time

# SQS takes 1 MiB. AWS Health, whose events are the largest, splits them at 256 KiB.
MAX_BYTES = 2**20
_WARNINGS = {
    "EC2 Spot Instance Interruption Warning": notices.SPOT,
    "EC2 Capacity Reservation Instance Interruption Warning": notices.RESERVATION,
    "EC2 Instance Rebalance Recommendation": notices.REBALANCE,
}
_STATE_CHANGE = "EC2 Instance State-change Notification"
_STATES = {
    "stopping": notices.STOP,
    "stopped": notices.STOP,
    "shutting-down": notices.TERMINATION,
    "terminated": notices.TERMINATION,
}


class Malformed(ValueError):
    """No reader of the queue could use it."""


class Event(NamedTuple):
    instances: tuple[str, ...] = ()
    notice: Notice | None = None  # None if it calls for nothing


class _Entity(Struct, rename="camel"):
    entity_value: str = ""


class _Detail(Struct, rename="camel"):
    instance_id: str = msgspec.field(default="", name="instance-id")
    instance_action: str = msgspec.field(default="", name="instance-action")
    state: str = ""
    service: str = ""
    event_type_category: str = ""
    status_code: str = ""
    start_time: str = ""
    affected_entities: tuple[_Entity, ...] = ()


class _Envelope(Struct, rename="kebab"):
    source: str
    detail_type: str
    time: str = ""
    detail: msgspec.Raw = msgspec.Raw(b"{}")


def read_event(body: str, sent: float, now: float) -> Event | None:
    """None for a kind of event that poolctl does not know, and that another reader may."""
    if len(body) > MAX_BYTES:
        raise Malformed(f"it is longer than the limit of {MAX_BYTES:,} characters")
    try:
        envelope = msgspec.json.decode(body, type=_Envelope)
        kind = envelope.detail_type
        of_ec2 = envelope.source == "aws.ec2" and kind in (*_WARNINGS, _STATE_CHANGE)
        if not of_ec2 and (envelope.source, kind) != ("aws.health", "AWS Health Event"):
            return None
        detail = msgspec.json.decode(envelope.detail, type=_Detail)
    except (ValueError, RecursionError) as error:
        raise Malformed(str(error)[:200]) from error
    at = min(_time(envelope.time) or sent, now)
    return _ec2_event(kind, detail, at) if of_ec2 else _health_event(detail, at)


def _ec2_event(kind: str, detail: _Detail, at: float) -> Event:
    if not detail.instance_id:
        raise Malformed("it names no instance")
    if kind in _WARNINGS:
        # A spot machine that is stopped or hibernated keeps its disks, and may be started again.
        stops = detail.instance_action in ("stop", "hibernate")
        lead = notices.MEANINGS[_WARNINGS[kind]].lead
        deadline = None if lead is None else at + lead
        return Event((detail.instance_id,), Notice(notices.STOP if stops else _WARNINGS[kind], at, deadline, True))
    if detail.state not in _STATES:
        return Event()
    return Event((detail.instance_id,), Notice(_STATES[detail.state], at, at, True))


def _health_event(detail: _Detail, at: float) -> Event:
    if (detail.service, detail.event_type_category) != ("EC2", "scheduledChange") or detail.status_code == "closed":
        return Event()
    instances = tuple(each.entity_value for each in detail.affected_entities)
    start = _time(detail.start_time)
    return Event(instances, Notice.given(notices.MAINTENANCE, at, start and max(start, at), from_queue=True))


def _time(text: str) -> float | None:
    with suppress(ValueError):
        return parse_time(text)
    return parse_http_time(text)
