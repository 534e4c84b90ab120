"""The two ConfigMaps: the ledger, which only the Lease holder writes, and the pauses, which operators write."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, TypeVar

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from poolctl.actuator import ledger as ledger_format
from poolctl.actuator.api import KubeApi
from poolctl.actuator.ledger import FORMAT_VERSION, Ledger
from poolctl.actuator.salvage import UNREADABLE, fitted, salvaged
from poolctl.kube.client import KubeClient
from poolctl.kube.errors import ApiError
from poolctl.model.errors import InputError, PoolctlError
from poolctl.model.groups import ControllerState, Pause

LEASE = "poolctl"
STATE = "poolctl-state"
PAUSES = "poolctl-pauses"
DEFAULT_NAMESPACE = "kube-system"
_KEY = "state.json"
_ATTEMPTS = 5
_VERSION = re.compile(r'"version"\s*:\s*"?v?(\d{1,4})\b')

T = TypeVar("T")

log = structlog.get_logger()


class Trouble(StrEnum):
    """What may be wrong with the stored state, or with the queue of notices."""

    STATE = "state"  # the ledger cannot be read or written, so nothing is done
    STATE_REPAIRED = "state_repaired"
    PAUSES = "pauses"
    QUEUE = "interruption_queue"


Report = Callable[[Trouble, str], None]  # an empty message says that the trouble is over


def report_nothing(trouble: Trouble, message: str) -> None:
    """The reporter for commands that do one job and end, whose log says it all."""


class _Versioned(Struct):
    version: int


class _Pauses(_Versioned):
    pauses: tuple[Pause, ...] = ()


class _Damaged(PoolctlError):
    pass


class _StoredText:
    """One JSON document in a ConfigMap. A write succeeds only over the revision that was last read or written."""

    def __init__(self, api: KubeApi, namespace: str, name: str) -> None:
        self._api, self._namespace, self._name = api, namespace, name
        self._stored: dict[str, Any] = {}
        self.damaged = False

    @property
    def text(self) -> str:
        return str(self._stored.get("data", {}).get(_KEY, ""))

    def read(self, decode: Callable[[str], T]) -> T | None:
        self._stored, self.damaged = self._api.get("configmaps", self._namespace, self._name) or {}, False
        if not any(self._content.values()):
            return None
        where = f"ConfigMap {self._namespace}/{self._name}"
        if (version := _version_of(self.text)) > FORMAT_VERSION:
            raise PoolctlError(f"{where} has format {version}, newer than {FORMAT_VERSION}; upgrade poolctl")
        try:
            return decode(self.text)
        except UNREADABLE as error:
            self.damaged = True
            raise _Damaged(f"{where}: {_KEY} is damaged ({str(error)[:300]})") from error

    def write(self, text: str) -> str:
        """Returns the name of a copy of what it replaced, if that was damaged or was not poolctl's."""
        content = self._content
        foreign = content["binaryData"] or content["data"].keys() - {_KEY}
        copy = self._keep_copy() if self.damaged or foreign else ""
        # Anything else in the ConfigMap would take from the room that the document may need.
        manifest = {"metadata": self._stored.get("metadata", {"name": self._name}), "data": {_KEY: text}}
        self._stored, self.damaged = self._api.save("configmaps", self._namespace, manifest), False
        return copy

    @property
    def _content(self) -> dict[str, dict[str, str]]:
        return {key: self._stored.get(key) or {} for key in ("data", "binaryData")}

    def _keep_copy(self) -> str:
        """Save the damaged content under a name made from it, so that a second attempt makes no second copy."""
        digest = hashlib.sha256(msgspec.json.encode(self._content, order="sorted")).hexdigest()
        name = f"{self._name}-damaged-{digest[:10]}"
        try:
            self._api.save("configmaps", self._namespace, {"metadata": {"name": name}, **self._content})
        except ApiError as error:
            if error.status != 409:
                raise
        log.warning("kept a copy of a damaged ConfigMap", namespace=self._namespace, copy=name)
        return name


