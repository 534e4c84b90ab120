"""Why a node leaves, as one ordered list. The first cause that proposes a node gives its reason.

Whatever the cause, removals share the trial, the disruption budgets, the drain limit and the drain itself. A cause
decides only how soon the node goes, whether machines are bought for its pods, and which holds give way.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto

from poolctl.model.evictions import must_move
from poolctl.planner.result import WhyRemoved
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import NodeState


class Waiver(Flag):
    """The holds that a cause may overrule. All others hold whatever the cause."""

    NONE = 0
    LOCAL_DATA = auto()  # a bound volume that no other node can reach
    ZONE_BALANCE = auto()
    SCALE_DOWN_EMPTY = auto()  # the pool's `scaleDown: empty`
    WANTED_AGAIN = auto()  # its group would buy the same node again
    EVICTION_LIMIT = auto()  # a workload on it has been moved too often
    EVICTION_BACKOFF = auto()  # a workload's last eviction went wrong
    RETURNING_POD = auto()  # a pod on it tolerates the drain's taint


@dataclass(frozen=True)
class Cause:
    reason: WhyRemoved
    message: str
    proposes: Callable[[PlanningState, int], bool]
    cools_down: bool = False  # the node must first be unneeded for `scaleDownAfter`
    # If its pods fit nowhere, successors are bought at any price and awaited. Otherwise only cheaper ones are.
    must_leave: bool = False
    waives: Waiver = Waiver.NONE


def _is_marked(planning: PlanningState, row: int) -> bool:
    return planning.cluster.states[row] is NodeState.REMOVABLE


def _has_successors(planning: PlanningState, row: int) -> bool:
    return planning.cluster.nodes[row].name in planning.trial.cached(
        "replacing", lambda: set(planning.memory.replacing)
    )


def _is_empty(planning: PlanningState, row: int) -> bool:
    return not any(must_move(pod) and not planning.classes.of(pod).trough for pod in planning.pods.on(row))


_DECIDED = Waiver.SCALE_DOWN_EMPTY | Waiver.WANTED_AGAIN
_FORCED = _DECIDED | Waiver.ZONE_BALANCE | Waiver.EVICTION_LIMIT | Waiver.RETURNING_POD

CAUSES = (
    Cause(
        "Unready",
        "it is unready",
        lambda planning, row: not planning.cluster.nodes[row].ready,
        must_leave=True,
        waives=_FORCED | Waiver.EVICTION_BACKOFF,
    ),
    Cause("Removable", "it is marked for removal", _is_marked, must_leave=True, waives=_FORCED | Waiver.LOCAL_DATA),
    Cause("Replaced", "its successors are Ready", _has_successors, waives=_DECIDED),
    Cause("Empty", "no pod needs it", _is_empty, cools_down=True),
    Cause("Underused", "its pods fit on other nodes", lambda planning, row: True, cools_down=True),
)


def cause_of(planning: PlanningState, row: int) -> Cause:
    return next(cause for cause in CAUSES if cause.proposes(planning, row))


def waivers_of(planning: PlanningState, row: int) -> Waiver:
    """Those of every cause that proposes the node: a dead one gives up its data once an operator marks it."""
    waived = Waiver.NONE
    for cause in CAUSES:
        if cause.waives and cause.proposes(planning, row):
            waived |= cause.waives
    return waived
