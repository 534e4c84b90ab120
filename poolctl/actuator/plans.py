"""Planning again only when the answer could differ."""

from poolctl.actuator.observation import Observation
from poolctl.planner import planning
from poolctl.planner.result import Plan
from poolctl.snapshot.pod_index import PodIndex


class Plans:
    def __init__(self, *, bound: bool) -> None:
        self._bound = bound
        self.index = PodIndex()
        self._last: tuple[object, Plan] | None = None

    def plan(self, observed: Observation, version: object) -> Plan:
        """`version` stands for the cluster's objects: it must change whenever they do."""
        state = observed.state
        inputs = (version, observed.config, state.groups, state.memory, state.stale)
        if self._last is None or self._last[0] != inputs or observed.now >= self._last[1].notes.valid_until:
            self._last = (
                inputs,
                planning.plan(state, observed.config, observed.now, bound=self._bound, index=self.index),
            )
        return self._last[1]
