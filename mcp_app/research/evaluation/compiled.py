"""Runs on the compiled engine."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcore.engine import PreparedMarket, Simulation, Simulator, prepare_market
from fastcore.errors import CodedError
from fastcore.progress import Progress
from fastcore.search import Scores
from fastcore.tree import Program, other_timeframes
from jesse_bridge.compiling import compile_strategy
from jesse_bridge.execution.indicator_columns import WorkerColumns
from mcp_app.research.runs import Run


class CompiledEngine:
    name = "compiled"
    batch_size = 20_000

    def __init__(self, program: Program, columns: WorkerColumns, progress: Progress, cores: int | None = None) -> None:
        self._columns = columns
        self._progress = progress
        self._cores = cores
        self._latest: tuple[Any, PreparedMarket] | None = None
        self.program = program
        self.simulator = Simulator(program)

    def prepare(self, run: Run) -> PreparedMarket:
        """Prepare the run's market. Raises ``not_compilable`` if it could not equal Jesse."""
        job = run.job
        key = job.markets[0], job.account
        if (latest := self._latest) is None or latest[0] != key:
            timeframes = tuple(timeframe for _, timeframe in job.data_routes)
            latest = self._latest = (
                key,
                prepare_market(key[0], job.routes[0].timeframe, job.account, timeframes, self._columns),
            )
        return latest[1]

    def simulate(self, run: Run, market: PreparedMarket | None = None) -> Simulation | CodedError:
        """Run once with the run's own parameters. A refusal that Jesse would also make is returned."""
        try:
            return self.simulator.run(market or self.prepare(run), run.job.hyperparameters)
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

    def score(self, run: Run, trials: Sequence[Mapping[str, Any]], objective: str) -> Scores:
        names = (objective, "sharpe", "total_return")
        batch = self.simulator.run_batch(
            self.prepare(run), trials, tuple(dict.fromkeys(names)), cores=self._cores, progress=self._progress
        )
        objectives, sharpes, returns = (batch.values[name] for name in names)
        return Scores(objectives, sharpes, returns, np.where(batch.failed, -1, batch.trades))


def prepared_without_workers(run: Run) -> PreparedMarket:
    """A strategy with an indicator that has no kernel raises ``not_compilable`` on this market."""
    job = run.job
    timeframes = [timeframe for _, timeframe in job.data_routes]
    return prepare_market(job.markets[0], job.routes[0].timeframe, job.account, timeframes)


def program_of(run: Run) -> Program:
    """Return the run's strategy as a tree, or raise ``not_compilable`` with the reason."""
    job = run.job
    if len(job.markets) > 1 or run.portfolio:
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
