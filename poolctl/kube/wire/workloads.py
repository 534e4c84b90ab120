"""Budgets, priority classes, namespaces, Services and topology policies."""

from poolctl.kube.wire.common import (
    YES,
    Flag,
    Int32,
    Meta,
    Object,
    Selector,
    Strings,
    Wire,
    labels_of,
    namespace_of,
    to_labels,
    to_selector,
)
from poolctl.model.workloads import DisruptionBudget, Namespace, PriorityClass, Service, TopologyPolicy


class BudgetMeta(Meta):
    generation: int | None = None


class BudgetSpec(Wire):
    selector: Selector | None = None
    unhealthy_pod_eviction_policy: str | None = None


class BudgetStatus(Wire):
    disruptions_allowed: Int32 | None = None
    current_healthy: Int32 | None = None
    desired_healthy: Int32 | None = None
    observed_generation: int | None = None


class WireBudget(Object, kw_only=True):
    metadata: BudgetMeta
    spec: BudgetSpec | None = None
    status: BudgetStatus | None = None


def to_budget(wire: WireBudget) -> DisruptionBudget:
    meta, spec, status = wire.metadata, wire.spec or BudgetSpec(), wire.status or BudgetStatus()
    return DisruptionBudget(
        namespace_of(meta),
        meta.name,
        to_selector(spec.selector),
        allowed=status.disruptions_allowed or 0,
        current_healthy=status.current_healthy or 0,
        desired_healthy=status.desired_healthy or 0,
        stale=(status.observed_generation or 0) < (meta.generation or 0),
        always_evict_unready=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
    )


class WirePriorityClass(Object, kw_only=True):
    value: Int32 | None = None
    global_default: Flag = None
    preemption_policy: str | None = None


def to_priority_class(wire: WirePriorityClass) -> PriorityClass:
    return PriorityClass(wire.metadata.name, wire.value or 0, wire.global_default in YES, wire.preemption_policy or "")


def to_namespace(wire: Object) -> Namespace:
    return Namespace(wire.metadata.name, labels_of(wire.metadata))


class ServiceSpec(Wire):
    selector: Strings = None


class WireService(Object, kw_only=True):
    spec: ServiceSpec | None = None


def to_service(wire: WireService) -> Service:
    return Service(namespace_of(wire.metadata), wire.metadata.name, to_labels((wire.spec or ServiceSpec()).selector))


class Quota(Wire):
    name: str
    replicas: Int32 | None = None


class PolicySpec(Wire):
    topology_key: str | None = None
    label_selector: Selector | None = None
    schedule_strategy: str | None = None
    deploy_placement: list[Quota] | None = None


class WirePolicy(Object, kw_only=True):
    spec: PolicySpec | None = None


def to_topology_policy(wire: WirePolicy) -> TopologyPolicy:
    spec = wire.spec or PolicySpec()
    return TopologyPolicy(
        namespace_of(wire.metadata),
        wire.metadata.name,
        spec.topology_key or "",
        to_selector(spec.label_selector),
        spec.schedule_strategy or "",
        tuple((quota.name, quota.replicas or 0) for quota in spec.deploy_placement or ()),
    )
