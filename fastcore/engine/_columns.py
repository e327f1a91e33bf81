"""Values of market expressions: as cached columns with one value for each closed bar, or at moments inside bars."""

import dataclasses
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.engine._arithmetic import OPERATIONS, combine_nb
from fastcore.engine._memory import MOMENT_KEY, NONE, address, encode
from fastcore.engine._steps import Schedule, not_compilable, running_candles_nb
from fastcore.engine._windows import FUNCTIONS, window_nb
from fastcore.errors import CodedError
from fastcore.indicators import Bars, FormingBars, has_kernel, indicator_columns
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.times import MINUTE_MS, TIMEFRAMES
from fastcore.tree import (
    Apply,
    Candle,
    Choose,
    Const,
    Expr,
    Indicator,
    Lag,
    Node,
    Param,
    Value,
    Window,
    constant_value,
    resolve_timeframe,
    stage,
    walk,
)

ColumnProvider = Callable[..., Mapping[str, Floats]]  # called like fastcore.indicators.indicator_columns
Values = Mapping[str, Value]

CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True, eq=False)
class History(Node):
    """A column over the closed bars of any timeframe, for a run to look back into."""

    of: Expr
    timeframe: str | None


@lru_cache(maxsize=4096)
def parameter_names(expr: Node) -> tuple[str, ...]:
    return tuple(node.name for node in walk(expr) if isinstance(node, Param))


@dataclass(frozen=True, eq=False)
class _Points:
    """Some moments, at each of which the strategy sees the candles up to the end of a step or a part of it."""

    steps: Ints
    closing: str | None = None  # the timeframe whose bars close at exactly these steps
    partial: Floats | None = None  # each step's candle so far
    memo: dict[Any, Any] = dataclasses.field(default_factory=dict)


