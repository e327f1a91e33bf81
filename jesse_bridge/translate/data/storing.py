"""Writing what is kept between bars."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from fastcore.tree import FILL_HOOKS, Assign, Property, State, Store, While, walk
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.layout import BY_REFERENCE, CHANGED, KEYED, SCALAR, WHOLE, Part, Shape, Slot
from jesse_bridge.translate.abstract.scalars import NONE, ONE, ZERO
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MISSING,
    Cell,
    Chart,
    Class,
    Fork,
    Handle,
    Indexed,
    Items,
    Kept,
    Native,
    Opaque,
    Ordered,
    Path,
    Ref,
    Scalar,
    Series,
    Site,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.data import containers, ends, indexed, lists, memory, sequences, timeseries
from jesse_bridge.translate.lower.trace import Trace

_MAX_SIZES = 3  # a slot that is given sequences of more lengths than this holds a list that grows


def write_child(trace: Trace, parent: Kept, key: Hashable, value: Value) -> Value:
    memory.check_changeable(trace, parent)
    write(trace, (*parent.path, key), value, parent.cell)
    return NONE


def write(trace: Trace, path: Path, value: Value, cell: Cell | None = None) -> None:
    trace.split(value, lambda one: trace.split(trace.content(one), lambda held: _write(trace, path, one, held, cell)))


def _write(trace: Trace, path: Path, value: Value, content: Value, cell: Cell | None) -> Value:
    layout, slot = trace.layout, trace.layout.slot(path)
    if isinstance(content, Opaque) and (trace.hook or cell):
        if content.reason and not slot.abandoned:
            layout.update(slot, abandoned=content)
        return NONE
    if slot.abandoned:
        if isinstance(value, Ref):
            trace.env[value] = slot.abandoned
        return NONE
    if isinstance(content, Table) and content.cls is None and layout.needs(KEYED, path):
        content = trace.content(trace.call("collections.defaultdict", NONE, content))
    origin = _origin(content)
    if origin == path and not cell:
        if isinstance(content, Kept):
            memory.check_current(trace, content)
        return NONE
    is_constant = isinstance(value, Ref) and trace.hook and value.number <= trace.last_constant_ref and not origin
    if origin:
        _note_second_name(trace, origin, path, content, cell)
    elif is_constant and isinstance(value, Ref) and value.number <= trace.last_module_ref and cell:
        layout.mark(("changes", value))  # a record must be made of it once, before the first bar
    elif (is_constant or value in trace.order_lists) and not cell:
        layout.update(slot, shared=path)
    if cell or layout.needs(BY_REFERENCE, path):
        content = _by_reference(trace, path, value, content)
    shape, read_back = _write_parts(trace, path, content, cell)
    scalar = read_back if isinstance(read_back, Scalar) else NONE
    if isinstance(value, Ref) and origin is None:
        trace.env[value] = memory.seen_now(trace, read_back)
    if trace.hook is None and not cell:
        if scalar.stage != CONSTANT:
            raise Blocked("__init__ runs before there is a market.", "Set this in before(), when index == 0.")
        slot.first = shape, scalar
        return NONE
    _expect(trace, slot, shape, scalar)
    trace.run_reads += 1
    held = (scalar if shape == SCALAR else slot.tag(shape)).expr
    if cell:
        trace.emit(Store(memory.array_name(slot, cell), cell.index.expr, held))
    else:
        trace.emit(Assign(State(slot.name), held))
        trace.env["kept", path] = read_back
    return NONE


def _origin(content: Value) -> Path | None:
    """Where a container is kept in place, so that keeping it again gives it a second name."""
    if isinstance(content, Kept):
        return None if content.cell or content.copy or content.route is not None else content.path
    return content.kept_at if isinstance(content, Items | Indexed) else None


def _note_second_name(trace: Trace, origin: Path, path: Path, content: Value, cell: Cell | None) -> None:
    """The container is copied, which serves until either is changed."""
    layout = trace.layout
    if isinstance(content, Items):
        if layout.needs(CHANGED, path):
            layout.need(CHANGED, origin)
    elif isinstance(content, Kept) and content.kind == "array":
        return
    elif cell or layout.needs(BY_REFERENCE, path):
        layout.need(BY_REFERENCE, origin)
    else:
        for name in (origin, path):
            layout.update(layout.slot(name), shared=layout.slot(name).shared or origin)


def _expect(trace: Trace, slot: Slot, shape: Shape, scalar: Scalar) -> None:
    trace.layout.update(slot, writers=slot.writers | {trace.writer})
    if shape not in slot.shapes:
        trace.layout.update(slot, shapes={**slot.shapes, shape: None})
    if shape == SCALAR:
        options = scalars.united(slot.options, scalars.alternatives(scalar))
        if options is None or len(options) != len(slot.options or ()):
            trace.layout.update(slot, options=options)
        trace.layout.update(slot, kinds=slot.kinds | scalar.kinds)


def _is_list(trace: Trace, path: Path, content: Value) -> bool:
    """Say whether a value is to be kept as a list that can grow, and not part by part."""
    if not isinstance(content, Items):
        return (isinstance(content, Indexed) and content.kind == "list") or lists.is_list(content)
    sizes = {shape[2] for shape in trace.layout.slot(path).shapes if shape[:2] == ("items", content.kind)}
    if not sequences.is_fixed(content) or len(sizes | {len(content.entries)}) > _MAX_SIZES:
        trace.layout.need(CHANGED, path)
    return content.kind != "array" and (bool(content.maxlen) or trace.layout.needs(CHANGED, path))


def _by_reference(trace: Trace, path: Path, value: Value, content: Value) -> Value:
    if isinstance(content, Kept) and (content.cell or content.route is not None):
        return content
    if isinstance(content, Table) or (isinstance(content, Kept) and content.kind == "table"):
        return new_record(trace, value, content)
    if not _is_list(trace, path, content):
        return content
    pool = (f"@lists of {trace.layout.slot(path).name}",)
    record = Kept(pool, cell=_new_cell(trace, pool), **_list_traits(content))
    _fill(trace, record, content, lists.top(trace, record))
    return record


def _new_cell(trace: Trace, pool: Path) -> Cell:
    """Records are never freed, so a pool counts them."""
    counter = (f"{pool[0]}@count",)
    trace.layout.mark(("counter", counter))
    index = memory.count_at(trace, counter)
    write(trace, counter, scalars.apply("add", index, ONE))
    return Cell(index)


def new_record(trace: Trace, value: Value, table: Table | Kept) -> Kept:
    """Move a dict or an instance to the pool of those that are made with the same keys."""
    entries = _entries(trace, table)
    pool = (f"@records {table.cls and (table.cls.name, table.cls.line)} {sorted(map(str, entries))}",)
    record = Kept(pool, "table", table.cls, cell=_new_cell(trace, pool))
    if isinstance(value, Ref):
        trace.env[value] = record
    for key, one in (dict.fromkeys(trace.layout.keys(pool), MISSING) | entries).items():
        write(trace, (*pool, key), one, record.cell)
    return record


def _entries(trace: Trace, table: Table | Kept) -> dict[Hashable, Value]:
    if isinstance(table, Table):
        return dict(table.entries)
    return {key: memory.read_child(trace, table, key) for key in trace.layout.keys(table.path)}


def _write_parts(trace: Trace, path: Path, content: Value, cell: Cell | None) -> tuple[Shape, Value]:
    """Write a value's children. Give its shape, and what reading it straight back gives."""
    if isinstance(content, Scalar):
        return SCALAR, trace.settle(content)
    if isinstance(content, Kept) and content.route is not None:
        return ("strategy", content.route), content
    if isinstance(content, Kept) and content.cell:
        write(trace, (*path, Part.ADDRESS), content.cell.index, cell)
        return ("record", content.path, content.kind, content.cls, content.maxlen), content
    if isinstance(content, Table) or (isinstance(content, Kept) and content.kind == "table"):
        _write_children(trace, path, dict.fromkeys(trace.layout.keys(path), MISSING) | _entries(trace, content))
        return ("table", content.cls), Kept(path, "table", content.cls)
    if _is_list(trace, path, content):
        kept = Kept(path, seen_at=trace.number(), **_list_traits(content))
        _fill(trace, kept, content, ZERO)
        note_replaced(trace, path)
        return (kept.kind, kept.maxlen), replace(kept, seen_at=0)
    if isinstance(content, Items) and sequences.is_fixed(content) and not trace.layout.needs(CHANGED, path):
        for place, one in enumerate(content.values):
            write(trace, (*path, place), one, cell)
        if not cell:
            note_replaced(trace, path)
        shape: Shape = "items", content.kind, len(content.entries), content.fields
        return shape, memory.rebuilt(trace, path, shape, NONE, cell)
    if isinstance(content, Ordered | Kept) and not cell:
        return _write_array(trace, path, content)
    if (trace.hook or cell) and not isinstance(content, Native | Handle | Class):
        where = "in a list, in a record or through a long loop" if cell else "between bars"
        memory.abandon(trace, path, f"Keeping {content.noun} {where} is not translated.")
        content = MISSING
    return ("constant", content), content


