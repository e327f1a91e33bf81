"""The two engines behind one interface, and the choice between them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from fastcore.engine import PreparedMarket, Simulation, Simulator, prepare_market
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.market import Market
from fastcore.metrics import objective as objective_value
from fastcore.search import Scores
from fastcore.times import DAY_MS, timeframe_minutes
from fastcore.tree import Program, other_timeframes
from jesse_bridge.compiling import compile_strategy
from jesse_bridge.execution.backtests import run_backtests
from jesse_bridge.execution.indicator_columns import WorkerColumns
from jesse_bridge.execution.jobs import BacktestJob, BacktestOutcome
from mcp_app.research.evaluation.verification import Mismatch, Verification
from mcp_app.research.runs import Run
from mcp_app.tools.app import App
from mcp_app.tools.registry import Call

T = TypeVar("T")
Parameters = Mapping[str, Any]


class Engine(Protocol):
    name: str
    batch_size: int

    def score(self, run: Run, trials: Sequence[Parameters], objective: str) -> Scores:
        """Run each set of parameters, advancing the call's progress. A failed trial is a score, not an error."""


class JesseEngine:
    """Every Jesse run of one call passes through here, which is how ``max_jesse_runs`` holds."""

    name = "jesse"
    batch_size = 16

    def __init__(self, call: Call, cores: int | None = None) -> None:
        self._call = call
        self._cores = cores
        self._seconds_a_day: list[float] = []
        self.runs = 0

    def reserve(self, run: Run, count: int, advice: str = "Ask for less") -> None:
        """Refuse at once if ``count`` more runs would pass the limit."""
        if self.runs + count > (most := self._call.app.settings.limits.max_jesse_runs):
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
        slots = self._call.app.executor.slots
        return each * math.ceil(count / min(self._cores or slots, slots))

    def backtest(self, jobs: Iterable[BacktestJob]) -> Iterator[BacktestOutcome | CodedError]:
        """Yield each job's outcome or failure, in order, advancing the call's progress."""
        days: list[float] = []

        def counted() -> Iterator[BacktestJob]:
            for job in jobs:
                days.append(_days(job))
                yield job

        for index, outcome in enumerate(
            run_backtests(self._call.app.executor, counted(), self._call.progress, self._cores)
        ):
            self.runs += 1
            self._call.progress.advance()
            if isinstance(outcome, BacktestOutcome):
                self._seconds_a_day.append(outcome.seconds / days[index])
            elif outcome.code in ("permission_denied", "invalid_argument", "invalid_strategy"):
                raise outcome  # no other trial would fare better
            yield outcome

    def score(self, run: Run, trials: Sequence[Parameters], objective: str) -> Scores:
        rows = []
        for outcome in self.backtest(run.with_parameters(trial).job for trial in trials):
            if isinstance(outcome, CodedError):
                rows.append([np.nan, np.nan, np.nan, -1])
            else:
                values = [value_of(name, run, outcome) for name in (objective, "sharpe", "total_return")]
                rows.append([*values, len(outcome.trades)])
        table = np.array(rows, dtype=np.float64)
        return Scores(table[:, 0], table[:, 1], table[:, 2], table[:, 3].astype(np.int64))


class CompiledEngine:
    name = "compiled"
    batch_size = 20_000

    def __init__(self, call: Call, program: Program, cores: int | None = None) -> None:
        self._call = call
        self._cores = cores
        self._latest: tuple[Any, PreparedMarket] | None = None
        self.program = program
        self.simulator = Simulator(program)

    def prepare(self, run: Run, market: Market | None = None) -> PreparedMarket:
        """Prepare the run's market, or another in its place. Raises ``not_compilable`` if it could not equal Jesse."""
        job = run.job
        key = market or job.markets[0], job.account
        if (latest := self._latest) is None or latest[0] != key:
            timeframes = tuple(timeframe for _, timeframe in job.data_routes)
            columns = self._call.app.service(_worker_columns)
            latest = self._latest = (
                key,
                prepare_market(key[0], job.routes[0].timeframe, job.account, timeframes, columns),
            )
        return latest[1]

    def simulate(self, run: Run, market: Market | None = None) -> Simulation | CodedError:
        """Run once with the run's own parameters. A refusal that Jesse would also make is returned."""
        try:
            return self.simulator.run(self.prepare(run, market), run.job.hyperparameters)
        except CodedError as error:
            if error.code != "strategy_error":
                raise
            return error

    def needs_workers(self, run: Run) -> bool:
        """Whether an indicator has no kernel, which makes each new market about as slow as a run in Jesse."""
        try:
            self.simulator.run(prepared_without_workers(run), run.job.hyperparameters)
        except CodedError as error:
            return error.code == "not_compilable"
        return False

    def score(self, run: Run, trials: Sequence[Parameters], objective: str) -> Scores:
        names = (objective, "sharpe", "total_return")
        batch = self.simulator.run_batch(
            self.prepare(run), trials, tuple(dict.fromkeys(names)), cores=self._cores, progress=self._call.progress
        )
        objectives, sharpes, returns = (batch.values[name] for name in names)
        return Scores(objectives, sharpes, returns, np.where(batch.failed, -1, batch.trades))


