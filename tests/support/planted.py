"""Hourly markets with a known edge. The rule that is planted earns ``sharpe`` a year after ``COSTS``."""

import numpy as np

from fastcore.times import date_ms

EXCHANGE, SYMBOL, LEADER = "Planted", "AAA-USD", "LEAD-USD"
COSTS = {"fee": 0.0002, "costs": {"slippage_bps": 1}}
_COST, _SIGMA, _HOURS = 0.0003, 0.006, 8760

# Each gives the position for hour t, from the log prices before it and the leader's. `setting` is from 0 to 1.
EDGES = {
    "none": lambda t, own, leader, setting: 0,
    "reversal": lambda t, own, leader, setting: -_beyond(own[t] - own[t - 1], 1.5 + setting),
    "hour": lambda t, own, leader, setting: int(t % 24 == int(2 + 24 * setting) % 24),
    "trend": lambda t, own, leader, setting: _beyond(own[t] - own[max(t - int(20 + 80 * setting), 0)], 0),
    "lead": lambda t, own, leader, setting: _beyond(leader[t] - leader[t - 1], 1 + setting),
}


def _beyond(move, sigmas):
    return int(move > sigmas * _SIGMA) - int(move < -sigmas * _SIGMA)


def planted(edge, seed, days, sharpe=3.0, setting=0.5, start="2020-01-01"):
    """Return the rows of SYMBOL and of LEADER."""
    generator = np.random.default_rng([seed, list(EDGES).index(edge)])
    shocks = generator.standard_normal((2, 24 * days)) * _SIGMA
    leader = np.append(0, np.cumsum(shocks[1])).tolist()

    def walk(drift):
        own, held = [0.0], []
        for t, shock in enumerate(shocks[0].tolist()):
            held.append(EDGES[edge](t, own, leader, setting) if t else 0)
            own.append(own[-1] + shock + drift * held[-1] - _SIGMA**2 / 2)
        return own, np.array(held)

    _, held = walk(0)
    active = max(np.abs(held).mean(), 1e-9)
    own, _ = walk(sharpe * _SIGMA / np.sqrt(active * _HOURS) + _COST * np.abs(np.diff(held)).mean() / active)
    return [_rows(np.array(logs), start, generator) for logs in (own, leader)]


def _rows(logs, start, generator):
    opens, closes, count = logs[:-1], logs[1:], len(logs) - 1
    # The extremes of a Brownian bridge between the open and the close.
    reach = np.sqrt((closes - opens) ** 2 + 2 * _SIGMA**2 * generator.exponential(size=(2, count)))
    prices = 100 * np.exp([opens, closes, (opens + closes + reach[0]) / 2, (opens + closes - reach[1]) / 2])
    times = date_ms(start) + 3_600_000.0 * np.arange(count)
    return np.column_stack([times, *prices, generator.lognormal(12, 0.5, count)])


def store_planted(app, edge, seed, days, sharpe=3.0, setting=0.5):
    for symbol, rows in zip((SYMBOL, LEADER), planted(edge, seed, days, sharpe, setting), strict=True):
        app.store.add(EXCHANGE, symbol, "1h", rows)
