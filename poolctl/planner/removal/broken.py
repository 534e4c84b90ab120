"""Machines that never registered, never became ready, or have been unready for too long."""

from collections.abc import Container, Iterator

from poolctl.model.evictions import must_move
from poolctl.model.times import format_duration, format_time
from poolctl.planner.groups import Group, Obstacle
from poolctl.planner.placing import Demand, Placer
from poolctl.planner.removal.blockers import node_blocker
from poolctl.planner.removal.candidates import examine
from poolctl.planner.removal.departures import Departures
from poolctl.planner.removal.rehearsal import demands_of
from poolctl.planner.result import WhyRemoved
from poolctl.planner.scene import Role, Scene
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


def remove_broken(scene: Scene, departures: Departures, spared: Container[int]) -> list[Demand]:
    """Returns their pods, which now need nodes. The pods of the `spared` rows are known to find none."""
    _remove_unregistered(scene, departures)
    pods = []
    for row, group in broken_nodes(scene):
        why, due, message = _fault(scene, row, group)
        candidate = examine(scene, departures.budgets, row, group)
        if isinstance(candidate, Obstacle):
            departures.keep(row, candidate)
        elif not scene.has_passed(due):
            departures.keep(row, Obstacle("Unready", f"it is replaced at {format_time(due)} unless it recovers"))
        elif row in spared:
            departures.keep(row, Obstacle("NoRoom", f"{message}, but its pods have nowhere else to go"))
        elif obstacle := departures.budgets.refusal(candidate.spending):
            departures.keep(row, obstacle)
        elif departures.drains_left(candidate.pool) <= 0:
            departures.keep(row, departures.limit_reached(candidate.pool))
        else:
            departures.remove(candidate, why, message)
            scene.close(row)
            pods += candidate.pods
    homeless, placer = demands_of(scene, pods), Placer(scene)
    for demand in homeless:
        placer.lift(demand)
    return homeless


def _fault(scene: Scene, row: int, group: Group) -> tuple[WhyRemoved, float, str]:
    """What is wrong, when its patience ends, and a sentence."""
    found = _breakage(scene, row, group)
    assert found
    if found.reason == "NeverReady":
        timeout = format_duration(scene.settings.provision_timeout)
        return found.reason, found.due, f"it did not finish booting within {timeout}"
    return found.reason, found.due, f"it has been unready since {format_time(found.since)}"


def _remove_unregistered(scene: Scene, departures: Departures) -> None:
    timeout = format_duration(scene.settings.provision_timeout)
    for group in scene.groups.values():
        machines = scene.unregistered(group)
        # A Node that has no providerID yet could be any of them.
        selector = group.spec.node_selector.items()
        if machines and not any(not node.provider_id and selector <= node.labels.items() for node in scene.nodes):
            for machine in machines:
                if node_blocker(scene, group, machine.provider_id, None) is None:
                    departures.remove_machine(group, machine.provider_id, f"it did not register within {timeout}")
