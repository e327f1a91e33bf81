"""The life of Jesse's ``Strategy`` class: when hooks run, and how the levels that they set become orders."""

import numpy as np

from fastcore.engine._exchange import cancel, cancel_all, position_pnl, remove, settle, submit, submit_at
from fastcore.engine._failures import (
    BAD_PRICE,
    BOTH_SIDES,
    LATE_EXIT,
    NO_ENTRY,
    SAME_EXITS,
    SPOT_EXIT,
    SPOT_SHORT,
    TOO_MANY_ORDERS,
    fail,
)
from fastcore.engine._interpreter import interpret
from fastcore.engine._jit import codes, inlined, kernel
from fastcore.engine._state import (
    BUY,
    MARKET,
    SELL,
    STOP_LOSS,
    SUBMITTED,
    TAKE_PROFIT,
    UNSET,
    Route,
    Wallet,
    route_at,
    wallet_at,
)
from fastcore.tree import HOOKS

(
    _BEFORE, _SHOULD_LONG, _SHOULD_SHORT, _GO_LONG, _GO_SHORT, _FILTERS, _SHOULD_CANCEL, _UPDATE, _AFTER,
    _BEFORE_TERMINATE, _ON_OPEN, _ON_INCREASED, _ON_REDUCED, _ON_CLOSE, _ON_CANCEL,
) = codes(len(HOOKS))  # fmt: skip
ENTERS, REDUCES = np.False_, np.True_
MAX_FILLS_AT_ONCE = 10_000  # hooks that answer each fill with another would never end
NO_HOOK, RETURNS_TRUE = -1, -2  # in place of a hook's first instruction


@inlined
def _call(route: Route, hook: int) -> bool:
    start = route.strategy.hooks[hook]
    return interpret(route, start) if start >= 0 else start == RETURNS_TRUE


@inlined
def _same_levels(route: Route, kind: int, other: int) -> bool:
    book = route.book
    same = book.level_count[kind] == book.level_count[other]
    for i in range(2 * book.level_count[kind]):
        same &= book.levels[kind, i] == book.levels[other, i]
    return same


@inlined
def _accept_levels(route: Route, kind: int) -> None:
    book = route.book
    book.level_count[kind + SUBMITTED] = book.level_count[kind]
    for level in range(book.level_count[kind]):
        qty, price = book.levels[kind, 2 * level], book.levels[kind, 2 * level + 1]
        book.levels[kind + SUBMITTED, 2 * level], book.levels[kind + SUBMITTED, 2 * level + 1] = qty, price
        if price <= 0:
            fail(wallet_at(route.wallet, 0), BAD_PRICE)


@kernel
def submit_levels(route: Route, kind: int) -> None:
    book, is_exit = route.book, kind >= STOP_LOSS
    side = -np.sign(route.position.qty) if is_exit else 1.0 if kind == BUY else -1.0
    for level in range(book.level_count[kind + SUBMITTED]):
        qty, price = book.levels[kind + SUBMITTED, 2 * level], book.levels[kind + SUBMITTED, 2 * level + 1]
        if is_exit and price == np.inf:
            fail(wallet_at(route.wallet, 0), BAD_PRICE)
        submit_at(route, side * abs(qty), price, kind, is_exit)


@inlined
def _reset(route: Route) -> None:
    for kind in range(2 * SUBMITTED):
        route.book.level_count[kind] = UNSET
    route.book.has_entries = route.book.levels_changed = 0
    route.position.increased_count = route.position.reduced_count = 0


@kernel
def follow_changes(route: Route) -> None:
    """Replace the orders of each kind whose levels the strategy has changed."""
    book = route.book
    if route.position.qty == 0 or not book.levels_changed:
        return
    book.levels_changed = 0
    entry = BUY if route.position.qty > 0 else SELL
    book.level_count[entry] = max(book.level_count[entry], 0)
    for kind in (entry, STOP_LOSS, TAKE_PROFIT):
        if book.level_count[kind] == UNSET or _same_levels(route, kind, kind + SUBMITTED):
            continue
        _accept_levels(route, kind)
        i = np.int64(0)
        while i < book.count:
            if book.orders[i].level_kind == kind:
                cancel(route, i)
            else:
                i += 1
        submit_levels(route, kind)
    if book.level_count[STOP_LOSS] > 0 and _same_levels(route, STOP_LOSS, TAKE_PROFIT):
        fail(wallet_at(route.wallet, 0), SAME_EXITS)


@inlined
def _tell_other_routes(route: Route) -> None:
    """Jesse tells them of each fill and cancellation, and then acts on the levels that they have changed."""
    wallet = wallet_at(route.wallet, 0)
    for number in range(wallet.route_count):
        if number != route.number and route_at(wallet.routes, number).book.levels_changed:
            follow_changes(route_at(wallet.routes, number))


@kernel
def cancel_everything(route: Route) -> None:
    cancel_all(route)
    _reset(route)
    _tell_other_routes(route)
    _call(route, _ON_CANCEL)


