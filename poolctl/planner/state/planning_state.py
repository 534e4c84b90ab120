"""Builds the parts of one cycle's state, each from those before it."""

from functools import cached_property

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_time
from poolctl.planner.state.buffers import buffers_of
from poolctl.planner.state.configured import lacking_labels
from poolctl.planner.state.gang_set import GangSet
from poolctl.planner.state.group_set import find_groups
from poolctl.planner.state.groups import Group
from poolctl.planner.state.in_flight import OrdersInFlight
from poolctl.planner.state.live_nodes import SETTLING_TIME
from poolctl.planner.state.planned_cluster import NodeInfo, PlannedCluster, PodsByNode, Role
from poolctl.planner.state.slot_pods import SlotPods
from poolctl.planner.state.timeline import Timeline
from poolctl.predicates.fit import Fit
from poolctl.predicates.registry import Registry
from poolctl.snapshot.capacity_groups import CapacityGroups
from poolctl.snapshot.classes import PodClass, PodClasses
from poolctl.snapshot.node_snapshot import NodeSnapshot
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.outages import find_outages
from poolctl.snapshot.pod_index import PodIndex
from poolctl.snapshot.trial import Trial


class PlanningState:
    """The planner's input and what is derived from it. Code that only tries pods on nodes takes just `cluster`."""

    def __init__(
        self,
        state: ClusterState,
        config: Config,
        now: float,
        registry: Registry | None = None,
        index: PodIndex | None = None,
    ) -> None:
        self.index = index = index or PodIndex()
        index.update(state.pods)
        self.state, self.config, self.now = state, config, now
        self.settings, self.memory = config.settings, state.memory
        self.timeline = Timeline(now)
        self.snapshot = NodeSnapshot(state, config, now)
        self.outages = find_outages(self.snapshot, self.settings, self.timeline.has_passed)
        self.groups = find_groups(state, config, now, self.snapshot, self.outages)
        self.capacity_groups, self.buffers = CapacityGroups(state, config, now), list(buffers_of(state))
        self.slot_pods = SlotPods(self.capacity_groups, self.buffers, self.groups.values(), self.outages)
        self.timeline.expires(self.capacity_groups.changes_at)
        self.gangs = GangSet(state, self.groups.values(), self.timeline, self.settings.provision_timeout)
        for policy in self.groups.policies.values():
            self.timeline.expires(policy.changes_at)
        memory = self.memory
        for each in (*memory.group_backoffs, *memory.offering_backoffs, *memory.class_backoffs, *memory.drain_backoffs):
            self.timeline.expires(each.until)

        predicates = (registry or Registry.default()).build(self.settings.predicates)
        self.classes = PodClasses(
            state,
            self.settings,
            predicates,
            samples=[*index.samples(), *self.slot_pods.all, *self.gangs.stand_ins],
            capacity_groups=self.capacity_groups.drawn_on_by,
            stand_ins=[*self.slot_pods.buffers.values(), *(each for gang in self.gangs.all for each in gang.stand_ins)],
        )
        nodes = list(self.snapshot)
        states = [self.snapshot.state_of(node) for node in nodes]
        planned = list(map(self._as_planned, nodes, states))
        self.trial = Trial(state, self.classes, (node for node, _ in planned), index)
        for pod in self.slot_pods.all:
            self.classes.of(pod)
        self.fit = Fit(self.trial, predicates)
        self.cluster = PlannedCluster(self.fit, nodes, states, (info for _, info in planned))
        self.pods = PodsByNode(index, self.trial)
        timeout = self.settings.provision_timeout
        self.orders = OrdersInFlight(state, self.groups.values(), self.cluster, self.timeline, timeout)

    def class_backoff(self, pod: PodClass) -> Obstacle | None:
        """Why nothing is bought for these pods or slots at present."""
        return self._class_backoffs.get(pod.fingerprint) if self._class_backoffs else None

    @cached_property
    def _class_backoffs(self) -> dict[str, Obstacle]:
        return {each.name: Obstacle("OtherInstance", each.message) for each in self.memory.claimed} | {
            each.name: Obstacle("PodBackoff", f"{each.message}; nothing is bought until {format_time(each.until)}")
            for each in self.memory.class_backoffs
            if self.now < each.until
        }

    def _as_planned(self, node: Node, state: NodeState) -> tuple[Node, NodeInfo]:
        """The node as it will be when pods reach it, and its role."""
        group = self.groups.get(self.snapshot.group_of(node) or "")
        role = Role.READY if node.ready and not state.on_the_way_out else Role.CLOSED
        deadline = node.created + self.settings.provision_timeout
        if group and state is NodeState.BOOTSTRAPPING and not self.timeline.has_passed(deadline):
            node = self._with_zone(node, group)
            if group.spec.choose:
                node = replace(node, labels=Labels(node.labels | self._lacking_labels(node, group)))
            role, node = Role.BOOTING, group.templates.as_booted(node, group.template_for(node), group.expected)
        elif group and self.now < deadline and (lacking := self._lacking_labels(node, group)):
            self.timeline.expires(deadline)
            node = replace(node, labels=Labels(node.labels | lacking))
        if group and role is Role.READY and not self.timeline.has_passed(min(deadline, node.created + SETTLING_TIME)):
            node = group.templates.as_settled(node, group.template_for(node))
        return node, NodeInfo(role, group, self.snapshot.pool_of(node))

    def _lacking_labels(self, node: Node, group: Group) -> dict[str, str]:
        return lacking_labels(node, self.config, group.pool, group.spec, group.status)

    def _with_zone(self, node: Node, group: Group) -> Node:
        """The cloud's controller labels a node some time after it registers. Its provider id often has the zone."""
        if node.zone or not group.zones:
            return node
        ordered_for = (order.zone for order in self.memory.orders if order.node == node.name)
        zone = next((each for each in (*node.provider_id.split("/"), *ordered_for) if each in group.zones), None)
        return replace(node, labels=Labels({**node.labels, keys.ZONE: zone})) if zone else node
