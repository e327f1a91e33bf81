"""Turns rows into larger bars, and bars into the minute-stamped rows that Jesse accepts."""

from typing import TypeVar

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from fastcore.checks import Floats, candle_rows
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.times import DAY_MS, MINUTE_MS

# A daily bar stamped this late in the UTC day belongs to the next one: Tokyo's midnight, or a futures evening.
_NEXT_SESSION_MS = 15 * 60 * MINUTE_MS
_WEEK_MS = 7 * DAY_MS
_SATURDAY_MS = 2 * DAY_MS  # the epoch was a Thursday
_Times = TypeVar("_Times", int, Floats)


def session_dates(times: _Times) -> _Times:
    """Return 00:00 UTC of the day that each daily bar stands for, at whatever hour its source stamps it.

    >>> session_dates(np.array([14.5 * 3_600_000])).tolist()
    [0.0]
    """
    return (times + DAY_MS - _NEXT_SESSION_MS) // DAY_MS * DAY_MS


def next_slots(times: Floats, step: int) -> Floats:
    """Move ascending bar times on to Jesse's clock: later, never earlier, so that no bar is seen before it closes."""
    if step == _WEEK_MS:  # a holiday moves a week's date, but not its slot
        into_week = (times - _SATURDAY_MS) % step
        times = times - into_week + np.sort(into_week)[len(times) // 2]
    slots = times + -times % step
    if step <= DAY_MS:
        return slots
    places = step * np.arange(len(times))  # February is shorter than Jesse's month, and must not share a slot
    return np.maximum.accumulate(slots - places) + places


@njit(cache=True, nogil=True)
def _aggregate_nb(rows: Floats, step: int) -> Floats:
    bars = np.empty_like(rows)
    last = -1
    for i in range(len(rows)):
        if last < 0 or not bars[last, TIME] <= rows[i, TIME] < bars[last, TIME] + step:
            last += 1
            for column in range(6):
                bars[last, column] = rows[i, column]
            bars[last, TIME] = np.int64(rows[i, TIME]) // step * step
        else:
            bars[last, CLOSE] = rows[i, CLOSE]
            bars[last, HIGH] = max(bars[last, HIGH], rows[i, HIGH])
            bars[last, LOW] = min(bars[last, LOW], rows[i, LOW])
            bars[last, VOLUME] += rows[i, VOLUME]
    return bars[: last + 1].copy()


def aggregate(rows: ArrayLike, minutes: int) -> Floats:
    """Join ascending rows into bars aligned to the Unix epoch, as Jesse's are. A bar with no rows is absent.

    Args:
        rows: Candles in Jesse's order.
        minutes: The length of the new bars.

    >>> aggregate([[0, 10, 11, 12, 9, 1], [60_000, 11, 13, 14, 10, 2]], 5).tolist()
    [[0.0, 10.0, 13.0, 14.0, 9.0, 3.0]]
    """
    if minutes < 1:
        raise InvalidInput(f"minutes must be 1 or more, not {minutes}.")
    return _aggregate_nb(candle_rows("rows", rows), minutes * MINUTE_MS)


@njit(cache=True, nogil=True)
def fill_holes(rows: Floats, start: int, end: int, step: int) -> Floats:
    """Return a row for every step of the range: the observed one, or else a flat one at the last close."""
    dense = np.empty(((end - start) // step, 6))
    source = 0
    price = rows[0, OPEN]
    for i in range(len(dense)):
        time = start + i * step
        while source < len(rows) and rows[source, TIME] < time:
            price = rows[source, CLOSE]
            source += 1
        observed = source < len(rows) and rows[source, TIME] == time
        for column in range(6):
            dense[i, column] = rows[source, column] if observed else price
        if not observed:
            dense[i, TIME], dense[i, VOLUME] = time, 0.0
    return dense


def flat_rows(times: ArrayLike, prices: Floats) -> Floats:
    rows = np.zeros((len(prices), 6))
    rows[:, TIME] = times
    rows[:, OPEN:VOLUME] = prices[:, None]
    return rows


def to_market_rows(bars: ArrayLike, base_minutes: int) -> Floats:
    """Stamp each bar at its last minute, since Jesse calls a strategy only when that minute exists."""
    rows = candle_rows("bars", bars)
    if base_minutes > 1:
        rows = rows.copy()
        rows[:, TIME] += (base_minutes - 1) * MINUTE_MS
    return rows


def end_bars(rows: Floats, step: int) -> Floats:
    """Repeat a bar's close at its last minute wherever that minute is absent."""
    ends = rows[:, TIME] // step * step + step - MINUTE_MS
    lacking = np.flatnonzero((np.diff(ends, append=np.inf) > 0) & (rows[:, TIME] != ends))
    return np.insert(rows, lacking + 1, flat_rows(ends[lacking], rows[lacking, CLOSE]), axis=0)


def pad_bars(rows: Floats, step: int, base_minutes: int) -> Floats:
    """Give every bar that has rows all of its minutes. The flat ones leave its prices and volume as they were."""
    times = rows[:, TIME].astype(np.int64)
    minutes = (np.unique(times // step * step)[:, None] + np.arange(0, step, MINUTE_MS)).ravel()
    following = np.searchsorted(times, minutes)
    after, before = np.minimum(following, len(rows) - 1), np.maximum(following - 1, 0)
    inside_next = (following < len(rows)) & (times[after] - minutes < base_minutes * MINUTE_MS)
    leading = (following == 0) | (times[before] < minutes // step * step)
    padded = flat_rows(minutes, np.where(inside_next | leading, rows[after, OPEN], rows[before, CLOSE]))
    padded[np.searchsorted(minutes, times)] = rows
    return padded


def fills_corrupt_bars(rows: Floats, step: int) -> bool:
    """Whether an order that fills on one of these rows could make Jesse spoil its bars of that length.

    On a fill Jesse rebuilds the forming bar from as many rows as the bar is minutes old, and files it under the first
    one's time. Across absent minutes that overwrites the old bar with that time, or appends a bar if it is the latest.
    """
    times = rows[:, TIME].astype(np.int64)
    own = times // step * step
    reached = np.arange(len(rows)) - (times - own) // MINUTE_MS
    filed = times[np.maximum(reached, 0)]
    previous = own[np.maximum(np.searchsorted(own, own) - 1, 0)]
    spoils = (filed != own) & ((filed % step == 0) | ((filed > previous) & (reached >= 0)))
    return bool(spoils.any())
