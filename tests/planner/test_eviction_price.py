"""What an eviction costs, which nodes new pods avoid, and what is bought with the coming hours in mind."""

from random import Random

import pytest
from msgspec.structs import replace

from poolctl.config.load import parse_config
from poolctl.cost.holds import hold_savings
from poolctl.cost.settling import Effort, settle
from poolctl.explain.nodes import NodeExplainer
from poolctl.model import keys
from poolctl.model.evictions import NEXT_TO_LEAVE_TAINT
from poolctl.model.groups import ControllerState, Pause, RecentEvictions
from poolctl.planner.planning import plan, recheck
from poolctl.planner.state.planning_state import PlanningState
from poolctl.testing import a_node, a_pod, a_taint
from tests.planner.plans import MINUTE, NOW, a_config, a_group, added, kept, member, planned, removed, state_of

BOTH = a_group("small"), a_group("large")
STAYS = {keys.UNREMOVABLE[0]: "true"}
MARK = a_taint(keys.NEXT_TO_LEAVE, effect="PreferNoSchedule")


def pods_on(node, count, cpu, **options):
    options.setdefault("owner", f"ReplicaSet/{node}")
    return [a_pod(f"{node}-{n}", cpu=cpu, memory="100Mi", node=node, **options) for n in range(count)]


def base(nodes=8, pods=14, **options):
    """Large nodes that stay, with pods of one core. By default there are 112 pods, and 16 cores are free."""
    options.setdefault("labels", STAYS)
    names = [f"base-{n}" for n in range(nodes)]
    return [each for name in names for each in (member(name, "large", **options), *pods_on(name, pods, 1))]


def a_small_node(name="n", count=12, cpu="250m", node=None, **options):
    return [member(name, **(node or {})), *pods_on(name, count, cpu, **options)]


def fate(objects, config=None, **fields):
    found = planned(objects, config or a_config(*BOTH), **fields)
    return {**removed(found), **kept(found)}["n"]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(a_small_node(), "EvictionPrice", id="many-small-pods"),
        pytest.param(a_small_node(count=3, cpu=1), "Underused", id="as-full-of-average-pods"),
        pytest.param(a_small_node(count=20, cpu="100m"), "Underused", id="half-empty"),
        pytest.param(a_small_node(count=3, cpu=1, priority=1_000_000), "EvictionPrice", id="high-priority"),
        pytest.param(a_small_node(priority=-7, annotations={keys.DELETION_COST: "-100"}), "Underused", id="low"),
        pytest.param(
            a_small_node(count=3, cpu=1, annotations={keys.DELETION_COST: "100000"}), "EvictionPrice", id="costly"
        ),
        pytest.param(a_small_node(count=3, cpu=1, annotations={keys.DELETION_COST: "x"}), "Underused", id="no-number"),
        pytest.param(a_small_node(priority=-100), "Empty", id="trough-pods"),
        pytest.param(a_small_node(node={"unschedulable": True}), "Underused", id="cordoned"),
        pytest.param(a_small_node(node={"labels": {keys.REMOVABLE[0]: "true"}}), "Removable", id="marked"),
    ],
)
def test_a_removal_must_pay_for_its_evictions(objects, expected):
    assert fate([*base(), *objects]) == expected


@pytest.mark.parametrize(
    ("nodes", "price", "expected"),
    [
        pytest.param(8, 0, "Underused", id="free"),
        pytest.param(8, 0.5, "Underused", id="half"),
        pytest.param(4, 1, "Underused", id="a-small-pool-pays-nothing"),
        pytest.param(4, 2, "EvictionPrice", id="unless-it-asks-to"),
    ],
)
def test_the_setting(nodes, price, expected):
    assert fate([*base(nodes), *a_small_node()], a_config(*BOTH, evictionPrice=price)) == expected


def test_a_priority_that_all_pods_have_marks_out_none():
    objects = [*base(), *a_small_node(count=3, cpu=1)]
    for each in objects:
        if each["kind"] == "Pod":
            each["spec"]["priority"] = 1_000_000
    assert fate(objects) == "Underused"


def test_the_price_is_not_blamed_where_there_is_no_room():
    assert fate([*base(pods=16), *a_small_node()]) == "NoRoom"


