"""Python's operators, on values of any form."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import most, total
from jesse_bridge.translate.abstract.scalars import FALSE, ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    Handle,
    Items,
    Kept,
    Method,
    Opaque,
    Ref,
    Scalar,
    Series,
    Span,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, numeric, sequences, timeseries
from jesse_bridge.translate.lower.trace import MAX_UNROLLED, Trace


def truth(trace: Trace, value: Value) -> Scalar:
    def of(one: Value) -> Value:
        if isinstance(one, Scalar):
            return scalars.truth(one)
        if timeseries.is_array(one):
            size = containers.length(trace, one)
            trace.guard(scalars.apply("gt", size, ONE), ValueError, "the truth value of an array is ambiguous")
            return trace.branch(
                scalars.truth(size), lambda: truth(trace, containers.item(trace, one, const(-1))), lambda: FALSE
            )
        if isinstance(one, Handle):
            return trace.call(Method(one, "__bool__"))
        if isinstance(one, Table | Kept) and one.cls:
            if one.cls.find("__bool__") or one.cls.find("__len__"):
                raise Blocked("A class that defines its own truth is not translated.", "Test one of its attributes.")
            return TRUE
        if isinstance(one, Items):
            return scalars.some(*(there for there, _ in one.entries))
        if isinstance(one, Table | Kept | Span | Series):
            return scalars.truth(containers.length(trace, one))
        return TRUE

    return trace.scalar(trace.view(value, of))


def binary(trace: Trace, name: str, left: Value, right: Value) -> Value:
    def of(x: Value, y: Value) -> Value:
        if isinstance(x, Opaque) or isinstance(y, Opaque):
            return x if isinstance(x, Opaque) else y
        if timeseries.is_array(x) or timeseries.is_array(y):
            return elementwise(trace, lambda p, q: numeric.combine(name, p, q), x, y)
        if isinstance(x, Scalar) and name == "mod" and x.kinds == scalars.TEXT:
            return numeric.formatted_text(trace)
        if isinstance(x, Scalar) and isinstance(y, Scalar):
            return numeric.on_scalars(trace, name, x, y)
        return combined(trace, name, x, y)

    return trace.split_all(
        [left, right], lambda pair: trace.split_all([trace.content(one) for one in pair], lambda both: of(*both))
    )


def unary(trace: Trace, name: str, operand: Value) -> Value:
    def of(x: Scalar) -> Scalar:
        if name != "invert":
            return x if name == "pos" else scalars.apply(name, x)
        if x.kinds == scalars.NP_BOOL:
            return scalars.typed(scalars.negate(x), scalars.NP_BOOL)
        if x.kinds <= scalars.BOOL | scalars.INT:
            return scalars.apply("sub", const(-1), x)
        raise Blocked("~ means one thing for Python's booleans and another for NumPy's.", "Write not in place of ~.")

    return mapped(trace, of, operand)


def mapped(trace: Trace, function: Callable[..., Scalar], *operands: Value) -> Value:
    """Apply a function of numbers to scalars, or to each element of arrays."""

    def of(values: list[Value]) -> Value:
        if any(isinstance(value, Series | Items | Span | Kept) for value in values):
            return elementwise(trace, function, *values)
        return function(*(numeric.number(trace, value) for value in values))

    return trace.split_all(
        list(operands), lambda values: trace.split_all([trace.content(value) for value in values], of)
    )


def identical(trace: Trace, left: Value, right: Value) -> Scalar:
    def of(x: Value, y: Value) -> Value:
        for one in (x, y):
            if isinstance(one, Opaque):
                raise one.refusal()
        if not (isinstance(x, Scalar) and isinstance(y, Scalar)):
            if isinstance(x, Kept) and isinstance(y, Kept):
                return const(x.path == y.path)
            if isinstance(x, Scalar) or isinstance(y, Scalar) or not isinstance(x, Items | Series | Ref):
                return const(x == y)
        elif scalars.NOTHING in (x.kinds, y.kinds) or scalars.Member in x.kinds | y.kinds:
            return scalars.same(x, y)
        elif y.expr in (TRUE.expr, FALSE.expr) and (bool not in x.kinds or x.kinds <= scalars.BOOL | scalars.NOTHING):
            return scalars.same(x, y) if bool in x.kinds else FALSE
        raise Blocked("'is' depends here on how the value was made.", "Compare with ==, or test the value itself.")

    return trace.scalar(trace.split_all([left, right], lambda pair: of(*pair)))


def contains(trace: Trace, container: Value, member: Value) -> Scalar:
    def of(one: Value) -> Value:
        if containers.is_mapping(one):
            return containers.is_set(trace, containers.lookup(trace, one, member))
        if isinstance(one, Scalar) and one.kinds == scalars.TEXT:
            part = trace.scalar(member)
            return trace.cases(one, lambda text: trace.cases(part, lambda bit: const(str(bit) in text), "Text"), "Text")
        entries = containers.items_of(trace, one).entries
        return scalars.some(*(scalars.every(there, _same(trace, member, value)) for there, value in entries))

    return trace.scalar(trace.view(container, of))


def _same(trace: Trace, left: Value, right: Value) -> Scalar:
    return truth(trace, binary(trace, "eq", left, right))


def combined(trace: Trace, name: str, left: Value, right: Value) -> Value:
    """An operator with a tuple, a list or an object on either side."""
    if isinstance(left, Items) and isinstance(right, Items) and "set" not in (left.kind, right.kind):
        if name == "add" and left.kind == right.kind:
            return _fresh(trace, Items(left.kind, left.entries + right.entries))
        if name in ("eq", "ne"):
            same = _same_items(trace, left, right) if left.kind == right.kind else FALSE
            return same if name == "eq" else scalars.negate(same)
    if (
        name == "mul"
        and isinstance(left, Items)
        and isinstance(right, Scalar)
        and left.entries
        and sequences.is_fixed(left)
    ):
        count = scalars.apply("mul", numeric.whole(trace, right), const(len(left.entries)))
        values = left.values
        return _fresh(
            trace, sequences.counted(trace, count, lambda place: values[place.const % len(values)], left.kind)
        )
    if name in ("eq", "ne"):
        for one, other in ((left, right), (right, left)):
            if isinstance(one, Items) and not one.entries and isinstance(other, Handle | Kept):
                empty = scalars.negate(scalars.truth(containers.length(trace, other)))
                return empty if name == "eq" else scalars.negate(empty)
            if isinstance(one, Scalar) and (
                isinstance(other, Items) or (one.kinds == scalars.NOTHING and containers.is_mapping(other))
            ):
                return const(name == "ne")
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Scalar) and one.kinds == scalars.NOTHING and name not in ("eq", "ne"):
            trace.throw(TypeError, f"'{name}' is not defined between None and {other.noun}")
    raise Blocked(f"'{name}' between {left.noun} and {right.noun} is not translated.", "Work on their elements.")


def _same_items(trace: Trace, left: Items, right: Items) -> Scalar:
    sizes = scalars.equal(containers.length(trace, left), containers.length(trace, right))
    x, y = sequences.aligned(trace, [left, right], strict=False)
    pairwise = zip(x.entries, y.values, strict=True)
    return scalars.every(
        sizes, *(scalars.some(scalars.negate(there), _same(trace, one, other)) for (there, one), other in pairwise)
    )


def _fresh(trace: Trace, items: Items) -> Value:
    if len(items.entries) > 4 * MAX_UNROLLED:
        raise Blocked("This list is too long.", sequences.RECENT)
    return trace.allocate(items) if items.kind == "list" else items


def elementwise(trace: Trace, function: Callable[..., Scalar], *operands: Value) -> Value:
    """Broadcast a function of scalars, which must add no statements, over arrays."""
    if any(isinstance(operand, Kept) for operand in operands):
        raise containers.kept_array_refusal()
    values = [numeric.real(trace, one) if isinstance(one, Scalar) else one for one in operands]
    shaped = [value for value in values if not isinstance(value, Scalar)]
    series = [value for value in shaped if isinstance(value, Series)]
    if any(one.is_candles for one in series):
        raise Blocked("Arithmetic on whole candles is not translated.", "Take one column first, as in candles[:, 2].")
    if len(series) < len(shaped):
        return _over_items(trace, function, values)
    first = series[0]
    for other in series[1:]:
        if other.chart != first.chart or (other.limit is None) != (first.limit is None):
            return _over_items(trace, function, values)
        gap = total(first.limit or first.dropped, minus=other.limit or other.dropped)
        trace.assume(scalars.equal(gap, ZERO), "these arrays to be equally long")
    shared = first.back if all(one.back.expr is first.back.expr for one in series) else ZERO
    known: dict[Any, Scalar] = {}

    def one_element(back: Scalar) -> Value:
        if back.expr not in known:
            offset = total(back, minus=shared)
            parts = [timeseries.at(trace, value, offset) if isinstance(value, Series) else value for value in values]
            known[back.expr] = numeric.as_element(function(*parts))
        return known[back.expr]

    if trace.scalar(one_element(shared if shared.stage == CONSTANT else ZERO)).depth > 80:
        raise Blocked("This array is built in too many steps.", "Use a ta.* indicator, or work on its last elements.")
    dropped = first.dropped
    for other in series[1:]:
        dropped = most(dropped, other.dropped)
    rolling = all(value.rolling if isinstance(value, Series) else _fixed(value) for value in values)
    rolling = rolling and (shared is not ZERO or all(one.back.stage == CONSTANT for one in series))
    return Series(one_element, first.chart, shared, dropped, first.limit, rolling)


def _fixed(value: Value) -> bool:
    return isinstance(value, Scalar) and value.stage == CONSTANT


def as_array(trace: Trace, value: Value) -> Value:
    if isinstance(value, Series):
        return replace(value, is_list=False)
    if isinstance(value, Kept) and timeseries.is_array(value):
        return value
    if isinstance(value, Scalar):
        return numeric.as_element(numeric.real(trace, value))
    items = containers.items_of(trace, value)
    elements = [trace.content(one) for one in items.values]
    if all(isinstance(one, Items) for one in elements):
        return Items("array", tuple((there, as_array(trace, trace.content(one))) for there, one in items.entries))
    numbers = [trace.scalar(one, "An element of an array") for one in elements]
    kinds = frozenset[type]().union(*(one.kinds for one in numbers))
    if not kinds <= scalars.NUMBERS:
        raise Blocked("An array may hold only numbers.", "Use float('nan') in place of None, and a list for text.")
    kinds = numeric.numpy_kinds(kinds)
    return Items(
        "array",
        tuple((there, scalars.typed(one, kinds)) for (there, _), one in zip(items.entries, numbers, strict=True)),
    )


def _over_items(trace: Trace, function: Callable[..., Scalar], values: list[Value]) -> Items:
    operands = [one if isinstance(one, Scalar) else as_array(trace, containers.items_of(trace, one)) for one in values]
    shaped = sequences.aligned(trace, [one for one in operands if isinstance(one, Items)], strict=True)
    entries = []
    for place, (there, _) in enumerate(shaped[0].entries):
        rows = iter(shaped)
        parts = [one if isinstance(one, Scalar) else next(rows).entries[place][1] for one in operands]
        trace.spend()
        entries.append((there, numeric.as_element(function(*(trace.scalar(part, "An element") for part in parts)))))
    return Items("array", tuple(entries))
