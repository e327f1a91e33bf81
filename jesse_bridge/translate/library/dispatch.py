"""Calls that leave the strategy's code."""

import inspect
from functools import cache

from fastcore.indicators import is_ta_lib
from jesse_bridge.translate.abstract.values import Function, Handle, Items, Kept, Method, Native, Opaque, Ref, Value
from jesse_bridge.translate.blockers import SIMPLIFY, Blocked, UnknownEffect
from jesse_bridge.translate.data import containers, sequences
from jesse_bridge.translate.library import clock, indicators, numerics, primitives, python, reductions  # noqa: F401  (their entries)
from jesse_bridge.translate.library.table import FUNCTIONS, USE_NUMPY
from jesse_bridge.translate.lower.trace import Trace

# What these answer may not be followed, but they change nothing that a strategy's trades depend on.
_HARMLESS = (
    "arrow.", "collections.", "dataclasses.", "datetime.", "decimal.", "jesse.helpers.", "jesse.utils.", "json.",
    "logging.", "math.", "numpy.", "os.path.", "pandas.", "pathlib.", "random.", "re.", "scipy.", "sklearn.",
    "statistics.", "talib.abstract.", "talib.stream", "time.", "traceback.", "typing.", "uuid.",
    "builtins.format", "builtins.id", "builtins.repr", "builtins.type",
)  # fmt: skip
_SKIP_NAN = ("max", "min", "sum", "mean", "std")
_REWRITES = {
    "pandas": USE_NUMPY,
    "talib": "Install TA-Lib, and call its plain functions, as in talib.RSI(closes, 14).",
    "random": "Decide from the market: a random draw cannot be repeated in the compiled engine.",
    "time": "Use self.time, the backtest's own clock.",
    "datetime": "Use datetime.utcfromtimestamp(self.time / 1000), the backtest's own clock.",
}


def call(trace: Trace, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    def of(values: list[Value]) -> Value:
        wrappers = [method for one in values if (method := containers.special_method(trace, one, "__array__"))]
        if wrappers and name.startswith(("numpy.", "jesse.", "talib.")):
            return _on_pandas(
                trace, name, values[: len(positional)], dict(zip(keywords, values[len(positional) :], strict=True))
            )
        given, by_name = values[: len(positional)], dict(zip(keywords, values[len(positional) :], strict=True))
        if name.startswith("jesse.indicators."):
            return indicators.call(trace, name.rpartition(".")[2], given, by_name)
        if is_ta_lib(name):
            return indicators.call_ta_lib(trace, name, given, by_name)
        if name in FUNCTIONS:
            try:
                _signature(name).bind(trace, *given, **by_name)
            except TypeError:
                raise Blocked(
                    f"{Native(name).noun}() is not translated with these arguments.", "Leave out the optional ones."
                ) from None
            return FUNCTIONS[name](trace, *given, **by_name)
        return trace.call(trace.prelude[name], *given, **by_name)

    arguments = [*positional, *keywords.values()]
    if name in trace.prelude or name in FUNCTIONS or name.startswith("jesse.indicators.") or is_ta_lib(name):
        return trace.split_all(arguments, of)
    rewrite = _REWRITES.get(name.partition(".")[0], SIMPLIFY)
    result = Opaque(
        f"{Native(name).noun}() is not translated.", rewrite, trace.line, is_live=not name.startswith(_HARMLESS)
    )
    return unknown_call(trace, result, arguments)


def _on_pandas(trace: Trace, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    """NumPy takes a pandas series as its values, but leaves NaN out of reductions. Ufuncs and TA-Lib give a series."""

    def unwrapped(value: Value) -> Value:
        return trace.call(method) if (method := containers.special_method(trace, value, "__array__")) else value

    skipping = name.replace("numpy.", "numpy.nan") if name.removeprefix("numpy.") in _SKIP_NAN else name
    result = call(
        trace, skipping, list(map(unwrapped, positional)), {key: unwrapped(one) for key, one in keywords.items()}
    )
    like = next(filter(None, (containers.special_method(trace, one, "_like") for one in positional)), None)
    if not like or not (name in numerics.UFUNCS or is_ta_lib(name)):
        return result
    if isinstance(result, Items) and result.kind == "tuple":
        return sequences.sequence("tuple", [trace.call(like, one) for one in result.values])
    return trace.call(like, result)


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[name])


def unknown_call(trace: Trace, result: Opaque, arguments: list[Value]) -> Value:
    """A call that is not followed is harmless if its answer goes unused, unless it may raise or change something."""
    if result.is_live or any(isinstance(one, Ref | Kept | Method | Function | Handle) for one in arguments):
        raise UnknownEffect(result.reason, result.rewrite, result.line)
    if trace.catches:
        raise result.refusal()
    return result
