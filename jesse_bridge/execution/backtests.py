"""Jesse backtests through an executor."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from fastcore.errors import CodedError
from fastcore.fills import FILL
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import BacktestJob, BacktestOutcome, Executor, Reply, Task

_ROUTES_PER_TIMEOUT = 25  # Jesse takes as long for a route in a portfolio as for one alone


def run_backtest(executor: Executor, job: BacktestJob, progress: Progress | None = None) -> BacktestOutcome:
    return read_outcome(executor.run(backtest_task(job), progress))


def run_backtests(
    executor: Executor, jobs: Iterable[BacktestJob], progress: Progress | None = None, cores: int | None = None
) -> Iterator[BacktestOutcome | CodedError]:
    """Yield each job's outcome or failure, in order. ``jobs`` is drawn on only as workers come free."""
    for reply in executor.map(map(backtest_task, jobs), progress, cores):
        try:
            yield reply if isinstance(reply, CodedError) else read_outcome(reply)
        except CodedError as error:
            yield error


def backtest_task(job: BacktestJob, handler: str = "backtest", timeout: float | None = None, **extra: Any) -> Task:
    """Return the task for a job, in the form that ``worker.simulation.simulate`` takes."""
    payload = {
        "exchange": job.exchange,
        "account": asdict(job.account),
        "routes": [asdict(route) for route in job.routes],
        "data_routes": job.data_routes,
        "symbols": [market.symbol for market in job.markets],
        "hyperparameters": job.hyperparameters or {},
        **extra,
    }
    arrays = {f"candles:{market.symbol}": market.candles for market in job.markets}
    arrays |= {f"warmup:{market.symbol}": market.warmup for market in job.markets}
    if reads_funding(job):
        arrays |= {f"funding:{market.symbol}": market.funding for market in job.markets}
    return Task(handler, payload, arrays, timeout, max(1, len(job.routes) / _ROUTES_PER_TIMEOUT))


def reads_funding(job: BacktestJob) -> bool:
    """Whether a strategy asks for the markets' funding, which Jesse itself does not keep."""
    return any("funding_events" in route.source for route in job.routes)


def read_outcome(reply: Reply) -> BacktestOutcome:
    """Rebuild an outcome. The reply came from a process that ran strategy code, so its shape is not taken on trust."""
    payload = reply.payload
    try:
        equity, equity_times = reply.arrays["equity"]
        trades = _records(payload["trade_keys"], payload["trades"])
        for trade in trades:
            trade["orders"] = _records(payload["order_keys"], trade["orders"])
        return BacktestOutcome(
            metrics=dict(payload["metrics"]),
            trades=trades,
            equity=equity,
            equity_times=equity_times,
            hyperparameters=dict(payload["hyperparameters"]),
            logs=[str(line) for line in payload["logs"]],
            hints=[str(hint) for hint in payload["hints"]],
            seconds=float(payload["seconds"]),
            fills=reply.arrays["fills"].reshape(-1).view(FILL),
            entries_scaled=int(payload["entries_scaled"]),
            entries_skipped=int(payload["entries_skipped"]),
        )
    except (KeyError, TypeError, ValueError):
        raise CodedError("execution_failed", "The worker's answer is not a backtest's result.") from None


def _records(keys: list[str], rows: list[list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(keys, row, strict=True)) for row in rows]
