"""The request and the result of ``candles_import``."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from mcp_app.research.arguments import Exchange, LongArguments, Symbol
from mcp_app.research.candles.models import Gap
from mcp_app.workspace.models import Data, Date, Result, Timeframe


class ImportArguments(LongArguments):
    exchange: Exchange = Field(description="Such as Binance, Bybit or Yahoo; for files, any label")
    symbol: Symbol | None = Field(None, description="Such as BTC-USDT or AAPL. Files may state their own")
    start_date: Date | None = Field(None, description="First day to import, YYYY-MM-DD in UTC")
    end_date: Date | None = Field(None, description="Last day to import, YYYY-MM-DD")
    kind: Literal["candles", "funding"] = Field("candles", description="funding: the rates that a perpetual paid")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Which market a name like Binance means")
    source: Literal["exchange", "file", "jesse_db", "yahoo", "alpha_vantage"] | None = Field(
        None, description="Default: file if path is given, else what exchange names"
    )
    path: str | None = Field(
        None, min_length=1, max_length=4096, description="File, folder or glob, from the workspace"
    )
    timeframe: Timeframe | None = Field(None, description="The length of the source's bars; detected in files")
    timezone: str = Field(
        "UTC", max_length=64, description="The zone of times that state none: America/New_York, UTC+3"
    )
    columns: list[str] | dict[str, str | int] | None = Field(
        None,
        description="Roles in file order (timestamp, open, high, low, close, volume, symbol, rate; '-' skips one), "
        "or {role: header name or index from 0}",
    )
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="The order of dates like 01/02/2024"
    )
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark, for numbers like 1,234")
    on_bad_rows: Literal["error", "skip"] = Field(
        "error", description="What to do with impossible or unreadable candles"
    )
    on_conflict: Literal["error", "keep", "replace"] = Field(
        "error", description="For two different candles at one time: keep the stored or first one, or replace it"
    )
    market_closes: bool | None = Field(
        None, description="Whether the market has closed hours, which are never filled. Default: detected"
    )
    adjust: bool = Field(False, description="Adjust prices by the source's adjusted close, or else its splits")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.start_date and self.end_date and self.start_date > self.end_date:
            raise ValueError(f"start_date {self.start_date} is after end_date {self.end_date}. Swap them.")
        if self.path and self.source not in (None, "file"):
            raise ValueError(f"path is for files, but source is '{self.source}'. Leave one of them out.")
        return self

    @property
    def chosen_source(self) -> str:
        name = re.sub(r"[^a-z]", "", self.exchange.lower()).removesuffix("finance")
        named = {"yahoo": "yahoo", "alphavantage": "alpha_vantage"}.get(name, "exchange")
        return self.source or ("file" if self.path else named)


class DateRange(Data):
    start: str
    end: str


class ImportedSeries(Data):
    exchange: str
    symbol: str
    timeframe: str
    candles_imported: int
    candles_already_stored: int
    date_range: DateRange
    total_candles: int
    gap_count: int
    market_closes: bool
    # Of funding, whose events are counted as candles are:
    missing_events: int = 0
    gaps: list[Gap] = []


class ImportResult(Result):
    exchange: str | None
    symbol: str | None
    timeframe: str | None
    candles_imported: int
    candles_already_stored: int
    date_range: DateRange | None
    exchange_supported: bool
    series_count: int
    series: list[ImportedSeries]
    source: str
    kind: str = "candles"
    # Of a download:
    candles_refused: int = 0
    # Of files:
    files: int = 0
    read_as: list[dict[str, Any]] = []
    rows_skipped: dict[str, int] = {}
    bad_rows: list[str] = []
