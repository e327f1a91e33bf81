"""Loops that fill new arrays bar by bar. If no turn depends on another, the last turn's formula serves every bar."""

import ast
from copy import deepcopy
from dataclasses import replace
from typing import cast

from fastcore.tree import Statement
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.scalars import ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import CONSTANT, MARKET, Chart, Native, Scalar, Scope, Series, Span, Value
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.data import numeric, timeseries
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.trace import Trace
from jesse_bridge.translate.resolve.syntax import assigned_names

_FILLERS = {"zeros": 0.0, "ones": 1.0, "full": None, "zeros_like": 0.0, "ones_like": 1.0, "full_like": None}
_PLAIN = (ast.If, ast.Assign, ast.AugAssign, ast.Continue, ast.Pass)
_ACTIVE = (ast.Call, ast.Attribute, ast.NamedExpr)
_COUNT = timeseries.length(timeseries.candles(Chart()))


def grouped(body: list[ast.stmt]) -> list[list[ast.stmt]]:
    """Statements one by one, except that a loop goes with the new arrays just before it, which nothing else holds."""
    groups: list[list[ast.stmt]] = []
    for statement in reversed(body):
        if groups and isinstance(groups[-1][-1], ast.For) and _new_array(statement):
            groups[-1].insert(0, statement)
        else:
            groups.append([statement])
    return groups[::-1]


def run(trace: Trace, group: list[ast.stmt]) -> bool:
    """Translate new arrays and the loop that fills them, or leave no trace and answer no."""
    *earlier, loop = group
    assert isinstance(loop, ast.For)
    made = dict(filter(None, map(_new_array, earlier)))
    if not (trace.hook and isinstance(loop.target, ast.Name)) or loop.orelse or trace.scope.names is not None:
        return False
    parts = (getattr(part, "func", part) for one in group for part in ast.walk(one) if isinstance(part, _ACTIVE))
    if len(made) < len(earlier) or any(map(trace.effects.has_effects, parts)):
        return False
    if trace.scope.file is None:
        trace.line = loop.lineno
    # What is known about the newest bar does not hold on the others.
    env = {key: value for key, value in trace.env.items() if not (isinstance(key, tuple) and key[0] == "fact")}
    block: list[Statement] = []
    try:
        with trace.using(block=block, env=env, tentative=True):
            turn = _Turn(trace, loop, loop.target.id, made)
            values = turn.values()
    except (Blocked, Raised):
        return False
    if block:  # a turn that can fail would have to be tried on every bar
        return False
    trace.assume(turn.in_range, "this loop's indexes to lie within its arrays")
    for name in assigned_names([loop]):
        trace.bind(name, trace.opaque("This is read after the loop that fills an array.", "Work it out again."))
    for name, value in values.items():
        trace.bind(name, _series(value))
    return True


def _series(newest: Scalar) -> Series:
    return Series(lambda back: timeseries.lagged(newest, back, Chart()), Chart(), ZERO, ZERO)


def _new_array(statement: ast.stmt) -> tuple[str, ast.Call] | None:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(_, maker)) as call) if maker in _FILLERS:
            return name, call
    return None


def _require(holds: object) -> None:
    if not holds:
        raise Blocked("This loop does not fill an array from each bar's own past.")


def _is_whole(value: Value) -> bool:
    return (
        isinstance(value, Series)
        and value.rolling
        and value.back.stage == CONSTANT
        and timeseries.length(value).expr is _COUNT.expr
    )


