"""Runs one hook of a strategy: a register machine whose instructions are (operation, target, a, b)."""

# ruff: noqa: E701 (tables of one-line cases)

import numpy as np

from fastcore.engine._arithmetic import INT, OPERATIONS, is_true, operate
from fastcore.engine._exchange import available_margin, equity, liquidation_price, position_cost, position_pnl
from fastcore.engine._memory import (
    BAD_COUNT,
    BUY,
    ENDLESS,
    LIMIT,
    MAX_LEVELS,
    MISSING,
    MOMENT_KEY,
    NONE,
    NONE_USED,
    NOT_FINITE,
    REQUEST_WIDTH,
    SELL,
    STOP,
    STOP_LOSS,
    SUBMITTED,
    TAKE_PROFIT,
    TOO_MANY_ORDERS,
    TRADE_COLUMNS,
    UNSET,
    WAITING,
    Run,
    codes,
    encode,
    fail,
    floats,
    inlined,
    ints,
    kernel,
)
from fastcore.market import HIGH, LOW, VOLUME
from fastcore.tree import PROPERTIES

(
    COLUMN, LIVE_COLUMN, PRICE, READ, MOVE, JUMP, JUMP_IF, JUMP_UNLESS, RETURN, NOT_NONE, CLEAR_LEVELS, ADD_LEVEL,
    READ_LEVEL, LIQUIDATE, REPEAT, BARS_BACK, EARLIER, RAISE,
) = codes(len(OPERATIONS) + 18)[len(OPERATIONS) :]  # fmt: skip

(
    _INDEX, _LAST_TRADE_INDEX, _TIME, _TIMEFRAME, _EXCHANGE_TYPE, _FEE_RATE, _LEVERAGE, _STARTING_BALANCE, _BALANCE,
    _AVAILABLE_MARGIN, _PORTFOLIO_VALUE, _IS_LONG, _IS_SHORT, _IS_OPEN, _IS_CLOSE, _TYPE, _QTY, _PREVIOUS_QTY, _VALUE,
    _PNL, _PNL_PERCENTAGE, _TOTAL_COST, _ENTRY_PRICE, _EXIT_PRICE, _OPENED_AT, _CLOSED_AT, _LIQUIDATION_PRICE,
    _INCREASED, _REDUCED, _TRADES_COUNT, _AVERAGE_ENTRY, _AVERAGE_STOP, _AVERAGE_TARGET, _HAS_LONG, _HAS_SHORT,
    _ORDER_PRICE, _ORDER_QTY, _ORDER_SIDE, _ORDER_TYPE, _ORDER_IS_STOP, _ORDER_IS_TARGET, _TRADE_TYPE,
) = codes(len(PROPERTIES) - len(TRADE_COLUMNS))  # fmt: skip
_TRADE_PNL_PERCENTAGE = _TRADE_TYPE + len(TRADE_COLUMNS)  # between the two lie the trade's columns, in their order

_MAX_TURNS = 1_000_000  # of all loops, in one call of a hook

_LONG, _SHORT, _CLOSE, _SPOT, _FUTURES = map(encode, ("long", "short", "close", "spot", "futures"))
_BUY, _SELL, _MARKET, _LIMIT, _STOP = map(encode, ("buy", "sell", "MARKET", "LIMIT", "STOP"))


@kernel
def _or_none(value: float) -> float:
    return NONE if value != value else value


@kernel
def _average_level(run: Run, kind: int) -> float:
    if run.level_count[kind] <= 0:
        fail(run, MISSING)
    value = qty = 0.0
    for level in range(run.level_count[kind]):
        value += abs(run.levels[kind, 2 * level] * run.levels[kind, 2 * level + 1])
        qty += abs(run.levels[kind, 2 * level])
    return value / qty


@kernel
def _has_entry_orders(run: Run, kind: int) -> bool:
    side = 1 if kind == BUY else -1
    if run.qty != 0:
        return run.qty * side > 0
    return run.first_side == side if run.has_orders else run.level_count[kind] != UNSET


@kernel
def _average_entry(run: Run) -> float:
    if run.qty != 0:
        kind = (BUY if run.qty > 0 else SELL) + SUBMITTED
        return _average_level(run, kind) if run.level_count[kind] > 0 else run.entry_price
    kind = BUY if _has_entry_orders(run, BUY) else SELL
    return _average_level(run, kind) if _has_entry_orders(run, kind) and run.level_count[kind] > 0 else NONE


