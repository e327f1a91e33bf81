"""Compounds a walk-forward's testing periods into one account, as Jesse booked them and after costs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from fastcore.checks import Floats
from fastcore.costs import Net
from fastcore.metrics import Trades, cut_period
from fastcore.search import Fold
from fastcore.times import DAY_MS
from jesse_bridge.execution.jobs import BacktestOutcome
from mcp_app.research.costs import net_of
from mcp_app.research.runs import Run

Tested = tuple[Run, BacktestOutcome]

_AMOUNTS = ("slippage_paid", "funding_paid", "fees_saved", "ambiguity_paid", "slipped_value")


@dataclass(frozen=True)
class Joined:
    trades: Trades
    equity: Floats
    net: Net  # it has the times of both curves


def join_periods(folds: Sequence[Fold], tests: Sequence[Tested | None], balance: float) -> Joined:
    """A fold with no test stays flat. Where periods overlap, the newer fit takes over."""
    parts, nets = [Trades.from_records([])], list[tuple[Net, float]]()
    equity, net_equity, times = [balance], [balance], [float(folds[0].testing_start)]
    for fold, following, test in zip(folds, [*folds[1:], None], tests, strict=True):
        end_ms = min(fold.testing_end, following.testing_start if following else fold.testing_end)
        if test is None or equity[-1] <= 0:
            days = range(fold.testing_start + DAY_MS, end_ms + 1, DAY_MS)
            equity, net_equity = (curve + curve[-1:] * len(days) for curve in (equity, net_equity))
            times += days
            continue
        trades, balances, net = _until(*test, end_ms if end_ms < fold.testing_end else None)
        scale, net_scale = equity[-1] / balances[0], net_equity[-1] / balances[0]
        parts.append(_scaled(trades, scale))
        nets.append((net, net_scale))
        equity += (balances[1:] * scale).tolist()
        net_equity += (net.equity[1:] * net_scale).tolist()
        times += net.equity_times[1:].tolist()
    columns = [np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Trades)]
    joined = Net(
        equity=np.array(net_equity),
        equity_times=np.array(times, dtype=np.float64),
        pnl=np.concatenate([np.empty(0), *(net.pnl * scale for net, scale in nets)]),
        ambiguous_trades=sum(net.ambiguous_trades for net, scale in nets if scale),
        ruined_at=next((net.ruined_at for net, _ in nets if net.ruined), None),
        **{name: sum(getattr(net, name) * scale for net, scale in nets) for name in _AMOUNTS},
    )
    return Joined(Trades(*columns), np.array(equity), joined)


def _until(run: Run, outcome: BacktestOutcome, end_ms: int | None) -> tuple[Trades, Floats, Net]:
    assert outcome.fills is not None
    whole = Trades.from_records(outcome.trades)
    trades, equity, times = cut_period(whole, outcome.equity, outcome.equity_times, None, end_ms)
    fills = outcome.fills[outcome.fills["time"] <= times[-1]]
    net = net_of(run, replace(outcome, fills=fills, equity=equity, equity_times=times))
    return trades, equity, replace(net, pnl=net.pnl[len(net.pnl) - len(trades) :])


def _scaled(trades: Trades, scale: float) -> Trades:
    fills = np.empty(len(trades), dtype=object)
    for index, rows in enumerate(() if trades.fills is None else trades.fills):
        fills[index] = None if rows is None else rows * (1, scale, 1)  # time, quantity, price
    return replace(trades, qty=trades.qty * scale, fee=trades.fee * scale, pnl=trades.pnl * scale, fills=fills)
