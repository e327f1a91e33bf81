"""Single values as operands, with the errors that Python raises where NumPy would not."""

import datetime as dt
import operator
from typing import Any

import numpy as np

from fastcore.times import DAY_MS
from fastcore.tree import COMPARISONS, Apply, Candle, Const, Param, Property, walk
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NAN, NONE, ZERO, const
from jesse_bridge.translate.abstract.values import Opaque, Scalar, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.lower.trace import Trace

_DIVISIONS = ("div", "floordiv", "mod")


def as_python(scalar: Scalar) -> Scalar:
    plain: dict[type, type] = {np.bool_: bool, np.int64: int, np.float64: float}
    return scalars.typed(scalar, frozenset(plain.get(kind, kind) for kind in scalar.kinds))


def whole(trace: Trace, value: Value) -> Scalar:
    index = number(trace, value)
    if not index.kinds & scalars.WHOLE or (index.is_const and index.const % 1):
        trace.throw(TypeError, "an index or a count must be an integer")
    return scalars.typed(index, scalars.INT)


def numpy_kinds(kinds: frozenset[type]) -> frozenset[type]:
    return scalars.NP_BOOL if kinds <= scalars.BOOLS else scalars.NP_INT if kinds <= scalars.WHOLE else scalars.NP_FLOAT


def as_element(scalar: Scalar) -> Scalar:
    return scalars.typed(scalar, numpy_kinds(scalar.kinds))


def cast(trace: Trace, value: Value, kinds: frozenset[type]) -> Scalar:
    """A value as an array of some type holds it."""
    if kinds == scalars.NP_INT:
        scalar = finite(trace, value)
        return scalars.typed(scalar if scalar.kinds <= scalars.WHOLE else scalars.apply("int", scalar), kinds)
    scalar = real(trace, value)
    return scalars.typed(scalars.truth(scalar) if kinds == scalars.NP_BOOL else scalar, kinds)


def number(trace: Trace, value: Value) -> Scalar:
    """An operand of arithmetic, which raises if it is None."""
    scalar = trace.scalar(value)
    if scalar.kinds & scalars.NOTHING:
        trace.guard(scalars.same(scalar, NONE), TypeError, "None is used as a number")
        return NAN if (rest := scalars.without_none(scalar)).equals(None) else rest  # NaN only on a dead path
    return scalar


def real(trace: Trace, value: Value) -> Scalar:
    scalar = number(trace, value)
    if not scalar.kinds <= scalars.NUMBERS:
        raise Blocked(
            "This may be text or a time, where a number is needed.", "Keep numbers in variables of their own."
        )
    return scalar


def finite(trace: Trace, value: Value) -> Scalar:
    """An operand of int() and its like, which raise on NaN and infinity."""
    scalar = real(trace, value)
    if not (scalar.kinds <= scalars.WHOLE or _surely_finite(scalar)):
        trace.guard(scalars.apply("isnan", scalar, kinds=scalars.BOOL), ValueError, "cannot convert NaN to an integer")
        trace.guard(
            scalars.negate(scalars.apply("isfinite", scalar)), OverflowError, "cannot convert infinity to an integer"
        )
    return scalar


def _surely_finite(scalar: Scalar) -> bool:
    def harmless(node: Any) -> bool:
        if isinstance(node, Apply):
            by_constant = node.operator in _DIVISIONS and bool(getattr(node.operands[1], "value", False))
            return node.operator in ("add", "sub", "mul", "neg", "abs", "int") or by_constant
        if isinstance(node, Const):
            return isinstance(node.value, int | float) and abs(node.value) < 1e100
        return isinstance(node, Candle | Param) or node is Property("time")

    return all(map(harmless, walk(scalar.expr)))


def formatted_text(trace: Trace) -> Opaque:
    return trace.opaque("A decision depends on text made from numbers.", "Compare the numbers themselves.")


