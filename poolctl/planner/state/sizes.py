"""The sizes of groups, pools and zones as a plan takes shape, and the bounds on them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poolctl.model.groups import MAX_PLANNED_NODES
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey, emptiest_zones
from poolctl.model.prices import capacity_type_of
from poolctl.model.reasons import Obstacle
from poolctl.model.resources import CPU, format_amount
from poolctl.planner.packing.problem import Limit
from poolctl.planner.result import Why
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.offering_table import Floats
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.prepaid import Commitment
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.trial import Mask

_PLENTY = 10**6
_ROUNDING = 1e-9
_PLAN_IS_FULL = Obstacle("LimitReached", f"at most {MAX_PLANNED_NODES:,} nodes may be on order at once")
_NOT_PREPAID = Obstacle("LimitReached", "the prepaid amount is used up")


@dataclass(eq=False)
class _Bound:
    obstacle: Obstacle
    left: float
    shared: bool = True  # by several groups
    hard: bool = False  # the provider's own, which holds even for a moment


class _Measure(NamedTuple):
    """How much of a limit a machine takes."""

    of_node: Callable[[Group, Node], float]
    of_offerings: Callable[[ChoosingGroup], Floats]


@dataclass
class Bought:
    row: int
    choice: Choice
    why: Why
    deferred: bool  # by the packer

    @property
    def group(self) -> Group:
        return self.choice.group


class Sizes:
    """Every change is undone when the trial is reverted."""

    def __init__(self, planning: PlanningState) -> None:
        self._planning, self._trial = planning, planning.trial
        self.bought: list[Bought] = []
        # Nodes that will be there once the plan, and the drains that are under way, are carried out.
        self._staying: Counter[Group | str | tuple[str, str]] = Counter()
        self._unready: Counter[Group | str] = Counter()  # those of them that are ordered, booting or dead
        self._added: Counter[Group] = Counter()
        self._planned = len(planning.trial) - len(
            planning.cluster.nodes
        )  # nodes that are on order, or that this plan buys
        self._bounds: dict[Group, list[tuple[_Bound, float]]] = {group: [] for group in planning.groups.values()}
        # In a group that chooses, each offering takes its own share of these.
        self._measured: list[tuple[_Bound, _Measure]] = []
        self._prepaid = {each: _Bound(_NOT_PREPAID, each.left) for each in planning.groups.prices.commitments}
        self._cpu: Counter[str] = Counter()  # of the pools with a group that chooses, once the plan is carried out
        self._spot: dict[str, Counter[OfferingKey]] = {
            group.pool.name: Counter() for group in planning.groups.values() if group.spec.choose
        }
        self._most_in_market: Mapping[Choice, int] = {}
        self._of_choice: dict[Choice, list[tuple[_Bound, float]]] = {}
        self._closed = {
            g: g.cannot_grow(planning.memory, planning.outages, planning.now) for g in planning.groups.values()
        }
        # As the cloud counts them, so with those that are draining. The zone is empty where it is not predicted.
        self._machines = {
            group: planning.cluster.zones_of_nodes(group) if group.zones else Counter()
            for group in planning.groups.values()
        }
        for group in planning.groups.values():
            self._count(group, group.zone, group.current - len(group.nodes), ready=False)
            for each in group.ordered:
                self._count_machine(group, each.template, 1)
        for row in range(len(planning.cluster.nodes), len(planning.trial)):
            if (choice := planning.cluster.expected_as(row)) and choice.key.zone:
                self._machines[choice.group][choice.zone] += 1
                self._staying[choice.group.pool.name, choice.zone] += 1
        for row, (node, state) in enumerate(zip(planning.cluster.nodes, planning.cluster.states, strict=True)):
            if (owner := planning.cluster.info(row).group) and state not in (NodeState.LEAVING, NodeState.TERMINATED):
                self._count(owner, node.zone, 1, ready=node.ready)
                self._count_machine(owner, node, 1)
        self._bound_groups_and_pools()
        self._bound_cluster()

    def of_group(self, group: Group) -> int:
        return self._staying[group]

    def of_pool(self, pool: str) -> int:
        return self._staying[pool]

    def of_zone(self, pool: str, zone: str) -> int:
        return self._staying[pool, zone]

    def cpu_of_pool(self, pool: str) -> int:
        return self._cpu[pool]

    def spot_machines(self, pool: str) -> Mapping[OfferingKey, int]:
        return self._spot[pool]

    @contextmanager
    def spreading(self, room: Mapping[Choice, int]) -> Iterator[None]:
        """For a while, allow only so many more machines in the markets of these choices."""
        self._most_in_market = {each: more + self._in_market(each) for each, more in room.items()}
        try:
            yield
        finally:
            self._most_in_market = {}

    def _in_market(self, choice: Choice) -> int:
        return self._spot[choice.group.pool.name][choice.key]

    def prepaid_left(self) -> dict[Commitment, float]:
        return {each: bound.left + _ROUNDING for each, bound in self._prepaid.items() if bound.left > _ROUNDING}

    def as_prepaid(self, choices: Iterable[Choice]) -> list[Choice]:
        """Each of these, as paid by each amount that has room for it."""
        left = self.prepaid_left() if self._prepaid else {}
        return [choice.paid_by(each) for choice in choices for each in left if choice.weight_in(each) <= left[each]]

    def unevenness(self, pool: str) -> int:
        sizes = [self.of_zone(pool, zone) for zone in self.zones(pool)]
        return max(sizes) - min(sizes) if sizes else 0

    def zones(self, pool: str) -> list[str]:
        return self._trial.cached(
            (Sizes, pool),
            lambda: sorted({zone for group in self._planning.groups.of_pool(pool) for zone in group.all_zones} - {""}),
        )

    def machines_by_zone(self, group: Group) -> dict[str, int]:
        """For each zone that the cloud could pick, the group's machines there, with those that are still to come."""
        machines = group.machines_by_zone(self._machines[group])
        for _ in range(self._machines[group][""] if machines else 0):
            machines[emptiest_zones(machines)[0]] += 1
        return machines

    def next_machine(self, group: Group) -> Choice:
        """What the cloud is expected to launch if the group grows by one."""
        return group.choice(OfferingKey(zone=next(iter(emptiest_zones(self.machines_by_zone(group))), "")))

    def may_grow(self, group: Group) -> bool:
        """Size bounds aside."""
        return self._closed[group] is None

    def room(self, group: Group) -> int:
        """How many more nodes it may have. For a group that chooses that is at most: see `room_for`."""
        return 0 if self._closed[group] else max(0, min(self.room_within_bounds(group), self._room_in_plan))

    def room_for(self, choice: Choice) -> int:
        if self._closed[choice.group]:
            return 0
        room = min(self._room_in_plan, self.room_within_bounds_for(choice))
        if choice in self._most_in_market:
            room = min(room, self._most_in_market[choice] - self._in_market(choice))
        return max(0, room)

    def weights(self, group: ChoosingGroup) -> list[tuple[Floats, float]]:
        """For each limit on cost or resources: what each offering takes of it, and how much is left."""
        return [(measure.of_offerings(group), bound.left) for bound, measure in self._measured]

    def affordable(self, group: ChoosingGroup, *, prepaid: bool = False) -> Mask:
        """The offerings of which the limits on cost and resources allow one more."""
        mask = np.ones(len(group.listing.keys), np.bool_)
        for bound, measure in self._measured:
            if not (prepaid and measure is _COST):
                mask &= measure.of_offerings(group) <= max(bound.left, 0) + _ROUNDING
        return mask

    def _bounds_on(self, choice: Choice) -> list[tuple[_Bound, float]]:
        if choice not in self._of_choice:
            bounds = self._bounds_on_node(choice.group, choice.template)
            if choice.prepaid:
                bounds = [each for each in bounds if (each[0], _COST) not in self._measured]
                bounds.append((self._prepaid[choice.prepaid], choice.weight_in(choice.prepaid)))
            self._of_choice[choice] = bounds
        return self._of_choice[choice]

    def _bounds_on_node(self, group: Group, node: Node | None) -> list[tuple[_Bound, float]]:
        measured = self._measured if group.spec.choose else ()
        own = ((bound, measure.of_node(group, node or group.any_offering.template)) for bound, measure in measured)
        return [*self._bounds[group], *((bound, weight) for bound, weight in own if weight)]

    @property
    def _room_in_plan(self) -> int:
        return MAX_PLANNED_NODES - self._planned

    def room_within_bounds(self, group: Group) -> int:
        if not isinstance(group, ChoosingGroup):
            return max(map(self.room_within_bounds_for, [group.any_offering, *self.as_prepaid([group.any_offering])]))
        if self._measured and not self.affordable(group, prepaid=bool(self.prepaid_left())).any():
            return 0
        return _room_in(self._bounds[group])

    def room_within_bounds_for(self, choice: Choice) -> int:
        return _room_in(self._bounds_on(choice))

    def obstacle(self, group: Group, choice: Choice | None = None) -> Obstacle | None:
        """Why it may not have one more: of this choice, or else even its cheapest."""
        bounds = self._bounds_on(choice or group.any_offering)
        full = (bound.obstacle for bound, weight in bounds if _times(bound, weight) < 1)
        return self._closed[group] or next(full, _PLAN_IS_FULL if self._room_in_plan <= 0 else None)

    def limits(self, choices: Sequence[Choice]) -> tuple[Limit, ...]:
        """`choices` are the packer's machines."""
        weights: dict[_Bound, list[float]] = {}
        machines = Counter(choice.group for choice in choices)
        for index, choice in enumerate(choices):
            for bound, weight in self._bounds_on(choice):
                if bound.shared or machines[choice.group] > 1:
                    if bound not in weights:
                        weights[bound] = [0.0] * len(choices)
                    weights[bound][index] = weight
        return tuple(Limit(np.array(each), max(bound.left, 0) + _ROUNDING) for bound, each in weights.items())

    def preference(self, choice: Choice) -> tuple[int, int, float, int, bool, str, OfferingKey]:
        """Among choices that would all do, the lowest is bought."""
        group = choice.group
        in_zone = self.of_zone(group.pool.name, choice.zone)
        # At one price, on-demand is the better buy, unless the group was given the choice and so wants spot.
        spot = (choice.capacity_type == "spot") != bool(group.spec.choose)
        crowding = in_zone * group.policy.zone_balance
        return -choice.priority, crowding, choice.rank_price, in_zone, spot, group.name, choice.key

    def buy(self, choice: Choice, why: Why, *, deferred: bool = False) -> int:
        """Returns the new node's row."""
        self.reserve(choice)
        row = self._planning.cluster.add_node(choice, Role.NEW, "new", self._added[choice.group])
        self.bought.append(Bought(row, choice, why, deferred))
        self._trial.on_revert(self.bought.pop)
        return row

    def reserve(self, choice: Choice, count: int = 1) -> None:
        """Count nodes as bought without adding them to the trial."""
        self._reserve(choice, count)
        self._trial.on_revert(lambda: self._reserve(choice, -count))

    def remove(self, group: Group, node: Node | None, *, broken: bool = False) -> None:
        """`node` is None for a machine that never registered.

        A broken node makes way for its successor at once. Any other is paid for until it has gone.
        """

        def change(count: int) -> None:
            self._count(group, node.zone if node else group.zone, -count, ready=node is not None and node.ready)
            self._count_machine(group, node, -count)
            if broken and node:
                self._machines[group][node.zone] -= count
            if broken:
                self.make_way(group, node, count)

        change(1)
        self._trial.on_revert(lambda: change(-1))

    def make_way(self, group: Group, node: Node | None, count: int) -> None:
        """Free the place of a node that is as good as gone, under all bounds but the provider's. It is not undone."""
        for bound, weight in self._bounds_on_node(group, node):
            bound.left += 0 if bound.hard else weight * count

    def cannot_lose(self, group: Group, node: Node) -> Obstacle | None:
        """For a working node. It is not given up for one that is dead, or that may never boot."""
        pool, least = group.pool.name, group.policy.min_size
        if self.of_group(group) - self._unready[group] <= group.min_size:
            return Obstacle("MinSize", f"node group {group.name} has a minSize of {group.min_size}")
        if self.of_pool(pool) - self._unready[pool] <= least:
            return Obstacle("MinSize", f"pool {pool} has a minSize of {least}")
        if group.policy.zone_balance and node.zone:
            fullest = max(self.zones(pool), key=lambda zone: self.of_zone(pool, zone), default=node.zone)
            if self.of_zone(pool, node.zone) < self.of_zone(pool, fullest):
                return Obstacle("ZoneBalance", f"pool {pool} keeps its zones even, and {fullest} has more nodes")
        return None

    def _reserve(self, choice: Choice, count: int) -> None:
        group = choice.group
        self._count(group, choice.zone, count)
        self._count_machine(group, choice.template, count)
        self._machines[group][choice.zone] += count
        self._added[group] += count
        self._planned += count
        for bound, weight in self._bounds_on(choice):
            bound.left -= weight * count

    def _count_machine(self, group: Group, node: Node | None, count: int) -> None:
        if node and (pool := group.pool.name) in self._spot:
            self._cpu[pool] += node.allocatable[CPU] * count
            if capacity_type_of(node, group.spec.capacity_type) == "spot":
                self._spot[pool][OfferingKey(node.machine_type, node.zone, "spot")] += count

    def _count(self, group: Group, zone: str, count: int, *, ready: bool = True) -> None:
        for key in (group, group.pool.name, (group.pool.name, zone)):
            self._staying[key] += count
        if not ready:
            self._unready.update({group: count, group.pool.name: count})

    def _bound_groups_and_pools(self) -> None:
        for group, bounds in self._bounds.items():
            provided = group.status.max_size if group.status else None
            for most, hard in ((group.spec.max_size, False), (provided, True)):
                if most is not None:
                    whose = "its provider's maximum" if hard else "its maxSize"
                    obstacle = Obstacle("MaxSize", f"node group {group.name} is at {whose} of {most}")
                    bounds.append((_Bound(obstacle, most - group.current, shared=False, hard=hard), 1))
        for pool, policy in self._planning.groups.policies.items():
            if policy.max_size is not None:
                obstacle = Obstacle("MaxSize", f"pool {pool} is at its maxSize of {policy.max_size}")
                self._bound(obstacle, policy.max_size, self._planning.groups.of_pool(pool))

    def _bound_cluster(self) -> None:
        limits, groups = self._planning.settings.limits, list(self._bounds)

        def bound(key: str, shown: str, most: float, measure: _Measure | None = None) -> None:
            obstacle = Obstacle("LimitReached", f"one more node would pass settings.limits.{key} of {shown}")
            self._bound(obstacle, most, groups, measure)

        if limits.nodes is not None:
            bound("nodes", str(limits.nodes), limits.nodes)
        if (cost := limits.cost_per_hour) is not None:
            bound("costPerHour", f"{cost:g}", cost, _COST)
        for name, most in limits.resources.items():
            bound(f"resources[{name}]", format_amount(name, most), most, _amount_of(name))

    def _bound(self, obstacle: Obstacle, most: float, groups: Sequence[Group], measure: _Measure | None = None) -> None:
        """With no measure, it counts nodes."""
        bound = _Bound(obstacle, most)
        for group in groups:
            ordered = [each for each in group.ordered if not (each.prepaid and measure is _COST)]
            if measure is None:
                bound.left -= group.current
                self._bounds[group].append((bound, 1))
            elif group.spec.choose:
                nodes = (*group.nodes, *(each.template for each in ordered))
                bound.left -= sum(measure.of_node(group, node) for node in nodes)
            else:
                each = max(measure.of_node(group, variant) for variant in group.variants)
                bound.left -= sum(measure.of_node(group, node) for node in group.nodes) + each * len(ordered)
                if each:
                    self._bounds[group].append((bound, each))
        if measure:
            self._measured.append((bound, measure))


_COST = _Measure(
    lambda group, node: group.price_of(node) or 0.0,
    lambda group: group.price_columns.per_hour * group.price_columns.quoted,
)


def _amount_of(name: str) -> _Measure:
    return _Measure(
        lambda group, node: node.allocatable[name] or group.template_for(node).allocatable[name],
        lambda group: group.table.resource(name).astype(np.float64),
    )


def _room_in(bounds: Iterable[tuple[_Bound, float]]) -> int:
    return max(0, min((_times(bound, weight) for bound, weight in bounds), default=_PLENTY))


def _times(bound: _Bound, weight: float) -> int:
    return min(_PLENTY, math.floor(bound.left / weight + _ROUNDING))
