"""The funding that perpetual contracts have paid, from Binance, Bybit and Hyperliquid. Jesse has no drivers for it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np
import polars as pl

from fastcore.checks import Floats
from fastcore.errors import CodedError, InvalidInput, did_you_mean
from fastcore.progress import Progress
from fastcore.times import DAY_MS, date_ms
from jesse_bridge.downloads.binance_archive import ARCHIVED_MARKETS, ArchiveFiles
from jesse_bridge.downloads.exchanges import brand
from jesse_bridge.downloads.pages import Span, clip, length, now_ms, periods
from jesse_bridge.downloads.web import Transient, Web


class FundingSource(ABC):
    """One contract's events, as rows of time and rate. A page may be unsorted, and reach outside what was asked."""

    @abstractmethod
    def pages(self, spans: Sequence[Span]) -> Iterator[Floats]:
        """Fetch the sorted, disjoint spans."""


def funding_sources(
    exchange: str, symbol: str, endpoints: Mapping[str, str], progress: Progress
) -> list[FundingSource]:
    """Return the sources to ask in turn. ``exchange`` is Jesse's name for a perpetual market."""
    apis: dict[str, type[_Api]] = {"Binance": _Binance, "Bybit": _Bybit, "Hyperliquid": _Hyperliquid}
    if brand(exchange) not in apis:
        raise InvalidInput(
            f"Funding can be downloaded from Binance, Bybit and Hyperliquid, not {exchange}. Give the path of a file."
        )
    if "-" not in symbol:
        raise InvalidInput(f"{symbol!r} names no quote currency. Write it as BASE-QUOTE, such as BTC-USDT.")
    arguments = exchange, symbol, endpoints, progress
    return [*([_Archive(*arguments)] if exchange in ARCHIVED_MARKETS else []), apis[brand(exchange)](*arguments)]


