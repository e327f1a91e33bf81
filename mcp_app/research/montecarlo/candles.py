"""``monte_carlo_candles``: one strategy on many paths of its market, on either engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastcore.checks import Ints
from fastcore.engine import PreparedMarket, Simulation
from fastcore.errors import CodedError
from jesse_bridge.execution.jobs import BacktestJob, BacktestOutcome
from mcp_app.research.backtests.running import Backtest
from mcp_app.research.evaluation.compiled import CompiledEngine
from mcp_app.research.evaluation.evaluator import Claim, Evaluator
from mcp_app.research.montecarlo import figures
from mcp_app.research.montecarlo.baseline import baseline, common_warnings, hidden_dips
from mcp_app.research.montecarlo.confidence import confidence_analysis
from mcp_app.research.montecarlo.paths import Paths, paths_of
from mcp_app.research.montecarlo.tally import METRICS, OBJECTIVES, Tally, measure, measure_outcome
from mcp_app.research.runs import Run
from mcp_app.tools.call import Call
from mcp_app.tools.toolsets.monte_carlo import CandleArguments

_SLAB = 2_000  # scenarios whose daily returns are held at once
_CURVE_POINTS = 25
_NO_PROOF = "This shows how much the result depends on the path. It is no proof of an edge: use edge_test or verdict."


def run_candle_scenarios(call: Call, args: CandleArguments) -> dict[str, Any]:
    source = baseline(call.app, args)
    run = source if isinstance(source, Run) else call.app.planner.replay(source.subject.inputs["recipe"])
    study = _Study(call, args, run, paths_of(run.job, args), call.engines.choose(run, args.engine, args.cpu_cores))
    original, tally = study.engines.attempt(study.simulate)
    if tally.failed.all():
        message = f"All {args.num_scenarios:,} scenarios failed. The first said: {next(iter(tally.errors.values()))}"
        raise CodedError("strategy_error", message, failed_scenarios=args.num_scenarios)
    data, sections = study.summarise(original, tally)
    return {"result_id": call.app.results.save("monte_carlo_candles", run.subject, data, sections), **data}


def _prepared_from(paths: Paths, original: PreparedMarket, first: int, offset: int) -> PreparedMarket:
    return paths.prepared(original, first + offset)


def _points(outcome: BacktestOutcome) -> Ints:
    return figures.spaced(len(outcome.equity), figures.FAN_POINTS)


@dataclass(frozen=True)
class _Study:
    call: Call
    args: CandleArguments
    run: Run
    paths: Paths
    engines: Evaluator

    def simulate(self) -> tuple[Backtest, Tally]:
        compiled, jesse, count = self.engines.compiled, self.engines.jesse, self.args.num_scenarios
        if not compiled:
            jesse.reserve(self.run, count + (self.args.result_id is None), "Lower num_scenarios")
        elif compiled.needs_workers(self.run):
            advice = "Jesse computes one of its indicators for every scenario. Lower num_scenarios"
            jesse.reserve(self.run, count, advice)
        self.call.progress.stage("Backtesting the original in Jesse")
        original = self.call.backtester.run(self.run, tool="monte_carlo_candles")
        jesse.runs += not original.cached
        tally = Tally(count, _points(original.outcome), figures.KEPT_SCENARIOS)
        if compiled:
            self.engines.verify(Claim(self.run), original.outcome)
            tally.from_jesse = self._on_compiled(compiled, tally)
            self._verify(compiled, tally)
        else:
            self._on_jesse(tally, range(count))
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
        self.call.progress.stage("Running scenarios in Jesse", len(indices))
        for index, outcome in zip(indices, self.engines.jesse.backtest(map(self._job, indices)), strict=True):
            if isinstance(outcome, CodedError):
                tally.fail(index, outcome.message)
            else:
                tally.add(index, *measure_outcome(self.run, outcome))

    def _on_compiled(self, compiled: CompiledEngine, tally: Tally) -> set[int]:
        """Run every scenario, and return those that Jesse had to run because the engine could not follow it there."""
        for_jesse: list[int] = []
        count, original = self.args.num_scenarios, compiled.prepare(self.run)
        self.call.progress.stage("Running scenarios", count)
        for first in range(0, count, _SLAB):
            batch = compiled.simulator.run_markets(
                partial(_prepared_from, self.paths, original, first),
                min(_SLAB, count - first),
                self.run.job.hyperparameters,
                tuple(OBJECTIVES.values()),
                returns=True,
                cores=self.args.cpu_cores,
                progress=self.call.progress,
            )
            assert batch.returns is not None
            tally.add(first, *measure(batch.values, batch.trades, batch.returns))
            for index in (first + np.flatnonzero(batch.failed)).tolist():
                self.call.progress.check()
                error = self._simulation(compiled, index)  # a batch does not say which kind of failure each was
                if isinstance(error, CodedError) and error.code == "strategy_error":
                    tally.fail(index, error.message)
                else:
                    for_jesse.append(index)
            self.engines.jesse.reserve(self.run, len(for_jesse), "Some paths need Jesse. Lower num_scenarios")
        if for_jesse:
            self._on_jesse(tally, for_jesse)
        return set(for_jesse)

    def _verify(self, compiled: CompiledEngine, tally: Tally) -> None:
        """Re-run the scenarios that are shown, and the first that failed, in Jesse, and keep Jesse's numbers."""
        indices = sorted({*tally.landmarks().values(), *np.flatnonzero(tally.failed)[:1].tolist()} - tally.from_jesse)
        self.engines.jesse.reserve(self.run, len(indices), "Raise it: each compiled run is checked on a few scenarios")
        self.call.progress.stage("Checking scenarios in Jesse", len(indices))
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
        for index, outcome in zip(indices, self.engines.confirm(claims) if claims else (), strict=True):
            if isinstance(outcome, BacktestOutcome):
                tally.add(index, *measure_outcome(self.run, outcome))

    def summarise(self, original: Backtest, tally: Tally) -> tuple[dict[str, Any], dict[str, Any]]:
        args, outcome, balance = self.args, original.outcome, self.run.job.account.starting_balance
        measured = {name: float(values[0]) for name, values in measure_outcome(self.run, outcome)[0].items()}
        scenarios = {name: tally.finished(name) for name in METRICS}
        analysis, gaps = confidence_analysis(measured, scenarios)
        analysis["interpretation"]["overall"] += f" {self.paths.caveat} {_NO_PROOF}"
        failures = [{"scenario_index": index, "error": message} for index, message in tally.errors.items()]
        data = {
            "backtest_id": original.result_id,
            "engine": self.engines.engine,
            "verification": self.engines.verification,
            "pipeline": args.pipeline,
            "pipeline_config": self.paths.config,
            "seed": args.seed,
            "num_scenarios": args.num_scenarios,
            "failed_scenarios": int(tally.failed.sum()),
            "failures": failures[:2],
            "scenarios_without_trades": int(np.sum(scenarios["total_trades"] == 0)),
            "original": {
                "metrics": original.summary.metrics,
                "equity_curve": figures.curve(outcome.equity, _CURVE_POINTS),
            },
            "measurement": "max_drawdown counts the starting balance as a peak, except in original.metrics.",
            **figures.risk(scenarios, tally.finished("lowest_equity"), args.ruin_threshold),
            "profitable_share": float(np.sum(scenarios["total_return"] > 0) / args.num_scenarios),
            "confidence_analysis": analysis,
            "scenarios": [
                {"scenario_index": index, "rank": rank, "metrics": tally.metrics(index)}
                | {"equity_curve": figures.curve(balance * tally.curves[index], _CURVE_POINTS)}
                for rank, index in tally.landmarks().items()
            ],
            "warnings": [
                *self._doubts(outcome, tally),
                *hidden_dips(measured["max_drawdown"], original.summary.metrics.max_drawdown_intrabar),
                *gaps,
            ],
        }
        kept = np.flatnonzero(~tally.failed[: figures.KEPT_SCENARIOS]).tolist()
        points, curves = _points(outcome), balance * np.array([tally.curves[index] for index in kept])
        sections = {
            "scenarios": [{"scenario_index": index, **tally.metrics(index)} for index in kept],
            "failures": failures,
            "fan": figures.fan("time", outcome.equity_times[points].astype(np.int64), outcome.equity[points], curves),
            "histograms": figures.histograms(measured, scenarios),
        }
        return data, sections

    def _doubts(self, original: BacktestOutcome, tally: Tally) -> list[str]:
        doubts = [*self.run.warnings, *self.engines.warnings(), *self.paths.warnings, *common_warnings(self.args)]
        if failed := int(tally.failed.sum()):
            doubts.append(
                f"{failed:,} of {self.args.num_scenarios:,} scenarios failed; see failures. They count as not "
                "profitable and are left out of the other figures, which may flatter the strategy."
            )
        if tally.from_jesse:
            doubts.append(
                f"{len(tally.from_jesse):,} scenarios ran in Jesse: the compiled engine could not follow them."
            )
        if len(original.trades) < self.call.app.settings.safety.min_trades_warning:
            doubts += [f"The original made only {len(original.trades)} trades.", *original.hints]
        return doubts
