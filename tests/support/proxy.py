"""A loopback relay to the API server that records each request, and can refuse it or lose its answer."""

import contextlib
import json
import re
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

HANG_UP = object()


@dataclass
class Request:
    sender: str  # the name given to `kubeconfig`
    method: str
    path: str
    body: str
    status: int = 0  # the API server's answer; 0 if it was never asked

    @property
    def is_write(self):
        return self.method != "GET"

    @property
    def is_watch(self):
        return "watch=true" in self.path

    def matches(self, pattern):
        """Searches "METHOD path body"."""
        return re.search(pattern, f"{self.method} {self.path} {self.body}") is not None


class Proxy:
    """`before` and `after` hold functions of a request, which are called before and after it is passed on.

    One may return HANG_UP to close the connection, or a status to answer with. Everything is sent with `token`.
    """

    def __init__(self, plane, token):
        self.requests, self.before, self.after = [], [], []
        self._plane, self._token = plane, token
        self._upstream = urllib3.PoolManager(maxsize=64, ca_certs=str(plane.certificate), retries=False)
        self._watches = {}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def kubeconfig(self, sender):
        return self._plane.write_kubeconfig(sender, sender, url=f"http://127.0.0.1:{self._server.server_port}")

    def sent(self, pattern):
        """The matching requests that the API server carried out."""
        return [each for each in list(self.requests) if 200 <= each.status < 300 and each.matches(pattern)]

    def cut_watches(self, pattern=""):
        for response, request in list(self._watches.items()):
            if request.matches(pattern):
                with contextlib.suppress(OSError, RuntimeError, ValueError):
                    response.shutdown()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.cut_watches()

    def relay(self, request, handler):
        self.requests.append(request)
        if _intercepted(self.before, request, handler):
            return
        response = self._upstream.request(
            request.method,
            self._plane.url + request.path,
            body=request.body or None,
            headers={"Authorization": f"Bearer {self._token}", "Content-Type": handler.headers.get("Content-Type", "")},
            preload_content=not request.is_watch,
        )
        request.status = response.status
        if _intercepted(self.after, request, handler):
            response.close()
        elif not request.is_watch:
            handler.answer(response.status, response.data)
        else:
            self._watches[response] = request
            try:
                handler.stream(response)
            finally:
                del self._watches[response]
                response.close()


def _intercepted(hooks, request, handler):
    for hook in list(hooks):
        if (verdict := hook(request)) is HANG_UP:
            handler.close_connection = True
            return True
        if verdict:
            handler.answer(verdict, json.dumps({"kind": "Status", "code": verdict, "message": "injected"}).encode())
            return True
    return False


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Either side may be killed at any moment.
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            super().handle()
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        sender = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.proxy.relay(Request(sender, self.command, self.path, body), self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def answer(self, status, content):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def stream(self, response):
        self.send_response(response.status)
        self.send_header("Connection", "close")
        self.end_headers()
        while chunk := response.read1(2**16):
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass
