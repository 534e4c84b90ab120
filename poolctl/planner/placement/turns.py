"""The scheduler's queue, for classes that have pods of several owners, as those of Jobs do.

Where room is short, the oldest Jobs get it, whatever their class. Each owner's pods are taken to follow its first.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

from poolctl.planner.placement.placer import FULLY_SCORED, Demand, Placer
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.snapshot.trial import Mask

_OWNER = attrgetter("owner")


def schedule_in_turns(cluster: PlannedCluster, demands: Sequence[Demand], allowed: Mask) -> None:
    """Place waiting pods where the scheduler would. The demands, and the pods of each, are in queue order."""
    placer, start = Placer(cluster), cluster.trial.mark()
    if any(map(_has_several_owners, demands)):
        many = sum(each.missing for each in demands) > FULLY_SCORED
        # Class by class is much quicker, and turns matter little where there is room for all or for none.
        if many and (placer.schedule(demands, allowed) or cluster.trial.mark() == start):
            return
        cluster.trial.revert(start)
        refused: set[Demand] = set()
        for _, index, count in heapq.merge(*(_turns(each, index, refused) for index, each in enumerate(demands))):
            if not placer.schedule_some(demands[index], count, allowed, quick=many):
                refused.add(demands[index])
    placer.schedule(demands, allowed)


def _has_several_owners(demand: Demand) -> bool:
    return not demand.pod_class.owner and any(pod.owner != demand.pods[0].owner for pod in demand.pods)


def _turns(demand: Demand, index: int, refused: set[Demand]) -> Iterator[tuple[tuple[object, ...], int, int]]:
    """The place in the queue and the number of pods of each owner, until one of them is refused."""
    pods = demand.pods[len(demand.rows) :]
    counts = Counter(map(_OWNER, pods))
    for pod in pods:
        if demand in refused:
            return
        if count := counts.pop(pod.owner, 0):
            # As in `Growth`, the pods of broken nodes come after those that wait.
            yield (-demand.pod_class.priority, bool(pod.node_name), pod.created, pod.namespace, pod.name), index, count
