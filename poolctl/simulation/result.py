"""What a replay found: plain data, whose JSON form is a public format. Times are in seconds."""

from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

UNKNOWN_REASON = "Unknown"  # for the removal of a recorded node, by another autoscaler


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Waits(_Record):
    """Nearest-rank percentiles, which are None when `count` is 0."""

    count: int
    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p99: float | None = None
    max: float | None = None


class Cost(_Record):
    """`total` and `per_hour` are None when a replay from an empty cluster bought a machine with no quoted price."""

    total: float | None
    per_hour: float | None
    estimated: bool  # a price is not a quoted one
    estimated_total: float  # with estimates in place of those
    estimated_per_hour: float


class Pods(_Record):
    arrived: int
    ran: int
    never_ran: int
    unfinished: int  # had a duration, began to run, and had not finished when the replay ended


class NeverRan(_Record):
    reason: str
    count: int
    example: str
    message: str


class Nodes(_Record):
    bought: int
    never_used: int  # no pod ever ran on them
    most: int
    hours: float
    removed: dict[str, int]  # by reason


class Evictions(_Record):
    drained: int
    preempted: int


class Reservation(_Record):
    name: str
    count: int
    unmet_seconds: float  # for how long any unused slot had no room
    missing_slot_hours: float
    most_missing: int
    member_waits: Waits


class GroupUse(_Record):
    name: str
    pool: str
    bought: int
    hours: float
    cost: float | None
    estimated: bool
    estimated_cost: float


class Timeline(_Record):
    """Equal steps from the start. Each value is its step's mean, but `waiting` is the most pods at once."""

    step: float
    cost_per_hour: list[float] | None
    nodes: list[float]
    waiting: list[int]
    requested: dict[str, list[float]]  # by resource: cpu in cores, memory in bytes
    allocatable: dict[str, list[float]]


class Run(_Record):
    config: str
    cost: Cost
    pods: Pods
    waits: Waits  # from arrival to first start, of the pods that ran; trough pods apart
    trough_waits: Waits
    restart_waits: Waits  # from an eviction to the next start; trough pods apart
    trough_restart_waits: Waits
    never_ran: list[NeverRan]
    use: dict[str, float]  # by resource: the share of what was paid for that running pods requested
    nodes: Nodes
    evictions: Evictions
    reservations: list[Reservation]
    node_groups: list[GroupUse]
    warnings: list[str]
    plans: int
    timeline: Timeline


class CostAtStart(_Record):
    per_hour: float
    estimated: bool


class Simulation(_Record):
    api_version: Literal["poolctl.io/v1"] = "poolctl.io/v1"
    kind: Literal["Simulation"] = "Simulation"
    workload: str
    start: str
    seconds: float
    seed: int
    notes: list[str]
    runs: list[Run]
    cost_at_start: CostAtStart | None = None  # of a dump or a snapshot
    recorded: Run | None = None  # what really happened, if a recording was replayed
