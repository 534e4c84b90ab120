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
from poolctl.planner.state.planning_state import Role, Scene
from poolctl.snapshot.node_states import Breakage, NodeState, breakage


def broken_nodes(scene: Scene) -> Iterator[tuple[int, Group]]:
    for row, state in enumerate(scene.states):
        role, group, _ = scene.site(row)
        if group is None or role is Role.BOOTING or state in (NodeState.LEAVING, NodeState.TERMINATED):
            continue
        if _breakage(scene, row, group):
            yield row, group


def _breakage(scene: Scene, row: int, group: Group) -> Breakage | None:
    def runs_pods() -> bool:
        return any(map(must_move, scene.pods_on(row)))

    return breakage(scene.nodes[row], group.expected, scene.settings, scene.now, runs_pods)


def remove_broken(scene: Scene, ledger: RemovalLedger, spared: Container[int]) -> list[Demand]:
    """Returns their pods, which now need nodes. The pods of the `spared` rows are known to find none."""
    _remove_unregistered(scene, ledger)
    pods = []
    for row, group in broken_nodes(scene):
        why, due, message = _fault(scene, row, group)
        candidate = examine(scene, ledger.budgets, row, group)
        if isinstance(candidate, Obstacle):
            ledger.keep(row, candidate)
        elif not scene.has_passed(due):
            ledger.keep(row, Obstacle("Unready", f"it is replaced at {format_time(due)} unless it recovers"))
        elif row in spared:
            ledger.keep(row, Obstacle("NoRoom", f"{message}, but its pods have nowhere else to go"))
        elif obstacle := ledger.budgets.refusal(candidate.spending):
            ledger.keep(row, obstacle)
        elif ledger.drains_left(candidate.pool) <= 0:
            ledger.keep(row, ledger.limit_reached(candidate.pool))
        else:
            ledger.remove(candidate, why, message)
            scene.close(row)
            pods += candidate.pods
    displaced, placer = demands_of(scene, pods), Placer(scene)
    for demand in displaced:
        placer.lift(demand)
    return displaced


def _fault(scene: Scene, row: int, group: Group) -> tuple[WhyRemoved, float, str]:
    """What is wrong, when its patience ends, and a sentence."""
    found = _breakage(scene, row, group)
    assert found
    if found.reason == "NeverReady":
        timeout = format_duration(scene.settings.provision_timeout)
        return found.reason, found.due, f"it did not finish booting within {timeout}"
    return found.reason, found.due, f"it has been unready since {format_time(found.since)}"


def _remove_unregistered(scene: Scene, ledger: RemovalLedger) -> None:
    timeout = format_duration(scene.settings.provision_timeout)
    for group in scene.groups.values():
        machines = scene.unregistered(group)
        # A Node that has no providerID yet could be any of them.
        selector = group.spec.node_selector.items()
        if machines and not any(not node.provider_id and selector <= node.labels.items() for node in scene.nodes):
            for machine in machines:
                if node_blocker(scene, group, machine.provider_id, None) is None:
                    ledger.remove_machine(group, machine.provider_id, f"it did not register within {timeout}")
