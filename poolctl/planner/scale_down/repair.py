"""Nodes whose agent reports a fault, and whether so many do that the fault is probably not theirs."""

from collections import Counter
from typing import NamedTuple

from poolctl.model.faults import FAULTS
from poolctl.model.node import Node
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_time
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import never_worked
from poolctl.snapshot.outages import is_widespread


class Damage(NamedTuple):
    message: str
    due: float  # when it has had its time to recover


def damage_of(node: Node) -> Damage | None:
    """The fault that falls due first."""
    found = (
        Damage(f"it has reported a broken {fault.part} ({name}) since {format_time(since)}", since + fault.tolerated)
        for name, since in node.faults
        if (fault := FAULTS.get(name))
    )
    return min(found, key=lambda each: each.due, default=None)


def widespread_damage(planning: PlanningState, row: int) -> Obstacle | None:
    """The outage rule, for the node's zone and for its pool: a bad driver or agent does not keep to a zone."""

    def places(row: int) -> tuple[str, ...]:
        zone = planning.cluster.nodes[row].zone
        return f"in {zone}" if zone else "without a zone", f"of pool {planning.cluster.info(row).pool}"

    def count() -> tuple[Counter[str], Counter[str]]:
        size, failed = Counter[str](), Counter[str]()
        for each, node in enumerate(planning.cluster.nodes):
            if planning.cluster.info(each).group and not never_worked(node):
                size.update(places(each))
                failed.update(places(each) if node.faults or not node.ready else ())
        return size, failed

    size, failed = planning.trial.cached(widespread_damage, count)
    for place in places(row):
        if is_widespread(failed[place], size[place]):
            message = f"{failed[place]} of the {size[place]} nodes {place} report faults or are unready"
            return Obstacle("ZoneOutage", f"{message}, so the cause is probably not in the machines")
    return None
