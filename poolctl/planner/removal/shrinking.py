"""One cycle's removals of working nodes, tried on one shared trial with one ledger of disruption budgets."""

from collections.abc import Iterator, Sequence

import numpy as np

from poolctl.model import keys
from poolctl.model.times import format_duration
from poolctl.planner.groups import Group, Obstacle
from poolctl.planner.growth.refusals import Refusals
from poolctl.planner.placing import Demand, Floats, Placer, largest_first
from poolctl.planner.removal.blockers import must_move
from poolctl.planner.removal.broken import broken_nodes
from poolctl.planner.removal.candidates import Candidate, by_merit, due_at, examine, fullest_zone_first
from poolctl.planner.removal.departures import Departures
from poolctl.planner.removal.moving import Mover, demands_of, lost_slot, rehearse, slot_name, stranded
from poolctl.planner.removal.replacing import Replacer
from poolctl.planner.result import WhyRemoved
from poolctl.planner.scene import Role, Scene
from poolctl.planner.slots import Slots
from poolctl.planner.waiting import Waiting
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.trial import Mask

# Work is counted in demands placed.
_LOOK_AHEAD_WORK = 8_000
_LEAST_LOOK_AHEAD_WORK = 400
_RETRY_WORK = 4_000
_ROUNDS = 5
_FEW = 12  # so few candidates that second tries cost little
_REPLACEABLE = ("NoRoom", "ArrivalOrder", "Reservation", "Headroom", "MinSize", "ZoneBalance")


