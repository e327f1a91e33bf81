"""The requests and results of the parameter searches."""

from typing import Any

from pydantic import Field

from mcp_app.research.arguments import DateArguments, LongArguments, ResultId, RunArguments, SearchArguments
from mcp_app.research.models import (
    Headline,
    Metrics,
    NetFigures,
    NetMetrics,
    Saved,
    SymbolShare,
    TrialCounts,
    Verification,
)
from mcp_app.workspace.models import Arguments, Data, Date, Result


class SearchSettings(Data):
    objective: str
    optimal_trades: int | None
    sampler: str
    max_trials: int
    searched: list[str]
    fixed: dict[str, Any]
    constraints: list[str] = []


class SearchResult(Saved):
    engine: str  # the one that searched
    verification: Verification | None
    seed: int
    search: SearchSettings
    ranked_by: str = "metrics"  # or "net"
    net: NetMetrics | None = None  # of what was out of sample; of training, if nothing was
    by_symbol: list[SymbolShare] | None = None  # of several routes, over the same dates as ``net``
    trials: TrialCounts | None = None


class OptimizeArguments(SearchArguments, RunArguments, LongArguments):
    training_start: Date = Field(description="First day searched, YYYY-MM-DD, UTC")
    training_end: Date = Field(description="Last day searched, included")
    testing_start: Date | None = Field(None, description="First day tested, after training_end")
    testing_end: Date | None = Field(None, description="Last day tested, included")
    top: int = Field(5, ge=1, le=20, description="Candidates to show")


class Candidate(Data):
    rank: int
    parameters: dict[str, Any]
    fitness: float
    training_sharpe: float
    testing_sharpe: float
    engine: str = "jesse"  # which gave these figures; the winner's are always Jesse's


class OptimizeResult(SearchResult):
    best_parameters: dict[str, Any]
    best_dna: str
    fitness_score: float
    training_metrics: Metrics
    testing_metrics: Metrics | None
    training_net: NetMetrics | None = None
    testing_net: NetMetrics | None = None
    overfitting_warning: bool
    trials_completed: int
    distinct_trials: int
    trials_failed: int
    top_candidates: list[Candidate]
    parameter_importance: dict[str, float] | None
    parameter_stability: dict[str, Any] | None
    training_start: str
    training_end: str
    testing_start: str | None
    testing_end: str | None
    exchange: str


class WalkForwardArguments(SearchArguments, RunArguments, DateArguments, LongArguments):
    training_days: int = Field(ge=1, le=36_500, description="Days that each fold fits on")
    testing_days: int = Field(ge=1, le=36_500, description="Days that each fold then trades")
    step_days: int | None = Field(None, ge=1, le=36_500, description="Days between folds; default testing_days")
    anchored: bool = Field(False, description="Train every fold from start_date")


class FoldResult(Data):
    training_start: str
    training_end: str
    testing_start: str
    testing_end: str
    trials_completed: int
    best_parameters: dict[str, Any] | None
    training_metrics: Metrics | Headline | None  # the headline in the answer, and all in the section `periods`
    testing_metrics: Metrics | Headline | None
    training_net: NetFigures | None = None
    testing_net: NetFigures | None = None
    passed: bool
    efficiency: float | None
    note: str = ""


class FoldAverages(Data):
    avg_training_sharpe: float
    avg_testing_sharpe: float
    consistency_score: float
    overfitting_score: float


class WalkForwardResult(SearchResult):
    aggregate_metrics: FoldAverages
    out_of_sample_metrics: Metrics
    overfitting_warning: bool
    recommended_parameters: dict[str, Any] | None
    recommended_dna: str | None
    folds: int
    trials_completed: int
    periods: list[FoldResult]
    exchange: str


class ApplyArguments(Arguments):
    result_id: ResultId = Field(description="A result of optimize or walk_forward")
    name: str | None = Field(None, max_length=100, description="The new strategy's name; default <Name>_optimized")
    overwrite: bool = Field(False, description="Replace a strategy of that name; its old version is kept")


class AppliedResult(Result):
    applied_strategy: str
    path: str
    version: int
    parameters: dict[str, Any]
    dna: str
    routes: list[dict[str, str | None]]  # empty for a portfolio, which has the next three
    symbols: list[str] | None = None
    max_positions: int | None = None
    timeframe: str | None = None
    next_step: str
