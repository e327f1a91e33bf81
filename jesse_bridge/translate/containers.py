"""Tuples, lists and dicts, whose shape is known while translating, and subscripts of everything."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from jesse_bridge.translate import arrays, histories, jesse_objects, operators
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import MAX_UNROLLED, Builder
from jesse_bridge.translate.counting import most, total
from jesse_bridge.translate.values import (
    MISSING,
    Class,
    Handle,
    Items,
    Kept,
    Opaque,
    Scalar,
    Series,
    Slice,
    Span,
    Table,
    Value,
)

KEY = "A dict's key"
_VARIES = "Give it a fixed length, or use len(), sum(), min(), max(), any(), all() or a for loop on it."


def sequence(kind: Any, values: Iterable[Value], fields: Sequence[str] = ()) -> Items:
    return Items(kind, tuple((s.TRUE, value) for value in values), tuple(fields))


def is_fixed(items: Items) -> bool:
    return all(there.expr is s.TRUE.expr for there, _ in items.entries)


def fixed_values(b: Builder, value: Value) -> list[Value]:
    items = items_of(b, value)
    if not is_fixed(items):
        raise Blocked("The length of this sequence varies, and here it must not.", _VARIES)
    return items.values


def kept_array_refusal() -> Blocked:
    return Blocked(
        "An array that is kept between bars, or is @cached and read during a fill, gives only its last elements.",
        "Make it a plain @property, without @cached: compiled code gains nothing from keeping it.",
    )


def span_length(span: Span) -> Scalar:
    gap = total(span.stop, minus=span.start) if span.step > 0 else total(span.start, minus=span.stop)
    stride = abs(span.step)
    return gap if stride == 1 else s.apply("floordiv", total(gap, s.const(stride - 1)), s.const(stride))


def items_of(b: Builder, value: Value) -> Items:
    """What iterating over a value gives."""

    def of(one: Value) -> Value:
        match one:
            case Items():
                return one
            case Series():
                return arrays.unrolled(b, one)
            case Span():
                span = replace(one, start=arrays.steady(b, one.start), stop=arrays.steady(b, one.stop))
                nth = lambda place: total(span.start, s.const(s.value_of(place) * span.step))  # noqa: E731
                return arrays.counted(b, span_length(span), nth, "list")
            case Kept(kind="history"):
                return histories.items(b, one)
            case Handle("self.trades"):
                rewrite = "Take the last few, as in self.trades[-10:], or use self.metrics['win_rate'] and its like."
                raise Blocked("Going through all the closed trades is not translated.", rewrite)
            case Kept(kind="array"):
                raise kept_array_refusal()
            case Table(cls=None) | Kept(cls=None) | Handle("self.hp"):
                return Items("list", tuple((there, s.const(key)) for key, there, _ in pairs(b, one)))
            case Class(style="enum"):
                return sequence("list", [one.members[name] for name in one.fields])
            case Scalar() if one.kinds <= s.NUMBERS | s.NOTHING:
                b.throw(TypeError, "a single value is not iterable")
        raise Blocked(f"Going through {one.noun} is not translated.", "Loop over a range, a list or a recent slice.")

    def flattened(found: Value, there: Scalar) -> list[tuple[Scalar, Value]]:
        if isinstance(found, Items):
            return [(s.every(there, inner), one) for inner, one in found.entries]
        test, then, otherwise = vars(found).values()
        return [*flattened(then, s.every(there, test)), *flattened(otherwise, s.every(there, s.negate(test)))]

    found = b.view(value, of)
    return found if isinstance(found, Items) else Items("list", tuple(flattened(found, s.TRUE)))


def length(b: Builder, value: Value) -> Scalar:
    def of(one: Value) -> Value:
        match one:
            case Series():
                return arrays.length(one)
            case Span():
                return most(span_length(one), s.ZERO)
            case Kept(kind="array" | "history"):
                return b.scalar(b.or_else(b.memory.read_child(b, one, "length"), lambda: s.ZERO))
            case Handle() if one.name != "self.hp":
                return jesse_objects.length(b, one)
            case Scalar() if str in one.kinds:
                return b.cases(operators.number(b, one), lambda text: s.const(len(str(text))), "Text")
        return _count(b, [there for there, _ in items_of(b, one).entries])

    return b.scalar(b.view(value, of))


def _count(b: Builder, tests: list[Scalar]) -> Scalar:
    if (count := known_count(b, tests)) is not None:
        return count
    unsure = [s.choose(test, s.ONE, s.ZERO) for test in tests if not s.is_const(test)]
    sure = s.const(sum(test.expr is s.TRUE.expr for test in tests))
    return b.settle(s.balanced(lambda x, y: s.apply("add", x, y), [*unsure, sure]))


def below(b: Builder, count: Scalar, most_entries: int) -> list[Scalar]:
    """The tests of a sequence without holes: the k-th entry is there if k is below a count that cannot be larger."""
    tests = [s.apply("lt", s.const(place), count, kinds=s.BOOL) for place in range(most_entries)]
    b.counts[tuple(test.expr for test in tests)] = most(count, s.ZERO)
    return tests


def known_count(b: Builder, tests: list[Scalar]) -> Scalar | None:
    return b.counts.get(tuple(test.expr for test in tests)) if tests else None


def compacted(b: Builder, items: Items) -> Items:
    """The same sequence with no holes: the k-th entry is there if k is below the length."""
    tests = [there for there, _ in items.entries]
    if is_fixed(items) or known_count(b, tests) is not None:
        return items
    entries = [(there, s.const(place)) for place, there in enumerate(below(b, _count(b, tests), len(tests)))]
    values = [b.branch(there, lambda: _nth(b, items, place), lambda: items.values[0]) for there, place in entries]  # noqa: B023
    return Items(items.kind, tuple((there, value) for (there, _), value in zip(entries, values, strict=True)))


def aligned(b: Builder, sequences: list[Items], strict: bool) -> list[Items]:
    """Sequences whose k-th entries belong together, as in zip()."""
    marks = [[there.expr for there, _ in one.entries] for one in sequences]
    if all(mark == marks[0] for mark in marks):
        return sequences
    if strict:
        sizes = [length(b, one) for one in sequences]
        b.assume(s.every(*(s.equal(size, sizes[0]) for size in sizes)), "these sequences to be equally long")
    rows = list(zip(*(compacted(b, one).entries for one in sequences), strict=False))
    tests = [row[0][0] if strict else s.every(*(there for there, _ in row)) for row in rows]
    return [
        Items(one.kind, tuple((test, row[place][1]) for test, row in zip(tests, rows, strict=True)))
        for place, one in enumerate(sequences)
    ]


def masked(b: Builder, items: Items, mask: Items) -> Items:
    items, mask = aligned(b, [items, mask], strict=True)
    flags = [b.scalar(one) for one in mask.values]
    if not all(flag.kinds <= s.BOOLS for flag in flags):
        raise Blocked("Indexing by an array of positions is not translated.", "Use a comprehension over the positions.")
    kept = [(s.every(there, flag), value) for (there, value), flag in zip(items.entries, flags, strict=True)]
    return Items("array", tuple(entry for entry in kept if entry[0].expr is not s.FALSE.expr))


def pairs(b: Builder, table: Value) -> list[tuple[Any, Scalar, Value]]:
    """Each key of a dict, the test that it is there, and its value then."""
    if isinstance(table, Table):
        found = dict(table.entries)
    elif isinstance(table, Kept) and table.kind == "table":
        found = {key: b.memory.read_child(b, table, key) for key in b.memory.keys(table.path)}
    elif table == Handle("self.hp"):
        found = dict(b.memory.hyperparameters)
    else:
        raise Blocked(f"A dict is needed here, not {table.noun}.", "Write the keys and values out.")
    tests = {key: is_set(b, value) for key, value in found.items()}
    return [(key, test, _if_set(found[key])) for key, test in tests.items() if test.expr is not s.FALSE.expr]


def _if_set(value: Value) -> Value:
    if not hasattr(value, "otherwise"):
        return value
    test, then, otherwise = vars(value).values()
    then, otherwise = _if_set(then), _if_set(otherwise)
    return otherwise if then is MISSING else then if otherwise is MISSING else type(value)(test, then, otherwise)  # type: ignore[call-arg]


def is_set(b: Builder, value: Value) -> Scalar:
    return b.scalar(b.split(value, lambda one: s.const(one is not MISSING)))


def is_mapping(value: Value) -> bool:
    if isinstance(value, Kept):
        return value.kind == "table" and value.cls is None
    return (isinstance(value, Table) and value.cls is None) or value == Handle("self.hp")


def lookup(b: Builder, table: Value, key: Value) -> Value:
    """A dict's value, or MISSING."""

    def of(name: Hashable) -> Value:
        if isinstance(table, Kept):
            return b.memory.read_child(b, table, name)
        return (table.entries if isinstance(table, Table) else b.memory.hyperparameters).get(name, MISSING)

    scalar = b.scalar(key, KEY)
    if not isinstance(table, Kept) and not s.is_const(scalar) and not scalar.kinds & s.TIMES:
        found: Value = MISSING
        for name, _, _ in pairs(b, table):
            found = b.merge(s.truth(s.equal(scalar, s.const(name))), of(name), found)
        return found
    return b.cases(scalar, of, KEY)


