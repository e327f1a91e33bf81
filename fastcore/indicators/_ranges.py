"""Volatility, channels and trend followers."""

import numpy as np

from fastcore.checks import Floats
from fastcore.indicators import _rolling, _series, _steps
from fastcore.indicators._averages import ma, running
from fastcore.indicators._bars import Bars
from fastcore.indicators._recursion import Inputs
from fastcore.indicators._views import View

Columns = tuple[Floats, ...]
_ICHIMOKU_BARS = 80  # Jesse's own window for the cloud, whatever the warm-up


def ranges(view: View) -> Inputs:
    """The true range, and the bar's own range, which stands in for it at the start of a window."""
    high, low, last_close = view.source("high"), view.source("low"), view.source("close", 1)
    return np.fmax(high, last_close) - np.fmin(low, last_close), high - low


def bounds(view: View, period: int) -> Floats:
    """The highest high and the lowest low."""
    highest, lowest = view.extreme("high", period, np.maximum), view.extreme("low", period, np.minimum)
    return view.require(np.stack((highest, lowest)), period)


def trange(view: View) -> Floats:
    return ranges(view)[view.window == 1]


def atr(view: View, period: int, in_channel: bool = False) -> Floats:
    return view.require(view.run(_steps.AVERAGE_RANGE, ranges, (float(period), float(in_channel), 0.0))[0], period)


def natr(view: View, period: int) -> Floats:
    return atr(view, period) / view.source("close") * 100


def stddev(view: View, period: int, nbdev: float, source_type: str) -> Floats:
    return nbdev * view.recent(
        lambda bars: _rolling.standard_deviation(bars.source(source_type), period), period, period
    )


def var(view: View, period: int, nbdev: float, source_type: str) -> Floats:
    def formula(bars: Bars) -> Floats:
        values = bars.source(source_type)
        mean = _rolling.pairwise_total(values, period) / period
        return (_rolling.pairwise_total(values**2, period) / period - mean**2) * nbdev

    return view.recent(formula, period, period)


def mean_ad(view: View, period: int, source_type: str) -> Floats:
    span = max(min(period, view.window - period + 1), 1) if view.window else period  # the gaps that a window holds

    def formula(bars: Bars) -> Floats:
        values = bars.source(source_type)
        gaps = np.abs(values - _rolling.pairwise_total(values, period) / period)
        return _rolling.mean_of_known(gaps, span, _rolling.pairwise_total)

    return view.recent(formula, period + span - 1, period)


def median_ad(view: View, period: int, source_type: str) -> Floats:
    def statistic(windows: Floats) -> Floats:
        return np.median(np.abs(windows - np.median(windows, axis=1, keepdims=True)), axis=1)

    return view.recent(lambda bars: _rolling.each_window(bars.source(source_type), period, statistic), period, period)


_DEVTYPES = {1: mean_ad, 2: median_ad}


def zscore(view: View, period: int, matype: int, nbdev: float, devtype: int, source_type: str) -> Floats:
    spread = _DEVTYPES[devtype](view, period, source_type) if devtype else stddev(view, period, 1, source_type)
    return (view.source(source_type) - ma(view, period, matype, source_type)) / (spread * nbdev)


def _mean_and_deviation(view: View, period: int, source_type: str) -> Columns:
    totals = running(view, _steps.RUNNING_MOMENTS, period, lambda v, lag: v.source(source_type, lag))
    mean, mean_square = view.require(totals / period, period)
    return mean.copy(), np.sqrt(
        mean_square - mean * mean
    )  # NaN when rounding makes a flat stretch negative, as in Jesse


def bollinger_bands(
    view: View, period: int, devup: float, devdn: float, matype: int, devtype: int, source_type: str
) -> Columns:
    def deviation(bars: Bars) -> Floats:
        return _rolling.standard_deviation(bars.source(source_type), period, _rolling.total)

    if devtype:
        middle = view.require(ma(view, period, matype, source_type), period - view.later)
        spread = _DEVTYPES[devtype](view, period, source_type)
    elif matype:
        middle, spread = ma(view, period, matype, source_type), view.recent(deviation, period, period)
    else:
        middle, spread = _mean_and_deviation(view, period, source_type)
    return middle + devup * spread, middle, middle - devdn * spread


