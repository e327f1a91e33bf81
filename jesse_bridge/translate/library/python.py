"""Python's built-in functions."""

import datetime as dt
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from fastcore.times import TIMEFRAMES
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import least, total
from jesse_bridge.translate.abstract.layout import KEYED
from jesse_bridge.translate.abstract.scalars import FALSE, NONE, ONE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    MISSING,
    Class,
    Factory,
    Function,
    Indexed,
    Items,
    Kept,
    Method,
    Native,
    Opaque,
    Scalar,
    Series,
    Slice,
    Span,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import changes, containers, numeric, operators, sequences, storing, timeseries
from jesse_bridge.translate.library import strategy_members, table
from jesse_bridge.translate.library.table import FUNCTIONS, translates
from jesse_bridge.translate.lower.trace import SHORT, Trace

_EMPTY = Items("list", ())
_TYPES: dict[str, Any] = {
    **{f"builtins.{kind.__name__}": kind for kind in (bool, int, float, str, list, tuple, dict)},
    **{f"numpy.{name}": getattr(np, name) for name in ("ndarray", "floating", "integer", "number", "float64", "bool_")},
    **{"datetime.datetime": dt.datetime, "datetime.date": dt.date},
}


def new_dict(trace: Trace) -> Value:
    is_keyed = trace.layout.needs(KEYED, trace.site)
    return trace.call("collections.defaultdict") if is_keyed else trace.allocate(Table({}))


def update(trace: Trace, table: Value, source: Value) -> None:
    def put(key: Value, value: Value) -> Value:
        changes.set_item(trace, table, key, value)
        return NONE

    def of(content: Value) -> Value:
        if not containers.is_mapping(content):
            for pair in containers.fixed_values(trace, content):
                put(*(containers.item(trace, pair, place) for place in (ZERO, ONE)))
            return NONE
        for key, there, value in containers.pairs(trace, content):
            trace.branch(there, lambda: put(const(key), value))  # noqa: B023
        return NONE

    trace.view(source, of)


def keywords_of(trace: Trace, table: Value) -> dict[str, Value]:
    pairs = containers.pairs(trace, trace.content(table))
    if not all(there.is_const for _, there, _ in pairs):
        raise Blocked("The keys of this dict vary.", "Pass the arguments by name.")
    return {str(key): value for key, _, value in pairs}


@translates("builtins.len")
def _len(trace: Trace, value: Value) -> Value:
    return containers.length(trace, value)


@translates("builtins.bool")
def _bool(trace: Trace, value: Value = FALSE) -> Value:
    return operators.truth(trace, value)


@translates("builtins.str")
def to_text(trace: Trace, value: Value) -> Value:
    if isinstance(value, Scalar) and value.kinds == frozenset({dt.date}):
        return scalars.typed(value, frozenset({scalars.DateText}))
    plain = isinstance(value, Scalar) and value.kinds <= scalars.TEXT | scalars.NOTHING | scalars.INT | scalars.BOOL
    if plain and all(one.is_const for one in trace.scalar(value).options or [value]):
        return trace.cases(trace.scalar(value), lambda one: const(str(one)), "Text")
    return numeric.formatted_text(trace)


@translates("builtins.range")
def _range(trace: Trace, first: Value, stop: Value | None = None, step: Value = ONE) -> Value:
    start, end = (ZERO, first) if stop is None else (first, stop)

    def of(stride: Any) -> Value:
        if not (isinstance(stride, int) and stride):
            trace.throw(ValueError, "range() needs a whole step other than zero")
        return Span(numeric.whole(trace, start), numeric.whole(trace, end), stride)

    stride = trace.scalar(step)
    if stride.is_const or stride.options or trace.bounds(stride)[0] < 1:
        return trace.cases(stride, of, "The step of a range")
    trace.assume(scalars.compare("gt", stride, ZERO), "hyperparameters within their declared ranges")
    low, gap = numeric.whole(trace, start), total(numeric.whole(trace, end), stride, minus=numeric.whole(trace, start))
    size = scalars.apply("max", scalars.apply("floordiv", total(gap, minus=ONE), stride), ZERO)
    return Indexed("list", size, lambda _, place: total(low, scalars.apply("mul", place, stride)))