@inlined
def _read(run: Run, name: int) -> float:
    qty = run.qty
    # fmt: off
    if name == _INDEX: return float(run.index)
    if name == _LAST_TRADE_INDEX: return float(run.last_trade_index)
    if name == _TIME: return run.time
    if name == _TIMEFRAME: return run.timeframe
    if name == _EXCHANGE_TYPE: return _SPOT if run.spot else _FUTURES
    if name == _FEE_RATE: return run.fee
    if name == _LEVERAGE: return run.leverage
    if name == _STARTING_BALANCE: return run.starting_balance
    if name == _BALANCE: return run.balance
    if name == _AVAILABLE_MARGIN: return available_margin(run)
    if name == _PORTFOLIO_VALUE: return equity(run) if run.spot else position_pnl(run) * run.leverage + run.balance
    if name == _IS_LONG: return 1.0 if qty > 0 else 0.0
    if name == _IS_SHORT: return 1.0 if qty < 0 else 0.0
    if name == _IS_OPEN: return 1.0 if qty != 0 else 0.0
    if name == _IS_CLOSE: return 1.0 if qty == 0 else 0.0
    if name == _TYPE: return _LONG if qty > 0 else _SHORT if qty < 0 else _CLOSE
    if name == _QTY: return qty
    if name == _PREVIOUS_QTY: return run.previous_qty
    if name == _VALUE: return abs(run.price * qty)
    if name == _PNL: return position_pnl(run)
    if name == _PNL_PERCENTAGE: return position_pnl(run) / position_cost(run) * 100 if qty != 0 else 0.0
    if name == _TOTAL_COST: return position_cost(run)
    if name == _ENTRY_PRICE: return run.entry_price if qty != 0 else NONE
    if name == _EXIT_PRICE: return _or_none(run.exit_price)
    if name == _OPENED_AT: return _or_none(run.opened_at)
    if name == _CLOSED_AT: return _or_none(run.closed_at)
    if name == _LIQUIDATION_PRICE: return liquidation_price(run)
    if name == _INCREASED: return float(run.increased_count)
    if name == _REDUCED: return float(run.reduced_count)
    if name == _TRADES_COUNT: return float(run.trades_count)
    if name == _AVERAGE_ENTRY: return _average_entry(run)
    if name == _AVERAGE_STOP: return _average_level(run, STOP_LOSS + SUBMITTED)
    if name == _AVERAGE_TARGET: return _average_level(run, TAKE_PROFIT + SUBMITTED)
    if name == _HAS_LONG: return 1.0 if _has_entry_orders(run, BUY) else 0.0
    if name == _HAS_SHORT: return 1.0 if _has_entry_orders(run, SELL) else 0.0
    if name == _ORDER_PRICE: return run.fired_price
    if name == _ORDER_QTY: return run.fired_qty
    if name == _ORDER_SIDE: return _BUY if run.fired_qty > 0 else _SELL
    if name == _ORDER_TYPE: return _LIMIT if run.fired_type == LIMIT else _STOP if run.fired_type == STOP else _MARKET
    if name == _ORDER_IS_STOP: return 1.0 if run.fired_via == STOP_LOSS else 0.0
    if name == _ORDER_IS_TARGET: return 1.0 if run.fired_via == TAKE_PROFIT else 0.0
    if not run.trades_count: fail(run, MISSING)
    trade = run.last_trade
    if name == _TRADE_TYPE: return _LONG if trade[0] > 0 else _SHORT
    if name == _TRADE_PNL_PERCENTAGE: return trade[7] / (trade[2] * trade[1] / run.leverage) * 100
    return trade[name - _TRADE_TYPE]
    # fmt: on


