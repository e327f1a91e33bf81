"""Writing what is kept between bars."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from fastcore.tree import FILL_HOOKS, Apply, Assign, Property, State
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.layout import SCALAR, Shape, Slot
from jesse_bridge.translate.abstract.scalars import NONE, ONE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MISSING,
    Class,
    Fork,
    Handle,
    Items,
    Kept,
    Method,
    Native,
    Opaque,
    Path,
    Ref,
    Scalar,
    Series,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.data import containers, histories, memory, numeric, sequences, timeseries
from jesse_bridge.translate.lower.trace import Trace


def write_child(trace: Trace, parent: Kept, key: Hashable, value: Value) -> Value:
    memory.check_changeable(trace, parent)
    write(trace, (*parent.path, key), value)
    return NONE


def write(trace: Trace, path: Path, value: Value) -> None:
    trace.split(value, lambda one: _write(trace, path, one))


def _write(trace: Trace, path: Path, value: Value) -> Value:
    slot, content = trace.layout.slot(path), trace.content(value)
    if isinstance(content, Fork):
        return trace.split(content, lambda one: _write(trace, path, one))
    if isinstance(content, Opaque) and trace.hook:
        if content.reason and not slot.abandoned:
            trace.layout.update(slot, abandoned=content)
        return NONE
    if slot.abandoned:
        if isinstance(value, Ref):
            trace.env[value] = slot.abandoned
        return NONE
    origin = content.path if isinstance(content, Kept) else getattr(content, "kept_at", None)
    if origin == path:
        return NONE
    if isinstance(content, Kept) and content.route is not None:
        content = Method(content, "itself")  # a helper object's reference to the strategy
    elif origin is not None and getattr(content, "kind", "") != "array":
        trace.layout.update(trace.layout.slot(origin), shared=True)
        trace.layout.update(slot, shared=True)
    elif isinstance(value, Ref) and trace.hook and value.number <= trace.last_constant_ref:
        trace.layout.update(slot, shared=True)
    shape, read_back = _write_parts(trace, path, content)
    scalar = read_back if isinstance(read_back, Scalar) else NONE
    if isinstance(value, Ref) and value in trace.order_lists:
        trace.layout.update(slot, shared=True)
    if isinstance(value, Ref) and origin is None:
        trace.env[value] = memory.seen_now(trace, read_back)
    if trace.hook is None:
        if scalar.stage != CONSTANT:
            raise Blocked("__init__ runs before there is a market.", "Set this in before(), when index == 0.")
        slot.first = shape, scalar
        return NONE
    expect(trace, slot, shape, scalar)
    trace.run_reads += 1
    trace.emit(Assign(State(slot.name), (scalar if shape == SCALAR else slot.tag(shape)).expr))
    trace.env["kept", path] = read_back
    return NONE


def expect(trace: Trace, slot: Slot, shape: Shape, scalar: Scalar) -> None:
    assert trace.hook
    trace.layout.update(slot, writers=slot.writers | {trace.writer})
    if shape not in slot.shapes:
        trace.layout.update(slot, shapes={**slot.shapes, shape: None})
    if shape == SCALAR:
        options = scalars.united(slot.options, scalars.alternatives(scalar))
        if options is None or len(options) != len(slot.options or ()):
            trace.layout.update(slot, options=options)
        trace.layout.update(slot, kinds=slot.kinds | scalar.kinds)


def _write_parts(trace: Trace, path: Path, content: Value) -> tuple[Shape, Value]:
    """Write a value's children. Give its shape, and what reading it straight back gives."""
    slot = trace.layout.slot(path)
    if isinstance(content, Scalar):
        return SCALAR, trace.settle(content)
    if isinstance(content, Method) and content.function == "itself":
        return ("constant", content.receiver), content.receiver
    if isinstance(content, Table) or (isinstance(content, Kept) and content.kind == "table"):
        if isinstance(content, Table):
            entries = {**dict.fromkeys(slot.children, MISSING), **content.entries}
        else:
            entries = {
                key: memory.read_child(trace, content, key)
                for key in (*trace.layout.keys(content.path), *slot.children)
            }
        _write_children(trace, path, entries)
        return ("table", content.cls), Kept(path, "table", content.cls)
    if isinstance(content, Items) and sequences.is_fixed(content) and not (slot.is_history or content.maxlen):
        _write_children(trace, path, dict(enumerate(content.values)))
        shape = "items", content.kind, len(content.entries), content.fields
        return shape, memory.rebuilt(trace, path, shape, NONE)
    if isinstance(content, Items | Series | Kept):
        kind: Any = "array" if timeseries.is_array(content) else "history"
        _write_children(trace, path, ends(trace, slot, content))
        return (kind, None), content if isinstance(content, Series) else Kept(path, kind)
    if trace.hook and not isinstance(content, Native | Handle | Class):
        memory.abandon(trace, path, f"Keeping {content.noun} between bars is not translated.")
        content = MISSING
    return ("constant", content), content


def _write_children(trace: Trace, path: Path, entries: dict[Any, Value]) -> None:
    for key, value in entries.items():
        write(trace, (*path, key), value)
    trace.replaced_at[path] = trace.number()
    trace.env["replaced", path] = Ref(trace.replaced_at[path])


def remembered(trace: Trace, path: Path, stamp: Scalar, compute: Callable[[], Value], keeps: bool = True) -> Value:
    """The value that was kept under the same stamp, or else a new one."""
    stamp_path = (*path[:-1], f"{path[-1]}@at")

    def fresh() -> Value:
        value = compute()
        if keeps:
            write(trace, path, value)
            write(trace, stamp_path, stamp)
        return value

    def never() -> Value:
        raise Raised  # the stamp is set only with the value

    kept_at = trace.scalar(trace.or_else(memory.read(trace, stamp_path), lambda: NONE))
    return trace.branch(scalars.same(kept_at, stamp), lambda: trace.or_else(memory.read(trace, path), never), fresh)


