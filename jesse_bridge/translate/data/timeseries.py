"""Arrays with an element for each bar. They are never built: each is a rule for its k-th element from the end."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fastcore.tree import Apply, Candle, Expr, Lag, children, stage
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import least, most, total, with_long_history
from jesse_bridge.translate.abstract.scalars import ONE, ZERO, const
from jesse_bridge.translate.abstract.values import CONSTANT, MARKET, Chart, Items, Kept, Scalar, Series, Slice, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import numeric, sequences
from jesse_bridge.translate.lower.trace import Trace

FIELDS: tuple[Any, ...] = ("time", "open", "close", "high", "low", "volume")
_IN_RANGE = "this index or length to keep its sign: keep hyperparameters within their declared ranges"


def price(chart: Chart, field: Any, back: Scalar = ZERO) -> Scalar:
    """One field of the candle that lies a constant number of bars before the newest."""
    return scalars.market(chart.showing(Candle(field, chart.timeframe, back.expr)))


def bar_count(chart: Chart) -> Scalar:
    count = scalars.typed(price(chart, "count"), scalars.INT)
    return scalars.apply("max", ZERO, count) if chart.symbol else count  # which is NaN before that symbol's first bar


def candles(chart: Chart) -> Series:
    def row(back: Scalar) -> Value:
        return sequences.sequence("array", [price(chart, name, back) for name in FIELDS])

    return Series(row, chart, ZERO, ZERO, is_candles=True)


def is_array(value: Value) -> bool:
    if isinstance(value, Series):
        return not value.is_list
    return isinstance(value, Items | Kept) and value.kind == "array"


def length(series: Series) -> Scalar:
    count = bar_count(series.chart)
    available = count if series.dropped.equals(0) else most(total(count, minus=series.dropped), ZERO)
    return available if series.limit is None else scalars.apply("min", series.limit, available)


def full_length(trace: Trace, series: Series) -> Scalar:
    """The length of a series, where a slice is required to have all the bars that it asks for."""
    if series.limit is None:
        return sequences.steady(trace, length(series))
    trace.assume(scalars.same(length(series), series.limit), sequences.MORE_HISTORY)
    return series.limit


def lagged(value: Value, back: Scalar, chart: Chart) -> Value:
    if isinstance(value, Items):
        return replace(value, entries=tuple((there, lagged(one, back, chart)) for there, one in value.entries))
    assert isinstance(value, Scalar)
    if back.equals(0):
        return value
    if chart.symbol and back.stage == MARKET:  # it would be worked out on that symbol's bars
        raise Blocked("The end of this slice of another market moves with this one.", "Index it from its own end.")
    return scalars.market(chart.showing(Lag(value.expr, back.expr, chart.timeframe)), value.kinds, value, back)


def at(trace: Trace, series: Series, back: Scalar) -> Value:
    """The element that is ``back`` before the series' last."""
    trace.spend()
    back = total(series.back, back)
    if back.stage == CONSTANT:
        # A branch that is never taken may name a bar in the future, and its column is still worked out.
        return series.element(back if trace.bounds(back)[0] >= 0 else most(back, ZERO))
    if not series.rolling:
        raise Blocked("This array can be indexed only by constants.", "Index the candles or the indicator itself.")
    back = trace.variable(back) if series.chart.symbol and back.stage == MARKET else back
    return lagged(series.element(ZERO), back, series.chart)


