"""Reading what is kept between bars."""

from collections.abc import Hashable
from dataclasses import replace

from fastcore.tree import Load, State
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.layout import BY_REFERENCE, SCALAR, SCALARS_ONLY, WHOLE, Part, Shape, Slot
from jesse_bridge.translate.abstract.scalars import NONE, ZERO
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MISSING,
    RUN,
    Cell,
    Fork,
    Indexed,
    Items,
    Kept,
    Path,
    Ref,
    Scalar,
    Series,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import indexed, sequences, timeseries
from jesse_bridge.translate.lower.trace import Env, Trace


def seen_now(trace: Trace, value: Value) -> Value:
    if isinstance(value, Fork):
        return Fork(value.test, seen_now(trace, value.then), seen_now(trace, value.otherwise))
    if isinstance(value, Indexed) and value.kept_at and value.cell_types:
        return rebuilt(trace, value.kept_at, ("cells", value.cell_types), NONE)
    return replace(value, seen_at=trace.number()) if isinstance(value, Kept) and not value.cell else value


def _pure(value: Value) -> bool:
    match value:
        case Scalar():
            return value.stage < RUN
        case Fork():
            return all(map(_pure, (value.test, value.then, value.otherwise)))
        case Items():
            return all(_pure(there) and _pure(one) for there, one in value.entries) and value.kept_at is None
        case Series():
            return value.rolling and _pure(value.back) and _pure(value.dropped)
        case Kept():
            return value.seen_at == 0 and not value.cell
    return not isinstance(value, Indexed)


def abandon(trace: Trace, path: Path, reason: str) -> Value:
    """Stop following a container. That blocks the translation only if something reads it."""
    if len(path) == 1 and isinstance(path[0], int):  # the strategy itself
        raise Blocked(reason, SCALARS_ONLY)
    if not trace.layout.slot(path).abandoned:
        trace.layout.update(trace.layout.slot(path), abandoned=trace.opaque(reason, SCALARS_ONLY))
    return NONE


def read_child(trace: Trace, parent: Kept, key: Hashable) -> Value:
    check_current(trace, parent)
    return read(trace, (*parent.path, key), parent.cell)


def check_current(trace: Trace, container: Kept) -> None:
    """A container's children are overwritten by its successor's, so a reference to it must not outlive it."""

    def latest(moment: Value) -> int:
        if not isinstance(moment, Fork):
            return moment.number if isinstance(moment, Ref) else 0
        sides = {True: [moment.then], False: [moment.otherwise], None: [moment.then, moment.otherwise]}
        trace.spend()
        return max(map(latest, sides[trace.decided(moment.test)]))

    for path in (container.path[:end] for end in range(1, len(container.path) + 1)):
        if latest(trace.env.get(("replaced", path), MISSING)) > container.seen_at:
            need = WHOLE if container.kind == "array" and path == container.path else BY_REFERENCE
            trace.layout.need(need, path if container.kind in ("table", "array") else container.path)
            raise Blocked("This array is used after another has taken its place.", "Read what you need from it first.")


def check_changeable(trace: Trace, container: Kept) -> None:
    check_current(trace, container)
    for end in range(len(container.path) + 1):
        if origin := trace.layout.slot(container.path[:end]).shared:
            trace.layout.need(BY_REFERENCE, origin)
            raise Blocked("This changes an array that is kept under two names.", "Keep a copy: values.copy().")


def array_name(slot: Slot, cell: Cell) -> str:
    return f"{slot.name}#{cell.copy}" if cell.copy else slot.name


def read(trace: Trace, path: Path, cell: Cell | None = None) -> Value:
    trace.spend()
    slot, first = trace.layout.slot(path), None if cell else trace.layout.first(path)
    if slot.abandoned:
        return slot.abandoned
    if not (slot.writers and (trace.hook or cell)):
        return rebuilt(trace, path, *first) if first else MISSING
    trace.run_reads += 1
    if ("kept", path) in trace.env:
        return seen_now(trace, trace.env["kept", path])
    shapes = list({**({first[0]: None} if first else {}), **slot.shapes})
    kinds, options = slot.kinds, slot.options
    if first and first[0] == SCALAR:
        kinds, options = kinds | first[1].kinds, scalars.united(options, (first[1],))
    state = Scalar(
        Load(array_name(slot, cell), cell.index.expr) if cell else State(slot.name), kinds, RUN, options or None
    )
    if cell or trace.writer in slot.writers:
        state = trace.variable(state, "was")
    scalar = options[0] if options and len(options) == 1 else state
    shapes.sort(key=lambda shape: shape != SCALAR)
    value = rebuilt(trace, path, shapes[0], scalar, cell)
    for shape in shapes[1:]:
        value = Fork(scalars.compare("eq", state, slot.tag(shape)), rebuilt(trace, path, shape, scalar, cell), value)
    if not cell and trace.writer in slot.writers:  # so that what is learnt of this reading holds for the next
        trace.env["kept", path] = value
    return value


