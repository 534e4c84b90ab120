"""Spreading spot machines over markets: one machine type in one zone, which is often reclaimed all at once."""

from collections.abc import Mapping

import numpy as np

from poolctl.model.resources import CPU
from poolctl.planner.scale_up.suitability import Suitability
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.sizes import Sizes
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts

UNLIMITED = 2**31
# Millicores. A judgement: cutting a pool finer than this spends more on daemons and idle corners than it protects.
_LEAST_ALLOWANCE = 16_000


def market_room(
    cluster: PlannedCluster, sizes: Sizes, group: ChoosingGroup, pods: Mapping[PodClass, int], leeway: float
) -> Counts:
    """For each offering, how many more machines its market may have once these pods are in the pool.

    `leeway` multiplies the share that the config allows.
    """
    table, share = group.table, group.choose.max_spot_share * leeway
    room = np.full(len(table.keys), UNLIMITED, np.int64)
    if share >= 1 or not table.spot.any():
        return room
    cores, fits = np.maximum(table.resource(CPU), 1), Suitability.of(cluster, group)
    pool = sizes.cpu_of_pool(group.pool.name) + sum(pod.requests[CPU] * count for pod, count in pods.items())
    most = int(max(share * pool, _LEAST_ALLOWANCE)) // cores
    # A pod that is larger than the allowance may still have one machine in each market, of about its own size.
    needed = max((cores[mask].min() for pod in pods if (mask := fits.takes(pod) & table.spot).any()), default=0)
    room[table.spot] = np.maximum(most, cores <= 2 * needed)[table.spot]
    for key, count in sizes.spot_machines(group.pool.name).items():
        if key in group.listing.index:
            room[group.listing.index[key]] -= count
    return np.maximum(room, 0)