class Engines:
    """One call's engines. ``compiled`` is None, with the reason in ``why_jesse``, when Jesse must do the work."""

    def __init__(self, call: Call, run: Run, wanted: str = "auto", cores: int | None = None) -> None:
        self._call = call
        self._run = run
        self.jesse = JesseEngine(call, cores)
        self.verification = Verification()
        self.compiled: CompiledEngine | None = None
        self.why_jesse: str | None = None
        if wanted == "jesse":
            return
        try:
            self.compiled = CompiledEngine(call, program_of(run), cores)
            self.compiled.prepare(run)
        except CodedError as error:
            if error.code != "not_compilable":
                raise
            if wanted == "compiled":
                message = f"The compiled engine cannot run this: {error.message} Use engine='auto' or 'jesse'."
                raise InvalidInput(message, **error.detail) from None
            self.compiled, self.why_jesse = None, error.message

    @property
    def current(self) -> Engine:
        return self.compiled or self.jesse

    def attempt(self, work: Callable[[], T]) -> T:
        """Do ``work`` on the current engine. If the compiled one proves wrong or unable, do it again on Jesse."""
        if self.compiled:
            try:
                if self._run.strategies[0].rules is None:
                    self._call.progress.stage("Checking the translation against Jesse")
                    self.confirm([self._run])
                return work()
            except Mismatch as mismatch:
                self.why_jesse = f"It differed from Jesse: {mismatch}"
            except CodedError as error:
                if error.code != "not_compilable":
                    raise
                self.why_jesse = error.message
            self.compiled = None
        try:
            return work()
        except LimitExceeded as error:
            if self.why_jesse:
                error.message += f" The compiled engine was not used. {self.why_jesse}"
                error.detail |= {"verification": self.verification.describe()}
            raise

    def confirm(self, runs: Sequence[Run]) -> list[BacktestOutcome | CodedError]:
        """Run each in Jesse and return Jesse's answers. Raises ``Mismatch`` if the compiled engine's differ."""
        self.jesse.reserve(runs[0], len(runs))
        outcomes = list(self.jesse.backtest(run.job for run in runs))
        if self.compiled:
            for run, outcome in zip(runs, outcomes, strict=True):
                self.verification.require(self.compiled.simulate(run), outcome)
        return outcomes

    def describe(self) -> dict[str, Any]:
        """The answer's ``engine`` and ``verification``."""
        checked = self.compiled or self.verification.checked
        return {"engine": self.current.name, "verification": self.verification.describe() if checked else None}

    def warnings(self) -> list[str]:
        if not self.why_jesse:
            return []
        seconds = self.jesse.estimate_seconds(self._run, 100)
        pace = f"Jesse takes about {spoken(seconds)} for every 100 runs over the whole range."
        return [f"The compiled engine was not used. {self.why_jesse} {pace}"]


def prepared_without_workers(run: Run) -> PreparedMarket:
    """A strategy with an indicator that has no kernel raises ``not_compilable`` on this market."""
    job = run.job
    timeframes = [timeframe for _, timeframe in job.data_routes]
    return prepare_market(job.markets[0], job.routes[0].timeframe, job.account, timeframes)


def program_of(run: Run) -> Program:
    """Return the run's strategy as a tree, or raise ``not_compilable`` with the reason."""
    job = run.job
    if len(job.markets) > 1:
        raise CodedError("not_compilable", "Runs with several routes or symbols need Jesse.")
    compilation = compile_strategy(run.strategies[0], job.routes[0].timeframe)
    if compilation.program is None:
        blockers = [{"line": blocker.line, "reason": blocker.reason} for blocker in compilation.blockers[:5]]
        message = f"Line {blockers[0]['line']}: {blockers[0]['reason']} strategy_validate shows a rewrite."
        raise CodedError("not_compilable", message, compile_blockers=blockers)
    given = {timeframe for _, timeframe in job.data_routes}
    if missing := sorted(set(other_timeframes(compilation.program, job.routes[0].timeframe)) - given):
        raise CodedError("not_compilable", f"The strategy reads {' and '.join(missing)} bars, which data_routes lacks.")
    return compilation.program


def value_of(objective: str, run: Run, outcome: BacktestOutcome) -> float:
    """Return an objective of a Jesse run, by the same kernel that scores compiled trials."""
    days = (outcome.equity_times[-1] - outcome.equity_times[0]) / DAY_MS
    profits = [trade["PNL"] for trade in outcome.trades]
    return objective_value(objective, outcome.equity, profits, days, run.job.account.annualization)


def spoken(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


def _days(job: BacktestJob) -> float:
    times = job.markets[0].candles[[0, -1], 0]
    return max(float(times[1] - times[0]) / DAY_MS, 1e-3)


def _worker_columns(app: App) -> WorkerColumns:
    return WorkerColumns(app.executor)
