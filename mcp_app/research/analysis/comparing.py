"""``compare_runs``: runs side by side, what differed in their inputs, and whether their gap is more than noise."""

import json
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.metrics import daily_returns
from fastcore.statistics import block_length, bootstrap_means
from fastcore.times import DAY_MS
from mcp_app.research.analysis.models import CompareArguments, ComparedRun, Comparison, Gap
from mcp_app.research.models import Headline, NetFigures
from mcp_app.research.track_records import KINDS, NO_NET, TrackRecord, track_record
from mcp_app.workspace.results import Results, SavedResult

_RESAMPLES = 4000
_FEWEST_DAYS = 30
_METHOD = (
    "Each run's annual Sharpe against the first's, by a stationary bootstrap of daily returns, paired where the runs"
    " share most days. p_value is two-sided and allows for these comparisons only, not for any search before them."
)


def compare(args: CompareArguments, results: Results) -> Comparison:
    saved = [results.get(result_id, KINDS) for result_id in args.result_ids]
    records, inputs = [track_record(results, result) for result in saved], list(map(_inputs, saved))
    values = {name: [one.get(name) for one in inputs] for name in dict.fromkeys(name for one in inputs for name in one)}
    old = [result.id for result, record in zip(saved, records, strict=True) if not record.net]
    by_net = not old and ("costs" in values or any(one.net and one.net.ambiguous_trades for one in records))
    first, *others = [(record.after_costs if by_net else None) or record for record in records]
    return Comparison(
        runs=[
            ComparedRun(
                result_id=result.id,
                period=record.period,
                metrics=Headline.of(record.metrics),
                net=record.net and NetFigures.of(record.net),
            )
            for result, record in zip(saved, records, strict=True)
        ],
        differences={name: row for name, row in values.items() if len(set(map(json.dumps, row))) > 1},
        noise=[
            _gap(first, other, len(others), args.seed).replace(result_id=result.id, against=saved[0].id)
            for result, other in zip(saved[1:], others, strict=True)
        ],
        compared_by="net" if by_net else "metrics",
        method=_METHOD,
        seed=args.seed,
        warnings=[f"{', '.join(old)}: {NO_NET}"] * bool(old),
    )


def _inputs(result: SavedResult) -> dict[str, Any]:
    described = {name: value for name, value in result.describe().items() if name not in ("result_id", "created_at")}
    settings = dict(result.subject.inputs["recipe"]["settings"])
    given = settings.pop("hyperparameters")
    used = next(
        filter(None, map(result.summary.get, ("hyperparameters", "best_parameters", "recommended_parameters"))), given
    )
    hashes = {f"{name}_hash": result.subject.inputs["hashes"][name][:8] for name in ("code", "data")}
    return described | settings | hashes | {f"hyperparameters.{name}": value for name, value in used.items()}


def _gap(first: TrackRecord, other: TrackRecord, comparisons: int, seed: int) -> Gap:
    series = [daily_returns(record.equity) for record in (first, other)]
    _, *shared = np.intersect1d(first.times[:-1] // DAY_MS, other.times[:-1] // DAY_MS, return_indices=True)
    paired = len(shared[0]) >= 0.8 * max(map(len, series))
    if paired:
        series = [returns[days] for returns, days in zip(series, shared, strict=True)]
    if min(map(len, series)) < _FEWEST_DAYS or not all(np.ptp(returns) > 0 for returns in series):
        return Gap(exceeds_noise=None, reason=f"Each run needs {_FEWEST_DAYS} days of returns that vary.")
    block = max(1.0, *(block_length(returns).stationary for returns in series))
    observed, drawn = [], []
    for index, (record, returns) in enumerate(zip((first, other), series, strict=True)):
        moments, scale = np.column_stack([returns, returns**2]), np.sqrt(record.metrics.annualization)
        observed.append(float(_sharpe(moments.mean(axis=0))) * scale)
        # One seed draws the same days for both.
        drawn.append(_sharpe(bootstrap_means(moments, _RESAMPLES, block, seed=seed + (0 if paired else index))) * scale)
    difference, spread = observed[1] - observed[0], drawn[1] - drawn[0]
    as_far = np.count_nonzero(np.abs(spread - difference) >= abs(difference))
    p_value = min(1.0, comparisons * (1 + as_far) / (1 + _RESAMPLES))
    return Gap(
        sharpe_difference=difference,
        interval_95=np.percentile(spread, [2.5, 97.5]).tolist(),
        p_value=p_value,
        exceeds_noise=bool(p_value < 0.05),
        paired=paired,
    )


def _sharpe(moments: Floats) -> Floats:
    mean, square = moments[..., 0], moments[..., 1]
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return np.divide(mean, deviation, out=np.zeros_like(deviation), where=deviation > 1e-12)
