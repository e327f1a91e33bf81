"""A strategy against itself on markets whose bars are in random order (Masters, 2020).

Those markets keep the real one's drift and its bars' shapes, and have nothing to predict. They show what the normal
approximation misses: a martingale's rare loss, a profit that comes from the drift, or one from how bars are filled.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from fastcore.checks import Floats
from fastcore.verdicts._selection import SIGNIFICANCE, chance_of_best, hurdle

_FEWEST = 19  # below this, no rank is significant
_DOUBT = 1.5  # standard errors of a score that was measured on few markets
_USUAL_BEST, _RARE_BEST = 2.5, 4.0  # standard errors: normal luck passes 1.64 once in twenty, and hardly ever 4
_WILDER = 1.5  # times the real deviation of returns: a sign of losses that the real market did not bring


@dataclass(frozen=True)
class Permutations:
    """How the real result stands among those on permuted markets."""

    finished: int  # runs that the exchange's rules let finish
    as_good: int  # of those, with at least the real Sharpe ratio
    score: float  # deviations above their mean: that of its Sharpe ratio or of its profit, whichever is lower
    ordinary: bool  # their Sharpe ratios are as low as normal luck gives, and their swings like the real ones
    worst_return: float  # percent

    @property
    def enough(self) -> bool:
        return self.finished >= _FEWEST

    @property
    def score_error(self) -> float:
        return math.sqrt((1 + self.score**2 / 2) / max(self.finished, 1))

    def p_value(self, tries: float) -> float:
        """The rank is exact for one try. The score reaches further into the tail, which the best of many needs.

        Where luck is ordinary, ``significance`` has measured that tail well, so the score has the benefit of the doubt.
        """
        doubt = _DOUBT * self.score_error
        tail = (
            ndtr(-self.score - doubt) if self.ordinary else max(ndtr(doubt - self.score), self.as_good / self.finished)
        )
        return max((1 + self.as_good) / (1 + self.finished), chance_of_best(float(tail), tries))


def permute(real: Floats, run: Callable[[int, int], Floats], tries: float = 1, most: int = 159) -> Permutations:
    """Run a strategy on more and more permuted markets, until its place among them is clear.

    Args:
        real: Its daily returns on the real market.
        run: Given ``start`` and ``stop``, returns a row of daily returns for each of those permutations. A run that
            failed is a row of NaN.
        tries: The independent tries of which it was the best.
        most: The most permutations to run.

    >>> random = np.random.default_rng(0)
    >>> real = random.normal(0.005, 0.01, 365)
    >>> found = permute(real, lambda start, stop: random.normal(0, 0.01, (stop - start, 365)))
    >>> found.finished, found.as_good, found.p_value(tries=1)
    (19, 0, 0.05)
    """
    rows, stop = np.empty((0, len(real))), 0
    while True:
        start, stop = stop, min(max(2 * stop + 1, _FEWEST), most)
        fresh = run(start, stop)
        rows = np.vstack([rows, fresh[np.isfinite(fresh).all(axis=1)]])
        found = _standing(real, rows)
        if stop == most or (found.enough and _is_clear(found, tries, most)):
            return found


def _is_clear(found: Permutations, tries: float, most: int) -> bool:
    if 1 + found.as_good > SIGNIFICANCE * (1 + most) or found.score + 2 * _DOUBT * found.score_error < hurdle(tries):
        return True
    # The best of many tries can be a rarer kind of luck, which takes more markets to meet.
    return found.p_value(tries) <= SIGNIFICANCE and (found.ordinary or found.finished >= _FEWEST * tries)


def _standing(real: Floats, permuted: Floats) -> Permutations:
    if len(permuted) < 2:
        return Permutations(len(permuted), 0, 0.0, False, math.nan)
    returns = np.vstack([real, permuted])
    t_values = returns.mean(axis=1) / np.maximum(returns.std(axis=1), 1e-12) * math.sqrt(len(real))
    profits = np.prod(1 + returns, axis=1) - 1
    # Compounding stretches gains, so a few lucky markets would swamp the spread. Losses are left at their full size.
    profits = np.where(profits > 0, np.log1p(np.maximum(profits, 0)), profits)
    score = min((one[0] - one[1:].mean()) / max(one[1:].std(ddof=1), 1e-12) for one in (t_values, profits))
    as_good = int(np.count_nonzero(t_values[1:] >= t_values[0] - 1e-9))
    lucky = np.quantile(t_values[1:], 1 - SIGNIFICANCE) > _USUAL_BEST or t_values[1:].max() > _RARE_BEST
    ordinary = not (lucky or permuted.std() > _WILDER * real.std())
    return Permutations(len(permuted), as_good, float(score), ordinary, 100 * float(profits[1:].min()))
