import json
import os
import socket
import sys

import pytest

from poolctl.kube.client import KubeClient, api_path
from poolctl.kube.errors import ApiError
from poolctl.kube.live import read_cluster
from poolctl.model.errors import InputError, PoolctlError
from poolctl.testing import a_pod
from tests.cli.running import run
from tests.kube.scripted import HANG_UP, SILENCE, kubeconfig, page, refusal

PODS = "/api/v1/pods"
A, B, C = ({"name": name} for name in "abc")


def test_a_list_follows_its_pages_even_past_an_empty_one(server, client):
    server.script(PODS, page(A, more="1"), page(more="2"), page(B))
    assert client.list(PODS) == [A, B]
    assert [call.query.get("continue") for call in server.calls] == [None, "1", "2"]
    assert {call.query["limit"] for call in server.calls} == {"500"}


def test_a_list_starts_again_when_its_token_expires(server, client):
    server.script(PODS, page(A, more="1"), refusal(410), page(B, more="2"), page(C))
    assert client.list(PODS) == [B, C]


@pytest.mark.parametrize("fault", [refusal(429), refusal(503), HANG_UP], ids=["throttled", "busy", "hung-up"])
def test_a_passing_fault_costs_only_its_page(server, client, fault):
    server.script(PODS, page(A, more="1"), fault, page(B))
    assert client.list(PODS) == [A, B]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        pytest.param(refusal(410), "answered 410", id="always-expired"),
        pytest.param(page(A, more="1"), "keeps sending the same page", id="endless"),
        pytest.param((200, b"<html>Sign in</html>"), "as a Kubernetes API server would", id="login-page"),
        pytest.param((200, b'{"items": [{'), "as a Kubernetes API server would", id="cut-off"),
        pytest.param((200, {"hello": 1}), "as a Kubernetes API server would", id="other-service"),
        pytest.param((302, b""), "answered 302", id="redirect"),
        pytest.param(refusal(401), "missing, wrong or expired", id="unauthenticated"),
    ],
)
def test_a_list_that_cannot_be_had_names_the_server(server, client, answer, message):
    server.script(PODS, answer)
    with pytest.raises(ApiError, match=f"{server.url}.*{message}"):
        client.list(PODS)


@pytest.mark.parametrize(
    ("fault", "unknown"),
    [(SILENCE, True), (HANG_UP, True), (refusal(500), True), (refusal(429), False)],
    ids=["silent", "hung-up", "failed", "refused"],
)
def test_a_write_is_sent_once_and_says_whether_it_may_have_landed(server, client, fault, unknown):
    server.script(PODS, fault, page())
    with pytest.raises(ApiError) as raised:
        client.create(PODS, A, timeout=1 if fault is SILENCE else None)
    assert raised.value.outcome_unknown is unknown
    assert len(server.calls) <= 1


def test_neither_a_read_only_nor_a_stopped_client_writes(server, client, tmp_path):
    def deposed():
        raise PoolctlError("not the leader")

    for each in (KubeClient.connect(tmp_path / "kubeconfig", read_only=True), client.guarded(deposed)):
        with pytest.raises(PoolctlError):
            each.create(PODS, A)
        assert each.list(PODS) == []
    assert {call.method for call in server.calls} == {"GET"}


def test_a_name_stays_one_segment():
    assert api_path("v1", "pods", "a/b?c", namespace="n") == "/api/v1/namespaces/n/pods/a%2Fb%3Fc"
    with pytest.raises(PoolctlError):
        api_path("v1", "nodes", "..")


def test_an_unreadable_object_or_an_unserved_kind_does_not_stop_a_reading(server, client):
    server.script(PODS, page(a_pod("good"), a_pod("bad", cpu="lots")))
    server.script("/apis/storage.k8s.io/v1/csinodes", refusal(404))
    state = read_cluster(client)
    assert [pod.name for pod in state.pods] == ["good"]
    assert "cannot read Pod default/bad" in state.stale


def test_an_unreachable_server_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        result = run("plan", "--kubeconfig", kubeconfig(tmp_path / "kubeconfig", url))
    assert (result.code, result.out) == (1, "")
    assert f"cannot reach {url}" in result.err


def test_kubeconfigs_merge_as_in_kubectl(server, tmp_path, monkeypatch):
    paths = [kubeconfig(tmp_path / name, f"{server.url}/{name}", name=name) for name in ("first", "second")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", *paths])))
    assert KubeClient.connect().server == f"{server.url}/first"
    assert KubeClient.connect(context="second").server == f"{server.url}/second"
    assert KubeClient.connect(paths[1]).server == f"{server.url}/second"
    with pytest.raises(InputError, match="'third'"):
        KubeClient.connect(context="third")


@pytest.mark.parametrize("content", ["[1]", "a: [", "clusters: []", "current-context: a\ncontexts: 5"])
def test_a_bad_kubeconfig_is_named(tmp_path, content):
    (tmp_path / "kubeconfig").write_text(content)
    with pytest.raises(InputError, match=str(tmp_path)):
        KubeClient.connect(tmp_path / "kubeconfig")


def test_a_refused_token_is_fetched_again_from_its_plug_in(server, tmp_path):
    version, answer = "client.authentication.k8s.io/v1", tmp_path / "credential"

    def issue(token):
        answer.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}))

    plug_in = {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print(open({str(answer)!r}).read())"]}
    issue("old")
    client = KubeClient.connect(kubeconfig(tmp_path / "kubeconfig", server.url, {"exec": plug_in}))
    issue("new")
    server.script(PODS, refusal(401), page(A))
    assert client.list(PODS) == [A]
    assert [call.authorization for call in server.calls] == ["Bearer old", "Bearer new"]
