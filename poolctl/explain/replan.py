"""A plan made again, with the planner's working state kept, so that many pods and nodes can be explained from it."""

from functools import cached_property
from typing import NamedTuple

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.planner.cycle import Cycle
from poolctl.planner.markets import avoiding_markets
from poolctl.planner.output.write_up import write_up
from poolctl.planner.result import Plan
from poolctl.snapshot.pod_index import PodIndex


class Decided(NamedTuple):
    cycle: Cycle
    plan: Plan


class Replan:
    """Nothing is worked out until it is asked for. It is for one thread at a time."""

    def __init__(self, state: ClusterState, config: Config, now: float) -> None:
        self.state, self.config, self.now = state, config, now
        self._index = PodIndex()

    @cached_property
    def before(self) -> Cycle:
        """The cycle before anything is decided. Do not keep it, since `after` goes on from it."""
        state = avoiding_markets(self.state, self.config, self.now, index=self._index)
        return Cycle(state, self.config, self.now, index=self._index)

    @cached_property
    def after(self) -> Decided:
        cycle = self.before
        del self.before
        cycle.decide(bound=False)
        return Decided(cycle, write_up(cycle))
