"""Calls to the API server, by path. Each has a timeout, and a write is never repeated."""

import copy
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from msgspec import Raw, Struct
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProtocolError, ReadTimeoutError

from poolctl.kube.credentials import Credentials, find_cluster
from poolctl.kube.errors import ApiError, refusal
from poolctl.model.errors import PoolctlError

T = TypeVar("T")
Object = dict[str, Any]
Query = Mapping[str, str | int] | None

CONNECT_TIMEOUT = 5.0
TIMEOUT = 30.0
PAGE_SIZE = 500
LIST_ATTEMPTS = 4

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


def api_path(api_version: str, plural: str, name: str = "", *, namespace: str = "", subresource: str = "") -> str:
    """The path of a collection or an object. Whatever the parts hold, each stays one segment."""
    group, _, version = api_version.rpartition("/")
    parts = ["apis", group, version] if group else ["api", version]
    parts += [*(("namespaces", namespace) if namespace else ()), plural, name, subresource]
    if bad := {".", ".."}.intersection(parts):
        raise PoolctlError(f"{bad.pop()!r} is not a valid Kubernetes name")
    return "".join(f"/{quote(part, safe='')}" for part in parts if part)


class _ListMeta(Struct, rename="camel"):
    resource_version: str = ""
    next: str | None = msgspec.field(default=None, name="continue")


class _Page(Struct):
    items: list[Raw] | None
    metadata: _ListMeta = msgspec.field(default_factory=_ListMeta)


