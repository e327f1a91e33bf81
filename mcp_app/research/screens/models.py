"""The request and result of ``screen``."""

from pydantic import Field

from mcp_app.research.arguments import DateArguments, EngineArguments, LongArguments, Objective, RunArguments, Symbols
from mcp_app.research.models import Headline, NetFigures, Saved, TrialCounts, Verification
from mcp_app.workspace.models import Data, Timeframe


class ScreenArguments(EngineArguments, RunArguments, DateArguments, LongArguments):
    symbols: Symbols | None = Field(None, description="Up to 1,000. Default: all that the exchange has cached")
    timeframes: list[Timeframe] | None = Field(
        None, min_length=1, max_length=17, description="Several timeframes, in place of timeframe"
    )
    objective: Objective = Field("sharpe", description="What to sort the cells by")
    top: int = Field(20, ge=1, le=10**5, description="Rows to show; result_get pages them all")


class CellMetrics(Headline):
    total: int


class Cell(Data):
    """One symbol on one timeframe. It has dates of its own only if it could not run on all those asked for."""

    symbol: str
    timeframe: str
    score: float  # the objective; from ``net`` where there is one
    metrics: CellMetrics
    net: NetFigures | None = None  # if costs were given, or its bars hid how it went
    start_date: str | None = None
    end_date: str | None = None


class Skipped(Data):
    symbol: str
    timeframe: str
    reason: str


class ScreenResult(Saved):
    engine: str
    verification: Verification | None
    objective: str
    ranked_by: str  # "metrics" or "net"
    cells: int  # that ran
    best: float
    median: float  # of the objective, over the cells that have one or were ruined
    share_profitable: float
    best_result_id: str  # the best cell as a saved backtest
    results: list[Cell]
    skipped: list[Skipped]
    trials: TrialCounts | None = None
