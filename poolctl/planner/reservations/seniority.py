"""Whose slots count as missing when there is not room for all.

Slots are placed as tightly as can be, whoever owns them. If some are then left over, the room is shared out again: to
the config's reservations, then to the teams' by age, and last to headroom. So a newcomer waits for its own nodes, and
never makes an older reservation short.
"""

from poolctl.planner.placement.placer import Demand
from poolctl.planner.placement.room import best_of, pack_in_turn, tight_ways
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.trial import Mask


def favour_seniors(planning: PlanningState, slots: Slots, allowed: Mask) -> None:
    teams, cluster = planning.capacity_groups.of_teams, planning.cluster
    if not teams or not any(each.missing for demands in slots.reserved.values() for each in demands):
        return
    ranks = [
        [each for name, demands in slots.reserved.items() if name not in teams for each in demands],
        *(demands for name, demands in slots.reserved.items() if name in teams),
        list(slots.headroom.values()),
    ]
    ranks = [wanted for rank in ranks if (wanted := [each for each in rank if each.pods])]
    before, start = _missing(ranks), planning.trial.mark()
    slots.lift()
    with planning.trial.absent(slots.ending_members):
        for rank in ranks:
            best_of(cluster, rank, tight_ways(cluster, rank, allowed))
    pack_in_turn(cluster, list(slots.spare.values()), allowed)
    if _missing(ranks) >= before:
        planning.trial.revert(start)


def as_they_stand(planning: PlanningState) -> Slots:
    """Only bound pods are charged, and only nodes that are Ready now hold idle slots. It changes the trial."""
    slots, ready = Slots(planning), planning.cluster.having_role(Role.READY)
    slots.charge(())
    slots.place(ready, spare=True)
    favour_seniors(planning, slots, ready)
    return slots


def _missing(ranks: list[list[Demand]]) -> list[int]:
    return [sum(each.missing for each in rank) for rank in ranks]
