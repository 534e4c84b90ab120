"""`poolctl record`, against a real control plane."""

import signal

import pytest

from benchmarks.churn import CONFIG
from benchmarks.recorded import record_live, replayed
from poolctl.kube.kinds import KINDS
from poolctl.kube.recording import read_recording
from poolctl.testing import a_daemon_set, a_node, a_pod
from tests.cli.running import PROGRAM, run
from tests.support.processes import Process, wait_for
from tests.support.proxy import Proxy

SECRET = "hunter2"


def a_reader(plane, name, verbs):
    """The kubeconfig of an account with these verbs on the kinds that poolctl reads, and no other right."""
    rules = [{"apiGroups": [kind.group], "resources": [kind.plural], "verbs": verbs} for kind in KINDS]
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
    account = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    plane.api.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}},
        rbac | {"kind": "ClusterRole", "rules": rules},
        rbac | {"kind": "ClusterRoleBinding", "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [account]},
    )
    return plane.service_account_kubeconfig(name)


def recording_to(path, kubeconfig):
    recorder = Process([*PROGRAM, "record", path, "--kubeconfig", kubeconfig], path.with_suffix(".log"))
    recorder.wait_until(lambda: "Recording" in recorder.log.read_text())
    return recorder


def wait_for_change(path, key):
    wait_for(lambda: key in {each.key for each in read_recording(str(path)).changes}, f"{key} to be recorded")


def test_it_needs_only_to_list_and_watch_and_leaks_nothing(control_plane, tmp_path):
    api, path = control_plane.api, tmp_path / "cluster.jsonl"
    pod = a_pod("first", annotations={"note": SECRET})
    pod["spec"]["containers"][0] |= {"env": [{"name": "PASSWORD", "value": SECRET}], "args": [SECRET]}
    api.create(a_node("n1", annotations={"note": SECRET}), pod)
    recorder = recording_to(path, a_reader(control_plane, "reader", ["list", "watch"]))
    try:
        api.patch("Pod", "first", {"metadata": {"annotations": {"other": SECRET}}})
        api.create(a_daemon_set("agent"), pod | {"metadata": {**pod["metadata"], "name": "second"}})
        wait_for_change(path, "default/second")
        wait_for_change(path, "default/agent")
        recorder.signal(signal.SIGINT)
        wait_for(lambda: not recorder.is_running)
    finally:
        recorder.stop()
    found = read_recording(str(path))
    assert (found.ended, [each.name for each in (*found.first.nodes, *found.first.pods)]) == (True, ["n1", "first"])
    assert "default/first" not in {each.key for each in found.changes}
    assert SECRET not in path.read_text()


def test_it_outlives_broken_watches_and_opens_after_a_kill(control_plane, tmp_path):
    path, proxy = tmp_path / "cluster.jsonl.gz", Proxy(control_plane, control_plane.token)
    recorder = recording_to(path, proxy.kubeconfig("recorder"))
    try:
        proxy.cut_watches()
        control_plane.api.create(a_pod("late"))
        wait_for_change(path, "default/late")
    finally:
        recorder.stop()
        proxy.close()
    assert path.read_bytes().startswith(b"\x1f\x8b")
    assert not read_recording(str(path)).ended


def test_it_stops_in_time_and_names_a_missing_right(control_plane, tmp_path):
    path = tmp_path / "cluster.jsonl"
    refused = run("record", path, "--kubeconfig", a_reader(control_plane, "getter", ["get"]))
    assert (refused.code, "needs the right to list nodes" in refused.err, path.exists()) == (1, True, False)
    assert run("record", path, "--for", "1s", "--kubeconfig", control_plane.kubeconfig).code == 0
    assert read_recording(str(path)).ended


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("kept", "exists already"), ("none/new", "no folder"), ("-", "standard output"), ("new --for 0s", "at least 1s")],
)
def test_it_refuses_before_it_connects(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept").write_text("precious")
    result = run("record", *arguments.split())
    assert (result.code, message in result.err, (tmp_path / "kept").read_text()) == (2, True, "precious")


def test_a_short_recording_under_poolctl_replays_at_its_cost(tmp_path):
    """The benchmark `replay-recorded` in small. Eight nodes stay, and two more come and go."""
    config = CONFIG | {"settings": {"interval": "1s", "youngPodThreshold": "2s", "scaleDownAfter": "3s"}}
    groups = [{"name": "compute", "machineType": "compute", "provider": {"type": "simulated", "bootTime": "1s"}}]
    config |= {"pools": [{"name": "main", "nodeGroups": groups}]}
    shape = ("3", "4Gi")
    steps = [(0, "base", 16, shape), (0, "web", 0, shape), (1, "web", 4, shape), (10, "web", 0, shape)]
    path, replica = record_live(tmp_path, 22, steps, config)
    recorded, replay = replayed(path, replica.config)
    assert recorded["pods"]["arrived"] == replay["pods"]["arrived"] == 20
    assert recorded["nodes"]["bought"] == replay["nodes"]["bought"] == 2
    assert replay["nodes"]["removed"] == {"Empty": 2}
    # Twice the benchmark's margin: on a busy machine, a few slow seconds are a large share of so short a run.
    assert replay["cost"]["total"] == pytest.approx(recorded["cost"]["total"], rel=0.1)
