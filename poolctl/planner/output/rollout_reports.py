"""Each rollout as the plan reports it: how many nodes are left, which is next, and what holds the rest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from typing import get_args

from poolctl.config.policy import next_window
from poolctl.model.groups import Succession
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_time
from poolctl.planner.result import Removal, Rollout, RolloutNode, WhyRolled
from poolctl.planner.scale_down.causes import cause_named
from poolctl.planner.scale_down.drift import drifted_nodes, revision_of
from poolctl.planner.scale_down.holds import Subject, holds_on
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.scale_down.rollouts import Due, Rollouts
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planning_state import PlanningState

_UNDER_WAY = ("Leaving", "AwaitingReplacement")
# These pass by themselves, as the rollout goes on.
_IN_LINE = ("DrainLimit", "FirstNode", "NextCycle", "Successor", "Booting", "StaleState")
_TAKEN = ("DisruptionBudget", "NoRoom", "ArrivalOrder", "Reservation", "Headroom", "MaxSize", "LimitReached")
_NAMED = 5  # nodes in one warning


def rollout_reports(planning: PlanningState, ledger: RemovalLedger) -> list[Rollout]:
    rollouts, nodes = Rollouts.of(planning), planning.cluster.nodes
    busy = {pool for pool in planning.groups.policies if not ledger.pace.is_idle(pool)}
    found: dict[tuple[str, WhyRolled], list[RolloutNode]] = defaultdict(list)
    for row in sorted(rollouts.due, key=lambda row: (nodes[row].created, nodes[row].name)):
        pool = planning.cluster.info(row).pool or ""
        for reason, due in rollouts.due[row].items():
            found[pool, reason].append(_report(planning, ledger, row, reason, due, busy=pool in busy))
    return [
        Rollout(
            pool=pool,
            reason=reason,
            left=len(members),
            next=next((each.name for each in members if each.state == "Waiting"), None),
            stopped=stop.message if reason != "Unhealthy" and (stop := rollouts.stopped(pool)) else "",
            nodes=members,
        )
        for pool in planning.groups.policies
        for reason in get_args(WhyRolled)
        if (members := found.get((pool, reason)))
    ]


def _report(
    planning: PlanningState, ledger: RemovalLedger, row: int, reason: WhyRolled, due: Due, *, busy: bool
) -> RolloutNode:
    node, kept = planning.cluster.nodes[row], ledger.kept.get(row)
    why = kept.why if kept and row not in ledger.rows else Obstacle("Leaving", "this plan removes it")
    leaving = why.reason in _UNDER_WAY
    if due.put_off and not leaving:
        why = due.put_off
    group = planning.cluster.info(row).group
    assert group
    if why.reason == "OutsideWindow":
        # What would hold it in the window too is what an operator has to mend, and should hear of before it opens.
        why = next(holds_on(Subject(planning, ledger.budgets, group, row), cause_named(reason).waives), why)
    will_open = why.reason == "OutsideWindow" and _opens(planning, group, reason)
    # While other nodes leave, it is they that have taken the budget, the room and the place under maxSize.
    waiting = why.reason in _IN_LINE or (busy and why.reason in _TAKEN)
    held = not (leaving or waiting)
    return RolloutNode(
        name=node.name,
        node_group=group.name,
        message=due.message,
        due_since=None if due.since is None else format_time(due.since),
        state="Leaving" if leaving else "Held" if held else "Waiting",
        held_by=why.reason,
        held_because=why.message,
        # It is no fault to wait for a window that is sure to open.
        overdue=held and due.since is not None and not will_open,
    )


def _opens(planning: PlanningState, group: Group, reason: str) -> bool:
    return planning.trial.cached((_opens, group, reason), lambda: next_window(group.pool, reason, planning.now) < inf)


def rollout_warnings(reports: Sequence[Rollout]) -> Iterator[str]:
    for rollout in reports:
        if rollout.stopped:
            yield f"In pool {rollout.pool}, {rollout.stopped}."
        late = [each for each in rollout.nodes if each.state == "Held" and each.due_since]
        if late:
            what = "past maxNodeAge" if rollout.reason == "Expired" else "unhealthy"
            named = "; ".join(f"{each.name} ({each.held_by}: {each.held_because})" for each in late[:_NAMED])
            more = f"; and {len(late) - _NAMED} more" if len(late) > _NAMED else ""
            count = "1 node is" if len(late) == 1 else f"{len(late)} nodes are"
            yield f"Overdue: in pool {rollout.pool}, {count} {what} and cannot be replaced now: {named}{more}."


def new_successions(planning: PlanningState, ledger: RemovalLedger) -> list[Succession]:
    bought = {planning.trial.nodes[each.row].name: each.group for each in ledger.sizes.bought}

    def succession(removal: Removal) -> Succession:
        groups = [planning.groups[removal.node_group], *(bought[name] for name in removal.waits_for)]
        revisions = {group.name: revision_of(group) for group in groups}
        drifted = removal.name in drifted_nodes(planning)
        return Succession(removal.name, planning.now, revisions, len(removal.waits_for), drifted, reason=removal.reason)

    return [succession(each) for each in ledger.removals if each.waits_for and cause_named(each.reason).rolls]
