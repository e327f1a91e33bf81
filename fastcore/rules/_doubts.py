"""Rules that are valid, but very likely not what their author meant."""

from collections.abc import Iterator, Mapping
from typing import Any

from fastcore.errors import CodedError
from fastcore.rules._constraints import parse_constraints
from fastcore.rules._document import read_document
from fastcore.rules._expressions import ExpressionReader
from fastcore.rules._lowering import parse_rules
from fastcore.tree import (
    Apply,
    Candle,
    Choose,
    Const,
    Expr,
    Indicator,
    Value,
    Window,
    constant_value,
    map_children,
    walk,
)

_CLOSE = Candle("close")
_PRICES = (Candle("open"), Candle("high"), Candle("low"), _CLOSE)
_PRICE = 1e6  # so large that a bare number cannot pass for a level
_DISTANCES = ("atr", "trange", "stddev")
_POSITION: dict[str, Expr] = {"entry_price": _CLOSE, "bars_held": Const(0)}


def rule_warnings(rules: Mapping[str, Any] | str) -> list[str]:
    """Name levels written as distances or on the wrong side, breakouts that cannot happen, and broken constraints.

    Args:
        rules: As for ``parse_rules``. Invalid ones raise as they do there.

    >>> rule_warnings({"long": {"entry": "close > sma(50)", "stop_loss": "0.02"}})[0][:64]
    'long.stop_loss is a price level, but this looks like a distance '
    """
    program = parse_rules(rules)
    parameters, defaults = {parameter.name: parameter for parameter in program.parameters}, program.defaults
    document = read_document(rules)
    broken = parse_constraints(program.constraints, program.parameters).broken(defaults)
    warnings = [f"The parameters' defaults break the constraint {text!r}." for text in broken]
    for side in ("long", "short"):
        for key, text in document.get(side, {}).items():
            place = f"{side}.{key}"
            expr = ExpressionReader(parameters, document["indicators"]).read(place, text, None, _POSITION)
            if key in ("stop_loss", "trailing_stop", "take_profit"):
                is_below = (side == "long") != (key == "take_profit")
                warnings += _level_doubts(place, _share_of_price(expr, defaults), is_below)
            elif any(map(_outruns_own_channel, walk(expr))):
                warnings.append(
                    f"{place} waits for a price outside donchian's channel, which includes that same bar, so it never "
                    "comes. Use the bar before: close > donchian(20).upperband[1]."
                )
            elif any(map(_outruns_own_extreme, walk(expr))):
                warnings.append(
                    f"{place} waits for a value beyond its own highest or lowest, which includes that same bar, so it "
                    "never comes. Use the bar before: close > highest(high, 20)[1]."
                )
    return warnings


def _level_doubts(place: str, share: float | None, is_below: bool) -> Iterator[str]:
    sign, factor = ("-", 0.98) if is_below else ("+", 1.02)
    example = f'"entry_price * {factor}" or "entry_price {sign} 2 * atr(14)"'
    if share is None:
        return
    if share < 0.25:
        yield f"{place} is a price level, but this looks like a distance or a percentage. Write it like {example}."
    elif share != 1 and (share < 1) != is_below:
        where = "above" if is_below else "below"
        yield f"{place} lies {where} the price, so the position exits at once. Write it like {example}."


def _share_of_price(level: Expr, defaults: Mapping[str, Value]) -> float | None:
    """Return a level over the price in a calm market, or None if it depends on more than price and volatility."""

    def calm(expr: Any) -> Any:
        if expr == _CLOSE:
            return Const(_PRICE)
        if isinstance(expr, Indicator) and expr.name in _DISTANCES:
            return Const(_PRICE / 1000)
        return map_children(expr, calm)

    if any(isinstance(node, Choose) for node in walk(level)):
        return None
    try:
        return float(constant_value(calm(level), defaults)) / _PRICE
    except CodedError:
        return None


def _outruns_own_channel(node: object) -> bool:
    match node:
        case Apply("gt" | "lt" as name, operands):
            higher, lower = operands if name == "gt" else operands[::-1]
            return any(
                price in _PRICES
                and isinstance(band, Indicator)
                and (band.name, band.output, band.timeframe, band.source) == ("donchian", output, None, None)
                for price, band, output in ((higher, lower, "upperband"), (lower, higher, "lowerband"))
            )
    return False


def _outruns_own_extreme(node: object) -> bool:
    match node:
        case Apply("gt" | "lt" as name, operands):
            higher, lower = operands if name == "gt" else operands[::-1]
            return any(
                isinstance(extreme, Window)
                and extreme.function == function
                and (extreme.of is value or (value in _PRICES and extreme.of is edge))
                for value, extreme, function, edge in (
                    (higher, lower, "max", Candle("high")),
                    (lower, higher, "min", Candle("low")),
                )
            )
    return False
