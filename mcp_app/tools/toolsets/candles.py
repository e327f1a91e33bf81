"""The candles toolset."""

import re
import time
from typing import Any, Literal

from pydantic import Field

from fastcore.errors import InvalidInput, NotFound
from fastcore.times import MINUTE_MS, iso_time
from mcp_app.research.arguments import Exchange, LongArguments, Page, Symbol
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool
from mcp_app.workspace.encoding import PAGE_BYTES, page_of
from mcp_app.workspace.models import Arguments, Date, Timeframe

_LISTING_BYTES = 12_000


class ImportArguments(LongArguments):
    exchange: Exchange = Field(description="Such as Binance, Bybit or Yahoo; for files, any label")
    symbol: Symbol | None = Field(None, description="Such as BTC-USDT or AAPL. Files may state their own")
    start_date: Date | None = Field(None, description="YYYY-MM-DD, UTC")
    end_date: Date | None = Field(None, description="YYYY-MM-DD, included")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Which market a name like Binance means")
    source: Literal["exchange", "file", "jesse_db", "yahoo", "alpha_vantage"] | None = Field(
        None, description="Default: file if path is given, else what exchange names"
    )
    path: str | None = Field(
        None, min_length=1, max_length=4096, description="File, folder or glob, from the workspace"
    )
    timeframe: Timeframe | None = Field(None, description="Of the source's bars; detected in files")
    timezone: str = Field("UTC", max_length=64, description="For times that state none: America/New_York, UTC+3")
    columns: list[str] | dict[str, str | int] | None = Field(
        None,
        description="Roles in file order (timestamp, open, high, low, close, volume, symbol; '-' skips one), "
        "or {role: header name or index from 0}",
    )
    date_order: Literal["day_first", "month_first"] | None = Field(None, description="For dates like 01/02/2024")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark, for numbers like 1,234")
    on_bad_rows: Literal["error", "skip"] = Field("error", description="For impossible or unreadable candles")
    on_conflict: Literal["error", "keep", "replace"] = Field(
        "error", description="For two different candles at one time: keep the stored or first one, or replace it"
    )
    market_closes: bool | None = Field(None, description="Closed hours are never filled. Default: detected")


@tool("candles", read_only=False, open_world=True)
def candles_import(call: Call, args: ImportArguments) -> dict[str, Any]:
    """Store candles in the cache: download them from an exchange, Yahoo or Alpha Vantage, copy them from a Jesse
    database, or read files (CSV, JSON, Parquet, Feather, xlsx, zip, gzip; a folder or a glob). Layout, timeframe and
    time unit are detected, and the answer says how files were read. Importing twice changes nothing; overlaps merge.

    Call candles_available first to see what is there. Import from before the backtest's start, since indicators need
    240 bars of warm-up. Then call backtest.
    """
    if args.start_date and args.end_date and args.start_date > args.end_date:
        raise InvalidInput(f"start_date {args.start_date} is after end_date {args.end_date}. Swap them.")
    if args.source == "file" or (args.path and not args.source):
        from mcp_app.research.importing.files import import_files

        return import_files(call, args)
    if args.path:
        raise InvalidInput(f"path is for files, but source is '{args.source}'. Leave one of them out.")
    from mcp_app.research.importing.remote import import_remote

    name = re.sub(r"[^a-z]", "", args.exchange.lower()).removesuffix("finance")
    named = {"yahoo": "yahoo", "alphavantage": "alpha_vantage"}.get(name, "exchange")
    return import_remote(call, args.model_copy(update={"source": args.source or named}))


class AvailableArguments(Page):
    exchange: Exchange | None = Field(None, description="Only this exchange")
    symbol: Symbol | None = Field(None, description="Only this symbol")
    limit: int = Field(50, ge=1, le=5000, description="Most series to return; fewer come if they would not fit")


