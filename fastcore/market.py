"""What both engines are given: one symbol's rows, and the account that trades them."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from fastcore.checks import Floats

__all__ = ["CLOSE", "HIGH", "LOW", "OPEN", "TIME", "VOLUME", "Account", "Market"]

TIME, OPEN, CLOSE, HIGH, LOW, VOLUME = range(6)


@dataclass(frozen=True, eq=False)
class Market:
    """Exactly the minute-stamped rows that Jesse receives for one symbol, in Jesse's column order.

    Minute data of a round-the-clock market is dense, and both arrays hold whole bars. Coarser data and markets that
    close are mostly sparse: a coarse bar becomes one row, stamped at its last minute.

    >>> Market("A-USD", np.array([[0, 100, 104, 105, 99, 10.0]])).candles[0, CLOSE].item()
    104.0
    """

    symbol: str
    candles: Floats
    warmup: Floats = field(default_factory=lambda: np.empty((0, 6)))
    base_minutes: int = 1  # the length of the bars that were observed
    closes: bool = False  # the market has closed hours, which are never filled
    filled: int = 0  # flat bars put into holes of ``candles``
    funding: Floats = field(default_factory=lambda: np.empty((0, 2)))  # the stored events: time and rate

    @cached_property
    def digest(self) -> str:
        """A hash of the rows, wherever they were stored. Funding is left out: importing it starts no new trial."""
        digest = hashlib.sha256(f"{self.symbol}:{len(self.warmup)}".encode())
        for rows in (self.warmup, self.candles):
            digest.update(np.ascontiguousarray(rows).data)
        return digest.hexdigest()

    @cached_property
    def funding_digest(self) -> str:
        """A hash of the funding events, or nothing if there are none."""
        return hashlib.sha256(np.ascontiguousarray(self.funding).data).hexdigest() if len(self.funding) else ""


@dataclass(frozen=True)
class Account:
    """The settings of a run that Jesse calls its config.

    >>> Account(exchange_type="spot").fee
    0.001
    """

    starting_balance: float = 10_000.0
    fee: float = 0.001
    exchange_type: Literal["futures", "spot"] = "futures"
    leverage: int = 1
    leverage_mode: Literal["cross", "isolated"] = "cross"
    warm_up_candles: int = 240  # also the window that indicators see
    annualization: int = 365
