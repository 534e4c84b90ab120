"""One cycle's growth, step by step: minimum sizes, waiting pods and gangs, idle slots, and the scale-up step."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import groupby, islice

from poolctl.model.pod import Pod
from poolctl.planner.placement.placer import Demand, Placer, shortfall
from poolctl.planner.placement.room import use_room
from poolctl.planner.placement.waiting import Waiting
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.result import Why
from poolctl.planner.scale_up.all_or_none import AllOrNone, check_capacity
from poolctl.planner.scale_up.buying import buy
from poolctl.planner.scale_up.next_machines import next_machines
from poolctl.planner.scale_up.proposals import with_room
from poolctl.planner.state.gangs import Asks
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.filters.spread import Spread
from poolctl.snapshot.classes import PodClass

_SLOT_ROUNDS = 3  # slots are placed afresh after each purchase, and may need another; this bounds the repeats
# In a large surge, deciding quickly matters more than the last percent.
_SURGE = 2_000
_SURGE_EFFORT = 0.25


class Growth:
    def __init__(
        self, planning: PlanningState, sizes: Sizes, waiting: Waiting, slots: Slots, displaced: Sequence[Demand]
    ) -> None:
        """`displaced` are the pods of broken nodes, which buy like waiting pods."""
        self._planning, self._sizes, self._waiting, self._slots = planning, sizes, waiting, slots
        self._alone = sorted([*waiting.buyers, *displaced], key=lambda each: -each.pod_class.priority)
        self.owed: Counter[Group] = Counter()  # the nodes that each group's minSize asks for

    @property
    def buyers(self) -> list[Demand]:
        """A gang that is not whole is left out, so it holds no room and keeps no node."""
        gangs = (each for each in self._waiting.gangs if each.gang.asks is Asks.NODES and each.is_whole)
        in_gangs = [each for gang in gangs for each in gang.demands if not (gang.not_buying and each.missing)]
        return sorted([*self._alone, *in_gangs], key=lambda each: -each.pod_class.priority) if in_gangs else self._alone

    def run(self) -> None:
        """Nodes that a minimum asks for are free room, but pods may fit better on nodes that are chosen for them."""
        self.owed = self._groups_below_minimum()
        groups, pools, serve = self._fill_groups, self._fill_pools, partial(self._serve, buying=True)
        ways: list[Sequence[Callable[[], None]]] = [(groups, serve, pools)]
        if any(self._below_minimum(pool) > 0 for pool in self._planning.groups.policies):
            ways.append((groups, pools, serve))
        if self.owed and (self._waiting.gangs or any(each.pods for each in self.buyers)):
            ways.append((serve, groups, pools))
        self._cheapest_of(ways)
        self._complete_steps()
        self._finish()

    def without_buying(self, draining: Collection[int] = ()) -> None:
        """A booking avoids the `draining` nodes if it can, or it would hide that a waiting pod needs one of them."""
        cluster = self._planning.cluster
        elsewhere = cluster.open_rows()
        elsewhere[list(draining)] = False
        for each in (each for each in self._waiting.gangs if each.gang.asks is Asks.BOOKING):
            Placer(cluster).pack(each.required, elsewhere)
        self._serve(buying=False)
        self._finish()

    def _cheapest_of(self, ways: Sequence[Sequence[Callable[[], None]]]) -> None:
        start = self._planning.trial.mark()

        def take(steps: Sequence[Callable[[], None]]) -> tuple[object, ...]:
            self._planning.trial.revert(start)
            for step in steps:
                step()
            price = round(sum(each.choice.rank_price for each in self._sizes.bought), 9)
            slots = sum(each.missing for each in self._slots.required)
            wanted = [*self._alone, *(each for gang in self._waiting.gangs for each in gang.demands)]
            return self._groups_below_minimum().total(), shortfall(wanted), slots, price

        best = min(ways, key=take)
        if best is not ways[-1]:
            take(best)

    def _serve(self, *, buying: bool) -> None:
        planning, slots = self._planning, self._slots
        highest = max((each.pod_class.priority for each in self.buyers), default=0)
        # A young pod takes room from an old one only where the scheduler would let it go first anyway.
        early = [d for d in self._waiting.patient if d.pod_class.priority > highest or d.pod_class.capacity_group]
        effort = _SURGE_EFFORT if sum(len(each.pods) for each in self.buyers) > _SURGE else 1.0
        self._serve_gangs(effort, buying=buying)
        use_room(planning, sorted([*self.buyers, *early], key=lambda each: -each.pod_class.priority))
        slots.charge(self._running(hopeful=buying))
        slots.place(planning.cluster.open_rows())
        if not buying:
            return
        settled = [each for each in self._alone if each.rows]
        buy(
            planning.cluster,
            self._sizes,
            [*self.buyers, *slots.buyers],
            planning.groups.values(),
            planning.cluster.open_rows(),
            effort,
            lasting_in=planning,
        )
        if self._sizes.bought:
            self._respread(settled)
        for _ in range(_SLOT_ROUNDS if slots.required else 0):
            before = len(self._sizes.bought)
            slots.charge(self._running(hopeful=False))
            slots.place(planning.cluster.open_rows())
            buy(planning.cluster, self._sizes, slots.buyers, planning.groups.values(), planning.cluster.open_rows())
            if len(self._sizes.bought) == before:
                break

    def _serve_gangs(self, effort: float, *, buying: bool) -> None:
        """Bookings come first. Other gangs come after the single pods of their own priority.

        The scheduler would bind those pods to the first node that boots, whoever it was bought for.
        """
        planning, gangs = self._planning, self._waiting.gangs
        for each in (each for each in gangs if each.gang.asks is Asks.BOOKING):
            use_room(planning, each.required)
        all_or_none, queue = AllOrNone(planning, self._sizes, buying=buying), self._alone
        for priority, alike in groupby((each for each in gangs if each.gang.asks is Asks.NODES), lambda g: g.priority):
            ahead = [each for each in queue if each.pod_class.priority >= priority]
            queue = queue[len(ahead) :]
            use_room(planning, ahead)
            if buying:
                buy(
                    planning.cluster, self._sizes, ahead, planning.groups.values(), planning.cluster.open_rows(), effort
                )
            for each in alike:
                all_or_none.serve(each)

    def _respread(self, demands: Sequence[Demand]) -> None:
        """A new node can be a new domain, which unbalances the spread pods that were placed before it was bought."""
        planning, placer = self._planning, Placer(self._planning.cluster)
        for demand in demands:
            if not any(isinstance(each, Spread) for each in planning.fit.checks(demand.pod_class).constraints):
                continue
            start, rows = planning.trial.mark(), Counter(demand.rows)
            placer.lift(demand)
            placer.follow({demand: rows})
            placer.pack([demand], planning.cluster.open_rows(), placer.fullest_first())
            # On nodes that exist, the scheduler will have bound them before any new one registers.
            if demand.missing and any(planning.cluster.info(row).role is Role.NEW for row in rows):
                buy(planning.cluster, self._sizes, [demand], planning.groups.values(), planning.cluster.open_rows())
            if len(demand.rows) < rows.total():
                planning.trial.revert(start)

    def _finish(self) -> None:
        placer, open_rows = Placer(self._planning.cluster), self._planning.cluster.open_rows()
        placer.schedule([*self.buyers, *self._waiting.patient], open_rows)
        self._slots.charge(self._running(hopeful=False))
        self._slots.place(open_rows, spare=True)
        for each in (each for each in self._waiting.gangs if each.gang.asks is Asks.CHECK):
            check_capacity(self._planning, each)

    def _running(self, *, hopeful: bool) -> Iterator[tuple[Pod, PodClass]]:
        """The waiting pods that have a place or, if `hopeful`, are about to be bought one."""
        waiting = self._waiting
        booked = dict.fromkeys(waiting.booked)
        for demand in (*waiting.nominated, *waiting.buyers, *waiting.patient, *waiting.in_whole_gangs, *booked):
            if demand.pod_class.capacity_group:
                everyone = hopeful and demand not in waiting.why_not_buying and demand not in booked
                yield from ((pod, demand.pod_class) for pod in demand.pods[: None if everyone else len(demand.rows)])

    def _below_minimum(self, pool: str) -> int:
        return self._planning.groups.policies[pool].min_size - self._sizes.of_pool(pool)

    def _groups_below_minimum(self) -> Counter[Group]:
        return +Counter(
            {group: group.min_size - self._sizes.of_group(group) for group in self._planning.groups.values()}
        )

    def _fill_groups(self) -> None:
        for group, lacking in self._groups_below_minimum().items():
            self._buy_some([group], lacking, "MinSize")

    def _fill_pools(self) -> None:
        for pool in self._planning.groups.policies:
            if (lacking := self._below_minimum(pool)) > 0:
                self._buy_some(self._planning.groups.of_pool(pool), lacking, "MinSize")

    def _complete_steps(self) -> None:
        """Round each pool's purchase up to its minimumScaleUpStep, with machines that it is buying anyway."""
        for pool, count in Counter(each.group.pool.name for each in self._sizes.bought).items():
            groups = self._planning.groups.of_pool(pool)
            bought = [each for each in self._sizes.bought if each.group.pool.name == pool]
            kinds = {each.group.template.allocatable for each in bought if not each.group.spec.choose}
            chosen = list(dict.fromkeys(each.choice for each in bought if each.group.spec.choose))
            for _ in range(self._planning.groups.policies[pool].minimum_scale_up_step - count):
                alike = [group for group in groups if group.template.allocatable in kinds]
                if again := with_room(self._sizes, chosen):
                    self._sizes.buy(min(again, key=self._sizes.preference), "ScaleUpStep")
                elif not (self._buy_one(alike, "ScaleUpStep") or self._buy_one(groups, "ScaleUpStep")):
                    break

    def _buy_one(self, groups: Sequence[Group], why: Why) -> bool:
        return bool(self._buy_some(groups, 1, why))

    def _buy_some(self, groups: Sequence[Group], count: int, why: Why) -> list[int]:
        choices = islice(next_machines(self._planning.cluster, self._sizes, groups), count)
        return [self._sizes.buy(choice, why) for choice in choices]
