"""The names, functions and operators of the rule language. A new built-in value is one entry of ``BUILT_IN``."""

import ast
from typing import Literal

from fastcore.times import DAY_MS
from fastcore.tree import Candle, Const, Expr, Property, apply


def _cycle(unit_ms: int, offset: int, period: int) -> Expr:
    units = apply("floordiv", Candle("time"), Const(unit_ms))
    return apply("mod", apply("add", units, Const(offset)) if offset else units, Const(period))


PRICES: dict[str, Candle] = {field: Candle(field) for field in ("open", "high", "low", "close", "volume")}
FUNDING_RATE = Candle("funding_rate")
BUILT_IN: dict[str, Expr] = {
    **PRICES,
    "funding_rate": FUNDING_RATE,
    **{name: Property(name) for name in ("balance", "available_margin", "fee_rate")},
    "hour": _cycle(3_600_000, 0, 24),
    "weekday": _cycle(DAY_MS, 3, 7),  # the epoch fell on a Thursday, and Monday is 0
}
POSITION_NAMES = ("entry_price", "bars_held")

# Jesse's names for the arguments, with their defaults.
SIZING: dict[str, dict[str, Expr | None]] = {
    "size_to_qty": {"position_size": None, "entry_price": None, "precision": Const(3), "fee_rate": Const(0)},
    "risk_to_qty": {
        **dict.fromkeys(("capital", "risk_per_capital", "entry_price", "stop_loss_price")),
        "precision": Const(8),
        "fee_rate": Const(0),
    },
}
# How many values each takes; None for two or more.
PLAIN_FUNCTIONS = {"abs": 1, "int": 1, "min": None, "max": None, "crossed_above": 2, "crossed_below": 2, "rank": 1}
EXTREMES: dict[str, Literal["max", "min"]] = {"highest": "max", "lowest": "min"}

ARITHMETIC = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow",
}  # fmt: skip
COMPARE = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
