"""Moving averages. Like all formulas, each takes a view and then Jesse's parameters under Jesse's names."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastcore.checks import Floats
from fastcore.indicators import _rolling, _steps
from fastcore.indicators._bars import Bars
from fastcore.indicators._recursion import Inputs, Recursion
from fastcore.indicators._views import View

_ANCHOR_SECONDS = {"M": 60, "H": 3600, "4H": 14_400, "12H": 43_200, "D": 86_400, "W": 604_800, "MN": 2_592_000}


def running(view: View, recursion: Recursion, period: int, series: Callable[[View, int], Floats]) -> Floats:
    """Running totals over ``period`` bars. ``series`` takes a view and a lag."""
    return view.run(recursion, lambda v: (series(v, 0), series(v, period)), (float(period), 0.0, 0.0))


def _smoothed(view: View, recursion: Recursion, alpha: float, source_type: str) -> Floats:
    return view.run(recursion, lambda v: (v.source(source_type),), (alpha, 0.0, 0.0))


def sma(view: View, period: int, source_type: str) -> Floats:
    total = running(view, _steps.RUNNING_SUM, period, lambda v, lag: v.source(source_type, lag))[0]
    if not np.isnan(total).any():
        return view.require(total / period, period)
    # The source is another indicator, and Jesse averages the values that it has.
    total = running(view, _steps.RUNNING_SUM, period, lambda v, lag: np.nan_to_num(v.source(source_type, lag)))[0]
    known = running(view, _steps.RUNNING_SUM, period, lambda v, lag: 1.0 - np.isnan(v.source(source_type, lag)))[0]
    return view.require(np.where(known > 0, total / known, np.nan), period)


def ema(view: View, period: int, source_type: str) -> Floats:
    # Jesse blanks the whole array until it is a period long, and then shows all of it.
    return view.require(_smoothed(view, _steps.EXPONENTIAL, 2 / (period + 1), source_type)[0], period - view.later)


def zlema(view: View, period: int, source_type: str) -> Floats:
    lag = (period - 1) // 2

    def inputs(v: View) -> Inputs:
        price = v.source(source_type)
        return (price + np.nan_to_num(price - v.source(source_type, lag)), price)

    average = view.run(_steps.EXPONENTIAL, inputs, (2 / (period + 1), float(lag), 0.0))[0]
    return view.require(average, max(period + 1 - view.later, lag + 1))


def wilders(view: View, period: int, source_type: str) -> Floats:
    return _smoothed(view, _steps.EXPONENTIAL, 1 / period, source_type)[0]


def _seed_weights(view: View, period: int) -> Floats:
    counts = view.counts()
    return ((1 - 1 / period) ** np.arange(counts.max(initial=0) + 1))[counts]


def rma(view: View, length: int, source_type: str) -> Floats:
    """Jesse seeds this one with the window's newest value."""
    swap = view.source(source_type) - view.oldest(source_type)
    return wilders(view, length, source_type) + _seed_weights(view, length) * swap


def smma(view: View, period: int, source_type: str) -> Floats:
    weights = _seed_weights(view, period)
    average = (wilders(view, period, source_type) - weights * view.oldest(source_type)) / (1 - weights)
    if weights.min(initial=1) > 1e-300:
        return average
    # Jesse scales by a power that overflows on long windows.
    decay, steps = np.float64(1 - 1 / period), view.counts() - 1
    return np.where(np.isinf(decay**-steps), view.source(source_type) * decay**steps * np.inf, average)


def dema(view: View, period: int, source_type: str) -> Floats:
    single, double, _ = _smoothed(view, _steps.CASCADE, 2 / (period + 1), source_type)
    return 2 * single - double


def tema(view: View, period: int, source_type: str) -> Floats:
    single, double, triple = _smoothed(view, _steps.CASCADE, 2 / (period + 1), source_type)
    return 3 * single - 3 * double + triple


def kama(view: View, period: int, source_type: str, fast_length: float = 2, slow_length: float = 30) -> Floats:
    def inputs(v: View) -> Inputs:
        price, old = v.source(source_type), v.source(source_type, period)
        moves = price - old, price - v.source(source_type, 1), old - v.source(source_type, period + 1)
        return (price, *map(np.abs, moves))

    return view.run(_steps.ADAPTIVE, inputs, (float(period), 2 / (fast_length + 1), 2 / (slow_length + 1)))[0].copy()


