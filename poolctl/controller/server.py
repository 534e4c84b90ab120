"""The HTTP endpoints. All are read-only."""

import socket
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

import structlog
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from poolctl.controller.status import STUCK_AFTER, Status
from poolctl.model.errors import InputError, PoolctlError

Dashboard = Callable[[Status], str]  # renders one self-contained HTML page

_TEXT = "text/plain; charset=utf-8"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"

log = structlog.get_logger()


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

    def __init__(
        self, address: tuple[str, int], status: Status, registry: CollectorRegistry, dashboard: Dashboard | None
    ) -> None:
        self.status, self.registry, self.dashboard = status, registry, dashboard
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        try:
            super().__init__(address, _Handler)
        except (OSError, TypeError) as error:
            raise PoolctlError(
                f"cannot listen on {address[0]}:{address[1]}: {error}; choose another with --listen"
            ) from error
        threading.Thread(target=self.serve_forever, name="http", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("an HTTP connection failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        try:
            code, kind, body = self._answer(self.path.partition("?")[0])
        except Exception:
            log.exception("could not answer an HTTP request")
            code, kind, body = HTTPStatus.INTERNAL_SERVER_ERROR, _TEXT, b"internal error; see the log\n"
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        status = self.server.status
        if path == "/metrics":
            encode, kind = choose_encoder(self.headers.get("Accept", ""))
            return HTTPStatus.OK, kind, encode(self.server.registry)
        if path == "/healthz":
            return _health(status)
        if path == "/readyz":
            return _probe(status.synced, "the cluster has not been read yet")
        if path == "/" and self.server.dashboard:
            return HTTPStatus.OK, "text/html; charset=utf-8", self.server.dashboard(status).encode(errors="replace")
        return HTTPStatus.NOT_FOUND, _TEXT, b"not found; try /metrics, /healthz or /readyz\n"

    def log_message(self, format: str, *args: object) -> None:
        """Probes and scrapes would drown the log."""


def _health(status: Status) -> tuple[HTTPStatus, str, bytes]:
    """It fails only while nothing can be done, since that restarts the process. Lesser problems are listed."""
    problems = [f"{part}: {' '.join(message.split())}" for part, message in status.problems.items()]
    if status.stuck:
        problems.append(f"the loop has been stuck for over {STUCK_AFTER:g}s")
    if status.stuck or status.failing:
        return _probe(False, "\n".join(problems))
    return HTTPStatus.OK, _TEXT, "\n".join(["degraded" if problems else "ok", *problems, ""]).encode()


def _probe(ok: bool, problem: str) -> tuple[HTTPStatus, str, bytes]:
    return (HTTPStatus.OK, _TEXT, b"ok\n") if ok else (HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, f"{problem}\n".encode())
