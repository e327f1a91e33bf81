"""Loops over the whole history, as columns.

If each turn reads only its own bar, earlier ones and what earlier turns left, then one more bar adds one turn and
changes none. The last turn's formulas then serve every bar, and the engine works them out once for a whole run.
"""

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache

from fastcore.tree import (
    Apply,
    Assign,
    Block,
    Choose,
    Earlier,
    Expr,
    Fail,
    If,
    Lag,
    Local,
    Scan,
    Statement,
    map_children,
    stage,
)
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import is_bar_count, total, with_long_history
from jesse_bridge.translate.abstract.scalars import FALSE, NAN, ONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MISSING,
    Fork,
    Indexed,
    Items,
    Ordered,
    Ref,
    Scalar,
    Series,
    Span,
    Value,
)
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.data import numeric, sequences, timeseries
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.flow import Exit
from jesse_bridge.translate.lower.trace import Env, Trace
from jesse_bridge.translate.resolve import syntax

_MAX_TRIES = 6


def run(trace: Trace, node: ast.For, span: Span, turn: Callable[[Scalar], list[Exit]]) -> bool:
    """Translate a loop as columns, or leave no trace and answer no. ``turn`` runs its body for one counter."""
    bars = timeseries.of_length(with_long_history(span.stop), ZERO)
    if not (trace.hook and bars and span.step == 1 and span.start.stage == CONSTANT) or bars.limit or bars.chart.symbol:
        return False
    try:
        trace.attempt(_Scan(trace, node, span, bars, turn).translate)
    except (Blocked, Raised):
        return False
    return True


def _require(holds: object) -> None:
    if not holds:
        raise Blocked("This loop does not go through the bars one by one.")


@dataclass
class _Filled:
    """An array of which each turn sets one element, or a list to which each adds one."""

    holder: Value
    before: Series  # its elements until the loop reaches them
    kinds: frozenset[type]
    unreached: Scalar = ZERO  # elements after that of the last turn


