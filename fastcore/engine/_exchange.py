"""Orders, positions and the wallet, kept as Jesse's simulated exchange keeps them."""

import numpy as np

from fastcore.engine._arithmetic import sum_floats
from fastcore.engine._failures import BAD_PRICE, BAD_QTY, BALANCE, FLIP, MARGIN, SPOT_EQUITY, TOO_MANY_ORDERS, fail
from fastcore.engine._jit import inlined, kernel
from fastcore.engine._memory import floats
from fastcore.engine._state import (
    LIMIT,
    MARKET,
    MAX_ORDERS,
    STOP,
    TRADE_COLUMNS,
    UNSET,
    Route,
    Wallet,
    fill_at,
    route_at,
    wallet_at,
)
from fastcore.fills import FILL

_NEAR = 0.00015  # a price this close to the market's makes a market order
_MAINTENANCE_MARGIN = 0.004
_TRADE_WIDTH, _FILL_BYTES = len(TRADE_COLUMNS), FILL.itemsize


@inlined
def position_pnl(route: Route) -> float:
    qty = route.position.qty
    if qty == 0:
        return 0.0
    change = abs(route.cursor.price * qty) - abs(route.position.entry_price * qty)
    return change if qty > 0 else -change


@inlined
def _position_leverage(route: Route) -> float:
    return 1.0 if wallet_at(route.wallet, 0).spot else route.leverage


@inlined
def position_cost(route: Route) -> float:
    position = route.position
    return position.entry_price * abs(position.qty) / _position_leverage(route) if position.qty else np.nan


@inlined
def liquidation_price(route: Route) -> float:
    wallet, position = wallet_at(route.wallet, 0), route.position
    if not wallet.isolated or position.qty == 0:
        return np.nan
    if position.qty > 0:
        return position.entry_price * (1 - 1 / route.leverage + _MAINTENANCE_MARGIN)
    return position.entry_price * (1 + 1 / route.leverage - _MAINTENANCE_MARGIN)


@kernel
def available_margin(wallet: Wallet) -> float:
    if wallet.spot:
        return wallet.balance
    spent = 0.0
    for number in range(wallet.route_count):
        route = route_at(wallet.routes, number)
        if route.position.qty != 0:
            spent = spent + position_cost(route) - position_pnl(route)
        buys, sells = route.book.stranded_buys, route.book.stranded_sells
        for i in range(route.book.count):
            order = route.book.orders[i]
            if not order.reduce_only:
                buys += max(order.qty, 0.0) * order.price
                sells -= min(order.qty, 0.0) * order.price
        if buys or sells:
            spent += max(buys, sells) / wallet.leverage
    return wallet.balance - spent


@inlined
def _waiting_purchases(route: Route) -> float:
    value = 0.0
    for i in range(route.book.count):
        value += max(route.book.orders[i].qty, 0.0) * route.book.orders[i].price
    return value


@kernel
def portfolio_value(route: Route) -> float:
    """Jesse's, which multiplies open profits by the leverage, and on spot sees only this route's waiting purchases."""
    wallet, held = wallet_at(route.wallet, 0), 0.0
    for number in range(wallet.route_count):
        other = route_at(wallet.routes, number)
        held += abs(other.cursor.price * other.position.qty) if wallet.spot else position_pnl(other)
    return (_waiting_purchases(route) + held if wallet.spot else held) * route.leverage + wallet.balance


@kernel
def equity(wallet: Wallet) -> float:
    total = wallet.balance
    for number in range(wallet.route_count):
        route = route_at(wallet.routes, number)
        total += position_pnl(route)
        if wallet.spot and wallet.equity_route == UNSET and _waiting_purchases(route):
            fail(wallet, SPOT_EQUITY)
    return portfolio_value(route_at(wallet.routes, max(wallet.equity_route, 0))) if wallet.spot else total


@kernel
def _count_resting_sale(route: Route, order_type: int, qty: float) -> None:
    if order_type == STOP:
        route.book.stop_sales = sum_floats(route.book.stop_sales, qty)
    elif order_type == LIMIT:
        route.book.limit_sales = sum_floats(route.book.limit_sales, qty)


@kernel
def submit(route: Route, qty: float, price: float, order_type: int, level_kind: int, reduce_only: bool) -> None:
    """Place an order. ``qty`` is signed, and ``level_kind`` is the kind of level that it came from."""
    wallet, book = wallet_at(route.wallet, 0), route.book
    if not 0 < abs(qty) < np.inf:
        fail(wallet, BAD_QTY)
    elif not price > 0:
        fail(wallet, BAD_PRICE)
    elif book.count == MAX_ORDERS:
        fail(wallet, TOO_MANY_ORDERS)
    elif not wallet.spot:
        if not reduce_only and abs(qty * price) / wallet.leverage > available_margin(wallet):
            fail(wallet, MARGIN)
    elif qty > 0:
        wallet.balance = sum_floats(wallet.balance, -qty * price)
        if not wallet.balance >= 0:
            fail(wallet, BALANCE)
    else:
        _count_resting_sale(route, order_type, -qty)
        promised = book.stop_sales if order_type == STOP else book.limit_sales
        if (sum_floats(-qty, promised) if order_type == MARKET else promised) > route.position.coins:
            fail(wallet, BALANCE)
    if wallet.error:
        return
    order = book.orders[book.count]
    order.qty, order.price, order.serial, order.type = qty, price, wallet.order_serial, order_type
    order.level_kind, order.reduce_only, order.gapped = level_kind, reduce_only, 0
    book.count += 1
    wallet.order_serial += 1
    wallet.market_orders += order_type == MARKET
    if not book.has_entries:
        book.has_entries, book.entry_side = 1, 1 if qty > 0 else -1


