"""What a desk charges: its fee, and with ``costs`` slippage, funding and the maker fee, as a run's ``net`` does."""

from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from fastcore.candles import CandleView
from fastcore.costs import Funding
from fastcore.errors import InvalidInput
from fastcore.fills import LIMIT, MARKET
from fastcore.market import CLOSE, OPEN, TIME, Account, Market
from fastcore.times import DAY_MS, MINUTE_MS
from mcp_app.desks.account import Event, Fill
from mcp_app.desks.feed import Tape
from mcp_app.desks.state import DeskState
from mcp_app.research.arguments import CostArguments
from mcp_app.research.cost_terms import resolve_costs
from mcp_app.workspace.failures import invalid_arguments

_SPREAD_DAYS = 30  # before the start, from which "auto" slippage is estimated


def agree_costs(desk: DeskState) -> Event:
    """Work out the desk's ``costs`` once, as it begins. An estimate of slippage sees no candle after the start."""
    try:
        asked = CostArguments.model_validate(desk.settings.costs)
    except ValidationError as error:
        raise InvalidInput(f"The desk's costs: {invalid_arguments(error).message}") from None
    view, start, tapes = desk.facilities.candles, desk.feed.first_time() - desk.feed.shift, desk.feed.tapes
    markets = [_recent_market(view, tape, start) for tape in tapes.values()]
    costs = resolve_costs(asked, markets, Account(exchange_type=desk.settings.exchange_type)).costs
    return {
        "slippage_bps": {name: costs.slippage_bps[tape.symbol] for name, tape in tapes.items()},
        "maker_fee": costs.maker_fee,
        "funding": (asked.funding or "stored") if costs.funding else None,
    }


def charged(start: Event, time: int, name: str, qty: float, price: float, by: str, kind: float = MARKET) -> Fill:
    """Return a fill at a quoted price with its costs, on the terms of the desk's ``start`` event."""
    costs, rate = start.get("costs"), start["fee"]
    slippage = costs["slippage_bps"][name] / 1e4 if costs and kind != LIMIT else 0.0
    if costs and kind == LIMIT and costs["maker_fee"] is not None:
        rate = costs["maker_fee"]
    if qty > 0 and by != "agent" and start["terms"].get("exchange_type") == "spot":
        rate /= 1 - start["fee"]  # Jesse takes it from what is bought, and ``qty`` is what is left
    value = abs(qty) * price
    return Fill(
        time, name, qty, price * (1 + slippage if qty > 0 else 1 - slippage), value * rate, by, value * slippage
    )


def funding_due(desk: DeskState, to: int, fills: Sequence[Fill]) -> Event:
    """Return what positions pay after the clock and up to ``to``, and the symbols whose rates are not all known."""
    account, feed = desk.account, desk.feed
    if not (source := (account.start.get("costs") or {}).get("funding")):
        return {}
    view, since, until = desk.facilities.candles, account.time - feed.shift, to - feed.shift
    paid: dict[str, float] = {}
    unknown = []
    for name in {name for name, qty in account.positions.items() if qty} | {fill.symbol for fill in fills}:
        tape = feed.tapes[name]
        events = _stored(view, tape) if source == "stored" else Funding.constant(source, since, until)
        if source == "stored" and events.unknown(since, until):
            unknown.append(name)
        for index in range(*events.times.searchsorted([since, until], "right")):
            time = int(events.times[index])
            earlier = (fill.qty for fill in fills if fill.symbol == name and fill.time - feed.shift < time)
            amount = (account.positions[name] + sum(earlier)) * _price_before(view, tape, time) * events.rates[index]
            paid[name] = paid.get(name, 0.0) + float(amount)
    found = {"funding": dict(sorted(paid.items())), "funding_unknown": sorted(unknown)}
    return {key: value for key, value in found.items() if value}


def _recent_market(view: CandleView, tape: Tape, start: int) -> Market:
    series = tape.series
    rows = view.read(series, start - _SPREAD_DAYS * DAY_MS, start) if series else np.empty((0, 6))
    funding = view.funding(series.exchange, series.symbol) if series else np.empty((0, 2))
    rows = rows if len(rows) else np.array([[start, 1, 1, 1, 1, 0.0]])  # it gets the default slippage
    return Market(tape.symbol, rows, base_minutes=series.minutes if series else 1, funding=funding)


def _stored(view: CandleView, tape: Tape) -> Funding:
    return Funding(*view.funding(tape.series.exchange, tape.series.symbol).T) if tape.series else Funding()


def _price_before(view: CandleView, tape: Tape, time: int) -> float:
    """The last close of the cached candles, which may be finer than the desk's bars, in the desk's own prices."""
    assert tape.series is not None
    length = tape.series.minutes * MINUTE_MS
    rows = view.read(tape.series, time - 2 * length, time)
    if len(closed := rows[rows[:, TIME] + length <= time]):
        return float(closed[-1, CLOSE]) * tape.disguise.price
    count = int(tape.times.searchsorted(time + tape.disguise.shift - length, "right"))
    return float(tape.bars[count - 1, CLOSE] if count else tape.bars[0, OPEN])
