"""Machines that never registered, never became ready, or have been unready for too long."""

from collections.abc import Container, Iterator

from poolctl.model.evictions import must_move
from poolctl.model.times import format_duration, format_time
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.result import WhyRemoved
from poolctl.planner.scale_down.candidates import examine
from poolctl.planner.scale_down.holds import node_blocker
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.scale_down.rehearsal import demands_of
from poolctl.planner.state.groups import Group, Obstacle
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import Breakage, NodeState, breakage


def broken_nodes(planning: PlanningState) -> Iterator[tuple[int, Group]]:
    for row, state in enumerate(planning.cluster.states):
        role, group, _ = planning.cluster.info(row)
        if group is None or role is Role.BOOTING or state in (NodeState.LEAVING, NodeState.TERMINATED):
            continue
        if _breakage(planning, row, group):
            yield row, group


def _breakage(planning: PlanningState, row: int, group: Group) -> Breakage | None:
    def runs_pods() -> bool:
        return any(map(must_move, planning.pods.on(row)))

    return breakage(planning.cluster.nodes[row], group.expected, planning.settings, planning.now, runs_pods)


def remove_broken(planning: PlanningState, ledger: RemovalLedger, spared: Container[int]) -> list[Demand]:
    """Returns their pods, which now need nodes. The pods of the `spared` rows are known to find none."""
    _remove_unregistered(planning, ledger)
    pods = []
    for row, group in broken_nodes(planning):
        why, due, message = _fault(planning, row, group)
        candidate = examine(planning, ledger.budgets, row, group)
        if isinstance(candidate, Obstacle):
            ledger.keep(row, candidate)
        elif not planning.timeline.has_passed(due):
            ledger.keep(row, Obstacle("Unready", f"it is replaced at {format_time(due)} unless it recovers"))
        elif row in spared:
            ledger.keep(row, Obstacle("NoRoom", f"{message}, but its pods have nowhere else to go"))
        elif obstacle := ledger.budgets.refusal(candidate.spending):
            ledger.keep(row, obstacle)
        elif ledger.drains_left(candidate.pool) <= 0:
            ledger.keep(row, ledger.limit_reached(candidate.pool))
        else:
            ledger.remove(candidate, why, message)
            planning.cluster.close(row)
            pods += candidate.pods
    displaced, placer = demands_of(planning.cluster, pods), Placer(planning.cluster)
    for demand in displaced:
        placer.lift(demand)
    return displaced


def _fault(planning: PlanningState, row: int, group: Group) -> tuple[WhyRemoved, float, str]:
    """What is wrong, when its patience ends, and a sentence."""
    found = _breakage(planning, row, group)
    assert found
    if found.reason == "NeverReady":
        timeout = format_duration(planning.settings.provision_timeout)
        return found.reason, found.due, f"it did not finish booting within {timeout}"
    return found.reason, found.due, f"it has been unready since {format_time(found.since)}"


def _remove_unregistered(planning: PlanningState, ledger: RemovalLedger) -> None:
    timeout = format_duration(planning.settings.provision_timeout)
    for group in planning.groups.values():
        machines = planning.orders.unregistered(group)
        # A Node that has no providerID yet could be any of them.
        selector = group.spec.node_selector.items()
        if machines and not any(
            not node.provider_id and selector <= node.labels.items() for node in planning.cluster.nodes
        ):
            for machine in machines:
                if node_blocker(planning, group, machine.provider_id, None) is None:
                    ledger.remove_machine(group, machine.provider_id, f"it did not register within {timeout}")
