"""What a run traded and earned, read in one way from a saved result of any kind."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from fastcore.checks import Floats
from fastcore.costs import Net
from fastcore.metrics import Trades
from mcp_app.research.costs import metrics_after_costs
from mcp_app.research.models import Metrics, NetMetrics
from mcp_app.workspace.results import Results, SavedResult

KINDS = ("backtest", "optimize", "walk_forward")
NO_NET = "This result was saved before costs were counted, so it has no `net`. Run it again to get one."
Period = Literal["training", "testing"]

_JOINED_COLUMNS = [field.name for field in fields(Trades)][:8]


@dataclass(frozen=True, eq=False)
class TrackRecord:
    metrics: Metrics
    trades: Trades
    equity: Floats  # daily balances, the starting one first
    times: Floats  # ms at which each was sampled
    period: str  # in words
    net: NetMetrics | None = None  # None, like the next, in a result that was saved before costs were counted
    after_costs: "TrackRecord | None" = None  # the same trades and days, with net profits and net balances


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
    record = TrackRecord(Metrics.of(metrics), trades, equity, times, words)
    if not (net := result.summary.get(f"{prefix}net")):
        return record
    balances, pnl = (
        np.array(results.section(result, prefix + name), float) for name in ("net_equity_curve", "net_pnl")
    )
    trades = replace(trades, pnl=pnl)
    after = metrics_after_costs(trades, balances, times, record.metrics.annualization)
    return replace(record, net=NetMetrics.of(net), after_costs=TrackRecord(after, trades, balances, times, words))


def sections_of(trades: list[dict[str, Any]], equity: Floats, net: Net, period: Period | None = None) -> dict[str, Any]:
    """The sections in which a result keeps one of Jesse's runs."""
    sections = {"trades": trades, **_curves(equity, net)}
    return {f"{period}_{name}" if period else name: body for name, body in sections.items()}


def joined_sections(trades: Trades, equity: Floats, net: Net) -> dict[str, Any]:
    """The sections in which a walk-forward keeps its testing periods."""
    columns = {name: getattr(trades, name) for name in (*_JOINED_COLUMNS, "symbol")}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    joined = [dict(zip(columns, row, strict=True)) for row in rows]
    return {"joined_trades": joined, **_curves(equity, net)}


def _curves(equity: Floats, net: Net) -> dict[str, Any]:
    times = net.equity_times.astype(np.int64)
    return {"equity_curve": equity, "equity_times": times, "net_equity_curve": net.equity, "net_pnl": net.pnl}


def _prefix(result: SavedResult, period: Period | None) -> str:
    if result.kind != "optimize":
        return ""
    return f"{period or ('testing' if result.summary['testing_metrics'] else 'training')}_"
