"""How each gang stands in a plan, and the conditions that its ProvisioningRequest should have."""

from collections.abc import Iterator

from poolctl.model import keys
from poolctl.model.gangs import (
    ACCEPTED,
    BOOKING_EXPIRED,
    CHECK_CAPACITY,
    FAILED,
    PROVISIONED,
    Condition,
    ProvisioningRequest,
)
from poolctl.model.times import format_time
from poolctl.planner.cycle import Cycle
from poolctl.planner.placement.waiting_gangs import WaitingGang
from poolctl.planner.result import GangNote, GangReport, GangState
from poolctl.planner.state.gangs import Asks, Gang
from poolctl.planner.state.provisioning_requests import booked_until


def gang_reports(cycle: Cycle) -> tuple[list[GangReport], dict[str, GangNote]]:
    """Requests that are over, and have no pods left, are not reported."""
    reports, notes = [], {}
    waiting_gangs = {each.gang: each for each in cycle.waiting.gangs}
    bought = {each.row: each.group.name for each in cycle.sizes.bought}
    for gang in cycle.planning.gangs.all:
        waiting = waiting_gangs.get(gang)
        if (gang.request and not gang.request.is_served) or not (
            waiting or gang.ending or gang.refusal or gang.members.bound
        ):
            continue
        state, reason, message = _standing(gang, waiting, cycle.planning.now)
        new = sorted(bought.keys() & waiting.rows) if waiting else []
        report = GangReport(
            kind=gang.name.kind,
            api_group=gang.name.api_group,
            name=f"{gang.name.namespace}/{gang.name.name}",
            state=state,
            reason=reason,
            message=message,
            size=gang.size,
            running=len(gang.members.bound),
            new_nodes=[cycle.planning.trial.nodes[row].name for row in new],
        )
        reports.append(report)
        notes[gang.name.stored] = GangNote(
            report=report,
            created=gang.created,
            groups={bought[row] for row in new},
            classes={each.pod_class.fingerprint for each in waiting.demands} if waiting else set(),
            guessed=bool(gang.queue),
            request=gang.request,
            conditions=list(_conditions(gang, gang.request, report)) if gang.request else [],
        )
    return reports, notes


def gang_warnings(cycle: Cycle) -> Iterator[str]:
    yield from cycle.planning.gangs.warnings
    state, pods = cycle.planning.state, [each.pods[0] for each in cycle.waiting.buyers]
    in_group = any(pod.setting(keys.POD_GROUP, keys.VOLCANO_GROUP) for pod in pods)
    consuming = any(pod.setting(*keys.CONSUMES_REQUEST) for pod in pods)
    for unseen, kind, value in (
        (in_group and not (state.pod_groups or state.volcano_groups), "PodGroup", "podGroups"),
        (consuming and not state.provisioning_requests, "ProvisioningRequest", "provisioningRequests"),
    ):
        if unseen:
            yield (
                f"Waiting pods name a {kind}, but poolctl sees none, so it plans them one by one. "
                f"Add that kind to the dump, or set the chart's {value} value."
            )


def _standing(gang: Gang, waiting: WaitingGang | None, now: float) -> tuple[GangState, str, str]:
    if waiting and gang.request and gang.asks is Asks.BOOKING:
        until = format_time(booked_until(gang.request, now))
        return "Booked", "", f"room for {len(waiting.rows)} of its {gang.needed} pods is kept until {until}"
    if refusal := gang.refusal or (waiting.refusal if waiting and not waiting.is_whole else None):
        return "Failed" if refusal.reason == "RequestFailed" else "Waiting", refusal.reason, refusal.message
    if waiting is None:
        if gang.members.bound:
            return "Running", "", f"{len(gang.members.bound)} of its pods run"
        return "Ended", "", gang.ending.message if gang.ending else ""
    if waiting.is_ready:
        return "Ready", "", f"Ready nodes have room for its {gang.needed} pods"
    message = f"Ready nodes have room for {waiting.on_ready_nodes} of its {gang.needed} pods; the rest need new nodes"
    return "Provisioning", "", message


def _conditions(gang: Gang, request: ProvisioningRequest, report: GangReport) -> Iterator[Condition]:
    """The reasons are Cluster Autoscaler's, where it has one. What is True is never taken back."""
    if request.holding(FAILED) or request.holding(BOOKING_EXPIRED):
        return
    if not request.holding(ACCEPTED):
        yield Condition(ACCEPTED, "True", "Accepted", "poolctl has accepted it")
    if gang.ending:
        yield gang.ending
    elif request.holding(PROVISIONED):
        return
    elif report.state == "Ready":
        reason = "CapacityIsProvisioned" if gang.attempt else "CapacityIsFound"
        yield Condition(PROVISIONED, "True", reason, report.message)
    elif report.state == "Provisioning":
        yield Condition(PROVISIONED, "False", "CapacityIsProvisioning", report.message)
    elif request.no_retry and request.class_name == CHECK_CAPACITY and report.reason == "GangDoesNotFit":
        yield Condition(FAILED, "True", "CapacityIsNotFound", report.message)
    else:
        yield Condition(PROVISIONED, "False", "CapacityIsNotFound", report.message)