@pytest.mark.parametrize(
    ("cool_down", "ago", "expected"),
    [("10m", 50 * MINUTE, "EvictionPrice"), ("10s", 50, "EvictionPrice"), ("10s", 70, "Cooldown")],
)
def test_a_workload_that_was_just_moved_costs_more_for_some_cool_downs(cool_down, ago, expected):
    memory = ControllerState(recent_evictions=(RecentEvictions("ReplicaSet default/n", 2.0, NOW - ago, NOW + MINUTE),))
    objects = [*base(), *a_small_node(count=3, cpu=1)]
    assert fate(objects, a_config(*BOTH, scaleDownAfter=cool_down), memory=memory) == expected


@pytest.mark.parametrize(
    ("nodes", "dearer"),
    [
        pytest.param(8, {"count": 4, "cpu": "500m"}, id="more-pods-though-emptier"),
        pytest.param(2, {"count": 3, "cpu": 1, "priority": 100}, id="priority-in-a-small-pool"),
        pytest.param(2, {"count": 3, "cpu": 1, "annotations": {keys.DELETION_COST: "5"}}, id="deletion-cost"),
    ],
)
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_the_node_that_is_cheapest_to_drain_goes_first(nodes, dearer, names):
    objects = [*base(nodes), *a_small_node(names[0], 3, 1), *a_small_node(names[1], **dearer)]
    assert list(removed(planned(objects, a_config(*BOTH, maxConcurrentDrains=1)))) == [names[0]]


@pytest.mark.parametrize(("price", "expected"), [(1, "EvictionPrice"), (0, "Replaced")])
def test_a_replacement_that_only_sheds_idle_room_must_pay(price, expected):
    objects = [*base(pods=16), member("n", "large"), *pods_on("n", 16, "500m")]
    assert fate(objects, a_config(*BOTH, evictionPrice=price)) == expected


def test_full_nodes_still_give_way_to_a_lower_rate():
    objects = [*base(pods=16), member("n", "large"), *pods_on("n", 16, 1)]
    cheaper = a_group("cheaper", "large", pricePerHour=0.58)
    assert fate(objects, a_config(*BOTH, cheaper)) == "Replaced"


def test_a_drain_that_has_begun_is_not_given_up_for_its_price():
    draining = a_small_node(node={"taints": [a_taint(keys.SCALING_DOWN[0])]})
    assert recheck(state_of([*base(), *draining]), parse_config(a_config(*BOTH)), NOW, ["n"]) == {}


def test_explain_and_cost_say_what_the_price_keeps():
    state, config = state_of([*base(), *a_small_node()]), parse_config(a_config(*BOTH))
    (hold,) = NodeExplainer(state, config, NOW).holds("n")
    assert "removing it would save only 67% of the price of 12 evictions" in hold.message
    assert "evictionPrice" in hold.change
    savings = hold_savings(settle(state, config, NOW, Effort()), NOW, Effort())
    assert [(each.per_hour, each.nodes) for each in savings if each.reasons == ["EvictionPrice"]] == [(0.2, ["n"])]


