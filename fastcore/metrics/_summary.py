"""Jesse's metrics, by Jesse's definitions, quirks included, so that a part of a run compares with the whole."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, finite_vector
from fastcore.errors import InvalidInput
from fastcore.metrics._drawdown import drawdowns
from fastcore.metrics._objectives import ROUNDING_NOISE
from fastcore.metrics._trades import Trades
from fastcore.times import DAY_MS, MINUTE_MS

_RATIOS = (
    "sharpe_ratio",
    "calmar_ratio",
    "sortino_ratio",
    "smart_sharpe",
    "smart_sortino",
    "omega_ratio",
    "serenity_index",
)


def compute_metrics(
    trades: Trades,
    equity: ArrayLike,
    equity_times: ArrayLike,
    annualization: int = 365,
    *,
    open_trades: int = 0,
    open_pl: float = 0.0,
) -> dict[str, Any]:
    """Return Jesse's 47 metrics, ``total_trades`` and ``profit_factor``. The keys are the same with no trades.

    An undefined value is NaN or, where Jesse gives that, infinite.

    Args:
        trades: The run's closed trades.
        equity, equity_times: The daily balances, the starting one first, and when they were sampled, in ms.
        annualization: Trading days in a year.
        open_trades, open_pl: The number and the profit of the positions that the end of the run closed.

    >>> trade = Trades(*np.array([[1, 1, 100, 110, 0, 1.5 * 86_400_000, 0, 10.0]]).T)
    >>> equity, times = [1000, 1004, 1010], 86_400_000.0 * np.arange(3)
    >>> compute_metrics(trade, equity, times)["net_profit_percentage"]
    1.0
    """
    balances, times = _checked(equity, equity_times)
    days = (times[-1] + MINUTE_MS - times[0]) / DAY_MS
    per_day = float(len(trades) / days)
    with np.errstate(all="ignore"):
        of_equity = _equity_metrics(balances, times, annualization)
    if not len(trades) and np.ptp(balances) == 0:
        of_equity |= dict.fromkeys(_RATIOS, math.nan)
    return {
        **_trade_metrics(trades, float(balances[0])),
        "starting_balance": float(balances[0]),
        "finishing_balance": float(balances[-1]),
        **of_equity,
        "annualization": annualization,
        "total_open_trades": int(open_trades),
        "open_pl": float(open_pl),
        "avg_trades_per_day": per_day,
        "avg_trades_per_week": per_day * 7,
        "avg_trades_per_month": per_day * 30.44,
    }


def cut_period(
    trades: Trades, equity: ArrayLike, equity_times: ArrayLike, start_ms: float | None, end_ms: float | None
) -> tuple[Trades, Floats, Floats]:
    """Return the trades, balances and sample times of a part of a run.

    Each bound moves to the nearest daily sample, and a trade belongs to the period in which it closed. Periods
    that share a bound therefore share no trade and no day's return, and lose none.

    Args:
        trades, equity, equity_times: Of the whole run, as for ``compute_metrics``.
        start_ms, end_ms: The part's bounds. None stands for the run's own.

    >>> trade = Trades(*np.array([[1, 1, 100, 110, 0, 1.5 * 86_400_000, 0, 10.0]]).T)
    >>> equity, times = [1000, 1004, 1010], 86_400_000.0 * np.arange(3)
    >>> cut_period(trade, equity, times, times[1], None)[1].tolist()
    [1004.0, 1010.0]
    """
    balances, times = _checked(equity, equity_times)
    first = 0 if start_ms is None else int(np.abs(times - start_ms).argmin())
    last = len(times) - 1 if end_ms is None else int(np.abs(times - end_ms).argmin())
    if last < first:
        raise InvalidInput("The period ends before it starts. Swap start_ms and end_ms.")
    inside = (trades.closed_at > times[first]) & (trades.closed_at <= times[last])
    return trades.take(inside), balances[first : last + 1], times[first : last + 1]


def period_metrics(
    trades: Trades,
    equity: ArrayLike,
    equity_times: ArrayLike,
    start_ms: float | None,
    end_ms: float | None,
    annualization: int = 365,
) -> dict[str, Any]:
    """Return the metrics of the part of a run that ``cut_period`` gives.

    Net profit is the change in marked-to-market equity, so a position held across a bound credits each period with
    what it made there. Statistics of single trades count the whole trade where it closed.

    Args:
        trades, equity, equity_times, start_ms, end_ms: As for ``cut_period``.
        annualization: Trading days in a year.

    >>> trade = Trades(*np.array([[1, 1, 100, 110, 0, 1.5 * 86_400_000, 0, 10.0]]).T)
    >>> equity, times = [1000, 1004, 1010], 86_400_000.0 * np.arange(3)
    >>> period_metrics(trade, equity, times, times[1], None)["net_profit"]
    6.0
    """
    inside, balances, times = cut_period(trades, equity, equity_times, start_ms, end_ms)
    metrics = compute_metrics(inside, balances, times, annualization)
    profit = float(balances[-1] - balances[0])
    return metrics | {"net_profit": profit, "net_profit_percentage": _percent_of(profit, float(balances[0]))}


def daily_returns(equity: ArrayLike) -> Floats:
    """Return each balance's change as a fraction of the one before. Ruin is -1, and every later return is 0.

    Args:
        equity: Balances, the starting one first.

    >>> daily_returns([100, 150, 0, 50]).tolist()
    [0.5, -1.0, 0.0]
    """
    balances = finite_vector("equity", equity, 1)
    if balances.min() > 0:
        return np.divide(balances[1:], balances[:-1]) - 1
    solvent = np.logical_and.accumulate(balances > 0)
    kept = np.where(solvent, balances, 0.0)
    return np.divide(kept[1:], kept[:-1], out=np.ones(len(kept) - 1), where=solvent[:-1]) - 1


def _checked(equity: ArrayLike, equity_times: ArrayLike) -> tuple[Floats, Floats]:
    balances, times = finite_vector("equity", equity, 1), finite_vector("equity_times", equity_times, 1)
    if len(balances) != len(times):
        raise InvalidInput(f"equity has {len(balances)} values and equity_times has {len(times)}. Give one time each.")
    if np.any(np.diff(times) <= 0):
        raise InvalidInput("equity_times must rise. Sort the samples by time.")
    return balances, times


def _percent_of(amount: float, balance: float) -> float:
    return amount / balance * 100 if balance > 0 else math.nan


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else math.nan


def _win_rate(pnl: Floats) -> float:
    decided = int(np.count_nonzero(pnl))
    return int(np.count_nonzero(pnl > 0)) / decided if decided else 0.0


def _streaks(pnl: Floats) -> dict[str, int]:
    """Runs of wins count up and runs of losses down. A trade that breaks even ends either."""
    signs = np.sign(pnl).astype(np.int64)
    starts = np.flatnonzero(np.diff(signs, prepend=2))
    runs = signs[starts] * np.diff(starts, append=len(signs))
    return {
        "winning_streak": int(runs.max(initial=0)),
        "losing_streak": -int(runs.min(initial=0)),
        "current_streak": int(runs[-1]) if len(runs) else 0,
    }


def _trade_metrics(trades: Trades, starting_balance: float) -> dict[str, Any]:
    pnl, total = trades.pnl, len(trades)
    won, lost, long = pnl > 0, pnl < 0, trades.side > 0
    wins, losses = pnl[won], pnl[lost]
    held = (trades.closed_at - trades.opened_at) / 1000
    longs = int(long.sum())
    longs_percentage = longs / total * 100 if total else math.nan
    win_rate, average_win, average_loss = _win_rate(pnl), _mean(wins), abs(_mean(losses))
    expectancy = (average_win * win_rate if len(wins) else 0.0) - (average_loss * (1 - win_rate) if len(losses) else 0)
    expectancy = expectancy if total else math.nan
    gross_profit, gross_loss, net_profit = float(wins.sum()), float(losses.sum()), float(pnl.sum())
    return {
        "total": total,
        "total_trades": total,
        "total_winning_trades": len(wins),
        "total_losing_trades": len(losses),
        "win_rate": win_rate,
        "win_rate_longs": _win_rate(pnl[long]),
        "win_rate_shorts": _win_rate(pnl[~long]),
        "ratio_avg_win_loss": average_win / average_loss,
        "longs_count": longs,
        "longs_percentage": longs_percentage,
        "shorts_percentage": 100 - longs_percentage,
        "shorts_count": total - longs,
        "fee": float(trades.fee.sum()),
        "net_profit": net_profit,
        "net_profit_percentage": _percent_of(net_profit, starting_balance),
        "average_win": average_win,
        "average_loss": average_loss,
        "expectancy": expectancy,
        "expectancy_percentage": _percent_of(expectancy, starting_balance),
        "expected_net_profit_every_100_trades": _percent_of(expectancy, starting_balance) * 100,
        "average_holding_period": _mean(held),
        "average_winning_holding_period": _mean(held[won]),
        "average_losing_holding_period": _mean(held[lost]),
        "gross_profit": gross_profit,
        "gross_loss": gross_loss,
        "profit_factor": gross_profit / -gross_loss if len(losses) else math.inf if len(wins) else math.nan,
        "largest_losing_trade": float(losses.min(initial=0.0)),
        "largest_winning_trade": float(wins.max(initial=0.0)),
        **_streaks(pnl),
    }


def _equity_metrics(balances: Floats, times: Floats, annualization: int) -> dict[str, float]:
    returns = balances[1:] / balances[:-1] - 1
    returns = returns[~np.isnan(returns)]
    if not len(returns):
        return dict.fromkeys(("max_drawdown", "max_underwater_period", "annual_return", *_RATIOS), math.nan)

    growth = np.cumprod(1 + returns)
    drawdown = np.fmin.reduce(drawdowns(growth))  # Jesse's first peak is the second balance
    years = (times[-1] - times[0]) // DAY_MS / 365
    annual = np.clip(growth[-1], 1e-10, 1e10) ** (1 / years) - 1 if years else 0.0

    mean = returns.mean()
    deviation = returns.std(ddof=1) if len(returns) > 1 else np.nan
    losses = returns[returns < 0]
    downside = np.sqrt(np.square(losses).sum() / len(balances))
    sharpe = mean / deviation * math.sqrt(annualization) if deviation > ROUNDING_NOISE else np.nan
    sortino = mean / downside * math.sqrt(annualization) if downside else np.inf if mean > 0 else -np.inf
    penalty = _autocorrelation_penalty(returns)

    at_peak = drawdowns(balances) == 0
    underwater = times - np.maximum.accumulate(np.where(at_peak, times, times[0]))
    metrics = {
        "max_drawdown": drawdown * 100,
        "max_underwater_period": underwater.max() // DAY_MS,
        "annual_return": annual * 100,
        "sharpe_ratio": sharpe,
        "calmar_ratio": annual / abs(drawdown) if drawdown and years else 0.0,
        "sortino_ratio": sortino,
        "smart_sharpe": sharpe / penalty,
        "smart_sortino": sortino / penalty if downside else sortino,
        "omega_ratio": returns[returns > 0].sum() / -losses.sum() if len(losses) else np.nan,
        # Jesse divides by an ulcer index that is always zero. The search objective of this name is finite.
        "serenity_index": returns.sum() * np.inf if len(balances) >= 20 and deviation > 0 else np.nan,
    }
    return {name: float(value) for name, value in metrics.items()}


def _autocorrelation_penalty(returns: Floats) -> float:
    count = len(returns)
    if count < 3:
        return math.nan
    lags = np.arange(1, count)
    correlation = abs(np.corrcoef(returns[:-1], returns[1:])[0, 1])
    return float(np.sqrt(1 + 2 * np.sum((count - lags) / count * correlation**lags)))
