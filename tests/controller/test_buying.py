"""Buying on a real control plane: groups that span zones, nodes that are not as promised, and a second instance."""

import json
import time
from contextlib import closing

import pytest

from poolctl.actuator.deliveries import PATIENCE
from poolctl.model import keys
from poolctl.testing import a_claim, a_namespace, a_spread, a_volume
from tests.cli.running import run_process
from tests.controller.rig import CREATE_NODE, a_config, a_group
from tests.migration.clusters import an_autoscaler
from tests.providers.stand_ins.aws_zones import TAG, ZONES, ZonedAutoScaling
from tests.support.installed import POOLCTL
from tests.support.processes import Process, wait_for

CILIUM = "node.cilium.io/agent-not-ready"


@pytest.fixture
def aws(rig, monkeypatch):
    """Its group has a full node in each zone. Like moto, it fails LaunchInstances, so only its size can be set."""
    with closing(ZonedAutoScaling(rig.api)) as cloud:
        monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
        rig.start_cluster()
        cloud.add_wide_group("workers", 3)
        yield cloud


def run_from_init(rig):
    """Only the timers are shortened, and those through Cluster Autoscaler's own flags."""
    timers = ("--scan-interval=500ms", "--scale-down-unneeded-time=1s", "--new-pod-scale-up-delay=1s")
    autoscaler = an_autoscaler("--cloud-provider=aws", f"--node-group-auto-discovery=asg:tag={TAG}", *timers)
    autoscaler["spec"]["replicas"] = 0
    rig.api.create(autoscaler)
    rig.write_config(run_process("init", "--kubeconfig", rig.plane.kubeconfig).out)
    return rig.run()


def test_24_spread_replicas_run_on_12_nodes(rig, aws):
    rig.deploy("web", 24, cpu=2, topologySpreadConstraints=[a_spread({"app": "web"}, keys.ZONE)])
    wait_for(lambda: rig.running() == 6, "the first replicas")
    run_from_init(rig)
    rig.settle(nodes=12, running=24, bought=0)
    assert (aws.zones("workers"), len(aws.launched)) == (dict.fromkeys(ZONES, 4), 12)


def test_a_pod_gets_its_zone_and_the_machines_that_missed_go_again(rig, aws):
    rig.deploy("full", 3, cpu=3)
    wait_for(lambda: rig.running() == 3, "the nodes to be full")
    run_from_init(rig)
    rig.api.create(a_volume("pv", zone=ZONES[2], claim="default/data"), a_claim("data", volume="pv"))
    rig.deploy("db", 1, cpu=3, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    rig.settle(nodes=4, running=4, bought=0)
    assert (aws.launched, aws.zones("workers")[ZONES[2]]) == (ZONES * 2, 2)


def register_as(rig, change):
    """Let `change` alter each Node on its way to the API server."""

    def alter(request):
        if request.matches(CREATE_NODE):
            change(node := json.loads(request.body))
            request.body = json.dumps(node)

    rig.proxy.before.append(alter)


def test_nodes_smaller_than_promised_are_not_bought_every_cycle(rig):
    rig.start_cluster()
    register_as(rig, lambda node: node["status"]["allocatable"].update(cpu="3"))
    rig.configure(pool={"headroom": {"min": 1, "resources": {"cpu": "3600m"}}})
    rig.deploy("big", 1, cpu="3500m")
    rig.deploy("small", 4, cpu="100m")
    replica = rig.run()
    wait_for(lambda: rig.running() == 4, "the small pods")
    for turn in range(5):
        rig.scale("small", 8 if turn % 2 else 2)
        replica.wait_for_cycles(4)
    assert rig.bought() == 2
    assert len(replica.logged(action="ClassBackoff")) == 2


def test_a_node_with_an_agents_startup_taint_is_not_a_futile_purchase(rig):
    rig.start_cluster()
    register_as(rig, lambda node: node["spec"]["taints"].append({"key": CILIUM, "effect": "NoSchedule"}))
    rig.deploy("web", 1, cpu=3)
    replica = rig.run()
    (name,) = wait_for(rig.nodes, "a node")
    time.sleep(PATIENCE + 2)
    replica.wait_for_cycles(2)
    assert replica.logged(action="ClassBackoff") == []
    rig.api.patch("Node", name, {"spec": {"taints": []}})
    rig.settle(nodes=1, running=1, bought=1)


def test_two_instances_do_not_both_buy_for_pods_that_could_use_either(rig):
    rig.start_cluster()
    rig.api.create(a_namespace("second"))
    rig.configure(a_group(bootTime="3s") | {"maxSize": 2}, scaleDown="never")
    config = a_config(a_group("other", bootTime="3s") | {"maxSize": 2}, pool={"name": "other"}, scaleDown="never")
    (path := rig.folder / "second.json").write_text(json.dumps(config))
    options = [
        "--config",
        path,
        "--kubeconfig",
        rig.plane.kubeconfig,
        "--namespace",
        "second",
        "--listen",
        "127.0.0.1:0",
    ]
    second = Process([*POOLCTL, "run", "--allow-simulated", *options], log := rig.folder / "second.log")
    try:
        first = rig.run()
        second.wait_until(lambda: "cycle finished" in log.read_text())
        first.wait_for_cycles(1)
        # Neither has room for all three, so the one that stands back must step in afterwards.
        rig.deploy("web", 3, cpu=3)
        wait_for(lambda: rig.running() == 3, "the pods")
        first.wait_for_cycles(10)
        assert len(rig.nodes()) == 3
    finally:
        second.stop()
