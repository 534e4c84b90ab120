"""The replayed cloud: machines that take time to boot, may be out of stock, and are paid for from their order."""

import itertools
from collections import Counter
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.config.providers import SimulatedProvider
from poolctl.config.schema import Config, NodeGroup
from poolctl.model import keys
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.resources import CPU, MEMORY, PODS, Resources
from poolctl.model.taints import Taint
from poolctl.planner.templates import configured_node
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


class Cloud:
    def __init__(self, config: Config, clock: Clock, cluster: Cluster, boot: BootTime | None, seed: int) -> None:
        self._config, self._clock, self._cluster, self._boot = config, clock, cluster, boot
        self._random = Random(seed)
        self._serials = itertools.count(1)
        self._groups = {group.name: (pool, group) for pool, group in config.node_groups}
        self._sizes: Counter[str] = Counter()
        self._unfilled: Counter[str] = Counter()  # ordered beyond the stock
        self.machines: dict[str, Machine] = {}  # by node name: those that are being paid for
        self.bought: list[Machine] = []
        self.offered: Counter[str] = Counter()
        self.price = 0.0  # per hour, of the machines whose price is known
        self.version = 0
        for name, (_, group) in self._groups.items():
            if isinstance(group.provider, SimulatedProvider):
                self.grow(name, group.provider.target_size or 0)

    def statuses(self) -> list[GroupStatus]:
        return [
            GroupStatus(
                name,
                target_size=self._sizes[name] + self._unfilled[name],
                out_of_stock=f"its stock is {self._stock(name)} nodes" if self._unfilled[name] else "",
            )
            for name in self._groups
        ]

    def grow(self, group: str, count: int) -> None:
        stock = self._stock(group)
        filled = count if stock is None else min(count, stock - self._sizes[group])
        self._unfilled[group] += count - filled
        self.version += 1
        for _ in range(filled):
            self._start(group)

    def cancel(self, group: str, count: int) -> int:
        """Give up what is out of stock, or else the oldest machines that still boot. Returns how many."""
        self.version += 1
        if unfilled := self._unfilled.pop(group, 0):
            return unfilled
        booting = [
            name for name, each in self.machines.items() if each.group == group and name not in self._cluster.nodes
        ]
        for name in booting[:count]:
            self.end(name)
        return len(booting[:count])

    def end(self, name: str) -> None:
        machine = self.machines.pop(name)
        machine.ended = self._clock.now
        self._count(machine, -1)
        if name in self._cluster.nodes:
            self._cluster.remove_node(name)

    def _stock(self, group: str) -> int | None:
        provider = self._groups[group][1].provider
        return provider.stock if isinstance(provider, SimulatedProvider) else None

    def _start(self, group_name: str) -> None:
        pool, group = self._groups[group_name]
        choices = {"machine_types": group.machine_types, "zones": group.zones}
        group = group.model_copy(update={key: (self._random.choice(each),) for key, each in choices.items() if each})
        name = f"{group_name}-{next(self._serials)}"
        node = configured_node(self._config, pool, group, name)
        node = replace(
            node,
            uid=name,
            allocatable=Resources(_KUBELET_DEFAULT_PODS | node.allocatable),
            taints=tuple(dict.fromkeys((*node.taints, *[Taint(keys.HOLD)] * group.steered))),
        )
        listed = self._config.machine_type(group.machine_types[0]).price_per_hour
        price = listed if group.price_per_hour is None else group.price_per_hour
        machine = self.machines[name] = Machine(node, group_name, price, self._clock.now)
        self.bought.append(machine)
        self._count(machine, 1)
        self._clock.after(self._random.uniform(*boot_time(group, self._boot)), lambda: self._register(machine))

    def _register(self, machine: Machine) -> None:
        if machine.ended is None:
            self._cluster.add_node(replace(machine.node, created=self._clock.now, ready_changed=self._clock.now))

    def _count(self, machine: Machine, sign: int) -> None:
        self._sizes[machine.group] += sign
        self.offered.update(machine.node.allocatable * sign)
        self.price = round(self.price + sign * (machine.price or 0.0), 9)
        self.version += 1
