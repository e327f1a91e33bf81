"""Sequences that the engine goes through in loops: views, masks, and arrays in its own cells."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from fastcore.tree import Load, Local, Store
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import is_bar_count, most, total
from jesse_bridge.translate.abstract.scalars import NONE, ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import MISSING, RUN, Fork, Indexed, Items, Scalar, Series, Slice, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import numeric, sequences
from jesse_bridge.translate.lower.trace import Trace

Types = frozenset[type] | tuple[frozenset[type], ...]  # of an array's elements, or of each column of its rows
MAX_HISTORY = 20_000  # bars that a loop may go through on every bar; past that, NumPy in Jesse is the quicker
_MAX_WEIGHT = 8


def limit_history(trace: Trace, count: Scalar) -> None:
    if trace.bounds(count)[1] > MAX_HISTORY and any(map(is_bar_count, scalars.parts(count))):
        need = f"a history of at most {MAX_HISTORY:,} bars, as it goes through all of them on each: take a recent slice"
        trace.assume(scalars.compare("le", count, const(MAX_HISTORY)), need)


def repeat(trace: Trace, count: Scalar, turn: Callable[[Scalar], object]) -> None:
    """Do something for each place from zero to below ``count``."""
    if count.equals(0):
        return
    limit_history(trace, count)
    place = trace.counter(ZERO)
    trace.limit(place, ZERO, total(count, minus=ONE))
    going = scalars.compare("lt", place, count)

    def body() -> None:
        turn(place)
        trace.assign(place, total(place, ONE))

    trace.loop(going, body)


def pinned(trace: Trace, value: Value) -> Value:
    """The same value, worked out here and now, where it is known to exist."""
    if isinstance(value, Items):
        return replace(value, entries=tuple((there, pinned(trace, one)) for there, one in value.entries))
    is_loose = isinstance(value, Scalar) and value.stage == RUN and not isinstance(value.expr, Local)
    return trace.pinned(trace.scalar(value)) if is_loose else value


def position(trace: Trace, size: Scalar, key: Value) -> Scalar:
    """The place that an index stands for, which raises if there is none."""
    index = total(numeric.whole(trace, key))

    def checked(place: Scalar, outside: Scalar) -> Scalar:
        trace.guard(outside, IndexError, "the index is out of range")
        return place

    return trace.scalar(
        sequences.by_sign(
            trace,
            index,
            lambda: checked(total(size, index), scalars.compare("lt", total(size, index), ZERO)),
            lambda: checked(index, scalars.compare("ge", index, size)),
        )
    )


def extent(trace: Trace, size: Scalar, key: Slice) -> tuple[Scalar, Scalar, Scalar]:
    """The first place, the length and the step of a slice."""
    step = numeric.whole(trace, key.step or ONE)
    if trace.bounds(step)[0] < 1 and not (step.is_const and step.const):
        raise Blocked("The step of this slice may be zero, or change its sign.", "Use a constant step.")
    is_forward = trace.bounds(step)[0] > 0
    lowest, highest = (ZERO, size) if is_forward else (const(-1), total(size, minus=ONE))

    def clamped(end: Scalar | None, default: Scalar) -> Scalar:
        if end is None:
            return default
        index = total(numeric.whole(trace, end))
        from_end, from_start = most(total(size, index), lowest), scalars.apply("min", index, highest)
        return trace.settle(trace.scalar(sequences.by_sign(trace, index, lambda: from_end, lambda: from_start)))

    start = clamped(key.start, lowest if is_forward else highest)
    stop = clamped(key.stop, highest if is_forward else lowest)
    gap = most(total(stop, minus=start) if is_forward else total(start, minus=stop), ZERO)
    if not (step.is_const and abs(step.const) == 1):
        stride = scalars.apply("abs", step)
        gap = scalars.apply("floordiv", total(gap, stride, minus=ONE), stride)
    return trace.scalar(pinned(trace, start)), trace.scalar(pinned(trace, gap)), step


def sliced(trace: Trace, whole: Indexed, key: Slice) -> Indexed:
    """A view of some of the elements."""
    start, size, step = extent(trace, whole.size, key)

    def place(k: Scalar) -> Scalar:
        return total(start, scalars.times(step.const, k) if step.is_const else scalars.apply("mul", step, k))

    def put(trace: Trace, k: Scalar, value: Value) -> None:
        assert whole.put
        whole.put(trace, place(k), value)

    def element(trace: Trace, k: Scalar) -> Value:
        return whole.element(trace, place(k))

    size_now, base = whole.size_now and (lambda _: size), whole.base or whole
    return Indexed(whole.kind, size, element, whole.put and put, size_now, whole.weight, base=base)


def masked(trace: Trace, whole: Indexed, mask: Indexed, count: Scalar) -> Indexed:
    """The ``count`` elements that pass. A cursor walks from the end, so the last few cost little however long it is."""
    at, rank = trace.counter(whole.size, "cursor"), trace.counter(count, "rank")  # so many pass before the cursor

    def element(trace: Trace, wanted: Scalar) -> Value:
        def passes() -> Scalar:
            return scalars.choose(scalars.truth(trace.scalar(mask.element(trace, trace.counter(at)))), ONE, ZERO)

        def back() -> None:
            trace.assign(at, total(at, minus=ONE))
            trace.assign(rank, total(rank, minus=passes()))

        def on() -> None:
            trace.assign(rank, total(rank, passes()))
            trace.assign(at, total(at, ONE))

        trace.loop(scalars.compare("le", rank, wanted), on)
        trace.loop(scalars.compare("gt", rank, wanted), back)
        return whole.element(trace, trace.counter(at))

    return Indexed("array", count, element, weight=_MAX_WEIGHT // 2)


def either(trace: Trace, sides: Value) -> Indexed:
    """One rule for a choice between several."""
    if not isinstance(sides, Fork):
        assert isinstance(sides, Indexed)
        return sides
    test, then, otherwise = sides.test, either(trace, sides.then), either(trace, sides.otherwise)
    size = trace.settle(scalars.choose(test, then.size, otherwise.size))

    def element(trace: Trace, place: Scalar) -> Value:
        return trace.branch(test, *(partial(side.element, trace, place) for side in (then, otherwise)))

    is_live = then.is_live or otherwise.is_live
    return Indexed(then.kind, size, element, size_now=(lambda _: size) if is_live else None, weight=_MAX_WEIGHT)


# Cells


def row(values: Iterable[Value]) -> Items:
    """One row of an array. It is a view, which cannot be changed on its own."""
    return Items("array", tuple((TRUE, one) for one in values), base=MISSING)


def owning_rows(array: Value) -> Value:
    """A new array whose rows, if it has any, are known to be parts of it: they are out of date once it is changed."""
    if not (isinstance(array, Indexed) or (isinstance(array, Series) and array.is_candles)):
        return array
    element = array.element

    def part(*place: Any) -> Value:
        found = element(*place)
        return replace(found, base=owner) if isinstance(found, Items) else found

    owner: Value = replace(array, element=part)  # type: ignore[arg-type]
    return owner


def with_live_rows(name: str, size: Scalar, types: tuple[frozenset[type], ...]) -> Indexed:
    """The rows in the cells of this name, as views through which the array is read and changed."""
    columns = [in_cells(f"{name}[{at}]", size, kinds) for at, kinds in enumerate(types)]

    def view(trace: Trace, place: Scalar) -> Value:
        place, what = trace.scalar(pinned(trace, place)), "The column of an array that is changed"

        def element(trace: Trace, at: Scalar) -> Value:
            places = tuple(map(const, range(len(columns))))
            return trace.each(
                at, (at,) if at.is_const else places, lambda one: columns[one.const].element(trace, place)
            )

        def put(trace: Trace, at: Scalar, value: Value) -> None:
            trace.cases(at, lambda one: columns[one].put(trace, place, value) or NONE, what)

        return Indexed("array", const(len(columns)), element, put, base=MISSING)

    return replace(in_cells(name, size, types), element=view)


def in_cells(name: str, size: Scalar, types: Types) -> Indexed:
    """The array that lies in the engine's cells of this name."""

    def element(trace: Trace, place: Scalar) -> Value:
        def load(array: str, kinds: frozenset[type]) -> Scalar:
            return trace.variable(scalars.running(Load(array, place.expr), kinds), "element")

        if isinstance(types, frozenset):
            return load(name, types)
        return row(load(f"{name}[{at}]", one) for at, one in enumerate(types))

    def put(trace: Trace, place: Scalar, value: Value) -> None:
        if (
            _store(trace, name, place, numeric.cast(trace, value, types) if isinstance(types, frozenset) else value)
            != types
        ):
            raise Blocked("This row does not fit its array.", "Keep each column in an array of its own.")

    return Indexed("array", size, element, put)


