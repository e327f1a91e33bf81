"""Arrays with an element for each bar. They are never built: each is a rule for its k-th element from the end."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fastcore.tree import Apply, Candle, Expr, Lag, children, stage
from jesse_bridge.translate import containers, operators
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import MAX_UNROLLED, Builder
from jesse_bridge.translate.counting import least, most, total, with_long_history
from jesse_bridge.translate.values import CONSTANT, Items, Kept, Scalar, Series, Slice, Value

FIELDS: tuple[Any, ...] = ("time", "open", "close", "high", "low", "volume")
RECENT = "Take a recent slice first, such as values[-50:], with a constant or a hyperparameter as its length."
_MORE_HISTORY = "more bars of history than there are here: raise warm_up_candles"
_IN_RANGE = "this index or length to keep its sign: keep hyperparameters within their declared ranges"


def candles(timeframe: str | None) -> Series:
    def row(back: Scalar) -> Value:
        return containers.sequence("array", [s.market(Candle(name, timeframe, back.expr)) for name in FIELDS])

    return Series(row, timeframe, s.ZERO, s.ZERO, is_candles=True)


def is_array(value: Value) -> bool:
    if isinstance(value, Series):
        return not value.is_list
    return isinstance(value, Items | Kept) and value.kind == "array"


def length(series: Series) -> Scalar:
    count = s.market(Candle("count", series.timeframe), s.INT)
    available = count if series.dropped.expr is s.ZERO.expr else most(total(count, minus=series.dropped), s.ZERO)
    return available if series.limit is None else s.apply("min", series.limit, available)


def steady(b: Builder, count: Scalar) -> Scalar:
    """A count as it is once history is long enough, which it is then required to be."""
    settled = with_long_history(count)
    if settled is not count:
        b.assume(s.truth(s.equal(count, settled)), _MORE_HISTORY)
    return settled


def full_length(b: Builder, series: Series) -> Scalar:
    """The length of a series, where a slice is required to have all the bars that it asks for."""
    if series.limit is None:
        return steady(b, length(series))
    b.assume(s.truth(s.equal(length(series), series.limit)), _MORE_HISTORY)
    return series.limit


def lagged(value: Value, back: Scalar, timeframe: str | None) -> Value:
    if isinstance(value, Items):
        return replace(value, entries=tuple((there, lagged(one, back, timeframe)) for there, one in value.entries))
    assert isinstance(value, Scalar)
    if back.expr is s.ZERO.expr:
        return value
    return s.market(Lag(value.expr, back.expr, timeframe), value.kinds, value, back)


def at(b: Builder, series: Series, back: Scalar) -> Value:
    """The element that is ``back`` before the series' last."""
    b.spend()
    back = total(series.back, back)
    if back.stage == CONSTANT:
        # A branch that is never taken may name a bar in the future, and its column is still worked out.
        return series.element(back if b.bounds(back)[0] >= 0 else most(back, s.ZERO))
    if not series.rolling:
        raise Blocked("This array can be indexed only by constants.", "Index the candles or the indicator itself.")
    return lagged(series.element(s.ZERO), back, series.timeframe)


def whole(b: Builder, value: Value) -> Scalar:
    index = operators.number(b, value)
    if not index.kinds & s.WHOLE:
        b.throw(TypeError, "an index or a count must be an integer")
    return s.typed(index, s.INT)


