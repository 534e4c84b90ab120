"""The Python API. `poolctl` exports it, and docs/python.md describes it."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self, TypeVar

from poolctl.config.load import load_config, parse_config
from poolctl.config.schema import Config, Settings
from poolctl.config.values import near_match, quoted
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.dump import read_dumps
from poolctl.model import traits
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.resources import CPU, MEMORY
from poolctl.model.storage import Claim, Volume
from poolctl.model.times import parse_now
from poolctl.planner.discovery import resolve
from poolctl.planner.inference import infer
from poolctl.planner.planning import plan
from poolctl.planner.result import Plan
from poolctl.predicates.base import Reason
from poolctl.predicates.filters.resources import Resource
from poolctl.predicates.registry import Registry
from poolctl.predicates.scheduler import Scheduler
from poolctl.snapshot.classes import Priorities

T = TypeVar("T")
ConfigSource = str | PathLike[str] | Mapping[str, Any]


class Split(NamedTuple):
    fitting: list[Pod]
    short_of_cpu: list[Pod]
    short_of_memory: list[Pod]


class Cluster:
    """A cluster as it was when it was read. Nothing here changes a real one. Use it from one thread at a time.

    Make one with a `from_` method. A pod is given as a Pod or as namespace/name, and a node as a Node or by name.
    """

    def __init__(self, state: ClusterState, config: Config | None, registry: Registry | None) -> None:
        self._state, self._config, self._registry = state, config, registry or Registry.default()
        self._settings = config.settings if config else Settings()
        self._predicates = self._registry.build(self._settings.predicates)
        self._pods = {pod.key: pod for pod in sorted(state.pods, key=lambda pod: pod.key)}
        self._nodes = {node.name: node for node in sorted(state.nodes, key=lambda node: node.name)}

    @classmethod
    def from_files(
        cls, *paths: str | PathLike[str], config: ConfigSource | None = None, registry: Registry | None = None
    ) -> Self:
        """From dumps, manifests or snapshots, as `--from` reads them. `config` is a file, or a mapping of its keys."""
        if not paths:
            raise InputError("name at least one file to read the cluster from")
        checked = _config(config)
        return cls(read_dumps(paths), checked, registry)

    @classmethod
    def from_objects(
        cls,
        objects: Iterable[Mapping[str, Any]],
        *,
        config: ConfigSource | None = None,
        registry: Registry | None = None,
    ) -> Self:
        """From Kubernetes objects as plain dicts, or from one List of them."""
        if isinstance(objects, str | PathLike):
            raise InputError("objects: this is a path or text; read a file with Cluster.from_files")
        checked = _config(config)
        return cls(cluster_from_objects([objects] if isinstance(objects, Mapping) else objects), checked, registry)

    @classmethod
    def from_kubeconfig(
        cls,
        path: str | PathLike[str] | None = None,
        context: str | None = None,
        *,
        config: ConfigSource | None = None,
        registry: Registry | None = None,
    ) -> Self:
        """From a live cluster, found as kubectl finds it. Providers and the controller's state are not read."""
        from poolctl.kube.client import KubeClient
        from poolctl.kube.live import read_cluster

        checked = _config(config)
        enabled = checked.opt_ins if checked else []
        return cls(read_cluster(KubeClient.connect(path, context, read_only=True), enabled), checked, registry)

    @property
    def pods(self) -> list[Pod]:
        return list(self._pods.values())

    @property
    def nodes(self) -> list[Node]:
        return list(self._nodes.values())

    def pod(self, name: str) -> Pod:
        return _find("pod", self._pods, _namespaced(name))

    def node(self, name: str) -> Node:
        return _find("node", self._nodes, name)

    def claim(self, name: str) -> Claim:
        return _find("claim", self._claims, _namespaced(name))

    def volume(self, name: str) -> Volume:
        return _find("volume", self._scheduler.trial.classes.storage.volumes, name)

    def pods_on(self, node: Node | str) -> list[Pod]:
        """The unfinished pods that are bound to it."""
        return list(self._by_node.get(self.node(_name(node)).name, ()))

    def budgets_of(self, pod: Pod | str) -> list[str]:
        """The names of the disruption budgets that select it."""
        return sorted(budget.name for budget in traits.budgets_of(self._pod(pod), self._state.budgets))

    def pods_below(self, priority: int | str | None = None) -> list[Pod]:
        """Those below a priority, given as a value or as a PriorityClass's name. By default, all but critical ones."""
        threshold = traits.priority_threshold(priority, self._state.priority_classes)
        priorities = Priorities(self._state, self._settings)
        return [pod for pod in self._pods.values() if priorities.priority(pod.spec) < threshold]

    def reasons(self, pod: Pod | str, node: Node | str) -> list[Reason]:
        """Every reason why the pod does not fit the node now. It fits if there is none."""
        return self._scheduler.reasons(self._pod(pod), self._row(node))

    def fits(self, pod: Pod | str, node: Node | str) -> bool:
        return not self.reasons(pod, node)

    def scores(self, pod: Pod | str) -> dict[str, int]:
        """The scheduler's score for each node that the pod fits, by name, best first."""
        scheduler, found = self._scheduler, self._pod(pod)
        rows = scheduler.passing(found)
        names = (scheduler.trial.nodes[row].name for row in rows.tolist())
        return dict(sorted(zip(names, scheduler.scores(found, rows).tolist(), strict=True), key=lambda pair: -pair[1]))

    def split_by_room(self, pods: Iterable[Pod | str], node: Node | str) -> Split:
        """Deal these pods, in order, into the cpu and memory that the node has left. No other rule is asked."""
        row, split = self._row(node), Split([], [], [])
        left = {name: self._scheduler.fit.left(Resource(name)).values.item(row) for name in (CPU, MEMORY)}
        for pod in map(self._pod, pods):
            here = pod.node_name == _name(node) and not pod.finished
            asked = {name: 0 if here else pod.spec.requests[name] for name in left}
            if asked[CPU] > max(left[CPU], 0):
                split.short_of_cpu.append(pod)
            elif asked[MEMORY] > max(left[MEMORY], 0):
                split.short_of_memory.append(pod)
            else:
                split.fitting.append(pod)
                left = {name: left[name] - asked[name] for name in left}
        return split

    def plan(self, now: datetime | str | None = None) -> Plan:
        """What one cycle would do, as `poolctl plan` says. `now` defaults to a snapshot's time, else the present."""
        known = infer(self._state) if self._config is None else resolve(self._state, self._config)
        return plan(known.state, known.config, _moment(now, known.state), registry=self._registry)

    def __repr__(self) -> str:
        return f"<Cluster of {len(self._nodes)} nodes and {len(self._pods)} pods>"

    @cached_property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self._state, self._settings, self._predicates)

    @cached_property
    def _claims(self) -> dict[str, Claim]:
        return {f"{claim.namespace}/{claim.name}": claim for claim in self._state.claims}

    @cached_property
    def _by_node(self) -> Mapping[str, Sequence[Pod]]:
        found: dict[str, list[Pod]] = {}
        for pod in self._pods.values():
            if not pod.finished:
                found.setdefault(pod.node_name, []).append(pod)
        return found

    def _pod(self, pod: Pod | str) -> Pod:
        return self.pod(pod if isinstance(pod, str) else pod.key)

    def _row(self, node: Node | str) -> int:
        return _find("node", self._scheduler.trial.rows, _name(node))


def _config(source: ConfigSource | None) -> Config | None:
    if source is None:
        return None
    return parse_config(source) if isinstance(source, Mapping) else load_config(source)


def _name(node: Node | str) -> str:
    return node if isinstance(node, str) else node.name


def _namespaced(name: str) -> str:
    return name if "/" in name else f"default/{name}"


def _find(kind: str, known: Mapping[str, T], name: str) -> T:
    if name not in known:
        raise InputError(f"there is no {kind} {quoted(name)}{near_match(name, list(known))}")
    return known[name]


def _moment(now: datetime | str | None, state: ClusterState) -> float:
    if now is None:
        return time.time() // 1 if state.taken is None else state.taken
    if isinstance(now, datetime) and now.utcoffset() is None:
        raise InputError("now: the datetime has no time zone; give it one, such as datetime.UTC")
    try:
        return parse_now(str(now))
    except ValueError as error:
        raise InputError(f"now: {error}") from error
