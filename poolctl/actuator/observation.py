"""One observation of the cluster, indexed by node group."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from poolctl.config.schema import Config, NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.groups import ControllerState, GroupStatus, Machine
from poolctl.model.node import Node
from poolctl.model.taints import Taint
from poolctl.model.workloads import DisruptionBudget
from poolctl.snapshot.membership import node_groups
from poolctl.snapshot.node_snapshot import expectations
from poolctl.snapshot.node_states import Expected, has_booted


@dataclass(frozen=True)
class Observation:
    config: Config
    state: ClusterState
    now: float

    @cached_property
    def groups(self) -> dict[str, tuple[Pool, NodeGroup]]:
        return {group.name: (pool, group) for pool, group in self.config.node_groups}

    @cached_property
    def statuses(self) -> dict[str, GroupStatus]:
        """The groups that their providers could read. No other group is changed."""
        return {status.name: status for status in self.state.groups if not status.error}

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.state.nodes}

    @cached_property
    def group_of(self) -> dict[str, str]:
        """By node name. A node that is absent is not ours to touch."""
        return node_groups(self.state, self.config)

    @cached_property
    def expected(self) -> dict[str, Expected]:
        return expectations(self.state, self.config, self.group_of, self.now)

    @cached_property
    def machines(self) -> dict[str, Machine]:
        return {machine.provider_id: machine for status in self.statuses.values() for machine in status.machines or ()}

    @cached_property
    def budgets(self) -> dict[str, list[DisruptionBudget]]:
        """By namespace."""
        found: dict[str, list[DisruptionBudget]] = defaultdict(list)
        for budget in self.state.budgets:
            found[budget.namespace].append(budget)
        return found

    @cached_property
    def registered(self) -> dict[str, list[Node]]:
        """By group: the nodes that count towards its target size."""
        found: dict[str, list[Node]] = defaultdict(list)
        for name, group in self.group_of.items():
            node = self.nodes[name]
            if group not in self.statuses or not self.is_ended(group, node.provider_id):
                found[group].append(node)
        return found

    def is_ended(self, group: str, provider_id: str) -> bool:
        """The group's provider says that this machine has gone or is going."""
        machine = self.machines.get(provider_id)
        return machine.state == "deleting" if machine else self.statuses[group].machines is not None

    def is_open(self, name: str) -> bool:
        """This managed node has finished booting, so the scheduler may use it."""
        return has_booted(self.nodes[name], self.expected[self.group_of[name]])

    def with_memory(self, memory: ControllerState) -> "Observation":
        observed = Observation(self.config, replace(self.state, memory=memory), self.now)
        # No index depends on the memory, so those already built still hold.
        vars(observed).update(vars(self) | {"state": observed.state})
        return observed

    def in_flight(self, group: str) -> int:
        return max(0, self.statuses[group].target_size - len(self.registered[group]))


def find_taint(node: Node, key: str) -> Taint | None:
    return next((taint for taint in node.taints if taint.key == key), None)


def is_held(node: Node) -> bool:
    return find_taint(node, keys.HOLD) is not None


def is_leaving(node: Node) -> bool:
    return find_taint(node, keys.SCALING_DOWN[0]) is not None
