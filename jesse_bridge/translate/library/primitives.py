"""The steps that the prelude cannot write in Python. It calls them without the trace."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fastcore.tree import Apply, Local
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total, with_long_history
from jesse_bridge.translate.abstract.scalars import FALSE, NAN, NONE, ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MARKET,
    Indexed,
    Items,
    Kept,
    Native,
    Scalar,
    Series,
    Span,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import (
    arrays,
    changes,
    containers,
    elementwise,
    forms,
    indexed,
    numeric,
    operators,
    sequences,
    storing,
    timeseries,
)
from jesse_bridge.translate.library import indicators, reductions
from jesse_bridge.translate.library.table import primitive, translates
from jesse_bridge.translate.lower.trace import SHORT, Trace

_MAX_SORTED = 128


def _sizes(trace: Trace, shape: Value) -> list[Scalar]:
    given = containers.fixed_values(trace, shape) if isinstance(trace.content(shape), Items) else [shape]
    sizes = [numeric.whole(trace, one) for one in given]
    if not (len(sizes) == 1 or (len(sizes) == 2 and sizes[1].is_const and 0 < sizes[1].const <= SHORT)):
        raise Blocked(f"An array may have rows of up to {SHORT} numbers, a constant.", arrays.BY_COLUMN)
    return sizes


def _new_series(trace: Trace, size: Scalar, element: Scalar) -> Series | None:
    series = timeseries.of_length(size, element)
    return series if series and containers.is_long(trace, series, SHORT) else None


@primitive
def filled(trace: Trace, shape: Value, value: Value) -> Value:
    element, (size, *width) = trace.scalar(elementwise.as_array(trace, value)), _sizes(trace, shape)
    if not width and (series := _new_series(trace, size, element)):
        return series
    trace.guard(scalars.compare("lt", size, ZERO), ValueError, "an array's length is negative")
    if width:
        return indexed.owning_rows(Indexed("array", size, lambda *_: indexed.row([element] * width[0].const)))
    rule = Indexed("array", size, lambda *_: element)
    return rule if containers.is_long(trace, rule, SHORT) else trace.allocate(containers.items_of(trace, rule))


@translates("numpy.column_stack")
def _side_by_side(trace: Trace, tup: Value) -> Value:
    parts = (elementwise.as_array(trace, trace.content(one)) for one in containers.fixed_values(trace, tup))
    columns = [indexed.frozen(trace, containers.as_indexed(trace, one)) for one in parts]
    kinds = numeric.numpy_kinds(frozenset[type]().union(*(containers.element_kinds(trace, one) for one in columns)))
    if not (columns and kinds):
        raise Blocked("np.column_stack() is given nothing to stack.")
    size = columns[0].size
    trace.assume(scalars.every(*(scalars.same(one.size, size) for one in columns)), "these arrays to be equally long")

    def element(trace: Trace, place: Scalar) -> Value:
        return indexed.row(numeric.cast(trace, one.element(trace, place), kinds) for one in columns)

    return indexed.owning_rows(Indexed("array", size, element))


@primitive
def counting(trace: Trace, start: Value, stop: Value, step: Value) -> Value:
    """``np.arange`` of whole numbers."""
    span = trace.call("builtins.range", start, stop, step)
    if isinstance(span, Span) and span.step == 1 and (like := _new_series(trace, sequences.span_length(span), ZERO)):
        return forms.ramp(trace, span.start, like)
    return trace.call("numpy.array", span)


@primitive
def alongside(trace: Trace, values: Value, other: Value) -> Value:
    return elementwise.alongside(trace, values, other)


@primitive
def kind(trace: Trace, values: Value) -> Value:
    """The type that holds an array's elements, or a number."""
    content = trace.content(values)
    kinds = content.kinds if isinstance(content, Scalar) else containers.cell_kinds(trace, content)
    names = {scalars.NP_BOOL: "bool", scalars.NP_INT: "int"}
    return Native(f"builtins.{names.get(numeric.numpy_kinds(kinds), 'float') if kinds else 'float'}")


