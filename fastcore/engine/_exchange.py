"""Orders, the wallet and the position, kept as Jesse's simulated exchange keeps them."""

import numpy as np

from fastcore.engine._arithmetic import sum_floats
from fastcore.engine._memory import (
    BAD_PRICE,
    BAD_QTY,
    BALANCE,
    FILL_COLUMNS,
    FLIP,
    LIMIT,
    MARGIN,
    MARKET,
    MAX_ORDERS,
    STOP,
    TOO_MANY_ORDERS,
    TRADE_COLUMNS,
    Run,
    fail,
    floats,
    inlined,
    kernel,
)

_NEAR = 0.00015  # a price this close to the market's makes a market order
_MAINTENANCE_MARGIN = 0.004
_TRADE_WIDTH, _FILL_WIDTH = len(TRADE_COLUMNS), len(FILL_COLUMNS)


@kernel
def position_pnl(run: Run) -> float:
    if run.qty == 0:
        return 0.0
    change = abs(run.price * run.qty) - abs(run.entry_price * run.qty)
    return change if run.qty > 0 else -change


@kernel
def position_cost(run: Run) -> float:
    return run.entry_price * abs(run.qty) / run.leverage if run.qty != 0 else np.nan


@kernel
def liquidation_price(run: Run) -> float:
    if not run.isolated or run.qty == 0:
        return np.nan
    if run.qty > 0:
        return run.entry_price * (1 - 1 / run.leverage + _MAINTENANCE_MARGIN)
    return run.entry_price * (1 + 1 / run.leverage - _MAINTENANCE_MARGIN)


@inlined
def available_margin(run: Run) -> float:
    if run.spot:
        return run.balance
    buys, sells = run.stranded_buys, run.stranded_sells
    for i in range(run.order_count):
        order = run.orders[i]
        if not order.reduces:
            buys += max(order.qty, 0.0) * order.price
            sells -= min(order.qty, 0.0) * order.price
    spent = position_cost(run) - position_pnl(run) if run.qty != 0 else 0.0
    return run.balance - (spent + max(buys, sells) / run.leverage)


@kernel
def equity(run: Run) -> float:
    if not run.spot:
        return run.balance + position_pnl(run)
    reserved = 0.0
    for i in range(run.order_count):
        reserved += max(run.orders[i].qty, 0.0) * run.orders[i].price
    return reserved + abs(run.price * run.qty) + run.balance


@kernel
def _count_resting_sale(run: Run, order_type: int, qty: float) -> None:
    if order_type == STOP:
        run.stop_sum = sum_floats(run.stop_sum, qty)
    elif order_type == LIMIT:
        run.limit_sum = sum_floats(run.limit_sum, qty)


@kernel
def submit(run: Run, qty: float, price: float, order_type: int, via: int, reduces: bool) -> None:
    """Place an order. ``qty`` is signed, and ``via`` is the kind of level that it came from."""
    if not 0 < abs(qty) < np.inf:
        fail(run, BAD_QTY)
    elif not price > 0:
        fail(run, BAD_PRICE)
    elif run.order_count == MAX_ORDERS:
        fail(run, TOO_MANY_ORDERS)
    elif not run.spot:
        if not reduces and abs(qty * price) / run.leverage > available_margin(run):
            fail(run, MARGIN)
    elif qty > 0:
        run.balance = sum_floats(run.balance, -qty * price)
        if not run.balance >= 0:
            fail(run, BALANCE)
    else:
        _count_resting_sale(run, order_type, -qty)
        promised = run.stop_sum if order_type == STOP else run.limit_sum
        if (sum_floats(-qty, promised) if order_type == MARKET else promised) > run.coins:
            fail(run, BALANCE)
    if run.error:
        return
    order = run.orders[run.order_count]
    order.qty, order.price, order.type, order.via, order.reduces, order.gapped = qty, price, order_type, via, reduces, 0
    run.order_count += 1
    if not run.has_orders:
        run.has_orders, run.first_side = 1, 1 if qty > 0 else -1


