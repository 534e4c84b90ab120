"""A cluster and its plan as a page. The dashboard is this page with the controller's news added."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.planner.result import Plan, Reservation
from poolctl.report.pages.frame import render
from poolctl.report.pages.fullness import Share, node_sets, shares
from poolctl.report.pages.moves import Moves
from poolctl.report.rollouts import alike, progress
from poolctl.snapshot.pod_facts import has_gpus
from poolctl.status.records import GroupReport, PoolReport
from poolctl.status.survey import Survey

_MOST_EMPTY_GROUPS = 5


class PoolRow(NamedTuple):
    report: PoolReport
    target: int
    shares: list[Share]
    groups: list[GroupReport]
    folded: list[str]  # groups that are empty and stay so, when there are enough to bury the others


class Overview:
    """The page's figures, which are those of `poolctl status` and `poolctl plan`. It holds on to no pod."""

    def __init__(self, plan: Plan, state: ClusterState, config: Config, now: float) -> None:
        status, moves = Survey(state, config, now, plan).status(), Moves(plan, state)
        self.plan = plan
        self.targets = {group.name: group.target for group in plan.node_groups}
        self.pools = [_pool_row(pool, self.targets) for pool in status.pools]
        self.cpu, self.memory = (_total(self.pools, name) for name in (CPU, MEMORY))
        self.outside = sum(node.node_group is None for node in status.nodes)
        self.node_sets = node_sets(status.nodes, plan)
        self.node_count = len(status.nodes) + len(plan.new_nodes) + sum(each.ordered for each in self.node_sets)
        self.kept = Counter(node.reason for node in plan.kept_nodes).most_common()
        self.coming_saving = sum(node.saves_per_hour or 0.0 for node in plan.kept_nodes)
        self.unplaced, self.placed = moves.unplaced(), moves.placed()
        self.unplaced_reasons = Counter(pod.reason for pod in plan.unplaced).most_common()
        self.placed_count = sum(len(row.pods) for row in self.placed)
        self.additions, self.removals, self.displaced = moves.additions(), moves.removals(), moves.displaced()
        self.rollouts = [(each, progress(each), alike(each)) for each in plan.rollouts]
        lacking_first = sorted(status.capacity_groups, key=lambda each: (not each.missing_slots, each.pool, each.name))
        self.reservations = [(each, _use_and_borrowing(each)) for each in lacking_first]


def plan_page(plan: Plan, state: ClusterState, config: Config, now: float, inferred: Sequence[str] = ()) -> str:
    return render("plan.html", overview=Overview(plan, state, config, now), now=now, inferred=inferred)


def _pool_row(pool: PoolReport, targets: Mapping[str, int]) -> PoolRow:
    empty = {group.name for group in pool.node_groups if not (group.current or targets[group.name])}
    folded = empty if len(empty) > _MOST_EMPTY_GROUPS else set()
    groups = [group for group in pool.node_groups if group.name not in folded]
    return PoolRow(pool, sum(targets[group.name] for group in groups), _shares(pool), groups, sorted(folded))


def _shares(pool: PoolReport) -> list[Share]:
    offered = Resources.from_sums(pool.allocatable)
    devices = [name for name, amount in offered.items() if has_gpus(Resources({name: amount}))]
    return shares((CPU, MEMORY, *devices), pool.requested, pool.allocatable) if offered else []


def _total(pools: Sequence[PoolRow], resource: str) -> Share:
    parts = [each for pool in pools for each in pool.shares if each.resource == resource]
    return Share(resource, sum(each.used for each in parts), sum(each.offered for each in parts))


def _use_and_borrowing(group: Reservation) -> list[tuple[Share, Share]]:
    used, borrowed = (shares(group.reserved, each, group.reserved) for each in (group.used, group.borrowed))
    return list(zip(used, borrowed, strict=True))
