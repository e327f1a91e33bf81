"""Indicators that are put together from averages, extremes and sums of the last few bars."""

import numpy as np

from fastcore.checks import Floats
from fastcore.indicators import _rolling
from fastcore.indicators._averages import fitted_line, ma, sma
from fastcore.indicators._bars import Bars, shifted
from fastcore.indicators._ranges import Columns, bounds, ranges
from fastcore.indicators._recursion import Five, Recursion, Settings
from fastcore.indicators._views import ClosedView, View

_JAW = 13  # the period of the alligator's slowest line


def kdj(
    view: View, fastk_period: int, slowk_period: int, slowk_matype: int, slowd_period: int, slowd_matype: int
) -> Columns:
    def formula(bars: Bars) -> Floats:
        highest, lowest = bounds(ClosedView(bars, 0), fastk_period)
        start = slice(fastk_period - 1)  # Jesse takes the bars that there are
        highest[start] = np.maximum.accumulate(bars.source("high")[start])
        lowest[start] = np.minimum.accumulate(bars.source("low")[start])
        k = _rolling.mean_of_known(100 * (bars.source("close") - lowest) / (highest - lowest), slowk_period)
        d = _rolling.mean_of_known(k, slowd_period)
        return np.stack((k, d, 3 * k - 2 * d))

    return tuple(view.recent(formula, fastk_period + slowk_period + slowd_period - 2, slowk_period))


def _late_smoothing(t: int, settings: Settings, s: Five, f: Five) -> Five:
    """Wilder's smoothing from the mean of the first bars, which Jesse holds until the longest line has its own."""
    period, total = settings[0], (s[1] if t else 0.0) + f[0]
    level = total / period if t < period else s[0] if t < _JAW else (s[0] * (period - 1) + f[0]) / period
    return level, total, 0.0, 0.0, 0.0


_LATE_SMOOTHING = Recursion(_late_smoothing, 2)


def alligator(view: View, source_type: str) -> Columns:
    def line(period: int, lag: int) -> Floats:
        def smoothed(v: View) -> Floats:
            return v.run(_LATE_SMOOTHING, lambda w: (w.source(source_type),), (float(period), 0.0, 0.0))[0]

        values, counts = view.earlier(smoothed, lag, view.window and max(view.window - lag, 1)), view.counts()
        is_seed = (counts == period + lag) & (counts + view.later >= _JAW)
        return np.where(is_seed | (counts > _JAW + lag), values, np.nan)

    return line(_JAW, 8), line(8, 5), line(5, 3)


def ao(view: View) -> Columns:
    def spread(v: View) -> Floats:
        return sma(v, 5, "hl2") - sma(v, 34, "hl2")

    return spread(view), spread(view) - view.earlier(spread, 1, view.window and max(view.window - 1, 1))


def apo(view: View, fast_period: int, slow_period: int, matype: int, source_type: str) -> Floats:
    return ma(view, fast_period, matype, source_type) - ma(view, slow_period, matype, source_type)


def ppo(view: View, fast_period: int, slow_period: int, matype: int, source_type: str) -> Floats:
    slow = ma(view, slow_period, matype, source_type)
    return 100 * (ma(view, fast_period, matype, source_type) - slow) / slow


def cmo(view: View, period: int, source_type: str) -> Floats:
    def formula(bars: Bars) -> Floats:
        change = bars.source(source_type) - shifted(bars.source(source_type), 1)
        gain, loss = (_rolling.total(np.maximum(move, 0), period) for move in (change, -change))
        return np.where(gain + loss == 0, 0.0, 100 * (gain - loss) / (gain + loss))

    return view.recent(formula, period + 1, period + 1)


def chop(view: View, period: int, scalar: float, drift: int) -> Floats:
    def formula(bars: Bars) -> Floats:
        whole = ClosedView(bars, 0)
        (highest, lowest), (true_range, span) = bounds(whole, period), ranges(whole)[:2]
        travel = _rolling.total(np.concatenate((span[:1], true_range[1:])), period)
        return scalar * (np.log10(travel) - np.log10(highest - lowest)) / np.log10(period)

    return view.recent(formula, period + 1, period)


def linearreg_slope(view: View, period: int, source_type: str) -> Floats:
    return fitted_line(view, period, source_type)[0]


def linearreg_angle(view: View, period: int, source_type: str) -> Floats:
    return np.degrees(np.arctan(linearreg_slope(view, period, source_type)))


def linearreg_intercept(view: View, period: int, source_type: str) -> Floats:
    return fitted_line(view, period, source_type)[1]