@inlined
def submit_at(run: Run, qty: float, price: float, via: int, reduces: bool) -> None:
    """Place the order that would fill at ``price``: a limit if that is better than the market, a stop if worse."""
    if abs(1 - price / run.price) <= _NEAR:
        # An entry is moved to the market's price, but an exit keeps its own.
        submit(run, qty, price if reduces else run.price, MARKET, via, reduces)
    else:
        submit(run, qty, price, LIMIT if (price < run.price) == (qty > 0) else STOP, via, reduces)


@inlined
def remove(run: Run, position: int) -> None:
    run.order_count -= 1
    for i in range(position, run.order_count):
        run.orders[i] = run.orders[i + 1]


@kernel
def cancel(run: Run, position: int) -> None:
    order = run.orders[position]
    if run.spot and order.qty > 0:
        run.balance = sum_floats(run.balance, order.qty * order.price)
    elif run.spot:
        # Jesse releases a cancelled sale twice, which decides the later sales that it refuses.
        for _ in range(2):
            _count_resting_sale(run, np.int64(order.type), order.qty)
    remove(run, position)


@kernel
def cancel_all(run: Run) -> None:
    while run.order_count:
        cancel(run, np.int64(0))


@kernel
def settle(run: Run, reduces: bool) -> None:
    """Book the order in ``run.fired_*`` to the wallet, the position and the trade."""
    qty, price, held = run.fired_qty, run.fired_price, run.qty
    filled = -held if reduces and held != 0 and abs(qty) > abs(held) else qty
    value = abs(filled) * price
    run.fees += run.fee * value
    if qty > 0:
        run.bought += abs(filled)
        run.bought_value += value
    else:
        run.sold += abs(filled)
        run.sold_value += value
    if run.fill_count < run.fill_room:
        fill = floats(run.fills + 8 * _FILL_WIDTH * run.fill_count)
        fill[0], fill[1], fill[2], fill[3] = run.time, filled, price, run.fee * value
        run.fill_count += 1

    received = qty
    if not run.spot:
        run.balance -= value * run.fee
    elif qty > 0:
        received = qty * (1 - run.fee)  # the fee of a spot purchase is taken in coins
        run.coins = sum_floats(run.coins, received)
    else:
        _count_resting_sale(run, run.fired_type, qty)
        delivered = min(-qty, run.coins)
        run.balance = sum_floats(run.balance, delivered * price * (1 - run.fee))
        run.coins = sum_floats(run.coins, -delivered)

    run.previous_qty = held
    if held == 0:
        run.qty, run.entry_price, run.exit_price, run.opened_at = received, price, np.nan, run.time
    elif held * qty > 0:
        run.entry_price = (abs(qty) * price + abs(held) * run.entry_price) / (abs(qty) + abs(held))
        run.qty = sum_floats(held, received)
    else:
        if abs(filled) > abs(held):
            fail(run, FLIP)
        if not run.spot:
            run.balance -= filled * (price - run.entry_price)
        run.qty = sum_floats(held, filled)
        if run.qty == 0:
            _close_trade(run, price)


@kernel
def _close_trade(run: Run, price: float) -> None:
    run.exit_price, run.closed_at = price, run.time
    bought_at, sold_at = run.bought_value / run.bought, run.sold_value / run.sold
    is_long = run.previous_qty > 0
    qty = run.bought if is_long else run.sold
    trade = run.last_trade
    trade[0], trade[1] = 1.0 if is_long else -1.0, qty
    trade[2], trade[3] = (bought_at, sold_at) if is_long else (sold_at, bought_at)
    trade[4], trade[5], trade[6], trade[7] = run.opened_at, run.time, run.fees, qty * (sold_at - bought_at) - run.fees
    floats(run.pnls)[run.recorded] = trade[7]
    if run.trades:
        for column in range(_TRADE_WIDTH):
            floats(run.trades)[run.recorded * _TRADE_WIDTH + column] = trade[column]
    run.recorded += 1
    run.trades_count += 1
    run.bought = run.bought_value = run.sold = run.sold_value = run.fees = 0.0
