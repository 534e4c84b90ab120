"""Starting a lone replica's successor before the replica is evicted.

The pod is released from its ReplicaSet, by taking its pod-template-hash label off. The ReplicaSet then makes another,
while Services and budgets still select the old one. The Deployment is never written, so an HPA or a GitOps tool has
nothing to undo. The one write that releases a pod also records on it where it came from, so any process can finish the
move, or put the pod back.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from poolctl.actuator.interfaces import Environment, EvictionRefused
from poolctl.actuator.ledger import Move
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.actuator.successors import PATIENCE, Failure
from poolctl.model import keys
from poolctl.model.evictions import is_released, workload_of
from poolctl.model.pod import Owner, Pod
from poolctl.snapshot.lone_replicas import deployment_name


class Handovers:
    def __init__(self, env: Environment) -> None:
        self._api, self._store, self._workers = env.cluster, env.store, env.workers
        self._refused_since: dict[str, float] = {}  # by the uid of the released pod
        self._none_released: Sequence[Pod] = ()  # spares a quiet cycle a pass over every pod

    def release(self, pod: Pod, observed: Observation) -> None:
        """Raises EvictionRefused if the pod has to stay as it is."""
        assert pod.owner
        # The watch may lag behind a change of strategy, or a rollout.
        live = self._api.get_deployment(pod.namespace, deployment_name(pod.owner.name))
        if not (live and live.replicas == 1 and live.may_run_twice) or live.paused:
            raise EvictionRefused("its Deployment has changed")
        self._api.release(pod, live)
        move = Move(observed.now, pod.namespace, pod.owner, {pod.uid: pod.node_name}, 1, 0, pod.created)
        self._store.ledger.count_evictions(workload_of(pod), move)

    def review(
        self, pods: Sequence[Pod], observed: Observation, *, patient: bool = False
    ) -> tuple[list[Pod], list[Failure]]:
        """Of the released pods among these: those that may now be evicted, and those that will get no successor.

        A drain that cannot be undone is `patient`, and gives up on none.
        """
        released = [pod for pod in pods if is_released(pod) and not pod.deleting]
        successors: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in observed.state.pods if released else ():
            if pod.owner and pod.owner.kind == "ReplicaSet" and not (pod.deleting or pod.finished or is_released(pod)):
                successors[pod.namespace, pod.owner.name].append(pod)
        replaced, failures, refused_since = [], [], self._refused_since
        self._refused_since = refused_since if patient else {}
        for pod in released:
            others = successors[pod.namespace, _origin(pod).name]
            if self._is_replaced(pod, others):
                replaced.append(pod)
            elif others and not patient and all(each.unschedulable and not each.nominated_node for each in others):
                self._refused_since[pod.uid] = since = refused_since.get(pod.uid, observed.now)
                if observed.now >= since + PATIENCE:
                    message = f"the scheduler found no node for {others[0].key}, the successor of {pod.key}"
                    failures.append(Failure(former_workload(pod), frozenset({pod.node_name}), message, refused=False))
        return replaced, failures

    def _is_replaced(self, pod: Pod, successors: Sequence[Pod]) -> bool:
        if any(each.ready for each in successors):
            # Unlike the watch, this is up to date, and it allows for minReadySeconds.
            live = self._api.get_deployment(pod.namespace, deployment_name(_origin(pod).name))
            return live is None or live.available > 0
        return not successors and self._is_unwanted(pod)

    def _is_unwanted(self, pod: Pod) -> bool:
        """Its Deployment has been scaled to zero, or has rolled on to another ReplicaSet."""
        return self._api.wanted_replicas(pod.namespace, _origin(pod)) == 0

    def put_back(self, pods: Iterable[Pod]) -> None:
        """Return released pods to their ReplicaSets, which then delete whichever pod is extra, an unready one first."""

        def put_back(pod: Pod) -> None:
            try:
                # With no ReplicaSet to adopt it, it would run for good.
                (self._api.evict if self._is_unwanted(pod) else self._api.put_back)(pod)
            except EvictionRefused:
                self._api.put_back(pod)

        self._workers.write_each(put_back, [pod for pod in pods if is_released(pod) and not pod.deleting])

    def tidy(self, observed: Observation) -> None:
        """Put back the pods whose drains ended without them, by a crash or an operator's hand."""
        if observed.state.pods is self._none_released:
            return
        released = [pod for pod in observed.state.pods if pod.annotations and is_released(pod)]
        self._none_released = () if released else observed.state.pods
        nodes = observed.nodes
        self.put_back(pod for pod in released if pod.node_name in nodes and not is_leaving(nodes[pod.node_name]))


def _origin(pod: Pod) -> Owner:
    return Owner("ReplicaSet", pod.annotations[keys.RELEASED_FROM])


def former_workload(pod: Pod) -> str:
    return f"ReplicaSet {pod.namespace}/{_origin(pod).name}"
