"""Turns rows into larger bars, and bars into the minute-stamped rows that Jesse accepts."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from fastcore.checks import Floats, candle_rows
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.times import MINUTE_MS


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
    """Join ascending rows into bars aligned to the Unix epoch, as Jesse's are. A bar with no rows is absent."""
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
    """Give each bar as a flat row at its first minute and the whole bar at its last. Minutes pass through.

    Jesse calls a strategy only when a bar's last minute exists, and samples equity only if the first row opens a bar.
    """
    bars = candle_rows("bars", bars)
    if base_minutes == 1:
        return bars
    rows = np.repeat(bars, 2, axis=0)
    rows[::2] = flat_rows(bars[:, TIME], bars[:, OPEN])
    rows[1::2, TIME] += (base_minutes - 1) * MINUTE_MS
    return rows


def to_base_bars(rows: ArrayLike, base_minutes: int) -> Floats:
    """Undo ``to_market_rows``. The flat rows that open or end a closing market's larger bars stay, as flat bars."""
    return candle_rows("rows", rows) if base_minutes == 1 else aggregate(rows, base_minutes)
