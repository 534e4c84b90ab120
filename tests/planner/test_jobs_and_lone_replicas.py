"""Workloads that one eviction can break."""

import pytest

from poolctl.model import keys
from poolctl.testing import a_budget, a_claim, a_deployment, a_pod, a_term, a_volume
from tests.planner.plans import LONG_AGO, a_config, kept, member, planned, removed

ROOM = member("room", "large", labels={keys.UNREMOVABLE[0]: ""})
CONFIG = a_config(settings={"successorFirst": True, "scaleDown": "underused"})


def a_job(status=None, **spec):
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "sum"}, "spec": spec, "status": status or {}}


def worker(name="sum-1", node="old", **options):
    return a_pod(name, cpu=1, node=node, owner="Job/sum", created=LONG_AGO, **options)


def policy(*rules):
    return {"podFailurePolicy": {"rules": list(rules)}}


def on_disruption(action):
    return {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}


def on_exit(action, operator, *values):
    return {"action": action, "onExitCodes": {"operator": operator, "values": list(values)}}


@pytest.mark.parametrize(
    ("job", "fails"),
    [
        pytest.param(a_job(), False, id="six-retries-by-default"),
        pytest.param(a_job({"failed": 6}), True, id="all-used"),
        pytest.param(a_job(backoffLimit=0), True, id="none-allowed"),
        pytest.param(a_job({"failed": 1}, backoffLimit=2), False, id="one-left"),
        pytest.param(a_job({"uncountedTerminatedPods": {"failed": ["a"]}}, backoffLimit=1), True, id="uncounted"),
        pytest.param(a_job({"terminating": 1}, backoffLimit=1, podReplacementPolicy="Failed"), True, id="ending"),
        pytest.param(a_job({"terminating": 1, "failed": 1}, backoffLimit=2), False, id="ending-and-counted"),
        pytest.param(a_job(backoffLimit=0, **policy(on_disruption("Ignore"))), False, id="ignored"),
        pytest.param(a_job(**policy(on_disruption("FailJob"))), True, id="policy-fails-it"),
        pytest.param(a_job(**policy(on_exit("FailJob", "In", 42))), False, id="another-exit-code"),
        pytest.param(a_job(**policy(on_exit("FailJob", "NotIn", 42), on_disruption("Ignore"))), True, id="first-rule"),
        pytest.param(a_job(**policy(on_disruption("Ignore"), on_exit("FailJob", "NotIn", 42))), False, id="reversed"),
        pytest.param(a_job(backoffLimit=0, **policy(on_exit("Ignore", "In", 143))), True, id="may-be-killed"),
        pytest.param(a_job(backoffLimitPerIndex=0), True, id="no-retry-for-an-index"),
        pytest.param(a_job({"failed": 50}, backoffLimitPerIndex=1), False, id="other-indexes-failed"),
    ],
)
def test_a_pod_whose_eviction_would_fail_its_job_holds_its_node(job, fails):
    plan = planned([ROOM, member("old"), worker(), job], CONFIG)
    assert kept(plan).get("old") == ("JobWouldFail" if fails else None)


def test_an_index_that_has_used_its_retries_holds_its_node():
    pod = worker(annotations={keys.JOB_INDEX_FAILURES: "2"})
    assert kept(planned([ROOM, member("old"), pod, a_job(backoffLimitPerIndex=2)], CONFIG))["old"] == "JobWouldFail"


@pytest.mark.parametrize(("nodes", "gone"), [("aab", {"b"}), ("abc", {"a"})])
def test_drains_share_a_jobs_retries(nodes, gone):
    pods = [worker(f"sum-{number}", node) for number, node in enumerate(nodes)]
    plan = planned([ROOM, *map(member, sorted(set(nodes))), *pods, a_job(backoffLimit=1)], CONFIG)
    assert set(removed(plan)) == gone
    assert {kept(plan)[name] for name in set(nodes) - gone} == {"JobWouldFail"}


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param([member("old"), worker()], id="a-dump-without-jobs"),
        pytest.param(
            [member("old"), worker(annotations={keys.SAFE_TO_EVICT: "true"}), a_job(backoffLimit=0)], id="safe"
        ),
        pytest.param([member("old", labels={keys.REMOVABLE[0]: ""}), worker(), a_job(backoffLimit=0)], id="marked"),
    ],
)
def test_a_job_holds_nothing_where(objects):
    assert "old" in removed(planned([ROOM, *objects], CONFIG))


def lone(status=None, pod=None, access=("ReadWriteOnce",), **spec):
    deployment = a_deployment("web")
    deployment["spec"] |= spec
    deployment["status"] = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1, **(status or {})}
    options = {"labels": {"app": "web", keys.TEMPLATE_HASH: "abc"}, "annotations": {keys.SUCCESSOR_FIRST: "true"}}
    replica = a_pod("web-abc-1", cpu=1, node="old", owner="ReplicaSet/web-abc", **options | (pod or {}))
    claim = a_claim("data", volume="data", accessModes=list(access))
    data = [a_volume("data", claim="default/data", access=access[0]), claim]
    return [ROOM, member("old"), deployment, replica, *data, a_budget("web", {"app": "web"}, allowed=0)]


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        pytest.param(lone(), None, id="opted-in"),
        pytest.param(lone(pod={"annotations": {}}), "DisruptionBudget", id="not-opted-in"),
        pytest.param(lone(replicas=2), "DisruptionBudget", id="not-alone"),
        pytest.param(lone(strategy={"type": "Recreate"}), "DisruptionBudget", id="recreate"),
        pytest.param(lone(strategy={"rollingUpdate": {"maxSurge": 0}}), "DisruptionBudget", id="no-surge"),
        pytest.param(lone(strategy={"rollingUpdate": {"maxSurge": "0%"}}), "DisruptionBudget", id="no-surge-percent"),
        pytest.param(lone(pod={"claims": ["data"]}), "DisruptionBudget", id="read-write-once"),
        pytest.param(lone(pod={"claims": ["data"]}, access=["ReadWriteMany"]), None, id="read-write-many"),
        pytest.param(lone(pod={"claims": ["data"]}, access=["ReadOnlyMany"]), None, id="read-only-many"),
        pytest.param(
            lone(pod={"claims": ["data"]}, access=["ReadWriteOnce", "ReadOnlyMany"]),
            "DisruptionBudget",
            id="one-writer",
        ),
        pytest.param(lone(pod={"apart": [a_term({"app": "web"}, keys.ZONE)]}), "DisruptionBudget", id="one-per-zone"),
        pytest.param(lone(pod={"apart": [a_term({"app": "web"})]}), None, id="one-per-node"),
        pytest.param(lone(paused=True), "LoneReplica", id="paused"),
        pytest.param(lone({"replicas": 2}), "LoneReplica", id="rolling-out"),
    ],
)
def test_a_budget_of_none_lets_a_replica_go_only_if_its_successor_can_start_first(objects, reason):
    assert kept(planned(objects, CONFIG)).get("old") == reason


def test_the_annotation_does_nothing_without_the_setting():
    assert kept(planned(lone(), a_config(settings={"scaleDown": "underused"})))["old"] == "DisruptionBudget"
