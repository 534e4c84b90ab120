"""Planning again only when the answer could differ."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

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
            with _collection_put_off():
                plan = planning.plan(state, observed.config, observed.now, bound=self._bound, index=self.index)
            self._last = inputs, plan
        return self._last[1]


@contextmanager
def _collection_put_off() -> Iterator[None]:
    """What a plan builds lives until it ends. Collecting meanwhile frees nothing, and takes a quarter of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
