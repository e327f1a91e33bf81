"""Daily returns of many runs, for the statistics that weigh a search or a strategy against luck."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.engine import PreparedMarket
from fastcore.errors import CodedError
from fastcore.metrics import daily_returns
from fastcore.montecarlo import Resampler
from fastcore.times import timeframe_minutes
from mcp_app.research.evaluation.compiled import simulator_of
from mcp_app.research.evaluation.evaluator import Evaluator
from mcp_app.research.runs import Run


def is_cheap(evaluator: Evaluator, run: Run) -> bool:
    """Whether a new market or set of parameters needs nothing of Jesse."""
    return evaluator.compiled is not None and not evaluator.compiled.needs_workers(run)


def trial_returns(evaluator: Evaluator, run: Run, trials: Sequence[Mapping[str, Any]]) -> tuple[Floats, Floats]:
    """Return the compiled engine's sampling times, and a column of returns for each trial. A failed one is flat."""
    assert evaluator.compiled
    prepared = evaluator.compiled.prepare(run)
    batch = simulator_of(run).run_batch(prepared, trials, returns=True, progress=evaluator.progress)
    assert batch.returns is not None
    return prepared.equity_times, np.nan_to_num(batch.returns.T)


def resampler_of(run: Run) -> Resampler:
    return Resampler(run.job.markets, min(timeframe_minutes(route.timeframe) for route in run.job.routes))


def permuted_run(run: Run, resampler: Resampler, seed: int, index: int) -> Run:
    return run.with_markets([path.build() for path in resampler.permute(seed, index)])


def permuted_market(original: PreparedMarket, resampler: Resampler, seed: int, index: int) -> PreparedMarket:
    paths = resampler.permute(seed, index)
    if resampler.by_bars:
        return original.resampled([path.source for path in paths], [path.scale for path in paths])
    return original.with_markets([path.build() for path in paths])


def permuted_returns(
    evaluator: Evaluator, run: Run, resampler: Resampler, seed: int, which: range
) -> list[tuple[Floats, Floats] | None]:
    """Return the run's sampling times and returns on each of these permuted markets, or None where it failed."""
    if not evaluator.compiled:
        outcomes = evaluator.jesse.backtest(permuted_run(run, resampler, seed, index).job for index in which)
        return [
            None if isinstance(one, CodedError) else (one.equity_times, daily_returns(one.equity)) for one in outcomes
        ]
    original = evaluator.compiled.prepare(run)
    batch = simulator_of(run).run_markets(
        lambda index: permuted_market(original, resampler, seed, which[index]),
        len(which),
        run.job.hyperparameters,
        returns=True,
        progress=evaluator.progress,
    )
    assert batch.returns is not None
    return [
        None if failed else (original.equity_times, row)
        for row, failed in zip(batch.returns, batch.failed, strict=True)
    ]
