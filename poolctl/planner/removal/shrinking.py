"""One cycle's removals of working nodes, tried on one shared trial with one ledger of disruption budgets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from poolctl.model import keys
from poolctl.planner.placing import Demand, Floats
from poolctl.planner.removal.candidates import Candidate, by_merit, due_at, fullest_zone_first
from poolctl.planner.removal.departures import Departures
from poolctl.planner.removal.look_ahead import LookAhead
from poolctl.planner.removal.moving import Mover
from poolctl.planner.removal.rehearsal import rehearse
from poolctl.planner.removal.shortlist import FEW, Shortlist
from poolctl.planner.scene import Scene
from poolctl.planner.slots import Slots
from poolctl.planner.waiting import Waiting

_RETRY_WORK = 4_000  # demands placed
_ROUNDS = 5


class Shrinking:
    def __init__(
        self, scene: Scene, departures: Departures, slots: Slots, buyers: Sequence[Demand], waiting: Waiting
    ) -> None:
        self._scene, self._departures, self._slots = scene, departures, slots
        self._shortlist = Shortlist(scene, departures, slots, buyers, waiting)
        self._work = 0

    @property
    def moves(self) -> list[Demand]:
        """The pods of the nodes that leave."""
        return self._shortlist.moves

    def run(self) -> None:
        scene = self._scene
        candidates = self._shortlist.in_best_order(self._shortlist.candidates())
        if not candidates:
            return
        rank = self._shortlist.rank(candidates)
        due = [each for each in candidates if not each.cause.cools_down or due_at(scene, each) <= scene.now]
        for each in candidates:
            if keys.UNNEEDED_SINCE in each.node.annotations:
                scene.expires(due_at(scene, each))
        self._remove(due, rank)
        replacer = self._shortlist.replacer(rank, limited=True)
        for group in replacer.replace(self._shortlist.replaceable(due)):
            self._shortlist.moves += group.moves
        with scene.trial.what_if():
            LookAhead(scene, self._departures, self._shortlist).run(candidates, rank)

    def recheck(self, rows: Sequence[int]) -> None:
        """Try just these nodes, whose cool-down and turn under the drain limit are behind them.

        Budgets come last: a drain spends its own as it goes, and that must not hide a reason to give it up.
        """
        departures = self._departures
        self._shortlist.replacing -= {self._scene.nodes[row].name for row in rows}
        candidates = by_merit(self._scene, self._shortlist.candidates(set(rows)))
        unbudgeted = [replace(each, spending=Counter()) for each in candidates]
        with self._scene.trial.what_if():
            self._remove(unbudgeted, self._shortlist.rank(candidates), limited=False)
            free = [each for each in candidates if each.row in departures.rows]
        for each in free:
            if obstacle := departures.budgets.refusal(each.spending):
                departures.keep(each.row, obstacle)
            else:
                departures.remove(each)

    def _remove(self, due: list[Candidate], rank: Floats, *, limited: bool = True) -> None:
        """Choose by tight packing, rehearse the drains together, and give back nodes until the rehearsal succeeds."""
        start, chosen = self._scene.trial.mark(), list[Candidate]()
        for _ in range(_ROUNDS):
            mover = self._shortlist.mover(rank)
            more = list(self._sweep(due, mover, limited=limited))
            self._work += mover.work
            if not more:
                return
            hoped_for = [*chosen, *more]
            chosen = self._rehearsed(hoped_for, len(chosen), start)
            if (len(chosen) == len(hoped_for) and len(due) > FEW) or self._work > _RETRY_WORK:
                return
            # What was given back, or the way that the pods really move, may free a turn, a budget or some room.
            due = [each for each in due if each not in more]

    def _sweep(self, candidates: Sequence[Candidate], mover: Mover, *, limited: bool) -> Iterator[Candidate]:
        departures = self._departures
        urgent = [each for each in candidates if not each.cause.cools_down]
        others = [each for each in candidates if each.cause.cools_down]
        queue, deferred = [urgent, others], []
        for part in queue:
            progress = False
            for each in fullest_zone_first(departures.sizes, part):
                obstacle = departures.cannot_lose(each) or departures.budgets.refusal(each.spending)
                if not obstacle and limited and departures.drains_left(each.pool) <= 0:
                    obstacle = departures.limit_reached(each.pool)
                if obstacle := obstacle or mover.empty(each):
                    departures.keep(each.row, obstacle)
                    deferred += [each] * (obstacle.reason == "ZoneBalance")
                else:
                    departures.remove(each)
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
            self._shortlist.moves = []
            if not chosen:
                return chosen
            for each in chosen:
                departures.remove(each)
            self._shortlist.moves, obstacle, origins = rehearse(
                self._scene, self._slots, self._shortlist.guests, chosen, self._shortlist.open_rows()
            )
            if not obstacle:
                return chosen
            # Nodes of the stranded pods go back first; then those that were chosen last.
            suspects = sorted(chosen[proven:] or chosen, key=lambda each: each.node.name in origins)[::-1]
            for each in suspects[:step]:
                departures.keep(each.row, obstacle)
            returned = set(suspects[:step])
            chosen = [each for each in chosen if each not in returned]
            step += (step + 1) // 2 if len(chosen) > 20 else 0
