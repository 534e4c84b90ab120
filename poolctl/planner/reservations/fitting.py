"""Quick answers to whether many idle slots fit, which spare most runs of the optimiser.

Slots come in few sizes, so placing the largest first is nearly perfect, if only those that could go anywhere leave each
zone enough for those that are tied to it. And most that do not fit ask for more than there is in all.
"""

from collections.abc import Mapping, Sequence
from math import gcd

import numpy as np

from poolctl.model import keys
from poolctl.planner.placement.placer import Demand, Placer, largest_first
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.snapshot.trial import Counts, Mask, Tally


class _Sum:
    """What some demands ask for, and the nodes that could take any of them."""

    def __init__(self, cluster: PlannedCluster) -> None:
        self._fit = cluster.fit
        self._rows = np.zeros(len(cluster.trial), np.bool_)
        self._step: dict[Tally, int] = {}
        self.asked: dict[Tally, int] = {}

    def add(self, demand: Demand, count: int, rows: Mask) -> None:
        self._rows |= rows
        for tally, amount in self._fit.checks(demand.pod_class).left:
            self.asked[tally] = self.asked.get(tally, 0) + amount * count
            self._step[tally] = gcd(self._step.get(tally, 0), amount)

    def usable(self, tally: Tally) -> Counts:
        """By row. Slots of whole cores cannot use a fraction of one."""
        step = self._step[tally]
        usable: Counts = np.maximum(tally.values, 0) // step * step * self._rows
        return usable

    def load(self, tally: Tally) -> float:
        return self.asked[tally] / max(float(self.usable(tally).sum(dtype=np.float64)), 0.5)


def exceeds_room(cluster: PlannedCluster, counts: Mapping[Demand, int], allowed: Mask) -> bool:
    """Whether so many of each ask for more than their nodes have left. No packing holds them then.

    The sum is taken over each pool's demands, and over those that suit the same nodes, as the slots of one zone do.
    """
    placer, fit = Placer(cluster), cluster.fit
    sums: dict[object, _Sum] = {}
    for demand, count in counts.items():
        pod = demand.pod_class
        rows = fit.has_room(pod) & placer.within(pod, allowed)
        for together in (pod.pools, (pod.pools, fit.checks(pod).static)):
            if together not in sums:
                sums[together] = _Sum(cluster)
            sums[together].add(demand, count, rows)
    return any(each.load(tally) > 1 for each in sums.values() for tally in each.asked)


def pack_sparing_zones(cluster: PlannedCluster, slots: Sequence[Demand], allowed: Mask) -> None:
    """Largest first. A slot that has a choice goes to the zone with the most to spare.

    There it takes the emptiest node, so that each node gets a mix of shapes and neither cpu nor memory runs out early.
    """
    by_pool: dict[tuple[str, ...], list[Demand]] = {}
    for each in largest_first(slots):
        by_pool.setdefault(each.pod_class.pools, []).append(each)
    for demands in by_pool.values():
        _pack_pool(cluster, demands, Placer(cluster).within(demands[0].pod_class, allowed))


def _pack_pool(cluster: PlannedCluster, slots: list[Demand], allowed: Mask) -> None:
    placer, fit, total = Placer(cluster), cluster.fit, _Sum(cluster)
    zone_of, zones = cluster.trial.domains(keys.ZONE).ids, {}
    for each in slots:
        rows = fit.has_room(each.pod_class) & allowed
        total.add(each, each.missing, rows)
        zones[each] = np.flatnonzero(np.bincount(zone_of[rows])).tolist()
    if not total.asked:
        return  # PodFitsResources is disabled, so there is no room to share out
    scarcest = max(total.asked, key=total.load)
    size = {each: dict(fit.checks(each.pod_class).left).get(scarcest, 0) for each in slots}
    spare = np.bincount(zone_of, total.usable(scarcest)).tolist()
    for each in slots:
        if len(zones[each]) == 1:
            spare[zones[each][0]] -= size[each] * each.missing
    for each in sorted(slots, key=lambda each: (each.purpose == "Headroom", -size[each], len(zones[each]))):
        if len(zones[each]) > 1:
            for zone, count in _shares(each.missing, size[each], {zone: spare[zone] for zone in zones[each]}).items():
                part = Demand(each.pod_class, each.pods[:count], each.purpose)
                placer.schedule([part], allowed & (zone_of == zone), quick=True)
                placer.merge(each, part)
        placer.schedule([each], allowed, quick=True)
        for row in each.rows if len(zones[each]) > 1 else ():
            spare[zone_of[row]] -= size[each]


def _shares(count: int, size: int, spare: dict[int, float]) -> dict[int, int]:
    """How many go to each zone, so that what the zones have to spare ends up as level as it can."""
    shares: dict[int, int] = {}
    for _ in range(count):
        zone = max(spare, key=spare.__getitem__)
        spare[zone] -= size
        shares[zone] = shares.get(zone, 0) + 1
    return shares
