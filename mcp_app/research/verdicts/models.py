"""The requests and results of ``verdict``, ``edge_test`` and ``strategy_audit``."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import DateArguments, LongArguments, ResultId, RunArguments, SearchArguments
from mcp_app.research.models import Headline, Saved, TrialCounts
from mcp_app.research.search.models import SearchResult
from mcp_app.workspace.models import Data, Date


class VerdictArguments(LongArguments):
    result_id: ResultId = Field(description="From backtest, optimize, walk_forward or any tool that ran a strategy")
    use_holdout: bool = Field(False, description="Spend the family's one look at the sealed dates")


class CheckResult(Data):
    name: str
    value: int | float | str | None
    passed: bool | None  # None if it could not run
    status: str
    required: bool
    meaning: str


class PeriodFigures(Data):
    """Net of costs. The return is percent, and the Sharpe ratio annual."""

    days: int
    trades: int
    total_return: float
    sharpe: float
    sharpe_error: float


class Periods(Data):
    whole: PeriodFigures
    in_sample: PeriodFigures | None
    out_of_sample: PeriodFigures | None
    holdout: PeriodFigures | None
    unseen: PeriodFigures | None = None  # if some days were explored before the strategy was written


class HoldoutUse(Data):
    look: int
    required_p_value: float
    used_by_a_relative: bool


class JudgedTrials(TrialCounts):
    regenerated: int


class JudgedResult(Saved):
    """What a verdict is about, which the holdout does not change."""

    judged_result_id: str
    judged_kind: str
    parameters: dict[str, Any]
    split_date: str | None
    trials_counted: int
    effective_trials: float
    trials: JudgedTrials


class VerdictResult(JudgedResult):
    verdict: Literal["supported", "inconclusive", "rejected"]
    reason: str
    evidence: Literal["seen", "unseen"] | None = None
    p_value: float | None = None  # of the open dates, with all that was tried allowed for
    periods: Periods
    holdout: HoldoutUse | None
    holdout_days_needed: int | None = None  # more, for the power to confirm it
    checks: list[CheckResult]
    next_steps: list[str]


class EdgeArguments(SearchArguments, RunArguments, DateArguments, LongArguments):
    # Proposing a trial by TPE costs many times as much as running it, and here that is paid on every permutation.
    sampler: Literal["tpe", "random", "grid"] = Field("random", description="How trials are proposed; tpe is slower")
    num_permutations: int = Field(200, ge=1, le=100_000, description="Markets to repeat the search on")


class EdgeResult(SearchResult):
    p_value: float
    significant: bool
    conclusion: str
    num_permutations: int
    at_least_as_good: int
    trials_per_search: int
    best_parameters: dict[str, Any]
    metrics: Headline
    real: dict[str, float]  # the winner's fitness, objective and Sharpe ratio
    permuted: dict[str, dict[str, float] | None]  # percentiles of each of those


class AuditArguments(RunArguments, LongArguments):
    result_id: ResultId | None = Field(None, description="A saved result, in place of the run's arguments")
    start_date: Date | None = Field(None, description="First day: YYYY-MM-DD")
    end_date: Date | None = Field(None, description="Last day: YYYY-MM-DD")


class WarmUp(Data):
    sensitive: bool | None
    meaning: str
    start_date: str
    runs: list[dict[str, Any]]  # each has warm_up_candles, trades_shared, and a headline or an error


class BreakEven(Data):
    """Each cost, alone, would take the whole profit of the same trades at the same sizes."""

    fee: float
    cost_per_trade: float | None
    extra_cost_per_fill: float | None
    funding_per_day: float | None
    meaning: str


class AuditResult(Saved):
    engine: str
    backtest_id: str
    look_ahead: str
    look_ahead_reason: str
    look_ahead_evidence: dict[str, Any] | None
    metrics: Headline
    warm_up: WarmUp
    break_even: BreakEven
