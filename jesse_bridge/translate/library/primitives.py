"""The steps that the prelude cannot write in Python. It calls them without the trace."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fastcore.tree import Apply, Local
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import FALSE, NAN, NONE, ONE, ZERO, const
from jesse_bridge.translate.abstract.values import Items, Series, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, numeric, operators, sequences
from jesse_bridge.translate.library import indicators, reductions
from jesse_bridge.translate.library.table import primitive, translates
from jesse_bridge.translate.lower.trace import Trace

_MAX_SORTED = 128


@primitive
def filled(trace: Trace, count: Value, value: Value) -> Value:
    element = trace.scalar(operators.as_array(trace, value))
    return trace.allocate(sequences.counted(trace, numeric.whole(trace, count), lambda _: element))


@primitive
def is_series(trace: Trace, value: Value) -> Value:
    return const(isinstance(value, Series) and value.rolling)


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
def shifted(trace: Trace, values: Value, wraps: Value = FALSE) -> Value:
    """Each element's predecessor. The first has NaN, or the last element if it wraps, which only a slice reaches."""
    if isinstance(values, Series) and values.limit is None and values.dropped.expr is values.back.expr:
        return replace(values, back=scalars.apply("add", values.back, ONE))
    *earlier, last = containers.fixed_values(trace, values)
    return operators.as_array(trace, sequences.sequence("list", [last if wraps.const else NAN, *earlier]))


@primitive
def ordered(trace: Trace, values: Value, spread_nan: Value = FALSE) -> Value:
    """Sort with Batcher's network of comparisons. One NaN makes every element NaN."""
    items = containers.items_of(trace, values)
    if len(items.entries) > _MAX_SORTED:
        raise Blocked(
            f"This sorts what may be more than {_MAX_SORTED} values.", "Sort fewer, or use np.median() on a slice."
        )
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
def deviation(trace: Trace, values: Value) -> Value:
    return reductions.reduce("std", trace, values)


@primitive
@translates("jesse.utils.sum_floats")
def sum_floats(trace: Trace, float1: Value, float2: Value) -> Value:
    parts = [numeric.real(trace, one) for one in (float1, float2)]
    return trace.variable(scalars.node(Apply("sum_floats", (parts[0].expr, parts[1].expr)), scalars.FLOAT, parts))


@primitive
def indicator(trace: Trace, name: Value, *positional: Value, **keywords: Value) -> Value:
    return indicators.call(trace, name.const, list(positional), keywords)
