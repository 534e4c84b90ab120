"""`poolctl init` from Karpenter's objects."""

import json
import tomllib
from pathlib import Path

import pytest
import yaml

from poolctl.config.policy import pool_policy
from poolctl.model import keys
from poolctl.model.times import parse_now
from poolctl.testing import a_node
from tests.cli.running import dump, run
from tests.migration.clusters import Written, an_eks_node, init
from tests.providers.stand_ins.booting import decoded, parts_of

SAMPLE = Path(__file__).with_name("karpenter.yaml")
NODE_POOL = "karpenter.sh/nodepool"


def objects(requirements=None, pool=None, node_class=None, status=True):
    """The sample's first NodePool and its class."""
    first, _, kind = yaml.safe_load_all(SAMPLE.read_text())
    if requirements is not None:
        first["spec"]["template"]["spec"]["requirements"] = requirements
    first["spec"] |= pool or {}
    kind["spec"] |= node_class or {}
    return [first, kind if status else kind | {"status": None}]


def needing(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def template(folder, name):
    return json.loads((folder / f"{name}.json").read_text())["LaunchTemplateData"]


def test_node_pools_become_pools_with_a_group_for_each_image(tmp_path):
    written = Written(run("init", "--from", SAMPLE, "--launch-templates", tmp_path / "new"))
    pool, group = written.config.node_groups[0]
    assert dict(pool.labels) == {NODE_POOL: "default", "team": "shop", "tier": "web"}
    assert (pool.startup_taints, pool.scale_down_after, group.priority) == (("node.cilium.io/agent-not-ready",), 60, 10)
    assert (group.choose.zones, group.choose.capacity_types) == (("us-east-1a", "us-east-1b"), ("on-demand", "spot"))
    assert written.groups["gpu"]["choose"]["capacityTypes"] == ["on-demand"]
    assert written.config.settings.limits.resources["cpu"] == 1_064_000
    images = {
        name: template(tmp_path / "new", each["provider"]["launchTemplate"])["ImageId"]
        for name, each in written.groups.items()
    }
    assert images == {"default": "ami-al2023", "default-arm": "ami-arm", "gpu": "ami-own"}
    assert "warning" not in written.notes


def test_yaml_and_json_give_the_same():
    assert init(*yaml.safe_load_all(SAMPLE.read_text())).text == run("init", "--from", SAMPLE).out


@pytest.mark.parametrize(("meant", "typed"), [("NodePool", "Nodepool"), ("EC2NodeClass", "ec2nodeclasses")])
def test_a_kind_in_the_wrong_case_is_named(tmp_path, meant, typed):
    path = tmp_path / "typed.yaml"
    path.write_text(SAMPLE.read_text().replace(f"\nkind: {meant}", f"\nkind: {typed}", 1))
    assert f"{typed} default: kind: {typed!r} is unknown; did you mean {meant}?" in run("init", "--from", path).err


def test_what_is_not_carried_over_is_listed():
    lost = init(*objects()).notes.partition("Not carried over from Karpenter")[2]
    for word in ("minValues", "annotations", "terminationGracePeriod", "capacityReservationSelectorTerms"):
        assert word in lost


def test_of_budgets_that_are_open_together_the_lowest_counts():
    budgets = [
        {"nodes": "2", "schedule": "@daily", "duration": "20h"},
        {"nodes": "0", "schedule": "0 9 * * *", "duration": "1h"},
    ]
    budgets += [{"nodes": "5"}, {"nodes": "4", "schedule": "@daily", "duration": "22h"}]
    config = init(*objects(pool={"disruption": {"budgets": budgets}})).config
    moments = (parse_now(f"2026-01-02T{hour}:30:00Z") for hour in ("09", "12", "21", "23"))
    assert [pool_policy(config, config.pools[0], now).max_concurrent_drains.of(50) for now in moments] == [0, 2, 4, 5]


@pytest.mark.parametrize(
    ("after", "by_day", "by_night"),
    [
        ("1m", {"Drifted": 0, "Underused": 1, "Replaced": 1}, {"Drifted": 2, "Underused": 1, "Replaced": 1}),
        (
            "Never",
            {"Drifted": 0, "Empty": 0, "Underused": 0, "Replaced": 0},
            {"Drifted": 2, "Empty": 0, "Underused": 0, "Replaced": 0},
        ),
    ],
)
def test_budgets_for_some_reasons_become_paces_by_cause(after, by_day, by_night):
    budgets = [
        {"nodes": "2", "reasons": ["Drifted", "Underutilized"]},
        {"nodes": "1", "reasons": ["Underutilized"]},
        {"nodes": "0", "reasons": ["Drifted"], "schedule": "0 9 * * *", "duration": "8h"},
        {"nodes": "5", "reasons": ["Underutilized"], "schedule": "0 9 * * *", "duration": "8h"},
    ]
    config = init(*objects(pool={"disruption": {"budgets": budgets, "consolidateAfter": after}})).config
    policies = (pool_policy(config, config.pools[0], parse_now(f"2026-01-02T{hour}:00:00Z")) for hour in (12, 22))
    paces = [{cause: pace.of(50) for cause, pace in each.drains_by_cause.items()} for each in policies]
    assert paces == [by_day, by_night]


def test_arm_and_gpus_get_a_group_only_when_named_or_in_use():
    idle = init(*objects([]))
    assert (list(idle.groups), "arm and GPU machines" in idle.notes) == (["default"], True)
    labels = ({keys.ARCH: "arm64"}, {keys.ARCH: "amd64", "karpenter.k8s.aws/instance-gpu-count": "4"})
    nodes = [a_node(f"n{n}", labels={NODE_POOL: "default", **each}) for n, each in enumerate(labels)]
    assert sorted(init(*objects([]), *nodes).groups) == ["default", "default-arm", "default-gpu"]


def test_other_node_groups_stay_and_karpenters_nodes_make_none():
    nodes = [an_eks_node("a", "system"), a_node("b", labels={NODE_POOL: "default"}, machine_type="c5.large")]
    written = init(*objects([]), *nodes)
    assert (sorted(written.groups), "settings" in written.document) == (["default", "system"], False)
    assert list(init(*objects([]), *nodes, options=("--group", "default")).groups) == ["default"]


def test_the_cluster_is_named_by_karpenters_deployment():
    container = {"image": "public.ecr.aws/karpenter/controller:1.8.0", "env": [{"name": "CLUSTER_NAME", "value": "eu"}]}
    container["env"].append({"name": "INTERRUPTION_QUEUE", "value": "notices"})
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "karpenter"}}
    written = init(*objects([]), deployment | {"spec": {"template": {"spec": {"containers": [container]}}}})
    assert written.groups["default"]["provider"]["cluster"] == "eu"
    assert "interruptionQueue: notices" in written.notes


