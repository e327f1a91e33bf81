"""Comprehensions, rewritten as the loops that they stand for."""

import ast
from dataclasses import replace
from functools import lru_cache

from fastcore.syntax import parse_python
from jesse_bridge.translate.abstract.scalars import const
from jesse_bridge.translate.abstract.values import Function, Series, Value
from jesse_bridge.translate.data import containers, timeseries
from jesse_bridge.translate.evaluate import calls
from jesse_bridge.translate.lower.trace import Trace

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp

# What comes before the loop, inside it and after it. A generator that any() stops early is not evaluated further.
_FORMS = {
    "list": ("_made = []", "_made.append(ELEMENT)", "return _made"),
    "dict": ("_made = {}", "_made[KEY] = ELEMENT", "return _made"),
    "builtins.sum": ("_made = 0", "_made = _made + ELEMENT", "return _made"),
    "builtins.any": ("pass", "if ELEMENT: return True", "return False"),
    "builtins.all": ("pass", "if not ELEMENT: return False", "return True"),
    "builtins.next": ("pass", "return ELEMENT", "raise StopIteration"),
    "next or default": ("pass", "return ELEMENT", "return _default"),
}
_ARGUMENTS = parse_python("lambda _first, _default=None: 0", mode="eval").body.args


def run(trace: Trace, node: Comprehension) -> Value:
    source = trace.evaluate(node.generators[0].iter)
    match node:
        case ast.ListComp(
            ast.Subscript(ast.Name(row), ast.Constant(int(place))), [ast.comprehension(ast.Name(name), _, [])]
        ):
            if row == name and isinstance(source, Series) and source.is_candles and containers.is_long(trace, source):
                return replace(timeseries.column(trace, source, const(place)), is_list=True, base=None)  # type: ignore[type-var]
    made = _run(trace, node, "dict" if isinstance(node, ast.DictComp) else "list", [source])
    return trace.call("builtins.set", made) if isinstance(node, ast.SetComp) else made


def fold(trace: Trace, name: str, call: ast.Call) -> Value | None:
    """``any(x for x in xs)`` and its like, which need no list. Gives None for any other call."""
    if name not in _FORMS or call.keywords or not (call.args and isinstance(call.args[0], ast.GeneratorExp)):
        return None
    rest = call.args[1:]
    if len(rest) > (name == "builtins.next"):
        return None
    arguments = [trace.evaluate(part) for part in (call.args[0].generators[0].iter, *rest)]
    return _run(trace, call.args[0], "next or default" if rest else name, arguments)


def _run(trace: Trace, node: Comprehension, form: str, arguments: list[Value]) -> Value:
    loop = Function(
        "a comprehension", _ARGUMENTS, _as_loop(node, form), trace.scope, node.lineno, {"_default": Value()}
    )
    trace.place = node.lineno, node.col_offset
    return calls.call(trace, loop, arguments, {})


@lru_cache(maxsize=256)
def _as_loop(node: Comprehension, form: str) -> list[ast.stmt]:
    holes = {"KEY": node.key, "ELEMENT": node.value} if isinstance(node, ast.DictComp) else {"ELEMENT": node.elt}

    class Filler(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            return holes.get(name.id, name)

    before, inner, after = (
        Filler().visit(ast.increment_lineno(parse_python(text), node.lineno - 1).body[0]) for text in _FORMS[form]
    )
    for clause in reversed(node.generators):
        for condition in reversed(clause.ifs):
            inner = ast.copy_location(ast.If(condition, [inner], []), node)
        source = (
            ast.copy_location(ast.Name("_first", ast.Load()), node) if clause is node.generators[0] else clause.iter
        )
        inner = ast.copy_location(ast.For(clause.target, source, [inner], []), node)
    return [before, inner, after]
