"""What the price services have in common: limits, errors, and reading JSON over HTTP."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import msgspec
import urllib3

from poolctl.model.errors import PoolctlError
from poolctl.model.prices import MAX_PRICE
from poolctl.model.resources import CPU, MEMORY

T = TypeVar("T")

# Azure has about 20 pages for a region, Google about 10 for the world, and AWS about 15 and 10.
MAX_PAGES = 500
MAX_PAGE_BYTES = 64 * 2**20
_ATTEMPTS = 5
_LONGEST_PAUSE = 60
# What GKE and AKS have long reserved of a node's memory: the share of each further stretch of GiB. EKS reserves less.
_RESERVED_MEMORY = ((4, 0.25), (4, 0.2), (8, 0.1), (112, 0.06), (math.inf, 0.02))


class PriceError(PoolctlError):
    """A price service gave no usable answer."""


@dataclass(frozen=True)
class Fetch:
    """One reading of a service."""

    timeout: float  # for each call
    deadline: float  # for all of them, by time.monotonic
    on_page: Callable[[int], None]

    def begin_page(self, number: int) -> None:
        if number > MAX_PAGES:
            raise PriceError(f"it has more pages than the limit of {MAX_PAGES}")
        self.check_time()
        self.on_page(number)

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise PriceError("it took too long")

    def get(self, url: str, shape: type[T], headers: Mapping[str, str] | None = None) -> T:
        """Throttling and server errors are tried again, after the pause that the server asks for."""
        retries = urllib3.Retry(
            _ATTEMPTS - 1,
            connect=1,
            read=1,
            backoff_factor=0.25,
            status_forcelist=(429, 500, 502, 503, 504),
            raise_on_status=False,
            retry_after_max=_LONGEST_PAUSE,
        )
        host = urlsplit(url).netloc
        try:
            with _pool(url) as pool:
                # A redirect could take the API key to another host.
                answer = pool.request(
                    "GET",
                    url,
                    headers={"User-Agent": "poolctl", "Accept-Encoding": "gzip", **(headers or {})},
                    timeout=self.timeout,
                    retries=retries,
                    redirect=False,
                    preload_content=False,
                )
                body = self._read(answer)
        except urllib3.exceptions.HTTPError as error:
            raise PriceError(f"{host} did not answer: {getattr(error, 'reason', error)}") from error
        if answer.status != 200:
            said = " ".join(body[:300].decode(errors="replace").split())
            raise PriceError(f"{host} answered {answer.status}: {said}")
        try:
            return msgspec.json.decode(body, type=shape, strict=False)
        except (ValueError, RecursionError) as error:
            raise PriceError(f"{host} did not answer with a page of prices: {error}") from error

    def _read(self, answer: urllib3.BaseHTTPResponse) -> bytes:
        body = bytearray()
        while chunk := answer.read1(2**20):
            body += chunk
            self.check_time()
            if len(body) > MAX_PAGE_BYTES:
                raise PriceError(f"a page is larger than the limit of {MAX_PAGE_BYTES // 2**20} MiB")
        return bytes(body)


def _pool(url: str) -> urllib3.PoolManager:
    parts = urlsplit(url)
    proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
    return urllib3.ProxyManager(proxy) if proxy else urllib3.PoolManager()


def is_price(amount: float) -> bool:
    """The services list zero for what is reserved or not for sale."""
    return 0 < amount <= MAX_PRICE


def usable(cores: float, gib: float) -> dict[str, int]:
    """A cautious guess at what a machine of this size leaves for pods."""
    reserved, rest = 0.1, gib
    for stretch, share in _RESERVED_MEMORY:
        reserved += min(rest, stretch) * share
        rest = max(rest - stretch, 0)
    return {CPU: max(int(cores * 990) - 100, 0), MEMORY: max(int((gib * 0.97 - reserved) * 1024), 0) * 2**20}
