"""Second opinions on a pair: Johansen's test, the stability of the hedge, and recent correlation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import finite_vector
from fastcore.errors import InvalidInput
from fastcore.pairs._engle_granger import MIN_BARS, engle_granger, unit_root_p_value
from fastcore.pairs._panel import paired

_EARLIER_SHARE = 0.7
_LARGEST_SHIFT = 2.0  # standard deviations: beyond it, the later spread rests where a trader would enter


@dataclass(frozen=True)
class Johansen:
    """The trace test, and the hedge that it implies."""

    trace_statistic: float  # against no cointegration
    critical_value: float  # at 5%
    is_cointegrated: bool
    log_beta: float


@dataclass(frozen=True)
class Stability:
    """How a hedge fitted on the first 70% of the bars fared on the rest."""

    earlier_bars: int
    earlier_log_beta: float
    later_log_beta: float
    later_p_value: float  # Dickey-Fuller, on the later spread under the earlier hedge
    mean_shift: float  # of that spread, in earlier standard deviations
    shifted: bool  # by two or more, which is evidence of a break; a high p-value may only be a lack of bars
    holds: bool  # it has not shifted, and still reverts at 5%


def johansen(log_y: ArrayLike, log_x: ArrayLike, lags: int = 1) -> Johansen:
    """Run Johansen's trace test with a constant. Unlike Engle-Granger, it treats both symbols alike.

    Args:
        log_y, log_x: As for ``engle_granger``.
        lags: How many earlier differences the model has.

    >>> from fastcore.synthetic import synthetic_pair
    >>> y, x = (np.log(rows[59::60, 2]) for rows in synthetic_pair("2024-01-01", 90))
    >>> johansen(y, x).is_cointegrated
    True
    """
    from statsmodels.tsa.vector_ar.vecm import coint_johansen  # slow to import, and a scan never needs it

    engle_granger(log_y, log_x)  # refuses what neither test can judge
    prices = np.column_stack(paired(log_y, log_x))
    if not 1 <= lags <= len(prices) // 5:
        raise InvalidInput(f"lags must be from 1 to {len(prices) // 5} for {len(prices)} bars, not {lags}.")
    try:
        fit = coint_johansen(prices, det_order=0, k_ar_diff=lags)
    except np.linalg.LinAlgError:
        raise InvalidInput("The prices move too rarely for Johansen's test. Use a larger timeframe.") from None
    trace, critical = float(fit.lr1[0].real), float(fit.cvt[0, 1])
    return Johansen(trace, critical, trace > critical, float(-(fit.evec[1, 0] / fit.evec[0, 0]).real))


def hedge_stability(log_y: ArrayLike, log_x: ArrayLike) -> Stability:
    """Fit the hedge on the earlier bars and judge it on the later ones.

    Args:
        log_y, log_x: As for ``engle_granger``.

    >>> from fastcore.synthetic import synthetic_pair
    >>> y, x = (np.log(rows[59::60, 2]) for rows in synthetic_pair("2024-01-01", 90))
    >>> hedge_stability(y, x).holds
    True
    """
    y, x = paired(log_y, log_x)
    split = int(len(y) * _EARLIER_SHARE)
    if len(y) - split < MIN_BARS:
        raise InvalidInput(f"The last 30% of {len(y)} bars is under the {MIN_BARS} needed. Use a longer range.")
    earlier, later = engle_granger(y[:split], x[:split]), engle_granger(y[split:], x[split:])
    spread = y[split:] - earlier.alpha - earlier.log_beta * x[split:]
    p_value, shift = unit_root_p_value(spread), float(spread.mean() / earlier.spread_std)
    shifted = abs(shift) >= _LARGEST_SHIFT
    return Stability(split, earlier.log_beta, later.log_beta, p_value, shift, shifted, p_value < 0.05 and not shifted)


def return_correlation(times: ArrayLike, log_y: ArrayLike, log_x: ArrayLike, span: float = np.inf) -> float:
    """Return the correlation of log returns; NaN if it is undefined.

    Args:
        times, log_y, log_x: The bars' rising times, and both log prices on them.
        span: Only this last stretch counts, in the unit of ``times``.

    >>> logs = np.array([0, 1, 3, 2, 5.0])
    >>> round(return_correlation(range(5), logs, -logs), 6)
    -1.0
    """
    y, x = paired(log_y, log_x)
    clock = finite_vector("times", times, 1)
    if len(clock) != len(y):
        raise InvalidInput(f"times has {len(clock)} values and the prices {len(y)}.")
    start = np.searchsorted(clock, clock[-1] - span)
    returns = np.diff([y[start:], x[start:]])
    if returns.shape[1] < 3 or not returns.std(axis=1).all():
        return np.nan
    return float(np.corrcoef(returns)[0, 1])