@pytest.mark.parametrize("seed", range(12))
def test_a_node_that_is_half_empty_is_never_kept_for_the_default_price(seed):
    random, objects, light = Random(seed), [*base(), a_node("spare", cpu=512, memory="1Ti", pods=999)], set()
    for name in "abcdef":
        cpu = random.choice((50, 150, 250, 1000))
        count = random.randint(1, min(30, 4000 // cpu))
        objects += a_small_node(name, count, f"{cpu}m")
        light |= {name} if count * cpu <= 2000 else set()
    gone = [set(removed(planned(objects, a_config(*BOTH, evictionPrice=price)))) for price in (0, 1, 3)]
    assert set("abcdef") == gone[0] >= gone[1] >= gone[2] | light


def marked(objects, config=None, **fields):
    return planned(objects, config or a_config(*BOTH), **fields).notes.next_to_leave


FULL = base(pods=16, labels={})


def test_new_pods_are_kept_off_the_nodes_that_are_cheapest_to_drain():
    assert marked([*FULL, member("n", "large"), *pods_on("n", 4, 4)]) == {"n", "base-0"}


@pytest.mark.parametrize(
    ("objects", "config", "fields"),
    [
        pytest.param(base(4, 16, labels={}, taints=[MARK]), None, {}, id="small-pool"),
        pytest.param(base(pods=16, taints=[MARK]), None, {}, id="held"),
        pytest.param(FULL, a_config(*BOTH, evictionPrice=0), {}, id="free-evictions"),
        pytest.param(FULL, None, {"memory": ControllerState(pauses=(Pause(),))}, id="paused"),
        pytest.param(FULL, a_config(*BOTH, maxNodeAge="2h"), {}, id="rollout"),
    ],
)
def test_no_node_is_marked(objects, config, fields):
    assert marked(objects, config, **fields) == set()


def test_a_zones_only_node_is_not_marked():
    assert "n" not in marked([*FULL, member("n", "large", zone="b"), *pods_on("n", 4, 4)])


def test_marks_stay_as_they_are_while_the_pool_grows():
    waiting = a_pod("new", cpu=2, created=NOW - MINUTE)
    assert marked([*FULL, member("n", "large", taints=[MARK]), *pods_on("n", 25, "640m"), waiting]) == {"n"}


def marks_come_to_rest(seed):
    """Marks sway the rehearsal of drains, which decides who is unneeded, which decides the marks."""
    random, objects = Random(seed), []
    for number in range(random.randint(8, 12)):
        objects.append(member(f"n{number}", "large"))
        free = 16_000 - random.choice((0, 1000, 2000, 3000, 6000))
        for count in range(28):
            if (cpu := random.choice((250, 500, 500, 1000, 1000, 3000, 4000))) <= free:
                owner, free = f"ReplicaSet/app-{cpu}", free - cpu
                objects.append(a_pod(f"p{number}-{count}", cpu=f"{cpu}m", node=f"n{number}", owner=owner))
    state, marks = state_of(objects), set()
    config = parse_config(a_config(a_group("large"), scaleDownAfter="10m"))
    for _ in range(5):
        nodes = [replace(node, taints=(NEXT_TO_LEAVE_TAINT,) * (node.name in marks)) for node in state.nodes]
        before, marks = marks, plan(replace(state, nodes=nodes), config, NOW).notes.next_to_leave
        if marks == before:
            return True
    return False


@pytest.mark.parametrize("seed", range(8))
def test_marks_do_not_keep_changing_in_a_quiet_cluster(seed):
    assert marks_come_to_rest(seed)


def test_a_new_node_is_not_expected_to_have_the_mark():
    planning = PlanningState(state_of(base(pods=16, taints=[MARK])), parse_config(a_config(*BOTH)), NOW)
    assert planning.groups["large"].template.taints == ()


@pytest.mark.parametrize(
    ("nodes", "grew", "expected"),
    [
        pytest.param(8, 30, {"large": 1}, id="growing"),
        pytest.param(8, 600, {"small": 2}, id="steady"),
        pytest.param(8, 3, {"small": 2}, id="the-same-surge"),
        pytest.param(4, 30, {"small": 2}, id="small-pool"),
    ],
)
def test_a_large_pool_that_keeps_growing_buys_a_machine_with_room_for_more(nodes, grew, expected):
    waiting = [a_pod(f"new-{n}", cpu=3, memory="100Mi", created=NOW - MINUTE) for n in range(2)]
    objects = [*base(nodes, 16, created=NOW - grew * MINUTE), *waiting]
    assert added(planned(objects, a_config(*BOTH, scaleDownAfter="10m"))) == expected


@pytest.mark.parametrize(("refused", "expected"), [(True, {"large": 1}), (False, {"small": 1})])
def test_young_pods_buy_nothing_but_those_that_were_turned_down_count_as_growth(refused, expected):
    young = [a_pod(f"young-{n}", cpu=1, memory="100Mi", created=NOW - 1) for n in range(120)]
    state = state_of([a_pod("old", cpu=3, memory="100Mi", created=NOW - MINUTE), *young])
    state = replace(state, pods=[replace(pod, unschedulable=refused) for pod in state.pods])
    assert added(plan(state, parse_config(a_config(*BOTH)), NOW)) == expected
