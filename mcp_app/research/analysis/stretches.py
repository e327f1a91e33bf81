"""A run's results on the days of each year, and of each kind of market."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fastcore.checks import Floats
from fastcore.metrics import daily_returns
from mcp_app.research.analysis.holding import sharpe_of
from mcp_app.research.analysis.models import Stretch
from mcp_app.research.track_records import TrackRecord

REGIME_DAYS = 21
REGIME_METHOD = (
    f"A day is rising or falling by buy-and-hold's return over the {REGIME_DAYS} days around it, and wild or calm by "
    "whether their volatility is above the run's median. That is hindsight: it describes, and cannot be traded on."
)


def by_year(record: TrackRecord, held: Floats | None) -> dict[str, Stretch]:
    """A day belongs to the year of its middle."""
    years = ((record.times[:-1] + record.times[1:]) / 2).astype("datetime64[ms]").astype("datetime64[Y]")
    return {str(year): _stretch(record, held, years == year) for year in np.unique(years)}


def by_regime(record: TrackRecord, held: Floats | None) -> dict[str, Stretch]:
    """Each day is rising or falling, and also calm or wild. Empty without prices, or for too short a run."""
    if held is None or len(held) <= REGIME_DAYS:
        return {}
    returns = np.pad(np.diff(np.log(held)), REGIME_DAYS // 2, constant_values=np.nan)
    around = sliding_window_view(returns, REGIME_DAYS)
    rising, volatility = np.nansum(around, axis=1) > 0, np.nanstd(around, axis=1)
    wild = volatility > np.median(volatility)
    regimes = {"rising": rising, "falling": ~rising, "calm": ~wild, "wild": wild}
    return {name: _stretch(record, held, days) for name, days in regimes.items()}


def _stretch(record: TrackRecord, held: Floats | None, days: NDArray[np.bool_]) -> Stretch:
    def compounded(equity: Floats) -> float:
        return 100 * float(np.prod(1 + daily_returns(equity)[days]) - 1)

    closed_on = np.clip(np.searchsorted(record.times, record.trades.closed_at) - 1, 0, len(days) - 1)
    sharpe = sharpe_of(daily_returns(record.equity)[days], record.metrics.annualization)
    others = {"net_return": record.after_costs.equity if record.after_costs else None, "buy_and_hold_return": held}
    return Stretch(
        days=int(days.sum()),
        trades=int(days[closed_on].sum()),
        profit=float(np.diff(record.equity)[days].sum()),
        total_return=compounded(record.equity),
        sharpe_ratio=None if math.isnan(sharpe) else sharpe,
        **{name: compounded(equity) for name, equity in others.items() if equity is not None},
    )
