"""The Engle-Granger test without a design matrix.

The Dickey-Fuller regressors are shifted copies of one series, so their Gram matrix is Toeplitz but for a few terms
at each end. One set of lagged cross-products therefore serves every candidate lag and the final refit, and one
Cholesky factor gives the residual sum of every candidate.
"""

import numpy as np
from numba import njit

from fastcore.checks import Floats, Ints

MIN_BARS = 60
TESTED, TOO_SHORT, CONSTANT, COLLINEAR, DETERMINISTIC = range(5)
OUTCOME, BARS, LAG, STATISTIC, ALPHA, LOG_BETA, SPREAD_STD, HALF_LIFE, LAST_RATIO = range(9)
FIELDS = 9

_COLLINEAR_SHARE = 100 * np.sqrt(np.finfo(np.float64).eps)  # of unexplained variance; statsmodels' own limit
_CONSTANT_VARIANCE = 1e-20  # what rounding leaves of a constant log price
_SINGULAR_PIVOT = 1e-11
_LAGS_AT_ONCE = 8
_SUMS = {"reassoc", "contract"}


@njit(cache=True, nogil=True)
def max_lag_nb(bars: int) -> int:
    """Schwert's rule, as statsmodels applies it."""
    return min(bars // 2 - 1, int(np.ceil(12.0 * (bars / 100.0) ** 0.25)))


@njit(cache=True, nogil=True, fastmath=_SUMS)
def _lagged_products_nb(padded: Floats, count: int, lags: int) -> Floats:
    """Sum ``padded[t] * padded[t + k]`` over ``count`` values, which zeros follow, for each k up to ``lags``."""
    products = np.empty(lags + _LAGS_AT_ONCE)
    for first in range(0, lags + 1, _LAGS_AT_ONCE):
        ahead = padded[first:]
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
        for t in range(count):
            value = padded[t]
            s0 += value * ahead[t]
            s1 += value * ahead[t + 1]
            s2 += value * ahead[t + 2]
            s3 += value * ahead[t + 3]
            s4 += value * ahead[t + 4]
            s5 += value * ahead[t + 5]
            s6 += value * ahead[t + 6]
            s7 += value * ahead[t + 7]
        for offset, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
            products[first + offset] = total
    return products


@njit(cache=True, nogil=True)
def _gram_nb(level: Floats, change: Floats, products: Floats, squares: float, lags: int) -> Floats:
    """Return the Gram matrix of the change, its ``lags`` lags and the level before it, in that order."""
    last = len(level) - 1
    gram = np.empty((lags + 2, lags + 2))
    for k in range(lags + 1):
        total = products[k]
        for t in range(k, lags):
            total -= change[t] * change[t - k]
        gram[0, k] = gram[k, 0] = total
    # A step down a diagonal moves the sample one bar back: one product enters and one leaves.
    for i in range(lags):
        for j in range(i, lags):
            entering = change[lags - 1 - i] * change[lags - 1 - j]
            leaving = change[last - 1 - i] * change[last - 1 - j]
            gram[i + 1, j + 1] = gram[j + 1, i + 1] = gram[i, j] + entering - leaving
    # A level times its own next change telescopes, and a later level is that one plus the changes between.
    for k in range(lags + 1):
        total = (level[last - k] ** 2 - level[lags - k] ** 2 - gram[k, k]) / 2
        for j in range(1, k + 1):
            total += gram[k, j]
        gram[lags + 1, k] = gram[k, lags + 1] = total
    for t in range(lags):
        squares -= level[t] ** 2
    gram[lags + 1, lags + 1] = squares - level[last] ** 2
    return gram


@njit(cache=True, nogil=True, fastmath=_SUMS)
def _last_factor_row_nb(gram: Floats, order: Ints) -> Floats:
    """Return the last row of the Cholesky factor of ``gram`` taken in ``order``; empty if it is singular.

    With the target last, its squares are what each regressor in turn explains, and finally the residual sum.
    """
    size = len(order)
    factor = np.empty((size, size))
    for j in range(size):
        scale = 0.0
        for i in range(j, size):
            total = gram[order[j], order[i]]
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            if i == j:
                if total <= _SINGULAR_PIVOT * abs(gram[order[j], order[j]]):
                    return np.empty(0)
                scale = 1 / np.sqrt(total)
            factor[i, j] = total * scale
    return factor[size - 1]


@njit(cache=True, nogil=True, fastmath=_SUMS)
def dickey_fuller_nb(level: Floats, change: Floats) -> tuple[int, float, float]:
    """Return the AIC lag (-1 if the series has no noise), the t statistic and the AR(1) coefficient.

    ``level`` has mean zero. ``change`` is scratch space of twice its length.
    """
    count = len(level) - 1
    most = max_lag_nb(len(level))
    squares = level[count] ** 2
    for t in range(count):
        change[t] = level[t + 1] - level[t]
        squares += level[t] ** 2
    change[count : count + most + _LAGS_AT_ONCE] = 0.0
    products = _lagged_products_nb(change, count, most)

    # Candidates are compared on the one sample that the longest allows: level, lags, then the target.
    order = np.arange(most + 2)
    order[0], order[most + 1] = most + 1, 0
    row = _last_factor_row_nb(_gram_nb(level, change, products, squares, most), order)
    if len(row) == 0:
        return -1, 0.0, 0.0
    residual = row[most + 1] ** 2
    lag, best = most, (count - most) * np.log(residual) + 2 * most
    for candidate in range(most - 1, -1, -1):
        residual += row[candidate + 1] ** 2
        criterion = (count - most) * np.log(residual) + 2 * candidate
        if criterion <= best:
            lag, best = candidate, criterion

    # The winner is refitted on all the bars it can use: lags, level, then the target.
    order = np.arange(1, lag + 3)
    order[lag + 1] = 0
    row = _last_factor_row_nb(_gram_nb(level, change, products, squares, lag), order)
    if len(row) == 0:
        return -1, 0.0, 0.0
    statistic = row[lag] / row[lag + 1] * np.sqrt(count - 2 * lag - 1)
    plain = _gram_nb(level, change, products, squares, 0)
    return lag, statistic, 1 + plain[0, 1] / plain[1, 1]


@njit(cache=True, nogil=True, fastmath=_SUMS)
def _moments_nb(y: Floats, x: Floats) -> tuple[float, float, float, float, float]:
    """Return both means, then the centred sums yy, xx and xy."""
    sum_y = sum_x = yy = xx = xy = 0.0
    for t in range(len(y)):
        sum_y += y[t]
        sum_x += x[t]
    mean_y, mean_x = sum_y / len(y), sum_x / len(y)
    for t in range(len(y)):
        dy, dx = y[t] - mean_y, x[t] - mean_x
        yy += dy * dy
        xx += dx * dx
        xy += dx * dy
    return mean_y, mean_x, yy, xx, xy


@njit(cache=True, nogil=True)
def _test_pair_nb(y: Floats, x: Floats, spread: Floats, scratch: Floats, answer: Floats) -> int:
    bars = len(y)
    answer[BARS] = bars
    if bars < MIN_BARS:
        return TOO_SHORT
    mean_y, mean_x, yy, xx, xy = _moments_nb(y, x)
    if min(yy, xx) <= _CONSTANT_VARIANCE * bars:
        return CONSTANT
    slope = xy / xx
    unexplained = yy - slope * xy
    if unexplained <= _COLLINEAR_SHARE * yy:
        return COLLINEAR
    for t in range(bars):
        spread[t] = (y[t] - mean_y) - slope * (x[t] - mean_x)
    lag, statistic, persistence = dickey_fuller_nb(spread[:bars], scratch)
    if lag < 0:
        return DETERMINISTIC
    answer[LAG], answer[STATISTIC] = lag, statistic
    answer[ALPHA], answer[LOG_BETA] = mean_y - slope * mean_x, slope
    answer[SPREAD_STD] = np.sqrt(unexplained / (bars - 2))
    answer[LAST_RATIO] = np.exp(y[bars - 1] - x[bars - 1])
    if persistence < 1:
        answer[HALF_LIFE] = np.log(0.5) / np.log(persistence) if persistence > 0 else 0.0
    return TESTED


@njit(cache=True, nogil=True)
def scan_nb(log_prices: Floats, complete: np.ndarray, first: Ints, second: Ints) -> Floats:
    """Return one row of fields for each pair of rows, using the bars that both have."""
    answers = np.full((len(first), FIELDS), np.nan)
    length = log_prices.shape[1]
    shared_y, shared_x, spread, scratch = np.empty(length), np.empty(length), np.empty(length), np.empty(2 * length)
    for pair in range(len(first)):
        y, x = log_prices[first[pair]], log_prices[second[pair]]
        if not (complete[first[pair]] and complete[second[pair]]):
            bars = 0
            for t in range(length):
                shared_y[bars], shared_x[bars] = y[t], x[t]
                bars += not np.isnan(y[t] + x[t])
            y, x = shared_y[:bars], shared_x[:bars]
        answers[pair, OUTCOME] = _test_pair_nb(y, x, spread, scratch, answers[pair])
    return answers
