"""The fake cluster and cloud do what Kubernetes and Auto Scaling do."""

from collections import Counter

import pytest
from msgspec.structs import replace

from poolctl.actuator.interfaces import EvictionRefused
from poolctl.config.load import parse_config
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.pod import Owner, Pod, PodSpec
from poolctl.model.resources import Resources
from poolctl.model.selectors import LabelSelector
from poolctl.model.taints import Taint
from poolctl.model.workloads import DaemonSet
from poolctl.providers.base import NotNow
from poolctl.simulation.budgets import Budget
from poolctl.simulation.clock import Clock
from poolctl.simulation.cloud import BootTime, Cloud
from poolctl.simulation.cluster import Cluster
from poolctl.simulation.environment import FakeApi
from poolctl.simulation.workload import Arrival
from tests.simulation.replays import a_config, a_group, a_row, as_csv, read

WEB = LabelSelector.of({"app": "web"})
NODE = Node("node", Resources({"cpu": 4000}), uid="node")


def a_template(kind="ReplicaSet", cpu=1000, **fields):
    spec = PodSpec(requests=Resources({"cpu": cpu}))
    return Pod("default", "web", spec, labels=Labels({"app": "web"}), owner=Owner(kind, "web"), **fields)


def running(template, count=1, budgets=(), **times):
    clock = Clock(0)
    cluster = Cluster(clock, 10, budgets)
    cluster.put_node(NODE)
    cluster.admit(Arrival(template, 0, count, **times))
    bind_all(cluster)
    return clock, cluster, FakeApi(clock, cluster)


def bind_all(cluster):
    for key in list(cluster.waiting):
        cluster.bind(key, "node")


@pytest.mark.parametrize("limit", [{"max_unavailable": 1}, {"min_available": 2}])
def test_a_budget_comes_back_only_when_the_successor_is_ready(limit):
    clock, cluster, api = running(a_template(), 3, [Budget("default", "web", WEB, **limit)], ready_time=5)
    clock.advance(5)
    first, second, _ = cluster.pods.values()
    api.evict(first)
    bind_all(cluster)
    with pytest.raises(EvictionRefused):
        api.evict(second)
    clock.advance(10)
    api.evict(second)
    assert cluster.evictions["Drain"] == 2


def test_a_pod_under_two_budgets_cannot_be_evicted():
    _, cluster, api = running(a_template(), 1, [Budget("default", name, WEB) for name in "ab"])
    with pytest.raises(EvictionRefused, match="more than one"):
        api.evict(*cluster.pods.values())


def test_a_stateful_pod_is_replaced_under_its_name_once_it_has_ended():
    clock, cluster, api = running(a_template("StatefulSet"), stop_time=30)
    [old] = cluster.pods.values()
    api.evict(old)
    clock.advance(29)
    assert [(pod.uid, pod.grace_ends) for pod in cluster.pods.values()] == [(old.uid, 30)]
    assert api.wanted_replicas("default", old.owner) == 1
    clock.advance(30)
    [new] = api.unbound_pods()
    assert (new.name, new.uid == old.uid) == (old.name, False)


def test_a_replica_that_names_its_node_returns_whatever_the_taints_once_there_is_room():
    clock, cluster, api = running(a_template(cpu=3000, node_name="node"))
    api.edit_node(NODE, add=Taint("closed"))
    api.evict(*cluster.pods.values())
    assert [pod.deleting for pod in api.pods_on(NODE)] == [True]
    clock.advance(10)
    assert [pod.deleting for pod in api.pods_on(NODE)] == [False]


def test_a_pod_on_a_dead_node_ends_only_with_the_node():
    clock, cluster, api = running(a_template())
    cluster.put_node(replace(NODE, ready=False))
    api.evict(*cluster.pods.values())
    clock.advance(3600)
    assert [pod.deleting for pod in api.pods_on(NODE)] == [True]
    api.delete_node(NODE)
    assert [pod.waiting for pod in cluster.pods.values()] == [True]


def test_a_daemon_starts_once_it_tolerates_the_node():
    cluster = Cluster(Clock(0), 10)
    cluster.declare(ClusterState(daemon_sets=[DaemonSet("default", "agent", a_template("DaemonSet"))]))
    cluster.put_node(replace(NODE, taints=(Taint("booting"),)))
    assert not cluster.pods
    cluster.put_node(NODE)
    assert [(pod.node_name, pod.ready) for pod in cluster.pods.values()] == [("node", True)]


def test_the_cloud_fills_its_emptiest_zone_and_a_repeated_call_buys_nothing():
    clock = Clock(0)
    cloud = Cloud(parse_config(a_config(a_group(zone=["a", "b", "c"]))), clock, Cluster(clock, 10), BootTime(1, 1), 0)
    for _ in range(2):
        cloud.grow("small", 0, 6)
    with pytest.raises(NotNow):
        cloud.grow("small", 0, 7)
    for name in [name for name, each in cloud.machines.items() if each.node.zone == "b"]:
        cloud.remove("small", name, None)
    cloud.grow("small", 4, 6)
    assert Counter(each.node.zone for each in cloud.machines.values()) == {"a": 2, "b": 2, "c": 2}
    assert [each.provider_id for each in cloud.read()[0].machines] == list(cloud.machines)


def test_rows_are_one_workload_only_if_they_share_an_app_or_a_name():
    rows = [a_row(app="web"), a_row(app="web", name="more"), a_row(name="job"), a_row(name="job"), a_row(), a_row()]
    owners = [each.pod.owner for each in read(as_csv(rows)).arrivals]
    assert list(Counter(owners).values()) == [2, 2, 1, 1]
