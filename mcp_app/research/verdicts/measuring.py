"""From Jesse's runs of a strategy to its days, net of costs."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fastcore.candles import symbol_key
from fastcore.costs import Costs, Net
from fastcore.market import CLOSE
from fastcore.metrics import Trades, daily_returns
from fastcore.verdicts import DailyRecord, Execution, bounce_bps
from jesse_bridge.execution.jobs import BacktestOutcome
from mcp_app.research.cost_terms import resolve_costs
from mcp_app.research.costs import net_of
from mcp_app.research.runs import Run

_TOGETHER = 0.8  # the share of their trades that a pair's legs open at once, on opposite sides
_SHOWS_FUTURE = "LOOK-AHEAD IN THE CANDLES"


@dataclass(frozen=True)
class Measured:
    net: DailyRecord
    gross: DailyRecord  # as Jesse reports it
    execution: Execution
    trades: Trades
    pairs: list[frozenset[str]]  # markets that were traded as the two legs of one position


def measure(runs: Sequence[Run], outcomes: Sequence[BacktestOutcome]) -> Measured:
    """Join runs into one account. Where they overlap, the later takes over. A pair's two legs are one trade."""
    trades = Trades.from_records([trade for outcome in outcomes for trade in outcome.trades])
    legs = _pair_legs(trades)
    parts = [_days(run, outcome, legs) for run, outcome in zip(runs, outcomes, strict=True)]
    nets, wary_nets = zip(*map(_repriced, runs, outcomes), strict=True)

    def after(costs: Sequence[Net]) -> DailyRecord:
        repriced = (replace(part, returns=daily_returns(net.equity)) for part, net in zip(parts, costs, strict=True))
        return reduce(DailyRecord.then, repriced)

    gross = reduce(DailyRecord.then, parts)
    execution = Execution(
        gross.total_return,
        sum(net.ambiguous_trades for net in nets),
        any(net.ruined for net in nets),
        any(_SHOWS_FUTURE in warning for run in runs for warning in run.warnings),
        after(wary_nets).total_return,
    )
    return Measured(after(nets), gross, execution, trades, [frozenset(map(symbol_key, pair)) for pair in legs.items()])


def _days(run: Run, outcome: BacktestOutcome, second_legs: Container[str]) -> DailyRecord:
    closed_at = np.array([trade["closed_at"] for trade in outcome.trades if trade["symbol"] not in second_legs])
    year = run.job.account.annualization
    return DailyRecord.of(outcome.equity, outcome.equity_times, closed_at, run.traded_markets, year)


def _repriced(run: Run, outcome: BacktestOutcome) -> tuple[Net, Net]:
    """Return the run after its own costs, and after the slippage that its candles suggest.

    An argument can add to funding and fees, but cannot waive what is stored or turn them into an income.
    """
    default = resolve_costs(None, run.traded_markets, run.job.account).costs
    unpaid = Costs(run.costs.slippage_bps, run.costs.maker_fee and max(run.costs.maker_fee, 0), default.funding)
    slippage = {
        market.symbol: max(default.slippage_bps[market.symbol], bounce_bps(market.candles[:, CLOSE]))
        for market in run.traded_markets
        if market.base_minutes > 1  # on minutes, the default is a measured spread
    }
    own = [run.costs, unpaid] if run.cost_terms.asked else [run.costs]
    worst = min((net_of(run, outcome, costs) for costs in own), key=lambda net: net.equity[-1])
    return worst, net_of(run, outcome, replace(unpaid, slippage_bps={**default.slippage_bps, **slippage}))


def _pair_legs(trades: Trades) -> dict[str, str]:
    """Map each pair's second leg to its first."""
    assert trades.symbol is not None
    openings = trades.side * trades.opened_at
    of_symbol = {symbol: openings[trades.symbol == symbol] for symbol in np.unique(trades.symbol).tolist()}
    legs: dict[str, str] = {}
    for first, own in of_symbol.items():
        others, counts = np.unique(trades.symbol[np.isin(openings, -own)], return_counts=True)
        for second, count in zip(others.tolist(), counts, strict=True):
            taken = {first, second} & {*legs, *legs.values()}
            if not taken and count >= _TOGETHER * max(len(own), len(of_symbol[second])):
                legs[second] = first
    return legs
