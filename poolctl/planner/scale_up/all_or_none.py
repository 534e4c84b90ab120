"""Serving a gang: place and buy for it on the trial, and undo all of that unless it is then whole."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from poolctl.model import keys
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_time
from poolctl.planner.placement.placer import Demand
from poolctl.planner.placement.room import best_of, tight_ways, use_room
from poolctl.planner.placement.waiting_gangs import WaitingGang
from poolctl.planner.scale_up.buying import buy
from poolctl.planner.scale_up.refusals import trying_new_nodes
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.snapshot.trial import Mask

# Zones or racks in which a gang that must keep together is tried, the roomiest first. It only bounds the time.
_MOST_DOMAINS = 6


class AllOrNone:
    """Places and buys for each gang whole, or not at all. It lasts for one pass, in which room only gets scarcer."""

    def __init__(self, planning: PlanningState, sizes: Sizes, *, buying: bool) -> None:
        self._planning, self._sizes, self._buying = planning, sizes, buying
        # A queue may hold hundreds of gangs that are alike. By shape: how many of its pods found room, and why no more.
        self._refused: dict[Hashable, tuple[int, Obstacle]] = {}
        self._first_in_queue: dict[str, WaitingGang] = {}

    def serve(self, waiting: WaitingGang) -> None:
        gang, avoided = waiting.gang, self._avoided(waiting)
        if gang.queue and (obstacle := self._why_not_guessed(waiting)):
            waiting.refusal = obstacle
            return
        may_buy = self._buying and not waiting.not_buying
        groups = [each for each in self._planning.groups.values() if may_buy and each.name not in avoided]
        shape = (gang.needed, may_buy, avoided, *((each.pod_class, len(each.pods)) for each in waiting.demands))
        if shape not in self._refused and (refusal := self._try(waiting, groups)):
            self._refused[shape] = refusal
        if waiting.is_whole:
            self._first_in_queue[gang.queue] = waiting
            self._label_nodes(waiting)
        else:
            placed, why = self._refused[shape]
            waiting.refusal = waiting.not_buying or self._backoff(waiting) or _does_not_fit(waiting, placed, why)

    def _try(self, waiting: WaitingGang, groups: Sequence[Group]) -> tuple[int, Obstacle] | None:
        """Take the cheapest way that makes it whole. If there is none, nothing has changed."""
        trial, start, before = self._planning.trial, self._planning.trial.mark(), len(self._sizes.bought)
        prices: dict[Callable[[], None], float] = {}
        refusal, ways = None, list(self._ways(waiting, groups))
        for way in ways:
            way()
            if waiting.is_whole:
                prices[way] = round(sum(each.choice.rank_price for each in self._sizes.bought[before:]), 9)
                if len(self._sizes.bought) == before or (way is ways[-1] and prices[way] == min(prices.values())):
                    return None
            elif refusal is None:
                with trying_new_nodes(self._planning, self._sizes) as refusals:
                    refusal = len(waiting.rows), refusals.why(next(d for d in waiting.required if d.missing).pod_class)
            trial.revert(start)
        if not prices:
            return refusal
        min(prices, key=prices.__getitem__)()
        return None

    def _ways(self, waiting: WaitingGang, groups: Sequence[Group]) -> Iterator[Callable[[], None]]:
        for room in (None, *self._domains(waiting)):
            yield partial(self._place, waiting, groups, room)

    def _place(self, waiting: WaitingGang, groups: Sequence[Group], room: Mask | None) -> None:
        self._place_demands(waiting.required, groups, room)
        if not waiting.is_whole and len({each.pod_class for each in waiting.demands}) > 1:
            # Any of its members count towards the minimum.
            self._place_demands(waiting.optional, groups, room)

    def _place_demands(self, demands: Sequence[Demand], groups: Sequence[Group], room: Mask | None) -> None:
        cluster = self._planning.cluster
        if not demands:
            return
        if room is None:
            use_room(self._planning, demands)
        else:
            best_of(cluster, demands, tight_ways(cluster, demands, room))
        buy(cluster, self._sizes, demands, groups, cluster.open_rows() if room is None else room)

    def _domains(self, waiting: WaitingGang) -> Iterator[Mask]:
        """The first member to be placed ties the others to its zone or rack, which may be one that cannot hold them.

        So such a gang is also tried with the room of just one domain, and with none.
        """
        terms = ((each.pod_class, term) for each in waiting.required for term in each.pod_class.spec.affinity)
        pod, key = next(((pod, t.topology_key) for pod, t in terms if t.topology_key != keys.HOSTNAME), (None, ""))
        if pod is None:
            return
        open_rows, domains = self._planning.cluster.open_rows(), self._planning.trial.domains(key)
        ids = domains.ids.copy()
        roomy = np.bincount(ids[open_rows & self._planning.fit.has_room(pod)], minlength=len(domains.index))
        named = sorted((-roomy[number], str(name), number) for name, number in domains.index.items() if name)
        yield from (open_rows & (ids == number) for count, _, number in named[:_MOST_DOMAINS] if count)
        if roomy.any():
            yield np.zeros_like(open_rows)

    def _label_nodes(self, waiting: WaitingGang) -> None:
        """A node for waiting pods may be deferred to a later cycle. One that a gang needs must not."""
        rows = set(waiting.rows)
        for each in self._sizes.bought:
            if each.row in rows and each.why == "WaitingPods":
                each.why = "Gang"
                self._planning.trial.on_revert(partial(setattr, each, "why", "WaitingPods"))

    def _avoided(self, waiting: WaitingGang) -> tuple[str, ...]:
        attempt = waiting.gang.attempt
        return attempt.avoided if attempt and self._planning.now < attempt.retry else ()

    def _backoff(self, waiting: WaitingGang) -> Obstacle | None:
        gang = waiting.gang
        if not gang.attempt or self._planning.now >= gang.attempt.retry:
            return None
        where = f" in {', '.join(gang.attempt.avoided)}" * bool(gang.attempt.avoided)
        message = f"{gang.name} could not start on the nodes that it got, so they are given back"
        return Obstacle(
            "GangBackoff", f"{message}; nothing is bought for it{where} until {format_time(gang.attempt.retry)}"
        )

    def _why_not_guessed(self, waiting: WaitingGang) -> Obstacle | None:
        """Volcano may be holding it back for its queue's quota, which no node would change. So one goes at a time."""
        first = self._first_in_queue.get(waiting.gang.queue)
        message = first and f"{waiting.gang.name} has no pods yet, and {first.gang.name} is ahead of it in its queue"
        return self._backoff(waiting) or (Obstacle("GangQueued", message) if message else None)


def check_capacity(planning: PlanningState, waiting: WaitingGang) -> None:
    """Place a gang on Ready nodes, or not at all. Call it last, so that it counts only room that nothing else needs."""
    cluster, start = planning.cluster, planning.trial.mark()
    ready = cluster.having_role(Role.READY) & cluster.open_rows()
    best_of(cluster, waiting.required, tight_ways(cluster, waiting.required, ready))
    if not waiting.is_whole:
        waiting.refusal = _does_not_fit(waiting, len(waiting.rows), Obstacle("NoRoom", "its class buys no node"))
        planning.trial.revert(start)


def _does_not_fit(waiting: WaitingGang, placed: int, why: Obstacle) -> Obstacle:
    gang = waiting.gang
    message = f"{gang.name} needs room for {gang.needed} pods at once, and could get it for {placed}: {why.message}"
    return Obstacle("GangDoesNotFit", message)
