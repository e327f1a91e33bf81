"""What can be wrong with candles: impossible rows, gaps, flat runs and spikes."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.times import MINUTE_MS, date_ms

_EARLIEST_MS, _LATEST_MS = date_ms("1800-01-01"), date_ms("2200-01-01")
# Adjusted prices are products of floats, so a close can pass its high in the last digits.
_ROUNDING = 1e-9
# Jesse's database keeps 4-byte floats; candles that agree to that precision are the same candles.
_SAME = 1.2e-7
_SPIKE_FLOOR, _SPIKE_MULTIPLE = 0.05, 20.0

_FAULTS = (
    "",
    "a value is missing or not finite",
    "its time is not a whole minute between the years 1800 and 2200",
    "a price is zero or negative",
    "its high is below its low, open or close",
    "its low is above its open or close",
    "its volume is negative",
)


@njit(cache=True, nogil=True)
def _faults_nb(rows: Floats) -> NDArray[np.uint8]:
    faults = np.zeros(len(rows), np.uint8)
    for i in range(len(rows)):
        time, high, low, volume = rows[i, TIME], rows[i, HIGH], rows[i, LOW], rows[i, VOLUME]
        top, bottom = max(rows[i, OPEN], rows[i, CLOSE]), min(rows[i, OPEN], rows[i, CLOSE])
        if not np.isfinite(time + rows[i, OPEN] + rows[i, CLOSE] + high + low + volume):
            faults[i] = 1
        elif not _EARLIEST_MS <= time < _LATEST_MS or np.int64(time) // MINUTE_MS * MINUTE_MS != time:
            faults[i] = 2
        elif min(bottom, low, high) <= 0:
            faults[i] = 3
        elif high < max(top, low) * (1 - _ROUNDING):
            faults[i] = 4
        elif low > bottom * (1 + _ROUNDING):
            faults[i] = 5
        elif volume < 0:
            faults[i] = 6
    return faults


def impossible_rows(rows: Floats) -> NDArray[np.bool_]:
    """Mark the rows that cannot be candles.

    Args:
        rows: In Jesse's order.

    >>> impossible_rows(np.array([[0, 100, 104, 105, 99, 1.0], [60_000, 100, 104, 98, 99, 1.0]])).tolist()
    [False, True]
    """
    return _faults_nb(np.ascontiguousarray(rows)) != 0


def describe_fault(row: Floats) -> str:
    """Say why one row cannot be a candle.

    Args:
        row: Time, open, close, high, low and volume.

    >>> "high" in describe_fault(np.array([0, 100, 104, 98, 99, 10.0]))
    True
    """
    return f"{_FAULTS[_faults_nb(np.array([row]))[0]]} ({describe_row(row)})"


def describe_row(row: Floats) -> str:
    names = {"open": OPEN, "high": HIGH, "low": LOW, "close": CLOSE, "volume": VOLUME}
    return ", ".join(f"{name} {row[column]:.12g}" for name, column in (names if len(row) > 2 else {"rate": 1}).items())


def rows_differ(left: Floats, right: Floats) -> NDArray[np.bool_]:
    """Mark the pairs of rows whose prices or volumes differ by more than a 4-byte float's rounding.

    Args:
        left, right: As many rows each, in Jesse's order.

    >>> rows = np.array([[0, 100, 104, 105, 99, 10.0]])
    >>> rows_differ(rows, rows * (1 + 1e-9)).tolist(), rows_differ(rows, rows * 1.01).tolist()
    ([False], [True])
    """
    return np.asarray((np.abs(left[:, 1:] - right[:, 1:]) > _SAME * np.abs(right[:, 1:])).any(axis=1))


@njit(cache=True, nogil=True)
def _gaps_nb(times: Ints, step: int) -> Ints:
    # Half a step of slack lets calendar months and daylight saving pass.
    widest = step + step // 2
    gaps = np.empty((max(len(times) - 1, 0), 2), np.int64)  # pages that stay untouched cost nothing
    count = 0
    for i in range(1, len(times)):
        if times[i] - times[i - 1] > widest:
            gaps[count, 0] = times[i - 1] + step
            gaps[count, 1] = times[i]
            count += 1
    return gaps[:count].copy()


def find_gaps(times: ArrayLike, step_ms: int) -> Ints:
    """Return the half-open ``(start, end)`` ranges in which a bar or more is skipped.

    Args:
        times: When the bars open, in ms, ascending.
        step_ms: The length of a bar.

    >>> find_gaps([0, 60_000, 240_000], 60_000).tolist()
    [[120000, 240000]]
    """
    vector = np.ascontiguousarray(times, dtype=np.int64)
    if vector.ndim != 1 or step_ms <= 0:
        raise InvalidInput("find_gaps needs a vector of times and a positive step.")
    return _gaps_nb(vector, step_ms)


@njit(cache=True, nogil=True)
def _flat_runs_nb(rows: Floats, step: int, shortest: int) -> Ints:
    runs = np.empty((len(rows) // shortest + 1, 2), np.int64)
    count = length = 0
    for i in range(len(rows) + 1):
        flat = i < len(rows) and rows[i, HIGH] == rows[i, LOW]
        if flat and length and rows[i, CLOSE] == rows[i - 1, CLOSE]:
            length += 1
            continue
        if length >= shortest:
            runs[count, 0] = rows[i - length, TIME]
            runs[count, 1] = rows[i - 1, TIME] + step
            count += 1
        length = 1 if flat else 0
    return runs[:count].copy()


def find_flat_runs(rows: Floats, minutes: int) -> Ints:
    """Return the half-open ranges in which the price never moves: 30 bars or more, or 5 from hourly bars up."""
    return _flat_runs_nb(rows, minutes * MINUTE_MS, 30 if minutes < 60 else 5)


@njit(cache=True, nogil=True)
def _spikes_nb(rows: Floats) -> Ints:
    spikes = np.empty(len(rows), np.int64)
    moves = 0.0
    for i in range(1, len(rows)):
        moves += min(abs(rows[i, CLOSE] / rows[i - 1, CLOSE] - 1), _SPIKE_FLOOR)  # capped, or a spike hides itself
    limit = 1 + max(_SPIKE_FLOOR, _SPIKE_MULTIPLE * moves / max(len(rows) - 1, 1))
    count = 0
    for i in range(1, len(rows) - 1):
        before, after = rows[i - 1, CLOSE], rows[i + 1, CLOSE]
        if rows[i, HIGH] > max(before, after) * limit or rows[i, LOW] * limit < min(before, after):
            spikes[count] = rows[i, TIME]
            count += 1
    return spikes[:count].copy()


def find_spikes(rows: Floats) -> Ints:
    """Return the times of bars that leave both neighbours' closes by 5% and by twenty times the usual move."""
    return _spikes_nb(rows)
