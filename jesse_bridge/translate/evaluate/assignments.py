"""Assignment, unpacking and ``del``."""

import ast
from collections.abc import Callable
from functools import partial

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import const
from jesse_bridge.translate.abstract.values import MISSING, Kept, Method, Opaque, Series, Slice, Value
from jesse_bridge.translate.data import changes, containers, operators, sequences, timeseries
from jesse_bridge.translate.evaluate import attributes, expressions
from jesse_bridge.translate.lower.trace import Trace


def assign(trace: Trace, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            trace.bind(name, value)
        case ast.Attribute(owner, name):
            attributes.set_attribute(trace, trace.evaluate(owner), name, value)
        case ast.Subscript(ast.Subscript(ast.Name() as rows, place), key) if _has_rows(trace, rows, place):
            keys = [trace.scalar(trace.evaluate(place), "A row's place"), trace.evaluate(key)]
            _set_item(trace, trace.evaluate(rows), sequences.sequence("tuple", keys), value)
        case ast.Subscript(owner, key):
            _set_item(trace, trace.evaluate(owner), trace.evaluate(key), value)
        case ast.Tuple(parts) | ast.List(parts):
            for part, one in zip(parts, _unpacked(trace, value, parts), strict=True):
                # An earlier target may have changed the array of which this is a view.
                assign(trace, part.value if isinstance(part, ast.Starred) else part, trace.current(one))


def _has_rows(trace: Trace, name: ast.Name, place: ast.expr) -> bool:
    """Say whether ``name[place][column]`` is ``name[place, column]``."""
    content = trace.content(trace.evaluate(name))
    is_plain = timeseries.is_array(content) and not isinstance(place, ast.Slice)
    return is_plain and containers.row_of(trace, content) is not None


def _set_item(trace: Trace, owner: Value, key: Value, value: Value) -> None:
    if value is MISSING:
        popped = trace.attribute(owner, "pop")
        trace.split(popped, lambda method: trace.call(method, key))
    else:
        changes.set_item(trace, owner, key, value)


def _unpacked(trace: Trace, value: Value, parts: list[ast.expr]) -> list[Value]:
    star = next((place for place, part in enumerate(parts) if isinstance(part, ast.Starred)), None)

    def of(one: Value) -> Value:
        if isinstance(one, Opaque):
            return sequences.sequence("tuple", [one] * len(parts))
        if star is None and containers.is_long(trace, one):
            items: Value = one
        else:
            items = containers.items_of(trace, one)
        if star is None:
            wrong = scalars.negate(scalars.equal(containers.length(trace, items), const(len(parts))))
            trace.guard(wrong, ValueError, f"{len(parts)} values are needed to unpack")
            return sequences.sequence("tuple", [containers.item(trace, items, const(at)) for at in range(len(parts))])
        values = containers.fixed_values(trace, items)
        end = len(values) - (len(parts) - star - 1)
        if end < star:
            trace.throw(ValueError, "there are too few values to unpack")
        rest = trace.allocate(sequences.sequence("list", values[star:end]))
        return sequences.sequence("tuple", [*values[:star], rest, *values[end:]])

    return containers.fixed_values(trace, trace.split(value, of))


def trims(trace: Trace, node: ast.Assign) -> bool:
    """Carry out ``self.values = self.values[-50:]`` where it stands, if it is that and the list is kept."""
    match node:
        case ast.Assign(
            [ast.Attribute() | ast.Subscript() as target], ast.Subscript(whole, ast.Slice(_, None, None) as key)
        ):
            if ast.unparse(target) != ast.unparse(whole) or trace.effects.has_effects(node.value):
                return False
            kept = trace.evaluate(whole)
            if isinstance(kept, Kept) and kept.kind == "list" and not (kept.cell or kept.copy):
                changes.trim(trace, kept, trace.evaluate(key))  # type: ignore[arg-type]
                return True
    return False


def augment(trace: Trace, node: ast.AugAssign) -> None:
    target = node.target
    write: Callable[[Value], object]
    if isinstance(target, ast.Attribute):
        owner = trace.evaluate(target.value)
        old, write = (trace.attribute(owner, target.attr), partial(attributes.set_attribute, trace, owner, target.attr))
    elif isinstance(target, ast.Subscript):
        owner, key = trace.evaluate(target.value), trace.evaluate(target.slice)
        old, write = containers.item(trace, owner, key), partial(changes.set_item, trace, owner, key)
    else:
        old, write = trace.evaluate(target), partial(assign, trace, target)
    operand = trace.evaluate(node.value)

    def of(one: Value) -> Value:
        content = trace.content(one)
        if isinstance(node.op, ast.Add) and (
            getattr(content, "kind", None) == "list" or getattr(content, "is_list", 0)
        ):
            trace.call(Method(one, "extend"), operand)
            return trace.current(one)
        result = operators.binary(trace, expressions.operator_name(node.op), one, operand)
        if not timeseries.is_array(content) or (isinstance(target, ast.Subscript) and getattr(content, "base", None)):
            return result  # a view is changed by the assignment to its array that follows
        if isinstance(content, Series) and content.base is content.kept_at is None:
            changes.change(trace, one, lambda _: result, lambda _: None)
        else:
            changes.set_item(trace, one, Slice(None, None), result)
        return trace.current(one)

    write(trace.settle(trace.split(old, of)))
