"""PodGroups get all of their nodes or none."""

from collections import Counter
from random import Random

import pytest

from poolctl.config.load import parse_config
from poolctl.explain.nodes import NodeExplainer
from poolctl.explain.pods import explain_pod
from poolctl.model import keys
from poolctl.model.groups import GroupStatus
from poolctl.status.survey import Survey
from poolctl.testing import a_pod, a_term
from tests.planner.plans import (
    LONG_AGO,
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
    state_of,
    unplaced,
)
from tests.support.gangs import COSCHEDULING, VOLCANO, a_gang, a_pod_group, members

either_scheduler = pytest.mark.parametrize("api", [COSCHEDULING, VOLCANO])
UNSCHEDULABLE = {
    "phase": "Pending",
    "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}],
}


def at_most(nodes, **options):
    return a_config(a_group("small", maxSize=nodes), **options)


def reasons(plan):
    return Counter(unplaced(plan).values())


def states(plan):
    return {each.name.partition("/")[2]: each.reason or each.state for each in plan.gangs}


@either_scheduler
@pytest.mark.parametrize(
    ("config", "nodes", "cause"),
    [
        pytest.param(at_most(4), 4, "", id="just-fits"),
        pytest.param(at_most(3), 0, "maxSize of 3", id="group-max-size"),
        pytest.param(a_config(maxSize=3), 0, "pool main is at its maxSize", id="pool-max-size"),
        pytest.param(a_config(settings={"limits": {"costPerHour": 0.7}}), 0, "costPerHour", id="cost-limit"),
        pytest.param(
            a_config(a_group("a", "small", maxSize=2), a_group("b", "small", maxSize=2)), 4, "", id="two-groups"
        ),
    ],
)
def test_all_or_none(api, config, nodes, cause):
    plan = planned(a_gang("train", 4, api), config)
    assert [each.reason for each in plan.new_nodes] == ["Gang"] * nodes
    assert reasons(plan) == ({} if nodes else {"GangDoesNotFit": 4})
    assert cause in plan.gangs[0].message


@either_scheduler
def test_members_that_run_or_have_succeeded_count(api):
    done = members("train", 1, api, "done", node="n", phase="Succeeded")
    objects = [a_pod_group("train", 4, api), member("n"), *members("train", 1, api, "old", node="n"), *done]
    objects += members("train", 2, api)
    assert added(planned(objects, at_most(3))) == {"small": 2}
    assert added(planned(objects, at_most(2))) == {}


@pytest.mark.parametrize(("most", "nodes"), [(1, 0), (2, 2), (3, 3), (9, 5)])
def test_members_beyond_the_minimum_get_what_there_is(most, nodes):
    plan = planned([a_pod_group("train", 2), *members("train", 5)], at_most(most))
    assert (len(plan.new_nodes), len(plan.placements)) == (nodes, nodes)


def test_one_gangs_minimum_comes_before_anothers_extra_members():
    elastic = [a_pod_group("elastic", 2, created=LONG_AGO), *members("elastic", 5)]
    assert states(planned([*elastic, *a_gang("late", 2, created=NOW)], at_most(4))) == {
        "elastic": "Provisioning",
        "late": "Provisioning",
    }


def test_any_members_make_up_the_minimum():
    plan = planned([a_pod_group("train", 2), *members("train", 1, name="huge", cpu=99), *members("train", 2)])
    assert (added(plan), unplaced(plan)) == ({"small": 2}, {"huge-0": "InsufficientResource"})


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        pytest.param([], {"GangIncomplete": 2}, id="not-created"),
        pytest.param(members("train", 1, name="x", cpu=99), {"GangDoesNotFit": 3}, id="too-large"),
        pytest.param(
            members("train", 1, name="x", schedulingGates=[{"name": "queue"}]),
            {"GangDoesNotFit": 2, "SchedulingGated": 1},
            id="gated",
        ),
    ],
)
def test_one_member_that_cannot_run_stops_all(last, expected):
    plan = planned([a_pod_group("train", 3), *members("train", 2), *last])
    assert (added(plan), reasons(plan)) == ({}, expected)


@pytest.mark.parametrize(("priority", "winner"), [(0, "old"), (10, "new")])
def test_of_two_gangs_with_room_for_one_only_one_is_served(priority, winner):
    objects = [*a_gang("old", 3, created=LONG_AGO), *a_gang("new", 3, created=NOW, priority=priority)]
    plan = planned(objects, at_most(5))
    assert (added(plan), set(placed(plan))) == ({"small": 3}, {f"{winner}-{n}" for n in range(3)})


def test_a_gang_that_cannot_be_whole_holds_nothing_up():
    objects = [*a_gang("huge", 9, created=LONG_AGO, priority=10), *a_gang("tiny", 2), a_pod("web", cpu=3), member("n")]
    plan = planned(objects, at_most(3))
    assert (added(plan), set(placed(plan))) == ({"small": 2}, {"tiny-0", "tiny-1", "web"})
    assert removed(planned([*a_gang("huge", 9), member("n")], at_most(3))) == {"n": "Empty"}


