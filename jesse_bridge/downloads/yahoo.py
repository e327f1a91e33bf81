"""Stocks, indices, futures and currencies from Yahoo's chart endpoint."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

import numpy as np

from fastcore.candles import widen_ranges
from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.progress import Progress
from fastcore.times import DAY_MS, HOUR_MS
from jesse_bridge.downloads.pages import (
    QUOTE_DELAY_MS,
    Page,
    Source,
    Span,
    as_rows,
    clip,
    now_ms,
    runs,
    wall_clock_ms,
    windows,
)
from jesse_bridge.downloads.web import OTHER_WAYS, Web

# The days that one request may span, and the days that Yahoo keeps.
_LIMITS = {"1m": (6, 30), "5m": (59, 60), "15m": (59, 60), "30m": (59, 60), "1h": (365, 730), "1D": (36_000, None)}
_WIDEST_MISS = 0.2  # an open or a close further outside its bar is a bad print


class Yahoo(Source):
    closes = True
    adjusts_history = True
    on_grid = False

    def __init__(
        self, symbol: str, timeframe: str, endpoints: Mapping[str, str], progress: Progress, adjust: bool = False
    ) -> None:
        if timeframe not in _LIMITS:
            raise InvalidInput(
                f"Yahoo has no {timeframe} bars. Use one of {', '.join(_LIMITS)}: larger bars are built from these."
            )
        super().__init__("Yahoo", symbol, timeframe)
        self._web = Web(self.name, endpoints, progress, interval=0.5)
        self._adjust = adjust

    def pages(self, spans: Sequence[Span]) -> Iterator[Page]:
        page_days, kept_days = _LIMITS[self.timeframe]
        if spans and kept_days:
            oldest = now_ms() - kept_days * DAY_MS + 3 * self.step + QUOTE_DELAY_MS
            if spans[0][0] < oldest:
                self.note(f"Yahoo keeps {self.timeframe} bars for {kept_days} days; larger bars go further back.")
            spans = clip(spans, oldest, spans[-1][1])
        for start, end in windows(spans, page_days * DAY_MS):
            chart = self._web.persist(partial(self._chart, start, end))
            try:
                page = self._read(chart, start, end)
            except (LookupError, TypeError, ValueError, AttributeError):
                raise self._web.error(f"sent a chart in a shape that is not known. {OTHER_WAYS}") from None
            yield page

    def _chart(self, start: int, end: int) -> Any:
        # A bar wider on each side, so that no wanted bar is cut and no local date is missed.
        before = after = self.step
        if self.step == DAY_MS and self.symbol.endswith("=X"):
            before, after = 60 * DAY_MS, 7 * DAY_MS  # stale closes show only among many bars, and need the next open
        period = {"period1": (start - before) // 1000, "period2": (end + after) // 1000}
        query = urlencode(period | {"interval": self.timeframe.lower(), "includePrePost": "false"})
        path = quote(self.symbol, safe="")
        reply = self._web.request(f"https://query2.finance.yahoo.com/v8/finance/chart/{path}?{query}")
        if reply.status == 200:
            return reply.json()
        if reply.status == 400 and b"Data doesn't exist" in reply.body:
            return None
        if reply.status == 404:
            advice = "Use its own spelling, such as AAPL, BRK-B, ^VIX, CL=F or USDJPY=X."
            raise self._web.error(f"does not know {self.symbol}. {advice}", "not_found")
        raise self._web.error(f"refused the request (HTTP {reply.status}: {self._web.quote(reply.body)}). {OTHER_WAYS}")

    def _read(self, chart: Any, start: int, end: int) -> Page:
        finished_by = self._web.clock_ms - QUOTE_DELAY_MS
        if chart is None:
            return Page(start, end, as_rows([]), finished_by)
        result = chart["chart"]["result"][0]
        meta, seconds = result["meta"], result.get("timestamp") or []
        if meta.get("dataGranularity", self.timeframe).replace("60m", "1h").lower() != self.timeframe.lower():
            raise self._web.error(f"sent larger bars than {self.timeframe}. Ask for a shorter range.")
        self.closes = meta.get("instrumentType") != "CRYPTOCURRENCY"
        adjusted = result.get("indicators", {}).get("adjclose") if self._adjust else None
        if adjusted:
            self.note("Yahoo's prices are adjusted for splits and for dividends.")
        elif meta.get("instrumentType") in ("EQUITY", "ETF"):
            self.note("Yahoo's prices are adjusted for splits but not for dividends.")
        if not seconds:
            return Page(start, end, as_rows([]), finished_by)
        quotes = result["indicators"]["quote"][0]
        columns = [seconds, *(quotes[name] for name in ("open", "close", "high", "low", "volume"))]
        rows = np.array(columns, dtype=np.float64).T
        rows[:, 0] *= 1000
        rows[:, 5] = np.nan_to_num(rows[:, 5])
        if adjusted:
            rows[:, OPEN:VOLUME] *= (np.array(adjusted[0]["adjclose"], np.float64) / rows[:, CLOSE])[:, None]
        # Yahoo appends the latest quote as if it were a bar.
        ends_with_quote = seconds[-1] == meta.get("regularMarketTime") or seconds[-1] % 60 != 0
        if self.step == DAY_MS:
            zone = ZoneInfo(meta["exchangeTimezoneName"])
            local = np.array([wall_clock_ms(datetime.fromtimestamp(second, zone)) for second in seconds])
            # Where Yahoo's idea of summer time is not the zone's, a day's midnight comes an hour or two early.
            early = np.isin(-local % DAY_MS, (HOUR_MS, 2 * HOUR_MS))
            early[-1] &= not ends_with_quote
            rows[:, 0] = (local // DAY_MS + early) * DAY_MS
            finished_by = min(finished_by, wall_clock_ms(datetime.fromtimestamp(finished_by / 1000, zone)))
            ends_with_quote = len(rows) > 1 and rows[-1, 0] == rows[-2, 0]
        rows = rows[:-1] if ends_with_quote else rows
        lacking = np.isnan(rows[:, OPEN:VOLUME])
        pending = runs(rows[lacking.any(axis=1), TIME], self.step)
        rows = rows[~lacking.all(axis=1)]
        mended = {"had a high or low that missed the open or close, and were widened": _widen(rows)}
        return Page(start, end, rows, finished_by, pending=pending, mended=mended)


def _widen(rows: Floats) -> Floats:
    """Mend the rows whose range Yahoo took from other quotes than their open and close, and return their times."""
    ends = rows[:, [OPEN, CLOSE]]
    miss = np.maximum(ends.max(axis=1) - rows[:, HIGH], rows[:, LOW] - ends.min(axis=1))
    narrow = (miss > 0) & (miss < _WIDEST_MISS * rows[:, LOW]) & (rows[:, HIGH] >= rows[:, LOW])
    widen_ranges(rows, narrow)
    return rows[narrow, TIME]
