"""The verdict's ``permutation`` check: the judged strategy again, on markets whose bars are in random order."""

from collections.abc import Sequence

import numpy as np

from fastcore.checks import Floats
from fastcore.verdicts import DailyRecord, Permutations, days_of, permute
from mcp_app.research.evaluation.evaluator import Evaluator
from mcp_app.research.evaluation.returns import permuted_returns, resampler_of
from mcp_app.research.runs import Run

MOST_CHEAP, MOST_COSTLY = 159, 39


def permutations_of(
    evaluator: Evaluator, ranges: list[Run], real: DailyRecord, tries: float, most: int
) -> Permutations:
    """Permute each of ``ranges`` apart, and score them together on the days of ``real``."""
    resamplers = [resampler_of(run) for run in ranges]

    def on_real_days(pieces: Sequence[tuple[Floats, Floats] | None]) -> Floats:
        finished = [piece for piece in pieces if piece]
        if len(finished) < len(pieces):
            return np.full(len(real), np.nan)
        days = np.concatenate([days_of(times) for times, _ in finished])
        returns = np.concatenate([returns for _, returns in finished])
        return returns[np.searchsorted(days, real.days).clip(max=len(days) - 1)]

    def run(start: int, stop: int) -> Floats:
        evaluator.progress.stage("Running it on permuted markets", (stop - start) * len(ranges))
        parts = [
            permuted_returns(evaluator, one, resampler, seed, range(start, stop))
            for seed, (one, resampler) in enumerate(zip(ranges, resamplers, strict=True))
        ]
        return np.array([on_real_days(pieces) for pieces in zip(*parts, strict=True)])

    return permute(real.returns, run, tries, most)