def wma(view: View, period: int, source_type: str) -> Floats:
    return view.recent(lambda bars: _rolling.linearly_weighted(bars.source(source_type), period), period, period)


def _weighted(view: View, weights: Floats, source_type: str) -> Floats:
    """NumPy's own average, since the order of its additions decides ties."""
    period, average = len(weights), partial(np.average, weights=weights / weights.sum(), axis=-1)
    return view.recent(lambda bars: _rolling.each_window(bars.source(source_type), period, average), period, period)


def _triangle(period: int) -> Floats:
    return np.minimum(np.arange(1.0, period + 1), np.arange(period, 0.0, -1))


def trima(view: View, period: int, source_type: str) -> Floats:
    weights = _triangle(period) / _triangle(period).sum()

    def formula(bars: Bars) -> Floats:
        line = np.full(len(bars), np.nan)
        if len(bars) >= period:
            line[period - 1 :] = np.convolve(bars.source(source_type), weights, "valid")
        return line

    return view.recent(formula, period, period)


def swma(view: View, period: int, source_type: str) -> Floats:
    return _weighted(view, _triangle(period), source_type)


def sinwma(view: View, period: int, source_type: str) -> Floats:
    return _weighted(view, np.sin(np.arange(1, period + 1) * np.pi / (period + 1)), source_type)


def hma(view: View, period: int, source_type: str) -> Floats:
    root = int(period**0.5)

    def weighted(values: Floats, length: int) -> Floats:
        if not length:
            return np.zeros(len(values))
        average = _rolling.linearly_weighted(values, length, newest_first=True)
        average[: length - 1] = 0  # Jesse's start is zero, not NaN
        return average

    def formula(bars: Bars) -> Floats:
        prices = bars.source(source_type)
        return weighted(2 * weighted(prices, period // 2) - weighted(prices, period), root)

    return view.recent(formula, period + root - 1, 1)


def vwma(view: View, period: int, source_type: str) -> Floats:
    def inputs(v: View) -> Inputs:
        volume, old_volume = v.source("volume"), v.source("volume", period)
        return v.source(source_type) * volume, volume, v.source(source_type, period) * old_volume, old_volume

    turnover, volume, old_turnover, old_volume = view.run(_steps.TURNOVER_TOTALS, inputs, (float(period), 0.0, 0.0))
    return np.where(volume == old_volume, np.nan, (turnover - old_turnover) / (volume - old_volume))


def vwap(view: View, source_type: str, anchor: str) -> Floats:
    session_ms = 1000 * _ANCHOR_SECONDS.get(anchor.upper(), 86_400)
    price = "hlc3" if source_type == "volume" else source_type

    def inputs(v: View) -> Inputs:
        continues = np.floor(v.source("time") / session_ms) == np.floor(v.source("time", 1) / session_ms)
        return v.source("volume") * v.source(price), v.source("volume"), continues.astype(np.float64)

    turnover, volume = view.run(_steps.SESSION_TOTALS, inputs, (0.0, 0.0, 0.0))
    return turnover / volume


def fitted_line(view: View, period: int, source_type: str) -> Floats:
    """The slope of the least-squares line through the last bars, and its value at the first of them."""
    middle = (period - 1) / 2

    def formula(bars: Bars) -> Floats:
        prices = bars.source(source_type)
        mean = _rolling.total(prices, period) / period
        slope = _rolling.weighted(prices, np.arange(period) - middle) / (period * (period**2 - 1) / 12)
        return np.stack((slope, mean - slope * middle))

    return view.recent(formula, period, period)


def linearreg(view: View, period: int, source_type: str) -> Floats:
    slope, first = fitted_line(view, period, source_type)
    return first + slope * (period - 1)


MATYPES: dict[int, Callable[[View, int, str], Floats]] = {
    0: sma,
    1: ema,
    2: wma,
    3: dema,
    4: tema,
    5: trima,
    6: kama,
    10: hma,
    11: linearreg,
    12: wilders,
    13: sinwma,
    23: smma,
    24: vwma,
    26: swma,
}


def ma(view: View, period: int, matype: int, source_type: str) -> Floats:
    return MATYPES[matype](view, period, source_type)
