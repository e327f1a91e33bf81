"""The methods of lists, dicts, arrays and text."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.layout import Part
from jesse_bridge.translate.abstract.scalars import NONE, ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    MISSING,
    Handle,
    Indexed,
    Items,
    Kept,
    Opaque,
    Ordered,
    Scalar,
    Slice,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked, UnknownEffect
from jesse_bridge.translate.data import changes, containers, numeric, sequences, storing, timeseries
from jesse_bridge.translate.library import clock, python, strategy_members
from jesse_bridge.translate.lower.trace import MAX_UNROLLED, Trace

_AS_FUNCTIONS = (
    "max", "min", "sum", "mean", "std", "var", "argmax", "argmin", "any", "all", "round", "clip", "copy", "dot", "prod",
    "cumsum", "cumprod", "argsort", "nonzero", "ptp", "searchsorted", "ravel", "flatten",
)  # fmt: skip
_OF_TEXT = ("split", "lower", "upper", "strip", "startswith", "endswith", "replace", "title", "capitalize")
_CHANGES = (
    "append", "extend", "clear", "pop", "popleft", "insert", "sort", "reverse", "remove", "add", "appendleft",
    "discard",
)  # fmt: skip


def call(trace: Trace, receiver: Value, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    def of(content: Value) -> Value:
        if isinstance(content, Opaque):
            return content
        if isinstance(content, Kept) and content.route is not None:
            return strategy_members.call_method(trace, content.route, name, positional, keywords)
        if isinstance(content, Scalar) and content.kinds & scalars.TIMES:
            return clock.call_method(trace, content, name, positional, keywords)
        if isinstance(content, Scalar) and str in content.kinds:
            return _of_text(trace, content, name, positional)
        if isinstance(content, Scalar) or timeseries.is_array(content):
            return _of_array(trace, receiver, name, positional, keywords)
        if isinstance(content, Handle) and name in strategy_members.SPECIAL_METHODS:
            return strategy_members.SPECIAL_METHODS[name](trace, content, *positional)
        if containers.is_mapping(content):
            return _of_dict(trace, receiver, content, name, positional, keywords)
        if isinstance(content, Handle):
            raise UnknownEffect(f"{name}() of {content.noun} is not translated.")
        if isinstance(content, Ordered | Kept):
            return _of_list(trace, receiver, content, name, positional, keywords)
        raise _refusal(content, name)

    return trace.split(trace.content(receiver), of)


def _refusal(content: Value, name: str) -> Blocked:
    return Blocked(f"The method {name}() of {content.noun} is not translated in this form.")


def _of_text(trace: Trace, text: Scalar, name: str, positional: list[Value]) -> Value:
    def plain(value: Value) -> Any:
        if isinstance(value, Items) and all(one.is_const for one in value.values):
            return tuple(one.const for one in value.values)
        return value.const if value.is_const else MISSING

    def of(one: Any) -> Value:
        try:
            answer = getattr(one, name)(*arguments)
            return trace.allocate(sequences.sequence("list", map(const, answer))) if name == "split" else const(answer)
        except (AttributeError, TypeError) as error:
            trace.throw(type(error), str(error))

    arguments = [plain(value) for value in positional]
    if name not in _OF_TEXT or MISSING in arguments:
        return trace.opaque(
            f"A decision depends on text made by {name}().", "Compare numbers, or whole constant texts."
        )
    return trace.cases(text, of, "Text")


def _of_array(trace: Trace, array: Value, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if name in _AS_FUNCTIONS:
        return trace.call(f"numpy.{name}", array, *positional, **keywords)
    if name == "astype" and len(positional) == 1:
        return trace.call("numpy.array", array, *positional)
    if name in ("item", "tolist") and not positional:
        if isinstance(array, Scalar):
            return numeric.as_python(array)
        return trace.call("array.tolist", array)
    if name in ("fill", "sort"):
        value = positional[0] if name == "fill" and positional else trace.call(f"numpy.{name}", array, *positional)
        changes.set_item(trace, array, Slice(None, None), value)
        return NONE
    raise _refusal(trace.content(array), name)


def _of_dict(
    trace: Trace, table: Value, content: Value, name: str, given: list[Value], keywords: dict[str, Value]
) -> Value:
    match name, given:
        case "get" | "setdefault" | "pop", [key, *rest] if len(rest) < 2:

            def absent() -> Value:
                if name == "pop" and not rest:
                    trace.throw(KeyError, "the key is missing")
                if name != "setdefault":
                    return rest[0] if rest else NONE
                changes.set_item(trace, table, key, rest[0] if rest else NONE)
                return containers.item(trace, table, key)

            value = trace.or_else(containers.lookup(trace, content, key), absent)
            if name == "pop":
                changes.set_item(trace, table, key, MISSING)
            return value
        case "items" | "keys" | "values", []:
            forms = {
                "items": lambda *pair: sequences.sequence("tuple", pair),
                "keys": lambda k, _: k,
                "values": lambda _, v: v,
            }
            pairs = containers.pairs(trace, content)
            return Items("list", tuple((there, forms[name](const(key), value)) for key, there, value in pairs))
        case "copy", []:
            return trace.call("builtins.dict", table)
        case "update", [] | [_]:
            for source in (*given, Table(keywords)):  # type: ignore[arg-type]
                python.update(trace, table, source)
            return NONE
        case "clear", []:
            for key, _, _ in containers.pairs(trace, content):
                changes.set_item(trace, table, const(key), MISSING)
            return NONE
    raise _refusal(content, name)


def _of_list(
    trace: Trace, receiver: Value, content: Value, name: str, given: list[Value], keywords: dict[str, Value]
) -> Value:
    if name in _CHANGES:
        cell = object()

        def answer(value: Value) -> None:
            trace.env[cell, name] = value

        trace.env[cell, name] = NONE
        changes.change(
            trace,
            receiver,
            lambda items: None if keywords else _changed(trace, items, name, given, answer),
            lambda kept: answer(_changed_in_memory(trace, kept, name, given, keywords)),
        )
        return trace.env.pop((cell, name))
    if name == "copy":
        return trace.call("builtins.set" if getattr(content, "kind", None) == "set" else "builtins.list", receiver)
    if name in ("index", "count") and len(given) == 1:
        return trace.call(f"list.{name}", receiver, *given)
    if name == "_asdict" and isinstance(content, Items):
        return trace.allocate(Table(dict(zip(content.fields, content.values, strict=False))))
    raise _refusal(content, name)


def _changed(
    trace: Trace, items: Value, name: str, given: list[Value], answer: Callable[[Value], None]
) -> Value | None:
    """A list of this hook's after a change, if it can stay written out."""
    if isinstance(items, Indexed) and items.put and name == "append" and len(given) == 1:  # in a loop over all bars
        items.put(trace, items.size, given[0])
        return replace(items, size=total(items.size, ONE))
    if not isinstance(items, Items) or items.kind != "list" or items.maxlen or len(items.entries) > 4 * MAX_UNROLLED:
        return None
    trace.spend(len(items.entries) // 50)
    match name, [value.const if value.is_const else MISSING for value in given]:
        case "append", [_]:
            return replace(items, entries=(*items.entries, (TRUE, given[0])))
        case "extend", [_] if not containers.is_long(trace, given[0]):
            return replace(items, entries=items.entries + containers.items_of(trace, given[0]).entries)
        case "insert", [0, _]:
            return replace(items, entries=((TRUE, given[1]), *items.entries))
        case "clear" | "reverse", []:
            return replace(items, entries=items.entries[::-1] if name == "reverse" else ())
        case "sort", []:
            return trace.content(trace.call("builtins.sorted", items))
        case ("pop", [0] | [] | [-1]) | ("popleft", []):
            oldest = name == "popleft" or (given and given[0].equals(0))
            answer(containers.item(trace, items, ZERO if oldest else const(-1)))
            return trace.content(containers.item(trace, items, Slice(ONE, None) if oldest else Slice(None, const(-1))))
    return None


def _changed_in_memory(trace: Trace, kept: Kept, name: str, given: list[Value], keywords: dict[str, Value]) -> Value:
    match name, given:
        case "append", [value]:
            changes.append(trace, kept, value)
            return NONE
        case "clear", []:
            storing.set_count(trace, kept, Part.LENGTH, ZERO)
            return NONE
        case "pop", [Slice() as key]:  # del values[:2]
            return trace.call("list.splice", kept, *changes.slice_ends(trace, kept, key), Items("list", ()))
    if f"{kept.kind}.{name}" not in trace.prelude:
        raise _refusal(kept, name)
    return trace.call(f"{kept.kind}.{name}", kept, *given, **keywords)
