"""Putting a real cluster into the fake one, and playing back what was not its autoscaler's doing."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import partial

from msgspec.structs import replace

from poolctl.kube.kinds import BY_NAME, DAEMON_SET, NODE, POD, Kind
from poolctl.kube.recording import Change
from poolctl.model.groups import MAX_COUNT
from poolctl.model.node import Node
from poolctl.model.workloads import DisruptionBudget
from poolctl.simulation.budgets import Budget
from poolctl.simulation.clock import Clock
from poolctl.simulation.cloud import Cloud
from poolctl.simulation.cluster import Cluster, Replica
from poolctl.simulation.real.demand import Demand, is_replica
from poolctl.simulation.real.history import NodeLife
from poolctl.simulation.real.origin import Origin
from poolctl.simulation.real.volumes import CLAIM, VOLUME, Provisioner

_BUDGET = BY_NAME["PodDisruptionBudget"]
# These describe the recorded nodes, and where the recorded pods ran.
_NOT_FOLLOWED = (NODE, POD, *(BY_NAME[name] for name in ("CSINode", "CSIStorageCapacity", "VolumeAttachment")))
# A controller ranks its pods once, and then deletes all that it has too many of. Their events come within this time.
_ONE_SCALING = 1.0


def first_objects(origin: Origin, cluster: Cluster) -> None:
    """What is neither a node nor a pod. The cloud needs it for its prices."""
    objects = replace(origin.real.everything, pods=(), volume_attachments=(), groups=(), daemon_sets=())
    cluster.declare(replace(objects, prices=origin.prices))


class Playback:
    def __init__(self, origin: Origin, clock: Clock, cluster: Cluster, cloud: Cloud) -> None:
        self._origin, self._clock, self._cluster, self._cloud = origin, clock, cluster, cloud
        self._first = origin.real.recording.first
        self._provisioner = Provisioner(cluster, origin.real.recording)
        self._replicas: dict[Hashable, list[Replica]] = defaultdict(list)  # those that can stand in for each other

    def begin(self) -> None:
        cluster, real = self._cluster, self._origin.real
        cluster.volumes = self._provisioner
        self._cloud.names_taken = {life.name for life in real.history.nodes}
        for life in real.history.nodes:
            self._add_node(life)
        for pod in self._first.pods:
            if pod.node_name in cluster.nodes and not pod.finished and (pod.stays_with_node or pod.deleting):
                cluster.place(pod)
        for each in real.demands:
            if each.lives[0].initial:
                self._admit(each)
            else:
                self._clock.at(each.arrival.start, partial(self._admit, each))
        self._schedule_scaling(real.demands)
        cluster.set_daemon_sets(self._first.daemon_sets)
        self._set_first_budgets()
        for group, count in self._origin.on_order.items():
            self._cloud.grow(group, self._cloud.size(group), self._cloud.size(group) + count)
        for change in real.recording.changes:
            if change.kind not in _NOT_FOLLOWED:
                self._clock.at(change.at, partial(self._follow, change))

    def _add_node(self, life: NodeLife) -> None:
        """A group's nodes are poolctl's to add and remove. Any other does as it did."""
        origin, clock = self._origin, self._clock
        if group := origin.group_of.get(life.name):
            if life.initial:
                self._adopt(life, group)
            return
        if life.initial:
            self._add_outsider(life)
        else:
            clock.at(life.since, partial(self._add_outsider, life))
        for at, node in life.versions[1:]:
            clock.at(at, partial(self._cluster.put_node, node))
        if life.gone < math.inf:
            clock.at(life.gone, partial(self._cloud.end, life.name))

    def _add_outsider(self, life: NodeLife) -> None:
        self._cloud.adopt(life.working, "")
        self._cluster.put_node(life.first)

    def _adopt(self, life: NodeLife, group: str) -> None:
        node, booted = self._origin.nodes[life.name], self._origin.booted_forms.get(life.name)
        machine = self._cloud.adopt(booted or self._origin.working(life), group)
        self._cluster.put_node(
            replace(node, uid=machine.node.uid, provider_id=machine.node.provider_id, deleting=False)
        )
        if booted:
            known = self._clock.now < life.booted < math.inf
            due = life.booted if known else node.created + self._cloud.draw_boot_time(group)
            self._clock.at(due, partial(self._finish_booting, booted))

    def _finish_booting(self, booted: Node) -> None:
        if node := self._cluster.nodes.get(booted.name):
            # What the controller has written on it since the start stays.
            added = [each for each in node.taints if each not in self._origin.nodes[node.name].taints]
            taints = tuple(dict.fromkeys((*booted.taints, *added)))
            self._cluster.put_node(
                replace(booted, uid=node.uid, provider_id=node.provider_id, annotations=node.annotations, taints=taints)
            )

    def _admit(self, demand: Demand) -> None:
        replicas = self._cluster.admit(demand.arrival)
        if (kind := _kind_of_replica(demand)) is not None:
            self._replicas[kind] += replicas
        elif demand.end < math.inf:
            self._clock.at(demand.end, lambda: self._cluster.withdraw(replicas, gracefully=True))
        for at, pod in demand.edits:
            self._clock.at(at, partial(self._cluster.change, replicas[0], pod))

    def _schedule_scaling(self, demands: Sequence[Demand]) -> None:
        ends: dict[Hashable, list[list[Demand]]] = defaultdict(list)
        for each in sorted((each for each in demands if each.end < math.inf), key=lambda each: each.end):
            if (kind := _kind_of_replica(each)) is not None:
                batches = ends[kind]
                if batches and each.arrival.start <= batches[-1][0].end > each.end - _ONE_SCALING:
                    batches[-1].append(each)
                else:
                    batches.append([each])
        for kind, batches in ends.items():
            for batch in batches:
                self._clock.at(batch[0].end, partial(self._scale_down, kind, len(batch)))

    def _scale_down(self, kind: Hashable, count: int) -> None:
        """As a ReplicaSet picks: pods that wait, then unready ones, those on its most crowded nodes, the young."""
        pods, replicas = self._cluster.pods, self._replicas[kind]
        crowds = Counter(pods[each.key].node_name for each in replicas)

        def rank(replica: Replica) -> tuple[bool, bool, bool, int, int, int]:
            pod = pods[replica.key]
            age = int(math.log2(max(1.0, self._clock.now - pod.created)))
            is_next = replica.arrival.start == self._clock.now  # it came with this scaling, so it is not its victim
            return is_next, bool(pod.node_name), pod.ready, -crowds[pod.node_name], age, zlib.crc32(pod.uid.encode())

        replicas.sort(key=rank)
        self._cluster.withdraw(replicas[:count], gracefully=True)
        del replicas[:count]

    def _set_first_budgets(self) -> None:
        """Each allows at the start what it really allowed, even where the input lacks some of its pods."""
        cluster, real = self._cluster, [each for each in self._first.budgets if each.selector is not None]
        cluster.budgets = [_budget(each, 0) for each in real]
        healthy = (each.current_healthy for each in cluster.budget_statuses())
        cluster.budgets = [_budget(*pair) for pair in zip(real, healthy, strict=True)]
        cluster.touch()

    def _follow(self, change: Change) -> None:
        cluster, kind, value = self._cluster, change.kind, change.value
        if kind in (CLAIM, VOLUME):
            self._provisioner.follow(change)
        elif kind is _BUDGET:
            budgets = {kind.key(each.namespace, each.name): each for each in cluster.budgets}
            budget = _budget(value, value.current_healthy) if value and value.selector is not None else None
            if budgets.pop(change.key, None) != budget:
                cluster.budgets = [*budgets.values(), *filter(None, [budget])]
                cluster.touch()
        else:
            kept = [each for each in getattr(cluster.declared, kind.field) if _key(kind, each) != change.key]
            objects = [*kept, value] if value else kept
            if kind is DAEMON_SET:
                cluster.set_daemon_sets(objects)
            else:
                cluster.declare(replace(cluster.declared, **{kind.field: objects}))


def _key(kind: Kind, value: object) -> str:
    return kind.key(getattr(value, "namespace", None), getattr(value, "name", ""))


def _kind_of_replica(demand: Demand) -> Hashable | None:
    pod = demand.arrival.pod
    if not is_replica(pod) or demand.edits:
        return None
    return pod.namespace, pod.owner, pod.spec, pod.labels, pod.annotations, pod.claims


def _budget(real: DisruptionBudget, healthy: int) -> Budget:
    """Only its status is known. How many pods it wants healthy follows from the demand, not from the autoscaler."""
    assert real.selector is not None
    if real.allowed:
        least = max(0, healthy - real.allowed)
    elif real.desired_healthy:
        least = max(0, real.desired_healthy + healthy - real.current_healthy)
    else:
        # Its last pod is down, or else Kubernetes could not compute its status, and refuses every eviction.
        least = MAX_COUNT if healthy and not real.current_healthy else 0
    return Budget(real.namespace, real.name, real.selector, least, always_evict_unready=real.always_evict_unready)