class KubeClient:
    """Safe to share between threads. Every failure is an ApiError."""

    def __init__(self, credentials: Credentials, *, read_only: bool = False, timeout: float = TIMEOUT) -> None:
        self._credentials = credentials
        self._read_only = read_only
        self._timeout = timeout
        self._before_write: Callable[[], None] | None = None
        self.server = credentials.current().server

    @classmethod
    def connect(
        cls,
        kubeconfig: str | os.PathLike[str] | None = None,
        context: str | None = None,
        *,
        read_only: bool = False,
        timeout: float = TIMEOUT,
    ) -> Self:
        """Load the credentials. The server is not called yet."""
        return cls(Credentials(find_cluster(kubeconfig, context)), read_only=read_only, timeout=timeout)

    @property
    def credentials_failure(self) -> str:
        """Why the credentials could not be renewed. They may still be valid."""
        return self._credentials.failure

    def guarded(self, before_write: Callable[[], None]) -> Self:
        """A view of this client that calls `before_write` before each write. What that raises stops the write."""
        view = copy.copy(self)
        view._before_write = before_write
        return view

    def get(self, path: str, *, query: Query = None, timeout: float | None = None) -> Object:
        return self.request("GET", path, query=query, timeout=timeout)

    def create(self, path: str, body: object, *, timeout: float | None = None) -> Object:
        return self.request("POST", path, body, timeout=timeout)

    def replace(self, path: str, body: object, *, timeout: float | None = None) -> Object:
        return self.request("PUT", path, body, timeout=timeout)

    def patch(
        self,
        path: str,
        body: object,
        *,
        kind: Literal["merge", "strategic", "json"] = "merge",
        timeout: float | None = None,
    ) -> Object:
        return self.request("PATCH", path, body, content_type=_PATCH_TYPES[kind], timeout=timeout)

    def delete(self, path: str, options: object = None, *, timeout: float | None = None) -> Object:
        return self.request("DELETE", path, options, timeout=timeout)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query = None,
        content_type: str = "application/json",
        timeout: float | None = None,
    ) -> Object:
        response = self._send(method, path, query, timeout, body=body, content_type=content_type)
        return self._decode(response.data or b"{}", Object, path)

    def read_list(
        self, path: str, convert: Callable[[Raw], T], *, query: Query = None, timeout: float | None = None
    ) -> tuple[list[T], str]:
        """All items, as of one moment, and that moment's resourceVersion. Only one page of JSON is held at a time."""
        items: list[T] = []
        token, restarts = "", 0
        while True:
            try:
                page = self._page(path, {**(query or {}), "limit": PAGE_SIZE, "continue": token}, timeout)
            except ApiError as error:
                restarts += 1
                if error.status != 410 or restarts == LIST_ATTEMPTS:
                    raise
                items, token = [], ""
                continue
            items += map(convert, page.items or ())
            if not page.metadata.next:
                return items, page.metadata.resource_version
            if page.metadata.next == token:
                raise ApiError(f"{self.server} keeps sending the same page of {path}")
            token = page.metadata.next

    def list(self, path: str, *, query: Query = None, timeout: float | None = None) -> list[Object]:
        return self.read_list(path, msgspec.json.Decoder(Object).decode, query=query, timeout=timeout)[0]

    @contextmanager
    def watch(self, path: str, resource_version: str, seconds: int, timeout: float) -> Iterator["Watch"]:
        """The server ends a watch after `seconds`. A silence of `timeout` is an error."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": resource_version}
        response = self._send("GET", path, {**query, "timeoutSeconds": seconds}, timeout, stream=True)
        try:
            with self._translating(f"the watch of {path}", timeout):
                yield Watch(response)
        finally:
            response.close()
            response.release_conn()

    def _page(self, path: str, query: Query, timeout: float | None) -> _Page:
        """A long list should not be lost to one busy moment. A server that is away or silent is not asked again."""
        attempt = 1
        while True:
            try:
                return self._decode(self._send("GET", path, query, timeout).data, _Page, path)
            except ApiError as error:
                passing = error.status == 429 or error.status >= 500 or isinstance(error.__cause__, ProtocolError)
                if not passing or attempt == LIST_ATTEMPTS:
                    raise
                time.sleep(min(max(error.retry_after, 0.1 * 2**attempt), 5))
                attempt += 1

    def _decode(self, content: bytes, shape: type[T], path: str) -> T:
        try:
            return msgspec.json.decode(content, type=shape)
        except (ValueError, RecursionError) as error:
            raise ApiError(f"{self.server} did not answer {path} as a Kubernetes API server would: {error}") from error

    def _send(
        self,
        method: str,
        path: str,
        query: Query,
        timeout: float | None,
        *,
        body: object = None,
        content_type: str = "application/json",
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        request, timeout = f"{method} {path}", timeout or self._timeout
        if method != "GET" and self._read_only:
            raise ApiError(f"{request} was not sent, since this command only reads", sent=False)
        parameters = urlencode({name: value for name, value in (query or {}).items() if value != ""})
        headers = {"Accept": "application/json", "Content-Type": content_type, "User-Agent": "poolctl"}
        if not stream:
            headers["Accept-Encoding"] = "gzip"
        renewed = False
        while True:
            access = self._credentials.current()
            if method != "GET" and self._before_write:
                self._before_write()
            with self._translating(request, timeout):
                response = access.pool.request(
                    method,
                    f"{self.server}{path}?{parameters}".removesuffix("?"),
                    body=None if body is None else msgspec.json.encode(body),
                    headers=headers | ({"Authorization": access.authorization} if access.authorization else {}),
                    timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, timeout), read=timeout),
                    retries=False,
                    redirect=False,
                    preload_content=not stream,
                )
                if response.status < 300:
                    return response
                error = refusal(self.server, request, response.status, response.data)
            # A request that failed authentication was not acted on, so even a write may go again.
            if error.status != 401 or renewed:
                raise error
            if not self._credentials.renew(access, timeout):
                failure = self._credentials.failure
                raise ApiError(f"{error}, and cannot be renewed: {failure}", 401) if failure else error
            renewed = True

    @contextmanager
    def _translating(self, request: str, timeout: float) -> Iterator[None]:
        try:
            yield
        except ConnectTimeoutError as error:  # in urllib3 this includes a refused connection and an unknown host
            raise ApiError(f"cannot reach {self.server}: {error.__cause__ or 'timed out'}", sent=False) from error
        except ReadTimeoutError as error:
            raise ApiError(f"{self.server} gave no answer to {request} within {timeout:g}s") from error
        except (HTTPError, OSError) as error:
            cause = error.args[-1] if error.args else error
            raise ApiError(f"the connection to {self.server} failed during {request}: {cause}") from error


class Watch:
    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        """The JSON of each event, as it arrives."""
        rest = b""
        while chunk := self._response.read1(2**16):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from filter(bytes.strip, lines)
        if rest.strip():
            yield rest

    def interrupt(self) -> None:
        """End it from another thread."""
        with suppress(OSError, ValueError, RuntimeError):  # it has ended already
            self._response.shutdown()
