"""What a run traded and earned, read in one way from a saved result of any kind."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from fastcore.checks import Floats
from fastcore.metrics import Trades
from mcp_app.research.models import Metrics
from mcp_app.workspace.results import Results, SavedResult

KINDS = ("backtest", "optimize", "walk_forward")
Period = Literal["training", "testing"]

_JOINED_COLUMNS = [field.name for field in fields(Trades)][:8]


@dataclass(frozen=True, eq=False)
class TrackRecord:
    metrics: Metrics
    trades: Trades
    equity: Floats  # daily balances, the starting one first
    times: Floats  # ms at which each was sampled
    period: str  # in words


def track_record(results: Results, result: SavedResult, period: Period | None = None) -> TrackRecord:
    """Read a result of one of ``KINDS``. A search is read by what it did out of sample, unless ``period`` is given."""
    prefix = _prefix(result, period)
    if result.kind == "walk_forward":
        rows = results.section(result, "joined_trades")
        columns: dict[str, Any] = {name: np.array([row[name] for row in rows], float) for name in _JOINED_COLUMNS}
        symbols = [row.get("symbol", result.subject.symbol) for row in rows]
        trades, words = Trades(**columns, symbol=np.array(symbols, np.str_)), "the testing periods, joined"
        metrics = result.summary["out_of_sample_metrics"]
    else:
        trades = Trades.from_records(results.section(result, f"{prefix}trades"))
        words = f"the winner's {prefix[:-1]} period" if prefix else "the whole run"
        metrics = result.summary[f"{prefix}metrics"]
    equity, times = (
        np.array(results.section(result, prefix + name), float) for name in ("equity_curve", "equity_times")
    )
    return TrackRecord(Metrics.of(metrics), trades, equity, times, words)


def sections_of(trades: list[dict[str, Any]], equity: Floats, times: Floats, period: Period | None = None) -> dict:
    """The sections in which a result keeps one of Jesse's runs."""
    sections = {"trades": trades, "equity_curve": equity, "equity_times": times.astype(np.int64)}
    return {f"{period}_{name}" if period else name: body for name, body in sections.items()}


def joined_sections(trades: Trades, equity: Floats, times: Floats) -> dict[str, Any]:
    """The sections in which a walk-forward keeps its testing periods."""
    columns = {name: getattr(trades, name) for name in (*_JOINED_COLUMNS, "symbol")}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    joined = [dict(zip(columns, row, strict=True)) for row in rows]
    return {"equity_curve": equity, "equity_times": times.astype(np.int64), "joined_trades": joined}


def _prefix(result: SavedResult, period: Period | None) -> str:
    if result.kind != "optimize":
        return ""
    return f"{period or ('testing' if result.summary['testing_metrics'] else 'training')}_"
