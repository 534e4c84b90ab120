"""The two ConfigMaps: the ledger, which only the Lease holder writes, and the pauses, which operators write."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import structlog
from msgspec import Struct

from poolctl.actuator import ledger as ledger_format
from poolctl.actuator.api import KubeApi
from poolctl.actuator.ledger import FORMAT_VERSION, Ledger
from poolctl.kube.client import KubeClient
from poolctl.kube.errors import ApiError
from poolctl.model.errors import InputError, PoolctlError
from poolctl.model.groups import Memory, Pause

LEASE = "poolctl"
STATE = "poolctl-state"
PAUSES = "poolctl-pauses"
DEFAULT_NAMESPACE = "kube-system"
_KEY = "state.json"
_ATTEMPTS = 5

T = TypeVar("T")

log = structlog.get_logger()


class _Versioned(Struct):
    version: int


class _Pauses(_Versioned):
    pauses: tuple[Pause, ...] = ()


class _StoredText:
    """One JSON document in a ConfigMap. A write succeeds only over the revision that was last read or written."""

    def __init__(self, api: KubeApi, namespace: str, name: str) -> None:
        self._api, self._namespace, self._name = api, namespace, name
        self._stored: dict[str, Any] | None = None

    @property
    def text(self) -> str | None:
        return self._stored.get("data", {}).get(_KEY) if self._stored else None

    def read(self, decode: Callable[[str], T]) -> T | None:
        self._stored = self._api.get("configmaps", self._namespace, self._name)
        if self.text is None:
            return None
        where = f"ConfigMap {self._namespace}/{self._name}"
        try:
            version = msgspec.json.decode(self.text, type=_Versioned).version
            if version > FORMAT_VERSION:
                raise PoolctlError(f"{where} has format {version}, newer than {FORMAT_VERSION}; upgrade poolctl")
            return decode(self.text)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise PoolctlError(f"{where}: {_KEY} is damaged ({error}); correct it or delete the ConfigMap") from error

    def write(self, text: str) -> None:
        stored = self._stored or {"metadata": {"name": self._name}}
        self._stored = self._api.save("configmaps", self._namespace, {**stored, "data": {_KEY: text}})


class LedgerStore:
    def __init__(self, api: KubeApi, namespace: str) -> None:
        self._document = _StoredText(api, namespace, STATE)
        self._ledger: Ledger | None = None
        self._saved = ""

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            self._ledger = self._document.read(ledger_format.decode) or Ledger()
            self._saved = ledger_format.encode(self._ledger)
        return self._ledger

    def save(self) -> None:
        """Store any change. After a failure the ledger is read afresh, since the write may or may not have landed."""
        ledger, self._ledger = self.ledger, None
        if (text := ledger_format.encode(ledger)) != self._saved:
            self._document.write(text)
        self._ledger, self._saved = ledger, text


class PauseStore:
    def __init__(self, api: KubeApi, namespace: str) -> None:
        self._document = _StoredText(api, namespace, PAUSES)

    def read(self) -> tuple[Pause, ...]:
        return self._document.read(lambda text: msgspec.json.decode(text, type=_Pauses).pauses) or ()

    def change(self, edit: Callable[[tuple[Pause, ...]], tuple[Pause, ...]]) -> tuple[Pause, ...]:
        """Apply `edit` without losing another operator's change. Returns the pauses that it was applied to."""
        for _ in range(_ATTEMPTS):
            before = self.read()
            try:
                if (after := edit(before)) != before:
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


def read_memory(client: KubeClient, namespace: str | None, now: float | None = None) -> Memory:
    """What the controller would plan with. It never writes."""
    api, namespace = KubeApi(client), find_namespace(client, namespace)
    try:
        pauses, ledger = PauseStore(api, namespace).read(), LedgerStore(api, namespace).ledger
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning("planning without the controller's orders, back-offs and pauses", error=str(error))
        return Memory()
    return ledger.memory(pauses, time.time() if now is None else now)
