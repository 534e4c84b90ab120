"""A lone replica's successor starts first, with the real ReplicaSet, Deployment and disruption controllers."""

import json
import threading

from poolctl.model import keys
from poolctl.testing import a_budget, a_pod
from tests.controller.rig import EVICT
from tests.controller.test_kills import Assassin
from tests.support.installed import NAMESPACE
from tests.support.processes import wait_for

RELEASE = rf'^PATCH \S+/pods/.*"{keys.RELEASED_FROM}":"'
OPTED_IN = {keys.SUCCESSOR_FIRST: "true"}


def start(rig, start_after, **settings):
    """The replica runs on `old`, which is marked for removal. Returns the replica."""
    rig.install("allowSimulated=true,successorFirst")
    rig.plane.start_scheduler()
    rig.plane.start_controller_manager()
    rig.plane.start_kubelet(start_after)
    rig.configure(successorFirst=True, **settings)
    rig.add_nodes("old", labels={keys.REMOVABLE[0]: ""})
    rig.deploy("web", 1, cpu=1, annotations=OPTED_IN)
    wait_for(lambda: rig.running() == 1)
    rig.add_nodes("new", labels={keys.UNREMOVABLE[0]: ""})
    return rig.pods("web")[0]


def is_serving(pod):
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in pod["status"].get("conditions", ()))
    return ready and "deletionTimestamp" not in pod["metadata"]


def test_it_is_never_without_a_ready_pod_under_a_budget_of_none_while_leaders_are_killed(rig):
    start(rig, 2)
    rig.api.create(a_budget("web", {"app": "web"}, maxUnavailable=0))
    wait_for(lambda: rig.api.get("PodDisruptionBudget", "web")["status"]["currentHealthy"])
    serving, counts = {}, []

    def follow():
        for event in map(json.loads, rig.api.watch("Pod", idle=300, resourceVersion="0")):
            name = event["object"]["metadata"]["name"]
            serving[name] = event["type"] != "DELETED" and is_serving(event["object"])
            counts.append(sum(serving.values()))
            if event["type"] == "DELETED":
                return

    watcher = threading.Thread(target=follow, daemon=True)
    watcher.start()
    wait_for(lambda: counts or not watcher.is_alive())
    assert counts
    assassin = Assassin(rig, release=RELEASE, evict=EVICT)
    wait_for(lambda: list(rig.nodes()) == ["new"] and not watcher.is_alive(), timeout=300)
    assert (min(counts), max(counts), assassin.pending) == (1, 2, set())
    assert [pod["spec"]["nodeName"] for pod in rig.pods("web")] == ["new"]
    assert rig.api.get("Deployment", "web")["metadata"]["generation"] == 1


def test_it_is_put_back_if_its_successor_never_starts(rig):
    before = start(rig, 0, drainTimeout="3s")
    rig.plane.stop("kubelet")
    leader = rig.run()
    wait_for(lambda: leader.logged(action="DrainUndone"), "the drain to be undone")
    assert (len(rig.proxy.sent(RELEASE)), rig.proxy.sent(EVICT)) == (1, [])

    def kept():
        pods = (pod["metadata"] for pod in rig.pods("web") if "deletionTimestamp" not in pod["metadata"])
        return [[pod.get(key) for key in ("uid", "labels", "annotations", "ownerReferences")] for pod in pods]

    wait_for(
        lambda: kept() == [[before["metadata"][key] for key in ("uid", "labels", "annotations", "ownerReferences")]]
    )


def test_a_job_is_spared_and_roles_that_cannot_list_jobs_go_on_working(rig):
    rig.install()
    rig.plane.start_kubelet()
    rig.add_nodes("busy")
    rig.add_nodes("room", labels={keys.UNREMOVABLE[0]: ""})
    pod = a_pod("sum-1", cpu=1, node="busy", owner="Job/sum")
    template = {"spec": {"containers": pod["spec"]["containers"], "restartPolicy": "Never"}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "sum", "namespace": "default"}}
    rig.api.create(job | {"spec": {"backoffLimit": 0, "template": template}}, pod)
    assert "JobWouldFail" in rig.succeed("plan", "-o", "json")

    role = rig.api.get("ClusterRole", f"poolctl.{NAMESPACE}")
    rules = [rule for rule in role["rules"] if rule["resources"] != ["jobs"]]
    rig.api.patch("ClusterRole", role["metadata"]["name"], {"rules": rules})
    leader = rig.run()
    wait_for(lambda: rig.proxy.sent(EVICT), "the eviction")
    assert leader.logged(event="jobs are taken not to exist")
    rig.proxy.requests[:] = [each for each in rig.proxy.requests if "/jobs" not in each.path]
