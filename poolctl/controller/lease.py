"""One writer at a time, by a coordination.k8s.io Lease.

No two clocks are compared. A candidate takes over once it has itself watched the Lease go unrenewed for its whole
duration, and the holder stops writing after two thirds of that, counted from before it sent its last renewal.
"""

import math
import secrets
import socket
import threading
import time
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import structlog

from poolctl.actuator.api import KubeApi
from poolctl.actuator.store import LEASE
from poolctl.kube.errors import ApiError
from poolctl.model.errors import PoolctlError

DEFAULT_DURATION = 15.0
_WRITING_SHARE = 2 / 3
_ROUNDS_PER_DURATION = 10
_DASHBOARD = "poolctl.io/dashboard"

log = structlog.get_logger()


class NotLeader(PoolctlError):
    """A write was refused because this process does not hold the Lease, or has not held it throughout."""


class Address(NamedTuple):
    host: str
    port: int


class Holder(NamedTuple):
    """Who holds the Lease, as far as this process can tell at this moment."""

    identity: str = ""
    is_us: bool = False
    is_live: bool = False  # it has been seen to renew the Lease recently enough that it may write
    address: Address | None = None  # of its dashboard
    failure: str = ""  # why this process cannot read or renew the Lease

    @property
    def host(self) -> str:
        """In a cluster, the name of its pod."""
        return self.identity.rpartition("_")[0] or self.identity


class _Dashboard(msgspec.Struct, rename="camel"):
    """An annotation of the Lease. It names its writer, since a holder that knows nothing of it leaves it in place."""

    format_version: Literal[1]
    holder: str
    host: str
    port: Annotated[int, msgspec.Meta(gt=0, lt=2**16)]


class Lease:
    def __init__(self, api: KubeApi, namespace: str, duration: float = DEFAULT_DURATION) -> None:
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.holder = ""  # as last seen
        self.failure = ""  # why the last attempt to read or renew it failed
        self.address: Address | None = None  # of this process's dashboard, for the standbys
        self._annotation = ""
        self._api, self._namespace, self._duration = api, namespace, duration
        self._terms = 0
        # On both clocks: the monotonic one stands still while a machine is suspended, and the other can be set back.
        self._deadlines = (-math.inf, -math.inf)
        self._watched: dict[str, Any] | None = None
        self._watched_since = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="lease", daemon=True)

    @property
    def term(self) -> int | None:
        """A number for this unbroken stretch of holding the Lease, or None while it is not held."""
        monotonic, wall = self._deadlines
        return self._terms if time.monotonic() < monotonic and time.time() < wall else None

    def current_holder(self) -> Holder:
        """For any thread. It needs no answer from the API server, so it stays true while that gives none."""
        identity = self.holder
        if identity == self.identity:
            return Holder(identity, True, self.term is not None, self.address, self.failure)
        is_live = bool(identity) and time.monotonic() < self._expiry()
        return Holder(identity, False, is_live, _address_of(identity, self._annotation), self.failure)

    def _expiry(self) -> float:
        return self._watched_since + float((self._watched or {}).get("leaseDurationSeconds", self._duration))

    def check(self, term: int | None) -> None:
        """Call before each write. What was decided in an earlier term may be out of date, so it is refused too."""
        if term is None or term != self.term:
            raise NotLeader(f"this process no longer holds the Lease {self._namespace}/{LEASE}")

    def start(self) -> None:
        """Compete for the Lease and renew it, in the background."""
        self._thread.start()

    def take(self) -> int:
        """Acquire the Lease, waiting out a dead holder but not a live one, and keep it. Returns the term."""
        self._try()
        first = self._watched
        while (term := self.term) is None:
            if self._watched != first and first is not None:
                raise PoolctlError(
                    f"{self.holder} holds the Lease {self._namespace}/{LEASE}; "
                    "only one poolctl may write, so stop it first"
                )
            time.sleep(self._duration / _ROUNDS_PER_DURATION / 3)
            self._try()
            first = first or self._watched
        self.start()
        return term

    def release(self) -> None:
        """Stop competing, and let a standby take over at once."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(self._duration)
        held, self._deadlines = self.holder == self.identity, (-math.inf, -math.inf)
        try:
            if held and (lease := self._read()) and lease["spec"].get("holderIdentity") == self.identity:
                self._write({**lease, "spec": {**lease["spec"], "holderIdentity": ""}})
        except PoolctlError as error:
            log.warning("could not release the Lease; it will expire", error=str(error))

    def _keep(self) -> None:
        while True:
            try:
                self._try()
                self.failure = ""
            except Exception as error:
                if str(error) != self.failure:
                    log.warning("could not acquire or renew the Lease", error=str(error))
                self.failure = str(error)
            if self._stopping.wait(self._duration / _ROUNDS_PER_DURATION):
                return

    def _try(self) -> None:
        lease = self._read() or {"metadata": {"name": LEASE}}
        spec = lease.get("spec", {})
        holder, annotations = spec.get("holderIdentity") or "", lease["metadata"].get("annotations") or {}
        if spec != self._watched and holder:
            self._watched, self._watched_since = spec, time.monotonic()
        self.holder, self._annotation = holder, annotations.get(_DASHBOARD, "")
        ours = self.holder == self.identity
        if not ours:
            self._deadlines = (-math.inf, -math.inf)
            if self.holder and time.monotonic() < self._expiry():
                return
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = {"holderIdentity": self.identity, "leaseDurationSeconds": math.ceil(self._duration), "renewTime": stamp}
        if not ours:
            claim |= {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if self.address:
            annotations |= {_DASHBOARD: msgspec.json.encode(_Dashboard(1, self.identity, *self.address)).decode()}
        sent = time.monotonic(), time.time()
        try:
            self._write({**lease, "metadata": lease["metadata"] | {"annotations": annotations}, "spec": spec | claim})
        except ApiError as error:
            if error.status != 409:
                raise
            return
        if self.term is None:
            self._terms += 1
        self.holder = self.identity
        self._deadlines = (sent[0] + self._duration * _WRITING_SHARE, sent[1] + self._duration * _WRITING_SHARE)

    def _read(self) -> dict[str, Any] | None:
        return self._api.get("leases", self._namespace, LEASE, timeout=self._duration / 3)

    def _write(self, lease: dict[str, Any]) -> None:
        self._api.save("leases", self._namespace, lease, timeout=self._duration / 3)


def _address_of(holder: str, annotation: str) -> Address | None:
    try:
        given = msgspec.json.decode(annotation, type=_Dashboard)
    except msgspec.DecodeError:
        return None
    return Address(given.host, given.port) if given.holder == holder else None
