"""From demands and trial nodes to a packing problem in plain numbers, and back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from poolctl.model import keys
from poolctl.model.resources import CPU, MEMORY
from poolctl.planner.packing.problem import Bin, Limit, Problem
from poolctl.planner.placement.placer import Demand, Floats
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.predicates.base import Constraint, Supply
from poolctl.predicates.filters.pod_affinity import Together
from poolctl.predicates.filters.resources import Resource
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Tally

Pattern = Counter[Demand]


@dataclass(frozen=True)
class Item:
    demand: Demand
    count: int
    per_node: Counts  # for each machine
    bundle: int = 1  # the pods in one of these, which must share a node


def is_local(constraint: Constraint) -> bool:
    """Whether the rule looks at one node only, so that a packer can keep it by limiting the pods on each."""
    return constraint.key in ("", keys.HOSTNAME)


def host_mates(cluster: PlannedCluster, pod: PodClass) -> list[Tally]:
    """For each affinity rule that wants the pod on the same node as others, a count of those others."""
    return [
        each.counted for each in cluster.fit.checks(pod).constraints if isinstance(each, Together) and is_local(each)
    ]


def per_node_limit(pod: PodClass, constraint: Constraint, *, alone: bool = False) -> int | None:
    """How many of these pods one node may hold, under their anti-affinity or spread over hosts."""
    counts_itself = constraint.counted is not None and constraint.counted.weight(pod)
    return constraint.most_in_new_domain(alone=alone) if counts_itself else None


def per_node(cluster: PlannedCluster, pod: PodClass, rows: Counts, node_limits: dict[Constraint, int | None]) -> Counts:
    """How many of the class each node takes, by every rule that looks at one node only."""
    fit = cluster.fit
    most: Counts = fit.room(pod, rows) * fit.static(pod)[rows]
    for constraint in filter(is_local, fit.checks(pod).constraints):
        most *= fit.allows(constraint)[rows]
        if (room := constraint.room(rows)) is not None:
            most = np.minimum(most, room)
        if (
            limit := node_limits[constraint] if constraint in node_limits else per_node_limit(pod, constraint)
        ) is not None:
            most = np.minimum(most, limit)
    return most


def packing_problem(
    cluster: PlannedCluster,
    items: Sequence[Item],
    rows: Counts,
    price: Floats,
    available: Counts,
    limits: tuple[Limit, ...] = (),
    *,
    shared_node_limits: bool = True,
    queued: bool = True,
) -> Problem:
    """Each of `rows` stands for a machine, with the room that it has now. Unless `queued`, pods have no order."""
    pods = [item.demand.pod_class for item in items]
    columns = [
        *_supplies(cluster, pods, rows),
        *(_shared_node_limits(cluster, pods, rows) if shared_node_limits else ()),
    ]
    capacity = np.maximum(np.column_stack([offered for _, offered in columns]), 0)
    nodes, bundles = cluster.trial.nodes, np.array([[item.bundle] for item in items], np.int64)
    allocatable = np.array([[nodes[row].allocatable[name] for name in (CPU, MEMORY)] for row in rows.tolist()])
    return Problem(
        demand=np.array([asked for asked, _ in columns], np.int64).T * bundles,
        count=np.array([item.count for item in items], np.int64),
        capacity=capacity,
        price=price,
        per_node=np.array([item.per_node for item in items], np.int64),
        available=available,
        limits=limits,
        overhead=allocatable - capacity[:, :2],
        queue=_queue(items if queued else ()),
        scheduler_packs=sum(item.count * (1 if item.demand.pod_class.packs else -1) for item in items) > 0,
    )


def pattern_of(node: Bin, items: Sequence[Item]) -> Pattern:
    pattern: Pattern = Counter()
    for item, count in sorted(node.items.items()):
        pattern[items[item].demand] += count * items[item].bundle
    return pattern


def quotas_of(demands: Iterable[Demand], patterns: Iterable[tuple[int, Pattern]]) -> dict[Demand, dict[int, int]]:
    quotas: dict[Demand, dict[int, int]] = {each: {} for each in demands}
    for row, pattern in patterns:
        for demand, count in pattern.items():
            quotas[demand][row] = count
    return quotas


def _supplies(cluster: PlannedCluster, pods: Sequence[PodClass], rows: Counts) -> list[tuple[list[int], Counts]]:
    """A supply that only one item draws on needs no dimension: `per_node` covers it."""
    scored = (Resource(CPU), Resource(MEMORY))
    tallies: dict[Supply, dict[Tally, None]] = {each: {cluster.fit.left(each): None} for each in scored}
    asked: dict[Supply, dict[int, int]] = {each: {} for each in scored}
    for index, pod in enumerate(pods):
        checks = cluster.fit.checks(pod)
        for need, (tally, amount) in zip(checks.needs, checks.left, strict=True):
            tallies.setdefault(need.supply, {})[tally] = None
            asked.setdefault(need.supply, {})[index] = amount
    return [
        (
            [amounts.get(index, 0) for index in range(len(pods))],
            np.max([each.values[rows] for each in tallies[supply]], axis=0),
        )
        for supply, amounts in asked.items()
        if supply in scored or len(amounts) > 1
    ]


def _shared_node_limits(
    cluster: PlannedCluster, pods: Sequence[PodClass], rows: Counts
) -> list[tuple[list[int], Counts]]:
    """Classes that count each other, such as two revisions of a service, share one limit on a node."""
    sharing: dict[tuple[Tally | None, int], set[PodClass]] = {}
    for pod in pods:
        for constraint in filter(is_local, cluster.fit.checks(pod).constraints):
            if limit := per_node_limit(pod, constraint):
                sharing.setdefault((constraint.counted, limit), set()).add(pod)
    distinct = dict.fromkeys((frozenset(members), limit) for (_, limit), members in sharing.items() if len(members) > 1)
    return [([int(pod in members) for pod in pods], np.full(len(rows), limit)) for members, limit in distinct]


def _queue(items: Sequence[Item]) -> Counts:
    """Pods in the scheduler's order, then slots. Where one demand is several items, they take turns."""
    indexes: dict[Demand, list[int]] = {}
    for index, item in enumerate(items):
        indexes.setdefault(item.demand, []).append(index)
    levels: dict[tuple[bool, bool, int], list[tuple[float, str, str, int]]] = {}
    for demand, own in indexes.items():
        if len(own) == 1:
            turns = own * items[own[0]].count
        else:
            shares = sorted((turn / items[index].count, index) for index in own for turn in range(items[index].count))
            turns = [index for _, index in shares]
        level = levels.setdefault((demand.is_slot, demand.purpose == "Headroom", -demand.pod_class.priority), [])
        pods = demand.pods[len(demand.rows) :]
        level += [(pod.created, pod.namespace, pod.name, index) for pod, index in zip(pods, turns, strict=False)]
    return np.array([entry[-1] for level in sorted(levels) for entry in sorted(levels[level])], np.int64)
