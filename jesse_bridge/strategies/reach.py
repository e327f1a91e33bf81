"""Which of a strategy's functions Jesse can come to run."""

import ast
import re

_CALLED_BY_JESSE = re.compile(
    r"should_(long|short|cancel_entry)|go_(long|short)|update_(position|chart)|before|after|filters|hyperparameters|dna"
    r"|on_(route_)?(open|close|increased|reduced)_position|on_(cancel|route_canceled)|(before_)?terminate"
    r"|trading_hours|candles_pipeline|ml_features|__\w+__"
)


def is_hook(name: str) -> bool:
    return bool(_CALLED_BY_JESSE.fullmatch(name))


def idle_lines(tree: ast.Module) -> set[int]:
    """Return the lines of functions that neither Jesse nor any function that it reaches refers to."""
    scopes: list[ast.Module | ast.ClassDef] = [tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))]
    functions: dict[str, list[ast.FunctionDef]] = {}
    waiting: list[ast.AST] = []
    for statement in (statement for scope in scopes for statement in scope.body if statement not in scopes):
        if isinstance(statement, ast.FunctionDef):
            functions.setdefault(statement.name, []).append(statement)
        else:
            waiting.append(statement)
    hooks = set(filter(is_hook, functions))
    for side in ("long", "short"):
        if (signals := functions.get(f"should_{side}")) and all(map(always_false, signals)):
            hooks.discard(f"go_{side}")
    waiting += [function for name in hooks for function in functions.pop(name)]
    while waiting:
        for node in ast.walk(waiting.pop()):
            match node:
                case ast.Attribute(attr=name) | ast.Name(id=name) | ast.Constant(str(name)):
                    waiting += functions.pop(name, [])
    idle = (function for namesakes in functions.values() for function in namesakes)
    return {line for function in idle for line in range(function.lineno, (function.end_lineno or 0) + 1)}


def always_false(method: ast.FunctionDef) -> bool:
    returns = (node.value for node in ast.walk(method) if isinstance(node, ast.Return))
    return all(value is None or (isinstance(value, ast.Constant) and not value.value) for value in returns)
