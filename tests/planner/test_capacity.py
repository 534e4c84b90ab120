"""Reservations, headroom, trough pods and schedules."""

import pytest

from poolctl.model import keys
from poolctl.model.times import parse_time
from poolctl.testing import a_budget, a_pod, a_taint, queued_pods, with_capacity_group
from tests.planner.plans import (
    NOW,
    a_config,
    a_group,
    a_reservation,
    added,
    kept,
    member,
    placed,
    planned,
    removed,
    unplaced,
)

RESERVED = a_config(reservations=[a_reservation(count=2, cpu=2)])
TROUGH = {"priorityClassName": "best-effort-evictable", "priority": -100}


def members(count, group="team", **options):
    pods = queued_pods(count, group, **{"cpu": 2, "memory": "1Gi", **options})
    return [with_capacity_group(pod, group) for pod in pods]


def headroom(least, most, cpu=2):
    return {"resources": {"cpu": cpu}, "min": least, "max": most}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([], 1, id="bought-unprompted"),
        pytest.param([member("n")], 0, id="met"),
        pytest.param([member("n"), *members(2)], 0, id="members-use-it"),
        pytest.param([member("n"), *members(2, created=NOW)], 0, id="young-members-too"),
        pytest.param([member("n"), *members(3)], 1, id="then-elastic-room"),
        pytest.param([member("n"), a_pod(cpu=1)], 1, id="an-outsider-waits"),
        pytest.param([member("n"), a_pod(cpu=1, node="n")], 1, id="an-outsider-took-it"),
        pytest.param([member("n"), a_pod(cpu=4, node="n", **TROUGH)], 0, id="a-trough-pod-only-borrows"),
        pytest.param([member("n", unschedulable=True), a_pod(node="n", owner=None)], 1, id="cordoned-room-is-none"),
        pytest.param(
            [*(each for n in "abcd" for each in (member(n), a_pod(n, cpu=3, node=n)))], 1, id="crumbs-are-no-slots"
        ),
    ],
)
def test_an_unused_reservation_is_whole_free_slots(objects, expected):
    plan = planned(objects, RESERVED)
    assert (len(plan.new_nodes), unplaced(plan), removed(plan)) == (expected, {}, {})


def test_members_draw_on_their_own_then_the_buffer_then_elastic_room():
    config = a_config(a_group("large"), reservations=[a_reservation(count=1), a_reservation("spare", 1, buffer=True)])
    spare, team = planned([member("n", "large"), *members(4, node="n")], config).capacity_groups
    cpu = [each["cpu"] for each in (team.used, team.in_buffer, team.in_elastic, team.overflow, spare.used)]
    assert (cpu, team.idle_slots, spare.idle_slots) == (["2", "2", "4", "6", "2"], 0, 0)


def test_only_the_listed_namespaces_draw_on_it():
    config = a_config(reservations=[a_reservation(namespaces=["shop"])])
    assert added(planned([member("n"), *members(1, namespace="shop")], config)) == {}
    intruded = planned([member("n"), *members(1)], config)
    assert added(intruded) == {"small": 1}
    assert "does not list that namespace" in intruded.warnings[0]


def test_slots_honour_selectors_and_tolerations():
    groups = a_group("small"), a_group("large", labels={"disk": "ssd"}, taints=[a_taint("fast")])
    picky = a_reservation(nodeSelector={"disk": "ssd"})
    tolerant = {**picky, "tolerations": [{"key": "fast", "operator": "Exists"}]}
    assert added(planned([member("n")], a_config(*groups, reservations=[tolerant]))) == {"large": 1}
    unmet = planned([], a_config(*groups, reservations=[picky]))
    assert (added(unmet), unmet.capacity_groups[0].missing_slots) == ({}, 2)


def test_a_balanced_reservation_has_slots_in_every_zone():
    groups = [a_group(zone, "small", zone) for zone in "ab"]
    assert added(planned([], a_config(*groups, reservations=[a_reservation(zoneBalance=True)]))) == {"a": 1, "b": 1}


