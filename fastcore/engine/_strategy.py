"""The life of Jesse's ``Strategy`` class: when hooks run, and how the levels that they set become orders."""

import numpy as np

from fastcore.engine._exchange import cancel, cancel_all, position_pnl, remove, settle, submit, submit_at
from fastcore.engine._interpreter import interpret
from fastcore.engine._memory import (
    BAD_PRICE,
    BOTH_SIDES,
    BUY,
    LATE_EXIT,
    MARKET,
    NO_ENTRY,
    SAME_EXITS,
    SELL,
    SPOT_EXIT,
    SPOT_SHORT,
    STOP_LOSS,
    SUBMITTED,
    TAKE_PROFIT,
    TOO_MANY_ORDERS,
    UNSET,
    Run,
    codes,
    fail,
    inlined,
    kernel,
)
from fastcore.tree import HOOKS

(
    _BEFORE, _SHOULD_LONG, _SHOULD_SHORT, _GO_LONG, _GO_SHORT, _FILTERS, _SHOULD_CANCEL, _UPDATE, _AFTER,
    _BEFORE_TERMINATE, _ON_OPEN, _ON_INCREASED, _ON_REDUCED, _ON_CLOSE, _ON_CANCEL,
) = codes(len(HOOKS))  # fmt: skip
ENTERS, REDUCES = np.False_, np.True_
MAX_FILLS_AT_ONCE = 10_000  # hooks that answer each fill with another would never end


@kernel
def _call(run: Run, hook: int) -> bool:
    start = run.hooks[hook]
    return interpret(run, start) if start >= 0 else hook in (_FILTERS, _SHOULD_CANCEL)


@inlined
def _same_levels(run: Run, kind: int, other: int) -> bool:
    same = run.level_count[kind] == run.level_count[other]
    for i in range(2 * run.level_count[kind]):
        same &= run.levels[kind, i] == run.levels[other, i]
    return same


@inlined
def accept_levels(run: Run, kind: int) -> None:
    run.level_count[kind + SUBMITTED] = run.level_count[kind]
    for i in range(2 * run.level_count[kind]):
        run.levels[kind + SUBMITTED, i] = run.levels[kind, i]
        if i % 2 and run.levels[kind, i] <= 0:
            fail(run, BAD_PRICE)


@kernel
def submit_levels(run: Run, kind: int) -> None:
    is_exit = kind >= STOP_LOSS
    side = -np.sign(run.qty) if is_exit else 1.0 if kind == BUY else -1.0
    for level in range(run.level_count[kind + SUBMITTED]):
        qty, price = run.levels[kind + SUBMITTED, 2 * level], run.levels[kind + SUBMITTED, 2 * level + 1]
        if is_exit and price == np.inf:
            fail(run, BAD_PRICE)
        submit_at(run, side * abs(qty), price, kind, is_exit)


@inlined
def _reset(run: Run) -> None:
    for kind in range(2 * SUBMITTED):
        run.level_count[kind] = UNSET
    run.has_orders = run.increased_count = run.reduced_count = run.unread = 0


@kernel
def cancel_everything(run: Run) -> None:
    cancel_all(run)
    _reset(run)
    _call(run, _ON_CANCEL)


@kernel
def follow_changes(run: Run) -> None:
    """Replace the orders of each kind whose levels the strategy has changed."""
    if run.qty == 0 or not run.unread:
        return
    run.unread = 0
    entry = BUY if run.qty > 0 else SELL
    run.level_count[entry] = max(run.level_count[entry], 0)
    for kind in (entry, STOP_LOSS, TAKE_PROFIT):
        if run.level_count[kind] == UNSET or _same_levels(run, kind, kind + SUBMITTED):
            continue
        accept_levels(run, kind)
        i = np.int64(0)
        while i < run.order_count:
            if run.orders[i].via == kind:
                cancel(run, i)
            else:
                i += 1
        submit_levels(run, kind)
    if run.level_count[STOP_LOSS] > 0 and _same_levels(run, STOP_LOSS, TAKE_PROFIT):
        fail(run, SAME_EXITS)


