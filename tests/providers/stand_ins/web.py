"""Loopback HTTP servers that can carry a request out and then lose its answer."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


class WebServer:
    """Subclasses give `answer(method, path, headers, body) -> (status, content type, body)`."""

    def __init__(self):
        self.lose_answer_to = None  # a pattern for the next request that is carried out but not answered
        self.lose_request = None  # likewise, but it is not carried out
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                text = f"{self.command} {self.path} {body.decode()}"
                if outer._strikes("lose_request", text):
                    return
                status, content_type, content = outer.answer(self.command, self.path, self.headers, body)
                if outer._strikes("lose_answer_to", text):
                    return
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def _strikes(self, fault, text):
        if getattr(self, fault) and re.search(getattr(self, fault), text):
            setattr(self, fault, None)
            return True
        return False

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Relay(WebServer):
    """Passes requests on to another loopback server."""

    def __init__(self, upstream, certificate=None, token=None):
        super().__init__()
        self.before = None  # called with each request's method and path
        self._upstream = upstream
        self._extra = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = urllib3.PoolManager(maxsize=16, ca_certs=certificate and str(certificate), retries=False)

    def write_kubeconfig(self, path):
        """For a relay to an API server."""
        config = {
            "clusters": [{"name": "relay", "cluster": {"server": self.url}}],
            "users": [{"name": "relay", "user": {}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay", "user": "relay"}}],
            "current-context": "relay",
        }
        path.write_text(json.dumps(config))
        return path

    def answer(self, method, path, headers, body):
        if self.before:
            self.before(method, path)
        kept = {key: value for key, value in headers.items() if key.lower() not in ("host", "accept-encoding")}
        response = self._http.request(method, self._upstream + path, body=body or None, headers=self._extra | kept)
        return response.status, response.headers.get("Content-Type", "text/plain"), response.data