@tool("candles", read_only=True)
def candles_available(call: Call, args: AvailableArguments) -> dict[str, Any]:
    """List the cached series with their first and last candle and their longest gaps (end is when candles resume).
    Nights, weekends and holidays of a market that closes are not gaps. Flat runs and spikes are flagged.

    Call it before backtest to choose dates, and candles_import to fill what is missing. The gaps view of candles_query
    has every gap.
    """
    from mcp_app.research.candles.coverage import describe_series

    found = call.app.candles.series(args.exchange, args.symbol)
    max_gaps = 50 if len(found) == 1 else 10 if len(found) <= 5 else 3
    series, paging = page_of([describe_series(one, max_gaps) for one in found], args.offset, args.limit, _LISTING_BYTES)
    warnings = []
    if not found:
        others = " Leave out exchange and symbol to list all." if args.exchange or args.symbol else ""
        warnings.append(f"No such candles are cached. candles_import adds some.{others}")
    if any(one["gap_count"] > max_gaps for one in series):
        warnings.append(f"Only the {max_gaps} longest gaps of a series are listed; candles_query has all in `gaps`.")
    return {"series": series, **paging, "holdout_start": call.app.settings.safety.holdout_start, "warnings": warnings}


class QueryArguments(Arguments):
    sql: str = Field(min_length=1, max_length=50_000, description="One DuckDB SELECT")
    max_rows: int = Field(200, ge=1, le=10_000, description="Fewer come if they would not fit")


@tool("candles", read_only=True)
def candles_query(call: Call, args: QueryArguments) -> dict[str, Any]:
    """Run one read-only DuckDB SELECT. Views: candles(exchange, symbol, timeframe, time, timestamp, open, high, low,
    close, volume), with time in UTC and timestamp in ms; gaps(exchange, symbol, timeframe, start_time, end_time,
    missing_candles); results(result_id, kind, strategy, symbol, sharpe_ratio, …); trades(result_id, symbol, type,
    opened_at, closed_at, pnl, …). DESCRIBE shows all columns. The macro bars('4h') gives larger bars:
    SELECT time, close FROM bars('1D') WHERE symbol = 'BTC-USDT' ORDER BY time.

    Aggregate rather than list rows. candles_available gives the exact exchange and symbol names.
    """
    from mcp_app.research.candles.queries import query

    began = time.perf_counter()
    answer = query(call.app, args.sql, args.max_rows, PAGE_BYTES, call.progress)
    warnings = [] if answer.rows and all(answer.rows[0]) else _misspelled_names(call, args.sql)
    return {**vars(answer), "warnings": warnings, "execution_time_ms": round((time.perf_counter() - began) * 1000)}


def _misspelled_names(call: Call, sql: str) -> list[str]:
    """Other tools understand BTCUSDT and Binance. In SQL they match nothing, and an empty answer looks like a fact."""
    warnings = []
    for column, text in re.findall(r"\b(symbol|exchange)\s*=\s*'([^']{1,64})'", sql, re.IGNORECASE)[:5]:
        column = column.lower()
        try:
            names = sorted({getattr(series, column) for series in call.app.candles.series(**{column: text})})
        except InvalidInput:
            continue
        if names and text not in names:
            warnings.append(f"SQL compares names exactly. Write {' or '.join(map(repr, names))} for {text!r}.")
    return warnings


@resource("candles://{exchange}/{symbol}", "candles", like="candles_available")
def cached_candles(call: Call, exchange: str, symbol: str) -> dict[str, Any]:
    """What is cached of one symbol: its range, gaps and latest candles."""
    from mcp_app.research.candles.coverage import describe_series

    view = call.app.candles
    found = view.series(exchange, symbol)
    if not found:
        raise NotFound(f"No candles of {symbol[:64]} on {exchange[:64]} are cached. candles_available lists what is.")
    described = []
    for series in found[:8]:
        rows = view.read(series, series.last - 9 * series.minutes * MINUTE_MS).tolist()
        latest = [
            dict(zip(("time", "open", "close", "high", "low", "volume"), (iso_time(row[0]), *row[1:]), strict=True))
            for row in rows
        ]
        described.append(describe_series(series, 10) | {"latest_candles": latest})
    return {"series": described}
