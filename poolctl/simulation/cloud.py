"""The replayed cloud: machines that take time to boot, may be out of stock, and are paid for from their order."""

import itertools
from collections import Counter
from dataclasses import dataclass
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
from poolctl.model.resources import CPU, MEMORY, PODS, Resources
from poolctl.model.taints import Taint
from poolctl.planner.state.pricing import PriceBook
from poolctl.planner.state.templates import configured_node
from poolctl.providers.base import Provider, needs_growth, size_after_cancel
from poolctl.simulation.clock import Clock
from poolctl.simulation.cluster import Cluster

_KUBELET_DEFAULT_PODS = Resources({PODS: 110})


class BootTime(NamedTuple):
    shortest: float
    longest: float


DEFAULT_BOOT_TIME = BootTime(60.0, 120.0)


@dataclass(slots=True)
class Machine:
    node: Node
    group: str
    price: float | None
    ordered: float
    ended: float | None = None


def undescribed(config: Config) -> list[str]:
    """What the config leaves to be learnt from live nodes or a provider, of which a replay has none."""
    problems = []
    for pool, group in config.node_groups:
        if not group.machine_types:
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

    def __init__(self, config: Config, clock: Clock, cluster: Cluster, boot: BootTime | None, seed: int) -> None:
        self.groups = {group.name: group for _, group in config.node_groups}
        self._pools = {group.name: pool for pool, group in config.node_groups}
        self._config, self._clock, self._cluster, self._boot = config, clock, cluster, boot
        self._prices = PriceBook(cluster.declared, config)
        self._random = Random(seed)
        self._serials = itertools.count(1)
        self._listed: dict[str, dict[str, ListedMachine]] = {name: {} for name in self.groups}
        self._unfilled: Counter[str] = Counter()  # ordered beyond the stock
        self.stock: dict[str, int] = {}  # the most machines that a group can have
        self.machines: dict[str, Machine] = {}  # those that are being paid for, by node name, which is their id too
        self.bought: list[Machine] = []
        self.removed: Counter[str] = Counter()  # by reason
        self.offered: Counter[str] = Counter()
        self.price = 0.0  # per hour, of the machines whose price is known
        for name, group in self.groups.items():
            if isinstance(group.provider, SimulatedProvider):
                if group.provider.stock is not None:
                    self.stock[name] = group.provider.stock
                self._add(name, group.provider.target_size or 0)

    def size(self, group: str) -> int:
        return len(self._listed[group]) + self._unfilled[group]

    def read(self) -> list[GroupStatus]:
        return [
            GroupStatus(
                name,
                target_size=self.size(name),
                machines=tuple(listed.values()),
                out_of_stock=f"its stock is {len(listed)} nodes" if self._unfilled[name] else "",
            )
            for name, listed in self._listed.items()
        ]

    def grow(self, group: str, seen: int, target: int) -> None:
        if needs_growth(self.size(group), seen, target):
            self._add(group, target - seen)

    def cancel(self, group: str, seen: int, target: int) -> int:
        machines = len(self._listed[group])
        self._unfilled[group] = size_after_cancel(self.size(group), seen, target, machines) - machines
        return self.size(group)

    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int) -> None:
        """It has no minimum size."""

    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        if provider_id in self.machines:
            self.removed[node.annotations.get(keys.DRAIN_REASON, "") if node else "NeverRegistered"] += 1
            self.end(provider_id)

    def start(self, group: str) -> Machine:
        """A machine that is paid for from now, and has yet to register."""
        node = self.node_of_next_machine(group)
        price = self._prices.of(node, self.groups[group]).quoted
        machine = self.machines[node.name] = Machine(node, group, price, self._clock.now)
        self._listed[group][node.name] = ListedMachine(node.name, "creating", self._clock.now)
        self.bought.append(machine)
        self._count(machine, 1)
        return machine

    def node_of_next_machine(self, group_name: str) -> Node:
        group = self.groups[group_name]
        filled = Counter(self.machines[name].node.zone for name in self._listed[group_name])
        fewest = min((filled[zone] for zone in group.zones), default=0)
        choices = {"machine_types": group.machine_types, "zones": [z for z in group.zones if filled[z] == fewest]}
        group = group.model_copy(update={key: (self._random.choice(each),) for key, each in choices.items() if each})
        name = f"{group_name}-{next(self._serials)}"
        node = configured_node(self._config, self._pools[group_name], group, name)
        return replace(
            node,
            uid=name,
            provider_id=name,
            allocatable=Resources(_KUBELET_DEFAULT_PODS | node.allocatable),
            taints=tuple(dict.fromkeys((*node.taints, *[Taint(keys.HOLD)] * group.steered))),
        )

    def register(self, machine: Machine) -> None:
        if machine.ended is None:
            listed, name = self._listed[machine.group], machine.node.name
            listed[name] = replace(listed[name], state="running")
            self._cluster.put_node(replace(machine.node, created=self._clock.now, ready_changed=self._clock.now))

    def end(self, name: str) -> None:
        machine = self.machines.pop(name)
        machine.ended = self._clock.now
        del self._listed[machine.group][name]
        self._count(machine, -1)
        self.deregister(name)

    def deregister(self, name: str) -> None:
        if name in self._cluster.nodes:
            self._cluster.remove_node(name)

    def _add(self, group: str, count: int) -> None:
        filled = min(count, max(0, self.stock[group] - len(self._listed[group]))) if group in self.stock else count
        self._unfilled[group] += count - filled
        for _ in range(filled):
            machine = self.start(group)
            boot = self._random.uniform(*boot_time(self.groups[group], self._boot))
            self._clock.after(boot, partial(self.register, machine))

    def _count(self, machine: Machine, sign: int) -> None:
        self.offered.update(machine.node.allocatable * sign)
        self.price = round(self.price + sign * (machine.price or 0.0), 9)
