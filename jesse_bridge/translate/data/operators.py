"""Python's operators, on values of any form."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import FALSE, ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    Handle,
    Indexed,
    Items,
    Kept,
    Method,
    Opaque,
    Scalar,
    Series,
    Span,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, elementwise, forms, numeric, sequences, timeseries
from jesse_bridge.translate.lower.trace import MAX_UNROLLED, Trace

# Python's methods for each operator: of the left operand, and of the right.
_METHODS = {
    **{name: (name, f"r{name}") for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "matmul")},
    **{f"bit{name}": (name, f"r{name}") for name in ("and", "or", "xor")},
    **{"div": ("truediv", "rtruediv"), "eq": ("eq", "eq"), "ne": ("ne", "ne")},
    **{"lt": ("lt", "gt"), "le": ("le", "ge"), "gt": ("gt", "lt"), "ge": ("ge", "le")},
}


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
            method = containers.special_method(trace, one, "__bool__") or containers.special_method(
                trace, one, "__len__"
            )
            return truth(trace, trace.call(method)) if method else TRUE
        if isinstance(one, Table | Kept) and containers.is_mapping(one):
            return scalars.some(*(there for _, there, _ in containers.pairs(trace, one)))
        if isinstance(one, Items):
            return scalars.some(*(there for there, _ in one.entries))
        if isinstance(one, Kept | Span | Series | Indexed):
            return scalars.truth(containers.length(trace, one))
        return TRUE

    return trace.scalar(trace.view(value, of))


def binary(trace: Trace, name: str, left: Value, right: Value) -> Value:
    def of(left: Value, right: Value, x: Value, y: Value) -> Value:
        if isinstance(x, Opaque) or isinstance(y, Opaque):
            return x if isinstance(x, Opaque) else y
        for own, other, method in ((left, right, _METHODS[name][0]), (right, left, _METHODS[name][1])):
            if special := containers.special_method(trace, own, f"__{method}__"):
                return trace.call(special, other)
        if name == "matmul":
            return trace.call("numpy.dot", x, y)
        if timeseries.is_array(x) or timeseries.is_array(y):
            return on_arrays(trace, name, x, y)
        if isinstance(x, Scalar) and name == "mod" and x.kinds == scalars.TEXT:
            return numeric.formatted_text(trace)
        if isinstance(x, Scalar) and isinstance(y, Scalar):
            return numeric.on_scalars(trace, name, x, y)
        return combined(trace, name, x, y)

    return trace.split_all(
        [left, right], lambda pair: trace.split_all([trace.content(one) for one in pair], lambda both: of(*pair, *both))
    )


def on_arrays(trace: Trace, name: str, left: Value, right: Value) -> Value:
    x, y = elementwise.alongside(trace, left, right), elementwise.alongside(trace, right, left)
    return forms.combined(trace, name, x, y, elementwise.broadcast(trace, partial(numeric.combine, name), x, y))


def unary(trace: Trace, name: str, operand: Value) -> Value:
    if special := containers.special_method(trace, operand, f"__{name}__"):
        return trace.call(special)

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
        if any(isinstance(value, Series | Items | Indexed | Span | Kept) for value in values):
            return elementwise.broadcast(trace, function, *values)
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
                same = const((x.path, x.copy) == (y.path, y.copy))
                return scalars.every(same, scalars.same(x.cell.index, y.cell.index)) if x.cell and y.cell else same
            if isinstance(x, Scalar) or isinstance(y, Scalar) or not isinstance(x, Items | Series | Indexed):
                return const(x == y)
        elif scalars.NOTHING in (x.kinds, y.kinds) or scalars.Member in x.kinds | y.kinds:
            return scalars.same(x, y)
        elif y.expr in (TRUE.expr, FALSE.expr) and (bool not in x.kinds or x.kinds <= scalars.BOOL | scalars.NOTHING):
            return scalars.same(x, y) if bool in x.kinds else FALSE
        raise Blocked("'is' depends here on how the value was made.", "Compare with ==, or test the value itself.")

    def held(value: Value) -> Value:
        return trace.split(trace.content(value), lambda content: content if isinstance(content, Kept) else value)

    sides = [trace.split(one, held) for one in (left, right)]
    return trace.scalar(trace.split_all(sides, lambda pair: of(*pair)))


def contains(trace: Trace, container: Value, member: Value) -> Scalar:
    def of(one: Value) -> Value:
        if containers.is_mapping(one):
            return containers.is_set(trace, containers.lookup(trace, one, member))
        if isinstance(one, Scalar) and one.kinds == scalars.TEXT:
            part = trace.scalar(member)
            return trace.cases(one, lambda text: trace.cases(part, lambda bit: const(str(bit) in text), "Text"), "Text")
        if special := containers.special_method(trace, one, "__contains__"):
            return truth(trace, trace.call(special, member))
        if containers.is_long(trace, one):
            return trace.call("list.contains", one, member)
        entries = containers.items_of(trace, one).entries
        return scalars.some(*(scalars.every(there, _same(trace, member, value)) for there, value in entries))

    return trace.scalar(trace.view(container, of))


def _same(trace: Trace, left: Value, right: Value) -> Scalar:
    return truth(trace, binary(trace, "eq", left, right))


def combined(trace: Trace, name: str, left: Value, right: Value) -> Value:
    """An operator with a tuple, a list or an object on either side."""
    if _is_record(left) and _is_record(right) and name in ("eq", "ne"):
        same = _same_records(trace, left, right)
        return same if name == "eq" else scalars.negate(same)
    if (
        name == "add"
        and _is_list(left)
        and _is_list(right)
        and not (isinstance(left, Items) and isinstance(right, Items))
    ):
        return trace.call("list.joined", left, right)
    if name == "mul" and isinstance(left, Scalar) and isinstance(right, Items):
        left, right = right, left
    if isinstance(left, Items) and isinstance(right, Items) and "set" not in (left.kind, right.kind):
        if name == "add" and left.kind == right.kind:
            return _fresh(trace, Items(left.kind, left.entries + right.entries))
        if name in ("eq", "ne"):
            same = _same_items(trace, left, right) if left.kind == right.kind else FALSE
            return same if name == "eq" else scalars.negate(same)
        if name in ("lt", "le", "gt", "ge") and left.kind == right.kind:
            return _ordering(trace, name, *(containers.fixed_values(trace, one) for one in (left, right)))
    if (
        name == "mul"
        and isinstance(left, Items)
        and isinstance(right, Scalar)
        and left.entries
        and sequences.is_fixed(left)
    ):
        count = scalars.apply("mul", numeric.whole(trace, right), const(len(left.entries)))
        values = left.values
        if containers.is_long(trace, Span(ZERO, count, 1)):
            return trace.call("list.repeated", left, right)
        return _fresh(
            trace, sequences.counted(trace, count, lambda place: values[place.const % len(values)], left.kind)
        )
    if name in ("eq", "ne"):
        for one, other in ((left, right), (right, left)):
            if isinstance(one, Items) and not one.entries and isinstance(other, Handle | Kept | Series | Indexed):
                empty = scalars.negate(scalars.truth(containers.length(trace, other)))
                return empty if name == "eq" else scalars.negate(empty)
            if isinstance(one, Scalar) and (_is_list(other) or isinstance(other, Items) or _is_record(other)):
                return const(name == "ne")
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Scalar) and one.kinds == scalars.NOTHING and name not in ("eq", "ne"):
            trace.throw(TypeError, f"'{name}' is not defined between None and {other.noun}")
    raise Blocked(f"'{name}' between {left.noun} and {right.noun} is not translated.", "Work on their elements.")


def _is_list(value: Value) -> bool:
    return value.is_list if isinstance(value, Series) else getattr(value, "kind", None) == "list"


def _is_record(value: Value) -> bool:
    return isinstance(value, Table) or (isinstance(value, Kept) and value.kind == "table")


def _same_records(trace: Trace, left: Any, right: Any) -> Scalar:
    if left.cls is not right.cls:
        return FALSE
    if left.cls and left.cls.style == "plain":
        both_kept = isinstance(left, Kept) and isinstance(right, Kept)
        return identical(trace, left, right) if both_kept else const(left is right)
    ours, theirs = ({key: rest for key, *rest in containers.pairs(trace, one)} for one in (left, right))
    same = TRUE
    for key in ours | theirs:
        (here, x), (there, y) = (side.get(key, (FALSE, FALSE)) for side in (ours, theirs))
        both = partial(trace.branch, scalars.every(here, there), partial(_same, trace, x, y))  # type: ignore[arg-type]
        neither = scalars.negate(scalars.some(here, there))  # type: ignore[arg-type]
        same = trace.settle(trace.scalar(trace.branch(same, partial(both, lambda: neither), lambda: FALSE)))  # noqa: B023
    return scalars.some(identical(trace, left, right), same) if isinstance(left, Kept) else same


def _ordering(trace: Trace, name: str, left: list[Value], right: list[Value]) -> Value:
    """Tuples compare by their first elements that differ."""
    if not (left and right):
        return scalars.compare(name, const(len(left)), const(len(right)))
    rest = partial(_ordering, trace, name, left[1:], right[1:])
    return trace.branch(_same(trace, left[0], right[0]), rest, lambda: binary(trace, name, left[0], right[0]))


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
