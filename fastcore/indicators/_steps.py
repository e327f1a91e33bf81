"""One bar of each recursive indicator. Sums keep Jesse's order, so do not tidy the algebra: it decides ties."""

import math

from fastcore.indicators import _shortcuts
from fastcore.indicators._recursion import Five, Recursion, Settings


def _exponential(t: int, settings: Settings, s: Five, f: Five) -> Five:
    alpha, skipped, _ = settings
    return (f[0] if t <= skipped else alpha * f[0] + (1 - alpha) * s[0], s[1], s[2], s[3], s[4])


def _cascade(t: int, settings: Settings, s: Five, f: Five) -> Five:
    if t == 0:
        return (f[0], f[0], f[0], s[3], s[4])
    alpha = settings[0]
    single = alpha * f[0] + (1 - alpha) * s[0]
    double = alpha * single + (1 - alpha) * s[1]
    return (single, double, alpha * double + (1 - alpha) * s[2], s[3], s[4])


def _macd(t: int, settings: Settings, s: Five, f: Five) -> Five:
    if t == 0:
        return (f[0], f[0], 0.0, s[3], s[4])
    fast = settings[0] * f[0] + (1 - settings[0]) * s[0]
    slow = settings[1] * f[0] + (1 - settings[1]) * s[1]
    line = fast - slow if fast == fast else 0.0
    return (fast, slow, settings[2] * line + (1 - settings[2]) * s[2], s[3], s[4])


def _running_sum(t: int, settings: Settings, s: Five, f: Five) -> Five:
    leaving = f[1] if t >= settings[0] else 0.0
    return (s[0] - leaving + f[0], s[1], s[2], s[3], s[4])


def _running_moments(t: int, settings: Settings, s: Five, f: Five) -> Five:
    leaving = f[1] if t >= settings[0] else 0.0
    return (s[0] - leaving + f[0], s[1] - leaving * leaving + f[0] * f[0], s[2], s[3], s[4])


def _sliding_moments(t: int, settings: Settings, s: Five, f: Five) -> Five:
    leaving = f[1] if t >= settings[0] else 0.0
    return (s[0] + (f[0] - leaving), s[1] + (f[0] * f[0] - leaving * leaving), s[2], s[3], s[4])


def _turnover_totals(t: int, settings: Settings, s: Five, f: Five) -> Five:
    """Turnover and volume so far, and the same up to a period ago."""
    if t < settings[0]:
        return (s[0] + f[0], s[1] + f[1], s[2], s[3], s[4])
    return (s[0] + f[0], s[1] + f[1], s[2] + f[2], s[3] + f[3], s[4])


def _session_totals(t: int, settings: Settings, s: Five, f: Five) -> Five:
    turnover, volume, continues = f[:3]
    return (s[0] * continues + turnover, s[1] * continues + volume, s[2], s[3], s[4])


def _on_balance(t: int, settings: Settings, s: Five, f: Five) -> Five:
    return (0.0, f[1], s[2], s[3], s[4]) if t == 0 else (s[0] + f[0], s[1], s[2], s[3], s[4])


def _adaptive(t: int, settings: Settings, s: Five, f: Five) -> Five:
    period, fast, slow = settings
    price, net_move, move, leaving_move, _ = f
    travel = s[1] + (move if t else 0.0) - (leaving_move if t > period else 0.0)
    speed = (net_move / travel if travel != 0 else 0.0) * (fast - slow) + slow
    return (price if t < period else s[0] + speed * speed * (price - s[0]), travel, s[2], s[3], s[4])


def _average_range(t: int, settings: Settings, s: Five, f: Five) -> Five:
    period, in_channel, _ = settings
    if t < period:
        value = s[0] + (f[0] if t else f[1])
        if t == period - 1:
            value /= period
    elif in_channel:  # Jesse's channels round differently from its ATR
        value = (s[0] * (period - 1) + f[0]) / period
    else:
        value = s[0] + (1 / period) * (f[0] - s[0])
    return (value, s[1], s[2], s[3], s[4])


def _gains_and_losses(t: int, settings: Settings, s: Five, f: Five) -> Five:
    period = settings[0]
    if t == 0:
        return s
    kept = 1.0 if t <= period else period - 1
    divisor = 1.0 if t < period else period
    return ((s[0] * kept + f[0]) / divisor, (s[1] * kept + f[1]) / divisor, s[2], s[3], s[4])


