"""What holds a node whatever room there is elsewhere, as one ordered list of rules.

The plan reports the first hold, the drain asks again before every eviction, and `explain` lists them all. Each goes
through `holds_on`. What depends on the other nodes that leave, such as budgets and minimum sizes, is in the ledger.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from poolctl.model import keys
from poolctl.model.evictions import DRAIN_TAINT, all_workloads_in, workload_of
from poolctl.model.groups import Backoff
from poolctl.model.node import Node
from poolctl.model.pod import Pod, PodSpec
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_time, parse_duration
from poolctl.planner.scale_down.budgets import Budgets
from poolctl.planner.scale_down.causes import Waiver
from poolctl.planner.scale_down.interrupted import urgent_notice_on
from poolctl.planner.scale_down.jobs import failing_jobs
from poolctl.planner.scale_down.local_volumes import LocalVolumes
from poolctl.planner.state.groups import Group, covering_pause
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.pod_index import NO_PODS, NodePods

_SYSTEM = "kube-system"
_ANY_SCRATCH_VOLUME = "evictableLocalVolumes: ['*']"
_ANY_SYSTEM_POD = "evictSystemPods: true"


class Subject:
    """A node that might leave, or a machine that has no Node."""

    def __init__(
        self, planning: PlanningState, budgets: Budgets, group: Group, row: int | None, machine: str = ""
    ) -> None:
        self.planning, self.budgets, self.group, self.row = planning, budgets, group, row
        self.node = None if row is None else planning.cluster.nodes[row]
        self.name = self.node.name if self.node else machine
        self.indexed = NO_PODS if row is None else planning.pods.indexed(row)
        self.pods, self.evicted = self.indexed.pods, self.indexed.movable

    def minds_losing(self, pod: Pod) -> bool:
        return _safe_to_evict(pod) != "true" and not self.planning.classes.of(pod).trough


class Rule(NamedTuple):
    finds: Callable[[Subject], Iterable[Obstacle]]
    of_pods: bool = False  # each of its obstacles names a pod
    waived_by: Waiver = Waiver.CAUTION
    # It finds nothing on a node where no pod passes this test, which must read only the pod. That only saves time.
    concerns: Callable[[Pod], object] | None = None


def _stale_state(it: Subject) -> Iterator[Obstacle]:
    if stale := it.planning.state.stale:
        yield Obstacle("StaleState", f"nothing is removed while the state is in doubt: {stale}")


def _hands_off(it: Subject) -> Iterator[Obstacle]:
    """The part of the next rule that holds even an interrupted node."""
    if it.node and it.row is not None and urgent_notice_on(it.planning, it.row):
        zones = (it.node.zone,) if it.node.zone else it.group.spec.zones
        if not it.group.policy.auto_scaling_enabled:
            yield Obstacle("ScalingDisabled", f"pool {it.group.pool.name} has autoScalingEnabled: false")
        elif pause := covering_pause(it.planning.memory.pauses, it.group.pool, it.group.spec, zones):
            yield Obstacle("Paused", f"an operator paused {pause}")


def _group_cannot_shrink(it: Subject) -> Iterator[Obstacle]:
    outages = {zone: outage for zone, outage in it.planning.outages.items() if outage.holds(it.node)}
    if obstacle := it.group.cannot_shrink(it.node.zone if it.node else "", it.planning.memory, outages):
        yield obstacle


def _node_opted_out(it: Subject) -> Iterator[Obstacle]:
    if it.node and (key := next(_opt_outs(it.node), None)):
        yield Obstacle("NodeOptedOut", f"it has {key}")


def _drain_backoff(it: Subject) -> Iterator[Obstacle]:
    if found := _in_force(it.planning, it.planning.memory.drain_backoffs).get(it.name):
        yield Obstacle("DrainBackoff", f"its last drain failed ({found.message}); next try {format_time(found.until)}")


def _local_data(it: Subject) -> Iterator[Obstacle]:
    volumes = LocalVolumes.of(it.planning)
    if it.row is not None and (obstacle := volumes.hold(it.row)):
        yield obstacle._replace(pod=min((pod.key for pod in it.pods if volumes.ties(pod, it.row)), default=""))


def _do_not_disrupt(it: Subject) -> Iterator[Obstacle]:
    """The only rule that daemons can invoke."""
    for pod in it.pods:
        if pod.annotations and not pod.deleting and _asks_not_to_be_disrupted(it.planning, pod):
            yield _held_by(pod, "PodOptedOut", f"has {keys.DO_NOT_DISRUPT}={pod.annotations[keys.DO_NOT_DISRUPT]}")


def _not_safe_to_evict(it: Subject) -> Iterator[Obstacle]:
    for pod in it.evicted:
        if pod.annotations and (safe := _safe_to_evict(pod)) in ("false", "on-completion"):
            yield _held_by(pod, "PodOptedOut", f"has {keys.SAFE_TO_EVICT}={safe}")


def _bare_pod(it: Subject) -> Iterator[Obstacle]:
    for pod in it.evicted:
        if pod.owner is None and it.minds_losing(pod):
            yield _held_by(pod, "BarePod", "has no controller that would recreate it")


def _scratch_volume(it: Subject) -> Iterator[Obstacle]:
    for pod in it.evicted:
        if pod.spec.local_volumes and it.minds_losing(pod) and (name := _kept_volume(it.group, pod)) is not None:
            yield _held_by(pod, "LocalStorage", f"would lose its local volume {name}; see evictableLocalVolumes")


def _system_pod(it: Subject) -> Iterator[Obstacle]:
    for pod in () if it.group.policy.evict_system_pods else it.evicted:
        if pod.namespace == _SYSTEM and it.minds_losing(pod) and not it.budgets.selecting(pod):
            yield _held_by(pod, "SystemPod", "is a system pod with no disruption budget; see evictSystemPods")


@lru_cache(maxsize=16384)
def _tolerates_drain(spec: PodSpec) -> bool:
    return DRAIN_TAINT.tolerated_by(spec.tolerations)


def _returning_pod(it: Subject) -> Iterator[Obstacle]:
    for pod in it.evicted:
        if _tolerates_drain(pod.spec) and it.minds_losing(pod):
            yield _held_by(pod, "ToleratesDrain", "tolerates the drain's taint, so its successor could return")


def _failing_job(it: Subject) -> Iterable[Obstacle]:
    return failing_jobs(it.planning, it.evicted)


def _gang_member(it: Subject) -> Iterator[Obstacle]:
    """`safe-to-evict` does not lift this: it speaks for one pod, and workers often have it for their /dev/shm."""
    running = it.planning.gangs.running
    for pod in it.evicted if running else ():
        if (gang := running.get(pod.key)) and not it.planning.classes.of(pod).trough:
            yield _held_by(pod, "GangMember", f"is a member of {gang.name}, whose other pods would stop without it")


def _lone_replica(it: Subject) -> Iterator[Obstacle]:
    """While a Deployment is paused or rolling out, its ReplicaSet might never make the successor."""
    for pod in it.evicted if it.planning.settings.successor_first else ():
        if (found := it.budgets.lone_replicas.deployment_of(pod)) and (found.paused or found.rolling):
            state = "is paused" if found.paused else "is rolling out"
            yield _held_by(pod, "LoneReplica", f"is to get its successor first, but its Deployment {state}")


def _eviction_backoff(it: Subject) -> Iterator[Obstacle]:
    backoffs = _in_force(it.planning, it.planning.memory.eviction_backoffs)
    for pod in it.evicted if backoffs else ():
        if found := backoffs.get(workload_of(pod)) or backoffs.get(all_workloads_in(it.group.pool.name)):
            yield _held_by(pod, "EvictionBackoff", f"is not evicted until {format_time(found.until)}: {found.message}")


def _eviction_limit(it: Subject) -> Iterator[Obstacle]:
    limits = _in_force(it.planning, it.planning.memory.eviction_limits)
    for pod in it.evicted if limits else ():
        if found := limits.get(workload_of(pod)):
            yield _held_by(pod, "EvictionLimit", f"is not evicted until {format_time(found.until)}: {found.message}")


_ANNOTATED = attrgetter("annotations")

HOLDS = (
    Rule(_stale_state),
    Rule(_hands_off, waived_by=Waiver.NONE),
    Rule(_group_cannot_shrink),
    Rule(_node_opted_out),
    Rule(_drain_backoff),
    Rule(_local_data, waived_by=Waiver.LOCAL_DATA),
    Rule(_do_not_disrupt, of_pods=True, concerns=_ANNOTATED),
    Rule(_not_safe_to_evict, of_pods=True, concerns=_ANNOTATED),
    Rule(_gang_member, of_pods=True, waived_by=Waiver.GANG),
    Rule(_bare_pod, of_pods=True, concerns=lambda pod: pod.owner is None),
    Rule(_scratch_volume, of_pods=True, concerns=attrgetter("spec.local_volumes")),
    Rule(_system_pod, of_pods=True, concerns=lambda pod: pod.namespace == _SYSTEM),
    Rule(_returning_pod, of_pods=True, waived_by=Waiver.RETURNING_POD, concerns=lambda pod: _tolerates_drain(pod.spec)),
    Rule(
        _failing_job,
        of_pods=True,
        waived_by=Waiver.FAILING_JOB,
        concerns=lambda pod: pod.owner and pod.owner.kind == "Job",
    ),
    Rule(_lone_replica, of_pods=True),
    Rule(_eviction_backoff, of_pods=True, waived_by=Waiver.EVICTION_BACKOFF),
    Rule(_eviction_limit, of_pods=True, waived_by=Waiver.EVICTION_LIMIT),
)


def holds_on(subject: Subject, waived: Waiver) -> Iterator[Obstacle]:
    """The node's own holds in the list's order, and then the first hold of each pod, by the pod's name."""
    by_pod: dict[str, Obstacle] = {}
    rules = subject.indexed.derived(_rules_for) if subject.pods else HOLDS
    for rule in [each for each in rules if not waived & each.waived_by] if waived else rules:
        for obstacle in rule.finds(subject):
            if rule.of_pods:
                by_pod.setdefault(obstacle.pod, obstacle)
            else:
                yield obstacle
    yield from (by_pod[key] for key in sorted(by_pod))


