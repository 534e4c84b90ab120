"""The controller's prices. A thread of its own fetches them, so that no cycle ever waits for a price service."""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import structlog
from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model.errors import PoolctlError
from poolctl.model.node import Node
from poolctl.model.prices import PriceList, Prices
from poolctl.prices import cache
from poolctl.prices.services import Market, markets_of

_TIMEOUT = 30.0
# Finding the markets reads every node, so it is not done in each cycle.
_SURVEY_EVERY = 60.0
_FIRST_RETRY, _LAST_RETRY = 60.0, 3600.0

log = structlog.get_logger()


def is_offline() -> bool:
    return os.environ.get("POOLCTL_OFFLINE", "").lower() not in ("", "0", "false", "no")


@dataclass
class _Feed:
    prices: PriceList | None
    retry_at: float = 0.0
    pause: float = 0.0  # before the next try; 0 while the service answers


class Refresher:
    def __init__(self, given: Prices) -> None:
        """`given` are those of the command line, which come before any service's."""
        self._given = self._current = given
        self._feeds: dict[Market, _Feed] = {}
        self._markets: list[Market] = []
        self._unpriced: list[Market] = []
        self._machine_types: set[str] = set()
        self._built_from: object = None
        self._surveyed: tuple[Config | None, float] = None, 0.0
        self._thread: threading.Thread | None = None

    def current(self, nodes: Sequence[Node], config: Config, now: float) -> Prices:
        """The same object until a price changes. It starts a fetch if one is due, and never waits for it."""
        if config is not self._surveyed[0] or not 0 <= now - self._surveyed[1] < _SURVEY_EVERY:
            self._surveyed = config, now
            self._survey(nodes, config)
        due = [each for each in self._unpriced if self._is_due(each, now)]
        if due and not self.fetching and not is_offline():
            self._thread = threading.Thread(target=self._fetch, args=(due, now), name="prices", daemon=True)
            self._thread.start()
        lists = [prices for each in self._markets if (prices := self._feeds[each].prices)]
        if (lists, self._machine_types) != self._built_from:
            self._built_from = lists, self._machine_types
            fetched = cache.for_planning(lists, self._machine_types)
            self._current = replace(self._given, lists=(*self._given.lists, *fetched))
        return self._current

    @property
    def fetching(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def _survey(self, nodes: Sequence[Node], config: Config) -> None:
        # A market is kept once it is seen, or a group would lose its price on reaching zero.
        self._markets = sorted({*self._markets, *markets_of(nodes, config)})
        self._unpriced = [each for each in markets_of(nodes, config, only_unpriced=True) if each in self._markets]
        self._machine_types = self._machine_types | cache.machine_types_of(nodes, config)
        for market in set(self._markets) - self._feeds.keys():
            self._feeds[market] = _Feed(cache.load(market))

    def _is_due(self, market: Market, now: float) -> bool:
        feed = self._feeds[market]
        return now >= max(feed.retry_at, market.expiry(feed.prices, max(now, time.time())))

    def _fetch(self, markets: Sequence[Market], now: float) -> None:
        for market in markets:
            feed = self._feeds[market]
            try:
                prices = market.fetch(_TIMEOUT)
            except Exception as error:  # whatever went wrong, the last prices stay and the next try waits
                if not feed.pause:
                    using = "the last prices" if feed.prices else "estimates"
                    log.warning("cannot fetch prices", market=str(market), using=using, cause=str(error))
                feed.pause = min(max(2 * feed.pause, _FIRST_RETRY), _LAST_RETRY)
                feed.retry_at = now + feed.pause
                continue
            feed.prices, feed.pause = prices, 0.0
            log.info("fetched prices", market=str(market), prices=len(prices.quotes))
            try:
                cache.store(market, prices)
            except PoolctlError as error:
                log.debug("prices are kept only in memory", cause=str(error))
