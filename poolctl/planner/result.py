"""The plan: plain data, whose JSON form is a public format."""

from operator import not_
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf
from pydantic.alias_generators import to_camel

from poolctl.model.gangs import Condition, ProvisioningRequest
from poolctl.model.groups import Succession
from poolctl.model.offerings import OfferingKey
from poolctl.model.reservations import ReservationStatus

Why = Literal["WaitingPods", "Reservation", "Headroom", "MinSize", "ScaleUpStep", "Replacement", "OutageProbe", "Gang"]
GangState = Literal["Waiting", "Provisioning", "Ready", "Booked", "Running", "Ended", "Failed"]
WhyRolled = Literal["Unhealthy", "Drifted", "Expired"]
WhyRemoved = Literal[
    "Empty",
    "Underused",
    "Replaced",
    "Removable",
    "NeverRegistered",
    "NeverReady",
    "Unready",
    "Interrupted",
    "AtRisk",
    WhyRolled,
]


class _Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class GroupChange(_Record):
    name: str
    pool: str
    current: int
    target: int
    machine_type: str = ""
    zone: str = ""
    price_per_hour: float | None = None
    chooses: bool = Field(default=False, exclude=True)  # so each of its machines has its own type and price
    change_per_hour: float | None = Field(default=None, exclude=True)  # only if it chooses


class NewNode(_Record):
    name: str
    node_group: str
    reason: Why = "WaitingPods"
    deferred: bool = False  # the loop leaves it to a later cycle, once the scheduler has filled a surge's first nodes
    # None where the cloud picks, or nothing is known.
    machine_type: str | None = None
    zone: str | None = None
    capacity_type: str | None = None
    price_per_hour: float | None = None
    prepaid: bool = Field(default=False, exclude_if=not_)  # so it adds nothing to the bill

    @property
    def machine(self) -> str:
        """In words, as far as it is known."""
        kind = "prepaid" if self.prepaid else self.capacity_type or ""
        return str(OfferingKey(self.machine_type or "", self.zone or "", kind))


class Removal(_Record):
    """For a machine that never registered, `name` is its provider id."""

    name: str
    node_group: str
    reason: WhyRemoved
    waits_for: list[str] = []
    message: str = ""


class Placement(_Record):
    pod: str
    node: str  # an existing node, one of `new_nodes`, or ordered-GROUP-N for a machine that has not registered


class Unplaced(_Record):
    pod: str
    reason: str
    message: str


class KeptNode(_Record):
    name: str
    reason: str
    message: str
    node_group: str = ""
    saves_per_hour: float | None = None  # set when only a timer or the drain limit keeps it


class Reservation(_Record):
    """A capacity group. Counts are slots of its shape; amounts are quantities by resource name."""

    name: str
    pool: str
    buffer: bool
    count: int
    idle_slots: int  # unused, and really free once this plan is carried out
    missing_slots: int  # unused, but with no room; `message` says why
    message: str
    reserved: dict[str, str]
    used: dict[str, str]
    unused: dict[str, str]
    borrowed: dict[str, str]  # idle room that trough pods are using
    overflow: dict[str, str]  # members beyond the reservation: `in_buffer` plus `in_elastic`
    in_buffer: dict[str, str]
    in_elastic: dict[str, str]
    idle_cost_per_hour: float | None


class PoolSummary(_Record):
    name: str
    current: int
    target: int
    headroom_slots: int = 0  # idle headroom slots after this plan, counted up to `headroom.max`
    elastic_capacity: dict[str, str] = {}  # the pool's room beyond all reservations
    elastic_used: dict[str, str] = {}  # overflow, and pods in no capacity group
    trough_used: dict[str, str] = {}


class PrepaidUse(_Record):
    """One of the config's `prepaid` amounts. The machines that it covers count as free in every other figure."""

    name: str
    unit: str  # nodes, cpu or perHour
    amount: float
    used: float
    machines: int
    worth_per_hour: float  # what they would otherwise cost

    def __str__(self) -> str:
        used, amount = (
            f"${each:,.2f}" if self.unit == "perHour" else f"{each:,.0f}" for each in (self.used, self.amount)
        )
        unit = "an hour" if self.unit == "perHour" else self.unit
        return f"prepaid {self.name}: {used} of {amount} {unit} in use now, worth ${self.worth_per_hour:,.2f}/h"


