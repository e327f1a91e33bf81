"""Python's statements."""

import ast
import builtins
from collections.abc import Callable
from functools import partial

from fastcore.tree import Local
from jesse_bridge.translate import (
    attributes,
    calls,
    changes,
    containers,
    definitions,
    expressions,
    fills,
    flow,
    loops,
    operators,
)
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked, Raised, UnknownEffect
from jesse_bridge.translate.builder import Builder, Catch
from jesse_bridge.translate.flow import Exit, onward
from jesse_bridge.translate.syntax import assigned_names
from jesse_bridge.translate.values import MISSING, Class, Items, Kept, Method, Native, Opaque, Ref, Scalar, Value

_UNSUPPORTED = {
    ast.With: ("A with block is not translated.", "Remove it. Strategies have no files to open."),
    ast.Global: ("A global variable that changes is not translated.", "Keep the value in self.vars."),
    ast.Nonlocal: ("nonlocal is not translated.", "Return the value from the inner function."),
}
_UNKNOWN = s.running(Local("unknown"), s.BOOL)  # stands in for a blocked test, so that both sides are still checked


def run_block(b: Builder, body: list[ast.stmt]) -> list[Exit]:
    return flow.chain(b, (partial(_run_group, b, group) for group in fills.grouped(body)))


def _run_group(b: Builder, group: list[ast.stmt]) -> list[Exit]:
    if len(group) == 1:
        return _run(b, group[0])
    return onward(b) if fills.run(b, group) else flow.chain(b, (partial(_run, b, statement) for statement in group))


def _run(b: Builder, node: ast.stmt) -> list[Exit]:
    b.spend()
    if b.scope.file is None:
        b.line = node.lineno
    try:
        return _dispatch(b, node) or onward(b) if not isinstance(node, _BRANCHING) else _branching(b, node)
    except Blocked as blocked:
        report(b, blocked, node)
        for name in assigned_names([node]):
            bind(b, name, Opaque())
        return [Exit("return", b.env, Opaque())] if isinstance(node, ast.Return) else onward(b)


def report(b: Builder, blocked: Blocked, node: ast.AST) -> None:
    if blocked.line is None:
        blocked.line = b.line
        if blocked.reason and b.scope.file:
            blocked.reason += f" It is on line {getattr(node, 'lineno', '?')} of {b.scope.file}."
    b.report(blocked)


_BRANCHING = (ast.If, ast.For, ast.While, ast.Try, ast.Match, ast.With)


def _branching(b: Builder, node: ast.stmt) -> list[Exit]:
    match node:
        case ast.If() if b.project.only_logs(node) and not b.catches:
            return onward(b)
        case ast.If():
            return flow.fork(b, _test(b, node.test), lambda: run_block(b, node.body), lambda: run_block(b, node.orelse))
        case ast.For():
            return loops.run_for(b, node)
        case ast.While():
            return loops.run_while(b, node)
        case ast.Try():
            return _try(b, node)
        case ast.Match():
            return _match(b, expressions.evaluate(b, node.subject), node.cases)
        case ast.With(items=[ast.withitem(ast.Call(function), None)]):
            if expressions.evaluate(b, function) in (Native("numpy.errstate"), Native("warnings.catch_warnings")):
                return run_block(b, node.body)
    raise Blocked(*_UNSUPPORTED[ast.With])


def _dispatch(b: Builder, node: ast.stmt) -> list[Exit] | None:
    match node:
        case ast.Return(value):
            result = b.settle(_deferred(b, value)) if value else s.NONE
            return [Exit("return", b.env, result)]
        case ast.Break() | ast.Continue():
            return [Exit("break" if isinstance(node, ast.Break) else "continue", b.env)]
        case ast.Assign(targets, value):
            result = b.settle(_deferred(b, value), getattr(targets[0], "id", "value"))
            for target in targets:
                assign(b, target, result)
        case ast.AnnAssign(target, _, value):
            if value:
                assign(b, target, b.settle(_deferred(b, value)))
        case ast.AugAssign():
            _augment(b, node)
        case ast.Expr(value):
            expressions.evaluate_for_effect(b, value)
        case ast.Assert(test):
            b.guard(s.negate(_test(b, test)), AssertionError, "an assertion fails")
        case ast.Raise(exception):
            _raise(b, exception)
        case ast.Delete(targets):
            for target in targets:
                assign(b, target, MISSING)
        case ast.FunctionDef(name):
            bind(b, name, definitions.function(b, node))
        case ast.ClassDef(name):
            bind(b, name, definitions.define_class(b, node))
        case ast.Import() | ast.ImportFrom():
            for name, module in b.project.imported(b, node):
                bind(b, name, module)
        case ast.Pass():
            pass
        case _:
            other = (
                f"The {type(node).__name__} statement is not translated.",
                "Use plain functions and if statements.",
            )
            raise Blocked(*_UNSUPPORTED.get(type(node), other))
    return None


