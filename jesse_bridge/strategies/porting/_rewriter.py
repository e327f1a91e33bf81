"""What every part of a port shares: the file's names, the place being rewritten, and the list of changes."""

import ast
from collections.abc import Callable
from functools import cached_property

import libcst as cst
from libcst.metadata import PositionProvider

from jesse_bridge.strategies.imports import imported_variables
from jesse_bridge.strategies.porting.history import IMPORTS, Change


class Rewriter(cst.CSTTransformer):
    """``exists`` says whether a dotted name can be imported here."""

    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, tree: ast.Module, exists: Callable[[str], bool]) -> None:
        self.changes: set[Change] = set()
        self.tree, self.exists = tree, exists
        self.variables = imported_variables(tree, "")
        self.scopes: list[cst.ClassDef | cst.FunctionDef] = []
        self.read_on_self: set[str] = set()
        self.defined: set[str] = set()  # by the author, as methods or attributes
        for node in ast.walk(tree):
            match node:
                case ast.Attribute(ast.Name("self"), name, ast.Load()):
                    self.read_on_self.add(name)
                case ast.Attribute(ast.Name("self"), name) | ast.FunctionDef(name=name):
                    self.defined.add(name)
                case ast.ClassDef(body=body):
                    targets = (
                        each for line in body if not isinstance(line, ast.FunctionDef) for each in ast.walk(line)
                    )
                    self.defined |= {each.id for each in targets if isinstance(each, ast.Name)}

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.ClassDef | cst.FunctionDef):
            self.scopes.append(node)
        return super().on_visit(node)

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        if isinstance(original_node, cst.ClassDef | cst.FunctionDef):
            self.scopes.pop()
        return super().on_leave(original_node, updated_node)  # type: ignore[return-value]

    @property
    def in_subclass(self) -> bool:
        """Whether the place is in a class that may be a strategy."""
        return any(isinstance(scope, cst.ClassDef) and scope.bases for scope in self.scopes)

    @cached_property
    def _taken(self) -> set[str]:
        """Of the names that replacements import, those to which the author has given another meaning."""
        ours = imported_variables(ast.parse("\n".join(IMPORTS.values())), "")
        taken = {name for name, meaning in ours.items() if self.variables.get(name, meaning) != meaning}
        for node in ast.walk(self.tree):
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name) if name in ours and name not in self.variables:
                    taken.add(name)
        return taken

    def meaning(self, node: cst.BaseExpression) -> str:
        """Return the imported thing that a dotted name stands for, or nothing."""
        if not isinstance(node, cst.Name | cst.Attribute):
            return ""
        top, dot, rest = text_of(node).partition(".")
        return f"{self.variables[top]}{dot}{rest}" if top in self.variables else ""

    def line_of(self, original: cst.CSTNode) -> int:
        return self.get_metadata(PositionProvider, original).start.line

    def note(self, original: cst.CSTNode, text: str, caution: str = "") -> None:
        self.changes.add(Change(self.line_of(original), f"{text} {caution}".strip(), is_safe=not caution))

    def leave_to_author(self, original: cst.CSTNode, text: str) -> None:
        self.note(original, "Not ported:", text)

    def replaced(self, original: cst.BaseExpression, new: str, caution: str = "") -> cst.BaseExpression:
        if taken := sorted(self._taken & (_names(new) - _names(text_of(original)))):
            self.leave_to_author(original, f"{brief(new)} needs the name {taken[0]}. Rename this file's own.")
            return original
        self.note(original, f"{brief(text_of(original))} becomes {brief(new)}.", caution)
        expression = cst.parse_expression(new)
        return expression.with_changes(lpar=original.lpar, rpar=original.rpar) if original.lpar else expression


def _names(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(f"({code})")) if isinstance(node, ast.Name)}


def text_of(node: cst.CSTNode) -> str:
    if isinstance(node, cst.Name | cst.Attribute):
        node = node.with_changes(lpar=(), rpar=())
    return cst.Module(()).code_for_node(node)


def brief(code: str) -> str:
    line = " ".join(code.split())
    return f"`{line}`" if len(line) <= 90 else f"`{line[:89]}…`"


def keyword_argument(name: str, value: cst.BaseExpression) -> cst.Arg:
    tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
    return cst.Arg(value, cst.Name(name), tight)
