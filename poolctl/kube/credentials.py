"""Finding the cluster as kubectl does, and keeping the credentials for it fresh."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies

import structlog
import urllib3
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from poolctl.model.errors import InputError, PoolctlError
from poolctl.model.yaml_documents import yaml_documents

CONNECTIONS = 48  # a watch for each kind, and the actuator's parallel writes
RENEW_AFTER = 240.0
RETRY_AFTER = 5.0  # after a failed renewal: a third of the Lease, and far less than a token outlives RENEW_AFTER
LOGIN_TIMEOUT = 120.0  # a credential plug-in may be waiting for a person

_SILENT = f"the kubeconfig's credential plug-in gave no answer in {LOGIN_TIMEOUT:.0f}s"
_TRANSPORT = ("host", "ssl_ca_cert", "cert_file", "key_file", "verify_ssl", "tls_server_name", "proxy")

Loader = Callable[[Any], None]  # fills in a Configuration

log = structlog.get_logger()


def find_cluster(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Loader:
    """--kubeconfig, else $KUBECONFIG, else ~/.kube/config, else the pod's service account."""
    if kubeconfig and not os.path.exists(kubeconfig):
        raise InputError(f"--kubeconfig: {kubeconfig} does not exist")
    named = [kubeconfig] if kubeconfig else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = [os.path.expanduser(name) for name in named if name]
    files = {path: content for path in paths if (content := _read_kubeconfig(path))}
    if not files:
        if "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context):
            return _load_in_cluster
        raise PoolctlError(
            f"found no cluster: there is no kubeconfig in {', '.join(paths)}. "
            "Name one with --kubeconfig or KUBECONFIG, read a dump with --from FILE, or try --demo"
        )
    # kubectl takes the first file's current context; the kubernetes package would take the last one's.
    context = context or next(filter(None, (each.get("current-context") for each in files.values())), None)
    if not context:
        raise InputError(f"{', '.join(files)}: no current-context is set; choose one with --context")
    return partial(_load_kubeconfig, os.pathsep.join(files), context)


def _read_kubeconfig(path: str) -> dict[str, Any] | None:
    try:
        content = next(yaml_documents(Path(path).read_bytes(), path), None)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{path}: cannot read the kubeconfig: {error.strerror}") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{path}: is not a kubeconfig")
    return content


def _load_kubeconfig(paths: str, context: str, settings: Any) -> None:
    try:
        with _logged_errors() as failures:
            config.load_kube_config(paths, context, settings, persist_config=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # the package lets many kinds of error out for a malformed file
        raise InputError(f"{paths}: cannot use the context {context!r}: {error}") from error
    if failures:
        raise PoolctlError(f"the kubeconfig's credential plug-in failed: {' '.join(failures[0].split())[:500]}")
    if not settings.host:
        raise InputError(f"{paths}: the cluster of the context {context!r} has no server")


@contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """The kubernetes package only logs a failed plug-in, and goes on with no credentials."""
    thread, errors = threading.get_ident(), []

    def passes(record: logging.LogRecord) -> bool:
        if ours := record.thread == thread and record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return not ours

    logging.root.addFilter(passes)
    try:
        yield errors
    finally:
        logging.root.removeFilter(passes)


def _load_in_cluster(settings: Any) -> None:
    try:
        config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
    except (config.ConfigException, OSError) as error:
        raise PoolctlError(f"cannot use the pod's service account: {error}") from error


class Access(NamedTuple):
    server: str
    authorization: str | None
    pool: urllib3.PoolManager
    transport: tuple[object, ...]


class Credentials:
    """Loads them in a thread of its own, since the kubernetes package runs credential plug-ins with no timeout.

    While they cannot be renewed, the last ones stay in use: only the server knows when those expire.
    """

    def __init__(self, load: Loader) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._loading: Future[None] | None = None
        self._access: Access | None = None
        self._started = 0.0
        self.failure = ""  # why the last renewal failed
        try:
            self._start_loading().result(LOGIN_TIMEOUT)
        except TimeoutError:
            raise PoolctlError(_SILENT) from None

    def current(self) -> Access:
        if time.monotonic() - self._started > (RENEW_AFTER if self._is_fresh else RETRY_AFTER):
            self._start_loading()
        assert self._access is not None
        return self._access

    def renew(self, refused: Access, timeout: float) -> bool:
        """Whether there are now other credentials than those that were refused."""
        if self.current() == refused:
            with suppress(PoolctlError, TimeoutError):
                self._start_loading().result(timeout)
        return self.current() != refused

    @property
    def _is_fresh(self) -> bool:
        return not self.failure and self._loading is not None and self._loading.done()

    def _start_loading(self) -> Future[None]:
        with self._lock:
            if self._loading and not self._loading.done() and time.monotonic() - self._started > LOGIN_TIMEOUT:
                self._note_failure(_SILENT)
                self._loading = None
            if self._loading is None or self._loading.done():
                self._started = time.monotonic()
                self._loading = Future()
                threading.Thread(target=self._finish, args=[self._loading], name="credentials", daemon=True).start()
            return self._loading

    def _finish(self, loading: Future[None]) -> None:
        try:
            self._access = self._open()
        except Exception as error:
            if self._access:
                self._note_failure(str(error))
            loading.set_exception(error)
        else:
            if self.failure:
                log.info("renewed the credentials")
            self.failure = ""
            loading.set_result(None)

    def _note_failure(self, failure: str) -> None:
        if not self.failure:
            log.warning("could not renew the credentials; the last ones stay in use", error=failure)
        self.failure = failure

    def _open(self) -> Access:
        settings = Configuration(host="", proxy="", retries=False)
        settings.host, settings.connection_pool_maxsize, settings.keep_alive = "", CONNECTIONS, True
        self._load(settings)
        if "://" not in settings.host:
            settings.host = f"https://{settings.host}"
        try:
            address = urlsplit(settings.host)
            if not settings.proxy and address.hostname not in ("localhost", "127.0.0.1", "::1"):
                settings.proxy = getproxies().get(address.scheme)
            pool = RESTClientObject(settings).pool_manager
        except (ValueError, ImportError) as error:
            raise InputError(f"cannot use the server {settings.host}: {error}") from error
        transport = tuple(getattr(settings, name) for name in _TRANSPORT)
        if before := self._access:
            if settings.host != before.server:
                raise PoolctlError("the kubeconfig now names another server")  # never change cluster while running
            if transport == before.transport:
                pool = before.pool
        token = settings.api_key.get("BearerToken")
        return Access(settings.host, token.strip() if token else None, pool, transport)
