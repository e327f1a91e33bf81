"""Loops. Short ones are written out, which keeps their values in columns; long ones run in the engine."""

import ast
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from functools import partial

from fastcore.tree import Assign, Break, Statement, While
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total, with_long_history
from jesse_bridge.translate.abstract.scalars import NONE, ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import Opaque, Ref, Scalar, Series, Span, Value
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.data import containers, sequences, timeseries
from jesse_bridge.translate.evaluate import assignments, expressions
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.flow import Exit, Step, onward
from jesse_bridge.translate.lower.trace import MAX_UNROLLED, Env, Trace
from jesse_bridge.translate.resolve.syntax import assigned_names

_SHORT = 24
_MAX_TURNS = 100_000  # of a while loop, on one bar
_WAYS = ("next", "break", "return")
_CARRY_NUMBERS = "Carry only numbers from one turn to the next, or shorten the loop to a constant range."


def run_for(trace: Trace, node: ast.For) -> list[Exit]:
    iterable = trace.evaluate(node.iter)

    def turn(value: Value) -> list[Exit]:
        assignments.assign(trace, node.target, value)
        return flow.renamed(trace.run(node.body), "continue", "next")

    def written_out() -> list[Exit]:
        entries = containers.items_of(trace, iterable).entries
        turns = (
            partial(flow.fork, trace, there, partial(turn, value), partial(onward, trace)) for there, value in entries
        )
        return flow.chain(trace, turns)

    def whole_loop() -> list[Exit]:
        if isinstance(iterable, Span | Series):
            longest = trace.bounds(total(with_long_history(containers.length(trace, iterable))))[1]
            if longest > _SHORT:
                try:
                    return _attempt(trace, lambda: _counted(trace, iterable, node, turn))
                except Blocked:
                    if longest > MAX_UNROLLED:
                        raise
        return written_out()

    return _with_else(trace, whole_loop, node.orelse)


def _with_else(trace: Trace, loop: Step, otherwise: list[ast.stmt]) -> list[Exit]:
    # The else clause's own break belongs to the loop outside, so this loop's is told apart by its value.
    mark = const("leaves the loop")
    marked = [replace(one, value=mark) if one.way == "break" else one for one in loop()]
    exits = flow.chain(trace, [lambda: marked, lambda: trace.run(otherwise)]) if otherwise else marked
    return [replace(one, way="next", value=NONE) if one.value is mark else one for one in exits]


def _attempt(trace: Trace, step: Step) -> list[Exit]:
    """Run a step, leaving no trace if it is blocked."""
    block: list[Statement] = []
    with trace.using(block=block, env=dict(trace.env), tentative=True):
        try:
            exits = step()
        except Raised:
            exits = []
    trace.block.extend(block)
    return exits


def _counted(trace: Trace, iterable: Span | Series, node: ast.For, turn: Callable[[Value], list[Exit]]) -> list[Exit]:
    if isinstance(iterable, Span):
        span = iterable
    else:
        span = Span(total(timeseries.length(iterable), minus=ONE), const(-1), -1)
    counter = replace(trace.variable(span.start, "counter"), options=None)
    first, last = trace.bounds(span.start), trace.bounds(span.stop)
    trace.ranges[counter.expr] = (first[0], last[1] - 1) if span.step > 0 else (last[0] + 1, first[1])
    going = scalars.compare("lt" if span.step > 0 else "gt", counter, span.stop)

    def body() -> list[Exit]:
        return turn(counter if isinstance(iterable, Span) else timeseries.at(trace, iterable, counter))

    return _in_engine(trace, node, going, body, counter, span.step)


def run_while(trace: Trace, node: ast.While) -> list[Exit]:
    over = const("the test fails")

    def turn() -> list[Exit]:
        test = expressions.test(trace, node.test)
        body = partial(trace.run, node.body)
        return flow.renamed(flow.fork(trace, test, body, lambda: [Exit("break", trace.env, over)]), "continue", "next")

    def rest() -> list[Exit]:
        if node.orelse:
            raise Blocked("The else clause of a while loop is not translated.", "Set a flag before break.")
        turns = replace(trace.variable(ZERO, "turns"), options=None)

        def counted_turn() -> list[Exit]:
            trace.assume(scalars.apply("lt", turns, const(_MAX_TURNS)), f"this loop to end within {_MAX_TURNS:,} turns")
            return turn()

        return flow.renamed(_in_engine(trace, node, TRUE, counted_turn, turns, 1), "next", "break")

    def steps() -> Iterator[Step]:
        for _ in range(0 if isinstance(node.test, ast.Constant) or node.orelse else _SHORT):
            with trace.using(block=[], env=dict(trace.env)):
                try:
                    if not expressions.test(trace, node.test).is_const:
                        break
                except Raised:
                    break
            yield turn
        yield rest

    return _with_else(trace, lambda: flow.chain(trace, steps()), [])


