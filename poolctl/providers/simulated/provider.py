"""Resizing simulated groups. A group's machines are the Nodes that its nodeSelector matches."""

import contextlib
import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from poolctl.config.providers import SimulatedProvider
from poolctl.config.schema import NodeGroup
from poolctl.model.catalogue import Shortage
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.offerings import ANY_OFFERING, OfferingKey, emptiest_zones
from poolctl.providers.base import (
    OutcomeUnknown,
    Provider,
    ProviderContext,
    ProviderError,
    needs_growth,
    require_unchanged,
    settings_of,
    size_after_cancel,
)
from poolctl.providers.batches import PARALLEL_CALLS
from poolctl.providers.kube_calls import Conflict, Gone, KubeCalls, retry_conflicts
from poolctl.providers.simulated.nodes import (
    delete_node,
    devices_of,
    new_name,
    node_manifest,
    provider_id_of,
    register_node,
)
from poolctl.providers.simulated.orders import MAX_BOOTING, GroupOrders, Orders, OrderStore
from poolctl.providers.simulated.slices import withdraw


class _Group:
    """One group's Nodes and orders. Changes show in the `orders` that it was made from."""

    def __init__(self, group: NodeGroup, orders: Orders, nodes: Sequence[Node]) -> None:
        self.name, self.spec = group.name, group
        self.settings = settings_of(group, SimulatedProvider)
        self.nodes = {node.name: node for node in nodes if _belongs(node, group) and not node.deleting}
        # `targetSize` is only where the size starts.
        first = GroupOrders(unfilled=max(0, (self.settings.target_size or 0) - len(self.nodes)))
        self.orders = orders.groups.setdefault(group.name, first)

    @property
    def booting(self) -> list[str]:
        """The first to be due comes first."""
        return sorted(self.orders.booting.keys() - self.nodes.keys(), key=self.orders.booting.__getitem__)

    @property
    def size(self) -> int:
        return len(self.nodes) + len(self.booting) + self.orders.unfilled

    @property
    def fillable(self) -> int:
        return self._in_stock(self.orders.unfilled)

    def _in_stock(self, count: int) -> int:
        if self.settings.stock is None:
            return count
        return max(0, min(count, self.settings.stock - len(self.nodes) - len(self.booting)))

    def fill(self) -> None:
        self.orders.unfilled -= len(self.start(self.orders.unfilled))

    def start(self, count: int, offering: OfferingKey = ANY_OFFERING) -> list[str]:
        """Boot as many of these as are in stock. Like Auto Scaling, it picks the emptiest zone."""
        names, now = [new_name(self.name) for _ in range(min(self._in_stock(count), MAX_BOOTING + 1))], time.time()
        zones = Counter(node.zone for node in self.nodes.values())
        zones.update(self.orders.offerings.get(name, ANY_OFFERING).zone for name in self.booting)
        for name in names:
            self.orders.booting[name] = math.floor((now + random.uniform(0, self.settings.boot_time)) * 1000) / 1000
            picked = offering
            if len(self.spec.zones) > 1 and not offering.zone:
                picked = offering._replace(zone=emptiest_zones({zone: zones[zone] for zone in self.spec.zones})[0])
                zones[picked.zone] += 1
            if any(picked):
                self.orders.offerings[name] = picked
        return names

    def status(self) -> GroupStatus:
        short = f"its stock is {self.settings.stock} nodes" if self.orders.unfilled > self.fillable else ""
        if self.spec.choose:
            shortages = () if self._in_stock(1) else (Shortage(f"its stock is {self.settings.stock} nodes"),)
            return GroupStatus(
                self.name,
                self.size,
                out_of_stock=short,
                launch_by=("machineType", "zone", "capacityType"),
                shortages=shortages,
            )
        several = len(self.spec.zones) > 1 or len(self.spec.machine_types) > 1
        return GroupStatus(
            self.name, target_size=self.size, out_of_stock=short, launch_by=("machineType", "zone") if several else ()
        )


