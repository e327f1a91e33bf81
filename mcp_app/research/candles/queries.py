"""The views that SQL sees in a workspace: candles and gaps, results and trades."""

import re
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from fastcore.candles import CandleStore, CandleView
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.progress import Progress
from fastcore.sql import Catalog, QueryResult, run_query
from fastcore.times import DAY_MS, date_ms
from mcp_app.research.candles.models import QueryAnswer, QueryArguments
from mcp_app.research.models import Headline
from mcp_app.workspace.encoding import PAGE_BYTES
from mcp_app.workspace.results import Results, SavedResult
from mcp_app.workspace.settings import Settings
from mcp_app.workspace.sightings import Sightings

# Each view of saved results, and the tool whose permission it follows.
_LIKE = {"results": "results_list", "trades": "result_get", "by_symbol": "result_get"}
_MOST_FRAME_ROWS, _MOST_FRAME_BYTES = 2_000_000, 400_000_000
_UNREADABLE = re.compile(r"(?i)parquet|thrift|protocol|zstd|IO Error")
_EXPORT_SECONDS = 86_400
_TIME = pl.Datetime("ms")
_RESULTS: dict[str, Any] = {
    **dict.fromkeys(("result_id", "kind", "strategy", "exchange", "symbol", "timeframe"), pl.String),
    **dict.fromkeys(("start_time", "end_time", "created_at"), _TIME),
    **dict.fromkeys(Headline.model_fields, pl.Float64),
    "total_trades": pl.Int64,
    "verdict": pl.String,
}
_TRADES: dict[str, Any] = {
    **dict.fromkeys(("result_id", "strategy", "symbol", "type"), pl.String),
    **dict.fromkeys(("opened_at", "closed_at"), _TIME),
    **dict.fromkeys(("entry_price", "exit_price", "qty", "size", "fee", "pnl", "pnl_percentage"), pl.Float64),
    "holding_period": pl.Float64,
}


