"""``optimize``: search the training period, then have Jesse run the best trials on both periods."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastcore.errors import CodedError, InvalidInput
from fastcore.search import Searched, Space, importance, stability
from fastcore.times import iso_date
from jesse_bridge.defaults import dna_of
from jesse_bridge.execution.jobs import BacktestOutcome
from mcp_app.research.backtests.running import drawdown_doubts, full_metrics, overfitting_warning
from mcp_app.research.evaluation.engines import Engines, value_of
from mcp_app.research.runs import Run, plan_run
from mcp_app.research.search.trials import Searcher, announce, check_limits, require_something_to_search, search_space
from mcp_app.tools.registry import Call
from mcp_app.tools.toolsets.search import OptimizeArguments

_SAVED_BEST, _SAVED_OTHERS = 1000, 2000


def optimize(call: Call, args: OptimizeArguments) -> dict[str, Any]:
    app = call.app
    training = plan_run(app, args, args.training_start, args.training_end)
    testing = _testing_run(call, args, training)
    periods = [training, testing] if testing else [training]
    space = search_space(app, training)
    require_something_to_search(space)
    engines, searcher = Engines(call, training, args.engine, args.cpu_cores), Searcher(call, args, "optimize")

    def search_and_confirm() -> tuple[Searched, list[BacktestOutcome | CodedError]]:
        announce(call, engines, training, check_limits(app, engines, training, space, args, 1, args.top * len(periods)))
        searched = searcher.search(engines.current, training, space)
        shown = searched.ranking[: args.top]
        if not len(shown):
            searcher.finish()
            raise _nothing_ranked(engines, training, searched, args.objective)
        runs = [run.with_parameters(searched.parameters(trial)) for run in periods for trial in shown]
        call.progress.stage("Confirming the best in Jesse", len(runs))
        outcomes = engines.confirm(runs)
        for trial, outcome in zip(shown, outcomes, strict=False):
            require_same_score(engines, training, searched.scores.objective[trial], args.objective, outcome)
        return searched, outcomes

    searched, outcomes = engines.attempt(search_and_confirm)
    if testing:
        shown = searched.ranking[: args.top]
        with app.records.write():
            for trial, outcome in zip(shown, outcomes[len(shown) :], strict=True):
                searcher.count_test(testing.with_parameters(searched.parameters(trial)), outcome)
    summary, sections = _summarise(call, args, training, testing, searched, outcomes)
    summary = {**engines.describe(), **summary, "warnings": [*engines.warnings(), *summary["warnings"]]}
    return searcher.conclude(training, replace(training.subject, end_ms=periods[-1].end_ms), summary, sections)


def require_same_score(
    engines: Engines, run: Run, ranked_by: float, objective: str, outcome: BacktestOutcome | CodedError
) -> None:
    """The number that ranked a trial must be the one that Jesse's run of it gives."""
    if not engines.compiled:
        return
    confirmed = math.nan if isinstance(outcome, CodedError) else value_of(objective, run, outcome)
    if not math.isclose(ranked_by, confirmed, rel_tol=1e-6, abs_tol=1e-6):
        engines.verification.matched -= 1
        engines.verification.reject({"what": f"the {objective} differs", "compiled": ranked_by, "jesse": confirmed})


def search_settings(args: Any, space: Space) -> dict[str, Any]:
    names = ("objective", "optimal_trades", "sampler", "max_trials")
    return {**{name: getattr(args, name) for name in names}, "searched": space.names, "fixed": space.fixed}


def _testing_run(call: Call, args: OptimizeArguments, training: Run) -> Run | None:
    if not (args.testing_start and args.testing_end):
        if args.testing_start or args.testing_end or call.app.settings.safety.require_oos_testing:
            raise InvalidInput("Give testing_start and testing_end: a later period that the search never sees.")
        return None
    if args.testing_start <= args.training_end:
        raise InvalidInput(
            f"Testing must start after training ends on {args.training_end}, which is included."
            f" Use testing_start={iso_date(training.end_ms)} or later."
        )
    return plan_run(call.app, args, args.testing_start, args.testing_end, strategies=training.strategies)


def _nothing_ranked(engines: Engines, run: Run, searched: Searched, objective: str) -> CodedError:
    """Have Jesse say why, on one of the trials."""
    [outcome] = engines.confirm([run.with_parameters(searched.parameters(int(searched.scores.trades.argmax())))])
    counted = f"All {len(searched.points):,} trials were counted"
    if isinstance(outcome, CodedError):
        return CodedError(outcome.code, f"Every trial failed. {outcome.message} {counted}.", **outcome.detail)
    why = f"had a {objective} to rank by; try another objective." if outcome.trades else "made a trade."
    return CodedError("execution_failed", " ".join([f"{counted}, but none {why}", *outcome.hints]))


