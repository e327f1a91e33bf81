"""Jesse's metrics for a run or a part of one, drawdown inside bars, and the objectives that a search ranks by."""

from fastcore.metrics._drawdown import drawdowns, max_drawdown
from fastcore.metrics._intrabar import intrabar_drawdown
from fastcore.metrics._objectives import OBJECTIVES, max_drawdown_nb, objective, objective_nb
from fastcore.metrics._summary import compute_metrics, cut_period, daily_returns, period_metrics
from fastcore.metrics._trades import Trades

__all__ = [
    "OBJECTIVES",
    "Trades",
    "compute_metrics",
    "cut_period",
    "daily_returns",
    "drawdowns",
    "intrabar_drawdown",
    "max_drawdown",
    "max_drawdown_nb",
    "objective",
    "objective_nb",
    "period_metrics",
]
