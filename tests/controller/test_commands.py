"""apply, pause, resume and cleanup, as an operator runs them."""

import json

import pytest

from poolctl.model import keys
from poolctl.testing import a_budget, a_pod, a_taint
from tests.cli.running import run
from tests.controller.rig import DELETE_NODE, EVICT, LEAVING, a_group
from tests.support.installed import NAMESPACE
from tests.support.kubelet import STUCK
from tests.support.processes import wait_for


def test_apply_buys_once_and_tells_the_pods(rig):
    rig.add_waiting(3)
    assert len(rig.apply()["newNodes"]) == len(rig.nodes()) == 3
    assert "dry run" not in rig.succeed("apply", "--allow-simulated")
    assert rig.bought() == len(rig.events("TriggeredScaleUp")) == 3


def test_machines_in_flight_are_room_for_the_next_apply_and_for_plan(rig):
    rig.configure(a_group(bootTime="300d"))
    rig.add_waiting(3)
    assert len(rig.apply()["newNodes"]) == 3
    for plan in (rig.apply(), json.loads(rig.succeed("plan", "-o", "json"))):
        assert (plan["newNodes"], plan["nodeGroups"][0]["current"], len(plan["placements"])) == ([], 3, 3)
    assert rig.stored()["version"] == 1


def test_apply_drains_a_node_and_ends_it(rig):
    rig.plane.start_kubelet()
    rig.configure(scaleDownAfter="0s")
    rig.add_nodes("full", "light", "empty")
    rig.api.create(a_pod("big", cpu=2, node="full"), a_pod("little", cpu=1, node="light"))
    assert [each["name"] for each in rig.apply()["removeNodes"]] == ["empty", "light"]
    assert (list(rig.nodes()), rig.tainted()) == (["full"], [])
    assert [each.path.split("/")[-2] for each in rig.proxy.sent(EVICT)] == ["little"]


def test_apply_starts_a_timer_and_stops_it_when_the_node_is_needed(rig):
    rig.configure(scaleDownAfter="1h")
    rig.add_nodes("idle")
    rig.apply()
    assert keys.UNNEEDED_SINCE in rig.nodes()["idle"]["metadata"]["annotations"]
    rig.api.create(a_pod(cpu=1, node="idle"))
    rig.apply()
    assert keys.UNNEEDED_SINCE not in rig.nodes()["idle"]["metadata"]["annotations"]


def test_apply_undoes_a_drain_that_it_cannot_finish(rig):
    rig.configure(scaleDownAfter="0s")
    rig.add_nodes("full", "light")
    rig.api.create(a_pod("big", cpu=2, node="full"), a_pod("little", cpu=1, node="light", annotations={STUCK: ""}))
    done = rig.command("apply", "--allow-simulated", "--timeout", "3s")
    assert done.returncode == 1
    assert "error: light: keeping it: poolctl apply ran out of time" in done.stderr
    assert (rig.tainted(), rig.proxy.sent(DELETE_NODE)) == ([], [])


def test_apply_sees_steered_nodes_through(rig):
    rig.configure(a_group(steered=True, bootTime="2s"))
    rig.add_waiting(3)
    rig.apply()
    assert rig.tainted() == []
    assert sorted(pod["status"]["nominatedNodeName"] for pod in rig.pods()) == sorted(rig.nodes())


def test_a_budget_that_closes_after_the_taint_keeps_the_node(rig):
    rig.configure(scaleDownAfter="0s")
    rig.add_nodes("full", "light")
    rig.api.create(a_pod("big", cpu=2, node="full"), a_pod("little", cpu=1, node="light", labels={"app": "web"}))

    def close_budget(request):
        if request.matches(f'^PATCH .*"key":"{LEAVING}"'):
            rig.api.create(a_budget("web", {"app": "web"}, allowed=0))

    rig.install().after.append(close_budget)
    done = rig.command("apply", "--allow-simulated")
    assert (done.returncode, rig.tainted(), len(rig.nodes()), rig.proxy.sent(EVICT)) == (1, [], 2, [])
    assert "it is needed after all" in done.stderr


def test_apply_and_cleanup_refuse_to_write_beside_a_running_controller(rig):
    rig.run()
    rig.leader()
    for command in ("apply", "cleanup"):
        done = rig.command(command, "--allow-simulated")
        assert (done.returncode, "holds the Lease poolctl/poolctl" in done.stderr) == (1, True)
    assert [each for each in rig.proxy.requests if each.sender == "cli" and each.is_write] == []


