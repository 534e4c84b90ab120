"""Reservations that are refused, and pods that ask for one that they cannot have."""

from collections.abc import Collection, Iterator, Sequence

from poolctl.planner.output.teams import why_not_admitted
from poolctl.planner.state.planning_state import PlanningState
from poolctl.status.records import RefusedGroup, UnknownGroup

_PODS_NAMED = 3  # in a warning; the JSON has them all


def refused_groups(planning: PlanningState) -> list[RefusedGroup]:
    return [
        RefusedGroup(each.reservation.key, each.refusal.reason, each.message)
        for each in planning.capacity_groups.refused
        if each.refusal
    ]


def unknown_groups(planning: PlanningState, among: Collection[str] | None = None) -> list[UnknownGroup]:
    """`among` has the keys of the pods to look at."""
    found: dict[tuple[str, str, str], list[str]] = {}
    for pod in planning.state.pods:
        if pod.capacity_group and not (pod.finished or pod.deleting) and (among is None or pod.key in among):
            found.setdefault((pod.namespace, pod.capacity_group, why_not_admitted(planning, pod)), []).append(pod.key)
    return [
        UnknownGroup(name, namespace, f"it {why}", sorted(pods))
        for (namespace, name, why), pods in sorted(found.items())
        if why
    ]


def member_warnings(unknown: Sequence[UnknownGroup]) -> Iterator[str]:
    for each in unknown:
        more = len(each.pods) - _PODS_NAMED
        pods = ", ".join(each.pods[:_PODS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        yield f"The capacity group {each.name} is named by {pods}, but {each.message}."
