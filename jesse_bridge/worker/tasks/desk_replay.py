"""A backtest that obeys a desk's commands, and tells how things stood before its end closed the positions."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from jesse.store import store

from fastcore.checks import Floats
from fastcore.fills import MARKET
from jesse_bridge.worker.fills import KINDS
from jesse_bridge.worker.internals import Listener, obey
from jesse_bridge.worker.simulation import simulate


class _Desk(Listener):
    def __init__(self, commands: list[list[Any]]) -> None:
        self._commands: dict[int, list[tuple[str, float]]] = defaultdict(list)
        for time, action, qty in commands:
            self._commands[int(time)].append((action, qty))
        self._strategies: dict[str, Any] = {}  # by symbol, in the routes' order
        self._held: dict[str, float] = defaultdict(float)
        self.fills: list[tuple[float, ...]] = []
        self.orders: list[list[list[Any]]] = []  # of each route, once the candles are used up

    def starting(self, strategy: Any) -> None:
        self._strategies[strategy.symbol] = strategy

    def decided(self, strategy: Any) -> None:
        for action, qty in self._commands.get(int(strategy.time), ()):
            obey(strategy, action, qty)

    def filling(self, strategy: Any, order: Any) -> AbstractContextManager[None]:
        symbol, held = strategy.symbol, strategy.position.qty
        if not self.orders and held != self._held[symbol]:
            route, kind = list(self._strategies).index(symbol), KINDS.get(order.type, MARKET)
            self.fills.append((route, store.app.time, held - self._held[symbol], order.price, kind))
            self._held[symbol] = held
        return super().filling(strategy, order)

    def ending(self, strategy: Any) -> None:
        self.orders = self.orders or [_resting(one) for one in self._strategies.values()]


def run(payload: Mapping[str, Any], arrays: Mapping[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    def muted(base: Any) -> type:
        class Muted(base):
            def should_long(self) -> bool:
                return self.time > payload["muted_until"] and super().should_long()

            def should_short(self) -> bool:
                return self.time > payload["muted_until"] and super().should_short()

        Muted.__name__, Muted.__module__ = base.__name__, base.__module__
        return Muted

    desk = _Desk(payload["commands"])
    simulate(payload, arrays, muted, [desk])
    return {"orders": desk.orders}, {"fills": np.array(desk.fills, dtype=np.float64).reshape(-1, 5)}


def _resting(strategy: Any) -> list[list[Any]]:
    return [
        [(order.submitted_via or order.side).replace("-", "_"), order.type.lower(), order.qty, order.price]
        for order in store.orders.get_active_orders(strategy.exchange, strategy.symbol)
        if order.is_active
    ]
