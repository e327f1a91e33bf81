"""Removes what no order, answer or failure depends on, such as counters that only a log reads."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from fastcore.tree import Assign, Block, Break, Expr, If, Local, Node, State, Statement, While, walk

K = TypeVar("K")


def tidied(hooks: Mapping[K, Block], required: Collection[Expr]) -> tuple[dict[K, Block], set[str]]:
    """Give the hooks without their dead statements, and the names of the state that is left."""
    sources: dict[Node, list[Node]] = {}
    waiting: list[Node] = []
    for block in hooks.values():
        for statement, tests in _simple_statements(block, ()):
            if isinstance(statement, Assign) and statement.target not in required:
                sources.setdefault(statement.target, []).extend((statement.value, *tests))
            else:
                waiting += [statement, *tests]
    seen: set[Node] = set()
    needed: set[Node] = set(required)
    while waiting:
        root = waiting.pop()
        if root not in seen:
            seen.add(root)
            read = {node for node in walk(root) if isinstance(node, Local | State)}
            needed |= read
            waiting += [source for variable in read for source in sources.pop(variable, ())]
    kept = {name: _pruned(block, needed) for name, block in hooks.items()}
    return kept, {node.name for node in needed if isinstance(node, State)}


def _simple_statements(block: Block, tests: tuple[Expr, ...]) -> Iterator[tuple[Statement, tuple[Expr, ...]]]:
    for statement in block:
        if isinstance(statement, If):
            yield from _simple_statements(statement.then + statement.otherwise, (*tests, statement.test))
        elif isinstance(statement, While):
            yield Break(), (*tests, statement.test)  # its counter must stay
            yield from _simple_statements(statement.body, (*tests, statement.test))
        else:
            yield statement, tests


def _pruned(block: Block, needed: set[Node]) -> Block:
    kept: list[Statement] = []
    for statement in block:
        if isinstance(statement, If):
            statement = If(statement.test, _pruned(statement.then, needed), _pruned(statement.otherwise, needed))
            if not (statement.then or statement.otherwise):
                continue
        elif isinstance(statement, While):
            statement = replace(statement, body=_pruned(statement.body, needed))
        elif isinstance(statement, Assign) and statement.target not in needed:
            continue
        kept.append(statement)
    return tuple(kept)
