"""Calls that leave the strategy's code, and Python's built-in functions among them."""

import datetime as dt
import inspect
import math
import sys
from functools import cache
from typing import Any

import numpy as np

from fastcore.indicators import SIGNATURES
from fastcore.times import TIMEFRAMES
from jesse_bridge.translate import arrays, attributes, calls, changes, containers, indicators, jesse_objects, operators
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import SIMPLIFY, Blocked, UnknownEffect
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.counting import total
from jesse_bridge.translate.registry import NATIVES, native
from jesse_bridge.translate.values import (
    MISSING,
    STRATEGY,
    Class,
    Function,
    Handle,
    Items,
    Kept,
    Method,
    Native,
    Opaque,
    Ref,
    Scalar,
    Series,
    Span,
    Table,
    Value,
)

# On an object that is not followed, these can change only that object, or write a log.
QUIET_METHODS = (
    "debug",
    "info",
    "warning",
    "error",
    "exception",
    "critical",
    "setLevel",
    "addHandler",
    "setFormatter",
    "append",
    "add",
    "extend",
    "pop",
    "clear",
    "update",
)
_LOGGING = (
    "builtins.print", "pprint.pprint", "jesse.helpers.debug", "jesse.helpers.dump", "jesse.helpers.terminal_debug",
    "jesse.strategies.Strategy.__init__", "jesse.strategies.Strategy.log", "logging.basicConfig", "logging.debug",
    "logging.info", "logging.warning", "logging.error", "logging.exception", "warnings.filterwarnings",
    "warnings.simplefilter", "warnings.warn", "numpy.set_printoptions", "traceback.print_exc",
)  # fmt: skip
# What these answer may not be followed, but they change nothing that a strategy's trades depend on.
_HARMLESS = (
    "arrow.", "collections.", "dataclasses.", "datetime.", "decimal.", "jesse.helpers.", "jesse.utils.", "json.",
    "logging.", "math.", "numpy.", "os.path.", "pandas.", "pathlib.", "random.", "re.", "scipy.", "sklearn.",
    "statistics.", "talib.", "time.", "traceback.", "typing.", "uuid.", "builtins.format", "builtins.id",
    "builtins.repr", "builtins.type",
)  # fmt: skip
_NAMES = (Handle("self.symbol"), Handle("self.exchange"))
_UNITS = {"m": "MINUTE", "h": "HOUR", "D": "DAY", "W": "WEEK", "M": "MONTH"}
_CONSTANTS: dict[str, Any] = {
    **{f"{module}.{name}": getattr(math, name) for module in ("math", "numpy") for name in ("pi", "e", "inf", "nan")},
    **{"numpy.NaN": math.nan, "numpy.NAN": math.nan, "numpy.Inf": math.inf, "math.tau": math.tau},
    **{"sys.float_info.epsilon": sys.float_info.epsilon, "typing.TYPE_CHECKING": False},
    **{f"jesse.enums.timeframes.{_UNITS[name[-1]]}_{name[:-1]}": name for name in TIMEFRAMES},
    **{f"jesse.enums.sides.{name.upper()}": name for name in ("buy", "sell")},
    **{f"jesse.enums.trade_types.{name.upper()}": name for name in ("long", "short")},
    **{f"jesse.enums.order_types.{name}": name for name in ("MARKET", "LIMIT", "STOP")},
}
_ALIASES = {
    "jesse.services.cache.cached": "jesse.strategies.cached",
    "jesse.strategies.Strategy.cached": "jesse.strategies.cached",
}
_REWRITES = {
    "pandas": "Use ta.* indicators and NumPy slices, such as np.mean(self.candles[-20:, 2]), in place of pandas.",
    "talib": "Use the jesse.indicators function of the same name.",
    "random": "Decide from the market: a random draw cannot be repeated in the compiled engine.",
    "time": "Use self.time, the backtest's own clock.",
    "datetime": "Use datetime.utcfromtimestamp(self.time / 1000), the backtest's own clock.",
}
_TYPES: dict[str, Any] = {
    **{f"builtins.{kind.__name__}": kind for kind in (bool, int, float, str, list, tuple, dict)},
    **{f"numpy.{name}": getattr(np, name) for name in ("ndarray", "floating", "integer", "number", "float64", "bool_")},
    **{"datetime.datetime": dt.datetime, "datetime.date": dt.date},
}