def by_sign(b: Builder, index: Scalar, negative: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    is_negative = s.apply("lt", index, s.ZERO, kinds=s.BOOL)
    low, high = b.bounds(with_long_history(index))
    if high < 0:
        b.assume(is_negative, _IN_RANGE)
        return negative()
    if low >= 0 or (high == float("inf") and low > -high and index.stage > CONSTANT):
        b.assume(s.negate(is_negative), _IN_RANGE if low >= 0 else _MORE_HISTORY)
        return otherwise()
    return b.branch(is_negative, negative, otherwise)


def _require_bars(b: Builder, timeframe: str | None, needed: Scalar) -> None:
    count = s.market(Candle("count", timeframe), s.INT)

    def too_few(bars: Scalar) -> Scalar:
        return s.apply("lt", count, bars, kinds=s.BOOL)

    if s.is_const(needed):
        tested = (s.const(s.value_of(needed) + more) for more in range(8))
        if s.value_of(needed) <= 1 or any(b.decided(too_few(bars)) is False for bars in tested):
            return
    b.guard(too_few(needed), IndexError, "the index is before the first bar")


def element(b: Builder, series: Series, key: Value) -> Value:
    index = whole(b, key)

    def from_end() -> Value:
        count = total(minus=index)
        if series.limit:
            b.guard(s.apply("gt", count, series.limit, kinds=s.BOOL), IndexError, "the index is out of range")
        _require_bars(b, series.timeframe, total(count, series.dropped))
        return at(b, series, total(count, minus=s.ONE))

    def from_start() -> Value:
        size = length(series)
        back = total(size, s.const(-1), minus=index)
        b.guard(s.apply("lt", back, s.ZERO, kinds=s.BOOL), IndexError, "the index is past the last bar")
        if back.stage > CONSTANT and (settled := total(with_long_history(back))).stage == CONSTANT:
            steady(b, size)
            steady(b, index)
            back = settled
        return at(b, series, back)

    return by_sign(b, index, from_end, from_start)


def sliced(b: Builder, series: Series, key: Slice) -> Value:
    if key.step is not None and key.step.expr is not s.ONE.expr:
        if not s.is_const(key.step):
            return containers.item(b, unrolled(b, series), key)
        forward = Slice(key.start, key.stop)
        if s.value_of(key.step) < 0:
            ends = [end and total(whole(b, end), s.ONE) for end in (key.stop, key.start)]
            if not all(end is None or s.is_const(end) or b.bounds(end)[1] < 0 for end in ends) or (
                key.stop is not None and b.bounds(key.stop)[1] == -1
            ):
                return containers.item(b, unrolled(b, series), key)
            forward = Slice(ends[0], None if ends[1] and ends[1].expr is s.ZERO.expr else ends[1])
        part = containers.items_of(b, sliced(b, series, forward))
        return containers.item(b, part, Slice(None, None, key.step))
    start, stop = (None if end is None else steady(b, whole(b, end)) for end in (key.start, key.stop))

    def tail(index: Scalar) -> Scalar:
        """How many elements lie from a position that counts from the start."""
        return total(full_length(b, series), minus=index)

    def begun(kept: Scalar | None, skipped: Scalar) -> Value:
        if stop is None:
            return _cut(b, series, kept, skipped, s.ZERO)
        end = stop
        return by_sign(
            b,
            end,
            lambda: _cut(b, series, kept, skipped, total(minus=end)),
            lambda: _cut(b, series, kept or tail(skipped), s.ZERO, _not_negative(b, tail(end))),
        )

    if start is None:
        return begun(None, s.ZERO)
    first = start
    return by_sign(
        b,
        first,
        lambda: begun(total(minus=first), s.ZERO),
        lambda: begun(None, first) if first.stage == CONSTANT else begun(tail(first), s.ZERO),
    )


def _not_negative(b: Builder, count: Scalar) -> Scalar:
    if s.is_const(count) or (count.stage == CONSTANT and b.bounds(count)[0] < 0):
        return most(count, s.ZERO)
    b.assume(s.apply("ge", count, s.ZERO, kinds=s.BOOL), "this slice to lie within the array")
    return count


def _cut(b: Builder, series: Series, kept: Scalar | None, skipped: Scalar, trimmed: Scalar) -> Series:
    """Skip some of the first elements or keep some of the last, then trim the end."""
    limit = series.limit and total(series.limit, minus=skipped)
    if kept is not None:
        if limit is not None and kept.stage > CONSTANT:
            b.assume(s.apply("le", kept, limit, kinds=s.BOOL), "this slice to lie within the array")
        limit = kept if limit is None or kept.stage > CONSTANT else least(limit, kept)
    if limit is not None:
        limit = total(limit, minus=trimmed)
        if limit.stage > CONSTANT:
            raise Blocked("The length of this slice changes from bar to bar.", RECENT)
        limit = _not_negative(b, limit)
    return replace(
        series, back=total(series.back, trimmed), dropped=total(series.dropped, skipped, trimmed), limit=limit
    )


def column(b: Builder, series: Series, key: Value) -> Value:
    def of(place: Any) -> Value:
        if not (isinstance(place, int) and -6 <= place < 6):
            b.throw(IndexError, "a candle has six columns")
        field = FIELDS[place]
        return replace(
            series, element=lambda back: s.market(Candle(field, series.timeframe, back.expr)), is_candles=False
        )

    return b.cases(b.scalar(key, "A column of the candles"), of, "A column of the candles")


def masked(b: Builder, series: Series, mask: Series) -> Value:
    """``series[mask]``, as a list of the elements that pass."""
    if (
        series.limit is None
        and mask.limit is None
        and _keeps_the_oldest(*(b.scalar(at(b, mask, back)).expr for back in (s.ZERO, s.ONE)))
    ):
        newest, older = (s.truth(b.scalar(at(b, mask, back))) for back in (s.ZERO, s.ONE))
        b.assume(s.some(older, s.apply("le", length(series), s.ONE)), "this mask to drop no more than the newest bar")
        return b.branch(newest, lambda: series, lambda: _cut(b, series, None, s.ZERO, s.ONE))
    if series.limit is None:
        rewrite = "Drop a forming bar with candles[:-1]. Otherwise take a recent slice, such as values[-50:], first."
        raise Blocked("A mask over the whole history is not translated.", rewrite)
    return containers.masked(b, unrolled(b, series), unrolled(b, mask))


def _keeps_the_oldest(test: Expr, previous: Expr) -> bool:
    """Say whether a mask is like ``candles[:, 0] + duration <= now``, which drops a bar that is still forming."""
    if not (isinstance(test, Apply) and test.operator in ("lt", "le")):
        return False
    stamp, limit = test.operands
    if isinstance(stamp, Apply) and stamp.operator == "add" and stage(stamp.operands[1]) == "constant":
        stamp = stamp.operands[0]
    return isinstance(stamp, Candle) and stamp.field == "time" and limit in children(previous)


def counted(b: Builder, count: Scalar, value: Callable[[Scalar], Value], kind: Any = "array") -> Items:
    """The first ``count`` values, written out as far as the parameters' ranges allow it to go."""
    count = total(steady(b, count))
    highest = b.bounds(count)[1]
    if highest > MAX_UNROLLED:
        raise Blocked(f"This needs its elements written out, and there may be more than {MAX_UNROLLED}.", RECENT)
    b.assume(s.apply("le", count, s.const(int(highest)), kinds=s.BOOL), "hyperparameters within their declared ranges")
    b.spend(max(int(highest), 0))
    tests = containers.below(b, count, int(highest))
    return Items(kind, tuple((there, value(s.const(place))) for place, there in enumerate(tests)))


def unrolled(b: Builder, series: Series) -> Items:
    if series.limit is None:
        raise Blocked("This works through the whole history on every bar.", RECENT)
    size = full_length(b, series)
    return counted(b, size, lambda place: at(b, series, total(size, s.const(-1), minus=place)))


def elementwise(b: Builder, function: Callable[..., Scalar], *operands: Value) -> Value:
    """Broadcast a function of scalars, which must add no statements, over arrays."""
    if any(isinstance(operand, Kept) for operand in operands):
        raise containers.kept_array_refusal()
    values = [operators.real(b, one) if isinstance(one, Scalar) else one for one in operands]
    shaped = [value for value in values if not isinstance(value, Scalar)]
    series = [value for value in shaped if isinstance(value, Series)]
    if any(one.is_candles for one in series):
        raise Blocked("Arithmetic on whole candles is not translated.", "Take one column first, as in candles[:, 2].")
    if len(series) < len(shaped):
        return _over_items(b, function, values)
    first = series[0]
    for other in series[1:]:
        if other.timeframe != first.timeframe or (other.limit is None) != (first.limit is None):
            return _over_items(b, function, values)
        gap = total(first.limit or first.dropped, minus=other.limit or other.dropped)
        b.assume(s.equal(gap, s.ZERO), "these arrays to be equally long")
    shared = first.back if all(one.back.expr is first.back.expr for one in series) else s.ZERO
    known: dict[Any, Scalar] = {}

    def one_element(back: Scalar) -> Value:
        if back.expr not in known:
            offset = total(back, minus=shared)
            parts = [at(b, value, offset) if isinstance(value, Series) else value for value in values]
            known[back.expr] = _as_element(function(*parts))
        return known[back.expr]

    if b.scalar(one_element(shared if shared.stage == CONSTANT else s.ZERO)).depth > 80:
        raise Blocked("This array is built in too many steps.", "Use a ta.* indicator, or work on its last elements.")
    dropped = first.dropped
    for other in series[1:]:
        dropped = most(dropped, other.dropped)
    rolling = all(value.rolling if isinstance(value, Series) else _fixed(value) for value in values)
    rolling = rolling and (shared is not s.ZERO or all(one.back.stage == CONSTANT for one in series))
    return Series(one_element, first.timeframe, shared, dropped, first.limit, rolling)


def _fixed(value: Value) -> bool:
    return isinstance(value, Scalar) and value.stage == CONSTANT


def numpy_kinds(kinds: frozenset[type]) -> frozenset[type]:
    return s.NP_BOOL if kinds <= s.BOOLS else s.NP_INT if kinds <= s.WHOLE else s.NP_FLOAT


def _as_element(scalar: Scalar) -> Scalar:
    return s.typed(scalar, numpy_kinds(scalar.kinds))


def as_array(b: Builder, value: Value) -> Value:
    if isinstance(value, Series):
        return replace(value, is_list=False)
    if isinstance(value, Kept) and is_array(value):
        return value
    if isinstance(value, Scalar):
        return _as_element(operators.real(b, value))
    items = containers.items_of(b, value)
    elements = [b.content(one) for one in items.values]
    if all(isinstance(one, Items) for one in elements):
        return Items("array", tuple((there, as_array(b, b.content(one))) for there, one in items.entries))
    numbers = [b.scalar(one, "An element of an array") for one in elements]
    kinds = frozenset[type]().union(*(one.kinds for one in numbers))
    if not kinds <= s.NUMBERS:
        raise Blocked("An array may hold only numbers.", "Use float('nan') in place of None, and a list for text.")
    kinds = numpy_kinds(kinds)
    return Items(
        "array", tuple((there, s.typed(one, kinds)) for (there, _), one in zip(items.entries, numbers, strict=True))
    )


def _over_items(b: Builder, function: Callable[..., Scalar], values: list[Value]) -> Items:
    operands = [one if isinstance(one, Scalar) else as_array(b, containers.items_of(b, one)) for one in values]
    shaped = containers.aligned(b, [one for one in operands if isinstance(one, Items)], strict=True)
    entries = []
    for place, (there, _) in enumerate(shaped[0].entries):
        rows = iter(shaped)
        parts = [one if isinstance(one, Scalar) else next(rows).entries[place][1] for one in operands]
        b.spend()
        entries.append((there, _as_element(function(*(b.scalar(part, "An element") for part in parts)))))
    return Items("array", tuple(entries))
