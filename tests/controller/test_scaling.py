"""`poolctl run` with the real scheduler and controllers."""

from collections import Counter

from poolctl.model import keys
from poolctl.testing import a_daemon_set, a_priority_class
from tests.controller.rig import CREATE_NODE, DELETE_NODE, TAINT, a_group
from tests.support.processes import wait_for


def test_forty_nodes_despite_a_killed_leader_and_then_ten(rig):
    rig.start_cluster()
    rig.configure(a_group(bootTime="8s"), maxConcurrentDrains="25%", youngPodThreshold="2s")
    rig.api.create(a_daemon_set(cpu="100m"))
    rig.deploy("web", 160, cpu="900m")
    replicas = [rig.run("--lease-duration", "6s"), rig.run("--lease-duration", "6s")]

    def kill_while_they_boot(request):
        if request.matches(CREATE_NODE) and rig.bought() >= 3 and all(each.is_running for each in replicas):
            rig.replicas[request.sender].stop()

    rig.proxy.after.append(kill_while_they_boot)
    rig.settle(nodes=40, running=160, bought=40)
    assert len({each.sender for each in rig.proxy.sent(CREATE_NODE)}) == 2
    rig.scale("web", 40)
    rig.settle(nodes=10, running=40, bought=40)
    assert len(rig.proxy.sent(DELETE_NODE)) == 30


def test_a_member_preempts_trough_pods_from_its_reservation_and_nothing_is_bought(rig):
    rig.start_cluster()
    rig.configure(capacity_groups=[{"name": "checkout", "pool": "main", "count": 4, "resources": {"cpu": 2}}])
    rig.api.create(a_priority_class("best-effort-evictable", -100))
    replica = rig.run()
    rig.settle(nodes=2, running=0, bought=2)
    rig.deploy("batch", 10, cpu=1, priorityClassName="best-effort-evictable")
    rig.settle(nodes=2, running=8, bought=2)
    assert replica.metric("poolctl_waiting_pods", reason="Trough") == 2

    rig.deploy("checkout", 3, cpu=2, annotations={keys.CAPACITY_GROUP[0]: "checkout"})
    rig.settle(nodes=2, running=3 + 2, bought=2)
    assert (rig.running("checkout"), rig.running("batch")) == (3, 2)
    assert wait_for(lambda: rig.events("Preempted"))
    assert replica.metric("poolctl_reservation_slots", capacity_group="checkout", kind="idle") == 1


def test_steering_gets_a_packing_that_the_scheduler_would_not_find(rig):
    # Left to itself, the scheduler spreads the older, small pods over all nodes, and no large pod fits.
    rig.start_cluster()
    rig.configure(a_group(steered=True))
    rig.deploy("little", 4, cpu=1)
    rig.deploy("whole", 1, cpu=4)
    rig.run()
    rig.settle(nodes=2, running=5, bought=2)
    assert sorted(Counter(pod["spec"]["nodeName"] for pod in rig.pods()).values()) == [1, 4]
    assert len({each.path for each in rig.proxy.sent("nominatedNodeName")}) == 5


def test_a_cheaper_node_is_ready_before_the_dear_one_drains(rig):
    rig.start_cluster()
    # A node is not replaced until it is older than provisionTimeout.
    rig.configure(a_group(bootTime="2s"), a_group("dear", "dear"), provisionTimeout="12s")
    rig.add_nodes("old", group="dear", machine="dear")
    rig.deploy("web", 2, cpu=1)
    wait_for(lambda: rig.running() == 2)
    rig.run()
    wait_for(lambda: not rig.nodes("dear"))
    rig.settle(nodes=1, running=2, bought=1)
    writes = rig.proxy.sent(f"{CREATE_NODE}|{TAINT}|{DELETE_NODE}")
    assert [each.method for each in writes] == ["POST", "PATCH", "DELETE"]


def test_nodes_for_large_pods_are_ordered_once_the_small_ones_are_bound(rig):
    # Were all 14 bought at once, the scheduler would spread the small pods over them, and 4 more would be needed.
    rig.start_cluster()
    rig.configure(a_group(), scaleDown="never")
    rig.deploy("little", 80, cpu="500m")
    rig.deploy("whole", 4, cpu=4)
    wait_for(lambda: all(pod["status"].get("conditions") for pod in rig.pods()), "the scheduler to give up")
    # While nodes join one by one, it is chance which pod is tried next. A scheduler that starts later goes by name.
    rig.plane.stop("kube-scheduler")
    replica = rig.run()
    wait_for(lambda: len(rig.nodes()) >= 10, "the first nodes")
    replica.wait_for_cycles(3)
    assert rig.bought() == 10

    def boot_slower_than_pods_bind(request):
        if request.matches(CREATE_NODE):
            wait_for(lambda: rig.running("little") == 80)

    rig.proxy.before.append(boot_slower_than_pods_bind)
    rig.plane.start_scheduler()
    rig.settle(nodes=14, running=84, bought=14)
    assert [each["added"] for each in replica.logged(action="Ordered")] == [10, 4]
