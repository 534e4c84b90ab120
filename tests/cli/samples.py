"""Small configs and clusters for the commands' tests."""

from poolctl.model import keys
from poolctl.model.times import parse_time
from poolctl.testing import (
    a_budget,
    a_claim,
    a_csi_node,
    a_daemon_set,
    a_namespace,
    a_node,
    a_pod,
    a_priority_class,
    a_spread,
    a_storage_class,
    a_taint,
    a_term,
    a_volume,
    node_affinity,
    queued_pods,
)

NOW = parse_time("2026-01-02T00:00:00Z")
SMALL = {"name": "small", "allocatable": {"cpu": 4, "memory": "16Gi", "pods": 110}, "pricePerHour": 0.2}
LARGE = {"name": "large", "allocatable": {"cpu": 16, "memory": "64Gi", "pods": 110}, "pricePerHour": 0.9}
GPU = {"name": "gpu", "allocatable": {"cpu": 8, "memory": "32Gi", "pods": 110, "nvidia.com/gpu": 1}, "pricePerHour": 2}


def a_group(name="a", machine="small", **fields):
    return {"name": name, "machineType": machine, "zone": "z1", **fields}


def a_pool(name="main", *groups, **fields):
    return {"name": name, "nodeGroups": list(groups or [a_group()]), **fields}


def a_config(*pools, **fields):
    return {
        "apiVersion": "poolctl.io/v1",
        "kind": "AutoscalerConfig",
        "machineTypes": [SMALL, LARGE, GPU],
        "pools": list(pools or [a_pool()]),
        **fields,
    }


def a_member(name, group="a", pool="main", **options):
    """A small node of a group, a day old."""
    defaults = {"zone": "z1", "machine_type": "small", "created": NOW - 86400}
    return a_node(name, group=group, pool=pool, **(defaults | options))


def mixed_config():
    return a_config(
        a_pool("main", a_group("a"), a_group("b", zone="z2"), a_group("big", "large"), maxConcurrentDrains=3),
        a_pool("ml", a_group("g", "gpu"), taints=[a_taint("gpu")]),
        settings={"scaleDownAfter": "0s", "youngPodThreshold": "0s"},
        capacityGroups=[{"name": "checkout", "pool": "main", "count": 2, "resources": {"cpu": 1, "memory": "1Gi"}}],
    )


def mixed_cluster(random):
    """Some of every kind of object and rule that a plan reads. An API server accepts it, in this order."""

    def size():
        return {"cpu": f"{random.randint(1, 12) * 100}m", "memory": f"{random.randint(1, 8) * 256}Mi"}

    nodes = [a_member(f"n{n}", "ab"[n % 2], zone=f"z{n % 2 + 1}") for n in range(6)]
    return [
        a_namespace("shop", {"team": "shop"}),
        a_priority_class("best-effort-evictable", -100),
        a_storage_class("disk", zones=["z2"]),
        a_volume("data", zone="z2", claim="default/data"),
        a_claim("data", volume="data"),
        a_claim("scratch", storage_class="disk"),
        a_daemon_set("agent", cpu="100m", tolerations=[{"operator": "Exists"}]),
        a_budget("db", {"app": "db"}, allowed=0),
        *nodes,
        a_csi_node("n1", {"ebs.csi.aws.com": 2}),
        *(a_pod(f"old-{n}", node=f"n{n % 6}", **size()) for n in range(9)),
        a_pod("db", node="n0", labels={"app": "db"}, **size()),
        a_pod("bare", node="n1", owner=None),
        a_pod("cache", node="n2", volumes=[{"name": "tmp", "emptyDir": {}}]),
        a_pod("done", node="n3", phase="Succeeded", cpu=3),
        a_pod("filler", node="n3", priorityClassName="best-effort-evictable", **size()),
        a_pod("pay", namespace="shop", node="n4", labels={keys.CAPACITY_GROUP[0]: "checkout"}, cpu=1),
        *queued_pods(8, "web", namespace="shop", labels={"app": "web"}, spread=[a_spread({"app": "web"})], **size()),
        *queued_pods(7, "apart", labels={"app": "apart"}, apart=[a_term({"app": "apart"})], **size()),
        *queued_pods(2, "near", near=[a_term({"app": "db"}, keys.ZONE)], host_ports=[80], **size()),
        *queued_pods(3, "wide", cpu=6, affinity=node_affinity(keys.ZONE, "In", "z1")),
        a_pod("store", claims=["data", "scratch"], cpu=3),
        a_pod("train", requests={"nvidia.com/gpu": 1}, tolerates=["gpu"], annotations={keys.RESOURCE_POOLS[0]: "ml"}),
        a_pod("huge", cpu=96),
        a_pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
    ]
