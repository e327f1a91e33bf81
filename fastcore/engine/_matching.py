"""Walks the market: skips the steps in which nothing can happen, and fills orders minute by minute in the others."""

import numpy as np

from fastcore.engine._exchange import equity, liquidation_price
from fastcore.engine._memory import (
    BUY,
    LIMIT,
    MARKET,
    STOP,
    TOO_MANY_ORDERS,
    Run,
    fail,
    floats,
    inlined,
    ints,
    kernel,
    octets,
    singles,
)
from fastcore.engine._strategy import MAX_FILLS_AT_ONCE, REDUCES, book, decide, fill, fill_market_orders
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.times import MINUTE_MS

# Bits of a bar's entry in ``run.wake``: the positions in which the strategy may act on that bar.
WHEN_FLAT, WHEN_LONG, WHEN_SHORT = 1, 2, 4
_SLACK = 1e-6  # more than the rounding of the single-precision ranges that minutes are first screened with


@inlined
def _nearest_levels(run: Run, price: float, liquidation: float) -> tuple[float, float]:
    """Return the prices next below and above ``price`` at which something happens. Between them, nothing does."""
    floor = liquidation if liquidation <= price else -np.inf
    ceiling = liquidation if liquidation >= price else np.inf
    for i in range(run.order_count):
        level = run.orders[i].price
        floor = level if floor < level <= price else floor
        ceiling = level if price <= level < ceiling else ceiling
    return floor, ceiling


@kernel
def _be_at(run: Run, close: float, high: float, low: float, volume: float) -> None:
    """Show the strategy the current minute as far as it has got."""
    moment = run.moment
    moment[0], moment[1], moment[2], moment[3], moment[4] = run.time, close, high, low, volume
    run.price, run.forming, run.answer = close, 1, -1


@kernel
def _fill_gap(run: Run, previous: float, opening: float) -> bool:
    """Fill, at the open, the orders that the jump from the last close passed, nearest first."""
    rising, marked = opening > previous, 0
    for i in range(run.order_count):
        order = run.orders[i]
        passed = min(previous, opening) <= order.price <= max(previous, opening)
        order.gapped = passed and order.type == (STOP if rising == (order.qty > 0) else LIMIT)
        marked += order.gapped
    if marked:
        _be_at(run, opening, opening, opening, 0.0)
    for _ in range(marked):
        best, distance = -1, np.inf
        for i in range(run.order_count):
            if run.orders[i].gapped and abs(run.orders[i].price - previous) < distance:
                best, distance = i, abs(run.orders[i].price - previous)
        if best >= 0:
            fill(run, best, opening)
    return marked > 0


@inlined
def _next_to_fill(run: Run, opening: float, close: float, high: float, low: float, by_path: bool) -> int:
    """Pick an order within a minute's range, or -1. A rising minute visits its low first, a falling one its high."""
    best, best_is_late, best_distance = -1, True, np.inf
    for i in range(run.order_count):
        price = run.orders[i].price
        if low <= price <= high:
            if not by_path:
                return i
            is_late = price != opening and (price > opening) != (opening > close)
            distance = abs(price - opening)
            if best_is_late > is_late or (best_is_late == is_late and distance < best_distance):
                best, best_is_late, best_distance = i, is_late, distance
    return best


@kernel
def _fill_minute(run: Run, opening: float, close: float, high: float, low: float, volume: float, by_path: bool) -> bool:
    """Fill the orders within one minute, each in what is left of it after the last. Say whether any filled."""
    for fills in range(MAX_FILLS_AT_ONCE):
        # On gapless candles, Jesse sorts by path only until the first fill, and then goes by order of submission.
        chosen = _next_to_fill(run, opening, close, high, low, run.sparse != 0 or (by_path and fills == 0))
        if chosen < 0 or run.error:
            return fills > 0
        price = run.orders[chosen].price
        if price == opening:
            _be_at(run, close, high, low, volume)
        elif (price < opening) == (close >= opening):
            _be_at(run, price, max(opening, price), min(opening, price), volume)
        elif close >= opening:
            _be_at(run, price, price, low, volume)
            low = min(price, close)
        else:
            _be_at(run, price, high, price, volume)
            high = max(price, close)
        opening = price
        fill(run, chosen, price)
    fail(run, TOO_MANY_ORDERS)
    return True


