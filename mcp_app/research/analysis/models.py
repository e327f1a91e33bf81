"""The requests and results of ``analyze_results`` and ``compare_runs``."""

import math
from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import ResultId
from mcp_app.research.models import Figures, Headline, NetFigures, NetMetrics
from mcp_app.workspace.models import Arguments, Data, Result


class AnalyzeArguments(Arguments):
    result_id: ResultId | None = Field(None, description="From backtest, optimize or walk_forward")
    metrics: dict[str, Any] | None = Field(None, description="In place of result_id: Jesse's metrics of any run")
    trades: list[dict[str, Any]] | None = Field(None, description="With metrics: Jesse's trades, each with PNL")
    equity_curve: list[float] | None = Field(None, description="With metrics: daily balances")
    analysis_type: Literal["full", "summary", "risk", "trades"] = Field("full", description="Which parts to answer")


class Summary(Data):
    """Of figures that a caller supplies, it has those that were given."""

    period: str
    total_trades: int | None
    net_profit_percentage: float = math.nan
    annual_return: float = math.nan
    sharpe_ratio: float = math.nan
    max_drawdown: float = math.nan
    max_drawdown_intrabar: float = math.nan
    win_rate: float = math.nan
    buy_and_hold_return: float = math.nan


class Risk(Data):
    var_95: float | None
    cvar_95: float | None
    max_consecutive_losses: int | None
    recovery_time_avg: float | None
    longest_recovery: int | float = math.nan
    days_since_peak: int = 0
    units: str


class Day(Data, extra="allow"):
    """It has a ``date``, or else its number as ``day``; and a ``return`` if there is an equity curve."""

    profit: float


class Group(Data):
    trades: int
    profit: float


class Habits(Data):
    best_days: list[Day]
    worst_days: list[Day]
    avg_trade_duration: float
    profit_factor: float
    by_side: dict[str, Group]
    by_entry_weekday: dict[str, Group]
    profit_without_best_5: float | None
    units: str


class Profit(Figures):
    net_profit: float


class SlippagePoint(Data):
    slippage_bps: float
    net_profit: float
    net_profit_percentage: float


class CostAnalysis(Data):
    gross: Profit  # Jesse's, which is after its fee
    net: Profit
    fees_paid: float
    break_even_slippage_bps: float | None  # 0 if it loses with none; None if it was ruined or nothing can slip
    profit_by_slippage: list[SlippagePoint]


class Stretch(Data):
    """Some of a run's days, which need not follow one another. Returns compound over them."""

    days: int
    trades: int  # that closed on them
    profit: float
    total_return: float
    sharpe_ratio: float | None
    net_return: float | None = None
    buy_and_hold_return: float | None = None


class Holding(Data):
    total_return: float
    sharpe_ratio: float
    max_drawdown: float


class Analysis(Result):
    summary: Summary
    net: NetMetrics | None = None
    buy_and_hold: Holding | None = None
    risk_analysis: Risk | None = None
    trade_analysis: Habits | None = None
    cost_analysis: CostAnalysis | None = None
    by_regime: dict[str, Stretch] = {}
    by_year: dict[str, Stretch] = {}
    regime_method: str = ""
    recommendations: list[str]


class CompareArguments(Arguments):
    result_ids: list[ResultId] = Field(
        min_length=2, max_length=12, description="Results to compare; the first is the baseline"
    )
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Same seed, same answer")


class ComparedRun(Data):
    result_id: str
    period: str
    metrics: Headline
    net: NetFigures | None


class Gap(Data):
    """One run's Sharpe less the first's. If that cannot be tested, ``reason`` says why."""

    result_id: str = ""
    against: str = ""
    sharpe_difference: float = math.nan
    interval_95: list[float] = []
    p_value: float = math.nan
    exceeds_noise: bool | None
    paired: bool = False
    reason: str = ""


class Comparison(Result):
    runs: list[ComparedRun]
    differences: dict[str, list[Any]]
    noise: list[Gap]
    compared_by: str  # "metrics" or "net"
    method: str
    seed: int