@primitive
def is_long(trace: Trace, values: Value) -> Value:
    return const(containers.is_long(trace, values))


@primitive
def is_number(trace: Trace, value: Value) -> Value:
    return const(isinstance(value, Scalar))


@primitive
def as_python(trace: Trace, values: Value) -> Value:
    """A long series as a list of Python's own numbers, or else None."""
    if not (isinstance(values, Series) and containers.is_long(trace, values)) or values.is_candles:
        return NONE
    element = values.element
    return replace(
        values,
        element=lambda back: numeric.as_python(trace.scalar(element(back))),
        is_list=True,
        base=None,
        kept_at=None,
    )


@primitive
def preceded(trace: Trace, values: Value, first: Value) -> Value:
    """``np.concatenate((first, values))`` as a rolling series, or None."""
    head = trace.content(first)
    if not (isinstance(values, Series) and timeseries.is_whole(values) and not values.is_candles):
        return NONE
    size = total(with_long_history(containers.length(trace, head)))
    dropped = total(values.dropped, minus=size)
    if size.stage > CONSTANT or trace.bounds(dropped)[0] < 0:
        return NONE
    trace.assume(scalars.compare("ge", timeseries.bar_count(values.chart), values.dropped), sequences.MORE_HISTORY)
    newest, place = (
        trace.scalar(timeseries.at(trace, values, ZERO)),
        total(timeseries.bar_count(values.chart), const(-1), minus=dropped),
    )
    with trace.using(block=[]):
        firsts = (
            head.values
            if isinstance(head, Items)
            else [containers.as_indexed(trace, head).element(trace, trace.counter(ZERO))]
        )
    if len({trace.scalar(one).expr for one in firsts}) == 1:
        tests = [scalars.compare("lt", place, size)]
    else:
        tests = [scalars.same(place, const(at)) for at in range(len(firsts))]
    for at, (test, early) in enumerate(zip(tests, map(trace.scalar, firsts), strict=False)):
        if not timeseries.is_settled(trace, early, values.chart, total(dropped, const(at))):
            return NONE
        newest = scalars.choose(test, early, newest)
    return timeseries.rolling(numeric.as_element(newest), values.chart, dropped)


@primitive
def over_windows(trace: Trace, values: Value, length: Value, function: Value, padded: Value = FALSE) -> Value:
    """A function of each element and those just before it, as columns, or else None.

    Where fewer than ``length`` are there, the answer is NaN, or with ``padded`` the function is given NaN for the rest.
    """
    size = numeric.whole(trace, length)
    if not (
        isinstance(values, Series)
        and values.rolling
        and values.back.stage == values.dropped.stage == size.stage == CONSTANT
    ):
        return NONE
    if padded.const and values.limit:
        return NONE
    chart, newest = values.chart, trace.scalar(timeseries.at(trace, values, ZERO))
    place = total(timeseries.bar_count(chart), const(-1), minus=values.dropped)
    if padded.const and not values.dropped.equals(0):
        newest = scalars.choose(scalars.compare("ge", place, ZERO), newest, scalars.typed(NAN, scalars.NP_FLOAT))
    trace.assume(scalars.compare("gt", size, ZERO), "a window of at least one element")
    with trace.using(block=[], env=dict(trace.env)):  # what it checks is that the window is full
        answer = trace.call(function, timeseries.rolling(newest, chart, limit=size))
    if not (isinstance(answer, Scalar) and answer.stage <= MARKET):
        return NONE

    def whole_only(place: Scalar, value: Value) -> Scalar:
        is_full = TRUE if padded.const else scalars.compare("ge", place, total(size, minus=ONE))
        return scalars.typed(scalars.choose(is_full, trace.scalar(value), NAN), scalars.NP_FLOAT)

    if values.limit is None:
        return timeseries.rolling(whole_only(place, answer), chart, values.dropped)
    last = total(timeseries.length(values), minus=ONE)

    def element(back: Scalar) -> Value:
        return whole_only(total(last, minus=back), timeseries.lagged(answer, back, chart))

    return Series(element, chart, ZERO, values.dropped, values.limit, rolling=False)


