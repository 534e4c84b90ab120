"""The status as plain data, whose JSON form is a public format. Amounts are quantities by resource name."""

from msgspec import Struct

from poolctl.planner.result import GangReport, Reservation, Rollout

Quantities = dict[str, str]


class _Record(Struct, frozen=True, rename="camel"):
    pass


class NodeReport(_Record, frozen=True):
    name: str
    pool: str | None
    node_group: str | None
    machine_type: str
    zone: str
    state: str
    pods: int
    allocatable: Quantities
    requested: Quantities
    price_per_hour: float | None


class GroupReport(_Record, frozen=True):
    name: str
    machine_type: str
    zone: str
    capacity_type: str
    current: int  # the size already ordered
    registered: int
    min_size: int
    max_size: int | None
    price_per_hour: float | None
    cost_per_hour: float | None


class PodCounts(_Record, frozen=True):
    """A bound pod counts where it runs. A waiting one counts in every pool that could take it."""

    young: int
    old: int
    scheduled: int
    finished: int
    primary: int  # waiting pods that name this pool first
    trough: int  # of the scheduled


class HeadroomReport(_Record, frozen=True):
    resources: Quantities
    min: int
    max: int
    idle_slots: int  # counted up to `max`


class PoolReport(_Record, frozen=True):
    """Amounts are those of its active nodes."""

    name: str
    current: int
    min_size: int
    max_size: int | None
    open_schedules: list[str]
    nodes: dict[str, int]  # by state
    not_provisioned: int  # ordered, but not active
    pods: PodCounts
    allocatable: Quantities
    requested: Quantities
    idle: Quantities
    waiting: Quantities
    headroom: HeadroomReport | None
    # Totals over its capacity groups.
    reserved: Quantities
    reserved_used: Quantities
    reserved_unused: Quantities
    overflow: Quantities
    elastic_capacity: Quantities
    elastic_used: Quantities
    trough_used: Quantities
    cost_per_hour: float | None
    node_groups: list[GroupReport]


class Outside(_Record, frozen=True):
    """What no pool of the config accounts for."""

    nodes: int
    scheduled_pods: int
    waiting_pods: int


class RefusedGroup(_Record, frozen=True):
    """A CapacityGroup resource whose present spec is not in force."""

    name: str
    reason: str
    message: str


class UnknownGroup(_Record, frozen=True):
    """A capacity group that some pods of one namespace name, and cannot draw on."""

    name: str
    namespace: str
    message: str
    pods: list[str]


class Status(_Record, frozen=True, kw_only=True):
    api_version: str = "poolctl.io/v1"
    kind: str = "Status"
    time: str
    pools: list[PoolReport]
    capacity_groups: list[Reservation]
    outside: Outside
    cost_per_hour: float | None
    estimated_cost_per_hour: float  # with an estimate for each price that is unknown
    warnings: list[str]
    nodes: list[NodeReport]
    rollouts: list[Rollout] = []
    refused_capacity_groups: list[RefusedGroup] = []
    unknown_capacity_groups: list[UnknownGroup] = []
    gangs: list[GangReport] = []
