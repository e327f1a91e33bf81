"""Moves the market's share of a long strategy out of the interpreter, into columns that trials have in common.

Translated array code checks lengths and alignments, and repeats whole formulas, on every bar. Little of that depends on
more than one look-back, so it can be worked out once for each of that look-back's values.
"""

from dataclasses import replace
from functools import cache, reduce
from itertools import groupby
from typing import Any

from fastcore.engine._arithmetic import MUST_BE_FINITE
from fastcore.engine._columns import parameter_names
from fastcore.tree import (
    Apply,
    Assign,
    Block,
    Choose,
    Const,
    Expr,
    Fail,
    If,
    Lag,
    Local,
    Node,
    Program,
    apply,
    children,
    map_children,
    stage,
    walk,
)

_AT_CLOSES = ("before", "should_long", "should_short", "update_position", "after")
_FEWEST_CHECKS = 12  # a shorter strategy is better served by its gates, which need no further columns
_SMALLEST_COLUMN = 4  # terms


def hoisted(program: Program) -> Program:
    """Return a program that behaves alike. ``Lag(x, 0)`` equals ``x``, and is always read from a column."""
    hooks = {name: block for name, block in program.hooks.items() if name in _AT_CLOSES}
    branches = (node for node in walk(Program(hooks)) if isinstance(node, If))
    if sum(any(isinstance(one, Fail) for one in branch.then) for branch in branches) < _FEWEST_CHECKS:
        return program
    whole_numbers = {one.name for one in program.parameters if one.type == "int" and one.default is not None}

    @cache
    def is_common(expr: Expr) -> bool:
        names = set(parameter_names(expr))
        return stage(expr) != "run" and len(names) <= 1 and names <= whole_numbers and not _may_raise(expr)

    def is_check(statement: Node) -> bool:
        if isinstance(statement, If):
            return is_common(statement.test) and all(map(is_check, (*statement.then, *statement.otherwise)))
        return isinstance(statement, Fail)

    def block(statements: Block) -> Block:
        """Neighbouring checks are skipped together, on the bars where none of them fails."""
        changed: list[Any] = []
        for are_checks, group in groupby(_merged(statements), is_check):
            run = tuple(group)
            is_skipped = are_checks and stage(_fails(run)) == "market" and is_common(_fails(run))
            changed += [If(change(_fails(run)), run, ())] if is_skipped else map(change, run)
        return tuple(changed)

    @cache
    def change(node: Any) -> Any:
        if isinstance(node, If):
            return If(change(node.test), block(node.then), block(node.otherwise))
        if isinstance(node, Apply | Choose) and stage(node) == "market" and is_common(node):
            return Lag(node, Const(0)) if _has_terms(node, _SMALLEST_COLUMN) else node
        is_leaf = isinstance(node, Expr) and not isinstance(node, Apply | Choose)
        return node if is_leaf else map_children(node, change)

    return replace(program, hooks={**program.hooks, **{name: block(own) for name, own in hooks.items()}})


def _merged(statements: Block) -> list[Any]:
    """Join neighbouring branches on one test, where the first cannot change its answer."""
    merged: list[Any] = []
    for statement in statements:
        last = merged[-1] if merged else None
        if isinstance(statement, If) and isinstance(last, If) and last.test is statement.test and _keeps_test(last):
            merged[-1] = If(last.test, last.then + statement.then, last.otherwise + statement.otherwise)
        else:
            merged.append(statement)
    return merged


def _keeps_test(branch: If) -> bool:
    reads = {part for part in walk(branch.test) if stage(part) == "run" and not isinstance(part, Apply | Choose)}
    written = {part.target for part in walk(branch) if isinstance(part, Assign)}
    return all(isinstance(part, Local) and part not in written for part in reads)


def _fails(checks: Block) -> Expr:
    """Return the condition under which one of these statements stops the run."""
    tests: list[Expr] = [
        Choose(one.test, _fails(one.then), _fails(one.otherwise)) if isinstance(one, If) else Const(True)
        for one in checks
    ]
    return reduce(lambda first, second: apply("or", first, second), tests) if tests else Const(False)


def _may_raise(expr: Expr) -> bool:
    """The interpreter raises where Python would, and a column does not."""
    return any(
        part is Const(None) or (isinstance(part, Apply) and part.operator in MUST_BE_FINITE) for part in walk(expr)
    )


def _has_terms(expr: Expr, count: int) -> bool:
    terms: list[Node] = [expr]
    for term in terms:
        if len(terms) >= count:
            return True
        terms += children(term) if isinstance(term, Apply | Choose) else ()
    return False
