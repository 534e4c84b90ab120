"""Saying what was done: one record feeds the log, the metrics, the dashboard and the object's Events."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import structlog

from poolctl.actuator.interfaces import Clock, Events
from poolctl.model.node import Node

# The dashboard keeps a thousand orders, and one for a surge may serve thousands of workloads.
_MOST_NAMED = 100

log = structlog.get_logger()


class Action(StrEnum):
    ORDERED = "Ordered"
    ORDER_FAILED = "OrderFailed"
    ORDER_CANCELLED = "OrderCancelled"
    DRAIN_STARTED = "DrainStarted"
    DRAIN_UNDONE = "DrainUndone"
    EVICTED = "Evicted"
    REMOVED = "Removed"
    REMOVAL_FAILED = "RemovalFailed"
    RELEASED = "Released"
    HOLD_EXPIRED = "HoldExpired"
    CLASS_BACKOFF = "ClassBackoff"
    INTERRUPTED = "Interrupted"
    MARKET_AVOIDED = "MarketAvoided"
    TEMPLATE_MISMATCH = "TemplateMismatch"
    ROLLOUT_STOPPED = "RolloutStopped"

    @property
    def is_warning(self) -> bool:
        return self not in (Action.ORDERED, Action.DRAIN_STARTED, Action.EVICTED, Action.REMOVED, Action.RELEASED)


@dataclass(frozen=True, slots=True)
class Decision:
    at: float
    action: Action
    group: str
    node: str  # empty when it concerns the whole group
    message: str
    workloads: tuple[tuple[str, int], ...] = ()  # of an order: how many pods of each it is for, the largest first
    machines: tuple[tuple[str, int], ...] = ()  # of an order: how many of each kind, as far as that is known


class Journal:
    def __init__(self, clock: Clock, events: Events, listener: Callable[[Decision], None]) -> None:
        self.events = events
        self._clock, self._listener = clock, listener

    def record_order(self, group: str, message: str, workloads: Counter[str], machines: Counter[str]) -> None:
        largest = workloads.most_common(_MOST_NAMED)
        log.info(message, action=Action.ORDERED.value, group=group, workloads=dict(largest))
        kinds = tuple(machines.most_common(_MOST_NAMED))
        self._listener(Decision(self._clock.time(), Action.ORDERED, group, "", message, tuple(largest), kinds))

    def record(self, action: Action, group: str, message: str, node: Node | None = None) -> None:
        about = {"node": node.name} if node else {}
        (log.warning if action.is_warning else log.info)(message, action=action.value, group=group, **about)
        self._listener(Decision(self._clock.time(), action, group, node.name if node else "", message))
        # An eviction is the pod's Event, and every steered node is released.
        if node and action not in (Action.EVICTED, Action.RELEASED):
            self.events.send(node, action.value, message, warning=action.is_warning)
