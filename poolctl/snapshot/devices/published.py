"""The devices that each node can use."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from poolctl.model.devices import ClaimSpec, DeviceId, DeviceOption, DeviceSet, ResourceSlice
from poolctl.model.node import Node
from poolctl.model.taints import first_untolerated
from poolctl.snapshot.devices.search import Option, Problem, Request
from poolctl.snapshot.devices.selectors import picked


class Wanted(NamedTuple):
    """A claim's spec, with its classes' selectors in front of its own."""

    spec: ClaimSpec
    resource: str = ""  # the extended resource that it stands for, on nodes that do not advertise that


class Inventory:
    """The devices of one or more nodes, numbered for masks. Compared by identity."""

    def __init__(self, slices: Sequence[ResourceSlice], *, complete: bool, advertised: Collection[str]) -> None:
        self._sets, self._complete, self._advertised = [each.content for each in slices], complete, advertised
        self.ids = [DeviceId(s.content.driver, s.pool, each.name) for s in slices for each in s.content.devices]
        self._devices = [device for each in self._sets for device in each.devices]
        self._bits = {each: 1 << index for index, each in enumerate(self.ids)}
        self._problems: dict[tuple[Wanted, ...], Problem] = {}

    def mask_of(self, ids: Iterable[DeviceId]) -> int:
        return sum({self._bits.get(each, 0) for each in ids})

    def ids_in(self, mask: int) -> frozenset[DeviceId]:
        return frozenset(each for each, bit in self._bits.items() if mask & bit)

    def matching(self, selectors: tuple[str, ...]) -> int:
        mask = 0
        for each in reversed(self._sets):
            mask = mask << len(each.devices) | picked(selectors, each).mask
        return mask

    def problem(self, claims: tuple[Wanted, ...]) -> Problem:
        if claims not in self._problems:
            requests: list[Request] = []
            matches: list[tuple[int, ...]] = []
            for number, (spec, resource) in enumerate(claims):
                if resource in self._advertised:
                    continue
                numbered = list(enumerate(spec.constraints, len(matches)))
                matches += (self._by_value(each.attribute) for each in spec.constraints)
                for options in spec.requests:
                    ways = (self._option(o, tuple(n for n, each in numbered if each.covers(o))) for o in options)
                    requests.append(Request(number, tuple(ways)))
            self._problems[claims] = Problem(len(claims), tuple(requests), tuple(matches))
        return self._problems[claims]

    def _option(self, option: DeviceOption, matches: tuple[int, ...]) -> Option:
        matching = self.matching(option.selectors)
        tainted = (
            1 << index
            for index, each in enumerate(self._devices)
            if each.taints and first_untolerated(each.taints, option.tolerations)
        )
        everything = matching.bit_count() if self._complete else 0
        return Option(
            matching & ~sum(tainted), option.count or everything, option.admin, matches, 0 if option.count else matching
        )

    def _by_value(self, attribute: str) -> tuple[int, ...]:
        masks: dict[object, int] = defaultdict(int)
        for index, device in enumerate(self._devices):
            if value := device.attribute(attribute):
                masks[value] |= 1 << index
        return tuple(masks.values())


class Published:
    """The slices of each pool's newest generation."""

    def __init__(self, slices: Iterable[ResourceSlice]) -> None:
        pools: dict[tuple[str, str], list[ResourceSlice]] = defaultdict(list)
        for each in sorted(slices, key=lambda each: (each.content.driver, each.pool, each.name)):
            pools[each.content.driver, each.pool].append(each)
        self.slices: list[ResourceSlice] = []
        self._partial: set[str] = set()  # the names of the slices whose pool lacks some
        for pool in pools.values():
            newest = max(each.generation for each in pool)
            current = [each for each in pool if each.generation == newest]
            self.slices += current
            if len(current) < current[0].slices_in_pool:
                self._partial.update(each.name for each in current)
        self._by_node: dict[str, list[ResourceSlice]] = {}
        for each in self.slices:
            self._by_node.setdefault(each.node_name, []).append(each)
        self._networked = self._by_node.pop("", [])
        self.networked = frozenset(
            DeviceId(each.content.driver, each.pool, device.name)
            for each in self._networked
            for device in each.content.devices
        )
        self._inventories: dict[Hashable, Inventory] = {}

    def own(self, node: Node) -> tuple[DeviceSet, ...]:
        """The node's own devices, of the drivers that have published all of theirs."""
        slices = self._by_node.get(node.name)
        if not slices:
            return node.devices
        busy = {each.content.driver for each in slices if each.name in self._partial}
        return tuple(each.content for each in slices if each.content.driver not in busy)

    def inventory(self, node: Node, advertised: frozenset[str]) -> Inventory:
        """What a node is expected to have stands in for each driver that has yet to publish all of its devices."""
        attached = tuple(
            each
            for each in self._networked
            if each.reach is None or any(term.matches(node.name, node.labels) for term in each.reach)
        )
        own = self._by_node.get(node.name, [])
        key = (node.name if own else "", node.devices, attached, advertised)
        if key not in self._inventories:
            done = {each.driver for each in self.own(node) if each.devices} if own else set()
            awaited = [each for each in node.devices if each.driver not in done]
            slices = [each for each in own if all(each.content.driver != other.driver for other in awaited)]
            slices += (ResourceSlice("", each, f"#{number}") for number, each in enumerate(awaited))
            slices += attached
            complete = self._partial.isdisjoint(each.name for each in slices)
            self._inventories[key] = Inventory(slices, complete=complete, advertised=advertised)
        return self._inventories[key]
