"""Finding the nodes that only a timer, the drain limit or a budget keeps, so that their cool-down runs."""

from collections import Counter

from poolctl.model import keys
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_duration
from poolctl.planner.placement.placer import Floats
from poolctl.planner.scale_down.candidate_set import CandidateSet
from poolctl.planner.scale_down.candidates import Candidate, due_at, fullest_zone_first
from poolctl.planner.scale_down.causes import REPLACED, Buying, Cause
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.scale_down.pace import TURNS
from poolctl.planner.state.planning_state import PlanningState

# Counted in demands placed. Judgements: with more, a cycle takes longer; with less, some cool-downs start later.
_WORK = 8_000
_LEAST_WORK = 400
# Cool-downs that may run in a pool, for each drain that it allows at once. A drain and the end of its machine take a
# minute at least, so this many keep the drains busy for the default cool-down, and more would only wait their turn.
_COOLING_PER_DRAIN = 10
_LEAST_COOLING = 100

_OUT_OF_WORK = Obstacle("NotExamined", "this cycle's search ended before its turn; emptier nodes come first")
_ENOUGH = Obstacle("NotExamined", "enough of its pool's nodes are to leave before it; see maxConcurrentDrains")


class LookAhead:
    def __init__(self, planning: PlanningState, ledger: RemovalLedger, candidate_set: CandidateSet) -> None:
        self._planning, self._ledger, self._candidate_set = planning, ledger, candidate_set
        # In a surge, growth must not wait for thoughts about what could leave later.
        self._most_work = max(_WORK - 2 * candidate_set.waiting_pods, _LEAST_WORK)

    def run(self, candidates: list[Candidate], rank: Floats) -> None:
        """Tries the removals that later cycles could make, and undoes them. Only the reasons to stay are kept."""
        with self._planning.trial.what_if():
            self._try(candidates, rank)

    def _try(self, candidates: list[Candidate], rank: Floats) -> None:
        # A rollout has no cool-down to start. Only its nodes that have successors must be known to be still on course.
        replacing = self._candidate_set.replacing
        candidates = [each for each in candidates if not each.cause.rolls or each.node.name in replacing]
        later = [each for each in candidates if each.row not in self._ledger.rows and not self._is_stuck(each)]
        ledger, mover = self._ledger, self._candidate_set.mover(rank)
        refusals = {each: ledger.budgets.refusal(each.spending) for each in later}
        # A budget may never open, so the nodes that wait for one must not use up the room that others could.
        for part in ([each for each in later if not refusals[each]], [each for each in later if refusals[each]]):
            cooling = Counter(each.pool for each in part if each.pods and _has_timer(each))
            for each in fullest_zone_first(ledger.sizes, part):
                obstacle = ledger.cannot_lose(each)
                outlook = "the pods planned for it fit on other nodes" if mover.has_planned_pods(each.row) else ""
                if not obstacle and each.pods and mover.work > self._most_work:
                    obstacle = _OUT_OF_WORK
                starts = bool(each.pods) and each.cause.cools_down and not _has_timer(each)
                if not obstacle and starts and cooling[each.pool] >= self._most_cooling(each.pool):
                    obstacle = _ENOUGH
                obstacle = obstacle or self._candidate_set.would_move_twice(each, mover)
                if obstacle := obstacle or self._candidate_set.empty_if_it_pays(each, mover):
                    ledger.keep(each.row, refusals[each] or obstacle)
                else:
                    ledger.remove(each, spend=False)
                    cooling[each.pool] += starts
                    outlook = outlook if outlook and not each.pods else each.message
                    self._await(each, each.cause, refusals[each], each.group.price_of(each.node), outlook)
        if mover.work <= self._most_work:
            free = [
                each for each in self._candidate_set.replaceable(candidates) if not mover.has_planned_pods(each.row)
            ]
            for group in self._candidate_set.replacer(rank, limited=False).replace(free):
                for each in group.nodes:
                    cause = REPLACED if each.cause.buying is Buying.IF_CHEAPER else each.cause
                    self._await(each, cause, None, group.saving_on(each), group.message)

    def _most_cooling(self, pool: str) -> int:
        return max(_LEAST_COOLING, _COOLING_PER_DRAIN * self._ledger.pace.limit(pool))

    def _is_stuck(self, candidate: Candidate) -> bool:
        """It has been tried, and not for want of a turn or a budget."""
        stay = self._ledger.kept.get(candidate.row)
        return stay is not None and stay.why.reason not in (*TURNS, "DisruptionBudget")

    def _await(
        self, candidate: Candidate, cause: Cause, refusal: Obstacle | None, saves: float | None, outlook: str
    ) -> None:
        due = due_at(self._planning, candidate)
        if refusal:
            why, saves = refusal, None
        elif candidate.cause.cools_down and not self._planning.timeline.has_passed(due):
            wait = format_duration(candidate.group.policy.scale_down_after)
            why = Obstacle("Cooldown", f"{outlook}; it leaves once it has been unneeded for {wait}")
        elif overrun := self._ledger.pace.overrun(candidate.group, cause):
            why = overrun
        else:
            why = Obstacle("NextCycle", f"{outlook}, once this cycle's other changes are made")
        self._ledger.keep(candidate.row, why, unneeded=True, saves=saves)


def _has_timer(candidate: Candidate) -> bool:
    return keys.UNNEEDED_SINCE in candidate.node.annotations
