"""Reading a provider server's groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from poolctl.model import keys
from poolctl.model.groups import GroupStatus, Machine, MachineTemplate
from poolctl.model.resources import Resources
from poolctl.model.taints import Taint
from poolctl.providers.base import ProviderError
from poolctl.providers.discovery import Described
from poolctl.providers.externalgrpc.connection import Connection
from poolctl.providers.externalgrpc.wire import INSTANCE_CREATING, INSTANCE_DELETING

Bounds = Mapping[str, tuple[int, int]]

_STATES: dict[int, Literal["creating", "deleting"]] = {INSTANCE_CREATING: "creating", INSTANCE_DELETING: "deleting"}


@dataclass(frozen=True)
class ServerGroup:
    id: str
    size: int
    min_size: int
    max_size: int
    machines: tuple[Machine, ...]
    # Why instances could not be created, by id. They stand for unfilled capacity, so they are not among the machines.
    failed: dict[str, str]
    stateless: frozenset[str] = frozenset()  # the machines that are taken to be running, since the server does not say

    @property
    def alive(self) -> int:
        return sum(machine.state != "deleting" for machine in self.machines)

    def machine(self, provider_id: str) -> Machine | None:
        return next((each for each in self.machines if each.provider_id == provider_id), None)

    def status(self, name: str, described: Described) -> GroupStatus:
        return GroupStatus(
            name,
            target_size=self.size,
            machines=self.machines,
            min_size=self.min_size,
            max_size=self.max_size,
            template=described[0],
            out_of_stock=next(iter(self.failed.values()), ""),
            warnings=described[1],
        )


def read_bounds(server: Connection) -> Bounds:
    """The least and greatest size of each group. Servers answer from a cache, so this first has them refresh it."""
    server.optional_call("Refresh")
    return {each.id: (each.min_size, each.max_size) for each in server.call("NodeGroups").groups}


def read_group(server: Connection, group_id: str, bounds: Bounds) -> ServerGroup:
    if group_id not in bounds:
        known = ", ".join(sorted(bounds)[:10]) or "none"
        raise ProviderError(f"node group {group_id} was not found at {server.address}, which has: {known}")
    size = server.call("NodeGroupTargetSize", id=group_id).size
    if size < 0:
        raise ProviderError(f"{server.address} gives node group {group_id} a size of {size}")
    machines, failed, stateless = [], {}, set()
    for instance in server.call("NodeGroupNodes", id=group_id).instances:
        state, error = instance.status.state, instance.status.error
        if state == INSTANCE_CREATING and error.code:
            failed[instance.id] = f"{error.code}: {error.message}".removesuffix(": ")
        else:
            machines.append(Machine(instance.id, _STATES.get(state, "running")))
            if not state:
                stateless.add(instance.id)
    return ServerGroup(group_id, size, *bounds[group_id], tuple(machines), failed, frozenset(stateless))


def read_template(server: Connection, group_id: str) -> Described:
    try:
        response = server.optional_call("NodeGroupTemplateNodeInfo", id=group_id)
        for field in ("node_bytes", "node_info"):
            if response is not None and response.HasField(field):
                return _template(getattr(response, field)), ()
    except (ProviderError, ValueError) as error:
        return None, (f"cannot learn the template: {error}",)
    return None, ()


def _template(node: Any) -> MachineTemplate:
    resources = node.status.allocatable or node.status.capacity
    return MachineTemplate(
        allocatable=dict(Resources.from_quantities({each.name: each.quantity.text for each in resources})),
        labels={each.key: each.value for each in node.metadata.labels if each.key != keys.HOSTNAME},
        taints=tuple(Taint(each.key, each.value, each.effect) for each in node.spec.taints),
    )
