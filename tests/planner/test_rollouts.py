"""Drift, age, windows and repair, in one plan."""

import pytest

from poolctl.config.load import parse_config
from poolctl.model import keys
from poolctl.model.errors import PoolctlError
from poolctl.model.groups import ControllerState, GroupStatus, Machine, MachineTemplate, Succession, Verdict
from poolctl.model.times import format_time
from poolctl.planner.planning import recheck
from poolctl.planner.state.planning_state import PlanningState
from poolctl.testing import a_budget, a_daemon_set, a_pod, a_taint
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

HOUR = 60 * MINUTE
FRESH = NOW - HOUR


def busy(name, cpu=3, pod=(), **options):
    """A node with one pod, which by default fits beside no other."""
    pod = {"owner": f"ReplicaSet/{name}", "labels": {"app": "web"}, "created": LONG_AGO, **dict(pod)}
    return [member(name, **{"providerID": name, **options}), a_pod(f"on-{name}", cpu=cpu, node=name, **pod)]


def fleet(count, **options):
    return [each for number in range(count) for each in busy(f"n{number}", **options)]


def aged(*groups, settings=(), **pool):
    return a_config(*groups, settings={"maxNodeAge": "12h", "scaleDownAfter": "10m", **dict(settings)}, **pool)


def drifting(*groups, settings=(), **pool):
    groups = groups or [a_group("small", provider={"type": "simulated", "image": "v2"})]
    return a_config(*groups, settings={"replaceDrifted": True, "scaleDownAfter": "10m", **dict(settings)}, **pool)


def states(plan):
    return {each.name: (each.state, each.held_by) for rollout in plan.rollouts for each in rollout.nodes}


def due(plan):
    return {each.name: rollout.reason for rollout in plan.rollouts for each in rollout.nodes}


@pytest.mark.parametrize(("age", "expected"), [(12 * HOUR - 1, {}), (12 * HOUR, {"n": "Expired"})])
def test_a_node_expires_at_its_age_and_not_before(age, expected):
    plan = planned(busy("n", created=NOW - age), aged())
    assert (removed(plan), added(plan)) == (expected, {"small": 1} if expected else {})
    assert expected or plan.notes.valid_until == NOW + 1


def test_a_node_with_no_creation_time_does_not_expire():
    assert not planned(busy("n", created=None), aged()).remove_nodes


def test_an_expired_node_whose_pods_fit_on_a_lasting_one_needs_no_successor_or_cool_down():
    plan = planned([*busy("old", 1), *busy("new", 1, created=FRESH)], aged())
    assert (removed(plan), added(plan), placed(plan)) == ({"old": "Expired"}, {}, {"on-old": "new"})


def test_pods_are_not_moved_onto_a_node_that_is_due_itself():
    plan = planned(fleet(2, cpu=1), aged())
    assert (removed(plan), placed(plan), plan.notes.outgoing) == (
        {"n0": "Expired"},
        {"on-n0": "new-small-1"},
        {"n0", "n1"},
    )


def test_a_new_node_is_not_consolidated_onto_one_that_is_due():
    config = aged(settings={"scaleDownAfter": "0s", "drainsByCause": {"expired": 1}})
    plan = planned([*fleet(2, cpu=3), *busy("new", 0.5, created=FRESH)], config)
    assert kept(plan)["new"] == "NoRoom"


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        pytest.param({"maxConcurrentDrains": "10%"}, 1, id="the-pools-limit"),
        pytest.param({}, 5, id="half-however-high-the-limit"),
        pytest.param({"drainsByCause": {"expired": 2}}, 2, id="its-own-pace"),
        pytest.param({"drainsByCause": {"expired": "70%"}}, 7, id="its-own-pace-above-half"),
    ],
)
def test_a_fleet_that_was_born_together_does_not_leave_together(settings, count):
    plan = planned(fleet(10), aged(settings=settings))
    [rollout] = plan.rollouts
    assert (len(plan.remove_nodes), added(plan)) == (count, {"small": count})
    assert (rollout.left, rollout.next, plan.warnings) == (10, f"n{count}", [])


def test_consolidation_waits_while_a_rollout_drains():
    marks = {"taints": [a_taint(keys.SCALING_DOWN[0], "1")], "annotations": {keys.DRAIN_REASON: "Expired"}}
    others = [*busy("a", 0.5, created=FRESH), *busy("b", 0.5, created=FRESH), member("idle", created=FRESH)]
    config = aged(settings={"scaleDownAfter": "0s"})
    assert removed(planned([*busy("old", 1, **marks), *others], config)) == {"idle": "Empty"}
    assert len(planned(others, config).remove_nodes) == 2


