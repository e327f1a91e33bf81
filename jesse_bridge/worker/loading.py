"""Strategy classes from source text, imported as Jesse would import them but with no file behind them."""

import ast
import importlib
import importlib.abc
import linecache
import sys
from collections.abc import Collection, Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from jesse.strategies import Strategy

from fastcore.errors import CodedError
from jesse_bridge.strategies.bundles import package_of, top_of, unpack
from jesse_bridge.strategies.imports import refused_imports

ROOT = "<project>/"  # starts the file name of all strategy code, which is how tracebacks are told from Jesse's
_allowed_imports: Collection[str] | None = None
_loaded: list[str] = []  # listed, because a scan of sys.modules would make a fork copy thousands of pages


def allow_imports(names: Collection[str] | None) -> None:
    global _allowed_imports
    _allowed_imports = names


def load_strategy(source: str) -> Any:
    """Run a strategy's module afresh and return its class."""
    return load_strategies([source])[source]


def load_strategies(sources: Iterable[str]) -> dict[str, Any]:
    """Return each source's class. They share one project, as the routes of a run do in Jesse."""
    bundles = {source: unpack(source) for source in sources}
    files = {path: text for bundle in bundles.values() for path, text in bundle.modules.items()}
    paths = {}
    for index, (source, bundle) in enumerate(bundles.items()):
        is_taken = files.get(bundle.main_path, bundle.code) != bundle.code
        paths[source] = f"strategies/{bundle.name}_{index}/__init__.py" if is_taken else bundle.main_path
        files[paths[source]] = bundle.code
    while _loaded:
        sys.modules.pop(_loaded.pop(), None)
    others = (finder for finder in sys.meta_path if not isinstance(finder, _Importer))
    sys.meta_path[:] = [_Importer(files, set(paths.values())), *others]
    modules = {source: importlib.import_module(package_of(path)) for source, path in paths.items()}
    return {source: _strategy_class(module, bundles[source].name) for source, module in modules.items()}


def _strategy_class(module: ModuleType, preferred: str) -> Any:
    found = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Strategy) and value is not Strategy
    }
    own = [value for value in found.values() if value.__module__ == module.__name__]
    if not found:
        raise CodedError(
            "invalid_strategy",
            "The code defines no strategy. Add `from jesse.strategies import Strategy` and a class that extends it.",
        )
    chosen: Any = found.get(preferred) or (own or list(found.values()))[-1]
    if missing := sorted(chosen.__abstractmethods__):
        message = (
            f"{chosen.__name__} must define {' and '.join(f'{name}()' for name in missing)}, which Jesse requires."
        )
        raise CodedError("invalid_strategy", message, missing_methods=missing)
    return chosen


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, files: dict[str, str], main_paths: set[str]) -> None:
        self._files, self._main_paths = files, main_paths
        self._packages = set(map(top_of, files))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        if any(file.startswith(f"{stem}/") for file in self._files):
            return ModuleSpec(name, self, origin=f"{stem}/__init__.py", is_package=True)
        return ModuleSpec(name, self, origin=f"{stem}.py") if f"{stem}.py" in self._files else None

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__spec__ and module.__spec__.origin)
        _loaded.append(module.__name__)
        text = self._files.get(path, "")
        filename = module.__file__ = ROOT + path
        linecache.cache[filename] = (len(text), None, [f"{line}\n" for line in text.split("\n")], filename)
        tree = ast.parse(text, filename)
        for line, reason in refused_imports(tree, package_of(path), _allowed_imports, self._packages):
            place = f"Line {line}" if path in self._main_paths else f"Line {line} of {path}"
            raise CodedError("invalid_strategy", f"{place}: {reason}", line=line, exception="ImportError")
        exec(compile(tree, filename, "exec", dont_inherit=True), vars(module))