class Simulated(Provider):
    writes_absolute_size = True

    def __init__(self, groups: Sequence[NodeGroup], context: ProviderContext) -> None:
        super().__init__(groups, context)
        self._calls = KubeCalls(context.client, context.before_write)
        self._store = OrderStore(self._calls, context.namespace)
        # All groups share one ConfigMap.
        self._lock = threading.Lock()
        self._removals = 0
        self._last_read: tuple[object, list[GroupStatus]] | None = None

    def read(self) -> list[GroupStatus]:
        # Orders first: a Node is created before its entry goes, so it is then counted in one place or both.
        orders = self._store.load()
        changes = orders.resource_version, self._removals
        # Listing the Nodes would be most of a quiet cycle. The watch may lag, so it only confirms the last list.
        last, watched = self._last_read, self.context.watched_nodes()
        if last and watched and last[0] == (changes, _membership(watched)):
            return last[1]
        nodes = self._calls.nodes()
        statuses = [_Group(group, orders, nodes).status() for group in self.groups.values()]
        self._last_read = (changes, _membership(nodes)), statuses
        return statuses

    def grow(self, group: str, seen: int, target: int) -> None:
        def order() -> Orders:
            orders = self._store.load()
            found = self._group(group, orders)
            if needs_growth(found.size, seen, target):
                found.orders.unfilled += target - found.size
                found.fill()
                self._store.save(orders)
            return orders

        self._order(group, order)

    def launch(self, group: str, seen: int, offering: OfferingKey, count: int) -> list[str]:
        names: list[str] = []

        def order() -> Orders:
            orders = self._store.load()
            found = self._group(group, orders)
            require_unchanged(found.size, seen)
            names[:] = found.start(count, offering)
            self._store.save(orders)
            return orders

        self._order(group, order)
        return list(map(provider_id_of, names))

    def _order(self, group: str, order: Callable[[], Orders]) -> None:
        with self._lock:
            orders = retry_conflicts(order)
            try:
                self._register_due(orders, [group])
            except ProviderError as error:
                raise OutcomeUnknown(f"the order stands, but not all of its nodes could be created: {error}") from error

    def cancel(self, group: str, seen: int, target: int) -> int:
        def attempt() -> int:
            orders = self._store.load()
            found = self._group(group, orders)
            before, booting = found.size, found.booting
            # In a stock-out, the machines that were in stock still arrive. Otherwise it is they that took too long.
            keep_booting = found.orders.unfilled > 0 or before != seen
            size = size_after_cancel(before, seen, target, len(found.nodes) + len(booting) * keep_booting)
            if size < before:
                found.orders.unfilled = max(0, found.orders.unfilled - (before - size))
                for name in booting[size - len(found.nodes) :]:
                    del found.orders.booting[name]
                self._store.save(orders)
            return size

        with self._lock:
            return retry_conflicts(attempt)

    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int) -> None:
        if self._find(group, provider_id, node) is None:
            raise ProviderError(f"{node.name if node else provider_id} is not a node of the simulated group {group}")

    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        def forget(name: str) -> None:
            # An entry that a crash left would bring the Node back, and so would a `targetSize` that is not yet stored.
            orders = self._store.load()
            if group in orders.groups and name not in orders.groups[group].booting:
                return
            self._group(group, orders).orders.booting.pop(name, None)
            self._store.save(orders)

        with self._lock:
            if found := self._find(group, provider_id, node):
                retry_conflicts(lambda: forget(found.name))
                try:
                    with contextlib.suppress(Gone, Conflict):
                        delete_node(self._calls, found)
                finally:
                    self._removals += 1
                withdraw(self._calls, found.name, devices_of(self.context.config, found.labels))

    def catch_up(self) -> float:
        with self._lock:
            orders = self._store.load()
            if any([self._fill(group, orders) for group in self.groups]):  # noqa: C419
                self._store.save(orders)
            self._register_due(orders, list(self.groups))
        booting = (each.booting for group, each in orders.groups.items() if group in self.groups)
        return min((due for entries in booting for due in entries.values()), default=math.inf)

    def _fill(self, group: str, orders: Orders) -> bool:
        """Start what `targetSize` ordered, or what has come into stock. Returns whether there is a change to save."""
        stored = orders.groups.get(group)
        if not (stored.unfilled if stored else settings_of(self.groups[group], SimulatedProvider).target_size):
            return False
        found = self._group(group, orders)
        changed = stored is None or found.fillable > 0
        found.fill()
        return changed

    def _register_due(self, orders: Orders, groups: Sequence[str]) -> None:
        now = time.time()
        due: list[tuple[GroupOrders, dict[str, Any]]] = []
        for group in groups:
            entries = orders.groups.get(group, GroupOrders())
            if names := [name for name, at in entries.booting.items() if at <= now]:
                config, offerings = self.context.config, entries.offerings
                due += [(entries, node_manifest(config, group, n, offerings.get(n, ANY_OFFERING))) for n in names]
        if not due:
            return
        with ThreadPoolExecutor(PARALLEL_CALLS, "simulated-boot") as threads:
            results = [threads.submit(self._register, manifest) for _, manifest in due]
        failures = [error for result in results if (error := result.exception())]
        for (entries, manifest), result in zip(due, results, strict=True):
            if not result.exception():
                del entries.booting[manifest["metadata"]["name"]]
        if len(failures) < len(due):
            self._store.save(orders)
        if failures:
            raise failures[0]

    def _register(self, manifest: dict[str, Any]) -> None:
        register_node(self._calls, manifest, devices_of(self.context.config, manifest["metadata"]["labels"]))

    def _group(self, name: str, orders: Orders) -> _Group:
        return _Group(self.groups[name], orders, self._calls.nodes(self.groups[name].node_selector))

    def _find(self, group: str, provider_id: str, node: Node | None) -> Node | None:
        if node is None:
            nodes = self._calls.nodes(self.groups[group].node_selector)
            return next((each for each in nodes if provider_id and each.provider_id == provider_id), None)
        found = self._calls.node(node.name)
        return found if found and node.uid in ("", found.uid) and _belongs(found, self.groups[group]) else None


def _membership(nodes: Sequence[Node]) -> dict[str, object]:
    return {node.uid: (node.labels, node.deleting) for node in nodes}


def _belongs(node: Node, group: NodeGroup) -> bool:
    return group.node_selector.items() <= node.labels.items()
