"""Finding the nodes that only a timer, the drain limit or a budget keeps, so that their cool-down runs."""

from poolctl.model.times import format_duration
from poolctl.planner.groups import Obstacle
from poolctl.planner.placing import Floats
from poolctl.planner.removal.candidates import Candidate, due_at, fullest_zone_first
from poolctl.planner.removal.departures import Departures
from poolctl.planner.removal.shortlist import Shortlist
from poolctl.planner.scene import Scene

# Counted in demands placed.
_WORK = 8_000
_LEAST_WORK = 400


class LookAhead:
    def __init__(self, scene: Scene, departures: Departures, shortlist: Shortlist) -> None:
        self._scene, self._departures, self._shortlist = scene, departures, shortlist
        # In a surge, growth must not wait for thoughts about what could leave later.
        self._most_work = max(_WORK - 2 * shortlist.waiting_pods, _LEAST_WORK)

    def run(self, candidates: list[Candidate], rank: Floats) -> None:
        """Call it inside `Trial.what_if`. Only its reasons to stay outlast that."""
        later = [each for each in candidates if each.row not in self._departures.rows and not self._is_stuck(each)]
        departures, mover = self._departures, self._shortlist.mover(rank)
        refusals = {each: departures.budgets.refusal(each.spending) for each in later}
        # A budget may never open, so the nodes that wait for one must not use up the room that others could.
        for part in ([each for each in later if not refusals[each]], [each for each in later if refusals[each]]):
            for each in fullest_zone_first(departures.sizes, part):
                obstacle = departures.cannot_lose(each)
                outlook = "the pods planned for it fit on other nodes" if mover.has_guests(each.row) else ""
                if not obstacle and each.pods and mover.work > self._most_work:
                    obstacle = Obstacle(
                        "NotExamined", "this cycle's search ended before its turn; emptier nodes come first"
                    )
                if obstacle := obstacle or mover.empty(each):
                    departures.keep(each.row, refusals[each] or obstacle)
                else:
                    departures.remove(each, spend=False)
                    outlook = outlook if outlook and not each.pods else each.cause.message
                    self._await(each, refusals[each], each.group.price_of(each.node), outlook)
        if mover.work <= self._most_work:
            free = [each for each in self._shortlist.replaceable(candidates) if not mover.has_guests(each.row)]
            for group in self._shortlist.replacer(rank, limited=False).replace(free):
                for each in group.nodes:
                    self._await(each, None, group.saving_on(each), group.message)

    def _is_stuck(self, candidate: Candidate) -> bool:
        """It has been tried, and not for want of a turn or a budget."""
        stay = self._departures.stays.get(candidate.row)
        return stay is not None and stay.why.reason not in ("DrainLimit", "DisruptionBudget")

    def _await(self, candidate: Candidate, refusal: Obstacle | None, saves: float | None, outlook: str) -> None:
        due = due_at(self._scene, candidate)
        if refusal:
            why, saves = refusal, None
        elif candidate.cause.cools_down and not self._scene.has_passed(due):
            wait = format_duration(candidate.group.policy.scale_down_after)
            why = Obstacle("Cooldown", f"{outlook}; it leaves once it has been unneeded for {wait}")
        elif self._departures.drains_left(candidate.pool) < 0:
            why = self._departures.limit_reached(candidate.pool)
        else:
            why = Obstacle("NextCycle", f"{outlook}, once this cycle's other changes are made")
        self._departures.keep(candidate.row, why, unneeded=True, saves=saves)