def item(b: Builder, value: Value, key: Value) -> Value:
    def of(one: Value, index: Value) -> Value:
        if is_mapping(one):
            text = repr(s.value_of(index)) if s.is_const(index) else "the key is missing"
            return b.present(lookup(b, one, index), KeyError, text)
        if isinstance(index, Items) and index.kind == "tuple" and len(index.entries) == 2:
            return _cell(b, one, *index.values)
        match one:
            case Series() if isinstance(index, Slice):
                return arrays.sliced(b, one, index)
            case Series() if isinstance(index, Series):
                return arrays.masked(b, one, index)
            case Series() | Items(kind="array") if arrays.is_array(index):
                return masked(b, items_of(b, one), items_of(b, index))
            case Series():
                return arrays.element(b, one, index)
            case Items() | Span() if isinstance(index, Slice):
                part = _slice(b, items_of(b, one), index)
                return b.allocate(part) if part.kind == "list" else part
            case Items() | Span():
                return _element(b, items_of(b, one), arrays.whole(b, index))
            case Kept(kind="array" | "history"):
                return histories.item(b, one, index)
            case Handle():
                return jesse_objects.item(b, one, index)
            case Scalar():
                return _of_scalar(b, one, index)
        raise Blocked(f"Indexing {one.noun} is not translated.")

    if isinstance(value, Opaque):
        return value
    return b.view(value, lambda one: b.view(key, lambda index: of(one, index)))


