"""Imports, of libraries and of the project's own modules."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import replace

from fastcore.indicators import is_ta_lib
from jesse_bridge.strategies import PROJECT_PACKAGES, package_of
from jesse_bridge.translate.abstract.scalars import const
from jesse_bridge.translate.abstract.values import MISSING, Class, Function, Module, Native, Scope, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.library import table
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.trace import Trace

_ALWAYS_THERE = frozenset({*sys.stdlib_module_names, "jesse", "numpy", "pandas", "numba", "arrow", "scipy"})


def imported(trace: Trace, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Value]]:
    """Yield the names that an import binds, with their values."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            module, top = _module(trace, alias.name), alias.name.partition(".")[0]
            yield (alias.asname, module) if alias.asname else (top, _module(trace, top))
        return
    package = package_of(trace.scope.file or trace.project.main_path).split(".")
    parents = package[: max(len(package) - node.level + 1, 0)] if node.level else []
    module = _module(trace, ".".join([*parents, *filter(None, [node.module])]))
    for alias in node.names:
        if alias.name == "*":
            trace.scope.star_imports.append(module)
        else:
            yield alias.asname or alias.name, trace.attribute(module, alias.name)


def member(trace: Trace, module: Module, name: str) -> Value:
    for source in (module, *reversed(module.scope.star_imports)):
        if isinstance(source, Module) and name in (names := source.scope.names or {}):
            return names[name]
    return load(trace, f"{module.name}.{name}") if trace.project.paths(f"{module.name}.{name}") else MISSING


def _module(trace: Trace, name: str) -> Value:
    top = name.partition(".")[0]
    if trace.project.paths(name):
        return load(trace, name)
    is_there = top in _ALWAYS_THERE or is_ta_lib(f"{top}.SMA")
    if top in PROJECT_PACKAGES or (trace.catches and not is_there):
        raise Blocked(f"Whether '{name}' can be imported is not known.", "Put the code that you need in this file.")
    if name == "jesse.strategies.Strategy":
        name = "jesse.strategies"
    return table.named(name)


def load(trace: Trace, name: str) -> Module:
    key = trace.project, name
    if key not in trace.loaded.modules:
        if trace.hook or trace.calls:
            raise Blocked(f"'{name}' is imported inside a function.", "Import it at the top of the file.")
        stem = name.replace(".", "/")
        path = f"{stem}.py" if f"{stem}.py" in trace.project.trees else f"{stem}/__init__.py"
        names = {"__name__": const(name), "__file__": trace.opaque("__file__ is not translated.")}
        scope = Scope(names=names, file=None if path == trace.project.main_path else path)
        trace.loaded.modules[key] = Module(name, scope)
        if path in trace.project.trees:
            with trace.using(scope=scope):
                flow.join(trace, trace.run(trace.project.trees[path].body))
    return trace.loaded.modules[key]


def load_prelude(trace: Trace) -> dict[str, Value]:
    """Define the prelude's functions. Each takes the name of what it stands for, which messages then give."""
    entries: dict[str, Value] = {}
    for tree in table.prelude_trees():
        defined: dict[str, Value] = {}
        with trace.using(scope=Scope(names=defined, file="")):
            trace.run(tree.body)
        for node in (node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)):
            for name in (ast.literal_eval(name) for one in node.decorator_list for name in getattr(one, "args", ())):
                value = defined[node.name]
                if isinstance(value, Class):
                    value.name = name
                entries[name] = replace(value, name=Native(name).noun) if isinstance(value, Function) else value
    return entries