def test_the_oldest_goes_first():
    objects = [*busy("a"), *busy("b", created=LONG_AGO - 1)]
    assert removed(planned(objects, aged())) == {"b": "Expired"}


def test_a_budget_paces_expiry():
    plan = planned([*fleet(6), a_budget("web", {"app": "web"}, allowed=2)], aged())
    assert (len(plan.remove_nodes), states(plan)["n5"]) == (2, ("Waiting", "DisruptionBudget"))


@pytest.mark.parametrize(
    ("objects", "config", "reason"),
    [
        (busy("n", labels={keys.UNREMOVABLE[0]: ""}), aged(), "NodeOptedOut"),
        (busy("n", pod={"annotations": {keys.DO_NOT_DISRUPT: "true"}}), aged(), "PodOptedOut"),
        (busy("n", pod={"owner": None}), aged(), "BarePod"),
        ([*busy("n"), a_budget("web", {"app": "web"}, allowed=0)], aged(), "DisruptionBudget"),
        (busy("n"), aged(scaleDown="never"), "ScaleDownOff"),
        (busy("n"), aged(a_group("small", maxSize=1)), "MaxSize"),
        (busy("n"), aged(drainsByCause={"expired": 0}), "OutsideWindow"),
    ],
)
def test_a_held_node_stays_and_is_said_to_be_overdue(objects, config, reason):
    plan = planned(objects, config)
    [node] = plan.rollouts[0].nodes
    assert (removed(plan), added(plan), node.held_by, node.overdue) == ({}, {}, reason, True)
    assert any(each.startswith("Overdue") and f"n ({reason}: " in each for each in plan.warnings)


@pytest.mark.parametrize("pool", [{"scaleDown": "empty"}, {"minSize": 1}, {"zoneBalance": True}])
def test_what_only_limits_saving_does_not_hold_an_expired_node(pool):
    plan = planned(busy("n"), aged(**pool))
    assert (removed(plan), added(plan)) == ({"n": "Expired"}, {"small": 1})


def test_an_empty_expired_node_at_the_min_size_gets_a_successor_first():
    [removal] = planned([member("n")], aged(minSize=1)).remove_nodes
    assert removal.waits_for == ["new-small-1"]


def test_at_max_size_one_node_drains_onto_the_others():
    plan = planned(fleet(4, cpu=1), aged(a_group("small", maxSize=4)))
    assert (removed(plan), added(plan)) == ({"n0": "Expired"}, {})


NIGHTS = {"start": "0 2 * * *", "duration": "2h", "drainsByCause": {"expired": 2}}


@pytest.mark.parametrize(("hour", "count"), [(1, 0), (2, 2), (4, 0)])
def test_a_window_confines_a_cause_and_gives_it_a_pace(hour, count):
    plan = planned(fleet(6), aged(drainsByCause={"expired": 0}, schedules=[NIGHTS]), NOW + hour * HOUR)
    assert (len(plan.remove_nodes), bool(plan.notes.outgoing)) == (count, bool(count))
    assert not any(each.overdue for each in plan.rollouts[0].nodes)


def test_a_closed_window_says_when_it_opens_and_hides_no_hold():
    objects = [*busy("free"), *busy("held", pod={"owner": None})]
    nodes = planned(objects, aged(drainsByCause={"expired": 0}, schedules=[NIGHTS])).rollouts[0].nodes
    assert [(each.held_by, each.overdue) for each in nodes] == [("OutsideWindow", False), ("BarePod", True)]
    assert format_time(NOW + 2 * HOUR) in nodes[0].held_because


def test_a_drain_that_has_begun_outlasts_its_window():
    marks = {"taints": [a_taint(keys.SCALING_DOWN[0], "1")], "annotations": {keys.DRAIN_REASON: "Expired"}}
    objects = [*busy("n", **marks), member("new", created=FRESH)]
    config = parse_config(aged(scaleDown="empty", drainsByCause={"expired": 0}))
    assert recheck(state_of(objects), config, NOW, ["n"]) == {}


@pytest.mark.parametrize(
    ("cause", "objects", "word"),
    [
        ("empty", [member("n")], "Empty"),
        ("underused", [*busy("n", 1), *busy("other", 1, labels={keys.UNREMOVABLE[0]: ""})], "Underused"),
        ("replaced", busy("n", 1, machine="large"), "Replaced"),
    ],
)
def test_consolidation_has_windows_too_and_its_cool_down_runs_meanwhile(cause, objects, word):
    groups = a_group("small"), a_group("large")
    others = dict.fromkeys({"empty", "underused", "replaced"} - {cause}, 0)
    assert removed(planned(objects, a_config(*groups, drainsByCause=others))) == {"n": word}
    plan = planned(objects, a_config(*groups, drainsByCause={cause: 0}))
    assert (removed(plan), kept(plan)["n"], "n" in plan.notes.unneeded) == ({}, "OutsideWindow", True)