def _rules_for(node: NodePods) -> list[Rule]:
    return [rule for rule in HOLDS if rule.concerns is None or any(map(rule.concerns, node.pods))]


def freeing_settings(planning: PlanningState, budgets: Budgets, rows: Iterable[int]) -> list[str]:
    """A sentence for each setting that would lift a hold on these nodes, which scratch volumes or system pods keep."""
    held = [Subject(planning, budgets, group, row) for row in rows if (group := planning.cluster.info(row).group)]
    sentences = (
        (_scratch_volume, f"Scratch volumes hold nodes. If their contents may be lost, set {_ANY_SCRATCH_VOLUME}."),
        (_system_pod, f"System pods with no disruption budget hold nodes. To let them move, set {_ANY_SYSTEM_POD}."),
    )
    return [sentence for finds, sentence in sentences if any(any(finds(each)) for each in held)]


def _held_by(pod: Pod, reason: str, predicate: str) -> Obstacle:
    return Obstacle(reason, f"{pod.key} {predicate}", pod.key)


def _in_force(planning: PlanningState, backoffs: Sequence[Backoff]) -> dict[str, Backoff]:
    def find() -> dict[str, Backoff]:
        return {each.name: each for each in backoffs if not planning.timeline.has_passed(each.until)}

    return planning.trial.cached((Backoff, id(backoffs)), find) if backoffs else {}


def _opt_outs(node: Node) -> Iterator[str]:
    yield from (key for key in keys.UNREMOVABLE if key in node.labels or key in node.annotations)
    for key in (keys.SCALE_DOWN_DISABLED, keys.DO_NOT_DISRUPT):
        if "true" in (node.annotations.get(key, "").lower(), node.labels.get(key, "").lower()):
            yield f"{key}=true"


def _safe_to_evict(pod: Pod) -> str:
    return pod.annotations.get(keys.SAFE_TO_EVICT, "").lower()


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


def _kept_volume(group: Group, pod: Pod) -> str | None:
    listed = {name.strip() for name in pod.annotations.get(keys.SAFE_TO_EVICT_LOCAL_VOLUMES, "").split(",")}
    globs = group.policy.evictable_local_volumes
    unlisted = (name for name in pod.spec.local_volumes if name not in listed)
    return next((name for name in unlisted if not any(fnmatchcase(name, glob) for glob in globs)), None)
