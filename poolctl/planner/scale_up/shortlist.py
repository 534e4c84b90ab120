"""The few of a choosing group's offerings that a purchase need consider.

An offering is left out if none of the pods can run on it, or if it is outclassed: another that the same pods accept
has as much of all that they could use, and costs no more. Any fleet can swap the one for the other, so the best price
stays what it is for the whole catalogue, and a lower bound on the shortlist is one on the catalogue.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from poolctl.planner.scale_up.suitability import Suitability
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.offering_table import Floats, combined
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.base import Supply
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask

_MOST_ASKED = 2**62


class Terms(NamedTuple):
    """What a purchase may consider."""

    dearest: float = np.inf  # for one node. Where it is set, the purchase is for a saving, which takes quoted prices
    doubtful: bool = False  # also types that have no price, where others do


def shortlist(
    cluster: PlannedCluster, sizes: Sizes, group: ChoosingGroup, pods: Mapping[PodClass, int], terms: Terms
) -> list[Choice]:
    prices, weights = group.price_columns, sizes.weights(group)
    allowed = group.available & sizes.affordable(group) & (prices.per_hour <= terms.dearest)
    if terms.dearest < np.inf:
        allowed &= prices.quoted
    elif not terms.doubtful:
        allowed &= ~prices.doubtful
    # A limit that even a node for each pod would not reach cannot be the reason to take a smaller machine.
    scarce = [each for each, left in weights if each.max(initial=0) * sum(pods.values()) > left]
    kept = _best(cluster, group, pods, allowed, group.table.zones, scarce, np.ones(len(allowed)))
    return list(map(group.choice_at, kept))


def unbeaten(cluster: PlannedCluster, group: ChoosingGroup, pods: Mapping[PodClass, int]) -> list[Choice]:
    """For a bound, to which limits and topology do not matter."""
    allowed = group.available & ~group.price_columns.doubtful
    anywhere = np.zeros(len(allowed), np.int64)
    return list(map(group.choice_at, _best(cluster, group, pods, allowed, anywhere, [], np.ones(len(allowed)))))


def one_more(cluster: PlannedCluster, sizes: Sizes, group: Group, among: Mask | bool = True) -> Choice | None:
    """The group's next machine, when no pod has a say in it."""
    if not isinstance(group, ChoosingGroup):
        return sizes.next_machine(group)
    prices, table = group.price_columns, group.table
    allowed = among & sizes.affordable(group) & Suitability.of(cluster, group).can_work
    rows = np.flatnonzero(allowed & group.available if among is True else allowed)
    rows = rows[np.lexsort((~table.spot[rows], prices.per_hour[rows], prices.doubtful[rows]))]
    rows = rows[prices.doubtful[rows] == prices.doubtful[rows[:1]]] if len(rows) else rows
    cheapest_by_zone = rows[np.unique(table.zones[rows], return_index=True)[1]]
    return min(map(group.choice_at, cheapest_by_zone.tolist()), key=sizes.preference, default=None)


def closest_offerings(cluster: PlannedCluster, sizes: Sizes, group: ChoosingGroup, pod: PodClass) -> list[Choice]:
    """In each domain of the pod's, the offering that it would be bought, or else the one that it misses by least."""
    fits, prices = Suitability.of(cluster, group), group.price_columns
    needs = cluster.fit.checks(pod).needs
    lacking = np.max([np.maximum(1 - fits.room(supply) / amount, 0) for supply, amount in needs], axis=0)
    unsuited = ~fits.static(pod)
    order = np.lexsort(
        (prices.per_hour, prices.doubtful, ~sizes.affordable(group), ~group.available, lacking, unsuited)
    )
    best = order[np.sort(np.unique(fits.domains([pod])[order], return_index=True)[1])]
    return list(map(group.choice_at, best[:_MOST_DOMAINS].tolist())) or [group.any_offering]


_MOST_DOMAINS = 12  # six zones, with both capacity types


def _best(
    cluster: PlannedCluster,
    group: ChoosingGroup,
    pods: Mapping[PodClass, int],
    allowed: Mask,
    apart: Counts,
    scarce: Sequence[Floats],
    plenty: Floats,
) -> list[int]:
    """Offerings with different numbers in `apart` are not compared. Less of each of `scarce` is better."""
    fits, table = Suitability.of(cluster, group), group.table
    asked: Counter[Supply] = Counter()
    useful, accepted = np.zeros(len(allowed), np.bool_), {}
    for pod, count in pods.items():
        checks = cluster.fit.checks(pod)
        asked.update({supply: amount * count for supply, amount in checks.needs})
        if (checks.static, checks.needs) not in accepted:
            accepted[checks.static, checks.needs] = fits.static(pod)
            useful |= fits.takes(pod)
    rows = np.flatnonzero(allowed & useful)
    if not len(rows):
        return []
    # Room beyond what all the pods ask for is worth nothing.
    room = [np.clip(fits.room(supply)[rows], 0, min(amount, _MOST_ASKED)) for supply, amount in asked.items()]
    offers = np.column_stack([*room, *(-each[rows] for each in scarce)])
    masks = {id(each): each for each in accepted.values()}.values()
    kinds = combined(apart[rows], fits.domains(pods)[rows], *(each[rows].astype(np.int64) for each in masks))
    # At one price, a group that allows spot is taken to want it.
    order = np.lexsort((~table.spot[rows], *-offers.T[::-1], group.price_columns.per_hour[rows], kinds))
    kept = []
    for members in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        kept += rows[members[frontier(offers[members], plenty[rows[members]])]].tolist()
    return sorted(kept)


def frontier(offers: Floats | Counts, plenty: Floats) -> list[int]:
    """Of rows that are sorted by price, those that are not outclassed.

    One that can run out outclasses others only in part: `plenty` is 1 where there is no end to it.
    """
    left, outclassed, kept = np.arange(len(offers)), np.zeros(len(offers)), []
    while len(left):
        first, left = int(left[0]), left[1:]
        kept.append(first)
        outclassed[left] += plenty[first] * (offers[left] <= offers[first]).all(axis=1)
        left = left[outclassed[left] < 1 - 1e-9]
    return kept