def _version_of(text: str) -> int:
    """A later format need not be one that this release can parse."""
    try:
        return msgspec.json.decode(text, type=_Versioned, strict=False).version
    except UNREADABLE:
        return max(map(int, _VERSION.findall(text)), default=0)


class LedgerStore:
    """The next save replaces a damaged ledger by the last one that this process knew, or by what is left of it."""

    def __init__(self, api: KubeApi, namespace: str, report: Report = report_nothing) -> None:
        self._document = _StoredText(api, namespace, STATE)
        self._report = report
        self._ledger: Ledger | None = None
        self._saved = ""

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            with self._reporting():
                self._ledger = self._read()
            self._saved = fitted(self._ledger)
        return self._ledger

    def save(self) -> None:
        """Store any change. After a failure the ledger is read afresh, since the write may or may not have landed."""
        ledger, self._ledger = self.ledger, None
        if (text := fitted(ledger)) != self._saved or self._document.damaged:
            with self._reporting():
                copy = self._document.write(text)
            if copy:
                self._report(
                    Trouble.STATE_REPAIRED, f"ConfigMap {STATE} was damaged and is rewritten; {copy} is a copy"
                )
        self._ledger, self._saved = ledger, text
        self._report(Trouble.STATE, "")

    def _read(self) -> Ledger:
        try:
            return self._document.read(ledger_format.decode) or Ledger()
        except _Damaged as error:
            log.warning("going on with what is known of the stored state", error=str(error))
            return salvaged(self._saved or self._document.text)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except PoolctlError as error:
            self._report(Trouble.STATE, str(error))
            raise


class PauseStore:
    """Damaged pauses count as those last read, and a pause of all removals. Only an operator replaces them."""

    def __init__(self, api: KubeApi, namespace: str, report: Report = report_nothing) -> None:
        self._document = _StoredText(api, namespace, PAUSES)
        self._report = report
        self._known: tuple[Pause, ...] = ()

    def read(self) -> tuple[Pause, ...]:
        try:
            self._known = self._document.read(lambda text: msgspec.json.decode(text, type=_Pauses).pauses) or ()
        except _Damaged as error:
            self._report(Trouble.PAUSES, f"{error}, so nothing is removed; correct it, or run `poolctl resume`")
            return (*self._known, Pause(only_removals=True, assumed=True))
        except PoolctlError as error:
            self._report(Trouble.PAUSES, str(error))
            raise
        self._report(Trouble.PAUSES, "")
        return self._known

    def change(self, edit: Callable[[tuple[Pause, ...]], tuple[Pause, ...]]) -> tuple[Pause, ...]:
        """Apply `edit` without losing another operator's change. Returns the pauses that it was applied to."""
        for _ in range(_ATTEMPTS):
            before = tuple(replace(each, assumed=False) for each in self.read())
            try:
                if (after := edit(before)) != before or self._document.damaged:
                    self._document.write(msgspec.json.encode(_Pauses(FORMAT_VERSION, after)).decode())
            except ApiError as error:
                if error.status != 409:
                    raise
            else:
                return before
        raise PoolctlError(f"ConfigMap {PAUSES} keeps changing; try again")


def find_namespace(client: KubeClient, given: str | None) -> str:
    """The namespace of the Lease and state: the one given, else where a poolctl has run before, else kube-system."""
    if given:
        return given
    try:
        found = KubeApi(client).namespaces_with("leases", LEASE)
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning(f"assuming --namespace {DEFAULT_NAMESPACE}, having no right to look for the controller's Lease")
        return DEFAULT_NAMESPACE
    if len(found) > 1:
        raise InputError(f"poolctl has a Lease in several namespaces ({', '.join(found)}); choose with --namespace")
    return found[0] if found else DEFAULT_NAMESPACE


def read_memory(client: KubeClient, namespace: str | None, now: float | None = None) -> ControllerState:
    """What the controller would plan with. It never writes."""
    api, namespace = KubeApi(client), find_namespace(client, namespace)
    try:
        pauses, ledger = PauseStore(api, namespace).read(), LedgerStore(api, namespace).ledger
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning("planning without the controller's orders, back-offs and pauses", error=str(error))
        return ControllerState()
    return ledger.memory(pauses, time.time() if now is None else now)
