"""The record of which nodes leave and why the others stay."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from poolctl.model import keys
from poolctl.model.reasons import Obstacle
from poolctl.planner.result import Removal, WhyRemoved
from poolctl.planner.scale_down.budgets import Budgets
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.scale_down.causes import Buying, Cause, Waiver, cause_named
from poolctl.planner.scale_down.local_volumes import LocalVolumes
from poolctl.planner.scale_down.pace import Pace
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
        self.interrupted: set[int] = set()  # rows whose pods wait for nodes already, be they held or draining
        self.kept: dict[int, KeptReason] = {}
        self.pace = Pace(planning)
        for row, (node, state) in enumerate(zip(planning.cluster.nodes, planning.cluster.states, strict=True)):
            if state is NodeState.LEAVING:
                self.budgets.spend_on_drain(row)
                if group := planning.cluster.info(row).group:
                    self.pace.count(group, row, cause_named(node.annotations.get(keys.DRAIN_REASON)))

    def cannot_lose(self, candidate: Candidate, beside: Iterable[int] = ()) -> Obstacle | None:
        """What needs a working node, now that others leave: those recorded here, and the rows `beside` it."""
        obstacle = self.sizes.cannot_lose(candidate.group, candidate.node)
        if obstacle and not (obstacle.reason == "ZoneBalance" and Waiver.ZONE_BALANCE in candidate.waived):
            return obstacle
        if Waiver.LOCAL_DATA in candidate.waived:
            return None
        return LocalVolumes.of(self._planning).hold(candidate.row, self.rows.union(beside) if beside else self.rows)

    def not_its_turn(self, candidate: Candidate, cause: Cause | None = None) -> Obstacle | None:
        return self.pace.refusal(candidate.group, candidate.row, cause or candidate.cause)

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
        self.sizes.remove(candidate.group, candidate.node, broken=cause.buying in (Buying.AT_ONCE, Buying.ALONGSIDE))
        if spend:
            self.budgets.spend(candidate.spending)
        self.pace.count(candidate.group, candidate.row, cause)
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
