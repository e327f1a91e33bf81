"""What changes in a strategy when it trades many symbols from one wallet."""

import dataclasses
from dataclasses import dataclass
from functools import reduce
from typing import Literal

from fastcore.tree import (
    MAX_LEVELS,
    Assign,
    Block,
    Candle,
    Choose,
    Const,
    Expr,
    If,
    Local,
    OrderValue,
    Program,
    Property,
    Return,
    SetOrders,
    State,
    apply,
    walk,
)

NEAR_PRICE = 1.0002  # Jesse makes an order this near the price a market order, and charges it the price itself
_SMALLEST_PART = 0.1  # an entry that would shrink to less than this share of its size is skipped instead
_PRICE = Candle("close")
_FALSE: Block = (Return(Const(False)),)


@dataclass(frozen=True)
class Allotment:
    """One route's part in a portfolio. Times are when a bar opens, in ms.

    ``max_positions`` limits how many routes may be open or have an entry waiting. A symbol that lists late is left
    alone before ``first_bar``. One whose candles stop early is closed on ``last_bar``, while there is still a price.

    >>> Allotment(max_positions=5).first_bar is None
    True
    """

    max_positions: int
    first_bar: int | None = None
    last_bar: int | None = None


def share_wallet(program: Program, allotment: Allotment) -> Program:
    """Return a program kept within its part of a portfolio, and skipping the entries that the wallet cannot pay for.

    Args:
        program, allotment: One route's strategy, and its part.

    >>> from fastcore.rules import parse_rules
    >>> "filters" in share_wallet(parse_rules({"long": {"entry": "close > open"}}), Allotment(5)).hooks
    True
    """
    hooks = dict(program.hooks)

    def prefix(hook: str, test: Expr, then: Block, default: Block | None = None) -> None:
        if hook in hooks or default is not None:
            hooks[hook] = (If(test, then), *hooks.get(hook, default or ()))

    closed = apply("ge", Property("open_positions"), Const(allotment.max_positions))
    if allotment.first_bar is not None:
        is_early = apply("lt", Candle("time"), Const(allotment.first_bar))
        closed = apply("or", is_early, closed)
        for hook in ("before", "after"):
            prefix(hook, is_early, (Return(),))
    if allotment.last_bar is not None:
        is_last = apply("ge", Candle("time"), Const(allotment.last_bar))
        closed = apply("or", is_last, closed)
        close = SetOrders("take_profit", ((Property("position_qty"), _PRICE),))
        prefix("update_position", is_last, (close, Return()), ())
        prefix("should_cancel_entry", is_last, (Return(Const(True)),))
    for hook in ("should_long", "should_short"):
        prefix(hook, closed, _FALSE)
    margin = Local("entry_margin")
    fits = apply("and", apply("gt", margin, Const(0)), apply("le", margin, Property("available_margin")))
    prefix("filters", apply("not", fits), _FALSE, (Return(Const(True)),))
    hooks["filters"] = (*_entry_margin(program, margin), *hooks["filters"])
    return dataclasses.replace(program, hooks=hooks)


def _entry_margin(program: Program, margin: Local) -> Block:
    """Assign the margin that the entry orders just set would take."""
    entries = [node for node in walk(program) if isinstance(node, SetOrders) and node.kind in ("buy", "sell")]
    most = max((MAX_LEVELS if node.append else len(node.levels or ()) for node in entries), default=1)

    def total(kind: Literal["buy", "sell"]) -> Block:
        costs: list[Expr] = []
        for level in range(max(most, 1)):
            qty, price = OrderValue(kind, "qty", level), OrderValue(kind, "price", level)
            charged = apply("max", price, apply("min", _PRICE, apply("mul", Const(NEAR_PRICE), price)))
            cost = apply("mul", apply("abs", qty), charged)
            costs.append(
                Choose(apply("gt", OrderValue(kind, "count"), Const(level)), cost, Const(0)) if level else cost
            )
        whole = reduce(lambda left, right: apply("add", left, right), costs)
        return (Assign(margin, apply("div", whole, Property("leverage"))),)

    return (If(apply("eq", OrderValue("buy", "count"), Const(None)), total("sell"), total("buy")),)


def equal_share(max_positions: int, price: Expr) -> Expr:
    """The quantity for rules that give none. On spot, ``balance`` is only the cash, so the coins held are added."""
    is_spot = apply("eq", Property("exchange_type"), Const("spot"))
    account = Choose(is_spot, Property("portfolio_value"), Property("balance"))
    return _quantity(apply("div", apply("mul", Const(0.95), account), Const(max_positions)), price)


def scaled_to_wallet(qty: Expr, price: Expr) -> tuple[Block, Expr]:
    """Return statements that shrink an entry of rules to what the wallet can pay for, and its quantity after them."""
    wanted, most, is_scaled = Local("wanted"), Local("affordable"), State("is_scaled")
    free = apply("mul", apply("mul", Const(0.999), Property("available_margin")), Property("leverage"))
    is_worth_it = apply("ge", most, apply("mul", Const(_SMALLEST_PART), wanted))
    statements = (
        Assign(wanted, apply("max", qty, Const(0))),
        Assign(most, _quantity(free, price)),
        Assign(is_scaled, apply("and", apply("lt", most, wanted), is_worth_it)),
    )
    return statements, Choose(is_scaled, most, wanted)


def _quantity(size: Expr, price: Expr) -> Expr:
    return apply("size_to_qty", size, price, Const(6), Property("fee_rate"))