def test_outside_its_window_an_expired_node_can_still_leave_as_empty():
    config = aged(settings={"scaleDownAfter": "0s"}, drainsByCause={"expired": 0})
    assert removed(planned([member("n")], config)) == {"n": "Empty"}


@pytest.mark.parametrize(
    "settings", [{"drainsByCause": {"expird": 1}}, {"drainsByCause": {"empty": -1}}, {"maxNodeAge": "0s"}]
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(PoolctlError, match=next(iter(settings))):
        parse_config(a_config(settings=settings))


def told(**fields):
    return [GroupStatus("small", 1, (Machine("n", drift="it runs the old image"),), **fields)]


def test_drift_is_always_reported_but_replaced_only_on_request():
    plan = planned(busy("n"), a_config(), groups=told())
    assert (removed(plan), states(plan), plan.warnings) == ({}, {"n": ("Held", "ReportOnly")}, [])
    [removal] = planned(busy("n"), drifting(a_group("small")), groups=told()).remove_nodes
    assert (removal.reason, removal.message) == ("Drifted", "it runs the old image")


def test_drift_is_left_to_whoever_is_rolling_the_group():
    plan = planned(busy("n"), drifting(a_group("small")), groups=told(rolling="an instance refresh"))
    assert (removed(plan), states(plan), plan.notes.outgoing) == ({}, {"n": ("Held", "Rolling")}, set())


def test_a_machine_type_that_is_no_longer_listed_has_drifted():
    plan = planned(busy("n"), drifting(a_group("small", "lean")))
    assert (removed(plan), [each.machine_type for each in plan.new_nodes]) == ({"n": "Drifted"}, ["lean"])


def test_it_has_not_if_the_provider_would_launch_that_type_again():
    groups = [GroupStatus("small", 1, template=MachineTemplate(labels={keys.INSTANCE_TYPE: "small"}))]
    assert not planned(busy("n"), drifting(a_group("small", "lean")), groups=groups).rollouts


@pytest.mark.parametrize(
    ("choose", "drifted"),
    [
        ({}, False),
        ({"machineTypes": ["l*"]}, True),
        ({"zones": ["b"]}, True),
        ({"capacityTypes": ["spot"]}, True),
        ({"requirements": [{"key": keys.INSTANCE_TYPE, "operator": "NotIn", "values": ["small"]}]}, True),
    ],
)
def test_a_node_that_choose_no_longer_admits_has_drifted(choose, drifted):
    group = {"name": "small", "choose": {"zones": ["a"], **choose}, "provider": {"type": "simulated"}}
    plan = planned(busy("n", labels={keys.CAPACITY_TYPE: "on-demand"}), drifting(group))
    assert removed(plan) == ({"n": "Drifted"} if drifted else {})


@pytest.mark.parametrize(
    ("daemon", "drifted"),
    [
        pytest.param({"cpu": 1.5}, True, id="no-room"),
        pytest.param({"cpu": 1}, False, id="room"),
        pytest.param({"cpu": 1.5, "priority": 1000}, False, id="it-can-preempt"),
        pytest.param({"cpu": 5}, False, id="no-room-on-a-successor-either"),
        pytest.param({"cpu": 1.5, "nodeSelector": {"gpu": "yes"}}, False, id="not-for-this-node"),
    ],
)
def test_a_node_has_drifted_if_a_daemon_set_fits_only_on_its_successor(daemon, drifted):
    objects = [*busy("n", 2), a_pod("more", cpu=1, node="n"), a_daemon_set("logs", **daemon)]
    plan = planned(objects, drifting(a_group("small")))
    assert (due(plan), removed(plan)) == ({"n": "Drifted"} if drifted else {},) * 2


def test_a_daemon_that_runs_there_at_an_older_size_is_no_drift():
    objects = [*busy("n"), a_pod("logs-n", cpu=0.5, node="n", owner="DaemonSet/logs"), a_daemon_set("logs", cpu=1.5)]
    assert not planned(objects, drifting(a_group("small"))).rollouts


def verdict(failure=""):
    [succession] = planned(fleet(1), drifting()).notes.successions
    return ControllerState(verdicts=(Verdict("small", succession.revisions["small"], failure),))


@pytest.mark.parametrize("settings", [{}, {"maxNodeAge": "1h", "replaceDrifted": False}])
def test_a_new_template_starts_with_one_node(settings):
    config = drifting(settings=settings)
    plan = planned(fleet(4), config)
    assert (list(removed(plan)), states(plan)["n1"]) == (["n0"], ("Waiting", "FirstNode"))
    assert len(planned(fleet(4), config, memory=verdict()).remove_nodes) > 1


def test_a_failure_stops_drift_and_expiry_until_the_template_changes():
    plan = planned(fleet(2), drifting(settings={"maxNodeAge": "1h"}), memory=verdict("it broke"))
    assert (removed(plan), plan.notes.outgoing, {each.stopped for each in plan.rollouts}) == (
        {},
        set(),
        {"the rollout has stopped: it broke"},
    )
    newer = drifting(a_group("small", provider={"type": "simulated", "image": "v3"}))
    assert removed(planned(fleet(2), newer, memory=verdict("it broke"))) == {"n0": "Drifted"}


def a_daemon(node, ready=True):
    return a_pod(f"agent-{node}", node=node, owner="DaemonSet/agent", ready=ready)


@pytest.mark.parametrize(
    ("daemons", "image", "drains"),
    [
        pytest.param([a_daemon("n"), a_daemon("new")], "v2", True, id="healthy"),
        pytest.param([a_daemon("n"), a_daemon("new", False)], "v2", False, id="daemon-not-ready"),
        pytest.param([a_daemon("n")], "v2", False, id="daemon-not-created-yet"),
        pytest.param([a_daemon("n", False), a_daemon("new", False)], "v2", True, id="daemon-broken-everywhere"),
        pytest.param([], "v1", False, id="drifted-as-well"),
    ],
)
def test_a_node_drains_only_for_a_healthy_successor(daemons, image, drains):
    revisions = {"small": verdict().verdicts[0].revision}
    memory = ControllerState(replacing=("n",), successions=(Succession("n", NOW - 60, revisions, 1, True, ("new",)),))
    successor = member("new", created=NOW - 30, annotations={keys.SIMULATED_IMAGE: image})
    plan = planned(
        [*busy("n"), successor, a_daemon_set(), *daemons], drifting(settings={"scaleDownAfter": "0s"}), memory=memory
    )
    assert (removed(plan), added(plan)) == ({"n": "Drifted"} if drains else {}, {})


def test_the_outgoing_taint_is_never_learnt():
    taints = [a_taint(keys.OUTGOING, effect="PreferNoSchedule")]
    planning = PlanningState(state_of(fleet(3, taints=taints)), parse_config(aged()), NOW)
    assert planning.groups["small"].template.taints == ()


def faulty(name, condition="KernelReady", status="False", minutes=30, **options):
    node, pod = busy(name, **options)
    since = format_time(NOW - minutes * MINUTE)
    node["status"]["conditions"].append({"type": condition, "status": status, "lastTransitionTime": since})
    return [node, pod]


@pytest.mark.parametrize(
    ("condition", "status", "minutes", "repaired"),
    [
        *((f"{part}Ready", "False", 30, True) for part in ("Kernel", "ContainerRuntime", "Storage", "Networking")),
        ("KernelReady", "False", 29, False),
        ("KernelReady", "True", 60, False),
        ("KernelReady", "Unknown", 60, False),
        ("AcceleratedHardwareReady", "False", 10, True),
        ("AcceleratedHardwareReady", "False", 9, False),
        ("KernelDeadlock", "True", 30, True),
        ("KernelDeadlock", "False", 60, False),
        ("DiskPressure", "True", 60, False),
    ],
)
def test_a_fault_that_lasts_is_repaired_in_any_window(condition, status, minutes, repaired):
    config = a_config(drainsByCause={"drifted": 0, "expired": 0, "replaced": 0})
    plan = planned(faulty("n", condition, status, minutes), config)
    assert (removed(plan), added(plan)) == (({"n": "Unhealthy"}, {"small": 1}) if repaired else ({}, {}))


@pytest.mark.parametrize(
    ("zones", "healthy", "repaired"),
    [("aa", 1, True), ("aaa", 12, False), ("aaa", 13, True), ("abc", 3, False)],
    ids=["two", "a-fifth", "under-a-fifth", "across-zones"],
)
def test_repair_keeps_to_the_outage_rule(zones, healthy, repaired):
    objects = [each for n, zone in enumerate(zones) for each in faulty(f"bad{n}", zone=zone)]
    plan = planned([*objects, *fleet(healthy)], a_config(a_group("small", zone=list("abc"))))
    assert (bool(plan.remove_nodes), ("Held", "ZoneOutage") in states(plan).values()) == (repaired, not repaired)