def _write_array(trace: Trace, path: Path, array: Ordered | Kept) -> tuple[Shape, Value]:
    needs = [need for need in (WHOLE, CHANGED) if trace.layout.needs(need, path)]
    trace.kept_as[array] = path
    if isinstance(array, Series | Kept) and not needs:
        _write_children(trace, path, ends.of(trace, trace.layout.slot(path), array))
        return ("array", None), replace(array, kept_at=path) if isinstance(array, Series) else Kept(path, "array")
    if isinstance(array, Series) and CHANGED not in needs and (shape := memory.series_shape(trace, array)):
        children: dict[Hashable, Value] = {Part.BARS: timeseries.bar_count(array.chart)}
        if array.chart != Chart() or trace.hook in FILL_HOOKS or trace.layout.slot((*path, Part.NEWEST)).writers:
            children[Part.NEWEST] = timeseries.at(trace, array, ZERO)  # which may be forming
        _write_children(trace, path, children)
        return shape, replace(array, kept_at=path)
    source = containers.as_indexed(trace, array)
    if source.is_live and source.kept_at is None:  # it may be a view of the very cells that it replaces
        source = indexed.copied(trace, source)[0]
    cells = "cells", indexed.copied(trace, source, trace.layout.slot(path).name)[1]
    _write_children(trace, path, {Part.LENGTH: source.size})
    return cells, memory.rebuilt(trace, path, cells, NONE)


