"""A backtest that answers every order placed, for the look-ahead test.

This is the one task that wraps parts of Jesse. Its fork ends with it, and none of its numbers is reported as a result.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from jesse.store.state_orders import OrdersState

from fastcore.checks import Floats
from fastcore.errors import CodedError
from jesse_bridge.execution.symbols import jesse_symbols
from jesse_bridge.strategies.look_ahead import ORDER_COLUMNS, ORDER_TYPES
from jesse_bridge.worker.internals import unveil_just_in_time
from jesse_bridge.worker.simulation import simulate


def run(payload: Mapping[str, Any], arrays: Mapping[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    """``until`` ends the run early. Arrays named ``real:SYMBOL`` replace the candles, each row as it falls due."""
    legal = jesse_symbols([*(route["symbol"] for route in payload["routes"]), *payload["symbols"]])
    if real := {legal[symbol]: arrays[key] for symbol in payload["symbols"] if (key := f"real:{symbol}") in arrays}:
        unveil_just_in_time(real)
    symbols = [legal[symbol] for symbol in payload["symbols"]]
    until, orders, add_order = payload.get("until", math.inf), [], OrdersState.add_order

    def record(state: Any, order: Any) -> None:
        if order.created_at > until:
            raise CodedError("strategy_error", "The test has all the orders that it needs.")
        kind = symbols.index(order.symbol), ORDER_TYPES.index(order.type)
        orders.append((order, [order.created_at, *kind, order.qty, order.price]))  # a later fill may rewrite these
        add_order(state, order)

    OrdersState.add_order = record
    try:
        simulate(payload, arrays)
    except CodedError as error:
        if error.code != "strategy_error" or not payload.get("may_fail"):
            raise
    rows = [[*placed, order.executed_at, order.canceled_at] for order, placed in orders]
    return {}, {"orders": np.array(rows, dtype=np.float64).reshape(-1, len(ORDER_COLUMNS))}
