"""Arrays with an element for each bar. They are never built: each is a rule for its k-th element from the end."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fastcore.tree import Apply, Candle, Choose, Expr, Indicator, Lag, OnSymbol, children, stage, walk
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import is_bar_count, least, most, total, with_long_history
from jesse_bridge.translate.abstract.scalars import ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MARKET,
    MISSING,
    RUN,
    Chart,
    Indexed,
    Items,
    Kept,
    Scalar,
    Series,
    Slice,
    Value,
)
from jesse_bridge.translate.blockers import Blocked, Replan
from jesse_bridge.translate.data import indexed, numeric, sequences
from jesse_bridge.translate.lower.trace import SHORT, Trace

FIELDS: tuple[Any, ...] = ("time", "open", "close", "high", "low", "volume")
GONE_THROUGH = "gone through"  # marks an indicator of a slice of which every element is read
_WARM_UP = 240  # a longer slice often lacks some of its bars, so nothing may count on them


def price(chart: Chart, field: Any, back: Scalar = ZERO) -> Scalar:
    """One field of the candle that lies a constant number of bars before the newest."""
    return scalars.market(chart.showing(Candle(field, chart.timeframe, back.expr)))


def bar_count(chart: Chart) -> Scalar:
    count = scalars.typed(price(chart, "count"), scalars.INT)
    return scalars.apply("max", ZERO, count) if chart.symbol else count  # which is NaN before that symbol's first bar


def candles(chart: Chart) -> Series:
    def row(back: Scalar) -> Value:
        return Items("array", tuple((TRUE, price(chart, name, back)) for name in FIELDS), base=MISSING)

    return Series(row, chart, ZERO, ZERO, is_candles=True, base=MISSING)  # a view, of what is Jesse's


def is_array(value: Value) -> bool:
    if isinstance(value, Series):
        return not value.is_list
    return isinstance(value, Items | Indexed | Kept) and value.kind == "array"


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
    if series.by_constants:
        if series.limit is None:
            raise Blocked("This array can be indexed only by constants.", "Give the indicator a slice of the candles.")
        return sequences.element_at(trace, unrolled(trace, series), total(series.back, const(-1), minus=back))
    if not series.rolling:
        return series.element(back)
    back = trace.variable(back) if series.chart.symbol and back.stage == MARKET else back
    return lagged(series.element(ZERO), back, series.chart)


def _require_bars(trace: Trace, chart: Chart, needed: Scalar) -> None:
    count = bar_count(chart)

    def too_few(bars: Scalar) -> Scalar:
        return scalars.compare("lt", count, bars)

    if needed.is_const:
        tested = (const(needed.const + more) for more in range(8))
        if needed.const <= (not chart.symbol) or any(trace.decided(too_few(bars)) is False for bars in tested):
            return
    trace.guard(too_few(needed), IndexError, "the index is before the first bar")


def _is_lengthy(trace: Trace, series: Series) -> bool:
    return series.limit is not None and not series.by_constants and trace.bounds(series.limit)[1] > _WARM_UP


def rolling(newest: Scalar, chart: Chart, dropped: Scalar = ZERO, limit: Scalar | None = None) -> Series:
    """The values that a market expression has had on each bar."""
    return Series(lambda back: lagged(newest, back, chart), chart, ZERO, dropped, limit)


def is_whole(series: Series) -> bool:
    """Say whether a series runs from a fixed bar to one that is a fixed way back, and only ever gains elements."""
    return series.rolling and series.limit is None and series.back.stage == series.dropped.stage == CONSTANT


def is_settled(trace: Trace, value: Scalar, chart: Chart, bar: Scalar) -> bool:
    """Say whether a value stays the same from some bar on, counted from the first, as ``closes[0]`` does."""
    waiting, seen = [value.expr], set[Any]()
    while waiting:
        expr = waiting.pop()
        if isinstance(expr, Lag) and Chart(expr.timeframe) == chart and stage(expr) == "market":
            read = total(bar_count(chart), const(-1), minus=with_long_history(scalars.rebuilt(expr.bars, scalars.INT)))
            if read.stage > CONSTANT or trace.bounds(total(bar, minus=read))[0] < 0:
                return False
        elif isinstance(expr, Apply | Choose):
            waiting += set(children(expr)) - seen  # type: ignore[arg-type]
            seen |= set(children(expr))
        elif stage(expr) != "constant":
            return False
    return True


def of_length(size: Scalar, element: Scalar) -> Series | None:
    """A series of one value, if ``size`` is the length of one."""
    expr, limit = size.expr, None
    if isinstance(expr, Apply) and expr.operator == "min" and stage(expr.operands[0]) == "constant":
        limit, expr = scalars.rebuilt(expr.operands[0], scalars.INT), expr.operands[1]
    count = next((part for part in walk(expr) if is_bar_count(part)), None)  # type: ignore[arg-type]
    if count is None or size.stage != MARKET:
        return None
    names = {type(part): part for part in walk(count)}
    chart = Chart(getattr(names[Candle], "timeframe", None), getattr(names.get(OnSymbol), "symbol", None))
    dropped = total(bar_count(chart), minus=with_long_history(scalars.rebuilt(expr, scalars.INT)))
    series = Series(lambda _: element, chart, ZERO, dropped, limit, rolling=element.stage == CONSTANT)
    is_same = length(series).expr is size.expr or (limit is None and with_long_history(size) is size)
    return series if dropped.stage == CONSTANT and is_same else None


def as_indexed(trace: Trace, series: Series) -> Indexed:
    if series.by_constants:
        return indexed.of_items(trace, unrolled(trace, series))
    size = length(series)

    def nth(trace: Trace, place: Scalar) -> Value:
        return at(trace, series, total(size, const(-1), minus=place))

    return Indexed("list" if series.is_list else "array", size, nth, base=series.base)


def element(trace: Trace, series: Series, key: Value) -> Value:
    index = total(numeric.whole(trace, key))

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
        settled = total(with_long_history(back))
        if back.stage > CONSTANT and settled.stage == CONSTANT and not _is_lengthy(trace, series):
            sequences.steady(trace, size)
            sequences.steady(trace, index)
            back = settled
        return at(trace, series, back)

    return sequences.by_sign(trace, index, from_end, from_start)


def sliced(trace: Trace, series: Series, key: Slice) -> Value:
    """A series if the slice's length is the same on every bar."""

    def or_indexed(work: Callable[[], Value]) -> Value:
        try:
            return trace.attempt(work)
        except Blocked:
            part = indexed.sliced(trace, as_indexed(trace, series), key)
            return replace(part, base=None if series.is_list else series.base or series)

    def position(end: Scalar) -> Scalar:
        index = total(numeric.whole(trace, end))
        return index if _is_lengthy(trace, series) else sequences.steady(trace, index)

    def tail(index: Scalar) -> Scalar:
        """How many elements lie from a position that counts from the start."""
        return total(length(series) if _is_lengthy(trace, series) else full_length(trace, series), minus=index)

    def begun(kept: Scalar | None, skipped: Scalar) -> Value:
        if stop is None:
            return or_indexed(lambda: _cut(trace, series, kept, skipped, ZERO))
        end = stop
        return sequences.by_sign(
            trace,
            end,
            lambda: or_indexed(lambda: _cut(trace, series, kept, skipped, total(minus=end))),
            lambda: or_indexed(
                lambda: _cut(trace, series, kept or tail(skipped), ZERO, _not_negative(trace, tail(end)))
            ),
        )

    if key.step is not None and not key.step.equals(1):
        return or_indexed(lambda: _strided(trace, series, key))
    start, stop = (end and position(end) for end in (key.start, key.stop))
    if start is None:
        return begun(None, ZERO)
    first = start
    match first.expr:
        case Apply("max", (ZERO.expr, early) | (early, ZERO.expr)) if series.limit is None and first.stage > CONSTANT:
            return begun(tail(scalars.rebuilt(early, scalars.INT)), ZERO)  # a series is shorter where bars are lacking
    return sequences.by_sign(
        trace,
        first,
        lambda: begun(total(minus=first), ZERO),
        lambda: begun(None, first) if first.stage == CONSTANT else begun(tail(first), ZERO),
    )


