"""Walks the routes of a wallet through time, in Jesse's order, and skips the steps in which nothing can happen."""

from numba.cpython.unsafe.numbers import trailing_zeros

from fastcore.engine._exchange import equity, liquidation_price
from fastcore.engine._failures import STOPPED, fail
from fastcore.engine._jit import inlined, kernel
from fastcore.engine._matching import liquidate_within, match_step, nearest_levels
from fastcore.engine._memory import floats, ints, octets
from fastcore.engine._moments import NOT_LOOKED_UP
from fastcore.engine._state import AT_CLOSE, BETWEEN_STEPS, Route, Wallet, route_at, wallet_at
from fastcore.engine._strategy import decide, fill_market_orders
from fastcore.engine._vectors import LANES, floats_at_least, floats_at_most, octets_with
from fastcore.engine._waking import WHEN_FLAT, WHEN_LONG, WHEN_SHORT


@inlined
def _next_step(route: Route, step: int, stop: int) -> int:
    """Return the first step from ``step`` that reaches one of the route's orders or wakes its strategy, or ``stop``."""
    feed, qty = route.feed, route.position.qty
    if step == stop or route.book.levels_changed or (qty == 0 and route.book.has_entries):
        return step
    floor, ceiling = nearest_levels(route, floats(feed.previous_closes)[step], liquidation_price(route))
    reach_low, reach_high = floats(feed.reach_low), floats(feed.reach_high)
    wake, wake_slots = octets(route.strategy.wake), ints(feed.wake_slots)
    mask = WHEN_LONG if qty > 0 else WHEN_SHORT if qty < 0 else WHEN_FLAT
    while feed.steps_are_bars and step + LANES < stop:
        found = octets_with(route.strategy.wake, wake_slots[0] + step, mask)
        if route.book.count or qty != 0:
            found |= floats_at_most(feed.reach_low, step, floor) | floats_at_least(feed.reach_high, step, ceiling)
        if found:
            return step + trailing_zeros(found)
        step += LANES
    while step < stop and not (
        (wake[wake_slots[step]] & mask != 0) | (reach_low[step] <= floor) | (reach_high[step] >= ceiling)
    ):
        step += 1
    return step


@inlined
def _cross_step(route: Route, step: int) -> None:
    """Fill the route's orders within a step, and stand at its end."""
    wallet, feed, cursor = wallet_at(route.wallet, 0), route.feed, route.cursor
    cursor.bar, touched = ints(feed.bars)[step], False
    if cursor.next_step == step:
        floor, ceiling = nearest_levels(route, cursor.price, liquidation_price(route))
        touched = floats(feed.reach_low)[step] <= floor or floats(feed.reach_high)[step] >= ceiling
    if touched:
        match_step(route, step)
    wallet.time, cursor.price, cursor.answer = floats(wallet.ends)[step], floats(feed.closes)[step], NOT_LOOKED_UP
    cursor.stands = AT_CLOSE if ints(feed.decided)[step + 1] > cursor.index else BETWEEN_STEPS
    if touched and not wallet.sparse:
        liquidate_within(route, floats(feed.reach_low)[step], floats(feed.reach_high)[step])


@inlined
def _take_step(wallet: Wallet, step: int, count: int) -> None:
    """Each market crosses the whole step while the later ones wait. Then the strategies run, one after another."""
    wallet.step = step
    for number in range(count):
        route = route_at(wallet.routes, number)
        route.cursor.price = floats(route.feed.previous_closes)[step]
        route.cursor.index = ints(route.feed.decided)[step]
    for turn in range(count):
        _cross_step(route_at(wallet.routes, ints(wallet.matching_order)[turn]), step)
    for turn in range(count):
        route = route_at(wallet.routes, ints(wallet.deciding_order)[turn])
        if route.cursor.stands == AT_CLOSE:
            if route.cursor.next_step == step:
                decide(route)
            else:
                fill_market_orders(wallet)  # the one effect of a strategy that does nothing
            route.cursor.index += 1
    fill_market_orders(wallet)


@kernel
def advance(wallet: Wallet, first: int, stop: int) -> None:
    """Run the steps from ``first`` to before ``stop``, and stand at the end of the last."""
    count, step = wallet.route_count, first - 1
    for number in range(count):
        route_at(wallet.routes, number).cursor.next_step = step
    while step < stop - 1 and not wallet.error:
        sample_step = ints(wallet.sample_steps)[wallet.samples]
        following = stop - 1
        for number in range(count):
            route = route_at(wallet.routes, number)
            if route.cursor.next_step == step:  # no other route's orders or position can have changed
                route.cursor.next_step = _next_step(route, step + 1, stop)
            following = min(following, route.cursor.next_step)
        step = min(following, sample_step)
        if step == following:
            _take_step(wallet, step, count)
        else:  # nothing happens, and equity needs only the prices
            for number in range(count):
                route = route_at(wallet.routes, number)
                route.cursor.price = floats(route.feed.closes)[step]
        if step == sample_step:
            wallet.samples += 1
            floats(wallet.equity)[wallet.samples] = equity(wallet)
        if octets(wallet.cancelled)[0]:
            fail(wallet, STOPPED)