@dataclass(frozen=True)
class SqlViews:
    settings: Settings
    store: CandleStore
    results: Results
    sightings: Sightings
    permits: Callable[[str], bool] = lambda tool: True

    def query(self, args: QueryArguments, progress: Progress) -> QueryAnswer:
        began = time.perf_counter()
        view = self.view(args.end_date)
        answer = self.run(args.sql, view, args.max_rows, PAGE_BYTES, progress)
        warnings = [] if answer.rows and all(answer.rows[0]) else _misspelled_names(view, args.sql)
        warnings += view.damage()[:5]
        milliseconds = round((time.perf_counter() - began) * 1000)
        return QueryAnswer.of(vars(answer) | {"warnings": warnings, "execution_time_ms": milliseconds})

    def frame(self, sql: str, end_date: str | None, progress: Progress) -> pl.DataFrame:
        """The whole answer, for Python programs. One that is too large is refused, never cut short."""
        answer = self.run(sql, self.view(end_date), _MOST_FRAME_ROWS, _MOST_FRAME_BYTES, progress)
        if answer.truncated:
            raise LimitExceeded(f"The answer passes {len(answer.rows):,} rows. Narrow the query, or aggregate.")
        if len(set(answer.columns)) < len(answer.columns):
            raise InvalidInput(f"Two of the columns {answer.columns} share a name. Rename one with AS.")
        frame = pl.DataFrame(answer.rows, answer.columns, orient="row", infer_schema_length=None)
        texts = {
            pl.col(name).cast(pl.String).str: kind for name, kind in zip(answer.columns, answer.types, strict=True)
        }
        return frame.with_columns(
            *(
                text.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="ms")
                for text, kind in texts.items()
                if kind.startswith("TIMESTAMP") and kind[-1] != "]"
            ),
            *(text.to_date() for text, kind in texts.items() if kind == "DATE"),
        )

    def view(self, end_date: str | None = None) -> CandleView:
        """The candles that had closed by the end of that day, and by the holdout."""
        ends = self.settings.cutoff_ms, date_ms(end_date) + DAY_MS if end_date else None
        return self.store.view(min((end for end in ends if end is not None), default=None))

    def run(
        self, sql: str, view: CandleView, max_rows: int, max_bytes: int, progress: Progress | None = None
    ) -> QueryResult:
        # Unpacking every saved trade is slow, so a view is filled only for a query that may read it.
        computed = re.search(r"\bquery(_table)?\b", sql, re.IGNORECASE)
        wanted = [name for name in _LIKE if computed or re.search(rf"\b{name}\b", sql.lower())]
        timeout, allow_weak = self.settings.limits.query_timeout_seconds, self.settings.safety.allow_weak_isolation
        try:
            answer = run_query(sql, self._catalog(view, wanted), max_rows, max_bytes, timeout, progress, allow_weak)
        except CodedError as error:
            self.sightings.add_explorations(error.detail.pop("prices_read", ()))  # its message may quote a price
            if _UNREADABLE.search(error.message) and view.check(thorough=True):
                return self.run(sql, view, max_rows, max_bytes, progress)
            absent = re.search(r"table with name (results|trades|by_symbol) does not exist", error.message.lower())
            if absent and not self.permits(tool := _LIKE[absent[1]]):
                message = f"The view {absent[1]} needs the permission '{tool}', which only the operator can give."
                raise CodedError("permission_denied", message, permission=tool) from None
            raise
        self.sightings.add_explorations(answer.prices_read)
        return answer

    def script(self, exports: Path) -> str:
        """Return a script that gives any DuckDB shell these views, as they are now, from files in ``exports``."""
        exports.mkdir(parents=True, exist_ok=True)
        for earlier in exports.iterdir():
            if time.time() - earlier.stat().st_mtime > _EXPORT_SECONDS:
                shutil.rmtree(earlier, ignore_errors=True)
        script, _ = self._catalog(self.view(), list(_LIKE)).export(Path(tempfile.mkdtemp(dir=exports)))
        return f"-- A snapshot: run `jesse-mcp sql --views` again after an import or a backtest.\n{script}"

    def _catalog(self, view: CandleView, wanted: Sequence[str]) -> Catalog:
        saved = self.results.newest()[::-1] if wanted else []
        saved = [result for result in saved if view.cutoff_ms is None or result.subject.end_ms <= view.cutoff_ms]
        traded = [result for result in saved if result.kind == "backtest" and {"trades", "by_symbol"} & set(wanted)]
        trades = pl.concat([_frame([], _TRADES), *map(self._trades, traded)])
        verdicts = self.results.verdicts() if wanted else {}
        tables = {
            "results": _frame([_result(result) | {"verdict": verdicts.get(result.id)} for result in saved], _RESULTS),
            "trades": trades,
            "by_symbol": _by_symbol(trades),
        }
        return Catalog.of_view(view).with_tables(**{name: tables[name] for name in _LIKE if self.permits(_LIKE[name])})

    def _trades(self, result: SavedResult) -> pl.DataFrame:
        shared = {"result_id": result.id, "strategy": result.subject.strategy}
        rows = [
            {"symbol": result.subject.symbol}
            | {name.lower(): int(value) if name.endswith("_at") else value for name, value in trade.items()}
            | shared
            for trade in self.results.section(result, "trades")
        ]
        return _frame(rows, _TRADES)


def _misspelled_names(view: CandleView, sql: str) -> list[str]:
    """Other tools understand BTCUSDT and Binance. In SQL they match nothing, and an empty answer looks like a fact."""
    warnings = []
    for column, text in re.findall(r"\b(symbol|exchange)\s*=\s*'([^']{1,64})'", sql, re.IGNORECASE)[:5]:
        column = column.lower()
        try:
            names = sorted({getattr(series, column) for series in view.series(**{column: text})})
        except InvalidInput:
            continue
        if names and text not in names:
            warnings.append(f"SQL compares names exactly. Write {' or '.join(map(repr, names))} for {text!r}.")
    return warnings


def _by_symbol(trades: pl.DataFrame) -> pl.DataFrame:
    """As in an answer, a trade that breaks even neither wins nor loses."""
    pnl = pl.col("pnl")
    return trades.group_by("result_id", "symbol", maintain_order=True).agg(
        trades=pl.len().cast(pl.Int64),
        net_profit=pnl.sum(),
        win_rate=((pnl > 0).sum() / (pnl != 0).sum()).fill_nan(0.0),
        fee=pl.col("fee").sum(),
    )


def _result(result: SavedResult) -> dict[str, Any]:
    subject = result.subject
    times = {"start_time": subject.start_ms, "end_time": subject.end_ms, "created_at": result.created_ms}
    return (result.summary.get("metrics") or {}) | result.describe() | {"symbol": subject.symbol} | times


def _frame(rows: list[dict[str, Any]], schema: dict[str, Any]) -> pl.DataFrame:
    columns = {name: [row.get(name) for row in rows] for name in schema}
    return pl.DataFrame(columns, schema, strict=False).fill_nan(None)  # NaN would sort above every number
