"""The record of an executed order, which both engines write and ``fastcore.costs`` reads."""

import numpy as np
from numpy.typing import NDArray

__all__ = ["FILL", "LIMIT", "MARKET", "STOP", "Fills"]

MARKET, LIMIT, STOP = range(3)

_FIELDS = (
    "time",  # ms: the end of the row in which it filled
    "route",
    "qty",  # negative for a sale
    "price",
    "fee",
    "kind",  # MARKET, LIMIT or STOP
    "held",  # the position afterwards, negative if short
    "pnl",  # the trade's profit after fees on the fill that closes it, and otherwise 0
    # The rest matter only to resting orders. An exit that does not exist is NaN.
    "stop",  # the nearest stop-loss just before the fill, this order included
    "target",  # the nearest take-profit, likewise
    "next_stop",  # the nearest stop-loss once the strategy has answered the fill
    *("open", "high", "low", "close"),  # of the whole row
)
FILL = np.dtype([(name, np.float64) for name in _FIELDS])
Fills = NDArray[np.void]  # an array of FILL, in the order of execution
