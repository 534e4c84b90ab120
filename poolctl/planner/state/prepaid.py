"""Which machines the config's `prepaid` amounts pay for. A machine is covered whole, or not at all."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from poolctl.config.prepaid import Prepaid
from poolctl.config.schema import NodeGroup
from poolctl.model.node import Node
from poolctl.model.prices import capacity_type_of
from poolctl.model.resources import CPU


@dataclass(eq=False)
class Commitment:
    """One entry, and how much of it is taken."""

    spec: Prepaid
    used: float = 0.0
    machines: int = 0
    worth: float = 0.0  # what they would otherwise cost an hour

    @property
    def left(self) -> float:
        return self.spec.amount - self.used

    def weight(self, node: Node, group: NodeGroup, price: float) -> float:
        """How much of it the machine would take; infinite if it is not for such machines."""
        on_demand = capacity_type_of(node, group.capacity_type) == "on-demand"
        if not (on_demand and self.spec.covers(group.name, node.machine_type, node.zone)):
            return math.inf
        # A kubelet holds back less than one core.
        weight = {"nodes": 1, "cpu": math.ceil(node.allocatable[CPU] / 1000), "perHour": price}[self.spec.unit]
        return weight or math.inf


def commitments_of(entries: Iterable[Prepaid]) -> list[Commitment]:
    """The narrowest first, as clouds apply them, so that the wider ones are left for other machines."""
    return [
        Commitment(each)
        for each in sorted(entries, key=lambda each: (not each.zone, not each.family, each.unit == "perHour"))
    ]


def cover(commitments: Sequence[Commitment], node: Node, group: NodeGroup, price: float) -> Commitment | None:
    """Charge the machine to the first that has room for it."""
    for each in commitments:
        if (weight := each.weight(node, group, price)) <= each.left + 1e-9:
            each.used += weight
            each.machines += 1
            each.worth += price
            return each
    return None
