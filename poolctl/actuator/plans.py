"""Planning again only when the answer could differ."""

from poolctl.actuator.observation import Observation
from poolctl.planner import planning
from poolctl.planner.result import Plan


class Plans:
    def __init__(self, *, bound: bool) -> None:
        self._bound = bound
        self._last: tuple[object, Plan] | None = None

    def plan(self, view: Observation, version: object) -> Plan:
        """`version` stands for the cluster's objects: it must change whenever they do."""
        state = view.state
        inputs = (version, view.config, state.groups, state.memory, state.stale)
        if self._last is None or self._last[0] != inputs or view.now >= self._last[1].valid_until:
            self._last = inputs, planning.plan(state, view.config, view.now, bound=self._bound)
        return self._last[1]
