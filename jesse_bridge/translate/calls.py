"""Calls. The strategy's own functions are inlined."""

from jesse_bridge.translate import attributes, containers, flow, library, methods, statements
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.values import (
    MISSING,
    STRATEGY,
    Class,
    Function,
    Kept,
    Method,
    Native,
    Opaque,
    Scalar,
    Scope,
    Table,
    Value,
)

_MAX_NESTED_CALLS = 24


def call(b: Builder, callee: Value, positional: list[Value], keywords: dict[str, Value]) -> Value:
    def of(one: Value) -> Value:
        match one:
            case _ if library.is_logging(one):
                return s.NONE
            case Function():
                return _invoke(b, one, positional, keywords)
            case Method(receiver, Function() as function):
                return _invoke(b, function, [receiver, *positional], keywords)
            case Method(receiver, str() as name):
                return methods.call(b, receiver, name, positional, keywords)
            case Native(name):
                return library.call(b, name, positional, keywords)
            case Class():
                return _instance(b, one, positional, keywords)
            case Opaque():
                return library.unknown_call(b, one, [*positional, *keywords.values()])
            case Scalar():
                b.throw(TypeError, "a value is called as if it were a function")
        raise Blocked(f"Calling {one.noun} is not translated.", "Leave out the parentheses after a property.")

    return b.split(callee, of)


def _invoke(b: Builder, function: Function, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if not (function.cached and b.hook):
        return _inline(b, function, positional, keywords)
    if not (positional and isinstance(positional[0], Kept) and not positional[0].path):
        raise Blocked("@cached works only on the strategy's own methods.", "Remove @cached.")
    arguments = [*positional[1:], *keywords.values()]
    if not all(isinstance(one, Scalar) and one.stage == 0 for one in arguments):
        raise Blocked("A @cached method is called with arguments that vary.", "Remove @cached: it gains nothing here.")
    key = (function.name, function.line, *keywords, *(b.scalar(one).expr for one in arguments))
    return b.memory.cached(b, key, lambda: _inline(b, function, positional, keywords))


def _inline(b: Builder, function: Function, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if b.calls >= _MAX_NESTED_CALLS:
        raise Blocked(
            f"{function.name} calls itself, or calls are nested too deeply.", "Write the recursion as a loop."
        )
    arguments = _bound(b, function, positional, keywords)
    names = frozenset(arguments) | b.project.local_names(function)
    scope = Scope(function.scope, None, names, function.scope.file, function, positional[0] if positional else None)
    b.env.update({(scope, name): value for name, value in arguments.items()})
    line = b.line
    with b.using(scope=scope, calls=b.calls + 1):
        exits = statements.run_block(b, function.body)
    for one in exits if not scope.captured else ():
        for name in names:
            one.env.pop((scope, name), None)
    b.line = line
    return flow.join(b, exits)


def _bound(b: Builder, function: Function, positional: list[Value], keywords: dict[str, Value]) -> dict[str, Value]:
    signature = function.arguments
    ordered = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
    names = [*ordered, *(argument.arg for argument in signature.kwonlyargs)]
    given = dict(zip(ordered, positional, strict=False))
    extra = {name: value for name, value in keywords.items() if name not in names}
    bound = {**function.defaults, **given, **{name: value for name, value in keywords.items() if name in names}}
    if (
        (len(positional) > len(ordered) and not signature.vararg)
        or (extra and not signature.kwarg)
        or given.keys() & keywords.keys()
        or len(bound) < len(names)
    ):
        if function.scope.file == "":
            raise Blocked(f"{function.name}() is not translated with these arguments.", "Leave out the optional ones.")
        b.throw(TypeError, f"{function.name}() does not take these arguments")
    if signature.vararg:
        bound[signature.vararg.arg] = containers.sequence("tuple", positional[len(ordered) :])
    if signature.kwarg:
        bound[signature.kwarg.arg] = b.allocate(Table(extra))  # type: ignore[arg-type]
    return bound


def _instance(b: Builder, cls: Class, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if STRATEGY in cls.lineage or cls.style == "enum":
        raise Blocked(f"Calling {cls.name} is not translated.", "Use self, or name the enum's member.")
    fields: dict[str, Value] = {}
    if cls.style != "plain":
        fields = {name: cls.find(name) or MISSING for name in cls.fields}
        fields |= dict(zip(cls.fields, positional, strict=False)) | keywords
        if len(positional) > len(cls.fields) or len(fields) > len(cls.fields) or MISSING in fields.values():
            b.throw(TypeError, f"{cls.name}() does not take these arguments")
    if cls.style == "namedtuple":
        return containers.sequence("tuple", fields.values(), cls.fields)
    instance = b.allocate(Table(fields, cls))  # type: ignore[arg-type]
    starter, arguments = ("__init__", (positional, keywords)) if cls.style == "plain" else ("__post_init__", ([], {}))
    if cls.find(starter):
        call(b, attributes.get_attribute(b, instance, starter), *arguments)
    return instance
