"""The requests and results of ``backtest`` and ``backtest_batch``."""

from typing import Any

from pydantic import Field

from mcp_app.research.arguments import DateArguments, LongArguments, RunArguments
from mcp_app.research.models import (
    Assumptions,
    Headline,
    Metrics,
    NetMetrics,
    PeriodMetrics,
    Saved,
    SymbolShare,
    Trade,
    TrialCounts,
)
from mcp_app.workspace.failures import Failure
from mcp_app.workspace.models import Data, Date, Result


class SplitRunArguments(RunArguments, DateArguments):
    split_date: Date | None = Field(None, description="First day out of sample; default: the last 30%")


class BacktestArguments(SplitRunArguments, LongArguments):
    # Every run takes it, and turns it into routes. Only this schema has room to say so.
    routes_config: dict[str, Any] | None = Field(None, description="From create_pairs_strategy, in place of routes")
    include_trades: bool = Field(False, description="Add the first trades; result_get pages them all")
    include_equity_curve: bool = Field(False, description="Add daily equity, from the starting balance")
    include_logs: bool = Field(False, description="Add the strategy's logs and prints")


class BuyAndHold(Data):
    total_return: float
    in_sample_return: float
    out_of_sample_return: float
    max_drawdown: float


class BacktestResult(Saved):
    cached: bool = False
    engine: str
    hyperparameters: dict[str, Any]
    metrics: Metrics
    net: NetMetrics | None = None  # None only in a result that was saved before costs were counted
    split_date: str
    in_sample: PeriodMetrics
    out_of_sample: PeriodMetrics
    overfitting_warning: bool
    buy_and_hold: BuyAndHold
    assumptions: Assumptions
    by_symbol: list[SymbolShare] | None = None  # of several routes
    entries_scaled: int | None = None  # of a portfolio: those that the wallet could pay for only in part
    entries_skipped: int | None = None  # of a portfolio: those that it could not pay for
    trials: TrialCounts | None = None
    equity_curve: list[float] | None = None
    logs: list[str] | None = None
    trades: list[Trade] | None = None


class BatchArguments(RunArguments, LongArguments):
    runs: list[dict[str, Any]] = Field(
        min_length=1,
        max_length=64,
        description="Each has a `name` and any arguments of backtest, which override the shared ones",
    )
    start_date: Date | None = Field(None, description="First day, YYYY-MM-DD, UTC")
    end_date: Date | None = Field(None, description="Last day, YYYY-MM-DD, included")
    split_date: Date | None = Field(None, description="First day out of sample; default: the last 30%")


class ReturnAndSharpe(Data):
    net_profit_percentage: float
    sharpe_ratio: float


class BatchRun(Data):
    name: str
    success: bool
    result_id: str | None
    metrics: Metrics | Headline | None  # the headline alone in a large batch
    error: Failure | None
    net: NetMetrics | ReturnAndSharpe | None = None
    in_sample: Headline | None = None
    out_of_sample: Headline | ReturnAndSharpe | None = None
    by_symbol: list[SymbolShare] | None = None  # of several routes, if the batch has few enough to show
    overfitting_warning: bool = False
    warnings: list[str] = []
    cached: bool = False


class BatchResult(Result):
    result_id: str | None = None  # None if no run succeeded
    engine: str
    succeeded: int
    failed: int
    comparison: dict[str, str | None]
    ranked_by: str = "metrics"  # or "net"
    results: list[BatchRun] = []
