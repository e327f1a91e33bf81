"""What a whole search amounts to: how many independent tries it was, and whether its choice holds up."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from fastcore._streams import seed_bits
from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput
from fastcore.statistics._bootstrap import chunks
from fastcore.statistics._panels import finite_panel, unit_columns, varies
from fastcore.threads import map_chunks

_DRAWS = 1_000


@dataclass(frozen=True)
class Overfitting:
    """The answer of ``backtest_overfitting``."""

    probability: float  # the share of splits whose winner is no better than the median trial in the other half
    loss_probability: float  # the share whose winner makes no profit there
    splits: int


def effective_trials(returns: ArrayLike, seed: int = 0) -> float:
    """Return how many independent trials would give as good a best Sharpe ratio, by luck, as these correlated ones.

    The expected best is simulated from normal variables with the columns' own correlations. The answer lies between
    1 and the number of columns that vary.

    Args:
        returns: A column for each trial.
        seed: Of the simulation.

    >>> noise = np.random.default_rng(0).normal(0, 0.01, (1000, 20))
    >>> round(effective_trials(np.tile(noise[:, :2], 10)))  # ten copies each of two
    2
    """
    from scipy.optimize import brentq
    from scipy.special import log_ndtr

    panel = finite_panel("returns", returns, 3)
    scores = unit_columns(panel)
    if (varied := scores.shape[1]) < 2:
        return 1.0
    random = np.random.default_rng(int(seed_bits(seed)))
    ranges = [
        np.ptp(random.standard_normal((stop - start, len(scores)), dtype=np.float32) @ scores, axis=1)
        for start, stop in chunks(_DRAWS, panel)
    ]
    best = float(np.concatenate(ranges).mean()) / 2  # by symmetry the worst is as far below zero

    edges = np.linspace(-8, 8, 1601)
    middles, log_below = (edges[1:] + edges[:-1]) / 2, log_ndtr(edges)

    def excess(trials: float) -> float:
        return float(middles @ np.diff(np.exp(trials * log_below))) - best

    if excess(1) >= 0 or excess(varied) <= 0:
        return 1.0 if excess(1) >= 0 else float(varied)
    return float(brentq(excess, 1, varied))


def backtest_overfitting(returns: ArrayLike, parts: int = 16, cores: int | None = None) -> Overfitting:
    """Return the probability of backtest overfitting (Bailey, Borwein, López de Prado and Zhu, 2015).

    The periods are cut into ``parts``. For every choice of half of them, the trial with the best Sharpe ratio there is
    ranked on the other half. On pure noise one answer falls anywhere from about 0.2 to 0.8, so it decides nothing
    alone. With fewer than two columns that vary, it is NaN.

    Args:
        returns: A column for each trial.
        parts: An even number, up to 20.
        cores: How many to use; all by default.

    >>> noise = np.random.default_rng(0).normal(0, 0.01, (1000, 20))
    >>> noise[:, 0] += 0.005  # one trial has a real edge
    >>> backtest_overfitting(noise).probability
    0.0
    """
    if parts % 2 or not 2 <= parts <= 20:
        raise InvalidInput(f"parts must be an even number from 2 to 20, not {parts}.")
    panel = finite_panel("returns", returns, 2 * parts)
    panel = panel[:, varies(panel)]
    if panel.shape[1] < 2:
        return Overfitting(math.nan, math.nan, 0)
    firsts = np.arange(parts) * len(panel) // parts
    sums, squares = (np.ascontiguousarray(np.add.reduceat(values, firsts)) for values in (panel, panel**2))
    sizes = np.diff(firsts, append=len(panel))
    masks = _halves(parts)
    counts = map_chunks(lambda start, stop: _splits_nb(sums, squares, sizes, masks[start:stop]), len(masks), 512, cores)
    overfit, lost = np.sum(counts, axis=0) / (2 * len(masks))
    return Overfitting(float(overfit), float(lost), 2 * len(masks))


@cache
def _halves(parts: int) -> Ints:
    """A split and its mirror image share their two halves, so only those without the last part are listed."""
    return np.array([mask for mask in range(2 ** (parts - 1)) if mask.bit_count() == parts // 2])


@njit(cache=True, nogil=True, error_model="numpy")
def _splits_nb(sums: Floats, squares: Floats, sizes: Ints, masks: Ints) -> tuple[int, int]:
    trials = sums.shape[1]
    overfit = lost = 0
    for mask in masks:
        total, power, periods = np.zeros((2, trials)), np.zeros((2, trials)), np.zeros(2)
        for part in range(len(sizes)):
            half = (mask >> part) & 1
            periods[half] += sizes[part]
            for trial in range(trials):
                total[half, trial] += sums[part, trial]
                power[half, trial] += squares[part, trial]
        # The mean over the root mean square orders trials as their Sharpe ratios do. An idle half scores zero.
        for half in range(2):
            for trial in range(trials):
                total[half, trial] /= math.sqrt(power[half, trial] * periods[half]) + 1e-300
        for half in range(2):
            winner = 0
            for trial in range(trials):
                if total[half, trial] > total[half, winner]:
                    winner = trial
            later, lead = total[1 - half, winner], 0
            for trial in range(trials):
                lead += int(later > total[1 - half, trial]) - int(later < total[1 - half, trial])
            overfit += lead <= 0
            lost += later <= 0
    return overfit, lost
