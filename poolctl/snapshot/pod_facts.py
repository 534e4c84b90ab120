"""What a pod says about itself: its state, its machine types, and the keys that poolctl shares with Titus."""

import re
from enum import StrEnum
from typing import Any

import msgspec

from poolctl.model import keys
from poolctl.model.pod import Pod, PodSpec
from poolctl.model.resource_names import is_gpu
from poolctl.model.resources import Resources
from poolctl.model.selectors import Requirement
from poolctl.model.times import format_time

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class PodState(StrEnum):
    YOUNG = "young"
    OLD = "old"
    SCHEDULED = "scheduled"
    FINISHED = "finished"


class PodFormat(StrEnum):
    COMPACT = "compact"
    ESSENTIALS = "essentials"
    DETAILS = "details"


def age(pod: Pod, now: float) -> float:
    return now - pod.created


def pod_state(pod: Pod, now: float, young_threshold: float) -> PodState | None:
    """None for an unbound pod that is being deleted: it neither runs nor waits."""
    if pod.finished:
        return PodState.FINISHED
    if pod.node_name:
        return PodState.SCHEDULED
    if pod.deleting:
        return None
    return PodState.OLD if age(pod, now) >= young_threshold else PodState.YOUNG


def primary_pool(pod: Pod) -> str | None:
    return next(iter(pod.pools), None)


def held_resources(pod: Pod) -> Resources:
    return pod.spec.requests if pod.resized is None else pod.resized


def has_gpus(resources: Resources) -> bool:
    return any(amount and is_gpu(name) for name, amount in resources.items())


def application(pod: Pod, fallback: str = "") -> str:
    return pod.setting(*keys.APPLICATION) or fallback


def job_type(pod: Pod, fallback: str = "") -> str:
    return pod.setting(*keys.JOB_TYPE) or fallback


def trough_name(pod: Pod, *, preemptible: bool) -> str | None:
    """Only a preemptible pod that has both trough annotations has one."""
    if preemptible and pod.setting(*keys.SCHEDULED_IN_TROUGH) is not None:
        return pod.setting(*keys.TROUGH_NAME) or None
    return None


def preempted_pods(pod: Pod) -> tuple[str, ...]:
    """The ids of the pods that were preempted for this one."""
    entries = (entry.strip() for entry in (pod.setting(*keys.PREEMPTED_PODS) or "").split(","))
    return tuple(entry for entry in entries if _UUID.fullmatch(entry))


def _machine_type_rules(spec: PodSpec) -> list[list[Requirement]]:
    """Alternatives, of which one must hold in full. Rules on other labels are left to the predicates."""
    selected = [
        Requirement(key, "In", (spec.node_selector[key],)) for key in keys.INSTANCE_TYPES if key in spec.node_selector
    ]
    if spec.node_affinity is None:
        return [selected]
    return [
        selected + [rule for rule in term.expressions if rule.key in keys.INSTANCE_TYPES]
        for term in spec.node_affinity
        if term.expressions or term.fields
    ]


def accepts_machine_type(pod: Pod, machine_type: str) -> bool:
    labels = dict.fromkeys(keys.INSTANCE_TYPES, machine_type)
    return any(all(rule.matches(labels) for rule in rules) for rules in _machine_type_rules(pod.spec))


def required_machine_types(pod: Pod) -> tuple[str, ...] | None:
    """The only machine types that it runs on; None if it accepts types that it does not name."""
    named: set[str] = set()
    for rules in _machine_type_rules(pod.spec):
        lists = [rule.values for rule in rules if rule.operator == "In"]
        if not lists:
            return None
        named.update(lists[0])
    return tuple(sorted(name for name in named if accepts_machine_type(pod, name)))


def format_pod(pod: Pod, form: PodFormat = PodFormat.COMPACT) -> dict[str, Any]:
    """The pod as JSON data. Each form adds to the one before."""
    state = "finished" if pod.finished else "running" if pod.node_name else "notScheduled"
    data: dict[str, Any] = {"name": pod.key, "node": pod.node_name, "state": state}
    if form is not PodFormat.COMPACT:
        data["requests"] = held_resources(pod).to_quantities()
    if form is PodFormat.DETAILS:
        spec, machine_types = pod.spec, required_machine_types(pod)
        data |= {
            "uid": pod.uid,
            "created": format_time(pod.created),
            "phase": pod.phase,
            "deleting": pod.deleting,
            "nominatedNode": pod.nominated_node,
            "owner": pod.owner and f"{pod.owner.kind}/{pod.owner.name}",
            "labels": dict(sorted(pod.labels.items())),
            "annotations": dict(sorted(pod.annotations.items())),
            "application": application(pod),
            "jobType": job_type(pod),
            "capacityGroup": pod.capacity_group,
            "preemptedPods": list(preempted_pods(pod)),
            "limits": spec.limits.to_quantities(),
            "qos": spec.qos,
            "priority": spec.priority,
            "priorityClass": spec.priority_class,
            "machineTypes": None if machine_types is None else list(machine_types),
            "nodeSelector": dict(sorted(spec.node_selector.items())),
            "nodeAffinity": [str(term) for term in spec.node_affinity or ()],
            "tolerations": [msgspec.structs.asdict(each) for each in spec.tolerations],
            "claims": [*pod.claims, *pod.ephemeral_claims],
        }
    return data
