"""Hansen's test for superior predictive ability (2005), studentised."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastcore.errors import InvalidInput
from fastcore.progress import Progress
from fastcore.statistics._bootstrap import chosen_block, chunks, mean_errors, resample_weights
from fastcore.statistics._panels import finite_panel, varies


@dataclass(frozen=True)
class SuperiorAbility:
    """The answer of ``superior_predictive_ability``."""

    p_value: float  # Hansen's consistent one, which clearly bad trials cannot dilute
    lower: float  # its bounds: every losing trial taken to be truly bad,
    upper: float  # and none, as in White's Reality Check
    statistic: float  # the best trial's t-value
    best: int | None  # its column; None if no column varies
    block_size: float


def superior_predictive_ability(
    returns: ArrayLike,
    count: int = 1_000,
    block_size: float | None = None,
    *,
    seed: int = 0,
    progress: Progress | None = None,
) -> SuperiorAbility:
    """Test the null hypothesis that no column's expected return is above zero.

    Subtract a benchmark's returns first to test against it. Columns that do not vary have no t-value and are left out.
    A p-value is (1 + resamples at least as good) / (1 + resamples).

    Args:
        returns: A column for each trial.
        count, block_size, seed, progress: As for ``bootstrap_means``.

    >>> noise = np.random.default_rng(0).normal(0, 0.01, (1000, 20))
    >>> noise[:, 7] += 0.005
    >>> found = superior_predictive_ability(noise)
    >>> found.best, found.p_value < 0.01
    (7, True)
    """
    panel = finite_panel("returns", returns, 3)
    if count < 1:
        raise InvalidInput(f"count must be at least 1, not {count}.")
    columns = np.flatnonzero(varies(panel))
    if not len(columns):
        return SuperiorAbility(math.nan, math.nan, math.nan, math.nan, None, math.nan)
    panel = panel if len(columns) == panel.shape[1] else panel[:, columns]
    periods, block, means = len(panel), chosen_block(panel, block_size), panel.mean(axis=0)

    # Centred, and then studentised, single precision is ample and doubles the speed of the product.
    scores = np.subtract(panel, means, out=np.empty(panel.shape, np.float32), casting="same_kind")
    errors = mean_errors(scores, block)
    scores /= errors.astype(np.float32)
    t_values = means / errors
    statistic = float(t_values.max())
    clearly_bad = t_values < -math.sqrt(2 * math.log(math.log(periods)))
    centres = (np.where(clearly_bad, t_values, 0.0), np.minimum(t_values, 0.0), np.zeros_like(t_values))
    hurdles = [(statistic - centre).astype(np.float32) for centre in centres]

    as_good = np.zeros(3)
    for start, stop in chunks(count, panel):
        drawn = resample_weights(periods, block, seed, start, stop).astype(np.float32) @ scores
        as_good += [np.count_nonzero((drawn >= hurdle).any(axis=1)) for hurdle in hurdles]
        if progress:
            progress.advance(stop - start)
    p_value, lower, upper = ((1 + as_good) / (1 + count)).tolist() if statistic > 0 else (1.0, 1.0, 1.0)
    return SuperiorAbility(p_value, lower, upper, statistic, int(columns[t_values.argmax()]), block)
