"""Buying nodes: packers propose, the predicates verify, and price decides."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from poolctl.planner.groups import Group
from poolctl.planner.growth.offers import grows_for, loose_rations, offer
from poolctl.planner.growth.problems import Pattern, is_local, quotas_of
from poolctl.planner.growth.proposals import Proposed, for_host_mates, node_by_node, optimised
from poolctl.planner.placing import Demand, Placer, Purpose, largest_first, shortfall
from poolctl.planner.scene import Scene
from poolctl.planner.sizes import Sizes
from poolctl.predicates.base import Constraint
from poolctl.snapshot.trial import Mask

_FEW_PODS = 60  # so few that every kind of proposal is worth trying
_TOP_UPS = 5
_RESCUE_EFFORT = 0.02
_MOST_VARIANTS = 6
_PURPOSES: tuple[Purpose, ...] = ("WaitingPods", "Replacement", "Reservation", "Headroom")

Fleet = list[Proposed]


@dataclass(frozen=True)
class _Outcome:
    fleet: Fleet  # the nodes that got pods, each with what it really holds
    unplaced: tuple[float, ...]
    beneath: list[float]  # what it spends in each priority below the highest, lowest first
    cost: tuple[int, float, int]  # unevenness, price and nodes

    @property
    def rank(self) -> tuple[tuple[float, ...], list[float], tuple[int, float, int]]:
        """Lower is better."""
        return self.unplaced, self.beneath, self.cost


def buy(
    scene: Scene, sizes: Sizes, demands: Sequence[Demand], groups: Iterable[Group], room: Mask, effort: float = 1.0
) -> None:
    """Place what is missing of the demands on new nodes. `room` marks the existing nodes that they may use too."""
    demands = [each for each in demands if each.missing]
    useful = [group for group in groups if any(grows_for(group, d.pod_class) for d in demands) and sizes.room(group)]
    if useful:
        _Purchase(scene, sizes, demands, sorted(useful, key=sizes.preference), room, effort).make()


class _Purchase:
    """Every fleet is tried from the same starting point, with all its nodes there at once.

    Nodes boot in any order, and each one that exists is a domain that spread pods must take into account.
    """

    def __init__(
        self, scene: Scene, sizes: Sizes, demands: list[Demand], groups: list[Group], room: Mask, effort: float
    ) -> None:
        self._scene, self._sizes, self._placer = scene, sizes, Placer(scene)
        self._demands, self._groups, self._effort = demands, groups, effort
        self._room = self._placer.within_trial(room)
        self._start = scene.trial.mark()
        self._placed = {each: len(each.rows) for each in demands}
        self._in_order = sorted(largest_first(demands), key=lambda each: (each.is_slot, -each.pod_class.priority))
        self._tied = any(map(self._placer.is_tied, demands))
        self._few = sum(each.missing for each in demands) <= _FEW_PODS
        self._balanced = sorted({group.pool.name for group in groups if group.policy.zone_balance})
        self._current: _Outcome | None = None

    def make(self) -> None:
        best = min(self._outcomes(), key=lambda outcome: outcome.rank)
        if not self._few and self._is_tangled(best):
            self._effort = min(self._effort, _RESCUE_EFFORT)
            best = min(best, *self._rescues(), key=lambda outcome: outcome.rank)
        if self._few and (self._tied or self._balanced or len({group.spec.priority for group in self._groups}) > 1):
            best = self._trimmed(best)
        if best is not self._current:
            self._try(best.fleet)

    def _outcomes(self) -> Iterator[_Outcome]:
        loose = loose_rations(self._scene, self._demands)
        variants = list(self._variants()) if self._few and self._tied else []
        yield self._grown(self._groups, {})
        if loose:
            yield self._grown(self._groups, loose)
        if self._few and (self._tied or self._balanced):
            yield self._grown(self._groups, None)
        for groups in variants:
            yield self._grown(groups, loose)

    def _is_tangled(self, outcome: _Outcome) -> bool:
        """Whether it leaves pods with topology rules unplaced, although more nodes could be bought."""
        if not (self._tied and any(outcome.unplaced)):
            return False
        self._try(outcome.fleet)
        stuck = any(each.missing and self._placer.is_tied(each) for each in self._demands)
        return stuck and any(map(self._sizes.room, self._groups))

    def _rescues(self) -> Iterator[_Outcome]:
        loose = loose_rations(self._scene, self._demands)
        self._try([])
        for groups in [*self._variants(), self._groups]:
            yield self._grown(groups, loose)

    def _variants(self) -> Iterator[list[Group]]:
        """Fewer zones, since a zone with no node is no domain; and one machine type, for pods that must share one."""
        constraints = [c for each in self._demands for c in self._scene.fit.checks(each.pod_class).constraints]
        zones = list(dict.fromkeys(group.zone for group in self._groups))
        if len(zones) > 1 and not all(map(is_local, constraints)):
            in_use = {node.zone for node in self._scene.trial.nodes}
            if 1 < len(in_use.intersection(zones)) < len(zones):
                yield [group for group in self._groups if group.zone in in_use]
            yield from ([group for group in self._groups if group.zone == zone] for zone in zones[:_MOST_VARIANTS])
        types = list(dict.fromkeys(group.template.allocatable for group in self._groups))
        if len(types) > 1 and any(map(is_local, constraints)):
            for allocatable in [*types[: _MOST_VARIANTS - 1], *types[_MOST_VARIANTS - 1 :][-1:]]:
                yield [group for group in self._groups if group.template.allocatable == allocatable]

    def _grown(self, groups: list[Group], rations: dict[Constraint, int | None] | None) -> _Outcome:
        """Buy from the groups of highest priority first, and top up until nothing more can be placed.

        With no `rations`, the optimiser is not asked.
        """
        best = self._try([])
        for priority in sorted({group.spec.priority for group in groups}, reverse=True):
            tier = [group for group in groups if group.spec.priority == priority]
            use_optimiser = rations is not None
            if use_optimiser and (paired := for_host_mates(self._scene, self._sizes, self._demands, tier, self._room)):
                best = self._try([*best.fleet, *paired])
            for attempt in range(_TOP_UPS):
                if not any(best.unplaced) or not any(map(self._sizes.room, tier)):
                    break
                more = self._propose(tier, (rations or {}) if attempt == 0 else {}, use_optimiser)
                outcome = self._try([*best.fleet, *more]) if more else best
                if outcome.unplaced < best.unplaced:
                    best = outcome
                    continue
                if more:
                    best = self._try(best.fleet)
                if not (use_optimiser and self._tied):
                    break
                use_optimiser = False
        return best

    def _propose(self, groups: list[Group], rations: dict[Constraint, int | None], use_optimiser: bool) -> Fleet:
        scene, sizes = self._scene, self._sizes
        groups = [group for group in groups if sizes.room(group)]
        if not use_optimiser:
            with scene.trial.what_if():
                return node_by_node(scene, sizes, self._demands, groups, self._room)
        found = offer(scene, sizes, [each for each in self._in_order if each.missing], groups, self._room, rations)
        return optimised(scene, sizes, found, self._effort) if found else []

    def _trimmed(self, best: _Outcome) -> _Outcome:
        """A top-up can make an earlier node needless."""
        for node in sorted(best.fleet, key=lambda node: -node.group.rank_price)[:20]:
            fleet = list(best.fleet)
            if node in fleet:
                fleet.remove(node)
                outcome = self._try(fleet)
                if outcome.unplaced <= best.unplaced and outcome.cost < best.cost:
                    best = outcome
        return best

    def _try(self, fleet: Fleet) -> _Outcome:
        """Leaves the trial with this fleet bought, less the nodes that stay empty."""
        while len(used := self._realise(fleet)) < len(fleet):
            fleet = used
        priorities = sorted({group.spec.priority for group in self._groups})
        spent = [round(sum(n.group.rank_price for n in used if n.group.spec.priority == p), 9) for p in priorities]
        uneven = sum(max(1, self._sizes.unevenness(pool)) for pool in self._balanced)
        self._current = _Outcome(used, shortfall(self._demands), spent[:-1], (uneven, round(sum(spent), 9), len(used)))
        return self._current

    def _realise(self, fleet: Fleet) -> Fleet:
        self._scene.trial.revert(self._start)
        if not fleet:
            return []
        first = len(self._sizes.bought)
        patterns = [
            (self._sizes.buy(group, "WaitingPods", deferred=deferred), pattern)
            for group, pattern, deferred in fleet
            if self._sizes.room(group)
        ]
        self._placer.follow(quotas_of(self._in_order, patterns), self._room)
        self._placer.pack(self._in_order, self._room)
        held: dict[int, Pattern] = {row: Counter() for row, _ in patterns}
        for demand, start in self._placed.items():
            for row, count in Counter(demand.rows[start:]).items():
                if row in held:
                    held[row][demand] = count
        used = []
        for bought in self._sizes.bought[first:]:
            pattern = held[bought.row]
            # A node that only a pod from another pool would use is not bought.
            if any(grows_for(bought.group, each.pod_class) for each in pattern):
                bought.why = min((each.purpose for each in pattern), key=_PURPOSES.index)
                used.append(Proposed(bought.group, pattern, bought.deferred))
        return used