def _directional(t: int, settings: Settings, s: Five, f: Five) -> Five:
    period = settings[0]
    if t == 0:
        return s
    kept = 1.0 if t <= period else period - 1
    divisor = 1.0 if t <= period else period
    return ((s[0] * kept + f[0]) / divisor, (s[1] * kept + f[1]) / divisor, (s[2] * kept + f[2]) / divisor, s[3], s[4])


def _directional_index(t: int, settings: Settings, s: Five, f: Five) -> Five:
    period = settings[0]
    if t == 0:
        return s
    up, down, span, index, _ = s
    if t > period:
        up, down, span = up - up / period, down - down / period, span - span / period
    up, down, span = up + f[0], down + f[1], span + f[2]
    plus, minus = 100 * up / span, 100 * down / span
    spread = 100 * abs(plus - minus) / (plus + minus) if (span != 0) & (plus + minus != 0) else 0.0
    if t >= 2 * period:  # the spread of the bar that ends the seed is never used
        index = (index * (period - 1) + spread if t > 2 * period else index) / period
    elif t >= period:
        index += spread
    return (up, down, span, index, s[4])


def _supertrend(t: int, settings: Settings, s: Five, f: Five) -> Five:
    period, factor, _ = settings
    atr, last_upper, last_lower, last_trend, _ = s
    true_range, own_range, middle, close, last_close = f
    atr = atr * (period - 1 if t >= period else 1.0) + (true_range if t else own_range)
    if t < period - 1:
        return (atr, 0.0, 0.0, 0.0, 0.0)
    atr /= period
    upper, lower = middle + factor * atr, middle - factor * atr
    if t < period:
        return (atr, upper, lower, upper if close <= upper else lower, 0.0)
    upper = last_upper if (last_close <= last_upper) & (last_upper < upper) else upper
    lower = last_lower if (last_close >= last_lower) & (last_lower > lower) else lower
    was_falling = last_trend == last_upper
    falling = close <= upper if was_falling else close < lower
    return (atr, upper, lower, upper if falling else lower, 1.0 if falling != was_falling else 0.0)


def _parabolic(t: int, settings: Settings, s: Five, f: Five) -> Five:
    """The state mirrors prices in a fall, so that one set of comparisons serves both directions."""
    acceleration, maximum, _ = settings
    stop, extreme, speed, side, _ = s
    high, low, recent_high, recent_low, _ = f
    if t == 0:
        return (low, high, acceleration, 1.0, s[4])
    if t == 1:
        recent_low, recent_high = stop, extreme
        if high <= extreme:
            stop, extreme, side = -extreme, -stop, -1.0
    best, worst, limit = (high, low, recent_low) if side > 0 else (-low, -high, -recent_high)
    stop = min(stop + speed * (extreme - stop), limit)
    if worst < stop:
        return (-extreme, -worst, acceleration, -side, s[4])
    if best > extreme:
        return (stop, best, min(speed + acceleration, maximum), side, s[4])
    return (stop, extreme, speed, side, s[4])


def _true_strength(t: int, settings: Settings, s: Five, f: Five) -> Five:
    slow, fast, _ = settings
    if t == 0:
        return s
    move, size = slow * f[0] + (1 - slow) * s[0], slow * abs(f[0]) + (1 - slow) * s[1]
    return (move, size, fast * move + (1 - fast) * s[2], fast * size + (1 - fast) * s[3], s[4])


def _volume_force(t: int, settings: Settings, s: Five, f: Five) -> Five:
    fast, slow, _ = settings
    trend, span, last_span, volume, _ = f
    if t == 0:
        return s
    spans = (s[2] if trend == s[3] else last_span) + span
    force = 100 * volume * trend * abs(2 * span / spans - 1) if spans != 0 else 0.0
    return (fast * force + (1 - fast) * s[0], slow * force + (1 - slow) * s[1], spans, trend, s[4])


def _sided_volatility(t: int, settings: Settings, s: Five, f: Five) -> Five:
    period, alpha, _ = settings
    if t < period - 1:
        return s
    return (alpha * f[0] + (1 - alpha) * s[0], alpha * f[1] + (1 - alpha) * s[1], s[2], s[3], s[4])


def _signed_exponential(t: int, settings: Settings, s: Five, f: Five) -> Five:
    """An EMA of changes, which begin at the second bar. It crosses zero, where the closed form loses its digits."""
    return (f[0] if t <= 1 else settings[0] * f[0] + (1 - settings[0]) * s[0], s[1], s[2], s[3], s[4])


def _travels(t: int, settings: Settings, s: Five, f: Five) -> Five:
    travel = s[0] + (f[0] if t else 0.0) - (f[1] if t > settings[0] else 0.0)
    return (travel, s[1] + (travel if t >= settings[0] else 0.0), s[2], s[3], s[4])


