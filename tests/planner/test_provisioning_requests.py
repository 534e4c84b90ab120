"""What a ProvisioningRequest buys and keeps, and the conditions that it should get."""

import pytest

from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.snapshot import snapshot_document
from poolctl.model import keys
from poolctl.model.gangs import ATOMIC_SCALE_UP, CHECK_CAPACITY
from poolctl.model.groups import GroupStatus
from poolctl.testing import a_pod
from poolctl.testing.devices import a_device_claim, a_device_class, a_slice
from tests.planner.plans import (
    MINUTE,
    NOW,
    a_config,
    a_group,
    a_reservation,
    added,
    kept,
    member,
    planned,
    removed,
    unplaced,
)
from tests.support.gangs import REQUESTS, VOLCANO, a_gang, a_pod_group, a_pod_template, a_request, members

WORKER = a_pod_template()
TWO_NODES = [member("m"), member("n")]
NOT_FOUND, FOUND = "Provisioned=False CapacityIsNotFound", "Provisioned=True CapacityIsFound"
COMING = "Provisioned=False CapacityIsProvisioning"


def answer(plan, name="train"):
    """Besides Accepted."""
    note = plan.notes.gangs.get(f"autoscaling.x-k8s.io/default/{name}")
    conditions = (each for each in note.conditions if each.type != "Accepted") if note else ()
    return ", ".join(f"{each.type}={each.status} {each.reason}" for each in conditions)


def provisioned(count, minutes_ago, class_name=ATOMIC_SCALE_UP, also=()):
    return a_request("train", count, class_name, since=NOW - minutes_ago * MINUTE, holds=["Provisioned", *also])


@pytest.mark.parametrize(
    ("request_", "nodes", "expected"),
    [
        pytest.param(a_request("train", 2), 0, FOUND, id="atomic-has-room"),
        pytest.param(a_request("train", 4), 2, COMING, id="atomic-buys-the-rest"),
        pytest.param(a_request("train", 5), 0, NOT_FOUND, id="atomic-cannot-be-whole"),
        pytest.param(a_request("train", 2, CHECK_CAPACITY), 0, FOUND, id="check-has-room"),
        pytest.param(a_request("train", 3, CHECK_CAPACITY), 0, NOT_FOUND, id="check-buys-nothing"),
        pytest.param(
            a_request("train", 3, CHECK_CAPACITY, noRetry="true"), 0, "Failed=True CapacityIsNotFound", id="no-retry"
        ),
        pytest.param(a_request("train", 2, CHECK_CAPACITY, processorInstance="x"), 0, "", id="for-another-instance"),
        pytest.param(a_request("train", 4, "queued-provisioning.gke.io"), 0, "", id="another-class"),
        pytest.param(a_request("train", 4, since=NOW, holds=["Failed"]), 0, "", id="failed-already"),
        pytest.param(a_request("train", 4, created=NOW - 8 * 86400), 0, "Failed=True Expired", id="a-week-old"),
        pytest.param(a_request("train", {"late": 1}, created=NOW - 5), 0, NOT_FOUND, id="its-template-may-yet-come"),
        pytest.param(
            a_request("train", {"lost": 1}, created=NOW - 300), 0, "Failed=True FailedToCreatePods", id="no-template"
        ),
        pytest.param(a_request("train", 0), 0, "Failed=True FailedToCreatePods", id="no-pods"),
        pytest.param(a_request("train", 2**31 - 1), 0, "Failed=True FailedToCreatePods", id="vast"),
    ],
)
def test_the_answer(request_, nodes, expected):
    plan = planned([WORKER, request_, *TWO_NODES], a_config(a_group("small", maxSize=4)))
    assert (len(plan.new_nodes), answer(plan), plan.placements, plan.unplaced) == (nodes, expected, [], [])
    assert len(plan.remove_nodes) == (0 if expected in (FOUND, COMING) else 2)


def test_every_pod_set_must_fit():
    request, config = a_request("train", {"worker": 2, "head": 1}), a_config(a_group("small"), a_group("large"))
    assert added(planned([WORKER, a_pod_template("head", cpu=15), request], config)) == {"small": 2, "large": 1}
    assert added(planned([WORKER, a_pod_template("head", cpu=17), request], config)) == {}


@pytest.mark.parametrize("class_name", [ATOMIC_SCALE_UP, CHECK_CAPACITY])
@pytest.mark.parametrize("booting", [[], [member("n", ready=False, created=NOW - 5)]], ids=["ordered", "booting"])
def test_a_node_that_is_not_ready_provisions_nothing(class_name, booting):
    plan = planned([WORKER, a_request("train", 2, class_name), member("m"), *booting], groups=[GroupStatus("small", 2)])
    assert (added(plan), answer(plan)) == ({}, COMING if class_name == ATOMIC_SCALE_UP else NOT_FOUND)


@pytest.mark.parametrize("class_name", [ATOMIC_SCALE_UP, CHECK_CAPACITY])
def test_room_is_promised_only_once(class_name):
    first, second = (a_request(name, 2, class_name, created=NOW - age) for name, age in (("train", 9), ("next", 5)))
    for earlier in (first, provisioned(2, 1, class_name)):
        assert "=True" not in answer(planned([WORKER, earlier, second, *TWO_NODES]), "next")


