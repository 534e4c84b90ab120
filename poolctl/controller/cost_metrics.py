"""Cost by namespace, for Prometheus. It is worked out on a scrape's thread, and so costs a cycle nothing."""

import threading
import time
from typing import NamedTuple

from poolctl.actuator.cycle import Cycle
from poolctl.cost.bill import bill_of
from poolctl.cost.shares import largest, split

MAX_NAMESPACES = 100
OTHERS = "(other)"  # no namespace can have this name
# Splitting the bill reads every pod.
_EVERY = 60.0


class CostFigures(NamedTuple):
    by_namespace: dict[str, float]
    apart: dict[str, float]  # idle, daemons and reservation
    estimated: float


class CostMeter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[object, float, CostFigures] | None = None

    def figures(self, cycle: Cycle) -> CostFigures:
        with self._lock:
            last = self._last
            # The actuator gives the same plan for as long as nothing changes.
            if last is None or (last[0] is not cycle.plan and time.monotonic() >= last[1]):
                # A small cluster is cheap enough to follow closely.
                wait = min(_EVERY, len(cycle.observed.state.pods) / 1000)
                self._last = last = cycle.plan, time.monotonic() + wait, _figures(cycle)
            return last[2]


def _figures(cycle: Cycle) -> CostFigures:
    state = cycle.observed.state
    bill = bill_of(state, cycle.observed.config)
    shares, idle = split(state, bill, "namespace", cycle.plan.capacity_groups)
    apart = {kind: sum(each.per_hour for each in shares if each.kind == kind) for kind in ("daemons", "reservation")}
    estimated = sum(each.price.per_hour for each in bill.values() if each.price.quoted is None)
    return CostFigures(largest(shares, MAX_NAMESPACES, OTHERS), apart | {"idle": sum(idle.values())}, estimated)
