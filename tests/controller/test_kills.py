"""The leader dies at each kind of write, once just before it lands and once just after."""

import signal
import threading

from poolctl.model import keys
from poolctl.testing import a_taint
from tests.controller.rig import CREATE_NODE, DELETE_NODE, EVICT, LEAVING, PROVIDER_WRITE, TAINT, a_group
from tests.support.installed import NAMESPACE
from tests.support.kubelet import STUCK
from tests.support.processes import wait_for
from tests.support.proxy import HANG_UP

LEDGER = r'^(POST|PUT) \S+/configmaps(?=.*"name":"poolctl-state").*'
LEASE_DURATION = ("--lease-duration", "6s")


class Assassin:
    """Keeps two replicas running, and kills whichever sends one of these writes."""

    def __init__(self, rig, **writes):
        self._rig, self._writes, self._lock = rig, writes, threading.Lock()
        self.pending = {(name, when) for name in writes for when in ("before", "after")}
        rig.install().before.append(lambda request: self._strike(request, "before"))
        rig.proxy.after.append(lambda request: self._strike(request, "after"))
        with self._lock:
            rig.run(*LEASE_DURATION)
            rig.run(*LEASE_DURATION)

    def _strike(self, request, when):
        with self._lock:
            victim = self._rig.replicas[request.sender]
            if not victim.is_running:
                return HANG_UP
            for name, pattern in self._writes.items():
                if (name, when) in self.pending and request.status < 300 and request.matches(pattern):
                    self.pending.remove((name, when))
                    victim.stop()
                    # Spares waiting for the Lease to expire, which other tests do.
                    self._rig.api.patch("Lease", "poolctl", {"spec": {"holderIdentity": ""}}, NAMESPACE)
                    self._rig.run(*LEASE_DURATION)
                    return HANG_UP
        return None


def test_growing(rig):
    rig.plane.start_scheduler()
    rig.plane.start_kubelet()
    rig.configure(a_group(steered=True, bootTime="1s"))
    rig.add_waiting(4)
    assassin = Assassin(
        rig,
        intent=LEDGER + "purchases",
        grow=PROVIDER_WRITE,
        register=CREATE_NODE,
        nominate="^PATCH .*nominatedNodeName",
        release='^PATCH .*"op":"remove"',
    )
    rig.settle(nodes=4, running=4, bought=4, timeout=400)
    assert assassin.pending == set()


def test_shrinking(rig):
    rig.start_cluster()
    rig.add_nodes("a", "b", "c", "d")
    rig.deploy("web", 4, cpu=1)
    wait_for(lambda: rig.running() == 4)
    assassin = Assassin(
        rig,
        timer=f"^PATCH .*{keys.UNNEEDED_SINCE}",
        taint=TAINT,
        evict=EVICT,
        intent=LEDGER + "endings",
        end=DELETE_NODE,
    )
    rig.settle(nodes=1, running=4, bought=0, timeout=400)
    assert assassin.pending == set()
    assert len(rig.proxy.sent(DELETE_NODE)) == 3


def test_cancelling_an_order_and_undoing_a_drain(rig):
    rig.plane.start_kubelet()
    rig.configure(a_group(stock=0, targetSize=3), drainTimeout="1s")
    rig.add_nodes("stalled", annotations={keys.DRAINED_BY: NAMESPACE}, taints=[a_taint(LEAVING, "1")])
    rig.add_waiting(1, node="stalled", annotations={STUCK: ""}, terminationGracePeriodSeconds=1)
    assassin = Assassin(rig, cancel=PROVIDER_WRITE + "(?!.*unfilled)", untaint=f'^PATCH .*"{keys.DRAIN_REASON}":null')
    wait_for(lambda: not assassin.pending, "every kill", 400)
    rig.settle(nodes=1, running=1, bought=0)
    assert rig.stored("poolctl-simulated", "orders.json")["groups"] == {"small": {}}


def test_a_leader_that_thaws_after_its_lease_writes_nothing_more(rig):
    rig.plane.start_scheduler()
    rig.plane.start_kubelet()
    rig.add_waiting(3)
    frozen = []

    def freeze_between_intent_and_order(request):
        if request.matches(LEDGER + "purchases") and not frozen:
            frozen.append(rig.replicas[request.sender])
            frozen[0].signal(signal.SIGSTOP)

    rig.install().after.append(freeze_between_intent_and_order)
    rig.run(*LEASE_DURATION)
    rig.run(*LEASE_DURATION)
    wait_for(lambda: rig.running() == 3)
    # With these nodes gone, the group is again at the size from which the frozen leader means to grow it.
    for pod in rig.pods():
        rig.api.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
    rig.settle(nodes=0, running=0, bought=3)

    (sleeper,), asleep = frozen, len(rig.proxy.requests)
    sleeper.signal(signal.SIGCONT)
    wait_for(lambda: sleeper.logged(event="lost the Lease"))
    rig.settle(nodes=0, running=0, bought=3)
    late = [each for each in rig.proxy.requests[asleep:] if each.sender == sleeper.name and each.is_write]
    assert [each for each in late if "/leases" not in each.path] == []
