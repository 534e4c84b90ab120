"""A kubeconfig's credential plug-in that fails for a while."""

import json

import pytest

from poolctl.kube import credentials
from poolctl.kube.client import KubeClient
from poolctl.kube.errors import ApiError
from poolctl.model.errors import PoolctlError
from tests.kube.scripted import kubeconfig, page, refusal
from tests.support.processes import wait_for

PODS = "/api/v1/pods"
VERSION = "client.authentication.k8s.io/v1"
FAULTS = {"exits": "echo 'sts is\naway' >&2; exit 3", "garbles": "echo '{'", "gives-nothing": None, "hangs": "sleep 3"}


class PlugIn:
    def __init__(self, folder):
        self.script = folder / "plug-in.sh"
        self.user = {"exec": {"apiVersion": VERSION, "command": "sh", "args": [str(self.script)]}}

    def run(self, script):
        self.script.with_suffix(".next").write_text(script)
        self.script.with_suffix(".next").replace(self.script)

    def issue(self, **status):
        self.run(f"echo '{json.dumps({'apiVersion': VERSION, 'kind': 'ExecCredential', 'status': status})}'")


@pytest.fixture
def plug_in(tmp_path):
    return PlugIn(tmp_path)


@pytest.fixture
def connect(server, plug_in, tmp_path):
    return lambda: KubeClient.connect(kubeconfig(tmp_path / "kubeconfig", server.url, plug_in.user))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_renewal_keeps_the_token_and_is_retried_soon(server, plug_in, connect, monkeypatch, fault):
    def token_sent():
        server.script(PODS, page())
        client.list(PODS)
        return server.calls[-1].authorization

    plug_in.issue(token="old")
    client = connect()
    plug_in.run(FAULTS[fault]) if FAULTS[fault] else plug_in.issue()
    monkeypatch.setattr(credentials, "RETRY_AFTER", 0.05)
    monkeypatch.setattr(credentials, "LOGIN_TIMEOUT", 1.0)
    with monkeypatch.context() as due:
        due.setattr(credentials, "RENEW_AFTER", 0)
        assert "credential plug-in" in wait_for(lambda: token_sent() and client.credentials_failure)
    assert token_sent() == "Bearer old"
    plug_in.issue(token="new")
    wait_for(lambda: token_sent() == "Bearer new" and not client.credentials_failure)
    assert {call.authorization for call in server.calls} == {"Bearer old", "Bearer new"}


def test_an_expired_token_is_blamed_on_the_plug_in(server, plug_in, connect):
    plug_in.issue(token="old")
    client = connect()
    plug_in.run(FAULTS["exits"])
    server.script(PODS, refusal(401))
    with pytest.raises(ApiError, match=r"credential plug-in failed: .*returned 3\. sts is away"):
        client.list(PODS)


def test_no_anonymous_call_follows_a_failed_login(plug_in, connect):
    plug_in.run(FAULTS["exits"])
    with pytest.raises(PoolctlError, match="credential plug-in failed"):
        connect()
