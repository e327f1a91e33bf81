"""A desk's candles. The feed holds the future; only ``Quotes``, which stop at a clock, leave it."""

from dataclasses import dataclass, field

import numpy as np

from fastcore.candles import CandleView, Series, normalise_symbol, symbol_key
from fastcore.checks import Floats, Ints
from fastcore.errors import CodedError, InvalidInput, NotFound, did_you_mean
from fastcore.market import CLOSE, OPEN, TIME
from fastcore.progress import Progress
from fastcore.times import DAY_MS, MINUTE_MS, date_ms, iso_date, timeframe_minutes
from mcp_app.desks.account import Event
from mcp_app.desks.facilities import Facilities
from mcp_app.desks.mask import Disguise, Mask
from mcp_app.workspace.settings import DeskSettings

NO_END = date_ms("9000-01-01")


class Tape:
    """One symbol's bars at the desk's timeframe, as the agent sees them."""

    def __init__(self, symbol: str, series: Series | None, bars: Floats, disguise: Disguise) -> None:
        self.symbol, self.series, self.disguise = symbol, series, disguise
        self.bars = disguise.apply(bars)
        self.times = self.bars[:, TIME].astype(np.int64)
        self.whole_shares = "-" not in symbol or bool(series and series.closes)


@dataclass
class Quotes:
    """The market at one moment."""

    time: int
    closed: dict[str, Floats] = field(default_factory=dict)  # every symbol's closed bars
    prices: dict[str, float] = field(default_factory=dict)  # the newest known, for those that have one
    opens: dict[str, tuple[int, float]] = field(default_factory=dict)  # time and open of each bar now forming
    refusals: dict[str, str] = field(default_factory=dict)  # why a symbol cannot be traded now
    warnings: list[str] = field(default_factory=list)


