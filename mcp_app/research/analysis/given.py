"""A track record from figures that a caller supplies. Whatever was left out is NaN."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcore.checks import finite_vector
from fastcore.errors import InvalidInput
from fastcore.metrics import Trades
from mcp_app.research.models import Metrics
from mcp_app.research.track_records import TrackRecord

_SIDES = {"long": 1, "short": -1}


def given_record(
    metrics: Mapping[str, Any], trades: Sequence[Mapping[str, Any]], equity: Sequence[float]
) -> TrackRecord:
    """``record.metrics.given()`` has the metrics that were supplied, and ``record.times`` is empty."""
    rows = [_numbers(index, trade) for index, trade in enumerate(trades)]
    pnl, opened_at, closed_at, held, fee = np.array(rows, float).reshape(-1, 5).T
    sides = np.array([_SIDES.get(str(trade.get("type")), np.nan) for trade in trades], float)
    unknown = np.full(len(rows), np.nan)
    balances = finite_vector("equity_curve", equity)
    if len(balances) and balances[0] <= 0:
        raise InvalidInput("equity_curve must hold daily balances, starting with a positive one.")
    known: dict[str, Any] = {name: _number(value) for name, value in metrics.items() if name in Metrics.model_fields}
    if np.isfinite(held).any():
        known["average_holding_period"] = float(np.nanmean(held))
    unset: dict[str, Any] = dict.fromkeys(Metrics.model_fields, math.nan)
    partial = Metrics.model_construct(set(known), **unset | known)
    columns = Trades(sides, unknown, unknown, unknown, opened_at, closed_at, fee, pnl)
    return TrackRecord(partial, columns, balances, np.empty(0), "as given")


def _number(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and not abs(value) > 1e300 else math.nan


def _numbers(index: int, trade: Mapping[str, Any]) -> list[float | None]:
    numbers = {"PNL": trade.get("PNL", trade.get("pnl"))}
    numbers |= {key: trade.get(key) for key in ("opened_at", "closed_at", "holding_period", "fee")}
    for key, value in numbers.items():
        if (value is not None or key == "PNL") and not abs(_number(value)) < 1e14:
            raise InvalidInput(
                f"trades[{index}].{key} must be a number, as in Jesse's trades, not {str(value)[:30]!r}."
            )
    return list(numbers.values())
