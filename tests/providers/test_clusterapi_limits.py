"""Where Cluster API would do something other than what poolctl asks."""

import msgspec
import pytest

from poolctl.model import keys
from poolctl.providers.base import ProviderError
from poolctl.providers.clusterapi.groups import MAX_SIZE, MIN_SIZE, MachineGroup
from poolctl.providers.clusterapi.objects import InfrastructureStatus, Scalable
from poolctl.providers.clusterapi.templates import ANNOTATION_PREFIX, describe, zones_of
from tests.providers.configs import node_of, status
from tests.providers.stand_ins.cluster_api import GROUP, definition

PAUSED = {"conditions": [{"type": "Paused", "status": "True", "reason": "Paused"}]}


def a_group(annotations=(), machine=(), status=()):
    metadata = {"name": "web", "annotations": dict(annotations)}
    manifest = {
        "metadata": metadata,
        "spec": {"replicas": 1, "template": {"spec": dict(machine)}},
        "status": dict(status),
    }
    return MachineGroup("MachineDeployment", msgspec.convert(manifest, Scalable), (), ())


@pytest.mark.parametrize("present", [(), (MIN_SIZE,), (MAX_SIZE,), (MIN_SIZE, MAX_SIZE)])
def test_a_missing_size_annotation_is_named(present):
    warnings = " ".join(a_group(dict.fromkeys(present, "3")).status("web", (None, ())).warnings)
    assert {key for key in (MIN_SIZE, MAX_SIZE) if key not in warnings} == set(present)


@pytest.mark.parametrize("shown", [PAUSED, {"v1beta2": PAUSED}], ids=["v1beta2", "v1beta1"])
def test_a_group_with_the_paused_condition_is_left_alone(shown):
    with pytest.raises(ProviderError, match="is paused"):
        a_group(status=shown)


def test_nothing_changes_while_the_cluster_is_paused(management, fleet_of):
    management.define(definition("Cluster", ["v1beta2"]))
    fleet = fleet_of(web=management.add_group("web", 2))
    machine = management.machines("web")[0]
    management.create("Cluster", "test", {"paused": True})
    assert "paused with its Cluster" in status(fleet).error
    for call in (lambda: fleet.grow("web", 2, 3), lambda: fleet.remove("web", machine, node_of(machine))):
        with pytest.raises(ProviderError, match="paused"):
            call()
    assert (management.size("web"), management.marked("web")) == (2, [])
    management.api.patch("Cluster", "test", {"spec": {"paused": False}})
    assert status(fleet).error == ""


def test_only_a_pool_that_reads_the_mark_shrinks(management, fleet_of):
    for kind, left in (("AWSMachinePool", 3), ("AWSManagedMachinePool", 3), ("AzureMachinePool", 2)):
        name, reference = kind.lower(), {"apiGroup": f"infrastructure.{GROUP}", "kind": kind, "name": "pool"}
        template = {"spec": {"infrastructureRef": reference}}
        fleet = fleet_of(**{name: management.add_group(name, 2, kind="MachinePool", template=template)})
        fleet.grow(name, 2, 3)
        machine = management.machines(name)[-1]
        if left == 2:
            fleet.remove(name, machine, node_of(machine))
        else:
            assert kind in status(fleet, name).no_removal
            for call in (fleet.check_removal, fleet.remove):
                with pytest.raises(ProviderError, match=kind):
                    call(name, machine, node_of(machine))
        assert (len(management.machines(name)), management.marked(name)) == (left, [])


@pytest.mark.parametrize(
    ("kind", "domain", "zone"),
    [
        ("AWSMachineTemplate", "us-east-1a", "us-east-1a"),
        ("AzureMachineTemplate", "1", None),
        ("VSphereMachineTemplate", "rack-a", None),
        ("", "1", None),
    ],
)
def test_a_failure_domain_is_a_zone_only_where_nodes_carry_it(kind, domain, zone):
    group = a_group(machine={"failureDomain": domain, "infrastructureRef": {"kind": kind}})
    assert describe(group, InfrastructureStatus())[0].labels.get(keys.ZONE) == zone
    assert zones_of(group.scalable) == ((zone,) if zone else ())


def test_capacity_annotations_are_read_as_cluster_autoscaler_reads_them():
    given = {"cpu": "4", "maxPods": "0", "labels": "spot, team=shop"}
    group = a_group({ANNOTATION_PREFIX + key: value for key, value in given.items()})
    template, warnings = describe(group, InfrastructureStatus())
    assert (template.allocatable, template.labels, warnings) == ({"cpu": 4000, "pods": 110}, {"team": "shop"}, ())