@translates("builtins.list")
def _list(trace: Trace, values: Value = _EMPTY) -> Value:
    def of(content: Value) -> Value:
        if method := containers.special_method(trace, content, "__iter__"):
            return _list(trace, trace.call(method))
        if not containers.is_long(trace, content):
            return trace.allocate(Items("list", containers.items_of(trace, content).entries))
        if isinstance(content, Series):
            return replace(content, is_list=True, base=None, kept_at=None)
        return trace.allocate(storing.new_list(trace, containers.as_indexed(trace, content)))

    return trace.view(values, of)


@translates("builtins.tuple")
def _tuple(trace: Trace, values: Value = _EMPTY) -> Value:
    if containers.is_long(trace, values):
        return _list(trace, values)
    return Items("tuple", containers.items_of(trace, values).entries)


@translates("builtins.set", "builtins.frozenset")
def _set(trace: Trace, values: Value = _EMPTY) -> Value:
    if containers.is_long(trace, values):
        return trace.call("set.of", values)
    kept: list[tuple[Scalar, Value]] = []
    for there, value in containers.items_of(trace, values).entries:
        is_new = scalars.negate(operators.contains(trace, Items("set", tuple(kept)), value))
        kept.append((trace.settle(scalars.every(there, is_new)), value))
    return trace.allocate(Items("set", tuple(entry for entry in kept if not entry[0].equals(False))))


@translates("collections.deque")
def _deque(trace: Trace, iterable: Value = _EMPTY, maxlen: Value = NONE) -> Value:
    limit = None if trace.scalar(maxlen).kinds == scalars.NOTHING else numeric.whole(trace, maxlen)
    made = trace.allocate(Items("list", (), maxlen=limit))
    if not containers.length(trace, iterable).equals(0):
        trace.call(Method(made, "extend"), iterable)
    return made


@translates("builtins.dict")
def _dict(trace: Trace, source: Value | None = None, /, **entries: Value) -> Value:
    if source and not containers.is_mapping(trace.content(source)) and not isinstance(trace.content(source), Items):
        raise Blocked(f"Copying {source.noun} is not translated.", "Use it as it is.")
    table = new_dict(trace)
    for part in filter(None, (source, Table(entries))):  # type: ignore[arg-type]
        update(trace, table, part)
    return table


@translates("collections.namedtuple")
def _namedtuple(trace: Trace, name: Value, fields: Value) -> Value:
    parts = [fields] if isinstance(fields, Scalar) else containers.fixed_values(trace, fields)
    if not all(one.is_const for one in (name, *parts)):
        raise Blocked("A namedtuple's fields must be constants.", "Write them out.")
    names = " ".join(str(part.const) for part in parts).replace(",", " ").split()
    return Class(str(name.const), style="namedtuple", fields=tuple(names))


@translates("builtins.property")
def _property(trace: Trace, getter: Value) -> Value:
    if not isinstance(getter, Function):
        raise Blocked("property() is translated only for a function of the strategy's own.", "Use @property.")
    return replace(getter, role="property")


@translates("dataclasses.field")
def _field(
    trace: Trace, *, default: Value = MISSING, default_factory: Value | None = None, repr: Value = NONE
) -> Value:
    return Factory(default_factory) if default_factory else default


@translates("copy.copy")
def _copy(trace: Trace, x: Value) -> Value:
    content = trace.content(x)
    if isinstance(content, Table | Kept) and content.cls and not content.cls.find("copy"):
        return trace.allocate(Table({key: value for key, _, value in containers.pairs(trace, content)}, content.cls))
    return x if isinstance(x, Scalar) or getattr(x, "kind", None) == "tuple" else trace.call(trace.attribute(x, "copy"))


