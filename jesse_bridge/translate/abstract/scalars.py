"""Scalars and the operations on them that need no statements: folding, typing and small simplifications."""

import datetime as dt
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from types import NoneType
from typing import Any

import numpy as np

from fastcore.tree import COMPARISONS, Apply, Choose, Const, Expr, children, stage, walk
from jesse_bridge.translate.abstract.values import CONSTANT, MARKET, RUN, Scalar
from jesse_bridge.translate.blockers import Blocked

MAX_OPTIONS = 24
MAX_TEXT = 2_000


class Member:
    """The kind of an enum's member, which the tree holds as text."""


class WallTime(dt.datetime):
    """The kind of a time in a zone other than UTC, which the tree holds as that zone's clocks show it."""


class DateText(str):
    """The kind of a date written as YYYY-MM-DD. The tree holds it, like every time and duration, as milliseconds."""


BOOL, INT, FLOAT, TEXT = (frozenset[type]({kind}) for kind in (bool, int, float, str))
NP_BOOL, NP_INT, NP_FLOAT = (frozenset[type]({kind}) for kind in (np.bool_, np.int64, np.float64))
NOTHING = frozenset[type]({NoneType})
BOOLS, NUMPY = BOOL | NP_BOOL, NP_BOOL | NP_INT | NP_FLOAT
WHOLE = BOOLS | INT | NP_INT
NUMBERS = WHOLE | FLOAT | NP_FLOAT
TIMES = frozenset[type]({dt.datetime, dt.date, dt.time, dt.timedelta, DateText, WallTime})

SAMPLES: dict[type, Any] = {
    **{kind: kind(1) for kind in NUMBERS},
    **{NoneType: None, str: "a", Member: Member(), DateText: DateText("a"), dt.timedelta: dt.timedelta(1)},
    **{dt.datetime: dt.datetime(2020, 1, 1), dt.date: dt.date(2020, 1, 1), dt.time: dt.time(1)},
    WallTime: WallTime(2020, 1, 1),
}
_PYTHON: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "neg", "abs")},
    **{name: getattr(operator, name) for name in COMPARISONS},
    **{name: getattr(np, name) for name in ("minimum", "maximum", "sign", "isnan", "isfinite")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "sqrt", "exp", "log", "log2", "log10")},
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "atan", "tanh")},
    **{"div": operator.truediv, "int": int, "min": min, "max": max, "round": round, "round_numpy": np.round},
}
_NUMPY_NAMES = {"div": "divide", "floordiv": "floor_divide", "pow": "power", "atan": "arctan"}


def const(value: Any) -> Scalar:
    kinds = frozenset({type(value)})
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) not in (bool, int, float, str, NoneType):
        raise Blocked(f"A constant of type {type(value).__name__} has no compiled form.", "Use a number or text.")
    if (isinstance(value, int) and abs(value) >= 2**63) or (isinstance(value, str) and len(value) > MAX_TEXT):
        raise Blocked("This constant is too large.", "Use a float, such as 1e30, or shorter text.")
    return Scalar(Const(value), kinds if kinds <= SAMPLES.keys() else frozenset({type(value)}))


NONE, TRUE, FALSE, ZERO, ONE, NAN = map(const, (None, True, False, 0, 1, math.nan))


def market(expr: Expr, kinds: frozenset[type] = NP_FLOAT, *parts: Scalar) -> Scalar:
    needs = max((MARKET, *(part.stage for part in parts)))
    return Scalar(expr, kinds, needs, depth=1 + max((part.depth for part in parts), default=0))


def running(expr: Expr, kinds: frozenset[type], options: Iterable[Any] = ()) -> Scalar:
    return Scalar(expr, kinds, RUN, tuple(map(const, options)) or None)


def typed(scalar: Scalar, kinds: frozenset[type]) -> Scalar:
    return scalar if scalar.kinds == kinds else replace(scalar, kinds=kinds, options=None)


def node(expr: Expr, kinds: frozenset[type], parts: Sequence[Scalar]) -> Scalar:
    needs = max(part.stage for part in parts)
    size = 1 + sum(part.size if part.stage == needs else 1 for part in parts)
    return Scalar(expr, kinds, needs, None, 1 + max(part.depth for part in parts), size)


def alternatives(scalar: Scalar) -> tuple[Scalar, ...] | None:
    return scalar.options or ((scalar,) if scalar.stage == CONSTANT else None)


