"""A group that chooses: poolctl names the machine type, zone and capacity type of each of its machines.

Its offerings are too many to make an object of each. They are columns here, and one becomes a `Choice` only when it
is asked for. `scale_up/shortlist.py` finds the few that are worth asking for.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from poolctl.config.choose import Choose
from poolctl.model.groups import ControllerState
from poolctl.model.node import Node
from poolctl.model.offerings import Offering, OfferingKey
from poolctl.model.prices import capacity_type_of
from poolctl.model.reasons import Obstacle
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.listing import Listing, listing_of
from poolctl.planner.state.live_nodes import operating_system
from poolctl.planner.state.offering_table import Floats, OfferingTable, table_of
from poolctl.planner.state.prepaid import Commitment
from poolctl.planner.state.price_columns import PriceColumns, price_columns
from poolctl.snapshot.trial import Mask

_TYPES_NAMED = 3


@dataclass(eq=False)
class ChoosingGroup(Group):
    memory: ControllerState = field(default_factory=ControllerState)
    cluster_zones: Sequence[str] = ()

    @property
    def choose(self) -> Choose:
        assert self.spec.choose
        return self.spec.choose

    @cached_property
    def listing(self) -> Listing:
        return listing_of(self.config, self.pool, self.spec, self.status, self.cluster_zones)

    @cached_property
    def table(self) -> OfferingTable:
        told = self.status.template if self.status else None
        parts = self.templates.parts(self.pool, self.spec, self.healthy, self.expected, told, self.listing)
        return table_of(self.listing, parts)

    @cached_property
    def price_columns(self) -> PriceColumns:
        return price_columns(self.listing, self.prices, self.spec, operating_system(self.template.labels))

    @cached_property
    def available(self) -> Mask:
        listing, mask = self.listing, np.ones(len(self.listing.keys), np.bool_)
        for number, zone in enumerate(listing.zones):
            if self._zone_closed(zone):
                mask &= self.table.zones != number
        for name in self.unavailable:
            group, *parts = name.split("/")
            if group == self.name and parts:
                mask &= ~self.matching(OfferingKey(*parts[:3]))
        for each in self.status.shortages if self.status else ():
            for index in np.flatnonzero(self.matching(OfferingKey(each.machine_type, each.zone, each.capacity_type))):
                mask[index] &= not each.covers(listing.keys[index])
        return mask

    def matching(self, key: OfferingKey) -> Mask:
        """The offerings that a key names."""
        table, listing = self.table, self.listing
        mask = np.ones(len(listing.keys), np.bool_)
        for value, known, column in (
            (key.machine_type, listing.machine_types, table.types),
            (key.zone, listing.zones, table.zones),
            (key.capacity_type, ["on-demand", "spot"], table.spot),
        ):
            if value:
                mask &= column == (known.index(value) if value in known else -1)
        return mask

    def _zone_closed(self, zone: str) -> str:
        paused = (
            each for each in self.memory.pauses if (each.scope, each.name) == ("zone", zone) and not each.only_removals
        )
        return self.unavailable.get(zone) or next((f"an operator paused {each}" for each in paused), "")

    def _why_unavailable(self, key: OfferingKey) -> str:
        if key not in self.listing.index:
            return "the group's `choose` does not allow it"
        if self.available[self.listing.index[key]]:
            return ""
        stored = ((name.split("/"), cause) for name, cause in self.unavailable.items())
        causes = [cause for (group, *parts), cause in stored if group == self.name and parts and _names(parts, key)]
        causes += (each.message for each in (self.status.shortages if self.status else ()) if each.covers(key))
        return self._zone_closed(key.zone) or causes[0]

    def choice(self, key: OfferingKey) -> Choice:
        """Nothing is left to the cloud: a key with no machine type stands for the cheapest that it names."""
        if key not in self._choices:
            if not key.machine_type and len(named := np.flatnonzero(self.matching(key))):
                prices = self.price_columns
                best = np.lexsort((prices.per_hour[named], prices.doubtful[named], ~self.available[named]))[0]
                self._choices[key] = self.choice_at(int(named[best]))
            else:
                self._choices[key] = Choice(self, key, [self._offering_of(key)])
        return self._choices[key]

    def choice_at(self, index: int) -> Choice:
        return self.choice(self.listing.keys[index])

    def _offering_of(self, key: OfferingKey) -> Offering:
        template = self.table.template(key)
        return Offering(*key, self.price_of(template), template, self._why_unavailable(key))

    def weights_in(self, commitment: Commitment) -> Floats:
        """What each offering would take of it; infinite where it is not for that offering."""
        inputs = self.table, self.price_columns
        return self.listing.remembered(repr(commitment.spec), inputs, lambda: self._weights_in(commitment))

    def _weights_in(self, commitment: Commitment) -> Floats:
        spec, weights = commitment.spec, np.full(len(self.listing.keys), np.inf)
        for name in self.listing.machine_types:
            if spec.covers(self.name, name, spec.zone or ""):
                for index in self.listing.of_type[name]:
                    price = self.price_columns.per_hour.item(index)
                    weights[index] = commitment.weight(self.table.template_at(index), self.spec, price)
        return weights

    def key_of(self, node: Node) -> OfferingKey:
        return OfferingKey(node.machine_type, node.zone, capacity_type_of(node))

    @cached_property
    def template(self) -> Node:
        """What all its nodes share."""
        return self.table.template(OfferingKey())

    def template_for(self, node: Node) -> Node:
        return self.table.template(self.key_of(node))

    @property
    def variants(self) -> tuple[Node, ...]:
        return tuple(map(self.table.template, self.listing.keys))

    @cached_property
    def offerings(self) -> list[Offering]:
        return list(map(self._offering_of, self.listing.keys))

    @cached_property
    def all_zones(self) -> set[str]:
        return set(self.listing.zones)

    @cached_property
    def zones(self) -> list[str]:
        return [zone for zone in self.listing.zones if zone]

    @cached_property
    def machine_types(self) -> list[str]:
        return []

    @property
    def names_zones(self) -> bool:
        return True

    def machines_by_zone(self, counts: Mapping[str, int]) -> dict[str, int]:
        return {}

    def _unregistered(self) -> list[Choice]:
        """Newest first. The provider knows best, since a launch may have fallen back on another offering."""
        count = self.current - len(self.nodes)
        if count <= 0:
            return []
        registered = {node.provider_id for node in self.nodes}
        machines = (self.status and self.status.machines) or ()
        coming = [each for each in machines if each.state != "deleting" and each.provider_id not in registered]
        coming.sort(key=lambda each: (-(each.created or np.inf), each.provider_id))
        known = [OfferingKey(each.machine_type, each.zone, each.capacity_type) for each in coming if each.machine_type]
        orders = sorted(self.memory.orders, key=lambda each: -each.at)
        unlisted = Counter(each.offering for each in orders if each.group == self.name and not each.node)
        known += (unlisted - Counter(known)).elements()
        return [*map(self.choice, known[:count]), *(self.any_offering for _ in range(count - len(known)))]

    @property
    def machine_types_shown(self) -> str:
        names = self.listing.machine_types
        return ", ".join(names) if len(names) <= _TYPES_NAMED else f"any of {len(names):,} types"

    @property
    def zones_shown(self) -> str:
        return ", ".join(self.zones)

    @property
    def capacity_types_shown(self) -> str:
        return ", ".join(sorted({each.capacity_type for each in self.listing.places}))

    @property
    def price(self) -> float | None:
        """Each of its machines has its own."""
        return None

    def _pause_zones(self) -> set[str]:
        """None, since a group that chooses can buy in the zones that are not paused."""
        return set()

    def _lacks_machines(self) -> Obstacle | None:
        if not self.listing.keys:
            told = next((each.message for each in (self.status.shortages if self.status else ())), "")
            cause = told or "no machine type of a known size meets its `choose`"
            return Obstacle("UnknownMachine", f"{self.name} has nothing to choose from: {cause}")
        if not self.available.any():
            cause = self.any_offering.unavailable
            return Obstacle("OfferingUnavailable", f"no offering of {self.name} can be had: {cause}")
        return None


def _names(parts: Sequence[str], key: OfferingKey) -> bool:
    return all(part in ("", value) for part, value in zip(parts, key, strict=False))
