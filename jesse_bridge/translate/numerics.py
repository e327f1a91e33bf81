"""Functions of numbers and of arrays: Python's, ``math``'s, NumPy's and Jesse's sizing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fastcore.tree import Apply, Candle, Const, Local, Param, Property, Window, walk
from jesse_bridge.translate import arrays, containers, jesse_objects, library, operators
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.registry import NATIVES, native
from jesse_bridge.translate.values import CONSTANT, Items, Native, Scalar, Series, Value

_FUNCTIONS = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "atan", "tanh")
_MAX_SORTED = 128
_EMPTY = "there are no values to take it from"


def _math(name: str, b: Builder, x: Value, /) -> Value:
    value = operators.real(b, x)
    if name == "sqrt" or name.startswith("log"):
        b.guard(s.apply("lt" if name == "sqrt" else "le", value, s.ZERO, kinds=s.BOOL), ValueError, "math domain error")
    return s.apply(name, value, kinds=s.BOOL if name.startswith("is") else s.FLOAT)


def _ufunc(function: Callable[..., Scalar], b: Builder, *operands: Value) -> Value:
    def as_numpy(*parts: Scalar) -> Scalar:
        return function(*(s.typed(part, arrays.numpy_kinds(part.kinds)) for part in parts))

    if len(operands) != function.__code__.co_argcount - len(function.__defaults__ or ()):
        raise Blocked("This NumPy function is not translated with these arguments.", "Leave out the optional ones.")
    return operators.mapped(b, as_numpy, *operands)


def _rounded(name: str, x: Scalar) -> Scalar:
    """NumPy's floor and ceil, which let NaN and infinity through."""
    finite = s.apply("isfinite", x, kinds=s.BOOL)
    safe = s.choose(finite, x, s.ZERO)
    return s.typed(s.choose(finite, s.apply(name, safe), x), s.NP_FLOAT)


_UFUNCS: dict[str, Callable[..., Scalar]] = {
    **{name.replace("atan", "arctan"): lambda x, name=name: s.apply(name, x, kinds=s.NP_FLOAT) for name in _FUNCTIONS},
    **{name: lambda x, name=name: s.apply(name, x) for name in ("abs", "sign", "isnan", "isfinite")},
    **{name: lambda x, y, name=name: s.apply(name, x, y) for name in ("maximum", "minimum")},
    **{name: lambda x, name=name: _rounded(name, x) for name in ("floor", "ceil")},
    "trunc": lambda x: _rounded("int", x),
    **{numpy: lambda x, y, name=name: operators.combine(name, x, y) for numpy, name in (
        ("add", "add"), ("subtract", "sub"), ("multiply", "mul"), ("divide", "div"), ("power", "pow"), ("mod", "mod"))},
    **dict.fromkeys(("absolute", "fabs"), lambda x: s.apply("abs", x)),
    "logical_and": lambda x, y: s.typed(s.every(s.truth(x), s.truth(y)), s.NP_BOOL),
    "logical_or": lambda x, y: s.typed(s.some(s.truth(x), s.truth(y)), s.NP_BOOL),
    "logical_not": lambda x: s.typed(s.negate(s.truth(x)), s.NP_BOOL),
    "where": lambda test, x, y: s.typed(s.choose(s.truth(test), x, y), arrays.numpy_kinds(x.kinds | y.kinds)),
}  # fmt: skip
NATIVES.update({f"numpy.{name}": partial(_ufunc, function) for name, function in _UFUNCS.items()})
NATIVES.update({f"math.{name}": partial(_math, name) for name in (*_FUNCTIONS, "isnan", "isfinite")})


def _to_whole(name: str, b: Builder, x: Value, /) -> Value:
    if isinstance(x, Scalar) and str in x.kinds:
        return _parsed(b, int, x)
    value = operators.finite(b, x)
    return s.typed(value, s.INT) if value.kinds <= s.INT | s.NP_INT else s.apply(name, value, kinds=s.INT)


NATIVES.update({name: partial(_to_whole, operator) for name, operator in (
    ("builtins.int", "int"), ("math.trunc", "int"), ("math.floor", "floor"), ("math.ceil", "ceil"))})  # fmt: skip


def _parsed(b: Builder, kind: type, text: Scalar) -> Value:
    def of(one: Any) -> Value:
        try:
            return s.const(kind(one))
        except (TypeError, ValueError, OverflowError) as error:
            b.throw(type(error), str(error))

    return b.cases(text, of, "Text")


