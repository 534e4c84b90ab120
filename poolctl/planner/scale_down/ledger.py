"""The record of which nodes leave and why the others stay, with what each pool's drain limit still allows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from poolctl.model.reasons import Obstacle
from poolctl.planner.result import Removal, WhyRemoved
from poolctl.planner.scale_down.budgets import Budgets
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.scale_down.causes import Buying, Cause, Waiver
from poolctl.planner.scale_down.local_volumes import LocalVolumes
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.snapshot.node_states import NodeState


class KeptReason(NamedTuple):
    """Why a node stays, whether its cool-down should run, and what its leaving would save an hour."""

    why: Obstacle
    unneeded: bool = False
    saves: float | None = None


class RemovalLedger:
    """Removals are undone when the trial is reverted. Reasons to stay are not; the last one given counts."""

    def __init__(self, planning: PlanningState, sizes: Sizes) -> None:
        self._planning, self.sizes = planning, sizes
        self.budgets = Budgets(planning)
        self.removals: list[Removal] = []
        self.rows: set[int] = set()
        self.kept: dict[int, KeptReason] = {}
        self._limits = {
            pool: policy.drain_limit(sum(group.current for group in planning.groups.of_pool(pool)))
            for pool, policy in planning.groups.policies.items()
        }
        self._draining = Counter(
            info.pool
            for row, state in enumerate(planning.cluster.states)
            if state is NodeState.LEAVING and (info := planning.cluster.info(row)).group
        )
        for row, state in enumerate(planning.cluster.states):
            if state is NodeState.LEAVING:
                self.budgets.spend_on_drain(row)

    def cannot_lose(self, candidate: Candidate, beside: Iterable[int] = ()) -> Obstacle | None:
        """What needs a working node, now that others leave: those recorded here, and the rows `beside` it."""
        obstacle = self.sizes.cannot_lose(candidate.group, candidate.node)
        if obstacle and not (obstacle.reason == "ZoneBalance" and Waiver.ZONE_BALANCE in candidate.waived):
            return obstacle
        if Waiver.LOCAL_DATA in candidate.waived:
            return None
        return LocalVolumes.of(self._planning).hold(candidate.row, self.rows.union(beside) if beside else self.rows)

    def limit(self, pool: str) -> int:
        return self._limits[pool]

    def drains_left(self, pool: str) -> int:
        return self._limits[pool] - self._draining[pool]

    def limit_reached(self, pool: str) -> Obstacle:
        return Obstacle("DrainLimit", f"pool {pool} may drain {self._limits[pool]} at once (maxConcurrentDrains)")

    def count_drain(self, pool: str) -> None:
        self._draining[pool] += 1
        self._planning.trial.on_revert(lambda: self._draining.subtract([pool]))

    def remove(
        self,
        candidate: Candidate,
        cause: Cause | None = None,
        message: str = "",
        waits_for: Sequence[str] = (),
        *,
        spend: bool = True,
    ) -> None:
        """The cause and the message default to the candidate's."""
        cause, message = cause or candidate.cause, message or candidate.message
        if Waiver.LOCAL_DATA in candidate.waived and (lost := LocalVolumes.of(self._planning).hold(candidate.row)):
            message += f", although {lost.message}"
        self.sizes.remove(candidate.group, candidate.node, broken=cause.buying is Buying.ALONGSIDE)
        if spend:
            self.budgets.spend(candidate.spending)
        self.count_drain(candidate.pool)
        self.rows.add(candidate.row)
        self._planning.trial.on_revert(lambda: self.rows.remove(candidate.row))
        self._record(candidate.node.name, candidate.group, cause.reason, message, waits_for)

    def remove_machine(self, group: Group, provider_id: str, cause: Cause, message: str) -> None:
        self.sizes.remove(group, None, broken=True)
        self._record(provider_id, group, cause.reason, message, ())

    def keep(self, row: int, why: Obstacle, *, unneeded: bool = False, saves: float | None = None) -> None:
        self.kept[row] = KeptReason(why, unneeded, saves)

    def _record(self, name: str, group: Group, why: WhyRemoved, message: str, waits_for: Sequence[str]) -> None:
        removal = Removal(name=name, node_group=group.name, reason=why, message=message, waits_for=list(waits_for))
        self.removals.append(removal)
        self._planning.trial.on_revert(self.removals.pop)