def united(*groups: tuple[Scalar, ...] | None) -> tuple[Scalar, ...] | None:
    if None in groups:
        return None
    options = {option.expr: option for group in groups for option in group or ()}
    return tuple(options.values()) if len(options) <= MAX_OPTIONS else None


@cache
def result_kinds(name: str, *operands: frozenset[type]) -> frozenset[type]:
    """The types that Python gives, found by trying a value of each type. None at all means that it always raises."""
    if name in ("min", "max"):
        return frozenset[type]().union(*operands) - NOTHING
    found = set()
    for kinds in itertools.product(*operands):
        try:
            found.add(type(_PYTHON[name](*(SAMPLES[kind] for kind in kinds))))
        except (TypeError, ValueError):
            continue
    return frozenset(np.int64 if issubclass(kind, np.integer) else kind for kind in found) & frozenset(SAMPLES)


def apply(name: str, *operands: Scalar, kinds: frozenset[type] | None = None) -> Scalar:
    """An operator of the tree, with NumPy's answers where Python would raise."""
    kinds = kinds or result_kinds(name, *(operand.kinds for operand in operands)) or NP_FLOAT
    if name in _PYTHON and all(one.is_const for one in operands):
        return typed(const(_folded(name, [operand.const for operand in operands])), kinds)
    if name in ("add", "sub") and operands[1].expr is ZERO.expr:
        return typed(operands[0], kinds)
    if name == "add" and operands[0].expr is ZERO.expr and not operands[1].kinds & BOOLS:
        return typed(operands[1], kinds)
    if name == "neg" and isinstance(inner := operands[0].expr, Apply) and inner.operator == "neg":
        return replace(operands[0], expr=inner.operands[0], options=None)
    return node(Apply(name, tuple(operand.expr for operand in operands)), kinds, operands)


def times(factor: int, count: Scalar) -> Scalar:
    return count if factor == 1 else apply("neg", count) if factor == -1 else apply("mul", const(factor), count)


def compare(name: str, left: Scalar, right: Scalar) -> Scalar:
    return apply(name, left, right, kinds=BOOL)


def same(left: Scalar, right: Scalar) -> Scalar:
    return truth(equal(left, right))


def alike(left: Scalar, right: Scalar) -> Scalar:
    """Equal, or both NaN."""
    return some(same(left, right), every(*(apply("isnan", one, kinds=BOOL) for one in (left, right))))


def _folded(name: str, values: list[Any]) -> Any:
    if name == "pow" and not (abs(values[1]) <= 64 and values[0] >= 0):
        values = [np.float64(value) for value in values]  # neither a vast integer nor a complex number
    if name.startswith("round") and abs(values[1]) > 300:
        raise Blocked("This rounds to too many digits.", "Round to fewer than 16 digits.")
    with np.errstate(all="ignore"):
        try:
            return _PYTHON[name](*values)
        except TypeError:
            raise Blocked(f"'{name}' is not defined for these values.", "Use numbers.") from None
        except (ArithmeticError, ValueError):
            function = getattr(np, _NUMPY_NAMES.get(name, name), None)
            return function(*map(np.float64, values)) if function else math.nan


def truth(scalar: Scalar) -> Scalar:
    if scalar.kinds & (TIMES - {dt.timedelta}) and scalar.kinds <= TIMES | NOTHING:
        return negate(equal(scalar, NONE))
    if scalar.is_const:
        return TRUE if scalar.const else FALSE
    if scalar.kinds <= BOOLS:
        return typed(scalar, BOOL)
    return node(Apply("bool", (scalar.expr,)), BOOL, [scalar])


def negate(test: Scalar) -> Scalar:
    """``not test``, for a boolean."""
    if test.is_const:
        return FALSE if test.const else TRUE
    if isinstance(test.expr, Apply) and test.expr.operator == "not":
        return replace(test, expr=test.expr.operands[0], kinds=BOOL, options=None)
    return node(Apply("not", (test.expr,)), BOOL, [test])


def every(*tests: Scalar) -> Scalar:
    """``and`` over booleans, in order, as a shallow tree."""
    return _connected("and", tests, TRUE, FALSE)


def some(*tests: Scalar) -> Scalar:
    return _connected("or", tests, FALSE, TRUE)


def _connected(name: str, tests: Sequence[Scalar], neutral: Scalar, decisive: Scalar) -> Scalar:
    open_tests = list({test.expr: test for test in tests if test.expr is not neutral.expr}.values())
    if not open_tests or any(test.expr is decisive.expr for test in open_tests):
        return decisive if open_tests else neutral
    return typed(balanced(lambda a, b: node(Apply(name, (a.expr, b.expr)), BOOL, [a, b]), open_tests), BOOL)


