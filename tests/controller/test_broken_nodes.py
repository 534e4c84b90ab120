"""Nodes that fail, against a real control plane."""

import time

from poolctl.model.times import format_time
from poolctl.testing import a_taint
from tests.controller.rig import DELETE_NODE, TAINT
from tests.support.processes import wait_for

THREE = ("bad-1", "bad-2", "bad-3")


def fail(rig, name, since):
    condition = {"type": "Ready", "status": "Unknown", "lastTransitionTime": format_time(since)}
    path = f"{rig.api.path('Node', name)}/status"
    rig.api.request("PATCH", path, {"status": {"conditions": [condition]}}, "application/merge-patch+json")


def test_nodes_that_never_became_ready_are_no_outage(rig):
    rig.configure(provisionTimeout="5s")
    rig.add_nodes(*THREE, ready=False)
    rig.run()
    wait_for(lambda: not rig.nodes(), "the three to be removed", 60)
    rig.add_waiting(1)
    wait_for(rig.nodes, "a node for the pod", 60)


def test_an_outage_is_found_to_be_over(rig):
    rig.configure(unreadyAfter="4s", scaleDownAfter="1h")
    rig.add_nodes(*THREE)
    replica = rig.run()
    replica.wait_for_cycles(3)
    since = time.time() + 1
    for name in THREE:
        fail(rig, name, since)
    wait_for(lambda: not rig.nodes().keys() & THREE, "the dead to be removed", 90)
    writes = [each for each in rig.proxy.requests if each.matches(r"^POST /api/v1/nodes ") or each.matches(DELETE_NODE)]
    assert [each.method for each in writes] == ["POST", "DELETE", "DELETE", "DELETE"]
    assert "Outage: 3 of the 3 nodes in a are unready" in replica.log.read_text()


def test_a_node_whose_agent_restarts_is_no_failed_boot(rig):
    rig.configure(provisionTimeout="10s", scaleDownAfter="1h")
    replica = rig.run()
    replica.wait_for_cycles(1)
    rig.add_nodes("node")
    overdue = time.time() + 10
    wait_for(lambda: time.time() > overdue, "its time to boot to pass")
    replica.wait_for_cycles(2)
    rig.api.patch("Node", "node", {"spec": {"taints": [a_taint("node.cilium.io/agent-not-ready")]}})
    replica.wait_for_cycles(6)
    assert rig.proxy.sent(TAINT) == []