class Feed:
    """The replay clock: it moves when asked, to the next bar that any symbol has."""

    live = False

    def __init__(self, facilities: Facilities, settings: DeskSettings, begun: Event) -> None:
        self._facilities, self._settings, self._begun = facilities, settings, begun
        self.step = timeframe_minutes(settings.timeframe) * MINUTE_MS
        self.symbols = list({symbol_key(name): normalise_symbol(name) for name in settings.symbols}.values())
        self.exchange = "Masked" if settings.mask else settings.exchange
        self.end = date_ms(settings.end_date) + DAY_MS if settings.end_date else NO_END  # in real time
        self._cutoff = facilities.settings().cutoff_ms or NO_END
        self.end = min(self.end, self._cutoff)
        self.tapes: dict[str, Tape] = {}
        self.mask: Mask | None = None
        self.shift = 0
        self._opens = np.empty(0, np.int64)
        self._quotes: tuple[tuple[int, bool], Quotes] | None = None

    def refresh(self, progress: Progress) -> None:
        if not self.tapes:
            self.load()

    def load(self) -> None:
        settings, view = self._settings, self._facilities.candles
        asked = date_ms(settings.start_date) if settings.start_date else -NO_END
        self.check_unsealed(None)
        found: dict[str, tuple[Series | None, Floats]] = {}
        problems = []
        for symbol in self.symbols:
            try:
                found[symbol] = self._read(view, symbol, asked)
            except CodedError as error:
                if error.code != "candles_missing":
                    raise
                # Not an error, which would tell a symbol that lists later from one that never does.
                found[symbol] = None, np.empty((0, 6))
                problems.append(error)
        opens = np.unique(np.concatenate([bars[:, TIME] for _, bars in found.values()])).astype(np.int64)
        opens = opens[opens >= asked]
        if not len(opens):
            message = f"The desk has no {settings.timeframe} bars of its symbols on {settings.exchange} in its range."
            advice = problems[0].message if problems else "Import them, or change its dates."
            raise CodedError("candles_missing", f"{message} {advice}", **(problems[0].detail if problems else {}))
        if settings.mask:
            start, kept = self._begun.get("mask") or (int(opens[0]), {})
            self.mask = self.mask or Mask(self.symbols, start, self.step, dict(kept))
            self.shift = self.mask.shift
        tapes = [
            Tape(symbol, series, bars, self.mask.disguise(symbol, bars) if self.mask else Disguise(symbol))
            for symbol, (series, bars) in found.items()
        ]
        if self.mask:
            tapes.sort(key=lambda tape: tape.disguise.name)
        self.tapes = {tape.disguise.name: tape for tape in tapes}
        self._opens, self._quotes = opens + self.shift, None

    def first_time(self) -> int:
        return int(self._opens[0])

    def last_time(self) -> int:
        """When the last bar that it holds has closed."""
        return max((tape.times.item(-1) for tape in self.tapes.values() if len(tape.times)), default=0) + self.step

    def check_unsealed(self, time: int | None) -> None:
        """Refuse a clock that stands in the holdout. ``time`` is None before the desk has begun."""
        start = self._settings.start_date
        if time - self.shift > self._cutoff if time is not None else start and date_ms(start) >= self._cutoff:
            raise self._sealed("The operator must give it earlier dates.")

    def clocks_ahead(self, time: int, most: int, until: float) -> Ints:
        """Return the next clocks, at most ``most``, as far as the first from ``until`` on."""
        ahead = self._opens[self._opens.searchsorted(time, "right") :][:most]
        return ahead[: ahead.searchsorted(until) + 1]

    def following(self, time: int, finished: bool) -> tuple[int, bool] | None:
        """Return the next clock and whether the desk ends there, or None if there is none."""
        index = self._opens.searchsorted(time, "left" if finished else "right")
        if index < len(self._opens):
            return int(self._opens[index]), False
        return None if finished else (time + self.step, True)

    def present(self, time: int, finished: bool) -> Quotes:
        """What the agent sees while the account stands at ``time``."""
        return self.at(time, finished)

    def at(self, time: int, after_close: bool) -> Quotes:
        """Return the market as a bar opens, or just before that."""
        if self._quotes and self._quotes[0] == (time, after_close):
            return self._quotes[1]
        quotes = Quotes(time)
        for name, tape in self.tapes.items():
            count = int(tape.times.searchsorted(time, "left" if after_close else "right"))
            opened = tape.times.item(count - 1) if count else None
            if opened is not None and opened + self.step > time:
                count -= 1
                quotes.prices[name] = price = tape.bars.item(count, OPEN)
                quotes.opens[name] = opened, price
            elif count:
                quotes.prices[name] = tape.bars.item(count - 1, CLOSE)
            if opened != time:
                quotes.refusals[name] = "has no bar at this step" if count else "has no candles so far"
            quotes.closed[name] = tape.bars[:count]
        self._quotes = (time, after_close), quotes
        return quotes

    def name_of(self, symbol: str) -> str:
        """Return the desk's spelling of a symbol."""
        if symbol in self.tapes:
            return symbol
        wanted = symbol_key(symbol)
        for name in self.tapes:
            if symbol_key(name) == wanted:
                return name
        hint = did_you_mean(symbol, self.tapes)
        raise NotFound(f"Unknown symbol '{symbol}': this desk does not trade it.{hint} get_status lists its symbols.")

    def close(self) -> None:
        self.tapes = {}

    def _read(self, view: CandleView, symbol: str, start: int) -> tuple[Series, Floats]:
        settings = self._settings
        if not (cached := view.series(settings.exchange, symbol)):
            view.find(settings.exchange, symbol)  # raises, with the import call
        span = max(start, min(one.first for one in cached)), min(self.end, max(one.end for one in cached))
        series = view.find(settings.exchange, symbol, settings.exchange_type, settings.timeframe, *span)
        if series.timeframe == "1M":
            raise InvalidInput("A desk cannot step through calendar months. Use 1W or less.")
        return series, view.bars(series, settings.timeframe, None, self.end)

    def _sealed(self, advice: str) -> CodedError:
        message = f"Candles from {iso_date(self._cutoff)} on are a sealed holdout, and this desk's clock is in it."
        return CodedError("sealed", f"{message} {advice}")
