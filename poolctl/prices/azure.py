"""Azure's retail prices, which need no login."""

import os
import re
from itertools import count
from urllib.parse import quote as escape
from urllib.parse import urlencode, urlsplit

from msgspec import Struct, field

from poolctl.model.prices import CapacityType, Quote
from poolctl.prices.fetching import Fetch, PriceError, is_price, usable

_URL = "https://prices.azure.com/api/retail/prices"
# In these series the name gives the size: Standard_D4ps_v5 has 4 Arm cores, with 4 GiB for each.
_SIZE = re.compile(r"Standard_([DEF])(2|4|8|16|32|48)([adlps]*)_v([2-6])")
_GIB_PER_CORE = {"D": 4, "E": 8, "F": 2}


class _Meter(Struct, rename="camel"):
    retail_price: float
    arm_sku_name: str = ""
    sku_name: str = ""
    meter_name: str = ""
    product_name: str = ""
    currency_code: str = "USD"
    unit_of_measure: str = "1 Hour"
    effective_start_date: str = ""
    type: str = "Consumption"

    @property
    def is_linux_hour(self) -> bool:
        other_product = self.product_name.endswith(" Windows") or re.search("Cloud ?Services", self.product_name)
        return (
            (self.type, self.currency_code, self.unit_of_measure) == ("Consumption", "USD", "1 Hour")
            and not other_product
            and not self.meter_name.endswith(" Low Priority")
        )


class _Page(Struct):
    items: list[_Meter] = field(name="Items")
    next_link: str | None = field(name="NextPageLink", default=None)


def fetch_prices(region: str, fetch: Fetch) -> list[Quote]:
    base = os.environ.get("POOLCTL_AZURE_PRICES_URL") or _URL
    wanted = f"serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '{region}'"
    url = f"{base}?{urlencode({'currencyCode': 'USD', '$filter': wanted}, quote_via=escape)}"
    latest: dict[tuple[str, CapacityType], tuple[str, float]] = {}
    for number in count(1):
        fetch.begin_page(number)
        page = fetch.get(url, _Page)
        for each in page.items:
            if each.arm_sku_name and each.is_linux_hour and is_price(each.retail_price):
                capacity: CapacityType = "spot" if each.sku_name.endswith(" Spot") else "on-demand"
                key, seen = (each.arm_sku_name, capacity), (each.effective_start_date, each.retail_price)
                latest[key] = max(latest.get(key, seen), seen)
        if not page.next_link:
            break
        # Only the query is taken from the link, so that no answer can send poolctl to another host.
        try:
            url = f"{base}?{urlsplit(page.next_link).query}"
        except ValueError as error:
            raise PriceError(f"its link to the next page cannot be read: {error}") from error
    return [_quote(name, price, capacity, region) for (name, capacity), (_, price) in sorted(latest.items())]


def _quote(name: str, price: float, capacity: CapacityType, region: str) -> Quote:
    size = _SIZE.fullmatch(name)
    # D2_v2 has 7 GiB, and the later F series have several ratios.
    if not size or (size[1] == "F") != (size[4] == "2"):
        return Quote(name, price, capacity, region)
    cores, per_core = int(size[2]), 2 if "l" in size[3] else _GIB_PER_CORE[size[1]]
    return Quote(name, price, capacity, region, usable(cores, cores * per_core), "arm64" if "p" in size[3] else "amd64")
