"""The devices that a machine type's DRA drivers will publish."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from poolctl.config.values import AnyText, Count, Section, Text, quoted
from poolctl.model.devices import MOST_PER_NODE, Attribute, Device, DeviceSet, qualified
from poolctl.model.resources import parse_thousandths

_DRIVER = re.compile(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?")
_NAME = re.compile(rf"({_DRIVER.pattern}/)?[A-Za-z_][A-Za-z0-9_]{{0,31}}")
_VERSION = re.compile(r"(0|[1-9][0-9]{0,17})(\.(0|[1-9][0-9]{0,17})){2}([-+][-+.0-9A-Za-z]{1,40})?")


def _driver(text: str) -> str:
    if not _DRIVER.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a driver's name; write it like gpu.nvidia.com")
    return text


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError(
            f"{quoted(text)} is not a valid name; use an optional domain/ and up to 32 letters, digits or '_'"
        )
    return text


def _quantity(text: str) -> str:
    parse_thousandths(text)
    return text


def _attribute(name: str, value: object) -> Attribute:
    match value:
        case bool():
            return Attribute(name, "bool", str(value).lower())
        case int() if -(2**63) <= value < 2**63:
            return Attribute(name, "int", str(value))
        case str() if len(value) <= 64:
            return Attribute(name, "string", value)
        case {"version": str(text), **rest} if not rest and _VERSION.fullmatch(text):
            return Attribute(name, "version", text)
        # As a ResourceSlice has them, so that they can be copied from one.
        case {"bool": bool(plain), **rest} | {"int": int(plain), **rest} | {"string": str(plain), **rest} if not rest:
            return _attribute(name, plain)
    raise ValueError("must be text of up to 64 characters, a whole number, true, false, or like {version: 1.2.3}")


def _value(value: object) -> object:
    _attribute("", value)
    return value


_Name = Annotated[Text, AfterValidator(_name)]


class Devices(Section):
    """A number of identical devices."""

    driver: Annotated[Text, AfterValidator(_driver)]
    count: Annotated[Count, Field(ge=1, le=MOST_PER_NODE)] = 1
    attributes: dict[_Name, Annotated[Any, AfterValidator(_value)]] = Field(default_factory=dict, max_length=32)
    capacity: dict[_Name, Annotated[AnyText, AfterValidator(_quantity)]] = Field(default_factory=dict, max_length=32)

    def __hash__(self) -> int:
        return hash((self.driver, self.count))


def within_limit(entries: tuple[Devices, ...]) -> tuple[Devices, ...]:
    if sum(each.count for each in entries) > MOST_PER_NODE:
        raise ValueError(f"has more than the limit of {MOST_PER_NODE:,} devices")
    return entries


def device_sets(entries: Iterable[Devices]) -> tuple[DeviceSet, ...]:
    found: dict[str, list[Device]] = {}
    for entry in entries:
        driver, devices = entry.driver, found.setdefault(entry.driver, [])
        attributes = tuple(sorted(_attribute(qualified(name, driver), each) for name, each in entry.attributes.items()))
        capacity = tuple(
            sorted(Attribute(qualified(n, driver), "quantity", each) for n, each in entry.capacity.items())
        )
        devices += [Device(f"device-{len(devices) + n}", attributes, capacity) for n in range(entry.count)]
    return tuple(DeviceSet(driver, tuple(found[driver])) for driver in sorted(found))
