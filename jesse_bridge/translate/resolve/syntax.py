"""What can be told from a syntax tree alone."""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache

from fastcore.syntax import parse_python
from jesse_bridge.translate.blockers import Blocked

MAX_SOURCE_CHARACTERS = 400_000
MAX_NESTING = 80

LOGGING_METHODS = frozenset({
    "log", "add_line_to_candle_chart", "add_extra_line_chart", "add_horizontal_line_to_candle_chart",
    "add_horizontal_line_to_extra_chart", "record_features", "record_label",
})  # fmt: skip
_CHANGING_CALLS = frozenset({
    "append", "appendleft", "clear", "extend", "fill", "heappop", "heappush", "insert", "liquidate", "next", "pop",
    "popitem", "popleft", "put", "remove", "reverse", "setattr", "delattr", "setdefault", "shuffle", "sort", "update",
    "broker", "cancel", "getattr", "exec", "eval", "add", "discard",
})  # fmt: skip
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def parse(text: str) -> ast.Module:
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise Blocked(f"The code is longer than {MAX_SOURCE_CHARACTERS:,} characters.", "Remove what it does not use.")
    try:
        tree = parse_python(text)
    except SyntaxError as error:
        raise Blocked(f"The code is not valid Python: {error.msg}.", "Mend the syntax.", error.lineno) from None
    except (ValueError, RecursionError, MemoryError):
        raise Blocked("The code cannot be parsed.", "Remove null bytes, and split very deep expressions.") from None
    waiting: list[tuple[ast.AST, int]] = [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_NESTING:
            rewrite = "Split it into steps with names of their own."
            raise Blocked(
                f"The code nests more than {MAX_NESTING} levels deep.", rewrite, getattr(node, "lineno", None)
            )
        waiting.extend(
            (child, depth + 1)
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, ast.operator | ast.expr_context)
        )
    return tree


def own_nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of some statements, without those inside the functions and classes that they define."""
    waiting = list(body)
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            waiting.extend(ast.iter_child_nodes(node))


def assigned_names(body: Iterable[ast.AST]) -> list[str]:
    names: set[str | None] = set()
    for node in own_nodes(body):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, (*_DEFINITIONS, ast.ExceptHandler)):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return sorted(filter(None, names))


def filled_names(loop: ast.For) -> list[str]:
    """The variables whose elements a loop assigns to, or that it appends to."""
    names = set()
    for node in own_nodes(loop.body):
        match node:
            case ast.Subscript(ast.Name(name), _, ast.Store()) | ast.Attribute(ast.Name(name), "append"):
                names.add(name)
    return sorted(names)


def gone_through(iterable: ast.expr, is_part: bool = False) -> Iterator[tuple[ast.Name, bool]]:
    """Yield each variable that a loop reads as it goes, and whether it takes only a part of it."""
    match iterable:
        case ast.Name():
            yield iterable, is_part
        case ast.Subscript(whole):
            yield from gone_through(whole, True)
        case ast.Call(ast.Name("enumerate" | "zip" | "reversed"), sources):
            yield from (found for source in sources for found in gone_through(source, is_part))


def places_filled(loop: ast.For, name: str) -> set[str]:
    """The text of each element of a variable that a loop assigns to, such as ``values[i]``."""
    stores = (node for node in own_nodes(loop.body) if isinstance(node, ast.Subscript) and type(node.ctx) is ast.Store)
    return {text for text in map(ast.unparse, stores) if text.startswith(f"{name}[")}


def fills_only_behind(loop: ast.For, name: str) -> bool:
    """Say whether a loop assigns only to the element of a variable that it has just been given."""
    match loop.target, loop.iter:
        case ast.Tuple([ast.Name(counter), _]), ast.Call(ast.Name("enumerate"), [ast.Name()], []):
            return places_filled(loop, name) == {f"{name}[{counter}]"}
    return False


def changes_its_list(loop: ast.For) -> bool:
    """Say whether a loop's body adds to, or takes from, the very list that it goes through."""
    return isinstance(loop.iter, ast.Name) and any(
        isinstance(node, ast.Attribute)
        and node.attr in _CHANGING_CALLS
        and getattr(node.value, "id", "") == loop.iter.id
        for node in own_nodes(loop.body)
    )


def names_read_after(body: Iterable[ast.AST], statement: ast.stmt) -> set[str]:
    names = (node for part in body for node in ast.walk(part) if isinstance(node, ast.Name))
    last = statement.end_lineno or statement.lineno
    return {node.id for node in names if isinstance(node.ctx, ast.Load) and node.lineno > last}


class Effects:
    """Tells, erring towards yes, whether evaluating some code may change anything. Functions are known by name."""

    def __init__(self, trees: Iterable[ast.Module]) -> None:
        functions = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        self._changing = set(_CHANGING_CALLS)
        self._changing |= {one.name for one in functions if _stores(one) or "cached" in _mentions(*one.decorator_list)}
        users: dict[str, set[str]] = {}
        for function in functions:
            for name in _mentions(*function.body):
                users.setdefault(name, set()).add(function.name)
        waiting = list(self._changing)
        while waiting:
            found = users.pop(waiting.pop(), set()) - self._changing
            self._changing |= found
            waiting += found
        self._answers: dict[ast.AST, bool] = {}

    def changes_anything(self, function_name: str) -> bool:
        return function_name in self._changing

    def has_effects(self, node: ast.AST) -> bool:
        if node not in self._answers:
            binds = any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))
            self._answers[node] = binds or not self._changing.isdisjoint(_mentions(node))
        return self._answers[node]

    def only_logs(self, node: ast.stmt) -> bool:
        match node:
            case ast.If(_, body, otherwise):
                return all(map(self.only_logs, (*body, *otherwise))) and not self.has_effects(node)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("self"), name))):
                return name in LOGGING_METHODS
        return (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and _mentions(node.value.func) == {"print"}
        )


def _mentions(*nodes: ast.AST) -> set[str]:
    parts = (part for node in nodes for part in ast.walk(node))
    return {getattr(part, "id", None) or part.attr for part in parts if isinstance(part, ast.Name | ast.Attribute)}  # type: ignore[union-attr]


def _stores(function: ast.FunctionDef) -> bool:
    return any(
        isinstance(node, ast.Global | ast.Nonlocal)
        or (isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load))
        for node in ast.walk(function)
    )


@lru_cache(maxsize=1024)
def local_names(*body: ast.stmt) -> frozenset[str]:
    return frozenset(assigned_names(body))
