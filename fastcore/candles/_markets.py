"""Turns cached series into exactly the rows that Jesse needs to call a strategy on every bar."""

import json
import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from fastcore.candles._anomalies import describe_anomalies
from fastcore.candles._bars import (
    aggregate,
    end_bars,
    fill_holes,
    fills_corrupt_bars,
    flat_rows,
    next_slots,
    pad_bars,
    session_dates,
    to_market_rows,
)
from fastcore.candles._names import candles_missing, import_call
from fastcore.candles._series import Series
from fastcore.candles._view import CandleView, too_coarse
from fastcore.checks import Floats, Ints
from fastcore.errors import CodedError, InvalidInput
from fastcore.market import OPEN, TIME, Market
from fastcore.times import DAY_MS, MINUTE_MS, iso_date, iso_time, timeframe_minutes, timeframe_name

_LONG_WEEKEND_MS = 4 * DAY_MS


@dataclass(frozen=True)
class LoadedMarkets:
    """Markets that start together. The range is half-open, and narrower than asked where a warning says so."""

    markets: tuple[Market, ...]
    start_ms: int
    end_ms: int
    annualization: int
    warnings: tuple[str, ...]
    # Of a universe: by symbol, the first bar to trade if it lists late, and its last bar if its candles stop early.
    first_bars: Mapping[str, int] = field(default_factory=dict)
    last_bars: Mapping[str, int] = field(default_factory=dict)


def load_markets(
    view: CandleView,
    series: Sequence[Series],
    timeframes: Sequence[str],
    start_ms: int,
    end_ms: int,
    warm_up_candles: int,
    traded: Sequence[str] | None = None,
    needed: Mapping[str, int] | None = None,
) -> LoadedMarkets:
    """Load the markets of one run.

    Holes of a round-the-clock market are filled with flat bars; a market that closes is never filled. Answers are
    cached and shared, so do not write into their arrays.

    Args:
        view, series: The cache, and one of its series for each symbol.
        timeframes: All that the run trades or reads.
        start_ms, end_ms: A half-open range.
        warm_up_candles: How many bars of every timeframe come before it.
        traded: The timeframe of each series; by default the first of ``timeframes``.
        needed: Where history is short, the start moves until each timeframe has this many bars, and the warm-up is what
            exists by then. By default, the whole warm-up.

    >>> from fastcore.candles import CandleStore
    >>> from fastcore.records import Records
    >>> from fastcore.synthetic import synthetic_minutes
    >>> import pathlib, tempfile
    >>> folder = pathlib.Path((kept := tempfile.TemporaryDirectory()).name)
    >>> store = CandleStore(folder, Records(folder / "records.sqlite"))
    >>> _ = store.add("Synthetic", "A-USD", "1m", synthetic_minutes("1970-01-01", 3))
    >>> [market] = load_markets(store.view(), store.view().series(), ["1h"], DAY_MS, 3 * DAY_MS, 10).markets
    >>> len(market.warmup), len(market.candles)
    (600, 2880)
    """
    return Loader.of(view, series, timeframes, start_ms, end_ms, warm_up_candles, traded, needed).remembered()


def has_full_warm_up(one: Series, timeframe: str, start_ms: int, warm_up_candles: int) -> bool:
    """Whether a series surely begins early enough for ``warm_up_candles`` bars of ``timeframe`` before the start."""
    return one.first <= _warm_up_start(one, timeframe_minutes(timeframe) * MINUTE_MS, start_ms, warm_up_candles)


