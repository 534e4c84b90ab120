"""No write lands on another object of the same name, or loses what someone else wrote."""

import threading
from contextlib import closing, suppress
from unittest import mock

import pytest

from poolctl.actuator.api import KubeApi
from poolctl.actuator.events import MAX_BACKLOG, EventSender
from poolctl.actuator.interfaces import EvictionRefused
from poolctl.kube.client import KubeClient
from poolctl.kube.decode import decode_object
from poolctl.kube.errors import ApiError
from poolctl.model.pod import Pod, PodSpec
from poolctl.model.taints import Taint
from poolctl.testing import a_budget, a_node, a_pod, a_taint
from tests.support.processes import wait_for


@pytest.fixture
def api(control_plane):
    return KubeApi(KubeClient.connect(control_plane.kubeconfig))


def test_a_successor_with_the_same_name_is_left_alone(control_plane, api):
    manifests = a_node(taints=[a_taint("hold")]), a_pod()
    node, pod = map(decode_object, control_plane.api.create(*manifests))
    control_plane.clear()
    successors = control_plane.api.create(*manifests)

    assert (api.get_node(node), api.edit_node(node, add=Taint("x")), api.nominate(pod, "node")) == (None, False, None)
    api.mark_node(node, annotations={"a": "b"})
    api.delete_node(node)
    with pytest.raises(ApiError):
        api.lift_taint(node, "hold")
    with suppress(EvictionRefused):
        api.evict(pod)
    assert [control_plane.api.get("Node", "node"), control_plane.api.get("Pod", "pod")] == successors


def test_a_taint_that_someone_sets_meanwhile_is_kept(control_plane):
    (node,) = map(decode_object, control_plane.api.create(a_node()))
    rivals = [{"spec": {"taints": [a_taint("theirs")]}}]
    client = KubeClient.connect(control_plane.kubeconfig)
    api = KubeApi(client.guarded(lambda: rivals and control_plane.api.patch("Node", "node", rivals.pop())))
    assert api.edit_node(node, add=Taint("ours"))
    assert api.get_node(node).taints == (Taint("theirs"), Taint("ours"))


def test_an_eviction_that_a_budget_refuses_says_so(control_plane, api):
    manifests = a_pod(node="node", labels={"app": "web"}), a_budget("web", {"app": "web"}, allowed=0)
    with pytest.raises(EvictionRefused, match="disruption budget"):
        api.evict(decode_object(control_plane.api.create(*manifests)[0]))


def test_a_surge_of_pods_is_no_flood_and_does_not_crowd_out_news_of_a_node():
    pods, sent, unblocked = [Pod("default", f"pod-{n}", PodSpec(), str(n)) for n in range(5000)], [], threading.Event()

    def save(_plural, _namespace, event):
        unblocked.wait()
        sent.append(event["involvedObject"]["name"])

    with closing(EventSender(mock.Mock(save=save))) as events, mock.patch("poolctl.actuator.events.PER_SECOND", 1000):
        for pod in (pods[0], *pods):
            events.send(pod, "Waiting", "")
        events.send(decode_object(a_node()), "Removed", "")
        unblocked.set()
        wait_for(lambda: "node" in sent)
    assert len(sent) == len(set(sent)) <= MAX_BACKLOG["Pod"] + 2
