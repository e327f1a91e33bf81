"""What a choice among many tries is worth: the number of independent tries that would set the same 5% hurdle.

Luck is simulated from normal variables that have the trials' own correlations, so near copies add nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr, ndtri

from fastcore.checks import Floats, Ints
from fastcore.statistics._panels import finite_panel, unit_columns

SIGNIFICANCE = 0.05
_DRAWS = 2_000
_MOST_TRIES = 1e300

_Scores = NDArray[np.float32]


@dataclass(frozen=True)
class Attempts:
    """A number of trials, and what they are worth once their likeness is allowed for."""

    raw: int = 1
    independent: float = 1.0


@dataclass(frozen=True, eq=False)
class TrialSample:
    """Some of the trials that ran on one market and one range of dates.

    Attributes:
        days: Each day's number since 1970.
        returns: A row for each day and a column for each sampled trial, the columns in random order.
        count: How many trials there were.
        market: Its name, if baskets are to be chosen among markets.
    """

    days: Ints
    returns: Floats
    count: int
    market: str = ""


def chance_of_best(p_value: float, tries: float) -> float:
    """Return the chance that the best of independent tries reaches what one reaches with ``p_value``."""
    return -math.expm1(tries * math.log1p(-p_value)) if p_value < 1 else p_value


def hurdle(tries: float) -> float:
    """Return the standard errors that the best of independent tries with no edge exceeds one time in twenty."""
    return float(-ndtri(-math.expm1(math.log1p(-SIGNIFICANCE) / tries)))


def finalist_tries(place: int, finalists: int) -> float:
    """Return the tries that one finalist answers for, when they were ranked on other days than those that test them.

    The 5% is shared out by 1 / place³, so the shares still add up to it and the likeliest finalist has most.

    >>> [round(finalist_tries(place, 3), 1) for place in (1, 2, 3)]
    [1.2, 9.3, 31.4]
    """
    return place**3 * sum(other**-3.0 for other in range(1, finalists + 1))


def window_tries(days: int, among: int) -> float:
    """Return the tries in picking a run of ``days`` out of a longer one whose results were in view.

    Each further length of the window adds about the square of the hurdle (Pickands' rate for a moving sum).

    >>> window_tries(365, among=365), window_tries(365, among=3 * 365)
    (1.0, 15.0)
    """
    return 1 + 7 * max(among / days - 1, 0.0)


def independent_trials(returns: ArrayLike, sampled_from: int | None = None) -> float:
    """Return how many independent trials would set the same 5% hurdle for the best of them as these columns do.

    ``statistics.effective_trials`` matches the average best instead, which is too kind in the tail when trials are
    alike.

    Args:
        returns: A row for each day and a column for each trial.
        sampled_from: The size of the search, if the columns are a random sample of it. The count then grows on as it
            grew within the sample: in proportion if the trials are unlike, and hardly at all if they fill their space.

    >>> ideas = np.random.default_rng(0).standard_normal((500, 4))
    >>> copies = ideas[:, np.random.default_rng(1).integers(0, 4, 400)]
    >>> round(independent_trials(copies)), round(independent_trials(copies, sampled_from=50_000))
    (4, 4)
    """
    panel = finite_panel("returns", returns, 1)
    scores = unit_columns(panel)
    if scores.shape[1] < 2:
        return 1.0
    luck = _normal_draws(len(scores)) @ scores
    worth = _worth_of_groups(luck, scores.shape[1])
    if sampled_from is None or sampled_from <= panel.shape[1]:
        return worth
    return worth * _growth(luck, worth, sampled_from / panel.shape[1])


def count_trials(samples: Sequence[TrialSample]) -> float:
    """Return the independent trials in several searches, which are alike only as far as their days overlap.

    Args:
        samples: A sample of each search.

    >>> returns = np.random.default_rng(0).standard_normal((200, 1))
    >>> first, again, later = (TrialSample(start + np.arange(200), returns, 1) for start in (0, 0, 200))
    >>> round(count_trials([first, again])), round(count_trials([first, later]))
    (1, 2)
    """
    if len(samples) < 2:
        return sum(independent_trials(one.returns, one.count) for one in samples)
    partial = [one for one in samples if one.count > one.returns.shape[1]]
    unsampled = sum(independent_trials(one.returns, one.count) - independent_trials(one.returns) for one in partial)
    return independent_trials(_on_one_calendar(samples)[1]) + unsampled


def basket_trials(samples: Sequence[TrialSample], chosen: int, days: Ints, unmeasured: int = 0) -> float:
    """Return the independent tries that picking the best ``chosen`` markets, and trading them together, amounts to.

    The choice is replayed: in each draw of luck, the markets are ranked by their best trial on that trial's own
    dates, and the equal basket of the winners is scored on ``days``. A choice on other dates therefore costs nothing.

    Args:
        samples: The trials on each market.
        chosen: How many markets the basket holds.
        days: The days on which the basket is judged.
        unmeasured: Further markets that were tried on those days. They are taken to be unlike all others.

    >>> days, random = np.arange(300), np.random.default_rng(0)
    >>> screen = [TrialSample(days, random.standard_normal((300, 1)), 1, f"S{n}") for n in range(20)]
    >>> basket_trials(screen, 5, days) > 500, round(basket_trials(screen, 20, days))
    (True, 1)
    """
    noise = np.random.default_rng(1).standard_normal((unmeasured, len(days), 1))
    samples = [*samples, *(TrialSample(days, column, 1, f"#{index}") for index, column in enumerate(noise))]
    samples = [one for one in samples if np.ptp(one.returns, axis=0).max() > 0]
    markets = np.array([one.market for one in samples for _ in range(one.returns.shape[1])])
    if len(names := np.unique(markets)) <= chosen:
        return 1.0
    calendar, panel = _on_one_calendar(samples)
    scores = (panel / np.maximum(np.linalg.norm(panel, axis=0), 1e-300)).astype(np.float32)
    draws, rows = _normal_draws(len(scores)), np.arange(_DRAWS)[:, None]
    luck = draws @ scores
    groups = (np.flatnonzero(markets == name) for name in names)
    best_trials = np.column_stack([group[luck[:, group].argmax(axis=1)] for group in groups])
    winners = np.argpartition(luck[rows, best_trials], -chosen, axis=1)[:, -chosen:]
    held = np.zeros_like(luck)
    held[rows, best_trials[rows, winners]] = 1
    judged = np.isin(calendar, days)
    baskets = held @ scores[judged].T
    basket_luck = np.einsum("dt,dt->d", baskets, draws[:, judged]) / np.maximum(np.linalg.norm(baskets, axis=1), 1e-30)
    return _worth(basket_luck, _MOST_TRIES)


@lru_cache(maxsize=2)
def _normal_draws(days: int) -> _Scores:
    """The same draws for every search, so that two counts differ only as the searches do."""
    return np.random.default_rng(0).standard_normal((days, _DRAWS), dtype=np.float32).T


def _worth(bests: _Scores, most: float) -> float:
    log_below = min(float(log_ndtr(float(np.quantile(bests, 1 - SIGNIFICANCE)))), -1 / _MOST_TRIES)
    return float(np.clip(math.log1p(-SIGNIFICANCE) / log_below, 1, most))


def _worth_of_groups(luck: _Scores, size: int) -> float:
    """The worth of ``size`` trials, over all disjoint groups of them. By symmetry the worst stands for a best too."""
    groups = luck[:, : luck.shape[1] // size * size].reshape(len(luck), -1, size)
    return _worth(np.concatenate([groups.max(axis=2), -groups.min(axis=2)]), size)


def _growth(luck: _Scores, worth: float, times: float) -> float:
    """Extend the gains of the last two fourfold steps in size as a geometric series."""
    if luck.shape[1] < 32:
        return times
    sixteenth, quarter = (_worth_of_groups(luck, luck.shape[1] // parts) for parts in (16, 4))
    before, last = math.log(quarter / sixteenth), math.log(worth / quarter)
    if last <= 0:
        return 1.0
    ratio, steps = last / max(before, last), math.log(times, 4)
    return min(times, math.exp(last * (steps if ratio == 1 else ratio * (1 - ratio**steps) / (1 - ratio))))


def _on_one_calendar(samples: Sequence[TrialSample]) -> tuple[Ints, Floats]:
    calendar = np.unique(np.concatenate([one.days for one in samples]))
    blocks = []
    for one in samples:
        blocks.append(np.zeros((len(calendar), one.returns.shape[1])))
        np.add.at(blocks[-1], np.searchsorted(calendar, one.days), one.returns - one.returns.mean(axis=0))
    return calendar, np.hstack(blocks)
