"""What a recording's workloads asked for, apart from what its autoscaler did to them.

A pod that was evicted and the pod that took its place are one replica. Kubernetes marks the first, but not the second,
so it is taken to be the next pod of the same size that the same controller made.
"""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from msgspec.structs import replace

from poolctl.model.pod import Pod
from poolctl.simulation.cluster import Cause
from poolctl.simulation.real.history import History, PodLife
from poolctl.simulation.workload import Arrival

_CAUSES: dict[str, Cause] = {"EvictionByEvictionAPI": "Drain", "PreemptionByScheduler": "Preemption"}
# A ReplicaSet replaces a pod as soon as it begins to stop. Others wait for its end, and a Job backs off for up to 6m.
_PROMPT, _PATIENT = 30.0, 600.0
# How far the watch of nodes may be ahead of that of pods, or behind it.
_SKEW = 2.0


@dataclass(frozen=True)
class Demand:
    """One replica: the pods that it was, in order, and what a replay admits in their place."""

    lives: Sequence[PodLife]
    evictions: Sequence[Cause]  # what ended each of its pods, as far as they were evicted
    arrival: Arrival
    end: float  # when its controller no longer wanted it
    edits: Sequence[tuple[float, Pod]]


def demands(history: History) -> list[Demand]:
    by_workload: dict[Hashable, list[PodLife]] = defaultdict(list)
    for life in history.pods:
        by_workload[life.first.namespace, life.first.owner or life.first.name].append(life)
    found = []
    for lives in by_workload.values():
        ready = [each.ready - each.bound for each in lives if history.start < each.bound <= each.ready < math.inf]
        stop = [each.gone - each.left for each in lives if each.node and each.last.deleting and each.gone < math.inf]
        times = median(ready) if ready else 0.0, median(stop) if stop else None
        found += [_demand(chain, history.end, *times) for chain in _chains(lives)]
    return sorted(found, key=lambda each: each.lives[0].order)


def _cause(life: PodLife) -> Cause | None:
    """Why it was made to leave its node, if it was. Without Kubernetes' mark, its node's state has to tell."""
    if life.node is None or life.left == math.inf or (life.finished and life.last.phase == "Succeeded"):
        return None
    if life.disruption:
        return _CAUSES.get(life.disruption, "NodeLost")
    if life.node.was_closed(life.left - _SKEW, life.left + _SKEW):
        return "Drain" if life.node.was_drained(life.left + _SKEW) else "NodeLost"
    return None


def _successor_due(life: PodLife) -> float:
    return life.left + _PROMPT if is_replica(life.first) else life.gone + _PATIENT


def is_replica(pod: Pod) -> bool:
    """Its controller keeps a number of like pods, and picks which to delete."""
    return pod.owner is not None and pod.owner.kind in ("ReplicaSet", "ReplicationController")


def _chains(lives: Sequence[PodLife]) -> Iterator[list[PodLife]]:
    """`lives` are one workload's, in the order in which they began."""

    def kind(pod: Pod) -> Hashable:
        return pod.spec.requests, pod.name if pod.owner and pod.owner.kind == "StatefulSet" else ""

    evicted = deque(sorted((each for each in lives if _cause(each)), key=lambda each: each.left_order))
    awaiting: dict[Hashable, deque[PodLife]] = defaultdict(deque)
    chains: dict[PodLife, list[PodLife]] = {}  # by their latest pod
    for life in lives:
        while evicted and evicted[0].left_order <= life.order:
            awaiting[kind(evicted[0].first)].append(evicted.popleft())
        queue = awaiting[kind(life.first)] if awaiting else deque()
        while queue and _successor_due(queue[0]) < life.since:
            queue.popleft()
        chains[life] = chains.pop(queue.popleft()) if queue else []
        chains[life].append(life)
    yield from chains.values()


def _demand(lives: Sequence[PodLife], until: float, ready_time: float, stop_time: float | None) -> Demand:
    first, last = lives[0], lives[-1]
    # With no successor and no mark, a pod that left a closed node was only scaled down.
    causes = [_cause(each) for each in (lives if last.disruption else lives[:-1])]
    end, duration = last.left, None
    if last.finished and last.node and not is_replica(last.first):
        end, duration = math.inf, sum(max(0.0, each.left - each.bound) for each in lives if each.node)
    elif last.disruption and last.first.owner and _successor_due(last) > until:
        end = math.inf
    edits = [edit for each in lives for edit in each.edits]
    edits += [(new.since, new.first) for old, new in pairwise(lives) if new.first.spec != old.last.spec]
    arrival = Arrival(
        _template(first.first if first.initial else replace(first.first, created=first.since)),
        first.since,
        duration=duration,
        ready_time=ready_time,
        stop_time=stop_time,
        real=True,
        running_as=first.first if first.initial and first.first.node_name else None,
    )
    templates = [(at, _template(replace(pod, name=first.first.name))) for at, pod in edits]
    return Demand(lives, [each for each in causes if each], arrival, end, templates)


def _template(pod: Pod) -> Pod:
    return replace(
        pod,
        node_name="",
        nominated_node="",
        phase="Pending",
        ready=False,
        started=None,
        unschedulable=False,
        disruption="",
    )
