import json
from pathlib import Path
from random import Random

import pytest
import yaml
from msgspec.structs import replace

from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.dump import read_dumps
from poolctl.kube.snapshot import snapshot_document
from poolctl.model.groups import Backoff, ControllerState, GroupStatus, Machine, MachineTemplate, Order, Pause
from poolctl.model.taints import Taint
from poolctl.testing import a_daemon_set, a_node, a_pod, a_service, a_topology_policy, a_volume
from tests.cli.running import dump, run
from tests.cli.samples import NOW, a_config, mixed_cluster, mixed_config


@pytest.mark.parametrize(("seed", "form"), [(0, "json"), (1, "yaml"), (2, "json")])
def test_it_gives_the_same_bytes_as_its_source(on, tmp_path, seed, form):
    poolctl = on(mixed_config(), mixed_cluster(Random(seed)))
    snapshot = poolctl("snapshot", "-o", form).out
    for command in (["plan"], ["plan", "-ojson"], ["status", "--pods", "details", "-ojson"], ["snapshot", "-o", form]):
        again = run(*command, "--config", tmp_path / "pools.yaml", "--from", "-", stdin=snapshot)
        assert again == poolctl(*command)
        assert again.code == 0


@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_every_part_of_the_state_survives(tmp_path, write):
    awkward = {"a": "true", "b": "010", "c": "", "d": "null", "e": "1e3", "f": "~"}
    others = [a_pod("odd", labels=awkward), a_service("s", awkward), a_topology_policy("t", {"a": "b"}, {"z1": 2})]
    template = MachineTemplate({"cpu": 4000}, {"a": "1"}, (Taint("t", "", "NoSchedule"),), {"ebs": 3})
    state = replace(
        cluster_from_objects([*mixed_cluster(Random(0)), *others]),
        groups=(
            GroupStatus("a", 3, (Machine("aws:///z1/i-1", "creating", NOW - 0.25),), 0, 9, template),
            GroupStatus("b", machines=()),
        ),
        memory=ControllerState(
            (Order("a", NOW, {"012e45": 2}),), (Backoff("b", NOW + 60, "no stock"),), pauses=(Pause(),)
        ),
        stale="the watch is behind",
        taken=NOW,
    )
    (tmp_path / "snapshot").write_text(write(snapshot_document(state, NOW)))
    restored = read_dumps([tmp_path / "snapshot"])
    for name in state.__struct_fields__:
        before, after = getattr(state, name), getattr(restored, name)
        if isinstance(before, tuple):
            before, after = (sorted(each, key=lambda value: value.name) for each in (before, after))
        assert after == before, name


def test_a_snapshot_of_the_first_release_opens_whole():
    """The file sets every field that input can. Never write it again: it stands for those that users have kept."""
    path = Path(__file__).parents[1] / "kube/snapshot-v1.json"
    assert run("snapshot", "--from", path).json == json.loads(path.read_text())


def test_a_boolean_may_have_any_spelling():
    text = run("snapshot", "--demo", "-o", "yaml").out
    assert run("snapshot", "--from", "-", "-o", "yaml", stdin=text.replace(": true", ": True")).out == text


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_nothing_secret_leaks(on, form):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "SECRET", "example.com/token": "SECRET"}
    container = {
        "name": "main",
        "image": "app:1",
        "command": ["SECRET"],
        "args": ["--password=SECRET"],
        "env": [{"name": "SECRET", "value": "SECRET"}],
        "livenessProbe": {"httpGet": {"path": "/", "httpHeaders": [{"name": "Authorization", "value": "SECRET"}]}},
    }
    volumes = [{"name": "s", "secret": {"secretName": "SECRET"}}, {"name": "h", "hostPath": {"path": "/SECRET"}}]
    options = {"annotations": applied, "containers": [container], "initContainers": [container], "volumes": volumes}
    objects = [
        a_pod("web", **options) | {"status": {"message": "SECRET", "podIP": "SECRET"}},
        a_daemon_set("agent", **options),
        a_node("n1", annotations=applied),
        a_volume("v", csi={"driver": "d", "volumeHandle": "h", "volumeAttributes": {"password": "SECRET"}}),
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "SECRET"}, "data": {"a": "SECRET"}},
    ]
    for each in objects:
        each["metadata"] |= {"annotations": applied, "managedFields": [{"manager": "SECRET"}]}
    words = on(a_config(), objects)("snapshot", "-o", form).words
    assert "SECRET" not in words
    assert all(name in words for name in ("web", "agent", "n1"))


def test_a_dump_can_add_to_a_snapshot(tmp_path):
    (tmp_path / "more.json").write_text(dump(a_pod("what-if")))
    snapshot = run("snapshot", "--demo").out
    plan = run("plan", "--from", "-", "--from", tmp_path / "more.json", "-o", "json", stdin=snapshot).json
    assert "default/what-if" in [each["pod"] for each in plan["placements"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        pytest.param(lambda text: text.replace("formatVersion: 1", "formatVersion: 2"), "newer poolctl", id="newer"),
        pytest.param(lambda text: text[: text.rindex("\n- ")], "the snapshot is cut off", id="cut-between-items"),
        pytest.param(lambda text: text[: text.index("items:")], "cut off", id="cut-before-items"),
        pytest.param(lambda text: text.replace("cpu: 1500", "cpu: -1"), "snapshot item", id="bad-amount"),
        pytest.param(lambda text: text.replace("Snapshot", "snapshot"), "kind: 'snapshot'", id="misspelt-kind"),
        pytest.param(lambda text: text.replace("00.0\n", "00000.0\n"), "created: expected", id="milliseconds"),
        pytest.param(
            lambda text: text + "memory: {groupBackoffs: [{name: gpu-a, until: 1e15}]}", "until: expected", id="far-off"
        ),
        pytest.param(
            lambda text: text + "groups: [{name: gpu-a, targetSize: 2000000000}]", "targetSize: expected", id="vast"
        ),
    ],
)
def test_a_snapshot_that_cannot_be_trusted_is_refused(change, message):
    result = run("plan", "--from", "-", stdin=change(run("snapshot", "--demo", "-o", "yaml").out))
    assert (result.code, result.out) == (2, "")
    assert message in result.err
