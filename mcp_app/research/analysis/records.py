"""One shape for the trading record of any result, or of figures that a caller supplies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastcore.checks import Floats, finite_vector
from fastcore.errors import InvalidInput
from mcp_app.tools.app import App
from mcp_app.workspace.results import SavedResult

KINDS = ("backtest", "optimize", "walk_forward")


@dataclass(frozen=True)
class Record:
    metrics: Mapping[str, Any]
    trades: list[dict[str, Any]] = field(default_factory=list)  # each has PNL; it may have Jesse's other keys
    equity: Floats = field(default_factory=lambda: np.empty(0))  # daily
    times: Floats | None = None
    result: SavedResult | None = None
    period: str = "as given"

    def metric(self, name: str) -> float:
        """Return a metric, or NaN if it is absent or no number."""
        value = self.metrics.get(name)
        return float(value) if isinstance(value, int | float) and not abs(value) > 1e300 else math.nan


def saved_record(app: App, result_id: str) -> Record:
    """A search is read by what it did out of sample."""
    result = app.results.get(result_id, KINDS)
    summary = result.summary
    if result.kind == "walk_forward":
        prefix, metrics, period = "", summary["out_of_sample_metrics"], "the testing periods, joined"
        trades = [
            {**trade, "PNL": trade["pnl"], "type": "long" if trade["side"] > 0 else "short"}
            for trade in app.results.section(result, "joined_trades")
        ]
    else:
        prefix, period = "", "the whole run"
        if result.kind == "optimize":
            name = "testing" if summary["testing_metrics"] else "training"
            prefix, period = f"{name}_", f"the winner's {name} period"
        metrics, trades = summary[f"{prefix}metrics"], app.results.section(result, f"{prefix}trades")
    equity, times = (
        np.array(app.results.section(result, prefix + name), float) for name in ("equity_curve", "equity_times")
    )
    return Record(metrics, trades, equity, times, result, period)


def given_record(metrics: Mapping[str, Any], trades: Sequence[Mapping[str, Any]], equity: Sequence[float]) -> Record:
    checked = []
    for index, trade in enumerate(trades):
        numbers = {
            key: trade[key] for key in ("opened_at", "closed_at", "holding_period", "fee") if trade.get(key) is not None
        }
        numbers["PNL"] = trade.get("PNL", trade.get("pnl"))
        for key, value in numbers.items():
            if not isinstance(value, int | float) or not abs(value) < 1e14:
                raise InvalidInput(
                    f"trades[{index}].{key} must be a number, as in Jesse's trades, not {str(value)[:30]!r}."
                )
        checked.append({**numbers, "type": str(trade.get("type"))})
    balances = finite_vector("equity_curve", equity)
    if len(balances) and balances[0] <= 0:
        raise InvalidInput("equity_curve must hold daily balances, starting with a positive one.")
    return Record(metrics, checked, balances)
