"""The compiled functions that Python calls. Everything else in the loop is compiled into these."""

import numpy as np
from numba import njit

from fastcore.checks import Floats, Ints
from fastcore.engine._arithmetic import is_true, operate_on_columns
from fastcore.engine._exchange import equity, submit
from fastcore.engine._matching import WHEN_FLAT, WHEN_LONG, WHEN_SHORT, advance
from fastcore.engine._memory import (
    BUY,
    GATE_BLOCK,
    MARKET,
    SELL,
    STOP_LOSS,
    TAKE_PROFIT,
    WAITING,
    Run,
    codes,
    floats,
    ints,
    kernel,
    octets,
)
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
from fastcore.metrics import max_drawdown_nb, objective_nb

ADVANCE, OPEN, AVERAGE, CLOSE, FINISH = codes(5)
# A row of results holds these, and then the objectives.
ERROR, ERROR_TIME, TRADES, DRAWDOWN, FIRST_OBJECTIVE = range(5)
# What a gate's slot is loaded with.
FROM_COLUMN, FROM_REGISTER = -1, -2
_STRETCH = 1024  # steps


@kernel
def _mark_waking_bars(run: Run, start: int, stop: int, gates: Ints, slots: Ints, scratch: Floats) -> None:
    """Evaluate the three gates on some bars, a block at a time so that the work stays in the first cache.

    Row i of ``gates`` fills slot i. The last row names the slots of the gates themselves.
    """
    count = len(gates) - 1
    for i in range(count):
        slots[i] = np.int64(scratch.ctypes.data) + 8 * GATE_BLOCK * i
        if gates[i, 0] == FROM_REGISTER:
            block, value = floats(slots[i]), floats(run.registers)[gates[i, 1]]
            for j in range(GATE_BLOCK):
                block[j] = value
    for first in range(start, stop, GATE_BLOCK):
        size = min(GATE_BLOCK, stop - first)
        for i in range(count):
            operation, a, b = gates[i, 0], gates[i, 1], gates[i, 2]
            if operation == FROM_COLUMN:
                slots[i] = ints(run.columns)[a] + 8 * first
            elif operation != FROM_REGISTER:
                operate_on_columns(operation, floats(slots[i]), floats(slots[a]), floats(slots[b]), size)
        flat, long, short = (
            floats(slots[gates[count, 0]]),
            floats(slots[gates[count, 1]]),
            floats(slots[gates[count, 2]]),
        )
        wake = octets(run.wake + first)
        for j in range(size):
            wake[j] = is_true(flat[j]) * WHEN_FLAT + is_true(long[j]) * WHEN_LONG + is_true(short[j]) * WHEN_SHORT


@njit(cache=True, nogil=True, error_model="numpy")
def run_trials_nb(
    runs: np.ndarray,
    registers: Floats,
    columns: Ints,
    gates: Ints,
    objectives: Ints,
    period: tuple[float, float],
    equities: Floats,
    results: Floats,
) -> None:
    """Take each of ``runs`` from its start to its end, with its own row of the other tables.

    ``period`` is the days that a run spans and the days in a year. A row of ``results`` with an error is the caller's
    to fill in.
    """
    scratch, slots = np.empty(GATE_BLOCK * len(gates)), np.empty(len(gates), np.int64)
    wake, own_registers = np.zeros(runs[0].bar_count + 1, np.uint8), registers.copy()
    steps, bars = runs[0].step_count, ints(runs[0].bars)
    pnls = np.empty((len(runs), ints(runs[0].decided)[steps] + 1))
    for trial in range(len(runs)):
        run = runs[trial]
        run.registers, run.columns = own_registers[trial].ctypes.data, columns[trial].ctypes.data
        run.wake, run.equity, run.pnls = wake.ctypes.data, equities[trial].ctypes.data, pnls[trial].ctypes.data
        equities[trial, 0] = run.balance
    # All trials cross one stretch of the market before any goes on, so that its minutes are fetched from memory once.
    for first in range(0, steps, _STRETCH):
        stop = min(first + _STRETCH, steps)
        for trial in range(len(runs)):
            if not runs[trial].error:
                _mark_waking_bars(runs[trial], bars[first], bars[stop - 1] + 1, gates, slots, scratch)
                advance(runs[trial], first, stop)
    for trial in range(len(runs)):
        run, balances, result = runs[trial], equities[trial], results[trial]
        if not run.error:
            terminate(run)
            fill_market_orders(run)
        balances[-1] = equity(run)
        result[ERROR], result[ERROR_TIME] = WAITING if run.request_count else run.error, run.error_time
        if not result[ERROR]:
            result[TRADES], result[DRAWDOWN] = run.recorded, max_drawdown_nb(balances)
            profits = pnls[trial][: run.recorded]
            for i in range(len(objectives)):
                result[FIRST_OBJECTIVE + i] = objective_nb(objectives[i], balances, profits, period[0], period[1])
    # Numba frees an array after its last use by name, and these are used through their addresses.
    own_registers[0, 0] = wake[0]


@kernel
def _cover(run: Run, qty: float, share: float) -> None:
    """Make a lone stop or target cover ``qty``, and scale several by ``share``."""
    for kind in (STOP_LOSS, TAKE_PROFIT):
        for level in range(run.level_count[kind]):
            run.levels[kind, 2 * level] = qty if run.level_count[kind] == 1 else run.levels[kind, 2 * level] * share
    run.unread = 1


@njit(cache=True, nogil=True, error_model="numpy")
def command_nb(runs: np.ndarray, command: int, first: int, stop: int, qty: float) -> float:
    """Apply one command to a paused run, and return its equity. ``qty`` is signed."""
    run = runs[0]
    kind = BUY if qty > 0 else SELL
    if command == ADVANCE:
        advance(run, first, stop)
    elif command == OPEN:
        cancel_everything(run)
        plan_entry(run, kind)
        planned = 0.0
        for level in range(run.level_count[kind]):
            planned += abs(run.levels[kind, 2 * level])
        _cover(run, abs(qty), abs(qty) / planned if planned else 1.0)
        run.level_count[kind], run.levels[kind, 0], run.levels[kind, 1] = 1, abs(qty), run.price
        accept_entry(run, kind)
        submit_levels(run, kind)
    elif command == AVERAGE:
        submit(run, qty, run.price, MARKET, kind, ENTERS)
        fill_market_orders(run)
        if run.qty != 0:
            _cover(run, abs(run.qty), 1.0)
            follow_changes(run)
    elif command == CLOSE:
        close_at_market(run)
    else:
        terminate(run)
    fill_market_orders(run)
    return equity(run)
