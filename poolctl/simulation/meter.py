"""Sums over time: of the whole replay, and of each step of its timeline."""

from collections import Counter
from collections.abc import Mapping

from poolctl.model.resources import PODS
from poolctl.simulation.bill import Bill
from poolctl.simulation.cluster import Cluster

STEPS = 240


class Step:
    """Amounts are multiplied by the seconds for which they held."""

    def __init__(self) -> None:
        self.price = self.nodes = 0.0
        self.most_waiting = 0
        self.requested: dict[str, float] = {}
        self.offered: dict[str, float] = {}


class Meter:
    def __init__(self, cluster: Cluster, bill: Bill, start: float, end: float) -> None:
        self._cluster, self._bill, self._start = cluster, bill, start
        self.width = (end - start) / STEPS
        self.steps = [Step() for _ in range(STEPS)]
        self.most_nodes = 0
        self.reserved: dict[str, int] = {}  # the slots of each capacity group that has been in force, at its peak
        self.missing: Mapping[str, int] = {}  # reserved slots with no room, by capacity group
        self.short_seconds: dict[str, float] = {}
        self.missing_slot_seconds: dict[str, float] = {}
        self.most_missing: Counter[str] = Counter()

    def hold(self, since: float, until: float) -> None:
        """Nothing changes between these moments."""
        if until <= since:
            return
        self.most_nodes = max(self.most_nodes, len(self._bill.machines))
        if short := Counter({name: count for name, count in self.missing.items() if count}):
            _add(self.short_seconds, dict.fromkeys(short, 1), until - since)
            _add(self.missing_slot_seconds, short, until - since)
            self.most_missing |= short
        since, until = since - self._start, until - self._start
        for index in range(int(since / self.width), min(int(until / self.width) + 1, STEPS)):
            seconds = min(until, (index + 1) * self.width) - max(since, index * self.width)
            if seconds > 0:
                self._fill(self.steps[index], seconds)

    def _fill(self, step: Step, seconds: float) -> None:
        step.price += self._bill.price * seconds
        step.nodes += len(self._bill.machines) * seconds
        step.most_waiting = max(step.most_waiting, len(self._cluster.waiting))
        _add(step.requested, self._cluster.requested, seconds)
        _add(step.offered, self._bill.offered, seconds)


def _add(sums: dict[str, float], amounts: Mapping[str, int], seconds: float) -> None:
    for name, amount in amounts.items():
        if amount and name != PODS:
            sums[name] = sums.get(name, 0.0) + amount * seconds
