"""Until late 2021, ``self.metrics`` was None before the first closed trade. It is now a dict with a few keys."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

import libcst as cst

from fastcore.errors import CodedError
from jesse_bridge.strategies.porting._rewriter import Rewriter
from jesse_bridge.strategies.text import parse_code

_CAUTION = "An older Jesse gave None until a trade had closed. Today's is never empty, so this test always passed."


class Metrics(Rewriter):
    testers: set[str]  # the names of functions that test whether they were given metrics

    def metrics(self, original: cst.Attribute, updated: cst.Attribute) -> cst.BaseExpression:
        if not (next(self._are_tested, False) and self.in_subclass):
            return updated
        return self.replaced(original, '(self.metrics if self.metrics["total"] else None)', _CAUTION)

    @cached_property
    def _are_tested(self) -> Iterator[bool]:
        """For each ``self.metrics``, in the order of the text."""
        found = list(_tested(self.tree))
        for node in ast.walk(self.tree):
            match node:
                case ast.Call(ast.Attribute(attr=name) | ast.Name(name), arguments) if name in self.testers:
                    found += arguments
                case ast.FunctionDef(body=body):
                    names = {ast.unparse(one) for one in _tested(node)}
                    assignments = (line for line in body if isinstance(line, ast.Assign))
                    found += (line.value for line in assignments if ast.unparse(line.targets[0]) in names)
        attributes = (node for node in ast.walk(self.tree) if isinstance(node, ast.Attribute))
        uses = (node for node in attributes if ast.unparse(node) == "self.metrics")
        return (node in found for node in sorted(uses, key=lambda node: (node.lineno, node.col_offset)))


def metrics_testers(sources: Iterable[str]) -> set[str]:
    names = set()
    for source in sources:
        with suppress(CodedError):
            for function in (node for node in ast.walk(parse_code(source)) if isinstance(node, ast.FunctionDef)):
                if "metrics" in {each.arg for each in function.args.args} & set(map(ast.unparse, _tested(function))):
                    names.add(function.name)
    return names


def _tested(tree: ast.AST) -> Iterator[ast.expr]:
    """Yield the expressions that are taken as true or false, or compared with None."""
    for node in ast.walk(tree):
        match node:
            case ast.If(test) | ast.IfExp(test) | ast.UnaryOp(ast.Not(), test):
                yield test
            case ast.Compare(test, _, [ast.Constant(None)]):
                yield test
            case ast.BoolOp(ast.And(), values):
                yield from values
