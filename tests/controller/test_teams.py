"""A team with the stock `edit` role, and poolctl with the chart's."""

import json
import os
import re
import subprocess

import pytest
import yaml

from poolctl.testing import a_namespace, a_pod
from tests.cli.running import run
from tests.deploy.chart import PLAIN, ROOT
from tests.support.binaries import binary
from tests.support.processes import wait_for
from tests.support.reservations import a_capacity_group

OPEN = {"teamReservations": {"maxPerNamespace": {"cpu": 16}}}
WRITE_STATUS = r"^PATCH \S+/capacitygroups/\S+/status"
MORNING = {"start": "0 8 * * *", "duration": "2h", "count": 1}
MISTAKES = [
    ({"count": -1}, "spec.count"),
    ({"pool": None}, "spec.pool: Required"),
    ({"resources": {}}, "must ask for some resource"),
    ({"resources": {"cpu": 0}}, "must ask for some resource"),
    ({"resources": {"cpu": -1}}, "spec.resources.cpu"),
    ({"resources": {"memory": "4GB"}}, "spec.resources.memory"),
    ({"resources": {"memory": "512m"}}, "did you mean Mi"),
    ({"resources": {"gpu": 1}}, "nvidia.com/gpu"),
    ({"namespaces": ["ml"]}, "unknown field"),
    ({"podSelector": {"app": "pay"}}, "unknown field"),
    ({"podSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "need values"),
    ({"tolerations": [{"value": "a"}]}, "needs a key"),
    ({"schedules": [MORNING | {"start": "8:00"}]}, "spec.schedules[0].start"),
    ({"schedules": [MORNING | {"duration": "2 hours"}]}, "spec.schedules[0].duration"),
]


def install_definition(plane):
    (definition,) = (each for each in yaml.safe_load_all(PLAIN.read_text()) if each and "Custom" in each["kind"])
    plane.api.create(definition, a_namespace("shop"))
    plane.kubectl("wait", "--for=condition=Established", "crd/capacitygroups.poolctl.io")


def a_team(plane):
    """Its kubectl."""
    kubeconfig = plane.service_account_kubeconfig("dev", "shop")
    plane.kubectl("create", "rolebinding", "dev", "-n=shop", "--clusterrole=edit", "--serviceaccount=shop:dev")

    def kubectl(*arguments, stdin=None):
        command = [binary("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={plane.folder}/team", *arguments]
        return subprocess.run(command, input=json.dumps(stdin), capture_output=True, text=True)

    wait_for(lambda: kubectl("auth", "can-i", "create", "capacitygroups.poolctl.io").returncode == 0, "the team's role")
    return kubectl


def test_a_team_reserves_sees_and_frees_its_room(rig):
    rig.install()
    install_definition(rig.plane)
    rig.plane.start_controller_manager(("clusterrole-aggregation",))
    rig.plane.start_kubelet()
    kubectl = a_team(rig.plane)
    rig.configure(pool=OPEN)
    replica = rig.run()

    def row():
        return " ".join(kubectl("get", "capacitygroup", "pay", "--no-headers").stdout.split()[:-1])

    assert kubectl("apply", "-f", "-", stdin=a_capacity_group(count=4, podSelector={})).stderr == ""
    wait_for(lambda: row() == "pay main 4 0 0 0 0.4 True Reserved", "the reservation to be Ready")
    assert re.match(
        r"NAME +POOL +RESERVED +USED +LENT +MISSING +IDLE COST +READY +REASON", kubectl("get", "capgroup").stdout
    )
    written = len(rig.proxy.sent(WRITE_STATUS))
    rig.settle(nodes=2, running=0, bought=2)
    assert len(rig.proxy.sent(WRITE_STATUS)) == written <= 3
    assert replica.metric("poolctl_reservation_slots", capacity_group="shop/pay", kind="idle") == 4

    assert "forbidden" in kubectl("apply", "-f", "-", stdin=a_capacity_group(namespace="default")).stderr
    assert "forbidden" in kubectl("patch", "capgroup", "pay", "--subresource=status", "--type=merge", "-p={}").stderr
    kubectl("apply", "-f", "-", stdin=a_capacity_group(count=500))
    wait_for(lambda: row() == "pay main 4 0 0 0 0.4 False OverCeiling", "the edit to be refused")
    rig.settle(nodes=2, running=0, bought=2)

    assert kubectl("delete", "capacitygroup", "pay").returncode == 0
    rig.settle(nodes=0, running=0, bought=2)


def test_the_schema_rejects_mistakes_and_takes_the_manuals_examples(control_plane):
    install_definition(control_plane)
    faulty = [a_capacity_group(f"m{n}", **spec) for n, (spec, _) in enumerate(MISTAKES)]
    with pytest.raises(ChildProcessError) as refused:
        control_plane.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(faulty))
    assert [words for _, words in MISTAKES if words not in str(refused.value)] == []
    assert control_plane.kubectl("get", "capacitygroups", "-A", "-o", "name") == ""
    examples = re.findall(
        r"```yaml\n(apiVersion: poolctl.io/v1\nkind: CapacityGroup.*?)```",
        (ROOT / "docs/reservations.md").read_text(),
        re.S,
    )
    assert (
        control_plane.kubectl("create", "-f", "-", stdin="---\n".join(examples)).count("created") == len(examples) > 0
    )


def test_the_manuals_dump_works_with_and_without_the_definition(control_plane, tmp_path):
    commands = re.findall(r"^kubectl .*> dump.json$", (ROOT / "docs/input.md").read_text(), re.M)
    path = f"{os.path.dirname(binary('kubectl'))}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "KUBECONFIG": str(control_plane.kubeconfig), "HOME": str(tmp_path)}

    def refused():
        subprocess.run(["sh", "-ec", "\n".join(commands)], cwd=tmp_path, env=env, check=True)
        return run("status", "--from", tmp_path / "dump.json", "-o", "json").json["refusedCapacityGroups"]

    control_plane.api.create(a_pod())
    assert refused() == []
    install_definition(control_plane)
    control_plane.api.create(a_capacity_group())
    assert [each["name"] for each in refused()] == ["shop/pay"]


def test_a_shadow_plans_for_a_reservation_and_writes_no_status(rig):
    rig.install("dryRun")
    install_definition(rig.plane)
    rig.api.create(a_capacity_group())
    rig.configure(pool=OPEN)
    shadow = rig.run("--dry-run")
    shadow.wait_until(lambda: shadow.logged(event="would grow a group"))
    shadow.wait_for_cycles(2)
    assert [each for each in rig.proxy.requests if each.is_write] == []