@native("builtins.float")
def _float(b: Builder, x: Value, /) -> Value:
    if isinstance(x, Scalar) and str in x.kinds:
        return _parsed(b, float, x)
    value = operators.real(b, x)
    return s.apply("mul", value, s.const(1.0), kinds=s.FLOAT) if value.kinds & s.WHOLE else s.typed(value, s.FLOAT)


@native("builtins.abs")
def _abs(b: Builder, x: Value, /) -> Value:
    return operators.unary(b, "abs", x)


@native("builtins.round")
def _round(b: Builder, number: Value, ndigits: Value = s.NONE) -> Value:
    if b.scalar(ndigits).kinds == s.NOTHING:
        return s.apply("int", s.apply("round", operators.finite(b, number), s.ZERO), kinds=s.INT)
    value, digits = operators.real(b, number), arrays.whole(b, ndigits)
    python, numpy = (s.apply(name, value, digits, kinds=value.kinds) for name in ("round", "round_numpy"))
    if not value.kinds & s.NP_FLOAT or not value.kinds & s.FLOAT:
        return numpy if value.kinds & s.NP_FLOAT else python
    # The two break near-ties differently, and which one applies depends on where the value came from.
    if all(isinstance(part, Apply | Const | Param) or part is Property("position_qty") for part in walk(value.expr)):
        fills = s.apply("add", jesse_objects.read(b, "increased_count"), jesse_objects.read(b, "reduced_count"))
        return s.choose(s.apply("le", fills, s.ONE), numpy, python)
    agree = s.some(s.truth(s.equal(python, numpy)), s.apply("isnan", value))
    b.assume(agree, "round(float(x), n) here, because Python and NumPy round this value differently")
    return numpy


@native("numpy.round", "numpy.around")
def _round_numpy(b: Builder, a: Value, decimals: Value = s.ZERO) -> Value:
    digits = arrays.whole(b, decimals)
    return operators.mapped(b, lambda x: s.apply("round_numpy", x, digits, kinds=arrays.numpy_kinds(x.kinds)), a)


@native("numpy.array", "numpy.asarray", "numpy.copy", "numpy.ascontiguousarray")
def _array(b: Builder, values: Value, dtype: Value = s.NONE) -> Value:
    array = b.view(values, lambda content: arrays.as_array(b, content))
    wanted = (
        dtype.name.rpartition(".")[2] if isinstance(dtype, Native) else s.value_of(dtype) if s.is_const(dtype) else ""
    )
    if wanted not in (None, "float", "float64", "int", "int64", "bool"):
        raise Blocked("Only arrays of float64, int64 and bool are translated.", "Use dtype=float.")
    if wanted and not getattr(array, "is_candles", False):
        forms = {
            "f": lambda x: s.typed(x, s.NP_FLOAT),
            "i": lambda x: s.typed(_rounded("int", x), s.NP_INT),
            "b": s.truth,
        }
        array = operators.mapped(b, forms[wanted[0]], array)
    return b.allocate(array) if isinstance(array, Items) else array


NATIVES["numpy.float64"] = lambda b, x: _array(b, x, Native("numpy.float64"))


# Reductions


def _choose_extreme(
    name: str, b: Builder, first: Value, /, *others: Value, default: Value | None = None, key: Value | None = None
) -> Value:
    """Python's max and min, for which a NaN counts only if it comes first."""
    if key:
        values = containers.sequence("tuple", (first, *others)) if others else containers.items_of(b, first)
        pick = partial(library.call, b, f"keyed.{name}", [values, key], {})
        return b.branch(s.truth(containers.length(b, values)), pick, lambda: default or b.throw(ValueError, _EMPTY))
    if others:
        return _folded(b, name, containers.sequence("tuple", (first, *others)))
    if isinstance(first, Series) and _is_rolling(first) and default is None:
        if isinstance(b.scalar(first.element(s.ZERO)).expr, Candle):
            return _reduce(name, b, first)
        oldest = b.scalar(arrays.element(b, first, s.ZERO))
        return s.choose(
            s.apply("isnan", oldest, kinds=s.BOOL), oldest, b.scalar(library.call(b, f"numpy.nan{name}", [first], {}))
        )
    items = containers.items_of(b, first)
    empty = (lambda: default) if default else partial(b.throw, ValueError, _EMPTY)
    return b.branch(operators.truth(b, replace(items, kind="list")), lambda: _folded(b, name, items), empty)


NATIVES.update({f"builtins.{name}": partial(_choose_extreme, name) for name in ("max", "min")})


