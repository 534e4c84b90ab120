"""A plan's new nodes are created in a real control plane, and kube-scheduler binds the pods they were bought for."""

from collections import Counter

import pytest

from poolctl import Cluster
from poolctl.model.keys import HOSTNAME, ZONE
from poolctl.testing import (
    a_claim,
    a_csi_node,
    a_node,
    a_pod,
    a_spread,
    a_storage_class,
    a_taint,
    a_term,
    a_volume,
    queued_pods,
)
from poolctl.testing.storage import DRIVER
from tests.predicates.tables import a_config
from tests.support.processes import wait_for

ATTACH_LIMIT = 2
GPU = {"nvidia.com/gpu": 1}
GPU_TAINT = a_taint("gpu", "true")
SHAPE = {"cpu": 4, "memory": "16Gi"}
CONFIG = a_config(
    settings={"youngPodThreshold": "0s", "scaleDown": "never"},
    machineTypes=[
        {"name": "plain", "allocatable": SHAPE, "pricePerHour": 0.2, "volumeLimits": {DRIVER: ATTACH_LIMIT}},
        {"name": "gpu", "allocatable": SHAPE | GPU, "pricePerHour": 1},
    ],
    pools=[
        {
            "name": "main",
            "nodeGroups": [
                *({"name": zone, "machineType": "plain", "zone": zone, "maxSize": 20} for zone in "abc"),
                {"name": "gpu", "machineType": "gpu", "zone": "c", "maxSize": 20, "taints": [GPU_TAINT]},
            ],
        }
    ],
)
WEB, DB = {"app": "web"}, {"app": "db"}


def node_of(group, name):
    """As it would register. It is built by hand, so that the test does not rest on the planner's own templates."""
    if group == "gpu":
        return [a_node(name, zone="c", pool="main", group=group, allocatable=GPU, taints=[GPU_TAINT], **SHAPE)]
    return [a_node(name, zone=group, pool="main", group=group, **SHAPE), a_csi_node(name, {DRIVER: ATTACH_LIMIT})]


def full_node(zone, labels=None, **options):
    name = f"old-{zone}"
    return [*node_of(zone, name), a_pod(name, node=name, cpu=4, labels=labels, **options)]


def web(count, cpu=1, **options):
    return queued_pods(count, "web", labels=WEB, cpu=cpu, **options)


def with_volumes(zones):
    for n, zone in enumerate(zones):
        yield a_volume(f"data-{n}", zone=zone, claim=f"default/data-{n}")
        yield a_claim(f"data-{n}", volume=f"data-{n}")
        yield a_pod(f"db-{n}", cpu="100m", claims=[f"data-{n}"])


def with_new_volumes(count, zones, **options):
    yield a_storage_class("zonal", zones=zones)
    for n in range(count):
        yield a_claim(f"new-{n}", storage_class="zonal")
        yield a_pod(f"db-{n}", cpu="100m", claims=[f"new-{n}"], labels=DB, **options)


# Each is a cluster, and the nodes that it needs: by group or, where the zone is free, how many.
CASES = {
    "spread-from-zero": (web(6, spread=[a_spread(WEB, minDomains=3)]), {"a": 1, "b": 1, "c": 1}),
    "spread-over-full-zones": (
        [*full_node("a", WEB), *full_node("b"), *full_node("c"), *web(2, spread=[a_spread(WEB)])],
        {"b": 1, "c": 1},
    ),
    "spread-over-hosts": (web(4, spread=[a_spread(WEB, HOSTNAME, minDomains=4)]), 4),
    "anti-affinity-by-host": (web(3, apart=[a_term(WEB)]), 3),
    "anti-affinity-by-zone": ([*full_node("a", WEB), *web(2, apart=[a_term(WEB, ZONE)])], {"b": 1, "c": 1}),
    "repelled-by-running-pods": (
        [*full_node("a", apart=[a_term(WEB, ZONE)]), *full_node("b", apart=[a_term(WEB, ZONE)]), *web(2)],
        {"c": 1},
    ),
    "affinity-to-a-running-pod": ([*full_node("b", DB), *web(4, cpu=2, near=[a_term(DB, ZONE)])], {"b": 2}),
    "affinity-from-zero": (web(4, cpu=2, near=[a_term(WEB, ZONE)]), 2),
    "affinity-to-a-waiting-pod": (
        [a_pod("db", cpu=2, labels=DB, nodeSelector={ZONE: "c"}), *web(3, cpu=2, near=[a_term(DB, ZONE)])],
        {"c": 2},
    ),
    "one-of-each-per-host": (
        [
            *queued_pods(3, "db", cpu=1, labels=DB, apart=[a_term(DB)]),
            *web(3, near=[a_term(DB)], apart=[a_term(WEB)]),
        ],
        3,
    ),
    "host-ports": (web(3, cpu="100m", host_ports=[80]), 3),
    "volume-zones-and-attach-limits": (list(with_volumes("abbb")), {"a": 1, "b": 2}),
    "new-volumes": (list(with_new_volumes(3, ["c"])), {"c": 2}),
    "new-volumes-spread": (list(with_new_volumes(2, ["b", "c"], apart=[a_term(DB, ZONE)])), {"b": 1, "c": 1}),
    "tainted-devices": (
        [*queued_pods(2, "train", requests=GPU, tolerates=["gpu"], labels=DB), *web(2, near=[a_term(DB, ZONE)])],
        {"gpu": 2, "c": 1},
    ),
}


def provision(api):
    """Stands in for a CSI driver: makes a volume in the zone of the node that the scheduler chose."""
    for claim in api.list("PersistentVolumeClaim"):
        name = claim["metadata"]["name"]
        node = claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")
        if node and not claim["spec"].get("volumeName"):
            zone = api.get("Node", node)["metadata"]["labels"][ZONE]
            api.create(a_volume(name, zone=zone, claim=f"default/{name}", storage_class="zonal"))
            bound = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}}
            api.patch("PersistentVolumeClaim", name, bound | {"spec": {"volumeName": name}})


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=list(CASES))
def test_the_scheduler_binds_what_the_nodes_were_bought_for(control_plane, objects, expected):
    api = control_plane.api
    api.create(*objects)
    plan = Cluster.from_kubeconfig(control_plane.kubeconfig, config=CONFIG).plan()
    bought = Counter(node.node_group for node in plan.new_nodes)
    assert plan.unplaced == []
    assert (bought.total() if isinstance(expected, int) else bought) == expected

    api.create(*(each for node in plan.new_nodes for each in node_of(node.node_group, node.name)))
    control_plane.start_scheduler()
    wait_for(lambda: provision(api) or not api.list("Pod", fieldSelector="spec.nodeName="), "every pod to be bound")
    assert {pod["spec"]["nodeName"] for pod in api.list("Pod")} >= {node.name for node in plan.new_nodes}
    assert Cluster.from_kubeconfig(control_plane.kubeconfig, config=CONFIG).plan().new_nodes == []