class _Scan:
    def __init__(
        self, trace: Trace, node: ast.For, span: Span, bars: Series, turn: Callable[[Scalar], list[Exit]]
    ) -> None:
        self.trace, self.span, self.chart, self.turn = trace, span, bars.chart, turn
        self.last = total(with_long_history(span.stop), minus=ONE)
        self.first_bar = total(span.start, bars.dropped)
        self.keys = [(trace.scope, name) for name in syntax.assigned_names([node])]
        self.carried = {key: old for key in self.keys if isinstance(old := trace.env.get(key), Scalar)}
        self.counter = scalars.running(Local(f"turn_{trace.number()}"), scalars.INT)
        self.holders = [
            trace.current(trace.env.get((trace.scope, name), MISSING)) for name in syntax.filled_names(node)
        ]
        self.filled: list[_Filled] = []
        self.since = trace.moment()

    def translate(self) -> None:
        trace = self.trace
        self.filled = [self._filled(holder) for holder in dict.fromkeys(self.holders) if holder is not MISSING]
        trace.limit(self.counter, self.span.start, self.last)
        for _ in range(_MAX_TRIES):  # until the types and the positions are as the turn assumed them
            guess = [*self.carried.values(), *((one.kinds, one.unreached.expr) for one in self.filled)]
            block, known, values = self._last_turn()
            if guess == [*self.carried.values(), *((one.kinds, one.unreached.expr) for one in self.filled)]:
                return self._finish(_flattened(block, known), known, values)
        raise Blocked("The types in this loop never settle.")

    def _filled(self, holder: Value) -> _Filled:
        trace, content = self.trace, self.trace.content(holder)
        _require(isinstance(content, Ordered) and content.base is content.kept_at is trace.kept_as.get(content) is None)
        if isinstance(content, Series):
            _require(timeseries.is_whole(content) and content.chart == self.chart and not content.is_candles)
            return _Filled(holder, content, trace.scalar(content.element(ZERO)).kinds)
        _require(isinstance(content, Items) and content.kind == "list" and sequences.is_fixed(content))
        assert isinstance(content, Items)
        dropped = total(self.first_bar, minus=const(len(content.entries)))
        _require(trace.bounds(dropped)[0] >= 0 and not content.maxlen and isinstance(holder, Ref))
        _require(isinstance(holder, Ref) and holder.number > trace.last_constant_ref)
        newest, count, kinds = NAN, timeseries.bar_count(self.chart), frozenset[type]()
        for place, value in enumerate(map(trace.scalar, content.values)):
            bar = total(dropped, const(place))
            _require(timeseries.is_settled(trace, value, self.chart, bar))
            newest, kinds = scalars.choose(scalars.same(count, total(bar, ONE)), value, newest), kinds | value.kinds
        if content.entries:
            trace.assume(scalars.compare("ge", count, self.first_bar), sequences.MORE_HISTORY)
        return _Filled(holder, replace(timeseries.rolling(newest, self.chart, dropped), is_list=True), kinds)

    def _last_turn(self) -> tuple[list[Statement], dict[Expr, Expr], dict[Hashable, Scalar]]:
        """Its statements, what stands for the values that it is handed, and those that it leaves, by their keys."""
        trace, block, known = self.trace, list[Statement](), dict[Expr, Expr]()
        # What is known about the newest bar does not hold on the others.
        start: Env = {key: one for key, one in trace.env.items() if not (isinstance(key, tuple) and key[0] == "fact")}
        start |= dict.fromkeys(self.keys, trace.opaque("One turn depends on another."))
        for step, (key, first) in enumerate(self.carried.items(), len(self.filled)):
            start[key] = handed = scalars.running(Local(f"handed_{trace.number()}"), first.kinds)
            is_later = scalars.compare("gt", self.counter, self.span.start)
            known[handed.expr] = Choose(is_later.expr, Earlier(step, ONE.expr), first.expr)
        for step, one in enumerate(self.filled):
            start[one.holder], start[self, step] = self._in_turn(step, one)
        with trace.using(block=block, env=dict(start), catches=[]):
            exits = self.turn(self.counter)
            _require(all(one.way == "next" for one in exits))
            flow.join(trace, exits)
            end = trace.env
            values: dict[Hashable, Scalar] = {step: trace.scalar(end[self, step]) for step in range(len(self.filled))}
            values |= {key: trace.scalar(end[key]) for key in self.carried}
        moved = trace.moved(start, end, self.since)
        _require(moved <= {one.holder for one in self.filled if one.before.is_list})
        for step, one in enumerate(self.filled):
            _require(not one.before.is_list or _has_size(end[one.holder], total(self._position(one), ONE)))
            one.kinds |= values[step].kinds if one.before.is_list else one.kinds
        self.carried = {key: scalars.typed(old, old.kinds | values[key].kinds) for key, old in self.carried.items()}
        return block, known, values

    def _position(self, array: _Filled) -> Scalar:
        size = with_long_history(timeseries.length(array.before))
        return total(size, const(-1), self.counter, minus=total(self.last, array.unreached))

    def _in_turn(self, step: int, array: _Filled) -> tuple[Indexed, Scalar]:
        """An array as a turn sees it, and the element that is the turn's own."""
        position = self._position(array)

        def behind(trace: Trace, place: Scalar) -> Scalar:
            gap = total(position, minus=place)
            low, high = trace.bounds(gap)
            _require(low >= 0 and (low == high or gap.stage == CONSTANT))
            return const(int(low)) if low == high else gap

        def element(trace: Trace, place: Scalar) -> Value:
            gap = behind(trace, place)
            if gap.equals(0):
                return trace.env[self, step]
            _require(trace.bounds(gap)[0] > 0)
            trace.assume(scalars.compare("gt", gap, ZERO), "hyperparameters within their declared ranges")
            return scalars.running(Earlier(step, gap.expr), array.kinds or scalars.NP_FLOAT)

        def put(trace: Trace, place: Scalar, value: Value) -> None:
            array.unreached = total(array.unreached, behind(trace, place))
            is_list = array.before.is_list
            trace.env[self, step] = trace.scalar(value) if is_list else numeric.cast(trace, value, array.kinds)

        if array.before.is_list:
            return Indexed("list", position, element, put), scalars.typed(NAN, array.kinds)
        own = timeseries.at(self.trace, array.before, total(self.last, array.unreached, minus=self.counter))
        return Indexed("array", timeseries.length(array.before), element, put), self.trace.scalar(own)

    def _finish(self, fails: Expr, known: dict[Expr, Expr], values: dict[Hashable, Scalar]) -> None:
        trace, has_turn = self.trace, scalars.compare("ge", self.last, self.span.start)
        steps = [self._on_its_bar(_substituted(value.expr, known)) for value in values.values()]
        for step, array in enumerate(self.filled):
            untouched = trace.scalar(timeseries.at(trace, array.before, array.unreached))
            steps[step] = Choose(has_turn.expr, steps[step], untouched.expr)
        if fails is not FALSE.expr:
            earlier = Choose(
                scalars.compare("gt", self.last, self.span.start).expr, Earlier(len(steps), ONE.expr), FALSE.expr
            )
            steps.append(
                Choose(has_turn.expr, Apply("or", (earlier, self._on_its_bar(fails, checks=True))), FALSE.expr)
            )

        def column(step: int, kinds: frozenset[type]) -> Scalar:
            if stage(steps[step]) != "run":
                return scalars.rebuilt(steps[step], kinds)
            return scalars.market(Scan(tuple(steps), step, self.chart.timeframe), kinds)

        if fails is not FALSE.expr:
            trace.assume(scalars.negate(column(len(steps) - 1, scalars.BOOL)), "no turn of this loop to fail")
        trace.env |= dict.fromkeys(
            self.keys, trace.opaque("This is read after a loop over all bars.", "Work it out again.")
        )
        for step, (key, first) in enumerate(self.carried.items(), len(self.filled)):
            trace.env[key] = scalars.choose(has_turn, column(step, first.kinds), first)
        for step, array in enumerate(self.filled):
            trace.env[array.holder] = self._series(array, column(step, array.kinds))

    def _series(self, array: _Filled, newest: Scalar) -> Series:
        trace, before, unreached = self.trace, array.before, array.unreached
        if unreached.equals(0):
            return replace(timeseries.rolling(newest, self.chart, before.dropped), is_list=before.is_list)
        trace.assume(scalars.compare("ge", unreached, ZERO), "hyperparameters within their declared ranges")

        def element(back: Scalar) -> Value:
            filled = timeseries.lagged(newest, scalars.apply("max", total(back, minus=unreached), ZERO), self.chart)
            left = trace.scalar(timeseries.at(trace, before, back))
            return scalars.choose(scalars.compare("lt", back, unreached), left, trace.scalar(filled))

        return Series(element, self.chart, ZERO, before.dropped, rolling=False)

    def _on_its_bar(self, root: Expr, checks: bool = False) -> Expr:
        """A turn's formula as it reads while that turn is the last. Checks may then count fewer bars than there are."""

        @cache
        def moved(expr: Expr) -> Expr:
            if expr is self.counter.expr:
                return self.last.expr
            if stage(expr) == "constant" or isinstance(expr, Earlier) or (checks and is_bar_count(expr)):
                return expr
            if isinstance(expr, Apply | Choose):
                return map_children(expr, moved)
            if isinstance(expr, Lag) and stage(expr) == "run" and expr.timeframe == self.chart.timeframe:
                back = total(with_long_history(scalars.rebuilt(self._on_its_bar(expr.bars, checks=True), scalars.INT)))
                _require(back.stage == CONSTANT and self.trace.bounds(back)[0] >= 0)
                return expr.of if back.equals(0) else replace(expr, bars=back.expr)
            _require(
                timeseries.is_settled(self.trace, scalars.rebuilt(expr, scalars.NUMBERS), self.chart, self.first_bar)
            )
            return expr

        return moved(root)


