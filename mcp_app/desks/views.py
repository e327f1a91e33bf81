"""What the agent may look at. All of it comes from the quotes at the clock."""

from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from fastcore.candles import aggregate
from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, TIME
from fastcore.progress import Progress
from fastcore.times import DAY_MS, MINUTE_MS, iso_time, timeframe_minutes
from mcp_app.desks.book import Holding
from mcp_app.desks.desk import Answer, Desk
from mcp_app.desks.feed import Quotes
from mcp_app.workspace.encoding import MAX_BYTES, PAGE_BYTES


def status(desk: Desk, symbol: str | None, offset: int, limit: int, confirm: bool) -> Answer:
    everything = [desk.feed.name_of(symbol)] if symbol else list(desk.feed.tapes)
    names = everything[offset : offset + limit]
    if confirm and desk.account.binding:
        with desk.writing():
            desk.bound.confirm_sample(names)
    if desk.account.binding:
        desk.bound.catch_up(names)
    account, quotes, summary = desk.account, desk.quotes, desk.summary()
    positions = {name: qty for name, qty in account.positions.items() if qty}
    messages = [_message(desk, quotes, name) for name in names]
    room, each = MAX_BYTES - 1500 - sum(len(name) + 24 for name in positions), 76 if account.binding else 26
    sizes = accumulate(len(message) + 2 * len(name) + each for name, message in zip(names, messages, strict=True))
    limit = max(sum(size <= room for size in sizes), 1)
    names = names[:limit]
    answer = summary | {
        "timeframe": desk.settings.timeframe,
        "fee": account.start["fee"],
        "last_step_profit": account.last_step_profit,
        "total_profit": summary["equity"] - account.start["equity"],
        "positions": positions,
        "prices": {name: quotes.prices[name] for name in names if name in quotes.prices},
        "messages": messages[:limit],
        "next_offset": offset + limit if offset + limit < len(everything) else None,
    }
    warnings = list(quotes.warnings)
    if account.binding:
        answer |= desk.bound.describe(names, in_detail=symbol is not None)
        warnings += desk.bound.warnings()
    return answer | {"warnings": warnings}


def _message(desk: Desk, quotes: Quotes, name: str) -> str:
    price, closed, account = quotes.prices.get(name), quotes.closed[name], desk.account
    if price is None:
        return f"{name} has no candles so far"
    message = f"{name} {price:.7g}"
    if len(closed) > 1:
        message += f" (last bar {closed.item(-1, CLOSE) / closed.item(-2, CLOSE) - 1:+.2%})"
    if name in quotes.refusals and not account.finished:
        message += f", {quotes.refusals[name]}"
    if held := account.owned.get(name):
        message += f"; you hold {_holding(held, price)}"
    if held := account.managed.get(name):
        expected = desk.settings.minute_estimated_time
        age = f"{(quotes.time - held.opened_at) // MINUTE_MS}{f' of {expected:g}' if expected else ''} min"
        message += f"; {'long' if held.qty > 0 else 'short'} {_holding(held, price)}, {age}"
    return message + desk.bound.remark(name) if name in account.instance_starts else message


def _holding(held: Holding, price: float) -> str:
    return f"{abs(held.qty):.6g} from {held.entry_price:.6g}, P&L {held.qty * (price - held.entry_price):+.2f}"


def prices(desk: Desk, symbol: str, date: str | None, count: int, timeframe: str | None) -> Answer:
    name, quotes, own = desk.feed.name_of(symbol), desk.quotes, desk.settings.timeframe
    bars, timeframe, warnings = quotes.closed[name], timeframe or own, list(quotes.warnings)
    minutes, current = timeframe_minutes(timeframe), quotes.opens.get(name)
    if minutes % timeframe_minutes(own):
        raise InvalidInput(f"This desk has {own} bars, from which {timeframe} bars cannot be built. Use a multiple.")
    if timeframe != own:
        bars = aggregate(bars, minutes)
        bars = bars[bars[:, TIME] + minutes * MINUTE_MS <= quotes.time]
    if date:
        first, last = _span(date)
        if first > quotes.time:
            raise InvalidInput(f"That date is in the future: the desk's clock is at {iso_time(quotes.time)}.")
        bars = bars[: bars[:, TIME].searchsorted(last, "right")]
        current = current if current and current[0] <= last else None
        if not (current or (len(bars) and bars[-1, TIME] + minutes * MINUTE_MS > first)):
            warnings.append(f"{name} has no closed bar at that date. Any bars shown are earlier ones.")
    return {
        "time": iso_time(quotes.time),
        "symbol": name,
        "timeframe": timeframe,
        "price": quotes.prices.get(name),
        "current": current and {"time": iso_time(current[0]), "open": current[1]},
        "bars": _described(bars[-count:]),
        "warnings": warnings,
    }


def _span(date: str) -> tuple[int, int]:
    """Return the first and last ms of a day, or a moment twice."""
    try:
        moment = datetime.fromisoformat(date.strip())
    except ValueError:
        raise InvalidInput(f"{date!r} is not a date. Write YYYY-MM-DD or YYYY-MM-DDTHH:MM, in UTC.") from None
    ms = round((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)).total_seconds() * 1000)
    return ms, ms + (DAY_MS - 1 if len(date.strip()) <= len("YYYY-MM-DD") else 0)


def _described(bars: Floats) -> list[dict[str, Any]]:
    return [
        {"time": iso_time(time), "open": opening, "high": high, "low": low, "close": close, "volume": volume}
        for time, opening, close, high, low, volume in bars.tolist()
    ]


def query(desk: Desk, sql: str, max_rows: int, progress: Progress) -> Answer:
    from fastcore.sql import Catalog, run_query

    with desk.visit(progress):
        quotes, settings = desk.quotes, desk.app.settings
        rows = {
            (series.exchange if not desk.feed.mask else desk.feed.exchange, name, desk.settings.timeframe): bars
            for name, bars in quotes.closed.items()
            if (series := desk.feed.tapes[name].series)
        }
    limits = settings.limits.query_timeout_seconds, progress, settings.safety.allow_weak_isolation
    return vars(run_query(sql, Catalog.of_rows(rows), max_rows, PAGE_BYTES, *limits)) | {"warnings": quotes.warnings}
