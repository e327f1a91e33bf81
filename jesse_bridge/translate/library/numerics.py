"""Functions of numbers and of each element of an array: Python's, ``math``'s and NumPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastcore.tree import Apply, Const, Param, Property, walk
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NONE, ONE, ZERO, const
from jesse_bridge.translate.abstract.values import Items, Native, Scalar, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import changes, elementwise, indexed, numeric, operators, timeseries
from jesse_bridge.translate.library import strategy_members
from jesse_bridge.translate.library.table import FUNCTIONS, translates
from jesse_bridge.translate.lower.trace import Trace

_FUNCTIONS = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "atan", "tanh")


def _math(name: str, trace: Trace, x: Value, /) -> Value:
    value = numeric.real(trace, x)
    if name == "sqrt" or name.startswith("log"):
        trace.guard(scalars.compare("lt" if name == "sqrt" else "le", value, ZERO), ValueError, "math domain error")
    return scalars.apply(name, value, kinds=scalars.BOOL if name.startswith("is") else scalars.FLOAT)


def _ufunc(function: Callable[..., Scalar], trace: Trace, *operands: Value) -> Value:
    def as_numpy(*parts: Scalar) -> Scalar:
        return function(*(scalars.typed(part, numeric.numpy_kinds(part.kinds)) for part in parts))

    if len(operands) != function.__code__.co_argcount - len(function.__defaults__ or ()):
        raise Blocked("This NumPy function is not translated with these arguments.", "Leave out the optional ones.")
    return operators.mapped(trace, as_numpy, *operands)


def _rounded(name: str, x: Scalar) -> Scalar:
    """NumPy's floor and ceil, which let NaN and infinity through."""
    finite = scalars.apply("isfinite", x, kinds=scalars.BOOL)
    safe = scalars.choose(finite, x, ZERO)
    return scalars.typed(scalars.choose(finite, scalars.apply(name, safe), x), scalars.NP_FLOAT)


_UFUNCS: dict[str, Callable[..., Scalar]] = {
    **{name.replace("atan", "arctan"): lambda x, name=name: scalars.apply(name, x, kinds=scalars.NP_FLOAT)
       for name in _FUNCTIONS},
    **{name: lambda x, name=name: scalars.apply(name, x) for name in ("abs", "sign", "isnan", "isfinite")},
    **{name: lambda x, y, name=name: scalars.apply(name, x, y) for name in ("maximum", "minimum")},
    **{name: lambda x, name=name: _rounded(name, x) for name in ("floor", "ceil")},
    "trunc": lambda x: _rounded("int", x),
    **dict.fromkeys(("absolute", "fabs"), lambda x: scalars.apply("abs", x)),
    "logical_and": lambda x, y: scalars.typed(scalars.every(scalars.truth(x), scalars.truth(y)), scalars.NP_BOOL),
    "logical_or": lambda x, y: scalars.typed(scalars.some(scalars.truth(x), scalars.truth(y)), scalars.NP_BOOL),
    "logical_not": lambda x: scalars.typed(scalars.negate(scalars.truth(x)), scalars.NP_BOOL),
    "where": lambda test, x, y: scalars.typed(
        scalars.choose(scalars.truth(test), x, y), numeric.numpy_kinds(x.kinds | y.kinds)),
}  # fmt: skip
FUNCTIONS.update({f"numpy.{name}": partial(_ufunc, function) for name, function in _UFUNCS.items()})
_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "true_divide": "div", "power": "pow",
    "mod": "mod", "greater": "gt", "less": "lt", "greater_equal": "ge", "less_equal": "le", "equal": "eq",
}  # fmt: skip
UFUNCS = frozenset(f"numpy.{name}" for name in (*_UFUNCS, *_OPERATORS, "clip", "round", "square", "log1p")) - {
    "numpy.where"
}


def _operator(name: str, trace: Trace, x1: Value, x2: Value, /, out: Value = NONE, where: Value | None = None) -> Value:
    def of(pair: list[Value]) -> Value:
        if all(isinstance(one, Scalar) for one in pair):
            return numeric.combine(name, *(numeric.as_element(numeric.number(trace, one)) for one in pair))
        return operators.on_arrays(trace, name, *pair)

    result = trace.split_all([trace.content(x1), trace.content(x2)], of)
    if out.equals(None) != (where is None):
        raise Blocked("'out' and 'where' are translated only together.", "Assign the answer, or use np.where().")
    if where is None:
        return result
    result = trace.call("numpy.where", where, result, out)
    changes.change(trace, out, lambda _: result, lambda _: None)
    return trace.current(out)


def _where(trace: Trace, condition: Value, *choices: Value) -> Value:
    return _ufunc(_UFUNCS["where"], trace, condition, *choices) if choices else trace.call("numpy.nonzero", condition)