def _of_scalar(b: Builder, scalar: Scalar, index: Value) -> Value:
    if str not in scalar.kinds and s.DateText not in scalar.kinds:
        numpy = scalar.kinds - s.NOTHING and scalar.kinds - s.NOTHING <= s.NUMPY
        b.throw(
            IndexError if numpy else TypeError, "a single value has no elements; an indicator needs sequential=True"
        )
    place = _constant_slice(index) if isinstance(index, Slice) else s.value_of(index) if s.is_const(index) else None
    if place is None or scalar.kinds != s.TEXT:
        raise Blocked("Only constant parts of constant text are translated.", "Compare the whole text.")

    def of(text: str) -> Value:
        try:
            return s.const(text[place])
        except (IndexError, TypeError, ValueError) as error:
            b.throw(type(error), str(error))

    return b.cases(scalar, of, "Text")


def _cell(b: Builder, value: Value, rows: Value, column: Value) -> Value:
    if not isinstance(rows, Slice):
        return item(b, item(b, value, rows), column)

    def of(part: Value) -> Value:
        if isinstance(part, Series) and part.is_candles:
            return arrays.column(b, part, column)
        return Items("array", tuple((there, item(b, row, column)) for there, row in items_of(b, part).entries))

    return b.view(item(b, value, rows), of)


def _constant_slice(key: Slice) -> slice | None:
    ends = (key.start, key.stop, key.step)
    if all(end is None or (s.is_const(end) and end.kinds <= s.WHOLE) for end in ends):
        return slice(*(end and s.value_of(end) for end in ends))
    return None


def _slice(b: Builder, items: Items, key: Slice) -> Items:
    plain = _constant_slice(key)
    if (
        plain
        and plain.step != 0
        and (is_fixed(items) or (plain.start is plain.stop is None and plain.step in (None, -1)))
    ):
        return Items(items.kind, items.entries[plain])
    if key.step is not None:
        raise Blocked(
            "A slice with a step needs constant ends and a fixed length.", "Loop over a range with that step."
        )
    size = length(b, items)

    def position(end: Scalar) -> Scalar:
        index = arrays.whole(b, end)
        return s.choose(s.apply("lt", index, s.ZERO, kinds=s.BOOL), total(size, index), index)

    start, stop = (end and b.settle(position(end)) for end in (key.start, key.stop))
    entries = []
    for (there, value), place in zip(items.entries, positions(b, items), strict=True):
        inside = [s.apply(name, place, end, kinds=s.BOOL) for name, end in (("ge", start), ("lt", stop)) if end]
        entries.append((s.every(there, *inside), value))
    return Items(items.kind, tuple(entry for entry in entries if entry[0].expr is not s.FALSE.expr))


def positions(b: Builder, items: Items) -> list[Scalar]:
    """The index that each entry has, if it is there."""
    tests = [there for there, _ in items.entries]
    if known_count(b, tests) is not None:
        return [s.const(place) for place in range(len(tests))]
    found = [s.ZERO]
    for test in tests[:-1]:
        found.append(b.settle(s.apply("add", found[-1], s.choose(test, s.ONE, s.ZERO))))
    return found[: len(tests)]


