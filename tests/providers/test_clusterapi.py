import itertools

import pytest

from poolctl.model.groups import MachineTemplate
from poolctl.model.taints import Taint
from poolctl.providers.base import NotNow, OutcomeUnknown, ProviderError
from poolctl.providers.clusterapi.discovery import Filter, discover
from poolctl.providers.clusterapi.groups import MAX_SIZE
from poolctl.providers.clusterapi.templates import ANNOTATION_PREFIX
from tests.providers.configs import alive, node_of, status
from tests.providers.stand_ins.cluster_api import (
    DELETE_MARK,
    GROUP,
    INFRASTRUCTURE,
    SCALABLE,
    ManagementCluster,
    definition,
)


class Killed(BaseException):
    pass


def killed_before_write(number):
    writes = itertools.count(1)

    def before_write():
        if next(writes) >= number:
            raise Killed

    return before_write


def mark(management, provider_id, value):
    management.api.patch(
        "Machine", provider_id.removeprefix("test://"), {"metadata": {"annotations": {DELETE_MARK: value}}}
    )


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_every_kind_grows_and_shrinks_in_either_version(control_plane, fleet_of, keep, tmp_path, version):
    management = keep(ManagementCluster(control_plane, tmp_path, version))
    # With no kubeconfig of its own, a group is in the cluster that its nodes join.
    blocks = {
        kind.lower(): management.add_group(kind.lower(), 1, kind=kind) | {"kubeconfig": None} for kind in SCALABLE
    }
    fleet = fleet_of(**blocks)
    for name in blocks:
        fleet.grow(name, 1, 3)
        first, chosen, last = management.machines(name)
        fleet.remove(name, chosen, node_of(chosen))
        assert alive(status(fleet, name)) == management.machines(name) == [first, last]


def test_a_removal_is_finished_after_a_crash_between_its_writes(management, fleet_of):
    block = management.add_group("web", 3)
    *kept, chosen = management.machines("web")
    with pytest.raises(Killed):
        fleet_of(killed_before_write(2), web=block).remove("web", chosen, node_of(chosen))
    assert (management.marked("web"), management.size("web")) == ([chosen], 3)
    for _ in range(2):
        fleet_of(web=block).remove("web", chosen, node_of(chosen))
    assert management.machines("web") == kept


def test_a_mark_left_by_a_crash_does_not_catch_a_later_removal(management, fleet_of):
    fleet = fleet_of(web=management.add_group("web", 3))
    *kept, chosen = management.machines("web")
    mark(management, kept[0], "poolctl")
    assert "would go first" in status(fleet).warnings[0]
    fleet.remove("web", chosen, node_of(chosen))
    assert (management.machines("web"), management.marked("web")) == (kept, [])


def test_someone_elses_mark_stops_a_removal(management, fleet_of):
    fleet = fleet_of(web=management.add_group("web", 2))
    other, chosen = management.machines("web")
    mark(management, other, "yes")
    for call in (fleet.check_removal, fleet.remove):
        with pytest.raises(ProviderError, match="someone else"):
            call("web", chosen, node_of(chosen))
    assert (management.size("web"), management.marked("web")) == (2, [other])


def test_the_mark_stays_when_the_resize_goes_unanswered(management, fleet_of):
    fleet = fleet_of(web=management.add_group("web", 2))
    kept, chosen = management.machines("web")
    management.lose_request = "/scale"
    with pytest.raises(OutcomeUnknown):
        fleet.remove("web", chosen, node_of(chosen))
    assert (management.size("web"), management.marked("web")) == (2, [chosen])
    fleet.remove("web", chosen, node_of(chosen))
    assert management.machines("web") == [kept]


@pytest.mark.parametrize(
    ("change", "size"),
    [pytest.param({"paused": True}, 2, id="rollout"), pytest.param({"replicas": 5}, 5, id="resize")],
)
def test_an_edit_between_the_two_writes_undoes_the_mark(management, fleet_of, change, size):
    fleet = fleet_of(web=management.add_group("web", 2))
    chosen = management.machines("web")[1]
    management.before = lambda _, path: (
        "/scale" in path and management.api.patch("MachineDeployment", "web", {"spec": change})
    )
    with pytest.raises(NotNow):
        fleet.remove("web", chosen, node_of(chosen))
    assert (management.size("web"), management.marked("web")) == (size, [])


def second_set(management):
    management.create("MachineSet", "web-next", {"replicas": 1}, management.api.get("MachineDeployment", "web"))


def new_version(management):
    management.api.patch("MachineDeployment", "web", {"spec": {"template": {"spec": {"version": "v1.35.0"}}}})


def with_status(**fields):
    return lambda management: management.api.patch("MachineDeployment", "web", {"status": fields}, subresource="status")


@pytest.mark.parametrize(
    "start",
    [
        second_set,
        new_version,
        pytest.param(with_status(conditions=[{"type": "RollingOut", "status": "True"}]), id="condition"),
        pytest.param(with_status(replicas=2, updatedReplicas=1), id="outdated-replicas"),
    ],
)
def test_nothing_is_removed_during_a_rollout(management, fleet_of, start):
    fleet = fleet_of(web=management.add_group("web", 2, template={"spec": {"version": "v1.34.3"}}))
    chosen = management.machines("web")[0]
    assert status(fleet).rolling == ""
    start(management)
    assert status(fleet).rolling == "a rollout of MachineDeployment default/web"
    with pytest.raises(NotNow):
        fleet.remove("web", chosen, node_of(chosen))
    assert (management.size("web"), management.marked("web")) == (2, [])


