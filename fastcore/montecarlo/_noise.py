"""The same market with Gaussian noise on its prices."""

from dataclasses import replace
from functools import cache
from statistics import NormalDist

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fastcore._streams import draw_nb, seed_bits, stream_nb
from fastcore.checks import Floats, candle_rows
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME, Market

_MAX_SIGMA = 0.2  # the furthest draw is 4.3 deviations out, which still leaves a positive price
_LEVELS = 2**16


@cache
def _normal_quantiles() -> NDArray[np.float32]:
    """Looking a deviate up by 16 bits gives a row's three from one draw, several times faster than a ziggurat."""
    quantile = NormalDist().inv_cdf
    return np.array([quantile((level + 0.5) / _LEVELS) for level in range(_LEVELS)], dtype=np.float32)


def add_noise(
    market: Market,
    close_sigma: float,
    high_sigma: float = 0.0,
    low_sigma: float = 0.0,
    *,
    seed: int = 0,
    index: int = 0,
    out: Floats | None = None,
) -> Market:
    """Return path ``index``: each observed candle moved by independent noise, with sigmas as fractions of price.

    A candle's close, high and low move together by ``close_sigma``; its high and low then move by their own sigmas. Its
    open moves with the close before it, so no gap appears. The noise does not accumulate, and the warm-up has none.
    ``out``, an array like the candles, takes the noisy rows in place of a new one.
    """
    for name, sigma in (("close_sigma", close_sigma), ("high_sigma", high_sigma), ("low_sigma", low_sigma)):
        if not 0 <= sigma <= _MAX_SIGMA:
            raise InvalidInput(f"{name} is {sigma}. It is a fraction of price, from 0 to {_MAX_SIGMA}: 0.001 is 0.1%.")
    rows = candle_rows("candles", market.candles)
    noisy = np.empty_like(rows) if out is None else out
    if noisy.shape != rows.shape or noisy.dtype != rows.dtype or np.may_share_memory(noisy, rows):
        raise InvalidInput(f"out must be a float64 array of its own, of shape {rows.shape}.")
    sigmas = float(close_sigma), float(high_sigma), float(low_sigma)
    _noise_nb(rows, *sigmas, _normal_quantiles(), seed_bits(seed), index, noisy)
    return replace(market, candles=noisy)


@njit(cache=True, nogil=True)
def _is_filler_nb(rows: Floats, row: int) -> bool:
    """Whether a row without volume only repeats a neighbour's price. Nothing traded there, so it stays flat."""
    price = rows[row, LOW]
    before = row > 0 and rows[row - 1, CLOSE] == price
    after = row + 1 < len(rows) and rows[row + 1, OPEN] == price
    return rows[row, HIGH] == price and (before or after)


@njit(cache=True, nogil=True)
def _noise_nb(
    rows: Floats,
    close_sigma: float,
    high_sigma: float,
    low_sigma: float,
    normal: NDArray[np.float32],
    seed: np.uint64,
    index: int,
    out: Floats,
) -> None:
    state, mask, factor = stream_nb(seed, index), np.uint64(_LEVELS - 1), 1.0
    for row in range(len(rows)):
        opening = close = high = low = rows[row, OPEN] * factor
        if rows[row, VOLUME] > 0 or not _is_filler_nb(rows, row):
            state, bits = draw_nb(state)
            factor = 1.0 + close_sigma * normal[bits & mask]
            close = rows[row, CLOSE] * factor
            high = rows[row, HIGH] * factor * (1.0 + high_sigma * normal[(bits >> np.uint64(16)) & mask])
            low = rows[row, LOW] * factor * (1.0 + low_sigma * normal[(bits >> np.uint64(32)) & mask])
        out[row, TIME] = rows[row, TIME]
        out[row, OPEN] = opening
        out[row, CLOSE] = close
        out[row, HIGH] = max(high, max(opening, close))
        out[row, LOW] = min(low, min(opening, close))
        out[row, VOLUME] = rows[row, VOLUME]
