import pytest

from poolctl.config.load import parse_config
from poolctl.model import keys
from poolctl.model.groups import Backoff, ControllerState, GroupStatus, Machine, Pause
from poolctl.model.times import format_time
from poolctl.planner.planning import recheck
from poolctl.testing import a_budget, a_claim, a_node, a_pod, a_taint, a_term, a_volume, queued_pods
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
)

SPARE = a_node("spare", cpu=64, memory="256Gi")  # outside every group: room, and never touched
WEB = {"app": "web"}
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
BOTH = a_group("small"), a_group("large")
LEAVING = [a_taint(keys.SCALING_DOWN[0])]


def fate(plan, name="n"):
    return {**removed(plan), **kept(plan)}[name]


@pytest.mark.parametrize(
    ("options", "more", "expected"),
    [
        ({}, [], "Underused"),
        ({"owner": "DaemonSet/agent"}, [], "Empty"),
        ({"owner": None, "annotations": {keys.MIRROR: "x"}}, [], "Empty"),
        ({"owner": None, "phase": "Succeeded"}, [], "Empty"),
        ({"owner": None}, [], "BarePod"),
        ({"owner": None, "annotations": {keys.SAFE_TO_EVICT: "true"}}, [], "Underused"),
        ({"annotations": {keys.SAFE_TO_EVICT: "false"}}, [], "PodOptedOut"),
        ({"annotations": {keys.DO_NOT_DISRUPT: "true"}}, [], "PodOptedOut"),
        ({"annotations": {keys.DO_NOT_DISRUPT: "1h"}, "created": NOW - MINUTE}, [], "PodOptedOut"),
        ({"annotations": {keys.DO_NOT_DISRUPT: "1h"}, "created": LONG_AGO}, [], "Underused"),
        (SCRATCH, [], "LocalStorage"),
        ({**SCRATCH, "annotations": {keys.SAFE_TO_EVICT_LOCAL_VOLUMES: "other, scratch"}}, [], "Underused"),
        ({"claims": ["c"]}, [a_claim("c", volume="v"), a_volume("v", node="n", claim="default/c")], "LocalStorage"),
        ({"namespace": "kube-system"}, [], "SystemPod"),
        ({"namespace": "kube-system"}, [a_budget("b", WEB, allowed=1, namespace="kube-system")], "Underused"),
        ({}, [a_budget("b", WEB, allowed=0)], "DisruptionBudget"),
        ({}, [a_budget("b", WEB, allowed=0, namespace="other")], "Underused"),
        ({"phase": "Pending"}, [a_budget("b", WEB, allowed=0)], "Underused"),
        ({}, [a_budget("b", WEB, allowed=5), a_budget("c", WEB, allowed=5)], "DisruptionBudget"),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}, [], "NotModelled"),
        ({"nodeSelector": {keys.ZONE: "a"}}, [], "NoRoom"),
        ({"apart": [a_term(WEB)]}, [a_pod("twin", labels=WEB, node="spare")], "NoRoom"),
    ],
)
def test_what_a_pod_means_for_its_node(options, more, expected):
    assert fate(planned([member("n"), SPARE, a_pod(cpu=1, node="n", labels=WEB, **options), *more])) == expected


@pytest.mark.parametrize(
    ("node", "config", "state", "expected"),
    [
        ({}, {}, {}, "Empty"),
        ({"annotations": {keys.SCALE_DOWN_DISABLED: "true"}}, {}, {}, "NodeOptedOut"),
        ({"annotations": {keys.DO_NOT_DISRUPT: "true"}}, {}, {}, "NodeOptedOut"),
        ({"labels": {keys.UNREMOVABLE[1]: ""}}, {}, {}, "NodeOptedOut"),
        ({"taints": LEAVING}, {}, {}, "Leaving"),
        ({"created": NOW, "ready": False}, {}, {}, "Booting"),
        ({}, {"scaleDown": "never"}, {}, "ScaleDownOff"),
        ({}, {"autoScalingEnabled": False}, {}, "ScalingDisabled"),
        ({}, {"minSize": 1}, {}, "MinSize"),
        ({}, {"scaleDownAfter": "10m"}, {}, "Cooldown"),
        ({"annotations": {keys.UNNEEDED_SINCE: format_time(NOW - 600)}}, {"scaleDownAfter": "10m"}, {}, "Empty"),
        ({"labels": {keys.REMOVABLE[0]: ""}}, {"scaleDownAfter": "10m"}, {}, "Removable"),
        ({}, {}, {"stale": "the watch broke"}, "StaleState"),
        ({}, {}, {"groups": [GroupStatus("small", 1, rolling="an instance refresh")]}, "Rolling"),
        ({}, {}, {"groups": [GroupStatus("small", error="access denied")]}, "GroupError"),
        ({}, {}, {"memory": ControllerState(pauses=(Pause("zone", "a", only_removals=True),))}, "Paused"),
        ({}, {}, {"memory": ControllerState(pauses=(Pause("zone", "b"),))}, "Empty"),
        ({}, {}, {"memory": ControllerState(drain_backoffs=(Backoff("n", NOW + 1),))}, "DrainBackoff"),
    ],
)
def test_what_keeps_an_empty_node(node, config, state, expected):
    assert fate(planned([member("n", **node)], a_config(**config), **state)) == expected


