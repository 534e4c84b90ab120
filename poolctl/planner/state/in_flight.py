"""Machines that are paid for but have not registered.

They count as room, or each cycle would buy again for the same pods. The provider's target size says how many there
are. The stored orders say what each was bought for, and in which zone if that mattered.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from poolctl.model.cluster import ClusterState
from poolctl.model.groups import MAX_PLANNED_NODES, Machine, Order
from poolctl.model.offerings import OfferingKey, emptiest_zones
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planned_cluster import PlannedCluster, Role
from poolctl.planner.state.timeline import Timeline
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.notices import notice_of

# A machine's likeliest use is judged by this many classes of waiting pods. A judgement: each costs a pass over the
# nodes for every zone, and a wrong guess only delays a purchase.
_CLASSES_ASKED = 50


class OrdersInFlight:
    """Adds a row to the cluster for each machine on its way."""

    def __init__(
        self, state: ClusterState, groups: Iterable[Group], cluster: PlannedCluster, timeline: Timeline, timeout: float
    ) -> None:
        self._state, self._cluster, self._timeline, self._timeout = state, cluster, timeline, timeout
        self.by_row: dict[int, Order] = {}  # including the open orders of nodes that have registered
        self._add_orders(groups)

    def unregistered(self, group: Group) -> list[Machine]:
        """Its machines that have had their time to register, and have not."""
        machines = (group.status and group.status.machines) or ()
        return [
            machine
            for machine in sorted(machines, key=lambda machine: machine.provider_id)
            if machine.state != "deleting"
            and machine.provider_id not in self._provider_ids
            and machine.created is not None
            and self._timeline.has_passed(machine.created + self._timeout)
        ]

    @cached_property
    def _provider_ids(self) -> set[str]:
        return {node.provider_id for node in self._cluster.nodes}

    def _add_orders(self, groups: Iterable[Group]) -> None:
        by_group: dict[str, list[Order]] = defaultdict(list)
        for order in self._state.memory.orders:
            if not order.node:
                by_group[order.group].append(order)
            elif order.node in self._cluster.trial.rows:
                self.by_row[self._cluster.trial.rows[order.node]] = order
        for group in groups:
            orders = [o for o in by_group[group.name] if not self._timeline.has_passed(o.at + self._timeout)]
            late = max(len(by_group[group.name]) - len(orders), len(self.unregistered(group)))
            add = self._add_chosen if group.spec.choose else self._add_in_flight
            add(group, _expected_size(group) + self._replacements(group) - len(group.nodes) - late, orders)

    def _add_chosen(self, group: Group, count: int, orders: list[Order]) -> None:
        by_offering: dict[OfferingKey, list[Order]] = defaultdict(list)
        for order in reversed(orders):
            by_offering[order.offering].append(order)
        for number, choice in enumerate(group.ordered[: max(0, min(count, MAX_PLANNED_NODES))], 1):
            row = self._cluster.add_node(choice, Role.ORDERED, "ordered", number)
            if by_offering[choice.key]:
                self.by_row[row] = by_offering[choice.key].pop()

    def _replacements(self, group: Group) -> int:
        """Machines that the cloud has started beyond the group's size, for nodes that it has given notice of."""
        machines = (group.status and group.status.machines) or ()
        if (extra := sum(each.state != "deleting" for each in machines) - group.current) <= 0:
            return 0
        return min(extra, sum(bool(notice_of(node, self._state.memory.notices, 0.0)) for node in group.nodes))

    def _add_in_flight(self, group: Group, count: int, orders: list[Order]) -> None:
        """Each machine goes where it was launched, or else where the cloud is expected to put it."""
        machines = group.machines_by_zone(self._cluster.zones_of_nodes(group)) if count > 0 else {}
        orders = sorted(orders, key=lambda order: (not order.named, not order.zone))
        for number in range(1, min(count, MAX_PLANNED_NODES) + 1):
            zones = emptiest_zones(machines)
            order = next((each for each in orders if each.named or each.zone in ("", *zones)), None)
            key = order.offering if order and group.choice(order.offering).offerings else OfferingKey()
            if zones and not key.zone:
                key = key._replace(zone=self._most_useful(group, zones, count - number + 1))
            if key.zone in machines:
                machines[key.zone] += 1
            row = self._cluster.add_node(group.choice(key), Role.ORDERED, "ordered", number)
            if order:
                orders.remove(order)
                self.by_row[row] = order

    def _most_useful(self, group: Group, zones: list[str], coming: int) -> str:
        """With fewer machines coming than zones, assume the one that serves most pods, so none is bought twice."""

        def pods_served(zone: str) -> int:
            with self._cluster.trial.what_if():
                row = self._cluster.add_node(group.choice(OfferingKey(zone=zone)), Role.NEW, "probe")
                masks = (self._cluster.fit.mask(pod) for pod in self._waiting_classes)
                return sum(bool(mask[row] and not mask[len(self._cluster.nodes) : row].any()) for mask in masks)

        return zones[0] if coming >= len(zones) else max(zones, key=pods_served)

    @cached_property
    def _waiting_classes(self) -> list[PodClass]:
        pods = sorted((pod for pod in self._state.pods if not pod.node_name and pod.waiting), key=lambda pod: pod.key)
        return list(dict.fromkeys(map(self._cluster.classes.of, pods)))[:_CLASSES_ASKED]


def _expected_size(group: Group) -> int:
    """Out of stock, it gets no machine beyond those that exist."""
    status = group.status
    if not status or not status.out_of_stock:
        return group.current
    return min(group.current, sum(machine.state == "running" for machine in status.machines or ()))
