"""Python's operators, with the errors that Python raises where NumPy would not."""

import datetime as dt
import operator
from collections.abc import Callable
from typing import Any

from fastcore.times import DAY_MS
from fastcore.tree import COMPARISONS, Apply, Candle, Const, Param, Property, walk
from jesse_bridge.translate import arrays, containers, jesse_objects
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.values import Handle, Items, Kept, Opaque, Ref, Scalar, Series, Span, Table, Value

_DIVISIONS = ("div", "floordiv", "mod")


def truth(b: Builder, value: Value) -> Scalar:
    def of(one: Value) -> Value:
        if isinstance(one, Scalar):
            return s.truth(one)
        if arrays.is_array(one):
            size = containers.length(b, one)
            b.guard(s.apply("gt", size, s.ONE), ValueError, "the truth value of an array is ambiguous")
            return b.branch(s.truth(size), lambda: truth(b, containers.item(b, one, s.const(-1))), lambda: s.FALSE)
        if isinstance(one, Handle):
            return jesse_objects.truth(b, one)
        if isinstance(one, Table | Kept) and one.cls:
            if one.cls.find("__bool__") or one.cls.find("__len__"):
                raise Blocked("A class that defines its own truth is not translated.", "Test one of its attributes.")
            return s.TRUE
        if isinstance(one, Items):
            return s.some(*(there for there, _ in one.entries))
        if isinstance(one, Table | Kept | Span | Series):
            return s.truth(containers.length(b, one))
        return s.TRUE

    return b.scalar(b.view(value, of))


def number(b: Builder, value: Value) -> Scalar:
    """An operand of arithmetic, which raises if it is None."""
    scalar = b.scalar(value)
    if scalar.kinds & s.NOTHING:
        b.guard(s.truth(s.equal(scalar, s.NONE)), TypeError, "None is used as a number")
        return s.NAN if (rest := s.without_none(scalar)).expr is s.NONE.expr else rest  # NaN only on a dead path
    return scalar


def real(b: Builder, value: Value) -> Scalar:
    scalar = number(b, value)
    if not scalar.kinds <= s.NUMBERS:
        raise Blocked(
            "This may be text or a time, where a number is needed.", "Keep numbers in variables of their own."
        )
    return scalar


def finite(b: Builder, value: Value) -> Scalar:
    """An operand of int() and its like, which raise on NaN and infinity."""
    scalar = real(b, value)
    if not (scalar.kinds <= s.WHOLE or _surely_finite(scalar)):
        b.guard(s.apply("isnan", scalar, kinds=s.BOOL), ValueError, "cannot convert NaN to an integer")
        b.guard(s.negate(s.apply("isfinite", scalar)), OverflowError, "cannot convert infinity to an integer")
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


def binary(b: Builder, name: str, left: Value, right: Value) -> Value:
    def of(x: Value, y: Value) -> Value:
        if isinstance(x, Opaque) or isinstance(y, Opaque):
            return x if isinstance(x, Opaque) else y
        if arrays.is_array(x) or arrays.is_array(y):
            return arrays.elementwise(b, lambda p, q: combine(name, p, q), x, y)
        if isinstance(x, Scalar) and name == "mod" and x.kinds == s.TEXT:
            return formatted_text(b)
        if isinstance(x, Scalar) and isinstance(y, Scalar):
            return _on_scalars(b, name, x, y)
        return containers.combined(b, name, x, y)

    return b.split_all(
        [left, right], lambda pair: b.split_all([b.content(one) for one in pair], lambda both: of(*both))
    )


def formatted_text(b: Builder) -> Opaque:
    return b.opaque("A decision depends on text made from numbers.", "Compare the numbers themselves.")


def _on_scalars(b: Builder, name: str, x: Scalar, y: Scalar) -> Value:
    kinds = x.kinds | y.kinds
    if s.WallTime in kinds and (dt.datetime in kinds or (s.WallTime in x.kinds & y.kinds and len(b.project.zones) > 1)):
        raise Blocked("Times in different zones are compared.", "Compare timestamps, or their time() or hour.")
    if name in ("eq", "ne"):
        return combine(name, _as_date(x, y), _as_date(y, x))
    x, y = number(b, x), number(b, y)
    x, y = _as_date(x, y), _as_date(y, x)
    if not name.startswith("bit") and not s.result_kinds(name, x.kinds, y.kinds):
        b.throw(TypeError, f"'{name}' is not defined for these types")
    if str in x.kinds | y.kinds:
        return _on_text(b, name, x, y)
    if name in _DIVISIONS and not (x.kinds <= s.NUMPY or y.kinds <= s.NUMPY):
        is_zero = s.truth(s.equal(s.typed(y, s.FLOAT), s.ZERO))
        if (x.kinds | y.kinds) & s.NUMPY:  # it raises or gives infinity, according to where the value came from
            b.assume(s.negate(is_zero), "this divisor not to be zero: test it first")
        else:
            b.guard(is_zero, ZeroDivisionError, "division by zero")
    if {x.kinds, y.kinds} == {frozenset({dt.date}), frozenset({dt.timedelta})}:  # a date moves by whole days
        x, y = (_whole_days(one) if dt.timedelta in one.kinds else one for one in (x, y))
    return combine(name, x, y)