FUNCTIONS.update({f"numpy.{name}": partial(_operator, operator) for name, operator in _OPERATORS.items()})
FUNCTIONS["numpy.where"] = _where
FUNCTIONS.update({f"math.{name}": partial(_math, name) for name in (*_FUNCTIONS, "isnan", "isfinite")})


def _to_whole(name: str, trace: Trace, x: Value, /) -> Value:
    if isinstance(x, Scalar) and str in x.kinds:
        return _parsed(trace, int, x)
    value = numeric.finite(trace, x)
    return (
        scalars.typed(value, scalars.INT)
        if value.kinds <= scalars.INT | scalars.NP_INT
        else scalars.apply(name, value, kinds=scalars.INT)
    )


FUNCTIONS.update({name: partial(_to_whole, operator) for name, operator in (
    ("builtins.int", "int"), ("math.trunc", "int"), ("math.floor", "floor"), ("math.ceil", "ceil"))})  # fmt: skip


def _parsed(trace: Trace, kind: type, text: Scalar) -> Value:
    def of(one: Any) -> Value:
        try:
            return const(kind(one))
        except (TypeError, ValueError, OverflowError) as error:
            trace.throw(type(error), str(error))

    return trace.cases(text, of, "Text")


@translates("builtins.float")
def _float(trace: Trace, x: Value, /) -> Value:
    if isinstance(x, Scalar) and str in x.kinds:
        return _parsed(trace, float, x)
    value = numeric.real(trace, x)
    return (
        scalars.apply("mul", value, const(1.0), kinds=scalars.FLOAT)
        if value.kinds & scalars.WHOLE
        else scalars.typed(value, scalars.FLOAT)
    )


@translates("builtins.abs")
def _abs(trace: Trace, x: Value, /) -> Value:
    return operators.unary(trace, "abs", x)


@translates("builtins.round")
def _round(trace: Trace, number: Value, ndigits: Value = NONE) -> Value:
    if trace.scalar(ndigits).kinds == scalars.NOTHING:
        return scalars.apply("int", scalars.apply("round", numeric.finite(trace, number), ZERO), kinds=scalars.INT)
    value, digits = numeric.real(trace, number), numeric.whole(trace, ndigits)
    python, numpy = (scalars.apply(name, value, digits, kinds=value.kinds) for name in ("round", "round_numpy"))
    if not value.kinds & scalars.NP_FLOAT or not value.kinds & scalars.FLOAT:
        return numpy if value.kinds & scalars.NP_FLOAT else python
    # The two break near-ties differently, and which one applies depends on where the value came from.
    if all(isinstance(part, Apply | Const | Param) or part is Property("position_qty") for part in walk(value.expr)):
        fills = scalars.apply(
            "add", strategy_members.read(trace, "increased_count"), strategy_members.read(trace, "reduced_count")
        )
        return scalars.choose(scalars.apply("le", fills, ONE), numpy, python)
    agree = scalars.some(scalars.same(python, numpy), scalars.apply("isnan", value))
    trace.assume(agree, "round(float(x), n) here, because Python and NumPy round this value differently")
    return numpy


@translates("numpy.round", "numpy.around")
def _round_numpy(trace: Trace, a: Value, decimals: Value = ZERO) -> Value:
    digits = numeric.whole(trace, decimals)
    return operators.mapped(
        trace, lambda x: scalars.apply("round_numpy", x, digits, kinds=numeric.numpy_kinds(x.kinds)), a
    )


@translates("numpy.asarray", "numpy.ascontiguousarray", "numpy.ravel")
def _as_array(trace: Trace, values: Value, dtype: Value = NONE) -> Value:
    return values if timeseries.is_array(trace.content(values)) and dtype.equals(None) else _array(trace, values, dtype)


@translates("numpy.array", "numpy.copy", "numpy.flatten")
def _array(trace: Trace, values: Value, dtype: Value = NONE) -> Value:
    array = trace.view(values, lambda content: indexed.owning_rows(elementwise.as_array(trace, content)))
    wanted = dtype.name.rpartition(".")[2] if isinstance(dtype, Native) else dtype.const if dtype.is_const else ""
    if wanted not in (None, "float", "float64", "double", "int", "int64", "int32", "int8", "bool", "bool_"):
        raise Blocked("Only arrays of float64, int64 and bool are translated.", "Use dtype=float.")
    if wanted and not getattr(array, "is_candles", False):
        forms = {
            **dict.fromkeys("fd", lambda x: scalars.typed(x, scalars.NP_FLOAT)),
            "i": lambda x: scalars.typed(_rounded("int", x), scalars.NP_INT),
            "b": scalars.truth,
        }
        array = operators.mapped(trace, forms[wanted[0]], array)
    return trace.allocate(array) if isinstance(array, Items) else array


FUNCTIONS["numpy.float64"] = lambda trace, x: _array(trace, x, Native("numpy.float64"))
