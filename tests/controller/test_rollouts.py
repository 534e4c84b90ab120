"""Rollouts against the real scheduler and controllers. benchmarks/rollouts.py does the same with 30 nodes."""

from contextlib import closing

from poolctl.model import keys
from tests.controller.rolling import BAD, SLOTS, Fleet, image_of
from tests.support.processes import wait_for


def outgoing(rig):
    nodes = rig.nodes().items()
    return [name for name, node in nodes if any(t["key"] == keys.OUTGOING for t in node["spec"].get("taints", ()))]


def test_a_fleet_rolls_to_a_new_image(rig):
    with closing(Fleet(rig, services=3, replicas=3)) as fleet:
        roll = fleet.roll("v2")
    assert (roll.most_down <= 1, roll.fewest_slots) == (True, SLOTS)
    assert roll.pods <= roll.evictions <= 1.3 * roll.pods
    assert roll.nodes_after <= roll.nodes_before
    assert outgoing(rig) == []


def test_a_bad_image_stops_the_rollout_before_any_pod_moves(rig):
    with closing(Fleet(rig, services=2, replicas=3, provisionTimeout="10s")) as fleet:
        nodes, bought, evicted = set(rig.nodes()), rig.bought(), fleet.evictions()
        fleet.release(BAD)
        [event] = wait_for(lambda: rig.events("RolloutStopped"), "the rollout to stop", timeout=120)
        assert "has no Ready pod of the DaemonSet default/agent" in event["message"]
        fleet.replica.stop()
        fleet.replica = rig.run()
        wait_for(lambda: set(rig.nodes()) == nodes and not outgoing(rig), "the successor to go", timeout=120)
        fleet.replica.wait_for_cycles(4)
        assert fleet.replica.metric("poolctl_rollout_stopped", pool="main") == 1
        assert (rig.bought() - bought, fleet.evictions() - evicted) == (1, 0)
        assert set(map(image_of, rig.nodes().values())) == {"v1"}
