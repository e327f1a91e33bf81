"""``optimize``: search the training period, then have Jesse run the winner on both periods."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcore.errors import CodedError, InvalidInput
from fastcore.metrics import Trades
from fastcore.search import Searched, importance, stability
from fastcore.times import iso_date
from jesse_bridge.execution.jobs import BacktestOutcome
from jesse_bridge.strategies.defaults import dna_of
from mcp_app.research.backtests.doubts import drawdown_doubts, overfitting_warning
from mcp_app.research.backtests.running import full_metrics
from mcp_app.research.costs import deciding, net_doubts, net_metrics, net_of
from mcp_app.research.evaluation.evaluator import Claim, Evaluator
from mcp_app.research.evaluation.jesse import Outcome, value_of
from mcp_app.research.models import Metrics, NetMetrics
from mcp_app.research.planning import Planner
from mcp_app.research.portfolios import entry_warnings, symbol_shares
from mcp_app.research.runs import Run
from mcp_app.research.search.models import Candidate, OptimizeArguments, OptimizeResult
from mcp_app.research.search.trials import Searcher, announce, require_something_to_search, search_settings
from mcp_app.research.track_records import Period, sections_of
from mcp_app.workspace.settings import Safety

_SAVED_BEST, _SAVED_OTHERS = 1000, 2000


@dataclass(frozen=True)
class _Found:
    searched: Searched
    trained: Outcome  # the winner in Jesse
    tested: Outcome | None
    candidates: list[Candidate]


def optimize(args: OptimizeArguments, planner: Planner, searcher: Searcher) -> OptimizeResult:
    training = planner.plan(args, args.training_start, args.training_end)
    testing = _testing_run(planner, args, training)
    space = searcher.space(training, args.constraints)
    require_something_to_search(space)
    evaluator = searcher.engines.choose(training, args.engine, args.cpu_cores)

    def search_and_confirm() -> _Found:
        confirmations = 2 if evaluator.compiled else 1 + args.top
        announce(evaluator, training, searcher.check_limits(evaluator, training, space, args, 1, confirmations))
        searched = searcher.search(evaluator, training, space, args)
        if not len(searched.ranking):
            searcher.finish()
            raise _nothing_ranked(evaluator, training, searched, args.objective)
        return _confirmed(args, evaluator, searcher, searched, training, testing)

    any_trial = training.with_parameters(space.parameters(space.random(1, args.seed))[0])
    found = evaluator.attempt(search_and_confirm, sample=any_trial)
    summary, sections = _summarise(planner.settings.safety, evaluator, args, training, testing, found)
    return searcher.conclude(
        training, replace(training.subject, end_ms=(testing or training).end_ms), summary, sections
    )


def _confirmed(
    args: OptimizeArguments,
    evaluator: Evaluator,
    searcher: Searcher,
    searched: Searched,
    training: Run,
    testing: Run | None,
) -> _Found:
    """Jesse runs the winner on both periods. The runners-up keep the figures of the engine that searched."""
    shown = searched.ranking[: args.top]
    best, *others = map(searched.parameters, shown)
    claims = [Claim(training.with_parameters(best), {args.objective: searched.scores.objective[shown[0]]})]
    claims += [Claim(testing.with_parameters(best))] if testing else []
    evaluator.progress.stage("Confirming the winner in Jesse", len(claims) + len(others) * bool(testing))
    trained, tested = [*evaluator.confirm(claims), None][:2]
    assert trained is not None
    before, after = searched.scores.sharpe[shown], np.full(len(shown), np.nan)
    if testing and tested:
        searcher.count_test(claims[1].run, tested)
        after[1:] = searcher.test(evaluator, testing, others).sharpe if others else ()
    before[0], after[0] = _sharpe(training, trained), _sharpe(testing, tested)
    candidates = [
        Candidate(
            rank=place + 1,
            parameters=searched.parameters(trial),
            fitness=searched.fitness[trial],
            training_sharpe=before[place],
            testing_sharpe=after[place],
            engine=evaluator.engine if place else "jesse",
        )
        for place, trial in enumerate(shown)
    ]
    return _Found(searched, trained, tested, candidates)


def _sharpe(run: Run | None, outcome: Outcome | None) -> float:
    if not (run and isinstance(outcome, BacktestOutcome)):
        return math.nan
    return value_of("sharpe", run, outcome) if run.ranking_costs else outcome.metrics.get("sharpe_ratio", math.nan)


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
    if run.ranking_costs and net_of(run, outcome, run.ranking_costs).ruined:
        why = f"had a {objective} to rank by: the busiest ruined the account. Use smaller positions."
    return CodedError("execution_failed", " ".join([f"{counted}, but none {why}", *outcome.hints]))


def _summarise(
    safety: Safety, evaluator: Evaluator, args: OptimizeArguments, training: Run, testing: Run | None, found: _Found
) -> tuple[OptimizeResult, dict[str, Any]]:
    searched, trained, tested, winner = found.searched, found.trained, found.tested, found.candidates[0]
    if isinstance(trained, CodedError):
        raise trained
    warnings = [*evaluator.warnings(), *training.warnings]
    sections: dict[str, Any] = {"trials": _trial_table(searched)}

    def kept(run: Run, outcome: BacktestOutcome, period: Period) -> tuple[Metrics, NetMetrics]:
        net = net_of(run, outcome)
        sections.update(sections_of(outcome.trades, outcome.equity, net, period))
        warnings.extend(net_doubts(run, net, Trades.from_records(outcome.trades), outcome.fills, f" in {period}"))
        warnings.extend(entry_warnings(outcome, where=f" in {period}"))
        return full_metrics(run, outcome), net_metrics(run, net)

    training_metrics, training_net = kept(training, trained, "training")
    testing_metrics = testing_net = overfitting = None
    if testing is None:
        warnings.append("There was no testing period, so nothing here is out of sample.")
    elif isinstance(tested, BacktestOutcome):
        testing_metrics, testing_net = kept(testing, tested, "testing")
        before, after = (
            deciding(training, training_metrics, training_net),
            deciding(testing, testing_metrics, testing_net),
        )
        overfitting = overfitting_warning(safety.overfitting_threshold, before, after)
        warnings += testing.warnings
    else:
        overfitting = f"Jesse refused the winner in the testing period: {tested}"
    near = stability(searched)
    warnings += filter(None, [overfitting])
    if failed := int(np.count_nonzero(searched.scores.trades < 0)):
        counted = f"{failed:,} of {len(searched.points):,} trials failed, so they could not win."
        warnings.append(f"{counted} {evaluator.why_trials_failed()}".strip())
    warnings += _doubts(safety.min_trades_warning, searched, training_metrics, testing_metrics, near)
    if (weights := importance(searched)) is None or near is None:
        warnings.append("Parameter importance needs 20 ranked trials, and stability three near the winner.")
    latest = tested if isinstance(tested, BacktestOutcome) else trained
    summary = OptimizeResult(
        **symbol_shares(training.portfolio, training.symbols, Trades.from_records(latest.trades)),
        engine=evaluator.engine,
        verification=evaluator.verification,
        best_parameters=winner.parameters,
        best_dna=dna_of(winner.parameters),
        fitness_score=winner.fitness,
        training_metrics=training_metrics,
        testing_metrics=testing_metrics,
        ranked_by="net" if training.ranking_costs else "metrics",
        net=testing_net or training_net,
        training_net=training_net,
        testing_net=testing_net,
        overfitting_warning=overfitting is not None,
        trials_completed=searched.proposed,
        distinct_trials=len(searched.points),
        trials_failed=failed,
        top_candidates=found.candidates,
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