class _Archive(FundingSource):
    """Binance publishes finished months only."""

    def __init__(self, exchange: str, symbol: str, endpoints: Mapping[str, str], progress: Progress) -> None:
        self._files, self._pair = ArchiveFiles(exchange, endpoints, progress), quote(symbol.replace("-", ""), safe="")
        self._folder, self._opened = ARCHIVED_MARKETS[exchange]

    def pages(self, spans: Sequence[Span]) -> Iterator[Floats]:
        for month, (start, end) in periods(clip(spans, date_ms(self._opened), now_ms())):
            if end <= now_ms() and length(clip(spans, start, end)) > DAY_MS // 3:
                path = f"{self._folder}/monthly/fundingRate/{self._pair}/{self._pair}-fundingRate-{month}.zip"
                if (events := self._files.read(path, self._parse)) is not None:
                    yield events

    @staticmethod
    def _parse(text: bytes) -> Floats:
        table = pl.read_csv(text, has_header=not text[:1].isdigit(), columns=[0, 2], infer_schema=False)
        events = table.cast(pl.Float64).drop_nulls().drop_nans().to_numpy(writable=True)
        events[:, 0] = np.where(events[:, 0] > 1e14, events[:, 0] // 1000, events[:, 0])
        return events


class _Api(FundingSource):
    """Pages forwards: an answer holds the oldest events of its range, and both ends of a range are included."""

    hosts: tuple[str, str]  # the real one, and the testnet's
    seconds_apart: float
    time_field: str

    def __init__(self, exchange: str, symbol: str, endpoints: Mapping[str, str], progress: Progress) -> None:
        self._symbol, self._host = symbol, self.hosts[exchange.endswith("Testnet")]
        self._web = Web(exchange, endpoints, progress, aliases=[brand(exchange)], interval=self.seconds_apart)

    def pages(self, spans: Sequence[Span]) -> Iterator[Floats]:
        cursor = 0
        for start, end in spans:
            # One request may take in many small gaps.
            while (cursor := max(cursor, start)) < end:
                events = self._events(cursor, spans[-1][1] - 1)
                if not len(events) or events[:, 0].max() < cursor:
                    return
                yield events
                cursor = int(events[:, 0].max()) + 1

    @abstractmethod
    def _ask(self, first: int, last: int) -> Any:
        """Return the list of records."""

    def _events(self, first: int, last: int) -> Floats:
        try:
            records = self._web.persist(partial(self._ask, first, last))
            events = np.array([(one[self.time_field], one["fundingRate"]) for one in records], np.float64)
        except (LookupError, TypeError, ValueError) as error:
            if isinstance(error, CodedError):
                raise
            events = np.array([np.nan])
        if not np.isfinite(events).all():
            raise self._web.error("sent funding in a shape that is not known. Import it from a file.")
        return events.reshape(-1, 2)

    def _json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        if body:
            headers = {"Content-Type": "application/json"}
            reply = self._web.request(self._host + path, method="POST", headers=headers, body=json.dumps(body))
        else:
            reply = self._web.request(self._host + path)
        if reply.status != 200:
            raise self._refusal(f"HTTP {reply.status}: {self._web.quote(reply.body)}")
        return reply.json()

    def _refusal(self, said: str) -> CodedError:
        if re.search("(?i)symbol", said):
            return self._web.error(f"does not know {self._symbol} ({said}). Check the symbol.", "not_found")
        return self._web.error(f"refused the request ({said}). Try again later, or import funding from a file.")


class _Binance(_Api):
    hosts = "https://fapi.binance.com", "https://testnet.binancefuture.com"
    seconds_apart = 0.6  # 500 requests in 5 minutes
    time_field = "fundingTime"

    def _ask(self, first: int, last: int) -> Any:
        query = {"symbol": self._symbol.replace("-", ""), "startTime": max(first, 1), "endTime": last, "limit": 1000}
        return self._json(f"/fapi/v1/fundingRate?{urlencode(query)}")


class _Bybit(_Api):
    """Pages backwards: an answer holds the newest 200 events up to ``endTime``."""

    hosts = "https://api.bybit.com", "https://api-testnet.bybit.com"
    seconds_apart = 0.1
    time_field = "fundingRateTimestamp"

    def pages(self, spans: Sequence[Span]) -> Iterator[Floats]:
        cursor = now_ms()
        for start, end in reversed(spans):
            while (cursor := min(cursor, end - 1)) >= start:
                events = self._events(spans[0][0], cursor)
                if not len(events) or events[:, 0].min() > cursor:
                    return
                yield events
                cursor = int(events[:, 0].min()) - 1

    def _ask(self, first: int, last: int) -> Any:
        base, _, currency = self._symbol.partition("-")
        category, name = "inverse" if currency == "USD" else "linear", base + currency.replace("USDC", "PERP")
        query = {"category": category, "symbol": name, "startTime": first, "endTime": last, "limit": 200}
        answer = self._json(f"/v5/market/funding/history?{urlencode(query)}")
        if answer["retCode"] in (10000, 10006, 10016):
            raise Transient(f"is failing ({self._web.quote(answer['retMsg'])})", answer["retCode"] == 10006)
        if answer["retCode"]:
            raise self._refusal(self._web.quote(answer["retMsg"]))
        return answer["result"]["list"]


class _Hyperliquid(_Api):
    hosts = "https://api.hyperliquid.xyz", "https://api.hyperliquid-testnet.xyz"
    seconds_apart = 2.3  # a page of 500 weighs 45, of 1,200 a minute
    time_field = "time"

    def _ask(self, first: int, last: int) -> Any:
        return self._json("/info", {"type": "fundingHistory", "coin": self._coin, "startTime": first, "endTime": last})

    @cached_property
    def _coin(self) -> str:
        """Symbols are in capitals here, but the exchange knows only ``kPEPE`` and ``xyz:TSLA``."""
        base = self._symbol.partition("-")[0]
        try:
            markets = self._json("/info", {"type": "allPerpMetas"})
            names = [coin["name"] for market in markets for coin in market["universe"]]
        except (LookupError, TypeError, CodedError):
            names = []  # the name as written may do; if the service is refusing, the next request says why
        coins = {name.removeprefix("xyz:").upper(): name for name in reversed(names)}
        if coins and base not in coins:
            advice = did_you_mean(self._symbol, [f"{coin}-USD" for coin in coins]) or " Check the symbol."
            raise self._web.error(f"does not know {self._symbol}.{advice}", "not_found")
        return coins.get(base, base)
