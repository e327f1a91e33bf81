"""Gross against net, and how much slippage a run could bear."""

import numpy as np

from mcp_app.research.analysis.models import CostAnalysis, Profit, SlippagePoint
from mcp_app.research.models import Metrics, NetMetrics

_POINTS = 6
_SHORTEST_CURVE_BPS = 10.0  # for a run that has no break-even


def cost_analysis(metrics: Metrics, net: NetMetrics) -> CostAnalysis:
    """Profit falls in a straight line as slippage rises, since the fills keep their sizes and times."""
    unslipped, per_bp = net.net_profit + net.slippage_paid, net.slipped_value / 1e4
    has_curve = per_bp > 0 and not net.ruined
    break_even = max(unslipped, 0) / per_bp if has_curve else None
    levels = np.linspace(0, break_even or _SHORTEST_CURVE_BPS, _POINTS * has_curve)
    return CostAnalysis(
        gross=Profit.of(metrics),
        net=Profit.of(net),
        fees_paid=metrics.fee - net.fees_saved,
        break_even_slippage_bps=break_even,
        profit_by_slippage=[
            SlippagePoint(
                slippage_bps=bps, net_profit=left, net_profit_percentage=100 * left / metrics.starting_balance
            )
            for bps, left in zip(levels, (unslipped - per_bp * levels).round(8), strict=True)
        ],
    )