class Cost(_Record):
    """The first four figures are None when a price that they need is unknown. The others then use an estimate."""

    current_per_hour: float | None
    target_per_hour: float | None
    added_per_hour: float | None
    added_lower_bound_per_hour: float | None
    estimated: bool = False  # some price is unknown
    estimated_current_per_hour: float = 0.0
    estimated_target_per_hour: float = 0.0
    cooldown_saving_per_hour: float = 0.0  # of the removals and replacements that only await a cool-down
    prepaid: list[PrepaidUse] = Field(default=[], exclude_if=not_)  # before the plan


class RolloutNode(_Record):
    name: str
    node_group: str
    message: str  # why it is due
    due_since: str | None  # None for a drift
    state: Literal["Leaving", "Waiting", "Held"]  # Waiting: only for its turn
    held_by: str  # a reason, as in `KeptNode`
    held_because: str
    overdue: bool  # it is expired or unhealthy, and held by something other than a window that will open


class Rollout(_Record):
    """The nodes of one pool that are due to be replaced for one cause, oldest first."""

    pool: str
    reason: WhyRolled
    left: int
    next: str | None
    stopped: str  # why, if a successor was not healthy
    nodes: list[RolloutNode]


class GangReport(_Record):
    """A PodGroup or a ProvisioningRequest."""

    kind: str
    api_group: str
    name: str  # namespace/name
    state: GangState
    reason: str  # as in `Unplaced`, if it is Waiting or Failed
    message: str
    size: int  # its minMember, or the pods that it requests
    running: int
    new_nodes: list[str]


class GangNote(_Record):
    report: GangReport
    created: float
    groups: set[str]  # those of its new nodes
    classes: set[str]  # by fingerprint
    guessed: bool  # it has no pods yet, and asks for its minResources
    request: InstanceOf[ProvisioningRequest] | None
    conditions: list[InstanceOf[Condition]]  # those that its request should have, beside the rest


class Shortfall(_Record):
    """A class that a node was bought for, of which it takes none although more room is needed for it."""

    fingerprint: str
    who: str
    cause: str  # why the node could not take it anyway; empty if others have taken its room
    would_recur: bool  # the cause is the node itself and not other pods, and the plan has no other group to turn to


class Delivery(_Record):
    """How a node that has an open order serves the classes that it was bought for, which fingerprints name."""

    bound: set[str]  # those with a pod on it
    has_room_for: set[str]  # those with pods that wait and would fit on it
    is_for_slots: bool
    shortfalls: list[Shortfall]


class BoughtFor(_Record):
    """What the order for a new node asks for."""

    pattern: dict[str, int]  # pods and slots, by the fingerprint of their class
    offering: OfferingKey  # what they need the machine to be
    # Other offerings of its group that hold the same pods, best first, for when that one is out of stock.
    fallbacks: tuple[OfferingKey, ...] = ()


class ActuatorNotes(_Record):
    """What carrying a plan out takes, beyond its public form."""

    bought_for: dict[str, BoughtFor] = {}  # by the name of the new node
    unneeded: set[str] = set()  # the kept nodes whose cool-down should be running
    fingerprints: dict[str, str] = {}  # of each waiting pod's class, by pod key
    deliveries: dict[str, Delivery] = {}  # by node name
    outgoing: set[str] = set()  # the nodes that a rollout is about to replace, and those at risk
    next_to_leave: set[str] = set()  # the nodes that consolidation would remove first
    successions: list[InstanceOf[Succession]] = []  # those that this plan begins
    complaints: dict[str, str] = {}  # by successor: why it is not healthy yet
    team_statuses: dict[str, InstanceOf[ReservationStatus]] = {}  # by the CapacityGroup's key
    gangs: dict[str, GangNote] = {}  # by stored name
    surge: bool = False  # stored as Order.surge
    # If the cluster, providers and config stay as they are, planning again before this time decides the same.
    valid_until: float = float("inf")


class Plan(_Record):
    api_version: Literal["poolctl.io/v1"] = "poolctl.io/v1"
    kind: Literal["Plan"] = "Plan"
    node_groups: list[GroupChange]
    new_nodes: list[NewNode]
    remove_nodes: list[Removal]
    placements: list[Placement]
    unplaced: list[Unplaced]
    kept_nodes: list[KeptNode]
    cost: Cost
    pools: list[PoolSummary] = []
    capacity_groups: list[Reservation] = []
    displaced: list[str] = []  # trough pods that the plan expects to be preempted or to lose their node
    warnings: list[str] = []
    rollouts: list[Rollout] = []
    gangs: list[GangReport] = []
    notes: ActuatorNotes = Field(default_factory=ActuatorNotes, exclude=True)