def _element(b: Builder, items: Items, index: Scalar) -> Value:
    size = length(b, items)
    outside = s.some(s.apply("ge", index, size, kinds=s.BOOL), s.apply("lt", index, total(minus=size), kinds=s.BOOL))
    b.guard(outside if items.entries else s.TRUE, IndexError, "the index is out of range")
    if s.is_const(index) and is_fixed(items):
        return items.entries[s.value_of(index)][1]
    if s.is_const(index) and s.value_of(index) < 0:
        return _nth(b, replace(items, entries=items.entries[::-1]), s.const(-1 - s.value_of(index)))
    return _nth(b, items, s.choose(s.apply("lt", index, s.ZERO, kinds=s.BOOL), total(size, index), index))


def _nth(b: Builder, items: Items, index: Scalar) -> Value:
    """The entry at a position that is known to exist."""
    if index.expr is s.ZERO.expr:
        return first_of(b, list(items.entries))
    hits = zip(items.entries, positions(b, items), strict=True)
    return first_of(b, [(s.every(s.equal(place, index), there), value) for (there, value), place in hits])


def first_of(b: Builder, entries: list[tuple[Scalar, Value]]) -> Value:
    """The value of the first entry whose test holds. One must."""
    entries = [entry for entry in entries if entry[0].expr is not s.FALSE.expr] or entries[:1]
    if len(entries) == 1:
        return entries[0][1]
    early, late = entries[: len(entries) // 2], entries[len(entries) // 2 :]
    return b.branch(s.some(*(test for test, _ in early)), lambda: first_of(b, early), lambda: first_of(b, late))


def contains(b: Builder, container: Value, member: Value) -> Scalar:
    def of(one: Value) -> Value:
        if is_mapping(one):
            return is_set(b, lookup(b, one, member))
        if isinstance(one, Scalar) and one.kinds == s.TEXT:
            part = b.scalar(member)
            return b.cases(one, lambda text: b.cases(part, lambda bit: s.const(str(bit) in text), "Text"), "Text")
        entries = items_of(b, one).entries
        return s.some(*(s.every(there, _same(b, member, value)) for there, value in entries))

    return b.scalar(b.view(container, of))


def _same(b: Builder, left: Value, right: Value) -> Scalar:
    return operators.truth(b, operators.binary(b, "eq", left, right))


def combined(b: Builder, name: str, left: Value, right: Value) -> Value:
    """An operator with a tuple, a list or an object on either side."""
    if isinstance(left, Items) and isinstance(right, Items) and "set" not in (left.kind, right.kind):
        if name == "add" and left.kind == right.kind:
            return _fresh(b, Items(left.kind, left.entries + right.entries))
        if name in ("eq", "ne"):
            same = _same_items(b, left, right) if left.kind == right.kind else s.FALSE
            return same if name == "eq" else s.negate(same)
    if name == "mul" and isinstance(left, Items) and isinstance(right, Scalar) and left.entries and is_fixed(left):
        count = s.apply("mul", arrays.whole(b, right), s.const(len(left.entries)))
        values = left.values
        return _fresh(b, arrays.counted(b, count, lambda place: values[s.value_of(place) % len(values)], left.kind))
    if name in ("eq", "ne"):
        for one, other in ((left, right), (right, left)):
            if isinstance(one, Items) and not one.entries and isinstance(other, Handle | Kept):
                empty = s.negate(s.truth(length(b, other)))
                return empty if name == "eq" else s.negate(empty)
            if isinstance(one, Scalar) and (isinstance(other, Items) or (one.kinds == s.NOTHING and is_mapping(other))):
                return s.const(name == "ne")
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Scalar) and one.kinds == s.NOTHING and name not in ("eq", "ne"):
            b.throw(TypeError, f"'{name}' is not defined between None and {other.noun}")
    raise Blocked(f"'{name}' between {left.noun} and {right.noun} is not translated.", "Work on their elements.")


def _same_items(b: Builder, left: Items, right: Items) -> Scalar:
    sizes = s.equal(length(b, left), length(b, right))
    x, y = aligned(b, [left, right], strict=False)
    pairwise = zip(x.entries, y.values, strict=True)
    return s.every(sizes, *(s.some(s.negate(there), _same(b, one, other)) for (there, one), other in pairwise))


def _fresh(b: Builder, items: Items) -> Value:
    if len(items.entries) > 4 * MAX_UNROLLED:
        raise Blocked("This list is too long.", arrays.RECENT)
    return b.allocate(items) if items.kind == "list" else items
