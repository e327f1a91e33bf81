"""A backtest that answers every order placed, for the look-ahead test.

This is the one task that wraps parts of Jesse. Its fork ends with it, and none of its numbers is reported as a result.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from jesse.modes import backtest_mode
from jesse.store.state_orders import OrdersState

from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.market import TIME
from jesse_bridge.execution.symbols import jesse_symbols
from jesse_bridge.strategies.look_ahead import ORDER_COLUMNS, ORDER_TYPES
from jesse_bridge.worker.simulation import simulate


def run(payload: Mapping[str, Any], arrays: Mapping[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    """``until`` ends the run early. Arrays named ``real:SYMBOL`` replace the candles, each row as it falls due."""
    legal = jesse_symbols([*(route["symbol"] for route in payload["routes"]), *payload["symbols"]])
    if real := {legal[symbol]: arrays[key] for symbol in payload["symbols"] if (key := f"real:{symbol}") in arrays}:
        _unveil_just_in_time(real)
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


def _unveil_just_in_time(real: Mapping[str, Floats]) -> None:
    """Write real rows over the decoys in each of Jesse's copies just before it reads them, in both of its engines."""
    new_candles = backtest_mode._simulate_new_candles
    apply_event = backtest_mode._apply_timestamp_replay_event
    prepare_warmup = backtest_mode._prepare_timestamp_replay_warmup
    offsets: dict[str, int] = {}

    def dense_step(candles: Any, pipelines: Any, first: int, count: int, pairs: list[Any], *more: Any) -> None:
        for rows, _, _, symbol, storage in pairs:
            rows[first : first + count] = due = real[symbol][first : first + count]
            if storage is not None:
                start = offsets.setdefault(symbol, storage.index + 1) + first
                storage.array[start : start + len(due)] = due
        new_candles(candles, pipelines, first, count, pairs, *more)

    def sparse_step(event: dict[str, Any], candles: Any, *more: Any, **named: Any) -> Any:
        for key, index in event["sources"]:
            candles[key]["candles"][index] = real[candles[key]["symbol"]][index]
        return apply_event(event, candles, *more, **named)

    def sparse_start(candles: Any, start_ms: int) -> None:
        for entry in candles.values():
            early = entry["candles"][:, TIME] < start_ms
            entry["candles"][early] = real[entry["symbol"]][early]
        prepare_warmup(candles, start_ms)

    backtest_mode._simulate_new_candles = dense_step
    backtest_mode._apply_timestamp_replay_event = sparse_step
    backtest_mode._prepare_timestamp_replay_warmup = sparse_start
