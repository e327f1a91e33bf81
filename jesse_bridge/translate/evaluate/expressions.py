"""Python's expressions."""

import ast
import builtins
from collections.abc import Iterable
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NONE, TRUE, const
from jesse_bridge.translate.abstract.values import (
    MISSING,
    Class,
    Items,
    Method,
    Module,
    Native,
    Opaque,
    Scalar,
    Scope,
    Slice,
    Super,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import changes, containers, numeric, operators
from jesse_bridge.translate.evaluate import calls, comprehensions, definitions
from jesse_bridge.translate.library import python, table
from jesse_bridge.translate.lower.trace import Trace

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.BitAnd: "bitand", ast.BitOr: "bitor", ast.BitXor: "bitxor", ast.Lt: "lt", ast.LtE: "le",
    ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.MatMult: "matmul",
}  # fmt: skip


def operator_name(node: ast.AST) -> str:
    if type(node) not in _OPERATORS:
        raise Blocked(f"The {type(node).__name__} operator is not translated.", "Use * or //.")
    return _OPERATORS[type(node)]


def evaluate(trace: Trace, node: ast.expr) -> Value:
    value = _evaluated(trace, node)
    return trace.current(value) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call) else value


def _evaluated(trace: Trace, node: ast.expr) -> Value:
    trace.spend()
    trace.place = node.lineno, node.col_offset
    if trace.scope.file is None:
        trace.line = node.lineno
    match node:
        case ast.Constant(value):
            return trace.opaque("... is not a value that is translated.") if value is ... else const(value)
        case ast.Name(name):
            return _named(trace, name)
        case ast.Attribute(owner, name):
            return trace.attribute(evaluate(trace, owner), name)
        case ast.Subscript(owner, key):
            return containers.item(trace, evaluate(trace, owner), evaluate(trace, key))
        case ast.Slice(start, stop, step):
            ends = [
                None if end is None else trace.scalar(evaluate(trace, end), "A slice's end")
                for end in (start, stop, step)
            ]
            return Slice(*(None if end and end.kinds == scalars.NOTHING else end for end in ends))
        case ast.BinOp(left, operator, right):
            return trace.settle(
                operators.binary(trace, operator_name(operator), evaluate(trace, left), evaluate(trace, right))
            )
        case ast.UnaryOp(ast.Not(), operand):
            return scalars.negate(test(trace, operand))
        case ast.UnaryOp(operator, operand):
            return operators.unary(trace, operator_name(operator), evaluate(trace, operand))
        case ast.BoolOp(operator, operands):
            return _short_circuit(trace, isinstance(operator, ast.And), operands)
        case ast.Compare(left, comparisons, operands):
            return _compare(trace, evaluate(trace, left), list(zip(comparisons, operands, strict=True)))
        case ast.IfExp(condition, then, otherwise):
            return trace.branch(
                trace.settle(test(trace, condition)), lambda: evaluate(trace, then), lambda: evaluate(trace, otherwise)
            )
        case ast.Call():
            return _call(trace, node, used=True)
        case ast.Tuple(parts):
            return _display(trace, "tuple", parts)
        case ast.List(parts):
            return _list(trace, parts)
        case ast.Set(parts):
            return trace.call("builtins.set", _display(trace, "set", parts))
        case ast.Dict(keys, values):
            return _dict(trace, zip(keys, values, strict=True))
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
            return comprehensions.run(trace, node)
        case ast.NamedExpr(target, value):
            trace.bind(target.id, result := trace.settle(evaluate(trace, value)))
            return result
        case ast.Lambda():
            return definitions.function(trace, node)
        case ast.JoinedStr(parts):
            return _text(trace, parts)
    raise Blocked(f"The {type(node).__name__} expression is not translated.", "Use lists and plain functions.")


def evaluate_for_effect(trace: Trace, node: ast.expr) -> None:
    if isinstance(node, ast.Call):
        _call(trace, node, used=False)
    elif not isinstance(node, ast.Constant):
        evaluate(trace, node)


def test(trace: Trace, node: ast.expr) -> Scalar:
    """The truth of an expression. Where only that matters, ``a and b`` need not join values of different forms."""
    if isinstance(node, ast.BoolOp):
        return trace.scalar(_short_circuit(trace, isinstance(node.op, ast.And), node.values, truth_only=True))
    return operators.truth(trace, evaluate(trace, node))


def _named(trace: Trace, name: str) -> Value:
    scope: Scope | None = trace.scope
    while scope:
        if name in scope.local_names:
            return trace.present(trace.env.get((scope, name), MISSING), UnboundLocalError, f"'{name}' has no value yet")
        if scope.names is not None and scope.names.get(name, MISSING) is not MISSING:
            return scope.names[name]
        for module in reversed(scope.star_imports):
            if isinstance(module, Module) and name in (module.scope.names or {}):
                return trace.attribute(module, name)
            if isinstance(module, Native) and table.is_known(f"{module.name}.{name}"):
                return table.named(f"{module.name}.{name}")
        scope = scope.parent
    if hasattr(builtins, name):
        return Native(f"builtins.{name}")
    raise Blocked(f"'{name}' is not defined.", "Define it, or import it by name.")


