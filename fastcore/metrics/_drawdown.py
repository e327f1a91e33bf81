"""Drawdown: how far equity stands below its highest value so far."""

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats


def drawdowns(equity: ArrayLike) -> Floats:
    """Return each balance's fall from the peak so far, as a fraction that is zero or negative.

    Args:
        equity: Balances along the last axis, one curve or many. The first balance counts as a peak.

    >>> drawdowns([100, 80, 120, 90]).round(2).tolist()
    [0.0, -0.2, 0.0, -0.25]
    """
    balances = np.asarray(equity, np.float64)
    return balances / np.fmax.accumulate(balances, axis=-1) - 1


def max_drawdown(equity: ArrayLike) -> Floats:
    """Return the deepest of ``drawdowns`` in percent: a number for one curve, and an array for many.

    Args:
        equity: Balances along the last axis. A balance that is NaN is passed over.

    >>> float(max_drawdown([100, 80, 120, 90]))
    -25.0
    """
    return np.fmin.reduce(drawdowns(equity), axis=-1) * 100
