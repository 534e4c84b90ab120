"""Cluster Autoscaler's CapacityBuffers, as a pod and a count of idle slots for it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from poolctl.model.cluster import ClusterState
from poolctl.model.groups import MAX_SLOTS
from poolctl.model.pod import Pod
from poolctl.model.reservations import CapacityBuffer
from poolctl.snapshot.admission import MAX_SLOTS_PER_NAMESPACE
from poolctl.snapshot.lone_replicas import deployment_name

_Workload = tuple[str, str, str]  # namespace, kind and name


class Buffer(NamedTuple):
    key: str
    pod: Pod | None = None
    slots: int = 0
    problem: str = ""  # why it has no pod


def buffers_of(state: ClusterState) -> Iterator[Buffer]:
    active = sorted((each for each in state.capacity_buffers if each.active), key=lambda each: each.key)
    if not active:
        return
    templates = {(each.namespace, each.name): each for each in state.pod_templates}
    replicas = _replicas(state.pods, {_workload(each) for each in active if each.workload})
    room = dict.fromkeys((each.namespace for each in active), MAX_SLOTS_PER_NAMESPACE)
    all_room = MAX_SLOTS
    for each in active:
        pods, template = replicas.get(_workload(each), []), templates.get((each.namespace, each.template))
        # The newest pod shows what admission adds, and what the workload's next one will be like.
        pod = max(pods, key=lambda pod: (pod.created, pod.name), default=template.pod if template else None)
        if each.problem or pod is None:
            yield Buffer(each.key, problem=each.problem or (template and template.problem) or _lacking(each))
        elif (count := _count(each, pod, len(pods))) is None:
            yield Buffer(each.key, problem="it needs replicas, a percentage, or limits on what its pods request")
        elif count > min(room[each.namespace], all_room):
            limits = f"{MAX_SLOTS_PER_NAMESPACE:,} slots in one namespace, or {MAX_SLOTS:,} in all"
            yield Buffer(each.key, problem=f"it would pass poolctl's limit of {limits}")
        else:
            room[each.namespace] -= count
            all_room -= count
            yield Buffer(each.key, pod, count)


def _lacking(buffer: CapacityBuffer) -> str:
    if buffer.workload:
        return f"the {buffer.workload_kind} {buffer.workload} has no pod to take a shape from"
    return f"the PodTemplate {buffer.template} was not found"


def _workload(buffer: CapacityBuffer) -> _Workload:
    return buffer.namespace, buffer.workload_kind, buffer.workload


def _replicas(pods: Iterable[Pod], wanted: set[_Workload]) -> dict[_Workload, list[Pod]]:
    found: dict[_Workload, list[Pod]] = {each: [] for each in wanted}
    for pod in pods if wanted else ():
        if pod.owner and not (pod.deleting or pod.finished):
            owners = [(pod.owner.kind, pod.owner.name)]
            if pod.owner.kind == "ReplicaSet":  # Argo's Rollouts name theirs as Deployments do
                owners += [(kind, deployment_name(pod.owner.name)) for kind in ("Deployment", "Rollout")]
            for kind, name in owners:
                if (pod.namespace, kind, name) in found:
                    found[pod.namespace, kind, name].append(pod)
    return found


def _count(buffer: CapacityBuffer, pod: Pod, replicas: int) -> int | None:
    """As the API describes it: the larger of `replicas` and the percentage, rounded up, within `limits`."""
    asked = [] if buffer.replicas is None else [buffer.replicas]
    if buffer.percentage is not None and buffer.workload:
        asked.append(-(-replicas * buffer.percentage // 100))
    requests = pod.spec.requests
    bounds = [most // requests[name] for name, most in buffer.limits.items() if requests[name]]
    return min([*bounds, max(asked)] if asked else bounds, default=None)
