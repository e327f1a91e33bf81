"""Statistics of the last few values of a series, NaN until there are enough. Each sum names the order it adds in."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, uint64
from numpy.lib.stride_tricks import sliding_window_view

from fastcore.checks import Floats, Ints

WEIGHTED, ABSOLUTE, SQUARED = range(3)
_BLOCK = 512


@njit(cache=True, nogil=True)
def _sum_nb(values: Floats, lags: Ints, term: int, operand: Floats) -> Floats:
    """Add a term for each lag in turn. ``operand`` holds a weight for each lag, or a centre for each bar."""
    sums = np.full(len(values), np.nan)
    reach = max(lags[0], lags[-1])
    for first in range(reach, len(values), _BLOCK):
        block = sums[first : first + _BLOCK]
        for i in range(len(block)):
            block[i] = 0.0
        for k in range(len(lags)):
            start = first - lags[k]
            if term == WEIGHTED:
                weight = operand[k]
                for i in range(len(block)):
                    block[i] += weight * values[uint64(start + i)]
            else:
                for i in range(len(block)):
                    gap = values[uint64(start + i)] - operand[uint64(first + i)]
                    block[i] += abs(gap) if term == ABSOLUTE else gap * gap
    return sums


def _lags(period: int) -> Ints:
    return np.arange(period - 1, -1, -1)


def total(values: Floats, period: int, term: int = WEIGHTED, centre: Floats | None = None) -> Floats:
    """Add from oldest to newest."""
    return _sum_nb(values, _lags(period), term, np.ones(period) if centre is None else centre)


def pairwise_total(values: Floats, period: int, term: int = WEIGHTED, centre: Floats | None = None) -> Floats:
    """Add as NumPy does: halves down to 128 terms, and those in eight interleaved sums."""
    operand = np.ones(period) if centre is None else centre

    def add(lags: Ints) -> Floats:
        if len(lags) > 128:
            half = len(lags) // 16 * 8
            return add(lags[:half]) + add(lags[half:])
        if len(lags) < 8:
            return _sum_nb(values, lags, term, operand)
        whole = len(lags) // 8 * 8
        a, b, c, d, e, f, g, h = (_sum_nb(values, lags[k:whole:8].copy(), term, operand) for k in range(8))
        sums = ((a + b) + (c + d)) + ((e + f) + (g + h))
        for k in range(whole, len(lags)):
            sums += _sum_nb(values, lags[k : k + 1], term, operand)
        return sums

    return add(_lags(period))


def linearly_weighted(values: Floats, period: int, newest_first: bool = False) -> Floats:
    lags = np.arange(period) if newest_first else _lags(period)
    return _sum_nb(values, lags, WEIGHTED, (period - lags).astype(np.float64)) / (period * (period + 1) // 2)


def weighted(values: Floats, weights: Floats) -> Floats:
    """A weighted sum, from oldest to newest."""
    return _sum_nb(values, _lags(len(weights)), WEIGHTED, weights)


def standard_deviation(values: Floats, period: int, add: Callable[..., Floats] = pairwise_total) -> Floats:
    return np.sqrt(add(values, period, SQUARED, add(values, period) / period) / period)


def mean_of_known(values: Floats, period: int, add: Callable[..., Floats] = total) -> Floats:
    """The mean of those of the last ``period`` values that are not NaN."""
    known = ~np.isnan(values)
    return add(np.where(known, values, 0.0), period) / total(known.astype(np.float64), period)


def extreme(values: Floats, period: int, pick: np.ufunc) -> Floats:
    """The running maximum or minimum, by doubling the span that each element covers."""
    covered, span = values, 1
    while span < period:
        more = min(span, period - span)
        covered = pick(covered[more:], covered[:-more])
        span += more
    return np.concatenate((np.full(len(values) - len(covered), np.nan), covered))


def each_window(values: Floats, period: int, statistic: Callable[[Floats], Any]) -> Floats:
    """Apply ``statistic`` to rows of windows, a bounded number at a time."""
    answers = np.full(len(values), np.nan)
    rows = max(1, 2**18 // period)
    for first in range(period - 1, len(values), rows):
        answers[first : first + rows] = statistic(
            sliding_window_view(values[first - period + 1 : first + rows], period)
        )
    return answers
