"""Momentum, direction and volume."""

from functools import partial

import numpy as np

from fastcore.checks import Floats
from fastcore.indicators import _rolling, _series, _steps
from fastcore.indicators._averages import ema, ma
from fastcore.indicators._bars import Bars, shifted
from fastcore.indicators._ranges import Columns, bounds, ranges, stddev
from fastcore.indicators._recursion import Inputs
from fastcore.indicators._views import ClosedView, View


def mom(view: View, period: int, source_type: str) -> Floats:
    return view.require(view.source(source_type) - view.source(source_type, period), period + 1)


def roc(view: View, period: int, source_type: str) -> Floats:
    return view.require((np.divide(view.source(source_type), view.source(source_type, period)) - 1) * 100, period + 1)


def macd(view: View, fast_period: int, slow_period: int, signal_period: int, source_type: str) -> Columns:
    alphas = 2 / (fast_period + 1), 2 / (slow_period + 1), 2 / (signal_period + 1)
    fast, slow, signal = view.run(_steps.MACD, lambda v: (v.source(source_type),), alphas)
    line = fast - slow
    return np.where(np.isnan(line), 0.0, line), signal.copy(), line - signal


def rsi(view: View, period: int, source_type: str, exact_reach: int = 0) -> Floats:
    def inputs(v: View) -> Inputs:
        change = v.source(source_type) - v.source(source_type, 1)
        gain = np.maximum(change, 0)
        return gain, gain - change

    gain, loss = view.run(_steps.GAINS_AND_LOSSES, inputs, (float(period), float(period), float(exact_reach)))
    strength = 100 - 100 / (1 + gain / loss)
    strength[loss == 0] = 100
    return view.require(strength, period + 1)


def srsi(view: View, period: int, period_stoch: int, k: int, d: int, source_type: str) -> Columns:
    def formula(bars: Bars) -> Floats:
        strength = rsi(ClosedView(bars, 0), period, source_type)
        lowest, highest = (_rolling.extreme(strength, period_stoch, pick) for pick in (np.minimum, np.maximum))
        fast = _rolling.total(100 * (strength - lowest) / (highest - lowest), k) / k
        slow, known = np.full(len(fast), np.nan), ~np.isnan(fast)
        slow[known] = _rolling.total(fast[known], d) / d
        return np.stack((fast, slow))

    needs = period_stoch + k + d - 2
    if isinstance(view, ClosedView) and not view.window:
        return tuple(formula(view.bars))
    if 0 < view.window <= needs + period:
        return tuple(view.replay(formula, np.arange(len(view)), np.empty((2, len(view)))))
    # Each earlier RSI in a window has the same first bar, and so a shorter window of its own.
    strength = partial(rsi, period=period, source_type=source_type, exact_reach=needs)
    history = [view.earlier(strength, lag, view.window and view.window - lag) for lag in range(needs)]
    raw = []
    for lag in reversed(range(k + d - 1)):
        lowest, highest = history[lag].copy(), history[lag].copy()
        for older in history[lag + 1 : lag + period_stoch]:
            np.minimum(lowest, older, out=lowest)
            np.maximum(highest, older, out=highest)
        raw.append(100 * (history[lag] - lowest) / (highest - lowest))
    fast = [sum(raw[first : first + k]) / k for first in range(d)]
    lines = np.stack((fast[-1], sum(fast) / d))
    return tuple(view.replay(formula, np.flatnonzero(np.isnan(lines[1]) & ~np.isnan(lines[0])), lines))


def _position_in_range(bars: Bars, period: int, when_flat: float) -> Floats:
    highest, lowest = bounds(ClosedView(bars, 0), period)
    return np.where(highest == lowest, when_flat, 100 * (bars.source("close") - lowest) / (highest - lowest))


def stoch(
    view: View, fastk_period: int, slowk_period: int, slowk_matype: int, slowd_period: int, slowd_matype: int
) -> Columns:
    """Jesse takes simple means whatever the two types say."""

    def formula(bars: Bars) -> Floats:
        k = _rolling.mean_of_known(_position_in_range(bars, fastk_period, np.nan), slowk_period)
        return np.stack((k, _rolling.mean_of_known(k, slowd_period)))

    return tuple(view.recent(formula, fastk_period + slowk_period + slowd_period - 2, fastk_period))


