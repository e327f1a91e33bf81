"""What the two Monte Carlo tools are asked, and what they answer."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import EngineArguments, LongArguments, RandomArguments, ResultId, RunArguments
from mcp_app.research.models import Metrics, NetMetrics, Saved, Verification
from mcp_app.workspace.models import Arguments, Data, Date


class ScenarioArguments(RunArguments, RandomArguments, LongArguments):
    result_id: ResultId | None = Field(None, description="A backtest, in place of the run and dates")
    start_date: Date | None = Field(None, description="First day: YYYY-MM-DD, UTC")
    end_date: Date | None = Field(None, description="Last day: YYYY-MM-DD")
    num_scenarios: int = Field(1000, ge=1, le=10**9, description="Scenarios to draw")
    ruin_threshold: float = Field(50, gt=0, le=100, description="Ruin is losing this % of the start")
    fast_mode: bool = Field(True, description="Has no effect")


class TradeArguments(ScenarioArguments):
    method: Literal["shuffle", "bootstrap", "block"] = Field(
        "shuffle", description="shuffle reorders; bootstrap redraws; block redraws runs, keeping streaks"
    )
    block_size: int | None = Field(None, ge=1, le=10**6, description="Trades in a block; default: their cube root")


class PipelineConfig(Arguments):
    block_size: int | None = Field(None, ge=1, le=10**7, description="Bars in a block")
    close_sigma: float | None = Field(None, ge=0, le=0.2, description="Close noise; 0.001 is 0.1%")
    high_sigma: float | None = Field(None, ge=0, le=0.2, description="Extra noise on highs")
    low_sigma: float | None = Field(None, ge=0, le=0.2, description="Extra noise on lows")


class CandleArguments(ScenarioArguments, EngineArguments):
    pipeline: Literal["moving_block_bootstrap", "gaussian_noise"] = Field(
        "moving_block_bootstrap", description="How paths are made"
    )
    pipeline_config: PipelineConfig | None = Field(None, description="Defaults fit the market")
    batch_size: int = Field(1440, ge=1, le=10**8, description="Minutes; a block is a tenth, 24+ bars")


class Distribution(Data):
    """One metric over the scenarios. ``p_value`` is the share of them that did as well as the original."""

    original: float
    simulations: dict[str, int | float]
    percentiles: dict[str, float]
    confidence_intervals: dict[str, dict[str, float]]
    p_value: float | None
    is_significant_5pct: bool
    is_significant_1pct: bool


class Reading(Data):
    metric: str
    significance: str
    rank: str | None
    message: str


class Interpretation(Data):
    detailed: list[Reading]
    overall: str


class ConfidenceAnalysis(Data):
    summary: dict[str, int]
    metrics: dict[str, Distribution]
    interpretation: Interpretation


class Original(Data):
    metrics: Metrics
    net: NetMetrics | None = None
    equity_curve: list[float]


class Risk(Data):
    """Shares of the scenarios that were ruined, ended in profit, or fell from a peak by each of a few depths."""

    risk_of_ruin: float
    ruin_threshold: float
    profitable_share: float
    drawdown_risk: dict[str, float]


class Scenarios(Saved, Risk):
    backtest_id: str
    engine: str
    seed: int
    num_scenarios: int
    original: Original
    measurement: str
    confidence_analysis: ConfidenceAnalysis


class TradeScenarios(Scenarios):
    method: str
    block_size: int | None
    num_trades: int
    scenarios: list[dict[str, int | float]]


class Landmark(Data):
    """The worst, the median or the best scenario."""

    scenario_index: int
    rank: str
    metrics: dict[str, int | float]
    equity_curve: list[float]


class FailedScenario(Data):
    scenario_index: int
    error: str


class CandleScenarios(Scenarios):
    verification: Verification | None
    pipeline: str
    pipeline_config: dict[str, Any]
    failed_scenarios: int
    failures: list[FailedScenario]
    scenarios_without_trades: int
    scenarios: list[Landmark]
