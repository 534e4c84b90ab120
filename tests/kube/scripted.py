"""A loopback server with scripted answers, for the faults that a real API server cannot be made to show."""

import json
import threading
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

SILENCE, HANG_UP = object(), object()


class Call(NamedTuple):
    method: str
    path: str
    query: dict
    authorization: str


def page(*items, version="1", more=""):
    return 200, {"items": items, "metadata": {"resourceVersion": version, "continue": more}}


def refusal(code, message="no"):
    return code, {"kind": "Status", "code": code, "message": message}


class ScriptedServer:
    """`answers[path]` are given in turn, and the last one for ever. A watch sends what is put in `events[path]`."""

    def __init__(self):
        self.answers = defaultdict(lambda: deque([page()]))
        self.events = {"/api/v1/pods": Queue(), "/api/v1/nodes": Queue()}
        self.calls = []
        self._closed = threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                url = urlsplit(self.path)
                call = Call(self.command, url.path, dict(parse_qsl(url.query)), self.headers["Authorization"])
                outer.calls.append(call)
                (outer._watch if "watch" in call.query else outer._answer)(self, call.path)

            do_GET = do_POST = do_PATCH = serve

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, path, *answers):
        self.answers[path] = deque(answers)

    def calls_to(self, path):
        return [call for call in self.calls if call.path == path]

    def close(self):
        self._closed.set()
        for events in self.events.values():
            events.put(HANG_UP)
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, handler, path):
        answers = self.answers[path]
        answer = answers.popleft() if len(answers) > 1 else answers[0]
        if answer is SILENCE:
            self._closed.wait()
        elif answer is not HANG_UP:
            handler.send_response(answer[0])
            handler.end_headers()
            handler.wfile.write(answer[1] if isinstance(answer[1], bytes) else json.dumps(answer[1]).encode())

    def _watch(self, handler, path):
        handler.send_response(200)
        handler.end_headers()
        if path not in self.events:
            self._closed.wait()
            return
        for kind, content in iter(self.events[path].get, HANG_UP):
            handler.wfile.write(json.dumps({"type": kind, "object": content}).encode() + b"\n")
            if kind == "ERROR":
                return


def kubeconfig(path, server, user=None, name="test"):
    config = {
        "clusters": [{"name": name, "cluster": {"server": server}}],
        "users": [{"name": name, "user": user or {"token": "secret"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    path.write_text(json.dumps(config))
    return path
