"""Visitors share a process with the loop, so they work one at a time, and only for a share of the time."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

SHARE = 0.25
# In CPU seconds: enough to open the overview of 5,000 nodes, and then a node and a pod, without waiting.
BURST = 15.0
PATIENCE = 15.0


class Busy(Exception):
    """This visitor's turn would not come soon enough."""


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._credit, self._counted = BURST, time.monotonic()

    @contextmanager
    def take(self) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE
        if not self._lock.acquire(timeout=PATIENCE):
            raise Busy
        try:
            now = time.monotonic()
            self._credit, self._counted = min(BURST, self._credit + (now - self._counted) * SHARE), now
            if (rest := -self._credit / SHARE) > 0:
                if now + rest > deadline:
                    raise Busy
                time.sleep(rest)
            began = time.thread_time()
            try:
                yield
            finally:
                self._credit -= time.thread_time() - began
        finally:
            self._lock.release()
