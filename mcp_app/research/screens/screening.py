"""``screen``: run every cell, count each as a trial, and have Jesse confirm the best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from fastcore.engine import Simulation
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.metrics import Trades, compute_metrics, objective
from fastcore.threads import map_chunks
from fastcore.times import DAY_MS, iso_date
from jesse_bridge.execution.jobs import BacktestOutcome
from jesse_bridge.strategies import Strategy
from mcp_app.research.backtests.running import Backtest, Backtester, require_constraints
from mcp_app.research.costs import deciding, net_figures, net_of, unknown_funding
from mcp_app.research.evaluation.evaluator import Claim, Engines, Evaluator
from mcp_app.research.planning import Planner, checked_range
from mcp_app.research.portfolios import SURVIVORS
from mcp_app.research.runs import Run
from mcp_app.research.screens.models import Cell, CellMetrics, ScreenArguments, ScreenResult, Skipped
from mcp_app.research.universes import find_universe, listed_symbols
from mcp_app.workspace.encoding import page_of
from mcp_app.workspace.ledger import Trial

MAX_CELLS = 5000
_CELLS_AT_ONCE = 16  # whose candles are held in memory together
_SKIPPED_SHOWN = 20
_SHOW_RUIN = ("total_return", "cagr")  # objectives by which nothing is worse

Place = tuple[str, str]  # symbol and timeframe
Ran = Simulation | BacktestOutcome | CodedError


def screen(args: ScreenArguments, planner: Planner, engines: Engines, backtester: Backtester) -> ScreenResult:
    grid = _Grid.of(args, planner)
    evaluator = engines.choose(grid.first_run, args.engine)
    screening = evaluator.attempt(lambda: _Screening(args, grid, evaluator, backtester).done())
    summary, best = screening.summary(), screening.best_run
    subject = replace(
        best.subject,
        symbol=",".join(dict.fromkeys(symbol for symbol, _ in grid.places)),
        timeframe=",".join(dict.fromkeys(timeframe for _, timeframe in grid.places)),
        start_ms=grid.start_ms,
        end_ms=grid.end_ms,
    )
    sections = {"results": screening.cells, "skipped": screening.skipped}
    result_id = backtester.results.save("screen", subject, summary, sections)
    return summary.replace(result_id=result_id, trials=backtester.ledger.counts(best))


@dataclass(frozen=True)
class _Grid:
    """The cells that were asked for. Each is planned as ``backtest`` would plan it, so it is the same trial."""

    args: ScreenArguments
    planner: Planner
    strategy: Strategy
    places: list[Place]
    exchange: str | None
    start_ms: int
    end_ms: int

    @classmethod
    def of(cls, args: ScreenArguments, planner: Planner) -> "_Grid":
        if args.routes or args.max_positions:
            raise InvalidInput("A screen gives each symbol its own wallet. For routes or max_positions, use backtest.")
        if args.symbol and args.symbols:
            raise InvalidInput("Give either `symbol` or `symbols`, not both.")
        if not (args.strategy and (timeframes := args.timeframes or list(filter(None, [args.timeframe])))):
            raise InvalidInput("A screen needs `strategy`, and `timeframe` or `timeframes`.")
        view, settings = planner.candles, planner.settings
        start_ms, end_ms, _ = checked_range(args.start_date, args.end_date, settings.cutoff_ms)
        asked = listed_symbols(view, [args.symbol] if args.symbol else args.symbols or "all", args.exchange)
        symbols, found = _spelled(asked, args, planner, start_ms, end_ms)
        if len(places := list(product(symbols, dict.fromkeys(timeframes)))) > MAX_CELLS:
            message = f"That is {len(places):,} symbols times timeframes, and a screen takes {MAX_CELLS:,}. List fewer."
            raise LimitExceeded(message, limit=MAX_CELLS)
        return cls(args, planner, planner.strategies.resolve(args.strategy), places, found, start_ms, end_ms)

    def plan(self, place: Place) -> Run | CodedError:
        args = self.args
        own = {"symbol": place[0], "symbols": None, "timeframe": place[1], "exchange": self.exchange}
        try:
            return self.planner.plan(
                args.model_copy(update=own), args.start_date, args.end_date, strategies=[self.strategy]
            )
        except CodedError as error:
            return error

    @cached_property
    def first_run(self) -> Run:
        """The first cell that can run. If none can, the fault is hardly one symbol's, so it is raised."""
        failures = []
        for planned in map(self.plan, self.places):
            if isinstance(planned, Run):
                require_constraints(planned)
                return planned
            failures.append(planned)
        raise failures[0]


def _spelled(
    symbols: Sequence[str], args: ScreenArguments, planner: Planner, start_ms: int, end_ms: int
) -> tuple[list[str], str | None]:
    """Return each symbol once, as the cache spells it, and the exchange that has most of them."""
    prefer = planner.settings.jesse.default_exchange
    universe = find_universe(
        planner.candles, symbols, args.exchange, args.exchange_type, None, start_ms, end_ms, prefer
    )
    exchange = universe.found[0].exchange if universe.found else args.exchange
    return [*(series.symbol for series in universe.found), *universe.missing], exchange


