"""EKS managed node groups, and what an instance type offers."""

import json

import pytest

from poolctl.model.taints import Taint
from poolctl.providers.aws.templates import TAG_PREFIX
from poolctl.testing import a_pod
from tests.cli.running import run
from tests.providers.configs import status
from tests.providers.stand_ins.eks import TAGS, asg
from tests.providers.test_aws import mixed

DESCRIBE = "^GET /clusters/"
BATCH = {
    "labels": {"team": "ml"},
    "taints": [{"key": "batch", "value": "yes", "effect": "NO_SCHEDULE"}, {"key": "strict", "effect": "NO_EXECUTE"}],
    "capacityType": "SPOT",
    "diskSize": 100,
}


@pytest.fixture
def command(control_plane, tmp_path):
    config = {
        "apiVersion": "poolctl.io/v1",
        "kind": "AutoscalerConfig",
        "settings": {"youngPodThreshold": "0s"},
        "discovery": [{"type": "aws", "tags": TAGS}],
    }
    (path := tmp_path / "pools.json").write_text(json.dumps(config))
    return lambda *words: run(*words, "--config", path, "--kubeconfig", control_plane.kubeconfig, "-o", "json")


def test_a_tainted_managed_group_at_zero_grows_for_the_pod_that_tolerates_it_and_no_other(control_plane, eks, command):
    eks.add_managed("batch", nodegroup=BATCH)
    control_plane.api.create(a_pod("web", cpu=1), a_pod("half", cpu=1, tolerates=["batch"]))
    assert (command("apply").json["newNodes"], eks.size(asg("batch"))) == ([], 0)

    wants = {"team": "ml", "eks.amazonaws.com/capacityType": "SPOT"}
    disk = {"ephemeral-storage": "50Gi"}
    control_plane.api.create(a_pod("train", cpu=1, requests=disk, tolerates=["batch", "strict"], nodeSelector=wants))
    plan = command("apply").json
    assert [each["pod"] for each in plan["placements"]] == ["default/train"]
    assert [each["pod"] for each in plan["unplaced"]] == ["default/half", "default/web"]
    assert eks.size(asg("batch")) == 1
    [pool] = command("status").json["pools"]
    assert (pool["name"], pool["nodeGroups"][0]["capacityType"]) == ("batch", "spot")


def test_what_eks_says_beats_a_tag_and_is_asked_once(eks, fleet_of):
    tags = {f"{TAG_PREFIX}label/team": "old", f"{TAG_PREFIX}taint/batch": "old:NoSchedule"}
    own = {"tags": {f"{TAG_PREFIX}resources/example.com/dongle": "2"}, "amiType": "WINDOWS_CORE_2022_x86_64"}
    fleet = fleet_of(web=eks.add_managed("web", tags=tags, nodegroup=BATCH | own))
    template = [status(fleet).template for _ in range(3)][-1]
    assert template.taints == (Taint("batch", "yes", "NoSchedule"), Taint("strict", "", "NoExecute"))
    assert (template.labels["team"], template.labels["kubernetes.io/os"]) == ("ml", "windows")
    assert template.allocatable["example.com/dongle"] == 2
    assert sum(each.startswith("GET /clusters/") for each in eks.requests) == 1


def test_a_missing_right_is_one_warning_and_the_groups_still_grow(control_plane, eks, command):
    for name in ("a", "b", "c"):
        eks.add_managed(name)
    eks.refused[DESCRIBE] = 403, "AccessDeniedException"
    control_plane.api.create(a_pod("web", cpu=1))
    plan = command("plan").json
    assert len(plan["newNodes"]) == 1
    for warnings in (plan["warnings"], command("status").json["warnings"]):
        rebalancing, right = warnings
        assert rebalancing.startswith("Node groups a, b, c: AZRebalance is on")
        assert right.startswith("Node groups a, b, c: eks:DescribeNodegroup failed")
        assert right.endswith("IAM role lacks the right DescribeNodegroup")


def test_the_taints_outlast_a_failed_call(eks, fleet_of, monkeypatch):
    monkeypatch.setattr("poolctl.providers.aws.managed.TEMPLATE_LIFETIME", 0.0)
    fleet = fleet_of(web=eks.add_managed("web", nodegroup=BATCH))
    known = status(fleet).template
    eks.refused[DESCRIBE] = 403, "AccessDeniedException"
    assert (status(fleet).template, len(known.taints)) == (known, 2)


def test_an_empty_group_is_left_alone_while_throttling_hides_its_taints(eks, fleet_of):
    fleet = fleet_of(web=eks.add_managed("web", nodegroup=BATCH))
    eks.refused[DESCRIBE] = 429, "TooManyRequestsException"
    assert "throttling" in status(fleet).error
    eks.refused.clear()
    assert len(status(fleet).template.taints) == 2


def test_instance_types_offer_what_their_nodes_do(eks, fleet_of):
    expected = {
        "m5.large": {"pods": 29, "cpu": 1930, "memory": 6903 * 2**20},
        "m5.4xlarge": {"pods": 234},
        "g6f.xlarge": {"nvidia.com/gpu": 1},
        "p4d.24xlarge": {"nvidia.com/gpu": 8, "pods": 737},
        "inf2.xlarge": {"aws.amazon.com/neuron": 1},
    }
    fleet = fleet_of(**{name: eks.add_group(name, instance_type=name) for name in expected})
    offers = {each.name: each.template.allocatable for each in fleet.read()}
    assert {name: {key: offers[name].get(key) for key in some} for name, some in expected.items()} == expected


def test_eks_caps_the_pods_of_its_own_images(eks, fleet_of):
    fleet = fleet_of(
        small=eks.add_managed("small", instance_type="m5.4xlarge"),
        large=eks.add_managed("large", instance_type="m5.16xlarge"),
        custom=eks.add_managed("custom", instance_type="m5.4xlarge", nodegroup={"amiType": "CUSTOM"}),
    )
    pods = {each.name: each.template.allocatable["pods"] for each in fleet.read()}
    assert pods == {"small": 110, "large": 250, "custom": 234}


@pytest.mark.parametrize(
    ("accelerators", "gpus"),
    [
        pytest.param({"AcceleratorManufacturers": ["nvidia"], "AcceleratorTypes": ["gpu"]}, 2, id="nvidia"),
        pytest.param({"AcceleratorManufacturers": ["nvidia", "amd"]}, None, id="either-maker"),
        pytest.param({}, None, id="any-maker"),
    ],
)
def test_instance_requirements_promise_only_gpus_that_every_type_has(fake_aws, fleet_of, accelerators, gpus):
    least = {"VCpuCount": {"Min": 4}, "MemoryMiB": {"Min": 16384}, "AcceleratorCount": {"Min": 2}}
    block = fake_aws.add_group("web", **mixed({"InstanceRequirements": least | accelerators}))
    assert status(fleet_of(web=block)).template.allocatable.get("nvidia.com/gpu") == gpus
