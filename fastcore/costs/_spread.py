"""The bid-ask spread, estimated from candles."""

import math

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from fastcore.checks import Floats, candle_rows
from fastcore.market import CLOSE, HIGH, LOW, OPEN


def edge_spread(candles: ArrayLike) -> float:
    """Return the effective bid-ask spread as a fraction of the price, or NaN if prices hardly ever move.

    This is EDGE, from Ardia, Guidotti and Kroencke (2024), "Efficient estimation of bid-ask spreads from open, high,
    low, and close prices". A trade at the bid or the ask makes the returns into and out of an open or a close pull
    against each other, and their covariance gives the squared spread. Volatility swamps that in long bars, so use
    minutes.

    Args:
        candles: Rows in Jesse's order, oldest first. A missing price is NaN.

    >>> trades = 100 + 0.5 * np.random.default_rng(0).choice([-1, 1], (20_000, 5))  # bid 99.5, ask 100.5
    >>> none = np.zeros(len(trades))
    >>> rows = np.column_stack([none, trades[:, 0], trades[:, -1], trades.max(1), trades.min(1), none])
    >>> round(edge_spread(rows), 2)
    0.01
    """
    return _edge_nb(candle_rows("candles", candles))


@njit(cache=True, nogil=True, error_model="numpy")
def _note_nb(sums: Floats, which: int, value: float) -> None:
    if not math.isnan(value):
        sums[0, which] += 1
        sums[1, which] += value
        sums[2, which] += value * value


@njit(cache=True, nogil=True, error_model="numpy")
def _differs_nb(a: float, b: float) -> float:
    return np.nan if math.isnan(a + b) else 1.0 * (a != b)


@njit(cache=True, nogil=True, error_model="numpy")
def _edge_nb(rows: Floats) -> float:
    count = len(rows)
    opens, closes, middles, traded = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    sums = np.zeros((3, 10))  # for each series: how many values, their sum, and the sum of their squares
    for t in range(count):
        high, low = rows[t, HIGH], rows[t, LOW]
        opens[t], closes[t], middles[t] = math.log(rows[t, OPEN]), math.log(rows[t, CLOSE]), math.log(high * low) / 2
        if t == 0:
            continue
        last = rows[t - 1, CLOSE]
        traded[t] = np.nan if math.isnan(high + low + last) else 1.0 * (high != low or low != last)
        _note_nb(sums, 0, traded[t])
        _note_nb(sums, 1, traded[t] * _differs_nb(rows[t, OPEN], high))
        _note_nb(sums, 2, traded[t] * _differs_nb(rows[t, OPEN], low))
        _note_nb(sums, 3, traded[t] * _differs_nb(last, rows[t - 1, HIGH]))
        _note_nb(sums, 4, traded[t] * _differs_nb(last, rows[t - 1, LOW]))
        _note_nb(sums, 5, middles[t] - opens[t])
        _note_nb(sums, 6, middles[t] - closes[t - 1])
        _note_nb(sums, 7, opens[t] - closes[t - 1])
    means = sums[1] / sums[0]
    open_inside, close_inside = means[1] + means[2], means[3] + means[4]
    if sums[1, 0] < 2 or not (open_inside > 0 and close_inside > 0):
        return np.nan

    # Two estimates of the squared spread, from returns less their mean in the bars that traded.
    for t in range(1, count):
        share, overnight = traded[t] / means[0], opens[t] - closes[t - 1]
        from_open = (middles[t] - opens[t] - share * means[5]) * -4 / open_inside
        into_close = (closes[t - 1] - middles[t - 1]) * -4 / close_inside
        from_close = middles[t] - closes[t - 1] - share * means[6]
        _note_nb(sums, 8, from_open * (opens[t] - middles[t - 1]) + from_close * into_close)
        _note_nb(sums, 9, from_open * overnight + (overnight - share * means[7]) * into_close)
    first, second = sums[1, 8] / sums[0, 8], sums[1, 9] / sums[0, 9]
    first_variance, second_variance = sums[2, 8] / sums[0, 8] - first**2, sums[2, 9] / sums[0, 9] - second**2
    weight = second_variance / (first_variance + second_variance) if first_variance + second_variance > 0 else 0.5
    return math.sqrt(abs(weight * first + (1 - weight) * second))