def test_the_launch_template_keeps_the_script_the_kubelets_settings_and_startup_taints(tmp_path):
    init(*objects([]), options=("--launch-templates", tmp_path))
    script, (_, config) = parts_of(template(tmp_path, "prod-default")["UserData"])
    assert script == ("text/x-shellscript", b"#!/bin/bash\necho hello\n")
    assert yaml.safe_load(config)["spec"]["kubelet"]["config"] == {
        "cpuCFSQuota": False,
        "maxPods": 110,
        "registerWithTaints": [{"key": "node.cilium.io/agent-not-ready", "value": "true", "effect": "NoExecute"}],
    }


def test_bottlerocket_gets_toml_and_two_disks(tmp_path):
    changes = {"amiSelectorTerms": [{"alias": "bottlerocket@v1.40"}], "userData": "[settings]\nmotd = 'hi'"}
    written = init(
        *objects([], node_class=changes | {"blockDeviceMappings": []}), options=("--launch-templates", tmp_path)
    )
    data = template(tmp_path, "prod-default")
    settings = tomllib.loads(decoded(data["UserData"]).decode())["settings"]
    assert (settings["motd"], settings["kubernetes"]["max-pods"]) == ("hi", 110)
    assert [each["Ebs"]["VolumeSize"] for each in data["BlockDeviceMappings"]] == [4, 20]
    assert "the kubelet's cpuCFSQuota" in written.notes


def test_a_launch_template_is_never_overwritten(tmp_path):
    (path := tmp_path / "prod-default.json").write_text("mine")
    assert "left alone" in init(*objects([]), options=("--launch-templates", tmp_path)).notes
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("given", "note"),
    [
        (objects()[:1], "EC2NodeClass default was not found"),
        (objects([needing(keys.OS, "In", "windows")]), "launches only Linux"),
        (objects([needing("team", "In", "a", "b")]), "Copy the node group for each value"),
        (objects([needing(keys.CAPACITY_TYPE, "In", "reserved")]), "capacity type reserved"),
        (objects(status=False), "fill in ImageId, SecurityGroupIds, IamInstanceProfile"),
        (objects(node_class={"amiFamily": "AL2"}), "image family AL2"),
        (objects(node_class={"subnetSelectorTerms": [{"tags": {"a": "b"}}, {"id": "x"}]}), "they find now"),
        (objects(node_class={"tags": {"karpenter.sh/discovery": "prod"}}), "the tags karpenter.sh/discovery"),
        (objects(pool={"disruption": {"budgets": [{"schedule": "never"}]}}), "the schedule never"),
    ],
)
def test_gaps_are_notes_beside_a_valid_config(given, note):
    assert note in init(*given).notes


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (objects(pool={"weight": "heavy"}), "NodePool default"),
        (objects(pool={"limits": {"cpu": "lots"}}), "limits of a NodePool"),
        (objects([needing("karpenter.k8s.aws/instance-cpu", "Gt", "many")]), "NodePool default"),
        (objects(node_class={"userData": "echo hello"}), "EC2NodeClass default"),
    ],
)
def test_damaged_objects_are_named(given, message):
    result = run("init", "--from", "-", stdin=dump(*given))
    assert (result.code, message in result.err) == (2, True)
