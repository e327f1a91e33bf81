"""The live clock: it stands at the close of the newest minute that the exchange has finished."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastcore.candles import aggregate
from fastcore.errors import CodedError
from fastcore.market import CLOSE, OPEN, TIME
from fastcore.progress import Progress
from fastcore.times import MINUTE_MS, date_ms, iso_time, timeframe_minutes
from jesse_bridge.downloads import pages
from jesse_bridge.downloads.exchanges import driver_name, squeeze
from jesse_bridge.downloads.latest import latest_candles
from mcp_app.desks.account import Event
from mcp_app.desks.facilities import Facilities
from mcp_app.desks.feed import Feed, Quotes, Tape
from mcp_app.desks.mask import Disguise
from mcp_app.workspace.failures import as_coded
from mcp_app.workspace.settings import DeskSettings

# A poll that takes longer goes on in the background, and the call is answered from older prices.
_WAIT_SECONDS = 8.0
_FIRST_WAIT_SECONDS = 40.0


class LiveFeed(Feed):
    live = True

    def __init__(self, facilities: Facilities, settings: DeskSettings, begun: Event) -> None:
        super().__init__(facilities, settings, begun)
        self.exchange = "Yahoo" if squeeze(settings.exchange) == "yahoo" else driver_name(settings.exchange)
        self._start = begun.get("time") or (date_ms(settings.start_date) if settings.start_date else None)
        largest = max(map(timeframe_minutes, (settings.timeframe, *settings.data_timeframes))) * MINUTE_MS
        self._since = ((self._start or pages.now_ms()) // largest - settings.warm_up_candles - 8) * largest
        self._newest: dict[str, tuple[int, float]] = {}  # when each symbol's last minute closed, and at what price
        self._forming: dict[str, tuple[int, float]] = {}
        self._failures: dict[str, CodedError] = {}
        self._mended: set[str] = set()
        self._refilled: set[str] = set()  # they have gained minutes from before their newest
        self._closes = np.empty(0, np.int64)
        self._polling: threading.Thread | None = None
        self._stop = Progress()

    @property
    def now(self) -> int:
        return max(time for time, _ in self._newest.values())

    def refresh(self, progress: Progress) -> None:
        if not self.tapes:
            self.load()
        expected = min(pages.now_ms() - MINUTE_MS, self.end - MINUTE_MS)
        due = {symbol: since for symbol in self.symbols if (since := self._wanted_from(symbol)) <= expected}
        if due and not (self._polling and self._polling.is_alive()):
            poll = threading.Thread(target=self._poll, args=(due,), name="poll", daemon=True)
            poll.start()
            self._polling = poll  # only once it can be joined: ``close`` may come from any thread
        if self._polling:
            self._polling.join(_WAIT_SECONDS if self._start and self._newest else _FIRST_WAIT_SECONDS)
            if not self._polling.is_alive():
                self._polling = None
            self.load()
        # A desk that opened on old candles would hand its strategy trades in the past.
        if not self._newest or (not self._start and (self._polling or len(self._failures) == len(self.symbols))):
            cause = next((error.message for error in self._failures.values()), "No candles have arrived yet.")
            raise CodedError("exchange_error", f"The live desk cannot open. {cause} Call again in a moment.")
        self._start = self._start or self.now // self.step * self.step

    def load(self) -> None:
        """Take in the cached minutes that are new to the tapes."""
        view = self._facilities.store.view()
        for symbol in self.symbols:
            is_whole = symbol in self.tapes and symbol not in self._refilled
            self._refilled.discard(symbol)
            old = self.tapes[symbol].bars if is_whole else np.empty((0, 6))
            cached = view.series(self.exchange, symbol)
            series = next((one for one in cached if one.minutes == 1 and one.exchange == self.exchange), None)
            since = int(old[-1, TIME]) + self.step if len(old) else self._since
            minutes = view.read(series, since, self.end) if series else old[:0]
            if len(minutes):
                self._newest[symbol] = int(minutes[-1, TIME]) + MINUTE_MS, float(minutes[-1, CLOSE])
                bars = aggregate(minutes, self.step // MINUTE_MS)
                self._forming.pop(symbol, None)
                if bars[-1, TIME] + self.step > self._newest[symbol][0]:
                    self._forming[symbol], bars = (int(bars[-1, TIME]), float(bars[-1, OPEN])), bars[:-1]
                old = np.concatenate((old, bars))
            self.tapes[symbol] = Tape(symbol, series, old, Disguise(symbol))
        begun = (tape.times[tape.times >= (self._start or 0)] for tape in self.tapes.values())
        self._closes, self._quotes = np.unique(np.concatenate(list(begun))) + self.step, None

    def check_unsealed(self, time: int | None) -> None:
        if (time or self._start or pages.now_ms()) > self._cutoff - (time is None):
            raise self._sealed("To trade live, the operator must lift the seal: `jesse-mcp holdout --clear`.")

    def first_time(self) -> int:
        assert self._start is not None
        return self._start

    def following(self, time: int, finished: bool) -> tuple[int, bool] | None:
        index = self._closes.searchsorted(time, "right")
        if index < len(self._closes):
            return int(self._closes[index]), bool(self._closes[index] >= self.end)
        # A market that closes has no bar that ends with the range.
        is_over = not (finished or self._polling or self._failures) and pages.now_ms() >= self.end + 60 * MINUTE_MS
        return (self.end, True) if is_over else None

    def present(self, time: int, finished: bool) -> Quotes:
        quotes = Quotes(max(self.now, time), dict(self.at(time, True).closed), opens=dict(self._forming))
        oldest = pages.now_ms() - self._settings.stale_after_seconds * 1000
        for symbol in self.symbols:
            if symbol not in self._newest:
                quotes.refusals[symbol] = "has no candles so far"
                continue
            closed_at, quotes.prices[symbol] = self._newest[symbol]
            if not finished and (closed_at < oldest or symbol in self._failures):
                quotes.refusals[symbol] = f"has a stale price, from {iso_time(closed_at)}"
        if quotes.refusals:
            causes = [error.message for error in self._failures.values()]
            cause = causes[0] if causes else "The exchange is slow." if self._polling else "No newer candle exists."
            names = ", ".join(list(quotes.refusals)[:10])
            quotes.warnings.append(f"Prices are stale for {len(quotes.refusals)} symbol(s), {names}. {cause}")
        return quotes

    def close(self) -> None:
        self._stop.cancel()
        if poll := self._polling:
            poll.join(_WAIT_SECONDS)

    def _wanted_from(self, symbol: str) -> int:
        """A first poll goes back over the warm-up unless the cache has it, and over any hole in it."""
        series = self.tapes[symbol].series
        if symbol not in self._newest or series is None:
            return self._since
        if symbol not in self._mended:
            holes = series.holes[series.holes[:, 1] > self._since]
            long = holes[holes[:, 1] - holes[:, 0] > 60 * MINUTE_MS]
            if series.first > self._since or len(long):
                return self._since if series.first > self._since else max(self._since, int(long[0, 0]))
        return self._newest[symbol][0]

    def _poll(self, due: dict[str, int]) -> None:
        endpoints = self._facilities.settings().endpoints

        def fetch(symbol: str) -> None:
            try:
                rows = latest_candles(self.exchange, symbol, due[symbol], endpoints, progress=self._stop)
                if len(rows):
                    self._facilities.store.add(self.exchange, symbol, "1m", rows, on_conflict="keep")
                if symbol not in self._mended:
                    self._mended.add(symbol)
                    self._refilled.add(symbol)
                failures.pop(symbol, None)
            except Exception as error:
                failures[symbol] = as_coded(error)
                logging.getLogger("jesse-mcp").warning("Polling %s failed: %s", symbol, error)

        failures = dict(self._failures)
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(fetch, due))
        self._failures = failures
