"""Stocks and currencies from Alpha Vantage."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property, partial
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from fastcore.candles import adjust_for_splits
from fastcore.errors import InvalidInput
from fastcore.progress import Progress
from fastcore.times import DAY_MS, date_ms
from jesse_bridge.downloads.pages import QUOTE_DELAY_MS, Page, Source, Span, as_rows, clip, periods, wall_clock_ms
from jesse_bridge.downloads.web import OTHER_WAYS, Transient, Web

KEY_VARIABLES = ("ALPHAVANTAGE_API_KEY", "ALPHA_VANTAGE_API_KEY")

_INTERVALS = {"1m": "1min", "5m": "5min", "15m": "15min", "30m": "30min", "1h": "60min"}
_FIRST_INTRADAY_MONTH = date_ms("2000-01-01")
_NEW_YORK = "America/New_York"


class _NeedsPaidPlan(Exception):
    pass


class AlphaVantage(Source):
    closes = True
    on_grid = False

    def __init__(
        self, symbol: str, timeframe: str, endpoints: Mapping[str, str], progress: Progress, adjust: bool = False
    ) -> None:
        super().__init__("Alpha Vantage", symbol, timeframe)
        self._currencies = re.fullmatch(r"([A-Z]{3})([A-Z]{3})=X", symbol)
        offered = ["1D"] if self._currencies else [*_INTERVALS, "1D"]
        if timeframe not in offered:
            raise InvalidInput(f"Alpha Vantage has {symbol} at {', '.join(offered)}, not at {timeframe}.")
        if not self._currencies and re.search(r"[\^=]", symbol):
            raise InvalidInput(f'Alpha Vantage is read for stocks and currencies. For {symbol} use source="yahoo".')
        self._key = next(filter(None, (os.environ.get(name, "").strip() for name in KEY_VARIABLES)), "")
        if not self._key:
            raise InvalidInput(
                f"Alpha Vantage needs a key. Set {KEY_VARIABLES[0]} in the server's environment, "
                'or use source="yahoo", which needs none.'
            )
        self._web = Web(self.name, endpoints, progress, interval=1.1, secret=self._key)
        self.adjusts_history = adjust and not self._currencies
        if self.adjusts_history:
            self.note("Alpha Vantage's prices were adjusted for the splits that it lists, but not for dividends.")
        elif not self._currencies:
            self.note("Alpha Vantage's prices are as traded: without adjust=true, a split shows as a jump.")

    def pages(self, spans: Sequence[Span]) -> Iterator[Page]:
        if not spans:
            return
        if self.step == DAY_MS:
            yield self._days(spans[0][0], spans[-1][1])
            return
        # The regular session never crosses midnight in UTC, so New York's months and UTC's hold the same bars.
        query = {"function": "TIME_SERIES_INTRADAY", "symbol": self.symbol, "interval": _INTERVALS[self.timeframe]}
        query |= {"adjusted": "false", "extended_hours": "false", "outputsize": "full"}
        for month, (start, end) in periods(clip(spans, _FIRST_INTRADAY_MONTH, spans[-1][1])):
            try:
                yield self._page(query | {"month": month}, start, end)
            except _NeedsPaidPlan:
                raise self._web.error('gives intraday bars only on a paid plan. Use 1D or source="yahoo".') from None

    def _days(self, start: int, end: int) -> Page:
        query = {"function": "TIME_SERIES_DAILY", "symbol": self.symbol}
        if self._currencies:
            query = {"function": "FX_DAILY", "from_symbol": self._currencies[1], "to_symbol": self._currencies[2]}
        try:
            return self._page(query | {"outputsize": "full"}, start, end)
        except _NeedsPaidPlan:
            self.note('This Alpha Vantage key gives only the newest 100 days. For more use source="yahoo".')
        try:
            page = self._page(query | {"outputsize": "compact"}, start, end)
        except _NeedsPaidPlan:
            raise self._web.error(f'gives {self.symbol} only on a paid plan. Use source="yahoo".') from None
        return Page(max(start, int(page.rows[:, 0].min(initial=end))), end, page.rows, page.finished_by)

    def _page(self, query: dict[str, str], start: int, end: int) -> Page:
        answer = self._web.persist(partial(self._ask, query))
        finished_by = self._web.clock_ms - QUOTE_DELAY_MS
        try:
            zone_name = next(value for key, value in answer["Meta Data"].items() if key.endswith("Time Zone"))
            zone = ZoneInfo(_NEW_YORK if zone_name == "US/Eastern" else zone_name)
            bars = next(value for key, value in answer.items() if key.startswith("Time Series"))
            rows = as_rows([self._row(stamp, bar, zone) for stamp, bar in bars.items()])
        except (LookupError, StopIteration, TypeError, ValueError, AttributeError):
            raise self._web.error(f"sent a series in a shape that is not known. {OTHER_WAYS}") from None
        if self.step == DAY_MS:
            finished_by = min(finished_by, wall_clock_ms(datetime.fromtimestamp(finished_by / 1000, zone)))
        if self.adjusts_history:
            adjust_for_splits(rows, self._splits)
        return Page(start, end, rows, finished_by)

    @cached_property
    def _splits(self) -> dict[int, float]:
        try:
            events = self._web.persist(partial(self._ask, {"function": "SPLITS", "symbol": self.symbol}))["data"]
            splits = {date_ms(event["effective_date"]): float(event["split_factor"]) for event in events}
        except (_NeedsPaidPlan, LookupError, TypeError, ValueError):
            raise self._web.error('sent no list of splits. Leave out adjust, or use source="yahoo".') from None
        return {time: ratio for time, ratio in splits.items() if time <= self._web.clock_ms and ratio > 0}

    def _row(self, stamp: str, bar: dict[str, str], zone: ZoneInfo) -> list[float]:
        moment = datetime.fromisoformat(stamp).replace(tzinfo=zone)
        time = wall_clock_ms(moment) // DAY_MS * DAY_MS if self.step == DAY_MS else moment.timestamp() * 1000
        prices = (float(bar[key]) for key in ("1. open", "4. close", "2. high", "3. low"))
        return [time, *prices, float(bar.get("5. volume", 0))]

    def _ask(self, query: dict[str, str]) -> Any:
        """Refusals come with status 200, as a sentence in place of the series."""
        reply = self._web.request(f"https://www.alphavantage.co/query?{urlencode(query | {'apikey': self._key})}")
        if reply.status != 200:
            raise self._web.error(f"refused the request (HTTP {reply.status}). {OTHER_WAYS}", status=reply.status)
        answer = reply.json()
        if not answer or not isinstance(answer, dict):
            raise Transient("sent an empty reply")
        said = str(answer.get("Error Message") or answer.get("Information") or answer.get("Note") or "")
        if not said or "Meta Data" in answer:
            return answer
        if re.search(r"premium (feature|endpoint\b)", said):
            raise _NeedsPaidPlan
        if re.search(r"per (second|minute)", said):
            raise Transient("says that its rate limit is used up", rate_limited=True)
        if "per day" in said:
            raise self._web.error('says that this key\'s requests for today are used up. Wait, or use source="yahoo".')
        if "Invalid API call" in said:
            advice = "Check the symbol, and for intraday bars that start_date is not before the listing."
            raise self._web.error(f"has no such series for {self.symbol}. {advice}", "not_found")
        raise self._web.error(f"refused the request ({self._web.quote(said)}). Check {KEY_VARIABLES[0]}.")