@kernel
def _find_answer(run: Run) -> int:
    """Return the address of the market values for this moment inside a bar. If there are none yet, ask for them."""
    answers, width = floats(run.answers), run.answer_width
    low, high = 0, run.answer_count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if answers[middle * width] < run.moment[0] else (low, middle)
    while low < run.answer_count and answers[low * width] == run.moment[0]:
        equal = 0
        for i in range(MOMENT_KEY):
            equal += answers[low * width + i] == run.moment[i]
        if equal == MOMENT_KEY:
            return run.answers + 8 * (low * width + MOMENT_KEY)
        low += 1

    if run.request_count == run.request_room:
        fail(run, WAITING)
        return 0
    request = floats(run.requests + 8 * REQUEST_WIDTH * run.request_count)
    run.request_count += 1
    for i in range(MOMENT_KEY):
        request[i] = run.moment[i]
    top, bottom, volume = run.moment[2], run.moment[3], run.moment[4]
    rows, scale = floats(run.rows), floats(run.scales)[run.step]
    for row in range(ints(run.first_rows)[run.step], run.row):
        top, bottom = max(top, rows[6 * row + HIGH] * scale), min(bottom, rows[6 * row + LOW] * scale)
        volume += rows[6 * row + VOLUME]
    request[5], request[6], request[7], request[8], request[9] = (
        run.step,
        floats(run.opens)[run.step],
        top,
        bottom,
        volume,
    )
    return 0


@kernel
def add_level(run: Run, kind: int, qty: float, price: float) -> None:
    count = max(run.level_count[kind], 0)
    if count == MAX_LEVELS:
        fail(run, TOO_MANY_ORDERS)
    else:
        run.levels[kind, 2 * count], run.levels[kind, 2 * count + 1] = qty, price
        run.level_count[kind] = count + 1
    run.unread = 1


@kernel
def interpret(run: Run, start: int) -> bool:
    """Run from an instruction to a return, and give the truth of the value returned."""
    code, registers, columns = ints(run.code), floats(run.registers), ints(run.columns)
    at, turns = start, 0
    while True:
        operation, target, a, b = code[at], code[at + 1], code[at + 2], code[at + 3]
        at += 4
        if operation == COLUMN:
            registers[target] = floats(columns[a])[run.bar]
        elif operation == JUMP_UNLESS:
            if not is_true(registers[a]):
                at = target
        elif operation == JUMP_IF:
            if is_true(registers[a]):
                at = target
        elif operation == RETURN:
            return is_true(registers[a])
        elif operation < COLUMN:
            value = operate(operation, registers[a], registers[b])
            if operation >= INT and not abs(value) < np.inf:
                fail(run, NOT_FINITE)
            registers[target] = value
        elif operation == PRICE:
            registers[target] = run.price
        elif operation == READ:
            registers[target] = _read(run, a)
        elif operation == MOVE:
            registers[target] = registers[a]
        elif operation == JUMP:
            at = target
        elif operation == NOT_NONE:
            if registers[a] == NONE:
                fail(run, NONE_USED)
        elif operation == CLEAR_LEVELS:
            run.level_count[target], run.unread = a, 1
        elif operation == ADD_LEVEL:
            add_level(run, target, registers[a], registers[b])
        elif operation == LIVE_COLUMN:
            if run.forming and run.answer < 0:
                run.answer = _find_answer(run)
            # Without an answer the bar's closing value stands in. That run is only a probe, and is thrown away.
            registers[target] = floats(run.answer)[b] if run.forming and run.answer else floats(columns[a])[run.bar]
        elif operation == READ_LEVEL:
            count = run.level_count[a]
            if b < 0:
                registers[target] = NONE if count == UNSET else count
            elif b < 2 * count:
                registers[target] = run.levels[a, b]
            else:
                fail(run, MISSING)
        elif operation == REPEAT:
            at, turns = target, turns + 1
            if turns > _MAX_TURNS:
                fail(run, ENDLESS)
            if run.error:
                return False
        elif operation == BARS_BACK:
            back = registers[b]
            if not (back >= 0 and back == np.floor(back)):
                fail(run, BAD_COUNT)
                return False
            registers[target] = registers[a] - 1 - back
        elif operation == EARLIER:
            registers[target] = floats(columns[a])[int(registers[b])] if registers[b] >= 0 else np.nan
        elif operation == LIQUIDATE:
            if run.qty != 0:
                kind = TAKE_PROFIT if position_pnl(run) > 0 else STOP_LOSS
                run.level_count[kind] = 0
                add_level(run, kind, run.qty, run.price)
        else:
            fail(run, a)
            return False
