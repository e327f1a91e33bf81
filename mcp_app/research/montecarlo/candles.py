"""``monte_carlo_candles``: one strategy on many paths of its market, on either engine."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastcore.engine import PreparedMarket, Simulation
from fastcore.errors import CodedError
from jesse_bridge.execution.jobs import BacktestJob, BacktestOutcome
from mcp_app.research.backtests.running import Backtest, Backtester
from mcp_app.research.evaluation.compiled import CompiledEngine
from mcp_app.research.evaluation.evaluator import Claim, Engines, Evaluator
from mcp_app.research.montecarlo import figures
from mcp_app.research.montecarlo.baseline import baseline, common_warnings, hidden_dips
from mcp_app.research.montecarlo.confidence import confidence_analysis
from mcp_app.research.montecarlo.models import CandleArguments, CandleScenarios, FailedScenario, Landmark, Original
from mcp_app.research.montecarlo.paths import Paths, paths_of
from mcp_app.research.montecarlo.tally import METRICS, OBJECTIVES, Tally, measure, measure_outcome
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run

_SLAB = 2_000  # scenarios whose daily returns are held at once
_CURVE_POINTS = 25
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


def _prepared_from(paths: Paths, original: PreparedMarket, first: int, offset: int) -> PreparedMarket:
    return paths.prepared(original, first + offset)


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
        elif compiled.needs_workers(self.run):
            advice = "Jesse computes one of its indicators for every scenario. Lower num_scenarios"
            jesse.reserve(self.run, count, advice)
        self.evaluator.progress.stage("Backtesting the original in Jesse")
        with ThreadPoolExecutor(1) as background:
            running = background.submit(self.backtester.run, self.run, tool="monte_carlo_candles")
            if compiled and self.args.cpu_cores != 1 and not isinstance(compiled.simulate(self.run), CodedError):
                tally = self._on_compiled(compiled)  # while Jesse works
                original = running.result()
            else:
                original = running.result()
                tally = self._on_compiled(compiled) if compiled else Tally(count, len(original.outcome.equity))
        jesse.runs += not original.cached
        if compiled:
            self.evaluator.verify(Claim(self.run), original.outcome)
        self._on_jesse(tally, sorted(tally.from_jesse) if compiled else range(count))
        if compiled:
            self._verify(compiled, tally)
        return original, tally

    def _job(self, index: int) -> BacktestJob:
        return replace(self.run.job, markets=self.paths.markets(index))

    def _simulation(self, compiled: CompiledEngine, index: int) -> Simulation | CodedError:
        prepared = self.paths.prepared(compiled.prepare(self.run), index)
        try:
            return compiled.simulator.run(prepared, self.run.job.hyperparameters)
        except CodedError as error:
            if error.code not in ("strategy_error", "not_compilable"):
                raise
            return error

    def _on_jesse(self, tally: Tally, indices: Sequence[int]) -> None:
        if not indices:
            return
        self.evaluator.progress.stage("Running scenarios in Jesse", len(indices))
        for index, outcome in zip(indices, self.evaluator.jesse.backtest(map(self._job, indices)), strict=True):
            if isinstance(outcome, CodedError):
                tally.fail(index, outcome.message)
            else:
                tally.add(index, *measure_outcome(self.run, outcome))

    def _on_compiled(self, compiled: CompiledEngine) -> Tally:
        """Run every scenario. Those that the engine cannot follow are left in ``from_jesse``."""
        count, original = self.args.num_scenarios, compiled.prepare(self.run)
        tally = Tally(count, len(original.equity_times))
        self.evaluator.progress.stage("Running scenarios", count)
        for first in range(0, count, _SLAB):
            batch = compiled.simulator.run_markets(
                partial(_prepared_from, self.paths, original, first),
                min(_SLAB, count - first),
                self.run.job.hyperparameters,
                tuple(OBJECTIVES.values()),
                returns=True,
                cores=self.args.cpu_cores,
                progress=self.evaluator.progress,
            )
            assert batch.returns is not None
            tally.add(first, *measure(batch.values, batch.trades, batch.returns))
            for index in (first + np.flatnonzero(batch.failed)).tolist():
                self.evaluator.progress.check()
                error = self._simulation(compiled, index)  # a batch does not say which kind of failure each was
                if isinstance(error, CodedError) and error.code == "strategy_error":
                    tally.fail(index, error.message)
                else:
                    tally.from_jesse.add(index)
            self.evaluator.jesse.reserve(self.run, len(tally.from_jesse), "Some paths need Jesse. Lower num_scenarios")
        return tally

    def _verify(self, compiled: CompiledEngine, tally: Tally) -> None:
        """Re-run the scenarios that are shown, and the first that failed, in Jesse, and keep Jesse's numbers."""
        indices = sorted({*tally.landmarks().values(), *np.flatnonzero(tally.failed)[:1].tolist()} - tally.from_jesse)
        self.evaluator.jesse.reserve(
            self.run, len(indices), "Raise it: each compiled run is checked on a few scenarios"
        )
        self.evaluator.progress.stage("Checking scenarios in Jesse", len(indices))
        claims = [
            Claim(
                self.run.with_markets(self.paths.markets(index)),
                {
                    name: tally.columns[metric][index]
                    for metric, name in (OBJECTIVES | {"total_trades": "total_trades"}).items()
                    if tally.columns["total_trades"][index] > 0
                },
                partial(self.paths.prepared, compiled.prepare(self.run), index),
            )
            for index in indices
        ]
        for index, outcome in zip(indices, self.evaluator.confirm(claims) if claims else (), strict=True):
            if isinstance(outcome, BacktestOutcome):
                tally.add(index, *measure_outcome(self.run, outcome))

    def summarise(self, original: Backtest, tally: Tally) -> tuple[CandleScenarios, dict[str, Any]]:
        args, outcome, balance = self.args, original.outcome, self.run.job.account.starting_balance
        measured = {name: float(values[0]) for name, values in measure_outcome(self.run, outcome)[0].items()}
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
                metrics=original.summary.metrics, equity_curve=figures.curve(outcome.equity, _CURVE_POINTS)
            ),
            measurement="max_drawdown counts the starting balance as a peak, except in original.metrics.",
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
            "fan": figures.fan("time", outcome.equity_times[points].astype(np.int64), outcome.equity[points], curves),
            "histograms": figures.histograms(measured, scenarios),
        }
        return answer, sections

    def _doubts(self, original: BacktestOutcome, tally: Tally) -> list[str]:
        doubts = [*self.run.warnings, *self.evaluator.warnings(), *self.paths.warnings, *common_warnings(self.args)]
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
