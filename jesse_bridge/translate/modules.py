"""A strategy's own module, the project modules that it imports, and the translator's prelude."""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from fastcore.syntax import parse_python
from jesse_bridge.strategies import PROJECT_PACKAGES, Bundle, package_of
from jesse_bridge.translate import attributes, flow, library, statements, syntax
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.values import MISSING, Function, Module, Scope, Value

_ALWAYS_THERE = frozenset({*sys.stdlib_module_names, "jesse", "numpy", "pandas", "numba", "arrow", "scipy"})


@cache
def _prelude_tree() -> ast.Module:
    return parse_python(files(__package__).joinpath("prelude.txt").read_text())


class Project(syntax.Effects):
    def __init__(self, bundle: Bundle) -> None:
        self._main_path = bundle.main_path
        self._trees = {bundle.main_path: syntax.parse(bundle.code)}
        for path, text in bundle.modules.items():
            try:
                self._trees.setdefault(path, syntax.parse(text))
            except Blocked as blocked:
                raise Blocked(f"In {path}: {blocked.reason}", blocked.rewrite) from None
        super().__init__(self._trees.values())
        self.members: dict[Any, dict[str, Value]] = {}  # the name and value of each enum's members
        self.zones: set[Value] = set()  # other than UTC
        self._modules: dict[str, Module] = {}
        self._prelude: dict[str, Value] = {}
        self._local_names: dict[ast.AST, frozenset[str]] = {}

    def main(self, b: Builder) -> Module:
        return self._load(b, package_of(self._main_path))

    def prelude(self, b: Builder) -> dict[str, Value]:
        if not self._prelude:
            names: dict[str, Value] = {}
            with b.using(scope=Scope(names=names, file=""), env={}, catches=[]):
                statements.run_block(b, _prelude_tree().body)
            self._prelude = {name.replace("__", "."): value for name, value in names.items() if "__" in name}
        return self._prelude

    def local_names(self, function: Function) -> frozenset[str]:
        first = function.body[0]
        if first not in self._local_names:
            self._local_names[first] = frozenset(syntax.assigned_names(function.body))
        return self._local_names[first]

    def imported(self, b: Builder, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Value]]:
        """Yield the names that an import binds, with their values."""
        if isinstance(node, ast.Import):
            for alias in node.names:
                module, top = self._module(b, alias.name), alias.name.partition(".")[0]
                yield (alias.asname, module) if alias.asname else (top, self._module(b, top))
            return
        package = package_of(b.scope.file or self._main_path).split(".")
        parents = package[: max(len(package) - node.level + 1, 0)] if node.level else []
        module = self._module(b, ".".join([*parents, *filter(None, [node.module])]))
        for alias in node.names:
            if alias.name == "*":
                b.scope.star_imports.append(module)
            else:
                yield alias.asname or alias.name, attributes.get_attribute(b, module, alias.name)

    def member(self, b: Builder, module: Module, name: str) -> Value:
        for source in (module, *reversed(module.scope.star_imports)):
            if isinstance(source, Module) and name in (names := source.scope.names or {}):
                return names[name]
        return self._load(b, f"{module.name}.{name}") if self._paths(f"{module.name}.{name}") else MISSING

    def _paths(self, name: str) -> list[str]:
        stem = name.replace(".", "/")
        return [path for path in self._trees if path == f"{stem}.py" or path.startswith(f"{stem}/")]

    def _module(self, b: Builder, name: str) -> Value:
        top = name.partition(".")[0]
        if self._paths(name):
            return self._load(b, name)
        if top in PROJECT_PACKAGES or (b.catches and top not in _ALWAYS_THERE):
            raise Blocked(f"Whether '{name}' can be imported is not known.", "Put the code that you need in this file.")
        if name == "jesse.strategies.Strategy":
            name = "jesse.strategies"
        return library.named(name)

    def _load(self, b: Builder, name: str) -> Module:
        if name not in self._modules:
            if b.hook or b.calls:
                raise Blocked(f"'{name}' is imported inside a function.", "Import it at the top of the file.")
            stem = name.replace(".", "/")
            path = f"{stem}.py" if f"{stem}.py" in self._trees else f"{stem}/__init__.py"
            scope = Scope(names={"__name__": s.const(name)}, file=None if path == self._main_path else path)
            self._modules[name] = Module(name, scope)
            if path in self._trees:
                with b.using(scope=scope):
                    flow.join(b, statements.run_block(b, self._trees[path].body))
        return self._modules[name]
