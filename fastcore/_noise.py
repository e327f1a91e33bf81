"""Gaussian noise on candles. A row's noise follows from its position, so any one can be worked out without the rest."""

from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fastcore._streams import nth_draw_nb
from fastcore.checks import Floats, Ints
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME, Market

Triple = tuple[float, float, float]  # for the close, the high and the low
Counts = NDArray[np.int32]

_LEVELS = 2**16
_MASK = np.uint64(_LEVELS - 1)
_inlined = njit(forceinline=True, _nrt=False)


@cache
def normal_quantiles() -> NDArray[np.float32]:
    """Looking a deviate up by 16 bits gives a row's three from one draw, several times faster than a ziggurat."""
    quantile = NormalDist().inv_cdf
    return np.array([quantile((level + 0.5) / _LEVELS) for level in range(_LEVELS)], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Noise:
    """One noisy path of a market, not yet written out.

    ``draws[row]`` is how many draws the rows before ``row`` have taken from the stream that starts at ``state``. It has
    one more element than there are rows.
    """

    market: Market
    draws: Counts
    sigmas: Triple
    state: np.uint64

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that any price is multiplied by."""
        close, high, low = np.array(self.sigmas) * normal_quantiles()[-1]
        return (1 - close) * (1 - low), (1 + close) * (1 + high)

    def build(self, out: Floats | None = None) -> Market:
        """Write the path out as rows, in ``out`` if it is given."""
        rows = np.ascontiguousarray(self.market.candles, np.float64)
        out = np.empty_like(rows) if out is None else out
        _write_nb(rows, self.draws, self.sigmas, normal_quantiles(), self.state, out)
        return replace(self.market, candles=out)


@_inlined
def factors_nb(sigmas: Triple, normal: NDArray[np.float32], state: np.uint64, draw: int) -> Triple:
    """Return what a draw, counted from 1, multiplies a candle by, and then its high and its low alone."""
    if not draw:
        return 1.0, 1.0, 1.0
    bits = nth_draw_nb(state, draw)
    close = normal[bits & _MASK]
    high, low = normal[bits >> np.uint64(16) & _MASK], normal[bits >> np.uint64(32) & _MASK]
    return 1.0 + sigmas[0] * close, 1.0 + sigmas[1] * high, 1.0 + sigmas[2] * low


@_inlined
def _higher(a: float, b: float) -> float:
    return a if a > b else b  # one instruction, which ``max`` is not


@_inlined
def _lower(a: float, b: float) -> float:
    return a if a < b else b


@_inlined
def moved_nb(
    opening: float, close: float, high: float, low: float, before: float, factors: Triple, drew: bool
) -> tuple[float, float, float, float]:
    """Return a candle's noisy prices. Its open moves by the factor ``before`` it, so that no gap appears."""
    opening, close = opening * before, close * factors[0]
    high, low = high * factors[0] * (factors[1] if drew else 1.0), low * factors[0] * (factors[2] if drew else 1.0)
    return opening, close, _higher(high, _higher(opening, close)), _lower(low, _lower(opening, close))


@njit(cache=True, nogil=True)
def _write_nb(rows: Floats, draws: Counts, sigmas: Triple, normal: Floats, state: np.uint64, out: Floats) -> None:
    before = 1.0
    for row in range(len(rows)):
        old, new, factors = rows[row], out[row], factors_nb(sigmas, normal, state, draws[row + 1])
        prices = moved_nb(old[OPEN], old[CLOSE], old[HIGH], old[LOW], before, factors, draws[row + 1] > draws[row])
        new[OPEN], new[CLOSE], new[HIGH], new[LOW] = prices
        new[TIME], new[VOLUME], before = old[TIME], old[VOLUME], factors[0]


@njit(cache=True, nogil=True)
def summarise_nb(
    rows: Floats, draws: Counts, sigmas: Triple, normal: Floats, state: np.uint64, row_counts: Ints, columns: Floats
) -> None:
    """Write the noisy prices of each group of rows into the last places of ``columns``, and the rows' own nowhere."""
    row, at, before = np.uint64(0), columns.shape[1] - len(row_counts), 1.0
    for count in row_counts:
        columns[OPEN, at], top, bottom, close = rows[row, OPEN] * before, -np.inf, np.inf, 0.0
        for _ in range(count):
            draw = draws[row + np.uint64(1)]
            factors = factors_nb(sigmas, normal, state, draw)
            _, close, high, low = moved_nb(
                rows[row, OPEN], rows[row, CLOSE], rows[row, HIGH], rows[row, LOW], before, factors, draw > draws[row]
            )
            top, bottom, before, row = _higher(top, high), _lower(bottom, low), factors[0], row + np.uint64(1)
        columns[CLOSE, at], columns[HIGH, at], columns[LOW, at] = close, top, bottom
        at += 1
