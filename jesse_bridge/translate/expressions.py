"""Python's expressions."""

import ast
import builtins
from collections.abc import Iterable
from typing import Any

from jesse_bridge.translate import (
    attributes,
    calls,
    changes,
    comprehensions,
    containers,
    definitions,
    library,
    operators,
    statements,
)
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.values import (
    MISSING,
    Class,
    Items,
    Module,
    Native,
    Opaque,
    Scalar,
    Scope,
    Slice,
    Super,
    Table,
    Value,
)

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.BitAnd: "bitand", ast.BitOr: "bitor", ast.BitXor: "bitxor", ast.Lt: "lt", ast.LtE: "le",
    ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip


def operator_name(node: ast.AST) -> str:
    if type(node) not in _OPERATORS:
        raise Blocked(f"The {type(node).__name__} operator is not translated.", "Use *, // or np.dot().")
    return _OPERATORS[type(node)]


def evaluate(b: Builder, node: ast.expr) -> Value:
    b.spend()
    if b.scope.file is None:
        b.line = node.lineno
    match node:
        case ast.Constant(value):
            return b.opaque("... is not a value that is translated.") if value is ... else s.const(value)
        case ast.Name(name):
            return _named(b, name)
        case ast.Attribute(owner, name):
            return attributes.get_attribute(b, evaluate(b, owner), name)
        case ast.Subscript(owner, key):
            return containers.item(b, evaluate(b, owner), evaluate(b, key))
        case ast.Slice(start, stop, step):
            ends = [None if end is None else b.scalar(evaluate(b, end), "A slice's end") for end in (start, stop, step)]
            return Slice(*(None if end and end.kinds == s.NOTHING else end for end in ends))
        case ast.BinOp(left, operator, right):
            return b.settle(operators.binary(b, operator_name(operator), evaluate(b, left), evaluate(b, right)))
        case ast.UnaryOp(ast.Not(), operand):
            return s.negate(test(b, operand))
        case ast.UnaryOp(operator, operand):
            return operators.unary(b, operator_name(operator), evaluate(b, operand))
        case ast.BoolOp(operator, operands):
            return _short_circuit(b, isinstance(operator, ast.And), operands)
        case ast.Compare(left, comparisons, operands):
            return _compare(b, evaluate(b, left), list(zip(comparisons, operands, strict=True)))
        case ast.IfExp(condition, then, otherwise):
            return b.branch(b.settle(test(b, condition)), lambda: evaluate(b, then), lambda: evaluate(b, otherwise))
        case ast.Call():
            return _call(b, node, used=True)
        case ast.Tuple(parts):
            return _display(b, "tuple", parts)
        case ast.List(parts):
            return b.allocate(_display(b, "list", parts))
        case ast.Set(parts):
            return library.distinct(b, _display(b, "set", parts))
        case ast.Dict(keys, values):
            return _dict(b, zip(keys, values, strict=True))
        case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
            return comprehensions.run(b, node)
        case ast.NamedExpr(target, value):
            statements.assign(b, target, result := b.settle(evaluate(b, value)))
            return result
        case ast.Lambda():
            return definitions.function(b, node)
        case ast.JoinedStr(parts):
            return _text(b, parts)
    raise Blocked(f"The {type(node).__name__} expression is not translated.", "Use lists and plain functions.")


def evaluate_for_effect(b: Builder, node: ast.expr) -> None:
    if isinstance(node, ast.Call):
        _call(b, node, used=False)
    elif not isinstance(node, ast.Constant):
        evaluate(b, node)


def test(b: Builder, node: ast.expr) -> Scalar:
    """The truth of an expression. Where only that matters, ``a and b`` need not join values of different forms."""
    if isinstance(node, ast.BoolOp):
        return b.scalar(_short_circuit(b, isinstance(node.op, ast.And), node.values, truth_only=True))
    return operators.truth(b, evaluate(b, node))


def _named(b: Builder, name: str) -> Value:
    scope: Scope | None = b.scope
    while scope:
        if name in scope.local_names:
            return b.present(b.env.get((scope, name), MISSING), UnboundLocalError, f"'{name}' has no value yet")
        if scope.names is not None and scope.names.get(name, MISSING) is not MISSING:
            return scope.names[name]
        for module in reversed(scope.star_imports):
            if isinstance(module, Module) and name in (module.scope.names or {}):
                return attributes.get_attribute(b, module, name)
            if isinstance(module, Native) and library.is_known(f"{module.name}.{name}"):
                return library.named(f"{module.name}.{name}")
        scope = scope.parent
    if hasattr(builtins, name):
        return Native(f"builtins.{name}")
    raise Blocked(f"'{name}' is not defined.", "Define it, or import it by name.")


