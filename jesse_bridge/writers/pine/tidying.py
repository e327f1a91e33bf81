"""Rewrites a program so that its script has no branch that cannot run and no test that cannot fail."""

from collections.abc import Callable, Mapping
from typing import Any

from fastcore import tree
from fastcore.tree import Apply, Block, Candle, Choose, Const, Expr, If, Node, Program, Property, Return, apply

PRICE = Candle("close")
TRUE, FALSE = Const(True), Const(False)
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_EXCLUDED_BY = {"gt": ("lt", "le"), "ge": ("lt",), "lt": ("gt", "ge"), "le": ("gt",)}


def rewritten(root: Any, change: Callable[[Node], Node | None]) -> Any:
    """Replace the nodes for which ``change`` gives another, visiting each shared node once."""
    done: dict[Node, Node] = {}

    def visit(node: Node) -> Node:
        if node not in done:
            done[node] = change(node) or tree.map_children(node, visit)
        return done[node]

    return visit(root) if isinstance(root, Node) else tree.map_children(root, visit)


def tidied(program: Program, warm_up: int) -> Program:
    """Leave out the side that never trades, the guards that ``warm_up`` bars satisfy, and what follows from those."""
    hooks = {name: folded(block, {}, warm_up) for name, block in program.hooks.items()}
    hooks.pop("before_terminate", None)  # a chart has no last bar
    known: dict[Node, Expr] = {}
    for side in ("long", "short"):
        if hooks.get(f"should_{side}", ())[:1] in ((), (Return(FALSE),)) or not hooks.get(f"go_{side}"):
            hooks[f"should_{side}"] = hooks[f"go_{side}"] = ()
            known |= {Property(f"is_{side}"): FALSE, Property(f"has_{side}_entry_orders"): FALSE}
    if hooks.get("should_cancel_entry") == (Return(TRUE),):  # Jesse's default
        del hooks["should_cancel_entry"]
    hooks = {name: kept for name, block in hooks.items() if (kept := folded(block, known))}
    return Program(hooks, program.parameters, program.state, program.names)


def folded(block: Block, known: Mapping[Node, Expr], warm_up: int = 0) -> Block:
    """Put in the ``known`` values, and keep only the branches that can then run."""
    done: dict[Node, Node] = dict(known)

    def expression(node: Node) -> Any:
        if node not in done:
            done[node] = _simplified(tree.map_children(node, expression), warm_up)
        return done[node]

    def statements(given: Block) -> Block:
        kept: list[Any] = []
        for statement in given:
            if isinstance(statement, If):
                test, then, otherwise = (
                    expression(statement.test),
                    *map(statements, (statement.then, statement.otherwise)),
                )
                if isinstance(test, Const):
                    kept += then if test.value else otherwise
                elif then or otherwise:
                    kept.append(If(test, then, otherwise))
            elif isinstance(statement, tree.While):
                kept.append(tree.While(expression(statement.test), statements(statement.body)))
            else:
                kept.append(expression(statement))
            if kept and isinstance(kept[-1], Return | tree.Break | tree.Fail):
                break
        return tuple(kept)

    return statements(block)


def as_condition(block: Block, counts: type[Node]) -> Expr | None:
    """Return when a block that only tests and leaves gives true, or reaches a statement of the kind that ``counts``."""
    if not block:
        return FALSE
    first, rest = block[0], block[1:]
    if isinstance(first, counts):
        return first.value if isinstance(first, Return) else TRUE if as_condition(rest, counts) else None
    if isinstance(first, Return):
        return FALSE
    if not isinstance(first, If):
        return None
    falls_through = not any(isinstance(node, Return) for node in tree.walk(first))
    if rest and not falls_through and not always_returns(first.then):
        return None  # both branches would repeat the rest
    tail = () if falls_through else rest
    then, otherwise = as_condition(first.then, counts), as_condition(first.otherwise + tail, counts)
    later = as_condition(rest, counts) if falls_through else FALSE
    return then and otherwise and later and either(_chosen(first.test, then, otherwise), later)


def always_returns(block: Block) -> bool:
    last = block[-1] if block else FALSE
    return isinstance(last, Return) or (
        isinstance(last, If) and always_returns(last.then) and always_returns(last.otherwise)
    )


def both(left: Expr, right: Expr) -> Expr:
    return left if right is TRUE else FALSE if right is FALSE else _simplified(apply("and", left, right))


def either(left: Expr, right: Expr) -> Expr:
    return left if right is FALSE else _simplified(apply("or", left, right))


def _chosen(test: Expr, then: Expr, otherwise: Expr) -> Expr:
    if otherwise is FALSE:
        return both(test, then)
    if then is FALSE:
        return both(apply("not", test), otherwise)
    return either(test, otherwise) if then is TRUE else Choose(test, apply("bool", then), apply("bool", otherwise))


def _simplified(node: Any, warm_up: int = 0) -> Any:
    match node:
        case Apply("le" | "lt", (Candle("count", None), Const(int(bars)))) if bars <= warm_up:
            return FALSE
        case Apply("not" | "bool" as name, (Const(value),)):
            return Const(bool(value) == (name == "bool"))
        case Apply("and" | "or" as name, (Const(value) as left, right)):
            return right if bool(value) == (name == "and") else left
        case Apply("eq" | "ne" as name, (Const(str(left)), Const(str(right)))):
            return Const((left == right) == (name == "eq"))
        case Apply("and", (left, Apply("not", (right,)))) if _exclude(left, right):
            return left
        case Choose(Const(test), then, otherwise):
            return then if test else otherwise
    return node


def _exclude(first: Expr, second: Expr) -> bool:
    """Whether two conditions compare the same values in ways that cannot both hold."""
    claims = _comparisons(second)
    return any((other, *pair) in claims for name, *pair in _comparisons(first) for other in _EXCLUDED_BY[name])


def _comparisons(condition: Expr) -> set[tuple[str, Expr, Expr]]:
    match condition:
        case Apply("and", (left, right)):
            return _comparisons(left) | _comparisons(right)
        case Apply(name, (left, right)) if name in _MIRRORED:
            return {(name, left, right), (_MIRRORED[name], right, left)}
    return set()
