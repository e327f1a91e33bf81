"""Markets laid out for the kernels, once for any number of runs."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcore._noise import Noise, normal_quantiles, summarise_nb
from fastcore.checks import Floats, Ints
from fastcore.costs import Costs, Repricer
from fastcore.engine._blank import BlankRun, priced_run, timed_run
from fastcore.engine._columns import ColumnProvider, Columns, SignalProvider, Values
from fastcore.engine._state import UNSET
from fastcore.engine._steps import Schedule, Steps, cut_markets, is_resampling_nb, rearrange_nb
from fastcore.errors import InvalidInput, LimitExceeded
from fastcore.indicators import indicator_columns
from fastcore.market import TIME, Account, Market
from fastcore.times import TIMEFRAMES, timeframe_name
from fastcore.tree import Expr

MAX_ROUTES = 1_000


def prepare_market(
    market: Market,
    timeframe: str,
    account: Account | None = None,
    data_timeframes: Iterable[str] = (),
    columns: ColumnProvider = indicator_columns,
) -> "PreparedMarket":
    """Prepare one market for strategies that trade it on ``timeframe``: ``prepare_routes`` with one route.

    Args:
        market, timeframe: The candles, and the bars that are traded.
        account, columns: As for ``prepare_routes``.
        data_timeframes: Those of its data routes.

    >>> from fastcore.synthetic import synthetic_minutes
    >>> len(prepare_market(Market("SYN-USD", synthetic_minutes("2024-01-01", 2)), "1h").bars)
    48
    """
    data_routes = [(market.symbol, name) for name in data_timeframes]
    return prepare_routes([market], [(market.symbol, timeframe)], account, data_routes, columns)


def prepare_routes(
    markets: Sequence[Market],
    routes: Iterable[tuple[str, str]],
    account: Account | None = None,
    data_routes: Iterable[tuple[str, str]] = (),
    columns: ColumnProvider = indicator_columns,
    equity_route: int | None = None,
) -> "PreparedMarket":
    """Prepare markets that are traded from one wallet. Do not change their arrays afterwards.

    The error ``not_compilable`` means that Jesse's results on them could not be matched.

    Args:
        markets: One for each symbol that is traded or read, in the order in which Jesse is given them.
        routes: The symbol and timeframe of each strategy, in the order in which they run. At most ``MAX_ROUTES``.
        account: The wallet's settings.
        data_routes: Other symbols and timeframes. They can change Jesse's results even if they are never read.
        columns: Computes indicators.
        equity_route: On spot, Jesse's equity counts the waiting purchases of one route, which it takes from a set.
            Unless this says which, a run of several routes is declined if a purchase is waiting when equity is sampled.

    >>> from fastcore.synthetic import synthetic_minutes
    >>> markets = [Market(symbol, synthetic_minutes("2024-01-01", 2)) for symbol in ("A-USD", "B-USD")]
    >>> prepare_routes(markets, [("A-USD", "1h"), ("B-USD", "4h")]).routes
    (('A-USD', '1h'), ('B-USD', '4h'))
    """
    traded, read = (tuple((symbol, timeframe_name(name)) for symbol, name in each) for each in (routes, data_routes))
    if len(traded) > MAX_ROUTES:
        raise LimitExceeded(f"A run can have {MAX_ROUTES:,} routes, not {len(traded):,}.", limit=MAX_ROUTES)
    symbols = {market.symbol for market in markets}
    if not traded or len(dict(traded)) < len(traded) or len(symbols) < len(markets):
        raise InvalidInput("A run needs at least one route, and each symbol can have one route and one market.")
    if unknown := [symbol for symbol, _ in (*traded, *read) if symbol not in symbols]:
        raise InvalidInput(f"There is a route for {unknown[0]!r}, but no market. Pass a market for each symbol.")
    if equity_route is not None and equity_route not in range(len(traded)):
        raise InvalidInput(f"equity_route must be the position of a route, not {equity_route}.")
    timeframes = tuple(dict.fromkeys(name for _, name in (*traded, *read)))
    schedule, steps = cut_markets(markets, [TIMEFRAMES[name] for name in timeframes])
    account, chosen = account or Account(), 0 if len(traded) == 1 else equity_route
    return PreparedMarket(tuple(markets), account, timeframes, columns, schedule, steps, traded, chosen)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PreparedMarket:
    """Made by ``prepare_market`` or ``prepare_routes``. It keeps its indicator columns, and threads may share it.

    ``market``, ``timeframe``, ``bars`` and ``first_rows`` are those of the first route.
    """

    _market: tuple[Market, ...] | None  # None once resampled
    account: Account
    _timeframes: tuple[str, ...]
    _provider: ColumnProvider
    _schedule: Schedule
    _steps: tuple[Steps, ...]
    routes: tuple[tuple[str, str], ...] = ()  # symbol and timeframe
    _equity_route: int | None = None
    _original: "PreparedMarket | None" = None  # of a resampled or noisy one
    _signals: SignalProvider | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # What is cached holds addresses, which mean nothing in another process.
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @property
    def timeframe(self) -> str:
        return self.routes[0][1]

    @property
    def markets(self) -> tuple[Market, ...]:
        """The rows to give Jesse for the same run."""
        if self._market is None:
            raise InvalidInput("A resampled market has no minutes of its own. Build them from its resampling.")
        return self._market

    @property
    def market(self) -> Market:
        return self.markets[self._traded[0]]

    @property
    def bars(self) -> Floats:
        """The route's bars, without the warm-up."""
        candles = self._columns.markets[self.routes[0][0]]
        return candles.closed(self.timeframe).rows[candles.bar_of_step(self.timeframe)[candles.timeline.warm] :]

    @property
    def first_rows(self) -> Ints:
        """Where each of ``bars`` begins in ``market.candles``, and then the number of rows."""
        steps, total = self._steps[self._traded[0]], len(self.market.candles)
        return np.append(steps.first_rows[_first_steps(steps, self.timeframe)[:-1]] + total - len(steps.rows), total)

    @property
    def equity_times(self) -> Floats:
        """When the equity of a run is sampled, in ms."""
        return self._schedule.equity_times

    def between(self, start_ms: float, end_ms: float) -> "PreparedMarket":
        """Return a half-open part of the range, each market warmed up on as many rows from just before it."""
        return self.with_markets([_part(market, start_ms, end_ms) for market in self.markets])

    def with_market(self, market: Market) -> "PreparedMarket":
        """Prepare another market, of any symbol, with the settings of this one."""
        return prepare_market(market, self.timeframe, self.account, self._timeframes, self._provider)

    def with_markets(self, markets: Sequence[Market]) -> "PreparedMarket":
        """Prepare other candles of the same symbols with the same settings."""
        data_routes = [(self.routes[0][0], name) for name in self._timeframes]
        return prepare_routes(markets, self.routes, self.account, data_routes, self._provider, self._equity_route)

    def resampled(self, source: ArrayLike, scale: ArrayLike) -> "PreparedMarket":
        """Return the market whose bar ``b`` has the minutes of bar ``source[b]``, with prices times ``scale[b]``.

        Bars are those of the shortest timeframe that is traded. With several markets, give each argument as one row
        for them all, or as one for each in their order; the same ``source`` keeps their correlation. Times and the
        warm-up stay. The minutes are read in place, so this costs a pass over the bars only.
        """
        count = len(self._steps)
        plans = zip(self._steps, self._bar_starts, _rows_of(source, count), _rows_of(scale, count), strict=True)
        return self._path(_resampled(*plan) for plan in plans)

    def with_noise(self, noises: Sequence[Noise]) -> "PreparedMarket":
        """Return the markets with noise on them, as ``NoiseSource.draw`` gives it for ``markets``.

        No minutes are written: a run works out the few that it needs.
        """
        if [noise.market for noise in noises] != list(self.markets):
            raise InvalidInput("Draw the noise for this very market's own candles.")
        return self._path(map(_noisy, self._steps, noises))

    def _evaluate(self, expr: Expr, values: Values | None = None) -> list[tuple[Floats, int]]:
        """Return, for each route, a market expression as each bar closes, and how many of those are warm-up."""
        return [self._columns.at_closes(route, expr, values or {}) for route in range(len(self.routes))]

    def _afresh(self, signals: SignalProvider | None = None) -> "PreparedMarket":
        """Return the same market with an empty cache, and with what answers its programs' ``Signal`` nodes."""
        return dataclasses.replace(self, _signals=signals)

    def _path(self, steps: Iterable[Steps]) -> "PreparedMarket":
        if self._market is None:
            raise InvalidInput("Resample the original market, not a resampled one.")
        path = dataclasses.replace(self, _market=None, _steps=tuple(steps), _original=self)
        vars(path).update(_timed_run=self._timed_run, _traded=self._traded)
        return path

    def _repricer(self, costs: Costs) -> Repricer:
        """Return what charges ``costs`` to runs here. The last is kept, since a search asks for it with each batch."""
        kept = vars(self).get("_last_repricer")
        if not kept or kept[0] is not costs:
            markets = [self.markets[place] for place in self._traded]
            kept = vars(self)["_last_repricer"] = costs, Repricer(costs, markets, self.account, self.equity_times)
        return kept[1]

    @cached_property
    def _traded(self) -> list[int]:
        """The position of each route's market."""
        places = {steps.symbol: place for place, steps in enumerate(self._steps)}
        return [places[symbol] for symbol, _ in self.routes]

    @cached_property
    def _bar_starts(self) -> list[Ints]:
        shortest = min((name for _, name in self.routes), key=TIMEFRAMES.__getitem__)
        return [_first_steps(steps, shortest) for steps in self._steps]

    @cached_property
    def _columns(self) -> Columns:
        settings = self.routes, self._timeframes, self.account.warm_up_candles, self._provider, self._signals
        return Columns(self._schedule, self._steps, self._market, *settings)

    @cached_property
    def _timed_run(self) -> BlankRun:
        equity_route = UNSET if self._equity_route is None else self._equity_route
        return timed_run(self._schedule, self._steps, self.routes, self.account, equity_route)

    @cached_property
    def _blank_run(self) -> BlankRun:
        return priced_run(self._timed_run, [self._steps[place] for place in self._traded])


