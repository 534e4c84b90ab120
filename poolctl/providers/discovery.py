"""What a provider can say about a group that no config names yet, and what to call it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from poolctl.config.resolving import with_digest
from poolctl.config.values import as_name, is_name
from poolctl.model.groups import GroupStatus, MachineTemplate
from poolctl.model.node import Node

Described = tuple[MachineTemplate | None, tuple[str, ...]]  # a template, and warnings about it

# How EKS and eksctl name the Auto Scaling group of a node group.
_WRAPPED_NAMES = (r"eks-(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", r"eksctl-.+-nodegroup-(.+)-NodeGroup-\w+")


@dataclass(frozen=True)
class DiscoveredGroup:
    provider: dict[str, Any]  # its `provider` block, with the config file's keys
    status: GroupStatus  # named as its provider names it; `error` says why poolctl would refuse it
    machine_types: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()
    capacity_type: Literal["on-demand", "spot"] = "on-demand"
    # Cluster Autoscaler's overrides for this group, such as scaledownunneededtime, as they are written.
    options: dict[str, str] = field(default_factory=dict)
    price_per_hour: float | None = None
    cluster: str = ""  # the cluster that its machines join, where the provider knows
    created: float = 0.0

    @property
    def id(self) -> str:
        """Cluster Autoscaler's name for it."""
        is_object = self.provider.get("type") == "clusterapi"
        return "{kind}/{namespace}/{name}".format(**self.provider) if is_object else self.status.name

    def nodes(self, by_provider_id: Mapping[str, Node]) -> list[Node]:
        machines = self.status.machines or ()
        return [by_provider_id[each.provider_id] for each in machines if each.provider_id in by_provider_id]


class Finder(Protocol):
    """Lists the groups of one entry of `discovery`, again and again. Its constructor does no I/O."""

    def find(self) -> list[DiscoveredGroup]:
        """All of them, or else it raises: a group that is missing has gone."""

    def close(self) -> None: ...


def short_name(group_id: str) -> str:
    name = group_id.rstrip("/").rpartition("/")[2]
    return next((match[1] for pattern in _WRAPPED_NAMES if (match := re.fullmatch(pattern, name))), name)


def group_names(groups: Sequence[DiscoveredGroup], taken: Collection[str]) -> list[str]:
    """A valid name for each. Every replica and command gives the same, and a newer group renames no older one."""
    names, used = [""] * len(groups), set(taken)
    for index, group in sorted(enumerate(groups), key=lambda pair: (pair[1].created, len(pair[1].id), pair[1].id)):
        name = short_name(group.id)
        if not is_name(name) or name in used:
            name = with_digest(as_name(name), repr(sorted(_address(group).items())))
        names[index] = name
        used.add(name)
    return names


def _address(group: DiscoveredGroup) -> dict[str, Any]:
    """Less the keys that can change while the group stays the same."""
    return {key: value for key, value in group.provider.items() if key not in ("timeout", "tls")}


def with_prefix(prefix: str, entries: dict[str, str]) -> dict[str, str]:
    """The tags or annotations under a prefix, by the rest of their key."""
    return {
        key.removeprefix(prefix): value for key, value in entries.items() if key.startswith(prefix) and key != prefix
    }
