"""What a notice does to a plan."""

import pytest

from poolctl.config.load import parse_config
from poolctl.explain.nodes import NodeExplainer
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.snapshot import snapshot_document
from poolctl.model import keys, notices
from poolctl.model.groups import Backoff, ControllerState, GroupStatus, Machine, Pause
from poolctl.model.notices import Notice
from poolctl.model.offerings import OfferingKey
from poolctl.testing import a_budget, a_claim, a_pod, a_taint, a_volume
from tests.planner.catalogues import A, choosing, replicas, spot_prices
from tests.planner.plans import (
    LONG_AGO,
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

HANDLER = "aws-node-termination-handler/"
SPOT = a_taint(f"{HANDLER}spot-itn")
GKE = a_taint("cloud.google.com/impending-node-termination")
DRAINING = {"taints": [SPOT, a_taint(keys.SCALING_DOWN[0], "1")], "annotations": {keys.DRAIN_REASON: "Interrupted"}}
STRICT = a_budget("web", {"app": "web"}, allowed=0)
WHEN = "Fri, 02 Jan 2026 00:05:00 GMT"


def web(name="web", node="old", **options):
    return a_pod(name, **{"cpu": 3, "node": node, "labels": {"app": "web"}, "created": LONG_AGO, **options})


def on_aks(message, kind="VMEventScheduled", status="True"):
    node = member("old")
    condition = {"type": kind, "status": status, "reason": kind, "message": message}
    node["status"]["conditions"].append(condition | {"lastTransitionTime": "2026-01-01T23:59:50Z"})
    return node


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        pytest.param(member("old", taints=[SPOT]), "Interrupted", id="spot"),
        pytest.param(
            member("old", taints=[a_taint(f"{HANDLER}scheduled-maintenance")]), "Interrupted", id="maintenance"
        ),
        pytest.param(member("old", taints=[a_taint(f"{HANDLER}asg-lifecycle-termination")]), "Interrupted", id="hook"),
        pytest.param(member("old", taints=[a_taint(f"{HANDLER}rebalance-recommendation")]), "AtRisk", id="rebalance"),
        pytest.param(member("old", taints=[GKE]), "Interrupted", id="gke-taint"),
        pytest.param(
            member("old", labels={"cloud.google.com/active-node-maintenance": "ONGOING"}), "Interrupted", id="gke"
        ),
        pytest.param(on_aks(f"Preempt Scheduled: {WHEN}"), "Interrupted", id="aks-preempt"),
        pytest.param(on_aks(f"Redeploy Scheduled: {WHEN}. DurationInSeconds: -1."), "Interrupted", id="aks-redeploy"),
        pytest.param(on_aks("Redeploy Scheduled: Fri, 09 Jan 2026 00:00:00 GMT"), "AtRisk", id="aks-next-week"),
        pytest.param(on_aks("", "TerminateScheduled"), "Interrupted", id="aks-older-condition"),
        pytest.param(on_aks(f"Reboot Scheduled: {WHEN}"), "AtRisk", id="aks-reboot"),
        pytest.param(on_aks(f"Freeze Scheduled: {WHEN}"), None, id="aks-freeze"),
        pytest.param(on_aks(f"Preempt Scheduled: {WHEN}", status="False"), None, id="aks-over"),
        pytest.param(member("old", unschedulable=True), None, id="a-bare-cordon"),
    ],
)
def test_each_source_of_notices(node, reason):
    plan = planned([node, web()])
    assert (removed(plan), added(plan)) == (({"old": reason}, {"small": 1}) if reason else ({}, {}))
    assert [bool(each.waits_for) for each in plan.remove_nodes] == [reason == "AtRisk"] * bool(reason)


@pytest.mark.parametrize(
    ("objects", "settings"),
    [
        pytest.param([web(), STRICT], {}, id="budget"),
        pytest.param([web(annotations={keys.DO_NOT_DISRUPT: "true"})], {}, id="opt-out"),
        pytest.param([web(volumes=[{"name": "tmp", "emptyDir": {}}])], {}, id="scratch"),
        pytest.param([web()], {"scaleDown": "never"}, id="never"),
        pytest.param([web()], {"maxConcurrentDrains": 0}, id="drain-limit"),
    ],
)
def test_what_holds_a_node_at_risk_does_not_hold_an_interrupted_one(objects, settings):
    config = a_config(settings=settings)
    plan = planned([member("old", taints=[SPOT]), *objects], config)
    assert (removed(plan), placed(plan)) == ({"old": "Interrupted"}, {"web": "new-small-1"})
    gentle = planned([member("old", taints=[a_taint(f"{HANDLER}rebalance-recommendation")]), *objects], config)
    assert (removed(gentle), added(gentle)) == ({}, {})


def test_a_pause_of_removals_stops_the_drain_but_not_the_purchase():
    plan = planned([member("old", taints=[SPOT]), web()], memory=ControllerState(pauses=(Pause(only_removals=True),)))
    assert (kept(plan), added(plan)) == ({"old": "Paused"}, {"small": 1})


@pytest.mark.parametrize(
    ("taint", "outcome"), [(SPOT, ({"old": "Interrupted"}, {})), (GKE, ({}, {"old": "LocalStorage"}))]
)
def test_data_holds_only_a_machine_that_may_come_back(taint, outcome):
    data = [a_volume("db", node="old", claim="default/db"), a_claim("db", volume="db")]
    plan = planned([member("old", taints=[taint]), *data])
    assert (removed(plan), kept(plan)) == outcome


