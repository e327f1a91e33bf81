"""Values of market expressions: as cached columns with one value for each closed bar, or at moments inside bars."""

import dataclasses
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from cachetools import FIFOCache

from fastcore.checks import Floats, Ints
from fastcore.costs import Funding
from fastcore.engine._arithmetic import OPERATIONS, combine_nb
from fastcore.engine._candles import MarketCandles, Moments
from fastcore.engine._failures import not_compilable
from fastcore.engine._memory import NONE, encode, span_of
from fastcore.engine._scans import recurrence
from fastcore.engine._state import IN_MINUTE, MOMENT_KEY
from fastcore.engine._steps import Schedule, Steps, minute_steps
from fastcore.engine._windows import FUNCTIONS, covariance_nb, window_nb
from fastcore.errors import CodedError
from fastcore.indicators import Bars, FormingBars, has_kernel, indicator_columns
from fastcore.market import CLOSE, HIGH, LOW, OPEN, Market
from fastcore.times import MINUTE_MS
from fastcore.tree import (
    Apply,
    Candle,
    Choose,
    Const,
    Expr,
    Indicator,
    Lag,
    Node,
    OnSymbol,
    Param,
    Rank,
    Scan,
    Signal,
    Value,
    Window,
    constant_value,
    resolve_timeframe,
    stage,
    walk,
)

ColumnProvider = Callable[..., Mapping[str, Floats]]  # called like fastcore.indicators.indicator_columns
SignalProvider = Callable[[str, str], Floats]  # from a symbol and a ``Signal``'s key
Values = Mapping[str, Value]
Column = tuple[bytes, Floats]  # a span as the kernels read it, and the array that it points into

CACHE_BYTES = 256 * 2**20  # for one market; several get up to four times as much between them
_NOW = Const(0)
_FILLED_IN = ("ema", "zlema", "ma")


@dataclass(frozen=True, eq=False)
class History(Node):
    """A column over the closed bars of any timeframe and symbol, for a run to look back into."""

    of: Expr
    timeframe: str | None
    symbol: str | None


@lru_cache(maxsize=4096)
def parameter_names(expr: Node) -> tuple[str, ...]:
    return tuple(node.name for node in walk(expr) if isinstance(node, Param))


