"""Gather the project's own modules that a strategy imports, by reading and never by importing."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from fastcore.errors import CodedError, LimitExceeded
from jesse_bridge.strategies.bundles import Bundle, package_of, top_of
from jesse_bridge.strategies.imports import imported_names, is_project_name
from jesse_bridge.strategies.text import parse_code

_MAX_MODULES = 200


def bundled_source(bundle: Bundle, strategies_dir: Path, read: Callable[[Path], str]) -> str:
    """Return the bundle's plain code if that is all a worker needs, or else the code packed with its modules."""
    files = {**bundle.modules, bundle.main_path: bundle.code}
    waiting = list(files)
    while waiting:
        importer = waiting.pop()
        for path in _candidate_paths(files[importer], package_of(importer)):
            package, _, rest = path.partition("/")
            file = strategies_dir / rest if package == "strategies" else strategies_dir.parent / path
            if path not in files and is_project_name(top_of(path)) and _is_file(file):
                text = read(file)
                if text.strip() or path != "strategies/__init__.py":
                    files[path] = text
                    waiting.append(path)
        if len(files) > _MAX_MODULES:
            raise LimitExceeded(
                f"The strategy imports more than {_MAX_MODULES} of the project's modules. Import fewer."
            )
    del files[bundle.main_path]
    return Bundle(bundle.code, bundle.name, files).pack() if files or needs_its_name(bundle) else bundle.code


def needs_its_name(bundle: Bundle) -> bool:
    """Whether the folder's name picks a class other than the last, which is the one that a worker takes otherwise."""
    with suppress(CodedError):
        body = parse_code(bundle.code).body
        names = [node.name for node in body if isinstance(node, ast.ClassDef)]
        aliases = [getattr(node.targets[0], "id", "") for node in body if isinstance(node, ast.Assign)]
        return bundle.name in names[:-1] or bundle.name in aliases
    return False


def _candidate_paths(code: str, package: str) -> Iterator[str]:
    with suppress(CodedError):  # the worker reports a syntax error, with its file and line
        for _, name in imported_names(parse_code(code), package):
            parts = name.removesuffix(".*").split(".")
            for depth in range(1, min(len(parts), 12) + 1):
                stem = "/".join(parts[:depth])
                yield f"{stem}/__init__.py"
                yield f"{stem}.py"


def _is_file(path: Path) -> bool:
    with suppress(OSError):  # such as a name that is too long
        return path.is_file()
    return False
