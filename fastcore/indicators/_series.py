"""Indicators as functions of one window, in loops that compile quickly. ``x`` has a row for each input."""

import math

import numpy as np
from numba import njit

from fastcore.checks import Floats
from fastcore.indicators._windows import WindowLoop

Series = tuple[Floats, ...]


@njit(cache=True, nogil=True)
def _ema(values: Floats, period: float) -> Floats:
    alpha, average = 2 / (period + 1), np.empty(len(values))
    average[0] = last = values[0]
    for t in range(1, len(values)):
        average[t] = last = alpha * values[t] + (1 - alpha) * last
    return average


@njit(cache=True, nogil=True, error_model="numpy")
def _average_range(true_range: Floats, first_range: float, period: int) -> Floats:
    average, last = np.full(len(true_range), np.nan), 0.0
    for t in range(len(average)):
        last = last * (period - 1 if t >= period else 1) + (true_range[t] if t else first_range)
        if t >= period - 1:
            average[t] = last = last / period
    return average


@njit(cache=True, nogil=True)
def _highest(values: Floats, period: int, sign: float) -> Floats:
    """The highest of up to ``period`` values, or with a negative sign the lowest. Each pass doubles the span."""
    best, spare, span = np.empty(len(values)), np.empty(len(values)), 1
    for t in range(len(values)):
        best[t] = sign * values[t]
    while span < min(period, len(values)):
        more = min(span, period - span)
        for t in range(more):
            spare[t] = best[t]
        later, joined = best[more:], spare[more:]
        for t in range(len(later)):
            joined[t] = later[t] if later[t] > best[t] else best[t]
        best, spare, span = spare, best, span + more
    for t in range(len(values)):
        best[t] *= sign
    return best


@njit(cache=True, nogil=True, error_model="numpy")
def _stochastic(values: Floats, period: int) -> Floats:
    highest, lowest, place = _highest(values, period, 1.0), _highest(values, period, -1.0), np.zeros(len(values))
    for t in range(period - 1, len(values)):
        if highest[t] > lowest[t]:
            place[t] = 100 * ((values[t] - lowest[t]) / (highest[t] - lowest[t]))
    return place


@njit(cache=True, nogil=True, error_model="numpy")
def _high_pass(values: Floats, period: float) -> Floats:
    angle = 2 * math.pi / period
    alpha, passed = 1 + (math.sin(angle) - 1) / math.cos(angle), values.copy()
    for t in range(1, len(values)):
        passed[t] = (1 - alpha / 2) * values[t] - (1 - alpha / 2) * values[t - 1] + (1 - alpha) * passed[t - 1]
    return passed


def _schaff(x: Floats, settings: Floats) -> Series:
    fast, slow, cycle, first, second = settings
    line, slow_average = _ema(x[0], fast), _ema(x[0], slow)
    for t in range(len(line)):
        line[t] -= slow_average[t]
    return (_ema(_stochastic(_ema(_stochastic(line, int(cycle)), first), int(cycle)), second),)


def _chande_kroll(x: Floats, settings: Floats) -> Series:
    period, factor, span = int(settings[0]), settings[1], int(settings[2])
    atr, long, short = _average_range(x[0], x[1, 0], period), _highest(x[2], span, 1.0), _highest(x[3], span, -1.0)
    for t in range(len(atr)):
        long[t] -= factor * atr[t]
        short[t] += factor * atr[t]
    long, short = _highest(long, span, 1.0), _highest(short, span, -1.0)
    for t in range(min(period + span - 2, len(atr)) if period > 1 else 0):
        long[t] = short[t] = np.nan
    return long, short


def _stiffness(x: Floats, settings: Floats) -> Series:
    period, span, price, deviation = int(settings[0]), int(settings[1]), x[0], x[1]
    above, share, total, count = np.zeros(len(price)), np.zeros(len(price)), 0.0, 0.0
    for t in range(len(price)):
        total = total - (price[t - period] if t >= period else 0.0) + price[t]
        above[t] = t >= period - 1 and price[t] > total / period - 0.2 * deviation[t]
        count += above[t]
        if t >= span:
            count -= above[t - span]
            share[t] = count * 100 / span
    return (_ema(share, settings[2]),)


def _flex(x: Floats, settings: Floats) -> Series:
    """Ehlers' Trendflex, or with a slope of 1 his Reflex: the distance from recent smoothed prices, over its RMS."""
    period, sloped, price = int(settings[0]), settings[1], x[0]
    angle = 1.414 * math.pi / (period / 2)
    decay, smooth = math.exp(-angle), price.copy()
    swing = 2 * decay * math.cos(angle)
    for t in range(2, len(price)):
        fresh = (1 + decay * decay - swing) / 2 * (price[t] + price[t - 1])
        smooth[t] = fresh + swing * smooth[t - 1] - decay * decay * smooth[t - 2]
    flex, slope, now = np.zeros(len(price)), np.zeros(len(price)), smooth[period:]
    total, power = flex[period:], 0.0
    for t in range(len(now)):
        slope[t] = sloped * (smooth[t] - now[t]) / period
    for lag in range(1, period + 1 if len(now) else 0):
        before = smooth[period - lag :]
        for t in range(len(now)):
            total[t] += now[t] + lag * slope[t] - before[t]
    for t in range(len(now)):
        mean = total[t] / period
        power = 0.04 * mean * mean + 0.96 * power
        total[t] = mean / math.sqrt(power) if power > 0 else 0.0
    return (flex,)