class Columns:
    """The columns of a run's markets. The oldest are dropped once they fill the cache. Safe for several threads."""

    def __init__(
        self,
        schedule: Schedule,
        steps: Sequence[Steps],
        markets: Sequence[Market] | None,
        routes: Sequence[tuple[str, str]],
        timeframes: Sequence[str],
        window: int,
        provider: ColumnProvider,
        signals: SignalProvider | None,
    ) -> None:
        self._schedule, self._routes, self._timeframes = schedule, routes, timeframes
        self._window, self._provider, self._signals = window, provider, signals
        self.markets = {one.symbol: MarketCandles(one) for one in steps}
        self._rows = {market.symbol: market for market in markets or ()}
        self._minutes: dict[str, MarketCandles] = {}
        self._moments: dict[tuple[MarketCandles, str, str | None], Moments] = {}
        self._cache: FIFOCache[Any, Any] = FIFOCache(CACHE_BYTES * min(len(steps), 4), getsizeof=_size)
        self._ready: dict[tuple[int, Node], dict[Any, Column]] = {}
        self._lock = threading.Lock()

    def ready(self, route: int, expr: Expr | History) -> dict[Any, Column]:
        """Return where callers keep what ``column`` gave, by their own keys. It is dropped with the cache's entries."""
        return self._ready.setdefault((route, expr), {})

    def column(self, route: int, expr: Expr | History, values: Values) -> Column:
        """Return a column over a route's bars, the warm-up included."""
        symbol, timeframe = self._routes[route]
        moments, back = self._closings(self.markets[symbol], timeframe, timeframe), 0
        if isinstance(expr, History):
            market = self._market(expr.symbol or symbol)
            moments = self._closings(market, timeframe, self._timeframe(expr, moments))
            expr = expr.of
        elif (lagged := _as_lag(expr)) and lagged.timeframe is None:
            # No run reads the warm-up's bars, so a column that starts a little early serves for the lagged one.
            first_traded = moments.market.bar_of_step(timeframe)[max(moments.market.timeline.warm - 1, 0)]
            if (bars := _count(lagged.bars, values)) <= first_traded:
                expr, back = lagged.of, bars
        column = np.ascontiguousarray(self._at(expr, moments, values), np.float64)
        if column.shape != moments.steps.shape:
            raise CodedError("execution_failed", "An indicator's column does not have one value for each bar.")
        address, size = span_of(column)
        return struct.pack("qq", address - 8 * back, size), column

    def at_closes(self, route: int, expr: Expr, values: Values) -> tuple[Floats, int]:
        """Return an expression's value as each of a route's bars closes, and the place of the first traded bar."""
        symbol, timeframe = self._routes[route]
        market = self.markets[symbol]
        column = self._at(expr, self._closings(market, timeframe, timeframe), values)
        return column, int(market.bar_of_step(timeframe)[market.timeline.warm])

    def inside_bars(self, route: int, exprs: Sequence[Expr], requests: Floats, values: Values) -> list[Floats]:
        """Return each expression's values at the moments that a route's hooks have asked about."""
        symbol, timeframe = self._routes[route]
        market, (times, close, *_, stands) = self.markets[symbol], requests[:, :MOMENT_KEY].T
        _, step, opening, high, low, volume = requests[:, MOMENT_KEY:].T
        steps = market.timeline.step_at(self._schedule.ends[step.astype(np.int64)])
        partial = np.column_stack((market.timeline.times[steps], opening, close, high, low, volume))
        moments = Moments(market, timeframe, steps, False, None, times, partial, stands == IN_MINUTE)
        return [self._at(expr, moments, values) for expr in exprs]

    def _market(self, symbol: str) -> MarketCandles:
        if symbol not in self.markets:
            raise CodedError("strategy_error", f"The strategy reads candles of {symbol}. Add a data route for them.")
        return self.markets[symbol]

    def _timeframe(self, node: Candle | Indicator | Window | Lag | Scan | History, moments: Moments) -> str:
        name = resolve_timeframe(node.timeframe, moments.route_timeframe)
        if name not in self._timeframes and name != "1m":
            raise CodedError("strategy_error", f"The strategy reads {name} candles. Add a data route for them.")
        return name

    def _closings(self, market: MarketCandles, route_timeframe: str, timeframe: str | None) -> Moments:
        """Return the moments at which a timeframe's bars close, or with None the ends of all steps."""
        if timeframe == "1m" and market.timeline.step_ms > MINUTE_MS:
            market = self._by_minute(market.steps.symbol)
        key = market, route_timeframe, timeframe
        if key not in self._moments:
            steps = market.closing_steps(timeframe) if timeframe else np.arange(len(market.timeline.ends))
            self._moments.setdefault(key, Moments(market, route_timeframe, steps, closing=timeframe))
        return self._moments[key]

    def _by_minute(self, symbol: str) -> MarketCandles:
        if symbol not in self._rows:
            raise not_compilable("it reads the one-minute candles of a resampled market without a data route")
        if symbol not in self._minutes:
            self._minutes.setdefault(symbol, MarketCandles(minute_steps(self._rows[symbol])))
        return self._minutes[symbol]

    def _remembered(self, expr: Expr, place: Any, values: Values, compute: Callable[[], Any]) -> Any:
        """``place`` is the moments, or whatever else the values depend on besides the parameters."""
        if isinstance(place, Moments) and not place.lasting:
            if expr not in place.memo:
                place.memo[expr] = compute()
            return place.memo[expr]
        key = (place, expr, *[values[name] for name in parameter_names(expr)])
        try:
            return self._cache[key]
        except KeyError:
            entry = compute()
        with self._lock:
            if self._cache.currsize + _size(entry) > self._cache.maxsize:
                self._ready.clear()
            if _size(entry) <= self._cache.maxsize:
                self._cache[key] = entry
        return entry

    def _at(self, expr: Expr, moments: Moments, values: Values) -> Floats:
        if isinstance(expr, Indicator) and not _as_lag(expr) and not _is_finer(expr, moments):
            call, output = _whole_call(expr), expr.output or "value"
            outputs = self._remembered(call, moments, values, lambda: self._indicator(call, moments, values))
            if output not in outputs:
                raise not_compilable(f"{expr.name} has no numeric output '{output}'")
            return outputs[output]
        return self._remembered(expr, moments, values, lambda: self._compute(expr, moments, values))

    def _compute(self, expr: Expr, moments: Moments, values: Values) -> Floats:
        match expr:
            case Const() | Param():
                return np.full(len(moments.steps), encode(constant_value(expr, values)))
            case Apply() | Choose():
                return self._formula(expr, moments, values, {})
            case OnSymbol(inner, symbol):
                return self._on_market(inner, self._market(symbol), moments, values)
            case Signal(key) if self._signals and moments.closing == moments.route_timeframe:
                return self._signals(moments.market.steps.symbol, constant_value(key, values))
            case Rank():
                return self._rank(expr, moments, values)
            case _ if _is_finer(expr, moments):
                return self._of_minutes(expr, moments, values)
            case _ if lag := _as_lag(expr):
                return self._earlier(lag.of, self._timeframe(lag, moments), _count(lag.bars, values), moments, values)
            case Lag(inner, bars):
                timeframe, backs = self._timeframe(expr, moments), self._at(bars, moments, values)
                wanted = np.where(backs > 0, moments.bar_index(timeframe) - backs, -1).astype(np.int64)
                earlier = _picked(self._closed(inner, timeframe, moments, values), wanted)
                return np.where(backs == 0, self._at(inner, moments, values), earlier)
            case Scan():
                return self._scan(expr, moments, values)[expr.output]
            case Candle("count"):
                return moments.bar_index(self._timeframe(expr, moments)) + 1.0
            case Candle("funding_rate"):
                return Funding(*moments.market.steps.funding.T).last_paid(moments.now())
            case Candle(name):
                seen = moments.seen(self._timeframe(expr, moments))
                return (seen if isinstance(seen, Bars) else seen.newest).source(name)
            case Window(function, inner, length, other=other):
                timeframe, series = self._timeframe(expr, moments), (inner, other) if other else (inner,)
                closed = np.array([self._closed(one, timeframe, moments, values) for one in series])
                newest = np.array([self._at(one, moments, values) for one in series])
                size = _count(length, values) or closed.shape[1]  # series[-0:] is the whole of it
                if function == "cov":
                    return covariance_nb(closed, newest, moments.bar_index(timeframe), size)
                return window_nb(FUNCTIONS.index(function), closed[0], newest[0], moments.bar_index(timeframe), size)
        raise not_compilable(f"a series cannot hold a {type(expr).__name__}")

    def _formula(self, expr: Apply | Choose, moments: Moments, values: Values, parts: dict[Node, Floats]) -> Floats:
        """A part with all the parameters of the whole can serve no other trial, and would crowd the cache."""
        names, operands = set(parameter_names(expr)), []
        for one in expr.operands if isinstance(expr, Apply) else (expr.test, expr.then, expr.otherwise):
            if not (names and isinstance(one, Apply | Choose) and names.issubset(parameter_names(one))):
                parts[one] = self._at(one, moments, values)
            elif one not in parts:
                parts[one] = self._formula(one, moments, values, parts)
            operands.append(np.ascontiguousarray(parts[one]))
        if isinstance(expr, Apply):
            return combine_nb(OPERATIONS.index(expr.operator), operands[0], operands[-1])
        tests, then, otherwise = operands
        return np.where((tests != 0) & (tests != NONE), then, otherwise)

    def _scan(self, scan: Scan, moments: Moments, values: Values) -> Floats:
        """Return a row for each step, since they are worked out together."""

        def compute() -> Floats:
            timeframe, steps = self._timeframe(scan, moments), recurrence(scan.steps)
            if moments.closing == timeframe:
                return steps.closed(lambda one: self._at(one, moments, values), len(moments.steps))
            past = self._scan(scan, self._closings(moments.market, moments.route_timeframe, timeframe), values)
            return steps.forming(lambda one: self._at(one, moments, values), moments.bar_index(timeframe), past)

        return self._remembered(dataclasses.replace(scan, output=-1), moments, values, compute)

    def _closed(self, expr: Expr, timeframe: str, moments: Moments, values: Values) -> Floats:
        return self._at(expr, self._closings(moments.market, moments.route_timeframe, timeframe), values)

    def _earlier(self, expr: Expr, timeframe: str, back: int, moments: Moments, values: Values) -> Floats:
        if not back:
            return self._at(expr, moments, values)
        closed = self._closed(expr, timeframe, moments, values)
        shifted = np.concatenate((np.full(min(back, len(closed)), np.nan), closed[:-back]))
        return shifted if moments.closing == timeframe else shifted[moments.bar_index(timeframe)]

    def _of_minutes(self, expr: Expr, moments: Moments, values: Values) -> Floats:
        """Jesse offers one-minute candles without a data route, so steps may be longer than they are."""
        if moments.partial is not None:
            raise not_compilable("a hook reads one-minute candles inside a bar, without a data route for them")
        rows_seen = moments.market.timeline.rows_seen[moments.steps]
        if expr is Candle("count", "1m"):
            return rows_seen.astype(np.float64)
        if expr is Candle("time", "1m"):
            return moments.market.timeline.ends[moments.steps] - MINUTE_MS
        return self._closed(expr, "1m", moments, values)[rows_seen - 1]

    def _on_market(self, expr: Expr, other: MarketCandles, moments: Moments, values: Values) -> Floats:
        """Evaluate on another market, as far as it has got at each moment."""
        own, timeframe = moments.market.steps.symbol, moments.route_timeframe
        if other.steps.symbol == own:
            return self._at(expr, moments, values)
        if other not in moments.memo:
            steps = other.timeline.step_at(moments.now())
            if moments.in_minute is not None and not self._schedule.sparse:
                # On gapless rows, each market crosses a whole step while the later ones still stand before it.
                is_later = list(self.markets).index(other.steps.symbol) > list(self.markets).index(own)
                steps = np.where(moments.in_minute, other.timeline.ends.searchsorted(moments.now()) - is_later, steps)
            bars = np.where(steps < 0, -1, other.bar_of_step(timeframe)[steps])
            if not moments.lasting:
                theirs = Moments(other, timeframe, np.maximum(steps, 0), lasting=False, times=moments.times)
                moments.memo[other] = theirs, np.where(steps < 0, -1, np.arange(len(steps)))
            elif np.all((other.closing_steps(timeframe)[bars] == steps) | (steps < 0)):
                moments.memo[other] = self._closings(other, timeframe, timeframe), bars
            else:
                moments.memo[other] = self._closings(other, timeframe, None), steps
        theirs, places = moments.memo[other]
        return _picked(self._at(expr, theirs, values), places)

    def _rank(self, rank: Rank, moments: Moments, values: Values) -> Floats:
        timeframe, symbol = moments.route_timeframe, moments.market.steps.symbol
        if moments.closing != timeframe:
            raise not_compilable("a rank is read at another moment than the close of a bar")

        def rank_all() -> dict[str, Floats]:
            markets = [self.markets[traded] for traded, _ in self._routes]
            opens = [market.closed(timeframe).source("time") for market in markets]
            times = np.unique(np.concatenate(opens))
            places = [times.searchsorted(own) for own in opens]
            table = np.full((len(times), len(markets)), np.nan)
            for route, market in enumerate(markets):
                table[places[route], route] = self._at(rank.of, self._closings(market, timeframe, timeframe), values)
            ranks = np.empty_like(table)
            np.put_along_axis(ranks, np.argsort(-table, kind="stable"), np.arange(1.0, len(markets) + 1), axis=1)
            ranks[np.isnan(table)] = np.nan
            return {market.steps.symbol: ranks[places[route], route] for route, market in enumerate(markets)}

        ranks = self._remembered(rank, timeframe, values, rank_all)
        return ranks[symbol] if symbol in ranks else np.full(len(moments.steps), np.nan)

    def _indicator(self, call: Indicator, moments: Moments, values: Values) -> Mapping[str, Floats]:
        arguments = {key: constant_value(argument, values) for key, argument in call.arguments}
        timeframe, back = self._timeframe(call, moments), _count(call.back, values)
        last = _count(call.last, values) if call.last else 0
        if self._provider is indicator_columns and not has_kernel(call.name, arguments, back > 0):
            raise not_compilable(f"{call.name} has no kernel for these arguments, and no worker was given")
        seen, window, known = moments.seen(timeframe), self._window, None
        if call.source:
            closed, newest = (
                self._closed(call.source, timeframe, moments, values),
                self._at(call.source, moments, values),
            )
            seen, known = _with_prices(seen, closed, newest, call.as_candles)
            window = window if call.as_candles or call.name == "ma" else 0  # the others trim only candles, not a series
        outputs = self._provider(call.name, arguments, seen, window, call.sequential, back, 0, last)
        if call.sequential and call.name in _FILLED_IN and isinstance(seen, Bars) and not (back or last):
            first_traded = int(moments.market.bar_of_step(timeframe)[moments.market.timeline.warm])
            outputs = self._filled_in(call.name, arguments, seen, outputs, first_traded)
        return outputs if known is None else {name: _picked(column, known) for name, column in outputs.items()}

    def _filled_in(
        self, name: str, arguments: Values, bars: Bars, outputs: Mapping[str, Floats], first_traded: int
    ) -> Mapping[str, Floats]:
        """Jesse blanks a whole average until it is a period long. If the warm-up is so long, a run sees all."""
        line = outputs["value"]
        blank = int(np.isnan(line[: first_traded + 1]).argmin())
        if not 0 < 2 * blank <= len(line) or not has_kernel(name, arguments, True):
            return outputs
        start = indicator_columns(name, arguments, bars.rows[: 2 * blank], 0, True, blank)["value"][blank:]
        return {"value": np.concatenate((start, line[blank:]))}


