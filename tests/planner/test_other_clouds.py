"""Labels, taints and volumes that poolctl has no list of."""

import pytest

from poolctl.model import keys
from poolctl.testing import a_claim, a_pod, a_taint, a_volume
from tests.planner.plans import a_config, a_group, added, kept, member, planned, removed, unplaced
from tests.planner.test_holds import MARKED, PINNED, data_on
from tests.planner.test_zones import full, needing, wide

FULL = a_pod("full", node="n", cpu=4, owner=None)
TWO_SIZES = a_config(a_group("small"), a_group("large"))


@pytest.mark.parametrize(("here", "there"), [("n", None), ("shelf-1", "shelf-2")], ids=["its-name", "within-a-zone"])
def test_a_key_that_sounds_like_a_place_holds_the_node_that_it_singles_out(here, there):
    key = "disks.example.com/location"
    nodes = [member("n", labels={key: here}), member("other", labels={key: there} if there else {})]
    assert removed(planned([*nodes, *data_on(here, key=key)])) == {"other": "Empty"}


def test_a_node_that_has_the_name_of_a_zone_is_held_for_its_data():
    assert kept(planned([member("a", zone="a"), *data_on("a")])) == {"a": "LocalStorage"}


def test_a_kind_of_disk_holds_no_node():
    key = "node.csi.alibabacloud.com/disktype.cloud_essd"
    assert removed(planned([member("n", labels={key: "available"}), *data_on("available", key=key)])) == {"n": "Empty"}


@pytest.mark.parametrize(
    ("access", "labels", "phase", "expected"),
    [
        ("ReadWriteOnce", {}, "Running", "LocalStorage"),
        ("ReadWriteOnce", {}, "Succeeded", "LocalStorage"),
        ("ReadWriteMany", {}, "Running", "Underused"),
        ("ReadWriteOnce", MARKED, "Running", "Removable"),
    ],
)
def test_a_host_path_volume_holds_the_node_of_its_pod(access, labels, phase, expected):
    volume = a_volume("pv", claim="default/data", access=access, csi=None, hostPath={"path": "/data"})
    pod = a_pod(node="n", claims=["data"], phase=phase)
    objects = [member("n", labels=labels), member("spare", labels=PINNED), volume, a_claim("data", volume="pv"), pod]
    plan = planned(objects, a_config(evictableLocalVolumes=["*"]))
    assert (kept(plan) | removed(plan))["n"] == expected


def test_no_node_is_bought_for_a_volume_that_is_tied_to_the_id_of_a_groups_only_node():
    key = "openebs.io/nodeid"
    plan = planned([member("n", labels={key: "7f3a"}), FULL, *data_on("7f3a", key=key), a_pod(cpu=1, claims=["data"])])
    assert (added(plan), list(unplaced(plan))) == ({}, ["pod"])


@pytest.mark.parametrize("key", ["region", "topology.linode.com/region"])
def test_an_empty_group_is_in_the_region_of_a_cloud_without_zones(key):
    objects = [member("n", zone=None, labels={key: "fra1"}), *data_on("fra1", key=key), a_pod(cpu=8, claims=["data"])]
    assert added(planned(objects, a_config(a_group("small", zone=None), a_group("large", zone=None)))) == {"large": 1}


def test_a_drivers_zone_key_is_learnt_from_its_volumes():
    objects = [*data_on("b", key="topology.csi.vmware.com/k8s-zone"), a_pod(cpu=1, claims=["data"])]
    assert added(planned(objects, a_config(a_group("small"), a_group("b", "small", "b")))) == {"b": 1}


@pytest.mark.parametrize(
    ("taint", "group"),
    [
        (a_taint("oci.oraclecloud.com/oke-is-preempted"), "small"),
        (a_taint("example.com/draining", "true"), "small"),
        (a_taint("example.com/spot-termination", effect="NoExecute"), "small"),
        (a_taint("example.com/going", "1767311000"), "small"),
        (a_taint("cloud.google.com/gke-preemptible", "true"), "large"),
        (a_taint("dedicated", "batch"), "large"),
    ],
)
def test_a_taint_that_tells_of_an_event_is_not_learnt(taint, group):
    assert added(planned([member("n", taints=[taint]), a_pod(cpu=1)], TWO_SIZES)) == {group: 1}


@pytest.mark.parametrize(("size", "expected"), [("1Gi", {"large": 1}), ("81Gi", {})])
def test_an_empty_group_has_as_much_disk_as_other_nodes(size, expected):
    node = member("n", allocatable={"ephemeral-storage": "80Gi"})
    assert added(planned([node, a_pod(cpu=8, requests={"ephemeral-storage": size})], TWO_SIZES)) == expected


def test_eksctls_label_gives_the_capacity_type():
    config = a_config(a_group("small"), a_group("spot", "small", capacityType="spot"))
    objects = [member("n", labels={"node-lifecycle": "on-demand"}), a_pod(nodeSelector={"node-lifecycle": "spot"})]
    assert added(planned(objects, config)) == {"spot": 1}


def test_of_two_groups_that_span_zones_the_one_whose_next_machine_lands_there_grows():
    others = [member(name, zone=name, labels={keys.NODE_GROUP: "uneven", **PINNED}) for name in "ab"]
    plan = planned([*full("abc"), *others, needing("c")], a_config(wide(), wide("uneven")))
    assert added(plan) == {"uneven": 1}
