"""The API server, the provider or the cluster misbehaves, and the loop recovers by itself."""

import threading
from collections import Counter

from poolctl.model import keys
from poolctl.testing import a_budget, a_node, a_pod, a_taint
from tests.controller.rig import DELETE_NODE, EVICT, PROVIDER_WRITE, TAINT, a_group
from tests.support.kubelet import STUCK
from tests.support.processes import wait_for
from tests.support.proxy import HANG_UP

WORKED_ONCE = {keys.BOOTED: "2026-01-01T00:00:00Z"}


def test_the_api_server_restarts_while_nodes_boot_and_while_they_drain(rig):
    rig.plane.start_kubelet()
    rig.configure(a_group(bootTime="4s"))
    rig.add_waiting(4)
    rig.run()
    wait_for(lambda: rig.proxy.sent(PROVIDER_WRITE))
    rig.plane.start_api_server()
    rig.plane.start_scheduler()
    rig.settle(nodes=4, running=4, bought=4)
    for name in ("pod-0", "pod-1", "pod-2"):
        rig.api.delete("Pod", name, gracePeriodSeconds=0)
    wait_for(lambda: rig.proxy.sent(TAINT))
    rig.plane.start_api_server()
    rig.settle(nodes=1, running=1, bought=4)
    # A starting API server refuses every call until it has read the roles.
    rig.proxy.requests[:] = [each for each in rig.proxy.requests if each.status != 403]


def test_nothing_is_removed_while_a_watch_has_expired_and_nothing_is_missed(rig):
    rig.plane.start_scheduler()
    rig.plane.start_kubelet()
    rig.add_nodes("busy")
    rig.add_waiting(1, "old", node="busy")
    replica = rig.run()
    replica.wait_for_cycles(1)
    expired = threading.Event()
    expired.set()
    rig.proxy.before.append(lambda request: expired.is_set() and request.matches(r"^GET /api/v1/pods\?") and 410)
    rig.proxy.cut_watches("/pods")
    wait_for(lambda: replica.metric("poolctl_state_stale"))
    # poolctl cannot see the pod, so this node looks empty to it.
    rig.add_nodes("unseen")
    rig.add_waiting(1, "unseen", node="unseen")
    rig.add_waiting(1, "new")
    replica.wait_for_cycles(6)
    expired.clear()
    rig.settle(nodes=3, running=3, bought=1)
    assert rig.proxy.sent(TAINT) == []


def test_each_kind_of_call_is_throttled_then_fails_then_fails_after_taking_effect(rig):
    rig.start_cluster()
    rig.configure(a_group(steered=True))
    tries, landed = Counter(), Counter()

    def kind(request):
        parts = request.path.partition("?")[0].split("/")
        return request.method, *(part for part in parts if not part.startswith(("small-", "web-")))

    def refuse(request):
        tries[kind(request)] += 1
        return {1: 429, 2: 500}.get(tries[kind(request)])

    def lose_answer(request):
        landed[kind(request)] += request.is_write
        return 500 if landed[kind(request)] == 1 else None

    rig.proxy.before.append(refuse)
    rig.proxy.after.append(lose_answer)
    rig.deploy("web", 3, cpu=3)
    rig.run("--lease-duration", "6s")
    rig.settle(nodes=3, running=3, bought=3)
    rig.deploy("web-extra", 3, cpu=1)
    wait_for(lambda: rig.running() == 6)
    rig.scale("web", 0)
    rig.settle(nodes=1, running=3, bought=3)
    assert {("DELETE", "nodes"), ("POST", "eviction"), ("PATCH", "status")} <= {(k[0], k[-1]) for k in +landed}


def test_provider_calls_that_took_effect_but_were_never_answered(rig):
    rig.plane.start_scheduler()
    rig.plane.start_kubelet()
    rig.configure(a_group(bootTime="2s"), a_group("dear", "dear"))
    unanswered = [PROVIDER_WRITE, DELETE_NODE]

    def lose_answer(request):
        if unanswered and request.matches(unanswered[0]):
            unanswered.pop(0)
            return HANG_UP
        return None

    rig.install().after.append(lose_answer)
    rig.add_waiting(3)
    replica = rig.run()
    rig.settle(nodes=3, running=3, bought=3)
    assert replica.metric("poolctl_actions_total", action="OrderFailed", group="small") == 1
    rig.api.delete("Pod", "pod-0", gracePeriodSeconds=0)
    rig.settle(nodes=2, running=2, bought=3)
    assert (unanswered, rig.nodes("dear"), rig.stored().get("endings")) == ([], {}, None)


