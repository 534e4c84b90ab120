"""All of a config's node groups behind one object, so that no provider can fail or stall another."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress

import structlog

from poolctl.model.errors import PoolctlError
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.providers.base import Launch, Launched, OutcomeUnknown, Provider, ProviderError

READ_TIMEOUT = 15.0
_PREPARE_TIMEOUT = 120.0
# A standby learns of the leader's orders only by looking.
_CATCH_UP_INTERVAL = 2.0

log = structlog.get_logger()


class ProviderSet:
    """Writes raise ProviderError (nothing changed), its subclass NotNow, OutcomeUnknown, or what the guard raises."""

    def __init__(self, providers: Sequence[Provider], read_timeout: float = READ_TIMEOUT) -> None:
        self._providers = providers
        self._by_group = {name: provider for provider in providers for name in provider.groups}
        # Each write decides from what it has just read, so two on one group must not interleave.
        self._writing = {name: threading.Lock() for name in self._by_group}
        self._read_timeout = read_timeout
        self._overdue: dict[Provider, Future[list[GroupStatus]]] = {}
        self._wake = threading.Event()
        self._closed = False
        self._background: threading.Thread | None = None

    def prepare(self) -> None:
        """Wait for what providers fetch in the background, for a command that reads only once."""
        for provider in self._providers:
            # `read` meets the same error, and reports it.
            with suppress(Exception):
                provider.prepare(_PREPARE_TIMEOUT)

    def read(self) -> list[GroupStatus]:
        """Every group's status, by name. It never writes or raises: a group that cannot be read has `error` set."""
        # A provider that is still busy with an earlier read is not waited for again. Its late answer is dropped,
        # because it may be older than a write.
        self._overdue = {provider: read for provider, read in self._overdue.items() if not read.done()}
        reads = {provider: _start_read(provider) for provider in self._providers if provider not in self._overdue}
        wait(reads.values(), self._read_timeout)
        statuses: list[GroupStatus] = []
        for provider in self._providers:
            if provider in reads and reads[provider].done():
                statuses += reads[provider].result()
            else:
                self._overdue[provider] = reads.get(provider) or self._overdue[provider]
                statuses += _failed(provider, f"its provider did not answer within {self._read_timeout:g}s")
        return sorted(statuses, key=lambda status: status.name)

    def grow(self, group: str, seen: int, target: int) -> None:
        """Raise the size to `target`, unless it is there already. NotNow if it is no longer `seen`."""
        try:
            with self._writer(group) as provider:
                provider.grow(group, seen, target)
        finally:
            self._wake.set()

    def launch(self, group: str, seen: int, offering: OfferingKey, count: int) -> list[str]:
        """Start machines of one offering, and return their provider ids. CannotLaunch if only `grow` will do."""
        try:
            with self._writer(group) as provider:
                return provider.launch(group, seen, offering, count)
        finally:
            self._wake.set()

    def launch_all(self, group: str, seen: int | None, launches: Sequence[Launch]) -> Iterator[Launched]:
        """Results come as they are known, so that those before a call that goes unanswered are not lost."""
        try:
            with self._writer(group) as provider:
                yield from provider.launch_all(group, seen, launches)
        finally:
            self._wake.set()

    def repeats_launches(self, group: str) -> bool:
        return group in self._by_group and self._by_group[group].repeats_launches

    def writes_absolute_size(self, group: str) -> bool:
        return group in self._by_group and self._by_group[group].writes_absolute_size

    def cancel(self, group: str, seen: int, target: int) -> int:
        """Lower the size towards `target`, but never below the machines that exist. Returns the size that is left."""
        with self._writer(group) as provider:
            return provider.cancel(group, seen, target)

    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int = 0) -> None:
        """Ask before a drain. `leaving` counts the group's other drains, whose machines are not yet removed."""
        with _contained(group, ProviderError):
            self._provider(group).check_removal(group, provider_id, node, leaving)

    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        """End one machine and lower the size by one. `node` is None for a machine that never registered."""
        with self._writer(group) as provider:
            provider.remove(group, provider_id, node)

    def catch_up(self) -> float:
        """Let simulated machines that are due register. Returns when the next one is due."""
        due = math.inf
        for provider in self._providers:
            try:
                due = min(due, provider.catch_up())
            except PoolctlError as error:
                log.warning("provider could not catch up", groups=sorted(provider.groups), error=str(error))
        return due

    def start(self, leading: threading.Event) -> None:
        """Catch up in the background whenever `leading` is set, until closed."""
        self._background = threading.Thread(target=self._keep_up, args=(leading,), name="providers", daemon=True)
        self._background.start()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        if self._background:
            self._background.join(self._read_timeout)
        for provider in self._providers:
            provider.close()

    def _provider(self, group: str) -> Provider:
        if group not in self._by_group:
            raise ProviderError(f"the config gives node group {group} no provider")
        return self._by_group[group]

    @contextmanager
    def _writer(self, group: str) -> Iterator[Provider]:
        provider = self._provider(group)
        with self._writing[group], _contained(group, OutcomeUnknown):
            yield provider

    def _keep_up(self, leading: threading.Event) -> None:
        while not self._closed:
            self._wake.clear()
            due = math.inf
            try:
                if leading.is_set():
                    due = self.catch_up()
            except Exception:
                log.exception("provider could not catch up")
            self._wake.wait(min(_CATCH_UP_INTERVAL, max(0.0, due - time.time())))


@contextmanager
def _contained(group: str, failure: type[PoolctlError]) -> Iterator[None]:
    """An error that a provider did not foresee fails its own group, and not the whole cycle."""
    try:
        yield
    except PoolctlError:
        raise
    except Exception as error:
        log.exception("provider failed", groups=[group])
        raise failure(f"its provider failed: {error!r}") from error


def _start_read(provider: Provider) -> Future[list[GroupStatus]]:
    read: Future[list[GroupStatus]] = Future()
    # Not an executor, whose threads would keep the process from exiting while a provider hangs.
    threading.Thread(target=lambda: read.set_result(_read(provider)), name="provider-read", daemon=True).start()
    return read


def _read(provider: Provider) -> list[GroupStatus]:
    try:
        found = {status.name: status for status in provider.read()}
    except PoolctlError as error:
        return _failed(provider, str(error))
    except Exception as error:
        log.exception("provider failed", groups=sorted(provider.groups))
        return _failed(provider, f"its provider failed: {error!r}")
    return [found.get(name) or GroupStatus(name, error="its provider did not report it") for name in provider.groups]


def _failed(provider: Provider, error: str) -> list[GroupStatus]:
    return [GroupStatus(name, error=error) for name in provider.groups]
