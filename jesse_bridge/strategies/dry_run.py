"""A short backtest on synthetic candles, to find the errors that only running can. Its returns mean nothing."""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache

from fastcore.errors import CodedError
from fastcore.market import Account, Market
from fastcore.progress import Progress
from fastcore.synthetic import synthetic_minutes
from fastcore.times import DAY_MS, TIMEFRAMES, iso_date
from jesse_bridge.execution.backtests import backtest_task, read_outcome
from jesse_bridge.execution.jobs import BacktestJob, Executor, Route

_SYMBOL = "BTC-USDT"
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
    """Run the strategy, and again with each data route that it asks for."""
    data_routes: list[tuple[str, str]] = []
    while True:
        needed = tuple(("" if symbol == _SYMBOL else symbol, timeframe) for symbol, timeframe in data_routes)
        task = backtest_task(_job(source, conditions, exchange, data_routes), timeout=conditions.timeout)
        try:
            outcome = read_outcome(executor.run(task, progress))
            return DryRun(needed, len(outcome.trades), tuple(outcome.hints))
        except CodedError as error:
            if error.code == "cancelled":
                raise
            match error.detail.get("data_route"):
                case {"symbol": str(symbol), "timeframe": str(timeframe)} if (
                    timeframe in TIMEFRAMES and (symbol, timeframe) not in data_routes
                ) and len(data_routes) < _MAX_DATA_ROUTES:
                    data_routes.append((symbol, timeframe))
                case _:
                    return DryRun(needed, failure=error)


def _job(source: str, conditions: Conditions, exchange: str | None, data_routes: list[tuple[str, str]]) -> BacktestJob:
    lengths = [TIMEFRAMES[name] for name in (conditions.timeframe, *(timeframe for _, timeframe in data_routes))]
    whole = math.lcm(1440, *lengths) // 1440

    def days(minutes: int) -> int:
        return math.ceil(min(minutes / 1440, _MAX_DAYS) / whole) * whole

    warm_up, trading = days((conditions.account.warm_up_candles or 240) * max(lengths)), days(_BARS * lengths[0])
    symbols = dict.fromkeys([_SYMBOL, *(symbol for symbol, _ in data_routes)])
    markets = tuple(_market(symbol, seed, warm_up, trading) for seed, symbol in enumerate(symbols))
    routes = (Route(source, _SYMBOL, conditions.timeframe),)
    return BacktestJob(exchange or "Synthetic", conditions.account, routes, markets, tuple(data_routes))


@lru_cache(maxsize=2)
def _market(symbol: str, seed: int, warm_up_days: int, trading_days: int) -> Market:
    rows = synthetic_minutes(iso_date((_START_DAY - warm_up_days) * DAY_MS), warm_up_days + trading_days, seed=seed)
    return Market(symbol, rows[warm_up_days * 1440 :], rows[: warm_up_days * 1440])
