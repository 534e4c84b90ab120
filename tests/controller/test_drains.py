"""Drains on an ordinary cluster, with an operator who interferes and a scheduler that has a mind of its own."""

import pytest

from poolctl.model import keys
from poolctl.testing import a_budget, a_claim, a_pod, a_volume, node_affinity
from tests.controller.rig import DELETE_NODE, EVICT, TAINT
from tests.support.kubelet import STUCK
from tests.support.processes import wait_for

WEB = {"app": "web"}
PINNED = {keys.UNREMOVABLE[0]: ""}
STORE_ENDING = r'^(POST|PUT) \S+/configmaps(?=.*"name":"poolctl-state").*endings'


def deploy_over(rig, nodes, each=1, **options):
    """A Deployment with so many replicas on each of these new nodes."""
    for number, name in enumerate(nodes, 1):
        rig.add_nodes(name)
        if number == 1:
            rig.deploy("web", each, **{"cpu": "250m", **options})
        else:
            rig.scale("web", number * each)
        wait_for(lambda number=number: sum("nodeName" in pod["spec"] for pod in rig.pods("web")) == number * each)
        rig.api.patch("Node", name, {"spec": {"unschedulable": True}})
    for name in nodes:
        rig.api.patch("Node", name, {"spec": {"unschedulable": False}})


def label(rig, node, labels):
    rig.api.patch("Node", node, {"metadata": {"labels": labels}})


def after(rig, pattern, act):
    """Act on each such request, before poolctl has its answer."""

    def hook(request):
        if request.matches(pattern):
            act(request)

    rig.install().after.append(hook)


def undone(rig):
    return wait_for(lambda: rig.events("DrainUndone"), "a drain to be undone")[0]["message"]


def start_pod(rig, pod):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    rig.api.patch("Pod", pod["metadata"]["name"], {"status": status}, subresource="status")


def test_four_nodes_under_one_budget_become_one_with_never_two_replicas_down(rig):
    rig.start_cluster()
    # Each successor takes two seconds to start, so a node's drain takes longer than its timeout.
    rig.configure(evictableLocalVolumes=["*"], drainTimeout="6s")
    deploy_over(rig, "abcd", 3, volumes=[{"name": "scratch", "emptyDir": {}}])
    rig.api.create(a_budget("web", WEB, maxUnavailable=1))
    wait_for(lambda: rig.api.get("PodDisruptionBudget", "web").get("status", {}).get("disruptionsAllowed") == 1)
    rig.plane.start_kubelet(start_after=2)
    seen = []
    after(rig, EVICT, lambda request: seen.append((rig.running(), len(rig.tainted()))))
    rig.run()
    rig.settle(nodes=1, running=12, bought=0, timeout=400)
    assert len(seen) >= 9
    assert min(running for running, _ in seen) == 11
    assert max(draining for _, draining in seen) == 1
    assert rig.events("DrainUndone") == []


def test_a_node_with_the_only_copy_of_a_volume_stays_until_an_operator_gives_it_up(rig):
    rig.plane.start_scheduler()
    rig.plane.start_kubelet()
    rig.add_nodes("drained", unschedulable=True)
    rig.add_nodes("between-jobs", labels={"lvm.example.com/node": "7"})
    by_label = {"matchExpressions": [{"key": "lvm.example.com/node", "operator": "In", "values": ["7"]}]}
    rig.api.create(
        a_volume("db", node="drained", claim="default/db"),
        a_claim("db", volume="db"),
        a_pod("db-0", claims=["db"]),
        a_volume("cache", claim="default/cache", nodeAffinity={"required": {"nodeSelectorTerms": [by_label]}}),
        a_claim("cache", volume="cache"),
    )
    replica = rig.run()
    replica.wait_for_cycles(12)
    assert (rig.proxy.sent(TAINT), replica.metric("poolctl_kept_nodes", reason="LocalStorage")) == ([], 2)

    label(rig, "drained", {keys.REMOVABLE[0]: "", **PINNED})
    assert keys.UNREMOVABLE[0] in wait_for(lambda: rig.events("RemovalBlocked"))[0]["message"]
    label(rig, "drained", {keys.UNREMOVABLE[0]: None})
    rig.settle(nodes=1, running=0, bought=0)
    assert list(rig.nodes()) == ["between-jobs"]


def reload_with_scale_down_off(rig):
    rig.configure(scaleDown="never")
    wait_for(lambda: rig.leader().logged(event="reloaded the config"))


