"""Kubernetes Events, sent in the background so that they never delay a decision, and never as a flood."""

import queue
import threading
import time
from collections import OrderedDict
from typing import Any

import structlog

from poolctl.actuator.api import KubeApi
from poolctl.model.errors import PoolctlError
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.times import format_time

# Judgements: a large drain gets its Events at once, and a flood takes little of the API server's time.
BURST = 50
PER_SECOND = 5.0
# The API server keeps an Event for an hour.
REPEAT_AFTER = 1800.0
# Pods' Events are dropped first, so that a surge cannot crowd out news of a node.
MAX_BACKLOG = {"Pod": 100, "Node": 500}
MAX_REMEMBERED = 20_000

log = structlog.get_logger()


class EventSender:
    def __init__(self, api: KubeApi) -> None:
        self._api = api
        self._backlog: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._sent: OrderedDict[tuple[str, str], float] = OrderedDict()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._deliver, name="events", daemon=True)
        self._thread.start()

    def send(self, about: Pod | Node, reason: str, message: str, warning: bool = False, topic: str = "") -> None:
        """Queue an Event, unless this object had one for the same reason and topic lately or the backlog is full."""
        kind = "Pod" if isinstance(about, Pod) else "Node"
        now, key = time.time(), (about.uid, reason + topic)
        with self._lock:
            while self._sent and (len(self._sent) > MAX_REMEMBERED or next(iter(self._sent.values())) < now):
                self._sent.popitem(last=False)
            if key in self._sent or self._backlog.qsize() >= MAX_BACKLOG[kind]:
                return
            self._sent[key] = now + REPEAT_AFTER
        subject = {"apiVersion": "v1", "kind": kind, "name": about.name, "uid": about.uid}
        if isinstance(about, Pod):
            subject["namespace"] = about.namespace
        self._backlog.put(
            {
                "metadata": {"generateName": f"{about.name[:200].rstrip('.-')}-"},
                "involvedObject": subject,
                "reason": reason,
                "message": message[:1000],
                "type": "Warning" if warning else "Normal",
                "source": {"component": "poolctl"},
                "firstTimestamp": format_time(now),
                "lastTimestamp": format_time(now),
                "count": 1,
            }
        )

    def close(self, wait: float = 2.0) -> None:
        self._backlog.put(None)
        self._thread.join(wait)

    def _deliver(self) -> None:
        paid_until = 0.0
        while event := self._backlog.get():
            now = time.monotonic()
            paid_until = max(paid_until, now - BURST / PER_SECOND) + 1 / PER_SECOND
            time.sleep(max(0.0, paid_until - now))
            try:
                self._api.save("events", event["involvedObject"].get("namespace", "default"), event)
            except PoolctlError as error:
                log.debug("could not record an Event", error=str(error))
