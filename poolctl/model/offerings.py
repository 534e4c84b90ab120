"""What a node group can be sold as: one offering for each pair of its machine types and zones."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from msgspec import Struct

from poolctl.model.node import Node
from poolctl.model.prices import capacity_type_of


class OfferingKey(NamedTuple):
    """Names some of a group's offerings. A part that is empty is left to the cloud."""

    machine_type: str = ""
    zone: str = ""
    capacity_type: str = ""  # only in a group that chooses

    def covers(self, node: Node) -> bool:
        return (
            self.machine_type in ("", node.machine_type)
            and self.zone in ("", node.zone)
            and (not self.capacity_type or self.capacity_type == capacity_type_of(node))
        )

    def can_be_named(self, launch_by: Container[str]) -> bool:
        """See GroupStatus.launch_by."""
        parts = zip(("machineType", "zone", "capacityType"), self, strict=True)
        return all(part in launch_by for part, value in parts if value)

    def stored_name(self, group: str) -> str:
        """The name under which the ledger stores this offering. None of its parts can hold a slash."""
        return f"{group}/{self.machine_type}/{self.zone}" + (f"/{self.capacity_type}" if self.capacity_type else "")

    def __str__(self) -> str:
        what = f"{self.capacity_type} {self.machine_type}".strip() or "a machine"
        return f"{what} in {self.zone}" if self.zone else what


ANY_OFFERING = OfferingKey()


class Offering(Struct, frozen=True):
    machine_type: str
    zone: str
    capacity_type: str
    price: float | None  # an hour
    template: Node
    unavailable: str = ""  # why the cloud is not expected to launch it now


def emptiest_zones(machines: Mapping[str, int]) -> list[str]:
    """Where a cloud puts a group's next machine, given how many it has in each zone. It may pick any of these."""
    fewest = min(machines.values(), default=0)
    return sorted(zone for zone, count in machines.items() if count == fewest)