class Columns:
    """The columns of one market. The oldest are dropped once they fill ``CACHE_BYTES``. Safe for several threads."""

    def __init__(
        self, schedule: Schedule, candles: Floats, timeframes: tuple[str, ...], window: int, provider: ColumnProvider
    ) -> None:
        self._schedule, self._candles, self._timeframes = schedule, candles, timeframes
        self._window, self._provider = window, provider
        self._cache: dict[Any, tuple[Any, int]] = {}
        self._bytes = 0
        self._lock = threading.Lock()
        self._closings = {name: _Points(schedule.buckets(TIMEFRAMES[name])[1], name) for name in timeframes}
        self._running: dict[str, Floats] = {}

    def column(self, expr: Expr | History, names: tuple[str, ...], values: Values) -> tuple[Floats, int]:
        """Return a column over the route's bars, with its address. ``names`` are the parameters that it reads."""
        key = (expr, *[values[name] for name in names])
        if found := self._cache.get(key):
            return found[0]
        shown, timeframe = (
            (expr.of, self._timeframe(expr)) if isinstance(expr, History) else (expr, self._timeframes[0])
        )
        column = np.ascontiguousarray(self._at(shown, self._closings[timeframe], values), np.float64)
        if column.shape != self._closings[timeframe].steps.shape:
            raise CodedError("execution_failed", "An indicator's column does not have one value for each bar.")
        return self._keep(key, (column, address(column)), column.nbytes)

    def inside_bars(self, exprs: list[Expr], requests: Floats, values: Values) -> list[Floats]:
        """Return each expression's values at the moments that the kernel has asked about."""
        step, opening, high, low, volume = requests[:, MOMENT_KEY:].T
        steps = step.astype(np.int64) + self._schedule.warm
        partial = np.column_stack((self._candles[steps, TIME], opening, requests[:, 1], high, low, volume))
        points = _Points(steps, partial=partial)
        return [self._at(expr, points, values) for expr in exprs]

    def bars(self, timeframe: str) -> Bars:
        """Return the closed bars of a timeframe, warm-up included."""
        closed = self._seen(timeframe, self._closings[timeframe])
        assert isinstance(closed, Bars)
        return closed

    def _keep(self, key: Any, entry: Any, size: int) -> Any:
        with self._lock:
            if key not in self._cache:
                self._cache[key] = entry, size
                self._bytes += size
            while self._bytes > CACHE_BYTES:
                self._bytes -= self._cache.pop(next(iter(self._cache)))[1]
        return entry

    def _timeframe(self, node: Candle | Indicator | Window | Lag | History) -> str:
        name = resolve_timeframe(node.timeframe, self._timeframes[0])
        if name not in self._timeframes:
            raise CodedError("strategy_error", f"The strategy reads {name} candles. Add a data route for them.")
        return name

    def _index(self, timeframe: str, points: _Points) -> Ints:
        return self._schedule.buckets(TIMEFRAMES[timeframe])[0][points.steps]

    def _seen(self, timeframe: str, points: _Points) -> Bars | FormingBars:
        """Return the candles of a timeframe as they stand at each point."""
        if timeframe not in points.memo:
            newest = self._newest(timeframe, points)
            points.memo[timeframe] = (
                Bars(newest)
                if points.closing == timeframe
                else FormingBars(self.bars(timeframe).rows, newest, self._index(timeframe, points))
            )
        return points.memo[timeframe]

    def _newest(self, timeframe: str, points: _Points) -> Floats:
        length = TIMEFRAMES[timeframe] * MINUTE_MS
        bar_of = self._schedule.buckets(TIMEFRAMES[timeframe])[0]
        if timeframe not in self._running:
            are_bars = length == self._schedule.step_ms and bar_of[-1] == len(bar_of) - 1
            self._running[timeframe] = (
                self._candles if are_bars else running_candles_nb(self._candles, bar_of, float(length))
            )
        running, steps = self._running[timeframe], points.steps
        if points.partial is None:
            return running if len(steps) == len(running) else running[steps]
        newest, earlier = points.partial.copy(), running[steps - 1]
        newest[:, TIME], newest[:, OPEN] = running[steps, TIME], running[steps, OPEN]
        joins = (steps > 0) & (bar_of[steps - 1] == bar_of[steps])
        for column, join in ((HIGH, np.maximum), (LOW, np.minimum), (VOLUME, np.add)):
            newest[joins, column] = join(newest[joins, column], earlier[joins, column])
        return newest

    def _remembered(self, expr: Expr, points: _Points, values: Values, compute: Callable[[], Any]) -> Any:
        if not points.closing:
            if expr not in points.memo:
                points.memo[expr] = compute()
            return points.memo[expr]
        key = (points.closing, expr, *[values[name] for name in parameter_names(expr)])
        if found := self._cache.get(key):
            return found[0]
        entry = compute()
        return self._keep(key, entry, 8 * len(points.steps) * (1 if isinstance(entry, np.ndarray) else len(entry)))

    def _at(self, expr: Expr, points: _Points, values: Values) -> Floats:
        if isinstance(expr, Const | Param):
            return np.full(len(points.steps), encode(constant_value(expr, values)))
        if isinstance(expr, Indicator):
            call = _whole_call(expr)
            outputs = self._remembered(call, points, values, lambda: self._indicator(call, points, values))
            if (expr.output or "value") not in outputs:
                raise not_compilable(f"{expr.name} has no numeric output '{expr.output or 'value'}'")
            return outputs[expr.output or "value"]
        return self._remembered(expr, points, values, lambda: self._compute(expr, points, values))

    def _compute(self, expr: Expr, points: _Points, values: Values) -> Floats:
        match expr:
            case Apply(name, operands):
                columns = [np.ascontiguousarray(self._at(operand, points, values)) for operand in operands]
                return combine_nb(OPERATIONS.index(name), columns[0], columns[-1])
            case Choose(test, then, otherwise):
                tests = self._at(test, points, values)
                chosen = (tests != 0) & (tests != NONE)
                return np.where(chosen, self._at(then, points, values), self._at(otherwise, points, values))
            case Lag(inner, bars) if stage(bars) != "constant":
                timeframe, backs = self._timeframe(expr), self._at(bars, points, values)
                wanted = self._index(timeframe, points) - backs
                known = (backs > 0) & (wanted >= 0)
                earlier = self._at(inner, self._closings[timeframe], values)[
                    np.where(known, wanted, 0).astype(np.int64)
                ]
                return np.where(known, earlier, np.where(backs == 0, self._at(inner, points, values), np.nan))
            case Lag(inner, bars):
                return self._earlier(inner, self._timeframe(expr), _count(bars, values), points, values)
            case Candle() | Window() if back := _count(expr.back, values):
                latest = dataclasses.replace(expr, back=Const(0))
                return self._earlier(latest, self._timeframe(expr), back, points, values)
            case Candle("count"):
                return self._index(self._timeframe(expr), points) + 1.0
            case Candle(name):
                seen = self._seen(self._timeframe(expr), points)
                return (seen if isinstance(seen, Bars) else seen.newest).source(name)
            case Window(function, inner, length):
                timeframe = self._timeframe(expr)
                closed, newest = (self._at(inner, at, values) for at in (self._closings[timeframe], points))
                size = _count(length, values) or len(closed)  # series[-0:] is the whole of it
                index = self._index(timeframe, points)
                return window_nb(FUNCTIONS.index(function), np.array(closed), np.array(newest), index, size)
        raise not_compilable(f"a series cannot hold a {type(expr).__name__}")

    def _earlier(self, expr: Expr, timeframe: str, back: int, points: _Points, values: Values) -> Floats:
        if not back:
            return self._at(expr, points, values)
        closed = self._at(expr, self._closings[timeframe], values)
        shifted = np.concatenate((np.full(min(back, len(closed)), np.nan), closed[:-back]))
        return shifted if points.closing == timeframe else shifted[self._index(timeframe, points)]

    def _indicator(self, call: Indicator, points: _Points, values: Values) -> Mapping[str, Floats]:
        arguments = {key: constant_value(argument, values) for key, argument in call.arguments}
        timeframe, back, sequential = self._timeframe(call), _count(call.back, values), call.sequential
        seen, window = self._seen(timeframe, points), self._window
        if call.source:
            closed = _as_candles(self.bars(timeframe), self._at(call.source, self._closings[timeframe], values))
            if isinstance(seen, Bars):
                seen = Bars(closed)
            else:
                seen = FormingBars(closed, _as_candles(seen.newest, self._at(call.source, points, values)), seen.index)
            window = window if call.name == "ma" else 0  # the others trim only candles, not a series
        last = _count(call.last, values) if call.last else 0
        if self._provider is indicator_columns and not has_kernel(call.name, arguments, sequential and back > 0):
            raise not_compilable(f"{call.name} has no kernel for these arguments, and no worker was given")
        offsets = (back, 0) if sequential else (0, back)
        return self._provider(call.name, arguments, seen, window, sequential, *offsets, last)


@lru_cache(maxsize=4096)
def _whole_call(indicator: Indicator) -> Indicator:
    return dataclasses.replace(indicator, output=None)


def _as_candles(bars: Bars, series: Floats) -> Floats:
    rows = np.array(bars.rows, order="F")
    rows[:, [OPEN, CLOSE, HIGH, LOW]] = series[:, None]
    return rows


def _count(expr: Expr, values: Values) -> int:
    count = constant_value(expr, values)
    if not isinstance(count, int | float) or not 0 <= count < 2**53 or count % 1:
        raise CodedError("strategy_error", f"A number of bars must be whole and not negative, but it is {count!r}.")
    return int(count)
