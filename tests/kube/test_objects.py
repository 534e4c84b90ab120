"""From Kubernetes objects to the model."""

import pytest

from poolctl.kube.decode import cluster_from_objects, decode_object
from poolctl.model import keys
from poolctl.model.pod import HostPort
from poolctl.testing import a_budget, a_daemon_set, a_node, a_pod, queued_pods


def container(cpu=None, name="c", limit=None, **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu} if cpu else {}, "limits": limit}, **fields}


def sidecar(cpu):
    return container(cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        pytest.param({"containers": [container("1"), container("250m")]}, 1250, id="containers-add-up"),
        pytest.param({"containers": [container(limit={"cpu": 2})]}, 2000, id="limit-is-the-default-request"),
        pytest.param({"containers": [container("0", limit={"cpu": 2})]}, 0, id="zero-is-a-request"),
        pytest.param({"containers": [container("1u"), container("1u")]}, 2, id="each-rounds-up"),
        pytest.param({"initContainers": [container("3"), container("2")]}, 3000, id="largest-init-container"),
        pytest.param({"initContainers": [sidecar("2")]}, 3000, id="sidecar-adds"),
        pytest.param({"initContainers": [sidecar("2"), container("3")]}, 5000, id="sidecar-before-init"),
        pytest.param({"initContainers": [container("4"), sidecar("2")]}, 4000, id="sidecar-after-init"),
        pytest.param({"overhead": {"cpu": "100m"}}, 1100, id="overhead"),
        pytest.param({"resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 1}}, 5000, id="pod-level"),
        pytest.param({"resources": {"requests": {"memory": "1Gi"}}}, 1000, id="pod-level-of-another-resource"),
    ],
)
def test_requests(spec, millicores):
    assert decode_object(a_pod(cpu=1, **spec)).spec.requests["cpu"] == millicores


@pytest.mark.parametrize(
    ("allocated", "conditions", "held"),
    [
        pytest.param("3", [], 3000, id="shrinking-holds-the-old-size"),
        pytest.param("1", [], None, id="growing-holds-the-new-size"),
        pytest.param("1", [{"type": "PodResizePending", "reason": "Infeasible"}], 1000, id="infeasible"),
    ],
)
def test_a_pod_that_is_being_resized(allocated, conditions, held):
    status = {"containerStatuses": [container(allocated, "main")], "conditions": conditions}
    resized = decode_object(a_pod(cpu=2, node="n1") | {"status": status}).resized
    assert (resized and resized["cpu"]) == held


def test_host_ports_are_those_of_containers_and_sidecars():
    def serving(port):
        return {"ports": [{"containerPort": port}]}

    spec = {"containers": [serving(80)], "initContainers": [serving(81), serving(82) | {"restartPolicy": "Always"}]}
    assert decode_object(a_pod(**spec)).spec.host_ports == ()
    assert decode_object(a_pod(hostNetwork=True, **spec)).spec.host_ports == (HostPort(80), HostPort(82))


def test_volumes():
    volumes = [
        {"name": "disk", "emptyDir": {}},
        {"name": "bare", "emptyDir": None},
        {"name": "ram", "emptyDir": {"medium": "Memory"}},
        {"name": "host", "hostPath": {"path": "/var"}},
        {"name": "settings", "configMap": {}, "emptyDir": None},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}},
    ]
    pod = decode_object(a_pod("p", claims=["data"], volumes=volumes))
    assert (pod.spec.local_volumes, pod.claims, pod.ephemeral_claims) == (
        ("disk", "bare", "host"),
        ("data",),
        ("p-scratch",),
    )


def test_replicas_share_one_spec_whatever_their_node_and_token():
    pods = queued_pods(2, cpu=1, labels={"app": "web"})
    for number, pod in enumerate(pods):
        pod["spec"] |= {"nodeName": f"n{number}", "volumes": [{"name": f"token-{number}", "projected": {}}]}
    one, other = cluster_from_objects(pods).pods
    assert one.spec is other.spec
    assert one.labels is other.labels
    assert (one.node_name, other.node_name) == ("n0", "n1")


def test_a_daemon_set_gets_what_admission_adds():
    runtime = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "kata"},
        "overhead": {"podFixed": {"cpu": "250m"}},
        "scheduling": {"nodeSelector": {"kata": "true"}},
    }
    [daemon_set] = cluster_from_objects([a_daemon_set(cpu=1, runtimeClassName="kata"), runtime]).daemon_sets
    spec = daemon_set.pod.spec
    assert (spec.requests["cpu"], spec.node_selector) == (1250, {"kata": "true"})
    assert keys.UNSCHEDULABLE in [each.key for each in spec.tolerations]


def test_a_node_with_no_report_is_not_ready_and_capacity_stands_in_for_allocatable():
    node = decode_object(a_node() | {"status": {"capacity": {"cpu": 2}}})
    assert (node.ready, node.allocatable) == (False, {"cpu": 2000})


def test_a_budget_whose_status_is_behind_is_stale():
    assert not decode_object(a_budget("b", {}, allowed=1)).stale
    assert decode_object(a_budget("b", {})).stale
