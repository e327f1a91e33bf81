"""Assignment to the elements of an array. It gives the array's successor, in the cheapest form that serves."""

from dataclasses import replace

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.scalars import ONE, ZERO, const
from jesse_bridge.translate.abstract.values import CONSTANT, RUN, Indexed, Items, Scalar, Series, Slice, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, elementwise, indexed, numeric, sequences, timeseries
from jesse_bridge.translate.lower.trace import SHORT, Trace

BY_COLUMN = "Keep each column in an array of its own."
_FITS = "as many values as the places that they are assigned to"


def writable(trace: Trace, array: Value) -> Indexed:
    """The array in cells of the engine."""
    if isinstance(array, Indexed) and array.put:
        return array
    name = f"cells_{trace.number()}"
    cells, types = indexed.copied(trace, containers.as_indexed(trace, array), name)
    return indexed.with_live_rows(name, cells.size, types) if isinstance(types, tuple) else cells


def with_item(trace: Trace, array: Value, key: Value, value: Value) -> Value:
    key, *columns = map(trace.content, key.values) if isinstance(key, Items) and key.kind == "tuple" else [key]
    if row := containers.row_of(trace, array):
        if isinstance(array, Items):
            raise Blocked("An array that is written out row by row is changed.", "Make it with np.zeros((rows, 2)).")
        return _with_cells(trace, writable(trace, array), containers.length(trace, row).const, key, columns, value)
    if columns:
        trace.throw(IndexError, "the array has only one dimension")
    if not (isinstance(array, Indexed) and array.put) and (rule := _as_rule(trace, array, key, value)):
        return rule
    cells = writable(trace, array)
    assert cells.put
    if isinstance(key, Scalar):
        cells.put(trace, indexed.position(trace, cells.size, key), value)
        return cells
    places = (
        indexed.sliced(trace, Indexed("array", cells.size, lambda _, k: k), key) if isinstance(key, Slice) else None
    )
    if places is None:
        is_mask = containers.element_kinds(trace, key) <= scalars.BOOLS
        places = containers.as_indexed(trace, trace.call("numpy.flatnonzero" if is_mask else "numpy.array", key))
    source = None if isinstance(value, Scalar) else indexed.frozen(trace, containers.as_indexed(trace, value))
    if source:
        trace.assume(scalars.same(source.size, places.size), _FITS)

    def put(k: Scalar) -> None:
        assert cells.put and places
        place = indexed.position(trace, cells.size, places.element(trace, k))
        cells.put(trace, place, source.element(trace, k) if source else value)

    indexed.repeat(trace, places.size, put)
    return cells


def _with_cells(trace: Trace, cells: Indexed, width: int, rows: Value, columns: list[Value], value: Value) -> Indexed:
    """``array[rows, columns] = value``, one column at a time."""
    (chosen, *deeper) = columns or [Slice(None, None)]
    if isinstance(chosen, Scalar) and not deeper:
        with_item(trace, containers.column_of(cells, chosen), rows, value)
        return cells
    part = sequences.constant_slice(chosen) if isinstance(chosen, Slice) else None
    if part is None or deeper or not (isinstance(rows, Scalar) or isinstance(value, Scalar)):
        raise Blocked("Only a row, a column or one element of an array is assigned at once.", BY_COLUMN)
    places = range(width)[part]
    values = [value] * len(places) if isinstance(value, Scalar) else containers.fixed_values(trace, value)
    if len(values) != len(places):
        raise Blocked("This row does not fit its array.", BY_COLUMN)
    for place, one in zip(places, values, strict=True):
        with_item(trace, containers.column_of(cells, const(place)), rows, one)
    return cells


def _as_rule(trace: Trace, array: Value, key: Value, value: Value) -> Value | None:
    """The changed array as a rule for its elements, which keeps them in columns."""
    kinds = containers.element_kinds(trace, array)
    new = numeric.cast(trace, value, kinds) if isinstance(value, Scalar) else None
    if not isinstance(key, Scalar | Slice):
        if new is None or not containers.element_kinds(trace, key) <= scalars.BOOLS:
            return None
        return elementwise.broadcast(trace, lambda flag, old: scalars.choose(scalars.truth(flag), new, old), key, array)
    if isinstance(array, Items) and isinstance(key, Scalar) and new and len(array.entries) <= SHORT:
        return with_entry(trace, array, key, new)
    ends = [key] if isinstance(key, Scalar) else [end for end in (key.start, key.stop) if end]
    if not isinstance(array, Series) or getattr(key, "step", None) or any(end.stage == RUN for end in ends):
        return None
    if isinstance(key, Scalar):
        start, count = indexed.position(trace, timeseries.length(array), key), ONE
    else:
        start, count, _ = indexed.extent(trace, timeseries.length(array), key)
    if all(end.stage == CONSTANT and trace.bounds(end)[0] >= 0 for end in ends):
        first, stop = (start, total(start, ONE)) if isinstance(key, Scalar) else (key.start or ZERO, key.stop)
        if rolling := _rolling(trace, array, first, stop, new or value, kinds):
            if not new:
                trace.assume(scalars.same(containers.length(trace, value), count), _FITS)
            return rolling
    return new and _overlaid(trace, array, start, count, new)


def with_entry(trace: Trace, items: Items, key: Value, new: Value) -> Items:
    index = indexed.position(trace, sequences.size_of(trace, items), key)
    entries = zip(items.entries, sequences.positions(trace, items), strict=True)
    changed = [
        (there, trace.branch(scalars.same(place, index), lambda: new, lambda: old))  # noqa: B023
        for (there, old), place in entries
    ]
    return replace(items, entries=tuple(changed))


def _rolling(
    trace: Trace, series: Series, first: Scalar, stop: Scalar | None, value: Value, kinds: frozenset[type]
) -> Series | None:
    """Positions that count from the start are the same bars however long the history gets."""
    if not timeseries.is_whole(series):
        return None
    if isinstance(value, Series) and timeseries.is_whole(value) and value.chart == series.chart and stop is None:
        new = trace.scalar(timeseries.at(trace, value, ZERO))
        if numeric.numpy_kinds(new.kinds | kinds) != kinds:
            return None
    elif isinstance(value, Scalar) and timeseries.is_settled(trace, value, series.chart, total(series.dropped, first)):
        new = value
    else:
        return None
    place = total(timeseries.bar_count(series.chart), const(-1), minus=series.dropped)
    inside = scalars.every(scalars.compare("ge", place, first), *[scalars.compare("lt", place, stop)] if stop else [])
    newest = scalars.choose(inside, scalars.typed(new, kinds), trace.scalar(timeseries.at(trace, series, ZERO)))
    return timeseries.rolling(newest, series.chart, series.dropped)


def _overlaid(trace: Trace, series: Series, start: Scalar, count: Scalar, new: Scalar) -> Series:
    oldest = total(timeseries.length(series), const(-1), minus=start)

    def element(back: Scalar) -> Value:
        inside = scalars.every(
            scalars.compare("le", back, oldest), scalars.compare("gt", back, total(oldest, minus=count))
        )
        return scalars.choose(inside, new, trace.scalar(timeseries.at(trace, series, back)))

    return Series(element, series.chart, ZERO, series.dropped, series.limit, False, by_constants=series.by_constants)
