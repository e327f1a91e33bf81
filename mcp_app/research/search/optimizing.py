"""``optimize``: search the training period, then have Jesse run the best trials on both periods."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastcore.errors import CodedError, InvalidInput
from fastcore.search import Searched, importance, stability
from fastcore.times import iso_date
from jesse_bridge.defaults import dna_of
from jesse_bridge.execution.jobs import BacktestOutcome
from mcp_app.research.backtests.doubts import drawdown_doubts, overfitting_warning
from mcp_app.research.backtests.running import full_metrics
from mcp_app.research.evaluation.evaluator import Claim, Evaluator
from mcp_app.research.evaluation.jesse import Outcome
from mcp_app.research.models import Metrics
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.research.search.models import Candidate, OptimizeArguments, OptimizeResult
from mcp_app.research.search.trials import Searcher, announce, require_something_to_search, search_settings
from mcp_app.research.track_records import sections_of
from mcp_app.workspace.settings import Safety

_SAVED_BEST, _SAVED_OTHERS = 1000, 2000


def optimize(args: OptimizeArguments, planner: Planner, searcher: Searcher) -> OptimizeResult:
    training = planner.plan(args, args.training_start, args.training_end)
    testing = _testing_run(planner, args, training)
    periods = [training, testing] if testing else [training]
    space = searcher.space(training)
    require_something_to_search(space)
    evaluator = searcher.engines.choose(training, args.engine, args.cpu_cores)

    def search_and_confirm() -> tuple[Searched, list[Outcome]]:
        announce(
            evaluator, training, searcher.check_limits(evaluator, training, space, args, 1, args.top * len(periods))
        )
        searched = searcher.search(evaluator, training, space, args)
        shown = searched.ranking[: args.top]
        if not len(shown):
            searcher.finish()
            raise _nothing_ranked(evaluator, training, searched, args.objective)
        claims = [
            Claim(
                training.with_parameters(searched.parameters(trial)), {args.objective: searched.scores.objective[trial]}
            )
            for trial in shown
        ]
        claims += [Claim(run.with_parameters(searched.parameters(trial))) for run in periods[1:] for trial in shown]
        evaluator.progress.stage("Confirming the best in Jesse", len(claims))
        return searched, evaluator.confirm(claims)

    searched, outcomes = evaluator.attempt(search_and_confirm)
    if testing:
        shown = searched.ranking[: args.top]
        with searcher.ledger.transaction():
            for trial, outcome in zip(shown, outcomes[len(shown) :], strict=True):
                searcher.count_test(testing.with_parameters(searched.parameters(trial)), outcome)
    summary, sections = _summarise(planner.settings.safety, evaluator, args, training, testing, searched, outcomes)
    return searcher.conclude(training, replace(training.subject, end_ms=periods[-1].end_ms), summary, sections)


def _testing_run(planner: Planner, args: OptimizeArguments, training: Run) -> Run | None:
    if not (args.testing_start and args.testing_end):
        if args.testing_start or args.testing_end or planner.settings.safety.require_oos_testing:
            raise InvalidInput("Give testing_start and testing_end: a later period that the search never sees.")
        return None
    if args.testing_start <= args.training_end:
        raise InvalidInput(
            f"Testing must start after training ends on {args.training_end}, which is included."
            f" Use testing_start={iso_date(training.end_ms)} or later."
        )
    return planner.plan(args, args.testing_start, args.testing_end, strategies=training.strategies)


def _nothing_ranked(evaluator: Evaluator, run: Run, searched: Searched, objective: str) -> CodedError:
    """Have Jesse say why, on one of the trials."""
    [outcome] = evaluator.confirm(
        [Claim(run.with_parameters(searched.parameters(int(searched.scores.trades.argmax()))))]
    )
    counted = f"All {len(searched.points):,} trials were counted"
    if isinstance(outcome, CodedError):
        return CodedError(outcome.code, f"Every trial failed. {outcome.message} {counted}.", **outcome.detail)
    why = f"had a {objective} to rank by; try another objective." if outcome.trades else "made a trade."
    return CodedError("execution_failed", " ".join([f"{counted}, but none {why}", *outcome.hints]))


def _summarise(
    safety: Safety,
    evaluator: Evaluator,
    args: OptimizeArguments,
    training: Run,
    testing: Run | None,
    searched: Searched,
    outcomes: list[Outcome],
) -> tuple[OptimizeResult, dict[str, Any]]:
    shown = searched.ranking[: args.top]
    trained = outcomes[: len(shown)]
    tested: Sequence[Outcome | None] = outcomes[len(shown) :] if testing else [None] * len(shown)
    if isinstance(trained[0], CodedError):
        raise trained[0]
    best = searched.parameters(shown[0])
    training_metrics = full_metrics(training, trained[0])
    warnings = [*evaluator.warnings(), *training.warnings]
    sections = {
        "trials": _trial_table(searched),
        **sections_of(trained[0].trades, trained[0].equity, trained[0].equity_times, "training"),
    }
    testing_metrics = overfitting = None
    if testing is None:
        warnings.append("There was no testing period, so nothing here is out of sample.")
    elif isinstance(tested[0], BacktestOutcome):
        testing_metrics = full_metrics(testing, tested[0])
        overfitting = overfitting_warning(safety.overfitting_threshold, training_metrics, testing_metrics)
        warnings += testing.warnings
        sections |= sections_of(tested[0].trades, tested[0].equity, tested[0].equity_times, "testing")
    else:
        overfitting = f"Jesse refused the winner in the testing period: {tested[0]}"
    near = stability(searched)
    warnings += [
        *filter(None, [overfitting]),
        *_doubts(safety.min_trades_warning, searched, training_metrics, testing_metrics, near),
    ]

    def sharpe(outcome: Outcome | None) -> float:
        return outcome.metrics.get("sharpe_ratio", math.nan) if isinstance(outcome, BacktestOutcome) else math.nan

    if (weights := importance(searched)) is None or near is None:
        warnings.append("Parameter importance needs 20 ranked trials, and stability three near the winner.")
    summary = OptimizeResult(
        engine=evaluator.engine,
        verification=evaluator.verification,
        best_parameters=best,
        best_dna=dna_of(best),
        fitness_score=searched.fitness[shown[0]],
        training_metrics=training_metrics,
        testing_metrics=testing_metrics,
        overfitting_warning=overfitting is not None,
        trials_completed=searched.proposed,
        distinct_trials=len(searched.points),
        trials_failed=int(np.count_nonzero(searched.scores.trades < 0)),
        top_candidates=[
            Candidate(
                rank=rank,
                parameters=searched.parameters(trial),
                fitness=searched.fitness[trial],
                training_sharpe=sharpe(before),
                testing_sharpe=sharpe(after),
            )
            for rank, (trial, before, after) in enumerate(zip(shown, trained, tested, strict=True), 1)
        ],
        parameter_importance=weights,
        parameter_stability=near,
        seed=args.seed,
        search=search_settings(args, searched.space),
        training_start=iso_date(training.start_ms),
        training_end=iso_date(training.end_ms - 1),
        testing_start=iso_date(testing.start_ms) if testing else None,
        testing_end=iso_date(testing.end_ms - 1) if testing else None,
        exchange=training.job.exchange,
        warnings=warnings,
    )
    return summary, sections


def _doubts(
    fewest: int, searched: Searched, training: Metrics, testing: Metrics | None, near: dict | None
) -> list[str]:
    doubts = []
    for period, metrics in (("training", training), ("testing", testing)):
        if metrics:
            doubts += drawdown_doubts(metrics, f" in {period}")
            if metrics.total < fewest:
                doubts.append(f"The winner made only {metrics.total} trades in {period}.")
    if failed := np.count_nonzero(searched.scores.trades < 0):
        doubts.append(f"{failed:,} of {len(searched.points):,} trials failed, so they could not win.")
    if training.net_profit <= 0:
        doubts.append("Even the winner lost money in training.")
    elif near and near["neighbours_median_sharpe"] < near["best_sharpe"] / 2:
        doubts.append("The winner sits on a spike: nearby parameters earn under half its Sharpe.")
    if len(searched.points) == searched.space.size:
        doubts.append(f"All {len(searched.points):,} possible parameter sets were tried.")
    best_of = f"The best of {len(searched.points):,} trials flatters its training figures"
    return [*doubts, f"{best_of}: call verdict before you trust it."]


def _trial_table(searched: Searched) -> list[dict[str, Any]]:
    """The best trials and an even sample of the rest, by rank, as the searching engine scored them."""
    order = np.argsort(-searched.fitness, kind="stable")
    rest = np.linspace(min(_SAVED_BEST, len(order) - 1), len(order) - 1, _SAVED_OTHERS).astype(np.int64)
    ranks = np.union1d(np.arange(min(_SAVED_BEST, len(order))), rest)
    kept, scores = order[ranks], searched.scores
    columns = {
        "rank": (ranks + 1).tolist(),
        "parameters": searched.space.parameters(searched.points[kept]),
        "fitness": searched.fitness[kept].tolist(),
        "objective": scores.objective[kept].tolist(),
        "sharpe": scores.sharpe[kept].tolist(),
        "total_return": scores.total_return[kept].tolist(),
        "trades": [None if count < 0 else count for count in scores.trades[kept].tolist()],
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