class _Turn(ast.NodeTransformer):
    """The loop's last turn, in which all that it reads from outside is replaced by names of its own."""

    def __init__(self, trace: Trace, loop: ast.For, counter: str, made: dict[str, ast.Call]) -> None:
        self.trace, self.loop, self.counter = trace, loop, counter
        self.fillers: dict[str, Scalar] = {}
        for name, call in made.items():
            self.fillers[name] = self._filler(call)
            trace.bind(name, _series(self.fillers[name]))
        span = trace.evaluate(loop.iter)
        _require(isinstance(span, Span) and span.step == 1 and span.stop.expr is _COUNT.expr)
        assert isinstance(span, Span)
        self.start, self.in_range = span.start, TRUE
        self._not_negative(self.start)
        own = assigned_names(loop.body)
        _require({*own}.isdisjoint((counter, *made)) and counter not in made)
        self.moving = {counter, *own, *made}
        self.names: dict[str, Value] = dict.fromkeys(self.moving, trace.opaque("One turn depends on another."))
        self.names |= {f"{name}[]": filler for name, filler in self.fillers.items()}

    def values(self) -> dict[str, Scalar]:
        trace = self.trace
        body = [cast(ast.stmt, self.visit(deepcopy(statement))) for statement in self.loop.body]
        scope = Scope(trace.scope, None, frozenset(self.names), trace.scope.file)
        trace.env.update({(scope, name): value for name, value in self.names.items()})
        with trace.using(scope=scope):
            flow.join(trace, trace.run(body))
        reached = TRUE if self.start.equals(0) else scalars.compare("gt", _COUNT, self.start)
        values = {name: numeric.real(trace, trace.env[scope, f"{name}[]"]) for name in self.fillers}
        _require(all(value.stage == MARKET for value in values.values()))
        return {
            name: scalars.typed(scalars.choose(reached, one, self.fillers[name]), scalars.NP_FLOAT)
            for name, one in values.items()
        }

    def _filler(self, call: ast.Call) -> Scalar:
        assert isinstance(call.func, ast.Attribute)
        maker, default = call.func.attr, _FILLERS[call.func.attr]
        _require(self.trace.evaluate(call.func) == Native(f"numpy.{maker}"))
        _require(not call.keywords and len(call.args) == 1 + (default is None))
        shape, *given = (self.trace.evaluate(argument) for argument in call.args)
        filler = numeric.real(self.trace, given[0]) if given else const(default)
        if maker.endswith("_like"):
            _require(_is_whole(shape))
            assert isinstance(shape, Series)
            kinds = self.trace.scalar(shape.element(ZERO)).kinds
        else:
            _require(self.trace.scalar(shape).expr is _COUNT.expr)
            kinds = filler.kinds
        _require(filler.stage == CONSTANT and kinds <= scalars.FLOAT | scalars.NP_FLOAT)
        return scalars.typed(filler, scalars.NP_FLOAT)

    def _not_negative(self, count: Scalar) -> None:
        _require(count.stage == CONSTANT and self.trace.bounds(count)[0] >= 0)
        self.in_range = scalars.every(self.in_range, scalars.compare("ge", count, ZERO))

    def _moves(self, node: ast.AST) -> bool:
        return any(isinstance(part, ast.Name) and part.id in self.moving for part in ast.walk(node))

    def _named(self, node: ast.AST, value: Value) -> ast.Name:
        name = f"[{len(self.names)}]"
        self.names[name] = value
        return ast.copy_location(ast.Name(name, ast.Load()), node)

    def visit(self, node: ast.AST) -> ast.AST:
        _require(not isinstance(node, ast.stmt) or isinstance(node, _PLAIN))
        _require(not isinstance(node, ast.comprehension | ast.Lambda))
        match node:
            case ast.Subscript(ast.Name(name), ast.Name(self.counter), context) if name in self.fillers:
                # An array would hand a number back as its own type, so an element is only ever stored.
                _require(isinstance(context, ast.Store))
                return ast.copy_location(ast.Name(f"{name}[]", context), node)
            case ast.AugAssign(target) if not isinstance(target, ast.Name):
                _require(False)
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                _require(False)
            case ast.Name() | ast.Attribute() | ast.Subscript() if not self._moves(node):
                value = self.trace.evaluate(node)
                _require(isinstance(value, Native) or (isinstance(value, Scalar) and value.stage == CONSTANT))
                return self._named(node, value)
            case ast.Subscript(owner, key) if not self._moves(owner):
                return self._named(node, self._read(self.trace.evaluate(owner), key))
        return self.generic_visit(node)

    def _read(self, series: Value, key: ast.expr) -> Value:
        """An element or a slice that lies a fixed way behind the counter."""
        _require(_is_whole(series))
        assert isinstance(series, Series)
        if isinstance(key, ast.Tuple):
            _require(series.is_candles and len(key.elts) == 2 and isinstance(key.elts[1], ast.Constant))
            return self._read(timeseries.column(self.trace, series, self.trace.evaluate(key.elts[1])), key.elts[0])
        if not isinstance(key, ast.Slice):
            return timeseries.at(self.trace, series, self._behind(key))
        _require(key.lower and key.upper and not key.step and not series.is_list)
        assert key.lower and key.upper
        size = total(self._behind(key.lower), ONE)
        trimmed = total(self._offset(key.upper), ONE)
        self._not_negative(trimmed)
        self._not_negative(total(size, const(-1), minus=trimmed))
        return replace(series, back=total(series.back, trimmed), dropped=trimmed, limit=total(size, minus=trimmed))

    def _behind(self, index: ast.expr) -> Scalar:
        back = self._offset(index)
        self._not_negative(back)
        self._not_negative(total(self.start, minus=back))  # a negative index would read the array's other end
        return back

    def _offset(self, index: ast.expr) -> Scalar:
        """By how much an index such as ``i - period + 1`` is less than the counter."""
        match index:
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right) if not self._moves(right):
                step = self.trace.scalar(self.trace.evaluate(right))
                _require(step.kinds <= scalars.INT | scalars.NP_INT and step.stage == CONSTANT)
                offset = self._offset(left)
                return total(offset, step) if isinstance(operator, ast.Sub) else total(offset, minus=step)
        _require(isinstance(index, ast.Name) and index.id == self.counter)
        return ZERO
