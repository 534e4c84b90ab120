"""The fake cluster's objects, with what kubelets and workload controllers do to them."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.resources import Resources
from poolctl.model.workloads import DaemonSet, DisruptionBudget
from poolctl.simulation.budgets import Budget, Statuses
from poolctl.simulation.clock import Clock
from poolctl.simulation.workload import Arrival

Cause = Literal["Drain", "Preemption", "NodeLost"]


@dataclass(eq=False, slots=True)
class Replica:
    """One pod of the workload. After an eviction it goes on as a new Pod."""

    arrival: Arrival
    left: float  # running time
    key: str = ""  # of its latest Pod; empty once it is over
    since: float = 0.0  # when that Pod began to wait, or to run
    first_wait: float | None = None
    why_waiting: tuple[str, str] | None = None  # the planner's last reason and message


class Volumes:
    """What storage controllers do as pods come and go. By default, nothing."""

    def create_for(self, pod: Pod, template: Pod) -> Pod:
        return pod

    def bind_for(self, pod: Pod, node: Node) -> None:
        pass

    def release_for(self, pod: Pod) -> None:
        pass


class Cluster:
    def __init__(self, clock: Clock, stop_time: float, budgets: Iterable[Budget] = ()) -> None:
        self._clock, self._stop_time = clock, stop_time
        self._serials = itertools.count(1)
        self._state: ClusterState | None = None
        self.budgets = list(budgets)
        self._statuses = Statuses(())
        self.volumes = Volumes()
        self.declared = ClusterState()  # DaemonSets, volumes and whatever else no controller here changes
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}
        self.waiting: dict[str, Replica] = {}  # by pod key, the longest waiting first
        self.running: dict[str, Replica] = {}
        self.released: dict[str, Replica] = {}  # pods that run on, out of their ReplicaSet, beside a successor
        # Replicas with no pod for now: a StatefulSet's whose last pod is stopping, or one that its named node refuses.
        self.held_up: list[Replica] = []
        self.residents: dict[str, dict[str, Pod]] = {}  # by node name, then pod key; those that are stopping too
        self.version = 0  # changes with anything that a plan depends on
        self.openings = 0  # counts the changes that may give a waiting pod room
        self.requested: Counter[str] = Counter()  # by the running pods
        self.replicas: list[Replica] = []
        self.used_nodes: set[str] = set()
        self.evictions: Counter[Cause] = Counter()
        self.evicted: list[tuple[Replica, float]] = []  # with how long it then waited, once it ran again

    @property
    def now(self) -> float:
        return self._clock.now

    def state(self) -> ClusterState:
        if self._state is None:
            pods, nodes = list(self.pods.values()), list(self.nodes.values())
            self._state = replace(self.declared, pods=pods, nodes=nodes, budgets=self.budget_statuses())
            if claims := self.declared.resource_claims:
                # Pods are made and bound here, so what the real scheduler allocated, and to which of them, is void.
                unallocated = [replace(each, allocation=None, owner_uid="", deleting=False) for each in claims]
                self._state = replace(self._state, resource_claims=unallocated)
        return self._state

    def budget_statuses(self) -> list[DisruptionBudget]:
        if self._statuses.budgets != self.budgets:
            self._statuses = Statuses(self.budgets)
        return self._statuses.of(self.pods.values(), self.templates) if self.budgets else []

    def templates(self) -> list[Pod]:
        """One for each pod that a controller wants."""
        return [each.arrival.pod for each in (*self.waiting.values(), *self.running.values(), *self.held_up)]

    def declare(self, objects: ClusterState) -> None:
        self.declared = objects
        self.touch()

    def touch(self) -> None:
        self._state = None
        self.version += 1

    def admit(self, arrival: Arrival) -> list[Replica]:
        left = math.inf if arrival.duration is None else arrival.duration
        replicas = [Replica(arrival, left) for _ in range(arrival.count)]
        self.replicas += replicas
        for replica in replicas:
            if arrival.running_as:
                self._resume(replica)
            else:
                self._create(replica)
        if arrival.end is not None:
            self._clock.at(arrival.end, lambda: self.withdraw(replicas))
        return replicas

    def withdraw(self, replicas: Iterable[Replica], *, gracefully: bool = False) -> None:
        for replica in replicas:
            key, replica.key = replica.key, ""
            if replica in self.held_up:
                self.held_up.remove(replica)
                self.touch()
            elif self.waiting.pop(key, None):
                self._delete(key)
            elif key:
                self._stop(key, None if gracefully else 0.0)

    def bind(self, key: str, node: str) -> None:
        replica = self.running[key] = self.waiting.pop(key)
        waited, replica.since = self._clock.now - replica.since, self._clock.now
        if replica.first_wait is None:
            replica.first_wait = waited
        else:
            self.evicted.append((replica, waited))
        pod = replace(self.pods[key], node_name=node, nominated_node="", unschedulable=False, started=self._clock.now)
        self._put(pod)
        self.volumes.bind_for(pod, self.nodes[node])
        self._run(pod, replica.arrival.ready_time)
        self._count_running(replica, pod)

    def change(self, replica: Replica, template: Pod) -> None:
        """Its pod is resized or labelled in place, and its successors will be like it."""
        before, replica.arrival = replica.arrival.pod, dataclasses.replace(replica.arrival, pod=template)
        if replica.key in self.running:
            self.requested.subtract(before.spec.requests)
            self.requested.update(template.spec.requests)
        if replica in (self.running.get(replica.key), self.waiting.get(replica.key)):
            fields = {name: getattr(template, name) for name in ("spec", "labels", "annotations", "resized")}
            self._put(replace(self.pods[replica.key], **fields))

    def add_daemon(self, template: Pod, node: str) -> None:
        """Start a pod like this one on a node, which may have yet to register."""
        stem = template.owner.name if template.owner and template.owner.kind != "Node" else ""
        name = f"{stem or template.name.removesuffix(f'-{template.node_name}')}-{node}"
        pod = replace(template, name=name, uid=name, created=self._clock.now, node_name=node, deleting=False)
        self.place(replace(pod, phase="Running", ready=True))

    def place(self, pod: Pod) -> None:
        """A bound pod that no controller replaces: a daemon, or one that is stopping."""
        pod = _with_uid(pod)
        self.residents.setdefault(pod.node_name, {})
        self._put(pod)
        if pod.deleting:
            left = self._stop_time if pod.grace_ends is None else pod.grace_ends - self._clock.now
            self._clock.after(max(0.0, min(left, self._stop_time)), lambda: self._end(pod))

    def set_daemon_sets(self, daemon_sets: Sequence[DaemonSet]) -> None:
        """The pods of those that have changed are replaced at once."""
        outdated = {(each.namespace, each.name) for each in self.declared.daemon_sets if each not in daemon_sets}
        self.declare(replace(self.declared, daemon_sets=daemon_sets))
        for key in [key for key, pod in self.pods.items() if _daemon_set_of(pod) in outdated]:
            self._delete(key)
        for node in self.nodes.values():
            self._start_daemons(node)

    def nominate(self, key: str, node: str) -> None:
        self._put(replace(self.pods[key], nominated_node=node))

    def mark_unschedulable(self) -> None:
        for key in self.waiting:
            if not self.pods[key].unschedulable:
                self._put(replace(self.pods[key], unschedulable=True))

    def evict(self, key: str, cause: Cause) -> None:
        """The pod holds its room while it stops, and its successor runs only for the time that was left."""
        if key in self.released:
            self.evictions[cause] += 1
            self._stop(key, None)
            return
        replica = self.running[key]
        replica.left = max(0.0, replica.left - (self._clock.now - replica.since))
        self.evictions[cause] += 1
        self._stop(key, None)
        self._create(replica)

    def release(self, key: str) -> None:
        pod, replica = self.pods[key], self.running.pop(key)
        assert pod.owner
        self.released[key] = replica
        replica.left = max(0.0, replica.left - (self._clock.now - replica.since))
        labels = Labels(each for each in pod.labels.items() if each[0] != keys.TEMPLATE_HASH)
        marks = Labels({**pod.annotations, keys.RELEASED_FROM: pod.owner.name})
        self._put(replace(pod, owner=None, labels=labels, annotations=marks))
        self._create(replica)

    def put_back(self, key: str) -> None:
        """Its ReplicaSet keeps the successor only if that is Ready."""
        replica = self.released[key]
        if not replica.key or (replica.key in self.running and self.pods[replica.key].ready):
            self._stop(key, None)
            return
        self.withdraw([replica], gracefully=True)
        replica.key, self.running[key], template = key, self.released.pop(key), replica.arrival.pod
        self._put(
            replace(self.pods[key], owner=template.owner, labels=template.labels, annotations=template.annotations)
        )

    def put_node(self, node: Node, *, quiet: bool = False) -> None:
        """Add or change a node. A `quiet` change is one that cannot alter the latest plan."""
        before, self.nodes[node.name] = self.nodes.get(node.name), node
        residents = self.residents.setdefault(node.name, {})
        self._state, self.version = None, self.version + (not quiet)
        self.openings += before is None or (before.taints, before.labels) != (node.taints, node.labels)
        if before and before.ready != node.ready:
            for pod in list(residents.values()):
                if not node.ready:
                    self._put(replace(pod, ready=False))
                elif pod.deleting:
                    self._end(pod)
                else:
                    self._run(pod, 0.0)
        self._start_daemons(node)

    def remove_node(self, name: str) -> None:
        del self.nodes[name]
        for key in list(self.residents[name]):
            if key in self.running or key in self.released:
                self.evict(key, "NodeLost")
            if key in self.residents[name]:
                self._delete(key)
        del self.residents[name]
        self.touch()

    def _start_daemons(self, node: Node) -> None:
        if not self.declared.daemon_sets:
            return
        there = set(map(_daemon_set_of, self.residents[node.name].values()))
        for each in self.declared.daemon_sets:
            name, spec = f"{each.name}-{node.name}", each.pod.spec
            if (
                (each.namespace, each.name) not in there
                and f"{each.namespace}/{name}" not in self.pods
                and each.pod.spec.suits(node)
                and self._has_room(node, spec.requests)
            ):
                pod = replace(each.pod, name=name, uid=name, created=self._clock.now, node_name=node.name)
                self._put(pod)
                self._run(pod, 0.0)

    def _has_room(self, node: Node, requests: Resources) -> bool:
        taken = (pod.spec.requests for pod in self.residents[node.name].values())
        return node.allocatable.covers(Resources.total((requests, *taken)))

    def _resume(self, replica: Replica) -> None:
        assert replica.arrival.running_as
        pod = _with_uid(replica.arrival.running_as)
        replica.key, replica.since, replica.first_wait = pod.key, self._clock.now, 0.0
        self.running[pod.key] = replica
        self._put(pod)
        if pod.phase == "Pending":
            self._run(pod, replica.arrival.ready_time)
        self._count_running(replica, pod)

    def _count_running(self, replica: Replica, pod: Pod) -> None:
        self.requested.update(pod.spec.requests)
        self.used_nodes.add(pod.node_name)
        if replica.left < math.inf:
            self._clock.after(replica.left, lambda: self.withdraw([replica] if self._is_live(pod) else []))

    def _create(self, replica: Replica) -> None:
        template, now = replica.arrival.pod, self._clock.now
        is_first = replica.arrival.real and replica.first_wait is None
        replica.key = template.key if is_first else replica.key
        named = self.nodes.get(template.node_name)
        stateful = template.owner is not None and template.owner.kind == "StatefulSet"
        if (stateful and replica.key in self.pods) or (
            template.node_name and not (named and self._has_room(named, template.spec.requests))
        ):
            replica.key = replica.key or template.key
            self.held_up.append(replica)
            return
        uids = (f"{template.name}-{serial}" for serial in self._serials)
        uid = next(each for each in uids if f"{template.namespace}/{each}" not in self.pods)
        keeps_name = (stateful or is_first) and replica.key and replica.key not in self.pods
        name = replica.key.partition("/")[2] if keeps_name else uid
        pod = replace(
            template, name=name, uid=uid, created=min(template.created, now) if is_first else now, node_name=""
        )
        pod = self.volumes.create_for(pod, template)
        replica.key, replica.since = pod.key, now
        self.waiting[pod.key] = replica
        self._put(pod)
        if named:
            self.bind(pod.key, named.name)

    def _run(self, pod: Pod, ready_time: float) -> None:
        if self._is_live(pod) and self.nodes[pod.node_name].ready:
            self._put(replace(self.pods[pod.key], phase="Running", ready=not ready_time))
            if ready_time:
                self._clock.after(ready_time, lambda: self._run(pod, 0.0))

    def _is_live(self, pod: Pod) -> bool:
        found = self.pods.get(pod.key)
        return found is not None and found.uid == pod.uid and not found.deleting

    def _stop(self, key: str, seconds: float | None) -> None:
        arrival = (self.released.pop(key, None) or self.running.pop(key)).arrival
        self.requested.subtract(arrival.pod.spec.requests)
        if seconds is None:
            seconds = self._stop_time if arrival.stop_time is None else arrival.stop_time
        pod = replace(self.pods[key], deleting=True, ready=False, grace_ends=self._clock.now + seconds)
        self._put(pod)
        if seconds:
            self._clock.after(seconds, lambda: self._end(pod))
        else:
            self._end(pod)

    def _end(self, pod: Pod) -> None:
        """Only a working kubelet confirms that a pod has stopped."""
        found = self.pods.get(pod.key)
        if found and found.uid == pod.uid and (node := self.nodes.get(pod.node_name)) and node.ready:
            self._delete(pod.key)

    def _put(self, pod: Pod) -> None:
        self.pods[pod.key] = pod
        if pod.node_name:
            self.residents[pod.node_name][pod.key] = pod
        self.touch()

    def _delete(self, key: str) -> None:
        pod = self.pods.pop(key)
        if pod.node_name:
            del self.residents[pod.node_name][key]
            self.openings += 1
        self.volumes.release_for(pod)
        self.touch()
        held_up, self.held_up = self.held_up, []
        for replica in held_up:
            self._create(replica)


def _with_uid(pod: Pod) -> Pod:
    """The actuator tells pods apart by it, and a manifest lacks it."""
    return pod if pod.uid else replace(pod, uid=pod.key)


def _daemon_set_of(pod: Pod) -> tuple[str, str] | None:
    return (pod.namespace, pod.owner.name) if pod.owner and pod.owner.kind == "DaemonSet" else None