def test_state_of_a_later_version_is_neither_used_nor_overwritten(rig):
    stored, message = '{"version": 2}', "upgrade poolctl"
    rig.install()
    metadata = {"name": "poolctl-state", "namespace": NAMESPACE}
    rig.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"state.json": stored}})
    rig.add_waiting(1)
    done = rig.command("apply", "--allow-simulated")
    assert (done.returncode, message in done.stderr, rig.bought()) == (1, True, 0)
    assert rig.api.get("ConfigMap", "poolctl-state", NAMESPACE)["data"] == {"state.json": stored}


def test_pauses_add_up_and_are_lifted_singly_or_together(rig):
    def change(*arguments):
        return run(*arguments, "--kubeconfig", rig.plane.kubeconfig).words

    assert change("pause", "--pool", "main") == "Paused all changes in pool main."
    assert change("pause", "--only", "removals").endswith("Paused removals everywhere.")
    assert change("resume", "--pool", "main") == "Resumed all changes in pool main. Still paused: removals everywhere."
    change("pause", "--zone", "a", "--zone", "b")
    assert change("resume").count("Resumed") == 3
    assert change("resume") == "Nothing is paused."


def test_a_pause_stops_a_running_controller_until_it_is_resumed(rig):
    rig.succeed("pause")
    rig.add_nodes("cordoned", unschedulable=True)
    rig.add_waiting(1)
    replica = rig.run()
    replica.wait_for_cycles(5)
    assert (rig.bought(), list(rig.nodes()), replica.metric("poolctl_paused", scope="all")) == (0, ["cordoned"], 1)
    rig.succeed("pause", "--only", "removals")
    wait_for(rig.bought)
    replica.wait_for_cycles(5)
    assert ("cordoned" in rig.nodes(), rig.tainted()) == (True, [])
    rig.succeed("resume")
    rig.settle(nodes=1, running=0, bought=1)


def test_cleanup_takes_off_only_what_is_ours(rig):
    rig.configure(a_group(steered=True), a_group("plain"))
    marks = {keys.UNNEEDED_SINCE: "2026-01-01T00:00:00Z", keys.DRAINED_BY: NAMESPACE, keys.BOOTED: "x", "team": "shop"}
    ours = [a_taint(LEAVING, "1"), a_taint(keys.HOLD), a_taint(keys.NEXT_TO_LEAVE, effect="PreferNoSchedule")]
    rig.add_nodes("marked", annotations=marks, taints=[a_taint("gpu"), *ours])
    rig.add_nodes("theirs", group="other", annotations={keys.DRAINED_BY: "elsewhere"}, taints=[a_taint(LEAVING, "1")])
    result = json.loads(rig.succeed("cleanup", "-o", "json"))
    assert (result["cleanedNodes"], result["groupsWithHold"], rig.tainted()) == (["marked"], ["small"], ["theirs"])
    node = rig.nodes()["marked"]
    assert (node["metadata"]["annotations"], node["spec"]["taints"]) == ({"team": "shop"}, [a_taint("gpu")])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("apply", "needs --config"),
        ("run", "needs --config"),
        ("cleanup", "needs --config"),
        ("apply --config CONFIG", "pass --allow-simulated"),
        ("run --config CONFIG", "pass --allow-simulated"),
        ("apply --config CONFIG --dry-run", "`poolctl plan` shows"),
        ("apply --config CONFIG --demo", "--demo cannot be used"),
        ("run --config CONFIG --dry-run --now 2026-01-01", "--now cannot be used"),
        ("pause --from dump.json", "--from cannot be used"),
        ("resume --demo", "--demo cannot be used"),
        ("apply --config CONFIG --allow-simulated --timeout 5", "--timeout: '5' is not a duration"),
        ("run --config CONFIG --listen 8080", "--listen: '8080' is not an address"),
        ("run --config CONFIG --lease-duration 0s", "--lease-duration: must be between"),
        ("pause --config CONFIG --pool mian", "has no pool mian; it has main"),
        ("pause --pool main --zone a", "give only one of"),
        ("pause --pool a,b", "repeat the option"),
    ],
)
def test_bad_usage_is_refused_before_any_cluster_is_called(rig, arguments, message):
    result = run(*(rig.config if word == "CONFIG" else word for word in arguments.split()))
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_apply_orders_the_deferred_nodes_too_since_no_later_cycle_would(rig):
    rig.add_waiting(80, "little", cpu="500m")
    rig.add_waiting(4, "whole", cpu=4)
    assert any(each["deferred"] for each in rig.apply()["newNodes"])
    assert rig.bought() == 14