def _strided(trace: Trace, series: Series, key: Slice) -> Value:
    assert key.step
    forward = Slice(key.start, key.stop)
    if key.step.is_const and key.step.const < 0:
        ends = [end and total(numeric.whole(trace, end), ONE) for end in (key.stop, key.start)]
        if not all(end is None or end.is_const or trace.bounds(end)[1] < 0 for end in ends) or (
            key.stop is not None and trace.bounds(key.stop)[1] == -1
        ):
            raise Blocked()
        forward = Slice(ends[0], None if ends[1] and ends[1].equals(0) else ends[1])

    def strided(part: Value) -> Value:
        if not isinstance(part, Series) or trace.bounds(length(part))[1] > trace.unroll:
            raise Blocked()
        return sequences.sliced(trace, unrolled(trace, part), Slice(None, None, key.step))

    return trace.split(sliced(trace, series, forward), strided)


def _not_negative(trace: Trace, count: Scalar) -> Scalar:
    if count.is_const or (count.stage == CONSTANT and trace.bounds(count)[0] < 0):
        return most(count, ZERO)
    inside = scalars.compare("ge", count, ZERO)
    if count.stage == RUN and trace.decided(inside) is None and trace.bounds(count)[0] < 0:
        raise Blocked("This slice may reach past the array's end.")
    trace.assume(inside, "this slice to lie within the array")
    return count


