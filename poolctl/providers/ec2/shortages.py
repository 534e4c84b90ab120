"""What EC2's refusals mean. A stock-out rules out one offering, but a quota or a full subnet rules out many."""

import re
import threading
import time
from collections.abc import Iterable, Mapping

from poolctl.model.catalogue import Shortage, family_of, size_of
from poolctl.model.offerings import OfferingKey
from poolctl.providers.ec2.catalogue import InstanceType
from poolctl.providers.ec2.setup import Subnet

# As long as Karpenter waits.
BAN = 180.0
# The VPC network plug-in takes addresses for pods as soon as a node starts, in blocks of up to 16.
_LEAST_FREE_ADDRESSES = 16
_STOCK = {
    "InsufficientInstanceCapacity",
    "InsufficientCapacity",
    "InsufficientHostCapacity",
    "UnfulfillableCapacity",
    "Unsupported",
    "ReservationCapacityExceeded",
    "SpotMaxPriceTooLow",
}
_CORE_QUOTAS = {"VcpuLimitExceeded", "MaxSpotInstanceCountExceeded"}
_OTHER_QUOTAS = {"MaxFleetCountExceeded", "InstanceLimitExceeded"}
_FULL_SUBNET = "InsufficientFreeAddressesInSubnet"
_NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
SHORTAGES = {*_STOCK, *_CORE_QUOTAS, *_OTHER_QUOTAS, _FULL_SUBNET, _NO_SPOT_ROLE}
# Each of these has a quota of its own, but vt shares g's. All other families share the standard one.
_OWN_QUOTA = re.compile("dl|f|g|vt|hpc|inf|p|trn|u|x")


class Shortages:
    """Quotas are the account's and subnets are shared, so what one group learns holds for the others."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._until: dict[Shortage | str, float] = {}  # a string is a subnet's id

    def learn(self, code: str, offering: OfferingKey, subnet: str, types: Mapping[str, InstanceType]) -> str:
        """Returns why the offering itself should rest; nothing if the fault is only its subnet's."""
        kind = offering.capacity_type
        if code == _FULL_SUBNET:
            self._ban(subnet)
            return ""
        if code == _NO_SPOT_ROLE:
            message = "the account lacks the service-linked role AWSServiceRoleForEC2Spot"
            self._ban(Shortage(message, "setup", capacity_type="spot"))
        elif code in _CORE_QUOTAS and (refused := types.get(offering.machine_type)):
            # What is left of the quota may still allow a smaller machine.
            quota = _quota_of(refused.name)
            sharing = [each for each in types.values() if _quota_of(each.name) == quota]
            families = {family_of(each.name) for each in sharing}
            sizes = {size_of(each.name) for each in sharing if each.cores >= refused.cores}
            sizes -= {size_of(each.name) for each in sharing if each.cores < refused.cores}
            message = f"the {kind} quota for {quota} instances has less than {refused.cores} vCPUs left ({code})"
            if sizes:
                self._ban(Shortage(message, "quota", "", "", kind, tuple(sorted(families)), tuple(sorted(sizes))))
        elif code in _OTHER_QUOTAS:
            message = f"the account has reached a quota ({code})"
            self._ban(Shortage(message, "quota", capacity_type=kind))
        else:
            message = f"EC2 {'is out of stock for' if code in _STOCK else 'would not launch'} {offering} ({code})"
        return message

    def best_subnets(self, subnets: Iterable[Subnet]) -> dict[str, str]:
        """For each zone that has room, its emptiest subnet."""
        banned = self._in_force()
        usable = (each for each in subnets if each.id not in banned and each.free >= _LEAST_FREE_ADDRESSES)
        return {each.zone: each.id for each in sorted(usable, key=lambda each: (each.free, each.id))}

    def of(self, subnets: tuple[Subnet, ...]) -> list[Shortage]:
        full = sorted({each.zone for each in subnets} - self.best_subnets(subnets).keys())
        return [
            *(each for each in self._in_force() if isinstance(each, Shortage)),
            *(Shortage(f"the subnets in {zone} have too few free addresses", "subnet", zone=zone) for zone in full),
        ]

    def _ban(self, what: Shortage | str) -> None:
        with self._lock:
            self._until[what] = time.time() + BAN

    def _in_force(self) -> list[Shortage | str]:
        with self._lock:
            self._until = {what: until for what, until in self._until.items() if time.time() < until}
            return list(self._until)


def _quota_of(machine_type: str) -> str:
    match = _OWN_QUOTA.match(machine_type)
    return "standard" if not match else "G and VT" if match[0] in ("g", "vt") else match[0].upper()
