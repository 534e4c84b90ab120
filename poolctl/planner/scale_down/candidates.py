"""The nodes that nothing holds, and the order in which to try them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.resources import CPU, MEMORY
from poolctl.model.times import parse_time
from poolctl.planner.scale_down.budgets import Budgets, Spending
from poolctl.planner.scale_down.causes import Buying, Cause, Waiver, grounds_for
from poolctl.planner.scale_down.holds import Subject, holds_on
from poolctl.planner.scale_down.jobs import retries_taken
from poolctl.planner.scale_down.local_volumes import LocalVolumes
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.filters.resources import Resource
from poolctl.snapshot.node_states import NodeState


@dataclass(eq=False)
class Candidate:
    row: int
    node: Node
    group: Group
    pods: list[Pod]  # those that need another node; trough pods do not, nor those whose data ends with this one
    spending: Spending
    retiring: bool  # cordoned or phased out
    cause: Cause
    message: str
    waived: Waiver

    @property
    def pool(self) -> str:
        return self.group.pool.name

    @property
    def prepaid(self) -> bool:
        return self.node.name in self.group.prices.prepaid

    @cached_property
    def price(self) -> float:
        """For ranking only."""
        return max(self.group.estimate_of(self.node), 1e-6)


def examine(planning: PlanningState, budgets: Budgets, row: int, group: Group) -> Candidate | Obstacle:
    subject, (cause, proposal, waived) = Subject(planning, budgets, group, row), grounds_for(planning, row)
    if obstacle := next(holds_on(subject, waived), None):
        return obstacle
    evicted = subject.evicted
    spending = budgets.cost_of(() if cause.buying is Buying.AT_ONCE else evicted)
    if isinstance(spending, Obstacle):
        return spending
    if planning.state.jobs and Waiver.FAILING_JOB not in waived:
        spending.update(retries_taken(planning, evicted))
    if planning.cluster.has_trough:
        evicted = [pod for pod in evicted if not planning.classes.of(pod).trough]
    if Waiver.LOCAL_DATA in waived:
        evicted = [pod for pod in evicted if not LocalVolumes.of(planning).ties(pod, row)]
    retiring = planning.cluster.states[row] in (NodeState.CORDONED, NodeState.PHASED_OUT)
    return Candidate(
        row, planning.cluster.nodes[row], group, evicted, spending, retiring, cause, proposal.message, waived
    )


def due_at(planning: PlanningState, candidate: Candidate) -> float:
    """When its cool-down ends. One that has not started would start now."""
    if not candidate.pods and planning.gangs.gives_back(candidate.node, candidate.group.name):
        return planning.now
    try:
        since = parse_time(candidate.node.annotations[keys.UNNEEDED_SINCE])
    except (KeyError, ValueError):
        since = planning.now
    return min(since, planning.now) + candidate.group.policy.scale_down_after


def by_merit(
    cluster: PlannedCluster,
    candidates: Sequence[Candidate],
    burdens: Callable[[dict[Candidate, float]], dict[Candidate, float]],
) -> list[Candidate]:
    """Lowest priority first; then empty nodes; then retiring ones; then those that save the most for what they move.

    Prepaid nodes come after all others. `burdens` turns the load of each node into what it costs to move.
    """
    cpu, memory = (cluster.fit.left(Resource(name)).values for name in (CPU, MEMORY))
    scale = {name: sum(each.node.allocatable[name] for each in candidates) or 1 for name in (CPU, MEMORY)}

    def load(each: Candidate) -> float:
        offered = each.node.allocatable
        return max((offered[name] - left.item(each.row)) / scale[name] for name, left in ((CPU, cpu), (MEMORY, memory)))

    loads = {each: load(each) * bool(each.pods) for each in candidates}
    moved = burdens(loads)

    def merit(each: Candidate) -> tuple[bool, int, bool, bool, float, float, float, str]:
        return (
            each.prepaid,
            each.group.spec.priority,
            bool(each.pods),
            not each.retiring,
            moved[each] / each.price,
            loads[each] / each.price,
            -each.price,
            each.node.name,
        )

    return sorted(candidates, key=merit)


def fullest_zone_first(sizes: Sizes, ordered: Sequence[Candidate]) -> Iterator[Candidate]:
    """Keeps the order, except that among nodes of one price, each turn goes to the zone that is fullest by then."""

    def kind(each: Candidate) -> object:
        return (
            each.pool
            if each.group.policy.zone_balance
            else (each.pool, each.group.spec.priority, bool(each.pods), each.retiring, each.price)
        )

    queues: dict[object, dict[str, deque[tuple[int, Candidate]]]] = {}
    turns = [(each, queues.setdefault(kind(each), {})) for each in ordered]
    for position, (each, by_zone) in enumerate(turns):
        by_zone.setdefault(each.node.zone, deque()).append((position, each))
    for each, by_zone in turns:
        pool = each.pool
        *_, queue = min([(-sizes.of_zone(pool, zone), queue[0][0], queue) for zone, queue in by_zone.items() if queue])
        yield queue.popleft()[1]
