"""Virtual time, which jumps from one event to the next."""

import heapq
import itertools
import math
from collections.abc import Callable


class Clock:
    def __init__(self, start: float) -> None:
        self.now = start
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._sequence = itertools.count()

    def time(self) -> float:
        return self.now

    monotonic = time

    @property
    def next_event(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def at(self, moment: float, event: Callable[[], object]) -> None:
        """Events of one moment happen in the order in which they were added."""
        heapq.heappush(self._events, (max(moment, self.now), next(self._sequence), event))

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        self.at(self.now + seconds, event)

    def advance(self, moment: float) -> None:
        self.now = moment
        while self.next_event <= moment:
            heapq.heappop(self._events)[2]()
