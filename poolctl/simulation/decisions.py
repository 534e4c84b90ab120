"""The controller's journal, on virtual time and with no cluster to send Events to."""

from collections import Counter

import structlog

from poolctl.actuator.events import EventSender
from poolctl.actuator.journal import Action, Journal
from poolctl.model.node import Node
from poolctl.model.times import format_time
from poolctl.simulation.clock import Clock

log = structlog.get_logger()


class _NoEvents(EventSender):
    def __init__(self) -> None:
        pass

    def send(self, *_: object, **__: object) -> None:
        pass


class Decisions(Journal):
    def __init__(self, clock: Clock) -> None:
        self.events = _NoEvents()
        self.counts: Counter[Action] = Counter()
        self.first_message: dict[Action, str] = {}
        self._virtual = clock

    def record(self, action: Action, group: str, message: str, node: Node | None = None) -> None:
        self.counts[action] += 1
        self.first_message.setdefault(action, f"{node.name if node else group}: {message}")
        about = {"node": node.name} if node else {}
        log.info(message, at=format_time(self._virtual.now), action=action.value, group=group, **about)
