"""The machines that are paid for, and those that were."""

from collections import Counter
from dataclasses import dataclass

from poolctl.model.node import Node
from poolctl.planner.state.pricing import Price


@dataclass(slots=True)
class Machine:
    node: Node
    group: str  # empty if it has none
    price: Price
    ordered: float
    ended: float | None = None
    bought: bool = True  # during the replay, by an autoscaler


class Bill:
    def __init__(self) -> None:
        self.machines: dict[str, Machine] = {}  # those that are being paid for, by node name
        self.all: list[Machine] = []
        self.removed: Counter[str] = Counter()  # by reason
        self.offered: Counter[str] = Counter()
        self.price = 0.0  # per hour, estimates included

    def open(self, machine: Machine) -> Machine:
        self.machines[machine.node.name] = machine
        self.all.append(machine)
        self._count(machine, 1)
        return machine

    def close(self, name: str, now: float) -> Machine:
        machine = self.machines.pop(name)
        machine.ended = now
        self._count(machine, -1)
        return machine

    def _count(self, machine: Machine, sign: int) -> None:
        self.offered.update(machine.node.allocatable * sign)
        self.price = round(self.price + sign * machine.price.per_hour, 9)
