"""Idle slots: unused reservations and headroom, kept as room that is really free."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from poolctl.model.pod import Pod
from poolctl.planner.placement.placer import Demand, Placer, Purpose
from poolctl.planner.placement.room import best_of, pack_in_turn, tight_ways
from poolctl.planner.reservations.charges import Charges
from poolctl.planner.reservations.fitting import exceeds_room, pack_sparing_zones
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask

# Counted in slots. The optimiser takes up to 4 ms for each, and a second in all, so this is four of its longest runs.
_TENTATIVE_WORK = 1_000
_MOST_WORK_OF_A_RUN = 250


class LiftedSlots(NamedTuple):
    """Idle slots that are off the trial, so that it shows the room as the scheduler sees it."""

    slots: "Slots"
    rows: dict[Demand, list[int]]  # where each was


class Slots:
    """The stand-in pods of every reservation and headroom, and where they are placed."""

    def __init__(self, planning: PlanningState) -> None:
        self._planning, self._placer = planning, Placer(planning.cluster)
        self._tentative_work = 0
        self.charges = Charges(planning, ())
        self.reserved: dict[str, list[Demand]] = {}
        self.headroom: dict[str, Demand] = {}  # by pool, up to `min`; and by the key of each CapacityBuffer
        self.spare: dict[str, Demand] = {}  # by pool, from there to `max`: kept if they are there, but never bought
        for pool, pod in planning.slot_pods.headroom.items():
            if headroom := planning.groups.policies[pool].headroom:
                self.headroom[pool] = self._demand(pod, headroom.min, "Headroom")
                self.spare[pool] = self._demand(pod, headroom.max - headroom.min, "Headroom")
        for key, (pod, count) in planning.slot_pods.buffers.items():
            self.headroom[key] = self._demand(pod, count, "Headroom")

    @property
    def required(self) -> list[Demand]:
        return [*(each for demands in self.reserved.values() for each in demands), *self.headroom.values()]

    @property
    def buyers(self) -> list[Demand]:
        return [each for each in self.required if not self._planning.class_backoff(each.pod_class)]

    @property
    def all(self) -> list[Demand]:
        return [*self.required, *self.spare.values()]

    def charge(self, waiting: Iterable[tuple[Pod, PodClass]]) -> None:
        """Size the reservations' slots, given the waiting pods that will run. It leaves all slots unplaced."""
        self.lift()
        before = self.charges, self.reserved
        members = sorted((each for each in waiting if each[1].capacity_group), key=_oldest_first)
        self.charges = Charges(self._planning, (*self._bound_members, *members))
        self.reserved = {}
        for name, (*pinned, anywhere) in self._planning.slot_pods.reserved.items():
            unused = self.charges.accounts[name].unused_slots
            share, rest = divmod(unused, len(pinned)) if pinned else (0, unused)
            counts = (*((pod, share) for pod in pinned), (anywhere, rest))
            self.reserved[name] = [self._demand(pod, count, "Reservation") for pod, count in counts]

        def undo() -> None:
            self.charges, self.reserved = before

        self._planning.trial.on_revert(undo)

    def lift(self) -> LiftedSlots:
        rows = {demand: demand.rows for demand in self.all}
        for demand in rows:
            if demand.rows:
                self._placer.lift(demand)
        return LiftedSlots(self, rows)

    def place(self, allowed: Mask, *, spare: bool = False, tentative: bool = False) -> None:
        """Place them afresh, in a way that depends on the pods alone, so that the next cycle comes to the same.

        A cycle makes many `tentative` placings, to see whether a node could go. Only the first few get the optimiser.
        """
        self.lift()
        planning, required = self._planning, [each for each in self.required if each.pods]
        if required:
            allowed = self._placer.within_trial(allowed)
            ready = allowed & planning.cluster.having_role(Role.READY)
            # A slot that is free now is not given up for one on a node that has yet to boot.
            ways: list[Callable[[], object]] = (
                [] if (ready == allowed).all() else [lambda: pack_in_turn(planning.cluster, required, ready, allowed)]
            )
            if planning.cluster.outgoing:
                # The scheduler avoids these, so a slot is safest there, and leaves the others' room to the pods.
                avoided = ready & ~planning.cluster.lasting(ready)
                later = avoided.copy()
                later[[planning.trial.rows[n] for n in planning.memory.replacing if n in planning.trial.rows]] = False
                ways.insert(0, lambda: pack_in_turn(planning.cluster, required, later, avoided, ready, allowed))
            quick, *optimiser = tight_ways(planning.cluster, required, allowed)
            ways.append(quick)
            if optimiser:
                ways.append(lambda: pack_sparing_zones(planning.cluster, required, allowed))
                if not tentative:
                    ways += optimiser
                elif self._tentative_work < _TENTATIVE_WORK:
                    ways.append(lambda: self._counted(*optimiser))
            with planning.trial.absent(self.ending_members):
                best_of(planning.cluster, required, ways)
        if spare and self.spare:
            self._placer.pack(list(self.spare.values()), allowed, self._placer.fullest_first())

    def _counted(self, optimiser: Callable[[], object]) -> None:
        self._tentative_work += min(sum(len(each.pods) for each in self.required), _MOST_WORK_OF_A_RUN)
        optimiser()

    def cannot_fit(self, counts: Mapping[Demand, int], allowed: Mask) -> bool:
        """A quick proof that `place` could not place so many of each. It leaves all slots unplaced."""
        self.lift()
        with self._planning.trial.absent(self.ending_members):
            return exceeds_room(self._planning.cluster, {each: n for each, n in counts.items() if n}, allowed)

    @property
    def rows(self) -> set[int]:
        """The nodes that hold a required slot."""
        return {row for each in self.required for row in each.rows}

    @property
    def ending_members(self) -> list[tuple[PodClass, int]]:
        """Their room is about to be free, and is theirs to give back. Otherwise each rollout would buy a node."""
        return [(each, row) for each in self._ending_classes for row in self._planning.trial.homes(each)]

    @cached_property
    def _ending_classes(self) -> list[PodClass]:
        return [each for each in self._planning.classes.all if each.deleting and each.capacity_group in self.reserved]

    def _demand(self, pod: Pod, count: int, purpose: Purpose) -> Demand:
        return Demand(self._planning.classes.of(pod), [pod] * count, purpose)

    @cached_property
    def _bound_members(self) -> list[tuple[Pod, PodClass]]:
        if not self._planning.capacity_groups.by_name:
            return []
        classes = self._planning.classes
        # A pod that is being deleted has a successor, which takes over its share.
        bound = (pod for pod in self._planning.state.pods if pod.node_name and not (pod.finished or pod.deleting))
        return sorted(((pod, each) for pod in bound if (each := classes.of(pod)).capacity_group), key=_oldest_first)


def _oldest_first(entry: tuple[Pod, PodClass]) -> tuple[float, str, str]:
    return entry[0].created, entry[0].name, entry[0].namespace
