"""Cuts markets' rows into steps: spans of minutes after which Jesse may run a strategy or sample the equity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fastcore._noise import Noise
from fastcore.checks import Floats, Ints, candle_rows
from fastcore.engine._failures import not_compilable
from fastcore.engine._vectors import LANES
from fastcore.engine._windows import pairwise_sum_nb
from fastcore.errors import CodedError, InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME, Market
from fastcore.times import DAY_MS, MINUTE_MS, iso_time


@dataclass(frozen=True, eq=False)
class Schedule:
    """The steps of a run: those of all its markets together."""

    sparse: bool  # Jesse replays such rows one by one, under slightly different rules
    ends: Floats
    sample_steps: Ints  # the steps after which equity is sampled, then one that never comes
    equity_times: Floats


@dataclass(frozen=True, eq=False)
class Timeline:
    """One market's own steps, those of its warm-up first. Markets resampled from one another share this."""

    step_ms: int
    warm: int  # how many steps are warm-up
    times: Floats  # the opening time of each step
    ends: Floats
    rows_seen: Ints  # after each step
    _buckets: dict[int, tuple[Ints, Ints]] = field(default_factory=dict)

    def buckets(self, minutes: int) -> tuple[Ints, Ints]:
        """Return, for a timeframe, the bar that each step lies in and the last step of each bar."""
        if minutes not in self._buckets:
            changes = np.diff(self.times.astype(np.int64) // (minutes * MINUTE_MS)) != 0
            self._buckets[minutes] = np.append(0, np.cumsum(changes)), np.flatnonzero(np.append(changes, True))
        return self._buckets[minutes]

    def step_at(self, times: Floats) -> Ints:
        """Return the last step that has ended by each time, or -1."""
        return self.ends.searchsorted(times, "right") - 1


@dataclass(frozen=True, eq=False)
class Steps:
    """One market's prices. A traded step is ``row_counts`` rows from ``first_rows``, scaled, and shifted in time."""

    symbol: str
    timeline: Timeline
    funding: Floats
    candles: Floats  # one for each step, warm-up included, in Fortran order
    rows: Floats
    reach: NDArray[np.float32]  # each row's low and high, stretched to the close before it
    first_rows: Ints
    row_counts: Ints
    scales: Floats
    shifts: Floats
    noise: Noise | None = None  # on the rows, which ``reach`` leaves out


def cut_markets(markets: Sequence[Market], timeframes: Sequence[int]) -> tuple[Schedule, tuple[Steps, ...]]:
    """``timeframes`` are all those of the run, in minutes."""
    parts = [_checked_rows(market) for market in markets]
    spans = {(rows[0, TIME], len(rows)) for _, rows in parts}
    sparse = len(spans) > 1 or not all(_is_dense(rows) for _, rows in parts)
    start, step, steps = max(spans)[0], math.gcd(*timeframes), []
    for market, (warmup, rows) in zip(markets, parts, strict=True):
        if not sparse and any(len(warmup) % minutes or start % (minutes * MINUTE_MS) for minutes in timeframes):
            raise not_compilable("the candles and their warm-up do not begin where a bar of every timeframe begins")
        if rows[0, TIME] < start:  # trading starts when the last market does
            moved = int(np.searchsorted(rows[:, TIME], start))
            warmup, rows = np.concatenate((warmup, rows[:moved])), rows[moved:]
        if not len(rows):
            raise CodedError("candles_missing", f"{market.symbol} ends before {iso_time(start)}, where the run starts.")
        if sparse and len(markets) > 1:  # their fills interleave minute by minute, so each row is a step
            warm_cuts, cuts = np.arange(len(warmup) + 1), np.arange(len(rows) + 1)
        else:
            warm_cuts, cuts = _cuts(warmup, step), _cuts(rows, step)
            if sparse:
                cuts = np.union1d(cuts, _sampled(rows[:, TIME] + MINUTE_MS, start) + 1)
        steps.append(_summarised(market, step, (warmup, warm_cuts), (rows, cuts)))

    ends, *others = (one.timeline.ends[one.timeline.warm :] for one in steps)
    if sparse and others:
        ends = np.unique(np.concatenate((ends, *others)))
    sample_steps = _sampled(ends, start)
    equity_times = np.unique([start, *ends[sample_steps], ends[-1]])
    return Schedule(sparse, ends, np.append(sample_steps, len(ends)), equity_times), tuple(steps)


def minute_steps(market: Market) -> Steps:
    """Return a market with a step for each row, for its one-minute candles to be read."""
    warmup, rows = _checked_rows(market)
    return _summarised(market, 1, (warmup, np.arange(len(warmup) + 1)), (rows, np.arange(len(rows) + 1)))


def _checked_rows(market: Market) -> tuple[Floats, Floats]:
    rows, warmup = candle_rows("candles", market.candles), candle_rows("warmup", market.warmup)
    if not len(rows) or (len(warmup) and warmup[-1, TIME] >= rows[0, TIME]):
        raise InvalidInput("A market needs at least one candle, and its warm-up must come before them.")
    return warmup, rows


def _summarised(market: Market, minutes: int, early: tuple[Floats, Ints], traded: tuple[Floats, Ints]) -> Steps:
    """``early`` and ``traded`` are rows with their cuts."""
    (warmup, warm_cuts), (rows, cuts) = early, traded
    warm, count = len(warm_cuts) - 1, len(cuts) - 1
    candles = np.empty((6, warm + count))
    reach = np.zeros((max(len(rows), len(warmup)) + LANES, 2), np.float32)  # a search may read past the last row
    for part, part_cuts, offset in ((*early, 0), (*traded, warm)):
        if (bad := _summarise_nb(part, part_cuts, float(minutes * MINUTE_MS), candles, offset, reach)) >= 0:
            when = iso_time(part[bad, TIME])
            raise not_compilable(f"the candle of {market.symbol} at {when} is out of order or has impossible prices")
    ends = np.append(warmup[warm_cuts[1:] - 1, TIME], rows[cuts[1:] - 1, TIME]) + MINUTE_MS
    timeline = Timeline(
        minutes * MINUTE_MS, warm, candles[TIME], ends, np.append(warm_cuts[1:], len(warmup) + cuts[1:])
    )
    spans = cuts[:-1], np.diff(cuts), np.ones(count), np.zeros(count)
    return Steps(market.symbol, timeline, market.funding, candles.T, rows, reach, *spans)


def _is_dense(rows: Floats) -> bool:
    return rows[-1, TIME] - rows[0, TIME] == (len(rows) - 1) * MINUTE_MS


def _cuts(rows: Floats, step: int) -> Ints:
    """Return the first row of each step, and then the number of rows."""
    if not len(rows) or (_is_dense(rows) and rows[0, TIME] % (step * MINUTE_MS) == 0):
        return np.append(np.arange(0, len(rows), step), len(rows))
    changes = np.diff(rows[:, TIME].astype(np.int64) // (step * MINUTE_MS))
    return np.concatenate(([0], np.flatnonzero(changes) + 1, [len(rows)]))


def _sampled(ends: Floats, start: float) -> Ints:
    """Jesse samples at the first chance after each whole day and one minute."""
    days = np.maximum((ends - start - MINUTE_MS).astype(np.int64) // DAY_MS, 0)
    return np.flatnonzero(np.diff(days, prepend=0))


@njit(cache=True, nogil=True)
def _summarise_nb(rows: Floats, cuts: Ints, step_ms: float, candles: Floats, offset: int, reach: np.ndarray) -> int:
    """Fill in each step's candle and each row's reach. Return the first row that cannot be right, or -1."""
    if len(rows) == 0:
        return -1
    previous, time, volumes = rows[0, OPEN], -np.inf, rows[:, VOLUME]
    for step in range(len(cuts) - 1):
        top, bottom = -np.inf, np.inf
        for row in range(np.uint64(cuts[step]), np.uint64(cuts[step + 1])):
            opening, close, high, low = rows[row, OPEN], rows[row, CLOSE], rows[row, HIGH], rows[row, LOW]
            in_range = (low > 0) & (low <= opening) & (opening <= high) & (low <= close) & (close <= high)
            if not (in_range & (rows[row, TIME] > time)):
                return np.int64(row)  # type: ignore[return-value]
            reach[row, 0], reach[row, 1] = min(low, previous), max(high, previous)
            top, bottom, previous, time = max(top, high), min(bottom, low), close, rows[row, TIME]
        at, first = offset + step, cuts[step]
        candles[TIME, at] = np.floor(rows[first, TIME] / step_ms) * step_ms
        candles[OPEN, at], candles[CLOSE, at] = rows[first, OPEN], previous
        candles[HIGH, at], candles[LOW, at] = top, bottom
        candles[VOLUME, at] = pairwise_sum_nb(volumes, first, cuts[step + 1])
    return -1


@njit(cache=True, nogil=True)
def running_candles_nb(candles: Floats, bars: Ints, bar_ms: float) -> Floats:
    """Return the bar that is forming, or has just closed, after each step."""
    running = np.empty((len(candles), 6))
    for step in range(len(candles)):
        for column in range(6):
            running[step, column] = candles[step, column]
        if step and bars[step] == bars[step - 1]:
            running[step, OPEN] = running[step - 1, OPEN]
            running[step, HIGH] = max(running[step - 1, HIGH], candles[step, HIGH])
            running[step, LOW] = min(running[step - 1, LOW], candles[step, LOW])
            running[step, VOLUME] += running[step - 1, VOLUME]
        running[step, TIME] = np.floor(candles[step, TIME] / bar_ms) * bar_ms
    return running


@njit(cache=True, nogil=True)
def rearrange_nb(
    columns: Floats, first_rows: Ints, row_counts: Ints, source: Ints, scale: Floats
) -> tuple[Floats, Ints, Ints, Floats, Floats]:
    """Give each step the minutes of another, scaled. Return the fields of ``Steps`` that change, candles transposed."""
    warm, moved = columns.shape[1] - len(source), np.empty(columns.shape)
    for column in range(6):
        old, new = columns[column], moved[column]
        for step in range(len(old) if column == TIME else warm):
            new[step] = old[step]
        for step in range(0 if column == TIME else len(source)):
            factor = 1.0 if column == VOLUME else scale[step]
            new[np.uint64(warm + step)] = old[np.uint64(warm + source[step])] * factor
    firsts, counts, shifts = np.empty_like(source), np.empty_like(source), np.empty_like(scale)
    for step in range(len(source)):
        origin = np.uint64(source[step])
        firsts[step], counts[step] = first_rows[origin], row_counts[origin]
        shifts[step] = columns[TIME, warm + step] - columns[TIME, warm + source[step]]
    return moved, firsts, counts, scale.copy(), shifts


@njit(cache=True, nogil=True)
def is_resampling_nb(source: Ints, scale: Floats) -> bool:
    valid = True
    for i in range(len(source)):
        valid &= (source[i] >= 0) & (source[i] < len(source)) & (scale[i] > 0) & (scale[i] < np.inf)
    return valid


@njit(cache=True, nogil=True)
def step_prices_nb(columns: Floats, latest: Ints, row_counts: Ints) -> Floats:
    """Return rows of the close before each step of the run, its open, and its low and high stretched to that close.

    ``latest`` is the market's own step at each. One in which it has no rows reaches no price. The first row has one
    more value, the last close.
    """
    prices = np.empty((4, len(latest) + 1))
    previous = prices[0, 0] = columns[OPEN if row_counts[0] or latest[0] < 0 else CLOSE, max(latest[0], 0)]
    for step in range(len(latest)):
        opening, low, high = previous, np.inf, -np.inf
        if row_counts[step]:
            own = np.uint64(latest[step])
            opening, low, high = columns[OPEN, own], min(columns[LOW, own], previous), max(columns[HIGH, own], previous)
            previous = columns[CLOSE, own]
        prices[0, step + 1], prices[1, step], prices[2, step], prices[3, step] = previous, opening, low, high
    return prices
