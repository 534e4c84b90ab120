"""Removing the nodes and machines whose cause waits for no successor. They leave before anything is bought."""

from collections.abc import Container, Iterator
from functools import partial

from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_time
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.scale_down.candidates import examine
from poolctl.planner.scale_down.causes import CAUSES, Buying, grounds_for
from poolctl.planner.scale_down.holds import Subject, holds_on
from poolctl.planner.scale_down.interrupted import nodes_under_notice, pods_to_replace, urgent_notice_on
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.scale_down.rehearsal import demands_of
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import NodeState


def broken_nodes(planning: PlanningState) -> list[tuple[int, Group]]:
    return planning.trial.cached(broken_nodes, lambda: list(_broken_nodes(planning)))


def _broken_nodes(planning: PlanningState) -> Iterator[tuple[int, Group]]:
    for row, state in enumerate(planning.cluster.states):
        group = planning.cluster.info(row).group
        going = state in (NodeState.LEAVING, NodeState.TERMINATED)
        if group and not going and grounds_for(planning, row).cause.buying in (Buying.AT_ONCE, Buying.ALONGSIDE):
            yield row, group


def remove_broken(planning: PlanningState, ledger: RemovalLedger, spared: Container[int]) -> list[Demand]:
    """Returns their pods, which now need nodes. The pods of the `spared` rows are known to find none."""
    _remove_machines(planning, ledger)
    pods = _remove_interrupted(planning, ledger)
    for row, group in broken_nodes(planning):
        if row in ledger.interrupted:
            continue
        message, due, _ = grounds_for(planning, row).proposal
        candidate = examine(planning, ledger.budgets, row, group)
        if isinstance(candidate, Obstacle):
            ledger.keep(row, candidate)
        elif not planning.timeline.has_passed(due):
            ledger.keep(row, Obstacle("Unready", f"it is replaced at {format_time(due)} unless it recovers"))
        elif row in spared:
            ledger.keep(row, Obstacle("NoRoom", f"{message}, but its pods have nowhere else to go"))
        elif (obstacle := ledger.budgets.refusal(candidate.spending)) or (obstacle := ledger.not_its_turn(candidate)):
            ledger.keep(row, obstacle)
        else:
            ledger.remove(candidate)
            planning.cluster.close(row)
            pods += candidate.pods
    displaced, placer = demands_of(planning.cluster, pods), Placer(planning.cluster)
    for demand in displaced:
        placer.lift(demand)
    return displaced


def _remove_interrupted(planning: PlanningState, ledger: RemovalLedger) -> list[Pod]:
    """Returns their pods. Those of a node that is held or draining already need other nodes just as much."""
    pods = []
    for row in sorted(nodes_under_notice(planning)):
        state = planning.cluster.states[row]
        if not (urgent_notice_on(planning, row) and (group := planning.cluster.info(row).group)):
            continue
        ledger.interrupted.add(row)
        planning.cluster.close(row)
        pods += pods_to_replace(planning, row)
        if state is NodeState.LEAVING:
            ledger.sizes.make_way(group, planning.cluster.nodes[row], 1)
            planning.trial.on_revert(partial(ledger.sizes.make_way, group, planning.cluster.nodes[row], -1))
        elif state is not NodeState.TERMINATED:
            candidate = examine(planning, ledger.budgets, row, group)
            if isinstance(candidate, Obstacle):
                ledger.keep(row, candidate)
            else:
                ledger.remove(candidate)
                ledger.budgets.spend_on_drain(row)
    return pods


def _remove_machines(planning: PlanningState, ledger: RemovalLedger) -> None:
    for cause in CAUSES:
        for group in planning.groups.values():
            for name, proposal in cause.proposes_machines(planning, group):
                if not any(holds_on(Subject(planning, ledger.budgets, group, None, name), cause.waives)):
                    ledger.remove_machine(group, name, cause, proposal.message)
