"""What a ProvisioningRequest asks for. Its conditions say how far it has got, so a new process can go on."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from poolctl.model.gangs import (
    ATOMIC_SCALE_UP,
    BOOKING_EXPIRED,
    CAPACITY_REVOKED,
    FAILED,
    PROVISIONED,
    Condition,
    ProvisioningRequest,
)
from poolctl.model.groups import MAX_SLOTS
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_duration
from poolctl.model.workloads import PodTemplate
from poolctl.planner.state.gangs import Asks, Gang
from poolctl.planner.state.timeline import Timeline

# Both are Cluster Autoscaler's, which queues are tuned to.
BOOKING_TIME = 600.0
LIFETIME = 7 * 86400.0
# Kueue may create a template just after its request, and each kind has a watch of its own, which may lag.
_TEMPLATE_WAIT = 120.0

Templates = Mapping[tuple[str, str], PodTemplate]


def booked_until(request: ProvisioningRequest, now: float) -> float:
    provisioned = request.holding(PROVISIONED)
    return ((provisioned and provisioned.since) or request.created or now) + BOOKING_TIME


def follow_request(gang: Gang, request: ProvisioningRequest, templates: Templates, timeline: Timeline) -> None:
    """Fill in what the gang asks for."""
    gang.request = request
    if not request.is_served or request.holding(CAPACITY_REVOKED):
        return
    if failed := request.holding(FAILED):
        gang.refusal = Obstacle("RequestFailed", f"{gang.name} has failed: {failed.message or failed.reason}")
    elif request.holding(PROVISIONED):
        _after_provisioning(gang, request, templates, timeline)
    elif request.created and timeline.has_passed(request.created + LIFETIME):
        _fail(gang, "Expired", f"it was not provisioned within {format_duration(LIFETIME)}")
    elif problem := _invalid(gang, request, templates):
        _fail(gang, "FailedToCreatePods", problem)
    elif absent := [each.template for each in request.pod_sets if (request.namespace, each.template) not in templates]:
        problem = f"its PodTemplate {absent[0]} does not exist"
        if timeline.has_passed(request.created + _TEMPLATE_WAIT):
            _fail(gang, "FailedToCreatePods", problem)
        else:
            gang.refusal = Obstacle("GangIncomplete", f"{gang.name} waits, because {problem}")
    else:
        _ask(gang, Asks.NODES if request.class_name == ATOMIC_SCALE_UP else Asks.CHECK, request, templates)


def _after_provisioning(gang: Gang, request: ProvisioningRequest, templates: Templates, timeline: Timeline) -> None:
    members = gang.members
    if not request.holding(BOOKING_EXPIRED):
        if len(members.bound) + members.succeeded >= gang.size:
            gang.ending = Condition(BOOKING_EXPIRED, "True", "CapacityBookingConsumed", "all of its pods are scheduled")
        elif timeline.has_passed(booked_until(request, timeline.now)):
            message = f"its room was kept for {format_duration(BOOKING_TIME)}"
            gang.ending = Condition(BOOKING_EXPIRED, "True", "CapacityReservationTimeExpired", message)
        else:
            _ask(gang, Asks.BOOKING, request, templates)
            return
    # A job that has lost a node would otherwise wait for ever: no queue asks again for one that it has admitted.
    if (
        request.class_name == ATOMIC_SCALE_UP
        and (needed := min(len(members.waiting), gang.size - len(members.bound))) > 0
    ):
        gang.asks, gang.needed = Asks.NODES, needed


def _invalid(gang: Gang, request: ProvisioningRequest, templates: Templates) -> str:
    if not request.pod_sets or any(each.count < 1 for each in request.pod_sets):
        return "spec.podSets: it needs at least one, and each needs a count of at least 1"
    if gang.size > MAX_SLOTS:
        return f"it asks for {gang.size:,} pods, and the limit is {MAX_SLOTS:,}"
    found = (templates.get((request.namespace, each.template)) for each in request.pod_sets)
    return next((f"its PodTemplate {each.name}: {each.problem}" for each in found if each and each.problem), "")


def _fail(gang: Gang, reason: str, message: str) -> None:
    gang.ending = Condition(FAILED, "True", reason, message)
    gang.refusal = Obstacle("RequestFailed", f"{gang.name} has failed: {message}")


def _ask(gang: Gang, asks: Asks, request: ProvisioningRequest, templates: Templates) -> None:
    """Each pod that consumes the request takes the place of one stand-in, if possible of one that is its size."""
    wanted: Counter[Pod] = Counter()
    for each in request.pod_sets if gang.size <= MAX_SLOTS else ():
        if (template := templates.get((request.namespace, each.template))) and (pod := template.pod):
            # A queue lifts its gates when it admits the pods.
            spec = replace(pod.spec, gates=())
            wanted[replace(pod, name=f"{request.name}:{pod.name}", spec=spec, created=request.created)] += each.count
    members = gang.members
    sizes = Counter(pod.spec.requests for pod in (*members.bound, *members.waiting))
    for pod, count in wanted.items():
        taken = min(count, sizes[pod.spec.requests])
        wanted[pod] -= taken
        sizes[pod.spec.requests] -= taken
    others = sizes.total() + members.succeeded
    for pod, count in wanted.items():
        wanted[pod] -= min(count, others)
        others -= min(count, others)
    gang.asks, gang.stand_ins = asks, list((+wanted).items())
    gang.needed = min(wanted.total() + len(members.waiting), max(0, gang.size - len(members.bound)))
