"""What the cache holds, as ``candles_available`` tells it."""

from typing import Any

import numpy as np

from fastcore.candles import Series
from fastcore.checks import Ints
from fastcore.times import iso_time

_FLAGS = 3


def describe_series(series: Series, max_gaps: int) -> dict[str, Any]:
    longest = _longest(series.holes, max_gaps)
    described = {
        "exchange": series.exchange,
        "symbol": series.symbol,
        "timeframe": series.timeframe,
        "first_candle": iso_time(series.first),
        "last_candle": iso_time(series.last),
        "total_candles": series.count,
        "market_closes": series.closes,
        "gap_count": len(series.holes),
        "missing_candles": int(series.missing.sum()),
        "gaps": [_span(series.holes[i]) | {"missing": int(series.missing[i])} for i in longest],
    }
    if series.closes:
        described["closed_periods"] = len(series.gaps) - len(series.holes)
    if len(series.flat_runs):
        runs = [_span(series.flat_runs[i]) for i in _longest(series.flat_runs, min(max_gaps, _FLAGS))]
        described["flat_runs"] = {"count": len(series.flat_runs), "longest": runs}
    if len(series.spikes):
        times = [iso_time(time) for time in series.spikes[: min(max_gaps, _FLAGS)]]
        described["spikes"] = {"count": len(series.spikes), "first": times}
    return described


def _longest(ranges: Ints, count: int) -> Ints:
    """Return the places of the longest ranges, in time order."""
    return np.sort(np.argsort(ranges[:, 0] - ranges[:, 1], kind="stable")[:count])


def _span(pair: Ints) -> dict[str, Any]:
    return {"start": iso_time(pair[0]), "end": iso_time(pair[1])}
