"""``candles_import`` for files."""

import os
from bisect import bisect_right
from pathlib import Path

from fastcore.candles import FUNDING, Added, Batch, closed_by, describe_anomalies, noun, resolve_exchange
from fastcore.errors import InvalidInput
from fastcore.market import TIME
from fastcore.readers import FileCandles, ReadOptions, read_candles
from fastcore.times import DAY_MS, TIMEFRAMES, date_ms, iso_date
from mcp_app.research.importing.false_clock import refuse_false_clock
from mcp_app.research.importing.importer import Importer
from mcp_app.research.importing.models import ImportArguments, ImportResult
from mcp_app.research.importing.paths import importable_files

_SKIPPED = {
    "bad": "were faulty",
    "conflicting": "conflicted with another row for the same time",
    "unfinished": "were unfinished",
    "without_prices": "were empty or held no values",
    "filler": "held a zero between two payments",
    "footer": "were totals or notes below the table",
    "duplicate": "repeated another row",
}


def import_files(args: ImportArguments, importer: Importer) -> ImportResult:
    settings, cutoff = importer.settings, importer.settings.cutoff_ms
    if not args.path:
        raise InvalidInput("source='file' needs path: a file, a folder or a glob.")
    exchange = importer.label(resolve_exchange(args.exchange, args.exchange_type))
    paths = importable_files(args.path, settings, importer.config_file)
    options = ReadOptions(
        **args.model_dump(include={"symbol", "timeframe", "timezone", "columns", "date_order", "decimal"}),
        on_bad_rows=args.on_bad_rows,
        on_conflict=args.on_conflict,
        start_ms=date_ms(args.start_date) if args.start_date else None,
        end_ms=date_ms(args.end_date) + DAY_MS if args.end_date else None,
        cutoff_ms=cutoff,
        max_bytes=settings.limits.max_import_mb << 20,
        adjust=args.adjust,
        kind=args.kind,
    )
    # A folder's name may be the only place that states the symbol.
    base = Path(os.path.commonpath([path.parent for path in paths])).parent if len(paths) > 1 else None
    read = read_candles(paths, options, importer.progress, base)
    if not any(len(candles.rows) for candles in read.candles) and cutoff is None:
        reasons = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in read.skipped.items())
        raise InvalidInput(
            f"No {noun(args.kind)} was left to import (rows left out: {reasons or 'of another timeframe'}). "
            "Check start_date, end_date, timeframe and columns.",
            examples=read.bad_rows,
        )
    if cutoff is not None:
        refuse_false_clock(importer.store, read.candles, cutoff)
    importer.progress.stage("Storing candles")
    batches = (
        Batch(exchange, _symbol(one, exchange), one.timeframe, one.rows, args.market_closes) for one in read.candles
    )
    added = importer.store.add_all(batches, args.on_conflict, cutoff)
    skips = [
        f"{read.skipped[reason]:,} row(s) {why}, and were skipped."
        for reason, why in _SKIPPED.items()
        if reason in read.skipped
    ]
    anomalies = [warning for one in read.candles if args.kind == "candles" for warning in _anomalies(one, cutoff)]
    apart = _adjusted_apart(added, importer) if args.adjust else []
    summary = importer.summary("file", added, [*apart[:3], *skips, *read.warnings[:12], *anomalies[:6]])
    return summary.replace(files=len(paths), read_as=read.readings, rows_skipped=read.skipped, bad_rows=read.bad_rows)


def _symbol(read: FileCandles, exchange: str) -> str:
    """Hyperliquid names only the coin, and Jesse adds the dollar."""
    is_coin = read.timeframe == FUNDING and exchange.startswith("Hyperliquid") and "-" not in read.symbol
    return f"{read.symbol}-USD" if is_coin else read.symbol


def _adjusted_apart(added: list[Added], importer: Importer) -> list[str]:
    firsts = {one.key: one.first for one in importer.candles.series()}
    return [
        f"The stored candles of {one.symbol} before {iso_date(one.first)} were not adjusted with these, so a split or "
        "a dividend since then shows as a jump there. Import all its dates at once, with on_conflict='replace'."
        for one in added
        if one.first is not None and firsts.get((one.exchange, one.symbol, one.timeframe), one.first) < one.first
    ]


def _anomalies(candles: FileCandles, cutoff_ms: int | None) -> list[str]:
    visible = candles.rows[: bisect_right(candles.rows[:, TIME], closed_by(cutoff_ms, candles.timeframe))]
    return describe_anomalies(candles.symbol, visible, TIMEFRAMES[candles.timeframe])