@translates("enum.auto")
def _auto(trace: Trace) -> Value:
    return Native("enum.auto")


@translates("builtins.reversed")
def _reversed(trace: Trace, values: Value) -> Value:
    if isinstance(values, Span) and abs(values.step) == 1:
        back = const(-values.step)
        return Span(total(values.stop, back), total(values.start, back), -values.step)
    if not _is_in_engine(trace, values):
        return Items("list", containers.items_of(trace, values).entries[::-1])
    source = containers.as_indexed(trace, values)

    def element(trace: Trace, count: Scalar) -> Value:
        place = total(source.size, const(-1), minus=count)
        if source.size_now:
            trace.assume(
                scalars.compare("lt", place, source.size_now(trace)), "this list to keep what is still to come"
            )
        return source.element(trace, place)

    return Indexed("list", source.size, element, size_now=(lambda _: source.size) if source.is_live else None)


def _is_in_engine(trace: Trace, *values: Value) -> bool:
    """An array that may yet change is read as the loop goes, however short it is."""
    is_live = any(isinstance(content, Indexed) and content.is_live for content in map(trace.content, values))
    return is_live or any(containers.is_long(trace, one, SHORT) for one in values)


def _rows(sources: list[Indexed]) -> Indexed:
    """Tuples of the elements at the same places, for as long as every source has one."""

    def element(trace: Trace, place: Scalar) -> Value:
        return sequences.sequence("tuple", [one.element(trace, place) for one in sources])

    def size_now(trace: Trace) -> Scalar:
        return reduce(least, [one.size_now(trace) if one.size_now else one.size for one in sources])

    is_live = any(one.is_live for one in sources)
    return Indexed(
        "list", reduce(least, [one.size for one in sources]), element, size_now=size_now if is_live else None
    )


@translates("builtins.enumerate")
def _enumerate(trace: Trace, values: Value, start: Value = ZERO) -> Value:
    first = numeric.whole(trace, start)
    if _is_in_engine(trace, values):
        rows = _rows([containers.as_indexed(trace, values)])

        def numbered(trace: Trace, place: Scalar) -> Value:
            return sequences.sequence(
                "tuple", [total(first, place), containers.item(trace, rows.element(trace, place), ZERO)]
            )

        return replace(rows, element=numbered)
    items = containers.items_of(trace, values)
    pairs = zip(items.entries, sequences.positions(trace, items), strict=True)
    return Items(
        "list", tuple((there, sequences.sequence("tuple", [total(first, at), one])) for (there, one), at in pairs)
    )


@translates("builtins.zip")
def _zip(trace: Trace, first: Value, *others: Value, strict: Value = FALSE) -> Value:
    is_strict = not operators.truth(trace, strict).equals(False)
    if _is_in_engine(trace, first, *others):
        sources = [containers.as_indexed(trace, one) for one in (first, *others)]
        if is_strict:
            trace.assume(scalars.every(*(scalars.same(one.size, sources[0].size) for one in sources)), "equal lengths")
        return _rows(sources)
    columns = sequences.aligned(trace, [containers.items_of(trace, one) for one in (first, *others)], is_strict)
    rows = zip(*(column.entries for column in columns), strict=True)
    return Items("list", tuple((row[0][0], sequences.sequence("tuple", [value for _, value in row])) for row in rows))


def _attribute_name(trace: Trace, name: Value, use: Any) -> Value:
    return trace.cases(trace.scalar(name), lambda text: use(str(text)), "An attribute's name")


