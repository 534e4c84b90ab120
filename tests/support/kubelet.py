"""A stand-in for every node's kubelet: bound pods run and are ready, and deleted pods go away."""

import contextlib
import json
import threading

import urllib3

from tests.support.api import ApiError

# With this annotation a pod is left alone: it never starts, and never finishes terminating.
STUCK = "test.poolctl.io/stuck"
_RUNNING = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


class Kubelet:
    def __init__(self, api, start_after=0):
        """A pod takes `start_after` seconds to become ready."""
        self._api, self._start_after = api, start_after
        self._stopped = threading.Event()
        self._stream = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopped.set()
        while self._thread.is_alive():
            # Raised when there is no open stream to interrupt.
            with contextlib.suppress(AttributeError, OSError, RuntimeError, ValueError):
                self._stream.shutdown()
            self._thread.join(0.1)

    def _run(self):
        while not self._stopped.wait(0.2):
            # A new watch starts with every pod, so nothing is missed while the API server restarts.
            with contextlib.suppress(urllib3.exceptions.HTTPError, ApiError, json.JSONDecodeError):
                self._stream = self._api.watch("Pod", fieldSelector="spec.nodeName!=", resourceVersion="0")
                for event in map(json.loads, self._stream):
                    if event["type"] in ("ADDED", "MODIFIED"):
                        self._tend_in_time(event["object"])

    def _tend_in_time(self, pod):
        if not self._start_after or "deletionTimestamp" in pod["metadata"]:
            self._tend(pod)
        elif pod["status"]["phase"] == "Pending":
            threading.Thread(
                target=lambda: self._stopped.wait(self._start_after) or self._tend(pod), daemon=True
            ).start()

    def _tend(self, pod):
        metadata = pod["metadata"]
        name, namespace = metadata["name"], metadata["namespace"]
        if STUCK in metadata.get("annotations", {}):
            return
        try:
            if "deletionTimestamp" in metadata:
                self._api.delete("Pod", name, namespace, gracePeriodSeconds=0, preconditions={"uid": metadata["uid"]})
            elif pod["status"]["phase"] == "Pending":
                path = f"{self._api.path('Pod', name, namespace)}/status"
                changes = {"metadata": {"uid": metadata["uid"]}, **_RUNNING}
                self._api.request("PATCH", path, changes, "application/strategic-merge-patch+json")
        except ApiError as error:
            if error.status not in (404, 409, 422):  # gone, or replaced by a pod of the same name
                raise