def by_sign(trace: Trace, index: Scalar, negative: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    is_negative = scalars.compare("lt", index, ZERO)
    low, high = trace.bounds(with_long_history(index))
    if high < 0:
        trace.assume(is_negative, _IN_RANGE)
        return negative()
    if low >= 0 or (high == float("inf") and low > -high and index.stage > CONSTANT):
        trace.assume(scalars.negate(is_negative), _IN_RANGE if low >= 0 else sequences.MORE_HISTORY)
        return otherwise()
    return trace.branch(is_negative, negative, otherwise)


def _require_bars(trace: Trace, chart: Chart, needed: Scalar) -> None:
    count = bar_count(chart)

    def too_few(bars: Scalar) -> Scalar:
        return scalars.compare("lt", count, bars)

    if needed.is_const:
        tested = (const(needed.const + more) for more in range(8))
        if needed.const <= (not chart.symbol) or any(trace.decided(too_few(bars)) is False for bars in tested):
            return
    trace.guard(too_few(needed), IndexError, "the index is before the first bar")


def element(trace: Trace, series: Series, key: Value) -> Value:
    index = numeric.whole(trace, key)

    def from_end() -> Value:
        count = total(minus=index)
        if series.limit:
            trace.guard(scalars.compare("gt", count, series.limit), IndexError, "the index is out of range")
        _require_bars(trace, series.chart, total(count, series.dropped))
        return at(trace, series, total(count, minus=ONE))

    def from_start() -> Value:
        size = length(series)
        back = total(size, const(-1), minus=index)
        trace.guard(scalars.compare("lt", back, ZERO), IndexError, "the index is past the last bar")
        if back.stage > CONSTANT and (settled := total(with_long_history(back))).stage == CONSTANT:
            sequences.steady(trace, size)
            sequences.steady(trace, index)
            back = settled
        return at(trace, series, back)

    return by_sign(trace, index, from_end, from_start)


def sliced(trace: Trace, series: Series, key: Slice) -> Value:
    if key.step is not None and not key.step.equals(1):
        if not key.step.is_const:
            return sequences.sliced(trace, unrolled(trace, series), key)
        forward = Slice(key.start, key.stop)
        if key.step.const < 0:
            ends = [end and total(numeric.whole(trace, end), ONE) for end in (key.stop, key.start)]
            if not all(end is None or end.is_const or trace.bounds(end)[1] < 0 for end in ends) or (
                key.stop is not None and trace.bounds(key.stop)[1] == -1
            ):
                return sequences.sliced(trace, unrolled(trace, series), key)
            forward = Slice(ends[0], None if ends[1] and ends[1].equals(0) else ends[1])
        stride = Slice(None, None, key.step)
        return trace.split(
            sliced(trace, series, forward), lambda part: sequences.sliced(trace, unrolled(trace, part), stride)
        )
    start, stop = (
        None if end is None else sequences.steady(trace, numeric.whole(trace, end)) for end in (key.start, key.stop)
    )

    def tail(index: Scalar) -> Scalar:
        """How many elements lie from a position that counts from the start."""
        return total(full_length(trace, series), minus=index)

    def begun(kept: Scalar | None, skipped: Scalar) -> Value:
        if stop is None:
            return _cut(trace, series, kept, skipped, ZERO)
        end = stop
        return by_sign(
            trace,
            end,
            lambda: _cut(trace, series, kept, skipped, total(minus=end)),
            lambda: _cut(trace, series, kept or tail(skipped), ZERO, _not_negative(trace, tail(end))),
        )

    if start is None:
        return begun(None, ZERO)
    first = start
    return by_sign(
        trace,
        first,
        lambda: begun(total(minus=first), ZERO),
        lambda: begun(None, first) if first.stage == CONSTANT else begun(tail(first), ZERO),
    )


def _not_negative(trace: Trace, count: Scalar) -> Scalar:
    if count.is_const or (count.stage == CONSTANT and trace.bounds(count)[0] < 0):
        return most(count, ZERO)
    trace.assume(scalars.compare("ge", count, ZERO), "this slice to lie within the array")
    return count


def _cut(trace: Trace, series: Series, kept: Scalar | None, skipped: Scalar, trimmed: Scalar) -> Series:
    """Skip some of the first elements or keep some of the last, then trim the end."""
    limit = series.limit and total(series.limit, minus=skipped)
    if kept is not None:
        if limit is not None and kept.stage > CONSTANT:
            trace.assume(scalars.compare("le", kept, limit), "this slice to lie within the array")
        limit = kept if limit is None or kept.stage > CONSTANT else least(limit, kept)
    if limit is not None:
        limit = total(limit, minus=trimmed)
        if limit.stage > CONSTANT:
            raise Blocked("The length of this slice changes from bar to bar.", sequences.RECENT)
        limit = _not_negative(trace, limit)
    return replace(
        series, back=total(series.back, trimmed), dropped=total(series.dropped, skipped, trimmed), limit=limit
    )


def column(trace: Trace, series: Series, key: Value) -> Value:
    def of(place: Any) -> Value:
        if not (isinstance(place, int) and -6 <= place < 6):
            trace.throw(IndexError, "a candle has six columns")
        field = FIELDS[place]
        return replace(series, element=lambda back: price(series.chart, field, back), is_candles=False)

    return trace.cases(trace.scalar(key, "A column of the candles"), of, "A column of the candles")


def masked(trace: Trace, series: Series, mask: Series) -> Value:
    """``series[mask]``, as a list of the elements that pass."""
    if (
        series.limit is None
        and mask.limit is None
        and _keeps_the_oldest(*(trace.scalar(at(trace, mask, back)).expr for back in (ZERO, ONE)))
    ):
        newest, older = (scalars.truth(trace.scalar(at(trace, mask, back))) for back in (ZERO, ONE))
        trace.assume(
            scalars.some(older, scalars.apply("le", length(series), ONE)),
            "this mask to drop no more than the newest bar",
        )
        return trace.branch(newest, lambda: series, lambda: _cut(trace, series, None, ZERO, ONE))
    if series.limit is None:
        rewrite = "Drop a forming bar with candles[:-1]. Otherwise take a recent slice, such as values[-50:], first."
        raise Blocked("A mask over the whole history is not translated.", rewrite)
    return sequences.masked(trace, unrolled(trace, series), unrolled(trace, mask))


def _keeps_the_oldest(test: Expr, previous: Expr) -> bool:
    """Say whether a mask is like ``candles[:, 0] + duration <= now``, which drops a bar that is still forming."""
    if not (isinstance(test, Apply) and test.operator in ("lt", "le")):
        return False
    stamp, limit = test.operands
    if isinstance(stamp, Apply) and stamp.operator == "add" and stage(stamp.operands[1]) == "constant":
        stamp = stamp.operands[0]
    return isinstance(stamp, Candle) and stamp.field == "time" and limit in children(previous)


def unrolled(trace: Trace, series: Series) -> Items:
    if series.limit is None:
        raise Blocked("This works through the whole history on every bar.", sequences.RECENT)
    size = full_length(trace, series)
    return sequences.counted(trace, size, lambda place: at(trace, series, total(size, const(-1), minus=place)))
