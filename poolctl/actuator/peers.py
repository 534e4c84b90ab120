"""Claims as they are stored: an annotation on each instance's Lease, which every instance may list."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from poolctl.actuator.api import KubeApi
from poolctl.actuator.interfaces import Claim
from poolctl.actuator.store import LEASE
from poolctl.kube.errors import ApiError

ANNOTATION = "poolctl.io/buying-for"
FORMAT_VERSION = 1
# At 15 bytes each, these take a third of what an object's annotations may.
_MOST_CLASSES = 5_000
# The Lease is renewed from another thread.
_ATTEMPTS = 3


class _Document(msgspec.Struct):
    version: int
    until: float
    classes: list[str]


class LeasePeers:
    def __init__(self, api: KubeApi, namespace: str) -> None:
        self._api, self._namespace = api, namespace

    def claims(self) -> list[Claim]:
        found = []
        for metadata in (each["metadata"] for each in self._api.all_named("leases", LEASE)):
            if metadata["namespace"] != self._namespace:
                with suppress(msgspec.DecodeError):
                    stored = msgspec.json.decode(metadata.get("annotations", {}).get(ANNOTATION, ""), type=_Document)
                    if stored.version == FORMAT_VERSION:
                        found.append(Claim(metadata["namespace"], stored.until, stored.classes))
        return found

    def publish(self, classes: Collection[str], until: float) -> None:
        text = msgspec.json.encode(_Document(FORMAT_VERSION, until, sorted(classes)[:_MOST_CLASSES])).decode()
        for attempt in range(1, _ATTEMPTS + 1):
            lease = self._api.get("leases", self._namespace, LEASE)
            if lease is None:
                return
            annotations = lease["metadata"].setdefault("annotations", {})
            if classes:
                annotations[ANNOTATION] = text
            elif annotations.pop(ANNOTATION, None) is None:
                return
            try:
                self._api.save("leases", self._namespace, lease)
                return
            except ApiError as error:
                if error.status != 409 or attempt == _ATTEMPTS:
                    raise
