"""What a verdict rests on, as plain numbers."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, stdtr

from fastcore.checks import finite_vector
from fastcore.statistics import bootstrap_means, moments
from fastcore.statistics._panels import finite_panel, unit_columns

_DRAWS = 2_000
_TAIL = 0.05


@dataclass(frozen=True)
class Performance:
    """One period of one strategy. Returns that do not vary have NaN for a Sharpe ratio and its error."""

    days: int
    trades: int
    total_return: float  # percent, after fees
    sharpe: float  # annual
    sharpe_error: float  # its standard error

    @property
    def p_value(self) -> float:
        """The chance of so high a Sharpe ratio from one try with no edge."""
        return float(stdtr(self.days - 1, -self.sharpe / self.sharpe_error))


@dataclass(frozen=True)
class Attempts:
    raw: int = 1
    independent: float = 1.0  # what they are worth once their likeness is allowed for


@dataclass(frozen=True)
class HoldoutLook:
    number: int  # 1 for the first look at this market
    performance: Performance | None  # None if the run failed there
    look_ahead: str = "clean"
    earlier_trials: int = 0  # that ran on these dates while they were not sealed
    own: bool = True  # False if a relative, not this strategy, used the family's look

    @property
    def bar(self) -> float:
        """The p-value to reach. The bars of all looks add up to 5%, however many there are."""
        return _TAIL / (self.number * (self.number + 1)) / (1 + self.earlier_trials)


@dataclass(frozen=True)
class Evidence:
    whole: Performance  # in and out of sample together
    in_sample: Performance | None
    out_of_sample: Performance | None
    look_ahead: str  # clean, found or inconclusive
    look_ahead_reason: str
    family: Attempts  # on any market
    others: Attempts | None = None  # other families on this market
    pairs_scanned: int = 0  # by scans that could have chosen these symbols
    fewest_trades: int = 10  # out of sample
    holdout: HoldoutLook | None = None


def performance(returns: ArrayLike, trades: int, annualization: int = 365) -> Performance:
    """Measure daily returns. Skew, fat tails and serial correlation may widen the error, but never narrow it."""
    values = finite_vector("returns", returns)
    total_return, shape = 100 * float(np.prod(1 + values) - 1), moments(values)
    if len(values) < 3 or math.isnan(shape.sharpe):
        return Performance(len(values), trades, total_return, math.nan, math.nan)
    from_shape = 1 - shape.skew * shape.sharpe + (shape.kurtosis - 1) / 4 * shape.sharpe**2
    from_memory = float(np.var(bootstrap_means(values, _DRAWS, cores=1)) * len(values) / np.var(values))
    variance = max(1.0, from_shape) * max(1.0, from_memory) / len(values)
    return Performance(
        len(values), trades, total_return, shape.sharpe * math.sqrt(annualization), math.sqrt(variance * annualization)
    )


def independent_trials(returns: ArrayLike) -> float:
    """Return how many independent trials would set the same 5% hurdle for the best of them as these columns do.

    ``statistics.effective_trials`` matches the average best instead, which is too kind in the tail when trials are
    alike. The hurdle is simulated from normal variables with the columns' own correlations.
    """
    panel = finite_panel("returns", returns, 1)
    scores = unit_columns(panel)
    if (varied := scores.shape[1]) < 2:
        return 1.0
    drawn = np.random.default_rng(0).standard_normal((_DRAWS, len(scores)), dtype=np.float32) @ scores
    hurdle = np.quantile(np.concatenate([drawn.max(axis=1), -drawn.min(axis=1)]), 1 - _TAIL)
    return float(np.clip(math.log1p(-_TAIL) / log_ndtr(hurdle), 1, varied))
