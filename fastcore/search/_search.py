"""The search loop. Its proposals depend only on the seed and on earlier scores, never on the number of cores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput
from fastcore.progress import Progress
from fastcore.search._fitness import Scores
from fastcore.search._space import Space

Evaluate = Callable[[list[dict[str, Any]]], Scores]


@dataclass(frozen=True)
class Searched:
    """The distinct trials of one search, in the order tried."""

    space: Space
    points: Floats
    scores: Scores
    fitness: Floats
    proposed: int  # with TPE's repeats

    @cached_property
    def ranking(self) -> Ints:
        """The trials that have a fitness, best first; of equals, the earlier."""
        return np.argsort(-self.fitness, kind="stable")[: np.count_nonzero(~np.isnan(self.fitness))]

    def parameters(self, trial: int) -> dict[str, Any]:
        """Return one trial's full set of values, by its position."""
        return self.space.parameters(self.points[trial : trial + 1])[0]


def planned_trials(space: Space, sampler: str, max_trials: int) -> int:
    """Return how many distinct trials a search can make at most.

    Args:
        space, sampler, max_trials: As for ``search``.

    >>> planned_trials(Space([{"name": "n", "type": "int", "min": 1, "max": 40}]), "random", 100)
    40
    """
    return len(space.grid(max_trials)) if sampler == "grid" else int(min(max_trials, space.size))


def search(
    space: Space,
    evaluate: Evaluate,
    rank: Callable[[Scores], Floats],
    *,
    sampler: str = "tpe",
    max_trials: int = 100,
    seed: int = 0,
    batch_size: int = 10_000,
    progress: Progress | None = None,
) -> Searched:
    """Propose parameter sets, and have them scored in batches. No set is evaluated twice.

    Args:
        space, sampler, max_trials: Where to look; by ``tpe``, ``random`` or ``grid``; and how many sets to propose.
        evaluate, rank: The one scores a batch, and the other turns scores into fitness.
        seed: The same one gives the same proposals.
        batch_size: The most sets in a batch. TPE chooses its own.
        progress: Advanced here for repeats. ``evaluate`` advances it for the trials that it runs.

    >>> space = Space([{"name": "n", "type": "int", "min": 1, "max": 40}])
    >>> def evaluate(trials):
    ...     values = np.array([2 - abs(one["n"] - 30) / 10 for one in trials])
    ...     return Scores(values, values, values, np.full(len(trials), 50))
    >>> found = search(space, evaluate, lambda scores: scores.sharpe, sampler="grid")
    >>> found.parameters(found.ranking[0])
    {'n': 30}
    """
    if sampler not in ("tpe", "random", "grid") or max_trials < 1:
        raise InvalidInput(f"Use sampler tpe, random or grid with 1 trial or more, not {sampler!r} with {max_trials}.")
    if sampler == "tpe" and space.size > max_trials:  # a space that can be tried whole needs no guide
        from fastcore.search._tpe import propose_by_tpe

        points, scores = propose_by_tpe(space, evaluate, rank, max_trials, seed, progress)
        return Searched(space, points, scores, rank(scores), max_trials)
    points = space.grid(max_trials) if sampler == "grid" else space.random(max_trials, seed)
    batches = (points[start : start + batch_size] for start in range(0, len(points), batch_size))
    scores = Scores.joined([evaluate(space.parameters(batch)) for batch in batches])
    return Searched(space, points, scores, rank(scores), len(points))
