"""Calls. The strategy's own functions are inlined."""

from jesse_bridge.translate.abstract.scalars import NONE
from jesse_bridge.translate.abstract.values import (
    MISSING,
    STRATEGY,
    Class,
    Factory,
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
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import sequences, storing
from jesse_bridge.translate.library import dispatch, methods, table
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.trace import Trace
from jesse_bridge.translate.resolve import syntax

_MAX_NESTED_CALLS = 30


def call(trace: Trace, callee: Value, positional: list[Value], keywords: dict[str, Value]) -> Value:
    def of(one: Value) -> Value:
        match one:
            case _ if table.is_logging(one):
                return NONE
            case Function():
                return _invoke(trace, one, positional, keywords)
            case Method(receiver, Function() as function):
                return _invoke(trace, function, [receiver, *positional], keywords)
            case Method(receiver, str() as name):
                return methods.call(trace, receiver, name, positional, keywords)
            case Native(name):
                return dispatch.call(trace, name, positional, keywords)
            case Class():
                return _instance(trace, one, positional, keywords)
            case Opaque():
                return dispatch.unknown_call(trace, one, [*positional, *keywords.values()])
            case Scalar():
                trace.throw(TypeError, "a value is called as if it were a function")
        raise Blocked(f"Calling {one.noun} is not translated.", "Leave out the parentheses after a property.")

    return trace.split(callee, of)


def _invoke(trace: Trace, function: Function, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if not (function.cached and trace.hook):
        return _inline(trace, function, positional, keywords)
    route = positional[0].route if positional and isinstance(positional[0], Kept) else None
    if route is None:
        raise Blocked("@cached works only on the strategy's own methods.", "Remove @cached.")
    arguments = [*positional[1:], *keywords.values()]
    if not all(isinstance(one, Scalar) and one.stage == 0 for one in arguments):
        raise Blocked("A @cached method is called with arguments that vary.", "Remove @cached: it gains nothing here.")
    key = (function.name, function.line, *keywords, *(trace.scalar(one).expr for one in arguments))
    return storing.cached(trace, route, key, lambda: _inline(trace, function, positional, keywords))


def _inline(trace: Trace, function: Function, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if trace.calls >= _MAX_NESTED_CALLS:
        raise Blocked(
            f"{function.name} calls itself, or calls are nested too deeply.", "Write the recursion as a loop."
        )
    arguments = _bound(trace, function, positional, keywords)
    names = frozenset(arguments) | syntax.local_names(*function.body)
    scope = Scope(function.scope, None, names, function.scope.file, function, positional[0] if positional else None)
    trace.env.update({(scope, name): value for name, value in arguments.items()})
    line = trace.line
    with trace.using(scope=scope, calls=trace.calls + 1, callers=trace.site):
        exits = trace.run(function.body)
    for one in exits if not scope.captured else ():
        for name in names:
            one.env.pop((scope, name), None)
    trace.line = line
    return flow.join(trace, exits)


def _bound(trace: Trace, function: Function, positional: list[Value], keywords: dict[str, Value]) -> dict[str, Value]:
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
        trace.throw(TypeError, f"{function.name}() does not take these arguments")
    if signature.vararg:
        bound[signature.vararg.arg] = sequences.sequence("tuple", positional[len(ordered) :])
    if signature.kwarg:
        bound[signature.kwarg.arg] = trace.allocate(Table(extra))  # type: ignore[arg-type]
    return bound


def _instance(trace: Trace, cls: Class, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if STRATEGY in cls.lineage or cls.style == "enum":
        raise Blocked(f"Calling {cls.name} is not translated.", "Use self, or name the enum's member.")
    fields: dict[str, Value] = {}
    if cls.style != "plain":
        fields = {name: cls.find(name) or MISSING for name in cls.fields}
        fields |= dict(zip(cls.fields, positional, strict=False)) | keywords
        fields = {name: trace.call(one.make) if isinstance(one, Factory) else one for name, one in fields.items()}
        if len(positional) > len(cls.fields) or len(fields) > len(cls.fields) or MISSING in fields.values():
            trace.throw(TypeError, f"{cls.name}() does not take these arguments")
    if cls.style == "namedtuple":
        return sequences.sequence("tuple", fields.values(), cls.fields)
    instance = trace.allocate(Table(fields, cls))  # type: ignore[arg-type]
    starter, arguments = ("__init__", (positional, keywords)) if cls.style == "plain" else ("__post_init__", ([], {}))
    if cls.find(starter):
        call(trace, trace.attribute(instance, starter), *arguments)
    return instance
