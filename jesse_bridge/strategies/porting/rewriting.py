"""One pass over a strategy's syntax tree that applies Jesse's history, and a second that mends its imports."""

import ast
from collections.abc import Callable, Iterable
from typing import Any

import libcst as cst
from libcst.metadata import PositionProvider

from jesse_bridge.strategies.porting._calls import Calls
from jesse_bridge.strategies.porting._hooks import Hooks
from jesse_bridge.strategies.porting._metrics import Metrics, metrics_testers
from jesse_bridge.strategies.porting._rewriter import Rewriter, text_of
from jesse_bridge.strategies.porting._ta_lib import TaLib
from jesse_bridge.strategies.porting.history import (
    FIELDS,
    IMPORTS,
    MEMBERS,
    MOVED,
    NUMPY_ALIASES,
    REMOVED_FUNCTIONS,
    REWORKED,
    TA_LIB_FUNCTIONS,
    Change,
)
from jesse_bridge.strategies.text import parse_code

_Import = cst.Import | cst.ImportFrom


def rewrite(code: str, exists: Callable[[str], bool], modules: Iterable[str] = ()) -> tuple[str, list[Change]]:
    """Return the ported code and the changes. ``exists`` says what can be imported, ``modules`` what it may call."""
    tree, wrapper = parse_code(code), cst.MetadataWrapper(cst.parse_module(code))
    testers = metrics_testers([code, *modules])
    body = _Body(tree, exists, testers)
    ported = parse_code(wrapper.visit(body).code)
    imports = _Imports(tree, exists, ported)
    wrapper.visit(imports)  # on the original, for its line numbers
    changes = body.changes | imports.changes
    if changes:
        changes |= body.cautions
    return wrapper.visit(_Body(tree, exists, testers, imports.replacements)).code, sorted(changes)


class _Body(Hooks, Calls, TaLib, Metrics):
    def __init__(
        self,
        tree: ast.Module,
        exists: Callable[[str], bool],
        testers: set[str],
        imports: dict[cst.CSTNode, list[str]] | None = None,
    ) -> None:
        super().__init__(tree, exists)
        self.cautions: set[Change] = set()  # worth saying only of a strategy that proves to be old
        self._imports, self.testers = imports or {}, testers

    def visit_Import(self, node: cst.Import) -> bool:
        return False

    def visit_ImportFrom(self, node: cst.ImportFrom) -> bool:
        return False

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.SimpleStatementLine | cst.FlattenSentinel[Any]:
        if original_node not in self._imports:
            return updated_node
        lines = [cst.parse_statement(text) for text in self._imports[original_node]]
        comments = list(updated_node.leading_lines)
        if not lines:  # the comments around it must stay
            comments += [cst.EmptyLine(comment=last)] if (last := updated_node.trailing_whitespace.comment) else []
            return cst.FlattenSentinel(comments)
        first = lines[0].with_changes(leading_lines=comments, trailing_whitespace=updated_node.trailing_whitespace)
        return cst.FlattenSentinel([first, *lines[1:]])

    def leave_Attribute(self, original_node: cst.Attribute, updated_node: cst.Attribute) -> cst.BaseExpression:
        name, meaning = original_node.attr.value, self.meaning(original_node)
        if text_of(original_node.value) == "self":
            if name in MEMBERS and name not in self.defined and self.in_subclass:
                return self.replaced(original_node, *MEMBERS[name])
            if name == "metrics" and name not in self.defined:
                return self.metrics(original_node, updated_node)
        elif meaning in MOVED or (name in FIELDS and name not in self.defined):
            new = MOVED[meaning].rpartition(".")[2] if meaning in MOVED else FIELDS[name]
            self.note(original_node, f"{name} is now called {new}.")
            return updated_node.with_changes(attr=cst.Name(new))
        elif meaning == f"numpy.{name}" and name in NUMPY_ALIASES:
            return self.replaced(original_node, name)
        return self.hook_reference(updated_node)

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.BaseExpression:
        meaning = self.meaning(original_node.func)
        name = meaning.removeprefix("jesse.indicators.")
        if ported := self.from_ta_lib(original_node, updated_node):
            return ported
        if name != meaning and (ported := self.to_ta_lib(original_node, updated_node, name)):
            return ported
        if name != meaning and name in REWORKED:
            caution = f"Unchanged here, but Jesse has reworked {name}(), so its values may differ from the old ones."
            self.cautions.add(Change(self.line_of(original_node), caution, is_safe=False))
        if meaning.startswith("jesse.") and not (meaning in REMOVED_FUNCTIONS or self.exists(_moved(meaning))):
            other = f" Use {TA_LIB_FUNCTIONS[name]} (`pip install TA-Lib`)." if name in TA_LIB_FUNCTIONS else ""
            self.leave_to_author(original_node, f"this Jesse has no {name}.{other}")
        return self.library_call(original_node, self.inherited_call(updated_node))


class _Imports(Rewriter):
    """Finds the import lines to replace, given the tree that the rest of the port has made."""

    def __init__(self, tree: ast.Module, exists: Callable[[str], bool], ported: ast.Module) -> None:
        super().__init__(tree, exists)
        self.replacements: dict[cst.CSTNode, list[str]] = {}
        self._used = {node.id for node in ast.walk(ported) if isinstance(node, ast.Name)}
        unported = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | set(self.variables)
        self._needed = [line for name, line in IMPORTS.items() if name in self._used - unported]

    def visit_Try(self, node: cst.Try) -> bool:
        return False  # the author has allowed for a failing import

    def visit_SimpleStatementLine(self, node: cst.SimpleStatementLine) -> bool:
        if len(node.body) > 1 or not isinstance(node.body[0], _Import) or getattr(node.body[0], "relative", None):
            return False
        (statement,) = ast.parse(text_of(node.body[0])).body
        assert isinstance(statement, ast.Import | ast.ImportFrom)
        lines, kept = [], []
        is_from = isinstance(statement, ast.ImportFrom)
        for alias in statement.names:
            name = f"{statement.module}.{alias.name}" if isinstance(statement, ast.ImportFrom) else alias.name
            variable = alias.asname or alias.name.partition(".")[0]
            if self.exists(name.removesuffix(".*")):
                kept.append(alias)
            elif _moved(name) != name and (is_from or alias.asname):
                module, _, member = _moved(name).rpartition(".")
                lines.append(f"from {module} import {member}" + f" as {variable}" * (variable != member))
                self.note(node, f"{name} is now {_moved(name)}.")
            elif variable != "*" and variable not in self._used:
                lines += self._needed if name.startswith("jesse.") else []
                self.note(node, f"The import of {name} is removed: it fails, and nothing now uses it.")
            else:
                kept.append(alias)
                if name.startswith("jesse."):
                    self.leave_to_author(node, f"this Jesse has no {name}.")
        is_outermost = self.get_metadata(PositionProvider, node).start.column == 0
        if is_outermost and self._needed and "jesse" in text_of(node.body[0]):
            lines, self._needed = [*lines, *self._needed], []
        if lines or len(kept) < len(statement.names):
            statement.names = kept
            lines = [*[ast.unparse(statement)] * bool(kept), *dict.fromkeys(lines)]
            self.replacements[node] = lines or ["pass"] * (not is_outermost)
        return False


def _moved(name: str) -> str:
    old = next((old for old in MOVED if f"{name}.".startswith(f"{old}.")), None)
    return name.replace(old, MOVED[old], 1) if old else name