@inlined
def _submit_planned_exits(route: Route) -> None:
    """Place the exits set with the entry. One on the wrong side of the entry price leaves at the market."""
    book, side = route.book, np.sign(route.position.qty)
    for kind in (STOP_LOSS, TAKE_PROFIT):
        if book.level_count[kind] == UNSET:
            continue
        if book.level_count[kind + SUBMITTED] == UNSET:
            fail(wallet_at(route.wallet, 0), LATE_EXIT)
        for level in range(book.level_count[kind + SUBMITTED]):
            qty = -side * abs(book.levels[kind + SUBMITTED, 2 * level])
            price = book.levels[kind + SUBMITTED, 2 * level + 1]
            gain = (price - route.position.entry_price) * side
            if gain >= 0 if kind == STOP_LOSS else gain <= 0:
                submit(route, qty, route.cursor.price, MARKET, kind, ENTERS)
            else:
                submit_at(route, qty, price, kind, REDUCES)


@kernel
def complete_fill(route: Route) -> None:
    """Settle the order in ``book.filled`` and tell the strategies."""
    position = route.position
    settle(route)
    _tell_other_routes(route)
    if position.previous_qty == 0:
        position.increased_count = route.book.levels_changed = 1
        _submit_planned_exits(route)
        hook = _ON_OPEN
    elif position.qty == 0:
        position.last_trade_index = route.cursor.index
        cancel_everything(route)
        hook = _ON_CLOSE
    elif abs(position.qty) > abs(position.previous_qty):
        position.increased_count += 1
        hook = _ON_INCREASED
    else:
        position.reduced_count += 1
        hook = _ON_REDUCED
    _call(route, hook)
    follow_changes(route)


@inlined
def fill(route: Route, place: int, price: float) -> None:
    book = route.book
    order, filled = book.orders[place], book.filled
    if price != order.price and not order.reduce_only:
        # Jesse looks up the margin held for an entry by its price, so one filled across a gap is never released.
        book.stranded_buys += max(order.qty, 0.0) * order.price
        book.stranded_sells -= min(order.qty, 0.0) * order.price
    filled.qty, filled.price, filled.type = order.qty, price, order.type
    filled.level_kind, filled.reduce_only = order.level_kind, order.reduce_only
    remove(route, place)
    complete_fill(route)


@kernel
def _fill_oldest_market_order(wallet: Wallet) -> None:
    owner, place, serial = 0, 0, wallet.order_serial
    for number in range(wallet.route_count):
        book = route_at(wallet.routes, number).book
        for i in range(book.count):
            if book.orders[i].type == MARKET and book.orders[i].serial < serial:
                owner, place, serial = number, i, book.orders[i].serial
    route = route_at(wallet.routes, owner)
    fill(route, np.int64(place), route.book.orders[place].price)


@inlined
def fill_market_orders(wallet: Wallet) -> None:
    """Empty the one queue that the market orders of all routes wait in."""
    fills = 0
    while wallet.market_orders and not wallet.error:
        _fill_oldest_market_order(wallet)
        fills += 1
        if fills > MAX_FILLS_AT_ONCE:
            fail(wallet, TOO_MANY_ORDERS)


@inlined
def plan_entry(route: Route, kind: int) -> None:
    _call(route, _GO_LONG if kind == BUY else _GO_SHORT)


@inlined
def accept_entry(route: Route, kind: int) -> None:
    wallet = wallet_at(route.wallet, 0)
    if route.book.level_count[kind] == UNSET:
        fail(wallet, NO_ENTRY)
    _accept_levels(route, kind)
    for exit_kind in (TAKE_PROFIT, STOP_LOSS):
        if route.book.level_count[exit_kind] != UNSET:
            if wallet.spot:
                fail(wallet, SPOT_EXIT)
            _accept_levels(route, exit_kind)


@kernel
def decide(route: Route) -> None:
    """Run the strategy on a bar that has just closed."""
    wallet, position, book = wallet_at(route.wallet, 0), route.position, route.book
    _call(route, _BEFORE)
    if position.qty == 0 and book.has_entries and _call(route, _SHOULD_CANCEL):
        cancel_everything(route)
    if position.qty != 0:
        _call(route, _UPDATE)
        follow_changes(route)
    fill_market_orders(wallet)
    if position.qty == 0 and not book.has_entries:
        _reset(route)
        short = _call(route, _SHOULD_SHORT)
        if short and wallet.spot:
            fail(wallet, SPOT_SHORT)
        long = _call(route, _SHOULD_LONG)
        if long and short:
            fail(wallet, BOTH_SIDES)
        elif long or short:
            kind = BUY if long else SELL
            plan_entry(route, kind)
            accept_entry(route, kind)
            if _call(route, _FILTERS):
                submit_levels(route, kind)
            else:
                _reset(route)
    _call(route, _AFTER)


@inlined
def close_at_market(route: Route) -> None:
    if wallet_at(route.wallet, 0).spot:
        cancel_all(route)
    qty = route.position.qty
    submit(route, -qty, route.cursor.price, MARKET, SELL if qty > 0 else BUY, REDUCES)


@kernel
def terminate(route: Route) -> None:
    """Close what is still open, and cancel what still waits."""
    wallet = wallet_at(route.wallet, 0)
    _call(route, _BEFORE_TERMINATE)
    follow_changes(route)
    fill_market_orders(wallet)
    if route.position.qty != 0:
        wallet.open_trades += 1
        wallet.open_pl += position_pnl(route)
        close_at_market(route)
    elif route.book.has_entries:
        cancel_everything(route)
    fill_market_orders(wallet)
