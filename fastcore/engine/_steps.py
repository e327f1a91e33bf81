"""Cuts a market's rows into steps: spans of minutes after which Jesse may run the strategy or sample the equity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fastcore.checks import Floats, Ints, candle_rows
from fastcore.engine._windows import pairwise_sum_nb
from fastcore.errors import CodedError, InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME, Market
from fastcore.times import DAY_MS, MINUTE_MS, iso_time


def not_compilable(reason: str) -> CodedError:
    return CodedError("not_compilable", f"The compiled engine cannot follow Jesse here: {reason}. Use Jesse's engine.")


@dataclass(frozen=True, eq=False)
class Schedule:
    """When things happen. Markets resampled from one another share this."""

    sparse: bool  # Jesse replays such rows one by one, under slightly different rules
    step_ms: int
    warm: int  # how many steps of warm-up come first in ``times``; the other arrays leave them out
    times: Floats  # the opening time of each step
    ends: Floats
    decided: Ints  # how often the strategy has run before each step, and at the end
    sample_steps: Ints  # the steps after which equity is sampled, then one that never comes
    equity_times: Floats
    _buckets: dict[int, tuple[Ints, Ints]] = field(default_factory=dict)

    def buckets(self, minutes: int) -> tuple[Ints, Ints]:
        """Return, for a timeframe, the bar that each step lies in and the last step of each bar."""
        if minutes not in self._buckets:
            changes = np.diff(self.times.astype(np.int64) // (minutes * MINUTE_MS)) != 0
            self._buckets[minutes] = np.append(0, np.cumsum(changes)), np.flatnonzero(np.append(changes, True))
        return self._buckets[minutes]


@dataclass(frozen=True, eq=False)
class Steps:
    """Prices. The minutes of a step are ``row_counts`` rows from ``first_rows``, scaled, and shifted in time."""

    candles: Floats  # one for each step, warm-up included, in Fortran order
    rows: Floats
    reach: NDArray[np.float32]  # each row's low and high, stretched to the close before it
    first_rows: Ints
    row_counts: Ints
    scales: Floats
    shifts: Floats


def cut_market(market: Market, timeframes: Sequence[int], warm_up_candles: int) -> tuple[Schedule, Steps]:
    """``timeframes`` are in minutes, the strategy's own first."""
    rows, warmup = candle_rows("candles", market.candles), candle_rows("warmup", market.warmup)
    if not len(rows) or (len(warmup) and warmup[-1, TIME] >= rows[0, TIME]):
        raise InvalidInput("A market needs at least one candle, and its warm-up must come before them.")
    step, start, sparse = math.gcd(*timeframes), rows[0, TIME], not _is_dense(rows)
    if sparse:
        start = _start_after_warm_up(rows, warmup, timeframes, warm_up_candles)
        if moved := int(np.searchsorted(rows[:, TIME], start)):
            warmup, rows = np.concatenate((warmup, rows[:moved])), rows[moved:]
    elif any(len(warmup) % minutes or start % (minutes * MINUTE_MS) for minutes in timeframes):
        raise not_compilable("the candles and their warm-up do not begin where a bar of every timeframe begins")

    warm_cuts = _cuts(warmup, timeframes)
    cuts = _cuts(rows, timeframes)
    if sparse:
        cuts = np.union1d(cuts, _sampled(rows[:, TIME] + MINUTE_MS, start) + 1)
    warm, count = len(warm_cuts) - 1, len(cuts) - 1
    candles = np.empty((6, warm + count))
    reach = np.empty((max(len(rows), len(warmup)), 2), np.float32)
    for part, part_cuts, offset in ((warmup, warm_cuts, 0), (rows, cuts, warm)):
        if (bad := _summarise_nb(part, part_cuts, float(step * MINUTE_MS), candles, offset, reach)) >= 0:
            raise not_compilable(f"the candle at {iso_time(part[bad, TIME])} is out of order or has impossible prices")

    ends = rows[cuts[1:] - 1, TIME] + MINUTE_MS
    # On gapless rows Jesse counts steps, so it also runs the strategy after a last step that is cut short.
    due = (ends if sparse else candles[TIME, warm:] + step * MINUTE_MS).astype(np.int64)
    sample_steps = _sampled(ends, start)
    schedule = Schedule(
        sparse=sparse,
        step_ms=step * MINUTE_MS,
        warm=warm,
        times=candles[TIME],
        ends=ends,
        decided=np.append(0, np.cumsum(due % (timeframes[0] * MINUTE_MS) == 0)),
        sample_steps=np.append(sample_steps, count),
        equity_times=np.unique([start, *ends[sample_steps], ends[-1]]),
    )
    return schedule, Steps(candles.T, rows, reach, cuts[:-1], np.diff(cuts), np.ones(count), np.zeros(count))


def _is_dense(rows: Floats) -> bool:
    return rows[-1, TIME] - rows[0, TIME] == (len(rows) - 1) * MINUTE_MS


def _cuts(rows: Floats, timeframes: Sequence[int]) -> Ints:
    """Return the first row of each step, and then the number of rows."""
    step = math.gcd(*timeframes)
    if not len(rows) or (_is_dense(rows) and rows[0, TIME] % (step * MINUTE_MS) == 0):
        return np.append(np.arange(0, len(rows), step), len(rows))
    changes = np.diff(rows[:, TIME].astype(np.int64) // (step * MINUTE_MS))
    return np.concatenate(([0], np.flatnonzero(changes) + 1, [len(rows)]))


def _sampled(ends: Floats, start: float) -> Ints:
    """Jesse samples at the first chance after each whole day and one minute."""
    days = np.maximum((ends - start - MINUTE_MS).astype(np.int64) // DAY_MS, 0)
    return np.flatnonzero(np.diff(days, prepend=0))


def _start_after_warm_up(rows: Floats, warmup: Floats, timeframes: Sequence[int], needed: int) -> float:
    """On sparse rows, Jesse makes up a short warm-up from the first trading bars."""
    start = rows[0, TIME]
    for length in (minutes * MINUTE_MS for minutes in timeframes):
        closing = (np.unique(warmup[:, TIME].astype(np.int64) // length) + 1) * length
        if (lacking := needed - int(np.sum(closing <= rows[0, TIME]))) > 0:
            bars = np.unique(rows[:, TIME].astype(np.int64) // length)
            if len(bars) <= lacking:
                problem = f"There are not {needed} bars of warm-up and one to trade."
                raise CodedError("candles_missing", f"{problem} Import earlier candles or lower warm_up_candles.")
            start = max(start, float((bars[lacking - 1] + 1) * length))
    return start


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
def step_prices_nb(columns: Floats, warm: int) -> Floats:
    """Return rows of each step's open, close, and low and high stretched to the close before it.

    The first column is a stand-in, so that the first step has a close before it.
    """
    opens, closes, highs, lows = columns[OPEN, warm:], columns[CLOSE, warm:], columns[HIGH, warm:], columns[LOW, warm:]
    prices = np.empty((4, len(opens) + 1))
    previous = prices[:, 0] = opens[0]
    for step in range(len(opens)):
        prices[0, step + 1], prices[1, step + 1] = opens[step], closes[step]
        prices[2, step + 1], prices[3, step + 1] = min(lows[step], previous), max(highs[step], previous)
        previous = closes[step]
    return prices
