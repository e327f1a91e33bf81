"""Cycle filters, adaptive averages and measures of persistence."""

from functools import partial

import numpy as np

from fastcore.checks import Floats
from fastcore.indicators import _rolling, _series, _steps
from fastcore.indicators._averages import running, sma
from fastcore.indicators._bars import Bars
from fastcore.indicators._ranges import Columns, bounds, ranges, stddev
from fastcore.indicators._recursion import Inputs
from fastcore.indicators._views import View


def reflex(view: View, period: int, source_type: str) -> Floats:
    return view.each_window(_series.FLEX, lambda v: (v.source(source_type),), (period, 1))[0]


def trendflex(view: View, period: int, source_type: str) -> Floats:
    return view.each_window(_series.FLEX, lambda v: (v.source(source_type),), (period, 0))[0]


def bandpass(view: View, period: int, bandwidth: float, source_type: str) -> Columns:
    return tuple(view.each_window(_series.BAND_PASS, lambda v: (v.source(source_type),), (period, bandwidth)))


def dec_osc(view: View, hp_period: int, k: float, source_type: str) -> Floats:
    angles = 2 * np.pi * 0.707 / np.array([hp_period, hp_period // 2])
    slow, fast = (1 + (np.sin(angles) - 1) / np.cos(angles)).tolist()
    states = view.run(
        _steps.DECYCLED, lambda v: tuple(v.source(source_type, lag) for lag in range(3)), (slow, fast, 0.0)
    )
    return 100 * k * states[2] / view.source(source_type)


def stc(
    view: View, fast_period: int, slow_period: int, k_period: int, d1_period: int, d2_period: int, source_type: str
) -> Floats:
    settings = fast_period, slow_period, k_period, d1_period, d2_period
    return np.clip(view.each_window(_series.SCHAFF, lambda v: (v.source(source_type),), settings)[0], 0, 100)


def damiani_volatmeter(
    view: View, vis_atr: int, vis_std: int, sed_atr: int, sed_std: int, threshold: float, source_type: str
) -> Columns:
    def deviation(period: int) -> Floats:
        def moments(v: View) -> Floats:
            return running(v, _steps.SLIDING_MOMENTS, period, lambda w, lag: w.source(source_type, lag)) / period

        mean, mean_square = view.earlier(moments, 1, max(view.window - 1, 0))
        return np.where(view.counts() > period, np.sqrt(np.maximum(mean_square - mean * mean, 0)), 0.0)

    anti = np.where(view.counts() > sed_std, threshold - deviation(vis_std) / deviation(sed_std), 0.0)
    return view.each_window(_series.VOLATMETER, ranges, (vis_atr, sed_atr, sed_std))[0], anti


def stiffness(view: View, ma_length: int, stiff_length: int, stiff_smooth: int, source_type: str) -> Floats:
    def inputs(v: View) -> Inputs:
        return v.source(source_type), stddev(v, ma_length, 1, source_type)

    share = view.each_window(_series.STIFFNESS, inputs, (ma_length, stiff_length, stiff_smooth))[0]
    return view.require(share, stiff_smooth)


def vlma(view: View, min_period: int, max_period: int, matype: int, devtype: int, source_type: str) -> Floats:
    def inputs(v: View) -> Inputs:
        return v.source(source_type), v.source(source_type, max_period), stddev(v, max_period, 1, source_type)

    return view.run(_steps.VARIABLE_LENGTH, inputs, (float(min_period), float(max_period), 0.0))[0].copy()


def frama(view: View, window: int, FC: int, SC: int) -> Floats:
    span = window + window % 2

    def rescaled(alpha: Floats) -> Floats:
        alpha = np.clip(alpha, 0.1, 1)
        length = (SC - FC) * (((2 - alpha) / alpha - 1) / (SC - 1)) + FC
        return np.clip(2 / (length + 1), 2 / (SC + 1), 1)

    def speed(v: View) -> Floats:
        def height(period: int, lag: int) -> Floats:
            return np.subtract(*v.earlier(partial(bounds, period=period), lag, 0)) / period

        newer, older, whole = height(span // 2, 1), height(span // 2, span // 2 + 1), height(span, 1)
        dimension = np.where((newer > 0) & (older > 0), (np.log(newer + older) - np.log(whole)) / np.log(2), np.nan)
        return rescaled(np.exp(np.log(2 / (SC + 1)) * (dimension - 1)))

    fastest = float(rescaled(np.ones(1))[0])
    average = view.run(_steps.FRACTAL, lambda v: (v.source("close"), speed(v)), (float(span), fastest, 0.0))[0]
    return view.require(average.copy(), span)


def hurst_exponent(
    view: View, min_chunksize: int, max_chunksize: int, num_chunksize: int, method: int, source_type: str
) -> Floats:
    """By detrending moving averages: the slope of log fluctuation on log span. ``num_chunksize`` is a step."""

    def squared_gap(span: int, bars: Bars) -> Floats:
        prices = bars.source(source_type)
        gaps = prices - _rolling.total(prices, span) / span
        return np.where(np.abs(gaps) < 1e-13 * np.abs(prices), 0.0, gaps * gaps)  # a flat stretch has only rounding

    spans = np.arange(min_chunksize, max_chunksize + 1, num_chunksize)
    weights = np.linalg.pinv(np.column_stack((np.log10(spans), np.ones(len(spans)))))[0]
    slope, counted = np.zeros(len(view)), view.counts() - max_chunksize - 1
    for span, weight in zip(spans.tolist(), weights, strict=True):
        gaps = partial(squared_gap, span)
        total = view.run(_steps.LATE_SUM, lambda v: (v.recent(gaps, span, span),), (max_chunksize + 1.0, 0.0, 0.0))[0]  # noqa: B023
        slope += weight * np.log10(np.sqrt(total / counted))
    return view.require(np.where(np.isfinite(slope), slope, np.nan), max_chunksize + 2)


def er(view: View, period: int, source_type: str) -> Floats:
    """Unlike Kaufman, Jesse divides the difference of order ``period`` by the travel of all spans in the window."""

    def difference(bars: Bars) -> Floats:
        prices = bars.source(source_type)
        return np.concatenate((np.full(min(period, len(prices)), np.nan), np.abs(np.diff(prices, period))))

    def moves(v: View) -> Inputs:
        return tuple(np.abs(v.source(source_type, lag) - v.source(source_type, lag + 1)) for lag in (0, period))

    travel = view.run(_steps.TRAVELS, moves, (float(period), 0.0, 0.0))[1]
    return view.recent(difference, period + 1, period + 1) / travel


def mab(
    view: View,
    fast_period: int,
    slow_period: int,
    devup: float,
    devdn: float,
    fast_matype: int,
    slow_matype: int,
    source_type: str,
) -> Columns:
    def deviation(bars: Bars) -> Floats:
        fast, slow = (
            _rolling.total(bars.source(source_type), period) / period for period in (fast_period, slow_period)
        )
        return np.sqrt(_rolling.total(np.square(fast - slow), fast_period) / fast_period)

    needs = fast_period + max(fast_period, slow_period) - 1
    spread, slow = view.recent(deviation, needs, needs), sma(view, slow_period, source_type)
    return slow + devup * spread, sma(view, fast_period, source_type), slow - devdn * spread