def _summarise(
    call: Call,
    args: OptimizeArguments,
    training: Run,
    testing: Run | None,
    searched: Searched,
    outcomes: list[BacktestOutcome | CodedError],
) -> tuple[dict[str, Any], dict[str, Any]]:
    shown = searched.ranking[: args.top]
    trained = outcomes[: len(shown)]
    tested: Sequence[BacktestOutcome | CodedError | None] = outcomes[len(shown) :] if testing else [None] * len(shown)
    if isinstance(trained[0], CodedError):
        raise trained[0]
    best = searched.parameters(shown[0])
    training_metrics = full_metrics(training, trained[0])
    warnings = list(training.warnings)
    sections = {"trials": _trial_table(searched), **_sections("training", trained[0])}
    testing_metrics = overfitting = None
    if testing is None:
        warnings.append("There was no testing period, so nothing here is out of sample.")
    elif isinstance(tested[0], BacktestOutcome):
        testing_metrics = full_metrics(testing, tested[0])
        overfitting = overfitting_warning(call.app, training_metrics, testing_metrics)
        warnings += testing.warnings
        sections |= _sections("testing", tested[0])
    else:
        overfitting = f"Jesse refused the winner in the testing period: {tested[0]}"
    near = stability(searched)
    warnings += [*filter(None, [overfitting]), *_doubts(call, searched, training_metrics, testing_metrics, near)]

    def sharpe(outcome: BacktestOutcome | CodedError | None) -> float:
        return outcome.metrics.get("sharpe_ratio", math.nan) if isinstance(outcome, BacktestOutcome) else math.nan

    summary = {
        "best_parameters": best,
        "best_dna": dna_of(best),
        "fitness_score": searched.fitness[shown[0]],
        "training_metrics": training_metrics,
        "testing_metrics": testing_metrics,
        "overfitting_warning": overfitting is not None,
        "trials_completed": searched.proposed,
        "distinct_trials": len(searched.points),
        "trials_failed": int(np.count_nonzero(searched.scores.trades < 0)),
        "top_candidates": [
            {"rank": rank, "parameters": searched.parameters(trial), "fitness": searched.fitness[trial]}
            | {"training_sharpe": sharpe(before), "testing_sharpe": sharpe(after)}
            for rank, (trial, before, after) in enumerate(zip(shown, trained, tested, strict=True), 1)
        ],
        "parameter_importance": importance(searched),
        "parameter_stability": near,
        "seed": args.seed,
        "search": search_settings(args, searched.space),
        "training_start": iso_date(training.start_ms),
        "training_end": iso_date(training.end_ms - 1),
        "testing_start": testing and iso_date(testing.start_ms),
        "testing_end": testing and iso_date(testing.end_ms - 1),
        "exchange": training.job.exchange,
        "warnings": warnings,
    }
    if summary["parameter_importance"] is None or near is None:
        warnings.append("Parameter importance needs 20 ranked trials, and stability three near the winner.")
    return summary, sections


def _doubts(call: Call, searched: Searched, training: dict, testing: dict | None, near: dict | None) -> list[str]:
    fewest = call.app.settings.safety.min_trades_warning
    doubts = []
    for period, metrics in (("training", training), ("testing", testing)):
        if metrics:
            doubts += drawdown_doubts(metrics, f" in {period}")
            if metrics["total"] < fewest:
                doubts.append(f"The winner made only {metrics['total']} trades in {period}.")
    if failed := np.count_nonzero(searched.scores.trades < 0):
        doubts.append(f"{failed:,} of {len(searched.points):,} trials failed, so they could not win.")
    if training["net_profit"] <= 0:
        doubts.append("Even the winner lost money in training.")
    elif near and near["neighbours_median_sharpe"] < near["best_sharpe"] / 2:
        doubts.append("The winner sits on a spike: nearby parameters earn under half its Sharpe.")
    if len(searched.points) == searched.space.size:
        doubts.append(f"All {len(searched.points):,} possible parameter sets were tried.")
    best_of = f"The best of {len(searched.points):,} trials flatters its training figures"
    return [*doubts, f"{best_of}: call verdict before you trust it."]


def _sections(period: str, outcome: BacktestOutcome) -> dict[str, Any]:
    return {
        f"{period}_trades": outcome.trades,
        f"{period}_equity_curve": outcome.equity,
        f"{period}_equity_times": outcome.equity_times.astype(np.int64),
    }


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
