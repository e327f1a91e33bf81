"""Scenarios reduced to a fixed size, for an answer and for a report to draw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, Ints
from mcp_app.research.montecarlo.confidence import PERCENTILES
from mcp_app.research.montecarlo.models import Risk

KEPT_SCENARIOS = 1_000  # the first ones are saved row by row and make the fan; all are summarised
FAN_POINTS = 200
_DRAWN_PATHS = 30
_BINS = 40
_DRAWDOWNS = (10, 20, 30, 50)


def spaced(length: int, most: int) -> Ints:
    """Return up to ``most`` evenly spaced positions, the first and the last among them."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.int64)


def curve(equity: Floats, most: int) -> list[float]:
    return np.round(equity[spaced(len(equity), most)], 2).tolist()


def fan(axis: str, x: ArrayLike, original: Floats, curves: Floats) -> dict[str, Any]:
    """Percentiles of equity at each ``x``, which is a count of trades or a time in ms, and a few whole paths."""
    bands = np.percentile(curves, list(PERCENTILES.values()), axis=0) if len(curves) else np.empty((5, 0))
    return {
        "axis": axis,
        "x": x,
        "original": original.round(2),
        "percentiles": dict(zip(PERCENTILES, bands.round(2), strict=True)),
        "paths": curves[:_DRAWN_PATHS].round(2),
        "scenarios": len(curves),
    }


def histograms(original: Mapping[str, float], scenarios: Mapping[str, Floats]) -> dict[str, Any]:
    """Bin each metric that varies. The outer bins also hold the furthest 0.5% on their side."""
    binned = {}
    for name, values in scenarios.items():
        defined = values[np.isfinite(values)]
        low, high = np.percentile(defined, [0.5, 99.5]) if len(defined) else (0, 0)
        if high - low > 1e-9 * max(1, abs(high)):
            counts, edges = np.histogram(defined.clip(low, high), _BINS, (low, high))
            binned[name] = {"edges": edges, "counts": counts, "original": original[name]}
    return binned


def risk(scenarios: Mapping[str, Floats], lowest_equity: Floats, ruin_threshold: float, count: int) -> Risk:
    """``count`` includes scenarios that failed, which are not profitable."""
    drawdown = scenarios["max_drawdown"]
    return Risk(
        risk_of_ruin=float(np.mean(lowest_equity <= -ruin_threshold + 1e-9)),
        ruin_threshold=ruin_threshold,
        profitable_share=float(np.sum(scenarios["total_return"] > 0) / count),
        drawdown_risk={f"{depth}%": float(np.mean(drawdown <= -depth + 1e-9)) for depth in _DRAWDOWNS},
    )
