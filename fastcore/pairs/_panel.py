"""Symbols with different histories, on one time axis."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, finite_vector
from fastcore.errors import InvalidInput


def align_log_prices(series: Sequence[tuple[ArrayLike, ArrayLike]]) -> tuple[Floats, Floats]:
    """Return the union of the symbols' times, and one row of log prices a symbol.

    A bar that a symbol lacks, or whose price is not positive, is NaN. Nothing is filled: a stale price would look like
    a spread that reverts.

    Args:
        series: Each symbol's rising times, and its prices.

    >>> align_log_prices([([0, 1], [1, 1]), ([1, 2], [1, 1])])[1].tolist()
    [[0.0, 0.0, nan], [nan, 0.0, 0.0]]
    """
    clocks = [finite_vector(f"series[{index}] times", times) for index, (times, _) in enumerate(series)]
    union = np.empty(0)
    for index, clock in enumerate(clocks):
        if (np.diff(clock) <= 0).any():
            raise InvalidInput(f"series[{index}] times must rise. Sort them and drop the repeats.")
        if not np.array_equal(clock, union):
            union = np.union1d(union, clock)
    panel = np.full((len(series), len(union)), np.nan)
    for index, (clock, (_, values)) in enumerate(zip(clocks, series, strict=True)):
        prices = np.asarray(values, dtype=np.float64)
        if prices.shape != clock.shape:
            raise InvalidInput(f"series[{index}] has {len(clock)} times but prices of shape {prices.shape}.")
        columns = slice(None) if len(clock) == len(union) else np.searchsorted(union, clock)
        panel[index, columns] = np.log(np.where(np.isfinite(prices) & (prices > 0), prices, np.nan))
    return union, panel


def paired(log_y: ArrayLike, log_x: ArrayLike) -> tuple[Floats, Floats]:
    y, x = finite_vector("log_y", log_y), finite_vector("log_x", log_x)
    if len(y) != len(x):
        raise InvalidInput(f"log_y has {len(y)} values and log_x {len(x)}. Keep only the bars that both have.")
    return y, x
