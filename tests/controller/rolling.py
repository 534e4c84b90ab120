"""A live fleet with budgets, zone spread, a daemon and a reservation, whose image can be changed."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

from poolctl.model import keys
from poolctl.model.resources import parse_amount
from poolctl.testing import a_budget, a_daemon_set
from tests.controller.rig import EVICT, LEAVING, a_group
from tests.support.kubelet import Kubelet
from tests.support.processes import wait_for

BAD = "bad"
SLOTS, SLOT_CPU, NODE_CPU = 2, 2000, 4000
_CPUS = (1, 0.5, 1.5)


class _Kubelet(Kubelet):
    """On a node with the bad image, no daemon ever starts."""

    def _tend(self, pod):
        if pod["metadata"]["labels"].get("app") == "agent" and "deletionTimestamp" not in pod["metadata"]:
            node = self._api.get("Node", pod["spec"]["nodeName"])
            if node is None or image_of(node) == BAD:
                return
        super()._tend(pod)


def image_of(node):
    return node["metadata"].get("annotations", {}).get(keys.SIMULATED_IMAGE)


@dataclass
class Roll:
    nodes_before: int
    nodes_after: int
    pods: int
    evictions: int
    most_down: int  # replicas of one service at once; each has a budget of one
    fewest_slots: int  # of the reservation, free on nodes that are not draining
    seconds: float


class Fleet:
    def __init__(self, rig, services, replicas, **settings):
        self.rig, self._replicas, self._settings = rig, replicas, settings
        self._apps = [f"app{number}" for number in range(services)]
        rig.install()
        rig.plane.start_scheduler()
        rig.plane.start_controller_manager()
        self._kubelet = _Kubelet(rig.api)
        self.release("v1")
        rig.api.create(a_daemon_set("agent", cpu="250m", tolerations=[{"operator": "Exists"}]))
        self.replica = rig.run()
        wait_for(lambda: len(rig.nodes()) >= 3, "a node in each zone", timeout=120)
        for number, app in enumerate(self._apps):
            spread = {
                "maxSkew": 1,
                "topologyKey": keys.ZONE,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"app": app}},
            }
            rig.deploy(app, replicas, cpu=_CPUS[number % 3], topologySpreadConstraints=[spread])
            rig.api.create(a_budget(app, {"app": app}, maxUnavailable=1))
        self.wait_for_rest()

    def close(self):
        self._kubelet.stop()

    def release(self, image):
        groups = [a_group(zone, zone=zone, image=image) | {"minSize": 1} for zone in "abc"]
        reserved = {"name": "pay", "pool": "main", "count": SLOTS, "resources": {"cpu": f"{SLOT_CPU}m"}}
        settings = {"replaceDrifted": True, "maxConcurrentDrains": 3, "scaleDownAfter": "2s", **self._settings}
        self.rig.configure(*groups, capacity_groups=[reserved], **settings)

    def evictions(self):
        return len(self.rig.proxy.sent(EVICT))

    def wait_for_rest(self, timeout=600):
        """Every pod runs, and poolctl has done nothing for longer than a cool-down."""

        def rests():
            before = len(self.replica.logged(action="Ordered")), len(self.replica.logged(action="DrainStarted"))
            self.replica.wait_for_cycles(7)
            after = len(self.replica.logged(action="Ordered")), len(self.replica.logged(action="DrainStarted"))
            return before == after and not self.rig.tainted() and self._sample() == (0, SLOTS)

        wait_for(rests, "the cluster to rest", timeout=timeout)

    def roll(self, image, timeout=300):
        before, evicted, samples, done = len(self.rig.nodes()), self.evictions(), [], threading.Event()

        def watch():
            while not done.wait(0.3):
                samples.append(self._sample())

        watcher, start = threading.Thread(target=watch), time.monotonic()
        watcher.start()
        try:
            self.release(image)
            wait_for(lambda: set(map(image_of, self.rig.nodes().values())) == {image}, "the new image", timeout=timeout)
            seconds = time.monotonic() - start
            self.wait_for_rest()
        finally:
            done.set()
            watcher.join()
        down, slots = zip(*samples, strict=True)
        pods = len(self._apps) * self._replicas
        return Roll(before, len(self.rig.nodes()), pods, self.evictions() - evicted, max(down), min(slots), seconds)

    def _sample(self):
        """The most replicas that one service lacks, and the free slots."""
        pods, nodes = self.rig.pods(), self.rig.nodes()
        used, ready = Counter(), Counter()
        for pod in pods:
            used[pod["spec"].get("nodeName")] += parse_amount(
                "cpu", pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
            )
            running = pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
            ready[pod["metadata"]["labels"]["app"]] += running
        usable = (
            name for name, node in nodes.items() if all(t["key"] != LEAVING for t in node["spec"].get("taints", ()))
        )
        slots = sum((NODE_CPU - max(used[name], 250)) // SLOT_CPU for name in usable)
        return max(self._replicas - ready[app] for app in self._apps), min(slots, SLOTS)
