"""Length, iteration and subscripts, for values of any form."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import most, total, with_long_history
from jesse_bridge.translate.abstract.scalars import TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MISSING,
    Class,
    Fork,
    Handle,
    Indexed,
    Items,
    Kept,
    Method,
    Opaque,
    Ordered,
    Ref,
    Scalar,
    Series,
    Slice,
    Span,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.data import ends, indexed, lists, memory, numeric, sequences, timeseries
from jesse_bridge.translate.lower.trace import MAX_UNROLLED, SHORT, Trace

KEY = "A dict's key"
_VARIES = "Give it a fixed length, or use len(), sum(), min(), max(), any(), all() or a for loop on it."


def fixed_values(trace: Trace, value: Value) -> list[Value]:
    items = items_of(trace, value)
    if not sequences.is_fixed(items):
        raise Blocked("The length of this sequence varies, and here it must not.", _VARIES)
    return items.values


def is_long(trace: Trace, value: Value, longest: int | None = None) -> bool:
    """Say whether a sequence is gone through in the engine, and not written out."""
    if isinstance(value, Fork):
        return is_long(trace, value.then, longest) or is_long(trace, value.otherwise, longest)
    if isinstance(value, Ref):
        return is_long(trace, trace.content(value), longest)
    if getattr(value, "cls", None) is trace.prelude.get("collections.defaultdict", MISSING):
        return True
    if isinstance(value, Kept) or value == Handle("self.trades", getattr(value, "route", 0)):
        return getattr(value, "kind", None) != "table"
    if not isinstance(value, Series | Span | Indexed) or (isinstance(value, Series) and value.by_constants):
        return False
    if longest is None:
        longest = (
            SHORT if isinstance(value, Indexed) and value.is_live else trace.unroll if trace.hook else MAX_UNROLLED
        )
    return trace.bounds(total(with_long_history(length(trace, value))))[1] > longest


def as_indexed(trace: Trace, value: Value) -> Indexed:
    """What iterating over a value gives, as a rule."""
    match content := trace.content(value):
        case Indexed():
            return content
        case Series():
            return timeseries.as_indexed(trace, content)
        case Span(start, _, step):
            return Indexed("list", length(trace, content), lambda _, k: total(start, scalars.times(step, k)))
        case Kept(kind="list" | "set"):
            return lists.as_indexed(trace, content)
        case Kept(kind="array"):
            raise ends.refusal(trace, content)
        case Table() | Kept() if method := special_method(trace, content, "__iter__"):
            return as_indexed(trace, trace.call(method))
        case Handle("self.trades"):
            return as_indexed(trace, trace.call(Method(content, "__iter__")))
        case Fork():
            sides = trace.view(content, lambda one: as_indexed(trace, one))
            return indexed.either(trace, sides)
    return indexed.of_items(trace, items_of(trace, content))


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
            case Indexed() | Kept(kind="list" | "set" | "array") | Handle("self.trades"):
                return _written_out(trace, as_indexed(trace, one))
            case Table(cls=None) | Kept(cls=None) | Handle("self.hp"):
                return Items("list", tuple((there, const(key)) for key, there, _ in pairs(trace, one)))
            case Table(cls=Class() as cls) | Kept(cls=Class() as cls) if cls.find("__iter__"):
                return items_of(trace, trace.call(trace.attribute(one, "__iter__")))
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


def _written_out(trace: Trace, whole: Indexed) -> Items:
    def element(place: Scalar) -> Value:
        there = scalars.compare("lt", place, whole.size)
        return _if_set(trace.branch(there, lambda: indexed.pinned(trace, whole.element(trace, place)), lambda: MISSING))

    items = sequences.counted(trace, whole.size, element, whole.kind)
    return replace(items, entries=tuple(entry for entry in items.entries if entry[1] is not MISSING))


def special_method(trace: Trace, value: Value, name: str) -> Value | None:
    """A method such as ``__len__``, if the value is an instance of a class that has it."""
    cls = getattr(trace.content(value), "cls", None)
    return trace.attribute(value, name) if cls and cls.find(name) else None


def length(trace: Trace, value: Value) -> Scalar:
    def of(one: Value) -> Value:
        match one:
            case Series():
                return timeseries.length(one)
            case Span():
                return most(sequences.span_length(one), ZERO)
            case Indexed():
                return one.size
            case Kept(kind="array" | "list" | "set"):
                return lists.length(trace, one)
            case _ if method := special_method(trace, one, "__len__"):
                return trace.call(method)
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
    if isinstance(table, Kept) and scalar.stage > CONSTANT and not scalar.options:
        trace.layout.need_keys(table.path)
    return trace.cases(scalar, of, KEY)


def item(trace: Trace, value: Value, key: Value) -> Value:
    def of(one: Value, index: Value) -> Value:
        if is_mapping(one):
            text = repr(index.const) if index.is_const else "the key is missing"
            return trace.present(lookup(trace, one, index), KeyError, text)
        if method := special_method(trace, one, "__getitem__"):
            return trace.call(method, index)
        if isinstance(index, Items) and index.kind == "tuple" and len(index.entries) == 1 and timeseries.is_array(one):
            return item(trace, one, index.values[0])  # as np.where() gives
        if isinstance(index, Items) and index.kind == "tuple" and len(index.entries) == 2:
            return _cell(trace, one, *index.values)
        if timeseries.is_array(one) and isinstance(index, Ordered | Kept | Span):
            return _picked(trace, one, index)
        match one:
            case Series() if isinstance(index, Slice):
                return timeseries.sliced(trace, one, index)
            case Series():
                return timeseries.element(trace, one, index)
            case Kept(kind="array"):
                return ends.item(trace, one, index)
            case Indexed() | Kept(kind="list" | "set") | Span() if isinstance(one, Indexed) or is_long(trace, one):
                return _of_indexed(trace, as_indexed(trace, one), index)
            case Items() | Span() if isinstance(index, Slice):
                part = sequences.sliced(trace, items_of(trace, one), index)
                return trace.allocate(part) if part.kind == "list" else part
            case Items() | Span():
                return sequences.element_at(trace, items_of(trace, one), numeric.whole(trace, index))
            case Handle():
                return trace.call(Method(one, "__getitem__"), index)
            case Scalar():
                return _of_scalar(trace, one, index)
        raise Blocked(f"Indexing {one.noun} is not translated.")

    if isinstance(value, Opaque):
        return value
    return trace.view(value, lambda one: trace.view(key, lambda index: of(one, index)))


def _of_indexed(trace: Trace, whole: Indexed, key: Value) -> Value:
    if not isinstance(key, Slice):
        return whole.element(trace, indexed.position(trace, whole.size, key))
    part = indexed.sliced(trace, whole, key)
    return part if part.kind == "array" else trace.call("builtins.list", part)


def element_kinds(trace: Trace, array: Value) -> frozenset[type]:
    """The types of the numbers in a sequence, found without reading one."""
    if isinstance(array, Items):
        return frozenset[type]().union(*(trace.scalar(one, "An element").kinds for one in array.values))
    with trace.using(block=[], env=dict(trace.env), catches=[]), suppress(Raised):
        return trace.scalar(as_indexed(trace, array).element(trace, trace.counter(ZERO)), "An element").kinds
    return frozenset()


def row_of(trace: Trace, array: Value) -> Items | Indexed | None:
    """What a row is like, if the array has rows."""
    if isinstance(array, Series) and not array.is_candles:
        return None
    with trace.using(block=[], env=dict(trace.env), catches=[]), suppress(Raised, Blocked):
        if isinstance(array, Items):
            found = trace.content(array.values[0]) if array.entries else None
        else:
            found = trace.content(as_indexed(trace, array).element(trace, trace.counter(ZERO)))
        return found if isinstance(found, Items | Indexed) and length(trace, found).is_const else None
    return None


def cell_kinds(trace: Trace, array: Value) -> frozenset[type]:
    """The types of the numbers in an array of one dimension or two."""
    return element_kinds(trace, row_of(trace, array) or array)


def _picked(trace: Trace, array: Value, key: Value) -> Value:
    """``array[key]``, for a mask or an array of positions."""
    kinds = element_kinds(trace, key)
    is_mask = bool(kinds) and kinds <= scalars.BOOLS
    if is_mask and (closed := timeseries.without_forming_bar(trace, array, key)):
        return closed
    if not is_long(trace, key):
        if is_mask:
            return sequences.masked(trace, items_of(trace, array), items_of(trace, key))
        entries = items_of(trace, key).entries
        picks = [trace.branch(there, partial(item, trace, array, place), lambda: MISSING) for there, place in entries]
        pairs = zip(entries, map(_if_set, picks), strict=True)
        return Items("array", tuple((there, one) for (there, _), one in pairs if one is not MISSING))
    whole, keys = (indexed.frozen(trace, as_indexed(trace, one)) for one in (array, key))
    if not is_mask:
        return Indexed("array", keys.size, lambda trace, k: _of_indexed(trace, whole, keys.element(trace, k)), weight=3)
    trace.assume(scalars.same(whole.size, keys.size), "a mask to be as long as its array")
    return indexed.masked(trace, whole, keys, trace.scalar(trace.call("numpy.count_nonzero", key)))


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
    if not isinstance(trace.content(rows), Slice | Ordered):
        return item(trace, item(trace, value, rows), column)

    def of(part: Value) -> Value:
        if isinstance(part, Series) and part.is_candles:
            if not isinstance(column, Slice):
                return timeseries.column(trace, part, column)
            part = as_indexed(trace, part)
        if isinstance(part, Indexed):
            return column_of(part, column)
        return Items("array", tuple((there, item(trace, row, column)) for there, row in items_of(trace, part).entries))

    return trace.view(item(trace, value, rows), of)


def column_of(rows: Indexed, column: Value) -> Indexed:
    def element(trace: Trace, place: Scalar) -> Value:
        return item(trace, rows.element(trace, place), column)

    def put(trace: Trace, place: Scalar, value: Value) -> None:
        row = rows.element(trace, place)
        if not (isinstance(row, Indexed) and row.put):
            raise Blocked("This changes a row of an array that is kept between bars.", "Change it before it is kept.")
        row.put(trace, indexed.position(trace, row.size, column), value)

    return Indexed("array", rows.size, element, put if rows.put else None, base=rows.base or rows)