def _short_circuit(trace: Trace, is_and: bool, operands: list[ast.expr], truth_only: bool = False) -> Value:
    def operand(node: ast.expr) -> Value:
        return test(trace, node) if truth_only else evaluate(trace, node)

    if len(operands) == 1:
        return operand(operands[0])
    middle = (len(operands) + 1) // 2
    first = trace.settle(_short_circuit(trace, is_and, operands[:middle], truth_only))

    def of(left: Value) -> Value:
        return _then(trace, is_and, left, lambda: _short_circuit(trace, is_and, operands[middle:], truth_only))

    return trace.split(first, of)


def _then(trace: Trace, is_and: bool, left: Value, right: Any) -> Value:
    holds = operators.truth(trace, left)
    stop = left
    if isinstance(left, Scalar) and left.kinds <= scalars.BOOLS:
        stop = scalars.typed(const(not is_and), left.kinds)
    elif isinstance(left, Scalar) and not is_and and left.kinds > scalars.NOTHING:
        stop = scalars.without_none(left)
    return trace.branch(holds, right, lambda: stop) if is_and else trace.branch(holds, lambda: stop, right)


def _compare(trace: Trace, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
    operator, node = links[0]
    right = trace.settle(evaluate(trace, node))
    result: Value
    if isinstance(operator, ast.Is | ast.IsNot):
        result = operators.identical(trace, left, right)
    elif isinstance(operator, ast.In | ast.NotIn):
        result = operators.contains(trace, right, left)
    else:
        result = operators.binary(trace, operator_name(operator), left, right)
    if isinstance(operator, ast.IsNot | ast.NotIn):
        result = scalars.negate(trace.scalar(result))
    return _then(trace, True, result, lambda: _compare(trace, right, links[1:])) if links[1:] else result


def _display(trace: Trace, kind: Any, parts: list[ast.expr]) -> Items:
    entries: list[tuple[Scalar, Value]] = []
    for part in parts:
        if isinstance(part, ast.Starred):
            entries += containers.items_of(trace, evaluate(trace, part.value)).entries
        else:
            entries.append((TRUE, evaluate(trace, part)))
    return Items(kind, tuple(entries))


def _list(trace: Trace, parts: list[ast.expr]) -> Value:
    if not any(isinstance(part, ast.Starred) for part in parts):
        return trace.allocate(_display(trace, "list", parts))
    made = trace.allocate(Items("list", ()))
    for part in parts:
        name, value = ("extend", part.value) if isinstance(part, ast.Starred) else ("append", part)
        trace.call(Method(made, name), evaluate(trace, value))
    return made


def _dict(trace: Trace, pairs: Iterable[tuple[ast.expr | None, ast.expr]]) -> Value:
    table = python.new_dict(trace)
    for key, value in pairs:
        if key is None:
            python.update(trace, table, evaluate(trace, value))
        else:
            changes.set_item(trace, table, evaluate(trace, key), evaluate(trace, value))
    return table


def _text(trace: Trace, parts: list[ast.expr]) -> Value:
    def piece(part: ast.expr) -> Value:
        if not isinstance(part, ast.FormattedValue):
            return evaluate(trace, part)
        value = evaluate(trace, part.value)
        if part.format_spec and isinstance(value, Scalar):
            numeric.number(trace, value)
        return (
            numeric.formatted_text(trace) if part.format_spec or part.conversion != -1 else python.to_text(trace, value)
        )

    pieces = [piece(part) for part in parts]
    if sum(not one.is_const for one in pieces) > 2:
        return numeric.formatted_text(trace)
    text: Value = const("")
    for one in pieces:
        text = operators.binary(trace, "add", text, one)
    return text


def _call(trace: Trace, node: ast.Call, used: bool) -> Value:
    if (
        isinstance(node.func, ast.Name)
        and node.func.id == "super"
        and _named(trace, "super") == Native("builtins.super")
    ):
        return _super(trace, node)
    function = evaluate(trace, node.func)
    if isinstance(function, Native) and (folded := comprehensions.fold(trace, function.name, node)):
        return folded
    if table.is_logging(function) and not (trace.catches or trace.effects.has_effects(node)):
        return NONE
    positional = containers.fixed_values(trace, _display(trace, "tuple", node.args))
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(trace, keyword.value)
        keywords |= {keyword.arg: value} if keyword.arg else python.keywords_of(trace, value)
    if trace.scope.file is None:
        trace.line = node.lineno
    trace.place = node.end_lineno or 0, node.end_col_offset or 0
    result = calls.call(trace, function, positional, keywords)
    # A call that is not understood and whose answer is dropped can only have been made for its effect.
    if isinstance(result, Opaque) and not used and isinstance(function, Native | Opaque):
        raise result.refusal()
    return trace.settle(result)


def _super(trace: Trace, node: ast.Call) -> Value:
    scope = trace.scope
    while scope.parent and not (scope.function and scope.function.owner):
        scope = scope.parent
    after = evaluate(trace, node.args[0]) if node.args else scope.function and scope.function.owner
    if not (isinstance(after, Class) and scope.receiver):
        raise Blocked("super() is used outside a method.", "Call the base class's method by name.")
    return Super(scope.receiver, after)
