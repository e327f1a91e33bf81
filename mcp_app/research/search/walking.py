"""``walk_forward``: refit on each fold's training days, trade the days after, and join what was out of sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.errors import CodedError, LimitExceeded
from fastcore.metrics import Trades, compute_metrics, cut_period, intrabar_drawdown
from fastcore.search import Fold, walk_forward_folds
from fastcore.times import DAY_MS, iso_date
from jesse_bridge.defaults import dna_of
from jesse_bridge.execution.jobs import BacktestOutcome
from mcp_app.research.backtests.running import drawdown_doubts, full_metrics
from mcp_app.research.evaluation.engines import Engines
from mcp_app.research.runs import Run, plan_run
from mcp_app.research.search.optimizing import require_same_score, search_settings
from mcp_app.research.search.trials import Searcher, announce, check_limits, require_something_to_search, search_space
from mcp_app.tools.envelope import page_of
from mcp_app.tools.registry import Call
from mcp_app.tools.toolsets.search import WalkForwardArguments
from mcp_app.workspace.results import headline

_MOST_FOLDS = 200
_TRADE_COLUMNS = ("side", "qty", "entry_price", "exit_price", "opened_at", "closed_at", "fee", "pnl")


@dataclass(frozen=True)
class _Walked:
    fold: Fold
    row: dict[str, Any]
    tested: BacktestOutcome | None


def walk_forward(call: Call, args: WalkForwardArguments) -> dict[str, Any]:
    app = call.app
    whole = plan_run(app, args, args.start_date, args.end_date)
    first_day, last_day = (-(-ms // DAY_MS) * DAY_MS for ms in (whole.start_ms, whole.end_ms))
    folds = walk_forward_folds(
        first_day, last_day, args.training_days, args.testing_days, args.step_days, args.anchored
    )
    if len(folds) > _MOST_FOLDS:
        raise LimitExceeded(f"That makes {len(folds)} folds, and the most is {_MOST_FOLDS}. Raise step_days.")
    space = search_space(app, whole)
    require_something_to_search(space)
    engines, searcher = Engines(call, whole, args.engine, args.cpu_cores), Searcher(call, args, "walk_forward")

    def planned(start_ms: int, end_ms: int) -> Run:
        # Each is loaded on its own, so it holds no candle later than its end.
        return plan_run(app, args, iso_date(start_ms), iso_date(end_ms - 1), strategies=whole.strategies)

    def walk(fold: Fold) -> _Walked:
        training = planned(fold.training_start, fold.testing_start)
        searched = searcher.search(engines.current, training, space)
        row = _dates(fold) | {"trials_completed": searched.proposed}
        if not len(searched.ranking):
            return _Walked(fold, row | _unjudged(None, "No trial traded in training, so the fold stays flat."), None)
        best = searched.parameters(searched.ranking[0])
        runs = [run.with_parameters(best) for run in (training, planned(fold.testing_start, fold.testing_end))]
        trained, tested = engines.confirm(runs)
        require_same_score(engines, training, searched.scores.objective[searched.ranking[0]], args.objective, trained)
        searcher.count_test(runs[1], tested)
        if isinstance(trained, CodedError) or isinstance(tested, CodedError):
            refusal = trained if isinstance(trained, CodedError) else tested
            return _Walked(
                fold, row | _unjudged(best, f"Jesse refused the winner, so the fold stays flat: {refusal}"), None
            )
        return _Walked(fold, row | judged(best, full_metrics(runs[0], trained), full_metrics(runs[1], tested)), tested)

    def walk_all() -> list[_Walked]:
        sample = planned(folds[-1].training_start, folds[-1].testing_start)
        trials = check_limits(app, engines, sample, space, args, len(folds), 2 * len(folds))
        announce(call, engines, sample, trials + 2 * len(folds))
        return [walk(fold) for fold in folds]

    walked = engines.attempt(walk_all)
    summary, sections = _summarise(call, whole, walked, last_day)
    summary = {**engines.describe(), **summary, "seed": args.seed, "search": search_settings(args, space)}
    summary["warnings"] = [*engines.warnings(), *summary["warnings"]]
    return searcher.conclude(whole, whole.subject, summary, sections)


def judged(best: dict[str, Any], training: dict[str, Any], testing: dict[str, Any]) -> dict[str, Any]:
    """A fold passes if it made money in testing. Efficiency needs a training profit: two losses have no ratio."""
    before, after = training["sharpe_ratio"], testing["sharpe_ratio"]
    comparable = training["net_profit_percentage"] > 0 and before > 0 and math.isfinite(after)
    return {
        "best_parameters": best,
        "training_metrics": training,
        "testing_metrics": testing,
        "passed": testing["net_profit_percentage"] > 0,
        "efficiency": after / before if comparable else None,
    }


def _unjudged(best: dict[str, Any] | None, why: str) -> dict[str, Any]:
    empty = dict.fromkeys(("training_metrics", "testing_metrics", "efficiency"))
    return {"best_parameters": best, **empty, "passed": False, "note": why[:300]}


def _dates(fold: Fold) -> dict[str, Any]:
    return {
        "training_start": iso_date(fold.training_start),
        "training_end": iso_date(fold.testing_start - 1),
        "testing_start": iso_date(fold.testing_start),
        "testing_end": iso_date(fold.testing_end - 1),
    }


def _summarise(call: Call, whole: Run, walked: list[_Walked], last_day: int) -> tuple[dict[str, Any], dict[str, Any]]:
    rows, safety = [one.row for one in walked], call.app.settings.safety
    trades, equity, times = _joined(walked, whole.job.account.starting_balance)
    before, after = (_mean_sharpe(rows, period) for period in ("training_metrics", "testing_metrics"))
    overfitting = float(np.clip(1 - after / before, 0, 1)) if before > 0 else math.nan
    recommended = next((row["best_parameters"] for row in reversed(rows) if row["best_parameters"]), None)
    account = whole.job.account
    overlaps = any(one.fold.testing_end > following.fold.testing_start for one, following in pairwise(walked))
    shown, page = page_of([_brief(row) for row in rows], 0, len(rows), 14_000)
    summary: dict[str, Any] = {
        "aggregate_metrics": {
            "avg_training_sharpe": before,
            "avg_testing_sharpe": after,
            "consistency_score": float(np.mean([row["passed"] for row in rows])),
            "overfitting_score": overfitting,
        },
        "out_of_sample_metrics": compute_metrics(trades, equity, times, account.annualization)
        | {"max_drawdown_intrabar": math.nan if overlaps else intrabar_drawdown(trades, whole.job.markets, account)},
        "overfitting_warning": overfitting > safety.overfitting_threshold,
        "recommended_parameters": recommended,
        "recommended_dna": recommended and dna_of(recommended),
        "folds": len(rows),
        "trials_completed": sum(row["trials_completed"] for row in rows),
        "periods": shown,
        "exchange": whole.job.exchange,
        "warnings": list(whole.warnings),
    }
    unused_days = (last_day - walked[-1].fold.testing_end) // DAY_MS
    skips = any(one.fold.testing_end < following.fold.testing_start for one, following in pairwise(walked))
    fall = f"mean Sharpe falls from {before:.2f} in training to {after:.2f} in testing"
    notes = {
        f"Possible overfitting: {fall}.": summary["overfitting_warning"],
        "The testing periods, joined, lost money: do not trade recommended_parameters.": equity[-1] < equity[0],
        f"Only {len(trades)} trades in all the testing periods.": len(trades) < safety.min_trades_warning,
        "step_days exceeds testing_days, so the days between testing periods are not traded.": skips,
        "The joined max_drawdown_intrabar is null, since testing periods overlap. Each fold has its own.": overlaps,
        "overfitting_score is null: training had no positive Sharpe to lose.": math.isnan(overfitting),
        f"Only {len(rows)} folds: too few to say much about consistency.": len(rows) < 4,
        f"The last {unused_days} days fill no whole fold and are unused.": unused_days,
        "Some folds stayed flat, and count as failed: see their notes.": any("note" in row for row in rows),
        f"`periods` shows {len(shown)} of {len(rows)} folds; result_get pages them all.": page["next_offset"],
        "recommended_parameters are the latest fold's fit. No testing period chose them.": recommended,
    }
    summary["warnings"] += [*_deepest_dip(rows), *(note for note, applies in notes.items() if applies)]
    columns = {name: getattr(trades, name).tolist() for name in _TRADE_COLUMNS}
    joined_trades = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return summary, {
        "periods": rows,
        "equity_curve": equity,
        "equity_times": times.astype(np.int64),
        "joined_trades": joined_trades,
    }


def _deepest_dip(rows: list[dict[str, Any]]) -> list[str]:
    doubts = [
        (row["testing_metrics"]["max_drawdown_intrabar"], doubt)
        for row in rows
        if row["testing_metrics"]
        for doubt in drawdown_doubts(row["testing_metrics"], f" in testing from {row['testing_start']}")
    ]
    return [min(doubts)[1]] if doubts else []


def _mean_sharpe(rows: list[dict[str, Any]], period: str) -> float:
    """A fold that did not trade earned nothing, so it counts as 0 and is not left out."""
    sharpes = [(row[period] or {}).get("sharpe_ratio", math.nan) for row in rows]
    return float(np.mean(np.nan_to_num(sharpes, posinf=0, neginf=0))) if np.isfinite(sharpes).any() else math.nan


def _brief(row: dict[str, Any]) -> dict[str, Any]:
    return row | {period: row[period] and headline(row[period]) for period in ("training_metrics", "testing_metrics")}


def _joined(walked: Sequence[_Walked], balance: float) -> tuple[Trades, Floats, Floats]:
    """Compound the testing periods into one account. Where they overlap, the newer fit takes over."""
    parts = [Trades.from_records([])]
    equity, times = [balance], [float(walked[0].fold.testing_start)]
    for one, following in zip(walked, [*walked[1:], None], strict=True):
        end_ms = min(one.fold.testing_end, following.fold.testing_start if following else one.fold.testing_end)
        if one.tested is None or equity[-1] <= 0:
            days = range(one.fold.testing_start + DAY_MS, end_ms + 1, DAY_MS)
            equity, times = equity + equity[-1:] * len(days), [*times, *days]
            continue
        whole = Trades.from_records(one.tested.trades), one.tested.equity, one.tested.equity_times
        trades, balances, sampled = cut_period(*whole, None, end_ms if end_ms < one.fold.testing_end else None)
        scale = equity[-1] / balances[0]
        parts.append(_scaled(trades, scale))
        equity += (balances[1:] * scale).tolist()
        times += sampled[1:].tolist()
    columns = [np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Trades)]
    return Trades(*columns), np.array(equity), np.array(times, dtype=np.float64)


def _scaled(trades: Trades, scale: float) -> Trades:
    fills = np.empty(len(trades), dtype=object)
    for index, rows in enumerate(() if trades.fills is None else trades.fills):
        fills[index] = None if rows is None else rows * (1, scale, 1)  # time, quantity, price
    return replace(trades, qty=trades.qty * scale, fee=trades.fee * scale, pnl=trades.pnl * scale, fills=fills)