@translates("builtins.hasattr")
def _hasattr(trace: Trace, owner: Value, name: Value) -> Value:
    def of(text: str) -> Value:
        found = trace.evaluator.find_attribute(trace, owner, text)
        if isinstance(found, Opaque) and not (isinstance(owner, Kept) and strategy_members.defines(text)):
            raise found.refusal()
        if isinstance(found, Method) and isinstance(found.function, str) and not isinstance(owner, Scalar):
            return const(hasattr(_sample(trace, owner)[0], text) if not getattr(owner, "cls", None) else True)
        if isinstance(found, Native) and isinstance(owner, Native) and not table.is_known(found.name):
            raise Blocked(f"Whether {found.noun} exists is not known here.", "Use it, or not, without asking.")
        return containers.is_set(trace, found)

    return _attribute_name(trace, name, of)


@translates("builtins.getattr")
def _getattr(trace: Trace, owner: Value, name: Value, default: Value | None = None) -> Value:
    if default is None:
        return _attribute_name(trace, name, lambda text: trace.attribute(owner, text))
    fallback = default
    return _attribute_name(
        trace, name, lambda text: trace.or_else(trace.evaluator.find_attribute(trace, owner, text), lambda: fallback)
    )


@translates("builtins.setattr", "builtins.delattr")
def _setattr(trace: Trace, owner: Value, name: Value, value: Value = MISSING) -> Value:
    return _attribute_name(trace, name, lambda text: trace.evaluator.set_attribute(trace, owner, text, value))


def _sample(trace: Trace, value: Value) -> list[Any]:
    """A Python object of each type that a value may have."""
    content = trace.content(value)
    if isinstance(content, Scalar):
        return [scalars.SAMPLES[kind] for kind in content.kinds]
    if timeseries.is_array(content):
        return [np.empty(0)]
    if containers.is_mapping(content):
        return [{}]
    if isinstance(content, Series | Indexed):
        return [[]]
    if isinstance(content, Slice):
        return [slice(None)]
    if isinstance(content, Items | Kept) and not getattr(content, "cls", None):
        return [{"tuple": (), "set": set()}.get(content.kind, [])]
    raise (
        content.refusal() if isinstance(content, Opaque) else Blocked(f"The type of {content.noun} is not translated.")
    )


@translates("builtins.isinstance")
def _isinstance(trace: Trace, value: Value, types: Value) -> Value:
    wanted = types.values if isinstance(types, Items) else [types]
    wanted = [
        trace.prelude.get(one.name, one) if isinstance(one, Native) and one.name not in _TYPES else one
        for one in wanted
    ]
    if cls := getattr(trace.content(value), "cls", None):
        is_dict = cls is trace.prelude["collections.defaultdict"] and Native("builtins.dict") in wanted
        return const(is_dict or any(one in cls.lineage for one in wanted))
    wanted = [one for one in wanted if not isinstance(one, Class)]
    if not all(isinstance(one, Native) and one.name in _TYPES for one in wanted):
        raise Blocked("This type is not one that is followed.", "Test with 'is None', or leave the test out.")
    kinds = tuple(_TYPES[one.name] for one in wanted)  # type: ignore[attr-defined]
    answers = {isinstance(sample, kinds) for sample in _sample(trace, value) if sample is not None}
    if len(answers) > 1:
        raise Blocked("The type of this value varies.", "Test with 'is None', or leave the test out.")
    return scalars.negate(operators.identical(trace, value, NONE)) if True in answers else FALSE


FUNCTIONS.update({
    **{f"jesse.helpers.{name}": lambda trace, answer=answer: const(answer) for name, answer in (
        ("is_live", False), ("is_livetrading", False), ("is_paper_trading", False), ("is_backtesting", True),
        ("is_optimizing", False), ("is_debugging", False),
    )},
})  # fmt: skip


@translates("jesse.utils.timeframe_to_one_minutes", "jesse.helpers.timeframe_to_one_minutes")
def _minutes(trace: Trace, timeframe: Value) -> Value:
    def of(name: Any) -> Value:
        return const(TIMEFRAMES[name]) if name in TIMEFRAMES else trace.throw(Exception, f"{name} is not a timeframe")

    return trace.cases(trace.scalar(timeframe), of, "A timeframe")
