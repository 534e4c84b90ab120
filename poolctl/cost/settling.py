"""Where a cluster comes to rest under poolctl: plan, carry the plan out on a copy, and repeat.

Cool-downs have passed, and a budget recovers between rounds. The clock stands still, so today's schedules apply.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from poolctl.config.schema import Config, DrainsByCause, MachineType, Overrides
from poolctl.config.values import DrainLimit
from poolctl.cost.bill import Bill, bill_of, total_of
from poolctl.model.cluster import ClusterState
from poolctl.model.groups import MAX_COUNT
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.model.workloads import DisruptionBudget
from poolctl.planner.outcome import ForSale, carry_out
from poolctl.planner.result import Plan

# Drain limits and budgets decide which nodes leave together, and so where a small cluster ends up. A large one would
# need hundreds of rounds under them, so there, and after this many rounds, they no longer slow anything down.
_PACED_NODES = 100
_PACED_ROUNDS = 10
_MOST_ROUNDS = 60
_LONG_AGO = 366 * 86400.0


@dataclass
class Effort:
    """Counted work, so that equal input gives an equal report."""

    # Planning 5,000 nodes takes about 40 microseconds a unit, so this is two or three rounds in about 20 s.
    left: int = 500_000

    def allows(self, state: ClusterState, rounds: int = 1) -> bool:
        return rounds * _work(state) <= self.left

    def spend(self, state: ClusterState) -> None:
        self.left -= _work(state)


def _work(state: ClusterState) -> int:
    return 4_000 + len(state.pods) + 20 * len(state.nodes)


@dataclass
class Settled:
    state: ClusterState
    config: Config
    first: Plan
    last: Plan
    bill: Bill
    at_rest: bool
    for_sale: list[ForSale]
    replaced: set[str] = field(default_factory=set)  # the nodes that gave way to others
    successors: set[str] = field(default_factory=set)

    @property
    def per_hour(self) -> float:
        return total_of(self.bill)


def overridden(config: Config, **values: Any) -> Config:
    """The config with these values in force in every pool, whatever its schedules say."""
    assert values.keys() <= Overrides.model_fields.keys()
    pools = tuple(
        pool.model_copy(update=values | {"schedules": tuple(each.model_copy(update=values) for each in pool.schedules)})
        for pool in config.pools
    )
    return config.model_copy(update={"pools": pools})


def settle(state: ClusterState, config: Config, now: float, effort: Effort) -> Settled:
    """Plan and carry the plan out on a copy until the cluster is at rest. It plans at least once."""
    config = _as_seen(config, state.nodes)
    # Rollouts are left out, since they are not made to save, and windows are taken to be open.
    always = DrainsByCause.model_validate(dict.fromkeys(DrainsByCause.model_fields, "100%"))
    paced = overridden(
        config, scale_down_after=0.0, replace_drifted=False, max_node_age=math.inf, drains_by_cause=always
    )
    unpaced = overridden(paced, max_concurrent_drains=DrainLimit.parse("100%"))
    pods = [_waited(pod, now) if pod.waiting else pod for pod in state.pods]
    starting: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.phase == "Pending" and not pod.deleting:
            starting[pod.namespace].append(pod)
    state = replace(state, pods=pods, budgets=[_recovered(each, starting[each.namespace]) for each in state.budgets])
    plans, for_sale, replaced, successors = list[Plan](), list[ForSale](), set[str](), set[str]()
    while True:
        hurry = len(state.nodes) > _PACED_NODES or len(plans) >= _PACED_ROUNDS
        if hurry:
            budgets = [replace(each, allowed=MAX_COUNT) if each.allowed > 0 else each for each in state.budgets]
            state = replace(state, budgets=budgets)
        effort.spend(state)
        plan, state, changed, offers = carry_out(state, unpaced if hurry else paced, now)
        plans.append(plan)
        for_sale = for_sale or offers
        replaced.update(each.name for each in plan.remove_nodes if each.waits_for)
        successors.update(name for each in plan.remove_nodes for name in each.waits_for)
        if not changed or len(plans) >= _MOST_ROUNDS or not effort.allows(state):
            bill = bill_of(state, config)
            return Settled(state, config, plans[0], plan, bill, not changed, for_sale, replaced, successors)


def _as_seen(config: Config, nodes: Sequence[Node]) -> Config:
    """A machine type that offers less than the config says still does once its last node has gone."""
    seen: dict[str, Resources] = defaultdict(Resources)
    for name, allocatable in {(node.machine_type, node.allocatable) for node in nodes if node.ready}:
        seen[name] = seen[name].maximum(allocatable)

    def lowered(kind: MachineType) -> MachineType:
        less = {name: real for name in (CPU, MEMORY) if 0 < (real := seen[kind.name][name]) < kind.allocatable[name]}
        return kind.model_copy(update={"allocatable": Resources(kind.allocatable | less)})

    return config.model_copy(update={"machine_types": tuple(map(lowered, config.machine_types))})


def _waited(pod: Pod, now: float) -> Pod:
    """Long enough for any scale-up delay, and in the same order as before."""
    return replace(pod, created=min(pod.created, now) - _LONG_AGO)


def _recovered(budget: DisruptionBudget, pending: list[Pod]) -> DisruptionBudget:
    """The budget once its pending pods run. One that allows no disruption opens only if there are enough of those."""
    if budget.allowed > 0 or budget.selector is None:
        return replace(budget, stale=False)
    starting = sum(budget.selector.matches(pod.labels) for pod in pending)
    healthy = budget.current_healthy + starting
    opened = max(healthy - budget.desired_healthy, 0) if starting else 0
    return replace(budget, stale=False, current_healthy=healthy, allowed=opened)
