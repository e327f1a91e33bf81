"""The spread that closing prices give away when they land now on the bid and now on the ask (Roll, 1984)."""

import math

import numpy as np

from fastcore.checks import Floats

_CLEAR = 3.0  # standard errors
_WIDEST_BPS = 10.0  # a reversal that is larger than this is taken for a real move


def bounce_bps(closes: Floats) -> float:
    """Return half the spread that would explain how each move undoes the last, or 0 if there is no clear sign of one.

    Args:
        closes: The closing prices of consecutive bars.

    >>> random = np.random.default_rng(0)
    >>> middle = np.cumsum(random.normal(0, 5e-4, 20_000))
    >>> round(bounce_bps(np.exp(middle + 4e-4 * random.choice([-1, 1], 20_000)))), bounce_bps(np.exp(middle))
    (4, 0.0)
    """
    moves = np.diff(np.log(closes))
    products = moves[1:] * moves[:-1]
    if -products.sum() <= _CLEAR * np.linalg.norm(products):
        return 0.0
    half_spread = 1e4 * math.sqrt(-products.mean())
    return half_spread if half_spread <= _WIDEST_BPS else 0.0
