"""Following a live cluster, and writing what changes as a recording."""

import time
from collections import deque
from collections.abc import Collection
from typing import Any

from poolctl.kube.cache import ClusterCache
from poolctl.kube.client import KubeClient
from poolctl.kube.kinds import DAEMON_SET, KINDS, POD, RUNTIME_CLASS, Kind, assemble
from poolctl.kube.mirror import Timing
from poolctl.kube.recording import Writer

# A recording that is cut off in a quiet spell loses at most this much of it.
_MARK_EVERY = 5.0


class Recorder:
    """Watches queue their changes, with the time. One other thread calls `begin` and then `catch_up`."""

    def __init__(self, client: KubeClient, predicates: Collection[str] = (), timing: Timing | None = None) -> None:
        self._queue: deque[tuple[float, Kind, str, Any]] = deque()
        self.cache = ClusterCache(client, predicates, timing, self._note)
        self._unadmitted: dict[Kind, dict[str, Any]] = {DAEMON_SET: {}, RUNTIME_CLASS: {}}
        self._origin = self._marked = 0.0
        self._behind = False

    @property
    def elapsed(self) -> float:
        return self._at(time.time())

    def begin(self, writer: Writer, start: float) -> None:
        """Once the cache is synced. Pods go last, so that a cut among them leaves the rest whole."""
        self._origin = start
        listed = [self._queue.popleft() for _ in range(len(self._queue))]
        for _, kind, key, value in sorted(listed, key=lambda each: (each[1] is POD, KINDS.index(each[1]))):
            self._write(writer, 0.0, kind, key, value)
        writer.mark(0.0, "listed")

    def catch_up(self, writer: Writer) -> None:
        behind = bool(self.cache.stale)
        if behind and not self._behind:
            writer.mark(self._marked, "behind")
        for _ in range(len(self._queue)):
            moment, kind, key, value = self._queue.popleft()
            self._write(writer, self._at(moment), kind, key, value)
        now = self.elapsed
        if self._behind and not behind:
            writer.mark(now, "current")
        self._behind = behind
        if now >= self._marked + _MARK_EVERY:
            self._marked = now
            writer.mark(now)

    def _note(self, kind: Kind, key: str, value: Any) -> None:
        self._queue.append((time.time(), kind, key, value))

    def _at(self, moment: float) -> float:
        # The wall clock, since a monotonic one stands still while a laptop sleeps.
        return round(max(0.0, moment - self._origin), 2)

    def _write(self, writer: Writer, at: float, kind: Kind, key: str, value: Any) -> None:
        if kind not in self._unadmitted:
            writer.change(at, kind, key, value)
            return
        # As in a snapshot, a RuntimeClass is part of the DaemonSets that use it.
        if value is None:
            self._unadmitted[kind].pop(key, None)
            if kind is DAEMON_SET:
                writer.change(at, kind, key, None)
        else:
            self._unadmitted[kind][key] = value
        for each in assemble({kind: found.values() for kind, found in self._unadmitted.items()}).daemon_sets:
            writer.change(at, DAEMON_SET, DAEMON_SET.key(each.namespace, each.name), each)
