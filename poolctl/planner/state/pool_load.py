"""What a pool's working nodes cost and what runs on them: a yardstick that holds at any scale, in any currency."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from poolctl.model.evictions import must_move
from poolctl.model.pod import Pod
from poolctl.model.resource_names import is_extended
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.trial import Counts

# With fewer pods, an average says little, each node is much of the bill, and there are few moves to choose among.
MANY_PODS = 100


@dataclass(frozen=True)
class PoolLoad:
    prices: dict[int, float]  # of its working nodes, by row
    bill: float
    replicas: dict[int, tuple[Pod, int]]  # by the number of each set that can be moved: one of them, and how many
    pods: int
    requested: Resources  # by those pods
    used: float  # the part of the bill that they use

    @property
    def per_pod(self) -> float:
        """What its average pod costs an hour."""
        return self.used / max(self.pods, 1)


def priced(requests: Resources) -> list[str]:
    """The resources that a machine's price is for."""
    return [
        name
        for name, amount in requests.items()
        if amount and (name in (CPU, MEMORY) or (is_extended(name) and "gpu" in name))
    ]


def share_of(requests: Resources, offered: Mapping[str, int]) -> float:
    """The largest share that these requests take of any priced resource."""
    return max((requests[name] / offered[name] for name in priced(requests) if offered.get(name)), default=0.0)


def pool_load(planning: PlanningState, pool: str) -> PoolLoad:
    return planning.trial.cached((PoolLoad, pool), lambda: _measure(planning, pool))


def _measure(planning: PlanningState, pool: str) -> PoolLoad:
    cluster = planning.cluster
    working = (cluster.having_role(Role.READY) & cluster.in_pools((pool,)))[: len(cluster.nodes)]
    groups = ((row, cluster.info(row).group) for row in np.flatnonzero(working).tolist())
    prices = {row: group.estimate_of(cluster.nodes[row]) for row, group in groups if group}
    samples = planning.trial.cached("bound samples", lambda: list(planning.index.bound_samples()))
    counts = np.bincount(sets_on(planning, prices))
    replicas = {
        number: (pod, counts.item(number))
        for number in np.flatnonzero(counts).tolist()
        if (pod := samples[number]) and must_move(pod) and not planning.classes.of(pod).trough
    }
    sizes: Counter[Resources] = Counter()
    for pod, count in replicas.values():
        sizes[pod.spec.requests] += count
    requested = _total(sizes)
    offered = _total(Counter(cluster.nodes[row].allocatable for row in prices))
    bill = sum(prices.values())
    return PoolLoad(prices, bill, replicas, sizes.total(), requested, bill * min(share_of(requested, offered), 1.0))


def sets_on(planning: PlanningState, rows: Iterable[int]) -> Counts:
    """For each pod on these nodes in turn, the number of its set of replicas."""
    return np.concatenate([np.zeros(0, np.int64), *(planning.pods.indexed(row).set_numbers for row in rows)])


def _total(counts: Counter[Resources]) -> Resources:
    return Resources.total(each * count for each, count in counts.items())