@dataclass
class _Screening:
    """One pass over the grid, on whichever engine the evaluator has."""

    args: ScreenArguments
    grid: _Grid
    evaluator: Evaluator
    backtester: Backtester
    cells: list[Cell] = field(default_factory=list)  # best first, once done
    skipped: list[Skipped] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)  # warnings of candles that show the future
    aborted: int = 0  # of the skipped, those in which the strategy began to run
    ruined: set[Place] = field(default_factory=set)
    funded: set[str] = field(default_factory=set)  # symbols that were charged stored funding
    funding_gaps: set[str] = field(default_factory=set)  # those of them that were held where some is missing
    failure: CodedError | None = None
    best_run: Run = field(init=False)
    best: Backtest = field(init=False)

    def done(self) -> "_Screening":
        places, evaluator = self.grid.places, self.evaluator
        runs_in_jesse = 1 if evaluator.compiled else len(places)
        evaluator.jesse.reserve(self.grid.first_run, runs_in_jesse, "List fewer, or use a strategy that compiles")
        evaluator.progress.stage(f"Screening on the {evaluator.engine} engine", len(places))
        for first in range(0, len(places), _CELLS_AT_ONCE):
            self._count(list(self._run(places[first : first + _CELLS_AT_ONCE])))
        if not self.cells:
            assert self.failure
            message = f"No symbol could be run. {self.failure.message}"
            raise CodedError(self.failure.code, message, **self.failure.detail)
        self.cells.sort(key=lambda cell: (math.isnan(standing := self._standing(cell)), -np.nan_to_num(standing)))
        self._confirm(self.cells[0])
        return self

    def _run(self, places: Sequence[Place]) -> Iterator[tuple[Run, Ran]]:
        """Yield the cells that met their market. One that the compiled engine cannot follow goes to Jesse."""
        compiled, progress = self.evaluator.compiled, self.evaluator.progress

        def attempt(index: int, _: int) -> tuple[Run | CodedError, Ran | None]:
            run = self.grid.plan(places[index])
            try:
                ran = compiled.simulate(run) if compiled and isinstance(run, Run) else None
            except CodedError as error:
                if error.code != "not_compilable":
                    raise
                ran = None
            progress.advance(int(ran is not None or not isinstance(run, Run)))
            return run, ran

        attempts = map_chunks(attempt, len(places), 1)
        left = [run for run, ran in attempts if isinstance(run, Run) and ran is None]
        self.evaluator.jesse.reserve(self.grid.first_run, len(left), "List fewer symbols")
        outcomes = iter(list(self.evaluator.jesse.backtest(run.job for run in left)))
        for place, (run, ran) in zip(places, attempts, strict=True):
            result = run if isinstance(run, CodedError) else ran or next(outcomes)
            if isinstance(result, CodedError):
                self.failure = self.failure or result
                self.aborted += isinstance(run, Run)
                self.skipped.append(Skipped(symbol=place[0], timeframe=place[1], reason=result.message[:300]))
            if isinstance(run, Run):
                yield run, result

    def _count(self, done: Sequence[tuple[Run, Ran]]) -> None:
        ledger = self.backtester.ledger
        with ledger.transaction():
            for run, ran in done:
                self.leaks += [warning for warning in run.warnings if warning.startswith("LOOK-AHEAD")]
                engine, trial = self.evaluator.engine, Trial(run.job.hyperparameters or {})
                if not isinstance(ran, CodedError):
                    self.cells.append(cell := self._cell(run, ran))
                    is_compiled, metrics = isinstance(ran, Simulation), cell.metrics
                    engine = "compiled" if is_compiled else "jesse"
                    parameters = ran.parameters if isinstance(ran, Simulation) else ran.hyperparameters
                    trial = Trial(parameters, metrics.sharpe_ratio, metrics.net_profit_percentage, metrics.total)
                ledger.record(run, [trial], tool="screen", engine=engine)

    def _cell(self, run: Run, ran: Simulation | BacktestOutcome) -> Cell:
        annualization = run.job.account.annualization
        if isinstance(ran, Simulation):
            trades, metrics = ran.trades, ran.metrics
        else:
            trades = Trades.from_records(ran.trades)
            metrics = compute_metrics(trades, ran.equity, ran.equity_times, annualization) | ran.metrics
        own: dict[str, Any] = {}
        if max(run.start_ms - self.grid.start_ms, self.grid.end_ms - run.end_ms) > 4 * DAY_MS:
            own |= {"start_date": iso_date(run.start_ms), "end_date": iso_date(run.end_ms - 1)}
        headline, equity, profits = CellMetrics.of(metrics), ran.equity, trades.pnl
        if run.ranking_costs:
            net = net_of(run, ran, run.ranking_costs)
            equity, profits, figures = net.equity, net.pnl, net_figures(net, annualization)
            own |= {"net": figures} if deciding(run, headline, figures) is figures else {}
        if equity.min() <= 0:
            self.ruined.add((run.symbols[0], run.timeframe))
        if run.cost_terms.asked and run.cost_terms.funding_source == "stored":
            self.funded.update(run.symbols)
            self.funding_gaps.update(run.symbols if unknown_funding(run, trades) else ())
        score = objective(self.args.objective, equity, profits, float(np.ptp(ran.equity_times)) / DAY_MS, annualization)
        return Cell(symbol=run.symbols[0], timeframe=run.timeframe, score=score, metrics=headline, **own)

    def _standing(self, cell: Cell) -> float:
        """A ruined account has no ratio, and may have won most of its trades. It is below every other all the same."""
        is_ruined = (cell.symbol, cell.timeframe) in self.ruined
        return -math.inf if is_ruined and self.args.objective not in _SHOW_RUIN else cell.score

    def _confirm(self, cell: Cell) -> None:
        self.evaluator.progress.stage("Confirming the best in Jesse")
        run = self.grid.plan((cell.symbol, cell.timeframe))
        if isinstance(run, CodedError):
            raise run
        claim = Claim(run, {self.args.objective: cell.score, "total_trades": cell.metrics.total})
        try:
            self.best_run, self.best = run, self.backtester.run(run, tool="screen")
        except CodedError as error:
            self.evaluator.verify(claim, error)
            raise
        self.evaluator.verify(claim, self.best.outcome)

    def summary(self) -> ScreenResult:
        cells, scores = self.cells, [score for score in map(self._standing, self.cells) if not math.isnan(score)]
        median = float(np.median(scores)) if scores else math.nan
        shown, _ = page_of(cells, 0, self.args.top, 18_000)
        return ScreenResult(
            engine=self.evaluator.engine,
            verification=self.evaluator.verification,
            objective=self.args.objective,
            ranked_by="net" if any(cell.net for cell in cells) else "metrics",
            cells=len(cells),
            best=cells[0].score,
            median=math.nan if median == -math.inf else median,
            share_profitable=float(np.mean([(cell.net or cell.metrics).net_profit_percentage > 0 for cell in cells])),
            best_result_id=self.best.result_id,
            results=shown,
            skipped=self.skipped[:_SKIPPED_SHOWN],
            warnings=self._warnings(len(shown), len(cells) - len(scores)),
        )

    def _warnings(self, shown: int, unscored: int) -> list[str]:
        cells, best, skipped = self.cells, self.cells[0], len(self.skipped)
        spans = {(cell.start_date, cell.end_date) for cell in cells}
        dated = sum(cell.start_date is not None for cell in cells) if len(spans) > 1 else 0
        ruined = sorted({symbol for symbol, _ in self.ruined})
        unfunded = {cell.symbol for cell in cells if cell.metrics.total and self.funded} - self.funded
        unfunded |= self.funding_gaps
        notes = {
            f"{len(self.ruined):,} cell(s) ruined the account, on {_some(ruined)}. They count as the worst, in the "
            "median too, which is null if it falls among them.": ruined,
            f"Funding is missing, not zero, for all or part of the time that {_some(sorted(unfunded))} was held, so "
            "`net` leaves it out. Call candles_import with kind='funding', or give costs.funding a rate.": unfunded,
            f"The best of {len(cells):,} is often the luckiest, and the median is what to expect of a symbol chosen in "
            "advance. Every cell counts as a trial: call verdict on best_result_id.": len(cells) > 1,
            SURVIVORS: len({cell.symbol for cell in cells}) > 1,
            f"{dated:,} cell(s) ran on fewer days, and show their dates. A short run scores well more easily.": dated,
            f"{unscored:,} cell(s) have no {self.args.objective}, as with no trades. They come last.": unscored,
            f"{skipped:,} cell(s) were skipped; result_get with section='skipped' has all the reasons.": skipped,
            f"The strategy failed in {self.aborted:,} cell(s), which the median leaves out. Losses can cause that, by "
            "using up the margin, so the median may flatter it.": self.aborted,
            f"`results` shows {shown} of {len(cells):,}; result_get pages that section.": shown < len(cells),
        }
        of_best = [f"{best.symbol} {best.timeframe}: {warning}" for warning in self.best.summary.warnings]
        leaks = list(dict.fromkeys(self.leaks))[:3]
        return [*leaks, *self.evaluator.warnings(), *(note for note, applies in notes.items() if applies), *of_best]


def _some(symbols: Sequence[str]) -> str:
    return ", ".join(symbols[:8]) + f" and {len(symbols) - 8} more" * (len(symbols) > 8)
