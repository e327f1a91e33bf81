"""What a run made after the costs that Jesse leaves out, and what that figure may still hide."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats
from fastcore.costs import Costs, Fills, Net, Repricer
from fastcore.errors import CodedError
from fastcore.market import TIME, VOLUME, Market
from fastcore.metrics import Trades, compute_metrics, max_drawdown, objective
from fastcore.times import DAY_MS, iso_date, iso_time, timeframe_minutes
from mcp_app.research.models import CostAssumptions, Figures, Headline, Metrics, NetFigures, NetMetrics
from mcp_app.research.runs import Run

_LARGE_SHARE = 0.1  # of a bar's volume
_WORTH_A_WARNING = 0.05  # of the value traded


class Filled(Protocol):
    """What either engine answers of one run."""

    @property
    def fills(self) -> Fills | None: ...
    @property
    def equity(self) -> Floats: ...
    @property
    def equity_times(self) -> Floats: ...


def repricer_of(run: Run, equity_times: ArrayLike, costs: Costs | None = None) -> Repricer:
    """Return what charges ``costs``, by default the run's own, to any number of runs on its markets."""
    return Repricer(costs or run.costs, run.traded_markets, run.job.account, equity_times)


def net_of(run: Run, outcome: Filled, costs: Costs | None = None) -> Net:
    """Return an outcome's trade profits and daily equity after ``costs``, by default the run's own."""
    if outcome.fills is None:
        raise CodedError("execution_failed", "This result was saved without its fills, so it has no net. Run it again.")
    return repricer_of(run, outcome.equity_times, costs).reprice(outcome.fills, outcome.equity)


def net_figures(net: Net, annualization: int) -> NetFigures:
    """Sharpe and drawdown are defined as Jesse's are, so with nothing charged they equal its ``metrics``."""
    profit, days = float(net.pnl.sum()), float(np.ptp(net.equity_times)) / DAY_MS
    return NetFigures(
        net_profit=profit,
        net_profit_percentage=100 * profit / net.equity[0],
        sharpe_ratio=objective("sharpe", net.equity, net.pnl, days, annualization),
        max_drawdown=-100.0 if net.ruined else max_drawdown(net.equity[-max(len(net.equity) - 1, 1) :]),
        slippage_paid=net.slippage_paid,
        funding_paid=net.funding_paid,
        ambiguous_trades=net.ambiguous_trades,
        ruined=net.ruined,
    )


def net_metrics(run: Run, net: Net) -> NetMetrics:
    """Return the ``net`` of an answer."""
    figures = net_figures(net, run.job.account.annualization).given()
    if net.ruined_at is not None:
        figures["ruined_at"] = iso_time(net.ruined_at)
    return NetMetrics(
        **figures,
        fees_saved=net.fees_saved,
        ambiguity_paid=net.ambiguity_paid,
        slipped_value=net.slipped_value,
        assumptions=cost_assumptions(run),
    )


def deciding(run: Run, metrics: Headline, net: NetFigures) -> Figures:
    """Return the figures that a run is compared by: net if costs were given, or if its bars hid how it went."""
    return net if run.cost_terms.asked or (run.ranking_costs and (net.ambiguous_trades or net.ruined)) else metrics


def cost_assumptions(run: Run) -> CostAssumptions:
    terms, costs = run.cost_terms, run.costs
    slippages = list(costs.slippage_bps.values()) or [0.0]
    differ = min(slippages) < max(slippages)
    return CostAssumptions(
        slippage_bps=float(np.median(slippages)),
        slippage=terms.slippage_source + f"; from {min(slippages):.2g} to {max(slippages):.2g} by symbol" * differ,
        funding=terms.funding_source,
        maker_fee=run.job.account.fee if costs.maker_fee is None else costs.maker_fee,
    )


def metrics_after_costs(trades: Trades, equity: Floats, times: Floats, annualization: int) -> Metrics:
    """Return every metric of net trades and net equity. A ruined account has no ratios, however well it began."""
    metrics = compute_metrics(trades, equity, times, annualization)
    if equity[-1] <= 0:
        ratios = ("sharpe_ratio", "sortino_ratio", "calmar_ratio", "omega_ratio", "smart_sharpe", "smart_sortino")
        metrics |= dict.fromkeys((*ratios, "serenity_index"), math.nan) | {"max_drawdown": -100.0}
    return Metrics.of(metrics)


