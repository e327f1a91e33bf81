"""Several resamplings of the same markets laid end to end, so that one call of each kernel serves them all.

On its own, a resampled market takes about as long in Python as in kernels, and Python runs on one core only.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numba import njit

from fastcore.checks import Floats, Ints
from fastcore.engine._columns import Columns, Values
from fastcore.engine._compiled import Compiled
from fastcore.engine._memory import SPAN
from fastcore.engine._prepared import PreparedMarket
from fastcore.engine._session import Session, Trials
from fastcore.engine._state import FEED
from fastcore.engine._steps import Steps, Timeline, is_resampling_nb
from fastcore.errors import CodedError, InvalidInput
from fastcore.indicators import has_kernel, reads_only_its_window
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.progress import Progress
from fastcore.times import MINUTE_MS, TIMEFRAMES
from fastcore.tree import (
    Apply,
    Candle,
    Choose,
    Expr,
    Indicator,
    Lag,
    Node,
    Window,
    children,
    constant_value,
    stage,
    walk,
)

Plans = Sequence[tuple[Ints, Floats]]  # for each market, ``source`` and ``scale`` with a row for each path

_STEPS_AT_ONCE = 80_000  # of one market: more would no longer fit the processor's cache
_MOST_PATHS = 8


def stack_size(compiled: Compiled, market: PreparedMarket, values: Values) -> int:
    """Return how many paths may be run together. It is 1 if a column would reach back into the path before."""
    steps = [market._steps[place] for place in market._traded]
    for strategy, one, (_, timeframe) in zip(compiled.for_routes(len(steps)), steps, market.routes, strict=True):
        timeline, minutes = one.timeline, TIMEFRAMES[timeframe]
        are_bars = timeline.step_ms == minutes * MINUTE_MS and len(timeline.buckets(minutes)[1]) == len(timeline.ends)
        if not are_bars or len(one.scales) != len(market._schedule.ends):
            return 1
        moving = [expr for expr, _ in strategy.columns if _reads_prices(expr)]
        try:
            if any(
                _reach(expr, {**strategy.defaults, **values}, market.account.warm_up_candles) > timeline.warm
                for expr in moving
            ):
                return 1
        except (CodedError, TypeError):
            return 1  # each run will fail, and say why
    return max(1, min(_MOST_PATHS, _STEPS_AT_ONCE // len(steps[0].timeline.ends)))


def _reads_prices(expr: Node) -> bool:
    clocks = ("time", "count", "funding_rate")
    return any(
        isinstance(node, Indicator) or (isinstance(node, Candle) and node.field not in clocks) for node in walk(expr)
    )


def _reach(expr: Node, values: Values, window: int) -> float:
    """How many bars before the newest a column reads, or infinity if it reads anything but this market's last bars."""

    def bars(count: Expr) -> float:
        return float(constant_value(count, values))

    if stage(expr) == "constant":
        return 0
    inner = max((_reach(child, values, window) for child in children(expr)), default=0)
    match expr:
        case Apply() | Choose():
            return inner
        case Candle(field, None, back) if field not in ("count", "funding_rate"):
            return bars(back)
        case Lag(_, back, None) if stage(back) == "constant":
            return inner + bars(back)
        case Window(length=length, timeframe=None, back=back) if bars(length):
            return inner + bars(length) - 1 + bars(back)
        case Indicator(name, arguments, timeframe=None, back=back, sequential=False, source=None) if window:
            if reads_only_its_window(name) and has_kernel(
                name, {key: constant_value(one, values) for key, one in arguments}
            ):
                return window - 1 + bars(back)
    return np.inf


class _Paths:
    """The memory of one route's paths, which is written anew for each stack."""

    def __init__(self, original: Steps, count: int) -> None:
        self.original, timeline = original, original.timeline
        self.candles = np.repeat(original.candles.T[:, None], count, axis=1)
        self.rows = np.empty((2, count, len(original.scales)), np.int64)  # each step's first row, and how many
        self.numbers = np.empty((5, count, len(original.scales) + 1))
        tiled = np.tile(timeline.times, count), np.tile(timeline.ends, count), np.tile(timeline.rows_seen, count)
        self.steps = dataclasses.replace(
            original, timeline=Timeline(timeline.step_ms, timeline.warm, *tiled), candles=self.candles.reshape(6, -1).T
        )
        traded = self.candles[:, :, timeline.warm :]
        tables = (*self.rows, *self.numbers[:, :, :-1], traded[OPEN], traded[CLOSE])
        names = "first_rows row_counts scales shifts previous_closes reach_low reach_high opens closes"
        self.spans = {name: _row_spans(table) for name, table in zip(names.split(), tables, strict=True)}

    def write(self, source: Ints, scale: Floats) -> None:
        steps, (_, room, length) = self.original, self.rows.shape
        fits = source.shape == scale.shape and len(source) <= room and source.shape[1] == length
        old, new = (steps.candles.T, steps.first_rows, steps.row_counts), (self.candles, self.rows, self.numbers)
        if not (fits and _write_nb(*old, source, scale, *new)):
            raise InvalidInput(f"source and scale need {length} values a path: positions of bars, and factors above 0.")


