"""The requests and results of ``candles_available`` and ``candles_query``."""

from typing import Any

from pydantic import Field

from mcp_app.research.arguments import Exchange, Page, Symbol
from mcp_app.research.models import Paged
from mcp_app.workspace.models import Arguments, Data, Date, Result


class AvailableArguments(Page):
    exchange: Exchange | None = Field(None, description="List only this exchange's series")
    symbol: Symbol | None = Field(None, description="List only this symbol's series")
    limit: int = Field(50, ge=1, le=5000, description="Most series to return; fewer come if they would not fit")


class Gap(Data):
    start: str
    end: str  # when candles resume
    missing: int


class CachedSeries(Data):
    exchange: str
    symbol: str
    timeframe: str
    first_candle: str
    last_candle: str
    total_candles: int
    market_closes: bool
    gap_count: int
    missing_candles: int
    gaps: list[Gap]
    closed_periods: int = 0
    flat_runs: dict[str, Any] = {}
    spikes: dict[str, Any] = {}
    splits: dict[str, Any] = {}
    latest_candles: list[dict[str, Any]] = []


class CachedFunding(Data):
    exchange: str
    symbol: str
    first_event: str
    last_event: str
    total_events: int
    gap_count: int
    missing_events: int
    gaps: list[Gap]  # each from the last event before it to the first one after


class AvailableResult(Paged):
    series: list[CachedSeries]
    funding: list[CachedFunding] = []
    holdout_start: str | None


class CachedSymbol(Result):
    series: list[CachedSeries]


class SqlArguments(Arguments):
    sql: str = Field(min_length=1, max_length=50_000, description="One DuckDB SELECT")
    max_rows: int = Field(200, ge=1, le=10_000, description="Most rows to return; fewer come if they would not fit")


class QueryArguments(SqlArguments):
    end_date: Date | None = Field(None, description="Last day that the query sees, YYYY-MM-DD; later ones stay unseen")


class QueryAnswer(Result):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
