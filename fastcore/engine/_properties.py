"""What a strategy can read of the account, a position and the run."""

# ruff: noqa: E701 (a table of one-line cases)

from fastcore.engine._exchange import available_margin, liquidation_price, portfolio_value, position_cost, position_pnl
from fastcore.engine._failures import MISSING, fail
from fastcore.engine._jit import codes, inlined, kernel
from fastcore.engine._memory import NONE, encode
from fastcore.engine._state import (
    BUY,
    LIMIT,
    SELL,
    STOP,
    STOP_LOSS,
    SUBMITTED,
    TAKE_PROFIT,
    TRADE_COLUMNS,
    UNSET,
    Route,
    Wallet,
    route_at,
    wallet_at,
)
from fastcore.tree import PROPERTIES

# In the order of PROPERTIES, where the last trade's columns follow its type.
(
    _INDEX, _LAST_TRADE_INDEX, _TIME, _TIMEFRAME, _EXCHANGE_TYPE, _FEE_RATE, _LEVERAGE, _STARTING_BALANCE, _BALANCE,
    _AVAILABLE_MARGIN, _PORTFOLIO_VALUE, _IS_LONG, _IS_SHORT, _IS_OPEN, _IS_CLOSE, _TYPE, _QTY, _PREVIOUS_QTY, _VALUE,
    _PNL, _PNL_PERCENTAGE, _TOTAL_COST, _ENTRY_PRICE, _EXIT_PRICE, _OPENED_AT, _CLOSED_AT, _LIQUIDATION_PRICE,
    _INCREASED, _REDUCED, _TRADES_COUNT, _AVERAGE_ENTRY, _AVERAGE_STOP, _AVERAGE_TARGET, _HAS_LONG, _HAS_SHORT,
    _ORDER_PRICE, _ORDER_QTY, _ORDER_SIDE, _ORDER_TYPE, _ORDER_IS_STOP, _ORDER_IS_TARGET, _TRADE_TYPE,
    *_, _TRADE_PNL_PERCENTAGE, _OPEN_POSITIONS, _DAYS, _ANNUALIZATION,
) = codes(len(PROPERTIES))  # fmt: skip
assert len(TRADE_COLUMNS) == _TRADE_PNL_PERCENTAGE - _TRADE_TYPE, "a property has no case here"

_LONG, _SHORT, _CLOSE, _SPOT, _FUTURES = map(encode, ("long", "short", "close", "spot", "futures"))
_BUY, _SELL, _MARKET, _LIMIT, _STOP = map(encode, ("buy", "sell", "MARKET", "LIMIT", "STOP"))


@inlined
def _or_none(value: float) -> float:
    return NONE if value != value else value


@kernel
def _average_level(route: Route, kind: int) -> float:
    book = route.book
    if book.level_count[kind] <= 0:
        fail(wallet_at(route.wallet, 0), MISSING)
    value = qty = 0.0
    for level in range(book.level_count[kind]):
        value += abs(book.levels[kind, 2 * level] * book.levels[kind, 2 * level + 1])
        qty += abs(book.levels[kind, 2 * level])
    return value / qty


@kernel
def _has_entry_orders(route: Route, kind: int) -> bool:
    book, side = route.book, 1 if kind == BUY else -1
    if route.position.qty != 0:
        return route.position.qty * side > 0
    return book.entry_side == side if book.has_entries else book.level_count[kind] != UNSET


@kernel
def _average_entry(route: Route) -> float:
    counts, position = route.book.level_count, route.position
    if position.qty != 0:
        kind = (BUY if position.qty > 0 else SELL) + SUBMITTED
        return _average_level(route, kind) if counts[kind] > 0 else position.entry_price
    kind = BUY if _has_entry_orders(route, BUY) else SELL
    return _average_level(route, kind) if _has_entry_orders(route, kind) and counts[kind] > 0 else NONE


@kernel
def _open_positions(wallet: Wallet) -> float:
    """Count the routes that hold a position or wait for an entry."""
    count = 0
    for number in range(wallet.route_count):
        route = route_at(wallet.routes, number)
        count += route.position.qty != 0 or route.book.has_entries != 0
    return float(count)


