"""Google's Cloud Billing catalogue. It prices cores, memory and GPUs, from which a machine's price is summed.

The cache holds those parts, under names such as `n2/core`, so that it also prices a type that is first used later.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple
from urllib.parse import urlencode

from msgspec import Struct

from poolctl.model.prices import CapacityType, Quote
from poolctl.prices.fetching import Fetch, PriceError, is_price, usable

KEY_VARIABLE = "POOLCTL_GOOGLE_API_KEY"
_URL = "https://cloudbilling.googleapis.com/v1/services/6F81-5844-456A/skus"
_USAGES: dict[str, CapacityType] = {"OnDemand": "on-demand", "Preemptible": "spot"}
_PART = re.compile(
    r"(?:(?:Spot )?Preemptible )?(?:(?P<family>[A-Z][0-9][A-Z]?) (?:AMD |Arm |Predefined )?)?"
    r"(?:(?P<custom>Custom )?Instance|(?P<c2>Compute optimized)(?: Instance)?) (?P<part>Core|Ram) running in "
)
_GPU = re.compile(r"(Nvidia [A-Za-z0-9 ]+?) GPU (?:attached to (?:Spot )?Preemptible VMs )?running in ")
# GKE's accelerator label is the description in lower case, but for this one.
_GPU_LABELS = {"nvidia-tesla-a100-80gb": "nvidia-a100-80gb"}

# GiB for each core of the highcpu, standard and highmem types. Series that bill a local disk too are left out.
_GIB_PER_CORE = {
    "n1": (0.9, 3.75, 6.5),
    **dict.fromkeys(("e2", "n2", "n2d", "t2d", "t2a", "c2"), (1.0, 4.0, 8.0)),
    **dict.fromkeys(("c2d", "c3", "c3d", "n4", "c4a"), (2.0, 4.0, 8.0)),
    "c4": (2.0, 3.75, 7.75),
    "g2": (4.0, 4.0, 4.0),
}
_CLASSES = ("highcpu", "standard", "highmem")
# The cores that are billed, and GiB.
_IRREGULAR = {
    "e2-micro": (0.25, 1),
    "e2-small": (0.5, 2),
    "e2-medium": (1, 4),
    **{f"a2-highgpu-{gpus}g": (12 * gpus, 85 * gpus) for gpus in (1, 2, 4, 8)},
}
_SUGGESTED = [f"{family}-{kind}-{n}" for family in ("e2", "n2", "n2d") for kind in _CLASSES for n in (2, 4, 8, 16)]


class _Money(Struct, rename="camel"):
    currency_code: str = "USD"
    units: int = 0
    nanos: int = 0


class _Tier(Struct, rename="camel"):
    unit_price: _Money


class _Expression(Struct, rename="camel"):
    tiered_rates: list[_Tier] = []


class _Pricing(Struct, rename="camel"):
    pricing_expression: _Expression


class _Category(Struct, rename="camel"):
    usage_type: str = ""


class _Sku(Struct, rename="camel"):
    description: str
    category: _Category
    service_regions: list[str] = []
    pricing_info: list[_Pricing] = []

    @property
    def rate(self) -> float:
        """That of the last tier: an earlier one is a free allowance."""
        tiers = self.pricing_info[-1].pricing_expression.tiered_rates if self.pricing_info else []
        money = tiers[-1].unit_price if tiers else _Money()
        return money.units + money.nanos / 1e9 if money.currency_code == "USD" and abs(money.units) < 1e9 else 0.0


class _Page(Struct, rename="camel"):
    skus: list[_Sku] = []
    next_page_token: str = ""


class _Size(NamedTuple):
    series: str  # as in the names of parts: n2, or n2-custom
    cores: float
    gib: float


def fetch_parts(region: str, fetch: Fetch) -> list[Quote]:
    if not re.fullmatch("[!-~]+", key := os.environ.get(KEY_VARIABLE, "").strip()):
        raise PriceError(f"Google's catalogue needs an API key for the Cloud Billing API in {KEY_VARIABLE}")
    base, token = os.environ.get("POOLCTL_GOOGLE_PRICES_URL") or _URL, ""
    found: dict[tuple[str, CapacityType], float] = {}
    for number in count(1):
        fetch.begin_page(number)
        query = {"currencyCode": "USD", "pageSize": 5000} | ({"pageToken": token} if token else {})
        # In a header, the key stays out of messages and of proxies' logs.
        page = fetch.get(f"{base}?{urlencode(query)}", _Page, {"X-Goog-Api-Key": key})
        for sku in page.skus:
            capacity = _USAGES.get(sku.category.usage_type)
            if capacity and region in sku.service_regions and (name := _part_name(sku)) and is_price(sku.rate):
                found[name, capacity] = sku.rate
        if not (token := page.next_page_token):
            break
    return [Quote(name, rate, capacity, region) for (name, capacity), rate in sorted(found.items())]


def machine_quotes(parts: Sequence[Quote], machine_types: Iterable[str]) -> Iterator[Quote]:
    """Quotes for these machine types, for the common ones, and for GPUs."""
    yield from (each for each in parts if "/" not in each.name)
    rates = {(each.name, each.capacity_type): each for each in parts}
    for name in sorted({*machine_types, *_SUGGESTED}):
        if not (size := _size(name)):
            continue
        for capacity in _USAGES.values():
            core, ram = (rates.get((f"{size.series}/{part}", capacity)) for part in ("core", "ram"))
            if core and ram:
                price = round(size.cores * core.per_hour + size.gib * ram.per_hour, 6)
                offers, arch = (usable(size.cores, size.gib), "amd64") if name in _SUGGESTED else ({}, "")
                yield Quote(name, price, capacity, core.place, offers, arch)


def _part_name(sku: _Sku) -> str:
    if match := _PART.match(sku.description):
        family = (match["family"] or ("c2" if match["c2"] else "n1")).lower()
        return f"{family}{'-custom' if match['custom'] else ''}/{match['part'].lower()}"
    name = match[1].lower().replace(" ", "-") if (match := _GPU.match(sku.description)) else ""
    return _GPU_LABELS.get(name, name)


def _size(name: str) -> _Size | None:
    if name in _IRREGULAR:
        return _Size(name[:2], *_IRREGULAR[name])
    if match := re.fullmatch(r"(?:([a-z0-9]+)-)?custom-([0-9]{1,3})-([0-9]{1,7})", name):
        # The catalogue has no parts of their own for E2's custom types.
        return _Size("e2" if match[1] == "e2" else f"{match[1] or 'n1'}-custom", int(match[2]), int(match[3]) / 1024)
    match = re.fullmatch(r"([a-z0-9]+)-(highcpu|standard|highmem)-([0-9]{1,3})", name)
    if not match or match[1] not in _GIB_PER_CORE:
        return None
    return _Size(match[1], int(match[3]), int(match[3]) * _GIB_PER_CORE[match[1]][_CLASSES.index(match[2])])
