"""Runs in Jesse. Every one of a call passes through here, which is how ``max_jesse_runs`` holds."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from fastcore.errors import CodedError, LimitExceeded
from fastcore.metrics import objective as objective_value
from fastcore.progress import Progress
from fastcore.times import DAY_MS, timeframe_minutes
from jesse_bridge.execution.backtests import run_backtests
from jesse_bridge.execution.jobs import BacktestJob, BacktestOutcome, Executor
from mcp_app.research.costs import net_of
from mcp_app.research.runs import Run
from mcp_app.workspace.settings import Limits

Outcome = BacktestOutcome | CodedError  # a result, or the reason why there is none


class JesseEngine:
    name = "jesse"
    batch_size = 16

    def __init__(self, limits: Limits, executor: Executor, progress: Progress, cores: int | None = None) -> None:
        self._limits = limits
        self._executor = executor
        self._progress = progress
        self._cores = cores
        self._seconds_a_day: list[float] = []
        self.runs = 0

    def reserve(self, run: Run, count: int, advice: str = "Ask for less") -> None:
        """Refuse at once if ``count`` more runs would pass the limit."""
        if self.runs + count > (most := self._limits.max_jesse_runs):
            raise self.too_many(run, self.runs + count, "max_jesse_runs", most, advice)

    def too_many(self, run: Run, count: int, setting: str, most: int, advice: str) -> LimitExceeded:
        seconds = self.estimate_seconds(run, count)
        message = f"This needs {count:,} Jesse runs, roughly {spoken(seconds)}, and {setting} is {most:,}. {advice}."
        return LimitExceeded(message, limit=most, jesse_runs=count, estimated_seconds=round(seconds))

    def estimate_seconds(self, run: Run, count: int) -> float:
        """From this call's own runs if it has made any; otherwise from the size of the run, which is rough."""
        if self._seconds_a_day:
            each = float(np.mean(self._seconds_a_day)) * _days(run.job)
        else:
            bars = sum(_days(run.job) * 1440 / timeframe_minutes(route.timeframe) for route in run.job.routes)
            each = 0.03 + 6e-5 * bars + 3e-7 * sum(len(market.candles) for market in run.job.markets)
        slots = self._executor.slots
        return each * math.ceil(count / min(self._cores or slots, slots))

    def backtest(self, jobs: Iterable[BacktestJob]) -> Iterator[Outcome]:
        """Yield each job's outcome or failure, in order, advancing the call's progress."""
        for outcome in self._outcomes(jobs, self._progress):
            self.runs += 1
            self._progress.advance()
            yield outcome

    def begin(self, job: BacktestJob, scope: Progress) -> Future[Outcome]:
        """Start one run and do not wait for it. Cancelling ``scope`` stops it."""
        self.runs += 1
        thread = ThreadPoolExecutor(1, thread_name_prefix="jesse-ahead")
        try:
            return thread.submit(lambda: next(self._outcomes([job], scope)))
        finally:
            thread.shutdown(wait=False)

    def _outcomes(self, jobs: Iterable[BacktestJob], progress: Progress) -> Iterator[Outcome]:
        days: deque[float] = deque()  # not the jobs, whose candles may be large and their own

        def noted() -> Iterator[BacktestJob]:
            for job in jobs:
                days.append(_days(job))
                yield job

        for outcome in run_backtests(self._executor, noted(), progress, self._cores):
            length = days.popleft()
            if isinstance(outcome, BacktestOutcome):
                self._seconds_a_day.append(outcome.seconds / length)
            elif outcome.code in ("permission_denied", "invalid_argument", "invalid_strategy"):
                raise outcome  # it is not this trial's failure, and no other would fare better
            yield outcome


def value_of(objective: str, run: Run, outcome: BacktestOutcome) -> float:
    """Return an objective or ``total_trades`` of a Jesse run, by the same kernels that score compiled trials.

    It is net of the run's ``ranking_costs``, if it has any.
    """
    if objective == "total_trades":
        return len(outcome.trades)
    days = (outcome.equity_times[-1] - outcome.equity_times[0]) / DAY_MS
    equity, profits = outcome.equity, np.array([trade["PNL"] for trade in outcome.trades])
    if costs := run.ranking_costs:
        net = net_of(run, outcome, costs)
        equity, profits = net.equity, net.pnl
    return objective_value(objective, equity, profits, days, run.job.account.annualization)


def spoken(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


def _days(job: BacktestJob) -> float:
    times = job.markets[0].candles[[0, -1], 0]
    return max(float(times[1] - times[0]) / DAY_MS, 1e-3)
