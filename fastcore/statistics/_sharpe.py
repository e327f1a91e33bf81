"""How sure a Sharpe ratio is (Bailey and López de Prado, 2012 and 2014). Returns are taken to be independent."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import finite_vector
from fastcore.errors import InvalidInput
from fastcore.statistics._panels import varies

_NORMAL = NormalDist()


@dataclass(frozen=True)
class Moments:
    """What the other functions ask about a series of returns."""

    sharpe: float
    periods: int
    skew: float
    kurtosis: float


@dataclass(frozen=True)
class DeflatedSharpe:
    """The answer of ``deflated_sharpe``."""

    threshold: float  # the Sharpe ratio expected of the best trial when none has an edge
    probability: float  # the confidence that the true ratio is above it


def moments(returns: ArrayLike) -> Moments:
    """Measure returns. Fewer than two, or equal ones, give NaN.

    Args:
        returns: One for each period, as fractions.

    >>> round(moments([0.01, 0.02, 0.03]).sharpe, 6)
    2.0
    """
    values = finite_vector("returns", returns)
    if len(values) < 2 or not varies(values):
        return Moments(math.nan, len(values), math.nan, math.nan)
    scores = (values - values.mean()) / values.std()
    sharpe = float(values.mean() / values.std(ddof=1))
    return Moments(sharpe, len(values), float(np.mean(scores**3)), float(np.mean(scores**4)))


def probabilistic_sharpe(
    sharpe: float, periods: int, skew: float = 0.0, kurtosis: float = 3.0, benchmark: float = 0.0
) -> float:
    """Return the confidence that the true Sharpe ratio is above a benchmark: one minus a one-sided p-value.

    Args:
        sharpe, periods, skew, kurtosis: The returns' ``Moments``.
        benchmark: The ratio to exceed.

    >>> round(probabilistic_sharpe(0.1, periods=273), 2)
    0.95
    """
    if periods < 2:
        return math.nan
    return _NORMAL.cdf((sharpe - benchmark) * math.sqrt((periods - 1) / _spread(sharpe, skew, kurtosis)))


def minimum_track_record(
    sharpe: float, skew: float = 0.0, kurtosis: float = 3.0, benchmark: float = 0.0, confidence: float = 0.95
) -> float:
    """Return the periods after which a Sharpe ratio would be surely above a benchmark, or infinity.

    Args:
        sharpe, skew, kurtosis: The returns' ``Moments``.
        benchmark, confidence: The ratio to exceed, and how sure that must be, as a fraction.

    >>> round(minimum_track_record(0.1))
    273
    """
    if not 0.5 <= confidence < 1:
        raise InvalidInput(f"confidence is {confidence}. Use a fraction from 0.5 to below 1, such as 0.95.")
    if sharpe <= benchmark:
        return math.inf
    return 1 + _spread(sharpe, skew, kurtosis) * (_NORMAL.inv_cdf(confidence) / (sharpe - benchmark)) ** 2


def deflated_sharpe(
    sharpe: float,
    periods: int,
    skew: float = 0.0,
    kurtosis: float = 3.0,
    *,
    trials: float,
    trial_variance: float | None = None,
) -> DeflatedSharpe:
    """Judge the best of several trials against the best that luck would give.

    Args:
        sharpe, periods, skew, kurtosis: The best trial's ``Moments``.
        trials: How many independent ones there were.
        trial_variance: Of their Sharpe ratios. By default it is that of trials with no edge, 1 / (periods - 1), which
            is the one to use with ``effective_trials``.

    >>> [deflated_sharpe(0.1, 1000, trials=count).probability > 0.95 for count in (1, 1000)]
    [True, False]
    """
    if not 1 <= trials < math.inf:
        raise InvalidInput(f"trials must be at least 1, not {trials}.")
    variance = 1 / max(periods - 1, 1) if trial_variance is None else trial_variance
    if variance < 0:
        raise InvalidInput(f"trial_variance cannot be negative, and is {variance}.")
    best = 0.0
    if trials > 1:
        near, far = -_NORMAL.inv_cdf(1 / trials), -_NORMAL.inv_cdf(1 / (trials * math.e))
        best = max(0.0, (1 - np.euler_gamma) * near + np.euler_gamma * far)
    threshold = best * math.sqrt(variance)
    return DeflatedSharpe(threshold, probabilistic_sharpe(sharpe, periods, skew, kurtosis, threshold))


def _spread(sharpe: float, skew: float, kurtosis: float) -> float:
    """The variance of an estimated Sharpe ratio, times the number of periods."""
    spread = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return spread if spread > 0 else math.nan
