"""Short sequences, written out entry by entry. Each entry has the test under which it is there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import most, total, with_long_history
from jesse_bridge.translate.abstract.scalars import ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import MARKET, Items, Scalar, Slice, Span, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import numeric
from jesse_bridge.translate.lower.trace import MAX_UNROLLED, SHORT, WRITTEN_OUT, Trace

RECENT = "Take a recent slice first, such as values[-50:], with a constant or a hyperparameter as its length."
MORE_HISTORY = "more bars of history than there are here: raise warm_up_candles"
_IN_RANGE = "this index or length to keep its sign: keep hyperparameters within their declared ranges"


def sequence(kind: Any, values: Iterable[Value], fields: Sequence[str] = ()) -> Items:
    return Items(kind, tuple((TRUE, value) for value in values), tuple(fields))


def is_fixed(items: Items) -> bool:
    return all(there.equals(True) for there, _ in items.entries)


def span_length(span: Span) -> Scalar:
    gap = total(span.stop, minus=span.start) if span.step > 0 else total(span.start, minus=span.stop)
    stride = abs(span.step)
    return gap if stride == 1 else scalars.apply("floordiv", total(gap, const(stride - 1)), const(stride))


def size_of(trace: Trace, items: Items) -> Scalar:
    tests = [there for there, _ in items.entries]
    if (count := known_count(trace, tests)) is not None:
        return count
    unsure = [scalars.choose(test, ONE, ZERO) for test in tests if not test.is_const]
    sure = const(sum(test.equals(True) for test in tests))
    return trace.settle(scalars.balanced(lambda x, y: scalars.apply("add", x, y), [*unsure, sure]))


def below(trace: Trace, count: Scalar, most_entries: int) -> list[Scalar]:
    """The tests of a sequence without holes: the k-th entry is there if k is below a count that cannot be larger."""
    tests = [scalars.compare("lt", const(place), count) for place in range(most_entries)]
    trace.counts[tuple(test.expr for test in tests)] = most(count, ZERO)
    return tests


def known_count(trace: Trace, tests: list[Scalar]) -> Scalar | None:
    return trace.counts.get(tuple(test.expr for test in tests)) if tests else None


def compacted(trace: Trace, items: Items) -> Items:
    """The same sequence with no holes: the k-th entry is there if k is below the length."""
    tests = [there for there, _ in items.entries]
    if is_fixed(items) or known_count(trace, tests) is not None:
        return items
    entries = [
        (there, trace.branch(there, partial(_nth, trace, items, const(place)), lambda: items.values[0]))
        for place, there in enumerate(below(trace, size_of(trace, items), len(tests)))
    ]
    return Items(items.kind, tuple(entries))


def aligned(trace: Trace, sequences: list[Items], strict: bool) -> list[Items]:
    """Sequences whose k-th entries belong together, as in zip()."""
    marks = [[there.expr for there, _ in one.entries] for one in sequences]
    if all(mark == marks[0] for mark in marks):
        return sequences
    if strict:
        sizes = [size_of(trace, one) for one in sequences]
        trace.assume(
            scalars.every(*(scalars.equal(size, sizes[0]) for size in sizes)), "these sequences to be equally long"
        )
    rows = list(zip(*(compacted(trace, one).entries for one in sequences), strict=False))
    tests = [row[0][0] if strict else scalars.every(*(there for there, _ in row)) for row in rows]
    return [
        Items(one.kind, tuple((test, row[place][1]) for test, row in zip(tests, rows, strict=True)))
        for place, one in enumerate(sequences)
    ]


def masked(trace: Trace, items: Items, mask: Items) -> Items:
    items, mask = aligned(trace, [items, mask], strict=True)
    flags = [trace.scalar(one) for one in mask.values]
    kept = [(scalars.every(there, flag), value) for (there, value), flag in zip(items.entries, flags, strict=True)]
    return Items("array", tuple(entry for entry in kept if not entry[0].equals(False)))


def constant_slice(key: Slice) -> slice | None:
    ends = (key.start, key.stop, key.step)
    if all(end is None or (end.is_const and end.kinds <= scalars.WHOLE) for end in ends):
        return slice(*(end and end.const for end in ends))
    return None


def sliced(trace: Trace, items: Items, key: Slice) -> Items:
    plain = constant_slice(key)
    if (
        plain
        and plain.step != 0
        and (is_fixed(items) or (plain.start is plain.stop is None and plain.step in (None, -1)))
    ):
        return Items(items.kind, items.entries[plain], base=_viewed(items))
    if key.step is not None:
        raise Blocked(
            "A slice with a step needs constant ends and a fixed length.", "Loop over a range with that step."
        )
    size = size_of(trace, items)

    def position(end: Scalar) -> Scalar:
        index = numeric.whole(trace, end)
        return scalars.choose(scalars.compare("lt", index, ZERO), total(size, index), index)

    start, stop = (end and trace.settle(position(end)) for end in (key.start, key.stop))
    entries = []
    for (there, value), place in zip(items.entries, positions(trace, items), strict=True):
        inside = [scalars.compare(name, place, end) for name, end in (("ge", start), ("lt", stop)) if end]
        entries.append((scalars.every(there, *inside), value))
    return Items(items.kind, tuple(entry for entry in entries if not entry[0].equals(False)), base=_viewed(items))


def _viewed(items: Items) -> Value | None:
    return (items.base or items) if items.kind == "array" else None


def by_sign(trace: Trace, index: Scalar, negative: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """Go the way of an index's sign. Where ranges or a long history fix that, the run is required to agree."""
    is_negative = scalars.compare("lt", index, ZERO)
    low, high = trace.bounds(with_long_history(index))
    if high < 0:
        trace.assume(is_negative, _IN_RANGE)
        return negative()
    if low >= 0 or (high == float("inf") and low > -high and index.stage == MARKET):
        trace.assume(scalars.negate(is_negative), _IN_RANGE if low >= 0 else MORE_HISTORY)
        return otherwise()
    return trace.branch(is_negative, negative, otherwise)


