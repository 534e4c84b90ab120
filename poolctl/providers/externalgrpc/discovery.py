"""Listing the groups of a provider server."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from poolctl.config.providers import ExternalGrpcProvider
from poolctl.providers.batches import read_each
from poolctl.providers.discovery import DiscoveredGroup
from poolctl.providers.externalgrpc.connection import Connection
from poolctl.providers.externalgrpc.groups import read_bounds, read_group, read_template


def discover(connection: Mapping[str, Any]) -> list[DiscoveredGroup]:
    """`connection` has the keys of a provider block other than `type` and `id`."""
    block = {"type": "externalgrpc", **connection}
    with closing(Connection(ExternalGrpcProvider.model_validate({**block, "id": "any"}))) as server:
        bounds = read_bounds(server)
        statuses = read_each(
            sorted(bounds), lambda name: read_group(server, name, bounds).status(name, read_template(server, name))
        )
    return [DiscoveredGroup({**block, "id": status.name}, status) for status in statuses]
