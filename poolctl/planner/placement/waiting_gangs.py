"""The pods that a gang still needs nodes for, as demands."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.placer import Demand
from poolctl.planner.state.gangs import Asks, Gang
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.predicates.queue import queue_order
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.gang_members import VOLCANO

WhyNotBuying = Callable[[Pod, PodClass], Obstacle | None]

# Such pods hold no node, so one that was bought for them would be removed under them, and then bought again.
_TROUGH = Obstacle("Trough", "it is for trough pods, which only borrow idle room, and there is too little of that")


class WaitingGang:
    """Its demands are either placed so that it is whole, or not placed at all. Only a booking may be placed in part."""

    def __init__(self, planning: PlanningState, gang: Gang, why_not_buying: WhyNotBuying) -> None:
        self._planning, self.gang = planning, gang
        classes = planning.classes
        self.stand_ins = [Demand(self._class_of(pod), [pod] * count) for pod, count in gang.stand_ins]
        pods = queue_order(gang.members.waiting, classes)
        pods.sort(key=lambda pod: planning.fit.own_fault(classes.of(pod)) is not None)
        first = max(0, gang.needed - sum(count for _, count in gang.stand_ins))
        self.required = [*self._demands(pods[:first]), *self.stand_ins]
        # Members beyond a PodGroup's minimum are ordinary pods once it is whole. Those beyond a request's never buy.
        self.optional = [] if gang.request else self._demands(pods[first:])
        self.demands = [*self.required, *self.optional]
        self.pods = pods[:first] if gang.request else pods  # the real ones
        self.priority = max((each.pod_class.priority for each in self.required), default=0)
        backoffs = (planning.class_backoff(each.pod_class) for each in self.required)
        self.not_buying = next(filter(None, backoffs), None)
        if pods and not (gang.request or gang.stand_ins):
            # Volcano marks as Unschedulable only the members that it found no node for, so one speaks for all.
            obstacles = [why_not_buying(pod, classes.of(pod)) for pod in pods]
            self.not_buying = obstacles[0] if all(obstacles) else self.not_buying
        if any(each.pod_class.trough for each in self.required):
            self.not_buying = _TROUGH
        self.refusal = gang.refusal  # why it is not whole, while it is not
        if gang.asks is Asks.BOOKING and self.pods:
            self.refusal = planning.gangs.not_buying[self.pods[0].key]

    @property
    def rows(self) -> list[int]:
        return [row for each in self.demands for row in each.rows]

    @property
    def is_whole(self) -> bool:
        return self.gang.asks is not Asks.NOTHING and sum(len(each.rows) for each in self.demands) >= self.gang.needed

    @property
    def on_ready_nodes(self) -> int:
        return int(self._planning.cluster.having_role(Role.READY)[self.rows].sum())

    @property
    def is_ready(self) -> bool:
        return self.is_whole and self.on_ready_nodes >= self.gang.needed

    def _demands(self, pods: Iterable[Pod]) -> list[Demand]:
        found: dict[PodClass, list[Pod]] = defaultdict(list)
        for pod in pods:
            found[self._planning.classes.of(pod)].append(pod)
        return [Demand(self._class_of(members[0]), members) for members in found.values()]

    def _class_of(self, pod: Pod) -> PodClass:
        """Volcano preempts only if it is set up to, so its gangs must not count on the room of trough pods."""
        if self.gang.name.api_group == VOLCANO:
            pod = replace(pod, spec=replace(pod.spec, preemption_policy="Never"))
        return self._planning.classes.of(pod)


def waiting_gangs(planning: PlanningState, why_not_buying: WhyNotBuying) -> Iterator[WaitingGang]:
    """In the order in which they are served: by priority, then those that have nodes on the way, then the oldest."""

    def turn(each: WaitingGang) -> tuple[int, bool]:
        attempt = each.gang.attempt
        return -each.priority, attempt is None or attempt.ended is not None

    gangs = (gang for gang in planning.gangs.all if gang.asks is not Asks.NOTHING or (gang.refusal and gang.needed))
    found = (WaitingGang(planning, gang, why_not_buying) for gang in gangs if not _is_left_alone(planning, gang))
    yield from sorted(found, key=turn)


def _is_left_alone(planning: PlanningState, gang: Gang) -> bool:
    """Trough pods buy nothing anyway, and a scheduler that has nominated all of a gang is making room for it."""
    if gang.stand_ins or gang.request:
        return False
    cluster, waiting = planning.cluster, gang.members.waiting
    rows = (planning.trial.rows.get(pod.nominated_node) for pod in waiting)
    nominated = sum(row is not None and cluster.info(row).role is Role.READY for row in rows)
    return nominated >= gang.needed or any(planning.classes.of(pod).trough for pod in waiting)
