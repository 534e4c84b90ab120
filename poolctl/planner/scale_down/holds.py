"""What holds a node whatever room there is elsewhere: its own keys and data, and its pods."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from poolctl.model import keys
from poolctl.model.evictions import DRAIN_TAINT, all_workloads_in, must_move, workload_of
from poolctl.model.groups import Backoff
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.times import format_time, parse_duration
from poolctl.planner.scale_down.budgets import Budgets
from poolctl.planner.scale_down.causes import Waiver
from poolctl.planner.state.groups import Group, Obstacle
from poolctl.planner.state.planning_state import PlanningState

_SYSTEM = "kube-system"
_ANY_SCRATCH_VOLUME = "evictableLocalVolumes: ['*']"
_ANY_SYSTEM_POD = "evictSystemPods: true"


def node_blocker(planning: PlanningState, group: Group, name: str, node: Node | None) -> Obstacle | None:
    """`node` is None for a machine that never registered."""
    if planning.state.stale:
        return Obstacle("StaleState", f"nothing is removed while the state is in doubt: {planning.state.stale}")
    outages = {zone: outage for zone, outage in planning.outages.items() if outage.holds(node)}
    if obstacle := group.cannot_shrink(node.zone if node else "", planning.memory, outages):
        return obstacle
    if node and (key := next(_node_opt_outs(node), None)):
        return Obstacle("NodeOptedOut", f"it has {key}")
    if backoff := _in_force(planning, planning.memory.drain_backoffs).get(name):
        message = f"its last drain failed ({backoff.message}); next try {format_time(backoff.until)}"
        return Obstacle("DrainBackoff", message)
    return None


def _in_force(planning: PlanningState, backoffs: Sequence[Backoff]) -> dict[str, Backoff]:
    return planning.trial.cached(
        (Backoff, id(backoffs)),
        lambda: {each.name: each for each in backoffs if not planning.timeline.has_passed(each.until)},
    )


def _node_opt_outs(node: Node) -> Iterator[str]:
    yield from (key for key in keys.UNREMOVABLE if key in node.labels or key in node.annotations)
    for key in (keys.SCALE_DOWN_DISABLED, keys.DO_NOT_DISRUPT):
        if "true" in (node.annotations.get(key, "").lower(), node.labels.get(key, "").lower()):
            yield f"{key}=true"


def pods_blocker(
    planning: PlanningState, group: Group, budgets: Budgets, pods: Iterable[Pod], waived: Waiver = Waiver.NONE
) -> Obstacle | None:
    """What holds a node that runs these pods; the first by the pod's name."""
    if not (planning.memory.eviction_backoffs or planning.memory.eviction_limits):
        # Most pods have nothing that could hold a node, and a large cluster has very many.
        pods = [
            pod
            for pod in pods
            if pod.annotations
            or pod.owner is None
            or pod.spec.local_volumes
            or pod.namespace == _SYSTEM
            or _tolerates_drain(planning, pod)
        ]
    held = [(pod.key, obstacle) for pod in pods if (obstacle := _pod_blocker(planning, group, budgets, pod, waived))]
    return min(held)[1] if held else None


def _pod_blocker(planning: PlanningState, group: Group, budgets: Budgets, pod: Pod, waived: Waiver) -> Obstacle | None:
    if pod.deleting:
        return None
    if _asks_not_to_be_disrupted(planning, pod):
        return Obstacle("PodOptedOut", f"{pod.key} has {keys.DO_NOT_DISRUPT}={pod.annotations[keys.DO_NOT_DISRUPT]}")
    if pod.stays_with_node:
        return None
    if (safe := _safe_to_evict(pod)) in ("false", "on-completion"):
        return Obstacle("PodOptedOut", f"{pod.key} has {keys.SAFE_TO_EVICT}={safe}")
    if not _is_expendable(planning, pod):
        if obstacle := _loss(group, budgets, pod):
            return obstacle
        if Waiver.RETURNING_POD not in waived and _tolerates_drain(planning, pod):
            return Obstacle("ToleratesDrain", f"{pod.key} tolerates the drain's taint, so its successor could return")
    return _rest(planning, group, pod, waived)


