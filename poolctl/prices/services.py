"""The price services, and which of them a cluster needs."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import NamedTuple

from poolctl.config.schema import Config, NodeGroup
from poolctl.model.cluster import ClusterState
from poolctl.model.node import Node
from poolctl.model.prices import PriceList, capacity_type_of, is_serverless, region_of, region_of_zone
from poolctl.snapshot.membership import node_groups

MAX_REGIONS = 20  # a cluster is in one, or a few
_HOUR = 3600.0
_LONGEST_FETCH = 600.0
_BY_PROVIDER_ID = {"aws": "aws", "azure": "azure", "gce": "google"}
_BY_LABEL = {"eks.amazonaws.com": "aws", "kubernetes.azure.com": "azure", "cloud.google.com": "google"}


class Service(NamedTuple):
    cloud: str  # also its module's name
    function: str
    lasts: float  # how long its prices count as fresh


SERVICES = {
    "aws": Service("aws", "fetch_on_demand", 24 * _HOUR),
    "aws-spot": Service("aws", "fetch_spot", _HOUR),
    "azure": Service("azure", "fetch_prices", 24 * _HOUR),
    "google": Service("google", "fetch_parts", 24 * _HOUR),
}


class Market(NamedTuple):
    """One service's prices for one region."""

    service: str
    region: str

    def __str__(self) -> str:
        return f"{self.service} in {self.region}"

    def expiry(self, prices: PriceList | None, now: float) -> float:
        """A list from the future, as after a change of the clock, has expired."""
        fetched = prices.fetched if prices else None
        return 0.0 if fetched is None or fetched > now else fetched + SERVICES[self.service].lasts

    def fetch(self, timeout: float, on_page: Callable[[int], None] = lambda _: None) -> PriceList:
        """Raises PriceError. It returns the whole list or nothing."""
        # Reading the cache, as every plan does, should not load an HTTP client.
        from poolctl.prices.fetching import Fetch, PriceError

        service = SERVICES[self.service]
        read = getattr(import_module(f"poolctl.prices.{service.cloud}"), service.function)
        quotes = read(self.region, Fetch(timeout, time.monotonic() + _LONGEST_FETCH, on_page))
        if not quotes:
            raise PriceError("it lists no prices; check the region's name")
        return PriceList(self.service, tuple(quotes), self.region, time.time() // 1)


def is_region(text: str) -> bool:
    """Checked strictly, since it comes from a label and goes into a file name, a host name and a query."""
    return bool(re.fullmatch("[a-z][a-z0-9-]{0,38}[a-z0-9]", text))


def markets_in(cloud: str, region: str, *, spot: bool = True) -> list[Market]:
    names = (name for name, service in SERVICES.items() if service.cloud == cloud and (spot or name != "aws-spot"))
    return [Market(name, region) for name in names] if is_region(region) else []


def markets_of(nodes: Sequence[Node], config: Config | None, *, only_unpriced: bool = False) -> list[Market]:
    """With `only_unpriced`, those that would price a machine which the config does not. Simulated ones have none."""
    groups = {group.name: group for _, group in config.node_groups} if config else {}
    group_of = node_groups(ClusterState(nodes=nodes), config) if config else {}
    typed = {each.name for each in config.machine_types if each.price_per_hour is not None} if config else set()

    def needs(group: NodeGroup | None, machine_types: Iterable[str]) -> bool:
        if group and group.provider and group.provider.type == "simulated":
            return False
        priced = (group and group.price_per_hour is not None) or typed.issuperset(machine_types)
        return not (only_unpriced and priced)

    def places() -> Iterator[tuple[str, str, bool]]:
        for node in nodes:
            group = groups.get(group_of.get(node.name, ""))
            spot = capacity_type_of(node, group.capacity_type if group else "on-demand") == "spot"
            if node.machine_type and not is_serverless(node) and needs(group, [node.machine_type]):
                yield _cloud_of(node), region_of(node), spot
        for group in groups.values():
            spot = "spot" in (group.choose.allowed_capacity_types if group.choose else (group.capacity_type,))
            if group.provider and group.provider.type in ("aws", "ec2") and needs(group, group.machine_types or [""]):
                zones = group.choose.zones if group.choose else group.zones
                region = getattr(group.provider, "region", "") or region_of_zone(next(iter(zones), ""))
                region = region or next((region_of(each) for each in nodes if _cloud_of(each) == "aws"), "")
                # A group that chooses needs prices for its very first node.
                yield "aws", region or (_default_aws_region() if group.choose else ""), spot

    found = {market for cloud, region, spot in set(places()) for market in markets_in(cloud, region, spot=spot)}
    return sorted(found)[: 2 * MAX_REGIONS]


def _default_aws_region() -> str:
    return os.environ.get("AWS_DEFAULT_REGION") or os.environ.get("AWS_REGION", "")


def _cloud_of(node: Node) -> str:
    if node.provider_id:
        return _BY_PROVIDER_ID.get(node.provider_id.partition(":")[0], "")
    return next((cloud for key in node.labels if (cloud := _BY_LABEL.get(key.partition("/")[0]))), "")
