"""Seeded, made-up markets for demos, tests and studies. They say nothing about any real market."""

import numpy as np
from scipy.signal import lfilter

from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.times import MINUTE_MS, date_ms

__all__ = ["synthetic_minutes", "synthetic_pair"]

_MINUTES_A_DAY = 1440


def synthetic_minutes(
    start_date: str, days: int, *, seed: int = 0, price: float = 100.0, volatility: float = 0.6, trend: float = 0.0
) -> Floats:
    """Return gapless minutes in Jesse's column order: a random walk.

    Args:
        start_date, days: The first day, as YYYY-MM-DD, and how many.
        seed: The same one gives the same market.
        price, volatility: Where it begins, and its annual deviation as a fraction.
        trend: Plants an edge: a drift that wanders with a half-life of two days, and whose typical size over a day is
            this share of a day's volatility. At 0 there is nothing to predict.

    >>> synthetic_minutes("2024-01-01", days=2).shape
    (2880, 6)
    """
    generator = np.random.default_rng(seed)
    count, step = _size(days, volatility)
    moves = generator.standard_normal(count) * step
    if trend:
        moves += _reverting(generator, count, 2 * _MINUTES_A_DAY) * trend * step / np.sqrt(_MINUTES_A_DAY)
    return _candles(start_date, np.log(price) + np.cumsum(moves), step, generator)


def synthetic_pair(
    start_date: str, days: int, *, seed: int = 0, log_beta: float = 1.2, half_life_minutes: float = 720
) -> tuple[Floats, Floats]:
    """Return two cointegrated markets.

    Args:
        start_date, days, seed: As for ``synthetic_minutes``.
        log_beta: The first's log price is this times the second's, plus a spread.
        half_life_minutes: Of that spread.

    >>> [len(rows) for rows in synthetic_pair("2024-01-01", days=1)]
    [1440, 1440]
    """
    generator = np.random.default_rng(seed)
    count, step = _size(days, 0.6)
    walk = np.cumsum(generator.standard_normal(count) * step)
    spread = 0.012 * _reverting(generator, count, half_life_minutes)
    first = _candles(start_date, np.log(200.0) + log_beta * walk + spread, step, generator)
    return first, _candles(start_date, np.log(50.0) + walk, step, generator)


def _size(days: int, volatility: float) -> tuple[int, float]:
    if days < 1:
        raise InvalidInput(f"days must be 1 or more, not {days}.")
    return days * _MINUTES_A_DAY, volatility / np.sqrt(365 * _MINUTES_A_DAY)


def _reverting(generator: np.random.Generator, count: int, half_life: float) -> Floats:
    """A first-order autoregression with unit variance."""
    memory = 0.5 ** (1 / half_life)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], generator.standard_normal(count))


def _candles(start_date: str, log_closes: Floats, step: float, generator: np.random.Generator) -> Floats:
    count = len(log_closes)
    closes = np.exp(log_closes)
    opens = np.concatenate([closes[:1], closes[:-1]])
    wicks = np.exp(np.abs(generator.standard_normal((2, count))) * step / 2)
    highs, lows = np.maximum(opens, closes) * wicks[0], np.minimum(opens, closes) / wicks[1]
    times = date_ms(start_date) + MINUTE_MS * np.arange(count, dtype=np.float64)
    return np.column_stack([times, opens, closes, highs, lows, generator.lognormal(3, 0.8, count)])
