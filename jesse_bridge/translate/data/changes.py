"""Changes made in place to lists, arrays, dicts and instances."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.layout import CHANGED, Part
from jesse_bridge.translate.abstract.scalars import NONE, ONE
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MISSING,
    Indexed,
    Items,
    Kept,
    Opaque,
    Ordered,
    Ref,
    Scalar,
    Slice,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import arrays, containers, indexed, lists, memory, orders, storing, timeseries
from jesse_bridge.translate.lower.trace import SHORT, Trace


def change(trace: Trace, target: Value, local: Callable[[Any], Value | None], kept: Callable[[Kept], object]) -> Value:
    """Change a container: ``local`` gives the new content of one made in this hook, ``kept`` acts on one in memory.

    Where ``local`` gives None for a list, the list is moved to memory first.
    """

    def of(one: Value, content: Value) -> Value:
        if isinstance(content, Opaque):
            if content.is_live:
                raise content.refusal()
        elif isinstance(content, Kept) and content.kind != "array":
            memory.check_changeable(trace, content)
            kept(content)
        elif isinstance(content, Indexed) and content.put and content.kind == "array" and _is_only_name(trace, content):
            local(content)
        else:
            _check_local(trace, one, content)
            if (successor := local(content)) is None:
                kept(grown(trace, one, content))
            else:
                trace.env[one] = successor
        if one in trace.order_lists:
            orders.resend(trace, one)
        return NONE

    return trace.split(target, lambda one: trace.split(trace.content(one), lambda content: of(one, content)))


def _is_only_name(trace: Trace, array: Ordered) -> bool:
    return array.kept_at is not None or array not in trace.kept_as


def _check_local(trace: Trace, holder: Value, content: Value) -> None:
    if isinstance(content, Scalar) and content.kinds <= scalars.NOTHING | scalars.NUMBERS:
        trace.throw(TypeError, "a single value cannot be changed in place")
    if (
        path := content.path
        if isinstance(content, Kept)
        else getattr(content, "kept_at", None) or trace.kept_as.get(content)
    ):
        trace.layout.need(CHANGED, path)
        raise Blocked("This changes an array of which a copy is kept between bars.", "Change it before it is kept.")
    if not isinstance(content, Ordered | Table) or getattr(content, "kind", None) == "tuple":
        raise Blocked(f"Changing {content.noun} in place is not translated.", "Build a new one.")
    if getattr(content, "base", None) is not None:
        raise Blocked("This changes a part of another array in place.", "Make it an array of its own with .copy().")
    if isinstance(holder, Ref) and holder.number <= trace.last_constant_ref:
        if holder.number <= trace.last_module_ref:
            trace.layout.mark(("changes", holder))  # so from the next round on it is kept as state
        raise Blocked("This changes a container that only a function refers to.", "Keep what changes in self.vars.")
    if not isinstance(holder, Ref | Ordered):
        raise Blocked("This changes a dict of Jesse's.", "Change a copy: dict(original).")


def grown(trace: Trace, holder: Value, content: Value) -> Kept:
    """Move a list of this hook's to memory, where it can take any length."""
    made = storing.new_list(trace, content, getattr(holder, "site", None))
    trace.env[holder] = made if isinstance(holder, Ref) else trace.allocate(made)
    return made


def set_item(trace: Trace, target: Value, key: Value, value: Value) -> None:
    def local(content: Value) -> Value | None:
        if timeseries.is_array(content):
            return trace.view(
                key, lambda one: trace.view(value, lambda new: arrays.with_item(trace, content, one, new))
            )
        if not isinstance(content, Table):
            is_short = isinstance(content, Items) and len(content.entries) <= SHORT and not isinstance(key, Slice)
            return arrays.with_entry(trace, content, key, value) if is_short else None  # type: ignore[arg-type]
        name = trace.scalar(key, containers.KEY)
        if not name.is_const:
            trace.layout.need_keys(getattr(target, "site", ()))
            raise Blocked("A dict's key must be a constant when it is assigned.", "Assign each key under its own if.")
        entries = {**content.entries, name.const: value}
        return replace(content, entries={name: one for name, one in entries.items() if one is not MISSING})

    def kept(container: Kept) -> object:
        if container.kind != "table":
            return _set_element(trace, container, key, value)
        name = trace.scalar(key, containers.KEY) if not isinstance(key, Opaque) else None
        if name is None or (name.stage > CONSTANT and not name.options):
            if name:
                trace.layout.need_keys(container.path)
            return memory.abandon(trace, container.path, "A dict that is kept has keys that are not constants.")
        return trace.cases(name, lambda one: storing.write_child(trace, container, one, value), containers.KEY)

    def of(one: Value) -> Value:
        if method := containers.special_method(trace, one, "__setitem__"):
            return trace.call(method, key, value)
        if (
            isinstance(content := trace.content(one), Table)
            and isinstance(key, Scalar)
            and key.options
            and not key.is_const
        ):
            return trace.cases(key, lambda name: set_item(trace, one, scalars.const(name), value) or NONE, content.noun)  # type: ignore[func-returns-value]
        return change(trace, one, local, kept)

    trace.split(target, of)


def _set_element(trace: Trace, kept: Kept, key: Value, value: Value) -> Value:
    if isinstance(key, Slice):
        return trace.call("list.splice", kept, *slice_ends(trace, kept, key), value)
    place = indexed.position(trace, lists.length(trace, kept), key)
    storing.write(trace, (*kept.path, Part.ELEMENT), value, lists.cell(trace, kept, place))
    return NONE


def slice_ends(trace: Trace, kept: Kept, key: Slice) -> tuple[Scalar, Scalar]:
    start, count, step = indexed.extent(trace, lists.length(trace, kept), key)
    if not step.equals(1):
        raise Blocked("A list is changed through a slice with a step.", "Build a new list with a comprehension.")
    return start, total(start, count)


def append(trace: Trace, kept: Kept, value: Value) -> None:
    storing.push(trace, kept, value)
    if kept.maxlen is not None:
        is_over = scalars.compare("gt", lists.length(trace, kept), scalars.rebuilt(kept.maxlen, scalars.INT))
        trace.branch(is_over, lambda: drop(trace, kept, oldest=ONE))


def drop(trace: Trace, kept: Kept, oldest: Scalar = scalars.ZERO, newest: Scalar = scalars.ZERO) -> Value:
    """Shorten a list at either end."""
    size = total(lists.length(trace, kept), minus=total(oldest, newest))
    if not oldest.equals(0):
        trace.layout.mark(("drops", kept.path))
        storing.set_count(trace, kept, Part.START, total(lists.count(trace, kept, Part.START), oldest))
    storing.set_count(trace, kept, Part.LENGTH, size)
    return NONE


def trim(trace: Trace, kept: Kept, key: Slice) -> None:
    """``values = values[-50:]``, for a kept list, without moving its elements."""
    memory.check_changeable(trace, kept)
    drop(trace, kept, oldest=slice_ends(trace, kept, key)[0])
    storing.note_replaced(trace, kept.path)
