"""The methods of lists, dicts, arrays and text."""

from dataclasses import replace
from typing import Any

from jesse_bridge.translate import arrays, changes, clock, containers, histories, jesse_objects, library
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked, UnknownEffect
from jesse_bridge.translate.builder import MAX_UNROLLED, Builder
from jesse_bridge.translate.values import MISSING, Handle, Items, Kept, Opaque, Scalar, Slice, Table, Value

_AS_FUNCTIONS = (
    "max", "min", "sum", "mean", "std", "var", "argmax", "argmin", "any", "all", "round", "clip", "copy", "dot", "prod",
    "cumsum",
)  # fmt: skip
_OF_TEXT = ("split", "lower", "upper", "strip", "startswith", "endswith", "replace", "title", "capitalize")
_CHANGES = ("append", "extend", "clear", "pop", "popleft", "insert", "sort", "reverse", "remove", "add", "appendleft")


def call(b: Builder, receiver: Value, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    def of(content: Value) -> Value:
        if isinstance(content, Opaque):
            return content
        if isinstance(content, Kept) and not content.path:
            return jesse_objects.call_method(b, name, positional, keywords)
        if isinstance(content, Scalar) and content.kinds & s.TIMES:
            return clock.call_method(b, content, name, positional, keywords)
        if isinstance(content, Scalar) and str in content.kinds:
            return _of_text(b, content, name, positional)
        if isinstance(content, Scalar) or arrays.is_array(content):
            return _of_array(b, receiver, name, positional, keywords)
        if containers.is_mapping(content):
            return _of_dict(b, receiver, content, name, positional, keywords)
        if isinstance(content, Handle):
            raise UnknownEffect(f"{name}() of {content.noun} is not translated.")
        if isinstance(content, Items | Kept) and not keywords:
            return _of_list(b, receiver, content, name, positional)
        raise _refusal(content, name)

    return b.split(b.content(receiver), of)


def _refusal(content: Value, name: str) -> Blocked:
    return Blocked(f"The method {name}() of {content.noun} is not translated in this form.")


def _of_text(b: Builder, text: Scalar, name: str, positional: list[Value]) -> Value:
    def plain(value: Value) -> Any:
        if isinstance(value, Items) and all(map(s.is_const, value.values)):
            return tuple(map(s.value_of, value.values))
        return s.value_of(value) if s.is_const(value) else MISSING

    def of(one: Any) -> Value:
        try:
            answer = getattr(one, name)(*arguments)
            return b.allocate(containers.sequence("list", map(s.const, answer))) if name == "split" else s.const(answer)
        except (AttributeError, TypeError) as error:
            b.throw(type(error), str(error))

    arguments = [plain(value) for value in positional]
    if name not in _OF_TEXT or MISSING in arguments:
        return b.opaque(f"A decision depends on text made by {name}().", "Compare numbers, or whole constant texts.")
    return b.cases(text, of, "Text")


def _of_array(b: Builder, array: Value, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if name in _AS_FUNCTIONS:
        return library.call(b, f"numpy.{name}", [array, *positional], keywords)
    if name == "astype" and len(positional) == 1:
        return library.call(b, "numpy.array", [array, *positional], {})
    if name in ("item", "tolist") and not positional:
        if isinstance(array, Scalar):
            return library.as_python(array)
        entries = containers.items_of(b, array).entries
        return b.allocate(Items("list", tuple((there, library.as_python(b.scalar(one))) for there, one in entries)))
    raise _refusal(b.content(array), name)


def _of_dict(
    b: Builder, table: Value, content: Value, name: str, given: list[Value], keywords: dict[str, Value]
) -> Value:
    match name, given:
        case "get" | "setdefault" | "pop", [key, *rest] if len(rest) < 2:

            def absent() -> Value:
                if name == "pop" and not rest:
                    b.throw(KeyError, "the key is missing")
                if name != "setdefault":
                    return rest[0] if rest else s.NONE
                changes.set_item(b, table, key, rest[0] if rest else s.NONE)
                return containers.item(b, table, key)

            value = b.or_else(containers.lookup(b, content, key), absent)
            if name == "pop":
                changes.set_item(b, table, key, MISSING)
            return value
        case "items" | "keys" | "values", []:
            forms = {
                "items": lambda *pair: containers.sequence("tuple", pair),
                "keys": lambda k, _: k,
                "values": lambda _, v: v,
            }
            pairs = containers.pairs(b, content)
            return Items("list", tuple((there, forms[name](s.const(key), value)) for key, there, value in pairs))
        case "copy", []:
            return library.call(b, "builtins.dict", [table], {})
        case "update", [] | [_]:
            for source in (*given, Table(keywords)):  # type: ignore[arg-type]
                library.update(b, table, source)
            return s.NONE
        case "clear", []:
            for key, _, _ in containers.pairs(b, content):
                changes.set_item(b, table, s.const(key), MISSING)
            return s.NONE
    raise _refusal(content, name)


def _of_list(b: Builder, receiver: Value, content: Value, name: str, given: list[Value]) -> Value:
    if name in _CHANGES:
        answer: list[Value] = [s.NONE]

        def local(items: Items) -> Value:
            if name.startswith("pop"):
                answer[0] = containers.item(b, items, given[0] if given else s.const(-(name == "pop")))
            return _changed(b, items, name, given)

        def kept(history: Kept) -> Value:
            answer[0] = _changed_history(b, history, name, given)
            return s.NONE

        changes.change(b, receiver, local, kept)
        return answer[0]
    if name == "copy":
        return library.call(b, "builtins.list", [receiver], {})
    if name in ("index", "count") and len(given) == 1:
        return library.call(b, f"list.{name}", [receiver, *given], {})
    if name == "_asdict" and isinstance(content, Items):
        return b.allocate(Table(dict(zip(content.fields, content.values, strict=False))))
    raise _refusal(content, name)


def _changed(b: Builder, items: Items, name: str, given: list[Value]) -> Value:
    places = [s.value_of(value) if s.is_const(value) else MISSING for value in given]
    if items.kind != "list" or items.maxlen or len(items.entries) > 4 * MAX_UNROLLED:
        raise _refusal(items, name)
    b.spend(len(items.entries) // 50)
    match name, places:
        case "append", [_]:
            return replace(items, entries=(*items.entries, (s.TRUE, given[0])))
        case "extend", [_]:
            return replace(items, entries=items.entries + containers.items_of(b, given[0]).entries)
        case "insert", [0, _]:
            return replace(items, entries=((s.TRUE, given[1]), *items.entries))
        case "clear" | "reverse", []:
            return replace(items, entries=items.entries[::-1] if name == "reverse" else ())
        case "sort", []:
            return b.content(library.call(b, "builtins.sorted", [items], {}))
        case ("pop", [0] | [] | [-1]) | ("popleft", []):
            oldest = name == "popleft" or places == [0]
            return b.content(containers.item(b, items, Slice(s.ONE, None) if oldest else Slice(None, s.const(-1))))
    raise _refusal(items, name)


def _changed_history(b: Builder, history: Kept, name: str, given: list[Value]) -> Value:
    if name == "append" and len(given) == 1:
        return histories.append(b, history, given[0])
    if name == "clear":
        return histories.clear(b, history)
    if name == "popleft" or (name == "pop" and [getattr(one, "expr", None) for one in given] == [s.ZERO.expr]):
        return histories.pop_oldest(b, history)
    reason = f"A list that is kept between bars is changed by {name}(). Only append(), pop(0) and clear() are followed."
    b.memory.abandon(b, history.path, reason)
    return Opaque()
