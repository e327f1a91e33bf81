"""Loops. Short ones are written out, which keeps their values in columns; long ones run in the engine."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fastcore.tree import Param
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.scalars import NONE, ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import Fork, Indexed, Kept, Ref, Scalar, Span, Value
from jesse_bridge.translate.blockers import Blocked, Raised, Replan
from jesse_bridge.translate.data import arrays, changes, containers, indexed, timeseries
from jesse_bridge.translate.evaluate import assignments, expressions, scans
from jesse_bridge.translate.evaluate.long_loops import LongLoop
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.flow import Exit, Step, onward
from jesse_bridge.translate.lower.trace import MAX_UNROLLED, SHORT, Env, Trace
from jesse_bridge.translate.resolve import syntax

_MAX_TURNS = 100_000  # of a while loop, on one bar
_LONGEST_LIST = 128  # that is built by writing its loop out, if there is a choice
_CHANGED_AHEAD = "changed ahead"  # marks a variable that changes while a loop goes through it
Turn = Callable[[Value], list[Exit]]


def run_for(trace: Trace, node: ast.For) -> list[Exit]:
    copied = _sources(trace, node)

    def turn(value: Value) -> list[Exit]:
        assignments.assign(trace, node.target, value)
        exits = flow.renamed(trace.run(node.body), "continue", "next")
        for name, (source, content) in copied.items():
            if any(_has_changed(source, content, one.env) for one in exits if one.way == "next"):
                if (_CHANGED_AHEAD, name) in trace.layout.marks:
                    raise Blocked("This loop changes what it goes through.", "Loop over range(len(values)).")
                trace.layout.mark((_CHANGED_AHEAD, name))
                raise Replan
        return exits

    iterable = trace.evaluate(node.iter)
    if method := containers.special_method(trace, iterable, "__iter__"):
        iterable = trace.call(method)
    if isinstance(iterable, Ref) and syntax.changes_its_list(node):
        changes.change(trace, iterable, lambda _: None, lambda _: None)
    return _with_else(trace, lambda: _over(trace, node, trace.content(iterable), turn), node.orelse)


def _sources(trace: Trace, node: ast.For) -> dict[ast.Name, tuple[Value, Value]]:
    """Each turn must see what earlier ones put there. Return the containers that are read as they were at the start."""
    copied = {}
    for name, is_part in syntax.gone_through(node.iter):
        content = trace.content(source := trace.evaluate(name))
        is_changed = (_CHANGED_AHEAD, name) in trace.layout.marks
        if timeseries.is_array(content):
            if is_changed or syntax.places_filled(node, name.id):
                changes.change(trace, source, partial(arrays.writable, trace), lambda _: None)
        elif is_part or not _is_list(content) or syntax.fills_only_behind(node, name.id):
            continue  # a part of a list is a copy
        elif is_changed or syntax.changes_its_list(node):
            changes.change(trace, source, lambda _: None, lambda _: None)
        if not isinstance(content := trace.content(source := trace.current(source)), Kept):
            copied[name] = source, content
    return copied


def _is_list(content: Value) -> bool:
    return getattr(content, "is_list", False) or getattr(content, "kind", None) == "list"


def _has_changed(source: Value, content: Value, env: Env) -> bool:
    if isinstance(source, Ref):
        return env.get(source, content) is not content or content in env
    return source in env or getattr(source, "base", None) in env


def _over(trace: Trace, node: ast.For, iterable: Value, turn: Turn) -> list[Exit]:
    def turn_at(place: int, value: Value) -> list[Exit]:
        is_live = isinstance(iterable, Indexed) and iterable.is_live
        return turn(iterable.element(trace, const(place)) if is_live else value)  # type: ignore[attr-defined]

    def written_out() -> list[Exit]:
        steps = (
            partial(flow.fork, trace, there, partial(turn_at, place, one), partial(onward, trace))
            for place, (there, one) in enumerate(containers.items_of(trace, iterable).entries)
        )
        return flow.chain(trace, steps)

    if not containers.is_long(trace, iterable, SHORT) and not getattr(iterable, "size_now", None):
        return written_out()
    if isinstance(iterable, Fork):
        sides = (partial(_over, trace, node, trace.content(one), turn) for one in (iterable.then, iterable.otherwise))
        return flow.fork(trace, iterable.test, *sides)
    if isinstance(iterable, Kept) or containers.is_long(trace, iterable, MAX_UNROLLED):
        return _counted(trace, node, iterable, turn, builds_lists=True)
    builds_lists = containers.is_long(trace, iterable, min(trace.unroll, _LONGEST_LIST))
    try:
        return trace.attempt(lambda: _counted(trace, node, iterable, turn, builds_lists))
    except Blocked:
        if trace.layout.is_stale:  # that may have been the cause, and writing the loop out is dear
            raise Replan from None
        return written_out()


def _with_else(trace: Trace, loop: Step, otherwise: list[ast.stmt]) -> list[Exit]:
    # The else clause's own break belongs to the loop outside, so this loop's is told apart by its value.
    mark = const("leaves the loop")
    marked = [replace(one, value=mark) if one.way == "break" else one for one in loop()]
    exits = flow.chain(trace, [lambda: marked, lambda: trace.run(otherwise)]) if otherwise else marked
    return [replace(one, way="next", value=NONE) if one.value is mark else one for one in exits]


def _counted(trace: Trace, node: ast.For, iterable: Value, turn: Turn, builds_lists: bool) -> list[Exit]:
    source = None if isinstance(iterable, Span) else containers.as_indexed(trace, iterable)
    span = Span(ZERO, source.size, 1) if source else iterable
    assert isinstance(span, Span)

    def body(counter: Scalar) -> list[Exit]:
        return turn(source.element(trace, counter) if source else counter)

    with trace.using(sure_ranges=trace.sure_ranges | _checked_signs(trace, span)):
        if scans.run(trace, node, span, body):
            return onward(trace)
        indexed.limit_history(trace, containers.length(trace, span))
        counter = trace.counter(span.start)
        if source and source.size_now:  # the loop may change the length of its own list
            trace.limit(counter, ZERO, const(2**53))
            goes_on = lambda: scalars.compare("lt", counter, source.size_now(trace))  # noqa: E731
            return LongLoop(trace, node, counter, 1, builds_lists).run(TRUE, partial(body, counter), goes_on)
        ends = (span.start, total(span.stop, minus=ONE)) if span.step > 0 else (total(span.stop, ONE), span.start)
        trace.limit(counter, *ends)
        going = scalars.compare("lt" if span.step > 0 else "gt", counter, span.stop)
        return LongLoop(trace, node, counter, span.step, builds_lists).run(going, partial(body, counter))


def _checked_signs(trace: Trace, span: Span) -> dict[Any, tuple[float, float]]:
    """Check once, and not in each turn, that the hyperparameters which set a range are not negative."""
    checked = {}
    for part in (part for end in (span.start, span.stop) for part in scalars.parts(end)):
        if isinstance(part, Param) and (low := min(trace.ranges.get(part, (-1, 0))[0], 1)) >= 0:
            is_within = scalars.compare("ge", scalars.rebuilt(part, scalars.INT), const(low))
            trace.assume(is_within, "hyperparameters within their declared ranges")
            checked[part] = low, float("inf")
    return checked


def run_while(trace: Trace, node: ast.While) -> list[Exit]:
    over = const("the test fails")

    def turn() -> list[Exit]:
        test = expressions.test(trace, node.test)
        body = partial(trace.run, node.body)
        return flow.renamed(flow.fork(trace, test, body, lambda: [Exit("break", trace.env, over)]), "continue", "next")

    def rest() -> list[Exit]:
        if node.orelse:
            raise Blocked("The else clause of a while loop is not translated.", "Set a flag before break.")
        turns = trace.counter(ZERO, "turns")

        def counted_turn() -> list[Exit]:
            trace.assume(scalars.apply("lt", turns, const(_MAX_TURNS)), f"this loop to end within {_MAX_TURNS:,} turns")
            return turn()

        return flow.renamed(LongLoop(trace, node, turns, 1, builds_lists=True).run(TRUE, counted_turn), "next", "break")

    def steps() -> Iterator[Step]:
        for _ in range(0 if isinstance(node.test, ast.Constant) or node.orelse else SHORT):
            with trace.using(block=[], env=dict(trace.env)):
                try:
                    if not expressions.test(trace, node.test).is_const:
                        break
                except Raised:
                    break
            yield turn
        yield rest

    return _with_else(trace, lambda: flow.chain(trace, steps()), [])
