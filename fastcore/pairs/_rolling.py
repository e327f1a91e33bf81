"""A hedge and a z-score that a trader could have known at each bar."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.pairs._panel import paired

_ROUNDING_SHARE = 1e-10  # of a running sum; a variance below it is what rounding left of a flat window


@dataclass(frozen=True, eq=False)
class RollingHedge:
    """One element a bar; NaN until ``lookback`` bars have passed, and after a window in which a price stood still."""

    log_beta: Floats
    spread_std: Floats
    z_score: Floats


@njit(cache=True, nogil=True)
def _rolling_nb(y: Floats, x: Floats, lookback: int) -> Floats:
    answers = np.full((3, len(y)), np.nan)
    # The sums restart about a fresh origin every ``lookback`` bars, so that rounding cannot build up.
    for block in range(lookback, len(y), lookback):
        origin = block - 1
        sum_y = sum_x = sum_yy = sum_xx = sum_xy = seen_yy = seen_xx = 0.0
        for t in range(block - lookback, min(block + lookback, len(y))):
            dy, dx = y[t] - y[origin], x[t] - x[origin]
            if t >= block:
                xx, xy = sum_xx - sum_x * sum_x / lookback, sum_xy - sum_x * sum_y / lookback
                if xx > _ROUNDING_SHARE * seen_xx:
                    slope = xy / xx
                    unexplained = sum_yy - sum_y * sum_y / lookback - slope * xy
                    if unexplained > _ROUNDING_SHARE * seen_yy:
                        std = np.sqrt(unexplained / (lookback - 2))
                        answers[0, t], answers[1, t] = slope, std
                        answers[2, t] = (dy - sum_y / lookback - slope * (dx - sum_x / lookback)) / std
                old_y, old_x = y[t - lookback] - y[origin], x[t - lookback] - x[origin]
            else:
                old_y = old_x = 0.0
            sum_y += dy - old_y
            sum_x += dx - old_x
            sum_yy += dy * dy - old_y * old_y
            sum_xx += dx * dx - old_x * old_x
            sum_xy += dx * dy - old_x * old_y
            seen_yy += dy * dy
            seen_xx += dx * dx
    return answers


def rolling_hedge(log_y: ArrayLike, log_x: ArrayLike, lookback: int) -> RollingHedge:
    """Fit y on x over the bars before each bar, and score that bar against the fit.

    Args:
        log_y, log_x: As for ``engle_granger``.
        lookback: The bars in each fit, at least 3.

    >>> from fastcore.synthetic import synthetic_pair
    >>> y, x = (np.log(rows[59::60, 2]) for rows in synthetic_pair("2024-01-01", 90))
    >>> round(float(rolling_hedge(y, x, lookback=2000).log_beta[-1]), 1)
    1.2
    """
    if lookback < 3:
        raise InvalidInput(f"lookback must be at least 3 bars, not {lookback}.")
    return RollingHedge(*_rolling_nb(*paired(log_y, log_x), int(lookback)))
