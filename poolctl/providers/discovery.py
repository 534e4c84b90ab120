"""What a provider can say about a group that no config names yet."""

from dataclasses import dataclass, field
from typing import Any, Literal

from poolctl.model.groups import GroupStatus, MachineTemplate

Described = tuple[MachineTemplate | None, tuple[str, ...]]  # a template, and warnings about it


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


def with_prefix(prefix: str, entries: dict[str, str]) -> dict[str, str]:
    """The tags or annotations under a prefix, by the rest of their key."""
    return {
        key.removeprefix(prefix): value for key, value in entries.items() if key.startswith(prefix) and key != prefix
    }