@inlined
def read_property(route: Route, name: int) -> float:
    wallet, position, order = wallet_at(route.wallet, 0), route.position, route.book.filled
    qty = position.qty
    # fmt: off
    if name == _INDEX: return float(route.cursor.index)
    if name == _LAST_TRADE_INDEX: return float(position.last_trade_index)
    if name == _TIME: return wallet.time
    if name == _TIMEFRAME: return route.timeframe
    if name == _EXCHANGE_TYPE: return _SPOT if wallet.spot else _FUTURES
    if name == _FEE_RATE: return wallet.fee
    if name == _LEVERAGE: return route.leverage
    if name == _STARTING_BALANCE: return wallet.starting_balance
    if name == _BALANCE: return wallet.balance
    if name == _AVAILABLE_MARGIN: return available_margin(wallet)
    if name == _PORTFOLIO_VALUE: return portfolio_value(route)
    if name == _IS_LONG: return 1.0 if qty > 0 else 0.0
    if name == _IS_SHORT: return 1.0 if qty < 0 else 0.0
    if name == _IS_OPEN: return 1.0 if qty != 0 else 0.0
    if name == _IS_CLOSE: return 1.0 if qty == 0 else 0.0
    if name == _TYPE: return _LONG if qty > 0 else _SHORT if qty < 0 else _CLOSE
    if name == _QTY: return qty
    if name == _PREVIOUS_QTY: return position.previous_qty
    if name == _VALUE: return abs(route.cursor.price * qty)
    if name == _PNL: return position_pnl(route)
    if name == _PNL_PERCENTAGE: return position_pnl(route) / position_cost(route) * 100 if qty != 0 else 0.0
    if name == _TOTAL_COST: return position_cost(route)
    if name == _ENTRY_PRICE: return position.entry_price if qty != 0 else NONE
    if name == _EXIT_PRICE: return _or_none(position.exit_price)
    if name == _OPENED_AT: return _or_none(position.opened_at)
    if name == _CLOSED_AT: return _or_none(position.closed_at)
    if name == _LIQUIDATION_PRICE: return liquidation_price(route)
    if name == _INCREASED: return float(position.increased_count)
    if name == _REDUCED: return float(position.reduced_count)
    if name == _TRADES_COUNT: return float(position.trades_count)
    if name == _AVERAGE_ENTRY: return _average_entry(route)
    if name == _AVERAGE_STOP: return _average_level(route, STOP_LOSS + SUBMITTED)
    if name == _AVERAGE_TARGET: return _average_level(route, TAKE_PROFIT + SUBMITTED)
    if name == _HAS_LONG: return 1.0 if _has_entry_orders(route, BUY) else 0.0
    if name == _HAS_SHORT: return 1.0 if _has_entry_orders(route, SELL) else 0.0
    if name == _ORDER_PRICE: return order.price
    if name == _ORDER_QTY: return order.qty
    if name == _ORDER_SIDE: return _BUY if order.qty > 0 else _SELL
    if name == _ORDER_TYPE: return _LIMIT if order.type == LIMIT else _STOP if order.type == STOP else _MARKET
    if name == _ORDER_IS_STOP: return 1.0 if order.level_kind == STOP_LOSS else 0.0
    if name == _ORDER_IS_TARGET: return 1.0 if order.level_kind == TAKE_PROFIT else 0.0
    if name == _OPEN_POSITIONS: return _open_positions(wallet)
    if name == _DAYS: return wallet.samples + 1.0
    if name == _ANNUALIZATION: return wallet.annualization
    if not wallet.closed_trades: fail(wallet, MISSING)
    trade = wallet.last_trade
    if name == _TRADE_TYPE: return _LONG if trade[0] > 0 else _SHORT
    if name == _TRADE_PNL_PERCENTAGE: return trade[7] / (trade[2] * trade[1] / wallet.last_trade_leverage) * 100
    return trade[name - _TRADE_TYPE]
    # fmt: on
