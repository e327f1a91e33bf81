"""The tree-structured Parzen estimator of rustuna, asked for trials in rounds so that they can run side by side."""

from collections.abc import Callable, Iterator, Mapping
from itertools import cycle
from typing import Any

import numpy as np
import rustuna
from rustuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from fastcore.checks import Floats
from fastcore.progress import Progress
from fastcore.search._fitness import Scores
from fastcore.search._space import Axis, Space

Point = tuple[float, ...]

_ROUND = 8  # at least; it never depends on the number of cores
_RANDOM_START = 16
_BELOW_ANY_FITNESS = -4.0
# A proposal costs time for each trial that its study holds. So a full study hands over to a new one, which starts from
# the best trials and an even sample of the others.
_FULL, _KEPT_BEST, _KEPT_OTHERS = 192, 32, 64


def propose_by_tpe(
    space: Space,
    evaluate: Callable[[list[dict[str, Any]]], Scores],
    rank: Callable[[Scores], Floats],
    count: int,
    seed: int,
    progress: Progress | None,
) -> tuple[Floats, Scores]:
    drawn: Iterator[Point] = cycle(map(tuple, space.random(count, seed).tolist()))
    known: dict[Point, float] = {}
    parts = []

    def score(points: list[Point]) -> None:
        if new := [point for point in dict.fromkeys(points) if point not in known]:
            parts.append(evaluate(space.parameters(np.array(new, dtype=np.float64))))
            known.update(zip(new, np.nan_to_num(rank(parts[-1]), nan=_BELOW_ANY_FITNESS).tolist(), strict=True))
        if progress:
            progress.advance(len(points) - len(new))

    done = min(_RANDOM_START, count)
    score([next(drawn) for _ in range(done)])
    while done < count:
        study, held = _study(space, known, (seed + done) % 2**32)
        while done < count and held < _FULL:
            trials = [study.ask() for _ in range(min(max(_ROUND, min(done // 16, 48)), count - done))]
            points = [tuple(_suggest(trial, axis) for axis in space._axes) for trial in trials]
            allowed = space.allows(np.array(points, dtype=np.float64))
            score([point if legal else next(drawn) for point, legal in zip(points, allowed, strict=True)])
            for trial, point in zip(trials, points, strict=True):
                study.tell(trial.number, known.get(point, _BELOW_ANY_FITNESS))
            done, held = done + len(trials), held + len(trials)
    return np.array(list(known), dtype=np.float64), Scores.joined(parts)


def _study(space: Space, known: Mapping[Point, float], seed: int) -> tuple[Any, int]:
    """Return a study that has learnt from what is known, and the number of trials that it holds."""
    sampler = rustuna.samplers.TPESampler(seed=seed, multivariate=True, n_startup_trials=1)
    study = rustuna.create_study(direction="maximize", sampler=sampler)
    ranked = sorted(known, key=known.__getitem__, reverse=True)
    kept = ranked[:_KEPT_BEST] + ranked[_KEPT_BEST :: len(ranked) // _KEPT_OTHERS + 1]
    distributions = {axis.name: _distribution(axis) for axis in space._axes}
    for point in kept:
        values = {axis.name: int(at) if axis.levels else at for axis, at in zip(space._axes, point, strict=True)}
        study.add_trial(rustuna.trial.create_trial(value=known[point], params=values, distributions=distributions))
    return study, len(kept)


def _distribution(axis: Axis) -> Any:
    if axis.options:
        return CategoricalDistribution(list(range(len(axis.options))))
    return IntDistribution(0, axis.levels - 1) if axis.levels else FloatDistribution(axis.low, axis.high)


def _suggest(trial: Any, axis: Axis) -> float:
    if axis.options:
        return trial.suggest_categorical(axis.name, list(range(len(axis.options))))
    return trial.suggest_int(axis.name, *axis.bounds) if axis.levels else trial.suggest_float(axis.name, *axis.bounds)