def test_a_check_does_not_count_a_teams_reservation():
    config = a_config(reservations=[a_reservation(count=1, cpu=3)])
    plan = planned([WORKER, a_request("train", 2, CHECK_CAPACITY), *TWO_NODES], config)
    assert (added(plan), answer(plan)) == ({}, NOT_FOUND)


def test_a_booking_keeps_its_nodes_for_ten_minutes():
    plan = planned([WORKER, provisioned(2, 9), *TWO_NODES, a_pod("web", cpu=3)])
    assert (kept(plan), added(plan), answer(plan)) == ({"m": "GangRoom", "n": "GangRoom"}, {"small": 1}, "")
    assert plan.notes.valid_until == NOW + MINUTE
    plan = planned([WORKER, provisioned(2, 10), *TWO_NODES])
    assert (len(removed(plan)), answer(plan)) == (2, "BookingExpired=True CapacityReservationTimeExpired")


def test_its_pods_use_up_the_booking():
    on_m, on_n = (members("train", 1, REQUESTS, name, node=name) for name in "mn")
    plan = planned([WORKER, provisioned(2, 1), *TWO_NODES, member("o"), *on_m, *members("train", 1, REQUESTS)])
    assert (added(plan), len(removed(plan)), len(plan.placements), answer(plan)) == ({}, 1, 1, "")
    plan = planned([WORKER, provisioned(2, 1), *TWO_NODES, *on_m, *on_n])
    assert answer(plan) == "BookingExpired=True CapacityBookingConsumed"
    assert kept(plan) == {"m": "GangMember", "n": "GangMember"}


@pytest.mark.parametrize(
    ("request_", "nodes"),
    [
        pytest.param(a_request("train", 2), 2, id="only-what-the-request-asks-for"),
        pytest.param(provisioned(3, 1), 0, id="booked"),
        pytest.param(a_request("train", 3, CHECK_CAPACITY), 0, id="check"),
        pytest.param(provisioned(3, 20, CHECK_CAPACITY, ["BookingExpired"]), 0, id="check-is-over"),
        pytest.param(a_request("train", 3, "queued-provisioning.gke.io"), 0, id="another-class"),
        pytest.param(a_request("train", 3, since=NOW, holds=["Failed"]), 0, id="failed"),
        pytest.param(a_request("other", 3, since=NOW, holds=["Failed"]), 0, id="missing"),
        pytest.param(provisioned(2, 20, also=["BookingExpired"]), 2, id="a-job-that-has-lost-its-nodes"),
    ],
)
def test_pods_that_consume_a_request_buy_nothing_of_their_own(request_, nodes):
    plan = planned([WORKER, request_, *members("train", 3, REQUESTS)])
    assert (len(plan.new_nodes), len(plan.unplaced)) == (nodes, 3 - nodes)
    assert set(unplaced(plan).values()) <= {"ConsumesRequest", "GangDoesNotFit"}


def test_an_unreadable_request_or_template_harms_no_other():
    broken = [a_request("odd", "many"), a_request("big", {"bad": 1}), a_pod_template("bad", cpu="lots")]
    plan = planned([WORKER, a_request("train", 1), *broken])
    assert (added(plan), answer(plan, "big")) == ({"small": 1}, "Failed=True FailedToCreatePods")
    assert any("default/odd" in each and "podSets[0].count" in each for each in plan.warnings)


def test_a_snapshot_keeps_them():
    objects = [WORKER, provisioned(2, 1), *a_gang("a", 2), *a_gang("b", 2, VOLCANO)]
    document = snapshot_document(cluster_from_objects(objects), NOW)
    assert planned([document]).model_dump() == planned(objects).model_dump()


def test_nothing_is_bought_for_trough_pods_whose_nodes_would_be_removed_under_them():
    plan = planned([a_pod_template(priority=-100, priorityClassName="best-effort-evictable"), a_request("train", 2)])
    assert (added(plan), answer(plan), plan.gangs[0].reason) == ({}, NOT_FOUND, "Trough")


def test_a_pod_group_holds_its_nodes_after_its_request_is_deleted():
    pods = [each for name in "mn" for each in members("train", 1, name=name, node=name, cpu=1)]
    for each in pods:
        each["metadata"]["annotations"] = {keys.CONSUMES_REQUEST[0]: "gone"}
    other = a_request("other", 1, since=NOW, holds=["Failed"])
    plan = planned([*TWO_NODES, *pods, a_pod_group("train", 2), other])
    assert kept(plan) == {"m": "GangMember", "n": "GangMember"}


@pytest.mark.parametrize(("cpu", "expected"), [(1, FOUND), (3, NOT_FOUND)])
def test_pods_that_are_to_share_a_claim_need_one_device_and_one_node(cpu, expected):
    worker = a_pod_template(cpu=cpu, resourceClaims=[{"name": "gpu", "resourceClaimName": "shared"}])
    devices = [a_device_class(), a_device_claim("shared"), a_slice("m")]
    plan = planned([member("m"), *devices, worker, a_request("train", 3)])
    assert (added(plan), answer(plan)) == ({}, expected)
