"""The actuator's environment in a fake cluster. Every call is made at once, on the caller's thread."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from msgspec.structs import replace

from poolctl.actuator.interfaces import Changes, Environment, EvictionRefused, Named, Written
from poolctl.actuator.ledger import Ledger
from poolctl.kube.errors import ApiError
from poolctl.kube.kinds import Kind
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.groups import GroupStatus, Pause
from poolctl.model.node import Node
from poolctl.model.pod import Owner, Pod
from poolctl.model.storage import Volume
from poolctl.model.taints import Taint
from poolctl.model.workloads import Deployment
from poolctl.providers.provider_set import ProviderSet
from poolctl.simulation.budgets import eviction_refusal
from poolctl.simulation.clock import Clock
from poolctl.simulation.cluster import Cluster
from poolctl.snapshot.lone_replicas import deployment_name

T = TypeVar("T")


def fake_environment(clock: Clock, cluster: Cluster, *, skipping: bool = True) -> Environment:
    """Without `skipping`, the actuator plans in every cycle, which must come to the same."""
    return Environment(
        clock=clock,
        watch=FakeWatch(cluster) if skipping else _RestlessWatch(cluster),
        cluster=FakeApi(clock, cluster),
        store=_Store(),
        pauses=_NoPauses(),
        events=_NoEvents(),
        workers=_InlineWorkers(),
    )


class FakeWatch:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    @property
    def version(self) -> int:
        return self._cluster.version

    def state(self) -> ClusterState:
        return self._cluster.state()

    def nodes(self) -> Sequence[Node]:
        return list(self._cluster.nodes.values())

    def node(self, name: str) -> Node | None:
        return self._cluster.nodes.get(name)

    def pod(self, namespace: str, name: str) -> Pod | None:
        return self._cluster.pods.get(f"{namespace}/{name}")

    def wait_until_seen(self, written: Written, timeout: float) -> bool:
        return True


class _RestlessWatch(FakeWatch):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._versions = itertools.count()

    @property
    def version(self) -> int:
        return next(self._versions)


class FakeApi:
    def __init__(self, clock: Clock, cluster: Cluster) -> None:
        self._clock, self._cluster = clock, cluster

    def get_node(self, node: Node) -> Node | None:
        return self._node(node)

    def list_nodes(self) -> list[Node]:
        return list(self._cluster.nodes.values())

    def pods_on(self, node: Node) -> list[Pod]:
        return list(self._cluster.residents.get(node.name, {}).values())

    def unbound_pods(self) -> list[Pod]:
        return [self._cluster.pods[key] for key in self._cluster.waiting]

    def list_volumes(self) -> list[Volume]:
        return list(self._cluster.declared.volumes)

    def wanted_replicas(self, namespace: str, owner: Owner) -> int | None:
        if owner.kind not in ("ReplicaSet", "StatefulSet"):
            return None
        owners = (each.owner for each in self._cluster.templates() if each.namespace == namespace)
        return sum((each.kind, each.name) == (owner.kind, owner.name) for each in owners if each)

    def mark_node(self, node: Node, *, labels: Changes | None = None, annotations: Changes | None = None) -> None:
        if live := self._node(node):
            # Planning again would double a replay's work for nothing. A booted node's record is read only once the
            # node changes, and the plan that starts a timer has counted it from now, which a whole second states.
            foreseen = {keys.BOOTED, keys.BOOTED_AS, *[keys.UNNEEDED_SINCE] * (self._clock.now % 1 == 0)}
            quiet = not labels and all(value and key in foreseen for key, value in (annotations or {}).items())
            marks = _changed(live.annotations, annotations)
            self._cluster.put_node(replace(live, labels=_changed(live.labels, labels), annotations=marks), quiet=quiet)

    def edit_node(
        self, node: Node, *, add: Taint | None = None, drop: Collection[str] = (), annotations: Changes | None = None
    ) -> bool:
        if live := self._node(node):
            kept = [each for each in live.taints if each.key not in drop and not (add and each.key == add.key)]
            taints = (*kept, add) if add else tuple(kept)
            self._cluster.put_node(replace(live, taints=taints, annotations=_changed(live.annotations, annotations)))
        return live is not None

    def lift_taint(self, node: Node, key: str) -> None:
        live, place = self._node(node), [each.key for each in node.taints].index(key)
        if live is None or [each.key for each in live.taints[place : place + 1]] != [key]:
            raise ApiError(f"the taints of {node.name} have changed", 422)
        self._cluster.put_node(replace(live, taints=live.taints[:place] + live.taints[place + 1 :]))

    def delete_node(self, node: Node) -> None:
        if self._node(node):
            self._cluster.remove_node(node.name)

    def nominate(self, pod: Pod, node_name: str) -> Written | None:
        if not self._pod(pod):
            return None
        if pod.key in self._cluster.waiting:
            self._cluster.nominate(pod.key, node_name)
        return {"kind": "Pod"}

    def evict(self, pod: Pod) -> None:
        live = self._pod(pod)
        if live and not live.deleting:
            if refusal := eviction_refusal(live, self._cluster.budget_statuses()):
                raise EvictionRefused(refusal)
            self._cluster.evict(live.key, "Drain")

    def get_deployment(self, namespace: str, name: str) -> Deployment | None:
        owners = (pod.owner for pod in self._cluster.pods.values() if pod.ready and pod.namespace == namespace)
        available = sum(deployment_name(owner.name) == name for owner in owners if owner)
        found = (
            each for each in self._cluster.declared.deployments if (each.namespace, each.name) == (namespace, name)
        )
        return next((replace(each, available=available) for each in found), None)

    def release(self, pod: Pod, deployment: Deployment) -> None:
        if (live := self._pod(pod)) and live.key in self._cluster.running:
            self._cluster.release(live.key)

    def put_back(self, pod: Pod) -> None:
        if (live := self._pod(pod)) and live.key in self._cluster.released:
            self._cluster.put_back(live.key)

    def write_status(self, kind: Kind, target: Named, status: Mapping[str, Any], version: str = "") -> Written | None:
        assert kind.with_status
        declared = self._cluster.declared
        objects = list(getattr(declared, kind.field))
        for place, each in enumerate(objects):
            if (each.namespace, each.name, each.uid) == (target.namespace, target.name, target.uid):
                if version and each != target:
                    return None
                objects[place] = kind.with_status(each, status)
                self._cluster.declare(replace(declared, **{kind.field: objects}))
                return {"apiVersion": kind.api_version, "kind": kind.name}
        return None

    def _node(self, node: Node) -> Node | None:
        live = self._cluster.nodes.get(node.name)
        return live if live and live.uid == node.uid else None

    def _pod(self, pod: Pod) -> Pod | None:
        live = self._cluster.pods.get(pod.key)
        return live if live and live.uid == pod.uid else None


def _changed(before: Labels, changes: Mapping[str, str | None] | None) -> Labels:
    if not changes:
        return before
    return Labels((key, value) for key, value in {**before, **changes}.items() if value is not None)


class InlineProviders(ProviderSet):
    def read(self) -> list[GroupStatus]:
        return sorted((status for each in self._providers for status in each.read()), key=lambda status: status.name)


class _Store:
    def __init__(self) -> None:
        self.ledger = Ledger()

    def save(self) -> None:
        """No other process will read it."""


class _NoPauses:
    def read(self) -> tuple[Pause, ...]:
        return ()


class _NoEvents:
    def send(self, about: Pod | Node, reason: str, message: str, warning: bool = False, topic: str = "") -> None:
        pass

    def close(self) -> None:
        pass


class _InlineWorkers:
    def write_each(
        self, write: Callable[[T], object], items: Iterable[T], width: int = 8, budget: float = math.inf
    ) -> bool:
        made = True
        for item in list(items):
            try:
                write(item)
            except ApiError:
                made = False
        return made

    def submit(self, queue: str, call: Callable[[], None]) -> Future[None]:
        answer: Future[None] = Future()
        try:
            call()
            answer.set_result(None)
        except Exception as error:
            answer.set_exception(error)
        return answer

    def wait(self, answers: Collection[Future[None]], timeout: float) -> None:
        pass

    def close(self) -> None:
        pass
