"""A real cluster as one config sees it: its groups, their next nodes, and how long those take to boot."""

import copy
import math
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from poolctl.config.providers import SimulatedProvider
from poolctl.config.schema import Config
from poolctl.kube.kinds import BY_NAME
from poolctl.kube.recording import Recording
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError
from poolctl.model.groups import ControllerState, GroupStatus, MachineTemplate
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.model.pod import Pod
from poolctl.model.prices import Prices
from poolctl.planner.discovery import resolve
from poolctl.planner.inference import infer
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.simulation.cloud import DEFAULT_BOOT_TIME, BootTime, boot_time
from poolctl.simulation.known_groups import KnownGroup, Template
from poolctl.simulation.real.boots import boots
from poolctl.simulation.real.demand import demands
from poolctl.simulation.real.history import History, NodeLife, without_drain
from poolctl.snapshot.membership import node_groups, overlaps
from poolctl.snapshot.node_snapshot import NodeSnapshot
from poolctl.snapshot.node_states import NodeState


class RealCluster:
    """What a recording shows under any config."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.history = recording, History(recording)
        self.demands = demands(self.history)

    @property
    def recorded_seconds(self) -> float:
        """Zero for a dump, and for a recording that was cut off before any time had passed."""
        seconds = round(self.history.end - self.history.start, 2)
        return seconds if seconds >= 1 else 0.0

    @cached_property
    def everything(self) -> ClusterState:
        """The first state with every node that came later too, so that all of their groups are known."""
        first, history = self.recording.first, self.history
        nodes = {life.name: life.working for life in reversed(history.nodes)}
        csi_nodes = {each.name: each for each in first.csi_nodes}
        csi_nodes |= {key: new for _, kind, key, new in self.recording.changes if kind is BY_NAME["CSINode"] and new}
        later = self.recording.machines
        return replace(
            first,
            nodes=list(nodes.values()),
            pods=list(({pod.key: pod for pod in first.pods} | history.daemons).values()),
            csi_nodes=list(csi_nodes.values()),
            groups=[
                status
                if status.machines is None
                else replace(status, machines=(*status.machines, *later.get(status.name, ())))
                for status in first.groups
                if not status.error
            ],
            memory=ControllerState(),
        )


class Origin:
    def __init__(self, real: RealCluster, config: Config | None, prices: Prices, boot: BootTime | None = None) -> None:
        """With no config, one is inferred."""
        self.real, self.prices, self.is_inferred, history = real, prices, config is None, real.history
        everything = replace(real.everything, prices=prices)
        resolved = infer(everything) if config is None else resolve(everything, config)
        self.config, self.inferred, state = resolved.config, resolved.notes, resolved.state
        if found := dict.fromkeys(overlaps(state, self.config).values()):
            raise InputError(*(f"{each}; a node can be in only one" for each in found))
        self.group_of = node_groups(state, self.config)
        # A machine may have come and gone between two of its provider's listings.
        brief = {life.name for life in history.nodes if not life.initial and life.gone < math.inf}
        by_label = node_groups(ClusterState(nodes=[each for each in state.nodes if each.name in brief]), self.config)
        self.group_of = by_label | self.group_of
        originals = {node.name: node.labels for node in real.everything.nodes}
        self._relabelled = {node.name: node.labels for node in state.nodes if node.labels is not originals[node.name]}

        groups = {group.name: group for _, group in self.config.node_groups}
        self.boots = boots(
            history,
            self.group_of,
            self.config.settings,
            lambda name: sum(boot_time(groups[name], boot) if name in groups else DEFAULT_BOOT_TIME) / 2,
        )
        planning = PlanningState(state, self.config, history.end)
        self.known = {name: self._known(planning, group) for name, group in planning.groups.items()}
        self.nodes, self.booted_forms = self._first_nodes(state, planning)
        sizes = dict.fromkeys(groups, 0)
        for name in self.nodes.keys() & self.group_of.keys():
            sizes[self.group_of[name]] += 1
        ordered = {each.name: each.target_size for each in state.groups if not each.out_of_stock}
        self.on_order = {
            name: max(0, ordered.get(name, _first_size(planning.groups[name])) - size) for name, size in sizes.items()
        }

    def under(self, config: Config) -> "Origin":
        """The same cluster with another policy. The config must have the same groups."""
        other = copy.copy(self)
        other.config = config
        return other

    def _first_nodes(self, state: ClusterState, planning: PlanningState) -> tuple[dict[str, Node], dict[str, Node]]:
        """Those that are there at the start, and what each that is still booting will become."""
        lives = [life for life in self.real.history.nodes if life.initial]
        nodes = {life.name: self._labelled(without_drain(life.first)) for life in lives}
        snapshot = NodeSnapshot(replace(state, nodes=list(nodes.values())), self.config, self.real.history.start)
        booted = {}
        for life in lives:
            group = planning.groups.get(self.group_of.get(life.name, ""))
            if group and snapshot.state_of(nodes[life.name]) is NodeState.BOOTSTRAPPING:
                booted[life.name] = group.templates.as_booted(self.working(life), group.template, group.expected)
        return nodes, booted

    def working(self, life: NodeLife) -> Node:
        return self._labelled(life.working)

    def _labelled(self, node: Node) -> Node:
        return replace(node, labels=self._relabelled[node.name]) if node.name in self._relabelled else node

    def _known(self, planning: PlanningState, group: Group) -> KnownGroup:
        status = group.status or GroupStatus(group.name)
        if not group.spec.choose:
            # As a provider would, so that the planner still knows the group once its last node has gone.
            node = group.template
            told = MachineTemplate(
                dict(node.allocatable),
                dict(node.labels),
                node.taints,
                dict(node.volume_limits),
                tuple(group.zones),
                node.devices,
            )
            status = replace(status, template=told)
        return KnownGroup(status, list(_templates(planning, group)), self.boots.times[group.name])


def _first_size(group: Group) -> int:
    provider = group.spec.provider
    return (provider.target_size or 0) if isinstance(provider, SimulatedProvider) else 0


def _templates(planning: PlanningState, group: Group) -> Iterator[Template]:
    declared = {(each.namespace, each.name): each for each in planning.state.daemon_sets}
    for offering in group.offerings:
        with planning.trial.what_if():
            choice = group.choice(OfferingKey(offering.machine_type, offering.zone))
            row = planning.cluster.add_node(choice, Role.NEW, "probe")
            pods: list[Pod] = [each.pod for each, count in planning.trial.residents[row].items() if count]
        daemons = [(pod, declared.get((pod.namespace, pod.owner.name if pod.owner else ""))) for pod in pods]
        yield Template(offering.template, daemons)
