"""One cycle's removals of working nodes, tried on one shared trial with one ledger of disruption budgets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from poolctl.model import keys
from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.placer import Demand, Floats
from poolctl.planner.placement.waiting import Waiting
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.scale_down.candidate_set import FEW, CandidateSet
from poolctl.planner.scale_down.candidates import Candidate, due_at, fullest_zone_first
from poolctl.planner.scale_down.causes import Buying
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.scale_down.look_ahead import LookAhead
from poolctl.planner.scale_down.moving import Mover
from poolctl.planner.scale_down.rehearsal import rehearse
from poolctl.planner.state.planning_state import PlanningState

# Limits on trying again after a rehearsal gives nodes back. Judgements: what is missed waits for the next cycle.
_RETRY_WORK = 4_000  # demands placed
_ROUNDS = 5
_MOST_CORNERED = 50  # nodes of one pool that are tried for leaving with no successor; it only bounds the time


class Shrinking:
    def __init__(
        self, planning: PlanningState, ledger: RemovalLedger, slots: Slots, buyers: Sequence[Demand], waiting: Waiting
    ) -> None:
        self._planning, self._ledger, self._slots = planning, ledger, slots
        self._candidate_set = CandidateSet(planning, ledger, slots, buyers, waiting)
        self._work = 0
        self.candidates: list[Candidate] = []  # in the order in which they would leave

    @property
    def moves(self) -> list[Demand]:
        """The pods of the nodes that leave."""
        return self._candidate_set.moves

    def run(self) -> None:
        planning = self._planning
        self.candidates = candidates = self._candidate_set.in_best_order(self._candidate_set.candidates())
        self._candidate_set.name_full_nodes()
        if not candidates:
            return
        rank = self._candidate_set.rank(candidates)
        due = [each for each in candidates if not each.cause.cools_down or due_at(planning, each) <= planning.now]
        for each in candidates:
            if keys.UNNEEDED_SINCE in each.node.annotations:
                planning.timeline.expires(due_at(planning, each))
        self._remove(due, rank)
        replacer = self._candidate_set.replacer(rank, limited=True)
        for group in replacer.replace(self._candidate_set.replaceable(due)):
            self._candidate_set.moves += group.moves
        self._finish_rollouts([each for each in self._candidate_set.replaceable(due) if each.cause.rolls], rank)
        LookAhead(planning, self._ledger, self._candidate_set).run(candidates, rank)

    def _finish_rollouts(self, stuck: list[Candidate], rank: Floats) -> None:
        """For the nodes that got no successor: let one go first if none can be had, and say what holds the others.

        At maxSize, that one frees a place for all later successors, at the price of moving its own pods twice.
        """
        ledger, chosen = self._ledger, self._candidate_set
        for pool in dict.fromkeys(each.pool for each in stuck):
            if not ledger.pace.is_idle(pool) or pool in self._planning.cluster.pools_in_flight():
                continue
            # A back-off or a stock-out passes, so the successor is worth waiting for.
            cornered = [each for each in stuck if each.pool == pool and ledger.sizes.may_grow(each.group)]
            earlier, planned_pods = chosen.moves, chosen.planned_pods
            chosen.moves, chosen.planned_pods = [], [*planned_pods, *earlier]
            for each in cornered[:_MOST_CORNERED]:
                if ledger.pace.is_idle(pool):
                    self._remove([each], rank, thrifty=False)
            chosen.moves, chosen.planned_pods = [*earlier, *chosen.moves], planned_pods
        for each in (each for each in stuck if each.row not in ledger.rows):
            why = ledger.kept[each.row].why
            if full := ledger.sizes.obstacle(each.group):
                remedy = "raise that limit by one, so that a successor can start first"
                message = f"{why.message}, and no successor can be bought: {full.message}"
                why = Obstacle(full.reason, message, why.pod, remedy=remedy * ledger.sizes.may_grow(each.group))
            ledger.keep(each.row, ledger.not_its_turn(each) or ledger.budgets.refusal(each.spending) or why)

    def recheck(self, rows: Sequence[int]) -> None:
        """Try just these nodes, whose cool-down and turn under the drain limit are behind them.

        Budgets come last: a drain spends its own as it goes, and that must not hide a reason to give it up.
        """
        ledger = self._ledger
        self._candidate_set.replacing -= {self._planning.cluster.nodes[row].name for row in rows}
        candidates = self._candidate_set.by_merit(self._candidate_set.candidates(set(rows)))
        unbudgeted = [replace(each, spending=Counter()) for each in candidates]
        with self._planning.trial.what_if():
            self._remove(unbudgeted, self._candidate_set.rank(candidates), limited=False, thrifty=False)
            free = [each for each in candidates if each.row in ledger.rows]
        for each in free:
            if obstacle := ledger.budgets.refusal(each.spending):
                ledger.keep(each.row, obstacle)
            else:
                ledger.remove(each)

    def _remove(self, due: list[Candidate], rank: Floats, *, limited: bool = True, thrifty: bool = True) -> None:
        """Choose by tight packing, rehearse the drains together, and give back nodes until the rehearsal succeeds.

        If `thrifty`, a node stays if its evictions cost more than it saves, or if they would send its pods to one
        that a rollout is about to replace.
        """
        start, chosen = self._planning.trial.mark(), list[Candidate]()
        for _ in range(_ROUNDS):
            mover = self._candidate_set.mover(rank, rechecking=not limited)
            more = list(self._sweep(due, mover, limited=limited, thrifty=thrifty))
            self._work += mover.work
            if not more:
                return
            hoped_for = [*chosen, *more]
            chosen = self._rehearsed(hoped_for, len(chosen), start)
            if (len(chosen) == len(hoped_for) and len(due) > FEW) or self._work > _RETRY_WORK:
                return
            # What was given back, or the way that the pods really move, may free a turn, a budget or some room.
            due = [each for each in due if each not in more]

    def _sweep(
        self, candidates: Sequence[Candidate], mover: Mover, *, limited: bool, thrifty: bool
    ) -> Iterator[Candidate]:
        ledger = self._ledger
        begun = [each for each in candidates if each.node.name in self._candidate_set.replacing]
        urgent = [each for each in candidates if not each.cause.cools_down and each not in begun]
        others = [each for each in candidates if each.cause.cools_down]
        queue, deferred = [begun, urgent, others], []
        for part in queue:
            progress = False
            for each in fullest_zone_first(ledger.sizes, part):
                needed, refusal = ledger.cannot_lose(each), ledger.budgets.refusal(each.spending)
                # A successor would make up the pool's size, so it is the budget that holds such a node.
                obstacle = (refusal or needed) if each.cause.buying is Buying.FIRST else (needed or refusal)
                if not obstacle and limited:
                    obstacle = ledger.not_its_turn(each)
                if not obstacle and thrifty:
                    obstacle = self._candidate_set.would_move_twice(each, mover)
                if not obstacle:
                    obstacle = self._candidate_set.empty_if_it_pays(each, mover) if thrifty else mover.empty(each)
                if obstacle:
                    ledger.keep(each.row, obstacle)
                    deferred += [each] * (obstacle.reason == "ZoneBalance")
                else:
                    ledger.remove(each)
                    progress = True
                    yield each
            if deferred and progress:
                queue.append(deferred)
                deferred = []

    def _rehearsed(self, chosen: list[Candidate], proven: int, start: int) -> list[Candidate]:
        """Those of the chosen that can drain together, as the first `proven` are known to."""
        ledger, step = self._ledger, max(1, len(chosen) // 100)
        while True:
            self._planning.trial.revert(start)
            self._candidate_set.moves = []
            if not chosen:
                return chosen
            for each in chosen:
                ledger.remove(each)
            self._candidate_set.moves, obstacle, origins = rehearse(
                self._planning.cluster,
                self._slots,
                self._candidate_set.planned_pods,
                chosen,
                self._candidate_set.open_rows(),
            )
            if not obstacle:
                return chosen
            # Nodes of the stranded pods go back first; then those that were chosen last.
            suspects = sorted(chosen[proven:] or chosen, key=lambda each: each.node.name in origins)[::-1]
            for each in suspects[:step]:
                ledger.keep(each.row, obstacle)
            returned = set(suspects[:step])
            chosen = [each for each in chosen if each not in returned]
            step += (step + 1) // 2 if len(chosen) > 20 else 0
