"""Reasoning about the whole numbers that serve as lengths, offsets and periods."""

import math
from collections.abc import Callable, Mapping

from fastcore.tree import Apply, Candle, Choose, Const, Expr, OnSymbol, Parameter, map_children, stage
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import ZERO, const
from jesse_bridge.translate.abstract.values import Scalar

Bounds = tuple[float, float]
_ANY: Bounds = (-math.inf, math.inf)
_MAX_SIZE = 200  # larger expressions are left as they are


def declared_bounds(parameter: Parameter) -> Bounds:
    ends = [*(parameter.options or (parameter.min, parameter.max)), parameter.default]
    numbers = [end for end in ends if isinstance(end, int | float)]
    return (min(numbers), max(numbers)) if len(numbers) == len(ends) else _ANY


def bounds(scalar: Scalar, known: Mapping[Expr, Bounds]) -> Bounds:
    """The least and the most that a value can be while parameters and loop counters keep to their ranges."""
    return _bounds(scalar.expr, known) if scalar.size <= _MAX_SIZE else _ANY


def _bounds(expr: Expr, known: Mapping[Expr, Bounds]) -> Bounds:
    match expr:
        case Const(int() | float() as value) if not math.isnan(value):
            return value, value
        case Candle("count"):
            return 1, math.inf
        case _ if is_bar_count(expr):
            return 0, math.inf
        case Choose(_, then, otherwise) if stage(expr) != "market":
            ends = [*_bounds(then, known), *_bounds(otherwise, known)]
            return min(ends), max(ends)
        case Apply(name, operands) if name in _MONOTONE:
            if stage(expr) == "market" and name not in ("min", "max", "add", "sub", "neg"):
                return _ANY
            return _corners(name, [_bounds(operand, known) for operand in operands])
    return known.get(expr, _ANY)


def _whole(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda value: function(value) if math.isfinite(value) else value


_MONOTONE: dict[str, Callable[..., float]] = {
    "add": lambda a, b: a + b, "sub": lambda a, b: a - b, "mul": lambda a, b: a * b, "div": lambda a, b: a / b,
    "floordiv": lambda a, b: a // b, "neg": lambda a: -a, "min": min, "max": max, "sqrt": math.sqrt,
    "int": _whole(math.trunc), "floor": _whole(math.floor), "ceil": _whole(math.ceil),
    "round": lambda a, digits: _whole(lambda value: round(value, min(int(digits), 20)))(a),
}  # fmt: skip


def _corners(name: str, ranges: list[Bounds]) -> Bounds:
    if name in ("div", "floordiv") and ranges[1][0] <= 0 <= ranges[1][1]:
        return _ANY
    corners = [(a,) for a in ranges[0]] if len(ranges) == 1 else [(a, b) for a in ranges[0] for b in ranges[1]]
    try:
        ends = [_MONOTONE[name](*corner) for corner in corners]
    except (ArithmeticError, ValueError):
        return _ANY
    return _ANY if any(map(math.isnan, ends)) else (min(ends), max(ends))


def total(*added: Scalar, minus: Scalar = ZERO) -> Scalar:
    """A sum of whole numbers in which like terms cancel, so that ``len(x) - (len(x) - 3)`` is 3."""
    terms: dict[Expr | None, int] = {}
    for scalar, sign in (*((part, 1) for part in added), (minus, -1)):
        _collect(scalar.expr, sign, terms, levels=12 if scalar.size <= _MAX_SIZE else 0)
    offset = terms.pop(None, 0)
    result = ZERO
    for expr, times in sorted(terms.items(), key=lambda term: term[1] < 0):
        if times and expr is not None:
            term = scalars.rebuilt(expr, scalars.INT)
            term = term if abs(times) == 1 else scalars.apply("mul", const(abs(times)), term)
            result = scalars.apply("add" if times > 0 else "sub", result, term)
    return scalars.apply("add" if offset > 0 else "sub", result, const(abs(offset)))


def _collect(expr: Expr, sign: int, terms: dict[Expr | None, int], levels: int) -> None:
    match expr:
        case Const(int() as value):
            terms[None] = terms.get(None, 0) + sign * value
        case Apply("add" | "sub" as name, (left, right)) if levels:
            _collect(left, sign, terms, levels - 1)
            _collect(right, sign if name == "add" else -sign, terms, levels - 1)
        case Apply("neg", (operand,)) if levels:
            _collect(operand, -sign, terms, levels - 1)
        case _:
            terms[expr] = terms.get(expr, 0) + sign


def least(left: Scalar, right: Scalar) -> Scalar:
    gap = total(left, minus=right)
    return (left if gap.const <= 0 else right) if gap.is_const else scalars.apply("min", left, right)


def most(left: Scalar, right: Scalar) -> Scalar:
    gap = total(left, minus=right)
    return (left if gap.const >= 0 else right) if gap.is_const else scalars.apply("max", left, right)


def is_bar_count(expr: Expr) -> bool:
    match expr:
        case Candle("count") | Apply("max", (Const(0), OnSymbol(Candle("count")))):
            return True
    return False


def with_long_history(scalar: Scalar) -> Scalar:
    """What a value settles to once there are plenty of bars: ``min(20, len(candles))`` becomes 20."""

    def grows(expr: Expr) -> bool:
        terms: dict[Expr | None, int] = {}
        _collect(expr, 1, terms, 12)
        moving = [(term, times) for term, times in terms.items() if term and times and stage(term) != "constant"]
        return len(moving) == 1 and moving[0][1] > 0 and is_bar_count(moving[0][0])

    def settled(expr: Expr) -> Expr:
        if not isinstance(expr, Apply) or stage(expr) == "constant" or is_bar_count(expr):
            return expr
        if expr not in seen:
            seen[expr] = changed = map_children(expr, settled)
            if changed.operator in ("min", "max"):
                for fixed, other in (changed.operands, changed.operands[::-1]):
                    if stage(fixed) == "constant" and grows(other):
                        seen[expr] = fixed if changed.operator == "min" else other
            elif all(isinstance(operand, Const) for operand in changed.operands) and changed.operator in _MONOTONE:
                seen[expr] = scalars.apply(changed.operator, *(const(part.value) for part in changed.operands)).expr  # type: ignore[union-attr]
        return seen[expr]

    seen: dict[Expr, Expr] = {}
    expr = settled(scalar.expr)
    return scalar if expr is scalar.expr else scalars.rebuilt(expr, scalar.kinds)
