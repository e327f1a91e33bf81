"""Loops. Short ones are written out, which keeps their values in columns; long ones run in the engine."""

import ast
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from functools import partial

from fastcore.tree import Assign, Break, Statement, While
from jesse_bridge.translate import arrays, containers, expressions, flow, statements
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.builder import MAX_UNROLLED, Builder, Env
from jesse_bridge.translate.counting import total, with_long_history
from jesse_bridge.translate.flow import Exit, Step, onward
from jesse_bridge.translate.syntax import assigned_names
from jesse_bridge.translate.values import Opaque, Ref, Scalar, Series, Span, Value

_SHORT = 24
_MAX_TURNS = 100_000  # of a while loop, on one bar
_WAYS = ("next", "break", "return")
_CARRY_NUMBERS = "Carry only numbers from one turn to the next, or shorten the loop to a constant range."


def run_for(b: Builder, node: ast.For) -> list[Exit]:
    iterable = expressions.evaluate(b, node.iter)

    def turn(value: Value) -> list[Exit]:
        statements.assign(b, node.target, value)
        return flow.renamed(statements.run_block(b, node.body), "continue", "next")

    def written_out() -> list[Exit]:
        entries = containers.items_of(b, iterable).entries
        turns = (partial(flow.fork, b, there, partial(turn, value), partial(onward, b)) for there, value in entries)
        return flow.chain(b, turns)

    def whole_loop() -> list[Exit]:
        if isinstance(iterable, Span | Series):
            longest = b.bounds(total(with_long_history(containers.length(b, iterable))))[1]
            if longest > _SHORT:
                try:
                    return _attempt(b, lambda: _counted(b, iterable, node, turn))
                except Blocked:
                    if longest > MAX_UNROLLED:
                        raise
        return written_out()

    return _with_else(b, whole_loop, node.orelse)


def _with_else(b: Builder, loop: Step, otherwise: list[ast.stmt]) -> list[Exit]:
    # The else clause's own break belongs to the loop outside, so this loop's is told apart by its value.
    mark = s.const("leaves the loop")
    marked = [replace(one, value=mark) if one.way == "break" else one for one in loop()]
    exits = flow.chain(b, [lambda: marked, lambda: statements.run_block(b, otherwise)]) if otherwise else marked
    return [replace(one, way="next", value=s.NONE) if one.value is mark else one for one in exits]


def _attempt(b: Builder, step: Step) -> list[Exit]:
    """Run a step, leaving no trace if it is blocked."""
    block: list[Statement] = []
    with b.using(block=block, env=dict(b.env), tentative=True):
        try:
            exits = step()
        except Raised:
            exits = []
    b.block.extend(block)
    return exits


def _counted(b: Builder, iterable: Span | Series, node: ast.For, turn: Callable[[Value], list[Exit]]) -> list[Exit]:
    if isinstance(iterable, Span):
        span = iterable
    else:
        span = Span(total(arrays.length(iterable), minus=s.ONE), s.const(-1), -1)
    counter = replace(b.variable(span.start, "counter"), options=None)
    first, last = b.bounds(span.start), b.bounds(span.stop)
    b.ranges[counter.expr] = (first[0], last[1] - 1) if span.step > 0 else (last[0] + 1, first[1])
    going = s.apply("lt" if span.step > 0 else "gt", counter, span.stop, kinds=s.BOOL)

    def body() -> list[Exit]:
        return turn(counter if isinstance(iterable, Span) else arrays.at(b, iterable, counter))

    return _in_engine(b, node, going, body, counter, span.step)


def run_while(b: Builder, node: ast.While) -> list[Exit]:
    over = s.const("the test fails")

    def turn() -> list[Exit]:
        test = expressions.test(b, node.test)
        body = partial(statements.run_block, b, node.body)
        return flow.renamed(flow.fork(b, test, body, lambda: [Exit("break", b.env, over)]), "continue", "next")

    def rest() -> list[Exit]:
        if node.orelse:
            raise Blocked("The else clause of a while loop is not translated.", "Set a flag before break.")
        turns = replace(b.variable(s.ZERO, "turns"), options=None)

        def counted_turn() -> list[Exit]:
            b.assume(s.apply("lt", turns, s.const(_MAX_TURNS)), f"this loop to end within {_MAX_TURNS:,} turns")
            return turn()

        return flow.renamed(_in_engine(b, node, s.TRUE, counted_turn, turns, 1), "next", "break")

    def steps() -> Iterator[Step]:
        for _ in range(0 if isinstance(node.test, ast.Constant) or node.orelse else _SHORT):
            with b.using(block=[], env=dict(b.env)):
                try:
                    if not s.is_const(expressions.test(b, node.test)):
                        break
                except Raised:
                    break
            yield turn
        yield rest

    return _with_else(b, lambda: flow.chain(b, steps()), [])