def _folded(b: Builder, name: str, items: Items) -> Scalar:
    numbers = [
        (there, b.scalar(b.branch(there, partial(operators.number, b, value), lambda: s.NAN)))
        for there, value in items.entries
    ]
    if any(str in value.kinds for _, value in numbers):
        raise Blocked(f"{name}() of text is not translated.", "Compare numbers.")
    result = b.scalar(containers.first_of(b, list(numbers)))
    for there, value in numbers[1:]:
        result = b.settle(s.choose(there, s.apply(name, result, value), result))
    return result


@native("builtins.sum")
def _sum(b: Builder, values: Value, start: Value = s.ZERO) -> Value:
    if isinstance(values, Series) and _is_rolling(values):
        return operators.binary(b, "add", start, _reduce("sum", b, values))
    result = start
    for there, value in containers.items_of(b, values).entries:
        added = partial(operators.binary, b, "add", result, value)
        result = b.settle(b.branch(there, added, lambda: result))  # noqa: B023
    return result


def _is_rolling(series: Series) -> bool:
    if series.limit is None:
        raise Blocked("This works through the whole history on every bar.", arrays.RECENT)
    return series.rolling and not series.is_candles


def _reduce(name: Any, b: Builder, a: Value, axis: Value = s.NONE) -> Value:
    """One of the tree's window functions, as NumPy computes it."""
    if not (s.is_const(axis) and s.value_of(axis) in (None, 0, -1)):
        raise Blocked("Only one-dimensional arrays are reduced.", "Take one column first, as in candles[:, 2].")
    if isinstance(a, Scalar):
        a = containers.sequence("list", [a])
    needs_values = name not in ("sum", "mean", "std", "median")
    if isinstance(a, Series) and _is_rolling(a):
        assert a.limit
        if needs_values and (b.catches or b.bounds(a.limit)[0] < 1):
            b.guard(s.negate(s.truth(arrays.length(a))), ValueError, _EMPTY)
        if a.dropped.expr is not a.back.expr:  # with few bars, the window would reach before the series' first
            arrays.full_length(b, a)
        element = b.scalar(a.element(s.ZERO))
        kinds = {"max": element.kinds, "min": element.kinds, "argmax": s.NP_INT, "argmin": s.NP_INT}.get(
            name, s.NP_FLOAT
        )
        if name == "sum" and element.kinds <= s.WHOLE:
            kinds = s.NP_INT
        fixed = a.back.stage == CONSTANT
        window = s.market(
            Window(name, element.expr, a.limit.expr, a.timeframe, (a.back if fixed else s.ZERO).expr), kinds, element
        )
        return window if fixed else arrays.lagged(window, a.back, a.timeframe)
    items = containers.items_of(b, arrays.as_array(b, containers.items_of(b, a)))
    numbers = [(there, b.scalar(value, "An element")) for there, value in items.entries]
    if needs_values:
        b.guard(s.negate(s.some(*(there for there, _ in numbers))), ValueError, _EMPTY)
    if name in ("max", "min"):
        return _folded(b, f"{name}imum", items)
    if name == "sum":
        return _pairwise(
            b, [s.choose(there, _counted_as_number(value), s.typed(s.ZERO, s.NP_INT)) for there, value in numbers]
        )
    return library.call(b, f"array.{name}", [items], {})


def _counted_as_number(value: Scalar) -> Scalar:
    return s.typed(value, s.NP_INT) if value.kinds <= s.BOOLS else value


def _pairwise(b: Builder, parts: list[Scalar]) -> Scalar:
    """Add in NumPy's order, so that the last bit agrees too."""

    def add(x: Scalar, y: Scalar) -> Scalar:
        return b.settle(s.apply("add", x, y))

    if len(parts) > 128:
        half = len(parts) // 16 * 8
        return add(_pairwise(b, parts[:half]), _pairwise(b, parts[half:]))
    whole = len(parts) // 8 * 8
    lanes = parts[: min(8, whole)]
    for start in range(8, whole, 8):
        lanes = [add(lane, part) for lane, part in zip(lanes, parts[start : start + 8], strict=True)]
    result = s.balanced(add, lanes) if lanes else s.typed(s.ZERO, s.NP_INT if parts else s.NP_FLOAT)
    for part in parts[whole:]:
        result = add(result, part)
    return result


NATIVES.update(
    {f"numpy.{name}": partial(_reduce, name) for name in ("max", "min", "sum", "mean", "median", "argmax", "argmin")}
)
NATIVES.update(
    {"numpy.amax": NATIVES["numpy.max"], "numpy.amin": NATIVES["numpy.min"], "array.deviation": partial(_reduce, "std")}
)


