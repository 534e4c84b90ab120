"""What a group that chooses may buy: the config's machine types and its provider's, narrowed by `choose`.

It depends on neither nodes nor prices, so it is worked out once and lasts from cycle to cycle.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import filter as matching
from functools import cached_property, lru_cache
from itertools import groupby, product
from typing import Any, Generic, TypeVar, cast, get_args

from msgspec.structs import replace

from poolctl.config.choose import Choose
from poolctl.config.schema import Config, MachineType, NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.catalogue import Catalogue, ListedType, offering_labels, type_labels
from poolctl.model.frozen import FrozenMap, Labels
from poolctl.model.groups import GroupStatus
from poolctl.model.offerings import OfferingKey
from poolctl.model.prices import CapacityType
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.planner.state.node_labels import is_arm

T = TypeVar("T")
_CAPACITY_TYPES: tuple[CapacityType, ...] = get_args(CapacityType)


@dataclass(frozen=True, eq=False)
class Same(Generic[T]):
    """A cache key that is compared by identity, for a value that is too large to hash in every cycle."""

    value: T

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self.value is other.value


class Listing:
    """`shared` are the labels of all the group's nodes. `seen` are the cluster's zones, for when nobody names any."""

    def __init__(
        self,
        choose: Choose,
        configured: Sequence[MachineType],
        catalogue: Catalogue,
        shared: Mapping[str, str],
        seen: Sequence[str],
    ) -> None:
        self._choose, self._catalogue, self._shared = choose, catalogue, shared
        self.types = _merged(configured, catalogue)  # with those that it may not buy, since it may still have some
        self._zone_labels = {each.name: each.labels for each in catalogue.zones}
        required = [each for each in choose.requirements if each.key in keys.ZONES and each.operator == "In"]
        offered = self._zone_labels or {zone for each in catalogue.machine_types for zone in each.zones}
        self._zones = sorted(choose.zones or offered or (required[0].values if required else seen) or [""])
        self._last: dict[object, tuple[object, Any]] = {}

    def remembered(self, name: object, inputs: object, make: Callable[[], T]) -> T:
        """What `make` gave last time, if the inputs are equal. A cluster that is not changing then costs little."""
        last = self._last.get(name)
        if last is None or last[0] != inputs:
            last = self._last[name] = inputs, make()
        return cast(T, last[1])

    @cached_property
    def keys(self) -> list[OfferingKey]:
        """Every offering, sorted."""
        return sorted(self._allowed())

    @cached_property
    def index(self) -> dict[OfferingKey, int]:
        return {key: number for number, key in enumerate(self.keys)}

    @cached_property
    def of_type(self) -> dict[str, list[int]]:
        return {
            name: [self.index[key] for key in same] for name, same in groupby(self.keys, lambda key: key.machine_type)
        }

    @cached_property
    def zones(self) -> list[str]:
        return sorted({key.zone for key in self.keys})

    @cached_property
    def machine_types(self) -> list[str]:
        return sorted({key.machine_type for key in self.keys})

    @cached_property
    def places(self) -> list[OfferingKey]:
        """Each zone with each capacity type."""
        return sorted({key._replace(machine_type="") for key in self.keys})

    def labels(self, key: OfferingKey) -> dict[str, str]:
        """What a node carries for being this offering."""
        known = self.types.get(key.machine_type)
        of_type = known.labels if known else type_labels(key.machine_type)
        return {**of_type, **offering_labels(key), **self._zone_labels.get(key.zone, {})}

    def _allowed(self) -> Iterator[OfferingKey]:
        choose = self._choose
        places = {
            (zone, capacity): self.labels(OfferingKey("", zone, capacity))
            for zone, capacity in product(self._zones, choose.allowed_capacity_types)
        }
        for each in self._named():
            labels = {keys.OS: "linux", **self._shared, **each.labels}
            for (zone, capacity), place in places.items():
                on_offer = zone in each.zones or not (each.zones or self._catalogue.complete)
                if on_offer and capacity in each.capacity_types and choose.is_met_by(labels | place):
                    yield OfferingKey(each.name, zone, capacity)

    def _named(self) -> list[ListedType]:
        """An image for x86 does not run on arm, so arm takes a requirement, or a glob that matches nothing else."""
        sized = {name: each for name, each in self.types.items() if each.allocatable[CPU] and each.allocatable[MEMORY]}
        arm = {name for name, each in sized.items() if each.labels[keys.ARCH] == "arm64"}
        fixed, named = self._shared.get(keys.ARCH), set[str]()
        for glob in self._choose.machine_types:
            names = set(matching(sized, glob))
            named |= names if fixed or self._choose.mentions(keys.ARCH) or names <= arm else names - arm
        return [sized[name] for name in named if fixed in (None, sized[name].labels[keys.ARCH])]


def listing_of(
    config: Config, pool: Pool, group: NodeGroup, status: GroupStatus | None, seen: Sequence[str] = ()
) -> Listing:
    assert group.choose
    catalogue = (status and status.catalogue) or _NO_CATALOGUE
    told = status.template.labels if status and status.template else {}
    shared = Labels({**told, **pool.labels, **group.labels, **group.node_selector})
    seen = () if group.choose.zones or catalogue.zones else tuple(seen)
    return _listing(Same(group.choose), Same(config.machine_types), catalogue, shared, seen)


_NO_CATALOGUE = Catalogue()


@lru_cache(maxsize=128)
def _listing(
    choose: Same[Choose],
    configured: Same[tuple[MachineType, ...]],
    catalogue: Catalogue,
    shared: Labels,
    seen: tuple[str, ...],
) -> Listing:
    return Listing(choose.value, configured.value, catalogue, shared, seen)


def _merged(configured: Sequence[MachineType], catalogue: Catalogue) -> dict[str, ListedType]:
    """The config wins, since it is how an operator corrects a provider's estimate."""
    types = {each.name: each for each in catalogue.machine_types}
    for each in configured:
        if listed := types.get(
            each.name, None if catalogue.complete else ListedType(each.name, capacity_types=_CAPACITY_TYPES)
        ):
            types[each.name] = replace(
                listed,
                allocatable=Resources(listed.allocatable | each.allocatable),
                labels=Labels(listed.labels | each.labels),
                volume_limits=FrozenMap(listed.volume_limits | each.volume_limits),
                devices=each.device_sets or listed.devices,
            )
    return {name: _labelled(each) for name, each in types.items()}


def _labelled(listed: ListedType) -> ListedType:
    # A kubelet holds back less than one core.
    cores = math.ceil(listed.allocatable[CPU] / 1000)
    guessed = type_labels(listed.name, "arm64" if is_arm(listed.name) else "amd64", cores)
    return replace(listed, labels=Labels(guessed | listed.labels))
