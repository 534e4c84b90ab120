"""AWS: on-demand prices from the Price List API, and each zone's spot prices from EC2."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from typing import Any

import msgspec
from msgspec import Struct

from poolctl.model.prices import Quote
from poolctl.prices.fetching import Fetch, PriceError, is_price, usable
from poolctl.providers.base import ProviderError

_FILTERS = {"operatingSystem": "Linux", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand"}
_FAMILIES = (("Compute Instance", "Shared"), ("Compute Instance (bare metal)", "Dedicated"))
# The Price List API has three homes, and each knows every region.
_HOMES = {"eu": "eu-central-1", "ap": "ap-south-1"}


class _Attributes(Struct, rename="camel"):
    instance_type: str = ""
    vcpu: str = ""
    memory: str = ""
    gpu: str = ""
    physical_processor: str = ""


class _Product(Struct):
    attributes: _Attributes


class _Dimension(Struct, rename="camel"):
    price_per_unit: dict[str, float] = {}


class _Term(Struct, rename="camel"):
    price_dimensions: dict[str, _Dimension] = {}


class _Terms(Struct):
    OnDemand: dict[str, _Term] = {}


class _Item(Struct):
    product: _Product
    terms: _Terms


def fetch_on_demand(region: str, fetch: Fetch) -> list[Quote]:
    _check_partition(region, "cn-", "us-gov-")
    found: dict[str, Quote] = {}
    for family, tenancy in _FAMILIES:
        wanted = _FILTERS | {"regionCode": region, "productFamily": family, "tenancy": tenancy}
        filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
        home = _HOMES.get(region[:2], "us-east-1")
        for text in _items(
            home, fetch, "pricing", "get_products", "PriceList", ServiceCode="AmazonEC2", Filters=filters
        ):
            try:
                item = msgspec.json.decode(text, type=_Item, strict=False)
            except ValueError as error:
                raise PriceError(f"a product cannot be read: {error}") from error
            if quote := _quote(item, region):
                found[quote.name] = quote
    return list(found.values())


def fetch_spot(region: str, fetch: Fetch) -> list[Quote]:
    _check_partition(region, "cn-")
    request = {"StartTime": datetime.now(UTC), "ProductDescriptions": ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"]}
    latest: dict[tuple[str, str], tuple[datetime, float]] = {}
    for entry in _items(region, fetch, "ec2", "describe_spot_price_history", "SpotPriceHistory", **request):
        try:
            key, seen = (
                (entry["InstanceType"], entry["AvailabilityZone"]),
                (entry["Timestamp"], float(entry["SpotPrice"])),
            )
        except (KeyError, ValueError) as error:
            raise PriceError(f"a spot price cannot be read: {error}") from error
        if is_price(seen[1]):
            latest[key] = max(latest.get(key, seen), seen)
    quotes = [Quote(name, price, "spot", zone) for (name, zone), (_, price) in sorted(latest.items())]
    # Where the zone is not known, the dearest one stands for the region.
    dearest = {each.name: each.per_hour for each in sorted(quotes, key=lambda each: each.per_hour)}
    return [*quotes, *(Quote(name, price, "spot", region) for name, price in sorted(dearest.items()))]


def _check_partition(region: str, *without: str) -> None:
    if region.startswith(without):
        raise PriceError(f"AWS lists no prices in US dollars for {region}; give them with --prices")


def _items(region: str, fetch: Fetch, service: str, operation: str, key: str, **request: Any) -> Iterator[Any]:
    try:
        from poolctl.providers.aws.api import Aws
    except ImportError as error:
        raise PriceError("boto3 is not installed; install poolctl[aws]") from error
    try:
        with closing(Aws(region, fetch.timeout)) as aws:
            for number in count(1):
                fetch.begin_page(number)
                page = aws.read(service, operation, **request)
                # botocore reads a body that it cannot parse as an empty answer, which would pass for the last page.
                if key not in page:
                    raise PriceError(f"AWS did not answer {operation} with a page of prices")
                yield from page[key]
                if not page.get("NextToken"):
                    return
                request["NextToken"] = page["NextToken"]
    except ProviderError as error:
        raise PriceError(str(error)) from error


def _quote(item: _Item, region: str) -> Quote | None:
    about = item.product.attributes
    dimensions = (each for term in item.terms.OnDemand.values() for each in term.price_dimensions.values())
    price = max((each.price_per_unit.get("USD", 0.0) for each in dimensions), default=0.0)
    if not (about.instance_type and is_price(price)):
        return None
    size = re.fullmatch(r"([0-9]{1,5}) ([0-9.]{1,9}) GiB", f"{about.vcpu} {about.memory.replace(',', '')}")
    # Only ordinary machines get a size, since only they are suggested in place of others.
    if not size or about.gpu not in ("", "NA", "0") or not re.match("[cmr][0-9]", about.instance_type):
        return Quote(about.instance_type, price, place=region)
    arch = "arm64" if "Graviton" in about.physical_processor else "amd64"
    return Quote(about.instance_type, price, "on-demand", region, usable(int(size[1]), float(size[2])), arch)