def test_groups_that_are_out_of_stock_or_late_give_way_to_another(rig):
    rig.plane.start_scheduler()
    rig.plane.start_kubelet()
    late = a_group("late", zone="b", bootTime="300d") | {"pricePerHour": 0.3}
    rig.configure(a_group(stock=2, bootTime="1s"), late, a_group("dear", "dear"), provisionTimeout="6s")
    rig.add_waiting(5)
    replica = rig.run()
    rig.settle(nodes=5, running=5, bought=5)
    assert (len(rig.nodes("small")), len(rig.nodes("dear"))) == (2, 3)
    assert replica.metric("poolctl_group_size", kind="current") == 5
    assert [replica.metric("poolctl_group_backoff", group=name) for name in ("small", "late", "dear")] == [1, 1, 0]


def test_a_budget_that_runs_out_mid_drain_undoes_it_and_delays_no_growth(rig):
    rig.start_cluster()
    rig.configure(drainTimeout="8s")
    rig.add_nodes("light")
    rig.deploy("web", 2, cpu="500m")
    wait_for(lambda: rig.running() == 2)
    rig.add_nodes("full")
    rig.api.create(a_pod("anchor", cpu=2, node="full", owner=None), a_budget("web", {"app": "web"}, minAvailable=0))

    def budget_allows(count):
        return rig.api.get("PodDisruptionBudget", "web").get("status", {}).get("disruptionsAllowed") == count

    def spend_budget(request):
        if request.matches(EVICT):
            rig.api.patch("PodDisruptionBudget", "web", {"spec": {"minAvailable": 2}})
            wait_for(lambda: budget_allows(0))

    wait_for(lambda: budget_allows(2))
    rig.proxy.before.append(spend_budget)
    rig.run()
    wait_for(lambda: any(each.status == 429 for each in rig.proxy.requests if each.matches(EVICT)))
    rig.deploy("surge", 1, cpu=4)
    rig.settle(nodes=3, running=4, bought=1)
    assert (rig.proxy.sent(EVICT), rig.proxy.sent(DELETE_NODE)) == ([], [])
    assert wait_for(lambda: rig.events("DrainUndone"))


def test_a_pod_that_never_ends_delays_no_growth_and_its_drain_times_out(rig):
    rig.plane.start_kubelet()
    rig.add_nodes("full", "light")
    little = a_pod("little", cpu=1, node="light", annotations={STUCK: ""}, terminationGracePeriodSeconds=1)
    rig.api.create(a_pod("big", cpu=2, node="full"), little)
    rig.run()
    wait_for(lambda: rig.proxy.sent(EVICT))
    rig.add_waiting(1)
    wait_for(rig.bought)
    assert rig.tainted() == ["light"]
    rig.configure(drainTimeout="1s", scaleDownAfter="1h")
    rig.settle(nodes=3, running=1, bought=1)
    assert "default/little has not ended" in wait_for(lambda: rig.events("DrainUndone"))[0]["message"]


def test_an_unready_zone_keeps_its_nodes_and_another_is_bought_from(rig):
    rig.plane.start_scheduler()
    rig.plane.start_kubelet()
    rig.add_nodes("a-1", "a-2", "a-3", ready=False, taints=[a_taint(keys.UNREACHABLE)], annotations=WORKED_ONCE)
    rig.api.create(a_node("foreign", cpu=1, zone="c"))
    rig.configure(a_group(), a_group("elsewhere", "dear", zone="b"), provisionTimeout="5s")
    replica = rig.run()
    wait_for(lambda: replica.metric("poolctl_kept_nodes", reason="ZoneOutage") == 3)
    rig.add_waiting(2)
    rig.settle(nodes=6, running=2, bought=2)
    assert (len(rig.nodes("elsewhere")), rig.proxy.sent(TAINT)) == (2, [])

    # Two recover. They are idle, and the third is now merely broken, so all three go.
    groups = a_group(), a_group("elsewhere", "dear", zone="b") | {"minSize": 2}
    rig.configure(*groups, provisionTimeout="5s")
    wait_for(lambda: replica.logged(event="reloaded the config"))
    for name in ("a-1", "a-2"):
        rig.api.patch("Node", name, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "", "status")
        rig.api.patch("Node", name, {"spec": {"taints": None}})
    rig.leader().wait_for_cycles(2)
    rig.configure(*groups, provisionTimeout="5s", unreadyAfter="1s")
    rig.settle(nodes=3, running=2, bought=2)
    assert rig.proxy.sent("^PATCH /api/v1/nodes/foreign") == []
