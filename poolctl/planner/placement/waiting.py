"""The waiting pods, sorted by what each may ask of the cluster."""

from collections.abc import Iterable
from contextlib import suppress

from poolctl.model import keys
from poolctl.model.pod import DEFAULT_SCHEDULER, Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_duration, parse_duration
from poolctl.planner.placement.placer import Demand, Placer
from poolctl.planner.placement.waiting_gangs import waiting_gangs
from poolctl.planner.state.gangs import Asks
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.predicates.queue import queue_order
from poolctl.snapshot.classes import PodClass

_TROUGH = Obstacle("Trough", "trough pods only borrow idle room, and no node that stays has any for it")


class Waiting:
    """Nominated pods and daemons have their node already, and are placed on it at once. Lists are in queue order."""

    def __init__(self, planning: PlanningState) -> None:
        self._planning, self._placer = planning, Placer(planning.cluster)
        self.nominated: list[Demand] = []
        self.daemons: list[Demand] = []
        self.buyers: list[Demand] = []
        self.trough: list[Demand] = []
        self.patient: list[Demand] = []  # young or backed off: they hold room, but buy none
        self.why_not_buying: dict[Demand, Obstacle] = {}
        pods = queue_order((pod for pod in planning.index.unbound if pod.waiting), planning.classes)
        self.gangs = list(waiting_gangs(planning, self._why_not_buying))
        self.stand_ins = {demand for gang in self.gangs for demand in gang.stand_ins}  # for pods that do not exist yet
        if in_gangs := {pod.key for gang in self.gangs for pod in gang.pods}:
            pods = [pod for pod in pods if pod.key not in in_gangs]
        self._sort(pod for pod in pods if not self._honour_nomination(pod))
        self._placer.pack(self.daemons, planning.cluster.open_rows())
        for row in range(len(planning.cluster.nodes)):
            if (info := planning.cluster.info(row)).role is Role.BOOTING and info.group:
                planning.cluster.daemons.start(info.group, row)

    @property
    def all(self) -> list[Demand]:
        in_gangs = (demand for gang in self.gangs for demand in gang.demands)
        return [*self.nominated, *self.daemons, *self.buyers, *self.patient, *self.trough, *in_gangs]

    @property
    def in_whole_gangs(self) -> list[Demand]:
        return [each for gang in self.gangs if gang.gang.asks is Asks.NODES and gang.is_whole for each in gang.demands]

    @property
    def booked(self) -> list[Demand]:
        """The pods that room is kept for, because a ProvisioningRequest has been promised it."""
        kept = (gang for gang in self.gangs if gang.gang.asks in (Asks.BOOKING, Asks.CHECK))
        return [each for gang in kept for each in gang.demands if each.rows]

    def obstacles(self) -> dict[Demand, Obstacle]:
        """For each demand that was not simply refused by the node groups: why nothing was bought for it."""
        found = dict(self.why_not_buying)
        for gang in self.gangs:
            if obstacle := gang.not_buying if gang.is_whole else gang.refusal:
                found.update(dict.fromkeys(gang.demands, obstacle))
        return found

    def _sort(self, pods: Iterable[Pod]) -> None:
        found: dict[tuple[PodClass, Obstacle | None], list[Pod]] = {}
        for pod in pods:
            pod_class = self._planning.classes.of(pod)
            found.setdefault((pod_class, self._why_not_buying(pod, pod_class)), []).append(pod)
        for (pod_class, obstacle), members in found.items():
            demand = Demand(pod_class, members)
            if obstacle:
                self.why_not_buying[demand] = obstacle
            if members[0].stays_with_node:
                self.daemons.append(demand)
            else:
                (self.trough if pod_class.trough else self.patient if obstacle else self.buyers).append(demand)

    def _why_not_buying(self, pod: Pod, pod_class: PodClass) -> Obstacle | None:
        if pod.stays_with_node:
            return Obstacle("DaemonPod", "it belongs to one node, which has no room for it")
        if pod_class.trough:
            return _TROUGH
        if (refused := self._planning.gangs.not_buying) and pod.key in refused:
            return refused[pod.key]
        # Another may hold a pod back for a reason of its own, such as a queue or a quota, or may not be running.
        if pod.spec.scheduler_name != DEFAULT_SCHEDULER and not pod.unschedulable:
            message = f"no node is bought until its scheduler, {pod.spec.scheduler_name}, marks it Unschedulable"
            return Obstacle("OtherScheduler", message)
        threshold = self._planning.settings.young_pod_threshold
        if delay := pod.annotations.get(keys.POD_SCALE_UP_DELAY):
            # As in Cluster Autoscaler, it can only lengthen the wait, and one that cannot be read is ignored.
            with suppress(ValueError):
                threshold = max(threshold, parse_duration(delay))
        if threshold and not self._planning.timeline.has_passed(pod.created + threshold):
            return Obstacle("Young", f"no node is bought until it has waited {format_duration(threshold)}")
        return self._planning.class_backoff(pod_class)

    def _honour_nomination(self, pod: Pod) -> bool:
        """Put the pod on its nominated node, if that could ever take it. The scheduler will make the room."""
        planning = self._planning
        trial, row = planning.trial, planning.trial.rows.get(pod.nominated_node)
        if row is None or planning.cluster.info(row).role is Role.CLOSED:
            return False
        pod_class = planning.classes.of(pod)
        if not (planning.fit.static(pod_class)[row] and trial.nodes[row].allocatable.covers(pod_class.requests)):
            return False
        if not planning.fit.room_on(pod_class, row):
            for each, count in list(trial.residents[row].items()):
                if each.deleting:
                    trial.add(each, row, -count)
        self.nominated.append(Demand(pod_class, [pod]))
        self._placer.put(self.nominated[-1], row)
        return True