def _cut(trace: Trace, series: Series, kept: Scalar | None, skipped: Scalar, trimmed: Scalar) -> Series:
    """Skip some of the first elements or keep some of the last, then trim the end."""
    limit = series.limit and total(series.limit, minus=skipped)
    if kept is not None:
        if limit is not None and kept.stage > CONSTANT:
            _not_negative(trace, total(limit, minus=kept))
        limit = kept if limit is None or kept.stage > CONSTANT else least(limit, kept)
    if limit is not None:
        limit = total(limit, minus=trimmed)
        if limit.stage > CONSTANT:
            raise Blocked("The length of this slice changes from bar to bar.", sequences.RECENT)
        limit = _not_negative(trace, limit)
    back, dropped = total(series.back, trimmed), total(series.dropped, skipped, trimmed)
    return replace(
        series, back=back, dropped=dropped, limit=limit, base=None if series.is_list else series.base or series
    )


def column(trace: Trace, series: Series, key: Value) -> Value:
    def of(place: Any) -> Value:
        if not (isinstance(place, int) and -6 <= place < 6):
            trace.throw(IndexError, "a candle has six columns")
        field = FIELDS[place]
        return replace(
            series, element=lambda back: price(series.chart, field, back), is_candles=False, base=series.base or series
        )

    return trace.cases(trace.scalar(key, "A column of the candles"), of, "A column of the candles")


def without_forming_bar(trace: Trace, series: Value, mask: Value) -> Value | None:
    """``series[mask]``, if the mask is one that can drop only the newest bar."""
    if not (isinstance(series, Series) and isinstance(mask, Series)) or series.limit or mask.limit or mask.is_candles:
        return None
    newest, older = (scalars.truth(trace.scalar(at(trace, mask, back))) for back in (ZERO, ONE))
    if not _keeps_the_oldest(newest.expr, older.expr):
        return None
    trace.assume(scalars.some(older, scalars.apply("le", length(series), ONE)), "this mask to drop only the newest bar")
    return trace.branch(newest, lambda: series, lambda: _cut(trace, series, None, ZERO, ONE))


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
    if series.by_constants:
        _prefer_loops(trace, series, trace.bounds(series.limit)[1])
    size = full_length(trace, series)
    return sequences.counted(trace, size, lambda place: at(trace, series, total(size, const(-1), minus=place)))


def _prefer_loops(trace: Trace, series: Series, size: float) -> None:
    """Start again with loops for the indicators in a long slice, each of whose elements would be a column."""
    for node in walk(trace.scalar(series.element(ZERO)).expr):
        if isinstance(node, Indicator) and node.last and f"loops.{node.name}" in trace.prelude:
            longest = SHORT if node.name.startswith("talib.") else trace.unroll  # TA-Lib is called for each bar
            if size > longest and node.sequential and (GONE_THROUGH, node.name) not in trace.layout.marks:
                trace.layout.mark((GONE_THROUGH, node.name))
                raise Replan
