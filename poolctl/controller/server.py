"""The HTTP endpoints. All are read-only."""

import gzip
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qsl

import structlog
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from poolctl.controller.status import STUCK_AFTER, Status
from poolctl.model.errors import InputError, PoolctlError

RELAYED_HEADER = "Poolctl-Relayed"  # on a request: a standby sent it
LEADER_HEADER = "Poolctl-Leader"  # on its answer: the identity under which the sender holds the Lease

_TEXT = "text/plain; charset=utf-8"
_POLICY = "default-src 'none'"
_PLAIN_PATHS = ("/metrics", "/healthz", "/readyz")
# Each holds a thread and a page until it has been read. They take turns at the work, so more would only wait longer.
_MOST_VISITORS = 16

log = structlog.get_logger()


class Visit(NamedTuple):
    path: str
    query: Mapping[str, str]
    relayed: bool = False


class Page(NamedTuple):
    code: HTTPStatus
    html: str
    policy: str  # its content security policy
    leader: str = ""  # this process's identity, if it leads


Dashboard = Callable[[Status, Visit], Page | None]  # None for a path that it does not have


class _Answer(NamedTuple):
    code: HTTPStatus
    kind: str
    body: bytes
    headers: Mapping[str, str] = {}


def parse_address(text: str) -> tuple[str, int]:
    host, colon, port = text.strip().rpartition(":")
    if not (colon and port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
        raise InputError(
            f"--listen: {text[:60]!r} is not an address; write it like 127.0.0.1:8080, :8080 or [::1]:8080"
        )
    return host.strip("[]"), int(port)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128  # so that a burst of visitors does not get a probe refused

    def __init__(
        self, address: tuple[str, int], status: Status, registry: CollectorRegistry, dashboard: Dashboard | None
    ) -> None:
        self.status, self.registry, self.dashboard = status, registry, dashboard
        self.visitors = threading.BoundedSemaphore(_MOST_VISITORS)
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        try:
            super().__init__(address, _Handler)
        except (OSError, TypeError) as error:
            raise PoolctlError(
                f"cannot listen on {address[0]}:{address[1]}: {error}; choose another with --listen"
            ) from error
        threading.Thread(target=self.serve_forever, args=[0.1], name="http", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("an HTTP connection failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path in _PLAIN_PATHS:
            self._send(lambda: self._plain(path))
        elif self.server.visitors.acquire(blocking=False):
            try:
                self._send(lambda: self._page(Visit(path, dict(parse_qsl(query)), RELAYED_HEADER in self.headers)))
            finally:
                self.server.visitors.release()
        else:
            self._send(lambda: _probe(False, "too many visitors at once; try again in a moment"))

    do_HEAD = do_GET

    def _send(self, answer: Callable[[], _Answer]) -> None:
        try:
            code, kind, body, own = answer()
        except Exception:
            log.exception("could not answer an HTTP request")
            code, kind, body, own = _Answer(HTTPStatus.INTERNAL_SERVER_ERROR, _TEXT, b"internal error; see the log\n")
        headers = {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'",
            "X-Content-Type-Options": "nosniff",
            **own,
        }
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def _plain(self, path: str) -> _Answer:
        if path == "/metrics":
            encode, kind = choose_encoder(self.headers.get("Accept", ""))
            return _Answer(HTTPStatus.OK, kind, encode(self.server.registry))
        if path == "/healthz":
            return _health(self.server.status)
        return _probe(self.server.status.synced, "the cluster has not been read yet")

    def _page(self, visit: Visit) -> _Answer:
        page = self.server.dashboard(self.server.status, visit) if self.server.dashboard else None
        if page is None:
            return _Answer(HTTPStatus.NOT_FOUND, _TEXT, b"not found; try /, /metrics, /healthz or /readyz\n")
        body = page.html.encode(errors="replace")
        headers = {"Content-Security-Policy": f"{page.policy}; frame-ancestors 'none'"}
        if visit.relayed and page.leader:
            headers[LEADER_HEADER] = page.leader
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=3), "gzip"
        return _Answer(page.code, "text/html; charset=utf-8", body, headers)

    def log_message(self, format: str, *args: object) -> None:
        """Probes and scrapes would drown the log."""


def _health(status: Status) -> _Answer:
    """It fails only while nothing can be done, since that restarts the process. Lesser problems are listed."""
    problems = [f"{part}: {' '.join(message.split())}" for part, message in status.problems.items()]
    if status.stuck:
        problems.append(f"the loop has been stuck for over {STUCK_AFTER:g}s")
    if status.stuck or status.failing:
        return _probe(False, "\n".join(problems))
    return _Answer(HTTPStatus.OK, _TEXT, "\n".join(["degraded" if problems else "ok", *problems, ""]).encode())


def _probe(ok: bool, problem: str) -> _Answer:
    if ok:
        return _Answer(HTTPStatus.OK, _TEXT, b"ok\n")
    return _Answer(HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, f"{problem}\n".encode())
