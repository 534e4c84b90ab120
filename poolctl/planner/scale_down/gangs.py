"""What gangs mean for the nodes that could leave."""

from collections.abc import Iterable, Iterator

from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.waiting_gangs import WaitingGang
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.state.planning_state import PlanningState


def not_in_a_gangs_way(
    planning: PlanningState, ledger: RemovalLedger, gangs: Iterable[WaitingGang], candidates: Iterable[Candidate]
) -> Iterator[Candidate]:
    """Room stands idle while a gang awaits its last node or its pods, and evicted pods would be sent there."""
    kept_for = {
        row: each.gang.name
        for each in gangs
        if each.stand_ins or not each.is_ready
        for row in each.rows
        if row < len(planning.cluster.nodes)
    }
    rows = sorted(kept_for)
    for each in candidates:
        classes = dict.fromkeys(map(planning.classes.of, each.pods)) if rows and each.cause.cools_down else ()
        suitable = (planning.fit.static(pod)[rows] for pod in classes)
        if each.row in kept_for:
            ledger.keep(each.row, Obstacle("GangRoom", f"it keeps room for {kept_for[each.row]}"))
        elif (row := next((rows[int(mask.argmax())] for mask in suitable if mask.any()), None)) is not None:
            ledger.keep(
                each.row, Obstacle("GangRoom", f"its pods could take the room that is kept for {kept_for[row]}")
            )
        else:
            yield each