def test_a_removal_waits_while_machines_are_uncreated_and_those_can_be_cancelled(management, fleet_of):
    fleet = fleet_of(web=management.add_group("web", 1))
    [chosen] = management.machines("web")
    fleet.grow("web", 1, 3)
    with pytest.raises(NotNow, match="still changing"):
        fleet.remove("web", chosen, node_of(chosen))
    assert fleet.cancel("web", 3, 0) == management.size("web") == 1


def test_a_machine_with_no_provider_id_is_removed_only_while_it_has_none(management, fleet_of):
    fleet = fleet_of(web=management.add_group("web", kind="MachineSet"))
    fleet.grow("web", 0, 2)
    for name in ("late", "stuck"):
        management.create("Machine", name, {}, management.api.get("MachineSet", "web"), labels={"test": "web"})
    late, stuck = status(fleet).machines
    assert (stuck.state, stuck.created is None) == ("creating", False)
    management.api.patch("Machine", "late", {"spec": {"providerID": "test://late"}})
    with pytest.raises(NotNow, match="has come up"):
        fleet.remove("web", late.provider_id, None)
    fleet.remove("web", stuck.provider_id, None)
    assert (management.size("web"), management.machines("web")) == (1, ["test://late"])


def test_a_pool_without_machines_grows_but_refuses_removal(management, fleet_of):
    fleet = fleet_of(web=management.add_group("web", kind="MachinePool"))
    fleet.grow("web", 0, 2)
    management.api.patch("MachinePool", "web", {"spec": {"providerIDList": ["test://a"]}})
    assert alive(status(fleet)) == ["test://a"]
    with pytest.raises(ProviderError, match="no Machine objects"):
        fleet.check_removal("web", "test://a", None)
    assert fleet.cancel("web", 2, 0) == 1


def test_groups_that_must_be_left_alone_say_why(management, fleet_of, control_plane, tmp_path):
    wrong_token = str(control_plane.write_kubeconfig("stranger", "wrong"))
    fleet = fleet_of(
        web=management.add_group("web"),
        owned=management.block("web-set", kind="MachineSet"),
        paused=management.add_group("paused", annotations={f"{GROUP}/paused": ""}),
        bounds=management.add_group("bounds", annotations={MAX_SIZE: "ten"}),
        external=management.add_group("external", annotations={f"{GROUP}/replicas-managed-by": "cloud"}),
        token=management.block("web", kubeconfig=wrong_token),
        file=management.block("web", kubeconfig=str(tmp_path / "absent")),
    )
    errors = {each.name: each.error for each in fleet.read()}
    assert errors.pop("web") == ""
    causes = {
        "owned": "sized by MachineDeployment web",
        "paused": "is paused",
        "bounds": "whole number",
        "external": "replicas-managed-by",
        "token": "credentials",
        "file": "absent",
    }
    assert {name: error for name, error in errors.items() if causes[name] not in error} == {}


@pytest.mark.parametrize("reference", [{"apiGroup": INFRASTRUCTURE}, {"apiVersion": f"{INFRASTRUCTURE}/v1alpha7"}])
def test_annotations_override_the_infrastructure_template(management, fleet_of, reference):
    kind = "TestMachineTemplate"
    offered = {"capacity": {"cpu": 2, "memory": "1Ki"}, "nodeInfo": {"architecture": "arm64"}}
    template = {
        "apiVersion": f"{INFRASTRUCTURE}/v1alpha7",
        "kind": kind,
        "metadata": {"name": "big"},
        "status": offered,
    }
    management.define(definition(kind, ["v1alpha7"], INFRASTRUCTURE))
    management.api.create(template)
    given = {
        "cpu": "16",
        "gpu-type": "nvidia.com/gpu",
        "gpu-count": "2",
        "labels": "team=shop, tier=web",
        "taints": "gpu=new:NoSchedule",
        "csi-driver": "ebs.csi.aws.com=25",
    }
    spec = {
        "infrastructureRef": {"kind": kind, "name": "big", **reference},
        "taints": [{"key": "gpu", "effect": "NoSchedule"}],
    }
    block = management.add_group(
        "web",
        annotations={ANNOTATION_PREFIX + key: value for key, value in given.items()},
        template={"metadata": {"labels": {"node-role.kubernetes.io/worker": "", "private": "x"}}, "spec": spec},
    )
    assert status(fleet_of(web=block)).template == MachineTemplate(
        {"cpu": 16000, "memory": 1024, "nvidia.com/gpu": 2, "pods": 110},
        {"kubernetes.io/arch": "arm64", "node-role.kubernetes.io/worker": "", "team": "shop", "tier": "web"},
        (Taint("gpu", "new"),),
        {"ebs.csi.aws.com": 25},
    )


def test_discovery_finds_only_groups_with_both_size_annotations(management, client):
    management.add_group("web", 1, maximum=7, template={"spec": {"failureDomain": "zone-a"}})
    management.create("MachineDeployment", "fixed", {"replicas": 1})
    [found] = discover(client)
    assert found.provider == {"type": "clusterapi", "kind": "MachineDeployment", "namespace": "default", "name": "web"}
    assert (found.status.max_size, found.zones) == (7, ("zone-a",))
    assert discover(client, [Filter(cluster_name="another")]) == []
    assert discover(client, [Filter(namespace="other"), Filter(labels={"team": "shop"})]) == []


def test_the_machines_of_another_workload_cluster_are_not_ended_as_unregistered(management, fleet_of):
    fleet = fleet_of(web=management.add_group("web", 1))
    with pytest.raises(ProviderError, match="did not find or drain"):
        fleet.remove("web", management.machines("web")[0], None)
    assert (management.size("web"), management.marked("web")) == (1, [])