def _whole_days(span: Scalar) -> Scalar:
    return s.apply("sub", span, s.apply("mod", span, s.const(DAY_MS), kinds=span.kinds), kinds=span.kinds)


def _as_date(text: Scalar, other: Scalar) -> Scalar:
    if s.DateText in other.kinds and s.is_const(text) and text.kinds == s.TEXT and len(s.value_of(text)) == 10:
        try:
            days = (dt.date.fromisoformat(s.value_of(text)) - dt.date(1970, 1, 1)).days
        except ValueError:
            return text
        return s.typed(s.const(days * DAY_MS), frozenset({s.DateText}))
    return text


def _on_text(b: Builder, name: str, x: Scalar, y: Scalar) -> Value:
    def of(p: Any, q: Any) -> Value:
        if name == "mul" and any(isinstance(one, int) and one > s.MAX_TEXT for one in (p, q)):
            return formatted_text(b)
        try:
            return s.const(getattr(operator, {"div": "truediv"}.get(name, name))(p, q))
        except (TypeError, AttributeError, ArithmeticError):
            b.throw(TypeError, f"'{name}' is not defined for these types")

    if not all(s.alternatives(one) and one.kinds.isdisjoint(s.TIMES) for one in (x, y)):
        return formatted_text(b)
    return b.cases(x, lambda p: b.cases(y, lambda q: of(p, q), "Text"), "Text")


def combine(name: str, x: Scalar, y: Scalar) -> Scalar:
    """An operator where it cannot raise, as between the elements of arrays."""
    if name == "eq":
        return s.equal(x, y)
    if name == "ne":
        same = s.equal(x, y)
        return s.typed(s.negate(same), same.kinds)
    if s.DateText in x.kinds | y.kinds and name not in COMPARISONS:
        raise Blocked("Dates as text can only be compared.", "Compare datetime values or timestamps.")
    if name.startswith("bit"):
        if not x.kinds | y.kinds <= s.BOOLS:
            raise Blocked("Bitwise operators are translated only between booleans.", "Use and, or and not.")
        test = {"bitand": s.every, "bitor": s.some}.get(name, lambda p, q: s.negate(s.equal(p, q)))(x, y)
        return s.typed(test, s.result_kinds("eq", x.kinds, y.kinds))
    kinds = s.result_kinds(name, x.kinds, y.kinds)
    if name == "add" and kinds & s.NP_BOOL:  # NumPy's booleans add as "or" does
        if kinds != s.NP_BOOL:
            raise Blocked("These booleans add up to 1 or to 2, according to their origin.", "Write int(a) + int(b).")
        return s.typed(s.some(x, y), kinds)
    return s.apply(name, x, y)


def unary(b: Builder, name: str, operand: Value) -> Value:
    def of(x: Scalar) -> Scalar:
        if name != "invert":
            return x if name == "pos" else s.apply(name, x)
        if x.kinds == s.NP_BOOL:
            return s.typed(s.negate(x), s.NP_BOOL)
        if x.kinds <= s.BOOL | s.INT:
            return s.apply("sub", s.const(-1), x)
        raise Blocked("~ means one thing for Python's booleans and another for NumPy's.", "Write not in place of ~.")

    return mapped(b, of, operand)


def mapped(b: Builder, function: Callable[..., Scalar], *operands: Value) -> Value:
    """Apply a function of numbers to scalars, or to each element of arrays."""

    def of(values: list[Value]) -> Value:
        if any(isinstance(value, Series | Items | Span | Kept) for value in values):
            return arrays.elementwise(b, function, *values)
        return function(*(number(b, value) for value in values))

    return b.split_all(list(operands), lambda values: b.split_all([b.content(value) for value in values], of))


def identical(b: Builder, left: Value, right: Value) -> Scalar:
    def of(x: Value, y: Value) -> Value:
        for one in (x, y):
            if isinstance(one, Opaque):
                raise one.refusal()
        if not (isinstance(x, Scalar) and isinstance(y, Scalar)):
            if isinstance(x, Kept) and isinstance(y, Kept):
                return s.const(x.path == y.path)
            if isinstance(x, Scalar) or isinstance(y, Scalar) or not isinstance(x, Items | Series | Ref):
                return s.const(x == y)
        elif s.NOTHING in (x.kinds, y.kinds) or s.Member in x.kinds | y.kinds:
            return s.truth(s.equal(x, y))
        elif y.expr in (s.TRUE.expr, s.FALSE.expr) and (bool not in x.kinds or x.kinds <= s.BOOL | s.NOTHING):
            return s.truth(s.equal(x, y)) if bool in x.kinds else s.FALSE
        raise Blocked("'is' depends here on how the value was made.", "Compare with ==, or test the value itself.")

    return b.scalar(b.split_all([left, right], lambda pair: of(*pair)))
