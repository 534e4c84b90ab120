"""How many nodes may be leaving a pool at once: in all, for each cause, and while a new template is on trial."""

import math
from collections import Counter

from poolctl.model.reasons import Obstacle
from poolctl.planner.scale_down.causes import DRIFTED, EXPIRED, Cause
from poolctl.planner.scale_down.rollouts import Rollouts, outside_window
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planning_state import PlanningState

# A node that is kept for one of these only waits for others to finish, or for the hour.
TURNS = ("DrainLimit", "FirstNode", "OutsideWindow")


class Pace:
    """What is counted is given back when the trial is reverted."""

    def __init__(self, planning: PlanningState) -> None:
        self._planning = planning
        self._sizes = {
            pool: sum(group.current for group in planning.groups.of_pool(pool)) for pool in planning.groups.policies
        }
        self._limits = {
            pool: policy.drain_limit(self._sizes[pool]) for pool, policy in planning.groups.policies.items()
        }
        self._in_pool: Counter[str] = Counter()
        self._for_cause: Counter[tuple[str, str]] = Counter()
        self._on_trial: Counter[str] = (
            Counter()
        )  # by pool: nodes that leave although their group's template is unproven

    def limit(self, pool: str) -> int:
        return self._limits[pool]

    def left(self, pool: str) -> int:
        return self._limits[pool] - self._in_pool[pool]

    def limit_reached(self, pool: str) -> Obstacle:
        return Obstacle("DrainLimit", f"pool {pool} may drain {self._limits[pool]} at once (maxConcurrentDrains)")

    def is_idle(self, pool: str) -> bool:
        return not self._in_pool[pool]

    def left_for(self, pool: str, cause: Cause) -> int:
        return min(self.left(pool), self._limit_for(pool, cause) - self._for_cause[pool, cause.reason])

    def refusal(self, group: Group, row: int, cause: Cause) -> Obstacle | None:
        """Why it is not this node's turn."""
        pool = group.pool.name
        if self._is_on_trial(group, row, cause) and self._on_trial[pool]:
            return Obstacle("FirstNode", "one node is replaced first, to see that its successor is healthy")
        if self.left(pool) <= 0:
            return self.limit_reached(pool)
        if self._planning.cluster.nodes[row].name in self._planning.memory.replacing or self.left_for(pool, cause) > 0:
            return None
        return self._cause_limit_reached(group, cause)

    def overrun(self, group: Group, cause: Cause) -> Obstacle | None:
        """The drain limit that has been passed, if any, by a node that was counted without being checked first."""
        pool = group.pool.name
        if self.left(pool) < 0:
            return outside_window(self._planning, group, cause.reason) or self.limit_reached(pool)
        return self._cause_limit_reached(group, cause) if self.left_for(pool, cause) < 0 else None

    def _cause_limit_reached(self, group: Group, cause: Cause) -> Obstacle:
        pool = group.pool.name
        message = f"pool {pool} may drain {self._limit_for(pool, cause)} at once as {cause.reason} (drainsByCause)"
        remedy = f"wait, or raise drainsByCause.{cause.reason.lower()}"
        return outside_window(self._planning, group, cause.reason) or Obstacle("DrainLimit", message, remedy=remedy)

    def count(self, group: Group, row: int, cause: Cause) -> None:
        pool, on_trial = group.pool.name, self._is_on_trial(group, row, cause)

        def change(count: int) -> None:
            self._in_pool[pool] += count
            self._for_cause[pool, cause.reason] += count
            self._on_trial[pool] += count * on_trial

        change(1)
        self._planning.trial.on_revert(lambda: change(-1))

    def _limit_for(self, pool: str, cause: Cause) -> int:
        if pace := self._planning.groups.policies[pool].drains_by_cause.get(cause.reason):
            return pace.of(self._sizes[pool])
        # Nodes that were bought together expire together. However high the pool's limit, half of them stay in service.
        return math.ceil(self._sizes[pool] / 2) if cause is EXPIRED else self._limits[pool]

    def _is_on_trial(self, group: Group, row: int, cause: Cause) -> bool:
        """An expired node that has also drifted tests the new template just as well."""
        if cause is not DRIFTED and cause is not EXPIRED:
            return False
        rollouts = Rollouts.of(self._planning)
        return group not in rollouts.proven and DRIFTED.reason in rollouts.due.get(row, ())
