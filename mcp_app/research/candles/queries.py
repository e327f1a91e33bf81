"""The views that SQL sees in a workspace: candles and gaps, results and trades."""

import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from fastcore.progress import Progress
from fastcore.sql import Catalog, QueryResult, run_query
from mcp_app.tools.app import App
from mcp_app.workspace.results import SavedResult, headline

_EXPORT_SECONDS = 86_400
_TIME = pl.Datetime("ms")
_RESULTS: dict[str, Any] = {
    **dict.fromkeys(("result_id", "kind", "strategy", "exchange", "symbol", "timeframe"), pl.String),
    **dict.fromkeys(("start_time", "end_time", "created_at"), _TIME),
    **dict.fromkeys(headline({}), pl.Float64),
    "total_trades": pl.Int64,
}
_TRADES: dict[str, Any] = {
    **dict.fromkeys(("result_id", "strategy", "symbol", "type"), pl.String),
    **dict.fromkeys(("opened_at", "closed_at"), _TIME),
    **dict.fromkeys(("entry_price", "exit_price", "qty", "size", "fee", "pnl", "pnl_percentage"), pl.Float64),
    "holding_period": pl.Float64,
}


def query(app: App, sql: str, max_rows: int, max_bytes: int, progress: Progress | None = None) -> QueryResult:
    # Unpacking every saved trade is slow, so a view is filled only for a query that may read it.
    computed = re.search(r"\bquery(_table)?\b", sql, re.IGNORECASE)
    wanted = [name for name in ("results", "trades") if computed or re.search(rf"\b{name}\b", sql.lower())]
    timeout, allow_weak = app.settings.limits.query_timeout_seconds, app.settings.safety.allow_weak_isolation
    return run_query(sql, _catalog(app, wanted), max_rows, max_bytes, timeout, progress, allow_weak)


def views_script(app: App) -> str:
    """Return a script that gives any DuckDB shell these views, as they are now."""
    exports = app.state_dir / "views"
    exports.mkdir(parents=True, exist_ok=True)
    for earlier in exports.iterdir():
        if time.time() - earlier.stat().st_mtime > _EXPORT_SECONDS:
            shutil.rmtree(earlier, ignore_errors=True)
    script, _ = _catalog(app, ["results", "trades"]).export(Path(tempfile.mkdtemp(dir=exports)))
    return f"-- A snapshot: run `jesse-mcp sql --views` again after an import or a backtest.\n{script}"


def _catalog(app: App, wanted: Sequence[str]) -> Catalog:
    results = app.results.newest()[::-1] if wanted else []
    trades = [_trades(app, result) for result in results if "trades" in wanted and result.kind == "backtest"]
    return Catalog.of_view(app.candles).with_tables(
        results=_frame([_result(result) for result in results], _RESULTS),
        trades=pl.concat([_frame([], _TRADES), *trades]),
    )


def _result(result: SavedResult) -> dict[str, Any]:
    subject = result.subject
    times = {"start_time": subject.start_ms, "end_time": subject.end_ms, "created_at": result.created_ms}
    return result.describe() | times | headline(result.summary.get("metrics") or {})


def _trades(app: App, result: SavedResult) -> pl.DataFrame:
    shared = {"result_id": result.id, "strategy": result.subject.strategy}
    rows = [
        {"symbol": result.subject.symbol}
        | {name.lower(): int(value) if name.endswith("_at") else value for name, value in trade.items()}
        | shared
        for trade in app.results.section(result, "trades")
    ]
    return _frame(rows, _TRADES)


def _frame(rows: list[dict[str, Any]], schema: dict[str, Any]) -> pl.DataFrame:
    columns = {name: [row.get(name) for row in rows] for name in schema}
    return pl.DataFrame(columns, schema, strict=False).fill_nan(None)  # NaN would sort above every number
