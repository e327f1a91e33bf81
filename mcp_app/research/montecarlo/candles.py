"""``monte_carlo_candles``: one strategy on many paths of its market, on either engine."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastcore.errors import CodedError
from fastcore.metrics import Trades
from jesse_bridge.execution.jobs import BacktestOutcome
from mcp_app.research.backtests.running import Backtest, Backtester
from mcp_app.research.costs import net_doubts, net_of
from mcp_app.research.evaluation.compiled import CompiledEngine
from mcp_app.research.evaluation.evaluator import Claim, Engines, Evaluator
from mcp_app.research.evaluation.jesse import Outcome
from mcp_app.research.montecarlo import figures
from mcp_app.research.montecarlo.baseline import AFTER_COSTS, baseline, common_warnings, hidden_dips
from mcp_app.research.montecarlo.confidence import confidence_analysis
from mcp_app.research.montecarlo.models import CandleArguments, CandleScenarios, FailedScenario, Landmark, Original
from mcp_app.research.montecarlo.paths import Paths, paths_of
from mcp_app.research.montecarlo.tally import METRICS, OBJECTIVES, Tally, measure, measure_outcome
from mcp_app.research.planning import Planner
from mcp_app.research.portfolios import entry_warnings
from mcp_app.research.runs import Run

_SLAB = 2_000  # scenarios whose daily returns are held at once
_CURVE_POINTS = 25
_WORSE_ORDER = " Where a stored bar hides its order, all but original.metrics take the worse outcome."
_NO_PROOF = "This shows how much the result depends on the path. It is no proof of an edge: use edge_test or verdict."


def run_candle_scenarios(
    args: CandleArguments, planner: Planner, backtester: Backtester, engines: Engines
) -> CandleScenarios:
    source = baseline(args, planner, backtester.results)
    run = source if isinstance(source, Run) else planner.replay(source.subject.inputs["recipe"])
    study = _Study(args, run, paths_of(run.job, args), backtester, engines.choose(run, args.engine, args.cpu_cores))
    original, tally = study.evaluator.attempt(study.simulate)
    if tally.failed.all():
        message = f"All {args.num_scenarios:,} scenarios failed. The first said: {next(iter(tally.errors.values()))}"
        raise CodedError("strategy_error", message, failed_scenarios=args.num_scenarios)
    answer, sections = study.summarise(original, tally)
    return answer.replace(result_id=backtester.results.save("monte_carlo_candles", run.subject, answer, sections))


@dataclass(frozen=True)
class _Study:
    args: CandleArguments
    run: Run
    paths: Paths
    backtester: Backtester
    evaluator: Evaluator

    def simulate(self) -> tuple[Backtest, Tally]:
        compiled, jesse, count = self.evaluator.compiled, self.evaluator.jesse, self.args.num_scenarios
        if not compiled:
            jesse.reserve(self.run, count + (self.args.result_id is None), "Lower num_scenarios")
            self.evaluator.progress.stage("Backtesting the original in Jesse")
            original = self._original()
            tally = Tally(count, len(original.outcome.equity))
            self._on_jesse(tally, range(count))
            return original, tally
        if compiled.needs_workers(self.run):
            advice = "Jesse computes one of its indicators for every scenario. Lower num_scenarios"
            jesse.reserve(self.run, count, advice)
        if isinstance(compiled.simulate(self.run), CodedError):  # Jesse should refuse it too, and say why
            self.evaluator.verify(Claim(self.run), self._original().outcome)
        tally = self._on_compiled(compiled)
        self._on_jesse(tally, sorted(tally.from_jesse))
        # The original and the three scenarios that are shown fill two cores twice.
        with ThreadPoolExecutor(1) as background:
            running = background.submit(self._original)
            if self.args.cpu_cores == 1:
                running.result()
            self._verify(compiled, tally)
        self.evaluator.verify(Claim(self.run), running.result().outcome)
        return running.result(), tally

    def _original(self) -> Backtest:
        original = self.backtester.run(self.run, tool="monte_carlo_candles")
        self.evaluator.jesse.runs += not original.cached
        return original

    def _in_jesse(self, indices: Sequence[int]) -> Iterator[tuple[int, Outcome]]:
        """Paths are written only as workers come free, and are not kept: ten years of minutes take 250 MB."""
        jobs = (replace(self.run.job, markets=self.paths.markets(index)) for index in indices)
        return zip(indices, self.evaluator.jesse.backtest(jobs), strict=True)

    def _measured_on(self, index: int) -> Run:
        """Only costs need a scenario's prices again."""
        return self.run.with_markets(self.paths.markets(index)) if self.run.ranking_costs else self.run

    def _on_jesse(self, tally: Tally, indices: Sequence[int]) -> None:
        if not indices:
            return
        self.evaluator.progress.stage("Running scenarios in Jesse", len(indices))
        for index, outcome in self._in_jesse(indices):
            if isinstance(outcome, CodedError):
                tally.fail(index, outcome.message)
            else:
                tally.add(index, *measure_outcome(self._measured_on(index), outcome))

    def _on_compiled(self, compiled: CompiledEngine) -> Tally:
        """Run every scenario. Those that the engine cannot follow are left in ``from_jesse``."""
        count, original, progress = self.args.num_scenarios, compiled.prepare(self.run), self.evaluator.progress
        tally, parameters = Tally(count, len(original.equity_times)), self.run.job.hyperparameters
        run = partial(self.paths.run, compiled.simulator, original, parameters=parameters, progress=progress)
        if self.paths.in_place and run(range(1)).declined[0]:  # as when it reads one-minute candles
            self.paths.in_place = False
        progress.stage("Running scenarios", count)
        options = {"objectives": tuple(OBJECTIVES.values()), "cores": self.args.cpu_cores, "returns": True}
        for first in range(0, count, _SLAB):
            batch = run(range(first, min(first + _SLAB, count)), costs=self.run.ranking_costs, **options)
            assert batch.returns is not None
            tally.add(first, *measure(batch.values, batch.trades, batch.returns))
            tally.from_jesse.update((first + np.flatnonzero(batch.declined)).tolist())
            for place in np.flatnonzero(batch.failed & ~batch.declined).tolist():
                tally.fail(first + place, batch.errors.get(place, batch.reasons[place]))
            self.evaluator.jesse.reserve(self.run, len(tally.from_jesse), "Some paths need Jesse. Lower num_scenarios")
        return tally

    def _verify(self, compiled: CompiledEngine, tally: Tally) -> None:
        """Re-run the scenarios that are shown, and the first that failed, in Jesse, and keep Jesse's numbers."""
        indices = sorted({*tally.landmarks().values(), *np.flatnonzero(tally.failed)[:1].tolist()} - tally.from_jesse)
        self.evaluator.jesse.reserve(
            self.run, len(indices), "Raise it: each compiled run is checked on a few scenarios"
        )
        self.evaluator.progress.stage("Checking scenarios in Jesse", len(indices))
        for index, outcome in list(self._in_jesse(indices)):
            run = self._measured_on(index)
            names = OBJECTIVES | {"total_trades": "total_trades"} if tally.columns["total_trades"][index] > 0 else {}
            figures = {name: tally.columns[metric][index] for metric, name in names.items()}
            market = partial(self.paths.prepared, compiled.prepare(self.run), index)
            self.evaluator.verify(Claim(run, figures, market), outcome)
            if isinstance(outcome, BacktestOutcome):
                tally.add(index, *measure_outcome(run, outcome))

    def summarise(self, original: Backtest, tally: Tally) -> tuple[CandleScenarios, dict[str, Any]]:
        args, outcome, balance = self.args, original.outcome, self.run.job.account.starting_balance
        columns, growth = measure_outcome(self.run, outcome)
        measured, equity = {name: float(values[0]) for name, values in columns.items()}, balance * growth[0]
        scenarios = {name: tally.finished(name) for name in METRICS}
        analysis, gaps = confidence_analysis(measured, scenarios, caveat=f"{self.paths.caveat} {_NO_PROOF}")
        failures = [FailedScenario(scenario_index=index, error=message) for index, message in tally.errors.items()]
        answer = CandleScenarios(
            backtest_id=original.result_id,
            engine=self.evaluator.engine,
            verification=self.evaluator.verification,
            pipeline=args.pipeline,
            pipeline_config=self.paths.config,
            seed=args.seed,
            num_scenarios=args.num_scenarios,
            failed_scenarios=int(tally.failed.sum()),
            failures=failures[:2],
            scenarios_without_trades=int(np.sum(scenarios["total_trades"] == 0)),
            original=Original(
                metrics=original.summary.metrics,
                net=original.summary.net,
                equity_curve=figures.curve(equity, _CURVE_POINTS),
            ),
            measurement="max_drawdown counts the starting balance as a peak, except in original.metrics."
            + (AFTER_COSTS if self.run.cost_terms.asked else _WORSE_ORDER if self.run.ranking_costs else ""),
            **figures.risk(scenarios, tally.finished("lowest_equity"), args.ruin_threshold, args.num_scenarios).given(),
            confidence_analysis=analysis,
            scenarios=[
                Landmark(
                    scenario_index=index,
                    rank=rank,
                    metrics=tally.metrics(index),
                    equity_curve=figures.curve(balance * tally.curves[index], _CURVE_POINTS),
                )
                for rank, index in tally.landmarks().items()
            ],
            warnings=[
                *self._doubts(outcome, tally),
                *hidden_dips(measured["max_drawdown"], original.summary.metrics.max_drawdown_intrabar),
                *gaps,
            ],
        )
        kept = np.flatnonzero(~tally.failed[: figures.KEPT_SCENARIOS]).tolist()
        points, curves = tally.points, balance * np.array([tally.curves[index] for index in kept])
        sections = {
            "scenarios": [{"scenario_index": index, **tally.metrics(index)} for index in kept],
            "failures": [failure.given() for failure in failures],
            "fan": figures.fan("time", outcome.equity_times[points].astype(np.int64), equity[points], curves),
            "histograms": figures.histograms(measured, scenarios),
        }
        return answer, sections

    def _doubts(self, original: BacktestOutcome, tally: Tally) -> list[str]:
        doubts = [*self.run.warnings, *self.evaluator.warnings(), *self.paths.warnings, *common_warnings(self.args)]
        net, trades, where = net_of(self.run, original), Trades.from_records(original.trades), " in the original"
        doubts += [*net_doubts(self.run, net, trades, original.fills, where), *entry_warnings(original, where=where)]
        if failed := int(tally.failed.sum()):
            doubts.append(
                f"{failed:,} of {self.args.num_scenarios:,} scenarios failed; see failures. They count as not "
                "profitable and are left out of the other figures, which may flatter the strategy."
            )
        if tally.from_jesse:
            doubts.append(
                f"{len(tally.from_jesse):,} scenarios ran in Jesse: the compiled engine could not follow them."
            )
        if len(original.trades) < self.backtester.safety.min_trades_warning:
            doubts += [f"The original made only {len(original.trades)} trades.", *original.hints]
        return doubts
