"""What the config's `discovery` found. Snapshots store this, so the field names are a format."""

from typing import Literal

from msgspec import Struct


class FoundGroup(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The lasting facts about a group. Its size, bounds and template are in its GroupStatus, as for any group."""

    name: str
    type: str  # its provider's
    id: str  # Cluster Autoscaler's name for it
    entry: int = 0  # the index in `discovery` of the entry that found it
    pool: str = ""  # the pool label of its template
    machine_types: tuple[str, ...] = ()
    template_type: str = ""  # where the provider lists no types, the one that its template has
    zones: tuple[str, ...] = ()
    capacity_type: Literal["on-demand", "spot"] = "on-demand"
    price_per_hour: float | None = None
    node_selector: dict[str, str] = {}
    options: dict[str, str] = {}  # Cluster Autoscaler's, as they are written
    steered: bool = False  # its template has the hold taint
    likeness: str = ""  # equal for groups of one zone each whose nodes are otherwise the same


class Findings(Struct, frozen=True, rename="camel", omit_defaults=True):
    groups: tuple[FoundGroup, ...] = ()
    errors: tuple[str, ...] = ()  # one for each entry whose latest listing failed
    warnings: tuple[str, ...] = ()
