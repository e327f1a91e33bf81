"""What a strategy's own days show: how well it did, beyond holding the market, and whether that has lasted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr

from fastcore.checks import Floats, Ints, finite_vector
from fastcore.market import CLOSE, OPEN, TIME, Market
from fastcore.metrics import daily_returns
from fastcore.statistics import block_length, moments
from fastcore.statistics._bootstrap import mean_errors
from fastcore.times import DAY_MS, MINUTE_MS

FEWEST_DAYS = 30
_DAYS_A_MARKET = 20  # with fewer, a beta for each market would fit noise
# Each last share of the days that is tested for decay, and how much likelier than a steady edge a dead one must be.
_DECAY_ODDS = {0.5: 30.0, 0.3: 12.0, 0.2: 30.0}


@dataclass(frozen=True)
class Performance:
    """One period of one strategy. Returns that do not vary have NaN for a Sharpe ratio and its error.

    >>> round(Performance(days=365, trades=80, total_return=31.0, sharpe=2.0, sharpe_error=1.0).p_value, 3)
    0.023
    """

    days: int
    trades: int
    total_return: float  # percent
    sharpe: float  # annual
    sharpe_error: float  # its standard error

    @property
    def p_value(self) -> float:
        """The chance of so high a Sharpe ratio from one try with no edge."""
        return float(stdtr(self.days - 1, -self.sharpe / self.sharpe_error))

    def days_for(self, score: float) -> float:
        """Return the days in which this Sharpe ratio would be ``score`` standard errors, or infinity if never."""
        return self.days * (score * self.sharpe_error / self.sharpe) ** 2 if self.sharpe > 0 else math.inf


@dataclass(frozen=True)
class Decay:
    """The split at which an edge looks most like one that has died."""

    recent_days: int
    earlier_sharpe: float
    recent_sharpe: float
    log_odds: float  # of "no edge in the recent days" against "one edge throughout"
    log_odds_allowed: float

    @property
    def died(self) -> bool:
        return self.log_odds > self.log_odds_allowed


def performance(returns: ArrayLike, trades: int, annualization: int = 365) -> Performance:
    """Measure daily returns. Skew, fat tails and serial correlation may widen the error, but never narrow it.

    Args:
        returns: Each day's change of equity, as a fraction.
        trades: How many trades closed in those days.
        annualization: Trading days in a year.

    >>> round(performance([0.01, -0.005, 0.002, 0.003], trades=2).total_return, 2)
    1.0
    """
    values = finite_vector("returns", returns)
    total_return, shape = 100 * float(np.prod(1 + values) - 1), moments(values)
    if len(values) < 3 or math.isnan(shape.sharpe):
        return Performance(len(values), trades, total_return, math.nan, math.nan)
    from_shape = 1 - shape.skew * shape.sharpe + (shape.kurtosis - 1) / 4 * shape.sharpe**2
    variance = max(1.0, from_shape) * _memory(values - values.mean()) / len(values)
    return Performance(
        len(values), trades, total_return, shape.sharpe * math.sqrt(annualization), math.sqrt(variance * annualization)
    )


def _memory(centred: Floats) -> float:
    """How many times serial correlation widens the variance of a mean, by the stationary bootstrap; at least once."""
    [error] = mean_errors(centred[:, None], block_length(centred).stationary)
    return max(1.0, float(error**2 * len(centred) / max(np.var(centred), 1e-300)))


def days_of(times: Floats) -> Ints:
    """Return the day, counted from 1970, on which each step between a run's equity samples begins.

    >>> days_of(np.array([0, 86_460_000, 172_800_000])).tolist()
    [0, 1]
    """
    # A run on daily candles begins in the last minute of a day, and first trades on the next.
    return ((times[:-1] + MINUTE_MS) // DAY_MS).astype(np.int64)


def holding_returns(markets: Sequence[Market], times: Floats) -> Floats:
    """Return what holding each market earned between a run's equity samples, a column for each.

    >>> rows = np.array([[0.0, 100, 110, 110, 100, 1], [60_000, 110, 99, 110, 99, 1]])
    >>> holding_returns([Market("A-USD", rows)], np.array([0, 60_000, 120_000])).round(2).tolist()
    [[0.1], [-0.1]]
    """
    columns = []
    for rows in (market.candles for market in markets):
        closed = np.searchsorted(rows[:, TIME], times)
        prices = np.where(closed > 0, rows[closed - 1, CLOSE], rows[0, OPEN])
        columns.append(np.diff(prices) / prices[:-1])
    return np.column_stack(columns)


def beyond_market(returns: Floats, markets: Floats) -> Floats:
    """Take out of daily returns the part that a steady holding of the markets would have earned.

    Args:
        returns: A value for each day, or a column of them for each trial.
        markets: The daily returns of holding each traded symbol, a column for each.

    >>> market = np.array([[0.02], [-0.01], [0.03], [0.0]])
    >>> beyond_market(0.5 * market[:, 0] + 0.001, market).round(6).tolist()
    [0.001, 0.001, 0.001, 0.001]
    """
    if markets.shape[1] * _DAYS_A_MARKET > len(markets):
        markets = markets.mean(axis=1, keepdims=True)
    return returns - markets @ (np.linalg.pinv(markets - markets.mean(axis=0)) @ returns)


@dataclass(frozen=True, eq=False)
class DailyRecord:
    """A strategy's days, oldest first.

    Attributes:
        days: Each day's number since 1970.
        returns: The change of equity on each, as a fraction.
        trades: How many trades closed on each.
        markets: The returns of holding each traded symbol, a column for each.
        annualization: Trading days in a year.

    >>> returns = np.random.default_rng(0).normal(0, 0.01, 1000) + 0.005 * (np.arange(1000) < 700)
    >>> decay = DailyRecord(np.arange(1000), returns, np.ones(1000, int), np.zeros((1000, 1))).decay()
    >>> decay.died, decay.recent_days
    (True, 300)
    """

    days: Ints
    returns: Floats
    trades: Ints
    markets: Floats
    annualization: int = 365

    @classmethod
    def of(
        cls, equity: Floats, times: Floats, closed_at: Floats, markets: Sequence[Market], annualization: int = 365
    ) -> "DailyRecord":
        """Read a run's daily ``equity``, sampled at ``times``, when its trades closed, and its traded ``markets``."""
        closed_on = np.minimum(np.searchsorted(times[1:], closed_at), len(times) - 2)
        trades = np.bincount(closed_on, minlength=len(times) - 1)
        return cls(days_of(times), daily_returns(equity), trades, holding_returns(markets, times), annualization)

    def __len__(self) -> int:
        return len(self.days)

    @property
    def total_return(self) -> float:
        """Percent."""
        return 100 * float(np.prod(1 + self.returns) - 1)

    def take(self, which: NDArray[np.bool_] | slice) -> "DailyRecord":
        """Return the days that a mask or a slice picks."""
        columns = (column[which] for column in (self.days, self.returns, self.trades, self.markets))
        return DailyRecord(*columns, self.annualization)  # type: ignore[arg-type, call-arg]

    def then(self, later: "DailyRecord") -> "DailyRecord":
        """Trade on with the same money. Where the two overlap, the later takes over."""
        parts = [self.take(self.days < later.days[0]), later]
        if self.markets.shape[1] != later.markets.shape[1]:  # a symbol listed or ended in between
            parts = [replace(part, markets=part.markets.mean(axis=1, keepdims=True)) for part in parts]
        names = "days", "returns", "trades", "markets"
        return replace(self, **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def performance(self) -> Performance:
        return performance(self.returns, int(self.trades.sum()), self.annualization)

    def beyond_market(self) -> Performance:
        """Measure what is left once the markets' own drift is taken out."""
        rest = beyond_market(self.returns, self.markets) if len(self) else self.returns
        return performance(rest, int(self.trades.sum()), self.annualization)

    def decay(self) -> Decay | None:
        """Weigh "the edge has died" against "it is steady" at fixed shares of the days. None if it has no Sharpe ratio.

        An edge that shrank and is still plainly there is far from both, and does not count as dead.
        """
        if len(self) < FEWEST_DAYS or math.isnan(moments(self.returns).sharpe):
            return None
        year, splits = math.sqrt(self.annualization), []
        for share, odds in _DECAY_ODDS.items():
            count = round(share * len(self))
            parts = self.returns[:-count], self.returns[-count:]
            earlier, recent = (float(np.nan_to_num(moments(part).sharpe)) for part in parts)
            fall = max(earlier - recent, 0) ** 2 * count * (1 - count / len(self))
            alive = max(recent, 0) ** 2 * count
            # Each part about its own mean: a change of level would pass for serial correlation, and so hide itself.
            memory = _memory(np.concatenate([part - part.mean() for part in parts]))
            splits.append(Decay(count, earlier * year, recent * year, (fall - alive) / memory / 2, math.log(odds)))
        return max(splits, key=lambda split: split.log_odds - split.log_odds_allowed)
