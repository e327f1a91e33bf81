"""``candles_import`` for files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastcore.candles import Batch, resolve_exchange
from fastcore.errors import InvalidInput
from fastcore.readers import ReadOptions, read_candles
from fastcore.times import DAY_MS, date_ms
from mcp_app.research.importing.answer import import_answer
from mcp_app.research.importing.paths import importable_files

if TYPE_CHECKING:
    from mcp_app.tools.call import Call
    from mcp_app.tools.toolsets.candles import ImportArguments

_SKIPPED = {
    "bad": "were faulty",
    "conflicting": "conflicted with another row for the same time",
    "unfinished": "were unfinished candles",
    "without_prices": "were empty or held no prices",
    "footer": "were totals or notes below the table",
    "duplicate": "repeated another row",
}


def import_files(call: Call, args: ImportArguments) -> dict[str, Any]:
    app = call.app
    if not args.path:
        raise InvalidInput("source='file' needs path: a file, a folder or a glob.")
    exchange = resolve_exchange(args.exchange, args.exchange_type)
    exchange = next(
        (one.exchange for one in app.candles.series(exchange) if one.exchange.lower() == exchange.lower()), exchange
    )
    paths = importable_files(app, args.path)
    options = ReadOptions(
        **args.model_dump(include={"symbol", "timeframe", "timezone", "columns", "date_order", "decimal"}),
        on_bad_rows=args.on_bad_rows,
        on_conflict=args.on_conflict,
        start_ms=date_ms(args.start_date) if args.start_date else None,
        end_ms=date_ms(args.end_date) + DAY_MS if args.end_date else None,
        cutoff_ms=app.cutoff_ms,
        max_bytes=app.settings.limits.max_import_mb << 20,
    )
    # A folder's name may be the only place that states the symbol.
    base = Path(os.path.commonpath([path.parent for path in paths])).parent if len(paths) > 1 else None
    read = read_candles(paths, options, call.progress, base)
    if not any(len(candles.rows) for candles in read.candles) and options.cutoff_ms is None:
        reasons = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in read.skipped.items())
        raise InvalidInput(
            f"No candle was left to import (rows left out: {reasons or 'of another timeframe'}). "
            "Check start_date, end_date, timeframe and columns.",
            examples=read.bad_rows,
        )
    call.progress.stage("Storing candles")
    batches = (Batch(exchange, one.symbol, one.timeframe, one.rows, args.market_closes) for one in read.candles)
    answer = import_answer(app, app.store.add_all(batches, args.on_conflict, options.cutoff_ms))
    skips = [
        f"{read.skipped[reason]:,} row(s) {why}, and were skipped."
        for reason, why in _SKIPPED.items()
        if reason in read.skipped
    ]
    return answer | {
        "source": "file",
        "files": len(paths),
        "read_as": read.readings,
        "rows_skipped": read.skipped,
        "bad_rows": read.bad_rows,
        "warnings": [*answer["warnings"], *skips, *read.warnings[:12]],
    }
