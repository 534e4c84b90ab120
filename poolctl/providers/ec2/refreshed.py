"""Values that are slow to fetch, so that a thread keeps them up to date and no cycle waits."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

import structlog

from poolctl.model.errors import PoolctlError

V = TypeVar("V")

# A throttled or refused call is tried again in the next cycle but one.
RETRY_AFTER = 15.0

log = structlog.get_logger()


class Refreshed(Generic[V]):
    """`value` is the last that was fetched, and stays the same object for as long as it stays equal."""

    def __init__(self, lifetime: float) -> None:
        self.value: V | None = None
        self.error = ""  # why the latest fetch failed
        self._lifetime, self._due, self._fetched = lifetime, 0.0, 0.0
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @property
    def age(self) -> float:
        return time.monotonic() - self._fetched

    def refresh(self, fetch: Callable[[], V]) -> None:
        """Start a fetch if one is due."""
        with self._lock:
            if time.monotonic() >= self._due and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._fetch, args=(fetch,), name="ec2-refresh", daemon=True)
                self._thread.start()

    def await_first(self, deadline: float) -> None:
        if self._thread and self.value is None and not self.error:
            self._thread.join(max(0.0, deadline - time.monotonic()))

    def put(self, value: V) -> None:
        if value != self.value:
            self.value = value
        self.error, self._fetched = "", time.monotonic()
        self._due = self._fetched + self._lifetime

    def _fetch(self, fetch: Callable[[], V]) -> None:
        try:
            self.put(fetch())
        except Exception as error:
            if not isinstance(error, PoolctlError):
                log.exception("provider failed")
            self.error = str(error) if isinstance(error, PoolctlError) else f"its provider failed: {error!r}"
            self._due = time.monotonic() + RETRY_AFTER