def stochf(view: View, fastk_period: int, fastd_period: int, fastd_matype: int) -> Columns:
    def formula(bars: Bars) -> Floats:
        k = _position_in_range(bars, fastk_period, 50)
        return np.stack((k, _rolling.mean_of_known(k, fastd_period)))

    return tuple(view.recent(formula, fastk_period + fastd_period - 1, fastk_period))


def willr(view: View, period: int) -> Floats:
    highest, lowest = bounds(view, period)
    return np.where(highest == lowest, 0.0, (highest - view.source("close")) / (highest - lowest) * -100)


def cci(view: View, period: int) -> Floats:
    def formula(bars: Bars) -> Floats:
        typical = bars.source("hlc3")
        mean = _rolling.total(typical, period) / period
        deviation = _rolling.total(typical, period, _rolling.ABSOLUTE, mean) / period
        return np.where(deviation == 0, 0.0, (typical - mean) / (0.015 * deviation))

    return view.recent(formula, period, period)


def _places_of_extremes(view: View, length: int) -> Floats:
    """Where in the last ``length`` bars the first lowest low and the first highest high lie."""

    def formula(bars: Bars) -> Floats:
        low = _rolling.each_window(bars.source("low"), length, partial(np.argmin, axis=1))
        return np.stack((low, _rolling.each_window(bars.source("high"), length, partial(np.argmax, axis=1))))

    return view.recent(formula, length, length)


def aroon(view: View, period: int) -> Columns:
    return tuple(100 * (_places_of_extremes(view, period + 1) / period))


def aroonosc(view: View, period: int) -> Floats:
    low, high = _places_of_extremes(view, period)
    return 100 * (high - low) / period


def _directional_moves(view: View) -> Inputs:
    rise, fall = view.source("high") - view.source("high", 1), view.source("low", 1) - view.source("low")
    return np.maximum(rise, 0) * (rise > fall), np.maximum(fall, 0) * (fall > rise), ranges(view)[0]


def di(view: View, period: int) -> Columns:
    states = view.run(_steps.DIRECTIONAL, _directional_moves, (float(period), 1.0, 0.0))
    return tuple(view.require(np.where(states[2] > 0, 100 * states[:2] / states[2], 0.0), period + 1))


def adx(view: View, period: int) -> Floats:
    index = view.run(_steps.DIRECTIONAL_INDEX, _directional_moves, (float(period), 0.0, 0.0))[3].copy()
    return view.require(index, 2 * period + 1)


def mfi(view: View, period: int) -> Floats:
    def formula(bars: Bars) -> Floats:
        typical = bars.source("hlc3")
        flow, last = typical * bars.source("volume"), shifted(typical, 1)
        inflow, outflow = (
            np.convolve(np.append(flow * moved, 0), np.ones(period))[: len(flow)]
            for moved in (typical > last, typical < last)
        )
        return np.where(outflow == 0, 100.0, 100 - 100 / (1 + inflow / outflow))

    index = view.recent(formula, period + 1, 1)
    if view.later:
        # With less than a period, Jesse's array ends in copies of the newest value; otherwise it starts with NaN.
        copies = index[view.later : max(period - view.later, 0)].copy()
        index[: period - 1] = np.nan
        index[: len(copies)] = copies
    return index


def obv(view: View) -> Floats:
    def inputs(v: View) -> Inputs:
        return np.sign(v.source("close") - v.source("close", 1)) * v.source("volume"), v.source("volume")

    signed, first = view.run(_steps.ON_BALANCE, inputs, (0.0, 0.0, 0.0))
    return first + signed


def _change(view: View, source_type: str) -> Floats:
    return view.source(source_type) - view.source(source_type, 1)


def tsi(view: View, long_period: int, short_period: int, source_type: str) -> Floats:
    alphas = 2 / (long_period + 1), 2 / (short_period + 1), 0.0
    move, size = view.run(_steps.TRUE_STRENGTH, lambda v: (_change(v, source_type),), alphas)[2:]
    return np.where(size > 0, 100 * move / size, 0.0)


