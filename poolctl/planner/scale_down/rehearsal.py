"""Playing drains through as they will really happen: tainted nodes, the drain's order, the scheduler's choices."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

import numpy as np

from poolctl.model.evictions import DRAIN_TAINT, in_eviction_order
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.placer import Demand, Placer, largest_first
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.scale_down.apart import now_apart
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.state.planned_cluster import PlannedCluster, Role
from poolctl.predicates.filters.pod_affinity import Together
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask


class Rehearsal(NamedTuple):
    moves: list[Demand]
    obstacle: Obstacle | None = None
    suspects: frozenset[str] = frozenset()  # the nodes whose pods it went wrong for


def demands_of(cluster: PlannedCluster, pods: Iterable[Pod]) -> list[Demand]:
    """Bound pods as demands that are placed where they run."""
    found: dict[PodClass, list[Pod]] = {}
    for pod in pods:
        found.setdefault(cluster.classes.of(pod), []).append(pod)
    rows = cluster.trial.rows
    return [Demand(each, pods, "Replacement", [rows[pod.node_name] for pod in pods]) for each, pods in found.items()]


def rehearse(
    cluster: PlannedCluster, slots: Slots, planned_pods: Sequence[Demand], leaving: Sequence[Candidate], open_rows: Mask
) -> Rehearsal:
    """Drain these nodes together. The scheduler ignores idle slots, so those must still fit afterwards."""
    placer, rows = Placer(cluster), {each.row for each in leaving}
    wanted = {each: len(each.rows) for each in slots.all}
    slot_room = room_for_slots(cluster, slots, open_rows, rows)
    # In a rollout some node is always on its way. A slot that is free now must not have to wait for it.
    if not cluster.outgoing:
        slot_room |= cluster.having_role(Role.BOOTING, Role.ORDERED, Role.NEW)
    slots.lift()
    evicted = in_eviction_order(pod for each in leaving for pod in each.pods)
    moves = [demand for _, run in groupby(evicted, cluster.classes.of) for demand in demands_of(cluster, run)]
    apart = now_apart(cluster.trial, moves)
    for demand in moves:
        placer.lift(demand)
    replanned = {}
    for planned in planned_pods:
        if counts := Counter(row for row in planned.rows if row in rows):
            replanned[planned] = Demand(planned.pod_class, planned.pods[: counts.total()], planned.purpose)
            for row in counts:
                placer.lift(planned, row)
    queue = [*largest_first(replanned.values()), *moves]
    with draining(cluster, queue, sorted(rows), open_rows):
        schedule_on_lasting(cluster, queue, open_rows)
    if failed := [each for each in queue if each.missing]:
        return Rehearsal(
            moves, stranded(failed[0]), _homes(pod for each in failed for pod in each.pods[len(each.rows) :])
        )
    if gathered := [(demand, replicas) for demand, replicas in apart if not replicas.are_apart]:
        demand, replicas = gathered[0]
        return Rehearsal(moves, replicas.obstacle(demand), _homes(pod for each, _ in gathered for pod in each.pods))
    for planned, move in replanned.items():
        placer.merge(planned, move)
    slots.place(slot_room, spare=True)
    return Rehearsal(moves, next((lost_slot(each) for each, count in wanted.items() if len(each.rows) < count), None))


def room_for_slots(cluster: PlannedCluster, slots: Slots, open_rows: Mask, leaving: set[int]) -> Mask:
    """The open nodes and, in a rollout, those that hold slots now: one that awaits its successors takes no pods."""
    room = Placer(cluster).within_trial(open_rows).copy()
    if cluster.outgoing:
        room[list(slots.rows - leaving)] = True
    return room


def schedule_on_lasting(cluster: PlannedCluster, demands: Sequence[Demand], open_rows: Mask) -> None:
    """Outgoing nodes have a soft taint, which outweighs the scheduler's other scores, so they are the last resort."""
    placer = Placer(cluster)
    for demand in demands if cluster.outgoing else ():
        while demand.missing:
            placer.schedule([demand], cluster.lasting(open_rows))
            one = Demand(demand.pod_class, demand.pods[: min(1, demand.missing)], demand.purpose)
            if not placer.schedule([one], open_rows):
                break
            placer.merge(demand, one)
    placer.schedule(demands, open_rows)


def _homes(pods: Iterable[Pod]) -> frozenset[str]:
    return frozenset(pod.node_name for pod in pods)


@contextmanager
def draining(cluster: PlannedCluster, moves: Sequence[Demand], rows: Sequence[int], open_rows: Mask) -> Iterator[None]:
    """The cluster as the moving pods meet it. Each change is costly, so it is made only where one of them can tell."""
    trial, specs = cluster.trial, [each.pod_class.spec for each in moves]
    # Daemons and trough pods end with their nodes, and so cannot satisfy a moving pod's affinity.
    ending = [(each, row) for row in rows for each in trial.residents[row]] if any(s.affinity for s in specs) else []
    # A tainted node is no domain for a spread that honours taints.
    tainted: list[int] = []
    if any(each.honor_taints for spec in specs for each in spec.spread):
        tainted = np.flatnonzero(cluster.having_role(Role.READY)[: len(open_rows)] & ~open_rows).tolist()
    with trial.absent(ending), trial.tainted(tainted, DRAIN_TAINT):
        waiting_their_turn = _drawing_their_replicas(cluster, moves, rows) if any(s.affinity for s in specs) else []
        for pod, row in waiting_their_turn:
            trial.add(pod, row)
        yield
        for pod, row in waiting_their_turn:
            trial.add(pod, row, -1)


def _drawing_their_replicas(
    cluster: PlannedCluster, moves: Sequence[Demand], rows: Sequence[int]
) -> list[tuple[PodClass, int]]:
    """Replicas that must be together move in turn, so each successor has to join those that have yet to move."""
    found: dict[tuple[PodClass, int | None], None] = {}
    for demand in moves:
        for rule in cluster.fit.checks(demand.pod_class).constraints:
            if isinstance(rule, Together) and rule.counted.weight(demand.pod_class):
                moving = sum(len(each.pods) for each in moves if rule.counted.weight(each.pod_class))
                if moving > 1 and (row := cluster.trial.rows.get(demand.pods[0].node_name)) in rows:
                    found[demand.pod_class, row] = None
    return [(pod, row) for pod, row in found if row is not None]


def stranded(demand: Demand) -> Obstacle:
    pod = demand.pods[-1].key
    message = f"there is room in all, but the scheduler could fill it so that {pod} is stranded"
    return Obstacle("ArrivalOrder", message, pod)


def lost_slot(slot: Demand) -> Obstacle:
    return Obstacle(slot.purpose, f"without it, {slot_name(slot)} would lack room")


def slot_name(slot: Demand) -> str:
    name = slot.pods[0].name
    if slot.pods[0].namespace:  # other slots are in none
        return f"the CapacityBuffer {name}"
    return f"the reservation {name}" if slot.purpose == "Reservation" else f"the headroom of pool {name}"
