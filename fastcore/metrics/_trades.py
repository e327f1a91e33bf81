"""Closed trades as columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.times import MINUTE_MS

_RECORD_KEYS = {
    "qty": "qty",
    "entry_price": "entry_price",
    "exit_price": "exit_price",
    "opened_at": "opened_at",
    "closed_at": "closed_at",
    "fee": "fee",
    "pnl": "PNL",
}


@dataclass(frozen=True, eq=False)
class Trades:
    """One element a trade, in the order they closed. Times are milliseconds and ``pnl`` is net of ``fee``."""

    side: Floats  # 1 for long, -1 for short
    qty: Floats  # positive
    entry_price: Floats
    exit_price: Floats
    opened_at: Floats
    closed_at: Floats
    fee: Floats
    pnl: Floats
    symbol: NDArray[np.str_] | None = None  # may be left out when there is one market
    # For each trade that was filled in more than two orders, rows of time, signed quantity and price; else None.
    fills: NDArray[np.object_] | None = None

    def __len__(self) -> int:
        return len(self.pnl)

    @classmethod
    def from_records(cls, records: Sequence[Mapping[str, Any]]) -> "Trades":
        """Read the ``trades`` of a Jesse backtest. ``orders`` and ``symbol`` are optional."""
        try:
            columns = {
                name: np.array([record[key] for record in records], dtype=np.float64)
                for name, key in _RECORD_KEYS.items()
            }
            side = np.array([1.0 if record["type"] == "long" else -1.0 for record in records])
        except KeyError as error:
            raise InvalidInput(f"A trade lacks {error}. Each needs type, {', '.join(_RECORD_KEYS.values())}.") from None
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"A trade holds something other than a number: {error}.") from None
        fills = np.empty(len(records), dtype=object)
        for index, record in enumerate(records):
            if len(record.get("orders") or ()) > 2:
                fills[index] = _executed(record["orders"])
        symbol = np.array([record.get("symbol", "") for record in records], dtype=np.str_)
        return cls(side=side, symbol=symbol, fills=fills, **columns)

    def take(self, which: NDArray[Any] | slice) -> "Trades":
        """Return the trades that a mask, a slice or a list of positions picks."""
        columns: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        return Trades(**{name: column[which] for name, column in columns.items() if column is not None})

    def joined_pnl(self, bar_minutes: int = 1, origin_ms: float = 0) -> Floats:
        """Return ``pnl`` with the legs of one position, such as a pair's, added up as one trade.

        Legs are trades in different symbols that open on the same bar and close on the same bar. Bars last
        ``bar_minutes`` and are counted from ``origin_ms``.

        >>> same = dict.fromkeys(("side", "qty", "entry_price", "exit_price", "opened_at", "fee"), np.ones(3))
        >>> ends, symbols = np.array([6e4, 6e4, 12e4]), np.array(["A", "B", "A"])
        >>> Trades(**same, closed_at=ends, pnl=np.array([5.0, -2.0, 1.0]), symbol=symbols).joined_pnl()
        array([3., 1.])
        """
        if self.symbol is None or len(np.unique(self.symbol)) < 2:
            return self.pnl
        bars = np.ceil((np.array([self.opened_at, self.closed_at]) - origin_ms) / (bar_minutes * MINUTE_MS)).tolist()
        repeats: Counter[tuple[float, float, str]] = Counter()
        numbers: dict[tuple[float, float, int], int] = {}
        legs = []
        for opened, closed, symbol in zip(*bars, self.symbol.tolist(), strict=True):
            repeats[opened, closed, symbol] += 1
            legs.append(numbers.setdefault((opened, closed, repeats[opened, closed, symbol]), len(numbers)))
        return np.bincount(legs, weights=self.pnl).astype(np.float64)


def _executed(orders: Sequence[Mapping[str, Any]]) -> Floats:
    rows = [
        (order["executed_at"], abs(order.get("filled_qty") or order["qty"]) * sign, order["price"])
        for order in orders
        if order.get("executed_at") is not None
        for sign in [1 if order["side"] == "buy" else -1]
    ]
    return np.array(rows, dtype=np.float64).reshape(-1, 3)
