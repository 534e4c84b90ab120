"""A floor under what new nodes for some pods cost, by their requests alone. It spares most calls to the optimiser."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import product

import numpy as np

from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.planner.packing.arithmetic import dot
from poolctl.planner.placement.placer import Floats
from poolctl.planner.scale_up.shortlist import frontier
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import PREPAID_RANK, Group
from poolctl.planner.state.offering_table import OfferingTable

# Up to this many ways to choose among the pods, the floor is the best packing's price.
_MOST_CHOICES = 256
# Fleets that are added up for more pods than that. So many take about a tenth of the time of one call to the optimiser.
_MOST_FLEETS = 400
# Weights of cpu against memory. Each gives a floor, and the highest of these comes within about 1% of the linear one.
_CPU_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


Machines = frozenset[tuple[Resources, float]]  # what each offers, and its price


def price_floor(pods: Iterable[Resources], machines: Machines) -> float:
    """Infinite if one of the pods fits no machine."""
    return _floor(frozenset(Counter(pods).items()), machines)


def costs_more(pods: Iterable[tuple[Resources, int]], machines: Machines, most: float) -> bool:
    """True only if no fleet at that price holds so many pods of each size."""
    counts: dict[Resources, int] = {}
    for requests, count in pods:
        if count:
            counts[requests] = counts.get(requests, 0) + count
    return _costs_more(frozenset(counts.items()), machines, most)


@lru_cache(maxsize=4096)
def _costs_more(pods: frozenset[tuple[Resources, int]], machines: Machines, most: float) -> bool:
    return bool(pods) and (not _could_add_up(pods, machines, most) or _floor(pods, machines) > most)


def _could_add_up(pods: frozenset[tuple[Resources, int]], machines: Machines, most: float) -> bool:
    """Whether whole machines at that price have enough cpu and memory between them. In doubt, they have."""
    cpu, memory = (sum(each[name] * count for each, count in pods) for name in (CPU, MEMORY))
    if not (cpu and memory):
        return True
    # Pods that all ask for whole cores cannot use the last fraction of one.
    cpu_step, memory_step = (math.gcd(*(each[name] for each, _ in pods)) for name in (CPU, MEMORY))
    offers = sorted(
        (
            price,
            min(1, (each[CPU] - each[CPU] % cpu_step) / cpu),
            min(1, (each[MEMORY] - each[MEMORY] % memory_step) / memory),
        )
        for each, price in machines
        if price <= most and each[CPU] >= cpu_step and each[MEMORY] >= memory_step
    )
    if not offers:
        return False
    rates = [
        (share * rate, (1 - share) * rate)
        for share in _CPU_SHARES
        for rate in [min(price / (share * cores + (1 - share) * size) for price, cores, size in offers)]
    ]
    # Each fleet is what it lacks, as shares of all that is asked, the money left, and the machines that it may add.
    fleets = [(1.0, 1.0, most + 1e-9, len(offers))]
    for _ in range(_MOST_FLEETS):
        if not fleets:
            return False
        lacks_cpu, lacks_memory, left, kinds = fleets.pop()
        if lacks_cpu < 1e-9 and lacks_memory < 1e-9:
            return True
        if all(lacks_cpu * per_cpu + lacks_memory * per_memory <= left for per_cpu, per_memory in rates):
            fleets += [
                (max(0, lacks_cpu - cores), max(0, lacks_memory - size), left - price, kind + 1)
                for kind, (price, cores, size) in enumerate(offers[:kinds])
                if price <= left
            ]
    return True


def priced_machines(group: Group) -> Machines:
    """What it could sell for a saving, which takes a price that is not an estimate."""
    amounts = [each for each in group.prices.commitments if each.left > 0]
    if not isinstance(group, ChoosingGroup):
        choice = group.any_offering
        paid = next((each for each in amounts if choice.weight_in(each) <= each.left + 1e-9), None)
        machine = group.template.allocatable, choice.paid_by(paid).rank_price
        return frozenset([machine] if choice.price is not None else [])
    columns = group.price_columns
    prices = np.where(columns.quoted & group.available, columns.per_hour, np.inf)
    for each in amounts:
        prices = np.where(group.weights_in(each) <= each.left + 1e-9, columns.per_hour * PREPAID_RANK, prices)
    table = group.table
    return group.listing.remembered(_unbeaten, (table, prices.tobytes()), lambda: _unbeaten(table, prices))


def _unbeaten(table: OfferingTable, by_offering: Floats) -> Machines:
    """The types that no cheaper one is as large as."""
    prices = np.minimum.reduceat(by_offering, table.first_of_type) if table.keys else np.zeros(0)
    order = np.argsort(prices, kind="stable")[: np.isfinite(prices).sum()]
    names = sorted({name for each in table.allocatables for name in each})
    offers = np.array([[table.allocatables[each][name] for name in names] for each in order.tolist()])
    return frozenset(
        (table.allocatables[each], prices.item(each)) for each in order[frontier(offers, np.ones(len(order)))].tolist()
    )


# The same nodes, with the same pods, are examined in cycle after cycle.
@lru_cache(maxsize=4096)
def _floor(pods: frozenset[tuple[Resources, int]], machines: Machines) -> float:
    if not pods or not machines:
        return np.inf if pods else 0.0
    kinds = sorted(pods, key=lambda each: sorted(each[0].items()))
    names, counts = sorted({name for each, _ in kinds for name in each}), [count for _, count in kinds]
    asked = np.array([[each[name] for name in names] for each, _ in kinds], np.float64)
    offered = np.array([[each[name] for name in names] for each, _ in machines], np.float64)
    prices = np.array([price for _, price in machines])

    def one_node(loads: Floats) -> Floats:
        holds = (loads[:, None] <= offered * (1 + 1e-12)).all(axis=2)
        least: Floats = np.where(holds, prices, np.inf).min(axis=1)
        return least

    if math.prod(count + 1 for count in counts) > _MOST_CHOICES:
        by_share = dot(np.array(counts), asked.T) * (prices[:, None] / np.maximum(offered, 1e-9)).min(axis=0)
        return float(max(one_node(asked).max(), by_share.max()))
    # Choices are numbered in mixed radix, so taking one from another subtracts their numbers.
    choices = np.array(list(product(*(range(count + 1) for count in counts))))
    alone, best = one_node(dot(choices[:, None], asked.T)), np.zeros(len(choices))
    within = np.asarray((choices[None, 1:] <= choices[:, None]).all(axis=2))
    for number in range(1, len(choices)):
        parts = np.flatnonzero(within[number]) + 1
        best[number] = (alone[parts] + best[number - parts]).min()
    return float(best[-1])
