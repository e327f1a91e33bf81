"""Fills one route's resting orders, minute by minute, within a step that reaches them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fastcore.engine._exchange import has_room_for_fill, liquidation_price
from fastcore.engine._failures import TOO_MANY_ORDERS, fail
from fastcore.engine._jit import inlined, kernel
from fastcore.engine._memory import Span, floats, ints
from fastcore.engine._moments import minute_prices, stand_in_minute
from fastcore.engine._state import BUY, LIMIT, MARKET, STOP, Route, fill_at, wallet_at
from fastcore.engine._strategy import MAX_FILLS_AT_ONCE, complete_fill, fill, fill_market_orders
from fastcore.engine._vectors import LANES, singles_at_least, singles_at_most
from fastcore.market import TIME
from fastcore.times import MINUTE_MS

_SLACK = 1e-6  # more than the rounding of the single-precision ranges that minutes are first screened with
_LOWS = 0x5555  # a low and a high take turns


@inlined
def nearest_levels(route: Route, price: float, liquidation: float) -> tuple[float, float]:
    """Return the prices next below and above ``price`` at which something happens. Between them, nothing does."""
    floor = liquidation if liquidation <= price else -np.inf
    ceiling = liquidation if liquidation >= price else np.inf
    for i in range(route.book.count):
        level = route.book.orders[i].price
        floor = level if floor < level <= price else floor
        ceiling = level if price <= level < ceiling else ceiling
    return floor, ceiling


@inlined
def _nearest_exit(route: Route, order_type: int, price: float) -> float:
    """Return the price of the nearest reducing order of a type, or NaN."""
    nearest, distance = np.nan, np.inf
    for i in range(route.book.count):
        order = route.book.orders[i]
        if order.reduce_only and order.type == order_type and abs(order.price - price) < distance:
            nearest, distance = order.price, abs(order.price - price)
    return nearest


@kernel
def _fill_in_minute(route: Route, place: int, price: float) -> None:
    """Fill an order, and record with it what tells whether the minute could have gone another way."""
    wallet = wallet_at(route.wallet, 0)
    number, recorded = wallet.fill_count, has_room_for_fill(wallet)
    if recorded:
        record = fill_at(wallet.fills, number)
        record.stop, record.target = _nearest_exit(route, STOP, price), _nearest_exit(route, LIMIT, price)
        record.open, record.close, record.high, record.low, _ = minute_prices(route, wallet.step, route.cursor.row)
    fill(route, place, price)
    if recorded:
        fill_at(wallet.fills, number).next_stop = _nearest_exit(route, STOP, price)


@inlined
def _fill_gap(route: Route, previous: float, opening: float) -> bool:
    """Fill, at the open, the orders that the jump from the last close passed, nearest first."""
    book, rising, marked = route.book, opening > previous, 0
    for i in range(book.count):
        order = book.orders[i]
        passed = min(previous, opening) <= order.price <= max(previous, opening)
        order.gapped = passed and order.type == (STOP if rising == (order.qty > 0) else LIMIT)
        marked += order.gapped
    if marked:
        stand_in_minute(route, opening, opening, opening, 0.0)
    for _ in range(marked):
        best, distance = -1, np.inf
        for i in range(book.count):
            if book.orders[i].gapped and abs(book.orders[i].price - previous) < distance:
                best, distance = i, abs(book.orders[i].price - previous)
        if best >= 0:
            _fill_in_minute(route, np.int64(best), opening)
    return marked > 0


@inlined
def _next_to_fill(route: Route, opening: float, close: float, high: float, low: float, by_path: bool) -> int:
    """Pick an order within a minute's range, or -1. A rising minute visits its low first, a falling one its high."""
    best, best_is_late, best_distance = -1, True, np.inf
    for i in range(route.book.count):
        price = route.book.orders[i].price
        if low <= price <= high:
            if not by_path:
                return i
            is_late = price != opening and (price > opening) != (opening > close)
            distance = abs(price - opening)
            if best_is_late > is_late or (best_is_late == is_late and distance < best_distance):
                best, best_is_late, best_distance = i, is_late, distance
    return best


