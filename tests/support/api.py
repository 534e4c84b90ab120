"""A small Kubernetes client over plain dicts, so that tests never check poolctl with poolctl's own client."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from urllib.parse import urlencode

import urllib3

from tests.support.processes import wait_for

_CONNECTIONS = 8
_TIMEOUT = 120
_GROUPS = [
    "v1",
    "apps/v1",
    "policy/v1",
    "storage.k8s.io/v1",
    "scheduling.k8s.io/v1",
    "resource.k8s.io/v1",
    "coordination.k8s.io/v1",
    "rbac.authorization.k8s.io/v1",
    "apiextensions.k8s.io/v1",
]


class ApiError(Exception):
    def __init__(self, request, status, body):
        super().__init__(f"{request}: {status} {body}")
        self.status = status


class Api:
    """Kinds are named as in manifests. A custom kind is known once an object of it has been created."""

    def __init__(self, url, certificate, token):
        self.url = url
        self._headers = {"Authorization": f"Bearer {token}"}
        self._http = urllib3.PoolManager(maxsize=2 * _CONNECTIONS, ca_certs=str(certificate), retries=False)
        self._kinds = {}

    def request(self, method, path, body=None, content_type="application/json", **query):
        response = self._send(method, path, body, content_type, query)
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.data.decode()

    def watch(self, kind, idle=_TIMEOUT, **query):
        """An open response, with one JSON event a line. It fails after `idle` seconds with none."""
        return self._send("GET", self.path(kind), None, "", {"watch": "true", **query}, idle, preload_content=False)

    def _send(self, method, path, body, content_type, query, timeout=_TIMEOUT, **options):
        response = self._http.request(
            method,
            f"{self.url}{path}?{urlencode(query)}",
            body=None if body is None else json.dumps(body),
            headers={**self._headers, "Content-Type": content_type},
            timeout=timeout,
            **options,
        )
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response.status, response.data.decode())
        return response

    def path(self, kind, name="", namespace="default"):
        """Without a name, the collection over all namespaces."""
        return f"{self._collection(kind, namespace)}/{name}" if name else self._collection(kind, None)

    def _collection(self, kind, namespace):
        if kind not in self._kinds:
            for version in _GROUPS:
                self._discover(version)
        root, resource = self._kinds[kind]
        scope = f"/namespaces/{namespace}" if resource["namespaced"] and namespace else ""
        return f"{root}{scope}/{resource['name']}"

    def _discover(self, version):
        root = "/api/v1" if version == "v1" else f"/apis/{version}"
        try:
            resources = self.request("GET", root)["resources"]
        except ApiError as error:
            if error.status != 404:
                raise
            resources = []
        self._kinds.update({each["kind"]: (root, each) for each in resources if "/" not in each["name"]})
        return self._kinds

    def create(self, *manifests):
        """Create these, with their status. Neighbours of one kind are created at once, in no fixed order."""
        created = []
        with ThreadPoolExecutor(_CONNECTIONS) as threads:
            for (version, kind), batch in groupby(manifests, lambda each: (each["apiVersion"], each["kind"])):
                if kind not in self._kinds:
                    wait_for(lambda: kind in self._discover(version), f"{kind} to be served")  # noqa: B023
                created += threads.map(self._create, batch)
        return created

    def _create(self, manifest):
        kind, namespace = manifest["kind"], manifest["metadata"].get("namespace", "default")
        created = self.request("POST", self._collection(kind, namespace), manifest)
        # Only a Node keeps the status that it is created with.
        if kind == "Node" or not manifest.get("status"):
            return created
        return self.patch(kind, created["metadata"]["name"], {"status": manifest["status"]}, namespace, "status")

    def get(self, kind, name, namespace="default"):
        """None if there is no such object."""
        try:
            return self.request("GET", self.path(kind, name, namespace))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind, namespace=None, **query):
        listed = self.request("GET", self._collection(kind, namespace), **query)
        return [{"apiVersion": listed["apiVersion"], "kind": kind, **item} for item in listed["items"]]

    def patch(self, kind, name, changes, namespace="default", subresource=""):
        """A JSON merge patch."""
        path = f"{self.path(kind, name, namespace)}/{subresource}".rstrip("/")
        return self.request("PATCH", path, changes, "application/merge-patch+json")

    def delete(self, kind, name, namespace="default", **options):
        """Pass gracePeriodSeconds=0 to remove a bound pod at once."""
        return self.request("DELETE", self.path(kind, name, namespace), options)