def _late_sum(t: int, settings: Settings, s: Five, f: Five) -> Five:
    return (s[0] + (f[0] if t >= settings[0] else 0.0), s[1], s[2], s[3], s[4])


def _decycled(t: int, settings: Settings, s: Five, f: Five) -> Five:
    """Two 2-pole high-pass filters, each with its value before. The second is fed what the first leaves."""
    if t < 2:
        return (f[0], s[0], 0.0, 0.0, s[4])
    a, b, _ = settings
    gain = (1 - a / 2) * (1 - a / 2)
    first = gain * f[0] - 2 * gain * f[1] + gain * f[2] + 2 * (1 - a) * s[0] - (1 - a) * (1 - a) * s[1]
    gain = (1 - b / 2) * (1 - b / 2)
    fresh = gain * (f[0] - first) - 2 * gain * (f[1] - s[0]) + gain * (f[2] - s[1])
    return (first, s[0], fresh + 2 * (1 - b) * s[2] - (1 - b) * (1 - b) * s[3], s[2], s[4])


def _variable_length(t: int, settings: Settings, s: Five, f: Five) -> Five:
    shortest, longest, _ = settings
    price, leaving, deviation, _, _ = f
    if t == 0:
        return (price, longest, price, s[3], s[4])
    total = s[2] - (leaving if t >= longest else 0.0) + price
    mean = total / longest
    calm = (mean - 0.25 * deviation <= price) & (price <= mean + 0.25 * deviation)
    wild = (price < mean - 1.75 * deviation) | (price > mean + 1.75 * deviation)
    length = max(min(s[1] + (1.0 * calm - 1.0 * wild if t >= longest - 1 else 0.0), longest), shortest)
    alpha = 2 / (length + 1)
    return (price * alpha + (1 - alpha) * s[0], length, total, s[3], s[4])


def _fractal(t: int, settings: Settings, s: Five, f: Five) -> Five:
    """A flat stretch has no dimension, and keeps the speed before it."""
    span = settings[0]
    if t < span:
        return ((s[0] + f[0]) / (span if t == span - 1 else 1.0), settings[1], s[2], s[3], s[4])
    alpha = f[1] if f[1] == f[1] else s[1]
    return (alpha * f[0] + (1 - alpha) * s[0], alpha, s[2], s[3], s[4])


def _latest_known(t: int, settings: Settings, s: Five, f: Five) -> Five:
    if t < settings[0]:
        return (math.nan, math.nan, s[2], s[3], s[4])
    return (f[0] if f[0] == f[0] else s[0], f[1] if f[1] == f[1] else s[1], s[2], s[3], s[4])


EXPONENTIAL = Recursion(_exponential, 1, _shortcuts.exponential)
CASCADE = Recursion(_cascade, 3, _shortcuts.cascade)
MACD = Recursion(_macd, 3, _shortcuts.macd)
AVERAGE_RANGE = Recursion(_average_range, 1, _shortcuts.average_range)
GAINS_AND_LOSSES = Recursion(_gains_and_losses, 2, _shortcuts.smoothed_moves)
DIRECTIONAL = Recursion(_directional, 3, _shortcuts.smoothed_moves)
# Means of prices on a tick grid tie often, and Jesse's rounding then depends on the whole window, so sums are replayed.
RUNNING_SUM = Recursion(_running_sum, 1)
RUNNING_MOMENTS = Recursion(_running_moments, 2)
SLIDING_MOMENTS = Recursion(_sliding_moments, 2)
TURNOVER_TOTALS = Recursion(_turnover_totals, 4)
SESSION_TOTALS = Recursion(_session_totals, 2)
ON_BALANCE = Recursion(_on_balance, 2)
ADAPTIVE = Recursion(_adaptive, 2)
DIRECTIONAL_INDEX = Recursion(_directional_index, 4)
SUPERTREND = Recursion(_supertrend, 5)
PARABOLIC = Recursion(_parabolic, 4)
TRUE_STRENGTH = Recursion(_true_strength, 4)
VOLUME_FORCE = Recursion(_volume_force, 4)
SIDED_VOLATILITY = Recursion(_sided_volatility, 2)
SIGNED_EXPONENTIAL = Recursion(_signed_exponential, 1)
TRAVELS = Recursion(_travels, 2)
LATE_SUM = Recursion(_late_sum, 1)
DECYCLED = Recursion(_decycled, 4)
VARIABLE_LENGTH = Recursion(_variable_length, 3)
FRACTAL = Recursion(_fractal, 2)
LATEST_KNOWN = Recursion(_latest_known, 2)
