"""The hyperparameters that a strategy declares: read from its text when they are literal, else asked of a worker."""

import ast
import json
from typing import Any

from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Executor, Task
from jesse_bridge.strategies.hyperparameters import checked_declarations
from jesse_bridge.strategies.text import Strategy, parse_code


def declared_hyperparameters(
    strategy: Strategy, executor: Executor, progress: Progress | None = None
) -> list[dict[str, Any]]:
    """Return Jesse's entries, with ``type`` as ``int``, ``float`` or ``categorical`` in text."""
    literal = literal_hyperparameters(strategy)
    if literal is not None:
        return literal
    reply = executor.run(Task("describe", {"source": strategy.source}, timeout=10), progress)
    return checked_declarations(reply.payload.get("hyperparameters"))


def literal_hyperparameters(strategy: Strategy) -> list[dict[str, Any]] | None:
    """Return the entries without running anything, or ``None`` if only running the code can tell."""
    tree = parse_code(strategy.code)
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    if len(classes) != 1 or [getattr(base, "id", "") for base in classes[0].bases] != ["Strategy"]:
        return None
    methods = [node for node in classes[0].body if isinstance(node, ast.FunctionDef) and node.name == "hyperparameters"]
    assigned = any("hyperparameters" in (getattr(node, "id", ""), getattr(node, "attr", "")) for node in ast.walk(tree))
    if assigned or classes[0].decorator_list or strategy.source != strategy.code:
        return None
    if not methods:
        return []
    body = methods[-1].body[bool(ast.get_docstring(methods[-1])) :]
    match body:
        case [ast.Return(value=ast.List(elts=entries))] if not methods[-1].decorator_list:
            try:
                literal = json.loads(json.dumps([_literal_entry(entry) for entry in entries]))
            except (ValueError, TypeError, RecursionError):
                return None
            return checked_declarations(literal)
    return None


def _literal_entry(entry: ast.expr) -> Any:
    if isinstance(entry, ast.Dict):
        entry.values = [_type_as_text(value) for value in entry.values]
    return ast.literal_eval(entry)


def _type_as_text(value: ast.expr) -> ast.expr:
    return ast.Constant(value.id) if isinstance(value, ast.Name) and value.id in ("int", "float") else value