def net_doubts(run: Run, net: Net, trades: Trades, fills: Fills | None = None, where: str = "") -> list[str]:
    """Return warnings about a run's costs, the gravest first. ``where`` names its period, as in " in testing"."""
    gross, profit, doubts = float(trades.pnl.sum()), float(net.pnl.sum()), []
    if net.ruined_at is not None:
        ruin = f"The account was ruined{where} by {iso_time(net.ruined_at)}: after costs, equity touched zero."
        doubts.append(f"{ruin} `net` ends there, and Jesse's metrics trade on.")
    elif profit <= 0 < gross:
        doubts.append(f"Costs take the whole profit{where}: Jesse's {gross:,.2f} is {profit:,.2f} in `net`.")
    if net.ambiguous_trades:
        coarsest = max(market.base_minutes for market in run.traded_markets)
        remedy = "Import minute candles, or widen the exits." if coarsest > 1 else "Widen the exits."
        doubts.append(
            f"{net.ambiguous_trades:,} of {len(trades):,} trades{where} are ambiguous: one bar held both the stop and "
            f"the target, or an entry and its exit, in an unknown order. Jesse guesses it; `net` takes the worse "
            f"outcome, which costs {net.ambiguity_paid:,.2f}. {remedy}"
        )
    return [*doubts, *unknown_funding(run, trades, where), *large_orders(run, fills, where)]


def unknown_funding(run: Run, trades: Trades, where: str = "") -> list[str]:
    """Say for how long positions were held while no funding is stored, and what that may have cost."""
    if run.cost_terms.funding_source != "stored":
        return []
    gaps, days, estimate = [], 0.0, 0.0
    for symbol, funding in run.costs.funding.items():
        own = trades if trades.symbol is None else trades.take(trades.symbol == symbol)
        per_day = funding.daily_rate
        for since, until in funding.unknown(run.start_ms, run.end_ms):
            held = (np.clip(own.closed_at, since, until) - np.clip(own.opened_at, since, until)) / DAY_MS
            if held.any():
                gaps.append(f"{symbol} from {iso_date(since)} to {iso_date(until)}")
                days += held.sum()
                estimate += per_day * float(np.sum(held * own.side * own.qty * own.entry_price))
    if not gaps:
        return []
    listed = ", ".join(gaps[:3]) + f" and {len(gaps) - 3} more" * (len(gaps) > 3)
    about = "" if math.isnan(estimate) else f" At the mean stored rate it would add about {estimate:,.2f}."
    return [
        f"Funding is missing, not zero, in a gap for {listed}. Positions{where} were held there for {days:,.1f} days, "
        f"which funding_paid leaves out.{about} Call candles_import with kind='funding', or give costs.funding a rate."
    ]


def large_orders(run: Run, fills: Fills | None, where: str) -> list[str]:
    if fills is None or not len(fills):
        return []
    shares = np.zeros(len(fills))
    for index, (route, market) in enumerate(zip(run.job.routes, run.traded_markets, strict=True)):
        own = fills["route"] == index
        shares[own] = _share_of_volume(fills[own], market, 60_000 * timeframe_minutes(route.timeframe))
    value, large = np.abs(fills["qty"]) * fills["price"], shares > _LARGE_SHARE
    if value[large].sum() <= _WORTH_A_WARNING * value.sum():
        return []
    return [
        f"{large.sum():,} of {len(fills):,} orders{where} exceed {_LARGE_SHARE:.0%} of their bar's volume, and the "
        f"largest is {shares.max():,.0%} of it. They would move the price by more than the slippage charged. "
        "Trade smaller, or raise costs.slippage_bps."
    ]


def _share_of_volume(fills: Fills, market: Market, bar_ms: int) -> Floats:
    """Zero for a bar with no volume: sources that record none, and filled holes, say nothing of liquidity."""
    opens = (fills["time"].astype(np.int64) - 1) // bar_ms * bar_ms
    first, stop = np.searchsorted(market.candles[:, TIME], [opens, opens + bar_ms])
    total = np.append(0, np.cumsum(market.candles[:, VOLUME]))
    volume = total[stop] - total[first]
    return np.divide(np.abs(fills["qty"]), volume, out=np.zeros(len(fills)), where=volume > 0)
