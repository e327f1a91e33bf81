"""Paging through an exchange's history with Jesse's driver for it."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fastcore.errors import CodedError, InvalidInput, did_you_mean
from fastcore.progress import Progress
from fastcore.times import DAY_MS, date_ms
from jesse_bridge.downloads.driver_process import ask_driver
from jesse_bridge.downloads.exchanges import brand
from jesse_bridge.downloads.pages import LATE_MS, QUOTE_DELAY_MS, Page, Source, Span, as_rows, clip, now_ms
from jesse_bridge.downloads.web import OTHER_WAYS, Reply, Transient, Web

MASSIVE_KEY_VARIABLE = "MASSIVE_API_KEY"

_SETTLING_MS = 2_000  # for a minute's last trades to reach its candle
_FIRST_CRYPTO_MARKET = date_ms("2013-01-01")  # none of these exchanges has older candles
# Seconds between requests, where the exchange's published limit is tighter than the driver's own pace.
_SLOWER_PACE = {"Bitfinex": 2.0, "Hyperliquid": 1.0, "Lighter": 1.0}
_KEPT_CANDLES = {"Gate": 10_000, "Hyperliquid": 5_000, "Kraken Pro Spot": 720}
_VOLUME_UNITS = {
    "Gate Spot": "the quote currency",
    "Gate USDT Perpetual": "contracts",
    "KuCoin USDT Perpetual": "contracts",
}
_TIMEFRAMES = {
    "Apex": "1m 5m 15m 30m 1h 2h 4h 6h 12h 1D",
    "Binance": "1m 3m 5m 15m 30m 1h 2h 4h 6h 8h 12h 1D",
    "Bitfinex": "1m 5m 15m 30m 1h 3h 6h 12h 1D",
    "Bybit": "1m 3m 5m 15m 30m 1h 2h 4h 6h 12h 1D",
    "Coinbase": "1m 5m 15m 1h 2h 6h 1D",
    "Gate": "1m 5m 15m 30m 1h 4h 8h 1D",
    "Hyperliquid": "1m 3m 5m 15m 30m 1h 2h 4h 8h 12h 1D",
    "Kraken": "1m 5m 15m 30m 1h 4h 1D",
    "KuCoin": "1m 5m 15m 30m 1h 2h 4h 8h 12h 1D",
    "Lighter": "1m 5m 15m 30m 1h 4h 12h 1D",
    "Massive": "1m",
}
_UNKNOWN_SYMBOL = re.compile(rb"(?i)invalid[ _](symbol|currency)|contract_not_found|product_?id")


class _TooOld(Exception):
    """Gate refuses a request that starts before the candles it keeps."""


class ExchangeSource(Source):
    def __init__(
        self, exchange: str, symbol: str, timeframe: str, endpoints: Mapping[str, str], progress: Progress
    ) -> None:
        super().__init__(exchange, symbol, timeframe)
        offered = _TIMEFRAMES[exchange.split()[0]].split()
        if timeframe not in offered:
            raise InvalidInput(
                f"{exchange} cannot be downloaded at {timeframe}. Use one of {', '.join(offered)}: "
                "larger bars are built from smaller ones."
            )
        self._is_massive = brand(exchange) == "Massive"
        if not self._is_massive and "-" not in symbol:
            raise InvalidInput(f"{symbol!r} names no quote currency. Write it as BASE-QUOTE, such as BTC-USDT.")
        self._key = os.environ.get(MASSIVE_KEY_VARIABLE, "").strip() if self._is_massive else ""
        if self._is_massive and not re.fullmatch(r"[!-~]+", self._key):
            raise InvalidInput(f"{exchange} needs a key. Set {MASSIVE_KEY_VARIABLE} in the server's environment.")
        self.adjusts_history = exchange == "Massive Stocks"
        self._slowest = _SLOWER_PACE.get(brand(exchange), 0.0)
        self._web = Web(exchange, endpoints, progress, aliases=[brand(exchange)], secret=self._key)
        self._web.interval = max(self._slowest, 0.5)  # until the driver has told its own pace
        if exchange in _VOLUME_UNITS:
            self.note(f"Jesse's driver for {exchange} gives volume in {_VOLUME_UNITS[exchange]}, not in coins.")

    def pages(self, spans: Sequence[Span]) -> Iterator[Page]:
        if not spans:
            return
        last = spans[-1][1]
        kept = _KEPT_CANDLES.get(self.name) or _KEPT_CANDLES.get(brand(self.name), 0)
        too_old = f"{self.name} serves only its newest {kept:,} candles; a larger timeframe reaches further back."
        cursor = traded_until = 0
        was_empty = False
        for start, end in clip(spans, 0 if self._is_massive else _FIRST_CRYPTO_MARKET, last):
            cursor = max(cursor, start + -start % self.step)
            while cursor < end:
                try:
                    page = self._page(cursor, self.timeframe, self.step)
                    if not (len(page.rows) or was_empty or cursor > page.finished_by - LATE_MS):
                        page = self._page(cursor, self.timeframe, self.step)  # it may have been a hiccup
                except _TooOld:
                    oldest = (self._web.clock_ms // self.step - _KEPT_CANDLES["Gate"] + 10) * self.step
                    page = Page(cursor, max(oldest, cursor + 10 * self.step), as_rows([]), self._finished_by())
                    traded_until = page.end + 1
                    self.note(too_old)
                was_empty = not len(page.rows)
                if kept and not was_empty and cursor < page.finished_by - kept * self.step < page.rows[0, 0] + DAY_MS:
                    self.note(too_old)
                if was_empty and self._may_skip(page, traded_until, last):
                    day = self._next_traded_day(page.end, last)
                    traded_until = day + DAY_MS
                    page = Page(cursor, max(page.end, day), page.rows, page.finished_by)
                yield page
                if page.end + self.step > page.finished_by:
                    return
                cursor = page.end + -page.end % self.step

    def _may_skip(self, empty: Page, traded_until: int, last: int) -> bool:
        far_from_the_end = min(last, empty.finished_by) - empty.end > empty.end - empty.start
        return far_from_the_end and empty.end >= traded_until and self.step < DAY_MS and not self._is_massive

    def _next_traded_day(self, start: int, end: int) -> int:
        """Find a listing, or the end of a long halt, among daily candles.

        The drivers' own listing dates are missing or wrong for several exchanges.
        """
        cursor = start - start % DAY_MS
        while cursor < end:
            page = self._page(cursor, "1D", DAY_MS)
            if len(page.rows):
                return int(page.rows[0, 0])
            cursor = page.end
        return end

    def _page(self, start: int, timeframe: str, step: int) -> Page:
        """A page with candles speaks only up to its last one, in case the exchange cut it short."""
        question = {"exchange": self.name, "symbol": self.symbol, "endpoint": self._web.base}
        answer = self._web.persist(lambda: self._ask(question | {"timeframe": timeframe, "start": start, "step": step}))
        self._web.interval, self.closes = max(self._slowest, answer["interval"]), answer["closes"]
        try:
            rows = as_rows(answer["rows"])
        except (TypeError, ValueError):
            raise self._web.error(f"sent candles that are not numbers. {OTHER_WAYS}") from None
        rows = rows[(rows[:, 0] >= start) & (rows[:, 0] <= now_ms())]
        rows = rows[rows[:, 0].argsort(kind="stable")]
        end = int(rows[-1, 0]) // step * step + step if len(rows) else answer["end"]
        return Page(start, end, rows, self._finished_by())

    def _finished_by(self) -> int:
        return self._web.clock_ms - (QUOTE_DELAY_MS if self._is_massive else _SETTLING_MS)

    def _ask(self, question: dict[str, Any]) -> dict[str, Any]:
        answer = ask_driver(question, self._relay, self._web.progress)
        if "failure" not in answer:
            return answer
        said = self._web.quote(answer["message"])
        if answer["failure"] == "transient":
            raise Transient(f"is failing ({said})", rate_limited="rate limit" in said.lower())
        if answer["failure"] == "symbol":
            raise self._unknown_symbol(said, answer.get("listed", ()))
        raise self._web.error(f"sent a reply that Jesse's driver could not use ({said}). {OTHER_WAYS}")

    def _relay(self, request: dict[str, Any]) -> Reply:
        headers = {"Content-Type": "application/json"} if request["body"] else {}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        reply = self._web.request(request["url"], method=request["method"], headers=headers, body=request["body"])
        if reply.status == 200:
            answer = reply.json()  # so that half a reply is retried, whatever the driver would make of it
            return _with_zeros(reply, answer) if brand(self.name) == "Lighter" else reply
        if b"too long ago" in reply.body and brand(self.name) == "Gate":
            raise _TooOld
        said = f"HTTP {reply.status}: {self._web.quote(reply.body)}"
        if reply.status == 404 or _UNKNOWN_SYMBOL.search(reply.body):
            raise self._unknown_symbol(said)
        raise self._web.error(f"refused the request ({said}). {OTHER_WAYS}", status=reply.status)

    def _unknown_symbol(self, said: str, listed: Sequence[str] = ()) -> CodedError:
        advice = did_you_mean(self.symbol, listed) or " Check the symbol and exchange_type."
        return self._web.error(f"does not know {self.symbol} ({said}).{advice}", "not_found")


def _with_zeros(reply: Reply, answer: Any) -> Reply:
    """Lighter leaves out every value that is zero, such as a quiet minute's volume. Jesse's driver expects them all."""
    for key, zeros in (("c", dict.fromkeys("ohlcv", 0)), ("order_book_details", {"market_id": 0})):
        if isinstance(answer, dict) and isinstance(answer.get(key), list):
            answer[key] = [zeros | item for item in answer[key] if isinstance(item, dict)]
    return replace(reply, body=json.dumps(answer).encode())
