"""A copy of all objects of one kind, kept current by listing and then watching in a thread."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import structlog
from msgspec import Raw, Struct

from poolctl.kube.client import KubeClient, Watch
from poolctl.kube.errors import ApiError, refusal
from poolctl.kube.kinds import POD_TEMPLATE, Kind
from poolctl.kube.live import Reading, explain, is_absent, list_kind, read_object

log = structlog.get_logger()

# Is told an object's kind, key and new value, which is None once it has gone. It is called on the watch's thread.
Listener = Callable[[Kind, str, Any], None]


@dataclass(frozen=True)
class Timing:
    # The server is asked to end each watch after this long. One that outlives it by `grace` is silent or behind.
    watch: int = 20
    grace: float = 10.0
    first_retry: float = 0.2
    last_retry: float = 5.0
    absent_retry: float = 20.0  # how often to look for a kind that is not served; as often as a watch is renewed


class _Event(Struct):
    type: str
    object: Raw


class _Position(Struct, rename="camel"):
    resource_version: str


class _Bookmark(Struct):
    metadata: _Position


class _Failure(Struct):
    code: int = 500


class _Stopped(Exception):
    pass


_decode_event = msgspec.json.Decoder(_Event).decode


class Mirror:
    def __init__(self, client: KubeClient, kind: Kind, timing: Timing, listener: Listener | None = None) -> None:
        self._listener = listener
        self._client = client
        self._kind = kind
        self._path = kind.path
        self._missing_since: float | None = None  # when the server first denied knowing a kind that has objects here
        self._timing = timing
        self._changed = threading.Condition()
        self._objects: dict[str, Any] = {}
        self._values: tuple[Any, ...] | None = ()
        self._unreadable: dict[str, str] = {}
        self._position = ""  # the resourceVersion reached; empty when a list is needed
        self._fault = f"{kind.plural} have not been listed yet"
        self._trusted_until = float("inf")
        self._watch: Watch | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"watch-{kind.plural}", daemon=True)
        self.synced = False  # it has been complete at least once, or is not worth waiting for
        self.required = False  # see Kind.required_by
        self.version = 0

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if watch := self._watch:
            watch.interrupt()
        self._set_fault("the cache has stopped")

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def get(self, key: str) -> Any:
        return self._objects.get(key)

    def values(self) -> tuple[Any, ...]:
        with self._changed:
            if self._values is None:
                self._values = tuple(self._objects.values())
            return self._values

    def problems(self) -> list[str]:
        """Why this copy may be out of date or partial."""
        with self._changed:
            if self._fault:
                return [self._fault]
            if time.monotonic() > self._trusted_until:
                return [f"the watch of {self._kind.plural} is silent or behind"]
            return list(self._unreadable.values())

    def wait_until_synced(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self.synced or self._stopping.is_set(), timeout) and self.synced

    def wait_until_seen(self, resource_version: str, timeout: float) -> bool:
        def seen() -> bool:
            # Within one kind these are decimal numbers that only grow.
            return (len(self._position), self._position) >= (len(resource_version), resource_version)

        with self._changed:
            return self._changed.wait_for(lambda: seen() or self._stopping.is_set(), timeout) and seen()

    def _run(self) -> None:
        delay = self._timing.first_retry
        while not self._stopping.is_set():
            started = time.monotonic()
            least = self._attempt()
            if time.monotonic() - started >= self._timing.watch / 2:
                delay = self._timing.first_retry
                self._stopping.wait(least)
            else:  # also when the server ends each watch at once, without an error
                self._stopping.wait(max(least, delay * random.uniform(0.5, 1)))
                delay = min(2 * delay, self._timing.last_retry)

    def _attempt(self) -> float:
        """List if need be, then watch until that ends. Returns the least time to wait before the next attempt."""
        try:
            if not self._position:
                self._list()
            self._follow()
        except _Stopped:
            pass
        except ApiError as error:
            return self._recover(error)
        except Exception as error:  # such as a malformed event; a thread that died would leave the copy frozen
            self._set_fault(f"the watch of {self._kind.plural} failed: {error}")
            self._position = ""
        return 0

    def _recover(self, error: ApiError) -> float:
        verb = "watch" if self._position else "list"
        if (verb == "list" or error.status == 403) and self._is_absent(error):
            if error.status == 403 and (self._position or not self.synced):
                # Most clusters have no use for a given custom kind, nor for the templates that such kinds name.
                if self._kind.custom or self._kind is POD_TEMPLATE:
                    log.info(f"{self._kind.plural} are not read, for want of the right", kind=self._kind.id)
                else:
                    log.warning(f"{self._kind.plural} are taken not to exist", error=explain(self._kind, verb, error))
            self._replace([], "")
            self._trust(float("inf"))
            return self._timing.absent_retry
        self._set_fault(explain(self._kind, verb, error), expected=error.status == 410)
        if self._kind.custom and (error.status == 403 or error.outcome_unknown):
            with self._changed:  # such as a conversion webhook that is down, perhaps for want of a node
                self.synced = True
                self._changed.notify_all()
        # 504 says that our position is ahead of the server's, as after etcd is restored from a backup.
        if error.status in (404, 410, 504) or (error.status == 403 and self._kind.custom):
            self._position = ""
        return min(error.retry_after, self._timing.last_retry)

    def _is_absent(self, error: ApiError) -> bool:
        held = self._kind.custom and bool(self._objects)
        if held and error.status == 404:
            # Deleting a definition deletes its objects first, so this is more likely a server that has just started.
            self._missing_since = self._missing_since or time.monotonic()
            return time.monotonic() - self._missing_since >= self._timing.absent_retry
        return is_absent(self._client, self._kind, error, self.required or held)

    def _list(self) -> None:
        def read(content: Raw) -> Reading:
            if self._stopping.is_set():
                raise _Stopped
            reading = read_object(self._kind, content)
            known = self._objects.get(reading.key)
            # Keeping the old value spares holding the cluster twice.
            return reading._replace(value=known) if reading.problem or known == reading.value else reading

        readings, position, self._path = list_kind(self._client, self._kind, read)
        self._replace(readings, position)

    def _replace(self, readings: list[Reading], position: str) -> None:
        objects = {reading.key: reading.value for reading in readings if reading.value is not None}
        with self._changed:
            if objects != self._objects:
                before, self._objects = self._objects, objects
                self._touch(*(key for key in before | objects if before.get(key) is not objects.get(key)))
            self._unreadable = {reading.key: reading.problem for reading in readings if reading.problem}
            self._position, self._missing_since = position, None
            self._changed.notify_all()

    def _follow(self) -> None:
        patience = self._timing.watch + self._timing.grace
        with self._client.watch(self._path, self._position, self._timing.watch, patience) as watch:
            self._watch = watch
            self._trust(patience)
            if self._stopping.is_set():
                return
            opened = time.monotonic()
            for line in watch:
                self._apply(_decode_event(line))
        if time.monotonic() - opened < self._timing.watch / 2:
            self._set_fault(f"the server ended the watch of {self._kind.plural} early", expected=True)

    def _apply(self, event: _Event) -> None:
        if event.type == "ERROR":
            code = msgspec.json.decode(event.object, type=_Failure).code
            raise refusal(self._client.server, f"the watch of {self._path}", code, bytes(event.object))
        if event.type == "BOOKMARK":
            reading = Reading("", msgspec.json.decode(event.object, type=_Bookmark).metadata.resource_version)
        else:
            reading = read_object(self._kind, event.object)
        with self._changed:
            self._unreadable.pop(reading.key, None)
            if event.type == "DELETED":
                if self._objects.pop(reading.key, None) is not None:
                    self._touch(reading.key)
            elif reading.problem:
                self._unreadable[reading.key] = reading.problem
            elif self._objects.get(reading.key) != reading.value:
                self._objects[reading.key] = reading.value
                self._touch(reading.key)
            self._position = reading.resource_version
            self._changed.notify_all()

    def _touch(self, *keys: str) -> None:
        self._values = None
        self.version += 1
        if self._listener:
            for key in keys:
                self._listener(self._kind, key, self._objects.get(key))

    def _trust(self, seconds: float) -> None:
        with self._changed:
            if not self._stopping.is_set():
                self._fault, self._trusted_until, self.synced = "", time.monotonic() + seconds, True
                self._changed.notify_all()

    def _set_fault(self, fault: str, *, expected: bool = False) -> None:
        with self._changed:
            news, self._fault = fault != self._fault, fault
            self._changed.notify_all()
        if news and not expected and not self._stopping.is_set():
            log.warning("cannot follow the cluster", resource=self._kind.plural, error=fault)
