"""What a plan says of the reservations and headroom that objects in the cluster ask for."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from poolctl.model.frozen import Labels
from poolctl.model.pod import Pod
from poolctl.model.reservations import ReservationStatus
from poolctl.model.resources import Resources
from poolctl.planner.output.accounts import reservations
from poolctl.planner.reservations.seniority import as_they_stand
from poolctl.planner.result import Reservation
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.admission import Verdict

_MOST_NAMED = 20  # in warnings, of each sort: one team must not be able to fill the log


def team_accounts(planning: PlanningState) -> dict[str, Reservation]:
    """The teams' accounts before anything is decided, by name."""
    if not planning.capacity_groups.of_teams:
        return {}
    with planning.trial.what_if():
        ready = planning.cluster.having_role(Role.READY)
        return {each.name: each for each in reservations(planning.cluster, as_they_stand(planning).lift(), {}, ready)}


def team_statuses(
    planning: PlanningState, now: Mapping[str, Reservation], planned: Sequence[Reservation]
) -> dict[str, ReservationStatus]:
    """By key. The actuator adds who wrote it and since when it holds."""
    after = {each.name: each for each in planned}
    return {
        (key := each.reservation.key): _status(planning, each, now.get(key), after.get(key))
        for each in planning.capacity_groups.verdicts
    }


def _status(
    planning: PlanningState, verdict: Verdict, now: Reservation | None, planned: Reservation | None
) -> ReservationStatus:
    status = ReservationStatus(verdict.reservation.generation, accepted=verdict.accepted)
    if verdict.accepted and now:
        shape, borrowed = planning.capacity_groups.by_name[now.name].resources, Resources.from_sums(now.borrowed)
        status = replace(
            status,
            reserved=now.count,
            used=now.count - now.idle_slots - now.missing_slots,
            lent=max(-(-borrowed[name] // amount) for name, amount in shape.items() if amount),
            missing=now.missing_slots,
            used_resources=Labels(now.used),
            idle_cost_per_hour=now.idle_cost_per_hour and round(now.idle_cost_per_hour, 3),
        )
    if verdict.refusal:
        return replace(status, reason=verdict.refusal.reason, message=verdict.message)
    if not status.missing:
        return replace(status, ready=True, reason="Reserved", message="every slot is in use or free")
    if planned and planned.missing_slots:
        return replace(status, reason="NoRoom", message=planned.message)
    return replace(status, reason="Provisioning", message="the pool is growing to make room for the missing slots")


def team_warnings(planning: PlanningState) -> Iterator[str]:
    refused = [
        f"The CapacityGroup {each.reservation.key} is refused: {each.message}."
        for each in planning.capacity_groups.refused
    ]
    unkept = [
        f"The CapacityBuffer {each.key} is not kept: {each.problem}." for each in planning.buffers if each.problem
    ]
    for warnings, total in ((refused, "CapacityGroups are refused"), (unkept, "CapacityBuffers are not kept")):
        yield from warnings[:_MOST_NAMED]
        if len(warnings) > _MOST_NAMED:
            yield f"In all, {len(warnings):,} {total}."


def why_not_admitted(planning: PlanningState, pod: Pod) -> str:
    """The end of a sentence about the group that a pod names. Empty if it draws on that group, or names none."""
    groups, name = planning.capacity_groups, pod.capacity_group
    if not name or groups.named_by(pod):
        return ""
    if verdict := groups.verdicts_by_key.get(f"{pod.namespace}/{name}"):
        return "" if verdict.is_foreign else "is refused"
    if name in groups.by_name:
        return "does not list that namespace"
    return "is not in the config" + " or in that namespace" * any(
        pool.team_reservations for pool in planning.config.pools
    )
