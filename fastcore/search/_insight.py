"""What a finished search says about its parameters."""

import numpy as np

from fastcore.search._search import Searched

_FEWEST_TRIALS = 20
_NEAR = 0.15  # of each axis's range


def importance(searched: Searched) -> dict[str, float] | None:
    """Return the share of the variance in rank that each parameter explains alone, or None with under 20 trials.

    It is the correlation ratio over up to ten slices of the axis, less what chance would explain (epsilon squared).
    Interactions are not counted, so the shares need not sum to 1.

    Args:
        searched: What ``search`` returned.

    >>> from fastcore.search import Scores, Space, search
    >>> space = Space([{"name": "n", "type": "int", "min": 1, "max": 40}])
    >>> def evaluate(trials):
    ...     values = np.array([2 - abs(one["n"] - 30) / 10 for one in trials])
    ...     return Scores(values, values, values, np.full(len(trials), 50))
    >>> found = search(space, evaluate, lambda scores: scores.sharpe, sampler="grid")
    >>> importance(found)["n"] > 0.8
    True
    """
    order = searched.ranking
    if len(order) < _FEWEST_TRIALS or np.ptp(searched.fitness[order]) == 0:
        return None
    _, tied, sizes = np.unique(searched.fitness[order], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(sizes) - sizes / 2)[tied]
    ranks -= ranks.mean()
    shares = {}
    for index, axis in enumerate(searched.space._axes):
        column = searched.points[order, index]
        edges = np.quantile(column, np.linspace(0, 1, min(10, len(order) // 5) + 1)[:-1])
        groups = np.unique(column if axis.options else np.searchsorted(edges, column), return_inverse=True)[1]
        explained = np.sum(np.bincount(groups, ranks) ** 2 / np.bincount(groups)) / np.sum(ranks**2)
        freedom = len(order) - groups.max() - 1
        shares[axis.name] = max(0.0, float(1 - (1 - explained) * (len(order) - 1) / freedom)) if freedom else 0.0
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def stability(searched: Searched) -> dict[str, float] | None:
    """Describe the trials within 15% of each range from the winner, or return None if there are under three.

    A winner whose neighbours do far worse sits on a spike, which is more likely luck than a plateau is.

    Args:
        searched: What ``search`` returned.

    >>> from fastcore.search import Scores, Space, search
    >>> space = Space([{"name": "n", "type": "int", "min": 1, "max": 40}])
    >>> def evaluate(trials):
    ...     values = np.array([2 - abs(one["n"] - 30) / 10 for one in trials])
    ...     return Scores(values, values, values, np.full(len(trials), 50))
    >>> found = search(space, evaluate, lambda scores: scores.sharpe, sampler="grid")
    >>> stability(found)["best_sharpe"]
    2.0
    """
    if not len(searched.ranking):
        return None
    best = searched.ranking[0]
    near = np.arange(len(searched.points)) != best
    for index, axis in enumerate(searched.space._axes):
        low, high = axis.bounds
        reach = 0 if axis.options else max(_NEAR * (high - low), 1 if axis.levels else 0)
        near &= np.abs(searched.points[:, index] - searched.points[best, index]) <= reach
    if np.count_nonzero(near) < 3:
        return None
    scores = searched.scores
    return {
        "neighbours": int(np.count_nonzero(near)),
        "best_sharpe": float(scores.sharpe[best]),
        "neighbours_median_sharpe": float(np.median(np.nan_to_num(scores.sharpe[near]))),
        "neighbours_profitable": float(np.mean(scores.total_return[near] > 0)),
    }
