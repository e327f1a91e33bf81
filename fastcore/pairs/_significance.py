"""From test statistics to p-values, and from many p-values to discoveries."""

from typing import Literal

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike
from scipy.special import ndtr
from scipy.stats import false_discovery_control
from statsmodels.tsa import adfvalues

from fastcore.checks import Floats, finite_vector
from fastcore.errors import InvalidInput


def mackinnon_p_values(statistics: ArrayLike, series: Literal[1, 2] = 2) -> Floats:
    """Return MacKinnon's (1994) asymptotic p-values for Dickey-Fuller statistics with a constant. NaN stays NaN.

    ``series`` is 2 for the residual of a fitted pair, and 1 for a series that was not fitted.
    """
    if series not in (1, 2):
        raise InvalidInput(f"series must be 1 or 2, not {series}.")
    tau, row = np.asarray(statistics, dtype=np.float64), series - 1
    lowest, highest = adfvalues.tau_min_c[row], adfvalues.tau_max_c[row]
    inside = np.clip(tau, lowest, highest)
    left, right = polyval(inside, adfvalues.tau_c_smallp[row]), polyval(inside, adfvalues.tau_c_largep[row])
    p_values = ndtr(np.where(tau <= adfvalues.tau_star_c[row], left, right))
    return np.where(tau < lowest, 0.0, np.where(tau > highest, 1.0, p_values))


def q_values(p_values: ArrayLike, method: Literal["bh", "by"] = "bh") -> Floats:
    """Return the lowest false discovery rate at which each test is a discovery.

    Args:
        p_values: One for each test.
        method: ``bh`` is Benjamini-Hochberg (1995), for independent or positively dependent tests. ``by`` is
            Benjamini-Yekutieli (2001), which holds under any dependence and finds fewer.

    >>> q_values([0.01, 0.04]).tolist()
    [0.02, 0.04]
    """
    values = finite_vector("p_values", p_values)
    if ((values < 0) | (values > 1)).any():
        raise InvalidInput("p_values must lie between 0 and 1.")
    if method not in ("bh", "by"):
        raise InvalidInput(f"method must be 'bh' or 'by', not {method!r}.")
    return np.atleast_1d(false_discovery_control(values, method=method))
