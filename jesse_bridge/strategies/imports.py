"""What a strategy imports. The checks give early, friendly messages; the sandbox is what protects."""

import ast
import builtins
import re
import sys
from collections.abc import Collection, Iterator

_COMPUTING = (
    "abc", "array", "bisect", "calendar", "cmath", "collections", "contextlib", "copy", "dataclasses", "datetime",
    "decimal", "enum", "fractions", "functools", "heapq", "itertools", "json", "logging", "math", "numbers",
    "operator", "pprint", "random", "re", "statistics", "string", "time", "traceback", "types", "typing", "uuid",
    "warnings", "zoneinfo",
    "arrow", "dateutil", "jesse_rust", "numba", "numpy", "pandas", "pytz", "scipy", "sklearn", "statsmodels",
    "talib", "typing_extensions",
)  # fmt: skip
PROJECT_PACKAGES = ("strategies", "custom_indicators")  # where Jesse projects keep their own code
_ALWAYS_ALLOWED = ("__future__", "jesse", *PROJECT_PACKAGES)
_INSTALLED = {*sys.stdlib_module_names, *_COMPUTING, "jesse", "fastcore", "jesse_bridge", "mcp_app"}
# Older Jesse projects keep their database password and exchange keys in config.py.
_HOLDS_SECRETS = re.compile(r"(?i)(live_?)?config|keys|.*(secret|credential|password|api_?key).*")
# These cannot work in the sandbox, and some fail there without raising.
_ESCAPES = re.compile(r"(subprocess|socket|ctypes|pty|os\.(system|popen|fork|(posix_)?spawn\w*|exec\w+))(\..*)?")
CONFINEMENT = "Strategies run without files, network or other processes."


def is_project_name(top: str) -> bool:
    """Whether a module or package of this name at the project's root may travel with a strategy."""
    return top not in _INSTALLED and not may_hold_secrets(top)


def may_hold_secrets(top: str) -> bool:
    return bool(_HOLDS_SECRETS.fullmatch(top))


def imported_names(tree: ast.AST, package: str) -> Iterator[tuple[int, str]]:
    """Yield the line and absolute dotted name of everything imported. ``from a import b`` gives ``a.b``."""
    return ((line, name) for line, name, _ in _imports(tree, package))


def imported_variables(tree: ast.AST, package: str) -> dict[str, str]:
    """Map each variable that an import binds to the dotted name of its value. ``import a.b`` binds ``a``."""
    tops = {name.partition(".")[0] for _, name, variable in _imports(tree, package) if not variable}
    return {top: top for top in tops} | {variable: name for _, name, variable in _imports(tree, package) if variable}


def refused_imports(
    tree: ast.AST, package: str, allowed: Collection[str] | None, own: Collection[str]
) -> list[tuple[int, str]]:
    """Return the line and explanation of each import that stops a strategy. ``own`` names the project's modules.

    Given the operator's list, that is any import outside it; otherwise only the use of a way out of the sandbox.
    """
    if allowed is not None:
        advice = f"{CONFINEMENT} Remove the import, or have the operator add it to safety.allowed_imports."
        outside = _outside(tree, package, (*allowed, *own))
        return [(line, f"Importing '{module}' is not allowed. {advice}") for line, module in outside]
    meanings, escapes = imported_variables(tree, package), set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name(name), attribute) if name in meanings:
                escapes.add((node.lineno, f"{meanings[name]}.{attribute}"))
            case ast.Name(name) if name in meanings:
                escapes.add((node.lineno, meanings[name]))
    used = sorted((line, name) for line, name in escapes if _ESCAPES.fullmatch(name))
    return [(line, f"Using '{name}' is not allowed. {CONFINEMENT} Remove it.") for line, name in used]


def import_warnings(tree: ast.AST, package: str, own: Collection[str]) -> list[tuple[int, str]]:
    return [
        (line, f"'{module}' is imported. {CONFINEMENT} A call that needs them will fail.")
        for line, module in _outside(tree, package, (*_COMPUTING, *own))
    ]


def hidden_imports(tree: ast.Module) -> list[tuple[int, str]]:
    """Return the line and explanation of each class whose name takes the place of something that its code calls."""
    needed = {*imported_variables(tree, ""), *vars(builtins)}
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    needed &= {node.id for function in functions for node in ast.walk(function) if isinstance(node, ast.Name)}
    return [
        (node.lineno, f"'{node.name}' cannot name the class, since the code needs that name for what it imports or "
         "calls. Choose another, such as GoldenCross.")
        for node in tree.body
        if isinstance(node, ast.ClassDef) and node.name in needed - set(map(ast.unparse, node.bases))
        and "Strategy" in map(ast.unparse, node.bases)
    ]  # fmt: skip


def _outside(tree: ast.AST, package: str, listed: Collection[str]) -> list[tuple[int, str]]:
    prefixes = tuple(f"{name}." for name in (*_ALWAYS_ALLOWED, *listed))
    names = imported_names(tree, package)
    return sorted({(line, name.partition(".")[0]) for line, name in names if not f"{name}.".startswith(prefixes)})


def _imports(tree: ast.AST, package: str) -> Iterator[tuple[int, str, str | None]]:
    """Yield each import's line, its absolute dotted name, and the variable that it gives to that name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name, alias.asname) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = package.split(".")
            parents = parts[: max(len(parts) - node.level + 1, 0)] if node.level else []
            module = [*parents, *filter(None, [node.module])]
            for alias in node.names:
                yield node.lineno, ".".join([*module, alias.name]), alias.asname or alias.name
