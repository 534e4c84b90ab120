"""What node groups offer to some demands, found by trying one imagined node of each choice.

A packer knows nothing of zones. So pods that must spread over zones, or share one, are first assigned to zones under
the real predicates, and each share becomes an item that only that zone's choices accept.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolctl.planner.packing.problem import Problem
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.placement.problems import Item, host_mates, is_local, packing_problem, per_node, per_node_limit
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.base import Constraint
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask


@dataclass(frozen=True)
class PackingInput:
    choices: Sequence[Choice]  # one for each machine of the problem
    items: Sequence[Item]
    problem: Problem


def grows_for(group: Group, pod: PodClass) -> bool:
    return not pod.pools or pod.pools[0] == group.pool.name


def loose_node_limits(cluster: PlannedCluster, demands: Sequence[Demand]) -> dict[Constraint, int | None]:
    """The limits per node that could be higher if all the new nodes fill up evenly."""
    return {
        constraint: loose
        for pod in (each.pod_class for each in demands)
        for constraint in filter(is_local, cluster.fit.checks(pod).constraints)
        if (loose := per_node_limit(pod, constraint, alone=True)) != per_node_limit(pod, constraint)
    }


def packing_input(
    cluster: PlannedCluster,
    sizes: Sizes,
    demands: Sequence[Demand],
    choices: Sequence[Choice],
    room: Mask,
    node_limits: dict[Constraint, int | None],
) -> PackingInput | None:
    """None if no choice suits any demand. `room` marks the existing nodes that the demands may use."""
    pools = np.array([choice.group.pool.name for choice in choices])
    with cluster.trial.what_if():
        probes = cluster.add_probes(choices)
        fitting, items = {}, []
        for demand in demands:
            pod = demand.pod_class
            bundled = _is_bundle(cluster, pod)
            most = per_node(
                cluster, pod, probes, dict.fromkeys(cluster.fit.checks(pod).constraints) if bundled else node_limits
            )
            if pod.pools:
                most *= pools == pod.pools[0]
            if bundled and (bundle := min(demand.missing, int(most.max()))):
                items.append(Item(demand, 1, (most >= bundle).astype(np.int64), bundle))
            elif demand.missing and most.any():
                fitting[demand] = most
        with cluster.trial.what_if():
            items += _ZoneAssigner(cluster, sizes, choices, probes, room).assign(fitting)
        if not items:
            return None
        price = np.array([choice.rank_price for choice in choices])
        available = np.array([sizes.room_for(choice) for choice in choices], np.int64)
        problem = packing_problem(
            cluster, items, probes, price, available, sizes.limits(choices), shared_node_limits=not node_limits
        )
    return PackingInput(choices, items, problem)


def _is_bundle(cluster: PlannedCluster, pod: PodClass) -> bool:
    """Its only rule on other pods is that all its replicas share one node."""
    constraints = cluster.fit.checks(pod).constraints
    if any(each.gathers for each in constraints):
        return len(constraints) == 1
    mates = host_mates(cluster, pod)
    return 0 < len(mates) == len(constraints) and all(each.weight(pod) for each in mates)


class _ZoneAssigner:
    """Assigns pods to zones. One imagined node stands for many, so its capacity and host rules are ignored."""

    def __init__(
        self, cluster: PlannedCluster, sizes: Sizes, choices: Sequence[Choice], probes: Counts, room: Mask
    ) -> None:
        self._cluster, self._probes, self._placer = cluster, probes, Placer(cluster)
        self._room = self._placer.within_trial(room).copy()
        self._room[probes] = False
        self._price = np.array([choice.rank_price for choice in choices])
        self._price_of_crowding = np.array([2 if choice.group.policy.zone_balance else 1e-12 for choice in choices])
        places = [(choice.group.pool.name, choice.zone) for choice in choices]
        first: dict[tuple[str, str], int] = {}
        self._zone = np.array([first.setdefault(each, index) for index, each in enumerate(places)])
        self._nodes = np.array([float(sizes.of_zone(*each)) for each in places])  # read through `_zone`

    def assign(self, fitting: dict[Demand, Counts]) -> list[Item]:
        items: list[Item] = []
        for demand, most in fitting.items():
            constraints = self._cluster.fit.checks(demand.pod_class).constraints
            if shared := [each for each in constraints if not is_local(each)]:
                items += self._shares(demand, most, shared, [each for each in constraints if is_local(each)])
            else:
                items.append(Item(demand, demand.missing, most))
        return items

    def _shares(self, demand: Demand, most: Counts, shared: list[Constraint], local: list[Constraint]) -> list[Item]:
        pod, trial, fit, probes = demand.pod_class, self._cluster.trial, self._cluster.fit, self._probes
        existing = fit.has_room(pod) & self._placer.within(pod, self._room)
        domains = np.column_stack([trial.domains(each.key).ids[probes] for each in shared])
        per_pod = self._price / np.clip(most, 1, demand.missing)
        cost = np.where(most > 0, np.round(per_pod / per_pod.max(), 6), np.inf)
        counts: dict[tuple[int, ...], int] = {}
        for _ in range(demand.missing):
            allowed = fit.allows(shared[0])
            for constraint in shared[1:]:
                allowed = allowed & fit.allows(constraint)
            if (row := self._existing_row(existing & allowed, local)) is not None:
                trial.add(pod, row)
                existing[row] = fit.room_on(pod, row) > 0
                continue
            crowding = self._nodes[self._zone] * self._price_of_crowding
            choice = np.where(allowed[probes], cost + crowding, np.inf)
            probe = int(choice.argmin())
            if choice[probe] == np.inf:
                break
            trial.add(pod, int(probes[probe]))
            self._nodes[self._zone[probe]] += 1 / most[probe]
            domain = tuple(domains[probe].tolist())
            counts[domain] = counts.get(domain, 0) + 1
        return [Item(demand, count, most * (domains == each).all(axis=1)) for each, count in counts.items()]

    def _existing_row(self, mask: Mask, local: list[Constraint]) -> int | None:
        for constraint in local if mask.any() else ():
            mask &= self._cluster.fit.allows(constraint)
        row = int(mask.argmax())
        return row if mask[row] else None