@inlined
def submit_at(route: Route, qty: float, price: float, level_kind: int, reduce_only: bool) -> None:
    """Place the order that would fill at ``price``: a limit if that is better than the market, a stop if worse."""
    current = route.cursor.price
    if abs(1 - price / current) <= _NEAR:
        # An entry is moved to the market's price, but an exit keeps its own.
        submit(route, qty, price if reduce_only else current, MARKET, level_kind, reduce_only)
    else:
        submit(route, qty, price, LIMIT if (price < current) == (qty > 0) else STOP, level_kind, reduce_only)


@inlined
def remove(route: Route, place: int) -> None:
    book = route.book
    wallet_at(route.wallet, 0).market_orders -= book.orders[place].type == MARKET
    book.count -= 1
    for i in range(place, book.count):
        book.orders[i] = book.orders[i + 1]


@kernel
def cancel(route: Route, place: int) -> None:
    wallet, order = wallet_at(route.wallet, 0), route.book.orders[place]
    if wallet.spot and order.qty > 0:
        wallet.balance = sum_floats(wallet.balance, order.qty * order.price)
    elif wallet.spot:
        # Jesse releases a cancelled sale twice, which decides the later sales that it refuses.
        for _ in range(2):
            _count_resting_sale(route, np.int64(order.type), order.qty)
    remove(route, place)


@inlined
def cancel_all(route: Route) -> None:
    while route.book.count:
        cancel(route, np.int64(0))


@inlined
def has_room_for_fill(wallet: Wallet) -> bool:
    return wallet.fill_count * _FILL_BYTES < wallet.fills.size


@kernel
def settle(route: Route) -> None:
    """Book the order in ``book.filled`` to the wallet, the position and the trade."""
    wallet, position, order = wallet_at(route.wallet, 0), route.position, route.book.filled
    qty, price, held = order.qty, order.price, position.qty
    filled = -held if order.reduce_only and held != 0 and abs(qty) > abs(held) else qty
    value = abs(filled) * price
    position.fees += wallet.fee * value
    if qty > 0:
        position.bought += abs(filled)
        position.bought_value += value
    else:
        position.sold += abs(filled)
        position.sold_value += value

    received = qty
    if not wallet.spot:
        wallet.balance -= value * wallet.fee
    elif qty > 0:
        received = qty * (1 - wallet.fee)  # the fee of a spot purchase is taken in coins
        position.coins = sum_floats(position.coins, received)
    else:
        _count_resting_sale(route, np.int64(order.type), qty)
        delivered = min(-qty, position.coins)
        wallet.balance = sum_floats(wallet.balance, delivered * price * (1 - wallet.fee))
        position.coins = sum_floats(position.coins, -delivered)

    position.previous_qty, pnl = held, 0.0
    if held == 0:
        position.qty, position.entry_price = received, price
        position.exit_price, position.opened_at = np.nan, wallet.time
    elif held * qty > 0:
        position.entry_price = (abs(qty) * price + abs(held) * position.entry_price) / (abs(qty) + abs(held))
        position.qty = sum_floats(held, received)
    else:
        if abs(filled) > abs(held):
            fail(wallet, FLIP)
        if not wallet.spot:
            wallet.balance -= filled * (price - position.entry_price)
        position.qty = sum_floats(held, filled)
        if position.qty == 0:
            pnl = _close_trade(route, price)

    if has_room_for_fill(wallet):
        fill = fill_at(wallet.fills, wallet.fill_count)
        fill.time, fill.route, fill.qty, fill.price = wallet.time, route.number, filled, price
        fill.fee, fill.kind, fill.held, fill.pnl = wallet.fee * value, order.type, position.qty, pnl
    wallet.fill_count += 1  # past the room too, so that the caller learns how much is needed


@inlined
def _close_trade(route: Route, price: float) -> float:
    """Record the trade, and return its profit after fees."""
    wallet, position = wallet_at(route.wallet, 0), route.position
    position.exit_price, position.closed_at = price, wallet.time
    bought_at, sold_at = position.bought_value / position.bought, position.sold_value / position.sold
    is_long = position.previous_qty > 0
    qty = position.bought if is_long else position.sold
    pnl = qty * (sold_at - bought_at) - position.fees
    trade, wallet.last_trade_leverage = wallet.last_trade, _position_leverage(route)
    trade[0], trade[1] = 1.0 if is_long else -1.0, qty
    trade[2], trade[3] = (bought_at, sold_at) if is_long else (sold_at, bought_at)
    trade[4], trade[5], trade[6], trade[7] = position.opened_at, wallet.time, position.fees, pnl
    floats(wallet.pnls)[wallet.trade_count] = pnl
    if wallet.trades.size:
        for column in range(_TRADE_WIDTH):
            floats(wallet.trades)[wallet.trade_count * _TRADE_WIDTH + column] = trade[column]
    wallet.trade_count += 1
    wallet.closed_trades += 1
    position.trades_count += 1
    position.bought = position.bought_value = position.sold = position.sold_value = position.fees = 0.0
    return pnl
