"""Arithmetic on slices that keeps them in columns.

``y - y.mean()`` is not rolling, since each bar moves all its elements. But it is a line in a series that is, so its
sums, and those of its products, follow from rolling means and covariances. The same goes for slices of two symbols,
as long as their bars pair off.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fastcore.tree import Window
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.scalars import ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import CONSTANT, Chart, Form, Line, Scalar, Series, Value
from jesse_bridge.translate.data import numeric, timeseries
from jesse_bridge.translate.lower.trace import Trace

_MAX_TERMS = 6


def _window(
    name: Any, of: Scalar, length: Scalar, chart: Chart, back: Scalar = ZERO, other: Scalar | None = None
) -> Scalar:
    node = Window(name, of.expr, length.expr, chart.timeframe, back.expr, other.expr if other else None)
    return scalars.market(chart.showing(node), scalars.NP_FLOAT, of)


def held(test: Scalar, bars: Scalar, chart: Chart) -> Scalar:
    """Whether a test has held on each of the last bars."""
    return test if test.is_const or bars.equals(1) else scalars.truth(_window("min", test, bars, chart))


def _of(trace: Trace, value: Value, chart: Chart) -> Form | None:
    """An operand's form on some bars, counted from its last element."""
    if isinstance(value, Scalar):
        return Form((((value, ONE),),), TRUE)
    if not isinstance(value, Series) or value.back.stage > CONSTANT or not (value.rolling or value.form):
        return None
    if value.form is None:
        form = Form((((ONE, trace.scalar(timeseries.at(trace, value, ZERO))),),), TRUE)
    else:
        factors = tuple(tuple((a, _lagged(x, value.back, value.chart)) for a, x in line) for line in value.form.factors)
        form = Form(factors, held(value.form.in_step, total(value.back, ONE), value.chart))
    if value.chart == chart:
        return form
    if chart.symbol:
        return None
    count = timeseries.bar_count(value.chart)
    gained = scalars.apply("sub", count, _lagged(count, ONE, chart))
    tests = [scalars.negate(scalars.compare(name, gained, ONE)) for name in ("lt", "gt")]  # NaN on the first bar
    bases = [base for line in form.factors for _, base in line if base is not ONE]
    tests += [scalars.alike(_lagged(base, ONE, value.chart), _lagged(base, ONE, chart)) for base in bases]
    return replace(form, in_step=scalars.every(*tests))


def _lagged(base: Scalar, back: Scalar, chart: Chart) -> Scalar:
    return base if base is ONE else timeseries.lagged(base, back, chart)  # type: ignore[return-value]


def plain(form: Form) -> Scalar | None:
    """The rolling series or the constant that a form is, if it is no more than that."""
    match form.factors:
        case (((factor, base),),) if factor is ONE or (base is ONE and factor.stage == CONSTANT):
            return base if factor is ONE else factor
    return None


def mapped(trace: Trace, function: Callable[..., Scalar], operands: Sequence[Value], chart: Chart) -> Form | None:
    """The form of any function of rolling series."""
    forms = [_of(trace, one, chart) for one in operands]
    bases = [form and plain(form) for form in forms]
    if None in bases:
        return None
    return Form(
        (((ONE, numeric.as_element(function(*bases))),),), scalars.every(*(one.in_step for one in forms if one))
    )


def combined(trace: Trace, name: str, left: Value, right: Value, result: Value) -> Value:
    """Give the result of an operator its form, if it has one."""
    if not isinstance(result, Series) or result.rolling or result.form or result.back is not ZERO:
        return result
    x, y = (_of(trace, one, result.chart) for one in (left, right))
    if not (x and y) or trace.scalar(result.element(ZERO)).kinds & scalars.BOOLS:
        return result
    factors: tuple[Line, ...] = ()
    if name in ("mul", "div") and isinstance(right, Scalar):
        factors = (tuple((scalars.apply(name, a, right), base) for a, base in x.factors[0]), *x.factors[1:])
    elif name == "mul" and isinstance(left, Scalar):
        return combined(trace, name, right, left, result)
    elif name == "mul" or (name == "pow" and right.is_const and right.const == 2):
        factors = x.factors + (y if name == "mul" else x).factors
    elif name in ("add", "sub") and len(x.factors) == len(y.factors) == 1:
        terms = {base.expr: (a, base) for a, base in x.factors[0]}
        for a, base in y.factors[0]:
            terms[base.expr] = scalars.apply(name, terms.get(base.expr, (ZERO,))[0], a), base
        factors = (tuple(terms.values()),)
    if not 0 < len(factors) <= 2 or max(map(len, factors)) > _MAX_TERMS:
        return result
    return replace(result, form=Form(factors, scalars.every(x.in_step, y.in_step)))


def reduced(trace: Trace, name: str, series: Series) -> Scalar | None:
    """A window function of a slice that has all its bars and is in step, if its form gives that."""
    form, count = series.form, series.limit
    if not (form and count) or series.back.stage > CONSTANT:
        return None

    def window(name: str, of: Scalar, other: Scalar | None = None) -> Scalar:
        return _window(name, of, count, series.chart, series.back, other)

    def added(terms: list[tuple[Scalar, Scalar]]) -> Scalar:
        result = scalars.typed(ZERO, scalars.NP_FLOAT)
        for a, x in terms:
            term = x if a is ONE else a if x is ONE else scalars.apply("mul", a, x)
            result = trace.settle(scalars.apply("add", result, term))
        return result

    def mean(line: Line) -> Scalar:
        return added([(a, x if x is ONE else window("mean", x)) for a, x in line])

    def covariance(first: Line, second: Line) -> Scalar:
        places = {x.expr: place for place, (_, x) in enumerate((*first, *second))}  # one column serves both orders
        pairs = [(a, x, b, y) for a, x in first for b, y in second if x is not ONE and y is not ONE]
        value = added([
            (scalars.apply("mul", a, b), window("cov", *sorted((x, y), key=lambda one: places[one.expr])))
            for a, x, b, y in pairs
        ])  # fmt: skip
        return scalars.apply("max", value, const(0.0), kinds=scalars.NP_FLOAT) if first is second else value

    if base := plain(form):
        return window(name, base)
    first, *second = form.factors
    if name == "std" and not second:
        return scalars.apply("sqrt", covariance(first, first), kinds=scalars.NP_FLOAT)
    if name not in ("sum", "mean"):
        return None
    value = mean(first)
    if second:
        value = added([(value, mean(second[0])), (ONE, covariance(first, second[0]))])
    return scalars.apply("mul", value, count) if name == "sum" else value


def ramp(trace: Trace, start: Scalar, like: Series) -> Series:
    """The whole numbers from ``start``, one for each element of a series."""
    top = total(start, timeseries.length(like), minus=ONE)
    count = scalars.typed(timeseries.bar_count(like.chart), scalars.NP_INT)
    if like.limit is None and like.dropped.stage == start.stage == CONSTANT:
        newest = scalars.typed(total(start, count, const(-1), minus=like.dropped), scalars.NP_INT)
        return timeseries.rolling(newest, like.chart, like.dropped)
    form = Form((((ONE, count), (scalars.apply("sub", top, count), ONE)),), TRUE)

    def element(back: Scalar) -> Value:
        return scalars.typed(total(top, minus=back), scalars.NP_INT)

    return Series(element, like.chart, ZERO, like.dropped, like.limit, rolling=False, form=form)
