"""`--prices FILE`: a table with a row for each machine type."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import structlog

from poolctl.config.values import is_name, quoted
from poolctl.model.errors import InputError
from poolctl.model.prices import MAX_PRICE, CapacityType, PriceList, Quote
from poolctl.model.resources import CPU, MEMORY, PODS
from poolctl.tables.cells import Cells
from poolctl.tables.table import Column, Layout, Table

T = TypeVar("T")

MAX_ROWS = 200_000  # AWS has about 1,400 types in about 110 zones
_ERRORS_SHOWN = 10
_HEADINGS = {
    Column("name"): "name machinetype instancetype apiname",
    Column("usd_per_hour"): "usdperhour priceperhour usdhour usdh",
    Column("spot_usd_per_hour"): "spotusdperhour spotpriceperhour",
    Column("capacity_type"): "capacitytype",
    Column("region"): "region",
    Column("zone"): "zone availabilityzone",
    Column("arch"): "arch architecture",
    Column("cpu"): "allocatablecpu",
    Column("cpu", "m"): "allocatablecpumilli",
    Column("memory"): "allocatablememory",
    Column("memory", "Mi"): "allocatablememorymib",
    Column("memory", "Gi"): "allocatablememorygib",
    Column("pods"): "pods",
    Column("gpus"): "nvidiagpus gpus",
}
_LAYOUT = Layout(
    "prices",
    "name,usd_per_hour",
    ("name", "usd_per_hour"),
    {heading: column for column, headings in _HEADINGS.items() for heading in headings.split()},
)
_CAPACITY_TYPES: dict[str, CapacityType] = {"ondemand": "on-demand", "spot": "spot", "preemptible": "spot"}
_ARCHITECTURES = {"x86_64": "amd64", "x64": "amd64", "aarch64": "arm64"}
_DOLLARS = re.compile(r"^(?:US\$|USD|\$)|(?:US\$|USD|\$)$", re.IGNORECASE)

log = structlog.get_logger()


def read_price_table(path: Path) -> PriceList:
    """Every row is read, or none is used: the error names each one that cannot be."""
    table = Table(path, _LAYOUT)
    reader = _RowReader(table)
    found: dict[tuple[str, str, str], tuple[int, Quote]] = {}
    problems = []
    for count, (line, row) in enumerate(table.rows(), 1):
        if count > MAX_ROWS:
            raise InputError(f"{path}: has more rows than the limit of {MAX_ROWS:,}")
        try:
            for quote in reader.quotes(row):
                first, kept = found.setdefault((quote.name.lower(), quote.capacity_type, quote.place), (line, quote))
                if kept.per_hour != quote.per_hour:
                    raise ValueError(f"line {first} gives another price; add a region, zone or capacity_type column")
        except ValueError as error:
            problems.append(f"{path}:{line}: {row.get('name', 'a row')[:63]}: {error}")
    if problems:
        more = [f"{path}: and {len(problems) - _ERRORS_SHOWN:,} more rows"] * (len(problems) > _ERRORS_SHOWN)
        raise InputError(*problems[:_ERRORS_SHOWN], *more)
    if not found:
        raise InputError(f"{path}: has a header, but no prices")
    if free := [f"{quote.name} (line {line})" for line, quote in found.values() if not quote.per_hour]:
        log.warning("a price of 0 is taken to mean prepaid", file=str(path), rows=", ".join(free[:_ERRORS_SHOWN]))
    return PriceList("file", tuple(quote for _, quote in found.values()))


class _RowReader:
    def __init__(self, table: Table) -> None:
        self._table, self._cells = table, Cells(table.separator)

    def quotes(self, row: Mapping[str, str]) -> list[Quote]:
        if row.get("name", "").lower() in ("total", "grand total", "sum"):
            return []
        if not is_name(name := row.get("name", "")) or not name:
            raise ValueError(f"{self._table.headings['name']}: {quoted(name)} is not the name of a machine type")
        price = self._cell(row, "usd_per_hour", self._price)
        if price is None:
            raise ValueError(f"{self._table.headings['usd_per_hour']} is empty; give a price or delete the row")
        capacity = self._cell(row, "capacity_type", _capacity_type) or "on-demand"
        place, arch = (row.get("zone") or row.get("region", "")).lower(), row.get("arch", "").lower()
        quotes = [Quote(name, price, capacity, place, self._allocatable(row), _ARCHITECTURES.get(arch, arch))]
        if (spot := self._cell(row, "spot_usd_per_hour", self._price)) is not None:
            quotes.append(Quote(name, spot, "spot", place))
        return quotes

    def _allocatable(self, row: Mapping[str, str]) -> dict[str, int]:
        cells, units = self._cells, self._table.units
        amounts = {
            CPU: self._cell(row, "cpu", lambda text: cells.cpu(_whole(text, units["cpu"]), units["cpu"])),
            MEMORY: self._cell(
                row, "memory", lambda text: cells.memory(_whole(text, units["memory"]), units["memory"])
            ),
            PODS: self._cell(row, "pods", lambda text: cells.integer(text, 0, 10_000)),
            "nvidia.com/gpu": self._cell(row, "gpus", lambda text: cells.integer(text, 0, 10_000)),
        }
        return {name: amount for name, amount in amounts.items() if amount}

    def _cell(self, row: Mapping[str, str], column: str, read: Callable[[str], T]) -> T | None:
        try:
            return read(row[column]) if column in row else None
        except ValueError as error:
            raise ValueError(f"{self._table.headings[column]}: {error}") from error

    def _price(self, text: str) -> float:
        digits = _DOLLARS.sub("", text).strip()
        # No machine costs a thousand dollars an hour, so 1,536 and 1.536 have one reading.
        number = self._cells.number(digits + "0" if re.fullmatch(r"[0-9]+[.,][0-9]{3}", digits) else digits)
        if number is None or not 0 <= number <= MAX_PRICE:
            raise ValueError(f"{quoted(text)} is not a price in US dollars; write it like 0.384")
        return float(abs(number))


def _whole(text: str, unit: str) -> str:
    """Millicores and MiB have no fractions, so 191,450 and 191.450 have one reading."""
    return re.sub("[.,]", "", text) if unit in ("m", "Mi") and re.fullmatch("[0-9]+[.,][0-9]{3}", text) else text


def _capacity_type(text: str) -> CapacityType:
    if (found := _CAPACITY_TYPES.get(re.sub(r"[\W_]", "", text.lower()))) is None:
        raise ValueError(f"{quoted(text)} is neither on-demand nor spot")
    return found
