"""Length, iteration and subscripts, for values of any form."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import most, total
from jesse_bridge.translate.abstract.scalars import TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    MISSING,
    Class,
    Fork,
    Handle,
    Items,
    Kept,
    Method,
    Opaque,
    Scalar,
    Series,
    Slice,
    Span,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import histories, memory, numeric, sequences, timeseries
from jesse_bridge.translate.lower.trace import Trace

KEY = "A dict's key"
_VARIES = "Give it a fixed length, or use len(), sum(), min(), max(), any(), all() or a for loop on it."


def fixed_values(trace: Trace, value: Value) -> list[Value]:
    items = items_of(trace, value)
    if not sequences.is_fixed(items):
        raise Blocked("The length of this sequence varies, and here it must not.", _VARIES)
    return items.values


def kept_array_refusal() -> Blocked:
    return Blocked(
        "An array that is kept between bars, or is @cached and read during a fill, gives only its last elements.",
        "Make it a plain @property, without @cached: compiled code gains nothing from keeping it.",
    )


def items_of(trace: Trace, value: Value) -> Items:
    """What iterating over a value gives."""

    def of(one: Value) -> Value:
        match one:
            case Items():
                return one
            case Series():
                return timeseries.unrolled(trace, one)
            case Span():
                span = replace(one, start=sequences.steady(trace, one.start), stop=sequences.steady(trace, one.stop))
                nth = lambda place: total(span.start, const(place.const * span.step))  # noqa: E731
                return sequences.counted(trace, sequences.span_length(span), nth, "list")
            case Kept(kind="history"):
                return histories.items(trace, one)
            case Handle("self.trades"):
                rewrite = "Take the last few, as in self.trades[-10:], or use self.metrics['win_rate'] and its like."
                raise Blocked("Going through all the closed trades is not translated.", rewrite)
            case Kept(kind="array"):
                raise kept_array_refusal()
            case Table(cls=None) | Kept(cls=None) | Handle("self.hp"):
                return Items("list", tuple((there, const(key)) for key, there, _ in pairs(trace, one)))
            case Class(style="enum"):
                return sequences.sequence("list", [one.members[name] for name in one.fields])
            case Scalar() if one.kinds <= scalars.NUMBERS | scalars.NOTHING:
                trace.throw(TypeError, "a single value is not iterable")
        raise Blocked(f"Going through {one.noun} is not translated.", "Loop over a range, a list or a recent slice.")

    def flattened(found: Value, there: Scalar) -> list[tuple[Scalar, Value]]:
        if isinstance(found, Items):
            return [(scalars.every(there, inner), one) for inner, one in found.entries]
        assert isinstance(found, Fork)
        sides = (found.then, found.test), (found.otherwise, scalars.negate(found.test))
        return [entry for side, taken in sides for entry in flattened(side, scalars.every(there, taken))]

    found = trace.view(value, of)
    return found if isinstance(found, Items) else Items("list", tuple(flattened(found, TRUE)))


def length(trace: Trace, value: Value) -> Scalar:
    def of(one: Value) -> Value:
        match one:
            case Series():
                return timeseries.length(one)
            case Span():
                return most(sequences.span_length(one), ZERO)
            case Kept(kind="array" | "history"):
                return histories.length(trace, one)
            case Handle() if one.name != "self.hp":
                return trace.scalar(trace.call(Method(one, "__len__")))
            case Scalar() if str in one.kinds:
                return trace.cases(numeric.number(trace, one), lambda text: const(len(str(text))), "Text")
        return sequences.size_of(trace, items_of(trace, one))

    return trace.scalar(trace.view(value, of))


def pairs(trace: Trace, table: Value) -> list[tuple[Any, Scalar, Value]]:
    """Each key of a dict, the test that it is there, and its value then."""
    if isinstance(table, Table):
        found = dict(table.entries)
    elif isinstance(table, Kept) and table.kind == "table":
        found = {key: memory.read_child(trace, table, key) for key in trace.layout.keys(table.path)}
    elif isinstance(table, Handle) and table.name == "self.hp":
        found = dict(trace.layout.hyperparameters[table.route])
    else:
        raise Blocked(f"A dict is needed here, not {table.noun}.", "Write the keys and values out.")
    tests = {key: is_set(trace, value) for key, value in found.items()}
    return [(key, test, _if_set(found[key])) for key, test in tests.items() if not test.equals(False)]


def _if_set(value: Value) -> Value:
    if not isinstance(value, Fork):
        return value
    then, otherwise = _if_set(value.then), _if_set(value.otherwise)
    return otherwise if then is MISSING else then if otherwise is MISSING else Fork(value.test, then, otherwise)


def is_set(trace: Trace, value: Value) -> Scalar:
    return trace.scalar(trace.split(value, lambda one: const(one is not MISSING)))


def is_mapping(value: Value) -> bool:
    if isinstance(value, Kept):
        return value.kind == "table" and value.cls is None
    return (isinstance(value, Table) and value.cls is None) or (isinstance(value, Handle) and value.name == "self.hp")


def lookup(trace: Trace, table: Value, key: Value) -> Value:
    """A dict's value, or MISSING."""

    def of(name: Hashable) -> Value:
        if isinstance(table, Kept):
            return memory.read_child(trace, table, name)
        assert isinstance(table, Table | Handle)
        entries = table.entries if isinstance(table, Table) else trace.layout.hyperparameters[table.route]
        return entries.get(name, MISSING)

    scalar = trace.scalar(key, KEY)
    if not isinstance(table, Kept) and not scalar.is_const and not scalar.kinds & scalars.TIMES:
        found: Value = MISSING
        for name, _, _ in pairs(trace, table):
            found = trace.merge(scalars.same(scalar, const(name)), of(name), found)
        return found
    return trace.cases(scalar, of, KEY)


