"""Pods that claim devices: what is bought for them, and when they move."""

import re
from pathlib import Path

import msgspec
import pytest
import yaml

from poolctl.config.load import parse_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.snapshot import snapshot_document
from poolctl.model.errors import InputError
from poolctl.model.groups import GroupStatus
from poolctl.planner.outcome import carry_out
from poolctl.providers.clusterapi.objects import InfrastructureStatus, Scalable
from poolctl.providers.clusterapi.templates import ANNOTATION_PREFIX, _build_template
from poolctl.snapshot.node_snapshot import NodeSnapshot
from poolctl.testing import a_daemon_set, a_pod
from poolctl.testing.devices import GPU_DRIVER, a_device, a_device_claim, a_device_class, a_device_request, a_slice
from tests.planner.plans import (
    LONG_AGO,
    MINUTE,
    NOW,
    a_config,
    a_group,
    added,
    kept,
    member,
    placed,
    planned,
    removed,
    state_of,
    unplaced,
)

GPU = a_device_class()
OWN = f'device.attributes["{GPU_DRIVER}"]'
SAME_NUMA = [{"matchAttribute": f"{GPU_DRIVER}/numa"}]


def template(name="one", *requests, **options):
    return a_device_claim(name, *requests, template=True, **options)


def pods(count, source="one", *, cpu="100m", shared=False, **options):
    entry = {"name": "gpu", "resourceClaimName" if shared else "resourceClaimTemplateName": source}
    options = {"owner": f"ReplicaSet/{source}", "created": LONG_AGO, **options}
    return [a_pod(f"{source}-{n}", cpu=cpu, resourceClaims=[entry], **options) for n in range(count)]


def holder(name, node, *devices, source="one", **options):
    """A running pod, and the claim that was made for it."""
    (pod,) = pods(1, source, node=node, **options)
    pod["metadata"]["name"] = name
    pod["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": name}]
    return [pod, a_device_claim(name, allocated=(node, devices))]


def gpus(count, **attributes):
    return {"driver": GPU_DRIVER, "count": count, "attributes": attributes}


def stating(*groups, **devices):
    config = a_config(*(groups or map(a_group, devices)))
    for machine in config["machineTypes"]:
        machine["devices"] = devices.get(machine["name"], [])
    return config


TWO = template("two", a_device_request(count=2))
EVERY = template("every", a_device_request(allocationMode="All"))
PAIR = template("pair", a_device_request(count=2), constraints=SAME_NUMA)
MODEL_B = template("b", a_device_request("gpu", f'{OWN}.model == "b"'))
EITHER = template("either", [a_device_request("gpu", f'{OWN}.model == "b"'), a_device_request(count=2)])
SHARERS = [each for n in range(40) for each in (a_device_claim(f"c{n}"), *pods(2, f"c{n}", shared=True))]
BUYS = {
    "as many nodes as the devices ask": (pods(9), {"small": [gpus(4)]}, {"small": 3}),
    "kinds of claim share nodes": ([*pods(100), *pods(150, "two")], {"small": [gpus(4)]}, {"small": 100}),
    "cpu can run out first": (pods(4, cpu=2), {"small": [gpus(8)]}, {"small": 2}),
    "the cheapest devices": (pods(16), {"small": [gpus(1)], "large": [gpus(8)]}, {"large": 2}),
    "no group without them": (pods(1), {"small": [], "large": [gpus(1)]}, {"large": 1}),
    "a selector picks the type": (
        pods(1, "b"),
        {"small": [gpus(1, model="a")], "large": [gpus(1, model="b")]},
        {"large": 1},
    ),
    "narrow and wide selectors compete": ([*pods(70), *pods(70, "b")], {"small": [gpus(4, model="b")]}, {"small": 35}),
    "All takes a node": ([*pods(40, "every"), *pods(80)], {"small": [gpus(4)]}, {"small": 60}),
    "matchAttribute strands devices": (pods(80, "pair"), {"small": [gpus(3, numa=0), gpus(3, numa=1)]}, {"small": 40}),
    "firstAvailable falls back": (pods(80, "either"), {"small": [gpus(4, model="a")]}, {"small": 40}),
    "a shared claim is one device": (
        [a_device_claim("c"), *pods(5, "c", shared=True)],
        {"small": [gpus(1)]},
        {"small": 1},
    ),
    "its pods need one node": (
        [a_device_claim("c"), *pods(3, "c", shared=True, cpu=2)],
        {"small": [gpus(1)], "large": [gpus(1)]},
        {"large": 1},
    ),
    "so do those that share admin access": (
        [a_device_claim("c", a_device_request(adminAccess=True)), *pods(3, "c", shared=True, cpu=2)],
        {"small": [gpus(1)], "large": [gpus(1)]},
        {"large": 1},
    ),
    "many shared claims": (SHARERS, {"small": [gpus(4)]}, {"small": 10}),
}


