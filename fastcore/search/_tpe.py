"""Optuna's tree-structured Parzen estimator, asked for a few trials at a time so that they can run side by side."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers._tpe import _truncnorm
from scipy import special

from fastcore.checks import Floats
from fastcore.progress import Progress
from fastcore.search._fitness import Scores
from fastcore.search._space import Axis, Space

_ROUND = 8  # fixed, so that the proposals are the same on any number of cores
_BELOW_ANY_FITNESS = -4.0

optuna.logging.set_verbosity(optuna.logging.WARNING)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
# Optuna, at the version that Jesse pins, spends most of a proposal in pure-Python copies of these SciPy functions.
vars(_truncnorm).update(_ndtr=special.ndtr, _log_ndtr=special.log_ndtr, _ndtri_exp=special.ndtri_exp)


def propose_by_tpe(
    space: Space,
    evaluate: Callable[[list[dict[str, Any]]], Scores],
    rank: Callable[[Scores], Floats],
    count: int,
    seed: int,
    progress: Progress | None,
) -> tuple[Floats, Scores]:
    distributions = {axis.name: _distribution(axis) for axis in space._axes}
    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, n_startup_trials=2 * _ROUND)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    known: dict[tuple[float, ...], float] = {}
    parts = []
    for done in range(0, count, _ROUND):
        trials = [study.ask(distributions) for _ in range(min(_ROUND, count - done))]
        points = [tuple(trial.params[name] for name in distributions) for trial in trials]
        if new := [point for point in dict.fromkeys(points) if point not in known]:
            parts.append(evaluate(space.parameters(np.array(new, dtype=np.float64))))
            known |= zip(new, rank(parts[-1]).tolist(), strict=True)
        for trial, point in zip(trials, points, strict=True):
            study.tell(trial, _BELOW_ANY_FITNESS if math.isnan(known[point]) else known[point])
        if progress:
            progress.advance(len(trials) - len(new))
    return np.array(list(known), dtype=np.float64), Scores.joined(parts)


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.options:
        return CategoricalDistribution(range(len(axis.options)))
    return IntDistribution(0, axis.levels - 1) if axis.levels else FloatDistribution(axis.low, axis.high)
