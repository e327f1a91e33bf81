"""``walk_forward``: refit on each fold's training days, trade the days after, and join what was out of sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from fastcore.errors import CodedError, LimitExceeded
from fastcore.metrics import compute_metrics, intrabar_drawdown
from fastcore.search import Fold, walk_forward_folds
from fastcore.times import DAY_MS, iso_date
from jesse_bridge.strategies.defaults import dna_of
from mcp_app.research.backtests.doubts import drawdown_doubts
from mcp_app.research.backtests.running import full_metrics
from mcp_app.research.costs import deciding, large_orders, net_doubts, net_figures, net_metrics, net_of
from mcp_app.research.evaluation.evaluator import Claim, Evaluator
from mcp_app.research.models import Figures, Headline, Metrics
from mcp_app.research.planning import Planner
from mcp_app.research.portfolios import entry_warnings, symbol_shares
from mcp_app.research.runs import Run, digest
from mcp_app.research.search.joining import Tested, join_periods
from mcp_app.research.search.models import (
    FoldAverages,
    FoldResult,
    SearchSettings,
    WalkForwardArguments,
    WalkForwardResult,
)
from mcp_app.research.search.trials import Searcher, announce, require_something_to_search, search_settings
from mcp_app.research.track_records import joined_sections
from mcp_app.workspace.encoding import page_of
from mcp_app.workspace.settings import Safety

_MOST_FOLDS = 200


@dataclass(frozen=True)
class _Walked:
    fold: Fold
    row: FoldResult
    tested: Tested | None = None
    sharpes: tuple[float, float] = math.nan, math.nan  # in training and in testing, as the fold was judged
    is_ruined: bool = False  # in testing, likewise


def walk_forward(args: WalkForwardArguments, planner: Planner, searcher: Searcher) -> WalkForwardResult:
    whole = planner.plan(args, args.start_date, args.end_date)
    first_day, last_day = (-(-ms // DAY_MS) * DAY_MS for ms in (whole.start_ms, whole.end_ms))
    folds = walk_forward_folds(
        first_day, last_day, args.training_days, args.testing_days, args.step_days, args.anchored
    )
    if len(folds) > _MOST_FOLDS:
        raise LimitExceeded(f"That makes {len(folds)} folds, and the most is {_MOST_FOLDS}. Raise step_days.")
    space = searcher.space(whole, args.constraints)
    require_something_to_search(space)
    evaluator = searcher.engines.choose(whole, args.engine, args.cpu_cores)

    def planned(start_ms: int, end_ms: int) -> Run:
        # Each is loaded on its own, so it holds no candle later than its end.
        return planner.plan(args, iso_date(start_ms), iso_date(end_ms - 1), strategies=whole.strategies)

    def walk(fold: Fold) -> _Walked:
        training = planned(fold.training_start, fold.testing_start)
        searched = searcher.search(evaluator, training, space, args)
        flat = _flat(fold, searched.proposed)
        if not len(searched.ranking):
            return _Walked(fold, flat.replace(note="No trial traded in training, so the fold stays flat."))
        winner = searched.ranking[0]
        flat = flat.replace(best_parameters=searched.parameters(winner))
        training = training.with_parameters(flat.best_parameters)
        testing = planned(fold.testing_start, fold.testing_end).with_parameters(flat.best_parameters)
        trained, tested = evaluator.confirm(
            [Claim(training, {args.objective: searched.scores.objective[winner]}), Claim(testing)]
        )
        searcher.count_test(testing, tested)
        if isinstance(trained, CodedError) or isinstance(tested, CodedError):
            refusal = trained if isinstance(trained, CodedError) else tested
            return _Walked(
                fold, flat.replace(note=f"Jesse refused the winner, so the fold stays flat: {refusal}"[:300])
            )
        metrics = full_metrics(training, trained), full_metrics(testing, tested)
        year = whole.job.account.annualization
        nets = net_figures(net_of(training, trained), year), net_figures(net_of(testing, tested), year)
        before, after = (deciding(whole, *period) for period in zip(metrics, nets, strict=True))
        row = flat.replace(
            training_metrics=metrics[0],
            testing_metrics=metrics[1],
            training_net=nets[0],
            testing_net=nets[1],
            **judged(before, after),
        )
        is_ruined = after.max_drawdown <= -100
        return _Walked(fold, row, (testing, tested), (before.sharpe_ratio, after.sharpe_ratio), is_ruined)

    def walk_all() -> list[_Walked]:
        sample = planned(folds[-1].training_start, folds[-1].testing_start)
        trials = searcher.check_limits(evaluator, sample, space, args, len(folds), 2 * len(folds))
        announce(evaluator, sample, trials + 2 * len(folds))
        return [walk(fold) for fold in folds]

    walked = evaluator.attempt(walk_all)
    summary, sections = _summarise(
        planner.settings.safety, evaluator, args.seed, search_settings(args, space), whole, walked
    )
    # What it shows of its testing days is one test, however many trials its folds trained on.
    how = digest(whole.trial_key, folds, [one.row.best_parameters for one in walked])
    tested = folds[0].testing_start, folds[-1].testing_end
    searcher.ledger.sightings.add("walk_forward", whole.symbols, *tested, key=how, names=whole.nodes)
    return searcher.conclude(whole, whole.subject, summary, sections)


def judged(training: Figures, testing: Figures) -> dict[str, Any]:
    """A fold passes if it made money in testing. Efficiency needs a training profit: two losses have no ratio."""
    before, after = training.sharpe_ratio, testing.sharpe_ratio
    comparable = training.net_profit_percentage > 0 and before > 0 and math.isfinite(after)
    return {
        "passed": testing.net_profit_percentage > 0,
        "efficiency": after / before if comparable else None,
    }


def _flat(fold: Fold, trials: int) -> FoldResult:
    return FoldResult(
        training_start=iso_date(fold.training_start),
        training_end=iso_date(fold.testing_start - 1),
        testing_start=iso_date(fold.testing_start),
        testing_end=iso_date(fold.testing_end - 1),
        trials_completed=trials,
        best_parameters=None,
        training_metrics=None,
        testing_metrics=None,
        passed=False,
        efficiency=None,
    )


def _summarise(
    safety: Safety, evaluator: Evaluator, seed: int, search: SearchSettings, whole: Run, walked: list[_Walked]
) -> tuple[WalkForwardResult, dict[str, Any]]:
    rows, account = [one.row for one in walked], whole.job.account
    joined = join_periods([one.fold for one in walked], [one.tested for one in walked], account.starting_balance)
    trades, equity, net = joined.trades, joined.equity, joined.net
    before, after = map(_mean_sharpe, zip(*(one.sharpes for one in walked), strict=True))
    overlaps = any(one.fold.testing_end > following.fold.testing_start for one, following in pairwise(walked))
    metrics = Metrics(
        **compute_metrics(trades, equity, net.equity_times, account.annualization),
        max_drawdown_intrabar=math.nan if overlaps else intrabar_drawdown(trades, whole.job.markets, account),
    )
    net_summary = net_metrics(whole, net)
    lost = deciding(whole, metrics, net_summary).net_profit_percentage < 0
    if is_ruined := any(one.is_ruined for one in walked):  # it has no Sharpe, and no other fold makes up for it
        after = math.nan
    overfitting = float(is_ruined or np.clip(1 - after / before, 0, 1)) if before > 0 else math.nan
    recommended = next((row.best_parameters for row in reversed(rows) if row.best_parameters), None)
    shown, page = page_of([_brief(row) for row in rows], 0, len(rows), 14_000)
    unused_days = -(-whole.end_ms // DAY_MS) - walked[-1].fold.testing_end // DAY_MS
    skips = any(one.fold.testing_end < following.fold.testing_start for one, following in pairwise(walked))
    fall = f"mean Sharpe falls from {before:.2f} in training to {'ruin' if is_ruined else f'{after:.2f}'} in testing"
    lacking = (
        "no testing period traded enough for a Sharpe" if before > 0 else "training had no positive Sharpe to lose"
    )
    notes = {
        f"Possible overfitting: {fall}.": overfitting > safety.overfitting_threshold,
        "The testing periods, joined, lost money: do not trade recommended_parameters.": lost,
        f"Only {len(trades)} trades in all the testing periods.": len(trades) < safety.min_trades_warning,
        "step_days exceeds testing_days, so the days between testing periods are not traded.": skips,
        "The joined max_drawdown_intrabar is null, since testing periods overlap. Each fold has its own.": overlaps,
        f"overfitting_score is null: {lacking}.": math.isnan(overfitting),
        f"Only {len(rows)} folds: too few to say much about consistency.": len(rows) < 4,
        f"The last {unused_days} days fill no whole fold and are unused.": unused_days,
        "Some folds stayed flat, and count as failed: see their notes.": any(row.note for row in rows),
        f"`periods` shows {len(shown)} of {len(rows)} folds; result_get pages them all.": page["next_offset"],
        "recommended_parameters are the latest fold's fit. No testing period chose them.": recommended,
    }
    doubts = [
        *net_doubts(whole, net, trades, where=" in testing"),
        *_doubts_about_orders(walked),
        *_deepest_dip(rows),
        *(note for note, applies in notes.items() if applies),
    ]
    summary = WalkForwardResult(
        **symbol_shares(whole.portfolio, whole.symbols, trades),
        engine=evaluator.engine,
        verification=evaluator.verification,
        seed=seed,
        search=search,
        aggregate_metrics=FoldAverages(
            avg_training_sharpe=before,
            avg_testing_sharpe=after,
            consistency_score=float(np.mean([row.passed for row in rows])),
            overfitting_score=overfitting,
        ),
        out_of_sample_metrics=metrics,
        ranked_by="net" if whole.ranking_costs else "metrics",
        net=net_summary,
        overfitting_warning=overfitting > safety.overfitting_threshold,
        recommended_parameters=recommended,
        recommended_dna=dna_of(recommended) if recommended else None,
        folds=len(rows),
        trials_completed=sum(row.trials_completed for row in rows),
        periods=shown,
        exchange=whole.job.exchange,
        warnings=[*evaluator.warnings(), *whole.warnings, *doubts],
    )
    return summary, {"periods": rows, **joined_sections(trades, equity, net)}


def _doubts_about_orders(walked: list[_Walked]) -> list[str]:
    """Name the first fold whose orders were too large for their bars, and count the entries cut in all of them."""
    tests = [(*one.tested, f" in testing from {one.row.testing_start}") for one in walked if one.tested]
    large = (doubt for run, outcome, where in tests for doubt in large_orders(run, outcome.fills, where))
    return [*islice(large, 1), *entry_warnings(*(outcome for _, outcome, _ in tests), where=" in testing")]


def _deepest_dip(rows: list[FoldResult]) -> list[str]:
    doubts = [
        (row.testing_metrics.max_drawdown_intrabar, doubt)
        for row in rows
        if isinstance(row.testing_metrics, Metrics)
        for doubt in drawdown_doubts(row.testing_metrics, f" in testing from {row.testing_start}")
    ]
    return [min(doubts)[1]] if doubts else []


def _mean_sharpe(sharpes: Sequence[float]) -> float:
    """A fold that did not trade earned nothing, so it counts as 0 and is not left out."""
    return float(np.mean(np.nan_to_num(sharpes, posinf=0, neginf=0))) if np.isfinite(sharpes).any() else math.nan


def _brief(row: FoldResult) -> FoldResult:
    if not (row.training_metrics and row.testing_metrics):
        return row
    headlines = {name: Headline.of(getattr(row, name)) for name in ("training_metrics", "testing_metrics")}
    return FoldResult(**{name: value for name, value in row.given().items() if name != "training_net"} | headlines)
