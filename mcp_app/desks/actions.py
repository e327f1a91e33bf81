"""The orders and notes that an agent gives a desk."""

import math
from typing import Literal

from fastcore.progress import Progress
from fastcore.times import iso_time
from mcp_app.desks.costs import charged
from mcp_app.desks.desk import Desk
from mcp_app.desks.models import (
    NoteResult,
    NotifyArguments,
    PositionArguments,
    PositionResult,
    TradeArguments,
    TradeResult,
)
from mcp_app.desks.state import Refusal
from mcp_app.workspace.notify import notify

_ROUNDING = 1e-9


def trade(side: Literal["buy", "sell"], args: TradeArguments, desk: Desk, progress: Progress) -> TradeResult:
    def fill_order() -> TradeResult:
        name = desk.feed.name_of(args.symbol)
        price = desk.price_to_trade(name)
        if desk.feed.tapes[name].whole_shares and not args.amount.is_integer():
            message = f"{name} trades in whole shares, so the amount cannot be {args.amount!r}."
            raise Refusal("invalid_argument", message)
        qty = _affordable(desk, name, args.amount, price) if side == "buy" else -_held(desk, name, args.amount)
        fill = charged(desk.account.start, desk.quotes.time, name, qty, price, "agent")
        desk.record(side, symbol=name, amount=abs(qty), note=args.note, fills=[fill])
        return TradeResult(
            **desk.summary().given(),
            symbol=name,
            action=side,
            amount=abs(qty),
            price=fill.price,
            fee=fill.fee,
            position=desk.account.positions[name],
        )

    return desk.act(progress, args.request_id, [side, args.symbol, args.amount], TradeResult, fill_order)[0]


def command(action: str, args: PositionArguments, desk: Desk, progress: Progress) -> PositionResult:
    """``action`` is "open", "average" or "close"."""
    request = [f"{action}_position", args.symbol, args.side]
    answer, is_new = desk.act(
        progress, args.request_id, request, PositionResult, lambda: desk.bound.command(action, args)
    )
    if is_new:
        desk.hooks.call(f"on_{action}", answer.given() | {"note": args.note})
    return answer


def notify_user(args: NotifyArguments, desk: Desk, progress: Progress) -> NoteResult:
    def record() -> NoteResult:
        name = args.symbol and desk.feed.name_of(args.symbol)
        desk.record("notify_user", symbol=name, note=args.note)
        return NoteResult(time=iso_time(desk.quotes.time), step=desk.account.step, symbol=name, recorded=True)

    answer, is_new = desk.act(progress, args.request_id, ["notify_user", args.symbol, args.note], NoteResult, record)
    problem: str | None = "this request_id was handled before"
    if is_new:
        fields = {"symbol": answer.symbol, "time": answer.time, "note": args.note}
        message = f"{desk.name}{' ' + answer.symbol if answer.symbol else ''}: {args.note}"
        problem = notify(desk.facilities.settings(), message, desk=desk.name, **fields)
        desk.hooks.call("on_notify", fields)
    return answer.replace(sent=not problem, warnings=[f"The note is recorded but not sent: {problem}."] * bool(problem))


def _affordable(desk: Desk, name: str, amount: float, price: float) -> float:
    unit = charged(desk.account.start, 0, name, 1.0, price, "agent")
    each, free = unit.price + unit.fee, max(desk.account.free_cash(desk.quotes.prices), 0)
    if amount * each > free + _ROUNDING:
        whole = desk.feed.tapes[name].whole_shares
        most = math.floor(free / each + _ROUNDING / 1e3) if whole else math.floor(free / each * 1e8) / 1e8
        message = f"Too little cash: {amount:g} {name} costs {amount * each:,.2f} in all, and {free:,.2f} is free."
        raise Refusal("insufficient_cash", f"{message} The most you can buy is {most}.", max_amount=most)
    return amount


def _held(desk: Desk, name: str, amount: float) -> float:
    account = desk.account
    held = account.owned[name].qty if name in account.owned else 0.0
    if amount > held * (1 + _ROUNDING):
        message = f"Too few shares: you hold {held!r} {name}, so you cannot sell {amount:g}."
        advice = "close_position closes the strategy's." if name in account.managed else "Sell what you hold."
        raise Refusal("insufficient_position", f"{message} {advice}", max_amount=held)
    return min(amount, held)