def test_a_node_outside_every_group_is_in_no_list():
    plan = planned([SPARE])
    assert (removed(plan), kept(plan)) == ({}, {})


def test_the_mode_empty_moves_no_pod():
    plan = planned([member("n"), member("idle"), SPARE, a_pod(node="n")], a_config(scaleDown="empty"))
    assert (removed(plan), kept(plan)) == ({"idle": "Empty"}, {"n": "NotEmpty"})


def test_listed_local_volumes_hold_no_node():
    config = a_config(evictableLocalVolumes=["scratch"])
    assert fate(planned([member("n"), SPARE, a_pod(node="n", **SCRATCH)], config)) == "Underused"


def nodes_with_a_pod(count, cpu=1, **options):
    return [each for n in range(count) for each in (member(f"n{n}"), a_pod(f"p{n}", cpu=cpu, node=f"n{n}", **options))]


def test_a_budget_is_spent_across_the_whole_cycle():
    plan = planned([*nodes_with_a_pod(4, labels=WEB), SPARE, a_budget("web", WEB, allowed=2)])
    assert (len(removed(plan)), set(kept(plan).values())) == (2, {"DisruptionBudget"})


def test_two_nodes_do_not_count_on_the_same_room():
    assert len(removed(planned(nodes_with_a_pod(3, cpu=2)))) == 1


def test_the_cool_down_shows_what_the_removal_will_save():
    plan = planned(nodes_with_a_pod(2), a_config(scaleDownAfter="10m"))
    assert sorted((each.reason, each.saves_per_hour) for each in plan.kept_nodes) == [
        ("Cooldown", 0.2),
        ("NoRoom", None),
    ]


def test_a_plan_expires_only_when_a_timer_does():
    config = a_config(scaleDownAfter="10m")
    assert planned(nodes_with_a_pod(2, cpu=4), config).notes.valid_until == float("inf")
    assert planned(nodes_with_a_pod(2), config).notes.valid_until == NOW + 10 * MINUTE


@pytest.mark.parametrize(("limit", "leaving", "expected"), [(None, 0, 3), (2, 0, 2), (2, 1, 1), ("50%", 0, 13)])
def test_the_drain_limit_counts_drains_under_way(limit, leaving, expected):
    nodes = [member(f"n{n}", taints=LEAVING if n < leaving else ()) for n in range(25)]
    plan = planned(nodes, a_config(settings={"maxConcurrentDrains": limit}))
    assert len(removed(plan)) == expected
    assert "DrainLimit" in kept(plan).values()


def test_the_pods_of_a_node_that_is_draining_have_first_call_on_room():
    plan = planned([member("going", taints=LEAVING), a_pod(cpu=3, node="going"), member("n")])
    assert removed(plan) == {}


@pytest.mark.parametrize("created", [LONG_AGO, NOW])
def test_a_waiting_pod_keeps_the_room_that_it_needs(created):
    assert fate(planned([member("n"), a_pod(cpu=1, created=created)])) == "WaitingPods"


def test_a_node_is_not_removed_only_to_be_bought_again():
    objects = [*nodes_with_a_pod(2), a_pod("big", cpu=4)]
    assert set(kept(planned(objects, a_config(maxSize=2))).values()) == {"WaitingPods"}


@pytest.mark.parametrize(
    ("cpu", "reason"),
    [
        pytest.param(["2", "1900m"], "NoRoom", id="no-pod-fits-elsewhere"),
        pytest.param(["200m"] * 19, "NoRoom", id="each-pod-fits-elsewhere-but-not-all"),
        pytest.param(["1"], "WaitingPods", id="only-the-waiting-pod-keeps-it"),
    ],
)
def test_the_full_nodes_of_a_group_at_its_maximum_do_not_blame_the_pod_left_over(cpu, reason):
    nodes = [member(f"n{n}") for n in range(5)]
    pods = [a_pod(f"p{n}-{index}", cpu=each, node=f"n{n}") for n in range(5) for index, each in enumerate(cpu)]
    plan = planned([*nodes, *pods, a_pod("left-over", cpu=4)], a_config(maxSize=5))
    assert list(kept(plan).values()) == [reason] * 5


def test_but_a_useless_one_makes_way():
    objects = [member("n", unschedulable=True), a_pod(cpu=1)]
    assert fate(planned(objects, a_config(maxSize=1))) == "Empty"


def test_pods_must_fit_in_any_order_of_arrival():
    """The small pod would go to the emptier node, which is the only one that holds the large pod."""
    homes = [a_node("wide", cpu=3), a_node("narrow", cpu=1)]
    pods = [a_pod("large", cpu=3, node="n"), a_pod("small", cpu=1, node="n")]
    assert fate(planned([member("n"), *homes, *pods])) == "ArrivalOrder"


