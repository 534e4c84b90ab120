import pytest

from poolctl.kube.decode import cluster_from_objects
from poolctl.snapshot import pod_facts
from poolctl.snapshot.pod_facts import PodFormat, PodState
from poolctl.snapshot.pod_snapshot import PodSnapshot
from poolctl.testing import a_pod, node_affinity

NOW = 1_000_000.0
POOLS = "poolctl.io/resource-pools"
TITUS_POOLS = "scaler.titus.netflix.com/resource-pool"
TYPE = "node.kubernetes.io/instance-type"


def pod(name="pod", **options):
    return cluster_from_objects([a_pod(name, **options)]).pods[0]


def snapshot(*pods):
    return PodSnapshot(pods, NOW, 10, {"main-1": "main", "other-1": "other"})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        pytest.param({"created": NOW - 9}, PodState.YOUNG, id="young"),
        pytest.param({"created": NOW - 10}, PodState.OLD, id="old-at-the-threshold"),
        pytest.param({"node": "n", "phase": "Pending"}, PodState.SCHEDULED, id="bound-while-pending"),
        pytest.param({"node": "n", "deleting": True}, PodState.SCHEDULED, id="terminating-still-runs"),
        pytest.param({"node": "n", "phase": "Succeeded"}, PodState.FINISHED, id="succeeded"),
        pytest.param({"phase": "Failed"}, PodState.FINISHED, id="failed-unbound"),
        pytest.param({"deleting": True}, None, id="unbound-and-being-deleted"),
    ],
)
def test_states(options, expected):
    assert snapshot().state_of(pod(**options)) == expected


def test_queries_keep_namespaces_apart():
    pods = snapshot(pod(namespace="a", cpu="100m"), pod(namespace="b", cpu="100m"), pod(namespace="c", cpu=1, node="n"))
    assert pods.in_state(PodState.OLD).names() == ["a/pod", "b/pod"]
    assert pods.in_state(PodState.OLD).requests()["cpu"] == 200
    assert pods["c/pod"].node_name == "n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        pytest.param({"annotations": {POOLS: " a, ,b ,"}, "node": "main-1"}, ("a", ("a", "b"), "main"), id="trimmed"),
        pytest.param({"labels": {TITUS_POOLS: "t"}}, ("t", ("t",), None), id="titus-key"),
        pytest.param({"labels": {POOLS: "l"}, "annotations": {POOLS: "a"}}, ("l", ("l",), None), id="label-wins"),
        pytest.param(
            {"labels": {TITUS_POOLS: "t"}, "annotations": {POOLS: "a"}}, ("a", ("a",), None), id="own-key-wins"
        ),
        pytest.param({}, (None, (), None), id="no-pool"),
    ],
)
def test_primary_assigned_and_used_pools(options, expected):
    assert snapshot().pools_of(pod(**options)) == expected


def test_a_pools_pods_and_the_leftovers_of_both_passes():
    pods = snapshot(
        pod("any"),
        pod("first", annotations={POOLS: "main,other"}),
        pod("second", annotations={POOLS: "other,main"}),
        pod("theirs", annotations={POOLS: "other"}),
        pod("gpu", requests={"nvidia.com/gpu": 1}),
        pod("away", annotations={POOLS: "main"}, node="other-1"),
    )
    listed, others = pods.for_pool("main", gpus=False)
    here, away = listed.not_bound_outside("main")
    assert others.names() == ["default/gpu", "default/theirs"]
    assert away.names() == ["default/away"]
    assert here.names() == ["default/any", "default/first", "default/second"]
    assert here.with_primary_pool("main").names() == ["default/first"]
    assert pods.for_pool("main", gpus=True)[1].names() == ["default/theirs"]


def either(*affinities):
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = [term for each in affinities for term in each["nodeAffinity"][required]["nodeSelectorTerms"]]
    return {"nodeAffinity": {required: {"nodeSelectorTerms": terms}}}


@pytest.mark.parametrize(
    ("options", "named", "accepted"),
    [
        pytest.param({}, None, "abc", id="no-rule"),
        pytest.param({"affinity": node_affinity(TYPE, "In", "b", "a")}, ("a", "b"), "ab", id="in"),
        pytest.param({"affinity": node_affinity(TYPE, "NotIn", "a")}, None, "bc", id="not-in"),
        pytest.param(
            {"affinity": node_affinity("beta.kubernetes.io/instance-type", "In", "c")}, ("c",), "c", id="beta"
        ),
        pytest.param({"nodeSelector": {TYPE: "b"}}, ("b",), "b", id="node-selector"),
        pytest.param(
            {"nodeSelector": {TYPE: "b"}, "affinity": node_affinity(TYPE, "In", "a")}, (), "", id="both-must-hold"
        ),
        pytest.param(
            {"affinity": either(node_affinity(TYPE, "In", "a"), node_affinity(TYPE, "In", "c"))},
            ("a", "c"),
            "ac",
            id="terms",
        ),
        pytest.param(
            {"affinity": either(node_affinity(TYPE, "In", "a"), node_affinity("disk", "Exists"))},
            None,
            "abc",
            id="open-term",
        ),
    ],
)
def test_machine_types(options, named, accepted):
    pods = snapshot(pod(**options))
    assert pod_facts.required_machine_types(pods["default/pod"]) == named
    assert "".join(name for name in "abc" if pods.accepting([name])) == accepted
    assert not pods.accepting([])


def test_titus_annotations():
    first, second = "0f8fad5b-d9cb-469f-a165-70867728950e", "7c9e6679-7425-40de-944b-e07fc1f90ae7"
    name = {"pod.titus.netflix.com/scheduled-trough-name": "night"}
    titus = pod(
        annotations={
            "v3.job.titus.netflix.com/application": "encoder",
            "v3.job.titus.netflix.com/type": "BATCH",
            "preemption.netflix.com/preempted-pods": f" {first},nonsense, {second},",
            "pod.titus.netflix.com/scheduled-in-trough": "true",
            **name,
        }
    )
    assert (pod_facts.application(titus, "-"), pod_facts.job_type(titus, "-")) == ("encoder", "BATCH")
    assert (pod_facts.application(pod(), "-"), pod_facts.job_type(pod(), "-")) == ("-", "-")
    assert pod_facts.preempted_pods(titus) == (first, second)
    assert pod_facts.preempted_pods(pod(annotations={"poolctl.io/preempted-pods": ""})) == ()
    assert pod_facts.trough_name(titus, preemptible=True) == "night"
    assert pod_facts.trough_name(titus, preemptible=False) is None
    assert pod_facts.trough_name(pod(annotations=name), preemptible=True) is None


def test_each_format_adds_to_the_one_before():
    running = pod(node="n", cpu="250m", labels={"app": "web"})
    compact, essentials, details = (pod_facts.format_pod(running, form) for form in PodFormat)
    assert compact == {"name": "default/pod", "node": "n", "state": "running"}
    assert essentials == compact | {"requests": {"cpu": "250m"}}
    assert details.items() >= essentials.items()
    assert details["labels"] == {"app": "web"}
    assert [pod_facts.format_pod(each)["state"] for each in (pod(), pod(phase="Failed"))] == [
        "notScheduled",
        "finished",
    ]