def positions(trace: Trace, items: Items) -> list[Scalar]:
    """The index that each entry has, if it is there."""
    tests = [there for there, _ in items.entries]
    if known_count(trace, tests) is not None:
        return [const(place) for place in range(len(tests))]
    found = [ZERO]
    for test in tests[:-1]:
        found.append(trace.settle(scalars.apply("add", found[-1], scalars.choose(test, ONE, ZERO))))
    return found[: len(tests)]


def element_at(trace: Trace, items: Items, index: Scalar) -> Value:
    size = size_of(trace, items)
    outside = scalars.some(scalars.compare("ge", index, size), scalars.compare("lt", index, total(minus=size)))
    trace.guard(outside if items.entries else TRUE, IndexError, "the index is out of range")
    if index.is_const and is_fixed(items):
        return items.entries[index.const][1]
    if index.is_const and index.const < 0:
        return _nth(trace, replace(items, entries=items.entries[::-1]), const(-1 - index.const))
    return _nth(trace, items, scalars.choose(scalars.compare("lt", index, ZERO), total(size, index), index))


def _nth(trace: Trace, items: Items, index: Scalar) -> Value:
    """The entry at a position that is known to exist."""
    if index.equals(0):
        return first_of(trace, list(items.entries))
    if is_fixed(items) and len(items.entries) > SHORT:
        return _by_halves(trace, items.values, index, 0)
    hits = zip(items.entries, positions(trace, items), strict=True)
    return first_of(
        trace, [(scalars.every(scalars.equal(place, index), there), value) for (there, value), place in hits]
    )


def _by_halves(trace: Trace, values: list[Value], index: Scalar, start: int) -> Value:
    """Look in a long table, whose first value has the position ``start``."""
    if not (half := len(values) // 2):
        return values[0]
    return trace.branch(
        scalars.compare("lt", index, const(start + half)),
        lambda: _by_halves(trace, values[:half], index, start),
        lambda: _by_halves(trace, values[half:], index, start + half),
    )


def first_of(trace: Trace, entries: list[tuple[Scalar, Value]]) -> Value:
    """The value of the first entry whose test holds. One must."""
    entries = [entry for entry in entries if not entry[0].equals(False)] or entries[:1]
    if len(entries) == 1:
        return entries[0][1]
    early, late = entries[: len(entries) // 2], entries[len(entries) // 2 :]
    return trace.branch(
        scalars.some(*(test for test, _ in early)), lambda: first_of(trace, early), lambda: first_of(trace, late)
    )


def steady(trace: Trace, count: Scalar) -> Scalar:
    """A count as it is once history is long enough, which it is then required to be."""
    settled = with_long_history(count)
    if settled is not count:
        trace.assume(scalars.same(count, settled), MORE_HISTORY)
    return settled


def counted(trace: Trace, count: Scalar, value: Callable[[Scalar], Value], kind: Any = "array") -> Items:
    """The first ``count`` values, written out as far as the parameters' ranges allow it to go."""
    count = total(steady(trace, count))
    highest = trace.bounds(count)[1]
    if highest > MAX_UNROLLED:
        raise Blocked(f"This needs its elements written out, and there may be more than {MAX_UNROLLED}.", RECENT)
    trace.assume(scalars.compare("le", count, const(int(highest))), "hyperparameters within their declared ranges")
    trace.spend(max(int(highest), 0))
    if highest > SHORT:
        trace.layout.mark(WRITTEN_OUT)
    tests = below(trace, count, int(highest))
    return Items(kind, tuple((there, value(const(place))) for place, there in enumerate(tests)))
