"""Log prices whose true relation is known, and statsmodels' answer for them."""

import numpy as np
import polars as pl
from scipy.signal import lfilter
from statsmodels.api import OLS, add_constant
from statsmodels.tsa.adfvalues import mackinnonp
from statsmodels.tsa.stattools import adfuller


def walks(count, bars, seed):
    return 4 + np.random.default_rng(seed).normal(0, 0.01, (count, bars)).cumsum(axis=1)


def planted(bars, seed, log_beta=1.4, half_life=12, noise=0.004):
    """Return log y and log x, where y is 0.3 + log_beta * x plus a spread with the given half-life."""
    x = walks(1, bars, seed)[0]
    shocks = np.random.default_rng([seed, 1]).normal(0, noise, bars)
    return 0.3 + log_beta * x + lfilter([1], [1, -(0.5 ** (1 / half_life))], shocks), x


def statsmodels_answer(y, x):
    """The steps of ``coint``, which hides the lag that it chose: lag, statistic, p-value."""
    statistic, _, lag, *_ = adfuller(OLS(y, add_constant(x)).fit().resid, regression="n")
    return lag, statistic, mackinnonp(statistic, "c", N=2)


def real_log_prices(real_data):
    return np.log([pl.read_parquet(path)["close"].to_numpy() for path in sorted(real_data.glob("hourly/*.parquet"))])


def as_candles(log_prices, start_ms, bar_minutes):
    """Rows in Jesse's order that close at the given prices."""
    close = np.exp(log_prices)
    opens = np.r_[close[0], close[:-1]]
    times = start_ms + 60_000.0 * bar_minutes * np.arange(len(close))
    return np.column_stack([times, opens, close, np.maximum(opens, close), np.minimum(opens, close), 1 + 0 * close])


def round_trips(trades, leader_symbol):
    """Match each of the leader's trades with its hedge, and insist that the two were open on the same bars."""
    leaders = [trade for trade in trades if trade["symbol"] == leader_symbol]
    followers = [trade for trade in trades if trade["symbol"] != leader_symbol]
    trips = list(zip(leaders, followers, strict=True))
    for leader, follower in trips:
        assert (leader["opened_at"], leader["closed_at"]) == (follower["opened_at"], follower["closed_at"])
        assert {leader["type"], follower["type"]} == {"long", "short"}
    return trips


def expected_trips(y, x, first_bar, lookback=100, entry=2.0, leave=0.5, stop=2.0, stale=()):
    """The documented trading rule, bar by bar: (entry bar, exit bar, side of y, hedge, std, why it closed)."""
    trips, armed, bar = [], True, max(first_bar, lookback)
    while bar < len(y):
        fit = np.polyfit(x[bar - lookback : bar], y[bar - lookback : bar], 1)
        spread = y - np.polyval(fit, x)
        std = spread[bar - lookback : bar].std(ddof=2)
        z = spread / std
        if bar in stale:
            pass
        elif abs(z[bar]) < entry:
            armed = True
        elif armed and fit[0] >= 0.05:
            opened, stretch, why = bar, z * np.sign(z[bar]), "open"
            for bar in range(opened + 1, len(y)):
                ends = {
                    "reverted": stretch[bar] <= leave,
                    "stop": stretch[bar] >= stretch[opened] + stop,
                    "expired": bar - opened >= lookback,
                }
                if why := next((name for name, met in ends.items() if met), None):
                    break
            trips.append((opened, bar, "short" if z[opened] > 0 else "long", fit[0], std, why))
            armed = False
        bar += 1
    return trips