def _short_circuit(b: Builder, is_and: bool, operands: list[ast.expr], truth_only: bool = False) -> Value:
    def operand(node: ast.expr) -> Value:
        return test(b, node) if truth_only else evaluate(b, node)

    if len(operands) == 1:
        return operand(operands[0])
    middle = (len(operands) + 1) // 2
    first = b.settle(_short_circuit(b, is_and, operands[:middle], truth_only))

    def of(left: Value) -> Value:
        return _then(b, is_and, left, lambda: _short_circuit(b, is_and, operands[middle:], truth_only))

    return b.split(first, of)


def _then(b: Builder, is_and: bool, left: Value, right: Any) -> Value:
    holds = operators.truth(b, left)
    stop = left
    if isinstance(left, Scalar) and left.kinds <= s.BOOLS:
        stop = s.typed(s.const(not is_and), left.kinds)
    elif isinstance(left, Scalar) and not is_and and left.kinds > s.NOTHING:
        stop = s.without_none(left)
    return b.branch(holds, right, lambda: stop) if is_and else b.branch(holds, lambda: stop, right)


def _compare(b: Builder, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
    operator, node = links[0]
    right = b.settle(evaluate(b, node))
    result: Value
    if isinstance(operator, ast.Is | ast.IsNot):
        result = operators.identical(b, left, right)
    elif isinstance(operator, ast.In | ast.NotIn):
        result = containers.contains(b, right, left)
    else:
        result = operators.binary(b, operator_name(operator), left, right)
    if isinstance(operator, ast.IsNot | ast.NotIn):
        result = s.negate(b.scalar(result))
    return _then(b, True, result, lambda: _compare(b, right, links[1:])) if links[1:] else result


def _display(b: Builder, kind: Any, parts: list[ast.expr]) -> Items:
    entries: list[tuple[Scalar, Value]] = []
    for part in parts:
        if isinstance(part, ast.Starred):
            entries += containers.items_of(b, evaluate(b, part.value)).entries
        else:
            entries.append((s.TRUE, evaluate(b, part)))
    return Items(kind, tuple(entries))


def _dict(b: Builder, pairs: Iterable[tuple[ast.expr | None, ast.expr]]) -> Value:
    table = b.allocate(Table({}))
    for key, value in pairs:
        if key is None:
            library.update(b, table, evaluate(b, value))
        else:
            changes.set_item(b, table, evaluate(b, key), evaluate(b, value))
    return table


def _text(b: Builder, parts: list[ast.expr]) -> Value:
    def piece(part: ast.expr) -> Value:
        if not isinstance(part, ast.FormattedValue):
            return evaluate(b, part)
        value = evaluate(b, part.value)
        if part.format_spec and isinstance(value, Scalar):
            operators.number(b, value)
        return operators.formatted_text(b) if part.format_spec or part.conversion != -1 else library.to_text(b, value)

    pieces = [piece(part) for part in parts]
    if sum(not s.is_const(one) for one in pieces) > 2:
        return operators.formatted_text(b)
    text: Value = s.const("")
    for one in pieces:
        text = operators.binary(b, "add", text, one)
    return text


def _call(b: Builder, node: ast.Call, used: bool) -> Value:
    if isinstance(node.func, ast.Name) and node.func.id == "super" and _named(b, "super") == Native("builtins.super"):
        return _super(b, node)
    function = evaluate(b, node.func)
    if isinstance(function, Native) and (folded := comprehensions.fold(b, function.name, node)):
        return folded
    if library.is_logging(function) and not (b.catches or b.project.has_effects(node)):
        return s.NONE
    positional = containers.fixed_values(b, _display(b, "tuple", node.args))
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(b, keyword.value)
        keywords |= {keyword.arg: value} if keyword.arg else library.keywords_of(b, value)
    if b.scope.file is None:
        b.line = node.lineno
    result = calls.call(b, function, positional, keywords)
    # A call that is not understood and whose answer is dropped can only have been made for its effect.
    if isinstance(result, Opaque) and not used and isinstance(function, Native | Opaque):
        raise result.refusal()
    return b.settle(result)


def _super(b: Builder, node: ast.Call) -> Value:
    scope = b.scope
    while scope.parent and not (scope.function and scope.function.owner):
        scope = scope.parent
    after = evaluate(b, node.args[0]) if node.args else scope.function and scope.function.owner
    if not (isinstance(after, Class) and scope.receiver):
        raise Blocked("super() is used outside a method.", "Call the base class's method by name.")
    return Super(scope.receiver, after)
