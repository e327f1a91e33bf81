"""Which modules a strategy may import. The list gives early, friendly errors; the sandbox is what protects."""

import ast
from collections.abc import Collection, Iterator

DEFAULT_ALLOWED_IMPORTS = (
    "abc", "array", "bisect", "calendar", "cmath", "collections", "contextlib", "copy", "dataclasses", "datetime",
    "decimal", "enum", "fractions", "functools", "heapq", "itertools", "json", "logging", "math", "numbers",
    "operator", "pprint", "random", "re", "statistics", "string", "time", "traceback", "types", "typing", "uuid",
    "warnings", "zoneinfo",
    "arrow", "dateutil", "jesse_rust", "numba", "numpy", "pandas", "pytz", "scipy", "sklearn", "statsmodels",
    "talib", "typing_extensions",
)  # fmt: skip
PROJECT_PACKAGES = ("strategies", "custom_indicators")  # where Jesse projects keep their own code
_ALWAYS_ALLOWED = ("__future__", "jesse", *PROJECT_PACKAGES)


def imported_names(tree: ast.AST, package: str) -> Iterator[tuple[int, str]]:
    """Yield the line and absolute dotted name of everything imported. ``from a import b`` gives ``a.b``."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = package.split(".")
            parents = parts[: max(len(parts) - node.level + 1, 0)] if node.level else []
            module = [*parents, *filter(None, [node.module])]
            yield from ((node.lineno, ".".join([*module, alias.name])) for alias in node.names)


def refused_imports(tree: ast.AST, package: str, allowed: Collection[str] | None) -> list[tuple[int, str]]:
    """Return the line and explanation of each import outside ``allowed``, which is by default the list above."""
    listed = DEFAULT_ALLOWED_IMPORTS if allowed is None else allowed
    prefixes = tuple(f"{name}." for name in (*_ALWAYS_ALLOWED, *listed))
    refused = {
        (line, name.partition(".")[0])
        for line, name in imported_names(tree, package)
        if not f"{name}.".startswith(prefixes)
    }
    advice = (
        "Strategies run without files, network or other processes. Remove the import, or have the operator add it "
        "to safety.allowed_imports."
    )
    return [(line, f"Importing '{module}' is not allowed. {advice}") for line, module in sorted(refused)]
