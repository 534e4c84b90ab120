"""Listing the groups of a provider server, with what its optional calls add."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from poolctl.config.providers import ExternalGrpcProvider
from poolctl.model.frozen import Labels
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.times import format_duration
from poolctl.providers.batches import read_each
from poolctl.providers.discovery import DiscoveredGroup
from poolctl.providers.externalgrpc.connection import CallFailed, Connection
from poolctl.providers.externalgrpc.groups import read_bounds, read_group, read_template
from poolctl.providers.externalgrpc.wire import named_node

# A server fills in what a group does not override from the defaults that it is sent. Nobody chooses this one.
_UNSET_SECONDS = 7919


def discover(connection: Mapping[str, Any]) -> list[DiscoveredGroup]:
    """`connection` has the keys of a provider block other than `type` and `id`."""
    block = {"type": "externalgrpc", **connection}
    with closing(Connection(ExternalGrpcProvider.model_validate({**block, "id": "any"}))) as server:
        bounds = read_bounds(server)
        statuses = read_each(
            sorted(bounds), lambda name: read_group(server, name, bounds).status(name, read_template(server, name))
        )
        return [
            DiscoveredGroup(
                {**block, "id": status.name},
                status,
                options=_options(server, status.name),
                price_per_hour=_price(server, status),
            )
            for status in statuses
        ]


def _options(server: Connection, group_id: str) -> dict[str, str]:
    defaults = {"unneeded": {"seconds": _UNSET_SECONDS}, "old_unneeded": {"nanoseconds": _UNSET_SECONDS * 10**9}}
    found = {}
    with suppress(CallFailed):
        options = server.call("NodeGroupGetOptions", id=group_id, defaults=defaults).options
        for seconds in (options.old_unneeded.nanoseconds // 10**9, options.unneeded.seconds):
            if seconds > 0 and seconds != _UNSET_SECONDS:
                found["scaledownunneededtime"] = format_duration(seconds)
        if options.all_or_nothing:
            found["zeroormaxnodescaling"] = "true"
    return found


def _price(server: Connection, status: GroupStatus) -> float | None:
    if status.template is None:
        return None
    node = named_node("", Node(status.name, labels=Labels(status.template.labels)))
    now = int(time.time())
    start, end = {"seconds": now}, {"seconds": now + 3600}
    try:
        price = server.call("PricingNodePrice", node=node, start=start, end=end, old_start=start, old_end=end).price
    except CallFailed:
        return None
    # A server that does not know the node answers 0.
    return round(float(price), 6) if 0 < price < 1e9 else None
