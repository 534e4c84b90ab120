"""Pods and their scheduling rules."""

from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any
from uuid import NAMESPACE_URL, uuid5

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

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def a_pod(
    name: str = "pod",
    *,
    namespace: str = "default",
    cpu: Quantity | None = None,
    memory: Quantity | None = None,
    requests: Mapping[str, Quantity] | None = None,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    owner: str | None = "ReplicaSet/app",
    created: Instant | None = None,
    node: str | None = None,
    phase: str | None = None,
    ready: bool = True,
    deleting: bool = False,
    nominated: str | None = None,
    tolerates: Iterable[str] = (),
    host_ports: Iterable[int] = (),
    claims: Iterable[str] = (),
    near: Sequence[Manifest] = (),
    apart: Sequence[Manifest] = (),
    spread: Sequence[Manifest] = (),
    **spec: Any,
) -> Manifest:
    """A waiting pod or, given a `node`, a running one.

    `owner` is Kind/name, or None for a bare pod. `tolerates` lists taint keys. `near` and `apart` take `a_term`s as
    required pod affinity and anti-affinity, and `spread` takes `a_spread`s.
    """
    wanted = quantities({"cpu": cpu, "memory": memory, **(requests or {})})
    # The API server wants a limit on whatever cannot be overcommitted.
    limits = {key: amount for key, amount in wanted.items() if "/" in key or key.startswith("hugepages-")}
    container = given(
        name="main",
        image="example.com/app:1",
        resources=given(requests=wanted or None, limits=limits or None),
        ports=[{"containerPort": port, "hostPort": port} for port in host_ports] or None,
    )
    required = {"podAffinity": near, "podAntiAffinity": apart}
    affinity = {kind: {REQUIRED: list(terms)} for kind, terms in required.items() if terms} | spec.pop("affinity", {})
    tolerations = [*({"key": key, "operator": "Exists"} for key in tolerates), *spec.pop("tolerations", ())]
    volumes = [{"name": f"claim-{n}", "persistentVolumeClaim": {"claimName": each}} for n, each in enumerate(claims)]
    spec = (
        given(
            containers=[container],
            nodeName=node,
            affinity=affinity or None,
            tolerations=tolerations or None,
            topologySpreadConstraints=list(spread) or None,
            volumes=[*volumes, *spec.pop("volumes", ())] or None,
        )
        | spec
    )
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": [_controller(namespace, owner)] if owner else None,
        "creationTimestamp": timestamp(created),
        "deletionTimestamp": timestamp(created or 0) if deleting else None,
    }
    phase = phase or ("Running" if node else None)
    conditions = [ready_condition(ready)] if phase == "Running" else None
    status = given(phase=phase, conditions=conditions, nominatedNodeName=nominated)
    return manifest("v1", "Pod", metadata, spec=spec, status=status or None)


def _controller(namespace: str, owner: str) -> Manifest:
    kind, name = owner.split("/")
    version = {"Job": "batch/v1", "Node": "v1", "ReplicationController": "v1"}.get(kind, "apps/v1")
    uid = str(uuid5(NAMESPACE_URL, f"{namespace}/{owner}"))
    return {"apiVersion": version, "kind": kind, "name": name, "uid": uid, "controller": True}


def queued_pods(count: int, name: str = "pod", **options: Any) -> list[Manifest]:
    """Replicas called name-0, name-1 and so on. The options are those of `a_pod`."""
    return [a_pod(f"{name}-{n}", **{"owner": f"ReplicaSet/{name}", **options}) for n in range(count)]


def a_random_pod(random: Random, **options: Any) -> Manifest:
    """A waiting pod with a random name and size."""
    size: Manifest = {"cpu": f"{random.randint(1, 40) * 100}m", "memory": f"{random.randint(1, 64) * 128}Mi"}
    return a_pod(f"pod-{random.getrandbits(48):012x}", **(size | options))


def a_term(labels: Strings, key: str = keys.HOSTNAME, **fields: Any) -> Manifest:
    """A pod affinity term over the pods with these labels."""
    return {"labelSelector": {"matchLabels": dict(labels)}, "topologyKey": key, **fields}


def a_spread(labels: Strings, key: str = keys.ZONE, **fields: Any) -> Manifest:
    """A hard topology spread constraint, with a skew of one."""
    return a_term(labels, key, **{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **fields})


def node_affinity(key: str, operator: str, *values: str) -> Manifest:
    """A pod's `affinity` that requires one expression of its node."""
    expression = {"key": key, "operator": operator, "values": list(values)}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}}