def item(trace: Trace, value: Value, key: Value) -> Value:
    def of(one: Value, index: Value) -> Value:
        if is_mapping(one):
            text = repr(index.const) if index.is_const else "the key is missing"
            return trace.present(lookup(trace, one, index), KeyError, text)
        if isinstance(index, Items) and index.kind == "tuple" and len(index.entries) == 2:
            return _cell(trace, one, *index.values)
        match one:
            case Series() if isinstance(index, Slice):
                return timeseries.sliced(trace, one, index)
            case Series() if isinstance(index, Series):
                return timeseries.masked(trace, one, index)
            case Series() | Items(kind="array") if timeseries.is_array(index):
                return sequences.masked(trace, items_of(trace, one), items_of(trace, index))
            case Series():
                return timeseries.element(trace, one, index)
            case Items() | Span() if isinstance(index, Slice):
                part = sequences.sliced(trace, items_of(trace, one), index)
                return trace.allocate(part) if part.kind == "list" else part
            case Items() | Span():
                return sequences.element_at(trace, items_of(trace, one), numeric.whole(trace, index))
            case Kept(kind="array" | "history"):
                return histories.item(trace, one, index) or item(trace, items_of(trace, one), index)
            case Handle():
                return trace.call(Method(one, "__getitem__"), index)
            case Scalar():
                return _of_scalar(trace, one, index)
        raise Blocked(f"Indexing {one.noun} is not translated.")

    if isinstance(value, Opaque):
        return value
    return trace.view(value, lambda one: trace.view(key, lambda index: of(one, index)))


def _of_scalar(trace: Trace, scalar: Scalar, index: Value) -> Value:
    if str not in scalar.kinds and scalars.DateText not in scalar.kinds:
        numpy = scalar.kinds - scalars.NOTHING and scalar.kinds - scalars.NOTHING <= scalars.NUMPY
        trace.throw(
            IndexError if numpy else TypeError, "a single value has no elements; an indicator needs sequential=True"
        )
    place = sequences.constant_slice(index) if isinstance(index, Slice) else index.const if index.is_const else None
    if place is None or scalar.kinds != scalars.TEXT:
        raise Blocked("Only constant parts of constant text are translated.", "Compare the whole text.")

    def of(text: str) -> Value:
        try:
            return const(text[place])
        except (IndexError, TypeError, ValueError) as error:
            trace.throw(type(error), str(error))

    return trace.cases(scalar, of, "Text")


def _cell(trace: Trace, value: Value, rows: Value, column: Value) -> Value:
    if not isinstance(rows, Slice):
        return item(trace, item(trace, value, rows), column)

    def of(part: Value) -> Value:
        if isinstance(part, Series) and part.is_candles:
            return timeseries.column(trace, part, column)
        return Items("array", tuple((there, item(trace, row, column)) for there, row in items_of(trace, part).entries))

    return trace.view(item(trace, value, rows), of)
