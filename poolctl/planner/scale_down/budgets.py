"""Disruption budgets, shared by all the drains that are under way or planned.

A drain evicts a budget's pods in turn, each when the Eviction API allows it. So a node takes one disruption from a
budget however many of its pods it runs, and keeps it until the last of them has ended.
"""

from collections import Counter
from collections.abc import Iterable

from poolctl.model.evictions import must_move
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.selectors import SelectorIndex
from poolctl.model.workloads import DisruptionBudget
from poolctl.planner.scale_down.jobs import Retries, retries_taken
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.lone_replicas import LoneReplicas

Spending = Counter[DisruptionBudget]  # nodes, by budget


class Budgets:
    """What is spent comes back when the trial is reverted."""

    def __init__(self, planning: PlanningState) -> None:
        self._planning = planning
        by_namespace: dict[str, list[DisruptionBudget]] = {}
        for budget in sorted(planning.state.budgets, key=lambda each: each.name):
            by_namespace.setdefault(budget.namespace, []).append(budget)
        self._indexes = {
            namespace: SelectorIndex((each.selector, each) for each in budgets if each.selector is not None)
            for namespace, budgets in by_namespace.items()
        }
        self._known: dict[object, list[DisruptionBudget]] = {}
        self._spent: Spending = Counter()
        self.lone_replicas = LoneReplicas(planning.state, planning.settings)

    def selecting(self, pod: Pod) -> list[DisruptionBudget]:
        if pod.namespace not in self._indexes:
            return []
        key = (pod.namespace, pod.labels)
        if key not in self._known:
            self._known[key] = self._indexes[pod.namespace].matching(pod.labels)
        return self._known[key]

    def cost_of(self, pods: Iterable[Pod]) -> Spending | Obstacle:
        """What draining one node of these pods would spend, by the Eviction API's own rules."""
        spending: Spending = Counter()
        for pod in pods if self._indexes else ():
            if pod.phase == "Pending" or not (budgets := self.selecting(pod)):
                continue
            if len(budgets) > 1:
                names = " and ".join(each.name for each in budgets)
                message = f"{pod.key} cannot be evicted: the budgets {names} all select it"
                return Obstacle("DisruptionBudget", message, pod.key, remedy="let only one budget select the pod")
            budget = budgets[0]
            # Its successor is Ready before it goes, and the budget then counts both.
            if budget.current_healthy >= budget.desired_healthy and self.lone_replicas.deployment_of(pod):
                continue
            if pod.ready or not (budget.always_evict_unready or budget.current_healthy >= budget.desired_healthy > 0):
                spending[budget] = 1
        return spending

    def refusal(self, spending: Spending) -> Obstacle | None:
        for budget, count in sorted(spending.items(), key=lambda item: (item[0].namespace, item[0].name)):
            name, spent = f"{budget.namespace}/{budget.name}", self._spent[budget]
            if isinstance(budget, Retries) and spent + count > budget.allowed:
                return budget.refusal()
            if budget.stale:
                return Obstacle("DisruptionBudget", f"the status of {name} is out of date", budget=name)
            if spent + count > budget.allowed:
                message = f"{name} allows {budget.allowed} disruption{'' if budget.allowed == 1 else 's'}"
                if budget.allowed > 0 and spent:
                    message += f", and other nodes that leave take {spent}"
                return Obstacle("DisruptionBudget", message, budget=name)
        return None

    def spend(self, spending: Spending) -> None:
        if spending:
            self._spent.update(spending)
            self._planning.trial.on_revert(lambda: self._spent.subtract(spending))

    def spend_on_drain(self, row: int) -> None:
        """Count a drain that has begun, or is only waiting for its successors."""
        self.spend(retries_taken(self._planning, filter(must_move, self._planning.pods.on(row))))
        if self._indexes:
            # A pod on a dead node may never end, and is no longer counted as healthy.
            ending = self._planning.cluster.nodes[row].ready
            pods = (
                pod for pod in self._planning.pods.on(row) if must_move(pod) or (ending and not pod.stays_with_node)
            )
            self.spend(Counter({budget: 1 for pod in pods for budget in self.selecting(pod)}))