@kernel
def _submit_planned_exits(run: Run) -> None:
    """Place the exits set with the entry. One on the wrong side of the entry price leaves at the market."""
    side = np.sign(run.qty)
    for kind in (STOP_LOSS, TAKE_PROFIT):
        if run.level_count[kind] == UNSET:
            continue
        if run.level_count[kind + SUBMITTED] == UNSET:
            fail(run, LATE_EXIT)
        for level in range(run.level_count[kind + SUBMITTED]):
            qty, price = (
                -side * abs(run.levels[kind + SUBMITTED, 2 * level]),
                run.levels[kind + SUBMITTED, 2 * level + 1],
            )
            gain = (price - run.entry_price) * side
            if gain >= 0 if kind == STOP_LOSS else gain <= 0:
                submit(run, qty, run.price, MARKET, kind, ENTERS)
            else:
                submit_at(run, qty, price, kind, REDUCES)


@kernel
def book(run: Run, reduces: bool) -> None:
    """Settle the order in ``run.fired_*`` and tell the strategy."""
    settle(run, reduces)
    if run.previous_qty == 0:
        run.increased_count = run.unread = 1
        _submit_planned_exits(run)
        hook = _ON_OPEN
    elif run.qty == 0:
        run.last_trade_index = run.index
        cancel_everything(run)
        hook = _ON_CLOSE
    elif abs(run.qty) > abs(run.previous_qty):
        run.increased_count += 1
        hook = _ON_INCREASED
    else:
        run.reduced_count += 1
        hook = _ON_REDUCED
    _call(run, hook)
    follow_changes(run)


@kernel
def fill(run: Run, position: int, price: float) -> None:
    order = run.orders[position]
    reduces = order.reduces != 0
    if price != order.price and not reduces:
        # Jesse looks up the margin held for an entry by its price, so one filled across a gap is never released.
        run.stranded_buys += max(order.qty, 0.0) * order.price
        run.stranded_sells -= min(order.qty, 0.0) * order.price
    run.fired_qty, run.fired_price, run.fired_type, run.fired_via = order.qty, price, order.type, order.via
    remove(run, position)
    book(run, reduces)


@kernel
def fill_market_orders(run: Run) -> None:
    i, fills = np.int64(0), 0
    while i < run.order_count and not run.error:
        if run.orders[i].type == MARKET:
            fill(run, i, run.orders[i].price)
            i, fills = np.int64(0), fills + 1
            if fills > MAX_FILLS_AT_ONCE:
                fail(run, TOO_MANY_ORDERS)
        else:
            i += 1


@kernel
def plan_entry(run: Run, kind: int) -> None:
    _call(run, _GO_LONG if kind == BUY else _GO_SHORT)


@kernel
def accept_entry(run: Run, kind: int) -> None:
    if run.level_count[kind] == UNSET:
        fail(run, NO_ENTRY)
    accept_levels(run, kind)
    for exit_kind in (TAKE_PROFIT, STOP_LOSS):
        if run.level_count[exit_kind] != UNSET:
            if run.spot:
                fail(run, SPOT_EXIT)
            accept_levels(run, exit_kind)


@kernel
def decide(run: Run) -> None:
    """Run the strategy on a bar that has just closed."""
    _call(run, _BEFORE)
    if run.qty == 0 and run.has_orders and _call(run, _SHOULD_CANCEL):
        cancel_everything(run)
    if run.qty != 0:
        _call(run, _UPDATE)
        follow_changes(run)
    fill_market_orders(run)
    if run.qty == 0 and not run.has_orders:
        _reset(run)
        short = _call(run, _SHOULD_SHORT)
        if short and run.spot:
            fail(run, SPOT_SHORT)
        long = _call(run, _SHOULD_LONG)
        if long and short:
            fail(run, BOTH_SIDES)
        elif long or short:
            kind = BUY if long else SELL
            plan_entry(run, kind)
            accept_entry(run, kind)
            if _call(run, _FILTERS):
                submit_levels(run, kind)
            else:
                _reset(run)
    _call(run, _AFTER)
    run.index += 1


@kernel
def close_at_market(run: Run) -> None:
    if run.spot:
        cancel_all(run)
    submit(run, -run.qty, run.price, MARKET, SELL if run.qty > 0 else BUY, REDUCES)


@kernel
def terminate(run: Run) -> None:
    """Leave an order that closes what is still open."""
    _call(run, _BEFORE_TERMINATE)
    follow_changes(run)
    fill_market_orders(run)
    if run.qty != 0:
        run.open_trades, run.open_pl = 1, position_pnl(run)
        close_at_market(run)
    elif run.has_orders:
        cancel_everything(run)
