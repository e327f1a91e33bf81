"""The compiled functions that Python calls. Everything else in the loop is compiled into these."""

import numpy as np
from numba import njit

from fastcore.checks import Floats, Ints
from fastcore.engine._exchange import equity, submit
from fastcore.engine._failures import WAITING
from fastcore.engine._jit import codes, inlined, kernel
from fastcore.engine._memory import NONE, Span, floats, ints, point
from fastcore.engine._state import BUY, LEVERAGE_REGISTER, MARKET, SELL, STOP_LOSS, TAKE_PROFIT, Route, Wallet, route_at
from fastcore.engine._stepping import advance
from fastcore.engine._strategy import (
    ENTERS,
    accept_entry,
    cancel_everything,
    close_at_market,
    fill_market_orders,
    follow_changes,
    plan_entry,
    submit_levels,
    terminate,
)
from fastcore.engine._waking import mark_waking_bars
from fastcore.metrics import max_drawdown_nb, objective_nb

ADVANCE, OPEN, AVERAGE, CLOSE, FINISH = codes(5)
# A row of results holds these, and then the objectives.
ERROR, ERROR_TIME, TRADES, FILLS, DRAWDOWN, FIRST_OBJECTIVE = range(6)


@inlined
def _point_at_row(span: Span, table: np.ndarray, row: int) -> None:
    size = table.shape[1] * table.itemsize
    point(span, np.int64(table.ctypes.data) + row * size, size)


@njit(cache=True, nogil=True)
def link_trials_nb(
    wallets: np.ndarray,
    routes: np.ndarray,
    registers: Floats,
    columns: np.ndarray,
    equities: Floats,
    pnls: Floats,
    trades: Floats,
    fills: np.ndarray,
) -> None:
    """Give each wallet its own row of every table. The spans of registers and columns arrive as offsets into a row."""
    for trial in range(len(wallets)):
        wallet = wallets[trial]
        _point_at_row(wallet.routes, routes, trial)
        _point_at_row(wallet.equity, equities, trial)
        _point_at_row(wallet.pnls, pnls, trial)
        _point_at_row(wallet.trades, trades, trial)
        _point_at_row(wallet.fills, fills, trial)
        first_register = np.int64(registers.ctypes.data) + trial * registers.strides[0]
        wallet.shared.address += first_register
        for number in range(routes.shape[1]):
            route = routes[trial, number]
            point(route.wallet, np.int64(wallets.ctypes.data) + trial * wallets.itemsize, wallets.itemsize)
            route.strategy.registers.address += first_register
            route.strategy.columns.address += np.int64(columns.ctypes.data) + trial * columns.strides[0]
            own = floats(route.strategy.registers)[LEVERAGE_REGISTER]
            route.leverage = wallet.leverage if own == NONE else own
        equities[trial, 0] = wallet.balance


@inlined
def _run_stretch(wallet: Wallet, first: int, stop: int, is_last: bool) -> None:
    for number in range(wallet.route_count):
        route = route_at(wallet.routes, number)
        mark_waking_bars(route, ints(route.feed.bars)[first], ints(route.feed.bars)[stop - 1] + 1)
    advance(wallet, first, stop)
    for turn in range(wallet.route_count if is_last else 0):
        if not wallet.error:
            terminate(route_at(wallet.routes, ints(wallet.deciding_order)[turn]))


@njit(cache=True, nogil=True, error_model="numpy")
def run_trials_nb(
    wallets: np.ndarray,
    stretch: int,
    equities: Floats,
    pnls: Floats,
    objectives: Ints,
    period: tuple[float, float],
    results: Floats,
) -> None:
    """Take each linked wallet from its start to its end, and fill in its row of ``results``.

    All trials cross ``stretch`` steps before any goes on, so that those minutes are fetched from memory once.
    ``period`` is the days that a run spans and the days in a year.
    """
    steps = wallets[0].ends.size // 8
    for first in range(0, steps, stretch):
        for trial in range(len(wallets)):
            if not wallets[trial].error:
                _run_stretch(wallets[trial], first, min(first + stretch, steps), first + stretch >= steps)
    for trial in range(len(wallets)):
        wallet, balances, result = wallets[trial], equities[trial], results[trial]
        balances[-1] = equity(wallet)
        result[ERROR], result[ERROR_TIME] = WAITING if wallet.request_count else wallet.error, wallet.error_time
        if not result[ERROR]:
            result[TRADES], result[FILLS] = wallet.trade_count, wallet.fill_count
            result[DRAWDOWN], profits = max_drawdown_nb(balances), pnls[trial][: wallet.trade_count]
            for i in range(len(objectives)):
                result[FIRST_OBJECTIVE + i] = objective_nb(objectives[i], balances, profits, period[0], period[1])


@kernel
def _cover(route: Route, qty: float, share: float) -> None:
    """Make a lone stop or target cover ``qty``, and scale several by ``share``."""
    book = route.book
    for kind in (STOP_LOSS, TAKE_PROFIT):
        for level in range(book.level_count[kind]):
            book.levels[kind, 2 * level] = qty if book.level_count[kind] == 1 else book.levels[kind, 2 * level] * share
    book.levels_changed = 1


@njit(cache=True, nogil=True, error_model="numpy")
def command_nb(wallets: np.ndarray, command: int, first: int, stop: int, qty: float) -> float:
    """Apply one command to a paused run of one route, and return its equity. ``qty`` is signed."""
    wallet = wallets[0]
    route = route_at(wallet.routes, 0)
    book, kind = route.book, BUY if qty > 0 else SELL
    if command == ADVANCE:
        advance(wallet, first, stop)
    elif command == OPEN:
        cancel_everything(route)
        plan_entry(route, kind)
        planned = 0.0
        for level in range(book.level_count[kind]):
            planned += abs(book.levels[kind, 2 * level])
        _cover(route, abs(qty), abs(qty) / planned if planned else 1.0)
        book.level_count[kind], book.levels[kind, 0], book.levels[kind, 1] = 1, abs(qty), route.cursor.price
        accept_entry(route, kind)
        submit_levels(route, kind)
    elif command == AVERAGE:
        submit(route, qty, route.cursor.price, MARKET, kind, ENTERS)
        fill_market_orders(wallet)
        if route.position.qty != 0:
            _cover(route, abs(route.position.qty), 1.0)
            follow_changes(route)
    elif command == CLOSE:
        close_at_market(route)
    else:
        terminate(route)
    fill_market_orders(wallet)
    return equity(wallet)
