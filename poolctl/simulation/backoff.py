"""The order of kube-scheduler's queue among pods of one priority.

A pod that finds no node is tried again when room may have appeared, after a back-off that doubles with each try. A
scheduler with nothing else to do takes those pods early, in the order in which their back-offs end. So while nodes
arrive one after another, a pod that has just come goes before those that the nodes were bought for.
"""

from collections.abc import Collection
from typing import NamedTuple

_FIRST, _LONGEST = 1.0, 10.0  # the defaults of podInitialBackoffSeconds and podMaxBackoffSeconds


class _Tried(NamedTuple):
    until: float
    backoff: float


class Backoffs:
    def __init__(self) -> None:
        self._tried: dict[str, _Tried] = {}

    def turn(self, key: str, now: float) -> float:
        return max(now, self._tried[key].until) if key in self._tried else now

    def note(self, waiting: Collection[str], now: float, *, retried: bool) -> None:
        """These pods still have no node. Without `retried`, only the new ones have had a try."""
        before, self._tried = self._tried, {}
        for key in waiting:
            tried = before.get(key)
            if tried is None or retried:
                backoff = min(2 * tried.backoff, _LONGEST) if tried else _FIRST
                tried = _Tried(now + backoff, backoff)
            self._tried[key] = tried