@pytest.mark.parametrize(
    ("interfere", "expected"),
    [
        pytest.param(lambda rig: label(rig, "light", PINNED), keys.UNREMOVABLE[0], id="the-keep-label"),
        pytest.param(reload_with_scale_down_off, "scaleDown: never", id="a-reload"),
        pytest.param(
            lambda rig: rig.api.create(a_pod("new", owner="Job/new", nodeSelector={keys.HOSTNAME: "light"})),
            "default/new is waiting",
            id="a-new-pod",
        ),
    ],
)
def test_a_hold_that_comes_while_the_last_pod_is_ending_keeps_the_machine(rig, interfere, expected):
    rig.plane.start_kubelet()
    rig.add_nodes("full", "light")
    rig.api.create(a_pod("big", cpu=2, node="full", owner=None), a_pod("last", node="light", annotations={STUCK: ""}))
    rig.run()
    wait_for(lambda: rig.proxy.sent(EVICT))
    interfere(rig)
    rig.api.delete("Pod", "last", gracePeriodSeconds=0)
    wait_for(lambda: rig.events("DrainUndone") or rig.proxy.sent(DELETE_NODE))
    assert rig.proxy.sent(DELETE_NODE) == []
    assert expected in undone(rig)


def test_a_keep_label_that_comes_after_the_intent_is_stored_keeps_the_machine(rig):
    rig.add_nodes("idle")
    after(rig, STORE_ENDING, lambda request: label(rig, "idle", PINNED))
    rig.run()
    wait_for(lambda: rig.events("DrainUndone") or rig.proxy.sent(DELETE_NODE))
    assert rig.proxy.sent(DELETE_NODE) == []


def test_a_successor_that_the_scheduler_refuses_gets_its_node_back_and_no_more_are_evicted(rig):
    rig.start_cluster()
    deploy_over(rig, "abc", cpu=1)
    # From now on the scheduler uses only nodes with a label, which poolctl cannot know.
    rule = {"name": "NodeAffinity", "args": {"addedAffinity": node_affinity("blessed", "Exists")["nodeAffinity"]}}
    rig.plane.start_scheduler(profiles=[{"schedulerName": "default-scheduler", "pluginConfig": [rule]}])
    after(rig, TAINT, lambda request: label(rig, request.path.rpartition("/")[2], {"blessed": ""}))
    rig.run()
    wait_for(lambda: rig.events("DrainUndone") or rig.proxy.sent(DELETE_NODE))
    assert rig.proxy.sent(DELETE_NODE) == []
    rig.settle(nodes=3, running=3, bought=0)
    assert len(rig.proxy.sent(EVICT)) == 1
    assert any("the scheduler found no node" in each["message"] for each in rig.events("DrainUndone"))


def test_a_workload_that_cannot_replace_a_pod_loses_no_second_one(rig):
    rig.start_cluster()
    rig.configure(drainTimeout="4s")
    deploy_over(rig, "ab", 2)
    wait_for(lambda: rig.running() == 4)
    quota = {"metadata": {"name": "none", "namespace": "default"}, "spec": {"hard": {"pods": "0"}}}
    rig.api.create({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
    full = {"hard": {"pods": "0"}, "used": {"pods": "4"}}
    rig.api.patch("ResourceQuota", "none", {"status": full}, subresource="status")
    rig.run()
    assert "has not replaced an evicted pod" in undone(rig)
    rig.settle(nodes=2, running=3, bought=0)
    assert len(rig.proxy.sent(EVICT)) == 1


def test_a_replica_that_returns_to_the_draining_node_is_evicted_once(rig):
    rig.start_cluster()
    rig.add_nodes("named", "roomy")
    label(rig, "roomy", PINNED)
    rig.deploy("web", 1, cpu=1, node="named")
    wait_for(lambda: rig.running() == 1)
    replica = rig.run()
    wait_for(lambda: rig.events("DrainUndone") or len(rig.proxy.sent(EVICT)) > 1)
    assert len(rig.proxy.sent(EVICT)) == 1
    assert "came back" in undone(rig)
    rig.settle(nodes=2, running=1, bought=0)
    assert replica.metric("poolctl_actions_total", action="Evicted") == 1
    assert [name.split()[0] for name in rig.stored()["evictionBackoffs"]] == ["ReplicaSet"]


def test_a_grace_period_longer_than_the_drain_timeout_is_waited_out(rig):
    rig.plane.start_kubelet()
    rig.configure(drainTimeout="1s")
    rig.add_nodes("full", "light")
    slow = a_pod("slow", node="light", annotations={STUCK: ""}, terminationGracePeriodSeconds=600)
    rig.api.create(a_pod("big", cpu=2, node="full", owner=None), slow)
    start_pod(rig, slow)
    replica = rig.run()
    wait_for(lambda: rig.proxy.sent(EVICT))
    replica.wait_for_cycles(10)
    assert (rig.tainted(), rig.events("DrainUndone")) == (["light"], [])
    rig.api.delete("Pod", "slow", gracePeriodSeconds=0)
    rig.settle(nodes=1, running=1, bought=0)
