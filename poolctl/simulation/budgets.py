"""Disruption budgets: the status that Kubernetes computes for one, and the rules of the Eviction API."""

from collections.abc import Iterable
from dataclasses import dataclass

from poolctl.model.pod import Pod
from poolctl.model.selectors import LabelSelector
from poolctl.model.workloads import DisruptionBudget


@dataclass(frozen=True)
class Budget:
    namespace: str
    name: str
    selector: LabelSelector
    min_available: int = 0
    max_unavailable: int | None = None  # if set, `min_available` is not read

    def status(self, pods: Iterable[Pod], replicas: Iterable[Pod]) -> DisruptionBudget:
        """`replicas` has a template for each pod that should exist."""
        healthy = sum(pod.ready and not pod.deleting and _selects(self, pod) for pod in pods)
        desired = self.min_available
        if self.max_unavailable is not None:
            desired = max(0, sum(_selects(self, pod) for pod in replicas) - self.max_unavailable)
        return DisruptionBudget(self.namespace, self.name, self.selector, max(0, healthy - desired), healthy, desired)


def eviction_refusal(pod: Pod, budgets: Iterable[DisruptionBudget]) -> str:
    """Empty if the pod may be evicted."""
    selecting = [each for each in budgets if _selects(each, pod)]
    if pod.phase != "Running" or not selecting:
        return ""
    if len(selecting) > 1:
        return "it has more than one disruption budget"
    [budget] = selecting
    free = not pod.ready and (budget.always_evict_unready or budget.current_healthy >= budget.desired_healthy > 0)
    return "" if free or budget.allowed > 0 else "its disruption budget allows no more"


def _selects(budget: Budget | DisruptionBudget, pod: Pod) -> bool:
    return budget.namespace == pod.namespace and budget.selector is not None and budget.selector.matches(pod.labels)