@kernel
def _liquidate_within(run: Run, low: float, high: float) -> None:
    if low <= liquidation_price(run) <= high:
        run.fired_qty, run.fired_type, run.fired_via = -run.qty, MARKET, BUY
        run.fired_price = run.entry_price * (1 - np.sign(run.qty) / run.leverage)
        book(run, REDUCES)


@kernel
def _open_step(run: Run, step: int) -> None:
    """Go through the minutes of a step, stopping only at those that reach a level."""
    rows, reach, scale = floats(run.rows), singles(run.reach), floats(run.scales)[step]
    row = first = ints(run.first_rows)[step]
    stop = first + ints(run.row_counts)[step]
    previous, by_path = floats(run.closes)[step - 1], np.True_
    while row < stop and not run.error:
        floor, ceiling = _nearest_levels(run, previous, liquidation_price(run) if run.sparse else np.nan)
        if row > first or floor < floats(run.opens)[step] < ceiling:
            floor, ceiling = floor / scale * (1 + _SLACK), ceiling / scale * (1 - _SLACK)
            while row < stop and reach[2 * row] > floor and reach[2 * row + 1] < ceiling:
                row += 1
            if row == stop:
                return
            if row > first:
                previous = rows[6 * row - 6 + CLOSE] * scale
        opening, close = rows[6 * row + OPEN] * scale, rows[6 * row + CLOSE] * scale
        high, low, volume = rows[6 * row + HIGH] * scale, rows[6 * row + LOW] * scale, rows[6 * row + VOLUME]
        run.row, run.time = row, rows[6 * row + TIME] + floats(run.shifts)[step] + MINUTE_MS
        if opening != previous and _fill_gap(run, previous, opening):
            by_path = np.True_
        if _fill_minute(run, opening, close, high, low, volume, by_path):
            by_path = np.False_
        row, previous = row + 1, close
        if run.sparse:
            _be_at(run, close, high, low, volume)
            before = rows[6 * row - 12 + CLOSE] * scale if row - 1 > first else floats(run.closes)[step - 1]
            _liquidate_within(run, min(low, before), max(high, before))
            if row < stop:
                fill_market_orders(run)
        elif not run.order_count:
            return


@inlined
def _arrive(run: Run, step: int) -> None:
    """Stand at the end of a step."""
    run.step, run.bar, run.index = step, ints(run.bars)[step], ints(run.decided)[step]
    run.time, run.price, run.forming = floats(run.ends)[step], floats(run.closes)[step], 0
    if ints(run.decided)[step + 1] == run.index:
        row = ints(run.first_rows)[step] + ints(run.row_counts)[step] - 1
        minute, scale = floats(run.rows + 48 * row), floats(run.scales)[step]
        run.row = row
        _be_at(run, run.price, minute[HIGH] * scale, minute[LOW] * scale, minute[VOLUME])


@kernel
def advance(run: Run, first: int, stop: int) -> None:
    """Run the steps from ``first`` to before ``stop``, and stand at the end of the last."""
    reach_low, reach_high, closes = floats(run.reach_low), floats(run.reach_high), floats(run.closes)
    wake, wake_slots, decided = octets(run.wake), ints(run.wake_slots), ints(run.decided)
    step = first
    while step < stop and not run.error:
        floor, ceiling = _nearest_levels(run, closes[step - 1], liquidation_price(run))
        mask = WHEN_LONG if run.qty > 0 else WHEN_SHORT if run.qty < 0 else WHEN_FLAT
        busy = run.unread or (run.qty == 0 and run.has_orders)
        sample_step = ints(run.sample_steps)[run.samples]
        if not busy:
            last = min(sample_step, stop - 1)
            while step < last and not (
                (wake[wake_slots[step]] & mask != 0) | (reach_low[step] <= floor) | (reach_high[step] >= ceiling)
            ):
                step += 1
        touched = reach_low[step] <= floor or reach_high[step] >= ceiling
        if touched:
            run.step, run.bar, run.index = step, ints(run.bars)[step], decided[step]
            _open_step(run, step)
        _arrive(run, step)
        if touched and not run.sparse:
            _liquidate_within(run, reach_low[step], reach_high[step])
        if decided[step + 1] > decided[step] and (touched or busy or wake[wake_slots[step]] & mask):
            decide(run)
        run.index = decided[step + 1]
        fill_market_orders(run)
        if step == sample_step:
            run.samples += 1
            floats(run.equity)[run.samples] = equity(run)
        step += 1
