"""The engine benchmark's two sweeps in raptorbt, written as fast as its interface allows."""

from functools import cache

import numpy as np
import raptorbt


def crossings(bars, warm, trials):
    """Yield the entries and exits of an EMA cross. Each average is computed once."""
    close = np.ascontiguousarray(bars[:, 2])
    ema = cache(lambda period: raptorbt.ema(close, period))
    for fast, slow in zip(trials["fast"].tolist(), trials["slow"].tolist(), strict=True):
        above = ema(fast) > ema(slow)
        crossed = np.append(False, above[1:] != above[:-1])
        crossed[:warm] = False
        yield crossed & above, crossed & ~above


def band_touches(bars, warm, trials):
    close = np.ascontiguousarray(bars[:, 2])
    for period, width in zip(trials["n"].tolist(), trials["k"].tolist(), strict=True):
        upper, _, lower = raptorbt.bollinger_bands(close, period, width)
        entries = close < lower
        entries[:warm] = False
        yield entries, close > upper


def sweep(bars, signals, atr_exits):
    """Return each trial's number of trades and Sharpe ratio."""
    config = raptorbt.BacktestConfig(initial_capital=10_000, fees=0.001)
    if atr_exits:
        config.set_atr_stop(2, 14)
        config.set_atr_target(3, 14)
    prices = [np.ascontiguousarray(bars[:, column]) for column in (1, 3, 4, 2, 5)]
    times = bars[:, 0].astype(np.int64) * 10**6
    metrics = (raptorbt.run_single_backtest(times, *prices, *pair, config=config).metrics for pair in signals)
    return np.array([(one.total_trades, one.sharpe_ratio) for one in metrics], float)
