"""The working nodes that could leave, and the room and the other demands that their pods would meet."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from poolctl.model.evictions import must_move
from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.placer import Demand, Floats, Placer, largest_first
from poolctl.planner.placement.waiting import Waiting
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.scale_down.broken import broken_nodes
from poolctl.planner.scale_down.candidates import Candidate, by_merit, examine
from poolctl.planner.scale_down.causes import CAUSES, Buying, Waiver, grounds_for
from poolctl.planner.scale_down.eviction_price import EvictionPrices, burdens
from poolctl.planner.scale_down.gangs import not_in_a_gangs_way
from poolctl.planner.scale_down.interrupted import nodes_under_notice
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.scale_down.moving import Mover
from poolctl.planner.scale_down.outgoing import would_move_twice
from poolctl.planner.scale_down.rehearsal import demands_of, schedule_on_lasting, slot_name
from poolctl.planner.scale_down.replacing import Replacer
from poolctl.planner.scale_down.successions import Successions
from poolctl.planner.scale_up.landing import missed_nodes
from poolctl.planner.scale_up.refusals import trying_new_nodes
from poolctl.planner.state.groups import Group, covering_pause
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.trial import Mask

FEW = 12  # so few candidates that second tries cost little
_REPLACEABLE = (
    "NoRoom",
    "ArrivalOrder",
    "Reservation",
    "Headroom",
    "MinSize",
    "ZoneBalance",
    "PrefersApart",
    "EvictionPrice",
)


class CandidateSet:
    def __init__(
        self, planning: PlanningState, ledger: RemovalLedger, slots: Slots, buyers: Sequence[Demand], waiting: Waiting
    ) -> None:
        self._planning, self._ledger, self._slots, self._placer = planning, ledger, slots, Placer(planning.cluster)
        self.planned_pods = [*buyers, *waiting.patient, *waiting.booked]  # planned onto nodes, but free to move
        self._gangs = waiting.gangs
        self.waiting_pods = sum(len(each.pods) for each in self.planned_pods)
        self._pinned = {row: each.pods[0].key for each in waiting.nominated for row in each.rows}
        with trying_new_nodes(planning, ledger.sizes) as refusals:
            self._wanted = refusals.held_back([*buyers, *slots.required])
        self._missed = dict(missed_nodes(planning, [*buyers, *slots.required]))
        idle = {each.row: each.group for each in ledger.sizes.bought if each.why in ("Reservation", "Headroom")}
        self._bought_for_slots = {idle[row]: slot for slot in slots.required for row in slot.rows if row in idle}
        self._wanted_candidates: list[Candidate] = []
        self.replacing = set(planning.memory.replacing)
        self._ready = planning.cluster.having_role(Role.READY)[: len(planning.cluster.nodes)]
        self._ready[list(ledger.interrupted)] = False
        self.moves: list[Demand] = []  # the pods of the nodes that have been chosen

    def candidates(self, only: set[int] | None = None) -> list[Candidate]:
        planning, ledger = self._planning, self._ledger
        broken = {row for row, _ in broken_nodes(planning)}
        booting = planning.cluster.pools_in_flight()
        successions = Successions.of(planning)
        found, going, outgoing = [], [], []
        for row, (node, state) in enumerate(zip(planning.cluster.nodes, planning.cluster.states, strict=True)):
            role, group, pool = planning.cluster.info(row)
            if state is NodeState.LEAVING:
                going.append(row)
            if group is None or row in broken:
                continue
            if state in (NodeState.LEAVING, NodeState.TERMINATED):
                ledger.keep(row, Obstacle("Leaving", "it is being drained or deleted already"))
            elif node.name in self.replacing and (awaited := self._awaited(node.name, booting=pool in booting)):
                ledger.keep(row, Obstacle("AwaitingReplacement", awaited))
                ledger.pace.count(group, row, cause := grounds_for(planning, row).cause)
                outgoing += [row] * cause.rolls
                ledger.sizes.remove(group, node)
                ledger.budgets.spend_on_drain(row)
                # A drain of a rollout that is under way does not give its room up to one that has yet to begin.
                going += [row] * (only is None or not cause.rolls)
            elif role is Role.BOOTING:
                ledger.keep(row, Obstacle("Booting", "it is still booting"))
            elif only is None and (old := successions.predecessors.get(node.name)) and self._can_wait(row):
                ledger.keep(row, Obstacle("Successor", f"it was bought to take the pods of {old}"))
            elif only is None or row in only:
                examined = self._examine(row, group)
                if isinstance(examined, Obstacle):
                    ledger.keep(row, examined)
                else:
                    found.append(examined)
        if only is None:
            found = list(not_in_a_gangs_way(planning, ledger, self._gangs, found)) if self._gangs else found
            found = self._not_in_a_rollouts_way(
                found, [*going, *(each.row for each in found if each.node.name in self.replacing)]
            )
            planning.cluster.outgoing = [*outgoing, *(each.row for each in found if each.cause.rolls), *self._at_risk()]
        if found:
            unfit = {*planning.memory.unfit, *(name for name, why in successions.complaints.items() if why)}
            # A node that has its successors is as good as gone, and they were chosen without its room.
            self._ready[
                [planning.trial.rows[name] for name in unfit | self.replacing if name in planning.trial.rows]
            ] = False
            dead = (
                row
                for row, node in enumerate(planning.cluster.nodes)
                if not node.ready and planning.cluster.info(row).role is Role.CLOSED
            )
            self._make_room_for(going, [row for row in dead if row not in ledger.rows])
        return found

    def _not_in_a_rollouts_way(self, found: list[Candidate], under_way: list[int]) -> list[Candidate]:
        """Consolidation would take the slack that a rollout's drains count on, so it waits while any is under way.

        An empty node is no slack unless there are idle slots for it to hold.
        """
        cluster = self._planning.cluster
        rolling = {
            cluster.info(row).pool
            for row in under_way
            if cluster.info(row).group and grounds_for(self._planning, row).cause.rolls
        }
        has_slots = any(each.pods for each in self._slots.required)
        free = []
        for each in found:
            if each.cause.cools_down and each.pool in rolling and (each.pods or has_slots):
                self._ledger.keep(each.row, Obstacle("Rolling", f"pool {each.pool} is replacing nodes that are due"))
            else:
                free.append(each)
        return free

    def _at_risk(self) -> list[int]:
        """Held or not, since no hold stops the cloud. Outgoing nodes get a taint, so paused ones are left out."""
        planning, found = self._planning, []
        for row in nodes_under_notice(planning).keys() - self._ledger.interrupted:
            role, group, _ = planning.cluster.info(row)
            if group and role is Role.READY and not group.frozen():
                zones = (zone,) if (zone := planning.cluster.nodes[row].zone) else group.spec.zones
                found += [row] * (not covering_pause(planning.memory.pauses, group.pool, group.spec, zones))
        return sorted(found)

    def _awaited(self, name: str, *, booting: bool) -> str:
        successions = Successions.of(self._planning)
        if name not in successions.by_node:
            return "it drains once its successors are Ready" if booting else ""
        lacking = successions.awaited(name)
        return lacking and f"it drains once its successors are healthy: {lacking}"

    def _can_wait(self, row: int) -> bool:
        cause = grounds_for(self._planning, row).cause
        return cause.rolls or cause.buying is Buying.IF_CHEAPER

    def would_move_twice(self, candidate: Candidate, mover: Mover) -> Obstacle | None:
        """What a node should buy its way out of, unless it has its successors already."""
        name, planning = candidate.node.name, self._planning
        if not planning.cluster.outgoing or Successions.of(planning).is_provided_for(name):
            return None
        if candidate.cause.rolls and (uneven := self._ledger.sizes.cannot_lose(candidate.group, candidate.node)):
            return uneven
        if name in self.replacing and not candidate.cause.rolls:
            return None
        if candidate.cause.rolls and (holder := self._holds_slots_for_others(candidate)):
            return holder
        return would_move_twice(planning.cluster, self._slots, candidate, mover.open)

    def _holds_slots_for_others(self, candidate: Candidate) -> Obstacle | None:
        cluster = self._planning.cluster
        slot = next((each for each in self._slots.required if candidate.row in each.rows), None)
        # A node at risk may be held for days, which no rollout should wait for.
        others = set(cluster.outgoing) - self._slots.rows - nodes_under_notice(self._planning).keys() if slot else ()
        if slot and any(cluster.info(row).pool == candidate.pool for row in others):
            return Obstacle(slot.purpose, f"it keeps room for {slot_name(slot)} while the other nodes are replaced")
        return None

    def _examine(self, row: int, group: Group) -> Candidate | Obstacle:
        examined = examine(self._planning, self._ledger.budgets, row, group)
        if isinstance(examined, Obstacle):
            return examined
        if row in self._pinned:
            return Obstacle("WaitingPods", f"{self._pinned[row]} is nominated to it")
        if Waiver.WANTED_AGAIN not in examined.waived and (obstacle := self._wanted_again(examined)):
            self._wanted_candidates.append(examined)
            return obstacle
        if examined.pods and group.policy.scale_down == "empty" and Waiver.SCALE_DOWN_EMPTY not in examined.waived:
            key = examined.pods[0].key
            return Obstacle("NotEmpty", f"it runs {key}, and pool {examined.pool} has scaleDown: empty", key)
        return examined

    def _wanted_again(self, candidate: Candidate) -> Obstacle | None:
        """An obstacle if its group is growing, or would if it could, for something that this node would suit."""
        fit, row = self._planning.fit, candidate.row
        demand = self._wanted.get(candidate.group)
        if demand and fit.static(pod := demand.pod_class)[row] and candidate.node.allocatable.covers(pod.requests):
            who = slot_name(demand) if demand.is_slot else demand.pods[-1].key
            return Obstacle(demand.purpose if demand.is_slot else "WaitingPods", f"it would be bought again for {who}")
        slot = self._bought_for_slots.get(candidate.group)
        if slot and fit.static(slot.pod_class)[row]:
            return Obstacle(slot.purpose, f"its group is growing for {slot_name(slot)}")
        return self._missed.get(row)

    def name_full_nodes(self) -> None:
        """A node that would be bought again may be full as well. That is the better reason, since it will last."""
        if self._wanted_candidates:
            mover = self.mover(self.rank([]))
            for each in self._wanted_candidates:
                if (obstacle := mover.lack_of_room(each)) and obstacle.reason == "NoRoom":
                    self._ledger.keep(each.row, obstacle)

    def _make_room_for(self, going: list[int], unready: list[int]) -> None:
        """Place the pods of draining and unready nodes first, since they will need room whatever else leaves."""
        planning = self._planning
        pods = [
            pod
            for row in {*going, *unready} - self._ledger.interrupted
            for pod in planning.pods.on(row)
            if must_move(pod)
        ]
        pods.sort(key=lambda pod: pod.key)
        parts = ([pod for pod in pods if (pod.node_name in self.replacing) == waits] for waits in (False, True))
        found = (each for part in parts for each in demands_of(planning.cluster, part))
        demands = largest_first(each for each in found if not each.pod_class.trough)
        for demand in demands:
            self._placer.lift(demand)
        self._ready[going] = False
        allowed = planning.cluster.open_rows()
        allowed[going] = False
        if planning.cluster.outgoing:
            # Pods that wait for successors were bought those, and leave the present room to the drains under way.
            awaiting = [each for each in demands if each.pods[0].node_name in self.replacing]
            self._placer.pack(awaiting, planning.cluster.having_role(Role.BOOTING, Role.ORDERED))
        schedule_on_lasting(planning.cluster, demands, allowed)
        self.planned_pods += demands

    def empty_if_it_pays(self, candidate: Candidate, mover: Mover) -> Obstacle | None:
        """The price is given as the reason only where the pods would have room on other nodes."""
        if too_dear := EvictionPrices.of(self._planning, candidate.pool).refusal([candidate]):
            was_open = mover.open[candidate.row]
            with self._planning.trial.what_if():
                obstacle = mover.empty(candidate, any_order=False)
            mover.open[candidate.row] = was_open
            return obstacle or too_dear
        return mover.empty(candidate)

    def by_merit(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return by_merit(self._planning.cluster, candidates, partial(burdens, self._planning))

    def in_best_order(self, candidates: list[Candidate]) -> list[Candidate]:
        """By merit, unless more is saved by keeping a cheap node for the pods of a dear one."""
        usual = sorted(self.by_merit(candidates), key=self._urgency)
        dearest = sorted(usual, key=lambda each: (self._urgency(each), each.group.spec.priority, -each.price))
        if dearest == usual or len(usual) > (FEW if any(not each.pods for each in usual) else FEW // 3):
            return usual

        def saving(order: list[Candidate]) -> float:
            ledger, saved = self._ledger, 0.0
            with self._planning.trial.what_if():
                mover = self.mover(self.rank(order))
                for each in order:
                    held = ledger.cannot_lose(each) or ledger.budgets.refusal(each.spending)
                    if not (held or self.empty_if_it_pays(each, mover)):
                        ledger.remove(each)
                        saved += each.price
            return round(saved, 9)

        return max((usual, dearest), key=saving)

    def _urgency(self, candidate: Candidate) -> tuple[bool, bool, int, float, str]:
        """Nodes that have their successors come first. A rollout takes the oldest first."""
        cause, node = candidate.cause, candidate.node
        in_rollout = (CAUSES.index(cause), node.created, node.name) if cause.rolls else (0, 0.0, "")
        return cause.cools_down, node.name not in self.replacing, *in_rollout

    def rank(self, candidates: Sequence[Candidate]) -> Floats:
        """Pods go first to nodes that stay anyway, fullest first, and then to the least likely to leave."""
        rank = self._placer.fullest_first()[: len(self._ready)].clip(-1, 1)
        rank[[each.row for each in reversed(candidates)]] = 2 + np.arange(len(candidates))
        return rank

    def open_rows(self) -> Mask:
        """Pods move only to nodes that are Ready now."""
        mask = np.zeros(len(self._planning.trial), np.bool_)
        mask[: len(self._ready)] = self._ready
        mask[list(self._ledger.rows)] = False
        return mask

    def mover(self, rank: Floats, *, rechecking: bool = False) -> Mover:
        planned_pods = [*self.planned_pods, *self.moves]
        return Mover(self._planning.cluster, self._slots, planned_pods, self.open_rows(), rank, rechecking=rechecking)

    def replacer(self, rank: Floats, *, limited: bool) -> Replacer:
        planned_pods = [*self.planned_pods, *self.moves]
        return Replacer(
            self._planning, self._ledger, self._slots, planned_pods, self.open_rows(), rank, limited=limited
        )

    def replaceable(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        kept = self._ledger.kept
        return [
            each
            for each in candidates
            if each.row not in self._ledger.rows
            and each.node.name not in self.replacing
            and each.row in kept
            # Replacement has a window of its own.
            and kept[each.row].why.reason in (*_REPLACEABLE, *["OutsideWindow"] * bool(each.pods))
        ]