def kvo(view: View, short_period: int, long_period: int) -> Floats:
    def inputs(v: View) -> Inputs:
        spans = (v.source("high", lag) - v.source("low", lag) for lag in (0, 1))
        return np.sign(_change(v, "hlc3")), *spans, v.source("volume")

    fast, slow, _, _ = view.run(_steps.VOLUME_FORCE, inputs, (2 / (short_period + 1), 2 / (long_period + 1), 0.0))
    return view.require(fast - slow, max(short_period, long_period) - view.later)


def vpci(view: View, short_range: int, long_range: int) -> Columns:
    return tuple(
        view.each_window(
            _series.CONFIRMATION, lambda v: (v.source("close"), v.source("volume")), (short_range, long_range)
        )
    )


def efi(view: View, period: int, source_type: str) -> Floats:
    settings = 2 / (period + 1), 0.0, 0.0
    force = view.run(_steps.SIGNED_EXPONENTIAL, lambda v: (_change(v, source_type) * v.source("volume"),), settings)[0]
    return view.require(force, period + 1)


def eri(view: View, period: int, matype: int, source_type: str) -> Columns:
    average = ma(view, period, matype, source_type)
    return view.source("high") - average, view.source("low") - average


def rvi(view: View, period: int, ma_len: int, matype: int, devtype: int, source_type: str) -> Floats:
    def inputs(v: View) -> Inputs:
        deviation, rose = stddev(v, period, 1, source_type), _change(v, source_type) > 0
        return deviation * rose, deviation * ~rose

    up, down = view.run(_steps.SIDED_VOLATILITY, inputs, (float(period), 2 / (ma_len + 1), 0.0))
    return view.require(np.where(up + down == 0, 50.0, 100 * (up / (up + down))), ma_len - view.later)


def ift_rsi(view: View, rsi_period: int, wma_period: int, source_type: str) -> Floats:
    if 0 < view.window < rsi_period + wma_period or len(view) < wma_period:
        return np.full(len(view), np.nan)
    strength = partial(rsi, period=rsi_period, source_type=source_type, exact_reach=wma_period)
    total = np.zeros(len(view))
    for lag in reversed(range(wma_period)):
        total += (wma_period - lag) * (0.1 * (view.earlier(strength, lag, view.window and view.window - lag) - 50))
    squared = np.square(2 * total / (wma_period * (wma_period + 1) // 2))
    return (squared - 1) / (squared + 1)


def waddah_attar_explosion(
    view: View,
    sensitivity: float,
    fast_length: int,
    slow_length: int,
    channel_length: int,
    mult: float,
    source_type: str,
) -> Columns:
    def line(v: View) -> Floats:
        return macd(v, fast_length, slow_length, 9, source_type)[0]

    power = view.require((line(view) - view.earlier(line, 1, view.window and view.window - 1)) * sensitivity, 2)
    mean, width = ma(view, channel_length, 0, source_type), mult * stddev(view, channel_length, 1, source_type)
    return (mean + width) - (mean - width), power, np.where(power >= 0, 1.0, -1.0)


def support_resistance_with_breaks(view: View, left_bars: int, right_bars: int, vol_threshold: float) -> Columns:
    """Jesse tests the oldest candle that it is given for the breaks, not the newest."""

    def pivots(v: View) -> Inputs:
        left, right = v.earlier(partial(bounds, period=left_bars), right_bars + 1, 0), bounds(v, right_bars)
        high, low = v.source("high", right_bars), v.source("low", right_bars)
        is_high, is_low = high > np.maximum(left[0], right[0]), low < np.minimum(left[1], right[1])
        return np.where(is_low, low, np.nan), np.where(is_high, high, np.nan)

    support, resistance = view.run(_steps.LATEST_KNOWN, pivots, (float(left_bars + right_bars), 0.0, 0.0))
    fast, slow = ema(view, 5, "volume"), ema(view, 10, "volume")
    heavy = 100 * (fast - slow) / slow > vol_threshold
    opening, close, high, low = map(view.oldest, ("open", "close", "high", "low"))
    body = np.abs(opening - close)
    below, upper_wick = close < support, body < np.abs(opening - high)
    bull_wick = (close > resistance) & (np.abs(opening - low) > body)
    columns = np.stack(
        (support, resistance, below & ~upper_wick & heavy, bull_wick & heavy, below & upper_wick, bull_wick)
    )
    return tuple(np.where(np.isnan(support + resistance), np.nan, columns))