@pytest.mark.parametrize(("priority", "served"), [(0, {"web"}), (10, {"train-0", "train-1"})])
def test_a_single_pod_goes_first_unless_the_gang_outranks_it(priority, served):
    assert set(placed(planned([*a_gang("train", 2, priority=priority), a_pod("web", cpu=3)], at_most(2)))) == served


def test_volcano_need_mark_only_one_member():
    objects = a_gang("train", 3, VOLCANO, schedulerName="volcano")
    for each in objects[1:]:
        each["status"] = {"phase": "Pending"}
    assert reasons(planned(objects)) == {"OtherScheduler": 3}
    objects[-1]["status"] = UNSCHEDULABLE
    assert added(planned(objects)) == {"small": 3}


@pytest.mark.parametrize(
    ("others", "scheduler", "nodes"),
    [
        pytest.param([], "coscheduler", 2, id="no-PodGroup-can-be-seen"),
        pytest.param([a_pod_group("other", 2)], "coscheduler", 0, id="its-scheduler-refuses"),
        pytest.param([a_pod_group("other", 2)], "default-scheduler", 2, id="the-default-may-not"),
    ],
)
def test_a_missing_pod_group(others, scheduler, nodes):
    pods = [each | {"status": UNSCHEDULABLE} for each in members("train", 2, schedulerName=scheduler)]
    plan = planned([*others, *pods])
    assert (len(plan.new_nodes), reasons(plan)) == (nodes, {} if nodes else {"PodGroupMissing": 2})
    assert ("Waiting pods name PodGroup default/train, which does not exist." in plan.warnings) == bool(others)
    assert any("chart's podGroups" in each for each in plan.warnings) != bool(others)


@pytest.mark.parametrize(("api", "nodes"), [(COSCHEDULING, 1), (VOLCANO, 2)])
def test_only_a_scheduler_that_preempts_gets_the_room_of_trough_pods(api, nodes):
    trough = a_pod("spare", cpu=3, node="n", priority=-100, priorityClassName="best-effort-evictable")
    objects = [*a_gang("train", 2, api), member("n"), trough]
    assert added(planned(objects)) == {"small": nodes}
    state = state_of(objects)
    assert explain_pod(state, parse_config(a_config()), NOW, state.pods[0]).outcome == "Placed"


def test_a_gang_that_keeps_together_takes_a_zone_that_holds_it_and_stays_there():
    config = a_config(a_group("small", maxSize=2), a_group("b", "small", zone="b", maxSize=3))
    gang = a_gang("train", 3, labels={"app": "train"}, near=[a_term({"app": "train"}, keys.ZONE)])
    plan = planned([*gang, member("n")], config)
    assert (added(plan), removed(plan)) == ({"b": 3}, {"n": "Empty"})
    config["pools"][0]["nodeGroups"][0]["maxSize"] = 9
    assert added(planned([*gang, member("n")], config, groups=[GroupStatus("b", 3)])) == {}


def test_a_large_gang_is_not_bought_in_steps():
    pods = [pod for cpu in (1, 2, 3) for pod in members("train", 40, name=f"size{cpu}", cpu=cpu)]
    plan = planned([a_pod_group("train", 120), *pods, *(a_pod(f"web-{n}", cpu=1 + n % 3) for n in range(90))])
    for_gang = {node for pod, node in placed(plan).items() if pod.startswith("size")}
    assert for_gang.isdisjoint(each.name for each in plan.new_nodes if each.deferred)
    assert plan.unplaced == []


def test_a_gang_draws_on_its_reservation():
    gang = a_gang("train", 2, cpu=2, memory="1Gi", labels={keys.CAPACITY_GROUP[0]: "team"})
    assert added(planned(gang, a_config(reservations=[a_reservation(count=2, cpu=2)]))) == {"small": 1}


def without_pods(name="train", size=4, phase="Pending", **spec):
    resources = {"cpu": "12", "memory": "4Gi", "pods": "4", "count/pods": "4", "requests.cpu": "12"}
    return a_pod_group(name, size, VOLCANO, phase=phase, **{"minResources": resources, **spec})