def cached(trace: Trace, route: int, key: Path, compute: Callable[[], Value]) -> Value:
    """Jesse empties ``@cached`` after a bar's hooks, so what a fill reads is still the answer on the next bar."""
    path, is_own = (route, "@".join(map(str, key))), route == trace.route

    def watched() -> Value:
        reads = trace.run_reads
        value = compute()
        if trace.run_reads != reads or not is_own:
            trace.layout.mark(("moves", path))
        elif trace.hook in FILL_HOOKS and getattr(value, "stage", None) != CONSTANT:
            trace.layout.mark(("filled", path))
        return value

    moves, filled = ((fact, path) in trace.layout.marks for fact in ("moves", "filled"))
    if not (moves or filled):
        return watched()
    index = scalars.running(Property("index", None if is_own else route), scalars.INT)
    return remembered(trace, path, index, watched, keeps=moves or trace.hook in FILL_HOOKS)


def ends(trace: Trace, slot: Slot, content: Items | Series | Kept) -> dict[Hashable, Value]:
    """The children to keep of a sequence that is being stored."""
    if isinstance(content, Items):
        trace.layout.update(slot, longest=max(slot.longest, len(content.entries)))
    size = histories.tail_length(trace, content) or containers.length(trace, content)
    children: dict[Hashable, Value] = {"length": size}
    if isinstance(content, Kept) and content.kind == "history":
        children["maxlen"] = memory.read_child(trace, content, "maxlen")
    elif isinstance(content, Series):
        children["maxlen"] = NONE
    elif isinstance(content, Items):
        children["maxlen"] = content.maxlen or NONE
        note_longest(trace, slot, content.maxlen or ZERO)
    for back in range(1, histories.depth(slot) + 1):
        if isinstance(content, Series):
            children[-back] = timeseries.at(trace, content, const(back - 1))
        elif isinstance(content, Kept):
            children[-back] = histories.child(trace, content, back)
        elif back <= len(content.entries) and histories.tail_length(trace, content):
            children[-back] = content.values[-back]
        elif back <= len(content.entries):
            last = lambda: containers.item(trace, content, const(-back))  # noqa: B023, E731
            children[-back] = trace.branch(histories.holds(size, back), last, lambda: content.values[-1])
    return children


def append(trace: Trace, kept: Kept, value: Value) -> Value:
    memory.check_changeable(trace, kept)
    slot = trace.layout.slot(kept.path)
    size = scalars.apply("add", histories.length(trace, kept), ONE)
    limit = trace.scalar(trace.or_else(memory.read_child(trace, kept, "maxlen"), lambda: NONE))
    if limit.kinds != scalars.NOTHING:
        size = scalars.choose(scalars.same(limit, NONE), size, scalars.apply("min", size, scalars.without_none(limit)))
    for back in range(histories.depth(slot), 0, -1):
        child = (*kept.path, -back)
        if trace.hook and isinstance(value, Scalar):  # it gets there in time, and saying so now saves a pass for each
            expect(trace, trace.layout.slot(child), ("scalar",), value)
        moved = value if back == 1 else memory.read(trace, (*kept.path, 1 - back))
        if moved is not MISSING:
            write(trace, child, moved)
    write(trace, (*kept.path, "length"), size)
    return NONE


def set_element(trace: Trace, kept: Kept, key: Value, value: Value) -> Value:
    memory.check_changeable(trace, kept)
    size, index = histories.length(trace, kept), numeric.whole(trace, key)
    if kept.kind != "history" or not size.is_const or size.const > histories.MAX_KEPT or value is MISSING:
        raise Blocked(
            "Only a kept list of one fixed length can have its elements set.", "Keep each value under a name."
        )
    containers.item(trace, histories.items(trace, kept), index)  # raises if it is out of range
    for back in range(1, size.const + 1):
        chosen = scalars.some(*(scalars.equal(index, const(place)) for place in (-back, size.const - back)))
        trace.branch(chosen, partial(write_child, trace, kept, -back, value))
    return NONE


def pop_oldest(trace: Trace, kept: Kept) -> Value:
    memory.check_changeable(trace, kept)
    size = histories.length(trace, kept)
    trace.guard(scalars.negate(histories.holds(size, 1)), IndexError, "pop from an empty list")
    for key in trace.env:  # "if len(values) > n: values.pop(0)" tells how long the list gets
        test = key[1] if isinstance(key, tuple) and key[0] == "fact" else None
        if isinstance(test, Apply) and test.operator in ("gt", "ge") and test.operands[0] is size.expr:
            note_longest(
                trace,
                trace.layout.slot(kept.path),
                scalars.apply("add", scalars.rebuilt(test.operands[1], scalars.INT), ONE),
            )
    write(trace, (*kept.path, "length"), scalars.apply("sub", size, ONE))
    return trace.opaque(
        "The element that is popped from a kept list is not translated.", "Read it first, by its index."
    )


def note_longest(trace: Trace, slot: Slot, count: Scalar) -> None:
    high = trace.bounds(count)[1]
    if high <= histories.MAX_KEPT:
        trace.layout.update(slot, longest=max(slot.longest, int(high)))


def clear(trace: Trace, kept: Kept) -> Value:
    memory.check_changeable(trace, kept)
    write(trace, (*kept.path, "length"), ZERO)
    return NONE
