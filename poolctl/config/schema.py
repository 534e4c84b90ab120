"""The config file. Attributes are its keys in snake case; durations are seconds and shares are fractions."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from poolctl.config.choose import Choose
from poolctl.config.cron import Window
from poolctl.config.devices import Devices, device_sets, within_limit
from poolctl.config.discovery import DiscoveryEntry
from poolctl.config.prepaid import Prepaid
from poolctl.config.providers import ProviderEntry, SimulatedProvider, writes_user_data
from poolctl.config.reservations import ReservationSpec, TeamReservations
from poolctl.config.values import (
    Amounts,
    Count,
    CountMap,
    Drains,
    Duration,
    Integer,
    LabelKey,
    LabelMap,
    Name,
    OneOrMore,
    PositiveDuration,
    Price,
    Section,
    Shape,
    Share,
    Step,
    TaintEntry,
    Text,
    TolerationEntry,
)
from poolctl.model import keys
from poolctl.model.devices import DeviceSet
from poolctl.model.frozen import FrozenMap, Labels
from poolctl.model.reservations import TEAM_RESERVATIONS
from poolctl.model.resources import Resources

API_VERSION = "poolctl.io/v1"
KIND = "AutoscalerConfig"

ScaleDown = Literal["never", "empty", "underused", "replace"]
MAX_EVICTION_PRICE = 100
EvictionPrice = Annotated[Price, Field(le=MAX_EVICTION_PRICE)]  # in what an average pod of the pool costs an hour


class Trough(Section):
    """A pod is a trough pod if it has one of these priority classes, or a priority below this one."""

    priority_classes: tuple[Text, ...] = ("best-effort-evictable",)
    below_priority: Integer = -10


class EnabledPredicate(Section):
    name: Text
    args: dict[str, Any] = Field(default_factory=dict)


def _name_alone(entry: object) -> object:
    return {"name": entry} if isinstance(entry, str) else entry


class Predicates(Section):
    enable: tuple[Annotated[EnabledPredicate, BeforeValidator(_name_alone)], ...] = ()
    disable: tuple[Text, ...] = ()


class Scheduler(Section):
    """How kube-scheduler is configured, which the API does not tell."""

    scoring_strategy: Literal["LeastAllocated", "MostAllocated"] = "LeastAllocated"
    default_spread: bool = True


class Limits(Section):
    nodes: Count | None = None
    cost_per_hour: Price | None = None
    resources: Amounts = Field(default_factory=Resources)


def _below_all(share: float) -> float:
    if share >= 1:
        raise ValueError("must be below 100%")
    return share


class DrainsByCause(Section):
    """How many nodes may be leaving at once for each voluntary cause. Each key is inherited by itself."""

    drifted: Drains | None = None
    expired: Drains | None = None
    empty: Drains | None = None
    underused: Drains | None = None
    replaced: Drains | None = None


def _queue(text: str) -> str:
    if not re.fullmatch(r"(https?://[^\s/]+/\S+/)?[\w-]{1,80}(\.fifo)?", text, re.ASCII):
        raise ValueError("must be the name or the URL of an SQS queue" + ", not its ARN" * text.startswith("arn:"))
    return text


class Settings(Section):
    interval: PositiveDuration = 10.0
    young_pod_threshold: Duration = 10.0
    provision_timeout: PositiveDuration = 900.0
    unready_after: PositiveDuration = 1200.0
    trough: Trough = Field(default_factory=Trough)
    predicates: Predicates = Field(default_factory=Predicates)
    scheduler: Scheduler = Field(default_factory=Scheduler)
    limits: Limits = Field(default_factory=Limits)
    price_discount: Annotated[Share, AfterValidator(_below_all)] = 0.0  # off on-demand prices from outside the config
    interruption_queue: Annotated[Text, AfterValidator(_queue)] | None = None
    successor_first: bool = False
    # Pools and schedules may override the rest: read them through policy.pool_policy.
    scale_down: ScaleDown = "replace"
    scale_down_after: Duration = 600.0
    max_concurrent_drains: Drains | None = None
    drain_timeout: PositiveDuration = 900.0
    minimum_saving: Share = 0.15
    eviction_price: EvictionPrice = 1.0
    evictable_local_volumes: tuple[Text, ...] = ()
    evict_system_pods: bool = False
    max_node_age: PositiveDuration | None = None
    replace_drifted: bool = False
    drains_by_cause: DrainsByCause | None = None

    @property
    def opt_ins(self) -> list[str]:
        """The predicates and settings that may need more kinds of object to be read."""
        return [each.name for each in self.predicates.enable] + ["successorFirst"] * self.successor_first


class MachineType(Section):
    name: Name
    allocatable: Amounts = Field(default_factory=Resources)  # what is left out is learnt from nodes or the provider
    price_per_hour: Price | None = None
    labels: LabelMap = Field(default_factory=Labels)
    volume_limits: CountMap = Field(default_factory=FrozenMap[int])
    devices: Annotated[tuple[Devices, ...], AfterValidator(within_limit)] = ()

    @property
    def device_sets(self) -> tuple[DeviceSet, ...]:
        return device_sets(self.devices) if self.devices else ()


class Headroom(Section):
    resources: Shape
    min: Count = 0
    max: Count = Field(default_factory=lambda given: given.get("min", 0))
    node_selector: LabelMap = Field(default_factory=Labels)
    tolerations: tuple[TolerationEntry, ...] = ()


class Overrides(Section):
    """What both a pool and a schedule may set. None leaves the value to the level above."""

    min_size: Count | None = None
    max_size: Count | None = None
    headroom: Headroom | None = None
    zone_balance: bool | None = None
    auto_scaling_enabled: bool | None = None
    minimum_scale_up_step: Step | None = None
    scale_down: ScaleDown | None = None
    scale_down_after: Duration | None = None
    max_concurrent_drains: Drains | None = None
    drain_timeout: PositiveDuration | None = None
    minimum_saving: Share | None = None
    eviction_price: EvictionPrice | None = None
    evictable_local_volumes: tuple[Text, ...] | None = None
    evict_system_pods: bool | None = None
    max_node_age: PositiveDuration | None = None
    replace_drifted: bool | None = None
    drains_by_cause: DrainsByCause | None = None


class Schedule(Window, Overrides):
    """What a pool overrides while a window is open."""


class NodeGroup(Section):
    name: Name
    machine_types: OneOrMore[Name] = Field(default=(), alias="machineType")  # empty: learnt from nodes or the provider
    zones: OneOrMore[Name] = Field(default=(), alias="zone")
    capacity_type: Literal["on-demand", "spot"] = "on-demand"
    choose: Choose | None = None  # in place of those three
    priority: Integer = 0
    min_size: Count = 0
    max_size: Count | None = None
    price_per_hour: Price | None = None
    node_selector: LabelMap = Field(default_factory=lambda given: Labels({keys.NODE_GROUP: given.get("name", "")}))
    labels: LabelMap = Field(default_factory=Labels)
    taints: tuple[TaintEntry, ...] = ()
    provider: ProviderEntry | None = None  # without one, the group can be planned but not resized
    # poolctl writes the user data of an ec2 group's machines, so their hold needs no set-up.
    steered: bool = Field(default_factory=lambda given: writes_user_data(given.get("provider")))

    @property
    def simulated_image(self) -> str:
        return (isinstance(self.provider, SimulatedProvider) and self.provider.image) or ""


class Pool(Overrides):
    name: Name
    min_size: Count = 0
    zone_balance: bool = False
    auto_scaling_enabled: bool = True
    minimum_scale_up_step: Step = 1
    labels: LabelMap = Field(default_factory=Labels)
    taints: tuple[TaintEntry, ...] = ()
    startup_taints: tuple[LabelKey, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    team_reservations: TeamReservations | None = None
    node_groups: tuple[NodeGroup, ...] = ()


class CapacityGroup(ReservationSpec):
    name: Text
    buffer: bool = False
    namespaces: tuple[Name, ...] = ()  # who may draw on it; empty means anyone

    def admits(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces


class Config(Section):
    api_version: Literal["poolctl.io/v1"]
    kind: Literal["AutoscalerConfig"]
    settings: Settings = Field(default_factory=Settings)
    machine_types: tuple[MachineType, ...] = ()
    pools: tuple[Pool, ...] = ()
    capacity_groups: tuple[CapacityGroup, ...] = ()
    prepaid: tuple[Prepaid, ...] = ()
    discovery: tuple[DiscoveryEntry, ...] = ()  # config/resolving.py adds the groups that these find to `pools`

    _discovery_warnings: tuple[str, ...] = PrivateAttr(())

    @property
    def discovery_warnings(self) -> tuple[str, ...]:
        return self._discovery_warnings

    def resolved(self, update: dict[str, Any], warnings: tuple[str, ...]) -> "Config":
        """A copy with the discovered groups in it, and with what went wrong in finding them."""
        config = self.model_copy(update=update)
        config._discovery_warnings = warnings
        return config

    @property
    def node_groups(self) -> list[tuple[Pool, NodeGroup]]:
        return [(pool, group) for pool in self.pools for group in pool.node_groups]

    @property
    def opt_ins(self) -> list[str]:
        """All that decides which kinds of object must be read."""
        return self.settings.opt_ins + [TEAM_RESERVATIONS] * any(pool.team_reservations for pool in self.pools)

    def machine_type(self, name: str) -> MachineType:
        return next(each for each in self.machine_types if each.name == name)

    def to_mapping(self) -> dict[str, Any]:
        """The keys that were set, as a file would have them. `parse_config` reads this back."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)