@inlined
def _fill_minute(
    route: Route, opening: float, close: float, high: float, low: float, volume: float, by_path: bool
) -> bool:
    """Fill the orders within one minute, each in what is left of it after the last. Say whether any filled."""
    wallet = wallet_at(route.wallet, 0)
    for fills in range(MAX_FILLS_AT_ONCE):
        # On gapless candles, Jesse sorts by path only until the first fill, and then goes by order of submission.
        chosen = _next_to_fill(route, opening, close, high, low, wallet.sparse != 0 or (by_path and fills == 0))
        if chosen < 0 or wallet.error:
            return fills > 0
        price = route.book.orders[chosen].price
        if price == opening:
            stand_in_minute(route, close, high, low, volume)
        elif (price < opening) == (close >= opening):
            stand_in_minute(route, price, max(opening, price), min(opening, price), volume)
        elif close >= opening:
            stand_in_minute(route, price, price, low, volume)
            low = min(price, close)
        else:
            stand_in_minute(route, price, high, price, volume)
            high = max(price, close)
        opening = price
        _fill_in_minute(route, chosen, price)
    fail(wallet, TOO_MANY_ORDERS)
    return True


@inlined
def liquidate_within(route: Route, low: float, high: float) -> None:
    if low <= liquidation_price(route) <= high:
        order, position = route.book.filled, route.position
        order.qty, order.type, order.level_kind, order.reduce_only = -position.qty, MARKET, BUY, 1
        order.price = position.entry_price * (1 - np.sign(position.qty) / route.leverage)
        complete_fill(route)


@inlined
def _first_reaching(reach: Span, row: int, stop: int, floor: float, ceiling: float) -> int:
    """Return the first row from ``row`` whose range is not between the two prices, or one from ``stop`` on."""
    while row < stop:
        lows, highs = singles_at_most(reach, 2 * row, floor), singles_at_least(reach, 2 * row, ceiling)
        found = lows & _LOWS | highs & ~_LOWS
        if found:
            return row + trailing_zeros(found) // 2
        row += LANES // 2
    return row


@kernel
def match_step(route: Route, step: int) -> None:
    """Go through the minutes of a step, stopping only at those that reach a level."""
    wallet, feed = wallet_at(route.wallet, 0), route.feed
    scale = floats(feed.scales)[step]
    row = first = ints(feed.first_rows)[step]
    stop = first + ints(feed.row_counts)[step]
    previous, by_path = floats(feed.previous_closes)[step], np.True_
    while row < stop and not wallet.error:
        floor, ceiling = nearest_levels(route, previous, liquidation_price(route) if wallet.sparse else np.nan)
        if row > first or floor < floats(feed.opens)[step] < ceiling:
            floor, ceiling = floor / (scale * feed.noise.least), ceiling / (scale * feed.noise.most)
            row = _first_reaching(feed.reach, row, stop, floor * (1 + _SLACK), ceiling * (1 - _SLACK))
            if row >= stop:
                return
            if row > first:
                previous = minute_prices(route, step, row - 1)[1]
        opening, close, high, low, volume = minute_prices(route, step, row)
        route.cursor.row = row
        wallet.time = floats(feed.rows)[6 * row + TIME] + floats(feed.shifts)[step] + MINUTE_MS
        if opening != previous and _fill_gap(route, previous, opening):
            by_path = np.True_
        if _fill_minute(route, opening, close, high, low, volume, by_path):
            by_path = np.False_
        row += 1
        if wallet.sparse:
            stand_in_minute(route, close, high, low, volume)
            liquidate_within(route, min(low, previous), max(high, previous))
            if row < stop:
                fill_market_orders(wallet)
        elif not route.book.count:
            return
        previous = close
