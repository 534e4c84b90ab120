"""Trough pods come last: which of them the plan displaces, and where those that need a node can borrow room."""

from collections.abc import Collection, Sequence

from poolctl.model.evictions import must_move
from poolctl.model.pod import Pod
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.scale_down.rehearsal import demands_of
from poolctl.planner.state.planning_state import PlanningState
from poolctl.predicates.base import Supply


def settle_trough(
    planning: PlanningState, slots: Slots, placed: Sequence[Demand], waiting: Sequence[Demand], removed: Collection[int]
) -> tuple[list[Demand], list[Pod]]:
    """Returns the moves off removed nodes, and the pods that lose their place."""
    if not planning.cluster.has_trough:
        return [], []
    slots.lift()  # trough pods may borrow their room
    placer, allowed = Placer(planning.cluster), planning.cluster.open_rows()
    allowed[list(removed)] = False
    displaced = _preempted(planning, placed)
    evicted = sorted((pod for row in removed for pod in _trough_on(planning, row)), key=lambda pod: pod.key)
    moves = demands_of(planning.cluster, evicted)
    for demand in moves:
        placer.lift(demand)
    queue = sorted([*waiting, *moves], key=lambda each: -each.pod_class.priority)
    placer.schedule(queue, allowed)
    displaced += _preempted(planning, queue, {pod.key for pod in displaced})
    return moves, displaced + [pod for each in moves for pod in each.pods[len(each.rows) :]]


def _trough_on(planning: PlanningState, row: int) -> list[Pod]:
    return [pod for pod in planning.pods.on(row) if must_move(pod) and planning.classes.of(pod).trough]


def _preempted(planning: PlanningState, placed: Sequence[Demand], gone: Collection[str] = ()) -> list[Pod]:
    """As the scheduler does: take them all off a node that is short, then spare each that fits, the highest first."""
    trial, fit = planning.trial, planning.fit
    short: dict[int, set[Supply]] = {}
    for demand in placed:
        for need in fit.checks(demand.pod_class).needs if demand.rows else ():
            left = fit.left(need.supply).values
            for row in set(demand.rows):
                if left[row] < 0:
                    short.setdefault(row, set()).add(need.supply)
    victims = []
    for row, supplies in sorted(short.items()):
        pods = [(planning.classes.of(pod), pod) for pod in planning.pods.on(row) if pod.key not in gone]
        pods = [(each, pod) for each, pod in pods if each.trough and each in trial.residents[row]]
        for each, _ in pods:
            trial.add(each, row, -1)
        for each, pod in sorted(pods, key=lambda entry: (-entry[0].priority, entry[1].created, entry[1].key)):
            if all(supply.taken(each) <= max(0, fit.left(supply).values[row]) for supply in supplies):
                trial.add(each, row)
            elif not pod.deleting:
                victims.append(pod)
    return victims
