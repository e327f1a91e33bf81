"""What merely holding a result's symbols would have made."""

from collections.abc import Iterator

import numpy as np

from fastcore.candles import CandleView, Series
from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.market import CLOSE, OPEN, TIME
from fastcore.metrics import daily_returns, max_drawdown
from fastcore.times import MINUTE_MS
from mcp_app.research.analysis.models import Holding
from mcp_app.workspace.results import Subject


def traded_series(view: CandleView, subject: Subject) -> Iterator[tuple[Series, str]]:
    """Yield each traded symbol's series, with its timeframe. Raises if one is no longer cached."""
    recipe = subject.inputs["recipe"]
    for route in recipe["routes"]:
        where = subject.exchange, route["symbol"], recipe["settings"]["exchange_type"], route["timeframe"]
        yield view.find(*where, subject.start_ms, subject.end_ms), route["timeframe"]


def held_growth(view: CandleView, subject: Subject, times: Floats) -> Floats | None:
    """Return the value at ``times`` of 1 put in equal parts into each symbol, unleveraged and before fees.

    It is None if a symbol has no candles today. A symbol that lists late is cash until it does.
    """
    try:
        each = [
            growth(view.read(series, subject.start_ms, subject.end_ms), series.minutes, times)
            for series, _ in traded_series(view, subject)
        ]
    except CodedError:
        return None
    return np.mean(each, axis=0)


def growth(candles: Floats, minutes: int, times: Floats) -> Floats:
    """Jesse stamps a balance with the opening time of the minute whose close valued it."""
    if not len(candles):
        raise CodedError("candles_missing", "There are no candles in the range.")
    closed = np.searchsorted(candles[:, TIME] + minutes * MINUTE_MS, np.r_[times[0], times[1:] + MINUTE_MS], "right")
    prices = np.where(closed > 0, candles[closed - 1, CLOSE], candles[0, OPEN])
    return prices / prices[0]


def holding_of(held: Floats, annualization: int) -> Holding:
    sharpe = sharpe_of(daily_returns(held), annualization)
    return Holding(total_return=100 * (held[-1] / held[0] - 1), sharpe_ratio=sharpe, max_drawdown=max_drawdown(held))


def sharpe_of(returns: Floats, annualization: int) -> float:
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0
    return float(returns.mean() / deviation * np.sqrt(annualization)) if deviation > 1e-13 else np.nan
