"""One pass over a run's fills, funding events and days.

A row gives four prices but not their order, and Jesse invents one. Wherever another order would have ended worse, some
of the position is *capped*: the fills that later close that quantity get no better than the cap. Every path through
the row ends at least that well, so no arrangement of stops and targets earns anything from a random walk.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import carray, njit, types
from numba.extending import intrinsic

from fastcore.checks import Floats, Ints
from fastcore.fills import LIMIT, MARKET, STOP, Fills
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME
from fastcore.metrics import objective_nb
from fastcore.times import DAY_MS, MINUTE_MS

Record = Any  # one element of a structured array, passed by reference

_compiled = njit(cache=True, nogil=True, error_model="numpy")
_inlined = njit(forceinline=True, nogil=True, error_model="numpy")


class Terms(NamedTuple):
    """All that is the same for each run on the same markets."""

    fee: float
    maker_fee: float
    margin: float  # the share of its entry price that a position can lose: infinite unless margin is isolated
    slippage: Floats  # a fraction, by route
    times: Floats  # when equity is sampled
    extremes: Floats  # [sample, route]: the lowest and the highest price since the sample before
    funding: Floats  # rows of time, route and what one unit held long pays, by time
    rows: Ints  # [route]: the address and the length of its candles, which are too large to copy into one array


def _record(names: str) -> np.dtype:
    return np.dtype([(name, np.float64) for name in names.split()])


TOTALS = _record("slippage funding fees_saved ambiguity ambiguous_trades slipped_value ruined_at")
# ``dipped`` is the quantity that limit orders added inside the row of the last resting fill, at ``resting_at``.
_POSITION = _record("held entry charged ambiguous capped cap resting_at next_stop dipped cursor")


@intrinsic
def _pointer(_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.int64), generate


@_compiled
def survey_nb(rows: Floats, times: Floats, extremes: Floats) -> None:
    """Fill in the lowest and the highest price from each sample to the next."""
    row, price = 0, rows[0, OPEN]
    for sample in range(len(times)):
        low = high = price
        while row < len(rows) and (rows[row, TIME] < times[sample] or sample == len(times) - 1):
            low, high, price = min(low, rows[row, LOW]), max(high, rows[row, HIGH]), rows[row, CLOSE]
            row += 1
        extremes[sample, 0], extremes[sample, 1] = low, high


@_inlined
def _cap(position: Record, side: float, qty: float, price: float) -> None:
    if position.capped == 0 or side * price < side * position.cap:
        position.cap = price
    position.capped, position.ambiguous = max(position.capped, qty), 1.0


@_inlined
def _doubt(position: Record, fill: Record, side: float) -> None:
    """Cap what another order of the row's prices would have closed worse. Comparisons with an absent exit fail."""
    same_row = position.resting_at == fill.time
    position.resting_at, position.next_stop = fill.time, fill.next_stop
    if not same_row:
        position.dipped = 0.0
        if fill.price == fill.open:  # nothing can have come before the open
            return
    worst, best = (fill.low, fill.high) if side > 0 else (fill.high, fill.low)
    reaches_target, size = side * best >= side * fill.target, abs(fill.qty)
    if side * fill.qty > 0:
        position.dipped += size * (fill.kind == LIMIT)
        if reaches_target:  # had the target come first, this addition would have been cancelled
            _cap(position, side, size, fill.price)
    elif fill.kind == STOP:
        position.ambiguous = max(position.ambiguous, 1.0 * reaches_target)
        return
    elif side * worst <= side * fill.stop:
        _cap(position, side, abs(position.held), fill.stop)
    elif position.dipped and side * fill.close < side * fill.price:  # the peak may have come before the entry
        _cap(position, side, min(size, position.dipped), fill.close)
    if fill.held and side * worst <= side * fill.next_stop:
        _cap(position, side, abs(fill.held), fill.next_stop)