def _store(trace: Trace, name: str, place: Scalar, value: Value) -> Types:
    row = trace.content(value)
    if isinstance(row, Indexed) and row.size.is_const:
        row = Items("array", tuple((TRUE, row.element(trace, const(at))) for at in range(row.size.const)))
    if isinstance(row, Items) and sequences.is_fixed(row):
        parts = [trace.scalar(one, "An element of an array") for one in row.values]
        for at, part in enumerate(parts):
            trace.emit(Store(f"{name}[{at}]", place.expr, part.expr))
        return tuple(part.kinds for part in parts)
    scalar = trace.scalar(value, "An element of an array")
    trace.emit(Store(name, place.expr, scalar.expr))
    return scalar.kinds


def copied(trace: Trace, source: Indexed, name: str | None = None) -> tuple[Indexed, Types]:
    """Put an array's elements in cells: new ones, or those of a name."""
    array, found = name or f"cells_{trace.number()}", list[Types]()
    repeat(trace, source.size, lambda place: found.append(_store(trace, array, place, source.element(trace, place))))
    types = found[0] if found else scalars.NP_FLOAT
    return replace(in_cells(array, source.size, types), kind=source.kind), types


def frozen(trace: Trace, source: Indexed) -> Indexed:
    """A rule for the elements as they are now, which is cheap to follow."""
    if not source.is_live and source.weight <= _MAX_WEIGHT:
        return source
    return replace(copied(trace, source)[0], put=None)


def of_items(trace: Trace, items: Items) -> Indexed:
    size, kind = sequences.size_of(trace, items), "array" if items.kind == "array" else "list"
    if not (items.entries and all(isinstance(one, Scalar) for one in items.values)):
        return Indexed(kind, size, lambda trace, place: sequences.element_at(trace, items, place))  # type: ignore[arg-type]
    name = f"cells_{trace.number()}"
    for (there, value), place in zip(items.entries, sequences.positions(trace, items), strict=True):
        trace.branch(there, lambda: _store(trace, name, place, value) and NONE)  # type: ignore[arg-type, return-value]  # noqa: B023
    kinds = frozenset[type]().union(*(trace.scalar(one).kinds for one in items.values))
    return Indexed(kind, size, in_cells(name, size, kinds).element)  # type: ignore[arg-type]
