"""The life of each node and pod in a recording, from its changes."""

import math
from dataclasses import dataclass, field

from msgspec.structs import replace

from poolctl.kube.kinds import NODE, POD
from poolctl.kube.recording import Recording
from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.prices import is_serverless
from poolctl.snapshot.node_states import Expected, has_booted

_REMOVAL_TAINTS = (*keys.SCALING_DOWN, *keys.PEER_REMOVAL_TAINTS)
_AUTOSCALERS_TAINTS = (*_REMOVAL_TAINTS, "DeletionCandidateOfClusterAutoscaler")
_ANY_GROUP = Expected()


@dataclass(eq=False)
class NodeLife:
    since: float
    initial: bool  # it was there at the start
    versions: list[tuple[float, Node]]
    booted: float = math.inf
    gone: float = math.inf

    @property
    def name(self) -> str:
        return self.first.name

    @property
    def first(self) -> Node:
        return self.versions[0][1]

    @property
    def working(self) -> Node:
        """Its last form before anything was done to it, or happened to it."""
        forms = [node for _, node in reversed(self.versions)]
        return without_drain(next((node for node in forms if node.ready and not _is_closed(node)), forms[0]))

    def was_closed(self, since: float, until: float) -> bool:
        """Whether it was being drained, or was dead or gone, at any time between these."""
        ends = (*(at for at, _ in self.versions[1:]), self.gone)
        return self.gone <= until or any(
            at <= until and end >= since and at >= self.booted and (_is_closed(node) or not node.ready)
            for (at, node), end in zip(self.versions, ends, strict=True)
        )

    def was_drained(self, until: float) -> bool:
        return any(at <= until and _is_closed(node) for at, node in self.versions)


@dataclass(eq=False, slots=True)
class PodLife:
    first: Pod
    last: Pod
    since: float
    initial: bool
    order: int  # of its first change among all pods'; times can tie
    node: NodeLife | None = None
    bound: float = math.inf
    ready: float = math.inf
    left: float = math.inf  # when it finished, or began to stop
    left_order: float = math.inf
    gone: float = math.inf  # when it gave up its room
    finished: bool = False  # by itself, before anything asked it to stop
    refused: bool = False  # the scheduler found no node for it at first
    disruption: str = ""
    edits: list[tuple[float, Pod]] = field(default_factory=list)


class History:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.start, self.end = recording, recording.start, recording.end
        self.nodes: list[NodeLife] = []
        self.pods: list[PodLife] = []  # but for daemons, and those that have yet to pass their scheduling gates
        self.daemons: dict[str, Pod] = {}  # each as it last was, by key
        self._nodes: dict[str, NodeLife] = {}  # the latest of each name
        self._pods: dict[str, PodLife] = {}
        self._early: dict[str, list[PodLife]] = {}  # bound to a node that its own watch has yet to show
        for node in sorted(recording.first.nodes, key=lambda each: each.name):
            self._note_node(self.start, node.name, node, initial=True)
        for pod in sorted(recording.first.pods, key=lambda each: (each.created, each.namespace, each.name)):
            self._note_pod(self.start, -1, pod.key, pod)
        for order, (at, kind, key, value) in enumerate(recording.changes):
            if kind is NODE:
                self._note_node(at, key, value, initial=False)
            elif kind is POD:
                self._note_pod(at, order, key, value)
        # These are billed by the pod, whoever scales the cluster.
        virtual = {life for life in self.nodes if is_serverless(life.first)}
        self.virtual_nodes = len(virtual)
        self.pods_on_unknown_nodes = sum(map(len, self._early.values()))
        self.nodes = [life for life in self.nodes if life not in virtual]
        self.pods = [life for life in self.pods if life.bound == math.inf or (life.node and life.node not in virtual)]

    def _note_node(self, at: float, name: str, node: Node | None, *, initial: bool) -> None:
        life = self._nodes.get(name)
        if life and life.gone == math.inf and (node is None or node.uid != life.first.uid):
            life.gone = at
        if node is None:
            return
        if life is None or life.gone < math.inf:
            at = max(self._when_created(at, node.created), life.gone if life else self.start)
            life = self._nodes[name] = NodeLife(at, initial, [])
            self.nodes.append(life)
            for pod in self._early.pop(name, ()):
                pod.node = life
        life.versions.append((at, node))
        if life.booted == math.inf:
            # A held node is as ready as the cloud can make it.
            unheld = replace(node, taints=tuple(each for each in node.taints if each.key != keys.HOLD))
            life.booted = at if has_booted(unheld, _ANY_GROUP) else math.inf

    def _note_pod(self, at: float, order: int, key: str, pod: Pod | None) -> None:
        life = self._pods.get(key)
        if life and (pod is None or pod.uid != life.first.uid):
            _leave(self._pods.pop(key), at, order, gone=True)
            life = None
        if pod is None:
            return
        if pod.stays_with_node:
            if pod.node_name and not pod.finished and not pod.deleting:
                self.daemons[key] = pod
            return
        if life is None:
            if pod.finished or pod.deleting or pod.spec.gates:
                return
            at = self._when_created(at, pod.created)
            life = self._pods[key] = PodLife(pod, pod, at, order < 0, order)
            self.pods.append(life)
        self._follow(life, at, order, pod)

    def _follow(self, life: PodLife, at: float, order: int, pod: Pod) -> None:
        before, life.last = life.last, pod
        if pod.node_name and life.bound == math.inf:
            life.bound, life.node = at, self._nodes.get(pod.node_name)
            if life.node is None or life.node.gone < at:
                life.node = None
                self._early.setdefault(pod.node_name, []).append(life)
        if pod.ready:
            life.ready = min(life.ready, at)
        life.refused |= pod.unschedulable
        if life.left == math.inf:
            life.disruption = pod.disruption
            life.finished = pod.finished and not pod.deleting and not pod.disruption
        life.disruption = life.disruption or pod.disruption
        if pod.deleting or pod.finished:
            _leave(life, at, order, gone=pod.finished)
        elif _editable(pod) != _editable(before):
            life.edits.append((at, pod))

    def _when_created(self, seen: float, created: float) -> float:
        """After a broken watch, an object's own time is nearer the truth than when it was seen."""
        for since, until in self.recording.gaps:
            if since <= seen <= until and created < seen - 1:
                return max(since, created)
        return seen


def _leave(life: PodLife, at: float, order: int, *, gone: bool) -> None:
    life.left, life.left_order = min(life.left, at), min(life.left_order, order)
    if gone:
        life.gone = min(life.gone, at)


def _editable(pod: Pod) -> tuple[object, ...]:
    return pod.spec, pod.labels, pod.annotations, pod.resized


def _is_closed(node: Node) -> bool:
    return node.unschedulable or node.deleting or any(each.key in _REMOVAL_TAINTS for each in node.taints)


def without_drain(node: Node) -> Node:
    """The autoscaler that began to remove it is not in the replay, so poolctl decides afresh."""
    taints = tuple(each for each in node.taints if each.key not in _AUTOSCALERS_TAINTS)
    if not any(each.key in _REMOVAL_TAINTS for each in node.taints):
        return replace(node, taints=taints)
    # Cluster Autoscaler cordons what it drains.
    taints = tuple(each for each in taints if each.key != keys.UNSCHEDULABLE)
    return replace(node, taints=taints, unschedulable=False, deleting=False)
