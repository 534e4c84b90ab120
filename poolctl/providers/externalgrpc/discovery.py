"""Listing the groups of a provider server, with what its optional calls add."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from poolctl.config.providers import ExternalGrpcProvider
from poolctl.config.resolving import ALL_AT_ONCE, PROVISION_TIME, UNNEEDED_TIME, UNREADY_TIME
from poolctl.model.frozen import Labels
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.times import format_duration
from poolctl.providers.base import ProviderError
from poolctl.providers.batches import PARALLEL_CALLS
from poolctl.providers.discovery import DiscoveredGroup
from poolctl.providers.externalgrpc.connection import CallFailed, Connection
from poolctl.providers.externalgrpc.groups import Bounds, read_bounds, read_group, read_template
from poolctl.providers.externalgrpc.wire import named_node
from poolctl.providers.recent import TEMPLATE_LIFETIME, Recent

# A server fills in what a group does not override from the defaults that it is sent. Nobody chooses this one.
_UNSET_SECONDS = 7919
_DURATIONS = {"unneeded": UNNEEDED_TIME, "unready": UNREADY_TIME, "provision": PROVISION_TIME}


class ServedGroups:
    def __init__(self, connection: Mapping[str, Any]) -> None:
        """`connection` has the keys of a provider block other than `type` and `id`."""
        self._block = {"type": "externalgrpc", **connection}
        self._server = Connection(ExternalGrpcProvider.model_validate({**self._block, "id": "any"}))
        # Five calls for each group are too many for every cycle.
        self._described: Recent[DiscoveredGroup] = Recent(TEMPLATE_LIFETIME)

    def find(self) -> list[DiscoveredGroup]:
        bounds = read_bounds(self._server)
        with ThreadPoolExecutor(PARALLEL_CALLS) as threads:
            return list(threads.map(lambda group_id: self._group(group_id, bounds), sorted(filter(str.strip, bounds))))

    def close(self) -> None:
        self._server.close()

    def _group(self, group_id: str, bounds: Bounds) -> DiscoveredGroup:
        block, server = {**self._block, "id": group_id}, self._server

        def read() -> DiscoveredGroup:
            status = read_group(server, group_id, bounds).status(group_id, read_template(server, group_id))
            return DiscoveredGroup(
                block, status, options=_options(server, group_id), price_per_hour=_price(server, status)
            )

        try:
            return self._described.fetch(group_id, read)
        except ProviderError as error:
            return DiscoveredGroup(block, GroupStatus(group_id, error=str(error)))


def discover(connection: Mapping[str, Any]) -> list[DiscoveredGroup]:
    with closing(ServedGroups(connection)) as groups:
        return groups.find()


def _optional(server: Connection, name: str, **fields: Any) -> Any | None:
    """None if the server refuses. No answer at all raises, or a group would lose its options or price by chance."""
    try:
        return server.call(name, **fields)
    except CallFailed as error:
        if error.code in ("DEADLINE_EXCEEDED", "UNAVAILABLE"):
            raise
        return None


def _options(server: Connection, group_id: str) -> dict[str, str]:
    defaults = {field: {"seconds": _UNSET_SECONDS} for field in _DURATIONS}
    defaults |= {f"old_{field}": {"nanoseconds": _UNSET_SECONDS * 10**9} for field in _DURATIONS}
    if (answer := _optional(server, "NodeGroupGetOptions", id=group_id, defaults=defaults)) is None:
        return {}
    options = answer.options
    found = {ALL_AT_ONCE: "true"} if options.all_or_nothing else {}
    for field, option in _DURATIONS.items():
        for seconds in (getattr(options, f"old_{field}").nanoseconds // 10**9, getattr(options, field).seconds):
            if seconds > 0 and seconds != _UNSET_SECONDS:
                found[option] = format_duration(seconds)
    return found


def _price(server: Connection, status: GroupStatus) -> float | None:
    if status.template is None:
        return None
    node = named_node("", Node(status.name, labels=Labels(status.template.labels)))
    now = int(time.time())
    start, end = {"seconds": now}, {"seconds": now + 3600}
    answer = _optional(server, "PricingNodePrice", node=node, start=start, end=end, old_start=start, old_end=end)
    price = 0 if answer is None else answer.price
    # A server that does not know the node answers 0.
    return round(float(price), 6) if 0 < price < 1e9 else None