def _band_pass(x: Floats, settings: Floats) -> Series:
    period, width = settings
    source, gamma = _high_pass(x[0], 4 * period / width), math.cos(2 * math.pi * width / period)
    alpha, beta = 1 / gamma - math.sqrt(1 / (gamma * gamma) - 1), math.cos(2 * math.pi / period)
    band, scaled, peak = source.copy(), np.empty(len(source)), 0.0
    for t in range(len(band)):
        if t > 1:
            fresh = 0.5 * (1 - alpha) * source[t] - 0.5 * (1 - alpha) * source[t - 2]
            band[t] = fresh + beta * (1 + alpha) * band[t - 1] - alpha * band[t - 2]
        peak = max(0.991 * peak, abs(band[t]))
        scaled[t] = band[t] / peak
    trigger, signal = _high_pass(scaled, period / width / 1.5), np.empty(len(band))
    for t in range(len(band)):
        signal[t] = 1.0 * (scaled[t] < trigger[t]) - 1.0 * (trigger[t] < scaled[t])
    return band, scaled, signal, trigger


def _volatmeter(x: Floats, settings: Floats) -> Series:
    fast, slow = _average_range(x[0], x[1, 0], int(settings[0])), _average_range(x[0], x[1, 0], int(settings[1]))
    volatility = np.zeros(len(fast))
    for t in range(int(settings[2]), len(fast)):
        ratio = fast[t] / slow[t] if slow[t] > 0 and fast[t] >= 0 else 0.0
        volatility[t] = ratio + 0.5 * volatility[t - 1] - 0.5 * (volatility[t - 3] if t > 2 else 0.0)
    return (volatility,)


@njit(cache=True, nogil=True, error_model="numpy")
def _sma(values: Floats, weights: Floats, period: int) -> Floats:
    """The mean of those of the last ``period`` products that are not NaN."""
    mean, total, known = np.full(len(values), np.nan), 0.0, 0
    for t in range(len(values)):
        leaving, entering = values[t - period] * weights[t - period] if t >= period else np.nan, values[t] * weights[t]
        if leaving == leaving:
            total, known = total - leaving, known - 1
        if entering == entering:
            total, known = total + entering, known + 1
        if t >= period - 1 and known:
            mean[t] = total / known
    return mean


def _confirmation(x: Floats, settings: Floats) -> Series:
    close, volume, ones, short, long = x[0], x[1], np.ones(x.shape[1]), int(settings[0]), int(settings[1])
    index, short_turnover = _sma(close, volume, long), _sma(close, volume, short)
    long_volume, short_volume = _sma(volume, ones, long), _sma(volume, ones, short)
    long_close, short_close = _sma(close, ones, long), _sma(close, ones, short)
    for t in range(len(close)):
        ratio = short_turnover[t] / short_volume[t] / short_close[t]
        index[t] = (index[t] / long_volume[t] - long_close[t]) * ratio * (short_volume[t] / long_volume[t])
    smoothed = _sma(index, volume, short)
    for t in range(len(close)):
        smoothed[t] /= short_volume[t]
    return index, smoothed


@njit(cache=True, nogil=True)
def _last_peak(values: Floats, order: int, sign: float, only: int) -> Floats:
    """The latest value beyond all within ``order`` places of it. Unless ``only`` is 0, look just that far back."""
    newest = len(values) - 1
    for t in range(newest - (only or 1), max(newest - only - 1, 0) if only else 0, -1):
        for gap in range(1, min(order, newest) + 1):
            if not sign * values[t] > max(sign * values[max(t - gap, 0)], sign * values[min(t + gap, newest)]):
                break
        else:
            return np.full(1, values[t])
    return np.full(1, np.nan)


def _extrema(x: Floats, settings: Floats) -> Series:
    low, high, order = x[0], x[1], int(settings[0])
    latest = _last_peak(low, order, -1.0, np.int64(0)), _last_peak(high, order, 1.0, np.int64(0))
    return _last_peak(low, order, -1.0, order), _last_peak(high, order, 1.0, order), latest[0], latest[1]


SCHAFF = WindowLoop(_schaff, 1)
CHANDE_KROLL = WindowLoop(_chande_kroll, 2)
STIFFNESS = WindowLoop(_stiffness, 1)
FLEX = WindowLoop(_flex, 1)
BAND_PASS = WindowLoop(_band_pass, 4)
VOLATMETER = WindowLoop(_volatmeter, 1)
CONFIRMATION = WindowLoop(_confirmation, 2)
EXTREMA = WindowLoop(_extrema, 4, causal=False)