def _forgotten(b: Builder, env: Env, changed: Collection[Hashable], unsure: Opaque) -> Env:
    """An environment in which nothing is assumed about the state, the orders or the containers that have changed."""
    b.memory.paths_lost = True
    return {
        key: unsure if key in changed and (isinstance(key, Ref) or _is(key, "orders")) else value
        for key, value in env.items()
        if not (_is(key, "kept") and b.hook in b.memory.slot(key[1]).writers)  # type: ignore[index]
    }


def _is(key: Hashable, kind: str) -> bool:
    return isinstance(key, tuple) and key[0] == kind


def _in_engine(b: Builder, node: ast.stmt, going: Scalar, body: Step, counter: Scalar, step: int) -> list[Exit]:
    if b.hook is None:
        raise Blocked("This loop is too long to work out in advance.", "Write its result as a constant.")
    unsure = b.opaque("A long loop leaves this in a form that is not known in advance.", _CARRY_NUMBERS)
    keys = [(b.scope, name) for name in assigned_names([node])]
    carried: dict[Hashable, Scalar] = {
        key: replace(b.variable(old, key[1]), options=None) for key in keys if isinstance(old := b.env.get(key), Scalar)
    }
    way, result = replace(b.variable(s.ZERO, "way"), options=None), b.variable(s.NONE, "result")
    changed: set[Hashable] = set()
    while True:  # until the body leaves the types, and the orders, as it assumed them
        start = _forgotten(b, b.env, changed, unsure) | dict.fromkeys(keys, unsure) | carried
        block: list[Statement] = []
        with b.using(block=block, env=dict(start)):
            exits = body()
            kinds = _end_turn(b, exits, carried, way, result) if exits else {}
            b.emit(Assign(counter.expr, s.apply("add", counter, s.const(step)).expr))  # type: ignore[arg-type]
        moved = {key for one in exits for key, value in start.items() if one.env.get(key) is not value}
        if any(isinstance(key, Ref) for key in moved):
            raise Blocked("A long loop builds or changes a list.", _CARRY_NUMBERS)
        grown = {key: s.typed(old, old.kinds | kinds.get(key, old.kinds)) for key, old in carried.items()}
        orders = {key for key in moved if _is(key, "orders")}
        if orders <= changed and all(grown[key] is carried[key] for key in carried):
            break
        carried, changed = grown, changed | orders
    b.emit(While(s.every(going, s.negate(b.caught())).expr, tuple(block)))
    b.env = start
    answer = replace(result, kinds=kinds.get("result", s.NOTHING), options=None)
    ways = [name for name in _WAYS if name == "next" or any(one.way == name for one in exits)]
    tests = {name: (s.equal(way, s.const(_WAYS.index(name))),) if len(ways) > 1 else () for name in ways}
    return [Exit(name, dict(start), answer if name == "return" else s.NONE, tests[name]) for name in ways]  # type: ignore[arg-type]


def _end_turn(
    b: Builder, exits: list[Exit], carried: dict[Hashable, Scalar], way: Scalar, result: Scalar
) -> dict[Hashable, frozenset[type]]:
    """Hand a turn's values to the next, or leave the loop. Gives the types of what was handed on."""

    def summary(one: Exit) -> Exit:
        value = one.value if one.way == "return" else s.NONE
        return replace(one, value=containers.sequence("tuple", [s.const(_WAYS.index(one.way)), value]))

    taken, value = containers.fixed_values(b, flow.join(b, [summary(one) for one in exits]))
    outgoing: dict[Hashable, Value] = {"way": taken, "result": value, **{key: b.env[key] for key in carried}}
    if not all(isinstance(one, Scalar) for one in outgoing.values()):
        blocked = next((one.refusal() for one in outgoing.values() if isinstance(one, Opaque)), None)
        raise blocked or Blocked("A long loop carries or returns something other than a number.", _CARRY_NUMBERS)
    held = {key: b.variable(b.scalar(one), "next") for key, one in outgoing.items()}
    for key, target in {"way": way, "result": result, **carried}.items():
        b.emit(Assign(target.expr, held[key].expr))  # type: ignore[arg-type]
    if any(one.way != "next" for one in exits):
        b.emit_if(s.apply("ne", way, s.ZERO, kinds=s.BOOL), [Break()], [])
    return {key: one.kinds for key, one in held.items()}