@pytest.mark.parametrize(("objects", "devices", "expected"), BUYS.values(), ids=list(BUYS))
def test_what_is_bought(objects, devices, expected):
    plan = planned([GPU, template(), TWO, EVERY, PAIR, MODEL_B, EITHER, *objects], stating(**devices))
    assert (added(plan), unplaced(plan)) == (expected, {})


def test_a_group_that_chooses_takes_the_type_whose_devices_combine():
    group = {"name": "any", "choose": {"zones": ["a"]}, "provider": {"type": "simulated"}}
    config = stating(group, small=[gpus(1, numa=0), gpus(1, numa=1)], large=[gpus(2, numa=0)])
    plan = planned([GPU, PAIR, *pods(2, "pair")], config)
    assert [each.machine_type for each in plan.new_nodes] == ["large", "large"]


def test_where_the_cloud_picks_the_type_only_the_fewest_devices_are_counted_on():
    config = stating(
        {"name": "mixed", "machineType": ["small", "large"], "zone": "a"}, small=[gpus(2)], large=[gpus(4)]
    )
    assert added(planned([GPU, template(), *pods(4)], config)) == {"mixed": 2}


def test_a_daemon_takes_its_device_on_each_new_node():
    daemon = a_daemon_set(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
    assert added(planned([GPU, template(), daemon, *pods(4)], stating(small=[gpus(2)]))) == {"small": 4}


def test_live_nodes_beat_the_config():
    full = [member("old"), a_slice("old", 2), *holder("a", "old", "gpu-0"), *holder("b", "old", "gpu-1")]
    assert added(planned([GPU, template(), *full, *pods(4)], stating(small=[gpus(8)]))) == {"small": 2}


def test_devices_that_an_old_node_never_published_are_not_counted_on():
    plan = planned([GPU, template(), member("old"), *pods(1)], stating(small=[gpus(8)]))
    assert (added(plan), unplaced(plan)) == ({}, {"one-0": "InsufficientDevices"})


def test_no_new_node_has_the_very_device_that_a_pod_names():
    that = template("that", a_device_request("gpu", f'{OWN}.uuid == "GPU-1"'))
    node = [member("old"), a_slice("old", [a_device("gpu-0", uuid="GPU-1")]), *holder("a", "old", "gpu-0")]
    assert added(planned([GPU, template(), that, *node, *pods(1, "that")])) == {}


@pytest.mark.parametrize(
    ("slices", "state"),
    [
        ([], "bootstrapping"),
        ([a_slice("new", 1, pool={"name": "new", "resourceSliceCount": 2})], "bootstrapping"),
        ([a_slice("new", 2)], "active"),
    ],
    ids=["none", "some", "all"],
)
def test_a_node_boots_until_its_devices_are_published_and_is_not_bought_twice(slices, state):
    objects, config = (
        [GPU, template(), member("new", created=NOW - 6 * MINUTE), *slices, *pods(2)],
        stating(small=[gpus(2)]),
    )
    nodes = NodeSnapshot(state_of(objects), parse_config(config), NOW)
    assert [nodes.state_of(node) for node in nodes] == [state]
    plan = planned(objects, config)
    assert (added(plan), removed(plan), set(placed(plan).values())) == ({}, {}, {"new"})


def two_nodes(spare):
    busy = a_pod("busy", cpu=2, node="b", owner=None)
    return [
        GPU,
        template(),
        member("a"),
        a_slice("a", 2),
        member("b"),
        a_slice("b", 1 + spare),
        busy,
        *holder("q", "b", "gpu-0"),
    ]


@pytest.mark.parametrize(("spare", "expected"), [(1, []), (2, ["a"])])
def test_pods_move_only_to_free_devices(spare, expected):
    assert (
        list(removed(planned([*two_nodes(spare), *holder("o", "a", "gpu-0"), *holder("p", "a", "gpu-1")]))) == expected
    )


@pytest.mark.parametrize(("users", "expected"), [(1, ["a"]), (2, [])])
def test_a_named_claim_moves_with_its_only_pod_but_a_shared_one_stays(users, expected):
    claim = a_device_claim("c", allocated=("a", ["gpu-0"]))
    assert list(removed(planned([*two_nodes(2), claim, *pods(users, "c", shared=True, node="a")]))) == expected


def test_a_pod_whose_template_is_gone_keeps_its_node():
    plan = planned([*two_nodes(2), *holder("p", "a", "gpu-0", source="gone")])
    assert kept(plan)["a"] == "UnusableDeviceClaim"


def test_a_moved_pod_holds_a_device_of_its_new_node_in_the_outcome():
    state = carry_out(state_of([*two_nodes(1), *holder("p", "a", "gpu-1")]), parse_config(a_config()), NOW).state
    waiting = state_of(pods(1)).pods
    assert added(planned([GPU], pods=[*state.pods, *waiting], **{name: getattr(state, name) for name in KEPT})) == {
        "small": 1
    }


KEPT = ("nodes", "resource_slices", "resource_claims", "resource_claim_templates")


def test_an_extended_resource_is_met_from_slices():
    backed = a_device_class(extendedResourceName="example.com/gpu")
    asking = [a_pod(f"plain-{n}", requests={"example.com/gpu": 1}, created=LONG_AGO) for n in range(3)]
    plan = planned([backed, template(), member("old"), a_slice("old", 2), *asking, *pods(3)])
    assert (added(plan), unplaced(plan)) == ({"small": 2}, {})


def test_a_node_that_publishes_its_gpus_is_not_awaited_to_advertise_them():
    config = a_config()
    config["machineTypes"][0]["allocatable"]["nvidia.com/gpu"] = 1
    objects = [GPU, member("new", created=NOW - MINUTE), a_slice("new", driver="gpu.nvidia.com")]
    nodes = NodeSnapshot(state_of(objects), parse_config(config), NOW)
    assert [nodes.state_of(node) for node in nodes] == ["active"]


def test_a_selector_that_fails_on_one_node_buys_nothing():
    objects = [GPU, MODEL_B, member("odd"), a_slice("odd"), *pods(1, "b")]
    plan = planned(objects, stating(small=[], large=[gpus(1, model="b")]))
    assert (added(plan), unplaced(plan)) == ({}, {"b-0": "DeviceSelectorFails"})
    objects[-1]["status"] = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    assert added(planned(objects, stating(small=[], large=[gpus(1, model="b")]))) == {"large": 1}


def test_a_snapshot_keeps_the_devices():
    state = state_of([*two_nodes(1), PAIR, EVERY, a_slice("c", [a_device("d", {"memory": "1Gi"}, on=True, numa=1)])])
    again = cluster_from_objects([snapshot_document(state, NOW)])
    for field in ("pods", "device_classes", *KEPT):
        assert set(getattr(again, field)) == set(getattr(state, field))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"driver": "GPU driver"}, r"devices\[0\].driver.*like gpu.nvidia.com"),
        ({"driver": "a", "count": 0}, r"devices\[0\].count"),
        ({"driver": "a", "attributes": {"cuda": 8.6}}, r"attributes.cuda.*version: 1.2.3"),
        ({"driver": "a", "capacity": {"memory": "80GB"}}, r"capacity.memory.*not a quantity"),
    ],
)
def test_a_mistake_in_the_config_is_named(entry, message):
    with pytest.raises(InputError, match=message):
        parse_config(stating(small=[entry]))


