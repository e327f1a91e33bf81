"""A loop that runs in the engine. Its body is evaluated once, so all that a turn changes must be in the engine too."""

import ast
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace

from fastcore.tree import Break, Statement, While, walk
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.scalars import NONE, ZERO, const
from jesse_bridge.translate.abstract.values import MISSING, Cell, Kept, Opaque, Ordered, Path, Ref, Scalar, Table, Value
from jesse_bridge.translate.blockers import Blocked, Blocker, Raised
from jesse_bridge.translate.data import arrays, changes, containers, memory, sequences, storing, timeseries
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.flow import Exit, Step, Way
from jesse_bridge.translate.lower.trace import Env, Trace
from jesse_bridge.translate.resolve import syntax

_MAX_TRIES = 12
_RESULT = "result"
_CARRY_LESS = "Carry numbers, records and lists from one turn to the next, and make arrays after the loop."


class LongLoop:
    """Numbers pass from turn to turn in locals, and other values in boxes: slots with one cell."""

    def __init__(self, trace: Trace, node: ast.stmt, counter: Scalar, step: int, builds_lists: bool) -> None:
        if trace.hook is None:
            raise Blocked("This loop is too long to work out in advance.", "Write its result as a constant.")
        self.trace, self.counter, self.step, self.builds_lists = trace, counter, step, builds_lists
        self.site, self.cell = (*trace.callers, (node.lineno, node.col_offset)), Cell(ZERO, trace.number())
        self.since = trace.moment()
        self.unsure = trace.opaque("A long loop leaves this in a form that is not known in advance.", _CARRY_LESS)
        self.keys: list[Hashable] = [(trace.scope, name) for name in syntax.assigned_names([node])]
        self.before: Env = {key: trace.env.get(key, MISSING) for key in self.keys} | {_RESULT: NONE}
        self.way = trace.counter(ZERO, "way")
        self.carried = {
            key: replace(trace.variable(old, "carried"), options=None)
            for key, old in self.before.items()
            if isinstance(old, Scalar)
        }
        self.boxed: list[Hashable] = []
        self.orders: set[Hashable] = set()
        later = syntax.names_read_after(trace.scope.function.body if trace.scope.function else (), node)
        for key, old in self.before.items():
            is_wanted = key[1] in later if old is MISSING else not timeseries.is_array(trace.content(old))  # type: ignore[index]
            if (is_wanted and key not in self.carried) or ("boxed", self._box(key)) in trace.layout.marks:
                self._put_in_box(key)

    def run(self, going: Scalar, body: Step, goes_on: Callable[[], Scalar] | None = None) -> list[Exit]:
        """``going`` is tested before each turn, and so is what ``goes_on`` gives."""
        trace = self.trace
        at_first = dict(trace.replaced_at)
        for tries in range(_MAX_TRIES):  # until the body leaves everything in the form in which it found it
            trace.forget_state()
            trace.env |= trace.replaced_since(at_first)
            start = trace.env | dict.fromkeys((*self.keys, *self.orders), self.unsure) | self.carried
            block, blockers, replaced = list[Statement](), dict[Blocker, None](), dict(trace.replaced_at)
            ways: list[tuple[Way, Value | None]] = [("next", NONE)]
            is_stable, end = True, start
            with trace.using(block=block, env=dict(start), blockers=blockers), suppress(Raised):
                if goes_on:
                    trace.emit_if(scalars.negate(goes_on()), [Break()], [])
                trace.env |= self._unboxed()
                is_stable, end = self._end_turn(body(), ways), trace.env
            moved = trace.moved(start, end, self.since)
            # A container that was replaced in one turn must not be reached by an old name in the next.
            if is_stable and moved <= self.orders and (tries or replaced == trace.replaced_at):
                break
            self.builds_lists |= any(isinstance(one, While) for one in walk(tuple(block)))  # too much to write out
            self.builds_lists |= any(isinstance(end[key], Kept) for key in moved)
            for key in moved:
                self._make_room(key)
            for key in self.before:
                if key not in self.carried and key not in self.boxed and isinstance(self.before[key], Scalar):
                    trace.layout.marks.add(("boxed", self._box(key)))
                    self._put_in_box(key)
        else:
            raise Blocked("What this loop changes never takes a fixed form.", _CARRY_LESS)
        trace.blockers |= blockers
        trace.emit(While(scalars.every(going, scalars.negate(trace.caught())).expr, tuple(block)))
        trace.env = start | trace.replaced_since(at_first)
        trace.env |= self._unboxed()
        result = trace.env.pop(_RESULT)
        return [
            Exit(way, dict(trace.env), value or result, (scalars.same(self.way, const(at)),) if ways[1:] else ())
            for at, (way, value) in enumerate(ways)
        ]

    def _box(self, key: Hashable) -> Path:
        return (f"@{key[1] if isinstance(key, tuple) else key} in {self.site}",)

    def _put_in_box(self, key: Hashable) -> None:
        self.carried.pop(key, None)
        self.boxed.append(key)
        storing.write(self.trace, self._box(key), self.before[key], self.cell)

    def _unboxed(self) -> Env:
        return {key: memory.read(self.trace, self._box(key), self.cell) for key in self.boxed}

    def _end_turn(self, exits: list[Exit], ways: list[tuple[Way, Value | None]]) -> bool:
        """Hand a turn's values to the next, or leave the loop. Say whether they fit what holds them."""
        trace = self.trace

        def numbered(one: Exit) -> Exit:
            is_older = isinstance(one.value, Ref | Ordered) and trace.is_older(one.value, self.since)
            way = one.way, NONE if one.way != "return" else one.value if is_older else None
            ways.extend([way] if way not in ways else [])
            value = one.value if way[1] is None else NONE
            return replace(one, value=sequences.sequence("tuple", [const(ways.index(way)), value]))

        taken, result = containers.fixed_values(trace, flow.join(trace, [numbered(one) for one in exits]))
        outgoing = trace.env | {_RESULT: result}
        for key in self.boxed:
            storing.write(trace, self._box(key), outgoing[key], self.cell)
            abandoned = trace.layout.slot(self._box(key)).abandoned
            if abandoned and trace.tentative and isinstance(self.before[key], Scalar):
                raise abandoned.refusal()
        misfits = [key for key in self.carried if not isinstance(outgoing[key], Scalar)]
        held = {key: trace.variable(trace.scalar(outgoing[key]), "next") for key in self.carried if key not in misfits}
        trace.assign(self.way, trace.scalar(taken))
        for key, value in held.items():
            trace.assign(self.carried[key], value)
        if ways[1:]:
            trace.emit_if(scalars.compare("ne", self.way, ZERO), [Break()], [])
        trace.assign(self.counter, total(self.counter, const(self.step)))
        grown = {key: old.kinds | held[key].kinds for key, old in self.carried.items() if key in held}
        is_stable = not misfits and all(self.carried[key].kinds == kinds for key, kinds in grown.items())
        self.carried = {key: scalars.typed(self.carried[key], kinds) for key, kinds in grown.items()}
        return is_stable

    def _make_room(self, key: Hashable) -> None:
        """Before the loop, move a container that the body changes to where the engine can change it."""
        trace = self.trace

        def moved(content: Value) -> Value:
            assert isinstance(key, Value)
            if isinstance(content, Opaque) or getattr(content, "put", None) or getattr(content, "cell", None):
                pass
            elif isinstance(content, Table):
                storing.new_record(trace, key, content)
            elif isinstance(content, Kept):  # a list that is put inside another
                storing.write(trace, self._box("list"), key, self.cell)
            elif timeseries.is_array(content):
                trace.env[key] = arrays.writable(trace, content)
            elif self.builds_lists:
                changes.grown(trace, key, content)
            else:
                raise Blocked("A long loop builds a list.")
            return NONE

        if isinstance(key, tuple):
            self.orders.add(key)
        else:
            trace.split(trace.env.get(key, key), moved)  # type: ignore[arg-type]
