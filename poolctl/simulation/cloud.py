"""The replayed cloud: machines that take time to boot, may be out of stock, and are paid for from their order."""

import itertools
from collections import Counter
from collections.abc import Mapping
from functools import partial
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.config.providers import SimulatedProvider
from poolctl.config.schema import Config, NodeGroup
from poolctl.model import keys
from poolctl.model.groups import GroupStatus
from poolctl.model.groups import Machine as ListedMachine
from poolctl.model.node import Node
from poolctl.model.offerings import ANY_OFFERING, OfferingKey
from poolctl.model.resources import CPU, KUBELET_DEFAULT_PODS, MEMORY, PODS, Resources
from poolctl.model.storage import CSINode
from poolctl.model.taints import Taint
from poolctl.planner.state.configured import chosen_node, configured_node, named
from poolctl.planner.state.listing import listing_of
from poolctl.planner.state.prepaid import commitments_of, cover
from poolctl.planner.state.pricing import PREPAID, Price, PriceBook
from poolctl.providers.base import Provider, needs_growth, require_unchanged, size_after_cancel
from poolctl.simulation.bill import Bill, Machine
from poolctl.simulation.clock import Clock
from poolctl.simulation.cluster import Cluster
from poolctl.simulation.known_groups import KnownGroup


class BootTime(NamedTuple):
    shortest: float
    longest: float


DEFAULT_BOOT_TIME = BootTime(60.0, 120.0)


def undescribed(config: Config) -> list[str]:
    """What the config leaves to be learnt from live nodes or a provider, of which a replay has none."""
    problems = []
    for pool, group in config.node_groups:
        if group.choose:
            if not listing_of(config, pool, group, None).keys:
                where = f"pools[{pool.name}].nodeGroups[{group.name}].choose"
                problems.append(f"{where}: a replay needs machineTypes that it allows, each with its cpu and memory")
        elif not group.machine_types:
            problems.append(f"pools[{pool.name}].nodeGroups[{group.name}].machineType: is required for a replay")
        for name in group.machine_types:
            if lacking := [each for each in (CPU, MEMORY) if not config.machine_type(name).allocatable[each]]:
                problems.append(f"machineTypes[{name}].allocatable: a replay needs its {' and '.join(lacking)}")
    return list(dict.fromkeys(problems))


def boot_time(group: NodeGroup, given: BootTime | None) -> BootTime:
    provider = group.provider
    if given is None and isinstance(provider, SimulatedProvider) and "boot_time" in provider.model_fields_set:
        return BootTime(0.0, provider.boot_time)
    return given or DEFAULT_BOOT_TIME


