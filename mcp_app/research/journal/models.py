"""The requests and results of the journal's tools and of the iteration loop."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from fastcore.times import date_ms, iso_date
from mcp_app.research.arguments import MAX_SYMBOLS, DataRoute, Exchange, LongArguments, Page, Symbol, Symbols
from mcp_app.research.models import Headline
from mcp_app.research.results.models import Listing
from mcp_app.research.verdicts.models import VerdictResult
from mcp_app.workspace.failures import Failure
from mcp_app.workspace.models import Arguments, Data, Result, Timeframe
from mcp_app.workspace.notes import Note


class JournalArguments(Page):
    strategy: str | None = Field(None, max_length=200, description="A saved strategy; leave out for the project's")


class JournalCounts(Data):
    strategy: str
    versions: int
    runs: int
    notes: int
    trials: int
    verdict: str | None = None  # the newest, if it was judged


class JournalVerdict(Data):
    result_id: str
    judged_result_id: str
    created_at: str
    symbol: str
    verdict: str
    reason: str


class VersionChange(Data):
    version: int
    saved_at: str
    diff: str | None


class JournalResult(Result):
    """One strategy's journal, or the project's: ``journals``, its own ``notes``, ``total`` and ``offset``."""

    strategy: str = ""
    family: list[str] = []
    trial_count: int = 0
    trials_by_market: dict[str, int] = {}
    versions: list[VersionChange] = []
    runs: list[Listing] = []
    verdicts: list[JournalVerdict] = []
    notes: list[Note]
    iterations: list[dict[str, Any]] = []
    totals: dict[str, int] = {}
    journals: list[JournalCounts] = []
    total: int = 0
    offset: int = 0
    next_offset: int | None


class NoteArguments(Arguments):
    strategy: str | None = Field(None, max_length=200, description="A saved strategy; leave out for the project")
    text: str = Field(min_length=1, max_length=4000, description="What you learned, in up to 4,000 characters")
    tags: list[Annotated[str, Field(max_length=40)]] = Field([], max_length=10, description="Short labels for the note")


class NoteResult(Result):
    note_id: int
    strategy: str | None
    created_at: str
    tags: list[str]


class ExplorationArguments(Arguments):
    goal: str | None = Field(None, max_length=500, description="Suggestions that its words name come first")


class Tried(Data):
    name: str
    trials: int
    best_sharpe: float | None


class ExplorationResult(Result):
    goal: str | None
    total_trials: int
    tried: dict[str, list[Tried]]  # by symbols, timeframes and indicator_families
    untried: dict[str, list[str]]
    suggestions: list[str]
    note: str


def _period(text: str) -> str:
    if text.count(":") != 1:
        raise ValueError(f"{text[:40]!r} is not a period. Write it as 2023-01-01:2023-12-31.")
    return ":".join(iso_date(date_ms(day)) for day in text.split(":"))


Period = Annotated[str, AfterValidator(_period)]


class Targets(Arguments):
    min_sharpe: float | None = Field(None, description="The least annual Sharpe ratio")
    max_drawdown: float | None = Field(None, description="The deepest fall, inside bars too; percent, either sign")
    min_trades: int | None = Field(None, ge=0, le=10**9, description="The fewest trades, over all of training")
    min_win_rate: float | None = Field(None, ge=0, le=1, description="The least share of winning trades, 0 to 1")


class LoopArguments(Arguments):
    strategy_name: str = Field(max_length=200, description="A saved strategy; kept steps become its new versions")
    symbol: Symbol = Field(description="Such as BTC-USDT")
    timeframe: Timeframe = Field(description="1m 5m 15m 1h 4h 1D 1W…")
    targets: Targets = Field(description='When to stop, such as {"min_sharpe": 1.5, "max_drawdown": 20}')
    training_period: Period = Field(description="YYYY-MM-DD:YYYY-MM-DD; its last 30% is the validation slice")
    testing_period: Period = Field(description="YYYY-MM-DD:YYYY-MM-DD, after training")
    max_iterations: int = Field(20, ge=1, le=10_000, description="Most steps before the loop stops")


class StartArguments(LoopArguments, LongArguments):
    symbol: Symbol | None = Field(None, description="Such as BTC-USDT")  # type: ignore[assignment]
    symbols: Symbols | None = Field(None, description="In place of symbol: trade each from one wallet")
    max_positions: int | None = Field(None, ge=1, le=MAX_SYMBOLS, description="Of symbols, held at once")
    patience: int = Field(8, ge=1, le=10_000, description="Stop after this many steps in a row without progress")
    exchange: Exchange | None = Field(None, description="Default: the one cached")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Spot cannot short")
    starting_balance: float = Field(10_000, gt=0, le=10**12, description="In quote currency")
    fee: float | None = Field(None, ge=0, le=0.1, description="Per fill; 0.001 is 0.1%")
    leverage: int = Field(1, ge=1, le=125, description="The account's leverage, on futures")
    leverage_mode: Literal["cross", "isolated"] = Field("cross", description="Only isolated liquidates")
    warm_up_candles: int = Field(240, ge=0, le=20_000, description="Bars before the start; the indicator window")
    data_routes: list[DataRoute] | None = Field(None, max_length=50, description="Other bars to read")


class StepArguments(LongArguments):
    iteration_id: str = Field(max_length=64, description="From iteration_start, or journal_get")
    code: str | None = Field(None, description="The whole changed strategy, as Python")
    rules: dict[str, Any] | None = Field(None, description="In place of code: the whole changed rules")
    hypothesis: str = Field(min_length=1, max_length=2000, description="What you changed, and why it should help")


class StepMetrics(Headline):
    max_drawdown_intrabar: float = math.nan
    start_date: str = ""
    end_date: str = ""


class StepFigures(Data):
    step: int
    training_metrics: StepMetrics | None
    validation_metrics: StepMetrics | None
    testing_metrics: StepMetrics | None
    result_ids: dict[str, str]


class BestStep(StepFigures):
    code: str = ""  # with rules, once the loop has stopped
    rules: dict[str, Any] | None = None


class TargetStatus(Data):
    target: int | float
    met: bool
    training: int | float
    validation: int | float


class StartResult(Result):
    iteration_id: str
    baseline: StepFigures
    targets: dict[str, TargetStatus]
    targets_met: bool
    steps_left: int
    next_step: str


class Change(Data):
    step: int
    hypothesis: str
    kept: bool
    diff: str = ""


class FailedVerdict(Data):
    verdict: Literal["inconclusive"]
    checks: list[Any]
    error: Failure


class StepResult(Result, StepFigures):
    iteration_id: str
    kept: bool
    reason: str
    step_error: Failure | None
    best: BestStep
    targets: dict[str, TargetStatus]
    testing_looks: int
    steps_left: int
    stop_reason: str | None
    changes: list[Change] = []
    verdict: VerdictResult | FailedVerdict | None = None
