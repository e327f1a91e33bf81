"""Python's statements."""

import ast
import builtins
from functools import partial

from fastcore.tree import Local
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import FALSE, NONE, TRUE, const
from jesse_bridge.translate.abstract.values import MISSING, Class, Items, Native, Opaque, Ordered, Ref, Scalar, Value
from jesse_bridge.translate.blockers import Blocked, Raised, UnknownEffect
from jesse_bridge.translate.data import containers, operators
from jesse_bridge.translate.evaluate import assignments, definitions, expressions, loops, modules
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.flow import Exit, onward
from jesse_bridge.translate.lower.trace import Catch, Trace
from jesse_bridge.translate.resolve.syntax import assigned_names

_UNSUPPORTED = {
    ast.With: ("A with block is not translated.", "Remove it. Strategies have no files to open."),
    ast.Global: ("A global variable that changes is not translated.", "Keep the value in self.vars."),
    ast.Nonlocal: ("nonlocal is not translated.", "Return the value from the inner function."),
}
_UNKNOWN = scalars.running(
    Local("unknown"), scalars.BOOL
)  # stands in for a blocked test, so that both sides are still checked


def run_block(trace: Trace, body: list[ast.stmt]) -> list[Exit]:
    return flow.chain(trace, (partial(_run, trace, statement) for statement in body))


def _run(trace: Trace, node: ast.stmt) -> list[Exit]:
    trace.spend()
    if trace.scope.file is None:
        trace.line = node.lineno
    try:
        return _dispatch(trace, node) or onward(trace) if not isinstance(node, _BRANCHING) else _branching(trace, node)
    except Blocked as blocked:
        report(trace, blocked, node)
        for name in assigned_names([node]):
            trace.bind(name, Opaque())
        return [Exit("return", trace.env, Opaque())] if isinstance(node, ast.Return) else onward(trace)


def report(trace: Trace, blocked: Blocked, node: ast.AST) -> None:
    if blocked.line is None:
        blocked.line = trace.line
        if blocked.reason and trace.scope.file:
            blocked.reason += f" It is on line {getattr(node, 'lineno', '?')} of {trace.scope.file}."
    trace.report(blocked)


_BRANCHING = (ast.If, ast.For, ast.While, ast.Try, ast.Match, ast.With)


def _branching(trace: Trace, node: ast.stmt) -> list[Exit]:
    match node:
        case ast.If() if trace.effects.only_logs(node) and not trace.catches:
            return onward(trace)
        case ast.If():
            return flow.fork(
                trace,
                _test(trace, node.test),
                lambda: run_block(trace, node.body),
                lambda: run_block(trace, node.orelse),
            )
        case ast.For():
            return loops.run_for(trace, node)
        case ast.While():
            return loops.run_while(trace, node)
        case ast.Try():
            return _try(trace, node)
        case ast.Match():
            return _match(trace, trace.evaluate(node.subject), node.cases)
        case ast.With(items=[ast.withitem(ast.Call(function), None)]):
            if trace.evaluate(function) in (Native("numpy.errstate"), Native("warnings.catch_warnings")):
                return run_block(trace, node.body)
    raise Blocked(*_UNSUPPORTED[ast.With])


def _dispatch(trace: Trace, node: ast.stmt) -> list[Exit] | None:
    match node:
        case ast.Return(value):
            result = trace.settle(_deferred(trace, value)) if value else NONE
            return [Exit("return", trace.env, result)]
        case ast.Break() | ast.Continue():
            return [Exit("break" if isinstance(node, ast.Break) else "continue", trace.env)]
        case ast.Assign() if assignments.trims(trace, node):
            pass
        case ast.Assign(targets, value):
            result = trace.settle(_deferred(trace, value), getattr(targets[0], "id", "value"))
            for target in targets:
                assignments.assign(trace, target, result)
        case ast.AnnAssign(target, _, value):
            if value:
                assignments.assign(trace, target, trace.settle(_deferred(trace, value)))
        case ast.AugAssign():
            assignments.augment(trace, node)
        case ast.Expr(value):
            expressions.evaluate_for_effect(trace, value)
        case ast.Assert(test):
            trace.guard(scalars.negate(_test(trace, test)), AssertionError, "an assertion fails")
        case ast.Raise(exception):
            _raise(trace, exception)
        case ast.Delete(targets):
            for target in targets:
                assignments.assign(trace, target, MISSING)
        case ast.FunctionDef(name):
            trace.bind(name, definitions.function(trace, node))
        case ast.ClassDef(name):
            trace.bind(name, definitions.define_class(trace, node))
        case ast.Import() | ast.ImportFrom():
            for name, module in modules.imported(trace, node):
                trace.bind(name, module)
        case ast.Pass():
            pass
        case _:
            other = (
                f"The {type(node).__name__} statement is not translated.",
                "Use plain functions and if statements.",
            )
            raise Blocked(*_UNSUPPORTED.get(type(node), other))
    return None


def _test(trace: Trace, node: ast.expr) -> Scalar:
    try:
        return trace.settle(expressions.test(trace, node), "test")
    except Blocked as blocked:
        report(trace, blocked, node)
        return _UNKNOWN


