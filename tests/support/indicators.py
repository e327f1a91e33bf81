"""Jesse's own answers, asked for one bar at a time, and candles that make rounding matter."""

import inspect
import warnings
from unittest import mock

import jesse.helpers
import jesse.indicators
import numpy as np

from fastcore.indicators import SIGNATURES
from jesse_bridge.strategies.catalogue import indicators

HOUR_MS = 3_600_000


def ticked_bars(count, seed=0):
    """Hourly bars on a coarse tick grid, so that means tie, with gaps and two flat zero-volume runs."""
    random = np.random.default_rng(seed)
    close = np.round(100 + np.cumsum(random.normal(0, 0.25, count)), 1)
    open_ = np.round(np.r_[close[0], close[:-1]] + random.choice([0, 0, 0, 0.3, -0.3], count), 1)
    wicks = np.round(random.exponential(0.1, (2, count)), 1)
    times = 1_704_067_200_000 + HOUR_MS * np.arange(count)
    high, low = np.maximum(open_, close) + wicks[0], np.minimum(open_, close) - wicks[1]
    bars = np.column_stack((times, open_, close, high, low, random.lognormal(3, 1, count)))
    for start, stop in ((int(0.4 * count), int(0.43 * count)), (int(0.6 * count), int(0.87 * count))):
        bars[start:stop, 1:5], bars[start:stop, 5] = bars[start - 1, 2], 0
    return bars


def jesse_columns(name, arguments, histories, window, back=None):
    """One row for each output and one column for each history; NaN where Jesse raises for want of bars."""
    indicator = getattr(jesse.indicators, name)
    if "sequential" in inspect.signature(indicator).parameters:
        arguments = {**arguments, "sequential": back is not None}
    answers = []
    with mock.patch.object(jesse.helpers, "get_config", lambda *_: window), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for candles in histories:
            try:
                if len(candles) < {"sar": 2, "chande": arguments.get("period", 22)}.get(name, 1):
                    raise IndexError  # Jesse's Rust would abort the process
                answer = indicator(candles.copy(), **arguments)
                values = answer if isinstance(answer, tuple) else (answer,)
                outputs, words = SIGNATURES[name].outputs, SIGNATURES[name].text_outputs
                values = [v for v, key in zip(values, outputs, strict=True) if key not in words]
                answers.append([value if back is None else value[-1 - back] for value in values])
            except (ArithmeticError, IndexError, TypeError, ValueError):
                answers.append(None)
    width = len(next((answer for answer in answers if answer), [None]))
    return np.array([answer or [None] * width for answer in answers], dtype=float).T


def assert_close(actual, expected, label=""):
    expected = np.broadcast_to(expected, actual.shape)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11 * scale, err_msg=str(label))


def periods_of(name):
    """The parameters of an indicator that count bars."""
    return [each.name for each in indicators()[name].parameters if each.counts_bars]


def growing(bars, drop=0):
    return [bars[: max(count - drop, 0)] for count in range(1, len(bars) + 1)]


def growing_higher(bars, ratio, drop=0):
    """The higher-timeframe candles after each bar, the last one forming."""

    def merge(rows):
        return [*rows[0, :2], rows[-1, 2], rows[:, 3].max(), rows[:, 4].min(), sum(rows[:, 5])]

    closed = [merge(bars[start : start + ratio]) for start in range(0, len(bars), ratio)]
    seen = (np.array([*closed[: i // ratio], merge(bars[i - i % ratio : i + 1])]) for i in range(len(bars)))
    return [candles[: max(len(candles) - drop, 0)] for candles in seen]
