"""Runs one hook of a strategy: a register machine whose instructions are (operation, target, a, b)."""

import numpy as np

from fastcore.engine._arithmetic import INT, OPERATIONS, is_true, operate
from fastcore.engine._exchange import position_pnl
from fastcore.engine._failures import (
    ARRAY_FULL,
    BAD_COUNT,
    ENDLESS,
    MISSING,
    NONE_USED,
    NOT_FINITE,
    STOPPED,
    TOO_MANY_ORDERS,
    fail,
)
from fastcore.engine._jit import codes, inlined, kernel
from fastcore.engine._memory import NONE, floats, ints, octets, span_at
from fastcore.engine._moments import NOT_LOOKED_UP, find_answer
from fastcore.engine._properties import read_property
from fastcore.engine._state import AT_CLOSE, MOMENT_KEY, STOP_LOSS, TAKE_PROFIT, UNSET, Route, route_at, wallet_at
from fastcore.tree import ARRAY_ROOM, MAX_LEVELS

(
    COLUMN, LIVE_COLUMN, PRICE, READ, MOVE, JUMP, JUMP_IF, JUMP_UNLESS, RETURN, NOT_NONE, CLEAR_LEVELS, ADD_LEVEL,
    READ_LEVEL, LIQUIDATE, REPEAT, BARS_BACK, EARLIER, READ_SHARED, WRITE_SHARED, LOAD, STORE, READ_BALANCE, RAISE,
) = codes(len(OPERATIONS) + 23)[len(OPERATIONS) :]  # fmt: skip
OWN_ROUTE = -1

_MAX_TURNS = 50_000_000  # of all loops, in one call of a hook


@inlined
def _add_level(route: Route, kind: int, qty: float, price: float) -> None:
    book = route.book
    count = max(book.level_count[kind], 0)
    if count == MAX_LEVELS:
        fail(wallet_at(route.wallet, 0), TOO_MANY_ORDERS)
    else:
        book.levels[kind, 2 * count], book.levels[kind, 2 * count + 1] = qty, price
        book.level_count[kind] = count + 1
    book.levels_changed = 1


@kernel
def interpret(route: Route, start: int) -> bool:
    """Run from an instruction to a return, and give the truth of the value returned."""
    strategy, cursor, book, wallet = route.strategy, route.cursor, route.book, wallet_at(route.wallet, 0)
    code, registers = ints(strategy.code), floats(strategy.registers)
    at, turns = start, 0
    while True:
        operation, target, a, b = code[at], code[at + 1], code[at + 2], code[at + 3]
        at += 4
        if operation == COLUMN:
            registers[target] = floats(span_at(strategy.columns, a))[cursor.bar]
        elif operation == JUMP_UNLESS:
            if not is_true(registers[a]):
                at = target
        elif operation == JUMP_IF:
            if is_true(registers[a]):
                at = target
        elif operation == RETURN:
            return is_true(registers[a])
        elif operation == PRICE:
            registers[target] = cursor.price
        elif operation == READ:
            registers[target] = read_property(route if b == OWN_ROUTE else route_at(wallet.routes, b), a)
        elif operation == MOVE:
            registers[target] = registers[a]
        elif operation == JUMP:
            at = target
        elif operation == NOT_NONE:
            if registers[a] == NONE:
                fail(wallet, NONE_USED)
        elif operation == CLEAR_LEVELS:
            book.level_count[target], book.levels_changed = a, 1
        elif operation == ADD_LEVEL:
            _add_level(route, target, registers[a], registers[b])
        elif operation == LIVE_COLUMN:
            if cursor.stands != AT_CLOSE and cursor.answer == NOT_LOOKED_UP:
                cursor.answer = find_answer(route)
            if cursor.stands != AT_CLOSE and cursor.answer >= 0:
                registers[target] = floats(strategy.answers)[cursor.answer * strategy.answer_width + MOMENT_KEY + b]
            else:  # Without an answer the bar's closing value stands in. That run is only a probe, and is thrown away.
                registers[target] = floats(span_at(strategy.columns, a))[cursor.bar]
        elif operation == READ_SHARED:
            registers[target] = floats(wallet.shared)[a]
        elif operation == WRITE_SHARED:
            floats(wallet.shared)[target] = registers[a]
        elif operation == READ_LEVEL:
            count = book.level_count[a]
            if b < 0:
                registers[target] = NONE if count == UNSET else count
            elif b < 2 * count:
                registers[target] = book.levels[a, b]
            else:
                fail(wallet, MISSING)
        elif operation == REPEAT:
            at, turns = target, turns + 1
            if turns > _MAX_TURNS:
                fail(wallet, ENDLESS)
            if octets(wallet.cancelled)[0]:
                fail(wallet, STOPPED)
            if wallet.error:
                return False
        elif operation == BARS_BACK:
            back = registers[b]
            if not (back >= 0 and back == np.floor(back)):
                fail(wallet, BAD_COUNT)
                return False
            registers[target] = registers[a] - 1 - back
        elif operation == EARLIER:
            earlier = registers[b]
            registers[target] = floats(span_at(strategy.columns, a))[int(earlier)] if earlier >= 0 else np.nan
        elif (operation == LOAD) | (operation == STORE):
            if not 0 <= registers[b] < ARRAY_ROOM:
                fail(wallet, ARRAY_FULL)
                return False
            cells, cell = floats(span_at(strategy.arrays, a)), int(registers[b])
            if operation == LOAD:
                registers[target] = cells[cell]
            else:
                cells[cell] = registers[target]
        elif operation == READ_BALANCE:
            if not 0 <= registers[b] <= wallet.samples:
                fail(wallet, MISSING)
                return False
            registers[target] = floats(wallet.equity)[int(registers[b])]
        elif operation == LIQUIDATE:
            if route.position.qty != 0:
                kind = TAKE_PROFIT if position_pnl(route) > 0 else STOP_LOSS
                book.level_count[kind] = 0
                _add_level(route, kind, route.position.qty, cursor.price)
        elif operation == RAISE:
            fail(wallet, a)
            return False
        else:  # last, so that the compiler makes one jump table of the tests above and those of ``operate``
            value = operate(operation, registers[a], registers[b])
            if operation >= INT and not abs(value) < np.inf:
                fail(wallet, NOT_FINITE)
            registers[target] = value