@primitive
def shorten(trace: Trace, values: Value, oldest: Value, newest: Value) -> Value:
    """Drop elements from either end of a list that is in memory."""
    kept = trace.content(values)
    assert isinstance(kept, Kept)
    return changes.drop(trace, kept, numeric.whole(trace, oldest), numeric.whole(trace, newest))


@primitive
def maxlen(trace: Trace, values: Value) -> Value:
    limit = getattr(trace.content(values), "maxlen", None)
    return scalars.rebuilt(limit, scalars.INT) if limit else NONE


@primitive
def push(trace: Trace, values: Value, value: Value) -> Value:
    """Append to a list or a set, whatever its maxlen."""
    return changes.change(trace, values, lambda _: None, lambda kept: storing.push(trace, kept, value))


@primitive
def is_series(trace: Trace, value: Value) -> Value:
    return const(isinstance(value, Series) and bool(value.rolling or value.form))


@primitive
def require(trace: Trace, test: Value, reason: Value) -> Value:
    if not operators.truth(trace, test).equals(True):
        raise Blocked(reason.const)
    return NONE


@primitive
def assume(trace: Trace, test: Value, need: Value) -> Value:
    trace.assume(operators.truth(trace, test), need.const)
    return NONE


@primitive
def note_pairing(trace: Trace, first: Value, second: Value) -> Value:
    """Note that the strategy itself compares the bars of two symbols, if it does."""
    trace.checks_pairing |= isinstance(first, Series) and isinstance(second, Series) and first.chart != second.chart
    return NONE


@primitive
def shifted(trace: Trace, values: Value, count: Value, filler: Value) -> Value:
    """Each element's predecessor by some places, with a filler for the first, as columns, or else None."""
    places, first = numeric.whole(trace, count), trace.scalar(filler)
    if not (isinstance(values, Series) and places.stage == CONSTANT and trace.bounds(places)[0] >= 0):
        return NONE
    trace.assume(scalars.compare("ge", places, ZERO), "hyperparameters within their declared ranges")
    series, chart = values, values.chart

    def element(back: Scalar) -> Value:
        earlier = total(back, places)
        is_there = scalars.compare("lt", earlier, timeseries.length(series))
        return scalars.choose(is_there, trace.scalar(timeseries.at(trace, series, earlier)), first)

    if timeseries.is_whole(series) and timeseries.is_settled(trace, first, chart, series.dropped):
        return timeseries.rolling(trace.scalar(element(ZERO)), chart, series.dropped)
    return Series(element, chart, ZERO, series.dropped, series.limit, False, by_constants=series.by_constants)


@primitive
def by_place(trace: Trace, size: Value, function: Value, values: Value, *arguments: Value) -> Value:
    """The array of ``function(values, place, *arguments)``. Only the elements that are read are worked out."""

    def fixed(value: Value) -> Value:
        content = trace.content(value)
        return indexed.frozen(trace, content) if isinstance(content, Indexed) else content

    source, *rest = map(fixed, (values, *arguments))
    return Indexed(
        "array", numeric.whole(trace, size), lambda trace, k: trace.call(function, source, k, *rest), weight=3
    )


@primitive
def constant_series(trace: Trace, size: Value, value: Value) -> Value:
    """One number for each bar, if ``size`` counts bars, or else None."""
    is_number = isinstance(value, Scalar) and value.kinds <= scalars.NUMBERS
    return (is_number and _new_series(trace, numeric.whole(trace, size), trace.scalar(value))) or NONE


@primitive
def steady(trace: Trace, count: Value) -> Value:
    return total(sequences.steady(trace, numeric.whole(trace, count)))


