"""Buying nodes: packers propose, the predicates verify, and price decides.

A packer sees only numbers, so it can be wrong about rules between pods. Each fleet that it proposes is therefore
added to the trial and filled under the real predicates, and more is proposed for the pods left over. Where there are
few pods, several such fleets are tried from the same start, and the best is kept.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

from poolctl.planner.placement.placer import Demand, Placer, Purpose, largest_first, shortfall
from poolctl.planner.placement.problems import Pattern, is_local, quotas_of
from poolctl.planner.scale_up.choices import choices_in, needs_of
from poolctl.planner.scale_up.landing import Landing, suits_every_zone
from poolctl.planner.scale_up.lasting_fleet import growing_pool
from poolctl.planner.scale_up.packing_input import grows_for, loose_node_limits, packing_input
from poolctl.planner.scale_up.proposals import Proposed, for_host_mates, node_by_node, optimised, with_room
from poolctl.planner.scale_up.shortlist import Terms, shortlist
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Bought, Sizes
from poolctl.predicates.base import Constraint
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Mask

# These limits are judgements of planning time against price. Pods that they leave out wait for the next cycle.
_FEW_PODS = 60  # so few that every kind of proposal is worth trying
_TOP_UPS = 5  # further proposals for the pods that a fleet leaves over
_RESCUE_EFFORT = 0.02  # for the extra fleets that are tried when many pods with topology rules are left over
_MOST_VARIANTS = 6  # single zones, machine types or groups that are tried alone
_TRIED_IN_EVERY_ZONE = 4  # in a fleet of more nodes, each is taken to depend on its zone
_PURPOSES: tuple[Purpose, ...] = ("WaitingPods", "Replacement", "Reservation", "Headroom")

Fleet = list[Proposed]


@dataclass(frozen=True)
class _Outcome:
    fleet: Fleet  # the nodes that got pods, each with what it really holds
    unplaced: tuple[float, ...]
    in_doubt: float  # the worth of the pods that are served only if the cloud picks as predicted
    beneath: list[float]  # what it spends in each priority below the highest, lowest first
    cost: tuple[int, float, int, int]  # unevenness, price, nodes, and those whose zone is left to chance

    @property
    def rank(self) -> tuple[tuple[float, ...], float, list[float], tuple[int, float, int, int]]:
        """Lower is better."""
        return self.unplaced, self.in_doubt, self.beneath, self.cost


def buy(
    cluster: PlannedCluster,
    sizes: Sizes,
    demands: Sequence[Demand],
    groups: Iterable[Group],
    room: Mask,
    effort: float = 1.0,
    dearest: float = inf,
    *,
    lasting_in: PlanningState | None = None,
) -> None:
    """Place what is missing of the demands on new nodes. `room` marks the existing nodes that they may use too.

    A purchase for a saving gives the price of the `dearest` node that could yield one. One for waiting pods gives
    `lasting_in`, the state of the pools that its nodes are to serve once those pods have been joined by others.
    """
    groups = list(groups)
    for terms in _terms(groups, dearest):
        demands = [each for each in demands if each.missing]
        useful = [each for each in groups if any(grows_for(each, d.pod_class) for d in demands) and sizes.room(each)]
        if useful:
            _Purchase(cluster, sizes, demands, useful, room, effort, terms).make(lasting_in)
        groups = [each for each in useful if each.spec.choose]


def _terms(groups: Sequence[Group], dearest: float) -> Iterator[Terms]:
    """The terms to buy on, strictest first.

    They relax so that no pod waits for a spread over markets or for a price. They never relax for a saving.
    """
    yield Terms(dearest)
    choosing = [each for each in groups if isinstance(each, ChoosingGroup)] if dearest == inf else []
    if any(each.table.spot.any() for each in choosing):
        yield from (Terms(leeway=leeway) for leeway in (1, 2, inf))
    if any(each.price_columns.doubtful.any() for each in choosing):
        yield Terms(leeway=inf, doubtful=True)


def _pods_for(group: Group, demands: Iterable[Demand]) -> Counter[PodClass]:
    pods: Counter[PodClass] = Counter()
    for each in demands:
        if grows_for(group, each.pod_class):
            pods[each.pod_class] += each.missing
    return pods


class _Purchase:
    """Every fleet is tried from the same starting point, with all its nodes there at once.

    Nodes boot in any order, and each one that exists is a domain that spread pods must take into account.
    """

    def __init__(
        self,
        cluster: PlannedCluster,
        sizes: Sizes,
        demands: list[Demand],
        groups: list[Group],
        room: Mask,
        effort: float,
        terms: Terms,
    ) -> None:
        self._cluster, self._sizes, self._placer = cluster, sizes, Placer(cluster)
        self._demands, self._groups, self._effort = demands, groups, effort
        self._needs = {
            group: needs
            for group in groups
            if (needs := needs_of(cluster, group, (d.pod_class for d in demands if grows_for(group, d.pod_class))))
        }
        self._landing = Landing(cluster, sizes, self._needs)
        narrower = (choice for needs in self._needs.values() for choice in choices_in(needs) if not choice.unavailable)
        fixed = [*(group.any_offering for group in groups if not group.spec.choose), *narrower]
        self._markets = {
            choice: most
            for group in groups
            if isinstance(group, ChoosingGroup)
            for choice, most in shortlist(cluster, sizes, group, _pods_for(group, demands), terms).items()
        }
        self._choices = sorted([*fixed, *sizes.as_prepaid(fixed), *self._markets], key=sizes.preference)
        self._room = self._placer.within_trial(room)
        self._start, self._first = cluster.trial.mark(), len(sizes.bought)
        self._placed = {each: len(each.rows) for each in demands}
        self._in_order = sorted(largest_first(demands), key=lambda each: (each.is_slot, -each.pod_class.priority))
        self._has_topology_rules = any(map(self._placer.has_topology_rules, demands))
        self._few = sum(each.missing for each in demands) <= _FEW_PODS
        self._balanced = sorted({group.pool.name for group in groups if group.policy.zone_balance})
        self._current: _Outcome | None = None

    def make(self, lasting_in: PlanningState | None) -> None:
        if self._choices:
            with self._sizes.spreading(self._markets):
                self._buy_best(lasting_in)

    def _buy_best(self, lasting_in: PlanningState | None) -> None:
        best = min(self._outcomes(), key=lambda outcome: outcome.rank)
        if not self._few and self._is_tangled(best):
            self._effort = min(self._effort, _RESCUE_EFFORT)
            best = min(best, *self._rescues(), key=lambda outcome: outcome.rank)
        has_tiers = len(self._tiers(self._choices, sure_first=True)) > 1
        if self._few and (self._has_topology_rules or self._balanced or has_tiers):
            best = self._trimmed(best)
        if lasting_in and self._few and not any(best.unplaced):
            best = self._lasting(lasting_in, best)
        if best is not self._current:
            self._try(best.fleet)

    def _lasting(self, planning: PlanningState, cheapest: _Outcome) -> _Outcome:
        pool = growing_pool(planning, self._demands, self._choices, cheapest.fleet)
        for choices in pool.worth_trying() if pool else ():
            other = self._grown(choices, {})
            as_good = other.rank[:2] <= cheapest.rank[:2] and other.cost[0] <= cheapest.cost[0]
            if pool and as_good and pool.prefers([node.choice for node in other.fleet]):
                return other
        return cheapest

    def _outcomes(self) -> Iterator[_Outcome]:
        loose = loose_node_limits(self._cluster, self._demands)
        variants = list(self._variants()) if self._few and self._has_topology_rules else []
        yield self._grown(self._choices, {})
        if loose:
            yield self._grown(self._choices, loose)
        if self._few and (self._has_topology_rules or self._balanced):
            yield self._grown(self._choices, None)
        for choices in variants:
            yield self._grown(choices, loose)
        if not all(choice.sure for choice in self._choices):
            # Other pods can share the nodes that are hoped for, and one group may need fewer misses than another.
            yield self._grown(self._choices, loose, sure_first=False)
            for group in list(self._needs)[:_MOST_VARIANTS] if self._few and len(self._needs) > 1 else ():
                yield self._grown([each for each in self._choices if each.sure or each.group is group], loose)

    def _is_tangled(self, outcome: _Outcome) -> bool:
        """Whether it leaves pods with topology rules unplaced, although more nodes could be bought."""
        if not (self._has_topology_rules and any(outcome.unplaced)):
            return False
        self._try(outcome.fleet)
        stuck = any(each.missing and self._placer.has_topology_rules(each) for each in self._demands)
        return stuck and any(map(self._sizes.room, self._groups))

    def _rescues(self) -> Iterator[_Outcome]:
        loose = loose_node_limits(self._cluster, self._demands)
        self._try([])
        for choices in [*self._variants(), self._choices]:
            yield self._grown(choices, loose)

    def _variants(self) -> Iterator[list[Choice]]:
        """Narrower choices to try: fewer zones, so that a spread has fewer domains, or one machine type."""
        constraints = [c for each in self._demands for c in self._cluster.fit.checks(each.pod_class).constraints]
        zones = list(dict.fromkeys(choice.zone for choice in self._choices))
        if len(zones) > 1 and not all(map(is_local, constraints)):
            in_use = {node.zone for node in self._cluster.trial.nodes}
            if 1 < len(in_use.intersection(zones)) < len(zones):
                yield [choice for choice in self._choices if choice.zone in in_use]
            yield from ([each for each in self._choices if each.zone == zone] for zone in zones[:_MOST_VARIANTS])
        types = list(dict.fromkeys(choice.template.allocatable for choice in self._choices))
        if len(types) > 1 and any(map(is_local, constraints)):
            for allocatable in [*types[: _MOST_VARIANTS - 1], *types[_MOST_VARIANTS - 1 :][-1:]]:
                yield [choice for choice in self._choices if choice.template.allocatable == allocatable]

    def _tiers(self, choices: list[Choice], *, sure_first: bool) -> list[list[Choice]]:
        """The choices to try in turn: certain ones, then predicted zones, then machine types that the cloud picks.

        Within each of those, the groups of highest priority come first.
        """

        def doubt(choice: Choice) -> int:
            return 0 if choice.sure else 2 if choice.key.machine_type else int(sure_first)

        return [
            [each for each in choices if doubt(each) <= level and -each.priority == rank]
            for level, rank in sorted({(doubt(each), -each.priority) for each in choices})
        ]

    def _grown(
        self, choices: list[Choice], node_limits: dict[Constraint, int | None] | None, *, sure_first: bool = True
    ) -> _Outcome:
        """Buy tier by tier, and top up until nothing more can be placed.

        With no `node_limits`, the optimiser is not asked.
        """
        best = self._try([])
        for tier in self._tiers(choices, sure_first=sure_first):
            use_optimiser = node_limits is not None
            if use_optimiser and (
                paired := for_host_mates(self._cluster, self._sizes, self._demands, tier, self._room)
            ):
                best = self._try([*best.fleet, *paired])
            for attempt in range(_TOP_UPS):
                if not any(best.unplaced) or not with_room(self._sizes, tier):
                    break
                more = self._propose(tier, (node_limits or {}) if attempt == 0 else {}, use_optimiser)
                outcome = self._try([*best.fleet, *more]) if more else best
                if outcome.unplaced < best.unplaced:
                    best = outcome
                    continue
                if more:
                    best = self._try(best.fleet)
                if not (use_optimiser and self._has_topology_rules):
                    break
                use_optimiser = False
        return best

    def _propose(self, choices: list[Choice], node_limits: dict[Constraint, int | None], use_optimiser: bool) -> Fleet:
        cluster, sizes = self._cluster, self._sizes
        choices = with_room(sizes, choices)
        if not use_optimiser:
            with cluster.trial.what_if():
                return node_by_node(cluster, sizes, self._demands, choices, self._room)
        found = packing_input(
            cluster, sizes, [each for each in self._in_order if each.missing], choices, self._room, node_limits
        )
        return optimised(cluster, sizes, found, self._effort) if found else []

    def _trimmed(self, best: _Outcome) -> _Outcome:
        """The fleet without the nodes that a later top-up has made needless."""
        for node in sorted(best.fleet, key=lambda node: -node.choice.rank_price)[:20]:
            fleet = list(best.fleet)
            if node in fleet:
                fleet.remove(node)
                outcome = self._try(fleet)
                if outcome.rank[:2] <= best.rank[:2] and outcome.cost < best.cost:
                    best = outcome
        return best

    def _try(self, fleet: Fleet) -> _Outcome:
        """Leaves the trial with this fleet bought, less the nodes that stay empty and that no other needs first."""
        launched = self._landing.as_launched(fleet)
        used = self._realise(launched)
        while len(fewer := self._landing.as_launched(used)) < len(launched):
            launched, used = fewer, self._realise(fewer)
        bought = self._sizes.bought[self._first :]
        priorities = sorted({group.spec.priority for group in self._groups})
        spent = [round(sum(n.choice.rank_price for n in bought if n.group.spec.priority == p), 9) for p in priorities]
        uneven = sum(max(1, self._sizes.unevenness(pool)) for pool in self._balanced)
        chances = sum(not (node.choice.sure or self._landing.is_next(node.choice)) for node in bought)
        cost = (uneven, round(sum(spent), 9), len(bought), chances)
        self._current = _Outcome(used, shortfall(self._demands), self._in_doubt(bought), spent[:-1], cost)
        return self._current

    def _realise(self, fleet: Fleet) -> Fleet:
        self._cluster.trial.revert(self._start)
        if not fleet:
            return []
        patterns = [
            (self._sizes.buy(choice, "WaitingPods", deferred=deferred), pattern)
            for choice, pattern, deferred in fleet
            if self._sizes.room_for(choice)
        ]
        self._placer.follow(quotas_of(self._in_order, patterns), self._room)
        self._placer.pack(self._in_order, self._room)
        held: dict[int, Pattern] = {row: Counter() for row, _ in patterns}
        for demand, start in self._placed.items():
            for row, count in Counter(demand.rows[start:]).items():
                if row in held:
                    held[row][demand] = count
        used: Fleet = []
        why: Purpose = "WaitingPods"
        # Backwards, so that a machine that misses has the purpose of the one that it is bought before.
        for bought in reversed(self._sizes.bought[self._first :]):
            pattern = held[bought.row]
            # A node that only a pod from another pool would use is not bought.
            if any(grows_for(bought.group, each.pod_class) for each in pattern):
                why = min((each.purpose for each in pattern), key=_PURPOSES.index)
                used.append(Proposed(bought.choice, pattern, bought.deferred))
            bought.why = why
        return used[::-1]

    def _in_doubt(self, bought: Sequence[Bought]) -> float:
        worth = 0.0
        for node in bought:
            if not node.choice.sure:
                needs = self._needs[node.group]
                pods = {d: count for d in self._demands if d.pod_class in needs and (count := d.rows.count(node.row))}
                if pods and not (
                    len(bought) <= _TRIED_IN_EVERY_ZONE and suits_every_zone(self._cluster, node.row, list(pods))
                ):
                    worth += sum(each.worth * count for each, count in pods.items())
        return round(worth, 9)