@dataclass
class Loader:
    view: CandleView
    series: tuple[Series, ...]
    steps: tuple[int, ...]  # every timeframe of the run in ms, ascending
    traded: tuple[int, ...]
    start: int
    end: int
    warm_up: int
    needed: tuple[int, ...]  # for each of ``steps``, the bars of warm-up without which the start moves
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        view: CandleView,
        series: Sequence[Series],
        timeframes: Sequence[str],
        start_ms: int,
        end_ms: int,
        warm_up: int,
        traded: Sequence[str] | None,
        needed: Mapping[str, int] | None,
    ) -> Self:
        if not series or not timeframes or start_ms >= end_ms or warm_up < 0:
            raise InvalidInput("A run needs a series, a timeframe, a start before its end and a warm-up of 0 or more.")
        traded = tuple(traded or [timeframes[0]] * len(series))
        untraded = set(timeframes) - set(traded)  # a timeframe that another series trades need not suit this one
        for one, own in zip(series, traded, strict=True):
            for timeframe in (own, *sorted(untraded)):
                if timeframe_minutes(timeframe) % one.minutes:
                    raise too_coarse(one, timeframe, start_ms, end_ms)
        names = sorted({*timeframes, *traded}, key=timeframe_minutes)
        steps, traded_steps = (tuple(timeframe_minutes(name) * MINUTE_MS for name in each) for each in (names, traded))
        bars = tuple(warm_up if needed is None else min(needed.get(name, 1), warm_up) for name in names)
        return cls(view, tuple(series), steps, traded_steps, start_ms, end_ms, warm_up, bars)

    def remembered(self) -> LoadedMarkets:
        request = tuple(value for name, value in vars(self).items() if name not in ("view", "warnings"))
        return self.view._remember(
            self.series,
            request,
            self._load,
            lambda loaded: sum(market.candles.nbytes + market.warmup.nbytes for market in loaded.markets),
        )

    def _load(self) -> LoadedMarkets:
        self._stop_at_cutoff()
        observed = [self._observe(one) for one in self.series]
        pairs = list(zip(self.series, observed, strict=True))
        start = self._common_start(pairs)
        end = self._common_end(pairs)
        for one, rows in pairs:
            if not len(_between(rows, start, end)):
                raise self._missing(one, f"has no whole bar from {iso_time(start)} on, when all symbols are warmed up")
        markets = [self._market(*pair, step, start, end) for pair, step in zip(pairs, self.traded, strict=True)]
        return self._loaded(self.series, tuple(markets), start, end)

    def _stop_at_cutoff(self) -> None:
        cutoff = self.view.cutoff_ms
        if cutoff is not None and self.start < cutoff < self.end:
            self.end = cutoff
            self.warnings.append(f"The run ends at {iso_time(cutoff)}, since later candles are hidden.")

    def _market(self, one: Series, rows: Floats, traded: int, start: int, end: int) -> Market:
        return (self._closing if one.closes else self._round_the_clock)(one, rows, traded, start, end)

    def _loaded(self, series: Sequence[Series], markets: tuple[Market, ...], start: int, end: int) -> LoadedMarkets:
        for one in series:
            self._note_quality(one, start, end)
        markets = tuple(self._with_funding(*pair, end) for pair in zip(series, markets, strict=True))
        annualization = 252 if all(one.closes for one in series) else 365
        self._note_sampling(markets, annualization)
        if min(self.needed) < self.warm_up:
            self._note_short_warm_up(markets)
        return LoadedMarkets(markets, start, end, annualization, tuple(dict.fromkeys(self.warnings)))

    def _with_funding(self, one: Series, market: Market, end: int) -> Market:
        first = int((market.warmup if len(market.warmup) else market.candles)[0, TIME])
        return replace(market, funding=self.view.funding(one.exchange, one.symbol, first, end))

    def _observe(self, one: Series) -> Floats:
        """Return the range's bars, on Jesse's grid, and enough before it for the warm-up if there are that many."""
        back = (self.warm_up + 1) * self.steps[-1] * (2 if one.closes else 1) + _slack(one)
        while True:
            rows = self.view.read(one, self.start - back, self.end)
            if not len(_between(rows, self.start, self.end)):
                raise self._missing(one, f"has no candles from {iso_date(self.start)} to {iso_date(self.end - 1)}")
            earlier = _between(rows, -np.inf, self.start)
            lacking = one.closes and len(_buckets(earlier, self.steps[-1])) <= self.warm_up + 1
            if not lacking or self.start - back <= one.first:
                self.warnings += describe_anomalies(one.symbol, rows, one.minutes)
                return self._on_grid(one, rows)
            back *= 4

    def _on_grid(self, one: Series, rows: Floats) -> Floats:
        step = one.minutes * MINUTE_MS
        if step == MINUTE_MS or not (rows[:, TIME] % step).any():
            return rows
        if one.closes and step == DAY_MS:
            rows[:, TIME] = session_dates(rows[:, TIME])
        else:
            delays = next_slots(rows[:, TIME], step) - rows[:, TIME]
            rows[:, TIME] += delays
            self.warnings.append(
                f"The {one.timeframe} bars of {one.symbol} do not open on Jesse's clock, so each is placed in the next "
                f"slot. Prices are unchanged; times show up to {_duration(int(delays.max()))} late."
            )
        return aggregate(rows, one.minutes)

    @cached_property
    def _grid(self) -> int:
        """Without gaps Jesse counts bars from the first row, so that row must open a bar of every timeframe."""
        return math.lcm(*(self.traded if any(one.closes for one in self.series) else self.steps))

    def _common_start(self, pairs: list[tuple[Series, Floats]]) -> int:
        closing, grid = [rows for one, rows in pairs if one.closes], self._grid
        start = asked = _ceil(self.start, grid)
        if asked - self.start >= DAY_MS:
            self.warnings.append(f"The run starts on {iso_date(asked)}, where Jesse's first whole bar begins.")
        for one, rows in pairs:
            ready = self._warmed_up(one, rows, asked)
            if ready >= min(self.end, rows[-1, TIME] + 1):
                raise self._too_few(one)
            begins = (
                int(_between(rows, self.start, np.inf)[0, TIME]) if len(_between(rows, self.start, np.inf)) else ready
            )
            if ready > asked or (one.closes and begins - asked > _LONG_WEEKEND_MS):
                ready = _ceil(ready, grid) if ready > asked else begins // grid * grid
                start = max(start, ready)
                self.warnings.append(
                    f"The start moved to {iso_time(ready)}: {one.symbol} lacks the candles before that, with "
                    f"{self._warm_up_in_words}. {self._mend(one, self._warm_up_start(one), ready)}"
                )
        if not closing:
            return start
        shared = reduce(np.intersect1d, [_buckets(_between(rows, start, self.end), grid) for rows in closing])
        if not len(shared):
            raise self._missing(self.series[0], "shares no bar with the other symbols after the warm-up")
        return int(shared[0])

    def _warmed_up(self, one: Series, rows: Floats, start: int) -> int:
        """Return the earliest time by which every timeframe has the bars that it needs."""
        needs = list(zip(self.steps, self.needed, strict=True))
        if one.closes:
            ready = start
            for step, bars in needs if self.warm_up else ():
                buckets = _buckets(rows, step)
                ready = max(ready, int(buckets[bars - 1]) + step if len(buckets) > bars else self.end)
            return ready
        return max(start, self._history_begins(one, rows, start) + max(step * bars for step, bars in needs))

    def _history_begins(self, one: Series, rows: Floats, start: int) -> int:
        """Return where a round-the-clock market's warm-up begins: in full, or with its first whole bar."""
        largest = self.steps[-1]
        full = start // largest * largest - self.warm_up * largest
        recent = _between(rows, full - _slack(one), np.inf)
        return max(full, _ceil(int(recent[0, TIME]), math.lcm(*self.steps))) if len(recent) else self.end

    def _common_end(self, pairs: list[tuple[Series, Floats]]) -> int:
        end = self.end
        for one, rows in pairs:
            seen = int(rows[-1, TIME]) + one.minutes * MINUTE_MS
            if one.closes:
                short, stops = self.end - seen > _LONG_WEEKEND_MS, _ceil(seen, max(self.traded))
            else:
                short, stops = seen < self.end and (one.last < self.end or self.end - seen > _slack(one)), seen
            if short and self.end - seen >= one.minutes * MINUTE_MS:
                end = min(end, stops)
                self.warnings.append(
                    f"The run ends early: the candles of {one.symbol} stop at {iso_time(seen)}. "
                    + self._mend(one, seen, self.end)
                )
        return end // self.traded[0] * self.traded[0]

    def _round_the_clock(self, one: Series, rows: Floats, traded: int, start: int, end: int) -> Market:
        step = one.minutes * MINUTE_MS
        start, end = start // step * step, end // step * step
        first = self._history_begins(one, rows, start) if self.warm_up else start
        bars, filled = self._filled(one, rows, first, start, end)
        rows = to_market_rows(bars, one.minutes)
        if one.minutes > 1 and any(fills_corrupt_bars(rows, size) for size in self.steps if size >= step):
            rows = pad_bars(rows, step, one.minutes)
        cut = bisect_left(rows[:, TIME], start)
        return Market(one.symbol, rows[cut:], rows[:cut], one.minutes, closes=False, filled=filled)

    def _filled(self, one: Series, rows: Floats, first: int, start: int, end: int) -> tuple[Floats, int]:
        """Return every bar from ``first`` to ``end``, and how many from ``start`` on were made up."""
        step = one.minutes * MINUTE_MS
        bars = _between(rows, first, end)
        filled = (end - start) // step - len(_between(rows, start, end))
        filled_warm_up = (end - first) // step - len(bars) - filled
        if filled or filled_warm_up:
            bars = fill_holes(rows, first, end, step)
            self._note_holes(one, first, start, end, filled, filled_warm_up)
        return bars, filled

    def _closing(self, one: Series, bars: Floats, traded: int, start: int, end: int) -> Market:
        first = start
        for step in self.steps if self.warm_up else ():
            earlier = _buckets(_between(bars, -np.inf, start // step * step), step)[-self.warm_up :]
            first = int(earlier.min(initial=first))
        observed = to_market_rows(_between(bars, first, end), one.minutes)
        rows = end_bars(observed, traded)
        steps = [step for step in self.steps if step >= one.minutes * MINUTE_MS]
        if any(fills_corrupt_bars(rows, step) for step in steps):
            rows = pad_bars(observed, traded, one.minutes)
            if any(fills_corrupt_bars(rows, step) for step in steps):
                self.warnings.append(
                    f"The bars of a data route straddle the closed hours of {one.symbol}, and Jesse can misplace one "
                    "when a stop or limit order fills there. Prefer a daily data route."
                )
        if len(rows) > len(observed) and steps[0] < traded:
            self.warnings.append(
                f"The traded bars of {one.symbol} reach into closed hours, where its smaller timeframes gain flat bars."
            )
        cut = bisect_left(rows[:, TIME], start)
        if steps[0] >= DAY_MS > one.minutes * MINUTE_MS and start + MINUTE_MS < rows[cut, TIME] < start + traded:
            # Equity is sampled on anniversaries of the first row; near midnight, daylight saving cannot double them.
            rows = np.insert(rows, cut, flat_rows(start + MINUTE_MS, rows[cut : cut + 1, OPEN]), axis=0)
        holes = np.clip(one.holes, start, end)
        if count := np.count_nonzero(np.diff(holes)):
            self.warnings.append(f"{one.symbol} has {count} hole(s) in its open hours, which are not filled.")
            self._note_long_holes(one, holes, start, end)
        return Market(one.symbol, rows[cut:], rows[:cut], one.minutes, closes=True)

    def _note_holes(self, one: Series, first: int, start: int, end: int, filled: int, filled_warm_up: int) -> None:
        share = filled * one.minutes * MINUTE_MS / (end - start)
        self.warnings.append(
            f"{filled:,} missing {one.timeframe} candle(s) of {one.symbol} ({share:.1%} of the run) and "
            f"{filled_warm_up:,} in its warm-up were filled with flat, zero-volume ones."
        )
        self._note_long_holes(one, np.clip(one.holes, first, end), start, end)

    def _note_long_holes(self, one: Series, holes: Ints, start: int, end: int) -> None:
        long = holes[holes[:, 1] - holes[:, 0] > _slack(one)]
        if not len(long):
            return
        since, until = map(int, long[np.diff(long).argmax()])
        cause = f"has no candles from {iso_time(since)} to {iso_time(until)}"
        if 2 * np.diff(np.clip(long, start, end)).sum() > end - start:
            call = import_call(one.exchange, one.symbol, int(long[0, 0]), int(long[-1, 1]))
            raise candles_missing(f"{one.symbol} on {one.exchange} {cause}, and lacks most of the range.", call)
        self.warnings.append(f"{one.symbol} {cause}. {self._mend(one, since, until)}")

    def _note_quality(self, one: Series, start: int, end: int) -> None:
        if one.minutes > 1:
            self.warnings.append(
                f"Fills are resolved on {one.timeframe} bars, not minutes. When one bar reaches both the stop and the "
                "target, a rising bar is taken to visit its low first and a falling bar its high."
            )
        if len(spikes := one.spikes[(one.spikes >= start) & (one.spikes < end)]):
            self.warnings.append(
                f"{one.symbol} has {len(spikes)} price spike(s), first at {iso_time(spikes[0])}. "
                "If they are bad prints, orders filled there are not real."
            )

    def _note_sampling(self, markets: tuple[Market, ...], annualization: int) -> None:
        """Warn when Jesse's equity samples are not the daily ones that its ratios assume."""
        first = max(market.candles[0, TIME] for market in markets)
        if all(len(market.candles) > (market.candles[-1, TIME] - first) / MINUTE_MS for market in markets):
            per_year = 365 / max(math.gcd(*self.steps) / DAY_MS, 1)
        else:
            # With gaps, a sample is taken at the first row on or after each anniversary of the first one.
            days = np.unique(np.concatenate([(market.candles[:, TIME] - first) // DAY_MS for market in markets]))
            per_year = np.count_nonzero(days > 0) * 365 / days[-1] if days[-1] >= 60 else annualization
        if abs(per_year / annualization - 1) > 0.06:
            self.warnings.append(
                f"Jesse samples this run's equity about {per_year:.0f} times a year but annualises by {annualization}: "
                f"multiply its Sharpe and Sortino ratios by {math.sqrt(per_year / annualization):.2f} to correct them."
            )

    def _note_short_warm_up(self, markets: tuple[Market, ...]) -> None:
        largest = self.steps[-1]
        fewest = min(len(_buckets(market.warmup, largest)) for market in markets)
        if fewest < self.warm_up:
            self.warnings.append(
                f"History is short, so indicators begin on as few as {fewest} {timeframe_name(largest // MINUTE_MS)} "
                f"bars and grow to {self.warm_up}. Recursive ones, such as ema, differ a little until then."
            )

    @property
    def _warm_up_in_words(self) -> str:
        if min(self.needed) == self.warm_up:
            return f"{self.warm_up} bars of warm-up"
        step, bars = max(zip(self.steps, self.needed, strict=True), key=math.prod)
        return f"the {bars} {timeframe_name(step // MINUTE_MS)} bars of warm-up that the strategy needs"

    def _warm_up_start(self, one: Series) -> int:
        return _warm_up_start(one, self.steps[-1], self.start, self.warm_up)

    def _too_few(self, one: Series) -> CodedError:
        lower = " (warm_up_candles can be lowered)" * (max(self.needed) == self.warm_up)
        return self._missing(one, f"has too few candles for {self._warm_up_in_words} and a bar to trade{lower}")

    def _mend(self, one: Series, start: int, end: int) -> str:
        return f"To mend it, call candles_import with {json.dumps(_import_call(one, start, end))}."

    def _missing(self, one: Series, cause: str) -> CodedError:
        spanning = [
            other.exchange
            for other in self.view.series(symbol=one.symbol)
            if other.exchange != one.exchange and other.first <= self.start and other.end >= self.end
        ]
        hint = f" exchange={spanning[0]!r} has those dates." if spanning else ""
        return candles_missing(
            f"{one.symbol} on {one.exchange} {cause}. "
            f"The cache runs from {iso_date(one.first)} to {iso_date(one.last)}.{hint}",
            _import_call(one, self._warm_up_start(one), self.end),
        )


def _warm_up_start(one: Series, step: int, start: int, bars: int) -> int:
    if not one.closes:
        return start // step * step - bars * step
    return start - math.ceil(bars * step * (1.5 if step >= DAY_MS else 6)) - _LONG_WEEKEND_MS


def _import_call(one: Series, start: int, end: int) -> dict[str, str]:
    return import_call(one.exchange, one.symbol, start, end) | ({"timeframe": one.timeframe} if one.minutes > 1 else {})


def _slack(one: Series) -> int:
    """Return the longest gap that is an outage; a longer one was never imported."""
    return max(10 * DAY_MS if one.closes else DAY_MS, 3 * one.minutes * MINUTE_MS)


def _between(rows: Floats, start: float, end: float) -> Floats:
    times = rows[:, TIME]
    # np.searchsorted would first copy the strided column.
    return rows[bisect_left(times, start) : bisect_left(times, end)]


def _buckets(rows: Floats, step: int) -> Ints:
    return aggregate(rows, step // MINUTE_MS)[:, TIME].astype(np.int64)


def _ceil(ms: int, step: int) -> int:
    return -(-ms // step) * step


def _duration(ms: int) -> str:
    return f"{ms / DAY_MS:.0f} days" if ms >= 2 * DAY_MS else f"{ms // MINUTE_MS} minutes"