def _part(market: Market, start_ms: float, end_ms: float) -> Market:
    first, stop = np.searchsorted(market.candles[:, TIME], [start_ms, end_ms])
    if first >= stop:
        raise InvalidInput(f"{market.symbol} has no candles between these times.")
    warm = len(market.warmup)
    warmup = market.candles[first - warm : first]
    if first < warm:
        warmup = np.concatenate((market.warmup[first:], market.candles[:first]))
    return dataclasses.replace(market, candles=market.candles[first:stop], warmup=warmup)


def _first_steps(steps: Steps, timeframe: str) -> Ints:
    """Return the traded step at which each bar begins, and then the number of steps."""
    bar_of_step = steps.timeline.buckets(TIMEFRAMES[timeframe])[0][steps.timeline.warm :]
    return np.flatnonzero(np.diff(bar_of_step, prepend=-1, append=-1))


def _rows_of(given: Any, count: int) -> Sequence[ArrayLike]:
    if not (hasattr(given, "__len__") and len(given) and np.ndim(given[0])):
        return [given] * count
    if len(given) != count:
        raise InvalidInput(f"source and scale need one row, or one for each of the {count} markets.")
    return given


def _resampled(steps: Steps, first_steps: Ints, source: ArrayLike, scale: ArrayLike) -> Steps:
    source, scale = np.ascontiguousarray(source, np.int64), np.ascontiguousarray(scale, np.float64)
    count = len(first_steps) - 1
    if not (source.shape == scale.shape == (count,) and is_resampling_nb(source, scale)):
        raise InvalidInput(f"source and scale need {count} values each: positions of bars, and factors above zero.")
    if count < len(steps.scales):
        sizes = np.diff(first_steps)
        if np.any(sizes[source] != sizes):
            raise InvalidInput("A bar can only be replaced by one whose rows are laid out in the same way.")
        source = np.repeat(first_steps[source] - first_steps[:-1], sizes) + np.arange(len(steps.scales))
        scale = np.repeat(scale, sizes)
    columns, *spans = rearrange_nb(steps.candles.T, steps.first_rows, steps.row_counts, source, scale)
    return Steps(steps.symbol, steps.timeline, steps.funding, columns.T, steps.rows, steps.reach, *spans)


def _noisy(steps: Steps, noise: Noise) -> Steps:
    columns, draws = steps.candles.T.copy(), noise.draws[-len(steps.rows) - 1 :]
    summarise_nb(steps.rows, draws, noise.sigmas, normal_quantiles(), noise.state, steps.row_counts, columns)
    return dataclasses.replace(steps, candles=columns.T, noise=noise)
