"""Disruption budgets: the status that Kubernetes computes for one, and the rules of the Eviction API."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from poolctl.model.frozen import Labels
from poolctl.model.pod import Pod
from poolctl.model.selectors import LabelSelector, SelectorIndex
from poolctl.model.workloads import DisruptionBudget


@dataclass(frozen=True)
class Budget:
    namespace: str
    name: str
    selector: LabelSelector
    min_available: int = 0
    max_unavailable: int | None = None  # if set, `min_available` is not read
    always_evict_unready: bool = False


class Statuses:
    """Computes them, and remembers which budgets select which labels."""

    def __init__(self, budgets: Sequence[Budget]) -> None:
        self.budgets = list(budgets)
        self._index = SelectorIndex((each.selector, place) for place, each in enumerate(budgets))
        self._selecting: dict[tuple[str, Labels], list[int]] = {}

    def of(self, pods: Iterable[Pod], replicas: Callable[[], Iterable[Pod]]) -> list[DisruptionBudget]:
        """`replicas` gives a template for each pod that should exist."""
        healthy = self._counts(pod for pod in pods if pod.ready and not pod.deleting)
        wanted = self._counts(replicas() if any(each.max_unavailable is not None for each in self.budgets) else ())
        found = []
        for place, each in enumerate(self.budgets):
            most = each.max_unavailable
            desired = each.min_available if most is None else max(0, wanted[place] - most)
            counts = max(0, healthy[place] - desired), healthy[place], desired
            found.append(
                DisruptionBudget(
                    each.namespace, each.name, each.selector, *counts, always_evict_unready=each.always_evict_unready
                )
            )
        return found

    def _counts(self, pods: Iterable[Pod]) -> Counter[int]:
        """By the budget's place in the list."""
        counts: Counter[int] = Counter()
        for key, count in Counter((pod.namespace, pod.labels) for pod in pods).items():
            if key not in self._selecting:
                places = self._index.matching(key[1])
                self._selecting[key] = [place for place in places if self.budgets[place].namespace == key[0]]
            for place in self._selecting[key]:
                counts[place] += count
        return counts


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


def _selects(budget: DisruptionBudget, pod: Pod) -> bool:
    return budget.namespace == pod.namespace and budget.selector is not None and budget.selector.matches(pod.labels)
