"""Runs on the compiled engine."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from cachetools import LRUCache, cached

from fastcore.engine import Batch, PreparedMarket, Simulation, Simulator, prepare_routes
from fastcore.errors import CodedError
from fastcore.progress import Progress
from fastcore.tree import Program, markets_read
from jesse_bridge.compiling import compile_routes
from jesse_bridge.execution.indicator_columns import WorkerColumns
from jesse_bridge.execution.symbols import first_position
from mcp_app.research.runs import Run


class CompiledEngine:
    """Serves all runs of one call, on any markets. ``simulator`` is that of the run which it was made for."""

    name = "compiled"
    batch_size = 20_000

    def __init__(self, run: Run, columns: WorkerColumns, progress: Progress, cores: int | None = None) -> None:
        self._columns = columns.during(progress, cores)
        self._progress = progress
        self._cores = cores
        self._prepared = lru_cache(maxsize=2)(prepare_routes)  # a training period and a testing one
        self.simulator = simulator_of(run)

    def prepare(self, run: Run) -> PreparedMarket:
        """Prepare the run's markets. Raises ``not_compilable`` if it could not equal Jesse."""
        job = run.job
        return self._prepared(job.markets, _routes(run), job.account, job.data_routes, self._columns, _first(run))

    def simulate(self, run: Run, market: PreparedMarket | None = None) -> Simulation | CodedError:
        """Run once with the run's own parameters. A refusal that Jesse would also make is returned."""
        try:
            return simulator_of(run).run(market or self.prepare(run), run.job.hyperparameters, self._progress)
        except CodedError as error:
            if error.code != "strategy_error":
                raise
            return error

    def needs_workers(self, run: Run) -> bool:
        """Whether an indicator has no kernel, which makes each new market about as slow as a run in Jesse."""
        try:
            simulator_of(run).run(prepared_without_workers(run), run.job.hyperparameters, self._progress)
        except CodedError as error:
            return error.code == "not_compilable"
        return False

    def run_batch(self, run: Run, trials: Sequence[Mapping[str, Any]], objectives: Sequence[str]) -> Batch:
        """The objectives are net of the run's ``ranking_costs``, if it has any."""
        return simulator_of(run).run_batch(
            self.prepare(run), trials, objectives, cores=self._cores, progress=self._progress, costs=run.ranking_costs
        )


def prepared_without_workers(run: Run) -> PreparedMarket:
    """A strategy with an indicator that has no kernel raises ``not_compilable`` on this market."""
    return prepare_routes(run.job.markets, _routes(run), run.job.account, run.job.data_routes, equity_route=_first(run))


@cached(
    LRUCache(16),
    key=lambda run: (run.job.exchange, run.job.account, run.job.routes, run.job.data_routes),
    lock=threading.Lock(),
)
def simulator_of(run: Run) -> Simulator:
    """Return what runs the run's strategies, or raise ``not_compilable`` with the reason."""
    return _assembled(program_of(run))


_assembled = lru_cache(maxsize=16)(Simulator)  # the cells of a screen differ in their symbol, not in their program


def program_of(run: Run) -> tuple[Program, ...]:
    """Return each route's strategy as a tree, or raise ``not_compilable`` with the reason."""
    job = run.job
    compilation = compile_routes(run.strategies, _routes(run), job.exchange, job.data_routes, job.account)
    if compilation.blockers:
        blockers = [{"line": blocker.line, "reason": blocker.reason} for blocker in compilation.blockers[:5]]
        message = f"Line {blockers[0]['line']}: {blockers[0]['reason']} strategy_validate shows a rewrite."
        raise CodedError("not_compilable", message, compile_blockers=blockers)
    _require_markets(run, compilation.programs)
    return run.portfolio.programs(run.strategies[0], compilation.programs) if run.portfolio else compilation.programs


def _require_markets(run: Run, programs: Sequence[Program]) -> None:
    """Jesse offers each symbol of a run in every timeframe of the run, and in minutes."""
    given = (*_routes(run), *run.job.data_routes)
    symbols, timeframes = {symbol for symbol, _ in given}, {"1m", *(timeframe for _, timeframe in given)}
    for program, own in {(program, route.timeframe) for program, route in zip(programs, run.job.routes, strict=True)}:
        for symbol, timeframe in markets_read(program, run.job.routes[0].symbol, own):
            if symbol not in symbols or timeframe not in timeframes:
                message = f"The strategy reads {timeframe} bars of {symbol}, which data_routes lacks."
                raise CodedError("not_compilable", message)


def _routes(run: Run) -> tuple[tuple[str, str], ...]:
    return tuple((route.symbol, route.timeframe) for route in run.job.routes)


def _first(run: Run) -> int | None:
    """Return the route by which Jesse values a spot wallet that has several."""
    if run.job.account.exchange_type != "spot" or len(run.job.routes) == 1:
        return None
    return first_position(tuple(run.symbols), tuple(market.symbol for market in run.job.markets))