def test_a_reservation_that_cannot_be_met_is_reported():
    plan = planned([], a_config(maxSize=1, reservations=[a_reservation(count=3)]))
    (found,) = plan.capacity_groups
    assert (found.idle_slots, found.missing_slots, found.idle_cost_per_hour) == (2, 1, 0.2)
    assert plan.warnings == ["The reservation team cannot be met: pool main is at its maxSize of 1"]


def test_it_keeps_the_node_that_holds_it():
    plan = planned([member("a"), member("b")], RESERVED)
    assert (list(removed(plan).values()), list(kept(plan).values())) == (["Empty"], ["Reservation"])


def test_headroom_comes_on_top_of_reservations():
    config = a_config(reservations=[a_reservation()], headroom=headroom(2, 2))
    assert added(planned([], config)) == {"small": 2}


@pytest.mark.parametrize(("nodes", "after"), [(0, 1), (1, 1), (2, 2), (3, 3), (5, 3)])
def test_headroom_grows_to_min_and_shrinks_to_max(nodes, after):
    plan = planned([member(f"n{n}") for n in range(nodes)], a_config(headroom=headroom(2, 6)))
    assert plan.node_groups[0].target == after


def test_a_trough_pod_borrows_idle_room_and_buys_none():
    plan = planned([member("n"), *queued_pods(3, cpu=2, **TROUGH)], RESERVED)
    assert (added(plan), len(placed(plan)), list(unplaced(plan).values())) == ({}, 2, ["Trough"])
    assert plan.capacity_groups[0].borrowed["cpu"] == "4"


def test_its_room_is_free_to_a_pod_that_may_preempt_it():
    plan = planned([member("n"), *queued_pods(4, "batch", cpu=1, node="n", **TROUGH), a_pod(cpu=2)])
    assert (added(plan), placed(plan), len(plan.displaced)) == ({}, {"pod": "n"}, 2)


def test_but_not_to_one_that_may_not():
    objects = [member("n"), a_pod("batch", cpu=4, node="n", **TROUGH), a_pod(cpu=2, preemptionPolicy="Never")]
    assert added(planned(objects)) == {"small": 1}


def test_no_other_preemption_is_assumed():
    assert added(planned([member("n"), a_pod("low", cpu=4, node="n"), a_pod(cpu=2, priority=1000)])) == {"small": 1}


@pytest.mark.parametrize(
    ("options", "more", "stays"),
    [
        ({}, [], {}),
        ({"owner": None}, [], {}),
        ({"annotations": {keys.SAFE_TO_EVICT: "false"}}, [], {"n": "PodOptedOut"}),
        ({"labels": {"app": "x"}}, [a_budget("x", {"app": "x"}, allowed=0)], {"n": "DisruptionBudget"}),
    ],
)
def test_a_trough_pod_holds_no_node_unless_a_budget_or_key_says_so(options, more, stays):
    plan = planned([member("n"), a_pod(cpu=1, node="n", **TROUGH, **options), *more])
    assert (kept(plan), plan.displaced) == (stays, [] if stays else ["default/pod"])


@pytest.mark.parametrize(
    ("now", "size"),
    [
        ("2026-03-27T06:59:59Z", 0),
        ("2026-03-27T07:00:00Z", 2),  # 08:00 in winter
        ("2026-03-27T17:00:00Z", 0),
        ("2026-03-28T09:00:00Z", 0),  # Saturday
        ("2026-03-30T06:00:00Z", 2),  # 08:00 in summer
    ],
)
def test_a_schedule_replaces_the_pools_values_while_it_is_open(now, size):
    schedule = {"start": "0 8 * * 1-5", "duration": "10h", "timeZone": "Europe/Berlin", "minSize": 2}
    assert len(planned([], a_config(schedules=[schedule]), parse_time(now)).new_nodes) == size