def _has_size(value: Value, size: Scalar) -> bool:
    if isinstance(value, Fork):
        return _has_size(value.then, size) and _has_size(value.otherwise, size)
    return isinstance(value, Indexed) and total(value.size, minus=size).equals(0)


def _substituted(root: Expr, known: dict[Expr, Expr]) -> Expr:
    @cache
    def filled_in(expr: Expr) -> Expr:
        return known[expr] if expr in known else map_children(expr, filled_in) if stage(expr) == "run" else expr

    return filled_in(root)


def _flattened(block: Block | list[Statement], known: dict[Expr, Expr]) -> Expr:
    """Put the formulas of a block's locals in ``known``, and give the test that it fails."""
    fails = FALSE
    for statement in block:
        match statement:
            case Assign(Local() as target, value):
                known[target] = _substituted(value, known)
            case Fail():
                return TRUE.expr
            case If(condition, then, otherwise):
                test, yes, no = _substituted(condition, known), dict(known), dict(known)
                sides = [scalars.rebuilt(_flattened(*side), scalars.BOOL) for side in ((then, yes), (otherwise, no))]
                fails = scalars.some(fails, scalars.choose(scalars.rebuilt(test, scalars.BOOL), *sides))
                for name in yes | no:
                    a, b = yes.get(name, no.get(name)), no.get(name, yes.get(name))
                    known[name] = a if a is b else Choose(test, a, b)  # type: ignore[assignment, arg-type]
            case _:
                _require(False)
    return fails.expr
