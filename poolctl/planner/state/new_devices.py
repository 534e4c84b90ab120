"""The devices that a new node's DRA drivers will publish."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from poolctl.model.devices import Attribute, DeviceSet
from poolctl.model.node import Node
from poolctl.snapshot.devices.published import Published

# Attributes that name one piece of hardware. A pod that asks for that piece gains nothing from another node.
_IDENTIFIER = re.compile(r"[gu]uid|serial|(?:^|_)mac(?:_|address|$)", re.IGNORECASE)
_ANOTHER = "another "


def new_devices(
    published: Published, said: Iterable[DeviceSet], alike: Sequence[Node], twins: Sequence[Node], *, overdue: bool
) -> tuple[DeviceSet, ...]:
    """By driver: what the group's nodes of that type publish, else what is `said`, else what other groups' do.

    `overdue` is whether one of `alike` has had its time to boot, so that a driver which none has is not just late.
    """
    found = _learnt(published, alike)
    if not overdue:
        found = _learnt(published, twins) | _by_driver(said) | found
    return tuple(each for driver in sorted(found) for each in found[driver])


def common_devices(variants: Sequence[Node]) -> tuple[DeviceSet, ...]:
    """Those that a node will have whichever of these it becomes."""

    def has(node: Node, wanted: DeviceSet) -> bool:
        return any(each.driver == wanted.driver and _kinds(each) >= _kinds(wanted) for each in node.devices)

    options = (tuple(each for each in node.devices if all(has(other, each) for other in variants)) for node in variants)
    return max(options, key=len)


def is_identifier(attribute: Attribute) -> bool:
    """Whether this attribute, of a device from `new_devices`, names one piece of hardware."""
    return attribute.text.startswith(_ANOTHER)


def _kinds(content: DeviceSet) -> Counter[object]:
    return Counter((each.attributes, each.capacity) for each in content.devices)


def _by_driver(sets: Iterable[DeviceSet]) -> dict[str, list[DeviceSet]]:
    found: dict[str, list[DeviceSet]] = {}
    for each in sets:
        if each.devices:
            found.setdefault(each.driver, []).append(each)
    return found


def _learnt(published: Published, nodes: Sequence[Node]) -> dict[str, list[DeviceSet]]:
    """Each driver's devices on the newest node that has the usual number; of equally usual numbers, the least."""
    offers = [(node, _by_driver(published.own(node))) for node in nodes]
    offers = [each for each in offers if each[1]]  # the driver may be restarting, or yet to start, on the others
    found = {}
    for driver in {driver for _, offer in offers for driver in offer}:
        having = [(sum(len(each.devices) for each in o[driver]), node, o[driver]) for node, o in offers if driver in o]
        if 2 * len(having) >= len(offers):
            seen = Counter(count for count, _, _ in having)
            _, node, sets = min(having, key=lambda each: (-seen[each[0]], each[0], -each[1].created, each[1].name))
            found[driver] = [_as_new(each, node.name) for each in sets]
    return found


@lru_cache(maxsize=1024)
def _as_new(content: DeviceSet, node: str) -> DeviceSet:
    """Identifiers are changed rather than dropped, since `matchAttribute` may group devices by one."""

    def renamed(each: Attribute) -> Attribute:
        own = each.kind == "string" and (each.text == node or _IDENTIFIER.search(each.name.partition("/")[2]))
        return replace(each, text=_ANOTHER + each.text.removeprefix(_ANOTHER)) if own else each

    devices = (replace(each, attributes=tuple(map(renamed, each.attributes)), taints=()) for each in content.devices)
    return DeviceSet(content.driver, tuple(devices))
