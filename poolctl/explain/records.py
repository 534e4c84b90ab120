"""Explanations as plain data, whose JSON form is a public format. Amounts are quantities by resource name."""

from typing import Literal

from msgspec import Struct


class _Record(Struct, frozen=True, rename="camel"):
    pass


class Cause(_Record, frozen=True):
    reason: str
    message: str


class RuledOut(_Record, frozen=True):
    """The nodes that fail the same check first. `message` is of the one that comes closest."""

    reason: str
    count: int
    closest: str
    message: str


class ExistingNodes(_Record, frozen=True):
    """As they are now, before the plan gives their room to anyone."""

    total: int
    fitting: list[str]
    ruled_out: list[RuledOut]


class GroupVerdict(_Record, frozen=True):
    name: str
    pool: str
    machine_type: str
    zone: str
    price_per_hour: float | None
    chosen: bool
    causes: list[Cause]  # none if one more node of it could be bought, and would take the pod


class PodExplanation(_Record, frozen=True, kw_only=True):
    api_version: str = "poolctl.io/v1"
    kind: str = "PodExplanation"
    pod: str
    outcome: Literal["Placed", "Unplaced", "Stays", "Moves", "Displaced", "Finished", "Deleting"]
    reason: str = ""
    message: str
    node: str = ""  # where it is once the plan is carried out
    current_node: str = ""
    requests: dict[str, str]
    pools: list[str]
    capacity_group: str
    trough: bool
    waited_seconds: float | None = None
    existing_nodes: ExistingNodes | None = None
    node_groups: list[GroupVerdict] = []
    changes: list[str] = []  # alternatives that would each help, the smallest first


class Hold(_Record, frozen=True):
    reason: str
    message: str
    pod: str = ""
    change: str = ""  # what would lift it


class Resident(_Record, frozen=True):
    pod: str
    requests: dict[str, str]
    role: Literal["Movable", "Holds", "Daemon", "Trough", "Deleting", "Arriving"]
    moves_to: str = ""


class DueIn(_Record, frozen=True):
    """A rollout that a node is part of."""

    reason: str
    message: str  # why this node is due
    state: str
    left: int
    next: str | None


class NodeExplanation(_Record, frozen=True, kw_only=True):
    api_version: str = "poolctl.io/v1"
    kind: str = "NodeExplanation"
    node: str
    outcome: Literal["Kept", "Removed", "Added", "Ordered", "Unmanaged"]
    reason: str = ""
    message: str
    node_group: str = ""
    pool: str = ""
    machine_type: str = ""
    zone: str = ""
    state: str = ""
    allocatable: dict[str, str] = {}
    requested: dict[str, str] = {}
    price_per_hour: float | None = None
    estimated_price_per_hour: float | None = None  # where the price is unknown
    saves_per_hour: float | None = None  # set when only a timer or the drain limit keeps it
    leaves_at: str | None = None  # when its cool-down ends
    waits_for: list[str] = []
    holds: list[Hold] = []  # everything that is known to keep it
    # Whether it could go once those holds are lifted. None if that was not tried.
    free_without_holds: bool | None = None
    pods: list[Resident] = []
    rollouts: list[DueIn] = []
