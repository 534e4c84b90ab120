"""The few of a choosing group's offerings that a purchase need consider.

An offering is left out if none of the pods can run on it, or if it is outclassed: another that the same pods accept
has as much of all that they could use, and costs no more. Any fleet can swap the one for the other, so the best price
stays what it is for the whole catalogue, and a lower bound on the shortlist is one on the catalogue.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from poolctl.model.offerings import OfferingKey
from poolctl.planner.scale_up.markets import UNLIMITED, market_room
from poolctl.planner.scale_up.suitability import Suitability
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.offering_table import Floats, combined, firsts
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.prepaid import Commitment
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.base import Supply
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask

_MOST_ASKED = 2**62
_MOST_DOMAINS = 12  # six zones, with both capacity types
# However small their markets are, this many better spot offerings outclass one. What they cannot hold is bought next.
_LEAST_PART = 1 / 4


class Terms(NamedTuple):
    """What a purchase may consider."""

    dearest: float = np.inf  # for one node. Where it is set, the purchase is for a saving, which takes quoted prices
    leeway: float = 1.0  # how many times its usual share a spot market may have
    doubtful: bool = False  # also types that have no price, where others do


def shortlist(
    cluster: PlannedCluster, sizes: Sizes, group: ChoosingGroup, pods: Mapping[PodClass, int], terms: Terms
) -> dict[Choice, int]:
    """The offerings worth packing with, each with the most machines that its market has room for."""
    prices, zones = group.price_columns, group.table.zones
    markets = market_room(cluster, sizes, group, pods, terms.leeway)
    allowed = group.available & sizes.affordable(group) & (prices.per_hour <= terms.dearest) & (markets > 0)
    if terms.dearest < np.inf:
        allowed &= prices.quoted
    elif not terms.doubtful:
        allowed &= ~prices.doubtful
    # A limit that even a node for each pod would not reach cannot be the reason to take a smaller machine.
    scarce = [each for each, left in sizes.weights(group) if each.max(initial=0) * sum(pods.values()) > left]
    kept = _best(cluster, group, pods, allowed, zones, scarce, markets)
    found = {group.choice_at(index): markets.item(index) for index in kept}
    return found | dict.fromkeys(_prepaid(cluster, sizes.prepaid_left(), group, pods, zones), UNLIMITED)


def unbeaten(cluster: PlannedCluster, group: ChoosingGroup, pods: Mapping[PodClass, int]) -> list[Choice]:
    """The offerings that a lower bound must consider. It ignores limits and markets."""
    allowed = group.available & ~group.price_columns.doubtful
    anywhere = np.zeros(len(allowed), np.int64)
    prepaid = _prepaid(cluster, {each: each.left + 1e-9 for each in group.prices.commitments}, group, pods, anywhere)
    return [*map(group.choice_at, _best(cluster, group, pods, allowed, anywhere)), *prepaid]


def _prepaid(
    cluster: PlannedCluster,
    amounts: Mapping[Commitment, float],
    group: ChoosingGroup,
    pods: Mapping[PodClass, int],
    apart: Counts,
) -> Iterator[Choice]:
    for commitment, left in amounts.items():
        weights = group.weights_in(commitment)
        for index in _best(cluster, group, pods, group.available & (weights <= left), apart, [weights]):
            yield group.choice_at(index).paid_by(commitment)


def one_more(cluster: PlannedCluster, sizes: Sizes, group: Group, zone: str = "") -> Choice | None:
    """The group's next machine, when no pod has a say in it. For an outage's `zone`, it may be past the limits."""
    choices = (
        _smallest(cluster, sizes, group, zone) if isinstance(group, ChoosingGroup) else [sizes.next_machine(group)]
    )
    allowed = filter(sizes.room_within_bounds_for, [*choices, *sizes.as_prepaid(choices)])
    return min(allowed, key=sizes.preference, default=choices[0] if zone and choices else None)


def _smallest(cluster: PlannedCluster, sizes: Sizes, group: ChoosingGroup, zone: str) -> list[Choice]:
    """In each zone, the cheapest machine that its daemons fit on, and the cheapest that is prepaid."""
    prices, table = group.price_columns, group.table
    allowed = group.matching(OfferingKey(zone=zone)) if zone else group.available
    allowed = allowed & Suitability.of(cluster, group).can_work
    full = market_room(cluster, sizes, group, {}, 1.0) == 0
    order = np.lexsort((~table.spot, prices.per_hour, full, prices.doubtful))
    prepaid = (allowed & (group.weights_in(each) <= left) for each, left in sizes.prepaid_left().items())
    found = []
    for mask in (allowed, allowed & sizes.affordable(group), *prepaid):
        if len(rows := order[mask[order]]):
            rows = rows[(full[rows] == full[rows[0]]) & (prices.doubtful[rows] == prices.doubtful[rows[0]])]
            found += rows[firsts(table.zones[rows])].tolist()
    return list(map(group.choice_at, found))


def closest_offerings(cluster: PlannedCluster, sizes: Sizes, group: ChoosingGroup, pod: PodClass) -> list[Choice]:
    """In each of the pod's domains, the offering that would be bought for it, or else the one that comes closest."""
    fits, prices = Suitability.of(cluster, group), group.price_columns
    needs = cluster.fit.checks(pod).needs
    lacking = np.max([np.maximum(1 - fits.room(supply) / amount, 0) for supply, amount in needs], axis=0)
    unsuited = ~fits.static(pod)
    # A type that has the pod's device, but refuses the pod, tells more than one that has none.
    order = np.lexsort(
        (prices.per_hour, prices.doubtful, ~sizes.affordable(group), ~group.available, lacking, unsuited, lacking >= 1)
    )
    best = order[np.sort(np.unique(fits.domains([pod])[order], return_index=True)[1])]
    return list(map(group.choice_at, best[:_MOST_DOMAINS].tolist())) or [group.any_offering]


def _best(
    cluster: PlannedCluster,
    group: ChoosingGroup,
    pods: Mapping[PodClass, int],
    allowed: Mask,
    apart: Counts,
    scarce: Sequence[Floats] = (),
    markets: Counts | None = None,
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
    plenty = np.ones(len(rows))
    if markets is not None:
        # The part of the pods that a market can take, if its machines end up half full.
        held = np.min(
            [each / min(amount, _MOST_ASKED) for each, amount in zip(room, asked.values(), strict=True)], axis=0
        )
        part = np.maximum(markets[rows] * held / 2, _LEAST_PART)
        plenty = np.where(markets[rows] >= sum(pods.values()), 1, np.minimum(part, 1))
    kept = []
    for members in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        kept += rows[members[frontier(offers[members], plenty[members])]].tolist()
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
