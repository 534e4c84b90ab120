"""Fleets that might hold some demands. They are only proposals: the predicates have yet to verify them."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from poolctl.planner.packing.fleet import load_of
from poolctl.planner.packing.problem import Bin
from poolctl.planner.packing.promising import on_promising, on_promising_if_plentiful
from poolctl.planner.packing.solve import cheapest, cheapest_unsteered
from poolctl.planner.placement.placer import Demand, Placer, largest_first
from poolctl.planner.placement.problems import Pattern, host_mates, pattern_of
from poolctl.planner.scale_up.packing_input import PackingInput, grows_for
from poolctl.planner.state.groups import Choice
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.sizes import Sizes
from poolctl.snapshot.trial import Mask

# Judgements that bound the time of the slow packer. Pods that it does not reach wait for another proposal.
_NODE_BY_NODE_STEPS = 6_000
_PARTIES_AT_ONCE = 12


class Proposed(NamedTuple):
    choice: Choice
    pattern: Pattern
    deferred: bool = False


def with_room(sizes: Sizes, choices: Sequence[Choice]) -> list[Choice]:
    return [choice for choice in choices if sizes.room_for(choice)]


def optimised(cluster: PlannedCluster, sizes: Sizes, offer: PackingInput, effort: float) -> list[Proposed]:
    left_to_scheduler = not all(choice.group.spec.steered for choice in offer.choices) and any(
        item.demand.purpose == "WaitingPods" for item in offer.items
    )
    pack = partial(cheapest_unsteered if left_to_scheduler else cheapest, effort=effort)
    from_catalogue = any(choice.group.spec.choose for choice in offer.choices)
    if from_catalogue:
        bins = on_promising(offer.problem, pack)
    else:
        bins = on_promising_if_plentiful(offer.problem, pack, replayed=left_to_scheduler)
    chosen = _in_emptiest_zones(cluster, sizes, offer, bins)
    return [
        Proposed(choice, pattern_of(node, offer.items), node.deferred)
        for choice, node in zip(chosen, bins, strict=True)
    ]


def _in_emptiest_zones(cluster: PlannedCluster, sizes: Sizes, offer: PackingInput, bins: Sequence[Bin]) -> list[Choice]:
    """Each node's choice: of those that hold its pods at the same price, or at any in a balanced pool, the emptiest."""
    problem = offer.problem
    chosen = [offer.choices[node.machine] for node in bins]
    if len({choice.zone for choice in offer.choices}) < 2:
        return chosen
    pools = np.array([choice.group.pool.name for choice in offer.choices])
    options = []
    for node, choice in zip(bins, chosen, strict=True):
        holds = (problem.capacity >= load_of(problem, node)).all(axis=1) & (pools == choice.group.pool.name)
        holds &= (list(node.items.values()) <= problem.per_node[list(node.items)].T).all(axis=1)
        if not choice.group.policy.zone_balance:
            holds &= problem.price == choice.rank_price
        options.append([offer.choices[machine] for machine in np.flatnonzero(holds).tolist()])
    with cluster.trial.what_if():
        for choice in chosen:
            sizes.reserve(choice)
        movable = [index for index, each in enumerate(options) if len(each) > 1]
        for _ in range(3):
            before = list(chosen)
            for index in movable:
                sizes.reserve(chosen[index], -1)
                chosen[index] = min(with_room(sizes, options[index]), key=sizes.preference, default=chosen[index])
                sizes.reserve(chosen[index])
            if chosen == before:
                break
    return chosen


def for_host_mates(
    cluster: PlannedCluster, sizes: Sizes, demands: Sequence[Demand], choices: Sequence[Choice], room: Mask
) -> list[Proposed]:
    """Nodes for the pods that must share one with other waiting pods. The optimiser would fill it without them."""
    waiting = {each.pod_class: each for each in demands if each.missing}
    needy = [each for each in demands if each.missing and each.pod_class.spec.affinity]
    parties = []
    for demand in needy:
        for mates in host_mates(cluster, demand.pod_class)[:1]:
            if not mates.weight(demand.pod_class) and (others := [waiting[c] for c in mates.weighed if c in waiting]):
                parties.append((demand, *largest_first(others)))
    fleet: list[Proposed] = []
    with cluster.trial.what_if():
        for first in range(0, len(parties), _PARTIES_AT_ONCE):
            members = dict.fromkeys(each for party in parties[first : first + _PARTIES_AT_ONCE] for each in party)
            fleet += node_by_node(cluster, sizes, list(members), choices, room)
    return fleet


def node_by_node(
    cluster: PlannedCluster, sizes: Sizes, demands: Sequence[Demand], choices: Sequence[Choice], room: Mask
) -> list[Proposed]:
    """Keep adding the node that places the most for its price. Slow, but it knows every rule that the predicates do.

    It leaves the nodes in the trial.
    """
    placer, fleet, steps = Placer(cluster), list[Proposed](), _NODE_BY_NODE_STEPS
    queue = largest_first(demands)

    def add(choice: Choice) -> tuple[float, Pattern]:
        before = {each: len(each.rows) for each in queue if each.missing}
        row = sizes.buy(choice, "WaitingPods")
        only_new = np.arange(len(cluster.trial)) == row
        own = [each for each in before if grows_for(choice.group, each.pod_class)]
        saved = _seat_mates(cluster, own, only_new)
        while True:
            mark = cluster.trial.mark()
            placer.pack([each for each in own if each not in saved], only_new)
            placer.pack([each for each in before if placer.has_topology_rules(each) and each not in saved], room)
            if cluster.trial.mark() == mark:
                break
        pattern = Counter({each: count for each, start in before.items() if (count := each.rows[start:].count(row))})
        return sum((len(each.rows) - start) * each.worth for each, start in before.items()) * bool(pattern), pattern

    def merit(choice: Choice) -> tuple[object, ...]:
        _, in_balanced_zone, price, *rest = sizes.preference(choice)
        with cluster.trial.what_if():
            worth, _ = add(choice)
        return not worth, in_balanced_zone, -round(worth / price, 9), -worth, *rest

    while waiting := sum(bool(each.missing) for each in queue):
        open_choices = with_room(sizes, choices)
        steps -= waiting * len(open_choices)
        if not open_choices or (steps < 0 and fleet):
            break
        choice, start = min(open_choices, key=merit), cluster.trial.mark()
        worth, pattern = add(choice)
        if not worth:
            cluster.trial.revert(start)
            break
        fleet.append(Proposed(choice, pattern))
    return fleet


def _seat_mates(cluster: PlannedCluster, demands: list[Demand], node: Mask) -> set[Demand]:
    """Before others fill the node, place the pods that must share one with certain pods, after one of those.

    Returns the mates that are still wanted, and so must be saved for the next node.
    """
    placer, saved = Placer(cluster), set[Demand]()
    for demand in demands:
        if wanted := host_mates(cluster, demand.pod_class):
            start, before = cluster.trial.mark(), demand.missing
            mates = [each for each in demands if each is not demand and wanted[0].weight(each.pod_class)]
            placer.pack([demand], node)
            if demand.missing == before and (mate := next((each for each in mates[::-1] if each.missing), None)):
                one = Demand(mate.pod_class, mate.pods[:1], mate.purpose)
                placer.pack([one, demand], node)
                placer.merge(mate, one)
            if demand.missing == before:
                cluster.trial.revert(start)
            elif demand.missing:
                saved.update(mates)
    return saved
