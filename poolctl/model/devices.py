"""Dynamic resource allocation: the devices that drivers publish, and the claims that pods make on them."""

from typing import Literal, NamedTuple

from msgspec import Struct

from poolctl.model.selectors import NODE_NAME_FIELD, NodeSelectorTerm
from poolctl.model.taints import Taint, Toleration
from poolctl.model.times import Instant

# Kubernetes' own limit on the devices of one claim.
MOST_PER_CLAIM = 32
# For those that a config or a provider states. A node with many virtual functions has a few hundred.
MOST_PER_NODE = 1024


class Attribute(Struct, frozen=True, order=True):
    """The value is kept as text, since Python takes true and 1 to be equal."""

    name: str  # domain/name
    kind: Literal["string", "int", "bool", "version", "quantity"]
    text: str

    @property
    def value(self) -> bool | int | str:
        return int(self.text) if self.kind == "int" else self.text == "true" if self.kind == "bool" else self.text


def qualified(name: str, driver: str) -> str:
    """A bare name is in the driver's domain."""
    return name if "/" in name else f"{driver}/{name}"


class Device(Struct, frozen=True, cache_hash=True):
    name: str
    attributes: tuple[Attribute, ...] = ()
    capacity: tuple[Attribute, ...] = ()
    taints: tuple[Taint, ...] = ()
    unmodelled: str = ""  # a feature of it that poolctl does not model

    def attribute(self, name: str) -> Attribute | None:
        return next((each for each in self.attributes if each.name == name), None)


class DeviceSet(Struct, frozen=True, cache_hash=True):
    """Devices of one driver, in the order in which the scheduler tries them."""

    driver: str
    devices: tuple[Device, ...] = ()


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class ResourceSlice(Struct, frozen=True, cache_hash=True):
    name: str
    content: DeviceSet
    pool: str
    generation: int = 0
    slices_in_pool: int = 1
    node_name: str = ""
    reach: tuple[NodeSelectorTerm, ...] | None = None  # with no `node_name`, the nodes that can use it; None is all


class DeviceClass(Struct, frozen=True):
    name: str
    selectors: tuple[str, ...] = ()  # CEL expressions
    extended_resource: str = ""
    created: Instant = 0.0


class DeviceOption(Struct, frozen=True, cache_hash=True):
    """One way to meet a request: its `exactly`, or one entry of its `firstAvailable`."""

    name: str  # request, or request/subrequest
    device_class: str
    selectors: tuple[str, ...] = ()
    count: int | None = 1  # None for all that match
    admin: bool = False
    tolerations: tuple[Toleration, ...] = ()


class MatchAttribute(Struct, frozen=True, cache_hash=True):
    attribute: str
    requests: tuple[str, ...] = ()  # empty for all

    def covers(self, option: DeviceOption) -> bool:
        return not self.requests or option.name in self.requests or option.name.partition("/")[0] in self.requests


class ClaimSpec(Struct, frozen=True, cache_hash=True):
    requests: tuple[tuple[DeviceOption, ...], ...] = ()
    constraints: tuple[MatchAttribute, ...] = ()
    unmodelled: str = ""


class Allocation(Struct, frozen=True):
    devices: tuple[DeviceId, ...] = ()  # without those given for admin access, which stay free for others
    reach: tuple[NodeSelectorTerm, ...] | None = None

    @property
    def node_name(self) -> str:
        """Empty unless it names one node."""
        fields = self.reach[0].fields if self.reach and len(self.reach) == 1 else ()
        named = (each for each in fields if (each.key, each.operator, len(each.values)) == (NODE_NAME_FIELD, "In", 1))
        return next((each.values[0] for each in named), "")


class ResourceClaim(Struct, frozen=True):
    namespace: str
    name: str
    spec: ClaimSpec
    allocation: Allocation | None = None
    owner_uid: str = ""
    deleting: bool = False
    other_consumers: bool = False  # it is reserved for something that is not a pod


class ResourceClaimTemplate(Struct, frozen=True):
    namespace: str
    name: str
    spec: ClaimSpec


class PodClaim(Struct, frozen=True):
    """An entry of a pod's `resourceClaims`. With no name, it is the scheduler's claim for its extended resources."""

    name: str
    claim: str = ""  # empty until one is made from the template
    template: str = ""
