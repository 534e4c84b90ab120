"""Fetched prices on disk: one file for each service and region. Reading it contacts nothing."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model.errors import PoolctlError
from poolctl.model.node import Node
from poolctl.model.prices import PriceList
from poolctl.prices.services import Market, markets_of

FORMAT_VERSION = 1
MAX_BYTES = 32 * 2**20  # AWS's largest region takes about 1 MiB

log = structlog.get_logger()


class _Version(Struct, rename="camel"):
    format_version: int


class _File(_Version):
    prices: PriceList


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "poolctl", "prices")


def _path(market: Market) -> Path:
    return cache_folder() / f"{market.service}.{market.region}.json"


def load(market: Market) -> PriceList | None:
    """However old it is. A file that cannot be used counts as absent, and the next fetch replaces it."""
    path = _path(market)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
        if (version := msgspec.json.decode(content, type=_Version).format_version) != FORMAT_VERSION:
            raise ValueError(f"it has formatVersion {version}, and this poolctl reads {FORMAT_VERSION}")
        return msgspec.json.decode(content, type=_File).prices
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError) as error:
        log.warning("cached prices are not used; `poolctl prices` replaces them", file=str(path), cause=str(error))
        return None


def store(market: Market, prices: PriceList) -> None:
    """A reader sees the old file or the new one, whole."""
    path = _path(market)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            written = Path(scratch, path.name)
            written.write_bytes(msgspec.json.encode(_File(FORMAT_VERSION, prices)))
            written.replace(path)
    except OSError as error:
        raise PoolctlError(f"cannot write {path}: {error.strerror}; set XDG_CACHE_HOME to another folder") from error


def machine_types_of(nodes: Sequence[Node], config: Config | None) -> set[str]:
    return {node.machine_type for node in nodes} | {each.name for each in (config.machine_types if config else ())}


def for_planning(lists: Iterable[PriceList], machine_types: Iterable[str]) -> tuple[PriceList, ...]:
    """The price lists, with Google's prices of cores and memory summed into those of machines."""

    def summed(parts: PriceList) -> PriceList:
        from poolctl.prices.google import machine_quotes

        return replace(parts, quotes=tuple(machine_quotes(parts.quotes, machine_types)))

    return tuple(summed(each) if each.source == "google" else each for each in lists)


def cached_prices(nodes: Sequence[Node], config: Config | None) -> tuple[PriceList, ...]:
    if not os.path.isdir(cache_folder()):
        return ()
    return for_planning(filter(None, map(load, markets_of(nodes, config))), machine_types_of(nodes, config))