def on_scalars(trace: Trace, name: str, x: Scalar, y: Scalar) -> Value:
    kinds = x.kinds | y.kinds
    if scalars.WallTime in kinds and (
        dt.datetime in kinds or (scalars.WallTime in x.kinds & y.kinds and len(trace.loaded.zones) > 1)
    ):
        raise Blocked("Times in different zones are compared.", "Compare timestamps, or their time() or hour.")
    if name in ("eq", "ne"):
        return combine(name, _as_date(x, y), _as_date(y, x))
    x, y = number(trace, x), number(trace, y)
    x, y = _as_date(x, y), _as_date(y, x)
    if not name.startswith("bit") and not scalars.result_kinds(name, x.kinds, y.kinds):
        trace.throw(TypeError, f"'{name}' is not defined for these types")
    if str in x.kinds | y.kinds:
        return _on_text(trace, name, x, y)
    if name in _DIVISIONS and not (x.kinds <= scalars.NUMPY or y.kinds <= scalars.NUMPY):
        is_zero = scalars.same(scalars.typed(y, scalars.FLOAT), ZERO)
        if (x.kinds | y.kinds) & scalars.NUMPY:  # it raises or gives infinity, according to where the value came from
            trace.assume(scalars.negate(is_zero), "this divisor not to be zero: test it first")
        else:
            trace.guard(is_zero, ZeroDivisionError, "division by zero")
    if {x.kinds, y.kinds} == {frozenset({dt.date}), frozenset({dt.timedelta})}:  # a date moves by whole days
        x, y = (_whole_days(one) if dt.timedelta in one.kinds else one for one in (x, y))
    return combine(name, x, y)


def _whole_days(span: Scalar) -> Scalar:
    return scalars.apply("sub", span, scalars.apply("mod", span, const(DAY_MS), kinds=span.kinds), kinds=span.kinds)


def _as_date(text: Scalar, other: Scalar) -> Scalar:
    if scalars.DateText in other.kinds and text.is_const and text.kinds == scalars.TEXT and len(text.const) == 10:
        try:
            days = (dt.date.fromisoformat(text.const) - dt.date(1970, 1, 1)).days
        except ValueError:
            return text
        return scalars.typed(const(days * DAY_MS), frozenset({scalars.DateText}))
    return text


def _on_text(trace: Trace, name: str, x: Scalar, y: Scalar) -> Value:
    def of(p: Any, q: Any) -> Value:
        if name == "mul" and any(isinstance(one, int) and one > scalars.MAX_TEXT for one in (p, q)):
            return formatted_text(trace)
        try:
            return const(getattr(operator, {"div": "truediv"}.get(name, name))(p, q))
        except (TypeError, AttributeError, ArithmeticError):
            trace.throw(TypeError, f"'{name}' is not defined for these types")

    if not all(scalars.alternatives(one) and one.kinds.isdisjoint(scalars.TIMES) for one in (x, y)):
        return formatted_text(trace)
    return trace.cases(x, lambda p: trace.cases(y, lambda q: of(p, q), "Text"), "Text")


def combine(name: str, x: Scalar, y: Scalar) -> Scalar:
    """An operator where it cannot raise, as between the elements of arrays."""
    if name == "eq":
        return scalars.equal(x, y)
    if name == "ne":
        same = scalars.equal(x, y)
        return scalars.typed(scalars.negate(same), same.kinds)
    if scalars.DateText in x.kinds | y.kinds and name not in COMPARISONS:
        raise Blocked("Dates as text can only be compared.", "Compare datetime values or timestamps.")
    if name.startswith("bit"):
        if not x.kinds | y.kinds <= scalars.BOOLS:
            raise Blocked("Bitwise operators are translated only between booleans.", "Use and, or and not.")
        test = {"bitand": scalars.every, "bitor": scalars.some}.get(
            name, lambda p, q: scalars.negate(scalars.equal(p, q))
        )(x, y)
        return scalars.typed(test, scalars.result_kinds("eq", x.kinds, y.kinds))
    kinds = scalars.result_kinds(name, x.kinds, y.kinds)
    if name == "add" and kinds & scalars.NP_BOOL:  # NumPy's booleans add as "or" does
        if kinds != scalars.NP_BOOL:
            raise Blocked("These booleans add up to 1 or to 2, according to their origin.", "Write int(a) + int(b).")
        return scalars.typed(scalars.some(x, y), kinds)
    return scalars.apply(name, x, y)
