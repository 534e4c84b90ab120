"""The examples in docs/providers.md work."""

import json
import re
from pathlib import Path

import yaml

from poolctl.providers.loading import open_providers
from tests.providers.configs import a_config, alive, node_of, status

ROOT = Path(__file__).parents[2]


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/providers.md").read_text(), re.DOTALL)


def test_every_provider_block_is_valid():
    blocks = [each["provider"] for each in map(yaml.safe_load, examples("yaml")) if "provider" in each]
    assert len(a_config({each["type"]: each for each in blocks}).node_groups) == 4


def test_the_iam_policy_has_exactly_the_calls_that_are_made():
    source = "".join(each.read_text() for each in (ROOT / "poolctl/providers/aws").glob("*.py"))
    called = {name.replace("_", "") for name in re.findall(r'"((?:describe|set|terminate)_\w+)"', source)}
    [policy] = map(json.loads, examples("json"))
    granted = {action.partition(":")[2].lower() for each in policy["Statement"] for action in each["Action"]}
    # Only an image behind an SSM parameter needs this one, so the page names it apart.
    assert "`ec2:DescribeInstances`" in (ROOT / "docs/providers.md").read_text()
    assert granted == called - {"describeinstances"}


def test_the_cluster_api_rules_are_enough(control_plane, management, fleet_of):
    [rules] = [each for each in map(yaml.safe_load, examples("yaml")) if "rules" in each]
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "poolctl"}}
    subject = {"kind": "ServiceAccount", "name": "poolctl", "namespace": "default"}
    control_plane.api.create(
        {**head, "kind": "Role", **rules},
        {**head, "kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "poolctl"}, "subjects": [subject]},
    )
    kubeconfig = str(control_plane.service_account_kubeconfig("poolctl"))
    fleet = fleet_of(web=management.add_group("web") | {"kubeconfig": kubeconfig})
    fleet.grow("web", 0, 2)
    kept, chosen = management.machines("web")
    fleet.remove("web", chosen, node_of(chosen))
    assert management.machines("web") == [kept]


def test_the_example_provider_loads_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "poolctl_rack.py").write_text(*examples("python"))
    (installed := tmp_path / "poolctl_rack-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: poolctl-rack\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[poolctl.providers]\nrack = poolctl_rack:Racks\n")
    monkeypatch.syspath_prepend(tmp_path)
    (rack := tmp_path / "rack").mkdir()
    fleet = open_providers(a_config({"web": {"type": "rack", "folder": str(rack)}}), None, "default", lambda: None)
    for _ in range(2):
        fleet.grow("web", 0, 2)
    kept, chosen = alive(status(fleet))
    fleet.remove("web", chosen, None)
    assert alive(status(fleet)) == [kept]
