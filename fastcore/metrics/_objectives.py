"""The ten numbers that a search can rank by, as kernels that other kernels may call."""

import math

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from fastcore.checks import Floats, finite_vector
from fastcore.errors import InvalidInput, did_you_mean

OBJECTIVES = (
    "sharpe",
    "sortino",
    "calmar",
    "omega",
    "serenity",
    "total_return",
    "cagr",
    "profit_factor",
    "win_rate",
    "expectancy",
)
_SHARPE, _SORTINO, _CALMAR, _OMEGA, _SERENITY, _TOTAL_RETURN, _CAGR, _PROFIT_FACTOR, _WIN_RATE, _EXPECTANCY = range(10)

# Returns whose standard deviation is below this are equal but for rounding, and have no ratio.
ROUNDING_NOISE = 1e-13


@njit(cache=True, nogil=True, error_model="numpy")
def max_drawdown_nb(equity: Floats) -> float:
    """``max_drawdown`` of one curve, for kernels.

    Args:
        equity: Balances, as floats.

    >>> max_drawdown_nb(np.array([100.0, 120.0, 90.0]))
    -25.0
    """
    peak, worst = -np.inf, 1.0
    for balance in equity:
        peak = max(peak, balance)
        worst = min(worst, balance / peak)
    return (worst - 1.0) * 100.0


@njit(cache=True, nogil=True, error_model="numpy")
def _annual_growth_nb(equity: Floats, days: float) -> float:
    years = math.floor(days) / 365.0
    return min(max(equity[-1] / equity[0], 1e-10), 1e10) ** (1.0 / years) - 1.0 if years > 0 else 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def _serenity_nb(equity: Floats, total: float, deviation: float) -> float:
    """Summed returns over the ulcer index times the pitfall: the mean of the worst 5% of drawdowns, in deviations."""
    depths = np.empty(len(equity) - 1)
    peak, squares = equity[0], 0.0
    for day in range(len(depths)):
        peak = max(peak, equity[day + 1])
        depths[day] = 1.0 - equity[day + 1] / peak
        squares += depths[day] ** 2
    if squares == 0:
        return np.nan
    count, tail = max(1, len(depths) // 20), 0.0
    for _ in range(count):
        deepest = depths.argmax()
        tail += depths[deepest]
        depths[deepest] = -1.0
    return total / (math.sqrt(squares / len(depths)) * (tail / count) / deviation)


@njit(cache=True, nogil=True, error_model="numpy")
def _ratio_nb(code: int, equity: Floats, days: float, annualization: float) -> float:
    count = len(equity) - 1
    if count < 2:
        return np.nan
    shift = equity[1] / equity[0] - 1.0  # sums about one of the returns keep the variance of equal ones at zero
    shifted = squares = gains = losses = loss_squares = 0.0
    for day in range(count):
        if equity[day + 1] <= 0:
            return np.nan
        change = equity[day + 1] / equity[day] - 1.0
        shifted += change - shift
        squares += (change - shift) ** 2
        gains += max(change, 0.0)
        losses -= min(change, 0.0)
        loss_squares += min(change, 0.0) ** 2
    mean = (gains - losses) / count
    deviation = math.sqrt(max(squares - shifted * shifted / count, 0.0) / (count - 1))
    if not deviation > ROUNDING_NOISE:
        return np.nan
    if code == _SHARPE:
        return mean / deviation * math.sqrt(annualization)
    if code == _SORTINO:
        return mean / math.sqrt(loss_squares / (count + 1)) * math.sqrt(annualization)
    if code == _OMEGA:
        return gains / losses if losses > 0 else np.nan
    if code == _SERENITY:
        return _serenity_nb(equity, gains - losses, deviation)
    drawdown = -max_drawdown_nb(equity[1:]) / 100.0
    return _annual_growth_nb(equity, days) / drawdown if drawdown > 0 else 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def objective_nb(code: int, equity: Floats, pnl: Floats, days: float, annualization: float) -> float:
    """``objective`` for kernels, with no checks.

    Args:
        code: A position in ``OBJECTIVES``.
        equity, pnl, days, annualization: As for ``objective``, in floats.

    >>> objective_nb(OBJECTIVES.index("win_rate"), np.array([100.0, 120.0]), np.array([30.0, -10.0]), 1.0, 365.0)
    0.5
    """
    if len(pnl) == 0:
        return np.nan
    if code <= _SERENITY:
        return _ratio_nb(code, equity, days, annualization)
    if code == _CAGR:
        return _annual_growth_nb(equity, days) * 100.0
    wins = losses = 0
    gross_profit = gross_loss = 0.0
    for amount in pnl:
        wins += amount > 0
        losses += amount < 0
        gross_profit += max(amount, 0.0)
        gross_loss -= min(amount, 0.0)
    if code == _TOTAL_RETURN:
        return (gross_profit - gross_loss) / equity[0] * 100.0
    if code == _PROFIT_FACTOR:
        return gross_profit / gross_loss
    if code == _WIN_RATE:
        return wins / max(wins + losses, 1)
    return (gross_profit - gross_loss) / max(wins + losses, 1)


def objective(name: str, equity: ArrayLike, pnl: ArrayLike, days: float, annualization: int = 365) -> float:
    """Return one objective.

    Values and units are those of Jesse's metrics, except that serenity is finite. The answer is NaN with no trades,
    and for the five ratios also when the returns are all equal or the account was ruined. Sortino and the profit
    factor are infinite when nothing was lost.

    Args:
        name: One of ``OBJECTIVES``.
        equity: Daily balances, the starting one first.
        pnl: Each trade's net profit.
        days, annualization: The days elapsed, and the trading days in a year.

    >>> objective("profit_factor", [100, 130, 120], pnl=[30, -10], days=2)
    3.0
    """
    if name not in OBJECTIVES:
        raise InvalidInput(f"{name!r} is no objective.{did_you_mean(name, OBJECTIVES)} Use {', '.join(OBJECTIVES)}.")
    balances, profits = finite_vector("equity", equity, 1), finite_vector("pnl", pnl)
    return objective_nb(OBJECTIVES.index(name), balances, profits, float(days), float(annualization))
