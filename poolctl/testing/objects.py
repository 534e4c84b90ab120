"""Nodes, workloads and policies."""

from collections.abc import Iterable, Mapping
from typing import Any

from poolctl.model import keys
from poolctl.model.resources import Quantity
from poolctl.testing.manifests import (
    Instant,
    Manifest,
    Strings,
    given,
    manifest,
    quantities,
    ready_condition,
    timestamp,
)
from poolctl.testing.pods import a_pod


def a_node(
    name: str = "node",
    *,
    cpu: Quantity = 4,
    memory: Quantity = "16Gi",
    pods: int = 110,
    allocatable: Mapping[str, Quantity] | None = None,
    zone: str | None = None,
    machine_type: str | None = None,
    pool: str | None = None,
    group: str | None = None,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    taints: Iterable[Manifest] = (),
    created: Instant | None = None,
    ready: bool = True,
    ready_changed: Instant | None = None,
    pressures: Iterable[str] = (),
    **spec: Any,
) -> Manifest:
    """A ready Linux node. `pressures` names conditions that are true, such as MemoryPressure."""
    known = {
        keys.HOSTNAME: name,
        keys.OS: "linux",
        keys.ZONE: zone,
        keys.INSTANCE_TYPE: machine_type,
        keys.POOL: pool,
        keys.NODE_GROUP: group,
    }
    metadata = {
        "name": name,
        "labels": given(**known) | dict(labels or {}),
        "annotations": annotations,
        "creationTimestamp": timestamp(created),
    }
    room = quantities({"cpu": cpu, "memory": memory, "pods": pods, **(allocatable or {})})
    conditions = [ready_condition(ready, ready_changed), *({"type": each, "status": "True"} for each in pressures)]
    status = {"allocatable": room, "capacity": dict(room), "conditions": conditions}
    return manifest("v1", "Node", metadata, spec=given(taints=list(taints) or None, **spec), status=status)


def a_taint(key: str, value: str | None = None, effect: str = "NoSchedule") -> Manifest:
    return given(key=key, value=value, effect=effect)


def _workload(kind: str, name: str, options: Manifest, **spec: Any) -> Manifest:
    pod = a_pod(**{"labels": {"app": name}, **options})
    metadata = pod["metadata"]
    template = {
        "metadata": given(labels=metadata["labels"], annotations=metadata.get("annotations")),
        "spec": pod["spec"],
    }
    spec |= {"selector": {"matchLabels": dict(metadata["labels"])}, "template": template}
    return manifest("apps/v1", kind, {"name": name, "namespace": metadata["namespace"]}, spec=spec)


def a_daemon_set(name: str = "agent", **options: Any) -> Manifest:
    """The options are those of `a_pod`. Its pods have the label app=name."""
    return _workload("DaemonSet", name, options)


def a_deployment(name: str = "app", replicas: int = 1, **options: Any) -> Manifest:
    """The options are those of `a_pod`. Its pods have the label app=name."""
    return _workload("Deployment", name, options, replicas=replicas)


def a_budget(
    name: str, selects: Strings, *, allowed: int | None = None, namespace: str = "default", **spec: Any
) -> Manifest:
    """A PodDisruptionBudget. `allowed` gives it a status, for where no controller will compute one."""
    status = None
    if allowed is not None:
        status = {
            "observedGeneration": 1,
            "disruptionsAllowed": allowed,
            "currentHealthy": allowed + 1,
            "desiredHealthy": 1,
            "expectedPods": allowed + 1,
        }
    size = {} if "maxUnavailable" in spec else {"minAvailable": 1}
    spec = {"selector": {"matchLabels": dict(selects)}, **size, **spec}
    metadata = {"name": name, "namespace": namespace, "generation": 1}
    return manifest("policy/v1", "PodDisruptionBudget", metadata, spec=spec, status=status)


def a_namespace(name: str, labels: Strings | None = None) -> Manifest:
    return manifest("v1", "Namespace", {"name": name, "labels": labels})


def a_priority_class(name: str, value: int, **fields: Any) -> Manifest:
    return manifest("scheduling.k8s.io/v1", "PriorityClass", {"name": name}, value=value, **fields)


def a_service(name: str, selects: Strings, *, namespace: str = "default") -> Manifest:
    spec = {"selector": dict(selects), "clusterIP": "None"}
    return manifest("v1", "Service", {"name": name, "namespace": namespace}, spec=spec)


def a_topology_policy(
    name: str,
    selects: Strings,
    quotas: Mapping[str, int],
    *,
    key: str = keys.ZONE,
    strategy: str | None = None,
    namespace: str = "default",
) -> Manifest:
    spec = given(
        topologyKey=key,
        labelSelector={"matchLabels": dict(selects)},
        scheduleStrategy=strategy,
        deployPlacement=[{"name": domain, "replicas": replicas} for domain, replicas in quotas.items()],
    )
    metadata = {"name": name, "namespace": namespace}
    return manifest("scheduling.sigs.k8s.io/v1alpha1", "TopologySchedulingPolicy", metadata, spec=spec)