def _write_children(trace: Trace, path: Path, entries: dict[Any, Value]) -> None:
    for key, value in entries.items():
        write(trace, (*path, key), value)
    note_replaced(trace, path)


def note_replaced(trace: Trace, path: Path) -> None:
    trace.replaced_at[path] = trace.number()
    trace.env["replaced", path] = Ref(trace.replaced_at[path])


# Lists


def _list_traits(content: Value) -> dict[str, Any]:
    maxlen = getattr(content, "maxlen", None)
    if isinstance(maxlen, Scalar) and maxlen.stage != CONSTANT:
        raise Blocked("The maxlen of this deque is computed during the run.", "Use a constant or a hyperparameter.")
    kind = "set" if getattr(content, "kind", None) == "set" else "list"
    return {"kind": kind, "maxlen": maxlen.expr if isinstance(maxlen, Scalar) else maxlen}


def new_list(trace: Trace, content: Value, site: Site | None = None) -> Kept:
    """A list for this call of the hook, with the elements of a sequence. Those made at one site share their types."""
    made = Kept((f"@list {site or trace.site}",), copy=trace.number(), **_list_traits(content))
    _fill(trace, made, content, ZERO)
    return made


def set_count(trace: Trace, kept: Kept, part: Part, count: Scalar) -> None:
    if kept.copy:
        trace.assign(lists.local(kept, part), count)
    else:
        write(trace, (*kept.path, part), count, kept.cell)


def _fill(trace: Trace, kept: Kept, content: Value, start: Scalar) -> None:
    """Give a list its place in the cells of its elements, and the elements."""

    def put(place: Scalar, value: Value) -> Value:
        write(trace, (*kept.path, Part.ELEMENT), value, Cell(total(start, place), kept.copy))
        return NONE

    if isinstance(content, Items):
        size = sequences.size_of(trace, content)
        for (there, value), place in zip(content.entries, sequences.positions(trace, content), strict=True):
            trace.branch(there, partial(put, place, value))
    else:
        source = containers.as_indexed(trace, content)
        size = source.size
        indexed.repeat(trace, size, lambda place: put(place, source.element(trace, place)))
    set_count(trace, kept, Part.START, start)
    set_count(trace, kept, Part.LENGTH, size)
    if kept.cell:
        write(trace, lists.top_path(trace, kept), total(start, size))


def push(trace: Trace, kept: Kept, value: Value) -> None:
    """Add an element after the last."""
    if kept.cell:  # the lists of a pool share their cells, so only the one that ends at the top can grow where it is
        end, top = total(lists.count(trace, kept, Part.START), lists.length(trace, kept)), lists.top(trace, kept)
        trace.branch(scalars.compare("ne", end, top), lambda: _fill(trace, kept, kept, top) or NONE)  # type: ignore[func-returns-value]
        write(trace, lists.top_path(trace, kept), total(lists.top(trace, kept), ONE))
    size = lists.length(trace, kept)
    write(trace, (*kept.path, Part.ELEMENT), value, lists.cell(trace, kept, size))
    set_count(trace, kept, Part.LENGTH, total(size, ONE))


# Values that are worked out once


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
    is_kept = scalars.TRUE if kept_at.expr is stamp.expr else scalars.same(kept_at, stamp)
    value = trace.branch(is_kept, lambda: trace.or_else(memory.read(trace, path), never), fresh)
    if keeps:
        trace.env["kept", stamp_path] = stamp  # either way, so a second reading is known to find it
    return value


def cached(trace: Trace, route: int, key: Path, compute: Callable[[], Value]) -> Value:
    """Jesse empties ``@cached`` after a bar's hooks, so what a fill reads is still the answer on the next bar."""
    path, is_own = (route, "@".join(map(str, key))), route == trace.route

    def watched() -> Value:
        reads, start = trace.run_reads, len(trace.block)
        value = compute()
        is_dear = isinstance(value, Scalar | Ordered | Fork) and While in map(type, walk(tuple(trace.block[start:])))
        if trace.run_reads != reads or not is_own or is_dear:
            trace.layout.mark(("moves", path))
        elif trace.hook in FILL_HOOKS and getattr(value, "stage", None) != CONSTANT:
            trace.layout.mark(("filled", path))
        return value

    moves, filled = ((fact, path) in trace.layout.marks for fact in ("moves", "filled"))
    if not (moves or filled):
        return watched()
    index = scalars.running(Property("index", None if is_own else route), scalars.INT)
    return remembered(trace, path, index, watched, keeps=moves or trace.hook in FILL_HOOKS)
