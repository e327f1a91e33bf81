"""Note each fill with the exits that rested beside it, which Jesse's trades do not keep."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from jesse.store import store

from fastcore.checks import Floats
from fastcore.fills import FILL, LIMIT, MARKET, STOP
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME
from fastcore.times import MINUTE_MS

KINDS = {"LIMIT": LIMIT, "STOP": STOP}


class FillLog:
    """The fills of one backtest. ``symbols`` are the routes', as Jesse knows them."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self._routes = {symbol: route for route, symbol in enumerate(symbols)}
        self._held = dict.fromkeys(symbols, 0.0)
        self._fills: list[dict[str, float]] = []

    @contextmanager
    def noting(self, order: Any, held: float) -> Iterator[None]:
        """Surround the hooks that answer ``order``, which has left the position at ``held``."""
        before, self._held[order.symbol] = self._held[order.symbol], held
        kind = KINDS.get(order.type, MARKET)
        fill = {"time": order.executed_at, "route": self._routes[order.symbol], "price": order.price, "kind": kind}
        if kind != MARKET:
            beside = [order, *_resting(order)]
            fill |= {"stop": _nearest(beside, before, "STOP"), "target": _nearest(beside, before, "LIMIT")}
        qty, fee = order.filled_qty, order.fee or 0.0
        if before * held < 0:  # an order that reverses a position ends one trade and begins another
            share = abs(before / qty)
            self._fills.append(fill | {"qty": -before, "fee": fee * share, "held": 0.0})
            qty, fee, fill = held, fee * (1 - share), fill | {"stop": np.nan, "target": np.nan}
        fill |= {"qty": qty, "fee": fee, "held": held}
        self._fills.append(fill)
        yield
        if kind != MARKET:
            fill["next_stop"] = _nearest(_resting(order), held, "STOP")

    def table(self, trades: Sequence[Mapping[str, Any]], candles: Sequence[Floats]) -> Floats:
        """Return a row for each fill, in the columns of ``FILL``. ``candles`` are the routes'."""
        profits: dict[float, deque[float]] = defaultdict(deque)
        for trade in trades:
            profits[self._routes[trade["symbol"]]].append(trade["PNL"])
        for fill in self._fills:
            closes_trade = fill["held"] == 0 and profits[fill["route"]]
            fill["pnl"] = profits[fill["route"]].popleft() if closes_trade else 0.0
        names = FILL.names or ()
        fills = np.array([tuple(fill.get(name, np.nan) for name in names) for fill in self._fills], FILL)
        for route, rows in enumerate(candles):
            own = (fills["route"] == route) & (fills["kind"] != MARKET)
            within = rows[np.searchsorted(rows[:, TIME], fills["time"][own] - MINUTE_MS, "right") - 1]
            for name, column in (("open", OPEN), ("high", HIGH), ("low", LOW), ("close", CLOSE)):
                fills[name][own] = within[:, column]
        return fills.view(np.float64).reshape(-1, len(names))


def _resting(filled: Any) -> list[Any]:
    return [order for order in store.orders.get_active_orders(filled.exchange, filled.symbol) if order.is_active]


def _nearest(orders: Sequence[Any], held: float, order_type: str) -> float:
    """Return the price of the first exit of a type that the market would reach."""
    prices = [order.price for order in orders if order.type == order_type and order.qty * held < 0]
    return (max if (order_type == "STOP") == (held > 0) else min)(prices, default=np.nan)
