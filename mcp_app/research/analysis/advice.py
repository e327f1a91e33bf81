"""What to try next, in sentences that quote a run's own figures."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcp_app.research.analysis.models import Analysis
from mcp_app.research.track_records import TrackRecord

_LONG_DAYS = 20  # below a peak
_THIN_MARGIN = 2  # times the slippage assumed


def advice_on(record: TrackRecord, analysis: Analysis, doubts: Sequence[str]) -> Iterator[str]:
    """``doubts`` are the result's own warnings of overfitting. A comparison with a figure that is NaN fails."""
    metrics, risk, habits = record.metrics, analysis.risk_analysis, analysis.trade_analysis
    assert risk and habits
    count, gain = analysis.summary.total_trades, metrics.net_profit_percentage
    drawdown = np.fmin(metrics.max_drawdown, metrics.max_drawdown_intrabar)
    profit, fees = metrics.net_profit, metrics.fee
    if count == 0:
        yield "It made 0 trades. The backtest's warnings say why that may be; mend that first."
        return
    if count is not None and count < 30:
        yield f"{count} trades are too few to judge. Lengthen the range or use a smaller timeframe."
    if profit < 0 < profit + fees:
        yield f"It earns {profit + fees:,.0f} before fees and pays {fees:,.0f}. Aim for fewer, larger moves."
    elif gain < 0:
        yield f"It loses {-gain:.1f}%. Change the entry idea; tuning a loser mostly fits noise."
    elif 0 < profit < fees:
        yield f"Fees ({fees:,.0f}) exceed net profit ({profit:,.0f}), so slippage could erase it. Run strategy_audit."
    yield from _on_costs(analysis)
    if (rest := habits.profit_without_best_5) is not None and rest < 0 < profit:
        yield f"Without its five best trades it loses {-rest:,.0f}. Run monte_carlo_trades with method='bootstrap'."
    if drawdown <= -100:
        yield f"The drawdown is {drawdown:.1f}%, which is ruin. Run it again with far smaller positions."
    elif drawdown < -20:
        share = math.log(0.8) / math.log1p(drawdown / 100)  # losses compound: a quarter of the size turns -80% to -33%
        yield f"The drawdown is {drawdown:.1f}%. Positions {share:.0%} of this size would have brought it near -20%."
    sides = habits.by_side
    for weak, strong in (("long", "short"), ("short", "long")):
        if len(sides) == 2 and sides[weak].profit < 0 < sides[strong].profit:
            figures = f"lose {-sides[weak].profit:,.0f} while {strong}s earn {sides[strong].profit:,.0f}"
            yield f"Its {weak}s {figures}. That may be only this period's direction: test others first."
    if (streak := risk.max_consecutive_losses or 0) >= 8:
        yield f"It lost {streak} trades in a row. Size positions so that you would sit through more than that."
    if (under := risk.days_since_peak) > max(len(record.equity) / 3, _LONG_DAYS):
        yield f"Equity has been below its peak for {under} days. Run walk_forward to see if the edge has faded."
    if (held := analysis.summary.buy_and_hold_return) > gain:
        yield f"Buy and hold returned {held:.1f}% against {gain:.1f}%. Only lower risk can offset that."
    yield from doubts
    if (sharpe := metrics.sharpe_ratio) > 0:
        yield f"A Sharpe of {sharpe:.2f} does not allow for how much was tried. Call verdict before relying on it."


def _on_costs(analysis: Analysis) -> Iterator[str]:
    net, costs = analysis.net, analysis.cost_analysis
    if not (net and costs and costs.gross.net_profit > 0):
        return
    if net.ruined:
        yield f"After costs the account is ruined by {net.ruined_at}. Run it again with far smaller positions."
    elif net.net_profit <= 0:
        paid = {"slippage": net.slippage_paid, "funding": net.funding_paid, "ambiguous bars": net.ambiguity_paid}
        largest = max(paid, key=paid.__getitem__)
        yield (
            f"Costs turn a profit of {costs.gross.net_profit:,.0f} into a loss of {-net.net_profit:,.0f}, mostly "
            f"through {largest} ({paid[largest]:,.0f}). Give `costs` to a search, and it ranks by net."
        )
    elif 0 < (bearable := costs.break_even_slippage_bps or 0) < _THIN_MARGIN * net.assumptions.slippage_bps:
        yield f"Slippage of {bearable:.2g} bps would take the whole profit. Aim for fewer, larger moves."