def bollinger_bands_width(view: View, period: int, mult: float, source_type: str) -> Floats:
    upper, middle, lower = bollinger_bands(view, period, mult, mult, 0, 0, source_type)
    return np.where(middle == 0, np.nan, (upper - lower) / middle)


def keltner(view: View, period: int, multiplier: float, matype: int, source_type: str) -> Columns:
    middle, width = ma(view, period, matype, source_type), atr(view, period, in_channel=True) * multiplier
    return middle + width, middle, middle - width


def donchian(view: View, period: int) -> Columns:
    highest, lowest = bounds(view, period)
    return highest, (highest + lowest) / 2, lowest


def ichimoku_cloud(
    view: View, conversion_line_period: int, base_line_period: int, lagging_line_period: int, displacement: int
) -> Columns:
    def midpoint(period: int, lag: int) -> Floats:
        if period + lag > _ICHIMOKU_BARS:
            return np.full(len(view), np.nan)
        return view.earlier(lambda v: donchian(v, period)[1], lag, 0)

    lag = displacement - 1 or _ICHIMOKU_BARS  # Jesse's slice is empty without a displacement
    span_a = (midpoint(conversion_line_period, lag) + midpoint(base_line_period, lag)) / 2
    lines = (
        midpoint(conversion_line_period, 0),
        midpoint(base_line_period, 0),
        span_a,
        midpoint(lagging_line_period, lag),
    )
    return tuple(np.where(view.positions() + 1 < _ICHIMOKU_BARS, np.nan, line) for line in lines)


def supertrend(view: View, period: int, factor: float) -> Columns:
    def inputs(v: View) -> Inputs:
        return (*ranges(v), v.source("hl2"), v.source("close"), v.source("close", 1))

    return tuple(view.run(_steps.SUPERTREND, inputs, (float(period), float(factor), 0.0))[3:].copy())


def sar(view: View, acceleration: float, maximum: float) -> Floats:
    def inputs(v: View) -> Inputs:
        recent_high = np.maximum(v.source("high", 1), v.source("high", 2))
        return v.source("high"), v.source("low"), recent_high, np.minimum(v.source("low", 1), v.source("low", 2))

    stop, _, _, side = view.run(_steps.PARABOLIC, inputs, (float(acceleration), float(maximum), 0.0))
    return view.require(stop * side, 2)


def chande(view: View, period: int, mult: float, direction: str) -> Floats:
    (highest, lowest), distance = bounds(view, period), atr(view, period, in_channel=True) * mult
    return highest - distance if direction == "long" else lowest + distance


def cksp(view: View, p: int, x: float, q: int) -> Columns:
    stops = view.each_window(_series.CHANDE_KROLL, lambda v: (*ranges(v), v.source("high"), v.source("low")), (p, x, q))
    return tuple(stops)


def minmax(view: View, order: int) -> Columns:
    extrema = view.each_window(_series.EXTREMA, lambda v: (v.source("low"), v.source("high")), (order,))
    if view.sequential:
        extrema[:2] = np.nan  # these then describe the newest bar, which is never a peak yet
    return tuple(extrema if view.sequential else view.require(extrema, order + 1))


def ttm_squeeze(view: View, length_ttms: int, bb_mult_ttms: float, kc_mult_low_ttms: float) -> Floats:
    """1 when a Bollinger band lies outside the Keltner channel. Jesse averages the range over the whole history."""

    def mean_range(v: View) -> Floats:
        return running(v, _steps.RUNNING_SUM, length_ttms, lambda w, lag: w.earlier(trange, lag, 0))[0] / length_ttms

    upper, middle, lower = bollinger_bands(view, length_ttms, bb_mult_ttms, 2, 0, 0, "close")
    width = view.earlier(mean_range, 0, 0) * kc_mult_low_ttms
    return ((lower < middle - width) | (upper > middle + width)).astype(np.float64)
