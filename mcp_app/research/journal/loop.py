"""The iteration loop. The last 30% of training decides what is kept; testing is only shown and counted."""

import math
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
from mcp_app.research.journal.notebook import diff_of
from mcp_app.research.runs import Run
from mcp_app.research.verdicts import judge
from mcp_app.tools.call import Call
from mcp_app.tools.toolsets.iteration import StartArguments, StepArguments
from mcp_app.workspace.failures import error_fields
from mcp_app.workspace.iterations import Iteration, Step
from mcp_app.workspace.results import headline

_SMALLEST_GAIN = 0.05  # of validation Sharpe: less is kept, but is not progress
_TARGET_METRICS = {
    "min_sharpe": "sharpe_ratio",
    "max_drawdown": "max_drawdown",
    "min_trades": "total_trades",
    "min_win_rate": "win_rate",
}
_STEP_FAULTS = ("strategy_error", "invalid_strategy", "timeout", "limit_exceeded", "execution_failed")
_MOST_CODE = 9000


def start(call: Call, args: StartArguments) -> dict[str, Any]:
    app = call.app
    if args.max_iterations > (most := app.settings.limits.max_iterations) and "max_iterations" in args.model_fields_set:
        raise LimitExceeded(f"max_iterations may be {most} at most. Lower it.", limit=most)
    training, testing = args.training_period.split(":"), args.testing_period.split(":")
    if testing[0] <= training[1]:
        raise InvalidInput(f"testing_period must start after training ends on {training[1]}, which is included.")
    strategy = app.strategies.read(args.strategy_name)
    run = args.model_dump(include=set(RunArguments.model_fields), exclude_none=True) | {"strategy": args.strategy_name}
    tested = app.planner.plan(RunArguments(**run), *testing, strategies=[strategy])
    run |= {"exchange": tested.job.exchange, "fee": tested.job.account.fee}  # later settings must not change the rules
    testing[1] = iso_date(tested.end_ms - 1)
    if (days := (tested.end_ms - date_ms(training[0])) // DAY_MS) > (longest := app.settings.limits.max_backtest_days):
        message = f"The final verdict runs over both periods, {days} days, and max_backtest_days is {longest}."
        raise LimitExceeded(f"{message} Shorten them.", limit=longest)
    targets = args.targets.model_dump(exclude_none=True)
    if "max_drawdown" in targets:
        targets["max_drawdown"] = -abs(targets["max_drawdown"])
    cap = min(args.max_iterations, most)
    iteration = Iteration(args.strategy_name, run, training, testing, tested.end_ms, targets, cap, args.patience)
    baseline = Step(0, "Baseline", strategy.source, strategy.rules, kept=True, progressed=True, reason="The baseline.")
    warnings = _measure(call, iteration, baseline)
    if -1 < (deepest := targets.get("max_drawdown", 0)) < 0:
        warnings.append(f"max_drawdown is in percent: the target is {-deepest:g}%, not {-deepest:.0%}.")
    iteration.steps.append(baseline)
    app.iterations.save(iteration)
    return {
        "iteration_id": iteration.id,
        "baseline": _shown(iteration, baseline),
        "targets": _against_targets(iteration, baseline),
        "targets_met": _targets_met(iteration, baseline),
        "steps_left": cap,
        "next_step": "Call iteration_step with a changed strategy and your hypothesis, until it gives a stop_reason.",
        "warnings": [*tested.warnings, *warnings],
    }


def step(call: Call, args: StepArguments) -> dict[str, Any]:
    iterations = call.app.iterations
    lock = iterations.lock(iterations.get(args.iteration_id))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InvalidInput("Another step of this iteration is running. Wait for it: `status` lists its job.") from None
    try:
        iteration, warnings = iterations.get(args.iteration_id), []
        if iteration.stop_reason:
            warnings = ["This iteration has stopped, so nothing was run. iteration_start begins another."]
        else:
            candidate = _candidate(call, iteration, args)
            last = iteration.steps[-1]
            if (candidate.source, args.hypothesis) != (last.source, last.hypothesis):  # else a reply was lost
                warnings = _advance(
                    call, iteration, Step(len(iteration.steps), args.hypothesis, candidate.source, candidate.rules)
                )
        if iteration.stop_reason and iteration.verdict is None:
            iteration.verdict = _verdict(call, iteration)
            iterations.save(iteration)
        return _answer(iteration) | {"warnings": warnings}
    finally:
        lock.release()


def _candidate(call: Call, iteration: Iteration, args: StepArguments) -> Strategy:
    files, name = call.app.strategies, iteration.strategy
    if (args.code is None) == (args.rules is None):
        raise InvalidInput("Pass the whole changed strategy as either code (Python) or rules (an object).")
    candidate = files.from_rules(args.rules, name) if args.rules is not None else files.from_code(args.code or "", name)
    account = Account(exchange_type=iteration.run["exchange_type"], warm_up_candles=iteration.run["warm_up_candles"])
    seconds = min(20, call.app.settings.limits.iteration_timeout_seconds)
    report = validate(
        candidate, call.app.executor, Conditions(iteration.run["timeframe"], account, seconds), call.progress
    )
    if not report.valid:
        raise CodedError("invalid_strategy", f"{report.errors[0]} This did not use up a step.", errors=report.errors)
    return candidate


def _advance(call: Call, iteration: Iteration, step: Step) -> list[str]:
    app, name, best = call.app, iteration.strategy, iteration.best
    app.families.link(best.strategy(name), step.strategy(name))
    try:
        warnings = _measure(call, iteration, step)
        step.kept, step.progressed, step.reason = _decide(iteration, step, best)
    except CodedError as error:
        if error.code not in _STEP_FAULTS:
            raise
        warnings, step.error, step.reason = [], error_fields(error), f"Reverted: it failed in training. {error.message}"
    if step.kept:
        app.strategies.write(name, step.strategy(name), overwrite=True)
    iteration.steps.append(step)
    if _targets_met(iteration, iteration.best):
        iteration.stop_reason = "targets_met"
    elif step.number >= min(iteration.max_iterations, app.settings.limits.max_iterations):
        iteration.stop_reason = "limit"
    elif not any(earlier.progressed for earlier in iteration.steps[-iteration.patience :]):
        iteration.stop_reason = "no_progress"
    app.iterations.save(iteration)
    return warnings


def _planned(call: Call, iteration: Iteration, step: Step, start_date: str, end_date: str) -> Run:
    strategies = [step.strategy(iteration.strategy)]
    return call.app.planner.plan(RunArguments(**iteration.run), start_date, end_date, strategies=strategies)


def _measure(call: Call, iteration: Iteration, step: Step) -> list[str]:
    """Run both periods apart, so that not even a failure in testing reaches the decision."""
    seconds = call.app.settings.limits.iteration_timeout_seconds
    limited = Call(call.app, Scope(call.progress, seconds))

    def backtest(period: str, dates: list[str]) -> dict[str, Any]:
        call.progress.stage(f"Backtesting the {period} period")
        try:
            done = limited.backtester.run(_planned(call, iteration, step, *dates), tool="iteration")
        except Cancelled:
            call.progress.check()
            raise CodedError(
                "timeout", f"The step took over {seconds:g} s (iteration_timeout_seconds). Make it lighter."
            ) from None
        step.result_ids[period] = done.result_id
        step.periods[period] = headline(done.summary.metrics)
        return done.summary.model_dump(exclude_unset=True)

    trained = backtest("training", iteration.training)
    later = trained["out_of_sample"]
    step.periods["validation"] = headline(later) | {key: later[key] for key in ("start_date", "end_date")}
    warnings = [
        text.replace("out of sample", "on the validation slice").replace("in sample", "in earlier training")
        for text in trained["warnings"]
    ]
    try:
        backtest("testing", iteration.testing)
    except CodedError as error:
        if error.code not in _STEP_FAULTS:
            raise
        return [*warnings, f"It failed in the testing period: {error.message}"]
    return warnings


def _value(step: Step, target: str, period: str) -> float:
    """Trades are always counted over the whole of training, of which the slice is only a part."""
    metrics = step.periods.get("training" if target == "min_trades" else period) or {}
    value = metrics.get(_TARGET_METRICS[target])
    return math.nan if value is None else value


def _missed(iteration: Iteration, step: Step, period: str) -> list[str]:
    return [name for name, least in iteration.targets.items() if not _value(step, name, period) >= least]


def _targets_met(iteration: Iteration, step: Step) -> bool:
    traded = (step.periods["validation"] or {})["total_trades"] > 0
    return (
        traded
        and bool(iteration.targets)
        and not _missed(iteration, step, "validation") + _missed(iteration, step, "training")
    )


def _decide(iteration: Iteration, step: Step, best: Step) -> tuple[bool, bool, str]:
    """Keep a step that misses fewer targets on the slice, or as many with a higher Sharpe there."""
    new, old = (_value(one, "min_sharpe", "validation") for one in (step, best))
    if math.isnan(new):
        return False, False, "Reverted: it has no Sharpe on the validation slice, where it hardly traded."
    misses, old_misses = (len(_missed(iteration, one, "validation")) for one in (step, best))
    if math.isnan(old):
        return (
            True,
            True,
            f"Kept: it trades on the validation slice, with Sharpe {new:.2f}, and the best so far did not.",
        )
    kept = (misses, -new) < (old_misses, -old)
    figures = f"validation Sharpe {new:.2f} against {old:.2f}, and {misses} targets missed against {old_misses}"
    progressed = kept and (misses < old_misses or new - old >= _SMALLEST_GAIN)
    return kept, progressed, f"{'Kept' if kept else 'Reverted'}: {figures}."


def _verdict(call: Call, iteration: Iteration) -> dict[str, Any]:
    """Judge the winner on one run over both periods, whose out-of-sample part is the testing period."""
    try:
        run = _planned(call, iteration, iteration.best, iteration.training[0], iteration.testing[1])
        return judge(call, call.backtester.run(run, iteration.testing[0], tool="iteration").result_id)
    except CodedError as error:
        if error.code not in _STEP_FAULTS:
            raise
        return {"verdict": "inconclusive", "checks": [], "error": error_fields(error)}


def _against_targets(iteration: Iteration, step: Step) -> dict[str, Any]:
    missed = {*_missed(iteration, step, "validation"), *_missed(iteration, step, "training")}
    return {
        name: {"target": least, "met": name not in missed}
        | {period: _value(step, name, period) for period in ("training", "validation")}
        for name, least in iteration.targets.items()
    }


def _shown(iteration: Iteration, step: Step) -> dict[str, Any]:
    metrics = {f"{period}_metrics": step.periods.get(period) for period in ("training", "validation", "testing")}
    return {"step": step.number, **metrics, "result_ids": step.result_ids}


def _answer(iteration: Iteration) -> dict[str, Any]:
    last, best, name = iteration.steps[-1], iteration.best, iteration.strategy
    answer = {
        "iteration_id": iteration.id,
        **_shown(iteration, last),
        "kept": last.kept,
        "reason": last.reason,
        "step_error": last.error,
        "best": _shown(iteration, best),
        "targets": _against_targets(iteration, best),
        "testing_looks": sum("testing" in step.periods for step in iteration.steps),
        "steps_left": 0 if iteration.stop_reason else iteration.max_iterations - last.number,
        "stop_reason": iteration.stop_reason,
    }
    if not iteration.stop_reason:
        return answer
    changes, base = [], iteration.steps[0]
    room = 6000 // max(1, sum(step.kept for step in iteration.steps[1:]))
    for step in iteration.steps[1:]:
        changes.append({"step": step.number, "hypothesis": step.hypothesis[:160], "kept": step.kept})
        if step.kept:
            changes[-1]["diff"], base = diff_of(base.strategy(name), step.strategy(name), min(room, 1200)), step
    code = best.strategy(name).code
    shown_code = code if len(code) <= _MOST_CODE else f"# Too long to show: strategy_read has it, as {name}."
    answer["best"] |= {"code": shown_code, "rules": best.rules}
    return answer | {"changes": changes, "verdict": iteration.verdict}
