"""What a real cluster shows of a node group, which the replayed cloud believes before the config."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.config.schema import NodeGroup
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.prices import capacity_type_of
from poolctl.model.workloads import DaemonSet


class Template(NamedTuple):
    node: Node
    # With the DaemonSet that each was learnt from. A static pod has none.
    daemons: Sequence[tuple[Pod, DaemonSet | None]]


@dataclass(frozen=True)
class KnownGroup:
    status: GroupStatus  # its bounds, and what its provider would say of the next node
    templates: Sequence[Template]
    boot_times: Sequence[float] = ()

    def completed(self, group: NodeGroup) -> NodeGroup:
        """The group, with the machine types and zones that its nodes have."""
        if group.choose:
            return group
        nodes = [each.node for each in self.templates]
        found = {"machine_types": {each.machine_type for each in nodes}, "zones": {each.zone for each in nodes}}
        return group.model_copy(update={key: tuple(sorted(values - {""})) for key, values in found.items()})

    def template_for(self, node: Node) -> Template | None:
        """The one of this machine type and zone, and if possible of its capacity type."""
        kind = node.machine_type, node.zone
        alike = [each for each in self.templates if (each.node.machine_type, each.node.zone) == kind]
        return max(alike, key=lambda each: capacity_type_of(each.node) == capacity_type_of(node), default=None)

    def reported(self, status: GroupStatus) -> GroupStatus:
        known = self.status
        return replace(
            status,
            min_size=known.min_size,
            max_size=known.max_size,
            template=known.template,
            no_removal=known.no_removal,
            catalogue=known.catalogue or status.catalogue,
        )
