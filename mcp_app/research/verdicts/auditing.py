"""``strategy_audit``: whether a backtest can be believed, whatever it earned."""

import math
from collections.abc import Sequence
from typing import Any

from fastcore.errors import Cancelled, CodedError, InvalidInput
from fastcore.metrics import Trades
from fastcore.progress import Progress
from fastcore.times import DAY_MS, iso_date
from jesse_bridge.execution.jobs import BacktestOutcome, Executor
from jesse_bridge.strategies.look_ahead import MOST_RUNS, Finding, find_look_ahead
from mcp_app.research.arguments import RunArguments
from mcp_app.research.backtests.running import Backtester, full_metrics, trial_of
from mcp_app.research.evaluation.evaluator import Engines
from mcp_app.research.evaluation.jesse import JesseEngine
from mcp_app.research.models import Headline
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.research.verdicts.break_even import break_even, cost_curve
from mcp_app.research.verdicts.cases import case_of
from mcp_app.research.verdicts.models import AuditArguments, AuditResult, WarmUp

_USUAL_WARM_UP, _MOST_WARM_UP = 240, 20_000
_STEADY_SHARE = 0.9


def audit(args: AuditArguments, planner: Planner, backtester: Backtester, engines: Engines) -> AuditResult:
    run, jesse, progress = _audited_run(args, planner, backtester), engines.jesse(), engines.progress
    jesse.reserve(run, 1 + MOST_RUNS + 3, "Raise it")
    progress.stage("Backtesting in Jesse")
    original = backtester.run(run, tool="strategy_audit")
    progress.stage("Changing the future", MOST_RUNS - 2)
    finding = find_look_ahead(engines.executor, run.job, progress)
    trades, account = Trades.from_records(original.outcome.trades), run.job.account
    summary = AuditResult(
        engine="jesse",
        backtest_id=original.result_id,
        look_ahead=finding.state,
        look_ahead_reason=finding.reason,
        look_ahead_evidence=finding.evidence,
        metrics=Headline.of(original.summary.metrics),
        warm_up=_warm_up(planner, backtester, jesse, run, original.outcome),
        break_even=break_even(trades, account.fee),
        warnings=[*run.warnings, *original.outcome.hints],
    )
    sections = {"probes": finding.probes, "cost_curve": cost_curve(trades, account.starting_balance)}
    return summary.replace(result_id=backtester.results.save("strategy_audit", run.subject, summary, sections))


def _audited_run(args: AuditArguments, planner: Planner, backtester: Backtester) -> Run:
    """The run that the arguments describe, or a result's strategy and winning parameters over its judged dates."""
    if args.result_id is None:
        if not (args.start_date and args.end_date):
            raise InvalidInput("Give a result_id, or a backtest's arguments with start_date and end_date.")
        return planner.plan(args, args.start_date, args.end_date)
    if given := sorted(args.model_fields_set & set(RunArguments.model_fields)):
        raise InvalidInput(f"The result says what to run, so leave out {', '.join(given)}, or leave out result_id.")
    case = case_of(backtester.results.get(args.result_id), planner, backtester)
    dates = args.start_date or case.ranges[0].dates[0], args.end_date or case.ranges[-1].dates[1]
    recipe = case.result.subject.inputs["recipe"] if case.result.kind == "backtest" else case.run.recipe
    return planner.replay(recipe, dates)


def needs_testing(run: Run) -> bool:
    return any(strategy.rules is None for strategy in run.strategies)


def look_ahead_in(runs: Sequence[Run], executor: Executor, progress: Progress) -> Finding:
    """Return the worst finding over the runs that made a result."""
    if not needs_testing(runs[0]):
        return Finding("clean", "Rules cannot name a candle that has not closed.")
    progress.stage("Testing for look-ahead in Jesse", len(runs) * (MOST_RUNS - 2))
    findings = []
    for run in runs:
        try:
            findings.append(find_look_ahead(executor, run.job, progress))
        except CodedError as error:
            if error.code not in ("strategy_error", "timeout", "execution_failed"):
                raise
            findings.append(Finding("inconclusive", f"The run did not finish this time: {error.message}"))
        if findings[-1].state == "found":
            return findings[-1]
    # A period without orders has no returns to doubt.
    telling = [one for one in findings if not one.probes or one.probes[0]["orders_compared"]] or findings
    return next((one for one in telling if one.state != "clean"), telling[0])


