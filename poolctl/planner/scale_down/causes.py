"""Why a node leaves, as one ordered list. The first cause that proposes a node gives its reason.

Whatever the cause, removals share the trial, the disruption budgets, the drain limit and the drain itself. A cause
decides only how soon the node goes, how machines are bought for its pods, and which holds give way. A drain records
its cause's word on the Node, and the actuator looks that up here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import partial
from typing import NamedTuple

from poolctl.model.resources import CPU
from poolctl.model.times import format_duration, format_time
from poolctl.planner.result import WhyRemoved, WhyRolled
from poolctl.planner.scale_down.interrupted import notice_on, urgent_notice_on
from poolctl.planner.scale_down.rollouts import Rollouts
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import Breakage, NodeState, breakage


class Waiver(Flag):
    """The holds that a cause may overrule. All others hold whatever the cause, but for an interruption."""

    NONE = 0
    LOCAL_DATA = auto()  # a bound volume that no other node can reach
    ZONE_BALANCE = auto()
    SCALE_DOWN_EMPTY = auto()  # the pool's `scaleDown: empty`
    WANTED_AGAIN = auto()  # its group would buy the same node again
    EVICTION_LIMIT = auto()  # a workload on it has been moved too often
    EVICTION_BACKOFF = auto()  # a workload's last eviction went wrong
    RETURNING_POD = auto()  # a pod on it tolerates the drain's taint
    FAILING_JOB = auto()  # an eviction would fail a Job
    GANG = auto()  # an eviction would stop the rest of a gang
    CAUTION = auto()  # every hold with no waiver of its own: each only protects a machine that could stay


class Buying(Enum):
    """How successors are bought for the pods that fit on no other node."""

    AT_ONCE = auto()  # as ALONGSIDE, but even if it is held, and it leaves whether or not its pods find room
    ALONGSIDE = auto()  # it leaves at once and frees its place under maxSize; its pods buy as waiting pods do
    FIRST = auto()  # at any price, and the drain waits until they are Ready
    IF_CHEAPER = auto()  # as FIRST, but only for a saving, and the removal is then reported as Replaced


class Proposal(NamedTuple):
    message: str
    due: float = -math.inf  # with Buying.ALONGSIDE: until then it is kept, in case it recovers
    waives: Waiver = Waiver.NONE  # for this node, beyond what the cause does


@dataclass(frozen=True)
class Cause:
    reason: WhyRemoved
    buying: Buying
    # Asked once in a plan for each node of a group, by row. It reads time through `planning.timeline`.
    proposes: Callable[[PlanningState, int], Proposal | None] = lambda planning, row: None
    # The same for machines that have no Node, by provider id.
    proposes_machines: Callable[[PlanningState, Group], Sequence[tuple[str, Proposal]]] = lambda planning, group: ()
    cools_down: bool = False  # the node must first be unneeded for `scaleDownAfter`
    waives: Waiver = Waiver.NONE
    # Its nodes are replaced as a rollout: successors must prove healthy, and pods avoid the nodes that are still to go.
    rolls: bool = False


def _interrupted(planning: PlanningState, row: int) -> Proposal | None:
    """A machine that may come back keeps its data, which therefore still holds it."""
    if (notice := urgent_notice_on(planning, row)) is None:
        return None
    return Proposal(str(notice), waives=Waiver.LOCAL_DATA if notice.meaning.final else Waiver.NONE)


def _at_risk(planning: PlanningState, row: int) -> Proposal | None:
    return Proposal(str(notice)) if (notice := notice_on(planning, row)) else None


def _never_registered(planning: PlanningState, group: Group) -> list[tuple[str, Proposal]]:
    machines, selector = planning.orders.unregistered(group), group.spec.node_selector.items()
    # A Node that has no providerID yet could be any of them.
    if not machines or any(not node.provider_id and selector <= node.labels.items() for node in planning.cluster.nodes):
        return []
    proposal = Proposal(f"it did not register within {format_duration(planning.settings.provision_timeout)}")
    return [(machine.provider_id, proposal) for machine in machines]


def _breakage(planning: PlanningState, row: int) -> Breakage | None:
    role, group, _ = planning.cluster.info(row)
    if group is None or role is Role.BOOTING:
        return None
    runs_pods = partial(bool, planning.pods.indexed(row).movable)
    return breakage(planning.cluster.nodes[row], group.expected, planning.settings, planning.now, runs_pods)


def _never_ready(planning: PlanningState, row: int) -> Proposal | None:
    node = planning.cluster.nodes[row]
    if node.ready and not node.taints and node.allocatable[CPU]:
        return None
    if (found := _breakage(planning, row)) and found.reason == "NeverReady":
        timeout = format_duration(planning.settings.provision_timeout)
        return Proposal(f"it did not finish booting within {timeout}", found.due)
    return None


def _unready(planning: PlanningState, row: int) -> Proposal | None:
    if not planning.cluster.nodes[row].ready and (found := _breakage(planning, row)) and found.reason == "Unready":
        return Proposal(f"it has been unready since {format_time(found.since)}", found.due)
    return None


def _marked(planning: PlanningState, row: int) -> Proposal | None:
    return Proposal("it is marked for removal") if planning.cluster.states[row] is NodeState.REMOVABLE else None


def _due(reason: WhyRolled, planning: PlanningState, row: int) -> Proposal | None:
    due = Rollouts.of(planning).due.get(row, {}).get(reason)
    return Proposal(due.message) if due and not due.put_off else None


def _rolling(reason: WhyRolled, waives: Waiver) -> Cause:
    return Cause(reason, Buying.FIRST, partial(_due, reason), waives=waives, rolls=True)


def _has_successors(planning: PlanningState, row: int) -> Proposal | None:
    replacing = planning.trial.cached("replacing", lambda: set(planning.memory.replacing))
    return Proposal("its successors are Ready") if planning.cluster.nodes[row].name in replacing else None


def _empty(planning: PlanningState, row: int) -> Proposal | None:
    pods = planning.pods.indexed(row).movable
    needed = any(not planning.classes.of(pod).trough for pod in pods) if planning.cluster.has_trough else bool(pods)
    return None if needed else Proposal("no pod needs it")


def _underused(planning: PlanningState, row: int) -> Proposal:
    """Any node is worth trying: whether its pods fit elsewhere is for the trial to find."""
    return _FITS


_FITS = Proposal("its pods fit on other nodes")
_DECIDED = Waiver.SCALE_DOWN_EMPTY | Waiver.WANTED_AGAIN
_FORCED = (
    _DECIDED | Waiver.ZONE_BALANCE | Waiver.EVICTION_LIMIT | Waiver.RETURNING_POD | Waiver.FAILING_JOB | Waiver.GANG
)
_BROKEN = _FORCED | Waiver.EVICTION_BACKOFF

CAUSES = (
    Cause("Interrupted", Buying.AT_ONCE, _interrupted, waives=~Waiver.LOCAL_DATA),
    NEVER_REGISTERED := Cause("NeverRegistered", Buying.ALONGSIDE, proposes_machines=_never_registered),
    Cause("NeverReady", Buying.ALONGSIDE, _never_ready, waives=_BROKEN),
    Cause("Unready", Buying.ALONGSIDE, _unready, waives=_BROKEN),
    UNHEALTHY := _rolling("Unhealthy", _FORCED),
    MARKED := Cause("Removable", Buying.FIRST, _marked, waives=_FORCED | Waiver.LOCAL_DATA),
    Cause("AtRisk", Buying.FIRST, _at_risk, waives=_DECIDED | Waiver.ZONE_BALANCE),
    DRIFTED := _rolling("Drifted", _DECIDED | Waiver.ZONE_BALANCE),
    EXPIRED := _rolling("Expired", _DECIDED | Waiver.ZONE_BALANCE),
    REPLACED := Cause("Replaced", Buying.IF_CHEAPER, _has_successors, waives=_DECIDED),
    Cause("Empty", Buying.IF_CHEAPER, _empty, cools_down=True),
    UNDERUSED := Cause("Underused", Buying.IF_CHEAPER, _underused, cools_down=True),
)


class Grounds(NamedTuple):
    """Why one node would leave."""

    cause: Cause
    proposal: Proposal
    waived: Waiver  # by every cause that proposes it: a dead node gives up its data once an operator marks it


def grounds_for(planning: PlanningState, row: int) -> Grounds:
    def find() -> Grounds:
        found = [(cause, proposal) for cause in CAUSES if (proposal := cause.proposes(planning, row))]
        waived = Waiver.NONE
        for cause, proposal in found:
            if cause.waives is not Waiver.NONE or proposal.waives is not Waiver.NONE:
                waived |= cause.waives | proposal.waives
        return Grounds(*found[0], waived)

    return planning.trial.cached((Grounds, row), find)


def cause_named(reason: str | None) -> Cause:
    """A word that this version does not know gets the cause that overrules nothing."""
    return next((cause for cause in CAUSES if cause.reason == reason), UNDERUSED)