@native("array.filled")
def _filled(b: Builder, count: Value, value: Value) -> Value:
    element = b.scalar(arrays.as_array(b, value))
    return b.allocate(arrays.counted(b, arrays.whole(b, count), lambda _: element))


@native("array.is_series")
def _is_series(b: Builder, value: Value) -> Value:
    return s.const(isinstance(value, Series) and value.rolling)


@native("array.require")
def _require(b: Builder, test: Value, reason: Value) -> Value:
    if operators.truth(b, test).expr is not s.TRUE.expr:
        raise Blocked(s.value_of(reason))
    return s.NONE


@native("array.assume")
def _assume(b: Builder, test: Value, need: Value) -> Value:
    b.assume(operators.truth(b, test), s.value_of(need))
    return s.NONE


@native("array.shifted")
def _shifted(b: Builder, values: Value, wraps: Value = s.FALSE) -> Value:
    """Each element's predecessor. The first has NaN, or the last element if it wraps, which only a slice reaches."""
    if isinstance(values, Series) and values.limit is None and values.dropped.expr is values.back.expr:
        return replace(values, back=s.apply("add", values.back, s.ONE))
    *earlier, last = containers.fixed_values(b, values)
    return arrays.as_array(b, containers.sequence("list", [last if s.value_of(wraps) else s.NAN, *earlier]))


@native("array.ordered")
def _ordered(b: Builder, values: Value, spread_nan: Value = s.FALSE) -> Value:
    """Sort with Batcher's network of comparisons. One NaN makes every element NaN."""
    items = containers.items_of(b, values)
    if len(items.entries) > _MAX_SORTED:
        raise Blocked(
            f"This sorts what may be more than {_MAX_SORTED} values.", "Sort fewer, or use np.median() on a slice."
        )
    absent = s.const(float("inf"))
    row = [
        b.scalar(b.branch(there, partial(operators.real, b, value), lambda: absent)) for there, value in items.entries
    ]
    if not s.value_of(spread_nan):
        b.assume(s.negate(s.some(*(s.apply("isnan", one) for one in row))), "the values that are sorted not to be NaN")
    kinds = frozenset[type]().union(*(one.kinds for one in row))
    for low, high in _comparisons(len(row)):
        b.spend()
        pair = row[low], row[high]
        row[low], row[high] = (b.settle(s.apply(name, *pair, kinds=kinds)) for name in ("minimum", "maximum"))
    tests = containers.below(b, containers.length(b, items), len(row))
    return b.allocate(Items("list", tuple(zip(tests, row, strict=True))))


def _comparisons(count: int) -> Iterator[tuple[int, int]]:
    for size in (2**power for power in range(max(count - 1, 0).bit_length())):
        for gap in (size >> shift for shift in range(size.bit_length())):
            for start in range(gap % size, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * size) == (low + gap) // (2 * size):
                        yield low, low + gap


# Jesse's sizing


def _sized(name: str, b: Builder, *operands: Value) -> Value:
    numbers = [operators.real(b, operand) for operand in operands]
    if b.catches:
        inputs = numbers[:2] if name == "size_to_qty" else numbers[:4] if name == "risk_to_qty" else []
        risk = {
            "risk_to_size": numbers[2:3],
            "risk_to_qty": [s.apply("sub", *numbers[2:4])] if len(numbers) > 4 else [],
        }
        b.guard(s.some(*(s.equal(one, s.ZERO) for one in risk.get(name, []))), ValueError, "risk cannot be zero")
        b.guard(s.some(*(s.apply("isnan", one) for one in inputs)), TypeError, "a size or a price is NaN")
    kinds = s.FLOAT if name != "risk_to_size" else s.FLOAT | s.NP_FLOAT
    result = b.variable(s.node(Apply(name, tuple(one.expr for one in numbers)), kinds, numbers), "size")
    assert isinstance(result.expr, Local)
    b.required.add(result.expr)
    return result


NATIVES.update({f"sizing.{name}": partial(_sized, name) for name in ("size_to_qty", "risk_to_size", "risk_to_qty")})


@native("jesse.utils.sum_floats")
def _sum_floats(b: Builder, float1: Value, float2: Value) -> Value:
    parts = [operators.real(b, one) for one in (float1, float2)]
    return b.variable(s.node(Apply("sum_floats", (parts[0].expr, parts[1].expr)), s.FLOAT, parts))