def count_at(trace: Trace, path: Path, cell: Cell | None = None) -> Scalar:
    """A length, a position or a counter, which starts at zero."""
    return trace.scalar(trace.or_else(read(trace, path, cell), lambda: ZERO))


def rebuilt(trace: Trace, path: Path, shape: Shape, scalar: Scalar, cell: Cell | None = None) -> Value:
    match shape:
        case ("scalar",):
            return scalar
        case ("constant", value):
            return value
        case ("strategy", route):
            return trace.layout.strategy(route)
        case ("table" | "array" as kind, cls):
            return Kept(path, kind, cls, trace.number())
        case ("list" | "set" as kind, maxlen):
            return Kept(path, kind, None, trace.number(), maxlen=maxlen)
        case ("record", pool, kind, cls, maxlen):
            return Kept(pool, kind, cls, cell=Cell(count_at(trace, (*path, Part.ADDRESS), cell)), maxlen=maxlen)
        case ("cells", types):
            return _array(trace, Kept(path, "array", None, trace.number()), types)
        case ("series", *_):
            return _series(trace, path, shape)
    _, kind, count, fields = shape
    items = sequences.sequence(kind, (read(trace, (*path, place), cell) for place in range(count)), fields)
    return items if kind == "tuple" else replace(items, kept_at=path)


def _array(trace: Trace, kept: Kept, types: indexed.Types) -> Indexed:
    size = count_at(trace, (*kept.path, Part.LENGTH))
    cells = indexed.in_cells(trace.layout.slot(kept.path).name, size, types)

    def element(trace: Trace, place: Scalar) -> Value:
        check_current(trace, kept)
        trace.run_reads += 1
        return cells.element(trace, place)

    def put(trace: Trace, place: Scalar, value: Value) -> None:
        check_changeable(trace, kept)
        trace.run_reads += 1
        assert cells.put
        cells.put(trace, place, value)

    return Indexed("array", size, element, put, cell_types=types, kept_at=kept.path)


def series_shape(trace: Trace, series: Series) -> Shape | None:
    """A rolling series can be kept as the number of bars that there were."""
    if not (series.rolling and series.back.stage == series.dropped.stage == CONSTANT):
        return None
    newest = None if series.is_candles else trace.scalar(series.element(ZERO))
    counts = tuple(part and part.expr for part in (series.back, series.dropped, series.limit))
    return "series", series.chart, newest and (newest.expr, newest.kinds), series.is_list, counts


def _series(trace: Trace, path: Path, shape: Shape) -> Series:
    _, chart, newest, is_list, counts = shape
    back, dropped, limit = (count and scalars.rebuilt(count, scalars.INT) for count in counts)
    whole = timeseries.rolling(scalars.rebuilt(*newest), chart) if newest else timeseries.candles(chart)
    since = scalars.apply("max", total(timeseries.bar_count(chart), minus=count_at(trace, (*path, Part.BARS))), ZERO)
    series = replace(whole, back=total(back, since), dropped=total(dropped, since), limit=limit, is_list=is_list)
    if (then := read(trace, (*path, Part.NEWEST))) is not MISSING:
        now = timeseries.at(trace, series, ZERO)
        pairs = zip(*(one.values if isinstance(one, Items) else [one] for one in (then, now)), strict=True)
        same = scalars.every(*(scalars.alike(trace.scalar(a), trace.scalar(b)) for a, b in pairs))
        trace.assume(same, "the newest bar of this array not to have moved since it was kept: read the candles afresh")
    return replace(series, kept_at=path)


def settled_by_before(trace: Trace) -> Env:
    """What ``before`` has stored that depends only on the market, so the bar's other hooks need no state."""
    return {
        key: value
        for key, value in trace.env.items()
        if isinstance(key, tuple)
        and key[0] == "kept"
        and trace.layout.slots[key[1]].writers == {trace.writer}
        and _pure(value)
    }