class Stack(Session):
    """A session in which each trial has a path of its own. One whose hooks read indicators inside a bar declines."""

    def __init__(self, compiled: Compiled, market: PreparedMarket, size: int, progress: Progress | None) -> None:
        super().__init__(compiled, market, progress)
        self.original = market
        self._paths = [_Paths(market._steps[place], size) for place in market._traded]
        self._feeds = np.repeat(self.routes["feed"][None], size, axis=0).view(FEED)
        for number, paths in enumerate(self._paths):
            for name, spans in paths.spans.items():
                self._feeds[name][:, number] = spans
        columns = [(number, expr) for number, one in enumerate(self.strategies) for expr, _ in one.columns]
        self._moving = [(place, number, expr) for place, (number, expr) in enumerate(columns) if _reads_prices(expr)]
        self._kept = len(self._held)

    def take(self, plans: Plans) -> None:
        """Make these the paths of the next trials."""
        for paths, place in zip(self._paths, self.market._traded, strict=True):
            paths.write(*plans[place])

    def load(self, trials: Sequence[Values], fill_room: int = 0, trade_room: int = 0) -> Trials:
        del self._held[self._kept :]
        loaded, market = super().load(trials, fill_room, trade_room), self.market
        settings = market.routes, market._timeframes, market.account.warm_up_candles, market._provider, market._signals
        columns = Columns(market._schedule, [paths.steps for paths in self._paths], None, *settings)
        for place, number, expr in self._moving if not loaded.errors else ():
            span, column = columns.column(number, expr, {**self.strategies[number].defaults, **trials[0]})
            size = column.nbytes // len(self._feeds)
            loaded.columns["address"][:, place] = np.frombuffer(span, SPAN)["address"] + size * np.arange(len(trials))
            self._held.append(column)
        return loaded

    def start(self, trials: Trials, rows: slice) -> tuple[np.ndarray, np.ndarray, Floats]:
        wallets, routes, registers = super().start(trials, rows)
        routes["feed"] = self._feeds[: len(routes)]
        return wallets, routes, registers

    def converge(self, *_: object) -> None:
        raise CodedError("not_compilable", "A stack holds no indicators inside bars.")


def _row_spans(table: np.ndarray) -> np.ndarray:
    spans = np.empty(len(table), SPAN)
    spans["address"], spans["size"] = table.ctypes.data + table.strides[0] * np.arange(len(table)), table[0].nbytes
    return spans


@njit(cache=True, nogil=True)
def _write_nb(
    columns: Floats,
    first_rows: Ints,
    row_counts: Ints,
    source: Ints,
    scale: Floats,
    candles: Floats,
    rows: Ints,
    numbers: Floats,
) -> bool:
    """Write for each path what ``rearrange_nb`` and ``step_prices_nb`` return for one. Say if the plans are valid."""
    warm = columns.shape[1] - source.shape[1]
    for path in range(len(source)):
        origins, factors = source[path], scale[path]
        if not is_resampling_nb(origins, factors):
            return False
        for column in (OPEN, CLOSE, HIGH, LOW, VOLUME):
            old, new = columns[column, warm:], candles[column, path, warm:]
            for step in range(len(origins)):
                new[step] = old[np.uint64(origins[step])] * (1.0 if column == VOLUME else factors[step])
        times, closes = columns[TIME, warm:], candles[CLOSE, path, warm:]
        highs, lows, previous = candles[HIGH, path, warm:], candles[LOW, path, warm:], numbers[2, path]
        for step in range(len(origins)):
            origin = np.uint64(origins[step])
            rows[0, path, step], rows[1, path, step] = first_rows[origin], row_counts[origin]
            numbers[0, path, step], numbers[1, path, step] = factors[step], times[step] - times[origin]
            previous[step + 1] = closes[step]
        previous[0], reach_low, reach_high = candles[OPEN, path, warm], numbers[3, path], numbers[4, path]
        for step in range(len(origins)):
            reach_low[step], reach_high[step] = min(lows[step], previous[step]), max(highs[step], previous[step])
    return True
