"""Monte Carlo on trades: each one's return on equity, compounded in another order or drawn again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from fastcore._streams import blocks_nb, seed_bits, shuffle_nb, stream_nb
from fastcore.checks import Floats, Ints, finite_vector
from fastcore.errors import InvalidInput
from fastcore.metrics import Trades, daily_returns
from fastcore.progress import Progress
from fastcore.spreading import spread_chunks

Method = Literal["shuffle", "bootstrap", "block"]

_MEASURES = ("total_return", "max_drawdown", "sharpe_ratio", "calmar_ratio", "lowest_equity")
_TRADES_PER_CHUNK = 1_000_000
_SHUFFLE = 0  # the block size that stands for drawing without replacement


@dataclass(frozen=True, eq=False)
class TradeScenarios:
    """The original and every scenario, measured by one kernel on equity after each trade.

    Both map ``total_return``, ``max_drawdown`` and ``lowest_equity`` (percent; the last against the starting
    balance), ``sharpe_ratio`` and ``calmar_ratio``. An undefined ratio is NaN.
    """

    original: dict[str, float]
    scenarios: dict[str, Floats]
    returns: Floats
    block_size: int | None  # None for a shuffle
    seed: int

    def equity_curves(self, indices: Sequence[int], points: Ints) -> Floats:
        """Redraw some scenarios, and return a row for each: equity after ``points`` trades, starting from 1."""
        growth, curves = 1 + self.returns, np.empty((len(indices), len(points)))
        if len(points) and not 0 <= np.min(points) <= np.max(points) <= len(growth):
            raise InvalidInput(f"points must count trades, from 0 to {len(growth)}.")
        chosen, counts = np.asarray(indices, dtype=np.int64), np.asarray(points, dtype=np.int64)
        _curves_nb(growth, self.block_size or _SHUFFLE, seed_bits(self.seed), chosen, counts, curves)
        return curves


def trade_returns(trades: Trades, starting_balance: float, bar_minutes: int = 1, origin_ms: float = 0) -> Floats:
    """Return each trade's net profit as a fraction of the balance before it closed.

    Compounded in order, these give the run's own balances. Trades in different symbols that open on the same bar and
    close on the same bar, such as a pair's legs, are one trade. A trade that ruins the account returns -1 and is the
    last.

    Args:
        trades, starting_balance: Of the run.
        bar_minutes, origin_ms: The length of a bar, and the time from which bars are counted.

    >>> trade = Trades(*np.array([[1, 1, 100, 110, 0, 60_000, 0, 10.0]]).T)
    >>> trade_returns(trade, starting_balance=1000).round(6).tolist()
    [0.01]
    """
    if not starting_balance > 0:
        raise InvalidInput(f"starting_balance must be positive, not {starting_balance}.")
    pnl = finite_vector("pnl", trades.joined_pnl(bar_minutes, origin_ms))
    returns = daily_returns(starting_balance + np.cumsum(np.concatenate([[0.0], pnl])))
    ruin = np.flatnonzero(returns == -1)
    return returns[: ruin[0] + 1] if len(ruin) else returns


def simulate_trades(
    returns: ArrayLike,
    years: float,
    count: int = 1_000,
    method: Method = "shuffle",
    *,
    block_size: int | None = None,
    seed: int = 0,
    cores: int | None = None,
    progress: Progress | None = None,
) -> TradeScenarios:
    """Compound rearrangements of a run's trades. Sharpe is annualised by the trades that the run made in a year.

    Args:
        returns, years: Each trade's return as a fraction, and how long the run lasted.
        count: How many scenarios.
        method: ``shuffle`` reorders them, which changes neither total return nor Sharpe. ``bootstrap`` draws them with
            replacement. ``block`` draws runs of neighbours, which keeps streaks.
        block_size: Trades in such a run; by default the cube root of their number, at least 2.
        seed, cores: The same seed gives the same answer on any number of cores.
        progress: Advanced by one for each scenario.

    >>> found = simulate_trades([0.1, -0.1, 0.1, -0.1], years=1, count=200)
    >>> round(float(found.scenarios["max_drawdown"].min()), 1)  # both losses in a row
    -19.0
    """
    values = finite_vector("returns", returns, 1)
    if values.min() < -1:
        raise InvalidInput(f"returns[{values.argmin()}] is {values.min()}, and a trade cannot lose more than -1.")
    if not 0 < years < math.inf or count < 1:
        raise InvalidInput(f"years and count must be positive, not {years} and {count}.")
    block = _block_size(method, block_size, len(values))
    growth, bits, span = 1 + values, seed_bits(seed), float(years)
    original = np.empty((len(_MEASURES), 1))
    _measure_nb(growth, span, original, 0)
    chunk = max(1, _TRADES_PER_CHUNK // len(values))

    def simulate(start: int, stop: int) -> Floats:
        return _simulate_nb(growth, block or _SHUFFLE, bits, span, start, stop)

    table = np.hstack(spread_chunks(simulate, count, chunk, cores, progress))
    if block is None:  # what is left of their spread is rounding
        for name in ("total_return", "sharpe_ratio"):
            table[_MEASURES.index(name)] = original[_MEASURES.index(name), 0]
    measured = dict(zip(_MEASURES, original[:, 0].tolist(), strict=True))
    return TradeScenarios(measured, dict(zip(_MEASURES, table, strict=True)), values, block, seed)


def _block_size(method: str, asked: int | None, trades: int) -> int | None:
    if method not in ("shuffle", "bootstrap", "block"):
        raise InvalidInput(f"{method!r} is no method. Use shuffle, bootstrap or block.")
    if method != "block":
        if asked is not None:
            raise InvalidInput(f'block_size has no effect on a {method}. Leave it out, or use method="block".')
        return None if method == "shuffle" else 1
    longest = max(1, trades // 2)
    if asked is not None and not 1 <= asked <= longest:
        raise InvalidInput(f"block_size is {asked}. With {trades} trades, use 1 to {longest}.")
    return asked or min(max(2, round(trades ** (1 / 3))), longest)


@njit(cache=True, nogil=True)
def _draw_nb(growth: Floats, block: int, seed: np.uint64, index: int, out: Floats) -> None:
    if block == _SHUFFLE:
        shuffle_nb(growth, stream_nb(seed, index), out)
    else:
        blocks_nb(growth, block, stream_nb(seed, index), out)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sums_nb(growth: Floats) -> tuple[float, float]:
    """Sum the values and their squares about the first one, which keeps the variance of equal ones at zero."""
    total = squares = 0.0
    for trade in range(len(growth)):
        change = growth[trade] - growth[0]
        total += change
        squares += change * change
    return total, squares


@njit(cache=True, nogil=True, error_model="numpy")
def _measure_nb(growth: Floats, years: float, table: Floats, column: int) -> None:
    count = len(growth)
    equity = growth[0] if count % 2 else 1.0
    lowest = worst = share = min(equity, 1.0)  # share is equity over its peak
    # Two trades a step halve the chain of products that wait for one another.
    for pair in range(count // 2):
        first, second = growth[count % 2 + 2 * pair], growth[count % 2 + 2 * pair + 1]
        both = first * second
        dip = min(first, both)
        lowest = min(lowest, equity * dip)
        worst = min(worst, min(share * dip, second))
        equity *= both
        share = min(share * both, min(second, 1.0))
    total, squares = _sums_nb(growth)
    deviation = math.sqrt(max(squares - total * total / count, 0.0) / (count - 1))
    mean = growth[0] - 1.0 + total / count
    table[0, column] = (equity - 1.0) * 100.0
    table[1, column] = (worst - 1.0) * 100.0
    table[2, column] = mean / deviation * math.sqrt(count / years) if deviation > 1e-13 else np.nan
    table[3, column] = (equity ** (1.0 / years) - 1.0) / (1.0 - worst) if worst < 1.0 else np.nan
    table[4, column] = (lowest - 1.0) * 100.0


@njit(cache=True, nogil=True)
def _simulate_nb(growth: Floats, block: int, seed: np.uint64, years: float, start: int, stop: int) -> Floats:
    drawn, table = np.empty_like(growth), np.empty((len(_MEASURES), stop - start))
    for index in range(start, stop):
        _draw_nb(growth, block, seed, index, drawn)
        _measure_nb(drawn, years, table, index - start)
    return table


@njit(cache=True, nogil=True)
def _curves_nb(growth: Floats, block: int, seed: np.uint64, indices: Ints, points: Ints, curves: Floats) -> None:
    drawn, equity = np.empty_like(growth), np.empty(len(growth) + 1)
    equity[0] = 1.0
    for row in range(len(indices)):
        _draw_nb(growth, block, seed, indices[row], drawn)
        for trade in range(len(drawn)):
            equity[trade + 1] = equity[trade] * drawn[trade]
        for column in range(len(points)):
            curves[row, column] = equity[points[column]]