def test_the_config_in_the_manual_buys_for_nvidias_class():
    page = (Path(__file__).parents[2] / "docs" / "devices.md").read_text()
    config, selector = (re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("yaml", "text"))
    objects = [a_device_class("gpu", selector, driver="gpu.nvidia.com"), template(), *pods(5)]
    assert added(planned(objects, yaml.safe_load(config))) == {"l4": 2}


def test_cluster_apis_annotations_describe_the_first_node():
    given = {"cpu": "4", "memory": "16Gi", "dra-driver": GPU_DRIVER, "gpu-count": "2"}
    metadata = {"name": "a", "annotations": {ANNOTATION_PREFIX + key: value for key, value in given.items()}}
    told = _build_template(
        msgspec.convert({"metadata": metadata, "spec": {"template": {"spec": {"infrastructureRef": {}}}}}, Scalable),
        InfrastructureStatus(),
    )
    objects = [a_device_class("gpu", f'{OWN}.type == "gpu"'), template(), *pods(3)]
    assert added(planned(objects, groups=[GroupStatus("small", template=told)])) == {"small": 2}


def test_a_misspelt_kind_is_not_passed_over():
    with pytest.raises(InputError, match="did you mean DeviceClass"):
        state_of([GPU | {"kind": "Deviceclass"}])


@pytest.mark.parametrize(
    ("fields", "entries", "waits"),
    [
        pytest.param({"tolerations": [{"operator": "Exists", "effect": "None"}]}, 1, False, id="a-newer-effect"),
        pytest.param({"allocationMode": "Some"}, 1, True, id="a-newer-mode"),
        pytest.param({}, 300, True, id="hundreds-of-claims"),
    ],
)
def test_what_one_team_may_write_stops_no_removal(fields, entries, waits):
    claims = [{"name": f"gpu-{n}", "resourceClaimTemplateName": "one"} for n in range(entries)]
    objects = [GPU, template("one", a_device_request(**fields)), a_pod("train", resourceClaims=claims)]
    plan = planned([*objects, member("gpu"), a_slice("gpu"), member("idle")])
    assert "idle" in removed(plan)
    assert bool(plan.unplaced) == waits
