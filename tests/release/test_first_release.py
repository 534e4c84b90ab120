"""What 0.1.0 stored still opens whole, and what was written against it still works. See record.py."""

import json
import re
import time
from pathlib import Path

import pytest
import yaml

from poolctl import Cluster
from poolctl.actuator import ledger
from poolctl.config.load import load_config
from poolctl.model import keys
from poolctl.model.times import format_time, parse_time
from poolctl.testing import a_node, a_pod
from tests.cli.running import run
from tests.controller.conftest import rig  # noqa: F401
from tests.controller.rig import a_config, a_group
from tests.release import surface
from tests.support.processes import wait_for

RELEASE = Path(__file__).parent / "0.1.0"
PLUG_INS = Path(__file__).parent / "plug_ins"


def recorded(name):
    return json.loads((RELEASE / name).read_text())


def lost(old, new, path=""):
    """The places in `old` whose values `new` does not have. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in lost(old[key], new.get(key), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for index, each in enumerate(old) for place in lost(each, new[index], f"{path}[{index}]")]
    return [] if old == new else [path]


def key_paths(value, path=""):
    for key, each in value.items() if isinstance(value, dict) else ():
        yield f"{path}{key}"
        yield from key_paths(each, f"{path}{key}.")
    for each in value if isinstance(value, list) else ():
        yield from key_paths(each, path)


def test_a_config_with_every_key_means_the_same():
    typed = yaml.safe_load((RELEASE / "every-key.yaml").read_text())
    assert set(recorded("words.json")["configKeys"]) <= set(key_paths(typed))
    assert lost(recorded("every-key.json"), load_config(RELEASE / "every-key.yaml").to_mapping()) == []
    assert Cluster.from_objects([], config=RELEASE / "every-key.yaml").plan("2026-01-03T00:00:00Z").new_nodes


def test_state_with_every_kind_of_record_is_read_whole():
    again = ledger.encode(ledger.decode((RELEASE / "state.json").read_text()))
    assert lost(recorded("state.json"), json.loads(again)) == []


def test_a_snapshot_is_read_whole_and_planned():
    given = ("--from", RELEASE / "snapshot.json")
    assert lost(recorded("snapshot.json"), run("snapshot", *given).json) == []
    plan = run("plan", *given, "--config", RELEASE / "snapshot-config.json", "-o", "json").json
    unplaced = {each["pod"]: each["reason"] for each in plan["unplaced"]}
    for pod in ("default/huge", "default/gated", "default/train", "default/wide-0"):
        assert unplaced[pod] == recorded("snapshot-unplaced.json")[pod]
    assert "An operator paused removals in zone z9." in plan["warnings"]


@pytest.mark.parametrize("kind", recorded("words.json"))
def test_no_flag_key_or_reason_has_gone(kind):
    assert set(recorded("words.json")[kind]) - set(surface.words()[kind]) == set()


def accepts_the_same_calls(old, new):
    def positional(parameters):
        return [each for each in parameters if each[1].startswith("POSITIONAL")]

    added = [each for each in new if each not in old]
    optional = all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    in_order = positional(new)[: len(positional(old))] == positional(old)
    return optional and in_order and all(each in new for each in old)


def test_every_documented_python_name_takes_the_same_arguments():
    names, broken = surface.python_names(), []
    for name, parameters in recorded("python.json").items():
        if name not in names or (parameters is not None and not accepts_the_same_calls(parameters, names[name])):
            broken.append(name)
    assert broken == []


def as_of_now(recording):
    """The objects, as if the controller had stopped a moment ago."""
    shift = int(time.time() - recording["stoppedAt"])
    text = re.sub(
        r"(?<=[:\"])[12]\d{9}(?=[.\",}])", lambda found: str(int(found[0]) + shift), json.dumps(recording["objects"])
    )
    return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", lambda found: format_time(parse_time(found[0]) + shift), text))


def test_the_controller_takes_over_in_mid_drain_with_orders_in_flight(rig):  # noqa: F811
    recording = recorded("controller.json")
    rig.install()
    rig.write_config(json.dumps(recording["config"]))
    rig.api.create(*as_of_now(recording))
    rig.api.delete("Pod", "slow-to-end")
    orders, simulated, nodes = rig.stored()["orders"], rig.stored("poolctl-simulated", "orders.json"), rig.nodes()
    replica = rig.run()
    replica.wait_for_cycles(4)

    assert rig.tainted() == ["draining"]
    assert lost(orders, rig.stored()["orders"]) == []
    assert rig.stored("poolctl-simulated", "orders.json")["groups"]["slow"] == simulated["groups"]["slow"]
    timers = {name: node["metadata"].get("annotations", {}).get(keys.UNNEEDED_SINCE) for name, node in nodes.items()}
    assert timers["idle"] == rig.nodes()["idle"]["metadata"]["annotations"][keys.UNNEEDED_SINCE]
    metrics = replica.get("/metrics").data.decode()
    assert set(recorded("metrics.json")) - set(surface.series(metrics)) == set()
    assert 'poolctl_paused{name="resting",only="",scope="group"} 1' in metrics
    assert 'poolctl_paused{name="c",only="removals",scope="zone"} 1' in metrics

    rig.api.delete("Pod", "slow-to-end", gracePeriodSeconds=0)
    wait_for(lambda: "draining" not in rig.nodes(), "the drain to be finished")
    assert (sorted(rig.nodes()), rig.bought()) == (["busy", "idle", "spare"], 0)


def test_its_predicate_plug_ins_decide_and_score(monkeypatch):
    monkeypatch.syspath_prepend(PLUG_INS)
    config = a_config(predicates={"enable": [{"name": "FewPods", "args": {"mostPods": 2}}, "NotRetiring"]})
    nodes = [*map(a_node, ("full", "half", "empty")), a_node("old", labels={"retiring": ""})]
    pods = [a_pod(f"p{number}", node=node) for number, node in enumerate(("full", "full", "half"))]
    cluster = Cluster.from_objects([*nodes, *pods, a_pod("new", owner=None)], config=config)
    assert [(each.code, each.most) for each in cluster.reasons("new", "full")] == [("Crowded", 2)]
    assert "the node is retiring" in str(*cluster.reasons("new", "old"))
    assert cluster.scores("new")["empty"] >= cluster.scores("new")["half"] + 200


def test_its_provider_plug_in_grows_and_shrinks_a_group(control_plane, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PLUG_INS)
    (shelf := tmp_path / "shelf").mkdir()
    group = a_group() | {"provider": {"type": "shelf", "folder": str(shelf)}}
    (config := tmp_path / "config.json").write_text(json.dumps(a_config(group, scaleDownAfter="0s")))
    command = ("apply", "--config", config, "--kubeconfig", control_plane.kubeconfig, "-o", "json")
    control_plane.api.create(a_pod(cpu=3))
    assert len(run(*command).json["newNodes"]) == 1
    [machine] = shelf.iterdir()
    control_plane.api.delete("Pod", "pod")
    control_plane.api.create(a_node("n1", providerID=f"shelf://{machine.name}", zone="a", machine_type="small"))
    assert [each["name"] for each in run(*command).json["removeNodes"]] == ["n1"]
    assert list(shelf.iterdir()) == []