class Shrinking:
    def __init__(
        self, scene: Scene, departures: Departures, slots: Slots, buyers: Sequence[Demand], waiting: Waiting
    ) -> None:
        self._scene, self._departures, self._slots, self._placer = scene, departures, slots, Placer(scene)
        self._guests = [*buyers, *waiting.patient]  # planned onto nodes, but free to go elsewhere
        self._pinned = {row: each.pods[0].key for each in waiting.nominated for row in each.rows}
        with scene.trial.what_if():
            self._wanted = Refusals(scene, departures.sizes).held_back([*buyers, *slots.required])
        idle = {each.row: each.group for each in departures.sizes.bought if each.why in ("Reservation", "Headroom")}
        self._bought_for_slots = {idle[row]: slot for slot in slots.required for row in slot.rows if row in idle}
        self._replacing = set(scene.memory.replacing)
        self._ready = scene.having_role(Role.READY)[: len(scene.nodes)]
        self._work = 0
        # In a surge, growth must not wait for thoughts about what could leave later.
        surge = sum(len(each.pods) for each in self._guests)
        self._look_ahead_work = max(_LOOK_AHEAD_WORK - 2 * surge, _LEAST_LOOK_AHEAD_WORK)
        self.moves: list[Demand] = []

    def run(self) -> None:
        scene, departures = self._scene, self._departures
        candidates = self._in_best_order(self._candidates())
        if not candidates:
            return
        rank = self._rank(candidates)
        due = [each for each in candidates if self._is_urgent(each) or due_at(scene, each) <= scene.now]
        for each in candidates:
            if keys.UNNEEDED_SINCE in each.node.annotations:
                scene.expires(due_at(scene, each))
        self._remove(due, rank)
        replacer = self._replacer(rank, limited=True)
        for group in replacer.replace(self._replaceable(due)):
            self.moves += group.moves
        with scene.trial.what_if():
            undecided = (each for each in candidates if each.row not in departures.rows)
            self._look_ahead([each for each in undecided if not self._is_stuck(each)], candidates, rank)

    def recheck(self, rows: Sequence[int]) -> None:
        """Try just these nodes, whose cool-down and turn under the drain limit are behind them."""
        self._replacing -= {self._scene.nodes[row].name for row in rows}
        candidates = by_merit(self._scene, self._candidates(set(rows)))
        self._remove(candidates, self._rank(candidates), limited=False)

    def _candidates(self, only: set[int] | None = None) -> list[Candidate]:
        scene, departures = self._scene, self._departures
        broken = {row for row, _ in broken_nodes(scene)}
        booting = scene.pools_in_flight()
        found, going = [], []
        for row, (node, state) in enumerate(zip(scene.nodes, scene.states, strict=True)):
            role, group, pool = scene.site(row)
            if state is NodeState.LEAVING:
                going.append(row)
            if group is None or row in broken:
                continue
            if state in (NodeState.LEAVING, NodeState.TERMINATED):
                departures.keep(row, Obstacle("Leaving", "it is being drained or deleted already"))
            elif node.name in self._replacing and pool in booting:
                departures.keep(row, Obstacle("AwaitingReplacement", "it drains once its successors are Ready"))
                departures.count_drain(group.pool.name)
                departures.sizes.remove(group, node)
                going.append(row)
            elif role is Role.BOOTING:
                departures.keep(row, Obstacle("Booting", "it is still booting"))
            elif only is None or row in only:
                examined = self._examine(row, group)
                if isinstance(examined, Obstacle):
                    departures.keep(row, examined)
                else:
                    found.append(examined)
        if found:
            dead = (
                row for row, node in enumerate(scene.nodes) if not node.ready and scene.site(row).role is Role.CLOSED
            )
            self._make_room_for(going, [row for row in dead if row not in departures.rows])
        return found

    def _examine(self, row: int, group: Group) -> Candidate | Obstacle:
        examined = examine(self._scene, self._departures.budgets, row, group)
        if isinstance(examined, Obstacle):
            return examined
        if row in self._pinned:
            return Obstacle("WaitingPods", f"{self._pinned[row]} is nominated to it")
        demand = self._wanted.get(group)
        if self._is_urgent(examined):
            return examined
        if (
            demand
            and self._scene.fit.static(demand.pod_class)[row]
            and examined.node.allocatable.covers(demand.pod_class.requests)
        ):
            who = slot_name(demand) if demand.is_slot else demand.pods[-1].key
            return Obstacle(demand.purpose if demand.is_slot else "WaitingPods", f"it would be bought again for {who}")
        slot = self._bought_for_slots.get(group)
        if slot and self._scene.fit.static(slot.pod_class)[row]:
            return Obstacle(slot.purpose, f"its group is growing for {slot_name(slot)}")
        if examined.pods and group.policy.scale_down == "empty":
            return Obstacle(
                "NotEmpty", f"it runs {examined.pods[0].key}, and pool {examined.pool} has scaleDown: empty"
            )
        return examined

    def _make_room_for(self, going: list[int], unready: list[int]) -> None:
        """The pods of nodes that are leaving already have the first call on room and on budgets.

        Those of unready nodes have it on room, since Kubernetes will soon evict them.
        """
        scene, budgets, leaving = self._scene, self._departures.budgets, set(going)
        pods = [pod for row in leaving.union(unready) for pod in scene.pods_on(row) if must_move(pod)]
        pods.sort(key=lambda pod: pod.key)
        for pod in pods:
            if scene.trial.rows[pod.node_name] in leaving and not isinstance(
                spending := budgets.cost_of([pod]), Obstacle
            ):
                budgets.spend(spending)
        demands = largest_first(each for each in demands_of(scene, pods) if not each.pod_class.trough)
        for demand in demands:
            self._placer.lift(demand)
        self._ready[going] = False
        allowed = scene.open_rows()
        allowed[going] = False
        self._placer.schedule(demands, allowed)
        self._guests += demands

    def _in_best_order(self, candidates: list[Candidate]) -> list[Candidate]:
        """By merit, unless more is saved by keeping a cheap node for the pods of a dear one."""
        usual = sorted(by_merit(self._scene, candidates), key=lambda each: not self._is_urgent(each))
        dearest = sorted(usual, key=lambda each: (not self._is_urgent(each), each.group.spec.priority, -each.price))
        if dearest == usual or len(usual) > (_FEW if any(not each.pods for each in usual) else _FEW // 3):
            return usual

        def saving(order: list[Candidate]) -> float:
            departures, saved = self._departures, 0.0
            with self._scene.trial.what_if():
                mover = self._mover(self._rank(order))
                for each in order:
                    held = departures.sizes.cannot_lose(each.group, each.node) or departures.budgets.refusal(
                        each.spending
                    )
                    if not (held or mover.empty(each)):
                        departures.remove(each, *self._why(each))
                        saved += each.price
            return round(saved, 9)

        return max((usual, dearest), key=saving)

    def _is_urgent(self, candidate: Candidate) -> bool:
        return self._scene.states[candidate.row] is NodeState.REMOVABLE or candidate.node.name in self._replacing

    def _is_stuck(self, candidate: Candidate) -> bool:
        """It has been tried, and not for want of a turn or a budget."""
        stay = self._departures.stays.get(candidate.row)
        return stay is not None and stay.why.reason not in ("DrainLimit", "DisruptionBudget")

    def _rank(self, candidates: Sequence[Candidate]) -> Floats:
        """Pods go first to nodes that stay anyway, fullest first, and then to the least likely to leave."""
        rank = self._placer.fullest_first()[: len(self._ready)].clip(-1, 1)
        rank[[each.row for each in reversed(candidates)]] = 2 + np.arange(len(candidates))
        return rank

    def _open(self) -> Mask:
        """Pods move only to nodes that are Ready now."""
        mask = np.zeros(len(self._scene.trial), np.bool_)
        mask[: len(self._ready)] = self._ready
        mask[list(self._departures.rows)] = False
        return mask

    def _mover(self, rank: Floats) -> Mover:
        return Mover(self._scene, self._slots, [*self._guests, *self.moves], self._open(), rank)

    def _remove(self, due: list[Candidate], rank: Floats, *, limited: bool = True) -> None:
        """Choose by tight packing, rehearse the drains together, and give back nodes until the rehearsal succeeds."""
        start, chosen = self._scene.trial.mark(), list[Candidate]()
        for _ in range(_ROUNDS):
            mover = self._mover(rank)
            more = list(self._sweep(due, mover, limited=limited))
            self._work += mover.work
            if not more:
                return
            hoped_for = [*chosen, *more]
            chosen = self._rehearsed(hoped_for, len(chosen), start)
            if (len(chosen) == len(hoped_for) and len(due) > _FEW) or self._work > _RETRY_WORK:
                return
            # What was given back, or the way that the pods really move, may free a turn, a budget or some room.
            due = [each for each in due if each not in more]

    def _sweep(self, candidates: Sequence[Candidate], mover: Mover, *, limited: bool) -> Iterator[Candidate]:
        departures = self._departures
        urgent = [each for each in candidates if self._is_urgent(each)]
        others = [each for each in candidates if not self._is_urgent(each)]
        queue, deferred = [urgent, others], []
        for part in queue:
            progress = False
            for each in fullest_zone_first(departures.sizes, part):
                obstacle = departures.sizes.cannot_lose(each.group, each.node) or departures.budgets.refusal(
                    each.spending
                )
                if not obstacle and limited and departures.drains_left(each.pool) <= 0:
                    obstacle = departures.limit_reached(each.pool)
                if obstacle := obstacle or mover.empty(each):
                    departures.keep(each.row, obstacle)
                    deferred += [each] * (obstacle.reason == "ZoneBalance")
                else:
                    departures.remove(each, *self._why(each))
                    progress = True
                    yield each
            if deferred and progress:
                queue.append(deferred)
                deferred = []

    def _rehearsed(self, chosen: list[Candidate], proven: int, start: int) -> list[Candidate]:
        """Those of the chosen that can drain together, as the first `proven` are known to."""
        departures, step = self._departures, max(1, len(chosen) // 100)
        while True:
            self._scene.trial.revert(start)
            self.moves = []
            if not chosen:
                return chosen
            for each in chosen:
                departures.remove(each, *self._why(each))
            self.moves, failed = rehearse(self._scene, self._slots, self._guests, chosen, self._open())
            if not failed:
                return chosen
            obstacle = lost_slot(failed[0]) if failed[0].is_slot else stranded(failed[0])
            origins = {pod.node_name for demand in failed for pod in demand.pods[len(demand.rows) :]}
            # Nodes of the stranded pods go back first; then those that were chosen last.
            suspects = sorted(chosen[proven:] or chosen, key=lambda each: each.node.name in origins)[::-1]
            for each in suspects[:step]:
                departures.keep(each.row, obstacle)
            returned = set(suspects[:step])
            chosen = [each for each in chosen if each not in returned]
            step += (step + 1) // 2 if len(chosen) > 20 else 0

    def _why(self, candidate: Candidate) -> tuple[WhyRemoved, str]:
        if candidate.node.name in self._replacing:
            return "Replaced", "its successors are Ready"
        if self._is_urgent(candidate):
            return "Removable", "it is marked for removal"
        if candidate.pods:
            return "Underused", "its pods fit on other nodes"
        return "Empty", "no pod needs it"

    def _replacer(self, rank: Floats, *, limited: bool) -> Replacer:
        guests = [*self._guests, *self.moves]
        return Replacer(self._scene, self._departures, self._slots, guests, self._open(), rank, limited=limited)

    def _replaceable(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        stays = self._departures.stays
        return [
            each
            for each in candidates
            if each.row not in self._departures.rows
            and each.node.name not in self._replacing
            and each.row in stays
            and stays[each.row].why.reason in _REPLACEABLE
        ]

    def _look_ahead(self, later: list[Candidate], candidates: list[Candidate], rank: Floats) -> None:
        """Find the nodes that only a timer, the drain limit or a budget keeps, so that their cool-down runs."""
        departures, mover = self._departures, self._mover(rank)
        refusals = {each: departures.budgets.refusal(each.spending) for each in later}
        # A budget may never open, so the nodes that wait for one must not use up the room that others could.
        for part in ([each for each in later if not refusals[each]], [each for each in later if refusals[each]]):
            for each in fullest_zone_first(departures.sizes, part):
                obstacle = departures.sizes.cannot_lose(each.group, each.node)
                outlook = "the pods planned for it fit on other nodes" if mover.has_guests(each.row) else ""
                if not obstacle and each.pods and mover.work > self._look_ahead_work:
                    obstacle = Obstacle(
                        "NotExamined", "this cycle's search ended before its turn; emptier nodes come first"
                    )
                if obstacle := obstacle or mover.empty(each):
                    departures.keep(each.row, refusals[each] or obstacle)
                else:
                    departures.remove(each, *self._why(each), spend=False)
                    outlook = outlook if outlook and not each.pods else self._why(each)[1]
                    self._await(each, refusals[each], each.group.price_of(each.node), outlook)
        if mover.work <= self._look_ahead_work:
            free = [each for each in self._replaceable(candidates) if not mover.has_guests(each.row)]
            for group in self._replacer(rank, limited=False).replace(free):
                for each in group.nodes:
                    self._await(each, None, group.saving_on(each), group.message)

    def _await(self, candidate: Candidate, refusal: Obstacle | None, saves: float | None, outlook: str) -> None:
        due = due_at(self._scene, candidate)
        if refusal:
            why, saves = refusal, None
        elif not (self._is_urgent(candidate) or self._scene.has_passed(due)):
            wait = format_duration(candidate.group.policy.scale_down_after)
            why = Obstacle("Cooldown", f"{outlook}; it leaves once it has been unneeded for {wait}")
        elif self._departures.drains_left(candidate.pool) < 0:
            why = self._departures.limit_reached(candidate.pool)
        else:
            why = Obstacle("NextCycle", f"{outlook}, once this cycle's other changes are made")
        self._departures.keep(candidate.row, why, unneeded=True, saves=saves)
