"""Plug-ins: the example is installed and run, and one that misbehaves is named and changes nothing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from poolctl import Cluster, InputError, NodePlugin, Plugin, PluginError, Reason, Registry
from poolctl.testing import a_node, a_pod, queued_pods
from tests.cli.running import run_process
from tests.predicates.tables import a_cluster, a_config

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
INPUTS = ("--config", EXAMPLE / "config.yaml", "--from", EXAMPLE / "cluster.yaml")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment in which the example is installed."""
    site = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, EXAMPLE], check=True)
    return os.environ | {"PYTHONPATH": str(site)}


def pools_config(*enable, **settings):
    return a_config(
        settings={"predicates": {"enable": list(enable)}, "scaleDownAfter": "0s", **settings},
        machineTypes=[{"name": "m", "allocatable": {"cpu": 4, "memory": "16Gi"}, "pricePerHour": 1}],
        pools=[{"name": "main", "nodeGroups": [{"name": "g", "machineType": "m", "provider": {"type": "simulated"}}]}],
    )


def test_the_example_decides_what_is_bought(installed):
    plan = run_process("plan", *INPUTS, "-o", "json", env=installed).json
    assert {each["pod"]: each["node"] for each in plan["placements"]} == {
        "shop/web-2": "node-1",
        "blog/web-1": "new-old-1",
        "lab/train-1": "new-new-1",
    }


def test_its_reasons_are_explained(installed):
    words = run_process("explain", "pod", "lab/train-1", *INPUTS, env=installed).words
    assert "needs version 550.54 of the driver, or a later one (MinimumDriver)" in words


def test_a_plugin_that_is_not_installed_is_a_mistake_in_the_config():
    result = run_process("plan", *INPUTS)
    assert (result.code, result.out) == (2, "")
    assert "unknown predicate 'MinimumDriver'" in result.err


def test_a_plugin_that_raises_stops_a_purchase_and_a_removal(installed, control_plane, tmp_path):
    api, config = control_plane.api, tmp_path / "config.json"
    config.write_text(json.dumps(pools_config("MinimumDriver", youngPodThreshold="0s")))
    # The example cannot read this version. Otherwise the pod would need a node, and the cordoned one would go.
    api.create(
        a_node("idle", group="g", providerID="simulated://idle", unschedulable=True),
        a_pod("train", cpu=3, labels={"example.com/driver": "latest"}),
    )
    command = ("apply", "--config", config, "--kubeconfig", control_plane.kubeconfig, "--allow-simulated")
    result = run_process(*command, env=installed)
    assert result.code == 1
    assert "the predicate plug-in MinimumDriver failed: ValueError" in result.err
    assert "Traceback" not in result.err
    assert [node["spec"] for node in api.list("Node")] == [{"providerID": "simulated://idle", "unschedulable": True}]

    api.patch("Pod", "train", {"metadata": {"labels": None}})
    plan = run_process("plan", *command[1:5], "-o", "json", env=installed).json
    assert (len(plan["newNodes"]), [each["name"] for each in plan["removeNodes"]]) == (1, ["idle"])


def install(folder, package, source, **entry_points):
    metadata = folder / f"{package}-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    lines = (f"{name} = {package}:{target}\n" for name, target in entry_points.items())
    (metadata / "entry_points.txt").write_text("[poolctl.predicates]\n" + "".join(lines))
    (folder / f"{package}.py").write_text(source)


def test_a_plugin_is_imported_only_once_enabled(tmp_path, monkeypatch):
    install(tmp_path, "broken_on_import", "raise OSError('no licence')", Broken="Rule")
    monkeypatch.syspath_prepend(tmp_path)
    assert "Broken" in Registry.default().names
    assert a_cluster([a_pod(), a_node()], enable=["PodIsADuplicate"]).fits("pod", "node")
    with pytest.raises(PluginError, match="plug-in Broken failed: OSError: no licence"):
        a_cluster([], enable=["Broken"])


