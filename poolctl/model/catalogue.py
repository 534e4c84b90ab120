"""The machine types that a provider can launch for a group that chooses, and what it cannot launch just now.

Snapshots store these, so their field names are a format. A provider hands out the same `Catalogue` object until
something in it changes. Comparing two cycles' statuses then stops at its identity, and its hash is worked out once.
"""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from poolctl.model import keys
from poolctl.model.devices import DeviceSet
from poolctl.model.frozen import NO_LABELS, FrozenMap, Labels
from poolctl.model.node import NO_VOLUME_LIMITS
from poolctl.model.offerings import OfferingKey
from poolctl.model.prices import CapacityType, region_of_zone
from poolctl.model.resources import NO_RESOURCES, Resources

# Category and generation: m and 6 in m6i.large, u and 1 in u-6tb1.metal.
_EC2_NAME = re.compile(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)[-a-z0-9]*\.[-a-z0-9]+")


class _Stored(Struct, frozen=True, rename="camel", omit_defaults=True, cache_hash=True):
    pass


class ListedType(_Stored, frozen=True):
    name: str
    allocatable: Resources = NO_RESOURCES  # an estimate, which live nodes correct
    labels: Labels = NO_LABELS  # see `type_labels`
    zones: tuple[str, ...] = ()  # where the group can have it
    capacity_types: tuple[CapacityType, ...] = ("on-demand",)
    volume_limits: FrozenMap[int] = NO_VOLUME_LIMITS
    devices: tuple[DeviceSet, ...] = ()


class ListedZone(_Stored, frozen=True):
    name: str
    labels: Labels = NO_LABELS  # beyond those of `offering_labels`


class Catalogue(_Stored, frozen=True):
    machine_types: tuple[ListedType, ...] = ()
    zones: tuple[ListedZone, ...] = ()
    complete: bool = False  # the provider launches no other type, so the config's `machineTypes` can only correct these


class Shortage(_Stored, frozen=True):
    """Offerings that a provider does not expect to launch now. A part that is empty stands for any."""

    message: str
    cause: Literal["stock", "quota", "subnet", "setup"] = "stock"
    machine_type: str = ""
    zone: str = ""
    capacity_type: str = ""
    families: tuple[str, ...] = ()  # a quota is shared by these, as `family_of` names them
    sizes: tuple[str, ...] = ()  # what is left of it may be enough for other sizes

    def covers(self, offering: OfferingKey) -> bool:
        return (
            self.machine_type in ("", offering.machine_type)
            and self.zone in ("", offering.zone)
            and self.capacity_type in ("", offering.capacity_type)
            and (not self.families or family_of(offering.machine_type) in self.families)
            and (not self.sizes or size_of(offering.machine_type) in self.sizes)
        )


def family_of(machine_type: str) -> str:
    return machine_type.partition(".")[0]


def size_of(machine_type: str) -> str:
    return machine_type.partition(".")[2]


def type_labels(
    name: str, arch: str = "", cores: int = 0, memory_mib: int = 0, details: Mapping[str, str | int] = NO_LABELS
) -> Labels:
    """The well-known labels of a machine type, and Karpenter's. What is not known gets no label.

    `cores` and `memory_mib` are the machine's own, not what is allocatable. `details` has the rest of Karpenter's
    `instance-` labels by their endings, such as `gpu-count`.
    """
    facts: dict[str, str | int] = {"cpu": cores, "memory": memory_mib, **details}
    if name.count(".") == 1:
        facts["family"], facts["size"] = name.split(".")
    if match := _EC2_NAME.fullmatch(name):
        facts["category"], facts["generation"] = match.groups()
    labels = {keys.INSTANCE_TYPE: name, keys.ARCH: arch}
    labels |= {keys.INSTANCE_PREFIX + ending: str(value or "") for ending, value in facts.items()}
    return Labels(sorted((key, value) for key, value in labels.items() if value))


def offering_labels(offering: OfferingKey) -> dict[str, str]:
    """What a node carries because of where and how it was bought."""
    labels = {
        keys.ZONE: offering.zone,
        keys.REGION: region_of_zone(offering.zone),
        keys.CAPACITY_TYPE: offering.capacity_type,
    }
    return {key: value for key, value in labels.items() if value}