def test_between_equal_prices_the_fullest_zone_gives_way():
    groups = [a_group(zone, "small", zone) for zone in "ab"]
    nodes = [member(name, zone=name[0], group=name[0]) for name in ("a1", "b1", "b2")]
    assert list(removed(planned(nodes, a_config(*groups, minSize=2)))) == ["b1"]


def test_a_higher_priority_is_removed_last():
    config = a_config(a_group("small"), a_group("large", priority=1), minSize=1)
    assert list(removed(planned([member("s"), member("l", "large")], config))) == ["s"]


def test_a_dear_node_gives_way_to_a_cheaper_one_that_must_be_ready_first():
    plan = planned([member("n", "large"), a_pod(cpu=2, node="n")], a_config(*BOTH))
    (removal,) = plan.remove_nodes
    assert (removal.reason, removal.waits_for, placed(plan)) == ("Replaced", ["new-small-1"], {"pod": "new-small-1"})
    assert plan.cost.target_per_hour == 0.2


def test_several_nodes_give_way_to_one():
    plan = planned(nodes_with_a_pod(5, cpu=3), a_config(*BOTH))
    assert (added(plan), len(removed(plan))) == ({"large": 1}, 5)


@pytest.mark.parametrize(
    ("node", "config"),
    [
        pytest.param({}, a_config(*BOTH, scaleDown="underused"), id="mode"),
        pytest.param({}, a_config(*BOTH, minimumSaving="75%"), id="too-small-a-saving"),
        pytest.param({}, a_config(a_group("small"), a_group("large", priority=1)), id="prepaid"),
        pytest.param({}, a_config(a_group("small"), a_group("large", minSize=1)), id="its-groups-minimum"),
        pytest.param({}, a_config(*BOTH, maxSize=1), id="no-room-for-both-at-once"),
        pytest.param({"created": NOW - MINUTE}, a_config(*BOTH), id="only-just-bought"),
    ],
)
def test_no_replacement(node, config):
    plan = planned([member("n", "large", **node), a_pod(cpu=2, node="n")], config)
    assert (added(plan), removed(plan)) == ({}, {})


def test_a_replaced_node_drains_only_once_its_successor_is_ready():
    old, memory = [member("n", "large"), a_pod(cpu=2, node="n")], ControllerState(replacing=("n",))
    booting = planned([*old, member("new", created=NOW, ready=False)], a_config(*BOTH), memory=memory)
    assert (added(booting), fate(booting)) == ({}, "AwaitingReplacement")
    ready = planned([*old, member("new", created=NOW)], a_config(*BOTH, scaleDownAfter="10m"), memory=memory)
    assert (added(ready), removed(ready)) == ({}, {"n": "Replaced"})


@pytest.mark.parametrize(
    ("node", "gone", "bought"),
    [
        pytest.param({"ready_changed": NOW - 19 * MINUTE}, {}, {}, id="unready-for-a-while"),
        pytest.param({"ready_changed": NOW - 21 * MINUTE}, {"n": "Unready"}, {"small": 1}, id="unready-too-long"),
        pytest.param({"created": NOW - 16 * MINUTE}, {"n": "NeverReady"}, {"small": 1}, id="never-ready"),
    ],
)
def test_a_broken_node_is_replaced(node, gone, bought):
    plan = planned([member("n", ready=False, **node), a_pod(cpu=1, node="n")], a_config(maxSize=1))
    assert (removed(plan), added(plan)) == (gone, bought)


def test_a_machine_that_never_registered_is_ended():
    status = GroupStatus("small", 1, (Machine("sim://1", created=NOW - 16 * MINUTE),))
    plan = planned([a_pod(cpu=1)], groups=[status])
    assert (removed(plan), added(plan)) == ({"sim://1": "NeverRegistered"}, {"small": 1})
    assert "sim://1" not in removed(planned([member("no-provider-id-yet")], groups=[status]))


def test_an_outage_is_no_reason_to_delete():
    groups = a_group("small"), a_group("dear", "small", "b", pricePerHour=1)
    down = [member(f"down-{n}", ready=False, ready_changed=NOW - 60 * MINUTE) for n in range(3)]
    plan = planned([*down, member("idle"), *queued_pods(2, cpu=4)], a_config(*groups))
    assert (removed(plan), added(plan), set(kept(plan).values())) == ({}, {"dear": 1}, {"ZoneOutage"})


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        pytest.param([], None, id="nothing-changed"),
        pytest.param([a_pod("late", node="n", owner=None)], "BarePod", id="a-pod-slipped-in"),
        pytest.param([a_pod("late", cpu=64, node="spare")], "NoRoom", id="the-room-went"),
        pytest.param([a_budget("b", WEB, allowed=0)], "DisruptionBudget", id="the-budget-closed"),
    ],
)
def test_a_drain_is_rechecked_against_fresh_state(change, expected):
    state = state_of([member("n", taints=LEAVING), SPARE, a_pod(cpu=1, node="n", labels=WEB), *change])
    stays = recheck(state, parse_config(a_config(scaleDownAfter="10m")), NOW, ["n"])
    assert (stays["n"].reason if stays else None) == expected
