"""Removes what no order, answer or failure depends on, such as counters that only a log reads."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from fastcore.tree import Assign, Block, Break, Expr, If, Load, Local, Node, State, Statement, Store, While, walk

K = TypeVar("K")
Holder = Node | str  # a variable, a loop, or the name of an array


def tidied(hooks: Mapping[K, Block], required: Collection[Expr]) -> tuple[dict[K, Block], set[str]]:
    """Give the hooks without their dead statements, and the names of the state that is left."""
    sources: dict[Holder, list[Node]] = {}
    waiting: list[Node] = []
    for block in hooks.values():
        for statement, context in _simple_statements(block, ()):
            if isinstance(statement, Break):  # it matters if its loop does
                loop = next(part for part in reversed(context) if isinstance(part, While))
                sources.setdefault(loop, []).extend(context)
            elif (target := _target(statement)) and target not in required:
                sources.setdefault(target, []).extend((*_operands(statement), *context))
            else:
                waiting += [statement, *context]
    seen: set[Node] = set()
    needed: set[Holder] = set(required)
    while waiting:
        root = waiting.pop()
        if root not in seen:
            seen.add(root)
            read = {root, *_read(root.test)} if isinstance(root, While) else _read(root)
            needed |= read
            waiting += [source for holder in read for source in sources.pop(holder, ())]
    kept = {name: _pruned(block, needed) for name, block in hooks.items()}
    return kept, {node.name for node in needed if isinstance(node, State)}


def _target(statement: Statement) -> Holder | None:
    return (
        statement.target if isinstance(statement, Assign) else statement.array if isinstance(statement, Store) else None
    )


def _operands(statement: Statement) -> tuple[Expr, ...]:
    return (statement.index, statement.value) if isinstance(statement, Store) else (statement.value,)  # type: ignore[union-attr]


def _read(root: Node) -> set[Holder]:
    return {
        node.array if isinstance(node, Load) else node for node in walk(root) if isinstance(node, Local | State | Load)
    }


def _simple_statements(block: Block, context: tuple[Node, ...]) -> Iterator[tuple[Statement, tuple[Node, ...]]]:
    """Each with the tests and the loops around it."""
    for statement in block:
        if isinstance(statement, If):
            yield from _simple_statements(statement.then + statement.otherwise, (*context, statement.test))
        elif isinstance(statement, While):
            yield from _simple_statements(statement.body, (*context, statement))
        else:
            yield statement, context


def _pruned(block: Block, needed: set[Holder]) -> Block:
    kept: list[Statement] = []
    for statement in block:
        if isinstance(statement, If):
            statement = If(statement.test, _pruned(statement.then, needed), _pruned(statement.otherwise, needed))
            if not (statement.then or statement.otherwise):
                continue
        elif isinstance(statement, While):
            if statement not in needed:
                continue
            statement = replace(statement, body=_pruned(statement.body, needed))
        elif (target := _target(statement)) and target not in needed:
            continue
        kept.append(statement)
    return tuple(kept)
