"""Sums, means and extremes, of short sequences and of windows over the bars."""

from dataclasses import replace
from functools import partial
from typing import Any

from fastcore.tree import Candle, Window
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.scalars import NAN, NONE, ZERO, const
from jesse_bridge.translate.abstract.values import CONSTANT, Fork, Indexed, Items, Native, Scalar, Series, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, elementwise, forms, numeric, operators, sequences, timeseries
from jesse_bridge.translate.library.table import FUNCTIONS, translates
from jesse_bridge.translate.lower.trace import Trace

_EMPTY = "there are no values to take it from"


def _choose_extreme(
    name: str, trace: Trace, first: Value, /, *others: Value, default: Value | None = None, key: Value | None = None
) -> Value:
    """Python's max and min, for which a NaN counts only if it comes first."""
    if key:
        values = sequences.sequence("tuple", (first, *others)) if others else trace.call("builtins.list", first)
        pick = partial(trace.call, f"keyed.{name}", values, key)
        return trace.branch(
            scalars.truth(containers.length(trace, values)), pick, lambda: default or trace.throw(ValueError, _EMPTY)
        )
    if others and not isinstance(trace.content(first), Items):
        return _folded(trace, name, sequences.sequence("tuple", (first, *others)))
    if others:
        return trace.call(f"long.{name}", sequences.sequence("tuple", (first, *others)))
    if isinstance(first, Series) and _is_rolling(first) and default is None:
        if isinstance(trace.scalar(first.element(ZERO)).expr, Candle):
            return reduce(name, trace, first)
        oldest = trace.scalar(timeseries.element(trace, first, ZERO))
        return scalars.choose(
            scalars.apply("isnan", oldest, kinds=scalars.BOOL),
            oldest,
            trace.scalar(trace.call(f"numpy.nan{name}", first)),
        )
    empty = (lambda: default) if default else partial(trace.throw, ValueError, _EMPTY)
    if containers.is_long(trace, first):
        return trace.branch(
            scalars.truth(containers.length(trace, first)), partial(trace.call, f"long.{name}", first), empty
        )
    items = containers.items_of(trace, first)
    are_tuples = any(isinstance(one, Items) for one in items.values)

    def extreme() -> Value:
        return trace.call(f"long.{name}", items) if are_tuples else _folded(trace, name, items)

    return trace.branch(operators.truth(trace, replace(items, kind="list")), extreme, empty)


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
    if containers.is_long(trace, values):
        return trace.call("long.sum", values, start)
    result = start
    for there, value in containers.items_of(trace, values).entries:
        added = partial(operators.binary, trace, "add", result, value)
        result = trace.settle(trace.branch(there, added, lambda: result))  # noqa: B023
    return result


def _is_rolling(series: Series) -> bool:
    return series.limit is not None and series.rolling and not series.is_candles


def reduce(name: Any, trace: Trace, a: Value, axis: Value = NONE) -> Value:
    """One of the tree's window functions, as NumPy computes it."""
    return trace.view(a, lambda content: _reduced(name, trace, content, axis))


def _reduced(name: Any, trace: Trace, a: Value, axis: Value) -> Value:
    if method := containers.special_method(trace, a, name):
        return trace.call(method, axis=axis)
    is_nested = isinstance(a, Items) and any(not isinstance(trace.content(one), Scalar | Fork) for one in a.values)
    if is_nested or (isinstance(a, Indexed) and containers.row_of(trace, a)):
        return trace.call("rows.reduced", Native(f"numpy.{name}"), const(name), a, axis)
    if not (axis.is_const and axis.const in (None, 0, -1)):
        raise Blocked("Only one-dimensional arrays are reduced.", "Take one column first, as in candles[:, 2].")
    if isinstance(a, Scalar):
        a = sequences.sequence("list", [a])
    needs_values = name not in ("sum", "mean", "std", "median")
    if isinstance(a, Series) and a.form and a.limit and (window := forms.reduced(trace, name, a)):
        return _from_form(trace, name, a, window)
    if isinstance(a, Series) and _is_rolling(a):
        assert a.limit
        if needs_values and (trace.catches or trace.bounds(a.limit)[0] < 1):
            trace.guard(scalars.negate(scalars.truth(timeseries.length(a))), ValueError, _EMPTY)
        if a.dropped.expr is not a.back.expr:  # with few bars, the window would reach before the series' first
            timeseries.full_length(trace, a)
        element = trace.scalar(a.element(ZERO))
        kinds = _kinds(name, element.kinds)
        fixed = a.back.stage == CONSTANT
        node = Window(name, element.expr, a.limit.expr, a.chart.timeframe, (a.back if fixed else ZERO).expr)
        window = scalars.market(a.chart.showing(node), kinds, element)
        return window if fixed else timeseries.lagged(window, a.back, a.chart)
    if containers.is_long(trace, a):
        return _in_engine(trace, name, a)
    items = containers.items_of(trace, elementwise.as_array(trace, containers.items_of(trace, a)))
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


def _kinds(name: str, elements: frozenset[type]) -> frozenset[type]:
    if name.startswith("arg") or (name == "sum" and elements <= scalars.WHOLE):
        return scalars.NP_INT
    return numeric.numpy_kinds(elements) if name in ("max", "min") else scalars.NP_FLOAT


def _from_form(trace: Trace, name: str, series: Series, window: Scalar) -> Value:
    assert series.form and series.limit
    window = scalars.typed(window, _kinds(name, trace.scalar(series.element(ZERO)).kinds))
    if series.form.in_step.equals(True):
        timeseries.full_length(trace, series)
        return window
    is_full = scalars.same(timeseries.length(series), series.limit)
    in_step = forms.held(series.form.in_step, total(series.limit, series.back), series.chart)
    if trace.checks_pairing:  # its own way with bars that differ is left to Jesse; a loop here would slow every bar
        may_be_short = forms.plain(series.form) and series.dropped.equals(0)  # such a window is cut short alike
        trace.assume(
            in_step if may_be_short else scalars.every(is_full, in_step), "the bars of these symbols to pair off"
        )
        return window
    return trace.branch(scalars.every(is_full, in_step), lambda: window, lambda: _in_engine(trace, name, series))


def _in_engine(trace: Trace, name: str, values: Value) -> Value:
    kinds = containers.element_kinds(trace, values)
    if not kinds <= scalars.NUMBERS | scalars.NOTHING:
        raise Blocked("An array may hold only numbers.", "Use a list for text.")
    if name in ("max", "min", "argmax", "argmin"):
        trace.guard(scalars.negate(scalars.truth(containers.length(trace, values))), ValueError, _EMPTY)
    return scalars.typed(trace.scalar(trace.call(f"long.numpy.{name}", values)), _kinds(name, kinds or scalars.FLOAT))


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