def _deferred(trace: Trace, node: ast.expr) -> Value:
    """Evaluate a value to be stored. If that has no effects, a blocker counts only once the value is needed."""
    if trace.catches or trace.effects.has_effects(node):
        return trace.evaluate(node)
    line = trace.line
    try:
        with trace.using(tentative=True):
            return trace.evaluate(node)
    except Blocked as blocked:
        if trace.tentative or isinstance(blocked, UnknownEffect):
            raise
        return Opaque(blocked.reason, blocked.rewrite, blocked.line or trace.line or line)


def _exception(trace: Trace, node: ast.expr) -> list[type | None]:
    """The built-in exceptions that an expression names. None stands for any other."""
    if isinstance(node, ast.Tuple):
        return [found for part in node.elts for found in _exception(trace, part)]
    named = trace.evaluate(node.func if isinstance(node, ast.Call) else node)
    found = getattr(builtins, named.name.removeprefix("builtins."), None) if isinstance(named, Native) else None
    if not isinstance(named, Native | Class):
        raise Blocked("This exception is not named by its class.", "Write raise ValueError('why').")
    return [found if isinstance(found, type) else None]


def _raise(trace: Trace, node: ast.expr | None) -> None:
    caught_again = node is None or (isinstance(node, ast.Name) and node.id in trace.scope.local_names)
    exception = None if node is None or caught_again else _exception(trace, node)[0]
    if exception is None and trace.catches:
        raise Blocked("Only built-in exceptions are followed inside try.", "Raise ValueError, or return early.")
    texts = [part.value for part in getattr(node, "args", ()) if isinstance(part, ast.Constant)]
    trace.throw(exception or Exception, str(texts[0])[:200] if texts else "raised by the strategy")


def _try(trace: Trace, node: ast.Try) -> list[Exit]:
    if node.finalbody:
        raise Blocked("A finally clause is not translated.", "Put its statements after the try.")
    catches = []
    for handler in node.handlers:
        named = _exception(trace, handler.type) if handler.type else [BaseException]
        catches.append(Catch(tuple(filter(None, named)), trace.variable(FALSE, "caught")))
    before, replaced = dict(trace.env), dict(trace.replaced_at)
    with trace.using(catches=[*trace.catches, *reversed(catches)]):
        exits = run_block(trace, node.body)

    def handle(catch: Catch, handler: ast.ExceptHandler) -> list[Exit]:
        # Which of the places raised is not known here, so only what they all agree on is.
        unsure = trace.opaque("This was being set when an exception was caught.", "Set it again in the except clause.")
        trace.env = {}
        for key in dict.fromkeys(key for env in catch.raised_from for key in env):
            first, *others = (env.get(key) for env in catch.raised_from)
            if first and all(other is first for other in others):
                trace.env[key] = first
            elif isinstance(key, Ref | Ordered) or key[0] not in ("fact", "kept", "replaced"):  # type: ignore[index]
                trace.env[key] = unsure
        trace.env |= trace.replaced_since(replaced)
        if handler.name:
            trace.bind(
                handler.name,
                trace.opaque("A decision depends on a caught exception.", "Catch each type in its own clause."),
            )
        return run_block(trace, handler.body)

    def finish(remaining: list[tuple[Catch, ast.ExceptHandler]]) -> list[Exit]:
        if not remaining:
            return flow.chain(trace, [lambda: exits, lambda: run_block(trace, node.orelse)])
        catch, handler = remaining[0]
        return flow.fork(trace, catch.flag, lambda: handle(catch, handler), lambda: finish(remaining[1:]))

    trace.env = dict(before)
    try:
        return finish([pair for pair in zip(catches, node.handlers, strict=True) if pair[0].raised_from])
    except Raised:
        return []


def _match(trace: Trace, subject: Value, cases: list[ast.match_case]) -> list[Exit]:
    if not cases:
        return onward(trace)
    case = cases[0]
    test = _matches(trace, subject, case.pattern)
    if (guard := case.guard) is not None:
        test = trace.scalar(trace.branch(test, lambda: expressions.test(trace, guard), lambda: FALSE))
    return flow.fork(trace, test, lambda: run_block(trace, case.body), lambda: _match(trace, subject, cases[1:]))


def _matches(trace: Trace, subject: Value, pattern: ast.pattern) -> Scalar:
    match pattern:
        case ast.MatchValue(value):
            return operators.truth(trace, operators.binary(trace, "eq", subject, trace.evaluate(value)))
        case ast.MatchSingleton(constant):
            return operators.identical(trace, subject, const(constant))
        case ast.MatchOr(patterns):
            return scalars.some(*(_matches(trace, subject, one) for one in patterns))
        case ast.MatchAs(None, None):
            return TRUE
        case ast.MatchSequence(patterns) if isinstance(subject, Items) and subject.kind == "tuple":
            values = containers.fixed_values(trace, subject)
            tests = [_matches(trace, value, one) for value, one in zip(values, patterns, strict=False)]
            return scalars.every(const(len(values) == len(patterns)), *tests)
    raise Blocked("Only constant patterns and _ are translated.", "Use if and elif.")
