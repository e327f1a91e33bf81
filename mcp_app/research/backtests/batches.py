"""Several backtests at once, where one failure spoils no other."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import ValidationError

from fastcore.errors import InvalidInput, LimitExceeded
from mcp_app.research.backtests.models import BatchArguments, BatchResult, BatchRun, ReturnAndSharpe, SplitRunArguments
from mcp_app.research.backtests.running import Backtester
from mcp_app.research.costs import deciding
from mcp_app.research.models import Headline
from mcp_app.research.planning import Planner
from mcp_app.workspace.failures import Failure, error_fields, invalid_arguments
from mcp_app.workspace.results import Subject

_MOST_WITH_ALL_METRICS = 5
_MOST_SYMBOL_ROWS = 64
_REPLACES = {
    "routes": ("strategy", "symbol", "symbols", "max_positions"),
    "strategy": ("routes",),
    "symbol": ("symbols", "max_positions"),
    "symbols": ("symbol",),
}
_BEST = {
    "best_sharpe": "sharpe_ratio",
    "best_return": "net_profit_percentage",
    "lowest_drawdown": "max_drawdown",  # negative, so the largest is the shallowest
    "most_trades": "total_trades",
}


def backtest_batch(args: BatchArguments, planner: Planner, backtester: Backtester) -> BatchResult:
    runs, progress = args.runs, backtester.progress
    shared = args.model_dump(
        exclude={"runs", *(BatchArguments.model_fields.keys() - SplitRunArguments.model_fields)}, exclude_none=True
    )
    names = [str(run.get("name") or f"run_{number}")[:60] for number, run in enumerate(runs, 1)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InvalidInput(f"Two runs are named '{repeated[0]}'. Give each its own name.")
    if len(runs) > (most := planner.settings.limits.max_jesse_runs):
        message = f"This needs {len(runs)} Jesse runs, and max_jesse_runs is {most}. Send fewer."
        raise LimitExceeded(message, limit=most, jesse_runs=len(runs))
    planned: list[Subject] = []
    by_net: list[bool] = []

    def attempt(name: str, own: dict[str, Any]) -> BatchRun:
        try:
            progress.check()
            one = _merged(shared, own)
            run = planner.plan(one, one.start_date, one.end_date)
            done = backtester.run(run, one.split_date, tool="backtest_batch")
        except Exception as error:
            return BatchRun(
                name=name, success=False, result_id=None, metrics=None, error=Failure(**error_fields(error))
            )
        finally:
            progress.advance()
        planned.append(run.subject)
        assert done.summary.net
        by_net.append(deciding(run, done.summary.metrics, done.summary.net) is done.summary.net)
        periods = {name: Headline.of(getattr(done.summary, name)) for name in ("in_sample", "out_of_sample")}
        about = {"name": name, "success": True, "result_id": done.result_id, "error": None, "cached": done.cached}
        return BatchRun.of(done.summary.given() | periods | about)

    progress.stage("Backtesting in Jesse", len(runs))
    with ThreadPoolExecutor(backtester.executor.slots + 1) as threads:  # one more loads while the others run
        rows = list(threads.map(attempt, names, runs))
    summary = BatchResult(
        engine="jesse",
        succeeded=len(planned),
        failed=len(rows) - len(planned),
        comparison=_compare(rows, any(by_net)),
        ranked_by="net" if any(by_net) else "metrics",
    )
    saved = backtester.results.save("backtest_batch", _joined(planned), summary, {"results": rows}) if planned else None
    if len(rows) <= _MOST_WITH_ALL_METRICS and sum(len(row.by_symbol or ()) for row in rows) <= _MOST_SYMBOL_ROWS:
        return summary.replace(result_id=saved, results=rows)
    note = "Each run shows its headline metrics. result_get has the rest, and each run's warnings."
    return summary.replace(result_id=saved, results=[_brief(row) for row in rows], warnings=[note])


def _merged(shared: dict[str, Any], own: dict[str, Any]) -> SplitRunArguments:
    own = {key: value for key, value in own.items() if key != "name" and value is not None}
    replaced = {name for key in own for name in _REPLACES.get(key, ())}
    values = {key: value for key, value in shared.items() if key not in replaced} | own
    try:
        args = SplitRunArguments.model_validate(values)
    except ValidationError as error:
        raise invalid_arguments(error) from None
    if "hyperparameters" in own and not {"strategy", "routes"} & set(own):
        both = (shared.get("hyperparameters") or {}) | (args.hyperparameters or {})
        return args.model_copy(update={"hyperparameters": both})
    return args


def _compare(rows: list[BatchRun], by_net: bool) -> dict[str, str | None]:
    """Name the best run by each measure. A run with no trades, or no value, wins nothing."""
    traded = {
        row.name: row.metrics.given() | (row.net.given() if by_net and row.net else {})
        for row in rows
        if row.metrics and row.metrics.total_trades
    }

    def best(metric: str) -> str | None:
        rated = {name: value for name, metrics in traded.items() if not math.isnan(value := metrics[metric])}
        return max(rated, key=rated.__getitem__, default=None)

    return {title: best(metric) for title, metric in _BEST.items()}


def _brief(row: BatchRun) -> BatchRun:
    if row.error:
        return row.replace(error=row.error.replace(message=row.error.message[:300], detail={}))
    assert row.metrics and row.out_of_sample and row.net
    metrics, later = Headline.of(row.metrics), ReturnAndSharpe.of(row.out_of_sample)
    return BatchRun(
        name=row.name,
        success=True,
        result_id=row.result_id,
        metrics=metrics,
        net=ReturnAndSharpe.of(row.net),
        error=None,
        out_of_sample=later,
    )


def _joined(subjects: list[Subject]) -> Subject:
    def every(field: str) -> str:
        return ",".join(sorted({part for one in subjects for part in (getattr(one, field) or "").split(",") if part}))

    first_ms, last_ms = min(one.start_ms for one in subjects), max(one.end_ms for one in subjects)
    return Subject(every("strategy") or None, every("exchange"), every("symbol"), every("timeframe"), first_ms, last_ms)
