"""Several backtests at once, where one failure spoils no other."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import ValidationError

from fastcore.errors import InvalidInput, LimitExceeded
from mcp_app.research.arguments import DateArguments, RunArguments
from mcp_app.research.backtests.running import run_backtest
from mcp_app.research.runs import plan_run
from mcp_app.tools.envelope import error_fields, invalid_arguments
from mcp_app.tools.registry import Call
from mcp_app.workspace.results import Subject, headline

_MOST_WITH_ALL_METRICS = 5
_BEST = {
    "best_sharpe": "sharpe_ratio",
    "best_return": "net_profit_percentage",
    "lowest_drawdown": "max_drawdown",  # negative, so the largest is the shallowest
    "most_trades": "total_trades",
}


class _OneRun(RunArguments, DateArguments):
    split_date: str | None = None


def run_batch(call: Call, shared: dict[str, Any], runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    names = [str(run.get("name") or f"run_{number}")[:60] for number, run in enumerate(runs, 1)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InvalidInput(f"Two runs are named '{repeated[0]}'. Give each its own name.")
    if len(runs) > (most := call.app.settings.limits.max_jesse_runs):
        message = f"This needs {len(runs)} Jesse runs, and max_jesse_runs is {most}. Send fewer."
        raise LimitExceeded(message, limit=most, jesse_runs=len(runs))
    planned: list[Subject] = []

    def attempt(name: str, own: dict[str, Any]) -> dict[str, Any]:
        row = {"name": name, "success": False, "result_id": None, "metrics": None, "error": None}
        try:
            call.progress.check()
            args = _merged(shared, own)
            run = plan_run(call.app, args, args.start_date, args.end_date)
            backtest = run_backtest(call, run, args.split_date, tool="backtest_batch")
            planned.append(run.subject)
            summary = backtest.summary
            row |= {"success": True, "result_id": backtest.result_id, "metrics": summary["metrics"]}
            row |= {period: headline(summary[period]) for period in ("in_sample", "out_of_sample")}
            row |= {key: summary[key] for key in ("overfitting_warning", "warnings")} | {"cached": backtest.cached}
        except Exception as error:
            row["error"] = error_fields(error)
        call.progress.advance()
        return row

    call.progress.stage("Backtesting in Jesse", len(runs))
    with ThreadPoolExecutor(call.app.executor.slots + 1) as threads:  # one more loads while the others run
        rows = list(threads.map(attempt, names, runs))
    summary = {
        "engine": "jesse",
        "succeeded": len(planned),
        "failed": len(rows) - len(planned),
        "comparison": _compare(rows),
    }
    result_id = (
        call.app.results.save("backtest_batch", _joined(planned), summary, {"results": rows}) if planned else None
    )
    if len(rows) <= _MOST_WITH_ALL_METRICS:
        return {"result_id": result_id, **summary, "results": rows}
    note = "Each run shows its headline metrics. result_get has the rest, and each run's warnings."
    return {"result_id": result_id, **summary, "results": [_brief(row) for row in rows], "warnings": [note]}


def _merged(shared: dict[str, Any], own: dict[str, Any]) -> _OneRun:
    own = {key: value for key, value in own.items() if key != "name" and value is not None}
    replaced = ("strategy", "symbol") if "routes" in own else ("routes",) if "strategy" in own else ()
    values = {key: value for key, value in shared.items() if key not in replaced} | own
    try:
        args = _OneRun.model_validate(values)
    except ValidationError as error:
        raise invalid_arguments(error) from None
    if "hyperparameters" in own and not {"strategy", "routes"} & set(own):
        both = (shared.get("hyperparameters") or {}) | (args.hyperparameters or {})
        return args.model_copy(update={"hyperparameters": both})
    return args


def _compare(rows: list[dict[str, Any]]) -> dict[str, str | None]:
    """Name the best run by each measure. A run with no trades, or no value, wins nothing."""
    traded = [row for row in rows if row["success"] and row["metrics"]["total_trades"]]

    def best(metric: str) -> str | None:
        rated = [row for row in traded if row["metrics"][metric] == row["metrics"][metric]]
        return max(rated, key=lambda row: row["metrics"][metric])["name"] if rated else None

    return {title: best(metric) for title, metric in _BEST.items()}


def _brief(row: dict[str, Any]) -> dict[str, Any]:
    brief = {key: row[key] for key in ("name", "success", "result_id", "metrics", "error")}
    if not row["success"]:
        return brief | {"error": row["error"] | {"message": row["error"]["message"][:300], "detail": {}}}
    later = row["out_of_sample"]
    return brief | {
        "metrics": headline(row["metrics"]),
        "out_of_sample": {key: later[key] for key in ("net_profit_percentage", "sharpe_ratio")},
    }


def _joined(subjects: list[Subject]) -> Subject:
    def every(field: str) -> str:
        return ",".join(sorted({part for one in subjects for part in (getattr(one, field) or "").split(",") if part}))

    first_ms, last_ms = min(one.start_ms for one in subjects), max(one.end_ms for one in subjects)
    return Subject(every("strategy") or None, every("exchange"), every("symbol"), every("timeframe"), first_ms, last_ms)
