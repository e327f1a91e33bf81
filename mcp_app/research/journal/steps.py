"""How a loop's steps compare with each other and with its targets, and how they are shown."""

import math
from typing import Any

from mcp_app.research.journal.models import BestStep, Change, StepFigures, StepResult, TargetStatus
from mcp_app.research.journal.notebook import diff_of
from mcp_app.workspace.iterations import Iteration, Step

_SMALLEST_GAIN = 0.05  # of validation Sharpe: less is kept, but is not progress
_TARGET_METRICS = {
    "min_sharpe": "sharpe_ratio",
    "max_drawdown": "max_drawdown_intrabar",
    "min_trades": "total_trades",
    "min_win_rate": "win_rate",
}
_MOST_CODE = 9000


def first_day(iteration: Iteration, step: Step, period: str) -> str:
    return (step.periods[period] or {}).get("start_date", iteration.training[0])


def starts_late(iteration: Iteration, step: Step) -> bool:
    """Whether its warm-up took days of training that the baseline traded."""
    return first_day(iteration, step, "training") > first_day(iteration, (iteration.steps or [step])[0], "training")


def targets_met(iteration: Iteration, step: Step) -> bool:
    traded = (step.periods["validation"] or {})["total_trades"] > 0
    statuses = against_targets(iteration, step).values()
    return traded and bool(statuses) and all(status.met for status in statuses)


def against_targets(iteration: Iteration, step: Step) -> dict[str, TargetStatus]:
    missed = {*_missed(iteration, step, "validation"), *_missed(iteration, step, "training")}
    return {
        name: TargetStatus(
            target=least,
            met=name not in missed and not starts_late(iteration, step),
            training=_value(step, name, "training"),
            validation=_value(step, name, "validation"),
        )
        for name, least in iteration.targets.items()
    }


def compare(iteration: Iteration, step: Step, best: Step) -> tuple[bool, bool, str]:
    """Return whether a step is kept, whether it is progress, and why.

    It is kept if it misses fewer targets on the slice, or as many with a higher Sharpe there.
    """
    new, old = (_value(one, "min_sharpe", "validation") for one in (step, best))
    if math.isnan(new):
        return False, False, "Reverted: it has no Sharpe on the validation slice, where it hardly traded."
    if math.isnan(old):
        return True, True, f"Kept: it has a Sharpe on the validation slice, {new:.2f}, and the best so far had none."
    misses, old_misses = (len(_missed(iteration, one, "validation")) for one in (step, best))
    kept = (misses, -new) < (old_misses, -old)
    figures = f"validation Sharpe {new:.2f} against {old:.2f}, and {misses} targets missed against {old_misses}"
    progressed = kept and (misses < old_misses or new - old >= _SMALLEST_GAIN)
    return kept, progressed, f"{'Kept' if kept else 'Reverted'}: {figures}."


def figures_of(step: Step) -> StepFigures:
    metrics = {f"{period}_metrics": step.periods.get(period) for period in ("training", "validation", "testing")}
    return StepFigures(step=step.number, **metrics, result_ids=step.result_ids)


def answer_of(iteration: Iteration, warnings: list[str]) -> StepResult:
    last, best, name = iteration.steps[-1], iteration.best, iteration.strategy
    answer = StepResult(
        iteration_id=iteration.id,
        **figures_of(last).given(),
        kept=last.kept,
        reason=last.reason,
        step_error=last.error,
        best=BestStep.of(figures_of(best)),
        targets=against_targets(iteration, best),
        testing_looks=sum("testing" in step.periods for step in iteration.steps),
        steps_left=0 if iteration.stop_reason else iteration.max_iterations - last.number,
        stop_reason=iteration.stop_reason,
        warnings=warnings,
    )
    if not iteration.stop_reason:
        return answer
    code = best.strategy(name).code
    shown = code if len(code) <= _MOST_CODE else f"# Too long to show: strategy_read has it, as {name}."
    final = answer.best.replace(code=shown, rules=best.rules)
    return answer.replace(best=final, changes=_changes(iteration), verdict=iteration.verdict)


def _changes(iteration: Iteration) -> list[Change]:
    (base, *steps), name, changes = iteration.steps, iteration.strategy, []
    room = min(1200, 6000 // max(1, sum(step.kept for step in steps)))
    for step in steps:
        change = Change(step=step.number, hypothesis=step.hypothesis[:160], kept=step.kept)
        if step.kept:
            change, base = change.replace(diff=diff_of(base.strategy(name), step.strategy(name), room)), step
        changes.append(change)
    return changes


def _value(step: Step, target: str, period: str) -> float:
    """Trades are always counted over the whole of training, of which the slice is only a part."""
    metrics: dict[str, Any] = step.periods.get("training" if target == "min_trades" else period) or {}
    metrics = {"max_drawdown_intrabar": metrics.get("max_drawdown")} | metrics  # older loops saved only the daily one
    value = metrics.get(_TARGET_METRICS[target])
    return math.nan if value is None else value


def _missed(iteration: Iteration, step: Step, period: str) -> list[str]:
    return [name for name, least in iteration.targets.items() if not _value(step, name, period) >= least]
