"""The offerings of a group that chooses, as columns, so that thousands can be compared without a template for each.

An offering's template is put together from two parts. One is a node of no type in its zone and capacity type. The
other is its machine type, as live nodes show it or else as it is listed.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from poolctl.model import keys
from poolctl.model.frozen import FrozenMap, Labels
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.model.resources import Resources
from poolctl.planner.state.listing import Listing
from poolctl.planner.state.node_labels import with_old_keys
from poolctl.predicates.base import NodeView
from poolctl.snapshot.trial import Counts

Floats = NDArray[np.float64]


def numbered(values: Iterable[Hashable]) -> Counts:
    """Equal numbers for equal values, counting from 0."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(each, len(seen)) for each in values], np.int64)


def combined(first: Counts, *others: Counts) -> Counts:
    """Numbers from 0, which are equal where all these columns are."""
    for column in (*others, np.zeros_like(first))[: max(len(others), 1)]:
        first = np.unique(first * (int(column.max(initial=0)) + 1) + column, return_inverse=True)[1]
    return first


def firsts(numbers: Counts) -> list[int]:
    """Where each number first occurs."""
    return list(np.unique(numbers, return_index=True)[1].tolist())


class OfferingTable:
    """Columns have an entry for each of `keys`. In `parts`, a key names either a place or a type that is learnt."""

    def __init__(self, listing: Listing, parts: Mapping[OfferingKey, Node]) -> None:
        self.listing, self.keys = listing, listing.keys
        self._parts = parts
        self._templates: dict[OfferingKey, Node] = {}
        self._labels: dict[str, Counts] = {}
        self._views: dict[NodeView, Counts] = {}
        self._resources: dict[str, Counts] = {}
        self.types, self.zones, self.spot = listing.remembered(_key_columns, (), lambda: _key_columns(listing))
        self.places = self.zones * 2 + self.spot

    def template(self, key: OfferingKey) -> Node:
        if key not in self._templates:
            place, machine = self._place(key), self._type(key.machine_type)
            self._templates[key] = replace(
                machine if self._is_learnt(key.machine_type) else place,
                allocatable=self._allocatable(key.machine_type),
                labels=Labels(with_old_keys(place.labels | machine.labels)),
                volume_limits=FrozenMap(place.volume_limits | machine.volume_limits),
                devices=machine.devices,
            )
        return self._templates[key]

    def template_at(self, index: int) -> Node:
        return self.template(self.keys[index])

    @cached_property
    def first_of_type(self) -> list[int]:
        return firsts(self.types)

    @cached_property
    def setups(self) -> Counts:
        """Equal for offerings that differ only in their types' listed labels, resources and attach limits."""
        learnt = numbered(self._is_learnt(name) and name for name in self.listing.machine_types)
        return combined(learnt[self.types], self.places)

    def label(self, key: str) -> Counts:
        """Equal only for offerings with one value of the label."""
        if key not in self._labels:
            aliases = (key, key.removeprefix("beta."), *(keys.INSTANCE_TYPES if key in keys.INSTANCE_TYPES else ()))
            of_type = numbered(self._type(name).label(*aliases) for name in self.listing.machine_types)
            looks = combined(of_type[self.types], self.places)
            self._labels[key] = numbered(self.template_at(each).labels.get(key) for each in firsts(looks))[looks]
        return self._labels[key]

    def looks(self, view: NodeView) -> Counts:
        """Equal only for offerings that a rule with this view cannot tell apart."""
        if view not in self._views:
            if {"labels", "allocatable", "volume_limits"}.intersection(view.fields):
                self._views[view] = np.arange(len(self.keys))
            else:
                fields = NodeView(fields=view.fields)
                by_setup = numbered(fields.of(self.template_at(each)) for each in firsts(self.setups))
                self._views[view] = combined(by_setup[self.setups], *map(self.label, view.labels))
        return self._views[view]

    def resource(self, name: str) -> Counts:
        if name not in self._resources:
            self._resources[name] = np.array([each[name] for each in self.allocatables], np.int64)[self.types]
        return self._resources[name]

    @cached_property
    def allocatables(self) -> list[Resources]:
        """By type."""
        return [self._allocatable(name) for name in self.listing.machine_types]

    def _allocatable(self, name: str) -> Resources:
        own = self._type(name).allocatable
        return own if self._is_learnt(name) else Resources(self._parts[OfferingKey()].allocatable | own)

    def _is_learnt(self, name: str) -> bool:
        return bool(name) and OfferingKey(name) in self._parts

    def _type(self, name: str) -> Node:
        if self._is_learnt(name):
            return self._parts[OfferingKey(name)]
        if listed := self.listing.types.get(name):
            return Node(
                "", listed.allocatable, listed.labels, volume_limits=listed.volume_limits, devices=listed.devices
            )
        return Node("", labels=Labels(self.listing.labels(OfferingKey(name))))

    def _place(self, key: OfferingKey) -> Node:
        """A machine that was ordered before the config was edited may be in a place that is no longer listed."""
        place, anywhere = key._replace(machine_type=""), self._parts[OfferingKey()]
        return self._parts.get(place) or replace(anywhere, labels=Labels(anywhere.labels | self.listing.labels(place)))


def table_of(listing: Listing, parts: Mapping[OfferingKey, Node]) -> OfferingTable:
    return listing.remembered(OfferingTable, parts, lambda: OfferingTable(listing, parts))


def _key_columns(listing: Listing) -> tuple[Counts, Counts, NDArray[np.bool_]]:
    zones = {zone: number for number, zone in enumerate(listing.zones)}
    return (
        numbered(key.machine_type for key in listing.keys),
        np.array([zones[key.zone] for key in listing.keys], np.int64),
        np.array([key.capacity_type == "spot" for key in listing.keys], np.bool_),
    )
