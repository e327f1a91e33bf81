"""What trading could cost before the profit is gone. Jesse charges a fee, but no slippage, spread or funding."""

import numpy as np

from fastcore.metrics import Trades
from fastcore.times import DAY_MS
from mcp_app.research.verdicts.models import BreakEven

_POINTS = 21


def break_even(trades: Trades, fee: float) -> BreakEven:
    costs: list[float | None] = [None] * 3
    meaning = "There were no trades, so there is no break-even cost."
    if (profit := float(trades.pnl.sum())) > 0:
        held = float(np.sum(trades.qty * trades.entry_price * (trades.closed_at - trades.opened_at))) / DAY_MS
        per_trade, per_fill = profit / len(trades), profit / _turnover(trades)
        costs = [per_trade, per_fill, profit / held if held else None]
        meaning = (
            f"On top of fees, {per_trade:,.4g} a trade would take the whole profit: {1e4 * per_fill:,.1f} basis points "
            "of slippage and spread on every entry and exit."
        )
    elif len(trades):
        costs, meaning = [0.0] * 3, "It makes no profit after fees, so it can bear no other cost."
    names = "cost_per_trade", "extra_cost_per_fill", "funding_per_day"
    return BreakEven(fee=fee, **dict(zip(names, costs, strict=True)), meaning=meaning)


def cost_curve(trades: Trades, starting_balance: float) -> list[dict[str, float]]:
    if not len(trades):
        return []
    profit, turnover = float(trades.pnl.sum()), _turnover(trades)
    return [
        {"extra_cost_per_fill": cost, "total_return": 100 * (profit - cost * turnover) / starting_balance}
        for cost in np.linspace(0, max(2 * profit / turnover, 0.0005), _POINTS).tolist()
    ]


def _turnover(trades: Trades) -> float:
    return float(np.sum(trades.qty * (trades.entry_price + trades.exit_price)))
