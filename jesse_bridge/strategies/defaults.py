"""Rewrites a strategy's Python so that given hyperparameters are its own, leaving the rest of the text as it was."""

import ast
import base64
import json
from collections.abc import Mapping
from typing import Any

from jesse_bridge.strategies.text import parse_code

_Edit = tuple[tuple[int, int], tuple[int, int], str]  # from (line, byte), to (line, byte), new text


def dna_of(parameters: Mapping[str, Any]) -> str:
    """Return the text that Jesse's ``dna()`` hook takes."""
    return base64.b64encode(json.dumps(parameters, sort_keys=True).encode()).decode()


def with_defaults(code: str, parameters: Mapping[str, Any], old_name: str | None, new_name: str) -> str:
    """Set literal defaults where they stand and rename the class. ``dna()`` carries whatever that cannot reach."""
    tree = parse_code(code)
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    aliased = [
        ast.unparse(node.value)
        for node in tree.body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == old_name
    ]
    main = next((node for node in classes if node.name in (old_name, *aliased)), classes[-1] if classes else None)
    if main is None:  # the class comes from another module
        return f"{code}\n\nclass {new_name}({old_name}):\n{_dna_method('    ', parameters)}"
    methods = {node.name: node for node in main.body if isinstance(node, ast.FunctionDef)}
    defaults = _literal_defaults(methods["hyperparameters"]) if "hyperparameters" in methods else {}
    edits = [_replacing(node, repr(parameters[name])) for name, node in defaults.items() if name in parameters]
    inherits = [ast.unparse(base) for base in main.bases] != ["Strategy"]
    if "dna" in methods:
        body = methods["dna"].body
        edits.append((_span(body[0])[0], _span(body[-1])[1], f"return {dna_of(parameters)!r}"))
    elif inherits or set(parameters) - set(defaults):
        after = (_span(main)[1][0] + 1, 0)
        indent = code.split("\n")[main.body[0].lineno - 1][: main.body[0].col_offset]
        edits.append((after, after, "\n" + _dna_method(indent, parameters)))
    if all(node.name != new_name for node in classes):
        name_at = code.split("\n")[main.lineno - 1].encode().index(main.name.encode(), main.col_offset + len("class"))
        edits.append(((main.lineno, name_at), (main.lineno, name_at + len(main.name.encode())), new_name))
        edits += [
            _replacing(node, new_name) for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == main.name
        ]
    return _edited(code, edits)


def _literal_defaults(method: ast.FunctionDef) -> dict[Any, ast.expr]:
    found = {}
    for node in ast.walk(method):
        if isinstance(node, ast.Dict):
            entry = {
                key.value: value
                for key, value in zip(node.keys, node.values, strict=True)
                if isinstance(key, ast.Constant)
            }
            if isinstance(name := entry.get("name"), ast.Constant) and "default" in entry:
                found[name.value] = entry["default"]
    return found


def _dna_method(indent: str, parameters: Mapping[str, Any]) -> str:
    return f"{indent}def dna(self):\n{indent * 2}# {dict(parameters)!a}\n{indent * 2}return {dna_of(parameters)!r}\n"


def _span(node: ast.expr | ast.stmt) -> tuple[tuple[int, int], tuple[int, int]]:
    return (node.lineno, node.col_offset), (node.end_lineno or node.lineno, node.end_col_offset or 0)


def _replacing(node: ast.expr, text: str) -> _Edit:
    return (*_span(node), text)


def _edited(code: str, edits: list[_Edit]) -> str:
    text = (code if code.endswith("\n") else code + "\n").encode()
    line_starts = [0, 0, *(index + 1 for index, byte in enumerate(text) if byte == ord("\n"))]
    pieces, position = [], 0
    for (line, column), (end_line, end_column), new in sorted(edits):
        if (start := line_starts[line] + column) >= position:  # a name inside a replaced default is already gone
            pieces += [text[position:start], new.encode()]
            position = line_starts[end_line] + end_column
    return b"".join([*pieces, text[position:]]).decode()