@pytest.mark.parametrize(
    ("groups", "most", "nodes"),
    [
        pytest.param([without_pods()], 9, 4, id="pending"),
        pytest.param([without_pods()], 3, 0, id="cannot-be-whole"),
        pytest.param([without_pods(phase="Completed")], 9, 0, id="completed"),
        pytest.param([without_pods("podgroup-1234")], 9, 0, id="left-by-a-deployment"),
        pytest.param([without_pods(minResources={"cpu": "lots"})], 9, 0, id="unreadable"),
        pytest.param([without_pods(), without_pods("next")], 9, 4, id="one-of-a-queue-at-a-time"),
        pytest.param([without_pods(), without_pods("next", queue="other")], 9, 8, id="two-queues"),
    ],
)
def test_a_volcano_group_with_no_pods_asks_for_its_min_resources(groups, most, nodes):
    plan = planned(groups, at_most(most))
    assert (len(plan.new_nodes), plan.placements, plan.unplaced) == (nodes, [], [])


def test_min_resources_with_devices_reach_tainted_nodes_and_are_not_rounded_up():
    config = a_config(a_group("small"), a_group("gpu", taints=[{"key": "gpu", "effect": "NoSchedule"}]))
    allocatable = {"cpu": 4, "memory": "16Gi", "nvidia.com/gpu": 1}
    config["machineTypes"].append({"name": "gpu", "allocatable": allocatable, "pricePerHour": 2})
    assert added(planned([without_pods(size=3, minResources={"cpu": 3, "nvidia.com/gpu": 2})], config)) == {"gpu": 2}


@either_scheduler
@pytest.mark.parametrize(
    ("size", "pod", "node", "leaves"),
    [
        pytest.param(2, {}, {}, False, id="held"),
        pytest.param(1, {}, {}, True, id="a-group-of-one-is-no-gang"),
        pytest.param(2, {"annotations": {keys.SAFE_TO_EVICT: "true"}}, {}, False, id="safe-to-evict"),
        pytest.param(2, {}, {"labels": {keys.REMOVABLE[0]: "true"}}, True, id="marked-by-an-operator"),
    ],
)
def test_a_running_member_is_not_evicted_to_save_money(api, size, pod, node, leaves):
    pods = [each for name in "mn" for each in members("train", 1, api, name, node=name, cpu=1, **pod)]
    plan = planned([a_pod_group("train", size, api), member("m", **node), member("n"), *pods])
    assert len(plan.remove_nodes) == leaves
    assert leaves or kept(plan) == {"m": "GangMember", "n": "GangMember"}


def test_a_running_gang_is_not_moved_to_a_cheaper_node():
    config = a_config(a_group("small"), a_group("large"), scaleDown="replace")
    objects = [member("n", "large"), *members("train", 2, node="n", cpu=1)]
    assert removed(planned(objects, config)) == {"n": "Replaced"}
    assert kept(planned([*objects, a_pod_group("train", 2)], config)) == {"n": "GangMember"}


def test_no_pod_is_moved_into_the_room_of_a_gang_that_awaits_its_last_node():
    objects = [*a_gang("train", 2, cpu=3.5), member("idle"), member("busy"), a_pod("web", cpu=0.6, node="busy")]
    assert kept(planned(objects)) == {"idle": "GangRoom", "busy": "GangRoom"}


def test_explain_and_status_say_what_a_gang_waits_for():
    state, config = state_of(a_gang("train", 4)), parse_config(at_most(3))
    explained = explain_pod(state, config, NOW, state.pods[0])
    assert (explained.reason, bool(explained.changes)) == ("GangDoesNotFit", True)
    assert "needs room for 4 pods at once, and could get it for 3" in explained.message
    assert [each.message for each in Survey(state, config, NOW).status().gangs] == [explained.message]
    assert "gang" in NodeExplainer(state, parse_config(at_most(4)), NOW).explain("new-small-1").message


@pytest.mark.parametrize("seed", range(25))
def test_no_gang_is_placed_in_part_and_no_node_is_bought_idle(seed):
    random, sizes, objects = Random(seed), {}, []
    for name in "abcd":
        sizes[name], api = random.randint(2, 6), random.choice((COSCHEDULING, VOLCANO))
        apart = [a_term({"app": name}, keys.HOSTNAME)] * (random.random() < 0.3)
        options = {"cpu": random.choice((1, 3, 7)), "priority": random.choice((0, 0, 5)), "apart": apart}
        count = sizes[name] + random.choice((-1, 0, 0, 0, 2))
        objects += [a_pod_group(name, sizes[name], api), *members(name, count, api, labels={"app": name}, **options)]
    objects += [a_pod(f"web-{n}", cpu=random.choice((1, 2))) for n in range(random.randint(0, 4))]
    objects += [member(f"n{n}") for n in range(random.randint(0, 2))]
    config = a_config(a_group("small", maxSize=random.randint(2, 6)), a_group("lean", maxSize=random.randint(1, 5)))
    plan = planned(objects, config)
    counts = Counter(pod.partition("-")[0] for pod in placed(plan))
    assert [name for name, size in sizes.items() if 0 < counts[name] < size] == []
    assert {each.name for each in plan.new_nodes} <= set(placed(plan).values())
    assert planned(objects[::-1], config).model_dump() == plan.model_dump()