def _safe_to_evict(pod: Pod) -> str:
    return pod.annotations.get(keys.SAFE_TO_EVICT, "").lower()


def _is_expendable(planning: PlanningState, pod: Pod) -> bool:
    return _safe_to_evict(pod) == "true" or planning.classes.of(pod).trough


def _asks_not_to_be_disrupted(planning: PlanningState, pod: Pod) -> bool:
    if not (value := pod.annotations.get(keys.DO_NOT_DISRUPT, "").lower()):
        return False
    with suppress(ValueError):
        duration = parse_duration(value)
        if pod.started is None and pod.phase == "Pending":
            return True
        # A manifest that a person wrote may have no start time.
        return not planning.timeline.has_passed((pod.started or pod.created) + duration)
    return value == "true"


def _loss(group: Group, budgets: Budgets, pod: Pod) -> Obstacle | None:
    """What evicting the pod could lose."""
    if pod.owner is None:
        return Obstacle("BarePod", f"{pod.key} has no controller that would recreate it")
    if (name := _kept_scratch_volume(group, pod)) is not None:
        return Obstacle("LocalStorage", f"{pod.key} would lose its local volume {name}; see evictableLocalVolumes")
    if _is_kept_system_pod(group, budgets, pod):
        return Obstacle("SystemPod", f"{pod.key} is a system pod with no disruption budget; see evictSystemPods")
    return None


def _kept_scratch_volume(group: Group, pod: Pod) -> str | None:
    listed = {name.strip() for name in pod.annotations.get(keys.SAFE_TO_EVICT_LOCAL_VOLUMES, "").split(",")}
    globs = group.policy.evictable_local_volumes
    unlisted = (name for name in pod.spec.local_volumes if name not in listed)
    return next((name for name in unlisted if not any(fnmatchcase(name, glob) for glob in globs)), None)


def _is_kept_system_pod(group: Group, budgets: Budgets, pod: Pod) -> bool:
    return pod.namespace == _SYSTEM and not group.policy.evict_system_pods and not budgets.selecting(pod)


def _tolerates_drain(planning: PlanningState, pod: Pod) -> bool:
    # Replicas share their tolerations, which the state keeps alive for as long as the cache lasts.
    tolerations = pod.spec.tolerations
    return bool(tolerations) and planning.trial.cached(id(tolerations), lambda: DRAIN_TAINT.tolerated_by(tolerations))


def _rest(planning: PlanningState, group: Group, pod: Pod, waived: Waiver) -> Obstacle | None:
    """The pod's workload is left in peace, because its last eviction went wrong or it has had too many."""
    workload = workload_of(pod)
    if Waiver.EVICTION_BACKOFF not in waived:
        backoffs = _in_force(planning, planning.memory.eviction_backoffs)
        if found := backoffs.get(workload) or backoffs.get(all_workloads_in(group.pool.name)):
            message = f"{pod.key} is not evicted until {format_time(found.until)}: {found.message}"
            return Obstacle("EvictionBackoff", message)
    if Waiver.EVICTION_LIMIT not in waived and (
        found := _in_force(planning, planning.memory.eviction_limits).get(workload)
    ):
        return Obstacle("EvictionLimit", f"{pod.key} is not evicted until {format_time(found.until)}: {found.message}")
    return None


def freeing_settings(planning: PlanningState, budgets: Budgets, rows: Iterable[int]) -> list[str]:
    """A sentence for each setting that would lift a hold on these nodes, which scratch volumes or system pods keep."""
    scratch = system = False
    for row in rows:
        group = planning.cluster.info(row).group
        for pod in planning.pods.on(row) if group else ():
            if group and must_move(pod) and not _is_expendable(planning, pod):
                scratch = scratch or _kept_scratch_volume(group, pod) is not None
                system = system or _is_kept_system_pod(group, budgets, pod)
    sentences = (
        (scratch, f"Scratch volumes hold nodes. If their contents may be lost, set {_ANY_SCRATCH_VOLUME}."),
        (system, f"System pods with no disruption budget hold nodes. To let them move, set {_ANY_SYSTEM_POD}."),
    )
    return [sentence for holds, sentence in sentences if holds]
