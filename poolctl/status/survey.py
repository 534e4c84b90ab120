"""Taking stock: each pool's nodes, pods, idle room, reservations and cost."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.resources import PODS, Resources
from poolctl.model.times import format_duration, format_time
from poolctl.planner.output.accounts import pool_summaries, reservations
from poolctl.planner.output.provider_warnings import provider_warnings
from poolctl.planner.output.rollout_reports import rollout_warnings
from poolctl.planner.output.teams import team_warnings
from poolctl.planner.placement.placer import Demand
from poolctl.planner.planning import plan
from poolctl.planner.reservations.seniority import as_they_stand
from poolctl.planner.result import Plan, PoolSummary, Reservation, Rollout
from poolctl.planner.scale_down.rollouts import Rollouts
from poolctl.planner.scale_up.refusals import Refusals, trying_new_nodes
from poolctl.planner.scale_up.suitability import Suitability
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Group, total_price
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.node_snapshot import idle_room
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.pod_facts import PodFormat, PodState, format_pod, has_gpus, trough_name
from poolctl.snapshot.pod_snapshot import PodSnapshot, summed_requests
from poolctl.status.members import member_warnings, refused_groups, unknown_groups
from poolctl.status.records import (
    GroupReport,
    HeadroomReport,
    NodeReport,
    Outside,
    PodCounts,
    PoolReport,
    Quantities,
    Status,
)


def requested_on(planning: PlanningState, row: int) -> Resources:
    """What the pods that are bound to a real node hold there, their number included."""
    pods = planning.pods.on(row)
    return summed_requests(pods) + Resources({PODS: len(pods)})


class Survey:
    def __init__(self, state: ClusterState, config: Config, now: float, made: Plan | None = None) -> None:
        """`made` is the plan for this state, if the caller has it."""
        self._plan = made
        self._planning = planning = PlanningState(state, config, now)
        node_pools = {node.name: pool for node in planning.cluster.nodes if (pool := planning.snapshot.pool_of(node))}
        self._requested = {node.name: requested_on(planning, row) for row, node in enumerate(planning.cluster.nodes)}
        bound: dict[str, list[Pod]] = defaultdict(list)
        for pod in state.pods:
            bound[node_pools.get(pod.node_name, "")].append(pod)
        self._all_pods = PodSnapshot(state.pods, now, config.settings.young_pod_threshold, node_pools)
        self._waiting = self._all_pods.where(lambda pod: pod.waiting)
        self._pods = {pool: self._waiting_for(pool).joined(bound[pool]) for pool in planning.groups.policies}

    def status(
        self, pools: Collection[str] = (), smallest: Resources | None = None, *, by_fullest: bool = False
    ) -> Status:
        """Of these pools, or of all. `smallest` and `by_fullest` say how idle room is counted, as in `idle_room`."""
        planning = self._planning
        summaries, accounts = self._accounts()
        shown = [each for each in summaries if not pools or each.name in pools]
        reports = [self._pool(each, accounts, smallest, by_fullest) for each in shown]
        nodes = [
            self._node(node) for node in planning.cluster.nodes if not pools or planning.snapshot.pool_of(node) in pools
        ]
        rollouts = [each for each in self._rollouts() if not pools or each.pool in pools]
        unknown = unknown_groups(planning, {pod.key for pool in pools for pod in self._pods[pool]} if pools else None)
        warnings = (
            *self._warnings([each.name for each in shown]),
            *rollout_warnings(rollouts),
            *team_warnings(planning),
            *planning.gangs.warnings,
            *member_warnings(unknown),
        )
        return Status(
            time=format_time(planning.now),
            pools=reports,
            capacity_groups=[each for each in accounts if not pools or each.pool in pools],
            outside=self._outside(),
            cost_per_hour=total_price(each.cost_per_hour for each in reports),
            estimated_cost_per_hour=_estimated_cost(
                group for each in shown for group in planning.groups.of_pool(each.name)
            ),
            warnings=list(dict.fromkeys(warnings)),
            nodes=nodes,
            rollouts=rollouts,
            refused_capacity_groups=refused_groups(planning),
            unknown_capacity_groups=unknown,
            gangs=self._plan.gangs if self._plan else [],
        )

    def _rollouts(self) -> list[Rollout]:
        """Only a plan can tell what holds a node or a gang, so one is made if a node is due or there is a gang."""
        planning = self._planning
        if self._plan is None and (Rollouts.of(planning).due or planning.gangs.all):
            self._plan = plan(planning.state, planning.config, planning.now, bound=False)
        return self._plan.rollouts if self._plan else []

    def list_pods(self, variant: PodFormat, pools: Collection[str] = ()) -> list[dict[str, Any]]:
        """The pods of these pools, or all pods, as JSON data."""
        pods = self._all_pods
        chosen = {pod.key for pool in pools for pod in self._pods[pool]} if pools else pods.names()

        def entry(pod: Pod) -> dict[str, Any]:
            state = pods.state_of(pod)
            data = format_pod(pod, variant) | {"class": state and state.value}
            if variant is PodFormat.DETAILS:
                primary, assigned, used = pods.pools_of(pod)
                trough = self._planning.classes.priorities.is_trough(pod.spec)
                data |= {"primaryPool": primary, "assignedPools": list(assigned), "usedPool": used}
                data |= {"trough": trough, "troughName": trough_name(pod, preemptible=trough)}
            return data

        return [entry(pods[key]) for key in sorted(chosen)]

    def _waiting_for(self, pool: str) -> PodSnapshot:
        """A pod that names no pool is offered to those whose labels and taints it accepts."""
        planning = self._planning
        groups = planning.groups.of_pool(pool)
        variants = [variant for group in groups if not group.spec.choose for variant in group.variants]
        choosing = [group for group in groups if isinstance(group, ChoosingGroup)]

        @cache
        def suits(pod: PodClass) -> bool:
            reasons = (planning.fit.static_reason(pod, variant) for variant in variants)
            return (
                bool(pod.pools)
                or any(reason is None or reason.anywhere for reason in reasons)
                or any(
                    Suitability.of(planning.cluster, each).static(pod).any() or planning.fit.own_fault(pod)
                    for each in choosing
                )
            )

        offers = [
            *(each.allocatable for each in variants),
            *(one for each in choosing for one in each.table.allocatables),
        ]
        types = {each.machine_type for each in variants}.union(*(each.listing.machine_types for each in choosing))
        listed, _ = self._waiting.for_pool(pool, gpus=any(map(has_gpus, offers)))
        return listed.accepting(types).where(lambda pod: suits(planning.classes.of(pod)))

    def _accounts(self) -> tuple[list[PoolSummary], list[Reservation]]:
        planning = self._planning
        with planning.trial.what_if():
            slots, ready = as_they_stand(planning), planning.cluster.having_role(Role.READY)
            with trying_new_nodes(planning, Sizes(planning)) as refusals:
                missing = {each: _why_missing(refusals, each) for each in slots.required if each.missing}
            lifted = slots.lift()
            return pool_summaries(planning, lifted, [], ready), reservations(planning.cluster, lifted, missing, ready)

    def _pool(
        self, summary: PoolSummary, accounts: list[Reservation], smallest: Resources | None, by_fullest: bool
    ) -> PoolReport:
        planning, name = self._planning, summary.name
        policy, nodes = planning.groups.policies[name], planning.snapshot.for_pool(name)
        groups = [_group(group) for group in planning.groups.of_pool(name)]
        states = Counter(map(nodes.state_of, nodes))
        active = nodes.active()
        rooms = [(node.allocatable, self._requested[node.name]) for node in active]
        current = sum(group.current for group in groups)
        own = [each for each in accounts if each.pool == name]
        headroom = None
        if wanted := policy.headroom:
            headroom = HeadroomReport(wanted.resources.to_quantities(), wanted.min, wanted.max, summary.headroom_slots)
        return PoolReport(
            name=name,
            current=current,
            min_size=policy.min_size,
            max_size=policy.max_size,
            open_schedules=[
                f"{each.start} ({each.time_zone}) for {format_duration(each.duration)}"
                for each in policy.open_schedules
            ],
            nodes={state.value: states[state] for state in NodeState},
            not_provisioned=max(0, current - sum(nodes.group_of(node) is not None for node in active)),
            pods=self._count(name),
            allocatable=Resources.total(offered for offered, _ in rooms).to_quantities(),
            requested=Resources.total(used for _, used in rooms).to_quantities(),
            idle=idle_room(rooms, smallest, by_fullest=by_fullest).to_quantities(),
            waiting=self._pods[name].where(lambda pod: pod.waiting).requests().to_quantities(),
            headroom=headroom,
            reserved=_total(each.reserved for each in own),
            reserved_used=_total(each.used for each in own),
            reserved_unused=_total(each.unused for each in own),
            overflow=_total(each.overflow for each in own),
            elastic_capacity=summary.elastic_capacity,
            elastic_used=summary.elastic_used,
            trough_used=summary.trough_used,
            cost_per_hour=total_price(group.cost_per_hour for group in groups),
            node_groups=groups,
        )

    def _count(self, pool: str) -> PodCounts:
        pods = self._pods[pool]
        states = Counter(map(pods.state_of, pods))
        return PodCounts(
            young=states[PodState.YOUNG],
            old=states[PodState.OLD],
            scheduled=states[PodState.SCHEDULED],
            finished=states[PodState.FINISHED],
            primary=len(pods.where(lambda pod: pod.waiting).with_primary_pool(pool)),
            trough=sum(self._planning.classes.of(pod).trough for pod in pods if pod.node_name and not pod.finished),
        )

    def _node(self, node: Node) -> NodeReport:
        snapshot, requested = self._planning.snapshot, self._requested[node.name]
        group = snapshot.group_of(node)
        return NodeReport(
            name=node.name,
            pool=snapshot.pool_of(node),
            node_group=group,
            machine_type=node.machine_type,
            zone=node.zone,
            state=snapshot.state_of(node).value,
            pods=requested[PODS],
            allocatable=node.allocatable.to_quantities(),
            requested=requested.to_quantities(),
            price_per_hour=self._planning.groups[group].price_of(node) if group else None,
        )

    def _outside(self) -> Outside:
        planning = self._planning
        nodes = [
            node.name
            for node in planning.cluster.nodes
            if planning.snapshot.pool_of(node) not in planning.groups.policies
        ]
        wanted = {pod.key for pods in self._pods.values() for pod in pods if pod.waiting}
        return Outside(len(nodes), sum(self._requested[name][PODS] for name in nodes), len(self._waiting) - len(wanted))

    def _warnings(self, pools: Collection[str]) -> Iterator[str]:
        planning = self._planning
        if planning.state.stale:
            yield f"The state is in doubt: {planning.state.stale}"
        yield from (f"An operator paused {pause}." for pause in planning.memory.pauses)
        yield from (f"Outage: {message}." for message in planning.outages.values())
        groups = [group for pool in pools for group in planning.groups.of_pool(pool)]
        yield from planning.config.discovery_warnings
        yield from provider_warnings(groups)
        for group in groups:
            obstacle = group.cannot_grow(planning.memory, {}, planning.now)
            if obstacle and obstacle.reason not in ("Paused", "GroupError"):
                yield obstacle.message
            if group.status and group.status.rolling:
                yield f"{group.name} is being rolled: {group.status.rolling}"


def _why_missing(refusals: Refusals, slots: Demand) -> str:
    if any(not (each.reasons or each.obstacle) for each in refusals.verdicts(slots.pod_class)):
        return "the pool has yet to grow; `poolctl plan` shows how"
    return refusals.why(slots.pod_class).message


def _group(group: Group) -> GroupReport:
    ordered = [each.price for each in group.ordered]
    maxima = (group.spec.max_size, group.status.max_size if group.status else None)
    return GroupReport(
        name=group.name,
        machine_type=group.machine_types_shown,
        zone=group.zones_shown,
        capacity_type=group.capacity_types_shown,
        current=group.current,
        registered=len(group.nodes),
        min_size=group.min_size,
        max_size=min((each for each in maxima if each is not None), default=None),
        price_per_hour=group.price,
        cost_per_hour=total_price([*map(group.price_of, group.nodes), *ordered]),
    )


def _total(parts: Iterable[Quantities]) -> Quantities:
    return Resources.total(map(Resources.from_sums, parts)).to_quantities()


def _estimated_cost(groups: Iterable[Group]) -> float:
    def cost(group: Group) -> float:
        return sum(map(group.estimate_of, group.nodes)) + sum(each.estimate for each in group.ordered)

    return round(sum(map(cost, groups)), 6)
