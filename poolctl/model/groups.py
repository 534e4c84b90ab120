"""What providers report about node groups, and what the controller remembers between cycles.

These are stored in snapshots, so they hold only JSON types and their field names are a format.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from poolctl.model.catalogue import Catalogue, Shortage
from poolctl.model.devices import DeviceSet
from poolctl.model.gangs import GangAttempt
from poolctl.model.notices import Notice
from poolctl.model.offerings import OfferingKey
from poolctl.model.taints import Taint
from poolctl.model.times import Instant

MAX_COUNT = 1_000_000
# A plan holds each node and slot that is asked for. Kubernetes supports 5,000 nodes and 150,000 pods.
MAX_PLANNED_NODES = 15_000
MAX_SLOTS = 150_000
_Size = Annotated[int, Meta(ge=0, le=MAX_COUNT)]


class _Stored(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Machine(_Stored, frozen=True):
    provider_id: str
    state: Literal["creating", "running", "deleting"] = "running"
    created: Instant | None = None  # the provider's time, or else when the controller first saw it
    # What it is, where its group chooses.
    machine_type: str = ""
    zone: str = ""
    capacity_type: str = ""
    drift: str = ""  # how it differs from what its group would launch now, as a clause that begins with "it"


class MachineTemplate(_Stored, frozen=True):
    """What a provider knows of a group's next node."""

    allocatable: dict[str, int] = {}  # in the units of Resources
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    volume_limits: dict[str, int] = {}
    zones: tuple[str, ...] = ()  # those that the cloud picks from, if there are several
    devices: tuple[DeviceSet, ...] = ()


class GroupStatus(_Stored, frozen=True):
    name: str
    target_size: _Size = 0  # machines ordered; those being deleted are not counted
    machines: tuple[Machine, ...] | None = None  # None when the provider does not list them
    min_size: _Size | None = None  # the provider's own bounds, which narrow the config's
    max_size: int | None = None
    template: MachineTemplate | None = None
    error: str = ""  # it could not be read, or is refused: the rest is unknown and the group is left alone
    out_of_stock: str = ""  # why the provider cannot fill the current order
    rolling: str = ""  # who else is replacing its machines
    warnings: tuple[str, ...] = ()
    launch_by: tuple[Literal["machineType", "zone", "capacityType"], ...] = ()  # what Provider.launch can name
    no_removal: str = ""  # why its provider can end no machine by name
    catalogue: Catalogue | None = None  # for a group that chooses
    shortages: tuple[Shortage, ...] = ()  # unlike `out_of_stock`, these leave the rest of the group in use
    revision: str = ""  # changes whenever its image or launch template does; see Machine.drift


class Order(_Stored, frozen=True):
    """One machine that was bought, with the packing that it was bought for."""

    group: str
    at: Instant
    pattern: dict[str, int] = {}  # pod count by pod class fingerprint
    node: str = ""  # the Node that it became, once one has registered
    surge: bool = False  # it is one of many that were bought at once, for pods of several sizes
    # What its pods need it to be, where the group has several.
    machine_type: str = ""
    zone: str = ""
    capacity_type: str = ""
    named: bool = False  # the provider was told so; otherwise the cloud picks

    @property
    def offering(self) -> OfferingKey:
        return OfferingKey(self.machine_type, self.zone, self.capacity_type)


class Backoff(_Stored, frozen=True):
    name: str  # a node group, an offering's stored name or a pod class fingerprint
    until: Instant
    message: str = ""


class Pause(_Stored, frozen=True):
    scope: Literal["all", "pool", "group", "zone"] = "all"
    name: str = ""
    only_removals: bool = False
    assumed: bool = False  # the stored pauses cannot be read, so this one stands in for them

    def __str__(self) -> str:
        where = "everywhere" if self.scope == "all" else f"in {self.scope} {self.name}"
        doubt = " (or may have: the ConfigMap poolctl-pauses is damaged)" if self.assumed else ""
        return f"{'removals' if self.only_removals else 'all changes'} {where}{doubt}"


class Succession(_Stored, frozen=True):
    """The machines that were ordered in place of a drifted, expired or unhealthy node. It lasts until that has gone."""

    node: str
    at: Instant  # that of their orders
    revisions: dict[str, str]  # of the templates of their groups, at that time
    count: int
    drifted: bool = False  # so they put a new template to the test
    successors: tuple[str, ...] = ()  # those that have registered
    reason: str = ""  # the cause for which they were ordered


class Verdict(_Stored, frozen=True):
    """How the successors of drifted nodes fared under one revision of a group's template."""

    group: str
    revision: str
    failure: str = ""  # empty if they were healthy


class RecentEvictions(_Stored, frozen=True):
    """What one workload has been through within the last hour."""

    workload: str
    per_replica: float
    last: Instant
    until: Instant  # when the count starts afresh


class ControllerState(_Stored, frozen=True):
    """The part of the controller's stored state that a plan depends on."""

    orders: tuple[Order, ...] = ()
    group_backoffs: tuple[Backoff, ...] = ()
    class_backoffs: tuple[Backoff, ...] = ()  # pods that kept waiting after nodes were bought for them
    pauses: tuple[Pause, ...] = ()
    replacing: tuple[str, ...] = ()  # nodes whose successors were ordered; each drains once those are Ready
    drain_backoffs: tuple[Backoff, ...] = ()  # nodes whose last drain was undone
    eviction_backoffs: tuple[Backoff, ...] = ()  # workloads, or all of a pool's, after an eviction that went wrong
    eviction_limits: tuple[Backoff, ...] = ()  # workloads that have been evicted as often as they may be
    offering_backoffs: tuple[Backoff, ...] = ()  # zones or machine types that the cloud would not launch
    claimed: tuple[Backoff, ...] = ()  # pod classes that another instance of poolctl is buying for
    notices: dict[str, Notice] = {}  # by provider id
    avoided_markets: tuple[Backoff, ...] = ()  # groups or offerings whose machines keep being interrupted
    successions: tuple[Succession, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    unfit: dict[str, str] = {}  # successors that never became healthy, with what was wrong
    gangs: dict[str, GangAttempt] = {}  # by kind and name
    recent_evictions: tuple[RecentEvictions, ...] = ()