class Cloud(Provider):
    """The provider of every group, whatever the config names. Like Auto Scaling, it fills a group's emptiest zone."""

    writes_absolute_size = True

    def __init__(
        self,
        config: Config,
        clock: Clock,
        cluster: Cluster,
        boot: BootTime | None,
        seed: int,
        known: Mapping[str, KnownGroup] | None = None,
    ) -> None:
        """With `known`, the groups begin with the machines that `adopt` is given, and not at their `targetSize`."""
        self._known = known or {}
        self.groups = {group.name: group for _, group in config.node_groups}
        self.groups |= {name: each.completed(self.groups[name]) for name, each in self._known.items()}
        self._pools = {group.name: pool for pool, group in config.node_groups}
        self._config, self._clock, self._cluster, self._boot = config, clock, cluster, boot
        self._prices = PriceBook(cluster.declared, config)
        self._random = Random(seed)
        self._serials = itertools.count(1)
        self._listed: dict[str, dict[str, ListedMachine]] = {name: {} for name in self.groups}
        self._unfilled: Counter[str] = Counter()  # ordered beyond the stock
        self.stock: dict[str, int] = {}  # the most machines that a group can have
        self.sold_out: set[OfferingKey] = set()  # for groups that choose
        self.bill = Bill()
        self.machines = self.bill.machines  # by node name, which is their id too
        self.bought = self.bill.all
        self.names_taken: set[str] = set()  # by a real cluster's nodes
        for name, group in self.groups.items():
            if isinstance(group.provider, SimulatedProvider):
                if group.provider.stock is not None:
                    self.stock[name] = group.provider.stock
                self._add(name, 0 if known else group.provider.target_size or 0)

    def size(self, group: str) -> int:
        return len(self._listed[group]) + self._unfilled[group]

    def read(self) -> list[GroupStatus]:
        statuses = [
            GroupStatus(
                name,
                target_size=self.size(name),
                machines=tuple(listed.values()),
                out_of_stock=f"its stock is {len(listed)} nodes" if self._unfilled[name] else "",
                launch_by=("machineType", "zone", "capacityType") if self.groups[name].choose else (),
            )
            for name, listed in self._listed.items()
        ]
        return [self._known[each.name].reported(each) for each in statuses] if self._known else statuses

    def grow(self, group: str, seen: int, target: int) -> None:
        if needs_growth(self.size(group), seen, target):
            self._add(group, target - seen)

    def launch(self, group: str, seen: int, offering: OfferingKey, count: int) -> list[str]:
        require_unchanged(self.size(group), seen)
        return self._boot_machines(group, 0 if offering in self.sold_out else count, offering)

    def cancel(self, group: str, seen: int, target: int) -> int:
        machines = len(self._listed[group])
        self._unfilled[group] = size_after_cancel(self.size(group), seen, target, machines) - machines
        return self.size(group)

    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int) -> None:
        """It has no minimum size."""

    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        if provider_id in self.machines:
            self.bill.removed[node.annotations.get(keys.DRAIN_REASON, "") if node else "NeverRegistered"] += 1
            self.end(provider_id)

    def start(self, group: str, offering: OfferingKey = ANY_OFFERING) -> Machine:
        """A machine that is paid for from now, and has yet to register."""
        node = self.node_of_next_machine(group, offering)
        self._listed[group][node.name] = ListedMachine(node.name, "creating", self._clock.now, *offering)
        return self.bill.open(Machine(node, group, self._price(node, group), self._clock.now))

    def _price(self, node: Node, group: str) -> Price:
        """A machine is prepaid for life if an amount has room for it when it starts."""
        spec, commitments = self.groups.get(group), commitments_of(self._config.prepaid)
        for each in self.machines.values() if commitments else ():
            if each.price.source == PREPAID:
                theirs = self.groups[each.group]
                cover(commitments, each.node, theirs, self._prices.look_up(each.node, theirs).per_hour)
        price = self._prices.look_up(node, spec)
        return Price(0.0, PREPAID) if spec and cover(commitments, node, spec, price.per_hour) else price

    def adopt(self, node: Node, group: str) -> Machine:
        """A real cluster's node, which is paid for from now. `group` is empty if it has none."""
        if group:
            node = replace(node, uid=node.uid or node.name, provider_id=node.name)
            self._listed[group][node.name] = ListedMachine(node.name, "running", node.created)
        price = self._price(node, group)
        return self.bill.open(Machine(node, group, price, self._clock.now, bought=False))

    def draw_boot_time(self, group: str) -> float:
        if self._boot is None and group in self._known and (seen := self._known[group].boot_times):
            return self._random.choice(seen)
        return self._random.uniform(*boot_time(self.groups[group], self._boot))

    def node_of_next_machine(self, group_name: str, offering: OfferingKey = ANY_OFFERING) -> Node:
        group = self.groups[group_name]
        filled = Counter(self.machines[name].node.zone for name in self._listed[group_name])
        fewest = min((filled[zone] for zone in group.zones), default=0)
        choices = {"machine_types": group.machine_types, "zones": [z for z in group.zones if filled[z] == fewest]}
        group = group.model_copy(update={key: (self._random.choice(each),) for key, each in choices.items() if each})
        name = next(name for serial in self._serials if (name := f"{group_name}-{serial}") not in self.names_taken)
        node = configured_node(self._config, self._pools[group_name], group, name)
        known = self._known.get(group_name)
        if group.choose:
            status = known.reported(GroupStatus(group_name)) if known else None
            node = chosen_node(self._config, self._pools[group_name], group, name, offering, status)
        template = known and known.template_for(node)
        if template and (not group.choose or offering.covers(template.node)):
            node = named(template.node, name)
        return replace(
            node,
            uid=name,
            provider_id=name,
            allocatable=Resources({PODS: KUBELET_DEFAULT_PODS, **node.allocatable}),
            taints=tuple(dict.fromkeys((*node.taints, *[Taint(keys.HOLD)] * group.steered))),
        )

    def register(self, machine: Machine) -> None:
        if machine.ended is None:
            listed, name = self._listed[machine.group], machine.node.name
            listed[name] = replace(listed[name], state="running")
            node = replace(machine.node, created=self._clock.now, ready_changed=self._clock.now)
            if machine.group in self._known:
                self._start_agents(node, self._known[machine.group])
            self._cluster.put_node(node)

    def _start_agents(self, node: Node, known: KnownGroup) -> None:
        declared = self._cluster.declared
        if node.volume_limits:
            # The planner learns attach limits from these.
            others = [each for each in declared.csi_nodes if each.name in self._cluster.nodes]
            self._cluster.declare(replace(declared, csi_nodes=[*others, CSINode(node.name, node.volume_limits)]))
        template = known.template_for(node)
        for pod, daemon_set in template.daemons if template else ():
            if daemon_set is None or daemon_set in declared.daemon_sets:
                self._cluster.add_daemon(pod, node.name)

    def end(self, name: str) -> None:
        if group := self.bill.close(name, self._clock.now).group:
            del self._listed[group][name]
        self.deregister(name)

    def deregister(self, name: str) -> None:
        if name in self._cluster.nodes:
            self._cluster.remove_node(name)

    def _add(self, group: str, count: int) -> None:
        self._unfilled[group] += count - len(self._boot_machines(group, count))

    def _boot_machines(self, group: str, count: int, offering: OfferingKey = ANY_OFFERING) -> list[str]:
        """As many as are in stock."""
        filled = min(count, max(0, self.stock[group] - len(self._listed[group]))) if group in self.stock else count
        names = []
        for _ in range(filled):
            machine = self.start(group, offering)
            self._clock.after(self.draw_boot_time(group), partial(self.register, machine))
            names.append(machine.node.name)
        return names