@_inlined
def _charge(position: Record, fill: Record, fee: float, maker_fee: float, slippage: float, totals: Record) -> float:
    """Return how much worse the fill is than Jesse booked it."""
    side, size = math.copysign(1.0, position.held or fill.qty), abs(fill.qty)
    if fill.kind != MARKET:
        _doubt(position, fill, side)
    repriced = ambiguity = 0.0
    if side * fill.qty > 0:
        position.entry += (fill.price - position.entry) * size / (abs(position.held) + size)
    elif position.capped:
        capped = min(size, position.capped)
        position.capped -= capped
        if side * position.cap < side * fill.price:
            repriced, ambiguity = capped, capped * (fill.price - position.cap) * (side - fee)
    as_filled = (size - repriced) * fill.price
    resting = as_filled if fill.kind == LIMIT else 0.0
    slipped = as_filled - resting + repriced * position.cap
    saved = (fee - maker_fee) * resting
    totals.slipped_value += slipped
    totals.slippage += slippage * slipped
    totals.fees_saved += saved
    totals.ambiguity += ambiguity
    return slippage * slipped - saved + ambiguity


@_compiled
def _time_of_ruin(
    terms: Terms, positions: np.ndarray, cash: float, since: float, until: float, fills: Fills, coming: Ints
) -> float:
    """Return the end of the first row in ``since < end <= until`` that takes equity to zero, or NaN.

    Markets move together, so all are marked at their lows and then all at their highs.
    """
    if not terms.rows[0, 1]:  # without rows, whatever could be ruin counts as it
        return until
    flat = True
    for route in range(len(positions)):
        if positions[route].held:
            rows = carray(_pointer(terms.rows[route, 0]), (terms.rows[route, 1], 6))
            positions[route].cursor, flat = np.searchsorted(rows[:, TIME], since - MINUTE_MS, side="right"), False
    if flat:
        return until if cash <= 0 else np.nan
    while True:
        end = np.inf
        for route in range(len(positions)):
            if positions[route].held and positions[route].cursor < terms.rows[route, 1]:
                end = min(end, _pointer(terms.rows[route, 0])[6 * int(positions[route].cursor) + TIME] + MINUTE_MS)
        if end > until:
            return np.nan
        at_lows = at_highs = cash
        for route in range(len(positions)):
            position, prices = positions[route], _pointer(terms.rows[route, 0])
            if not position.held:
                continue
            row, side = int(position.cursor), math.copysign(1.0, position.held)
            if row < terms.rows[route, 1] and prices[6 * row + TIME] + MINUTE_MS == end:
                low, high = prices[6 * row + LOW], prices[6 * row + HIGH]
                position.cursor += 1
            else:
                low = high = prices[6 * max(row - 1, 0) + CLOSE]
            # A stop that the row reaches spares the position the rest of the fall. Fills show where it stood.
            stop = position.next_stop if position.resting_at == end else np.nan
            for index in coming:
                if fills[index].time > end:
                    break
                if fills[index].route == route and fills[index].kind != MARKET:
                    stop = fills[index].stop
                    break
            floor = side * position.entry - position.entry * terms.margin
            floor = side * stop if side * stop > floor else floor
            at_lows += abs(position.held) * max(side * low, floor)
            at_highs += abs(position.held) * max(side * high, floor)
        if min(at_lows, at_highs) <= 0:
            return end


@_compiled
def _in_time_order(fills: Fills) -> tuple[Ints, Ints]:
    """Return the fills' positions by time, and for each the number of trades that were closed before it.

    Jesse takes routes through a bar one after another, so fills are only nearly in order.
    """
    order, trade_of, closed = np.empty(len(fills), np.int64), np.empty(len(fills), np.int64), 0
    for index in range(len(fills)):
        at = index
        while at and fills[order[at - 1]].time > fills[index].time:
            order[at] = order[at - 1]
            at -= 1
        order[at], trade_of[index] = index, closed
        closed += fills[index].held == 0
    return order, trade_of


