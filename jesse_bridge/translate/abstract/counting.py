"""Reasoning about the whole numbers that serve as lengths, offsets and periods."""

import math
import operator
from collections.abc import Callable, Mapping

from fastcore.tree import Apply, Candle, Choose, Const, Expr, OnSymbol, Parameter, map_children, stage
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import ZERO, const
from jesse_bridge.translate.abstract.values import Scalar

Bounds = tuple[float, float]
Terms = dict[Expr | None, int]  # of a sum, with the constant under None
Limits = Mapping[Expr, tuple[Expr, Expr, int]]  # the least and the most that a local holds, and when it was made
_ANY: Bounds = (-math.inf, math.inf)
_MAX_SIZE = 200  # larger expressions are left as they are


def declared_bounds(parameter: Parameter) -> Bounds:
    ends = [*(parameter.options or (parameter.min, parameter.max)), parameter.default]
    numbers = [end for end in ends if isinstance(end, int | float)]
    return (min(numbers), max(numbers)) if len(numbers) == len(ends) else _ANY


def bounds(scalar: Scalar, ranges: Mapping[Expr, Bounds], limits: Limits) -> Bounds:
    """The least and the most that a value can be while parameters keep to their ranges, and locals to their limits."""
    return _Reasoner(ranges, limits).bounds(scalar.expr) if scalar.size <= _MAX_SIZE else _ANY


def compared(test: Apply, ranges: Mapping[Expr, Bounds], limits: Limits) -> bool | None:
    """The answer of a comparison between counts, such as ``i - 1 < len(values)``, if limits settle it."""
    if not all(_is_count(operand, limits, 8) for operand in test.operands):
        return None
    low, high = _Reasoner(ranges, limits).bounds(Apply("sub", test.operands))
    signs = [sign for sign, possible in ((-1, low < 0), (0, low <= 0 <= high), (1, high > 0)) if possible]
    answers = {getattr(operator, test.operator)(sign, 0) for sign in signs}
    return answers.pop() if len(answers) == 1 else None


def _is_count(expr: Expr, limits: Limits, levels: int) -> bool:
    if isinstance(expr, Const):
        return type(expr.value) is int
    if expr in limits or is_bar_count(expr) or stage(expr) == "constant":
        return True
    is_sum = isinstance(expr, Apply) and expr.operator in ("add", "sub", "neg", "min", "max") and levels > 0
    return is_sum and all(_is_count(operand, limits, levels - 1) for operand in expr.operands)  # type: ignore[union-attr]


class _Reasoner:
    def __init__(self, ranges: Mapping[Expr, Bounds], limits: Limits) -> None:
        self._ranges, self._limits = ranges, limits
        self._known: dict[Expr, Bounds] = {}
        self._steps = 300  # past which nothing more is found out

    def bounds(self, expr: Expr) -> Bounds:
        if expr not in self._known:
            low, high = (self._edge({}, expr, 1, upper) for upper in (False, True))
            self._known[expr] = _ANY if math.isnan(low) or math.isnan(high) else (low, high)
        return self._known[expr]

    def _edge(self, others: Terms, expr: Expr, times: int, upper: bool) -> float:
        """One bound of a sum. Locals give way to their limits, the newest first, so that like terms cancel."""
        self._steps -= 1
        if self._steps < 0:
            return _ANY[upper]
        terms = dict(others)
        _collect(expr, times, terms, 12)
        moving = {term: count for term, count in terms.items() if term and count}
        if limited := [term for term in moving if term in self._limits]:
            local = max(limited, key=lambda term: self._limits[term][2])
            return self._edge(terms, self._limits[local][(moving[local] > 0) == upper], terms.pop(local), upper)  # type: ignore[arg-type]
        for term, count in moving.items():
            if isinstance(term, Apply) and term.operator in ("min", "max") and not is_bar_count(term):
                del terms[term]
                edges = [self._edge(terms, operand, count, upper) for operand in term.operands]
                return max(edges) if (term.operator == "max") == (count > 0) else min(edges)
        return terms.get(None, 0) + sum(n * self._of_term(term)[(n > 0) == upper] for term, n in moving.items())

    def _of_term(self, expr: Expr) -> Bounds:
        match expr:
            case Const(float() as value) if not math.isnan(value):
                return value, value
            case _ if is_bar_count(expr):
                return int(isinstance(expr, Candle)), math.inf
            case Choose(_, then, otherwise) if stage(expr) != "market":
                ends = [*self.bounds(then), *self.bounds(otherwise)]
                return min(ends), max(ends)
            case Apply(name, operands) if name in _MONOTONE and stage(expr) != "market":
                return _corners(name, [self.bounds(operand) for operand in operands])
        return self._ranges.get(expr, _ANY)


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
    terms: Terms = {}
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


def _collect(expr: Expr, sign: int, terms: Terms, levels: int) -> None:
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
        terms: Terms = {}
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