def test_a_name_must_mean_one_thing(tmp_path, monkeypatch):
    install(tmp_path, "one", "", Twin="Rule", PodIsADuplicate="Rule")
    install(tmp_path, "two", "", Twin="Rule")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(PluginError, match="two plug-ins are installed as Twin"):
        a_cluster([], enable=["Twin"])
    with pytest.raises(InputError, match="'PodIsADuplicate' is built in, and also the name of the plug-in one:Rule"):
        a_cluster([], enable=["PodIsADuplicate"])


def registry_with(factory):
    registry = Registry.default()
    registry.register("Mine", factory)
    return registry


def plan_with(factory, objects):
    return Cluster.from_objects(objects, config=pools_config("Mine"), registry=registry_with(factory)).plan()


def raising(error):
    def method(*_):
        raise error

    return method


def giving(answer):
    return lambda *_: answer


class Unprintable(Reason, frozen=True):
    __str__ = raising(KeyError("words"))


@pytest.mark.parametrize("kind", [Plugin, NodePlugin])
@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"__init__": raising(OSError("no licence")), "check": giving(None)}, "OSError: no licence"),
        ({"check": raising(KeyError("gpu"))}, "KeyError: 'gpu'"),
        ({"check": raising(SystemExit(0))}, "SystemExit"),
        ({"check": raising(PluginError("mine"))}, "PluginError: mine"),
        ({"check": lambda self: None}, "TypeError"),
        ({"check": giving(False)}, "check gave False"),
        ({"check": giving(True)}, "check gave True"),
        ({"check": giving("")}, "check gave ''"),
        ({"check": giving(Unprintable())}, "KeyError: 'words'"),
        ({"prefer": raising(ZeroDivisionError())}, "ZeroDivisionError"),
        ({"prefer": giving(101)}, "prefer gave 101"),
        ({"prefer": giving(None)}, "prefer gave None"),
        ({"prefer": giving(float("nan"))}, "prefer gave nan"),
        ({"prefer": giving(1), "weight": "heavy"}, "its weight is 'heavy'"),
        ({"filter": giving(None)}, "must subclass .* and define check or prefer"),
    ],
)
def test_a_plugin_that_misbehaves_is_named_and_there_is_no_plan(kind, members, message):
    with pytest.raises(PluginError, match=f"plug-in Mine .*{message}"):
        plan_with(type("Mine", (kind,), members), [a_node("a", group="g"), a_node("b", group="g"), a_pod(cpu=1)])


class TwoToANode(Plugin):
    def check(self, pod, node, neighbours):
        return "holds two pods already" if len(neighbours) >= 2 else None


def test_a_plugin_sees_planned_pods_on_planned_nodes():
    plan = plan_with(TwoToANode, queued_pods(5, cpu="100m"))
    assert (len(plan.new_nodes), plan.unplaced) == (3, [])


def test_a_plugin_keeps_a_node_whose_pods_could_not_move():
    objects = [*(a_node(name, group="g") for name in "ab"), *(a_pod(f"p{n}", node="aab"[n]) for n in range(3))]
    assert len(Cluster.from_objects(objects, config=pools_config()).plan().remove_nodes) == 1
    assert plan_with(TwoToANode, objects).remove_nodes == []


def test_a_plugin_that_refuses_every_node_buys_none():
    plan = plan_with(type("Mine", (NodePlugin,), {"check": giving("closed")}), [a_pod(cpu=1)])
    assert (plan.new_nodes, [each.reason for each in plan.unplaced]) == ([], ["RefusedByPlugin"])


class ByName(NodePlugin):
    weight = 3

    def check(self, pod, node):
        return None if node.labels["kubernetes.io/os"] else "unreachable"

    def prefer(self, pod, node):
        return 100 * (node.name == pod.labels["home"])


def test_a_plugin_scores_with_its_weight_and_sees_every_label():
    objects = [a_node("a"), a_node("b"), *(a_pod(home, labels={"home": home}) for home in "ab")]
    cluster = a_cluster(objects, enable=["Mine"], disable=["LeastAllocated"], registry=registry_with(ByName))
    assert [cluster.scores(pod) for pod in "ab"] == [{"a": 500, "b": 200}, {"b": 500, "a": 200}]


def test_a_plugin_is_shown_only_whole_nodes():
    assert len(plan_with(ByName, [a_pod(cpu=1, labels={"home": "a"}), a_pod("big", cpu=99)]).new_nodes) == 1
