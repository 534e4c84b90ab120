"""Questions about one pod that policies and plug-ins ask."""

from collections.abc import Callable, Iterable

from poolctl.model.errors import InputError
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.selectors import NodeSelectorTerm, Requirement
from poolctl.model.taints import Taint, Toleration
from poolctl.model.workloads import DisruptionBudget, PriorityClass

CRITICAL_PRIORITY = 2_000_000_000
SYSTEM_PRIORITIES = {"system-cluster-critical": CRITICAL_PRIORITY, "system-node-critical": CRITICAL_PRIORITY + 1000}


def has_local_storage(pod: Pod) -> bool:
    return bool(pod.spec.local_volumes)


def has_claim(pod: Pod) -> bool:
    return bool(pod.claims or pod.ephemeral_claims)


def is_critical(pod: Pod) -> bool:
    priority = SYSTEM_PRIORITIES.get(pod.spec.priority_class, 0) if pod.spec.priority is None else pod.spec.priority
    return priority >= CRITICAL_PRIORITY


def budgets_of(pod: Pod, budgets: Iterable[DisruptionBudget]) -> list[DisruptionBudget]:
    return [
        budget
        for budget in budgets
        if budget.namespace == pod.namespace and budget.selector is not None and budget.selector.matches(pod.labels)
    ]


def priority_threshold(threshold: int | str | None, classes: Iterable[PriorityClass] = ()) -> int:
    """A threshold given as a value or as a PriorityClass's name. The default, and the most, is the critical one."""
    if isinstance(threshold, str):
        known = SYSTEM_PRIORITIES | {each.name: each.value for each in classes}
        if threshold not in known:
            raise InputError(f"there is no PriorityClass named {threshold!r}")
        threshold = known[threshold]
    if threshold is not None and threshold > CRITICAL_PRIORITY:
        raise InputError(f"the priority threshold {threshold} is above the critical priority, {CRITICAL_PRIORITY}")
    return CRITICAL_PRIORITY if threshold is None else threshold


def tolerates(pod: Pod, taints: Iterable[Taint], only: Callable[[Taint], bool] | None = None) -> bool:
    """Whether it tolerates each of the taints, or each that passes `only`."""
    return all(taint.tolerated_by(pod.spec.tolerations) for taint in filter(only, taints))


def tolerates_any_node(pod: Pod, nodes: Iterable[Node]) -> bool:
    return any(tolerates(pod, node.taints, lambda taint: taint.blocks_scheduling) for node in nodes)


def tolerated_by_comparison(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    """With Gt, a toleration covers the taints whose value is a greater integer than its own; with Lt, a lesser."""
    return any(
        each.operator in ("Lt", "Gt")
        and each.effect in ("", taint.effect)
        and Requirement(each.key, each.operator, (each.value,)).matches({taint.key: taint.value})
        for each in tolerations
    )


def has_node_affinity(pod: Pod, required: bool = True) -> bool:
    return pod.spec.node_affinity is not None if required else bool(pod.spec.preferred_node_affinity)


def preference_weight(preferences: Iterable[tuple[int, NodeSelectorTerm]], node: Node) -> int:
    """The summed weight of those of a pod's `preferred_node_affinity` terms that the node matches."""
    return sum(weight for weight, term in preferences if term.matches(node.name, node.labels))


def same_tolerations(one: Pod, other: Pod) -> bool:
    return set(one.spec.tolerations) == set(other.spec.tolerations)


def same_node_selection(one: Pod, other: Pod) -> bool:
    """Equal `nodeSelector` and required node affinity, whatever the order of terms, expressions and values."""

    def unordered(pod: Pod) -> object:
        terms = pod.spec.node_affinity
        if terms is None:
            return None
        return {
            frozenset((each.key, each.operator, frozenset(each.values)) for each in (*term.expressions, *term.fields))
            for term in terms
        }

    return one.spec.node_selector == other.spec.node_selector and unordered(one) == unordered(other)
