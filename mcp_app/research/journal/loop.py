"""The iteration loop. The last 30% of training decides what is kept; testing is only shown and counted."""

from dataclasses import dataclass, replace
from typing import Any

from filelock import Timeout

from fastcore.errors import Cancelled, CodedError, InvalidInput, LimitExceeded
from fastcore.market import Account
from fastcore.times import DAY_MS, date_ms, iso_date
from jesse_bridge.execution.scheduling import Scope
from jesse_bridge.strategies import Strategy
from jesse_bridge.strategies.dry_run import Conditions
from jesse_bridge.strategies.validation import validate
from mcp_app.research.arguments import RunArguments
from mcp_app.research.backtests.models import BacktestResult
from mcp_app.research.backtests.running import Backtester
from mcp_app.research.journal import steps
from mcp_app.research.journal.models import StartArguments, StartResult, StepArguments, StepMetrics, StepResult
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.research.verdicts.judging import Judge
from mcp_app.workspace.failures import error_fields
from mcp_app.workspace.iterations import Iteration, Iterations, Step

_STEP_FAULTS = (
    "strategy_error", "invalid_strategy", "timeout", "limit_exceeded", "execution_failed", "candles_missing",
)  # fmt: skip


@dataclass(frozen=True)
class Loop:
    planner: Planner
    backtester: Backtester
    judge: Judge
    iterations: Iterations

    def start(self, args: StartArguments) -> StartResult:
        limits, name = self.planner.settings.limits, args.strategy_name
        if args.max_iterations > (most := limits.max_iterations) and "max_iterations" in args.model_fields_set:
            raise LimitExceeded(f"max_iterations may be {most} at most. Lower it.", limit=most)
        training, testing = args.training_period.split(":"), args.testing_period.split(":")
        if testing[0] <= training[1]:
            raise InvalidInput(f"testing_period must start after training ends on {training[1]}, which is included.")
        strategy = self.planner.strategies.read(name)
        run = args.model_dump(include=set(RunArguments.model_fields), exclude_none=True) | {"strategy": name}
        tested = self.planner.plan(RunArguments(**run), *testing, strategies=[strategy])
        run |= {"exchange": tested.job.exchange, "fee": tested.job.account.fee}  # later settings must not change them
        testing[1] = iso_date(tested.end_ms - 1)
        if (days := (tested.end_ms - date_ms(training[0])) // DAY_MS) > (longest := limits.max_backtest_days):
            message = f"The final verdict runs over both periods, {days} days, and max_backtest_days is {longest}."
            raise LimitExceeded(f"{message} Shorten them.", limit=longest)
        targets = args.targets.model_dump(exclude_none=True)
        if "max_drawdown" in targets:
            targets["max_drawdown"] = -abs(targets["max_drawdown"])
        cap = min(args.max_iterations, most)
        iteration = Iteration(name, run, training, testing, tested.end_ms, targets, cap, args.patience)
        baseline = Step(0, "Baseline", strategy.source, strategy.rules, kept=True, progressed=True)
        baseline.reason, warnings = "The baseline.", self._measure(iteration, baseline)
        if -1 < (deepest := targets.get("max_drawdown", 0)) < 0:
            warnings.append(f"max_drawdown is in percent: the target is {-deepest:g}%, not {-deepest:.0%}.")
        iteration.steps.append(baseline)
        self.iterations.save(iteration)
        return StartResult(
            iteration_id=iteration.id,
            baseline=steps.figures_of(baseline),
            targets=steps.against_targets(iteration, baseline),
            targets_met=steps.targets_met(iteration, baseline),
            steps_left=cap,
            next_step="Call iteration_step with a changed strategy and your hypothesis, until it gives a stop_reason.",
            warnings=[*tested.warnings, *warnings],
        )

    def step(self, args: StepArguments) -> StepResult:
        lock = self.iterations.lock(self.iterations.get(args.iteration_id))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            message = "Another step of this iteration is running. Wait for it: `status` lists its job."
            raise InvalidInput(message) from None
        try:
            iteration, warnings = self.iterations.get(args.iteration_id), []
            if iteration.stop_reason:
                warnings = ["This iteration has stopped, so nothing was run. iteration_start begins another."]
            else:
                candidate, last = self._candidate(iteration, args), iteration.steps[-1]
                if (candidate.source, args.hypothesis) != (last.source, last.hypothesis):  # else a reply was lost
                    step = Step(len(iteration.steps), args.hypothesis, candidate.source, candidate.rules)
                    warnings = self._advance(iteration, step)
            if iteration.stop_reason and iteration.verdict is None:
                iteration.verdict = self._verdict(iteration)
                self.iterations.save(iteration)
            return steps.answer_of(iteration, warnings)
        finally:
            lock.release()

    def _candidate(self, iteration: Iteration, args: StepArguments) -> Strategy:
        files, name, run = self.planner.strategies, iteration.strategy, iteration.run
        if (args.code is None) == (args.rules is None):
            raise InvalidInput("Pass the whole changed strategy as either code (Python) or rules (an object).")
        candidate = files.from_code(args.code or "", name) if args.rules is None else files.from_rules(args.rules, name)
        account = Account(exchange_type=run["exchange_type"], warm_up_candles=run["warm_up_candles"])
        seconds = min(20, self.planner.settings.limits.iteration_timeout_seconds)
        conditions = Conditions(run["timeframe"], account, seconds)
        report = validate(candidate, self.backtester.executor, conditions, self.backtester.progress)
        if not report.valid:
            message = f"{report.errors[0]} This did not use up a step."
            raise CodedError("invalid_strategy", message, errors=report.errors)
        return candidate

    def _advance(self, iteration: Iteration, step: Step) -> list[str]:
        name, best, warnings = iteration.strategy, iteration.best, []
        self.backtester.ledger.families.link(best.strategy(name), step.strategy(name))
        try:
            warnings = self._measure(iteration, step)
            step.kept, step.progressed, step.reason = steps.compare(iteration, step, best)
        except CodedError as error:
            if error.code not in _STEP_FAULTS:
                raise
            step.error, step.reason = error_fields(error), f"Reverted: it failed in training. {error.message}"
        if step.kept:
            self.planner.strategies.write(name, step.strategy(name), overwrite=True)
        iteration.steps.append(step)
        if steps.targets_met(iteration, iteration.best):
            iteration.stop_reason = "targets_met"
        elif step.number >= min(iteration.max_iterations, self.planner.settings.limits.max_iterations):
            iteration.stop_reason = "limit"
        elif not any(earlier.progressed for earlier in iteration.steps[-iteration.patience :]):
            iteration.stop_reason = "no_progress"
        self.iterations.save(iteration)
        return warnings

    def _planned(self, iteration: Iteration, step: Step, start_date: str, end_date: str) -> Run:
        strategies = [step.strategy(iteration.strategy)]
        return self.planner.plan(RunArguments(**iteration.run), start_date, end_date, strategies=strategies)

    def _training_run(self, iteration: Iteration, step: Step) -> tuple[Run, str | None]:
        """Return a step's run on the baseline's dates, and the first day of the baseline's validation slice."""
        if not iteration.steps:
            return self._planned(iteration, step, *iteration.training), None
        start, split = (steps.first_day(iteration, iteration.steps[0], name) for name in ("training", "validation"))
        run = self._planned(iteration, step, start, iteration.training[1])
        if run.start_ms >= date_ms(split):
            raise CodedError(
                "candles_missing",
                f"Its warm-up lasts until {iso_date(run.start_ms)}, so it cannot be compared on the validation slice "
                f"from {split}. Import earlier candles, or start an iteration with a lower warm_up_candles.",
            )
        return run, split

    def _measure(self, iteration: Iteration, step: Step) -> list[str]:
        """Run both periods apart, so that not even a failure in testing reaches the decision."""
        seconds, progress = self.planner.settings.limits.iteration_timeout_seconds, self.backtester.progress
        limited = replace(self.backtester, progress=Scope(progress, seconds))

        def backtest(period: str, run: Run, split_date: str | None = None) -> BacktestResult:
            progress.stage(f"Backtesting the {period} period")
            try:
                done = limited.run(run, split_date, tool="iteration")
            except Cancelled:
                progress.check()
                message = f"The step took over {seconds:g} s (iteration_timeout_seconds). Make it lighter."
                raise CodedError("timeout", message) from None
            dates = {"start_date": iso_date(run.start_ms), "end_date": iso_date(run.end_ms - 1)}
            step.result_ids[period] = done.result_id
            step.periods[period] = StepMetrics.of(done.summary.metrics.given() | dates).given()
            return done.summary

        trained = backtest("training", *self._training_run(iteration, step))
        step.periods["validation"] = StepMetrics.of(trained.out_of_sample).given()
        warnings = [
            text.replace("out of sample", "on the validation slice").replace("in sample", "in earlier training")
            for text in trained.warnings
        ]
        if steps.starts_late(iteration, step):
            warnings.append(
                f"Its warm-up lasts until {steps.first_day(iteration, step, 'training')}. The validation slice is the "
                "same, but it meets no target on so short a training period: import earlier candles."
            )
        try:
            backtest("testing", self._planned(iteration, step, *iteration.testing))
        except CodedError as error:
            if error.code not in _STEP_FAULTS:
                raise
            warnings.append(f"It failed in the testing period: {error.message}")
        return warnings

    def _verdict(self, iteration: Iteration) -> dict[str, Any]:
        """Judge the winner on one run over both periods, whose out-of-sample part is the testing period."""
        try:
            run = self._planned(iteration, iteration.best, iteration.training[0], iteration.testing[1])
            result_id = self.backtester.run(run, iteration.testing[0], tool="iteration").result_id
            return self.judge.judge(result_id).model_dump(exclude_unset=True)
        except CodedError as error:
            if error.code not in _STEP_FAULTS:
                raise
            return {"verdict": "inconclusive", "checks": [], "error": error_fields(error)}
