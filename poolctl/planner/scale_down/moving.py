"""Whether the pods of a node that would leave have somewhere to go.

The scheduler knows nothing of the plan, so one tight packing proves little. Unless there is room to spare, the pods
must also fit when they arrive in several orders and go where the scheduler would put them.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from poolctl.model.reasons import Obstacle
from poolctl.model.resources import CPU, MEMORY, format_amount
from poolctl.planner.placement.placer import Demand, Floats, Placer, largest_first
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.scale_down.apart import Replicas, now_apart
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.scale_down.rehearsal import demands_of, draining, lost_slot, room_for_slots, slot_name, stranded
from poolctl.planner.state.groups import rough_price
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.predicates.filters.resources import Resource
from poolctl.predicates.fit import Fit
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask, Tally

# Up to this many nodes, it is worth finding out whether it is an idle slot that is in a pod's way.
_SMALL_CLUSTER = 500
# To rearrange the idle slots takes about 0.1 ms for each of their demands. Once so many have been lifted in vain, a
# node is not tried that way if two emptier ones of its kind have failed.
_LIFTED_IN_VAIN = 1_000
_FAILURES_OF_A_KIND = 2


class Mover:
    """Empties nodes one after another, packing their pods tightly onto the `open` ones."""

    def __init__(
        self,
        cluster: PlannedCluster,
        slots: Slots,
        planned_pods: Iterable[Demand],
        open_rows: Mask,
        rank: Floats,
        *,
        rechecking: bool = False,
    ) -> None:
        """`planned_pods` have a place in the plan but are not bound, so they can still be planned elsewhere."""
        self._rechecking = rechecking
        self._cluster, self._slots, self._placer = cluster, slots, Placer(cluster)
        self.open, self._rank = open_rows.copy(), rank
        self.work = 0  # demands placed so far
        self._planned_pods: dict[int, dict[Demand, None]] = {}
        self._why_stuck: dict[PodClass, tuple[Obstacle, int | None]] = {}
        self._lifted_in_vain = 0
        self._failures: Counter[object] = Counter()  # to rearrange the slots, by kind of node
        for planned in (*planned_pods, *slots.all):
            self._note(planned, planned.rows)

    def has_planned_pods(self, row: int) -> bool:
        return any(not each.is_slot and row in each.rows for each in self._planned_pods.get(row, ()))

    def empty(self, candidate: Candidate, *, any_order: bool = True) -> Obstacle | None:
        """If it fails, nothing has changed. Without `any_order`, one tight packing will do, which is no proof."""
        row, was_open, start = candidate.row, self.open[candidate.row], self._cluster.trial.mark()
        self.open[row] = False
        obstacle = self._hopeless(candidate) or self._move(candidate, any_order=any_order)
        if obstacle and obstacle.reason in ("Reservation", "Headroom") and len(self.open) <= _SMALL_CLUSTER:
            self._cluster.trial.revert(start)
            obstacle = None if self._moves_with_slots_rearranged(candidate) else obstacle
        if obstacle:
            self._cluster.trial.revert(start)
            self.open[row] = was_open
        return obstacle

    def lack_of_room(self, candidate: Candidate) -> Obstacle | None:
        """Why the node's pods fit nowhere else, as far as can be seen without moving one."""
        row, was_open = candidate.row, self.open[candidate.row]
        if not candidate.pods or self.has_planned_pods(row):
            return None
        self.open[row] = False
        obstacle = self._hopeless(candidate) or self._too_much(candidate)
        self.open[row] = was_open
        return obstacle

    def _moves_with_slots_rearranged(self, candidate: Candidate) -> bool:
        slots, kind = self._slots, (candidate.pool, candidate.node.allocatable, candidate.node.zone)
        if self._lifted_in_vain > _LIFTED_IN_VAIN and self._failures[kind] >= _FAILURES_OF_A_KIND:
            return False
        wanted = {each: len(each.rows) for each in slots.all}
        self.work += len(wanted)
        room = room_for_slots(self._cluster, slots, self.open, {candidate.row})
        slots.lift()
        if self._move(candidate):
            return False
        if not slots.cannot_fit(wanted, room):
            slots.place(room, spare=True, tentative=True)
            for slot in wanted:
                self._note(slot, slot.rows)
            if all(len(each.rows) >= count for each, count in wanted.items()):
                return True
        self._lifted_in_vain += len(wanted)
        self._failures[kind] += 1
        return False

    def _hopeless(self, candidate: Candidate) -> Obstacle | None:
        """In a full cluster this settles most nodes, before anything is lifted."""
        if not candidate.pods:
            return None
        pod = max(candidate.pods, key=lambda pod: rough_price(pod.spec.requests))
        largest = self._cluster.classes.of(pod)
        if not np.count_nonzero(self._cluster.fit.has_room(largest) & self._placer.within(largest, self.open)):
            return self._no_room(Demand(largest, [pod], "Replacement"))
        return self._too_much(candidate) if len(self.open) > _SMALL_CLUSTER else None

    def _too_much(self, candidate: Candidate) -> Obstacle | None:
        """Its pods, and those planned onto it, ask for more than the nodes that could take any of them have left."""
        cluster, row = self._cluster, candidate.row
        if cluster.has_trough:
            return None
        requests = [pod.spec.requests for pod in candidate.pods]
        requests += (
            each.pod_class.requests for each in self._planned_pods.get(row, ()) for _ in range(each.rows.count(row))
        )
        asked = {name: [each[name] for each in requests] for name in (CPU, MEMORY)}
        left = {name: cluster.fit.left(Resource(name)).values[: len(self.open)] for name in asked}
        usable = self.open & (left[CPU] >= min(asked[CPU])) & (left[MEMORY] >= min(asked[MEMORY]))
        for name, amounts in asked.items():
            if sum(amounts) > (spare := int(left[name][usable].sum(dtype=np.float64))):
                needs, has = format_amount(name, sum(amounts)), format_amount(name, spare)
                return Obstacle("NoRoom", f"its pods need {needs} {name}; the nodes that stay can offer them {has}")
        return None

    def _move(self, candidate: Candidate, *, any_order: bool = True) -> Obstacle | None:
        row, trial, placer = candidate.row, self._cluster.trial, self._placer
        planned_pods = [each for each in self._planned_pods.get(row, ()) if row in each.rows]
        movers = sorted(
            largest_first([*demands_of(self._cluster, candidate.pods), *planned_pods]), key=lambda d: d.is_slot
        )
        # A demand may have other pods that found no room at all. Only those from this node need any now.
        pods = {each: Demand(each.pod_class, each.pods[: each.rows.count(row)], each.purpose) for each in movers}
        apart = now_apart(trial, pods.values())
        for demand in movers:
            placer.lift(demand, row)
        moves = list(pods.values())
        self.work += len(moves)
        with draining(self._cluster, moves, [row], self.open):
            lifted, roomy = trial.mark(), not any_order or self._is_roomy(moves)
            if obstacle := self._pack(moves, apart):
                return obstacle
            if not roomy:
                trial.revert(lifted)
                if obstacle := self._fails_in_some_order([each for each in moves if not each.is_slot]):
                    return obstacle
                self._pack(moves, apart)
        for demand, move in pods.items():
            placer.merge(demand, move)
            self._note(demand, move.rows)
        return None

    def _pack(self, moves: list[Demand], apart: list[tuple[Demand, Replicas]]) -> Obstacle | None:
        """A recheck ranks the nodes otherwise than the plan did, so bad luck in packing must not undo the drain."""
        start = self._cluster.trial.mark()
        obstacle = self._pack_tightly(moves, apart)
        if obstacle and self._rechecking:
            self._cluster.trial.revert(start)
            if self._placer.schedule(moves, self.open) and all(replicas.are_apart for _, replicas in apart):
                return None
        return obstacle

    def _pack_tightly(self, moves: list[Demand], apart: list[tuple[Demand, Replicas]]) -> Obstacle | None:
        """Tight packing would gather replicas that the scheduler keeps apart, so those go first."""
        placer = self._placer
        for demand, replicas in apart:
            while demand.missing and not replicas.are_apart:
                one = Demand(demand.pod_class, demand.pods[:1], demand.purpose)
                if not placer.pack([one], placer.within_trial(self.open) & replicas.elsewhere(), self._rank):
                    break
                placer.merge(demand, one)
        if not placer.pack(moves, self.open, self._rank):
            return self._no_room(next(each for each in moves if each.missing))
        return next((replicas.obstacle(demand) for demand, replicas in apart if not replicas.are_apart), None)

    def _is_roomy(self, moves: Sequence[Demand]) -> bool:
        """With a node to spare for every pod, the order in which they arrive cannot matter."""
        pods = [each for each in moves if not each.is_slot]
        total, fit = sum(len(each.pods) for each in pods), self._cluster.fit
        if total < 2:
            return True
        masks = (
            fit.mask(each.pod_class) & self._placer.within(each.pod_class, self.open) for each in _hardest(fit, pods)
        )
        return all(np.count_nonzero(mask) >= total for mask in masks)

    def _fails_in_some_order(self, moves: list[Demand]) -> Obstacle | None:
        self.work += 3 * len(moves)
        by_name = sorted(moves, key=lambda each: each.pods[0].key)
        for order in dict.fromkeys(map(tuple, (moves[::-1], moves, by_name))):
            if left_out := self._placer.stranded(order, self.open, quick=len(self.open) > _SMALL_CLUSTER):
                return stranded(left_out)
        return None

    def _note(self, planned: Demand, rows: Iterable[int]) -> None:
        for row in rows:
            self._planned_pods.setdefault(row, {})[planned] = None

    def _no_room(self, demand: Demand) -> Obstacle:
        if demand.is_slot:
            return lost_slot(demand)
        pod = demand.pod_class
        known = self._why_stuck.get(pod)
        if known is None or (known[1] is not None and not self.open[known[1]]):
            known = self._why_stuck[pod] = self._diagnose(pod)
        why, key = known[0], demand.pods[0].key
        if demand.purpose == "WaitingPods":
            return Obstacle("WaitingPods", f"{key} is waiting, and {why.message}", key)
        return Obstacle(why.reason, f"{key} {why.message}", key)

    def _diagnose(self, pod: PodClass) -> tuple[Obstacle, int | None]:
        """With the row of the node that it gives as an example."""
        cluster, fit, allowed = self._cluster, self._cluster.fit, self._placer.within(pod, self.open)
        if fault := fit.own_fault(pod):
            return Obstacle(fault.code, f"cannot be moved: {fault}"), None
        for slot in self._slots.all if len(allowed) <= _SMALL_CLUSTER else ():
            with cluster.trial.what_if():
                self._placer.lift(slot)
                if (fit.mask(pod) & allowed).any():
                    return Obstacle(slot.purpose, f"could move only into the room of {slot_name(slot)}"), None
        for rows in (fit.has_room(pod) & allowed, fit.static(pod) & allowed, allowed):
            if rows.any():
                row = int(np.where(rows, self._placer.fullest_first(), -np.inf).argmax())
                if reasons := fit.reasons(pod, row):
                    example = f"on {cluster.trial.nodes[row].name}: {reasons[0]}"
                    return Obstacle("NoRoom", f"fits on no other node ({example})"), row
        return Obstacle(
            "NoRoom", "fits on no other node" + (f" of {' or '.join(pod.pools)}" if pod.pools else "")
        ), None


def _hardest(fit: Fit, demands: Sequence[Demand]) -> list[Demand]:
    """Leaves out each that fits wherever an earlier one does."""
    found: list[Demand] = []
    needs: dict[object, list[dict[Tally, int]]] = {}
    for demand in demands:
        checks = fit.checks(demand.pod_class)
        alike = needs.setdefault((checks.static, demand.pod_class.pools), [])
        covered = any(all(amount <= other.get(tally, 0) for tally, amount in checks.left) for other in alike)
        if checks.constraints or not covered:
            found.append(demand)
            alike.append(dict(checks.left))
    return found
