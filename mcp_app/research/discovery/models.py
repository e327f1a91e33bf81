"""The request and result of ``discover``."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import LongArguments, MarketArguments, Objective, RandomArguments, StrategyText
from mcp_app.research.models import Figures, Headline, Saved, Verification
from mcp_app.workspace.models import Data, Date


class DiscoverArguments(RandomArguments, MarketArguments, LongArguments):
    training_start: Date = Field(description="First day searched, YYYY-MM-DD, UTC")
    training_end: Date = Field(description="Last day searched, included")
    testing_start: Date = Field(description="First day tested, after training_end")
    testing_end: Date = Field(description="Last day tested, included")
    max_candidates: int = Field(20_000, ge=1, le=10**9, description="Distinct strategies to try")
    max_seconds: float | None = Field(None, gt=0, le=10**6, description="Stop searching then, and test what it has")
    finalists: int = Field(5, ge=1, le=20, description="How many to test; each one raises the bar")
    sides: Literal["both", "long", "short"] = Field("both", description="Which trades to allow")
    max_conditions: int = Field(3, ge=1, le=3, description="Most conditions in an entry")
    indicators: list[str] | None = Field(None, max_length=30, description="Jesse's indicators that rules may use")
    base: StrategyText | None = Field(None, description="Rules to improve by one condition: a saved name, or text")
    objective: Objective = Field("sharpe", description="What to maximise, after costs")


class FinalistMetrics(Headline):
    total: int


class Untested(Data):
    name: str
    description: str
    rules: dict[str, Any]


class Finalist(Untested):
    """The metrics are Jesse's, and the net figures are after costs. ``result_id`` is the run on the testing dates."""

    result_id: str | None
    training_metrics: FinalistMetrics | None
    testing_metrics: FinalistMetrics | None
    training_net: Figures | None
    testing_net: Figures | None
    p_value: float | None
    verdict: Literal["supported", "inconclusive", "rejected"]
    reason: str


class DiscoverResult(Saved):
    conclusion: str
    candidates_tried: int
    candidates_dropped: int  # before they ran: the same trades as another, or too few signals
    candidates_failed: int
    stopped: Literal["max_candidates", "max_seconds", "cancelled", "exhausted"]
    finalists: list[Finalist]
    untested: list[Untested] = []  # the best so far, of a call that was cancelled
    base_objective: float | None = None  # in training, after costs
    objective: str
    fewest_trades: int  # that a finalist had to make in training
    engine: str
    verification: Verification
    seed: int
    training_start: str
    training_end: str
    testing_start: str
    testing_end: str
    exchange: str
    next_step: str