@primitive
def call(trace: Trace, name: Value, *arguments: Value) -> Value:
    """Call an entry of the library that the prelude cannot import."""
    return trace.call(name.const, *arguments)


@primitive
def untranslated(trace: Trace, what: Value) -> Value:
    return trace.opaque(f"{what.const} is not translated.")


@primitive
def deviation(trace: Trace, values: Value, axis: Value = NONE) -> Value:
    return reductions.reduce("std", trace, values, axis)


@primitive
def ordered(trace: Trace, values: Value, spread_nan: Value = FALSE) -> Value:
    """Sort a few numbers with Batcher's network of comparisons, or give None. One NaN makes every element NaN."""
    if isinstance(values, Series) and values.limit is None:
        raise Blocked("This sorts the whole history on every bar.", sequences.RECENT)
    if containers.is_long(trace, values, min(trace.unroll, _MAX_SORTED)):
        return NONE
    items = containers.items_of(trace, values)
    if len(items.entries) > _MAX_SORTED or not all(isinstance(one, Scalar) for one in items.values):
        return NONE
    absent = const(float("inf"))
    row = [
        trace.scalar(trace.branch(there, partial(numeric.real, trace, value), lambda: absent))
        for there, value in items.entries
    ]
    if not spread_nan.const:
        trace.assume(
            scalars.negate(scalars.some(*(scalars.apply("isnan", one) for one in row))),
            "the values that are sorted not to be NaN",
        )
    kinds = frozenset[type]().union(*(one.kinds for one in row))
    for low, high in _comparisons(len(row)):
        trace.spend()
        pair = row[low], row[high]
        row[low], row[high] = (trace.settle(scalars.apply(name, *pair, kinds=kinds)) for name in ("minimum", "maximum"))
    tests = sequences.below(trace, containers.length(trace, items), len(row))
    return trace.allocate(Items("list", tuple(zip(tests, row, strict=True))))


def _comparisons(count: int) -> Iterator[tuple[int, int]]:
    for size in (2**power for power in range(max(count - 1, 0).bit_length())):
        for gap in (size >> shift for shift in range(size.bit_length())):
            for start in range(gap % size, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * size) == (low + gap) // (2 * size):
                        yield low, low + gap


@primitive
def sized(trace: Trace, function: Value, *operands: Value) -> Value:
    """One of the tree's sizing operators."""
    name = function.const
    numbers = [numeric.real(trace, operand) for operand in operands]
    if trace.catches:
        inputs = numbers[:2] if name == "size_to_qty" else numbers[:4] if name == "risk_to_qty" else []
        risk = {
            "risk_to_size": numbers[2:3],
            "risk_to_qty": [scalars.apply("sub", *numbers[2:4])] if len(numbers) > 4 else [],
        }
        trace.guard(
            scalars.some(*(scalars.equal(one, ZERO) for one in risk.get(name, []))), ValueError, "risk cannot be zero"
        )
        trace.guard(
            scalars.some(*(scalars.apply("isnan", one) for one in inputs)), TypeError, "a size or a price is NaN"
        )
    kinds = scalars.FLOAT if name != "risk_to_size" else scalars.FLOAT | scalars.NP_FLOAT
    result = trace.variable(scalars.node(Apply(name, tuple(one.expr for one in numbers)), kinds, numbers), "size")
    assert isinstance(result.expr, Local)
    trace.required.add(result.expr)
    return result


@primitive
@translates("jesse.utils.sum_floats")
def sum_floats(trace: Trace, float1: Value, float2: Value) -> Value:
    parts = [numeric.real(trace, one) for one in (float1, float2)]
    return trace.variable(scalars.node(Apply("sum_floats", (parts[0].expr, parts[1].expr)), scalars.FLOAT, parts))


@primitive
def indicator(trace: Trace, name: Value, *positional: Value, **keywords: Value) -> Value:
    return indicators.call(trace, name.const, list(positional), keywords)
