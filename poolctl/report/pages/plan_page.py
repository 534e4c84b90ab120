"""A cluster and its plan as a page. The dashboard is this page with the controller's news added."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from poolctl.config.schema import Config
from poolctl.explain.replan import Replan
from poolctl.model.cluster import ClusterState
from poolctl.model.groups import Pause
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.planner.result import Plan, Reservation
from poolctl.planner.state.groups import covering_pause
from poolctl.report.pages.explainer import Explainer
from poolctl.report.pages.frame import render
from poolctl.report.pages.fullness import Share, node_sets, shares
from poolctl.report.pages.health import pause_notices
from poolctl.report.pages.moves import Moves
from poolctl.report.pages.stages import Stage, Stages
from poolctl.report.rollouts import alike, progress
from poolctl.snapshot.pod_facts import has_gpus
from poolctl.status.records import GroupReport, PoolReport
from poolctl.status.survey import Survey

_MOST_EMPTY_GROUPS = 5
_COUNTED_AS = {
    Stage.UNPLACED: "unplaced",
    Stage.NEEDS_NODE: "for new nodes",
    Stage.ORDERED: "for ordered nodes",
    Stage.BOOTING: "for booting nodes",
    Stage.HAS_ROOM: "with room",
}
# A file is written once, and has no page for each pod to turn to.
_EFFORT_FOR_A_FILE = 10


class PoolRow(NamedTuple):
    report: PoolReport
    target: int
    shares: list[Share]
    groups: list[GroupReport]
    folded: list[str]  # groups that are empty and stay so, when there are enough to bury the others


class Overview:
    """The page's figures, which are those of `poolctl status` and `poolctl plan`."""

    def __init__(self, plan: Plan, state: ClusterState, config: Config, now: float) -> None:
        status = Survey(state, config, now, plan).status()
        self.plan, self.stages = plan, Stages(plan, status.nodes)
        self.explainer = Explainer(Replan(state, config, now))
        moves = Moves(plan, state, self.stages)
        self.pauses = state.memory.pauses
        self.paused_pools, self.paused_groups = _paused(self.pauses, config)
        # Pauses have notices of their own.
        said = {each.lead for each in pause_notices(self.pauses)}
        self.warnings = [each for each in plan.warnings if each not in said]
        self.targets = {group.name: group.target for group in plan.node_groups}
        self.pools = [_pool_row(pool, self.targets) for pool in status.pools]
        self.cpu, self.memory = (_total(self.pools, name) for name in (CPU, MEMORY))
        self.outside = sum(node.node_group is None for node in status.nodes)
        self.node_sets = node_sets(status.nodes, plan)
        self.node_count = len(status.nodes) + len(plan.new_nodes) + sum(each.ordered for each in self.node_sets)
        self.kinds = Counter(node.kind for each in self.node_sets for node in each.nodes)
        self.ordered = sum(each.ordered for each in self.node_sets)
        self.kept = Counter(node.reason for node in plan.kept_nodes).most_common()
        self.draining = [node.name for node in plan.kept_nodes if node.reason == "Leaving"]
        self.coming_saving = sum(node.saves_per_hour or 0.0 for node in plan.kept_nodes)
        self.waiting = moves.waiting()
        stages = self.stages.counted(pod for row in self.waiting for pod in row.workload.pods)
        self.waiting_counts = {_COUNTED_AS[stage]: count for stage, count in stages}
        self.unplaced_reasons = Counter(pod.reason for pod in plan.unplaced).most_common()
        self.arrivals, self.departures = moves.arrivals(self.node_sets), moves.departures(self.node_sets)
        self.displaced = moves.displaced()
        self.gangs = sorted(plan.gangs, key=lambda each: each.state == "Running")
        self.rollouts = [(each, progress(each), alike(each)) for each in plan.rollouts]
        self.refused = status.refused_capacity_groups
        lacking_first = sorted(status.capacity_groups, key=lambda each: (not each.missing_slots, each.pool, each.name))
        self.reservations = [(each, _use_and_borrowing(each)) for each in lacking_first]


def plan_page(plan: Plan, state: ClusterState, config: Config, now: float, inferred: Sequence[str] = ()) -> str:
    overview = Overview(plan, state, config, now)
    residents: dict[str, list[str]] = defaultdict(list)
    for pod in state.pods:
        if pod.node_name and not pod.finished:
            residents[pod.node_name].append(pod.key)
    return render(
        "plan.html",
        overview=overview,
        notices=pause_notices(overview.pauses),
        remedies=overview.explainer.remedies(overview.waiting, _EFFORT_FOR_A_FILE),
        holds={each.name: overview.explainer.holds(each.name) for each in plan.kept_nodes},
        residents=residents,
        now=now,
        inferred=inferred,
    )


def _paused(pauses: Sequence[Pause], config: Config) -> tuple[dict[str, Pause], dict[str, Pause]]:
    """The widest pause of each pool, and of each group that has one apart from its pool's."""
    widest_first = sorted(pauses, key=lambda pause: pause.only_removals)
    of_pools = [pause for pause in widest_first if pause.scope in ("all", "pool")]
    pools, groups = {}, {}
    for pool, group in config.node_groups:
        if of_pool := covering_pause(of_pools, pool, group, ()):
            pools[pool.name] = of_pool
        if (own := covering_pause(widest_first, pool, group, group.zones)) and own not in of_pools:
            groups[group.name] = own
    return pools, groups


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
