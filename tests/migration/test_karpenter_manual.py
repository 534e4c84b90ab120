"""The manual's way from Karpenter, command by command, with EC2 out of its twenty cheapest offerings.

Karpenter itself does not run: its objects and its node are there, and the test deletes the node once it is empty.
"""

import itertools
import json
import re
from pathlib import Path

import boto3
import pytest
import yaml

from poolctl.model import keys
from poolctl.testing import a_daemon_set, a_deployment, a_node
from tests.migration.test_karpenter import NODE_POOL, needing, objects
from tests.migration.test_manual import MANUAL, User
from tests.providers.stand_ins.booting import node_of_instance
from tests.providers.stand_ins.cluster_api import definition
from tests.providers.stand_ins.ec2 import ZONES, A, price_of
from tests.support.installed import NAMESPACE
from tests.support.processes import wait_for

WRITE, HAND_OVER, MOVE, _ = re.findall(r"```sh\n(.*?)```", MANUAL.partition("## From Karpenter")[2], re.DOTALL)
CATEGORY = f"{keys.INSTANCE_PREFIX}category"


class KarpenterUser(User):
    def _aws(self, words):
        request = json.loads(Path(words[-1].removeprefix("file://")).read_text())
        boto3.client(words[0]).create_launch_template(**request)

    def pods(self):
        """The node of each running replica."""
        found = self.plane.api.list("Pod", labelSelector="app in (web, cache)")
        return [each["spec"]["nodeName"] for each in found if each["status"]["phase"] == "Running"]


def install_karpenter(api):
    requirements = [needing(keys.ARCH, "In", "amd64"), needing(CATEGORY, "In", "c", "m", "r")]
    disruption = {"consolidateAfter": "1s", "budgets": [{"nodes": "100%"}]}
    pool, node_class = objects(requirements, pool={"disruption": disruption}, node_class={"kubelet": None})
    del pool["spec"]["template"]["spec"]["startupTaints"]
    for each, plural in ((pool, "nodepools"), (node_class, "ec2nodeclasses")):
        group, kind = each["apiVersion"].partition("/")[0], each["kind"]
        crd = definition("Machine", ["v1"])
        crd["metadata"]["name"] = f"{plural}.{group}"
        crd["spec"] |= {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}}
        crd["spec"]["versions"][0]["subresources"] = {"status": {}}
        api.create(crd)
        wait_for(lambda: kind in api._discover(each["apiVersion"]), "the new kind")  # noqa: B023
        api.create(each)


@pytest.fixture
def user(control_plane, fake_ec2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("POOLCTL_OFFLINE")  # the stand-in has the prices too
    api = control_plane.api
    install_karpenter(api)
    fake_ec2.on_launch = lambda instance: api.create(node_of_instance(fake_ec2, instance))
    labels = {NODE_POOL: "default", CATEGORY: "r", keys.ARCH: "amd64", keys.CAPACITY_TYPE: "on-demand"}
    theirs = fake_ec2.add_instance(
        {NODE_POOL: "default", "kubernetes.io/cluster/prod": "owned"}, "r5.4xlarge", age=9999
    )
    shape = {"cpu": 16, "memory": "120Gi", "machine_type": "r5.4xlarge", "zone": A}
    api.create(
        a_node("karpenters", labels=labels, providerID=f"aws:///{A}/{theirs['InstanceId']}", **shape),
        a_daemon_set("aws-node", cpu="50m", tolerations=[{"operator": "Exists"}], namespace="kube-system"),
        a_deployment("web", 5, cpu="1500m", memory="1Gi", nodeSelector={NODE_POOL: "default"}),
        a_deployment("cache", 1, cpu=1, memory="4Gi", nodeSelector={CATEGORY: "r"}),
    )
    control_plane.start_scheduler()
    control_plane.start_controller_manager()
    control_plane.start_kubelet()
    user = KarpenterUser(control_plane, fake_ec2, tmp_path)
    yield user
    user.stop()
    for log in user.logs:
        print(*[line for line in log.read_text().splitlines() if "cycle finished" not in line][-40:], sep="\n")


def test_the_manual_moves_karpenters_pods_onto_poolctls_machines(user, fake_ec2):
    api, [theirs] = user.plane.api, fake_ec2.running()
    usable = (name for name in fake_ec2.types if not name.startswith(("m6g", "g5")))
    offerings = sorted(itertools.product(usable, ZONES, ("spot", "on-demand")), key=lambda each: price_of(*each))
    fake_ec2.stock = dict.fromkeys(offerings[:20], 0)
    wait_for(lambda: user.pods() == ["karpenters"] * 6, "the pods to run")

    *_, plan = user.type(WRITE)
    assert "left alone" not in plan.out
    config = yaml.safe_load((path := user.folder / "pools.yaml").read_text())
    config["settings"] |= {"interval": "1s", "youngPodThreshold": "3s"}
    path.write_text(yaml.safe_dump(config))

    user.type(HAND_OVER)
    # The test runs poolctl itself, and the chart's pods would keep nodes.
    api.patch("Deployment", "poolctl", {"spec": {"replicas": 0}}, NAMESPACE)
    wait_for(lambda: user.replica.logged(event="cycle finished"), "a cycle")
    assert fake_ec2.running() == [theirs]

    user.type(MOVE.replace("$NODE", "karpenters"))
    api.delete("Node", "karpenters")
    wait_for(lambda: len(user.pods()) == 6 and "karpenters" not in user.pods(), "the pods to move")
    buying = [each for each in user.replica.logged() if each.get("action") in ("Ordered", "OrderFailed")]
    assert 1 <= len({each["cycle"] for each in buying}) <= 3
    assert any("out of stock" in json.dumps(each) for each in buying)

    for name in ("web", "cache"):
        api.patch("Deployment", name, {"spec": {"replicas": 0}})
    wait_for(lambda: fake_ec2.running() == [theirs] and not api.list("Node"), "poolctl's machines and Nodes to go")
    assert user.replica.logged(level="error") == []
