"""What really happened in a recording, in the same figures as a replay's."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from poolctl.model import keys
from poolctl.model.pod import Pod
from poolctl.planner.state.pricing import PriceBook
from poolctl.simulation.bill import Bill, Machine
from poolctl.simulation.clock import Clock
from poolctl.simulation.cluster import Cluster, Replica
from poolctl.simulation.figures import figures
from poolctl.simulation.meter import Meter
from poolctl.simulation.real.demand import Demand
from poolctl.simulation.real.history import NodeLife, PodLife
from poolctl.simulation.real.origin import Origin
from poolctl.simulation.real.playback import first_objects
from poolctl.simulation.record import Record
from poolctl.simulation.result import UNKNOWN_REASON, CostAtStart, Run

NAME = "recorded"


def recorded_run(origin: Origin, end: float) -> Run:
    """Nodes are priced as in the replay, and likewise paid for from their order."""
    return _Books(origin, end).run()


def cost_at_start(origin: Origin) -> CostAtStart:
    cost = recorded_run(origin, origin.real.history.start + 3600).cost
    return CostAtStart(per_hour=cost.estimated_per_hour, estimated=cost.estimated)


class _Books:
    """Enters the recorded events in a cluster that has no scheduler, controllers or cloud to add any of its own."""

    def __init__(self, origin: Origin, end: float) -> None:
        self._origin, self._end, self._clock = origin, end, Clock(origin.real.history.start)
        self._cluster, self._bill = Cluster(self._clock, 0.0), Bill()
        first_objects(origin, self._cluster)

    def run(self) -> Run:
        origin, clock, cluster = self._origin, self._clock, self._cluster
        self._enter_nodes()
        for demand in origin.real.demands:
            if demand.arrival.start < self._end:
                self._enter(demand)
        meter = Meter(cluster, self._bill, clock.now, self._end)
        while (moment := clock.next_event) < self._end:
            meter.hold(clock.now, moment)
            clock.advance(moment)
        meter.hold(clock.now, self._end)
        run = figures(NAME, origin.config, cluster, self._bill, Record(cluster), meter, self._end)
        # Reservations are poolctl's, and so are the warnings.
        return run.model_copy(update={"reservations": [], "warnings": []})

    def _at(self, moment: float, event: Callable[[], object]) -> None:
        if moment < self._end:
            self._clock.at(moment, event)

    def _enter_nodes(self) -> None:
        origin, free_from = self._origin, dict[str, float]()
        prices = PriceBook(self._cluster.declared, origin.config)
        groups = {group.name: group for _, group in origin.config.node_groups}
        for life in origin.real.history.nodes:
            node, group = origin.booted_forms.get(life.name) or origin.working(life), origin.group_of.get(life.name, "")
            # Some clouds give a new machine the name of the one that it replaces.
            ordered = max(origin.boots.ordered.get(life, life.since), free_from.get(life.name, -math.inf))
            free_from[life.name] = life.gone
            machine = Machine(node, group, prices.of(node, groups.get(group)), ordered)
            machine.bought = bool(group) and not life.initial
            self._at(ordered, partial(self._bill.open, machine))
            self._at(life.gone, partial(self._remove, life))

    def _remove(self, life: NodeLife) -> None:
        if self._bill.close(life.name, self._clock.now).group:
            self._bill.removed[life.versions[-1][1].annotations.get(keys.DRAIN_REASON, UNKNOWN_REASON)] += 1

    def _enter(self, demand: Demand) -> None:
        cluster, lives, end = self._cluster, demand.lives, self._end
        is_over = demand.end < end or (demand.arrival.duration is not None and lives[-1].left < end)
        replica = Replica(demand.arrival, math.inf, key="" if is_over else demand.arrival.pod.key)
        cluster.replicas.append(replica)
        if lives[0].bound < end:
            replica.first_wait = max(0.0, lives[0].bound - lives[0].since)
        cluster.evicted += [(replica, max(0.0, new.bound - new.since)) for _, new in pairwise(lives) if new.bound < end]
        cluster.evictions.update(cause for cause, life in zip(demand.evictions, lives, strict=False) if life.left < end)
        for life in lives:
            self._enter_pod(replica, life)

    def _enter_pod(self, replica: Replica, life: PodLife) -> None:
        waiting, key = self._cluster.waiting, str(id(life))
        if life.since < min(life.bound, life.left):
            self._at(life.since, partial(waiting.__setitem__, key, replica))
            self._at(min(life.bound, life.left), partial(waiting.pop, key))
        if life.node and life.bound < min(life.left, self._end):
            self._cluster.used_nodes.add(life.node.name)
            edits = [(at, pod) for at, pod in life.edits if at > life.bound]
            bound_as = next((pod for at, pod in reversed(life.edits) if at <= life.bound), life.first)
            for (since, pod), (until, _) in pairwise([(life.bound, bound_as), *edits, (life.left, life.last)]):
                self._at(since, partial(self._request, pod, 1))
                self._at(until, partial(self._request, pod, -1))

    def _request(self, pod: Pod, sign: int) -> None:
        self._cluster.requested.update(pod.spec.requests * sign)