@pytest.mark.parametrize("options", [{"taints": [SPOT]}, DRAINING])
def test_a_successor_may_pass_max_size_and_is_bought_once(options):
    config, objects = a_config(a_group("small", maxSize=1)), [member("old", **options), web()]
    assert added(planned(objects, config)) == {"small": 1}
    assert added(planned(objects, config, groups=[GroupStatus("small", 2)])) == {}


def test_it_leaves_although_its_pods_have_nowhere_to_go():
    plan = planned([member("old", taints=[SPOT]), web()], groups=[GroupStatus("small", 1, max_size=1)])
    assert (removed(plan), added(plan)) == ({"old": "Interrupted"}, {})


@pytest.mark.parametrize("options", [{"taints": [SPOT]}, DRAINING])
def test_room_that_exists_is_used_and_is_not_given_away(options):
    plan = planned([member("old", **options), member("spare"), web()])
    assert (placed(plan), added(plan), "spare" in removed(plan)) == ({"web": "spare"}, {}, False)


@pytest.mark.parametrize("state", ["running", "deleting"])
def test_nothing_is_bought_where_the_cloud_is_replacing_the_machine(state):
    machines = (Machine("aws:///a/i-1", state), Machine("aws:///a/i-2", "creating", NOW))
    objects = [member("old", taints=[SPOT], providerID="aws:///a/i-1"), web()]
    plan = planned(objects, groups=[GroupStatus("small", 1, machines)])
    assert (added(plan), placed(plan)) == ({}, {"web": "ordered-small-1"})


RECOMMENDED = {"old": Notice.given(notices.REBALANCE, NOW, from_queue=True)}


@pytest.mark.parametrize(
    ("node", "stored"),
    [
        pytest.param(member("old"), RECOMMENDED, id="rebalance"),
        pytest.param(member("old"), {"old": Notice(notices.MAINTENANCE, NOW, NOW + 86400, True)}, id="maintenance"),
        pytest.param(on_aks(f"Reboot Scheduled: {WHEN}"), {}, id="aks-reboot"),
    ],
)
def test_no_pod_is_moved_onto_a_node_at_risk_though_it_is_held(node, stored):
    others = [web(cpu=1), STRICT, member("other"), web("api", "other", cpu=1, labels={"app": "api"})]
    config = a_config(settings={"scaleDownAfter": "0s"})
    assert placed(planned([member("old"), *others], config)) == {"api": "old"}
    plan = planned([node, *others], config, memory=ControllerState(notices=stored))
    assert (kept(plan), plan.notes.outgoing) == ({"old": "DisruptionBudget", "other": "NoRoom"}, {"old"})


def test_two_nodes_at_risk_do_not_take_each_others_pods():
    memory = ControllerState(notices=dict.fromkeys(("old", "other"), RECOMMENDED["old"]))
    plan = planned([member("old"), web(cpu=1), member("other"), web("api", "other", cpu=1)], memory=memory)
    assert removed(plan) == {"old": "AtRisk", "other": "AtRisk"}
    assert placed(plan) == {"web": "new-small-1", "api": "new-small-1"}


def test_a_paused_node_at_risk_gets_no_taint():
    memory = ControllerState(notices=RECOMMENDED, pauses=(Pause(only_removals=True),))
    assert planned([member("old"), web()], memory=memory).notes.outgoing == set()


def test_maintenance_becomes_urgent_half_an_hour_before_it_begins():
    memory = ControllerState(notices={"old": Notice(notices.MAINTENANCE, NOW, NOW + 3600, True)})
    objects = [member("old"), web(), STRICT]
    plan = planned(objects, memory=memory)
    assert (kept(plan), plan.notes.valid_until) == ({"old": "DisruptionBudget"}, NOW + 1800)
    assert removed(planned(objects, now=NOW + 1800, memory=memory)) == {"old": "Interrupted"}


def test_a_node_of_no_group_is_left_alone():
    plan = planned([member("old", group="other", taints=[SPOT]), web()])
    assert (removed(plan), added(plan)) == ({}, {})


@pytest.mark.parametrize(("selector", "group"), [({}, "sure"), ({keys.NODE_GROUP: "spot"}, "spot")])
def test_an_avoided_market_is_used_only_for_pods_that_nothing_else_suits(selector, group):
    config = a_config(a_group("spot", "small", capacityType="spot", pricePerHour=0.05), a_group("sure", "small"))
    pods = [web(node=None, nodeSelector=selector)]
    assert added(planned(pods, config)) == {"spot": 1}
    memory = ControllerState(avoided_markets=(Backoff("spot", NOW + 60),))
    assert added(planned(pods, config, memory=memory)) == {group: 1}


def test_a_group_that_chooses_avoids_only_the_type_and_zone_that_keep_interrupting():
    config, pods, prices = choosing(capacityTypes=["spot"], zones=[A]), replicas(1), spot_prices()
    [usual] = planned(pods, config, prices=prices).new_nodes
    avoided = Backoff(OfferingKey(usual.machine_type, A, "spot").stored_name("any"), NOW + 60)
    [other] = planned(pods, config, prices=prices, memory=ControllerState(avoided_markets=(avoided,))).new_nodes
    assert (other.machine_type != usual.machine_type, other.capacity_type) == (True, "spot")


def test_a_snapshot_keeps_notices_and_explain_gives_the_deadline():
    memory = ControllerState(notices={"old": Notice.given(notices.SPOT, NOW)})
    state = state_of([on_aks(f"Reboot Scheduled: {WHEN}"), web(terminationGracePeriodSeconds=5)], memory=memory)
    again = cluster_from_objects([snapshot_document(state, NOW)])
    assert (again.memory, again.nodes, again.pods) == (memory, state.nodes, state.pods)
    assert "2026-01-02T00:02:00Z" in NodeExplainer(again, parse_config(a_config()), NOW).explain("old").message