def named(name: str) -> Value:
    name = _ALIASES.get(name, name)
    if name in ("jesse.strategies.Strategy", "jesse.strategies.Strategy.Strategy"):
        return STRATEGY
    return s.const(_CONSTANTS[name]) if name in _CONSTANTS else Native(name)


def is_known(name: str) -> bool:
    indicator = name.startswith("jesse.indicators.") and name.rpartition(".")[2] in SIGNATURES
    return indicator or name in NATIVES or not isinstance(named(name), Native) or name == "jesse.strategies.cached"


def is_logging(callee: Value) -> bool:
    return isinstance(callee, Native) and (
        callee.name in _LOGGING or callee.name.startswith(("jesse.services.logger.", "jesse.services.notifier."))
    )


def call(b: Builder, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    def of(values: list[Value]) -> Value:
        given, by_name = values[: len(positional)], dict(zip(keywords, values[len(positional) :], strict=True))
        if name.startswith("jesse.indicators."):
            return indicators.call(b, name.rpartition(".")[2], given, by_name)
        if name in NATIVES:
            try:
                _signature(name).bind(b, *given, **by_name)
            except TypeError:
                raise Blocked(
                    f"{Native(name).noun}() is not translated with these arguments.", "Leave out the optional ones."
                ) from None
            return NATIVES[name](b, *given, **by_name)
        return calls.call(b, written, given, by_name)  # type: ignore[arg-type]

    written = b.project.prelude(b).get(name)
    arguments = [*positional, *keywords.values()]
    if written or name in NATIVES or name.startswith("jesse.indicators."):
        return b.split_all(arguments, of)
    rewrite = _REWRITES.get(name.partition(".")[0], _REWRITES["pandas"] if "dataframe" in name else SIMPLIFY)
    result = Opaque(
        f"{Native(name).noun}() is not translated.", rewrite, b.line, is_live=not name.startswith(_HARMLESS)
    )
    return unknown_call(b, result, arguments)


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(NATIVES[name])


def unknown_call(b: Builder, result: Opaque, arguments: list[Value]) -> Value:
    """A call that is not followed is harmless if its answer goes unused, unless it may raise or change something."""
    if result.is_live or any(
        isinstance(one, Ref | Kept | Method | Function | Handle) for one in arguments if one not in _NAMES
    ):
        raise UnknownEffect(result.reason, result.rewrite, result.line)
    if b.catches:
        raise result.refusal()
    return result


def as_python(scalar: Scalar) -> Scalar:
    plain: dict[type, type] = {np.bool_: bool, np.int64: int, np.float64: float}
    return s.typed(scalar, frozenset(plain.get(kind, kind) for kind in scalar.kinds))


def update(b: Builder, table: Value, source: Value) -> None:
    def put(key: Value, value: Value) -> Value:
        changes.set_item(b, table, key, value)
        return s.NONE

    def of(content: Value) -> Value:
        if not containers.is_mapping(content):
            for pair in containers.fixed_values(b, content):
                put(*(containers.item(b, pair, place) for place in (s.ZERO, s.ONE)))
            return s.NONE
        for key, there, value in containers.pairs(b, content):
            b.branch(there, lambda: put(s.const(key), value), lambda: s.NONE)  # noqa: B023
        return s.NONE

    b.view(source, of)


def keywords_of(b: Builder, table: Value) -> dict[str, Value]:
    pairs = containers.pairs(b, b.content(table))
    if not all(s.is_const(there) for _, there, _ in pairs):
        raise Blocked("The keys of this dict vary.", "Pass the arguments by name.")
    return {str(key): value for key, _, value in pairs}


@native("builtins.len")
def _len(b: Builder, value: Value) -> Value:
    return containers.length(b, value)


@native("builtins.bool")
def _bool(b: Builder, value: Value = s.FALSE) -> Value:
    return operators.truth(b, value)


@native("builtins.str")
def to_text(b: Builder, value: Value) -> Value:
    if isinstance(value, Scalar) and value.kinds == frozenset({dt.date}):
        return s.typed(value, frozenset({s.DateText}))
    plain = isinstance(value, Scalar) and value.kinds <= s.TEXT | s.NOTHING | s.INT | s.BOOL
    if plain and all(map(s.is_const, b.scalar(value).options or [value])):
        return b.cases(b.scalar(value), lambda one: s.const(str(one)), "Text")
    return operators.formatted_text(b)


@native("builtins.range")
def _range(b: Builder, first: Value, stop: Value | None = None, step: Value = s.ONE) -> Value:
    start, end = (s.ZERO, first) if stop is None else (first, stop)

    def of(stride: Any) -> Value:
        if not (isinstance(stride, int) and stride):
            b.throw(ValueError, "range() needs a whole step other than zero")
        return Span(arrays.whole(b, start), arrays.whole(b, end), stride)

    return b.cases(b.scalar(step), of, "The step of a range")


@native("builtins.list")
def _list(b: Builder, values: Value | None = None) -> Value:
    return b.allocate(Items("list", containers.items_of(b, values).entries if values else ()))


@native("builtins.tuple")
def _tuple(b: Builder, values: Value | None = None) -> Value:
    return Items("tuple", containers.items_of(b, values).entries if values else ())


@native("builtins.set", "builtins.frozenset")
def distinct(b: Builder, values: Value = Items("set", ())) -> Value:  # noqa: B008
    kept: list[tuple[Scalar, Value]] = []
    for there, value in containers.items_of(b, values).entries:
        kept.append(
            (b.settle(s.every(there, s.negate(containers.contains(b, Items("set", tuple(kept)), value)))), value)
        )
    return Items("set", tuple(entry for entry in kept if entry[0].expr is not s.FALSE.expr))


@native("collections.deque")
def _deque(b: Builder, values: Value | None = None, maxlen: Value = s.NONE) -> Value:
    limit = None if b.scalar(maxlen).kinds == s.NOTHING else arrays.whole(b, maxlen)
    entries = containers.items_of(b, values).entries if values else ()
    if limit and entries:
        b.assume(s.apply("le", s.const(len(entries)), limit, kinds=s.BOOL), "a deque to start within its maxlen")
    return b.allocate(Items("list", entries, maxlen=limit))


@native("builtins.dict")
def _dict(b: Builder, source: Value | None = None, /, **entries: Value) -> Value:
    if source and not containers.is_mapping(b.content(source)) and not isinstance(b.content(source), Items):
        raise Blocked(f"Copying {source.noun} is not translated.", "Use it as it is.")
    table = b.allocate(Table({}))
    for part in filter(None, (source, Table(entries))):  # type: ignore[arg-type]
        update(b, table, part)
    return table


@native("collections.namedtuple")
def _namedtuple(b: Builder, name: Value, fields: Value) -> Value:
    parts = [fields] if isinstance(fields, Scalar) else containers.fixed_values(b, fields)
    if not all(map(s.is_const, (name, *parts))):
        raise Blocked("A namedtuple's fields must be constants.", "Write them out.")
    names = " ".join(str(s.value_of(part)) for part in parts).replace(",", " ").split()
    return Class(str(s.value_of(name)), style="namedtuple", fields=tuple(names))


@native("enum.auto")
def _auto(b: Builder) -> Value:
    return Native("enum.auto")


@native("builtins.reversed")
def _reversed(b: Builder, values: Value) -> Value:
    if isinstance(values, Span) and abs(values.step) == 1:
        back = s.const(-values.step)
        return Span(total(values.stop, back), total(values.start, back), -values.step)
    return Items("list", containers.items_of(b, values).entries[::-1])


@native("builtins.enumerate")
def _enumerate(b: Builder, values: Value, start: Value = s.ZERO) -> Value:
    items, first = containers.items_of(b, values), arrays.whole(b, start)
    numbered = zip(items.entries, containers.positions(b, items), strict=True)
    return Items(
        "list",
        tuple(
            (there, containers.sequence("tuple", [total(first, place), value])) for (there, value), place in numbered
        ),
    )


@native("builtins.zip")
def _zip(b: Builder, first: Value, *others: Value, strict: Value = s.FALSE) -> Value:
    columns = [containers.items_of(b, one) for one in (first, *others)]
    columns = containers.aligned(b, columns, strict=operators.truth(b, strict).expr is not s.FALSE.expr)
    rows = zip(*(column.entries for column in columns), strict=True)
    return Items("list", tuple((row[0][0], containers.sequence("tuple", [value for _, value in row])) for row in rows))


def _attribute_name(b: Builder, name: Value, use: Any) -> Value:
    return b.cases(b.scalar(name), lambda text: use(str(text)), "An attribute's name")


@native("builtins.hasattr")
def _hasattr(b: Builder, owner: Value, name: Value) -> Value:
    def of(text: str) -> Value:
        found = attributes.find_attribute(b, owner, text)
        if isinstance(found, Opaque) and not (isinstance(owner, Kept) and jesse_objects.defines(text)):
            raise found.refusal()
        if isinstance(found, Method) and isinstance(found.function, str) and not isinstance(owner, Scalar):
            return s.const(hasattr(_sample(b, owner)[0], text) if not getattr(owner, "cls", None) else True)
        if isinstance(found, Native) and isinstance(owner, Native) and not is_known(found.name):
            raise Blocked(f"Whether {found.noun} exists is not known here.", "Use it, or not, without asking.")
        return containers.is_set(b, found)

    return _attribute_name(b, name, of)


@native("builtins.getattr")
def _getattr(b: Builder, owner: Value, name: Value, default: Value | None = None) -> Value:
    if default is None:
        return _attribute_name(b, name, lambda text: attributes.get_attribute(b, owner, text))
    fallback = default
    return _attribute_name(b, name, lambda text: b.or_else(attributes.find_attribute(b, owner, text), lambda: fallback))


@native("builtins.setattr", "builtins.delattr")
def _setattr(b: Builder, owner: Value, name: Value, value: Value = MISSING) -> Value:
    return _attribute_name(b, name, lambda text: attributes.set_attribute(b, owner, text, value) or s.NONE)  # type: ignore[func-returns-value]


def _sample(b: Builder, value: Value) -> list[Any]:
    """A Python object of each type that a value may have."""
    content = b.content(value)
    if isinstance(content, Scalar):
        return [s.SAMPLES[kind] for kind in content.kinds]
    if arrays.is_array(content):
        return [np.empty(0)]
    if containers.is_mapping(content):
        return [{}]
    if isinstance(content, Series):
        return [[]]
    if isinstance(content, Items | Kept) and not getattr(content, "cls", None):
        return [{"tuple": (), "set": set()}.get(content.kind, [])]
    raise (
        content.refusal() if isinstance(content, Opaque) else Blocked(f"The type of {content.noun} is not translated.")
    )


@native("builtins.isinstance")
def _isinstance(b: Builder, value: Value, types: Value) -> Value:
    wanted = types.values if isinstance(types, Items) else [types]
    if cls := getattr(b.content(value), "cls", None):
        return s.const(any(one in cls.lineage for one in wanted))
    if not all(isinstance(one, Native) and one.name in _TYPES for one in wanted):
        raise Blocked("This type is not one that is followed.", "Test with 'is None', or leave the test out.")
    kinds = tuple(_TYPES[one.name] for one in wanted)  # type: ignore[attr-defined]
    answers = {isinstance(sample, kinds) for sample in _sample(b, value) if sample is not None}
    if len(answers) > 1:
        raise Blocked("The type of this value varies.", "Test with 'is None', or leave the test out.")
    return s.negate(operators.identical(b, value, s.NONE)) if True in answers else s.FALSE


NATIVES.update({
    **{f"jesse.helpers.{name}": lambda b, answer=answer: s.const(answer) for name, answer in (
        ("is_live", False), ("is_livetrading", False), ("is_paper_trading", False), ("is_backtesting", True),
        ("is_optimizing", False), ("is_debugging", False),
    )},
})  # fmt: skip


@native("jesse.utils.timeframe_to_one_minutes", "jesse.helpers.timeframe_to_one_minutes")
def _minutes(b: Builder, timeframe: Value) -> Value:
    def of(name: Any) -> Value:
        return s.const(TIMEFRAMES[name]) if name in TIMEFRAMES else b.throw(Exception, f"{name} is not a timeframe")

    return b.cases(b.scalar(timeframe), of, "A timeframe")
