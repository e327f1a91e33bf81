"""A quick look at what follows each condition. It only sets the order in which the simplest rules are simulated."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastcore.checks import Floats
from fastcore.discovery._candidates import Candidate

HORIZONS = (1, 4, 24)  # bars


class Promise:
    """For each row of signals and each horizon: the sum of the later returns beyond their mean, and its variance."""

    def __init__(self, closes: Sequence[Floats]) -> None:
        self._later = [np.array([_later_returns(one, bars) for bars in HORIZONS]) for one in closes]
        self._variances = [one.var(axis=1) for one in self._later]
        self._sums: dict[int, Floats] = defaultdict(partial(np.zeros, len(HORIZONS)))
        self._spreads = self._sums.copy()

    def add(self, row: int, route: int, holds: NDArray[np.bool_]) -> None:
        count, spells = np.count_nonzero(holds), np.count_nonzero(holds[1:] > holds[:-1])
        self._sums[row] += np.einsum("hb,b->h", self._later[route], holds.astype(np.float64))
        # The returns after neighbouring bars overlap, so a spell says less than its length.
        self._spreads[row] += count * np.minimum(HORIZONS, count / max(spells, 1)) * self._variances[route]

    def __call__(self, candidate: Candidate) -> float:
        """Return about the t statistic, before costs, of a candidate with one condition."""
        row, horizon = 2 * candidate.conditions[0], HORIZONS.index(candidate.exit.bars or 1)
        total = spread = 0.0
        for side, mirrored in candidate.sides.items():
            total += self._sums[row + mirrored][horizon] * (1 if side == "long" else -1)
            spread += self._spreads[row + mirrored][horizon]
        return total / math.sqrt(spread) if spread else 0.0


def _later_returns(closes: Floats, bars: int) -> Floats:
    logs = np.log(closes)
    returns = np.nan_to_num(logs[np.minimum(np.arange(len(logs)) + bars, len(logs) - 1)] - logs, posinf=0, neginf=0)
    return returns - returns.mean()
