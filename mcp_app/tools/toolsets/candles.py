"""The candles toolset."""

from mcp_app.research.candles.models import (
    AvailableArguments,
    AvailableResult,
    CachedSymbol,
    QueryAnswer,
    QueryArguments,
)
from mcp_app.research.importing.models import ImportArguments, ImportResult
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool


@tool("candles", read_only=False, open_world=True)
def candles_import(call: Call, args: ImportArguments) -> ImportResult:
    """Store candles in the cache: download them from an exchange, Yahoo or Alpha Vantage, copy them from a Jesse
    database, or read files (CSV, JSON, Parquet, Feather, xlsx, zip, gzip; a folder or a glob). Layout, timeframe and
    time unit are detected, and the answer says how files were read. Importing twice changes nothing; overlaps merge.
    kind="funding" stores a perpetual's funding rates, from files, Binance, Bybit or Hyperliquid; runs then pay them.

    Call candles_available first to see what is there. Import from before the backtest's start, since indicators need
    240 bars of warm-up. Then call backtest.
    """
    if args.kind == "funding":
        from mcp_app.research.importing.funding import import_funding

        return import_funding(args, call.importer)
    if args.chosen_source == "file":
        from mcp_app.research.importing.files import import_files

        return import_files(args, call.importer)
    from mcp_app.research.importing.remote import import_remote

    return import_remote(args, call.importer)


@tool("candles", read_only=True)
def candles_available(call: Call, args: AvailableArguments) -> AvailableResult:
    """List the cached series with their first and last candle and their longest gaps (end is when candles resume).
    Nights, weekends and holidays of a market that closes are not gaps. Flat runs, spikes and splits are flagged.
    Stored funding is listed too.

    Call it before backtest to choose dates, and candles_import to fill what is missing. The gaps view of candles_query
    has every gap.
    """
    from mcp_app.research.candles import coverage

    return coverage.available(args, call.app.candles)


@tool("candles", read_only=True)
def candles_query(call: Call, args: QueryArguments) -> QueryAnswer:
    """Run one read-only DuckDB SELECT. Views: candles(exchange, symbol, timeframe, time, timestamp, open, high, low,
    close, volume), with time in UTC and timestamp in ms; gaps(exchange, symbol, timeframe, start_time, end_time,
    missing_candles); funding(exchange, symbol, time, timestamp, rate);
    results(result_id, kind, strategy, symbol, sharpe_ratio, …); trades(result_id, symbol, type,
    opened_at, closed_at, pnl, …); by_symbol(result_id, symbol, trades, net_profit, win_rate, fee).
    DESCRIBE shows all columns. The macro bars('4h') gives larger bars:
    SELECT time, close FROM bars('1D') WHERE symbol = 'BTC-USDT' ORDER BY time.

    Aggregate rather than list rows. candles_available gives the exact exchange and symbol names. Give end_date
    to leave later dates unseen, so that they can still test an idea that this query suggests.
    """

    return call.app.sql_views.query(args, call.progress)


@resource("candles://{exchange}/{symbol}", "candles", like="candles_available")
def cached_candles(call: Call, exchange: str, symbol: str) -> CachedSymbol:
    """What is cached of one symbol: its range, gaps and latest candles."""
    from mcp_app.research.candles import coverage

    return coverage.cached_symbol(exchange, symbol, call.app.candles)
