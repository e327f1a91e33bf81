"""Lists and arrays that are kept between bars: a length, and as many of the last elements as anything reads."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

from fastcore.tree import Apply
from jesse_bridge.translate import arrays, containers
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.counting import total
from jesse_bridge.translate.values import MISSING, Items, Kept, Scalar, Series, Slice, Value

if TYPE_CHECKING:
    from jesse_bridge.translate.memory import Slot

MAX_KEPT = 128
_BOUND_IT = f"Read only its last elements, as in values[-1] or values[-20:], or trim it to at most {MAX_KEPT}."


def _depth(slot: Slot) -> int:
    return max((-key for key in slot.children if isinstance(key, int)), default=0)


def _last(b: Builder, kept: Kept, count: int) -> list[Value]:
    if count > MAX_KEPT:
        raise Blocked(f"This reads more than {MAX_KEPT} elements of a list that is kept between bars.", _BOUND_IT)
    return [_child(b, kept, back) for back in range(count, 0, -1)]


def _holds(size: Scalar, count: int) -> Scalar:
    return s.apply("ge", size, s.const(count), kinds=s.BOOL)


def _child(b: Builder, kept: Kept, back: int) -> Value:
    return b.or_else(b.memory.read_child(b, kept, -back), lambda: s.NAN)


def items(b: Builder, kept: Kept) -> Items:
    size = containers.length(b, kept)
    longest = s.value_of(size) if s.is_const(size) else b.memory.slot(kept.path).longest
    if not (longest or s.is_const(size)):
        raise Blocked("This reads the whole of a list that grows from bar to bar.", _BOUND_IT)
    b.assume(s.negate(_holds(size, longest + 1)), f"this list to be trimmed to {longest} elements")
    return _tail(b, "list", size, _last(b, kept, longest))


def item(b: Builder, kept: Kept, key: Value) -> Value:
    if isinstance(key, Scalar) and s.is_const(key) and key.kinds <= s.WHOLE and -MAX_KEPT <= s.value_of(key) < 0:
        b.guard(s.negate(_holds(containers.length(b, kept), -s.value_of(key))), IndexError, "the index is out of range")
        return _child(b, kept, -s.value_of(key))
    kind: Any = "array" if kept.kind == "array" else "list"
    if isinstance(key, Slice) and key.start and not key.step:
        count = total(minus=arrays.whole(b, key.start))
        low, high = b.bounds(count)
        if low > 0 and high <= MAX_KEPT:
            inside = s.every(_holds(count, 1), s.negate(_holds(count, int(high) + 1)))
            b.assume(inside, "hyperparameters within their declared ranges")
            size = s.apply("min", containers.length(b, kept), count)
            tail = _tail(b, kind, size, _last(b, kept, int(high)))
            return containers.item(b, tail, Slice(None, key.stop))
    return containers.item(b, containers.items_of(b, kept), key)


def ends(b: Builder, slot: Slot, content: Items | Series | Kept) -> dict[Hashable, Value]:
    """The children to keep of a sequence that is being stored."""
    if isinstance(content, Items):
        b.memory.update(slot, longest=max(slot.longest, len(content.entries)))
    size = _tail_length(b, content) or containers.length(b, content)
    children: dict[Hashable, Value] = {"length": size}
    if isinstance(content, Kept) and content.kind == "history":
        children["maxlen"] = b.memory.read_child(b, content, "maxlen")
    elif isinstance(content, Series):
        children["maxlen"] = s.NONE
    elif isinstance(content, Items):
        children["maxlen"] = content.maxlen or s.NONE
        note_longest(b, slot, content.maxlen or s.ZERO)
    for back in range(1, _depth(slot) + 1):
        if isinstance(content, Series):
            children[-back] = arrays.at(b, content, s.const(back - 1))
        elif isinstance(content, Kept):
            children[-back] = _child(b, content, back)
        elif back <= len(content.entries) and _tail_length(b, content):
            children[-back] = content.values[-back]
        elif back <= len(content.entries):
            last = lambda: containers.item(b, content, s.const(-back))  # noqa: B023, E731
            children[-back] = b.branch(_holds(size, back), last, lambda: content.values[-1])
    return children


def _tail(b: Builder, kind: Any, size: Scalar, values: list[Value]) -> Items:
    """The last ``size`` of some values, or all of them."""
    tests = [_holds(size, back) for back in range(len(values), 0, -1)]
    b.counts["tail", *(test.expr for test in tests)] = s.apply("min", size, s.const(len(values)))
    return Items(kind, tuple(zip(tests, values, strict=True)))


def _tail_length(b: Builder, content: Value) -> Scalar | None:
    return b.counts.get(("tail", *(there.expr for there, _ in content.entries))) if isinstance(content, Items) else None


def append(b: Builder, kept: Kept, value: Value) -> Value:
    memory = b.memory
    memory.check_changeable(b, kept)
    slot = memory.slot(kept.path)
    size = s.apply("add", containers.length(b, kept), s.ONE)
    limit = b.scalar(b.or_else(memory.read_child(b, kept, "maxlen"), lambda: s.NONE))
    if limit.kinds != s.NOTHING:
        size = s.choose(s.truth(s.equal(limit, s.NONE)), size, s.apply("min", size, s.without_none(limit)))
    for back in range(_depth(slot), 0, -1):
        child = (*kept.path, -back)
        if b.hook and isinstance(value, Scalar):  # it gets there in time, and saying so now saves a pass for each
            memory.expect(b, memory.slot(child), ("scalar",), value)
        moved = value if back == 1 else memory.read(b, (*kept.path, 1 - back))
        if moved is not MISSING:
            memory.write(b, child, moved)
    memory.write(b, (*kept.path, "length"), size)
    return s.NONE


def set_element(b: Builder, kept: Kept, key: Value, value: Value) -> Value:
    b.memory.check_changeable(b, kept)
    size, index = containers.length(b, kept), arrays.whole(b, key)
    if kept.kind != "history" or not s.is_const(size) or s.value_of(size) > MAX_KEPT or value is MISSING:
        raise Blocked(
            "Only a kept list of one fixed length can have its elements set.", "Keep each value under a name."
        )
    containers.item(b, items(b, kept), index)  # raises if it is out of range
    for back in range(1, s.value_of(size) + 1):
        chosen = s.some(*(s.equal(index, s.const(place)) for place in (-back, s.value_of(size) - back)))
        b.branch(chosen, partial(b.memory.write_child, b, kept, -back, value), lambda: s.NONE)
    return s.NONE


def pop_oldest(b: Builder, kept: Kept) -> Value:
    b.memory.check_changeable(b, kept)
    size = containers.length(b, kept)
    b.guard(s.negate(_holds(size, 1)), IndexError, "pop from an empty list")
    for key in b.env:  # "if len(values) > n: values.pop(0)" tells how long the list gets
        test = key[1] if isinstance(key, tuple) and key[0] == "fact" else None
        if isinstance(test, Apply) and test.operator in ("gt", "ge") and test.operands[0] is size.expr:
            note_longest(b, b.memory.slot(kept.path), s.apply("add", s.rebuilt(test.operands[1], s.INT), s.ONE))
    b.memory.write(b, (*kept.path, "length"), s.apply("sub", size, s.ONE))
    return b.opaque("The element that is popped from a kept list is not translated.", "Read it first, by its index.")


def note_longest(b: Builder, slot: Slot, count: Scalar) -> None:
    high = b.bounds(count)[1]
    if high <= MAX_KEPT:
        b.memory.update(slot, longest=max(slot.longest, int(high)))


def clear(b: Builder, kept: Kept) -> Value:
    b.memory.check_changeable(b, kept)
    b.memory.write(b, (*kept.path, "length"), s.ZERO)
    return s.NONE
