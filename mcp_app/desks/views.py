"""What the agent may look at. All of it comes from the quotes at the clock."""

from itertools import accumulate

from fastcore.candles import aggregate
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, TIME
from fastcore.progress import Progress
from fastcore.times import MINUTE_MS, iso_time, timeframe_minutes
from mcp_app.desks.account import Holding
from mcp_app.desks.desk import Desk
from mcp_app.desks.feed import Quotes
from mcp_app.desks.models import (
    Bar,
    CostsPaid,
    DeskStatus,
    FormingBar,
    PriceArguments,
    Prices,
    StatusArguments,
    span_of,
)
from mcp_app.research.candles.models import QueryAnswer, SqlArguments
from mcp_app.workspace.encoding import MAX_BYTES, PAGE_BYTES


def status(args: StatusArguments, desk: Desk, progress: Progress) -> DeskStatus:
    with desk.visit(progress):
        answer = _status(args, desk)
    return desk.hooks.finish_status(answer)


def _status(args: StatusArguments, desk: Desk) -> DeskStatus:
    everything = [desk.feed.name_of(args.symbol)] if args.symbol else list(desk.feed.tapes)
    names, in_detail = everything[args.offset : args.offset + args.limit], args.symbol is not None
    if args.confirm and desk.account.binding:
        with desk.writing():
            desk.bound.confirm(names)
    if desk.account.binding:
        desk.bound.catch_up(names, in_detail)
    account, quotes, summary = desk.account, desk.quotes, desk.summary()
    positions = {name: qty for name, qty in account.positions.items() if qty}
    messages = [_message(desk, quotes, name) for name in names]
    room, each = MAX_BYTES - 1500 - sum(len(name) + 24 for name in positions), 76 if account.binding else 26
    sizes = accumulate(len(message) + 2 * len(name) + each for name, message in zip(names, messages, strict=True))
    count = max(sum(size <= room for size in sizes), 1)
    names, warnings = names[:count], [*quotes.warnings, *_funding_warnings(desk)]
    answer = summary.given() | {
        "timeframe": desk.settings.timeframe,
        "fee": account.start["fee"],
        "last_step_profit": account.last_step_profit,
        "total_profit": summary.equity - account.start["equity"],
        "positions": positions,
        "prices": {name: quotes.prices[name] for name in names if name in quotes.prices},
        "messages": messages[:count],
        "next_offset": args.offset + count if args.offset + count < len(everything) else None,
    }
    if "costs" in account.start:
        answer["costs"] = CostsPaid(slippage_paid=account.slippage_paid, funding_paid=account.funding_paid)
    if account.binding:
        warnings += desk.bound.warnings()
        answer |= {
            "strategy": desk.bound.strategy.name,
            "instance_balance": desk.bound.balance,
            "instances": [desk.bound.row(name, in_detail) for name in names if name in account.instance_starts],
            "verification": account.verification,
        }
    return DeskStatus(**answer | {"warnings": warnings})


def _funding_warnings(desk: Desk) -> list[str]:
    if not (names := ", ".join(sorted(desk.account.funding_unknown)[:10])):
        return []
    advice = "The operator can import it ahead of the clock, or give a new desk's costs.funding a rate."
    return [f"Funding is missing, not zero, for some of the time that {names} was held. {advice}"]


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


def prices(args: PriceArguments, desk: Desk, progress: Progress) -> Prices:
    with desk.visit(progress):
        return _prices(desk, args.symbol, args.date, args.bars, args.timeframe)


def _prices(desk: Desk, symbol: str, date: str | None, count: int, timeframe: str | None) -> Prices:
    name, quotes, own = desk.feed.name_of(symbol), desk.quotes, desk.settings.timeframe
    bars, timeframe, warnings = quotes.closed[name], timeframe or own, list(quotes.warnings)
    minutes, current = timeframe_minutes(timeframe), quotes.opens.get(name)
    if minutes % timeframe_minutes(own):
        raise InvalidInput(f"This desk has {own} bars, from which {timeframe} bars cannot be built. Use a multiple.")
    if timeframe != own:
        bars = aggregate(bars, minutes)
        bars = bars[bars[:, TIME] + minutes * MINUTE_MS <= quotes.time]
    if date:
        first, last = span_of(date)
        if first > quotes.time:
            raise InvalidInput(f"That date is in the future: the desk's clock is at {iso_time(quotes.time)}.")
        bars = bars[: bars[:, TIME].searchsorted(last, "right")]
        current = current if current and current[0] <= last else None
        if not (current or (len(bars) and bars[-1, TIME] + minutes * MINUTE_MS > first)):
            warnings.append(f"{name} has no closed bar at that date. Any bars shown are earlier ones.")
    return Prices(
        time=iso_time(quotes.time),
        symbol=name,
        timeframe=timeframe,
        price=quotes.prices.get(name),
        current=FormingBar(time=iso_time(current[0]), open=current[1]) if current else None,
        bars=[
            Bar(time=iso_time(time), open=opening, high=high, low=low, close=close, volume=volume)
            for time, opening, close, high, low, volume in bars[-count:].tolist()
        ],
        warnings=warnings,
    )


def query(args: SqlArguments, desk: Desk, progress: Progress) -> QueryAnswer:
    from fastcore.sql import Catalog, run_query

    with desk.visit(progress):
        quotes, settings = desk.quotes, desk.facilities.settings()
        rows = {
            (series.exchange if not desk.feed.mask else desk.feed.exchange, name, desk.settings.timeframe): bars
            for name, bars in quotes.closed.items()
            if (series := desk.feed.tapes[name].series)
        }
    limits = settings.limits.query_timeout_seconds, progress, settings.safety.allow_weak_isolation
    found = run_query(args.sql, Catalog.of_rows(rows), args.max_rows, PAGE_BYTES, *limits)
    return QueryAnswer.of(vars(found) | {"warnings": quotes.warnings})
