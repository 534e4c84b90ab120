"""Node groups as one cycle finds them: their size, their next node, and what stops them changing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from poolctl.config.policy import PoolPolicy
from poolctl.config.providers import SimulatedProvider
from poolctl.config.schema import Config, NodeGroup, Pool
from poolctl.model.groups import ControllerState, GroupStatus, Pause
from poolctl.model.node import Node
from poolctl.model.offerings import ANY_OFFERING, Offering, OfferingKey
from poolctl.model.reasons import Obstacle
from poolctl.model.resource_names import is_extended
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.model.times import format_time
from poolctl.planner.state.prepaid import Commitment, cover
from poolctl.planner.state.pricing import PriceBook
from poolctl.planner.state.templates import Templates, either_of
from poolctl.snapshot.node_states import Expected
from poolctl.snapshot.outages import Outage

# A prepaid machine ranks at this share of its price: below any other, yet the amount is not spent on idle room.
PREPAID_RANK = 0.01


@lru_cache(maxsize=16384)
def rough_price(resources: Resources) -> float:
    """About what clouds charge an hour. It ranks pods, and is never shown."""
    devices = sum(min(amount, 16) for name, amount in resources.items() if is_extended(name) and "gpu" in name)
    return resources[CPU] * 3e-5 + resources[MEMORY] / 2**30 * 4e-3 + devices * 0.5 + 1e-4


def total_price(prices: Iterable[float | None]) -> float | None:
    """None if any of them is unknown."""
    known = list(prices)
    return None if None in known else round(sum(price or 0.0 for price in known), 6)


def covering_pause(pauses: Iterable[Pause], pool: Pool, group: NodeGroup, zones: Iterable[str]) -> Pause | None:
    names = {"all": ("",), "pool": (pool.name,), "group": (group.name,), "zone": tuple(zones)}
    return next((pause for pause in pauses if pause.name in names[pause.scope]), None)


@dataclass(eq=False)
class Group:
    config: Config
    pool: Pool
    spec: NodeGroup
    policy: PoolPolicy
    expected: Expected
    status: GroupStatus | None
    templates: Templates
    prices: PriceBook
    fault: str  # why it must be left alone
    nodes: list[Node] = field(default_factory=list)  # those that count towards its size
    healthy: list[Node] = field(default_factory=list)
    unavailable: Mapping[str, str] = field(default_factory=dict)  # why, by an offering's stored name or by zone
    ordered: list["Choice"] = field(default_factory=list)  # its machines that have not registered
    _choices: dict[OfferingKey, "Choice"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def current(self) -> int:
        """The size already ordered."""
        provider = self.spec.provider
        if self.status and not self.status.error:
            return max(self.status.target_size, len(self.nodes))
        ordered = provider.target_size if isinstance(provider, SimulatedProvider) else None
        return max(ordered or 0, len(self.nodes))

    @cached_property
    def template(self) -> Node:
        told = self.status.template if self.status else None
        return self.templates.of(self.pool, self.spec, self.healthy, self.expected, told)

    def template_for(self, node: Node) -> Node:
        """What one of its registered nodes is expected to become."""
        return self.template

    @property
    def variants(self) -> tuple[Node, ...]:
        return self.template.alternatives or (self.template,)

    @cached_property
    def offerings(self) -> list[Offering]:
        return [self._offering(variant) for variant in self.variants]

    def _offering(self, variant: Node) -> Offering:
        name, zone = variant.machine_type, variant.zone
        keys = (OfferingKey(name, zone), OfferingKey(name), OfferingKey(zone=zone))
        causes = (self.unavailable.get(each) for each in (*(key.stored_name(self.name) for key in keys), zone))
        cause = next(filter(None, causes), "")
        return Offering(name, zone, self.spec.capacity_type, self.price_of(variant), variant, cause)

    @cached_property
    def all_zones(self) -> set[str]:
        """Where its next node could be. An empty name is a zone that is not known."""
        return {variant.zone for variant in self.variants}

    def take_orders(self) -> None:
        """Fill `ordered`, and charge those machines to what is prepaid. The oldest go first."""
        self.ordered = self._unregistered()
        for index in reversed(range(len(self.ordered))) if self.prices.commitments else ():
            choice = self.ordered[index]
            if commitment := cover(self.prices.commitments, choice.template, self.spec, choice.estimate):
                self.ordered[index] = choice.paid_by(commitment)

    def _unregistered(self) -> list["Choice"]:
        return [self.any_offering for _ in range(self.current - len(self.nodes))]

    @cached_property
    def zones(self) -> list[str]:
        """The zones that the cloud picks from; none if it has no choice."""
        return _if_several(variant.zone for variant in self.variants)

    @cached_property
    def machine_types(self) -> list[str]:
        """The machine types that the cloud picks from; none if it has no choice."""
        return _if_several(variant.machine_type for variant in self.variants)

    @property
    def names_zones(self) -> bool:
        """Its provider can launch a machine into a given zone."""
        return self.status is not None and "zone" in self.status.launch_by

    def machines_by_zone(self, counts: Mapping[str, int]) -> dict[str, int]:
        """For each zone that the cloud could pick now, its count."""
        zones = [zone for zone in self.zones if not self.choice(OfferingKey(zone=zone)).unavailable]
        return {zone: counts.get(zone, 0) for zone in zones}

    def choice(self, key: OfferingKey) -> "Choice":
        if key not in self._choices:
            self._choices[key] = Choice(self, key, [each for each in self.offerings if key.covers(each.template)])
        return self._choices[key]

    @cached_property
    def any_offering(self) -> "Choice":
        return self.choice(ANY_OFFERING)

    @cached_property
    def zone(self) -> str:
        """Empty when the cloud picks it."""
        return self.template.zone

    @property
    def machine_types_shown(self) -> str:
        return ", ".join(dict.fromkeys(variant.machine_type for variant in self.variants))

    @property
    def zones_shown(self) -> str:
        return ", ".join(dict.fromkeys(variant.zone for variant in self.variants))

    @property
    def capacity_types_shown(self) -> str:
        return self.spec.capacity_type

    @property
    def price(self) -> float | None:
        return self.any_offering.price

    @property
    def rank_price(self) -> float:
        return self.any_offering.rank_price

    def price_of(self, node: Node) -> float | None:
        """None where there is only an estimate."""
        return self.prices.of(node, self.spec).quoted

    def estimate_of(self, node: Node) -> float:
        """Its price, or else an estimate."""
        return self.prices.of(node, self.spec).per_hour

    @property
    def min_size(self) -> int:
        return max(self.spec.min_size, (self.status and self.status.min_size) or 0)

    def frozen(self) -> Obstacle | None:
        """What stops both growth and removal."""
        if self.fault:
            return Obstacle("GroupError", f"{self.name} is left alone: {self.fault}")
        if not self.policy.auto_scaling_enabled:
            return Obstacle("ScalingDisabled", f"pool {self.pool.name} has autoScalingEnabled: false")
        return None

    def cannot_grow(self, memory: ControllerState, outages: Mapping[str, Outage], now: float) -> Obstacle | None:
        zones = self.all_zones
        pauses = (pause for pause in memory.pauses if not pause.only_removals)
        if frozen := self.frozen():
            return frozen
        if pause := covering_pause(pauses, self.pool, self.spec, self._pause_zones()):
            return Obstacle("Paused", f"an operator paused {pause}")
        if self.status and self.status.out_of_stock:
            return Obstacle("OutOfStock", f"{self.name} is out of stock: {self.status.out_of_stock}")
        for each in memory.group_backoffs:
            if each.name == self.name and now < each.until:
                return Obstacle("GroupBackoff", f"{self.name} rests until {format_time(each.until)}: {each.message}")
        if zones and "" not in zones and zones <= outages.keys():
            return Obstacle("ZoneOutage", f"{self.name} is in an outage: {outages[min(zones)]}")
        return self._lacks_machines()

    def _pause_zones(self) -> set[str]:
        """A pause in any of these stops its growth, since the cloud might pick that zone."""
        return self.all_zones

    def _lacks_machines(self) -> Obstacle | None:
        if not self.template.allocatable[CPU]:
            message = f"nothing says what a node of {self.name} offers; give its machine type an allocatable"
            return Obstacle("UnknownMachine", message)
        return None

    def cannot_shrink(self, zone: str, memory: ControllerState, outages: Mapping[str, Outage]) -> Obstacle | None:
        if frozen := self.frozen():
            return frozen
        if self.policy.scale_down == "never":
            return Obstacle("ScaleDownOff", f"pool {self.pool.name} has scaleDown: never")
        if self.status and self.status.no_removal:
            return Obstacle("ScaleDownOff", self.status.no_removal)
        zones = (zone,) if zone else self.spec.zones
        if pause := covering_pause(memory.pauses, self.pool, self.spec, zones):
            return Obstacle("Paused", f"an operator paused {pause}")
        if self.status and self.status.rolling:
            return Obstacle("Rolling", f"{self.name} is being rolled: {self.status.rolling}")
        if outage := next((outages[each] for each in zones or ("",) if each in outages), None):
            return Obstacle("ZoneOutage", str(outage))
        return None


@dataclass(eq=False)
class Choice:
    """A new node as the plan asks for it: one of a group's offerings, or whichever of several the cloud picks."""

    group: Group
    key: OfferingKey
    offerings: list[Offering]
    prepaid: Commitment | None = None  # what pays for it
    _paid: dict[Commitment, "Choice"] = field(default_factory=dict)

    def paid_by(self, commitment: Commitment | None) -> "Choice":
        if commitment is None:
            return self
        if commitment not in self._paid:
            self._paid[commitment] = Choice(self.group, self.key, self.offerings, commitment)
        return self._paid[commitment]

    def weight_in(self, commitment: Commitment) -> float:
        """The most that it could take of it."""
        group, nodes = self.group, (each.template for each in self.offerings)
        return max(commitment.weight(node, group.spec, group.estimate_of(node)) for node in nodes)

    @cached_property
    def template(self) -> Node:
        if self.key == ANY_OFFERING:
            return self.group.template
        variants = [each.template for each in self.offerings]
        return variants[0] if len(variants) == 1 else either_of(variants)

    @cached_property
    def zone(self) -> str:
        """Empty when it is left to the cloud."""
        return self.template.zone

    @cached_property
    def sure(self) -> bool:
        """An order for it cannot turn out as another of the group's offerings."""
        launch_by = self.group.status.launch_by if self.group.status else ()
        return self.group.spec.choose is not None or self.key.can_be_named(launch_by)

    @cached_property
    def priority(self) -> int:
        """What is prepaid comes first, whichever group has it."""
        groups = [spec for _, spec in self.group.config.node_groups] if self.prepaid else [self.group.spec]
        return max(each.priority for each in groups)

    @property
    def capacity_type(self) -> str:
        return self.key.capacity_type or self.group.spec.capacity_type

    @property
    def unavailable(self) -> str:
        causes = [each.unavailable for each in self.offerings]
        return causes[0] if all(causes) else ""

    @cached_property
    def price(self) -> float | None:
        """The dearest that it could turn out to be."""
        prices = [0.0 if self.prepaid else each.price for each in self.offerings]
        return None if None in prices else max(price or 0.0 for price in prices)

    @cached_property
    def estimate(self) -> float:
        """The price of its dearest offering, with estimates for the prices that are unknown."""
        return 0.0 if self.prepaid else max(self.group.estimate_of(each.template) for each in self.offerings)

    @cached_property
    def rank_price(self) -> float:
        """Above zero, so that a machine that costs nothing is still not bought for nothing."""
        if self.prepaid:
            return max(self.group.choice(self.key).rank_price * PREPAID_RANK, 1e-6)
        # Estimates are linear in size. The small addition makes one large node cheaper than two of half its size.
        return self.estimate + 1e-4 if self.price is None else max(self.price, 1e-6)


def _if_several(values: Iterable[str]) -> list[str]:
    distinct = sorted(set(values) - {""})
    return distinct if len(distinct) > 1 else []