def _forgotten(trace: Trace, env: Env, changed: Collection[Hashable], unsure: Opaque) -> Env:
    """An environment in which nothing is assumed about the state, the orders or the containers that have changed."""
    trace.paths_lost = True
    return {
        key: unsure if key in changed and (isinstance(key, Ref) or _is(key, "orders")) else value
        for key, value in env.items()
        if not (_is(key, "kept") and trace.writer in trace.layout.slot(key[1]).writers)  # type: ignore[index]
    }


def _is(key: Hashable, kind: str) -> bool:
    return isinstance(key, tuple) and key[0] == kind


def _in_engine(trace: Trace, node: ast.stmt, going: Scalar, body: Step, counter: Scalar, step: int) -> list[Exit]:
    if trace.hook is None:
        raise Blocked("This loop is too long to work out in advance.", "Write its result as a constant.")
    unsure = trace.opaque("A long loop leaves this in a form that is not known in advance.", _CARRY_NUMBERS)
    keys = [(trace.scope, name) for name in assigned_names([node])]
    carried: dict[Hashable, Scalar] = {
        key: replace(trace.variable(old, key[1]), options=None)
        for key in keys
        if isinstance(old := trace.env.get(key), Scalar)
    }
    way, result = replace(trace.variable(ZERO, "way"), options=None), trace.variable(NONE, "result")
    changed: set[Hashable] = set()
    while True:  # until the body leaves the types, and the orders, as it assumed them
        start = _forgotten(trace, trace.env, changed, unsure) | dict.fromkeys(keys, unsure) | carried
        block: list[Statement] = []
        with trace.using(block=block, env=dict(start)):
            exits = body()
            kinds = _end_turn(trace, exits, carried, way, result) if exits else {}
            trace.emit(Assign(counter.expr, scalars.apply("add", counter, const(step)).expr))  # type: ignore[arg-type]
        moved = {key for one in exits for key, value in start.items() if one.env.get(key) is not value}
        if any(isinstance(key, Ref) for key in moved):
            raise Blocked("A long loop builds or changes a list.", _CARRY_NUMBERS)
        grown = {key: scalars.typed(old, old.kinds | kinds.get(key, old.kinds)) for key, old in carried.items()}
        orders = {key for key in moved if _is(key, "orders")}
        if orders <= changed and all(grown[key] is carried[key] for key in carried):
            break
        carried, changed = grown, changed | orders
    trace.emit(While(scalars.every(going, scalars.negate(trace.caught())).expr, tuple(block)))
    trace.env = start
    answer = replace(result, kinds=kinds.get("result", scalars.NOTHING), options=None)
    ways = [name for name in _WAYS if name == "next" or any(one.way == name for one in exits)]
    tests = {name: (scalars.equal(way, const(_WAYS.index(name))),) if len(ways) > 1 else () for name in ways}
    return [Exit(name, dict(start), answer if name == "return" else NONE, tests[name]) for name in ways]  # type: ignore[arg-type]


def _end_turn(
    trace: Trace, exits: list[Exit], carried: dict[Hashable, Scalar], way: Scalar, result: Scalar
) -> dict[Hashable, frozenset[type]]:
    """Hand a turn's values to the next, or leave the loop. Gives the types of what was handed on."""

    def summary(one: Exit) -> Exit:
        value = one.value if one.way == "return" else NONE
        return replace(one, value=sequences.sequence("tuple", [const(_WAYS.index(one.way)), value]))

    taken, value = containers.fixed_values(trace, flow.join(trace, [summary(one) for one in exits]))
    outgoing: dict[Hashable, Value] = {"way": taken, "result": value, **{key: trace.env[key] for key in carried}}
    if not all(isinstance(one, Scalar) for one in outgoing.values()):
        blocked = next((one.refusal() for one in outgoing.values() if isinstance(one, Opaque)), None)
        raise blocked or Blocked("A long loop carries or returns something other than a number.", _CARRY_NUMBERS)
    held = {key: trace.variable(trace.scalar(one), "next") for key, one in outgoing.items()}
    for key, target in {"way": way, "result": result, **carried}.items():
        trace.emit(Assign(target.expr, held[key].expr))  # type: ignore[arg-type]
    if any(one.way != "next" for one in exits):
        trace.emit_if(scalars.compare("ne", way, ZERO), [Break()], [])
    return {key: one.kinds for key, one in held.items()}