def _size(entry: Floats | Mapping[str, Floats]) -> int:
    return entry.nbytes if isinstance(entry, np.ndarray) else sum(column.nbytes for column in entry.values())


def _picked(column: Floats, places: Ints) -> Floats:
    """Return the values at some places, and NaN for a place below zero."""
    return np.append(column, np.nan)[np.maximum(places, -1)]


def _is_finer(expr: Expr, moments: Moments) -> bool:
    return getattr(expr, "timeframe", None) == "1m" and moments.market.timeline.step_ms > MINUTE_MS


@lru_cache(maxsize=4096)
def _as_lag(expr: Expr) -> Lag | None:
    """Return a look back by a fixed number of bars as a ``Lag``, however it is written, and anything else as None."""
    match expr:
        case Lag(_, bars) if stage(bars) == "constant":
            return expr
        case Candle() | Window() | Indicator(sequential=False) if expr.back is not _NOW:
            return Lag(dataclasses.replace(expr, back=_NOW), expr.back, expr.timeframe)
    return None


@lru_cache(maxsize=4096)
def _whole_call(indicator: Indicator) -> Indicator:
    return dataclasses.replace(indicator, output=None)


def _with_prices(
    seen: Bars | FormingBars, closed: Floats, newest: Floats, finite_only: bool
) -> tuple[Bars | FormingBars, Ints | None]:
    """Put a series in place of the four prices. If bars are left out, also return each moment's place, or -1."""

    def rows(bars: Bars, series: Floats) -> Floats:
        changed = np.array(bars.rows, order="F")
        changed[:, [OPEN, CLOSE, HIGH, LOW]] = series[:, None]
        return changed

    kept, shown = (np.isfinite(series) | (not finite_only) for series in (closed, newest))
    places = np.where(shown, np.cumsum(shown) - 1, -1) if finite_only else None
    if not (kept.any() and shown.any()):
        return seen, np.full(len(shown), -1)
    if isinstance(seen, Bars):
        return Bars(rows(seen, closed)[kept]), places
    index = np.append(0, np.cumsum(kept))[seen.index]
    return FormingBars(rows(seen.closed, closed)[kept], rows(seen.newest, newest)[shown], index[shown]), places


def _count(expr: Expr, values: Values) -> int:
    count = constant_value(expr, values)
    if not isinstance(count, int | float) or not 0 <= count < 2**53 or count % 1:
        raise CodedError("strategy_error", f"A number of bars must be whole and not negative, but it is {count!r}.")
    return int(count)
