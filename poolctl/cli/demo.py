"""The built-in example: a small shop whose web tier has just scaled up, while its batch pool has gone quiet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from poolctl.config.load import load_config
from poolctl.config.schema import Config
from poolctl.kube.decode import cluster_from_objects
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.times import format_time, parse_time
from poolctl.testing import a_budget, a_daemon_set, a_node, a_pod, a_taint, queued_pods
from poolctl.testing.manifests import Manifest

NOW = parse_time("2026-01-02T09:00:00Z")

_YESTERDAY = NOW - 86400
# Each node's group, and for how many seconds it has been unneeded.
_NODES = {
    "general-a-1": ("general-a", None),
    "general-a-2": ("general-a", None),
    "general-b-1": ("general-b", None),
    "batch-a-1": ("batch-a", None),
    "batch-a-2": ("batch-a", 1500),
    "batch-a-3": ("batch-a", 240),
}
_AGENT: dict[str, Any] = {
    "namespace": "kube-system",
    "cpu": "100m",
    "memory": "200Mi",
    "tolerations": [{"operator": "Exists"}],
}
_WEB: dict[str, Any] = {"namespace": "shop", "cpu": "1500m", "memory": "2Gi"}


def config() -> Config:
    return load_config(Path(__file__).with_suffix(".yaml"))


def cluster() -> ClusterState:
    return cluster_from_objects([*_nodes(), *_running_pods(), *_waiting_pods()])


def _nodes() -> Iterator[Manifest]:
    example = config()
    groups = {group.name: (pool, group) for pool, group in example.node_groups}
    yield a_daemon_set("log-agent", **_AGENT)
    for name, (group_name, unneeded_for) in _NODES.items():
        pool, group = groups[group_name]
        yield a_node(
            name,
            pool=pool.name,
            group=group.name,
            zone=group.zones[0],
            machine_type=group.machine_types[0],
            allocatable=example.machine_type(group.machine_types[0]).allocatable.to_quantities(),
            taints=[a_taint(taint.key) for taint in pool.taints],
            annotations={keys.UNNEEDED_SINCE: format_time(NOW - unneeded_for)} if unneeded_for else None,
            created=_YESTERDAY,
        )
        yield a_pod(f"log-agent-{name}", node=name, owner="DaemonSet/log-agent", created=_YESTERDAY, **_AGENT)


def _running(name: str, nodes: list[str], **options: Any) -> Iterator[Manifest]:
    options.setdefault("owner", f"ReplicaSet/{name}")
    for number, node in enumerate(nodes):
        yield a_pod(f"{name}-{number}", node=node, created=_YESTERDAY, **options)


def _running_pods() -> Iterator[Manifest]:
    yield from _running("web", ["general-a-1"] * 3 + ["general-a-2"] * 2 + ["general-b-1"] * 2, **_WEB)
    member = {keys.CAPACITY_GROUP[0]: "checkout"}
    yield from _running(
        "checkout", ["general-a-1", "general-b-1"], namespace="shop", cpu=2, memory="4Gi", labels=member
    )
    yield from _running(
        "reindex",
        ["general-a-2"] * 3,
        namespace="search",
        owner="Job/reindex",
        cpu=1,
        memory="2Gi",
        priority=-100,
        priorityClassName="best-effort-evictable",
    )
    batch: dict[str, Any] = {"namespace": "data", "tolerates": ["batch"], "nodeSelector": {keys.POOL: "batch"}}
    yield from _running("queue", ["batch-a-1"], cpu=2, memory="6Gi", labels={"app": "queue"}, **batch)
    yield a_budget("queue", {"app": "queue"}, namespace="data", allowed=0)
    yield from _running("etl", ["batch-a-2"] * 2, cpu="500m", memory="1Gi", **batch)


def _waiting_pods() -> Iterator[Manifest]:
    since = NOW - 45
    yield from queued_pods(11, "web-new", owner="ReplicaSet/web", created=since, **_WEB)
    yield a_pod(
        "train-0",
        namespace="ml",
        owner="Job/train",
        cpu=3,
        memory="12Gi",
        requests={"nvidia.com/gpu": 1},
        tolerates=["nvidia.com/gpu"],
        created=since,
    )
    yield a_pod("warehouse-0", namespace="data", owner="StatefulSet/warehouse", cpu=4, memory="96Gi", created=since)
