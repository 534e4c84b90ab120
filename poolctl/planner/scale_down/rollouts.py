"""The nodes that are due to be replaced because they are unhealthy, drifted or old, and what puts that off.

A node is due whether or not anything may be done about it, and the plan reports it either way. While its cause is
put off, the cause does not propose it, so it can still leave as empty or underused.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from poolctl.config.policy import next_window
from poolctl.model import keys
from poolctl.model.evictions import rollout_of
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_duration, format_time
from poolctl.planner.result import WhyRolled
from poolctl.planner.scale_down.drift import drifted_nodes, revision_of
from poolctl.planner.scale_down.repair import damage_of, widespread_damage
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.node_states import NodeState


class Due(NamedTuple):
    message: str
    since: float | None  # a drift has no known start
    put_off: Obstacle | None


class Rollouts:
    @classmethod
    def of(cls, planning: PlanningState) -> "Rollouts":
        return planning.trial.cached("rollouts", lambda: cls(planning))

    def __init__(self, planning: PlanningState) -> None:
        self._planning = planning
        self.proven: set[Group] = set()  # a successor from its present template has been healthy
        self.failed: dict[Group, str] = {}  # or has not
        for each in planning.memory.verdicts:
            # A group that cannot be read has no revision to compare.
            if (group := planning.groups.get(each.group)) and (group.fault or each.revision == revision_of(group)):
                if each.failure:
                    self.failed[group] = each.failure
                else:
                    self.proven.add(group)
        self._stopped = dict(self._resting()) | {group.pool.name: self._stop(group) for group in self.failed}
        self.due: dict[int, dict[WhyRolled, Due]] = defaultdict(dict)  # by row, in the order of the causes
        replacing = set(planning.memory.replacing)
        ordered_for = {each.node: each.reason for each in planning.memory.successions if each.node in replacing}
        for row, (node, state) in enumerate(zip(planning.cluster.nodes, planning.cluster.states, strict=True)):
            if (group := planning.cluster.info(row).group) and state is not NodeState.TERMINATED:
                for reason, due in self._find(row, group):
                    # What has begun is finished, though a window closes or another successor fails meanwhile.
                    begun = reason in (ordered_for.get(node.name), node.annotations.get(keys.DRAIN_REASON))
                    finishes = begun and due.put_off and due.put_off.reason in ("OutsideWindow", "RolloutStopped")
                    self.due[row][reason] = due._replace(put_off=None) if finishes else due

    def stopped(self, pool: str) -> Obstacle | None:
        """A pool's groups often share an image, so one failure stops them all."""
        return self._stopped.get(pool)

    def _resting(self) -> Iterator[tuple[str, Obstacle]]:
        planning = self._planning
        pools = {rollout_of(pool): pool for pool in planning.groups.policies}
        for each in planning.memory.drain_backoffs:
            if each.name in pools and not planning.timeline.has_passed(each.until):
                message = f"the rollout rests until {format_time(each.until)}: {each.message}"
                remedy = f"wait, or annotate a node of the pool with {keys.RETRY_ROLLOUT}"
                yield pools[each.name], Obstacle("RolloutStopped", message, remedy=remedy)

    def _stop(self, group: Group) -> Obstacle:
        remedy = f"change the template of {group.name}, or annotate a node of the pool with {keys.RETRY_ROLLOUT}"
        return Obstacle("RolloutStopped", f"the rollout has stopped: {self.failed[group]}", remedy=remedy)

    def _find(self, row: int, group: Group) -> Iterator[tuple[WhyRolled, Due]]:
        planning, policy = self._planning, group.policy
        node = planning.cluster.nodes[row]
        if complaint := planning.memory.unfit.get(node.name):
            yield "Unhealthy", Due(f"it was bought as a successor, but {complaint}", node.created, None)
        elif node.faults and (damage := damage_of(node)) and planning.timeline.has_passed(damage.due):
            yield "Unhealthy", Due(damage.message, damage.due, widespread_damage(planning, row))
        if drift := drifted_nodes(planning).get(node.name):
            off = Obstacle("ReportOnly", "replaceDrifted is off", remedy="set replaceDrifted: true")
            yield "Drifted", Due(drift, None, self._put_off(group, "Drifted") if policy.replace_drifted else off)
        # A manifest that a person wrote may have no creation time.
        if (age := policy.max_node_age) and node.created and planning.timeline.has_passed(node.created + age):
            message = f"it passed maxNodeAge ({format_duration(age)}) at {format_time(node.created + age)}"
            yield "Expired", Due(message, node.created + age, self._put_off(group, "Expired"))

    def _put_off(self, group: Group, reason: WhyRolled) -> Obstacle | None:
        if group.status and group.status.rolling:
            return Obstacle("Rolling", f"{group.name} is being rolled: {group.status.rolling}")
        return self.stopped(group.pool.name) or outside_window(self._planning, group, reason)


def outside_window(planning: PlanningState, group: Group, reason: str) -> Obstacle | None:
    def find() -> Obstacle:
        opens = next_window(group.pool, reason, planning.now)
        when = f"until {format_time(opens)}" if opens < math.inf else "at present"
        key = f"drainsByCause.{reason.lower()}"
        message = f"pool {group.pool.name} has {key}: 0 {when}"
        return Obstacle("OutsideWindow", message, remedy=f"wait for a schedule that raises {key}, or raise it")

    return (
        planning.trial.cached((outside_window, group.pool.name, reason), find)
        if group.policy.suspends(reason)
        else None
    )
