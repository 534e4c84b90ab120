"""The replayed cluster's pods and nodes, with what kubelets and workload controllers do to them."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.taints import Taint
from poolctl.model.times import format_time
from poolctl.simulation.clock import Clock
from poolctl.simulation.workload import Arrival

Cause = Literal["Drain", "Preemption"]


@dataclass(eq=False, slots=True)
class Replica:
    """One pod of the workload. After an eviction it goes on as a new Pod."""

    arrival: Arrival
    left: float  # running time
    key: str = ""  # of its present Pod; empty once it is over
    since: float = 0.0  # when that Pod began to wait, or to run
    first_wait: float | None = None
    why_waiting: tuple[str, str] | None = None  # the planner's last reason and message


class Cluster:
    def __init__(self, clock: Clock, stop_time: float) -> None:
        self._clock, self._stop_time = clock, stop_time
        self._serials = itertools.count(1)
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}
        self.waiting: dict[str, Replica] = {}  # by pod key, the longest waiting first
        self.running: dict[str, Replica] = {}
        self.residents: dict[str, dict[str, Pod]] = {}  # by node name, then pod key; those that are stopping too
        self.version = 0  # changes with anything that a plan depends on
        self.requested: Counter[str] = Counter()  # by the running pods
        self.replicas: list[Replica] = []
        self.used_nodes: set[str] = set()
        self.evictions: Counter[Cause] = Counter()
        self.evicted: list[tuple[Replica, float]] = []  # with how long it then waited, once it ran again

    def state(self) -> ClusterState:
        return ClusterState(pods=list(self.pods.values()), nodes=list(self.nodes.values()))

    def admit(self, arrival: Arrival) -> None:
        replicas = [
            Replica(arrival, math.inf if arrival.duration is None else arrival.duration) for _ in range(arrival.count)
        ]
        self.replicas += replicas
        for replica in replicas:
            self._create(replica)
        if arrival.end is not None:
            self._clock.at(arrival.end, lambda: self._withdraw(replicas))

    def bind(self, key: str, node: str) -> None:
        replica = self.running[key] = self.waiting.pop(key)
        waited, replica.since = self._clock.now - replica.since, self._clock.now
        if replica.first_wait is None:
            replica.first_wait = waited
        else:
            self.evicted.append((replica, waited))
        self._put(replace(self.pods[key], node_name=node, nominated_node="", phase="Running", ready=True))
        self.requested.update(replica.arrival.pod.spec.requests)
        self.used_nodes.add(node)
        if replica.left < math.inf:
            self._clock.after(replica.left, lambda: self._finish(replica, key))

    def nominate(self, key: str, node: str) -> None:
        self._put(replace(self.pods[key], nominated_node=node))

    def evict(self, key: str, cause: Cause) -> None:
        """It holds its room while it stops. Its successor is created at once, and has only the rest to run."""
        replica = self.running.pop(key)
        replica.left = max(0.0, replica.left - (self._clock.now - replica.since))
        self.requested.subtract(replica.arrival.pod.spec.requests)
        self.evictions[cause] += 1
        self._put(replace(self.pods[key], deleting=True, ready=False))
        self._clock.after(self._stop_time, lambda: self._delete(key))
        self._create(replica)

    def add_node(self, node: Node) -> None:
        self.nodes[node.name], self.residents[node.name] = node, {}
        self.version += 1

    def remove_node(self, name: str) -> None:
        del self.nodes[name], self.residents[name]
        self.version += 1

    def taint(self, name: str, taint: Taint) -> None:
        self.nodes[name] = replace(self.nodes[name], taints=(*self.nodes[name].taints, taint))
        self.version += 1

    def untaint(self, name: str, key: str) -> None:
        node = self.nodes[name]
        self.nodes[name] = replace(node, taints=tuple(each for each in node.taints if each.key != key))
        self.version += 1

    def set_timer(self, name: str, *, running: bool) -> None:
        marks = {keys.UNNEEDED_SINCE: format_time(self._clock.now)} if running else {}
        self.nodes[name] = replace(self.nodes[name], annotations=Labels(marks))
        # The plan that starts a timer has already counted it from now.
        self.version += not running

    def _create(self, replica: Replica) -> None:
        template, now = replica.arrival.pod, self._clock.now
        name = f"{template.name}-{next(self._serials)}"
        pod = replace(template, name=name, uid=name, created=now)
        replica.key, replica.since = pod.key, now
        self.waiting[pod.key] = replica
        self._put(pod)

    def _withdraw(self, replicas: list[Replica]) -> None:
        for replica in replicas:
            self._finish(replica, replica.key)

    def _finish(self, replica: Replica, key: str) -> None:
        if not key or replica.key != key:
            return
        replica.key = ""
        self.waiting.pop(key, None)
        if self.running.pop(key, None):
            self.requested.subtract(replica.arrival.pod.spec.requests)
        self._delete(key)

    def _put(self, pod: Pod) -> None:
        self.pods[pod.key] = pod
        if pod.node_name:
            self.residents[pod.node_name][pod.key] = pod
        self.version += 1

    def _delete(self, key: str) -> None:
        if node := self.pods.pop(key).node_name:
            del self.residents[node][key]
        self.version += 1
