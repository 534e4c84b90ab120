"""Short memories. Losing them costs a call or a wait, never a machine."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from poolctl.providers.base import SETTLE_TIME, NotNow, OutcomeUnknown

V = TypeVar("V")

TEMPLATE_LIFETIME = 300.0


class Recent(Generic[V]):
    """Values that are forgotten after `lifetime` seconds."""

    def __init__(self, lifetime: float) -> None:
        self._lifetime = lifetime
        self._entries: dict[Hashable, tuple[float, V]] = {}

    def put(self, key: Hashable, value: V) -> None:
        now = time.monotonic()
        self._entries.pop(key, None)
        self._entries[key] = now + self._lifetime, value
        # Entries are in order of expiry.
        for oldest in list(self._entries):
            if self._entry(oldest):
                break
            self._entries.pop(oldest, None)

    def get(self, key: Hashable) -> V | None:
        entry = self._entry(key)
        return entry[1] if entry else None

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def fetch(self, key: Hashable, read: Callable[[], V]) -> V:
        if entry := self._entry(key):
            return entry[1]
        value = read()
        self.put(key, value)
        return value

    def _entry(self, key: Hashable) -> tuple[float, V] | None:
        entry = self._entries.get(key)
        return entry if entry and entry[0] > time.monotonic() else None


class Raised:
    """A read can lag behind a write. Planning from the old size would buy twice, or lower a size that was raised."""

    def __init__(self) -> None:
        self._sizes: Recent[tuple[int, int]] = Recent(SETTLE_TIME)

    def note(self, group: str, before: int, after: int) -> None:
        earlier = self._sizes.get(group)
        self._sizes.put(group, (earlier[0] if earlier else before, after))

    def size(self, group: str, reported: int) -> int:
        """The size that was written, until the provider reports it or some other that it cannot have had before."""
        before, after = self._sizes.get(group) or (0, 0)
        if before <= reported < after:
            return after
        self.forget(group)
        return reported

    def forget(self, group: str) -> None:
        self._sizes.forget(group)


class Unanswered:
    """Keeps a write that would count twice from being sent again while the first may still land."""

    def __init__(self) -> None:
        self._sent: Recent[bool] = Recent(SETTLE_TIME)

    @contextmanager
    def sending(self, key: Hashable) -> Iterator[None]:
        if self._sent.get(key):
            raise NotNow(f"an earlier call went unanswered, and is given {SETTLE_TIME:g}s to take effect")
        try:
            yield
        except OutcomeUnknown:
            self._sent.put(key, True)
            raise
