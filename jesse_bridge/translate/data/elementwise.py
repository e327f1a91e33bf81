"""Functions of each element of arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import most, total
from jesse_bridge.translate.abstract.scalars import ZERO
from jesse_bridge.translate.abstract.values import CONSTANT, MISSING, Indexed, Items, Kept, Scalar, Series, Span, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, forms, indexed, numeric, sequences, timeseries
from jesse_bridge.translate.lower.trace import Trace

_EQUALLY_LONG = "these arrays to be equally long"


def broadcast(trace: Trace, function: Callable[..., Scalar], *operands: Value) -> Value:
    """Apply a function of scalars, which must add no statements, over arrays."""
    values = [numeric.real(trace, one) if isinstance(one, Scalar) else one for one in operands]
    series = [one for one in values if isinstance(one, Series)]
    if any(one.is_candles for one in series):
        raise Blocked("Arithmetic on whole candles is not translated.", "Take one column first, as in candles[:, 2].")
    if series:
        values = [alongside(trace, one, series[0]) for one in values]
    shaped = [one for one in values if not isinstance(one, Scalar)]
    if (
        len({(one.chart.timeframe, one.limit is None) if isinstance(one, Series) else one for one in shaped}) == 1
        and series
    ):
        return _over_series(trace, function, values)
    if any(containers.is_long(trace, one) for one in shaped):
        return _over_indexed(trace, function, values)
    return _over_items(trace, function, values)


def alongside(trace: Trace, value: Value, other: Value) -> Value:
    """Make ``np.arange(n)`` a series like the one that it is paired with. Any other value stays as it is."""
    content, start = trace.content(value), None
    if not (isinstance(other, Series) and other.limit and (other.rolling or other.form)):
        return value
    if isinstance(content, Span) and content.step == 1:
        start = content.start
    elif isinstance(content, Indexed):
        start = content.counts_from
    elif isinstance(content, Items) and len(content.entries) > 2 and all(one.is_const for one in content.values):
        first = trace.scalar(content.values[0])
        is_ramp = first.kinds <= scalars.NUMBERS and all(
            one.const == first.const + at for at, one in enumerate(content.values)
        )
        is_whole = sequences.is_fixed(content) or sequences.known_count(trace, [there for there, _ in content.entries])
        start = first if is_ramp and is_whole and first.const % 1 == 0 else None
    if start is None:
        return value
    trace.assume(scalars.same(containers.length(trace, content), timeseries.length(other)), sequences.MORE_HISTORY)
    return forms.ramp(trace, scalars.apply("int", start), other)


def _over_series(trace: Trace, function: Callable[..., Scalar], values: list[Value]) -> Series:
    series = sorted((one for one in values if isinstance(one, Series)), key=lambda one: one.chart.symbol is not None)
    first, dropped = series[0], series[0].dropped
    for other in series[1:]:
        if other.chart == first.chart:
            gap = total(first.limit or first.dropped, minus=other.limit or other.dropped)
            dropped = most(dropped, other.dropped)
        else:
            gap = total(timeseries.length(first), minus=timeseries.length(other))
        trace.assume(scalars.equal(gap, ZERO), _EQUALLY_LONG)
    are_steady = all(one.back.stage == CONSTANT for one in series)
    end_together = all(one.back.expr is first.back.expr for one in series)
    rolling = (are_steady or end_together) and all(
        one.rolling and one.chart == first.chart if isinstance(one, Series) else trace.scalar(one).stage == CONSTANT
        for one in values
    )
    shared = first.back if rolling and end_together else ZERO
    known: dict[Any, Scalar] = {}

    def element(back: Scalar) -> Value:
        if back.expr not in known or back.stage > CONSTANT:
            offset = total(back, minus=shared)
            parts = [timeseries.at(trace, one, offset) if isinstance(one, Series) else one for one in values]
            known[back.expr] = numeric.as_element(function(*parts))
        return known[back.expr]

    if trace.scalar(element(shared if shared.stage == CONSTANT else ZERO)).depth > 80:
        raise Blocked("This array is built in too many steps.", "Use a ta.* indicator, or work on its last elements.")
    form = None if rolling else forms.mapped(trace, function, values, first.chart)
    by_constants = any(one.by_constants for one in series)
    return Series(element, first.chart, shared, dropped, first.limit, rolling, by_constants=by_constants, form=form)


def _over_indexed(trace: Trace, function: Callable[..., Scalar], values: list[Value]) -> Indexed:
    operands = [one if isinstance(one, Scalar) else containers.as_indexed(trace, one) for one in values]
    first, *others = (one for one in operands if isinstance(one, Indexed))
    trace.assume(scalars.every(*(scalars.same(one.size, first.size) for one in others)), _EQUALLY_LONG)

    def element(trace: Trace, place: Scalar) -> Value:
        parts = [one if isinstance(one, Scalar) else _as_element(trace, one.element(trace, place)) for one in operands]
        return trace.settle(numeric.as_element(function(*(trace.scalar(part, "An element") for part in parts))))

    return _snapshot(trace, element, first, *others)


def _snapshot(trace: Trace, element: Callable[[Trace, Scalar], Value], *sources: Indexed) -> Indexed:
    """The array of a rule, worked out at once if what it reads may change."""
    size = sources[0].size
    size_now = (lambda _: size) if any(one.is_live for one in sources) else None
    return indexed.frozen(
        trace, Indexed("array", size, element, None, size_now, 1 + sum(one.weight for one in sources))
    )


def _over_items(trace: Trace, function: Callable[..., Scalar], values: list[Value]) -> Items:
    operands = [one if isinstance(one, Scalar) else as_array(trace, containers.items_of(trace, one)) for one in values]
    shaped = sequences.aligned(trace, [one for one in operands if isinstance(one, Items)], strict=True)
    entries = []
    for place, (there, _) in enumerate(shaped[0].entries):
        rows = iter(shaped)
        parts = [one if isinstance(one, Scalar) else next(rows).entries[place][1] for one in operands]
        trace.spend()
        entries.append((there, numeric.as_element(function(*(trace.scalar(part, "An element") for part in parts)))))
    return Items("array", tuple(entries))


def _as_element(trace: Trace, value: Value) -> Value:
    """A number or a row, as an array holds it."""

    def of(one: Value) -> Value:
        return as_array(trace, one) if isinstance(one, Scalar) else replace(as_array(trace, one), base=MISSING)  # type: ignore[type-var]

    return trace.view(value, of)


def as_array(trace: Trace, value: Value) -> Value:
    """A new array with a sequence's elements."""
    if isinstance(value, Series):
        return replace(value, is_list=False, base=None, kept_at=None)
    if isinstance(value, Kept) and value.kind == "array":
        return value
    if isinstance(value, Scalar):
        return numeric.as_element(numeric.real(trace, value))
    if isinstance(value, Span) and value.step == 1 and containers.is_long(trace, value):
        return replace(as_array(trace, containers.as_indexed(trace, value)), counts_from=value.start)  # type: ignore[type-var]
    if containers.is_long(trace, value):
        source = containers.as_indexed(trace, value)
        copy = _snapshot(trace, lambda trace, place: _as_element(trace, source.element(trace, place)), source)
        return replace(copy, counts_from=source.counts_from)
    items = containers.items_of(trace, value)
    elements = [trace.content(one) for one in items.values]
    if not any(isinstance(one, Scalar) for one in elements):
        return Items("array", tuple((there, _as_element(trace, one)) for there, one in items.entries))
    numbers = [trace.scalar(one, "An element of an array") for one in elements]
    kinds = frozenset[type]().union(*(one.kinds for one in numbers))
    if not kinds <= scalars.NUMBERS:
        raise Blocked("An array may hold only numbers.", "Use float('nan') in place of None, and a list for text.")
    kinds = numeric.numpy_kinds(kinds)
    typed = (scalars.typed(one, kinds) for one in numbers)
    return Items("array", tuple((there, one) for (there, _), one in zip(items.entries, typed, strict=True)))
