"""Replacing nodes whose pods fit nowhere else: for a saving, or because their cause says that they must leave.

Nodes are sorted by how little they hold for their price. Sets of growing size are taken from the front, successors are
packed for each set's pods, and the set that saves most is kept if its drain passes a rehearsal.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from poolctl.model.offerings import OfferingKey
from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.placer import Demand, Floats, Placer, largest_first
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.scale_down.causes import REPLACED, Buying
from poolctl.planner.scale_down.eviction_price import EvictionPrices
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.scale_down.moving import Mover
from poolctl.planner.scale_down.price_floor import Machines, costs_more, priced_machines
from poolctl.planner.scale_down.rehearsal import demands_of, rehearse
from poolctl.planner.scale_down.rollouts import Rollouts
from poolctl.planner.scale_up.buying import buy
from poolctl.planner.scale_up.shortlist import one_more
from poolctl.planner.state.groups import Choice, Group, rough_price
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.trial import Mask

# Judgements of a cycle's time against savings found. Each size is about half as large again as the one before.
_SET_SIZES = (2, 3, 4, 6, 10, 16, 25)
_MOST_SETS = 60  # tried in one pool
_MOST_PURCHASES = 12  # of those, given to the optimiser
_MOST_SPARES = 2  # a judgement: if that much slack does not help, the cause is not a lack of room
_EFFORT = 0.05  # of the work that a purchase for waiting pods gets, since many sets are tried in every cycle

_NO_REPLACEMENT_PAYS = Obstacle(
    "EvictionPrice", "its pods fit on no other node, and a replacement would save less than their evictions cost"
)


@dataclass(frozen=True)
class Replacement:
    nodes: Sequence[Candidate]
    successors: Sequence[Choice]
    moves: Sequence[Demand] = ()

    @property
    def saving(self) -> float:
        return sum(each.price for each in self.nodes) - sum(each.rank_price for each in self.successors)

    @property
    def is_cheaper(self) -> bool:
        """Moving every pod onto the same machines, only to pack them more tightly, is not worth the evictions."""
        prices = {each.price for each in self.nodes} | {each.rank_price for each in self.successors}
        return self.saving > 1e-9 and len(prices) > 1

    def saving_on(self, node: Candidate) -> float | None:
        if node.group.price_of(node.node) is None or any(each.price is None for each in self.successors):
            return None
        return round(self.saving * node.price / sum(each.price for each in self.nodes), 6)

    @property
    def message(self) -> str:
        names = Counter(map(_where, self.successors))
        others = f" and {len(self.nodes) - 1} more" if len(self.nodes) > 1 else ""
        saves = f", which saves {self.saving / sum(each.price for each in self.nodes):.0%}"
        known = self.saving > 0 and self.saving_on(self.nodes[0]) is not None
        new = ", ".join(f"{count} {name}" for name, count in names.items())
        return f"it{others} can give way to {new}{saves if known else ''}"


def _where(choice: Choice) -> str:
    what = f"{choice.capacity_type} {choice.key.machine_type} " if choice.group.spec.choose else ""
    return f"{'prepaid ' * bool(choice.prepaid)}{what}in {choice.group.name}"


class Replacer:
    def __init__(
        self,
        planning: PlanningState,
        ledger: RemovalLedger,
        slots: Slots,
        planned_pods: Sequence[Demand],
        open_rows: Mask,
        rank: Floats,
        *,
        limited: bool,
    ) -> None:
        """Unless `limited`, the drain limit only caps the size of one set."""
        self._planning, self._ledger, self._slots, self._placer = planning, ledger, slots, Placer(planning.cluster)
        self._planned_pods, self._open, self._rank, self._limited = list(planned_pods), open_rows, rank, limited
        self._purchases = 0
        self._growable: dict[tuple[str, float], list[Group]] = {}  # by pool and least priority

    def replace(self, candidates: Sequence[Candidate]) -> Iterator[Replacement]:
        planning = self._planning
        if not candidates:
            return
        # A pool that is growing is about to look different.
        growing = planning.cluster.pools_in_flight()
        growing |= {each.group.pool.name for each in self._ledger.sizes.bought if each.why != "Replacement"}
        for pool in sorted({each.pool for each in candidates}):
            members = [each for each in candidates if each.pool == pool]
            unwanted = [each for each in members if each.cause.buying is not Buying.IF_CHEAPER]
            self._purchases = 0
            holding = self._slots.rows
            last = [each for each in unwanted if each.cause.rolls and each.row in holding]
            yield from self._at_any_price([each for each in unwanted if each not in last])
            # In a rollout, idle slots move last: on a new node, they are where the scheduler likes best to put pods.
            if self._ledger.pace.is_idle(pool):
                yield from self._at_any_price(last)
            if pool not in growing and planning.groups.policies[pool].scale_down == "replace":
                yield from self._for_saving([each for each in members if each not in unwanted and self._may_go(each)])

    def _at_any_price(self, candidates: Sequence[Candidate]) -> Iterator[Replacement]:
        together = self._with_turns(candidates)
        if len(together) > 1:
            yield from self._in_turn([together], for_saving=False)
        rest = dict.fromkeys(each for each in (*together, *candidates) if each.row not in self._ledger.rows)
        for each in rest:
            if self._ledger.pace.is_idle(each.pool) or self._is_in_next_zone(each):
                yield from self._in_turn([[each]], for_saving=False)

    def _may_go(self, candidate: Candidate) -> bool:
        """A node that was only just bought is not given up again, and one that is prepaid would save nothing."""
        settled = self._planning.timeline.has_passed(candidate.node.created + self._planning.settings.provision_timeout)
        return settled and not candidate.prepaid and candidate.group.price_of(candidate.node) is not None

    def _for_saving(self, candidates: list[Candidate]) -> Iterator[Replacement]:
        hosts = {row for each in self._planned_pods for row in each.rows}
        ordered = sorted((each for each in candidates if each.row not in hosts), key=_worth_for_price)
        if not ordered:
            return
        # Sets are taken from the front, where one node that cannot give way would spoil them all.
        ordered[:_MOST_SETS] = sorted(ordered[:_MOST_SETS], key=self._needs_its_kind)
        most = self._most_at_once(ordered[0].pool)
        sizes = sorted({min(size, most, len(ordered)) for size in (1, *_SET_SIZES)})
        best = None
        # Large sets tend to save most, and their saving then rules out the smaller ones at little cost.
        for size in (size for size in reversed(sizes) if size > 0):
            best = self._find(ordered[:size], for_saving=True, least_saving=best.saving if best else 0.0) or best
        if best:
            best = self._without_twins(best)
            yield self._make(best)
        rest = [each for each in ordered if each not in best.nodes] if best else ordered[1:]
        yield from self._in_turn([[each] for each in rest[:_MOST_SETS]], for_saving=True)

    def _most_at_once(self, pool: str) -> int:
        pace = self._ledger.pace
        return min(_SET_SIZES[-1], pace.left_for(pool, REPLACED) if self._limited else pace.limit(pool))

    def _with_turns(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The first of these that the drain limits and the budgets let leave together."""
        ledger, found = self._ledger, list[Candidate]()

        def may_join(each: Candidate) -> bool:
            waits = (self._limited and ledger.not_its_turn(each)) or ledger.budgets.refusal(each.spending)
            return not waits and each not in found

        with self._planning.trial.what_if():
            while candidates := list(filter(may_join, candidates)):
                idle = ledger.pace.is_idle(candidates[0].pool)
                if not (each := next(filter(self._is_in_next_zone, candidates), candidates[0] if idle else None)):
                    break
                found.append(each)
                if _cloud_picks(each):
                    ledger.sizes.reserve(ledger.sizes.next_machine(each.group))
                ledger.pace.count(each.group, each.row, each.cause)
                ledger.budgets.spend(each.spending)
                if len(found) >= min(_SET_SIZES[-1], ledger.pace.limit(each.pool)):
                    break
        return found

    def _is_in_next_zone(self, candidate: Candidate) -> bool:
        """Where the cloud picks the zone, a rollout follows it: a successor anywhere else takes machines that miss."""
        return (
            not _cloud_picks(candidate) or candidate.node.zone == self._ledger.sizes.next_machine(candidate.group).zone
        )

    def _needs_its_kind(self, candidate: Candidate) -> bool:
        """Whether it has a pod that no other kind of machine in its pool accepts."""
        planning, own = self._planning, candidate.group.template.allocatable
        if any(group.spec.choose for group in planning.groups.of_pool(candidate.pool)):
            return False
        others = [
            group.template for group in planning.groups.of_pool(candidate.pool) if group.template.allocatable != own
        ]
        by_rules = {planning.fit.checks(each).static: each for each in set(map(planning.classes.of, candidate.pods))}
        return any(all(planning.fit.static_reason(pod, node) for node in others) for pod in by_rules.values())

    def _without_twins(self, found: Replacement) -> Replacement:
        """A node need not give way to one of its own group, if it can take that one's share of the pods."""
        nodes, successors = list(found.nodes), list(found.successors)
        for each in reversed(found.nodes):
            twin = next(
                (
                    one
                    for one in successors
                    if one.group is each.group and one.key.covers(each.node) and not one.prepaid
                ),
                None,
            )
            if twin and len(successors) > 1 and all(one.sure for one in successors):
                nodes.remove(each)
                successors.remove(twin)
        fewer = Replacement(nodes, successors)
        return fewer if len(nodes) < len(found.nodes) and self._is_safe(fewer) else found

    def _in_turn(self, sets: list[list[Candidate]], *, for_saving: bool) -> Iterator[Replacement]:
        for nodes in sets:
            if self._limited and self._ledger.not_its_turn(nodes[0], REPLACED if for_saving else None):
                continue
            hosts_pods = any(each.row in planned.rows for each in nodes for planned in self._planned_pods)
            if not hosts_pods and (found := self._find(nodes, for_saving=for_saving)):
                yield self._make(found)

    def _find(self, nodes: list[Candidate], *, for_saving: bool, least_saving: float = 0.0) -> Replacement | None:
        """First with the room on other nodes, which needs less to be bought; then without, which is safer."""
        spending = sum((each.spending for each in nodes), Counter())
        if self._ledger.budgets.refusal(spending):
            return None
        policy, price = nodes[0].group.policy, sum(each.price for each in nodes)
        most = min(price * (1 - policy.minimum_saving), price - least_saving) + 1e-9 if for_saving else np.inf
        for use_room in (True, False):
            successors, used_room = self._successors(nodes, most, use_room=use_room)
            if successors is None:
                return None
            found = Replacement(nodes, successors)
            if (
                len(successors) > len(nodes)
                and (twins := self._twins(nodes))
                and twins.saving > found.saving
                and self._is_safe(twins)
            ):
                return twins
            if successors and (not for_saving or self._pays(found)) and self._is_safe(found):
                return found
            if not used_room:
                break
        return None if for_saving or len(nodes) > 1 else self._with_spares(found)

    def _pays(self, found: Replacement) -> bool:
        if not found.is_cheaper:
            return False
        too_dear = EvictionPrices.of(self._planning, found.nodes[0].pool).refusal(found.nodes, found.successors)
        if too_dear:
            self._keep_for_price(found.nodes, too_dear)
        return not too_dear

    def _cannot_pay(self, nodes: list[Candidate], demands: list[Demand], machines: Machines, most: float) -> bool:
        """Whether the pods that are left over are sure to need more than `most`, or than their evictions leave."""
        pods = [(each.pod_class.requests, each.missing) for each in demands]
        if costs_more(pods, machines, most):
            return True
        paying = EvictionPrices.of(self._planning, nodes[0].pool).most_that_pays(nodes, machines)
        if too_dear := paying < most and costs_more(pods, machines, paying):
            self._keep_for_price(nodes, _NO_REPLACEMENT_PAYS)
        return too_dear

    def _keep_for_price(self, nodes: Sequence[Candidate], why: Obstacle) -> None:
        for each in nodes:
            if self._ledger.kept[each.row].why.reason == "NoRoom":
                self._ledger.keep(each.row, why)

    def _twins(self, nodes: list[Candidate]) -> Replacement | None:
        """Replace each node of a rollout with one of its own kind.

        The optimiser has little time here, and can miss this.
        """
        sizes, successors = self._ledger.sizes, list[Choice]()
        with self._planning.trial.what_if():
            for each in nodes:
                group = each.group
                own = group.choice(OfferingKey(zone=each.node.zone)) if group.zones else group.any_offering
                usable = own.offerings and not (
                    own.unavailable or group.spec.choose or group in Rollouts.of(self._planning).failed
                )
                if not (each.cause.rolls and usable and sizes.room(group) and self._is_in_next_zone(each)):
                    return None
                sizes.reserve(own)
                successors.append(own)
        return Replacement(nodes, successors)

    def _with_spares(self, found: Replacement) -> Replacement | None:
        """The scheduler does not pack, and knows of no slot. A node that must go gets the slack that this takes."""
        sizes = self._ledger.sizes
        for count in range(1, _MOST_SPARES + 1) if found.successors else ():
            more = Replacement(found.nodes, [*found.successors, *[found.successors[0]] * count])
            with self._planning.trial.what_if():
                for choice in more.successors:
                    if not sizes.room_for(choice):
                        return None
                    sizes.reserve(choice)
            if self._is_safe(more):
                return more
        return None

    def _successors(self, nodes: list[Candidate], most: float, *, use_room: bool) -> tuple[list[Choice] | None, bool]:
        """The nodes to buy, if they cost at most `most`; and whether any pod was left to existing nodes."""
        planning, sizes, placer = self._planning, self._ledger.sizes, self._placer
        lowest = max(each.group.spec.priority for each in nodes) if most < np.inf else -np.inf
        groups, machines = self._on_sale(nodes[0].pool, lowest, most)
        if not groups or self._purchases >= _MOST_PURCHASES:
            return None, False
        demands = demands_of(planning.cluster, (pod for each in nodes for pod in each.pods))
        any_room = self._without(nodes) & use_room
        # A slot is not evicted, so it may wait on a node that is about to be replaced. A pod would move twice.
        room = planning.cluster.lasting(any_room)
        displaced = (each for each in demands if not np.count_nonzero(planning.fit.has_room(each.pod_class) & room))
        if most < np.inf and costs_more(
            ((each.pod_class.requests, len(each.pods)) for each in displaced), machines, most
        ):
            return None, False
        with planning.trial.what_if():
            for demand in demands:
                placer.lift(demand)
            for slot in self._slots.all:
                if count := sum(slot.rows.count(each.row) for each in nodes):
                    demands.append(Demand(slot.pod_class, slot.pods[:count], slot.purpose))
            placer.pack(largest_first(demands), room, self._rank)
            placer.pack([each for each in demands if each.is_slot], any_room, self._rank)
            used_room = any(each.rows for each in demands)
            if most < np.inf and self._cannot_pay(nodes, demands, machines, most):
                return None, False
            self._purchases += 1
            for each in nodes:
                sizes.remove(each.group, each.node)
            first = len(sizes.bought)
            buy(planning.cluster, sizes, demands, groups, room, _EFFORT, most)
            successors = [each.choice for each in sizes.bought[first:]]
            if most == np.inf and not successors and (not use_room or not used_room):
                alike = [nodes[0].group] if nodes[0].group in groups else groups
                options = (one_more(planning.cluster, sizes, g) if g.spec.choose else g.any_offering for g in alike)
                successors = sorted(filter(None, options), key=sizes.preference)[:1]
            fails = any(each.missing for each in demands) or sum(each.rank_price for each in successors) > most
            return None if fails else successors, used_room

    def _on_sale(self, pool: str, lowest: float, most: float) -> tuple[list[Group], Machines]:
        """The groups of that priority or above that can grow for that price, and the machines that they sell."""
        if (key := (pool, lowest)) not in self._growable:
            self._growable[key] = [
                group
                for group in self._planning.groups.of_pool(pool)
                if group.spec.priority >= lowest and self._ledger.sizes.room(group)
                if group not in Rollouts.of(self._planning).failed
            ]
        if most == np.inf:
            return self._growable[key], Machines()
        groups = [each for each in self._growable[key] if any(price <= most for _, price in self._machines(each))]
        return groups, Machines().union(*map(self._machines, groups))

    def _machines(self, group: Group) -> Machines:
        return self._planning.trial.cached((priced_machines, group), lambda: priced_machines(group))

    def _without(self, nodes: Sequence[Candidate]) -> Mask:
        """The nodes that would stay. Successors bought earlier are left to the nodes that they replace."""
        mask = np.zeros(len(self._planning.trial), np.bool_)
        mask[: len(self._open)] = self._open
        mask[[*self._ledger.rows, *(each.row for each in nodes)]] = False
        return mask

    def _is_safe(self, found: Replacement) -> bool:
        """It must pass the checks that its nodes will face once their successors are Ready.

        By then the successors have zones, which sway the scheduler, and the nodes may be tried in another order.
        """
        planning = self._planning
        with planning.trial.what_if():
            first = len(planning.trial)
            room = self._buy(found, as_landed=True)
            new = [each.rank_price for each in found.successors]
            ranks = [
                np.concatenate([self._rank, np.zeros(first - len(self._rank)), 2.0**40 + np.array(new) * sign])
                for sign in (1, -1)
            ]
            orders = [found.nodes, found.nodes[::-1]]
            tries = product(orders[: len(found.nodes)], ranks[: len(set(new))] or ranks[:1])
            if not all(self._empties(nodes, room, rank) for nodes, rank in tries):
                return False
            return not rehearse(planning.cluster, self._slots, self._planned_pods, found.nodes, room).obstacle

    def _empties(self, nodes: Sequence[Candidate], room: Mask, rank: Floats) -> bool:
        with self._planning.trial.what_if():
            mover = Mover(self._planning.cluster, self._slots, self._planned_pods, room, rank)
            for each in nodes:
                if self._ledger.cannot_lose(each, [other.row for other in nodes]) or mover.empty(each):
                    return False
                self._ledger.sizes.remove(each.group, each.node)
            return True

    def _buy(self, found: Replacement, *, as_landed: bool = False) -> Mask:
        room = self._without(found.nodes)
        for choice in found.successors:
            undecided = as_landed and choice is choice.group.any_offering
            self._ledger.sizes.buy(
                self._ledger.sizes.next_machine(choice.group) if undecided else choice, "Replacement"
            )
        return self._placer.within_trial(room)

    def _make(self, found: Replacement) -> Replacement:
        planning, first = self._planning, len(self._planning.trial)
        moves = rehearse(planning.cluster, self._slots, self._planned_pods, found.nodes, self._buy(found)).moves
        successors = [node.name for node in planning.trial.nodes[first:]]
        for each in found.nodes:
            cause = REPLACED if each.cause.buying is Buying.IF_CHEAPER else each.cause
            self._ledger.remove(each, cause, each.message if cause.rolls else found.message, successors)
        self._planned_pods += moves
        self._growable.clear()
        return Replacement(found.nodes, found.successors, moves)


def _cloud_picks(candidate: Candidate) -> bool:
    group = candidate.group
    return candidate.cause.rolls and bool(group.zones) and not group.names_zones


def _worth_for_price(candidate: Candidate) -> tuple[int, float, str]:
    worth = sum(rough_price(pod.spec.requests) for pod in candidate.pods)
    return candidate.group.spec.priority, worth / candidate.price, candidate.node.name
