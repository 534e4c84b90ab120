"""One cycle's view of the cluster: real, ordered and imagined nodes as the rows of one trial."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from poolctl.config.policy import pool_policy
from poolctl.config.schema import Config
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.groups import MAX_PLANNED_NODES, Machine, Order
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey, emptiest_zones
from poolctl.model.pod import Pod
from poolctl.model.times import format_time
from poolctl.planner.state.daemons import Daemons
from poolctl.planner.state.groups import Choice, Group, Obstacle
from poolctl.planner.state.live_nodes import SETTLING_TIME, LiveNodes
from poolctl.planner.state.pricing import PriceBook
from poolctl.planner.state.slot_pods import SlotPods
from poolctl.planner.state.templates import Templates, lacking_labels, named
from poolctl.predicates.fit import Fit
from poolctl.predicates.registry import Registry
from poolctl.snapshot.classes import PodClass, PodClasses
from poolctl.snapshot.membership import overlaps
from poolctl.snapshot.node_snapshot import NodeSnapshot
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.outages import find_outages
from poolctl.snapshot.trial import Mask, Trial

# Which of several equally empty zones a machine in flight is hoped for is judged by this many classes of waiting pods.
_CLASSES_ASKED = 50


class Role(Enum):
    READY = auto()
    BOOTING = auto()  # seen as it will be once it has booted
    ORDERED = auto()  # paid for, but not registered
    NEW = auto()  # this plan would buy it
    CLOSED = auto()  # no room for anyone, but still a topology domain


class Site(NamedTuple):
    role: Role
    group: Group | None
    pool: str | None


class Scene:
    def __init__(self, state: ClusterState, config: Config, now: float, registry: Registry | None = None) -> None:
        self.state, self.config, self.now = state, config, now
        self.settings, self.memory = config.settings, state.memory
        self.valid_until = math.inf
        self.snapshot = NodeSnapshot(state, config, now)
        self.nodes = list(self.snapshot)  # as they really are; each is at the same index in the trial
        self.states = [self.snapshot.state_of(node) for node in self.nodes]
        self.outages = find_outages(self.snapshot, self.settings, self.has_passed)
        self.policies = {pool.name: pool_policy(config, pool, now) for pool in config.pools}
        self.prices = PriceBook(state, config)
        self.groups = self._find_groups()
        self.slot_pods = SlotPods(config, self.groups.values(), self.outages)
        for policy in self.policies.values():
            self.expires(policy.changes_at)
        memory = self.memory
        for each in (*memory.group_backoffs, *memory.offering_backoffs, *memory.class_backoffs, *memory.drain_backoffs):
            self.expires(each.until)

        self._sites: dict[str, Site] = {}
        self._choices: dict[str, Choice] = {}
        self._closed: list[int] = []
        predicates = (registry or Registry.default()).build(self.settings.predicates)
        with_slots = replace(state, pods=[*state.pods, *self.slot_pods.all])
        self.classes = PodClasses(with_slots, self.settings, all_labels=any(each.all_labels for each in predicates))
        self.trial = Trial(state, self.classes, map(self._as_planned, self.nodes, self.states))
        for pod in self.slot_pods.all:
            self.classes.of(pod)
        self.fit = Fit(self.trial, predicates)
        self.daemons = Daemons(self.fit)
        self.orders: dict[int, Order] = {}  # by row
        self._add_orders()

    def expires(self, moment: float) -> None:
        """Note a moment at which time alone could change the plan."""
        if self.now < moment < self.valid_until:
            self.valid_until = moment

    def has_passed(self, moment: float) -> bool:
        self.expires(moment)
        return self.now >= moment

    def site(self, row: int) -> Site:
        return self._sites[self.trial.nodes[row].name]

    def expected_as(self, row: int) -> Choice | None:
        """What a node that has yet to register is taken to be."""
        return self._choices.get(self.trial.nodes[row].name)

    def having_role(self, *roles: Role) -> Mask:
        return self.trial.partition(Role, lambda node: self._sites[node.name].role).among(roles)

    def pools_in_flight(self) -> set[str | None]:
        """Those with a node that is ordered or booting."""
        return {self.site(row).pool for row in np.flatnonzero(self.having_role(Role.BOOTING, Role.ORDERED)).tolist()}

    def open_rows(self) -> Mask:
        mask = ~self.having_role(Role.CLOSED)
        mask[self._closed] = False
        return mask

    def close(self, row: int) -> None:
        """Stop counting a node as room, until the trial is reverted."""
        self._closed.append(row)
        self.trial.on_revert(self._closed.pop)

    def in_pools(self, pools: tuple[str, ...]) -> Mask:
        partition = self.trial.partition(Site, lambda node: self._sites[node.name].pool)
        return self.trial.cached_for_nodes((Site, pools), lambda: partition.among(pools))

    def groups_of(self, pool: str) -> list[Group]:
        return [group for group in self.groups.values() if group.pool.name == pool]

    def zones_of_nodes(self, group: Group) -> Counter[str]:
        return Counter(self.trial.nodes[self.trial.rows[node.name]].zone for node in group.nodes)

    def pods_on(self, row: int) -> Sequence[Pod]:
        """The unfinished pods that are bound to a real node."""
        return self._pods_by_node.get(self.trial.nodes[row].name, ())

    def add_node(self, choice: Choice, role: Role, stem: str, number: int = 1) -> int:
        """Imagine a node, with its daemons. It takes the first free name from `number` on."""
        group = choice.group
        while (name := f"{stem}-{group.name}-{number}") in self.trial.rows:
            number += 1
        self._sites[name], self._choices[name] = Site(role, group, group.pool.name), choice
        row = self.trial.add_node(named(choice.template, name))
        self.daemons.start(group, row)
        return row

    def class_backoff(self, pod: PodClass) -> Obstacle | None:
        """Why nothing is bought for these pods or slots at present."""
        return self._class_backoffs.get(pod.fingerprint) if self._class_backoffs else None

    @cached_property
    def _class_backoffs(self) -> dict[str, Obstacle]:
        return {each.name: Obstacle("OtherInstance", each.message) for each in self.memory.claimed} | {
            each.name: Obstacle("PodBackoff", f"{each.message}; nothing is bought until {format_time(each.until)}")
            for each in self.memory.class_backoffs
            if self.now < each.until
        }

    def unregistered(self, group: Group) -> list[Machine]:
        """Its machines that have had their time to register, and have not."""
        machines = (group.status and group.status.machines) or ()
        return [
            machine
            for machine in sorted(machines, key=lambda machine: machine.provider_id)
            if machine.state != "deleting"
            and machine.provider_id not in self._provider_ids
            and machine.created is not None
            and self.has_passed(machine.created + self.settings.provision_timeout)
        ]

    @cached_property
    def has_trough(self) -> bool:
        return any(each.trough for each in self.classes.all)

    @cached_property
    def _provider_ids(self) -> set[str]:
        return {node.provider_id for node in self.nodes}

    @cached_property
    def _pods_by_node(self) -> dict[str, list[Pod]]:
        found: dict[str, list[Pod]] = defaultdict(list)
        for pod in self.state.pods:
            if pod.node_name and not pod.finished:
                found[pod.node_name].append(pod)
        return found

    def _find_groups(self) -> dict[str, Group]:
        healthy = [node for node, state in zip(self.nodes, self.states, strict=True) if _is_healthy(state)]
        templates = Templates(self.state, self.config, LiveNodes(healthy, self.snapshot.groups, self.now))
        statuses = {status.name: status for status in self.state.groups}
        contested = any(self.snapshot.group_of(node) is None for node in self.nodes)
        faults = overlaps(self.state, self.config) if contested else {}
        faults |= {name: status.error for name, status in statuses.items() if status.error}
        unavailable = {zone: f"that zone is in an outage: {message}" for zone, message in self.outages.items()}
        for each in self.memory.offering_backoffs:
            if self.now < each.until:
                unavailable[each.name] = f"{each.message}; it is tried again at {format_time(each.until)}"
        groups = {
            spec.name: Group(
                self.config,
                pool,
                spec,
                self.policies[pool.name],
                self.snapshot.expected[spec.name],
                statuses.get(spec.name),
                templates,
                self.prices,
                faults.get(spec.name, ""),
                unavailable=unavailable,
            )
            for pool, spec in self.config.node_groups
        }
        for node, state in zip(self.nodes, self.states, strict=True):
            if (name := self.snapshot.group_of(node)) and state is not NodeState.TERMINATED:
                groups[name].nodes.append(node)
                if _is_healthy(state):
                    groups[name].healthy.append(node)
        for group in groups.values():
            # With nothing better to learn from, a node that is booting, tainted or on its way out will do.
            group.healthy = group.healthy or [node for node in group.nodes if node.ready]
        return groups

    def _as_planned(self, node: Node, state: NodeState) -> Node:
        group = self.groups.get(self.snapshot.group_of(node) or "")
        role = Role.READY if node.ready and not state.on_the_way_out else Role.CLOSED
        deadline = node.created + self.settings.provision_timeout
        if group and state is NodeState.BOOTSTRAPPING and not self.has_passed(deadline):
            role, node = (
                Role.BOOTING,
                group.templates.as_booted(self._with_zone(node, group), group.template, group.expected),
            )
        elif group and self.now < deadline and (lacking := lacking_labels(node, self.config, group.pool, group.spec)):
            self.expires(deadline)
            node = replace(node, labels=Labels(node.labels | lacking))
        if group and role is Role.READY and not self.has_passed(min(deadline, node.created + SETTLING_TIME)):
            node = group.templates.as_settled(node, group.template)
        self._sites[node.name] = Site(role, group, self.snapshot.pool_of(node))
        return node

    def _with_zone(self, node: Node, group: Group) -> Node:
        """The cloud's controller labels a node some time after it registers. Its provider id often has the zone."""
        if node.zone or not group.zones:
            return node
        ordered_for = (order.zone for order in self.memory.orders if order.node == node.name)
        zone = next((each for each in (*node.provider_id.split("/"), *ordered_for) if each in group.zones), None)
        return replace(node, labels=Labels({**node.labels, keys.ZONE: zone})) if zone else node

    def _add_orders(self) -> None:
        by_group: dict[str, list[Order]] = defaultdict(list)
        for order in self.memory.orders:
            if not order.node:
                by_group[order.group].append(order)
            elif order.node in self.trial.rows:
                self.orders[self.trial.rows[order.node]] = order
        for group in self.groups.values():
            orders = [o for o in by_group[group.name] if not self.has_passed(o.at + self.settings.provision_timeout)]
            late = max(len(by_group[group.name]) - len(orders), len(self.unregistered(group)))
            self._add_in_flight(group, _expected_size(group) - len(group.nodes) - late, orders)

    def _add_in_flight(self, group: Group, count: int, orders: list[Order]) -> None:
        """Each machine goes where it was launched, or else where the cloud is expected to put it."""
        machines = group.machines_by_zone(self.zones_of_nodes(group)) if count > 0 else {}
        orders = sorted(orders, key=lambda order: (not order.named, not order.zone))
        for number in range(1, min(count, MAX_PLANNED_NODES) + 1):
            zones = emptiest_zones(machines)
            order = next((each for each in orders if each.named or each.zone in ("", *zones)), None)
            key = order.offering if order and group.choice(order.offering).offerings else OfferingKey()
            if zones and not key.zone:
                key = key._replace(zone=self._most_useful(group, zones, count - number + 1))
            if key.zone in machines:
                machines[key.zone] += 1
            row = self.add_node(group.choice(key), Role.ORDERED, "ordered", number)
            if order:
                orders.remove(order)
                self.orders[row] = order

    def _most_useful(self, group: Group, zones: list[str], coming: int) -> str:
        """If too few machines are coming for all these zones, hope for the best: buying again is for when it fails."""

        def pods_served(zone: str) -> int:
            with self.trial.what_if():
                row = self.add_node(group.choice(OfferingKey(zone=zone)), Role.NEW, "probe")
                masks = (self.fit.mask(pod) for pod in self._waiting_classes)
                return sum(bool(mask[row] and not mask[len(self.nodes) : row].any()) for mask in masks)

        return zones[0] if coming >= len(zones) else max(zones, key=pods_served)

    @cached_property
    def _waiting_classes(self) -> list[PodClass]:
        pods = sorted((pod for pod in self.state.pods if not pod.node_name and pod.waiting), key=lambda pod: pod.key)
        return list(dict.fromkeys(map(self.classes.of, pods)))[:_CLASSES_ASKED]


def _is_healthy(state: NodeState) -> bool:
    return state.is_active or state is NodeState.CORDONED


def _expected_size(group: Group) -> int:
    """Out of stock, it gets no machine beyond those that exist."""
    status = group.status
    if not status or not status.out_of_stock:
        return group.current
    return min(group.current, sum(machine.state == "running" for machine in status.machines or ()))
