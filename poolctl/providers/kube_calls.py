"""Calls to an API server that fail as a provider's calls must: saying whether anything changed."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from poolctl.kube.client import KubeClient, Object, api_path
from poolctl.kube.decode import decode_object
from poolctl.kube.errors import ApiError
from poolctl.kube.kinds import NODE, Json
from poolctl.model.node import Node
from poolctl.providers.base import NotNow, OutcomeUnknown, ProviderError

T = TypeVar("T")

_CONFLICT_ATTEMPTS = 5


class Conflict(NotNow):
    """The object has changed since it was read, or exists already."""


class Gone(ProviderError):
    """There is no such object, or its kind is not served."""


class KubeCalls:
    def __init__(self, client: KubeClient, before_write: Callable[[], None]) -> None:
        self._client = client.guarded(before_write)

    def get(self, path: str) -> Object | None:
        try:
            with _translating():
                return self._client.get(path)
        except Gone:
            return None

    def items(self, path: str, convert: Callable[[Json], T], labels: Mapping[str, str] | None = None) -> list[T]:
        selector = ",".join(f"{key}={value}" for key, value in (labels or {}).items())
        with _translating():
            return self._client.read_list(path, convert, query={"labelSelector": selector})[0]

    def nodes(self, labels: Mapping[str, str] | None = None) -> list[Node]:
        return self.items(NODE.path, lambda content: NODE.convert(NODE.parse(content)), labels)

    def node(self, name: str) -> Node | None:
        found = self.get(node_path(name))
        return decode_object(found) if found else None

    def write(self, method: str, path: str, body: object) -> Object:
        """A PATCH is a merge patch."""
        with _translating(writing=True):
            return self._client.patch(path, body) if method == "PATCH" else self._client.request(method, path, body)


def node_path(name: str) -> str:
    return api_path("v1", "nodes", name)


def retry_conflicts(read_and_write: Callable[[], T]) -> T:
    """A write that lost its version check did nothing, so it can be decided afresh."""
    for attempt in range(1, _CONFLICT_ATTEMPTS):
        try:
            return read_and_write()
        except Conflict:
            time.sleep(random.uniform(0, 0.05) * attempt)
    return read_and_write()


@contextmanager
def _translating(writing: bool = False) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if writing and error.outcome_unknown:
            raise OutcomeUnknown(str(error)) from error
        # An API server that is busy or away says nothing about the group.
        passing = error.status in (0, 429) or error.status >= 500
        kind = NotNow if passing else {404: Gone, 409: Conflict}.get(error.status, ProviderError)
        raise kind(str(error)) from error
    except ValueError as error:
        message = f"the API server sent an object that poolctl cannot read: {error}"
        raise (OutcomeUnknown if writing else ProviderError)(message) from error