def balanced(join: Callable[[Scalar, Scalar], Scalar], parts: Sequence[Scalar]) -> Scalar:
    middle = (len(parts) + 1) // 2
    return parts[0] if len(parts) == 1 else join(balanced(join, parts[:middle]), balanced(join, parts[middle:]))


def choose(test: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
    """``then if test else otherwise``, for a boolean test."""
    if test.is_const:
        return then if test.const else otherwise
    kinds = then.kinds | otherwise.kinds
    if then.expr is otherwise.expr:
        return typed(then, kinds)
    if kinds <= BOOLS:
        for side, other, taken in ((then, otherwise, test), (otherwise, then, negate(test))):
            if side.expr is test.expr:
                side = TRUE if taken is test else FALSE
            if side.is_const:
                return typed(some(taken, other) if side.const else every(negate(taken), other), kinds)
    chosen = node(Choose(test.expr, then.expr, otherwise.expr), kinds, [test, then, otherwise])
    return replace(chosen, options=united(alternatives(then), alternatives(otherwise)))


def equal(left: Scalar, right: Scalar) -> Scalar:
    kinds = result_kinds("eq", left.kinds, right.kinds)
    if left.is_const:
        left, right = right, left
    if not _families(left.kinds) & _families(right.kinds):
        return typed(FALSE, kinds)
    if right.is_const and not left.is_const:
        if left.options and left.stage > CONSTANT and all(one.is_const for one in left.options):
            answers = {option.const == right.const for option in left.options}
            if len(answers) == 1:
                return typed(const(answers.pop()), kinds)
        if isinstance(left.expr, Choose) and left.size < 200 and (left.options or right.expr is NONE.expr):
            return typed(_equal_by_arm(left.expr, right), kinds)
    return apply("eq", left, right, kinds=kinds)


def _equal_by_arm(expr: Expr, constant: Scalar) -> Scalar:
    """Turn ``("up" if a else "down") == "up"`` into ``a``."""
    if isinstance(expr, Choose):
        arms = (_equal_by_arm(arm, constant) for arm in (expr.then, expr.otherwise))
        return choose(rebuilt(expr.test, BOOL), *arms)
    arm = rebuilt(expr, NUMBERS)
    computed = isinstance(expr, Apply) and expr.operator not in ("and", "or")
    if constant.expr is NONE.expr and (computed or (arm.stage == MARKET and not isinstance(expr, Apply))):
        return FALSE
    return apply("eq", arm, constant, kinds=BOOL)


def _families(kinds: frozenset[type]) -> frozenset[type]:
    return frozenset(float if kind in NUMBERS else kind for kind in kinds)


def rebuilt(expr: Expr, kinds: frozenset[type]) -> Scalar:
    """A scalar for a part of another scalar's expression."""
    needs, depth, size = _measure(expr, {})
    return Scalar(expr, kinds, needs, None, depth, size)


def _measure(expr: Expr, seen: dict[Expr, tuple[int, int, int]]) -> tuple[int, int, int]:
    if expr not in seen:
        own = ("constant", "market", "run").index(stage(expr))
        below = [_measure(part, seen) for part in children(expr)] if isinstance(expr, Apply | Choose) else []  # type: ignore[arg-type]
        size = 1 + sum(part[2] if part[0] == own else 1 for part in below)
        seen[expr] = own, 1 + max((part[1] for part in below), default=0), size
    return seen[expr]


def without_none(scalar: Scalar) -> Scalar:
    """The same value, where it is known not to be None."""

    def stripped(expr: Expr, levels: int) -> Expr:
        if not isinstance(expr, Choose) or not levels:
            return expr
        then, otherwise = stripped(expr.then, levels - 1), stripped(expr.otherwise, levels - 1)
        return (
            otherwise if then is NONE.expr else then if otherwise is NONE.expr else Choose(expr.test, then, otherwise)
        )

    options = scalar.options and tuple(option for option in scalar.options if option.expr is not NONE.expr)
    if options and len(options) == 1:
        return options[0]
    return replace(rebuilt(stripped(scalar.expr, 6), scalar.kinds - NOTHING), options=options or None)


def parts(scalar: Scalar) -> Iterator[Any]:
    """Every node of a scalar's expression."""
    return walk(scalar.expr)