def _warm_up(
    planner: Planner,
    backtester: Backtester,
    jesse: JesseEngine,
    run: Run,
    outcome: BacktestOutcome,
) -> WarmUp:
    """Jesse's indicators see only the warm-up's length of bars, so that length is a hidden parameter."""
    own = run.job.account.warm_up_candles
    runs, notes = _on_shared_dates(planner, run, [own // 2, 2 * own] if own > 1 else [_USUAL_WARM_UP])
    backtester.progress.stage("Varying the warm-up", len(runs))
    fresh = [one for one in runs.values() if one is not run]
    answers = dict(zip(fresh, jesse.backtest(one.job for one in fresh), strict=True)) | {run: outcome}
    reference = answers[runs[own]]
    rows: list[dict[str, Any]] = []
    for length, varied in sorted(runs.items()):
        if isinstance(answer := answers[varied], CodedError):
            rows.append({"warm_up_candles": length, "error": answer.message[:300], "trades_shared": 0.0})
            continue
        backtester.ledger.record(varied, [trial_of(answer)], tool="strategy_audit", engine="jesse")
        shared = _shared(reference, answer) if isinstance(reference, BacktestOutcome) else 0.0
        rows.append(
            {"warm_up_candles": length, **dict(Headline.of(full_metrics(varied, answer))), "trades_shared": shared}
        )
    changed = [row["warm_up_candles"] for row in rows if row["trades_shared"] < _STEADY_SHARE]
    if len(rows) < 2:
        meaning = "No other warm-up could be run."
    elif changed:
        meaning = (
            f"With {' or '.join(map(str, changed))} warm-up bars, over a tenth of the trades change: its indicators "
            "have not settled in that window. Trade it with the warm-up that was tested, or test a longer one."
        )
    else:
        meaning = "Nine in ten trades or more are the same with each warm-up tried."
    sensitive = bool(changed) if len(rows) > 1 else None
    start = iso_date(runs[own].start_ms)
    return WarmUp(sensitive=sensitive, meaning=" ".join([meaning, *notes]), start_date=start, runs=rows)


def _on_shared_dates(planner: Planner, run: Run, lengths: list[int]) -> tuple[dict[int, Run], list[str]]:
    """Plan each warm-up. Where a longer one lacks candles, all start later, so that only the warm-up differs."""

    def planned(length: int, start_ms: int) -> Run:
        settings = run.recipe["settings"] | {"warm_up_candles": length}
        return planner.replay(run.recipe | {"settings": settings}, (iso_date(start_ms), run.dates[1]))

    runs, notes = {run.job.account.warm_up_candles: run}, []
    for length in (min(length, _MOST_WARM_UP) for length in lengths):
        try:
            varied = planned(length, run.start_ms)
        except Cancelled:
            raise
        except CodedError:
            varied = None
        if varied and varied.start_ms <= (run.start_ms + run.end_ms) / 2 - DAY_MS * (varied.start_ms > run.start_ms):
            runs.setdefault(length, varied)
        else:
            notes.append(f"There are too few earlier candles for {length}.")
    if len(starts := {one.start_ms for one in runs.values()}) > 1:
        runs = {length: planned(length, math.ceil(max(starts) / DAY_MS) * DAY_MS) for length in runs}
    return runs, notes


def _shared(first: BacktestOutcome, second: BacktestOutcome) -> float:
    one, other = (
        {(trade["symbol"], trade["type"], trade["opened_at"]) for trade in outcome.trades}
        for outcome in (first, second)
    )
    return len(one & other) / max(len(one), len(other)) if one or other else 1.0
