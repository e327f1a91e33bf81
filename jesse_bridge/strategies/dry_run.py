"""A short backtest on synthetic candles, to find the errors that only running can. Its returns mean nothing."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from fastcore.checks import Floats
from fastcore.errors import Cancelled, CodedError
from fastcore.market import Account, Market
from fastcore.progress import Progress
from fastcore.synthetic import synthetic_minutes
from fastcore.times import DAY_MS, TIMEFRAMES, iso_date
from jesse_bridge.execution.backtests import backtest_task, read_outcome
from jesse_bridge.execution.jobs import BacktestJob, Executor, Route, WorkerLost

_SYMBOL = "DRY-USDT"  # no real one, or a strategy that reads that market by name would seem to need no data route
_LIKELY_SYMBOL = re.compile(r"""["']([A-Z0-9]{2,10}-USD[A-Z]?)["']""")
_BARS = 500
_MAX_DAYS = 420  # of warm-up and of trading, each
_START_DAY = 19_740  # since the epoch: a multiple of 3, 7 and 30, so that every timeframe's bars begin on it
_MAX_DATA_ROUTES = 6
# Failures that another balance, leverage, price level or warm-up could cure.
_CIRCUMSTANTIAL = re.compile(
    r"Insufficient(Margin|Balance)|qty cannot be 0|greater than zero|probably NaN|RouteNotFound"
)


@dataclass(frozen=True)
class Conditions:
    """Where the strategy is meant to run."""

    timeframe: str = "1h"
    account: Account = field(default_factory=Account)
    timeout: float = 20


@dataclass(frozen=True)
class DryRun:
    data_routes: tuple[tuple[str, str], ...]  # those that the strategy turned out to need; "" is its own symbol
    trades: int = 0
    hints: tuple[str, ...] = ()
    failure: CodedError | None = None

    @property
    def failure_is_circumstantial(self) -> bool:
        return bool(self.failure and _CIRCUMSTANTIAL.search(self.failure.message))


def dry_run(
    source: str, conditions: Conditions, exchange: str | None, executor: Executor, progress: Progress | None
) -> DryRun:
    """Run the strategy on a made-up symbol and, if it does not trade there, on the first that its code names."""
    first = _run(source, _SYMBOL, conditions, exchange, executor, progress)
    named = _LIKELY_SYMBOL.search(source)
    if first.trades or not named or (first.failure and first.failure.code != "strategy_error"):
        return first
    second = _run(source, named[1], conditions, exchange, executor, progress)
    if second.failure and not first.failure:
        return first
    return replace(second, data_routes=tuple(dict.fromkeys(first.data_routes + second.data_routes)))


def _run(
    source: str, own: str, conditions: Conditions, exchange: str | None, executor: Executor, progress: Progress | None
) -> DryRun:
    """Run the strategy, and again with each data route that it asks for."""
    data_routes: list[tuple[str, str]] = []
    while True:
        needed = tuple(("" if symbol == own else symbol, timeframe) for symbol, timeframe in data_routes)
        job = _job(Route(source, own, conditions.timeframe), conditions, exchange, data_routes)
        task = backtest_task(job, timeout=conditions.timeout)
        try:
            outcome = read_outcome(executor.run(task, progress))
            return DryRun(needed, len(outcome.trades), tuple(outcome.hints))
        except CodedError as error:
            if isinstance(error, Cancelled | WorkerLost):
                raise
            match error.detail.get("data_route"):
                case {"symbol": str(symbol), "timeframe": str(timeframe)} if (
                    timeframe in TIMEFRAMES and (symbol, timeframe) not in data_routes
                ) and len(data_routes) < _MAX_DATA_ROUTES:
                    data_routes.append((symbol, timeframe))
                case _:
                    return DryRun(needed, failure=error)


def _job(route: Route, conditions: Conditions, exchange: str | None, data_routes: list[tuple[str, str]]) -> BacktestJob:
    lengths = [TIMEFRAMES[name] for name in (conditions.timeframe, *(timeframe for _, timeframe in data_routes))]
    whole = math.lcm(1440, *lengths) // 1440

    def days(minutes: int) -> int:
        return math.ceil(min(minutes / 1440, _MAX_DAYS) / whole) * whole

    warm_up, trading = days((conditions.account.warm_up_candles or 240) * max(lengths)), days(_BARS * lengths[0])
    symbols = dict.fromkeys([route.symbol, *(symbol for symbol, _ in data_routes)])
    markets = tuple(Market(symbol, *_candles(seed, warm_up, trading)) for seed, symbol in enumerate(symbols))
    return BacktestJob(exchange or "Synthetic", conditions.account, (route,), markets, tuple(data_routes))


@lru_cache(maxsize=2)
def _candles(seed: int, warm_up_days: int, trading_days: int) -> tuple[Floats, Floats]:
    rows = synthetic_minutes(iso_date((_START_DAY - warm_up_days) * DAY_MS), warm_up_days + trading_days, seed=seed)
    return rows[warm_up_days * 1440 :], rows[: warm_up_days * 1440]
