"""Sums, means and extremes, of short sequences and of windows over the bars."""

from dataclasses import replace
from functools import partial
from typing import Any

from fastcore.tree import Candle, Window
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NAN, NONE, ZERO
from jesse_bridge.translate.abstract.values import CONSTANT, Items, Scalar, Series, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, numeric, operators, sequences, timeseries
from jesse_bridge.translate.library.table import FUNCTIONS, translates
from jesse_bridge.translate.lower.trace import Trace

_EMPTY = "there are no values to take it from"


def _choose_extreme(
    name: str, trace: Trace, first: Value, /, *others: Value, default: Value | None = None, key: Value | None = None
) -> Value:
    """Python's max and min, for which a NaN counts only if it comes first."""
    if key:
        values = sequences.sequence("tuple", (first, *others)) if others else containers.items_of(trace, first)
        pick = partial(trace.call, f"keyed.{name}", values, key)
        return trace.branch(
            scalars.truth(containers.length(trace, values)), pick, lambda: default or trace.throw(ValueError, _EMPTY)
        )
    if others:
        return _folded(trace, name, sequences.sequence("tuple", (first, *others)))
    if isinstance(first, Series) and _is_rolling(first) and default is None:
        if isinstance(trace.scalar(first.element(ZERO)).expr, Candle):
            return reduce(name, trace, first)
        oldest = trace.scalar(timeseries.element(trace, first, ZERO))
        return scalars.choose(
            scalars.apply("isnan", oldest, kinds=scalars.BOOL),
            oldest,
            trace.scalar(trace.call(f"numpy.nan{name}", first)),
        )
    items = containers.items_of(trace, first)
    empty = (lambda: default) if default else partial(trace.throw, ValueError, _EMPTY)
    return trace.branch(operators.truth(trace, replace(items, kind="list")), lambda: _folded(trace, name, items), empty)


FUNCTIONS.update({f"builtins.{name}": partial(_choose_extreme, name) for name in ("max", "min")})


def _folded(trace: Trace, name: str, items: Items) -> Scalar:
    numbers = [
        (there, trace.scalar(trace.branch(there, partial(numeric.number, trace, value), lambda: NAN)))
        for there, value in items.entries
    ]
    if any(str in value.kinds for _, value in numbers):
        raise Blocked(f"{name}() of text is not translated.", "Compare numbers.")
    result = trace.scalar(sequences.first_of(trace, list(numbers)))
    for there, value in numbers[1:]:
        result = trace.settle(scalars.choose(there, scalars.apply(name, result, value), result))
    return result


@translates("builtins.sum")
def _sum(trace: Trace, values: Value, start: Value = ZERO) -> Value:
    if isinstance(values, Series) and _is_rolling(values):
        return operators.binary(trace, "add", start, reduce("sum", trace, values))
    result = start
    for there, value in containers.items_of(trace, values).entries:
        added = partial(operators.binary, trace, "add", result, value)
        result = trace.settle(trace.branch(there, added, lambda: result))  # noqa: B023
    return result


def _is_rolling(series: Series) -> bool:
    if series.limit is None:
        raise Blocked("This works through the whole history on every bar.", sequences.RECENT)
    return series.rolling and not series.is_candles


def reduce(name: Any, trace: Trace, a: Value, axis: Value = NONE) -> Value:
    """One of the tree's window functions, as NumPy computes it."""
    if not (axis.is_const and axis.const in (None, 0, -1)):
        raise Blocked("Only one-dimensional arrays are reduced.", "Take one column first, as in candles[:, 2].")
    if isinstance(a, Scalar):
        a = sequences.sequence("list", [a])
    needs_values = name not in ("sum", "mean", "std", "median")
    if isinstance(a, Series) and _is_rolling(a):
        assert a.limit
        if needs_values and (trace.catches or trace.bounds(a.limit)[0] < 1):
            trace.guard(scalars.negate(scalars.truth(timeseries.length(a))), ValueError, _EMPTY)
        if a.dropped.expr is not a.back.expr:  # with few bars, the window would reach before the series' first
            timeseries.full_length(trace, a)
        element = trace.scalar(a.element(ZERO))
        kinds = {"max": element.kinds, "min": element.kinds, "argmax": scalars.NP_INT, "argmin": scalars.NP_INT}.get(
            name, scalars.NP_FLOAT
        )
        if name == "sum" and element.kinds <= scalars.WHOLE:
            kinds = scalars.NP_INT
        fixed = a.back.stage == CONSTANT
        node = Window(name, element.expr, a.limit.expr, a.chart.timeframe, (a.back if fixed else ZERO).expr)
        window = scalars.market(a.chart.showing(node), kinds, element)
        return window if fixed else timeseries.lagged(window, a.back, a.chart)
    items = containers.items_of(trace, operators.as_array(trace, containers.items_of(trace, a)))
    numbers = [(there, trace.scalar(value, "An element")) for there, value in items.entries]
    if needs_values:
        trace.guard(scalars.negate(scalars.some(*(there for there, _ in numbers))), ValueError, _EMPTY)
    if name in ("max", "min"):
        return _folded(trace, f"{name}imum", items)
    if name == "sum":
        return _pairwise(
            trace,
            [
                scalars.choose(there, _counted_as_number(value), scalars.typed(ZERO, scalars.NP_INT))
                for there, value in numbers
            ],
        )
    return trace.call(f"array.{name}", items)


def _counted_as_number(value: Scalar) -> Scalar:
    return scalars.typed(value, scalars.NP_INT) if value.kinds <= scalars.BOOLS else value


def _pairwise(trace: Trace, parts: list[Scalar]) -> Scalar:
    """Add in NumPy's order, so that the last bit agrees too."""

    def add(x: Scalar, y: Scalar) -> Scalar:
        return trace.settle(scalars.apply("add", x, y))

    if len(parts) > 128:
        half = len(parts) // 16 * 8
        return add(_pairwise(trace, parts[:half]), _pairwise(trace, parts[half:]))
    whole = len(parts) // 8 * 8
    lanes = parts[: min(8, whole)]
    for start in range(8, whole, 8):
        lanes = [add(lane, part) for lane, part in zip(lanes, parts[start : start + 8], strict=True)]
    result = (
        scalars.balanced(add, lanes) if lanes else scalars.typed(ZERO, scalars.NP_INT if parts else scalars.NP_FLOAT)
    )
    for part in parts[whole:]:
        result = add(result, part)
    return result


FUNCTIONS.update(
    {f"numpy.{name}": partial(reduce, name) for name in ("max", "min", "sum", "mean", "median", "argmax", "argmin")}
)
FUNCTIONS.update({"numpy.amax": FUNCTIONS["numpy.max"], "numpy.amin": FUNCTIONS["numpy.min"]})