def _test(b: Builder, node: ast.expr) -> Scalar:
    try:
        return b.settle(expressions.test(b, node), "test")
    except Blocked as blocked:
        report(b, blocked, node)
        return _UNKNOWN


def _deferred(b: Builder, node: ast.expr) -> Value:
    """Evaluate a value to be stored. If that has no effects, a blocker counts only once the value is needed."""
    if b.catches or b.project.has_effects(node):
        return expressions.evaluate(b, node)
    line = b.line
    try:
        with b.using(tentative=True):
            return expressions.evaluate(b, node)
    except Blocked as blocked:
        if b.tentative or isinstance(blocked, UnknownEffect):
            raise
        return Opaque(blocked.reason, blocked.rewrite, blocked.line or b.line or line)


def bind(b: Builder, name: str, value: Value) -> None:
    if b.scope.names is None:
        b.env[b.scope, name] = value
    else:
        b.scope.names[name] = value


def assign(b: Builder, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            bind(b, name, value)
        case ast.Attribute(owner, name):
            attributes.set_attribute(b, expressions.evaluate(b, owner), name, value)
        case ast.Subscript(owner, key):
            _set_item(b, expressions.evaluate(b, owner), expressions.evaluate(b, key), value)
        case ast.Tuple(parts) | ast.List(parts):
            for part, one in zip(parts, _unpacked(b, value, parts), strict=True):
                assign(b, part.value if isinstance(part, ast.Starred) else part, one)


def _set_item(b: Builder, owner: Value, key: Value, value: Value) -> None:
    if value is MISSING:
        popped = attributes.get_attribute(b, owner, "pop")
        b.split(popped, lambda method: calls.call(b, method, [key], {}))
    else:
        changes.set_item(b, owner, key, value)


def _unpacked(b: Builder, value: Value, parts: list[ast.expr]) -> list[Value]:
    star = next((place for place, part in enumerate(parts) if isinstance(part, ast.Starred)), None)

    def of(one: Value) -> Value:
        if isinstance(one, Opaque):
            return containers.sequence("tuple", [one] * len(parts))
        items = containers.items_of(b, one)
        if star is None:
            wrong = s.negate(s.equal(containers.length(b, items), s.const(len(parts))))
            b.guard(wrong, ValueError, f"{len(parts)} values are needed to unpack")
            return containers.sequence("tuple", [containers.item(b, items, s.const(at)) for at in range(len(parts))])
        values = containers.fixed_values(b, items)
        end = len(values) - (len(parts) - star - 1)
        if end < star:
            b.throw(ValueError, "there are too few values to unpack")
        rest = b.allocate(containers.sequence("list", values[star:end]))
        return containers.sequence("tuple", [*values[:star], rest, *values[end:]])

    return containers.fixed_values(b, b.split(value, of))


def _augment(b: Builder, node: ast.AugAssign) -> None:
    target = node.target
    write: Callable[[Value], None]
    if isinstance(target, ast.Attribute):
        owner = expressions.evaluate(b, target.value)
        old, write = (
            attributes.get_attribute(b, owner, target.attr),
            partial(attributes.set_attribute, b, owner, target.attr),
        )
    elif isinstance(target, ast.Subscript):
        owner, key = expressions.evaluate(b, target.value), expressions.evaluate(b, target.slice)
        old, write = containers.item(b, owner, key), partial(changes.set_item, b, owner, key)
    else:
        old, write = expressions.evaluate(b, target), partial(assign, b, target)
    operand = expressions.evaluate(b, node.value)

    def of(one: Value) -> Value:
        content = b.content(one)
        if isinstance(node.op, ast.Add) and getattr(content, "kind", None) in ("list", "history"):
            calls.call(b, Method(one, "extend"), [operand], {})
            return one
        if isinstance(one, Ref | Kept) or not isinstance(one, Scalar | Opaque | Items):
            raise Blocked("Changing an array in place is not translated.", "Write x = x + y, which makes a new one.")
        return operators.binary(b, expressions.operator_name(node.op), one, operand)

    write(b.settle(b.split(old, of)))


def _exception(b: Builder, node: ast.expr) -> list[type | None]:
    """The built-in exceptions that an expression names. None stands for any other."""
    if isinstance(node, ast.Tuple):
        return [found for part in node.elts for found in _exception(b, part)]
    named = expressions.evaluate(b, node.func if isinstance(node, ast.Call) else node)
    found = getattr(builtins, named.name.removeprefix("builtins."), None) if isinstance(named, Native) else None
    if not isinstance(named, Native | Class):
        raise Blocked("This exception is not named by its class.", "Write raise ValueError('why').")
    return [found if isinstance(found, type) else None]


def _raise(b: Builder, node: ast.expr | None) -> None:
    caught_again = node is None or (isinstance(node, ast.Name) and node.id in b.scope.local_names)
    exception = None if node is None or caught_again else _exception(b, node)[0]
    if exception is None and b.catches:
        raise Blocked("Only built-in exceptions are followed inside try.", "Raise ValueError, or return early.")
    texts = [part.value for part in getattr(node, "args", ()) if isinstance(part, ast.Constant)]
    b.throw(exception or Exception, str(texts[0])[:200] if texts else "raised by the strategy")


def _try(b: Builder, node: ast.Try) -> list[Exit]:
    if node.finalbody:
        raise Blocked("A finally clause is not translated.", "Put its statements after the try.")
    catches = []
    for handler in node.handlers:
        named = _exception(b, handler.type) if handler.type else [BaseException]
        catches.append(Catch(tuple(filter(None, named)), b.variable(s.FALSE, "caught")))
    before = dict(b.env)
    with b.using(catches=[*b.catches, *reversed(catches)]):
        exits = run_block(b, node.body)

    def handle(catch: Catch, handler: ast.ExceptHandler) -> list[Exit]:
        # Which of the places raised is not known here, so only what they all agree on is.
        unsure = b.opaque("This was being set when an exception was caught.", "Set it again in the except clause.")
        b.env = {}
        for key in dict.fromkeys(key for env in catch.raised_from for key in env):
            first, *others = (env.get(key) for env in catch.raised_from)
            if first and all(other is first for other in others):
                b.env[key] = first
            elif isinstance(key, Ref) or key[0] not in ("fact", "kept", "replaced"):  # type: ignore[index]
                b.env[key] = unsure
        b.memory.paths_lost = True
        if handler.name:
            bind(
                b,
                handler.name,
                b.opaque("A decision depends on a caught exception.", "Catch each type in its own clause."),
            )
        return run_block(b, handler.body)

    def finish(remaining: list[tuple[Catch, ast.ExceptHandler]]) -> list[Exit]:
        if not remaining:
            return flow.chain(b, [lambda: exits, lambda: run_block(b, node.orelse)])
        catch, handler = remaining[0]
        return flow.fork(b, catch.flag, lambda: handle(catch, handler), lambda: finish(remaining[1:]))

    b.env = dict(before)
    try:
        return finish([pair for pair in zip(catches, node.handlers, strict=True) if pair[0].raised_from])
    except Raised:
        return []


def _match(b: Builder, subject: Value, cases: list[ast.match_case]) -> list[Exit]:
    if not cases:
        return onward(b)
    case = cases[0]
    test = _matches(b, subject, case.pattern)
    if (guard := case.guard) is not None:
        test = b.scalar(b.branch(test, lambda: expressions.test(b, guard), lambda: s.FALSE))
    return flow.fork(b, test, lambda: run_block(b, case.body), lambda: _match(b, subject, cases[1:]))


def _matches(b: Builder, subject: Value, pattern: ast.pattern) -> Scalar:
    match pattern:
        case ast.MatchValue(value):
            return operators.truth(b, operators.binary(b, "eq", subject, expressions.evaluate(b, value)))
        case ast.MatchSingleton(constant):
            return operators.identical(b, subject, s.const(constant))
        case ast.MatchOr(patterns):
            return s.some(*(_matches(b, subject, one) for one in patterns))
        case ast.MatchAs(None, None):
            return s.TRUE
        case ast.MatchSequence(patterns) if isinstance(subject, Items) and subject.kind == "tuple":
            values = containers.fixed_values(b, subject)
            tests = [_matches(b, value, one) for value, one in zip(values, patterns, strict=False)]
            return s.every(s.const(len(values) == len(patterns)), *tests)
    raise Blocked("Only constant patterns and _ are translated.", "Use if and elif.")