@_compiled
def reprice_nb(terms: Terms, fills: Fills, equity: Floats, totals: Record) -> Floats:
    """Make ``equity`` net in place, add to ``totals``, and return each trade's net profit."""
    times, extremes, funding, slippage = terms.times, terms.extremes, terms.funding, terms.slippage
    order, trade_of = _in_time_order(fills)
    count, positions = len(fills), np.zeros(len(slippage), _POSITION)
    pnl = np.zeros(trade_of[-1] + (fills[-1].held == 0) if count else 0)
    cash, charged, checked, ruined_at = equity[0], 0.0, times[0], np.nan
    done = paid = last_closed = 0
    for sample in range(1, len(times)):
        day_end = times[sample] if sample < len(times) - 1 else np.inf
        # What the positions would be worth at the day's worst prices. Rows are read only if that could be ruin.
        worst = 0.0
        for route in range(len(positions)):
            worst += positions[route].held * extremes[sample, route, int(positions[route].held < 0)]
        while math.isnan(ruined_at):
            fill_time = fills[order[done]].time if done < count else np.inf
            funding_time = funding[paid, 0] if paid < len(funding) else np.inf
            now = min(fill_time, funding_time, times[sample])
            if cash - charged + worst <= 0:
                ruined_at = _time_of_ruin(terms, positions, cash - charged, checked, now, fills, order[done:])
                if not math.isnan(ruined_at):
                    break
            checked = now
            if funding_time <= now:
                position = positions[int(funding[paid, 1])]
                amount = position.held * funding[paid, 2]
                position.charged += amount
                totals.funding += amount
                charged += amount
                paid += 1
            elif done < count and fill_time <= day_end:
                fill = fills[order[done]]
                route = int(fill.route)
                position = positions[route]
                amount = _charge(position, fill, terms.fee, terms.maker_fee, slippage[route], totals)
                position.charged += amount
                charged += amount
                cash -= (fill.held - position.held) * fill.price + fill.fee
                worst -= position.held * extremes[sample, route, int(position.held < 0)]
                worst += fill.held * extremes[sample, route, int(fill.held < 0)]
                position.held = fill.held
                if fill.held == 0:
                    last_closed = trade_of[order[done]]
                    pnl[last_closed] = fill.pnl - position.charged
                    totals.ambiguous_trades += position.ambiguous
                    position.charged = position.ambiguous = position.capped = position.dipped = 0.0
                checked -= fill.kind != MARKET  # what it leaves open has the same row still to survive
                done += 1
            else:
                break
        equity[sample] -= charged
        if math.isnan(ruined_at) and equity[sample] <= 0:
            ruined_at = times[sample]
        if not math.isnan(ruined_at):
            equity[sample:] = 0.0
            break
    totals.ruined_at = ruined_at
    if not math.isnan(ruined_at) and len(pnl):
        # The trades that were open share the loss of all that was left.
        still_open = 0
        for index in order[done:]:
            position = positions[int(fills[index].route)]
            if position.held and fills[index].held == 0:
                order[still_open], position.held = trade_of[index], 0.0
                still_open += 1
        if not still_open:
            order[0], still_open = last_closed, 1
        left = equity[0] + pnl.sum()
        for trade in order[:still_open]:
            pnl[trade] -= left / still_open
    return pnl


@_compiled
def score_nb(terms: Terms, fills: Fills, ends: Ints, equities: Floats, objectives: Ints, year: float) -> Floats:
    values, totals = np.empty((len(ends), len(objectives))), np.zeros(1, TOTALS)
    days = (terms.times[-1] - terms.times[0]) / DAY_MS
    for run in range(len(ends)):
        pnl = reprice_nb(terms, fills[ends[run - 1] if run else 0 : ends[run]], equities[run], totals[0])
        for i in range(len(objectives)):
            values[run, i] = objective_nb(objectives[i], equities[run], pnl, days, year)
    return values


@_compiled
def score_unread_nb(
    terms: Terms,
    extremes: Floats,
    paid: Floats,
    fills: Fills,
    ends: Ints,
    equities: Floats,
    objectives: Ints,
    year: float,
) -> Floats:
    """``extremes`` and ``paid`` hold each run's own ``Terms.extremes``, and the last column of its funding."""
    values, funding, no_rows = np.empty((len(ends), len(objectives))), terms.funding.copy(), np.zeros_like(terms.rows)
    fee, maker_fee, margin, slippage, times, _, _, _ = terms
    for run in range(len(ends)):
        funding[:, 2], first, one = paid[run], ends[run - 1] if run else 0, slice(run, run + 1)
        own = Terms(fee, maker_fee, margin, slippage, times, extremes[run], funding, no_rows)
        values[one] = score_nb(own, fills[first:], ends[one] - first, equities[one], objectives, year)
    return values
