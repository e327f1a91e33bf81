"""``analyze_results``: a record's risks, habits and costs, and advice that quotes them."""

import calendar
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcore.candles import CandleView
from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.metrics import daily_returns, drawdowns
from fastcore.times import DAY_MS, iso_date, timeframe_minutes
from mcp_app.research.analysis.advice import advice_on
from mcp_app.research.analysis.given import given_record
from mcp_app.research.analysis.holding import held_growth, holding_of
from mcp_app.research.analysis.models import Analysis, AnalyzeArguments, Day, Group, Habits, Risk, Summary
from mcp_app.research.analysis.slippage import cost_analysis
from mcp_app.research.analysis.stretches import REGIME_DAYS, REGIME_METHOD, by_regime, by_year
from mcp_app.research.track_records import KINDS, NO_NET, TrackRecord, track_record
from mcp_app.workspace.results import Results, SavedResult
from mcp_app.workspace.sightings import Sightings

_FEWEST_DAYS = 20  # for a 5% tail to hold a day
_DAYS_SHOWN = 3
_PARTS = {
    "risk": ("risk_analysis", "by_regime", "by_year", "regime_method"),
    "trades": ("trade_analysis", "cost_analysis"),
}


def analyze(args: AnalyzeArguments, results: Results, candles: CandleView, sightings: Sightings) -> Analysis:
    if (args.result_id is None) == (args.metrics is None) or (args.result_id and (args.trades or args.equity_curve)):
        raise InvalidInput("Give either result_id, or metrics with optional trades and equity_curve.")
    if args.result_id:
        result = results.get(args.result_id, KINDS)
        record = track_record(results, result)
        positions = record.trades.joined_pnl(timeframe_minutes(result.subject.timeframe))
        analysis = _with_market(_of_record(record, positions), record, result, candles)
        if args.analysis_type in ("full", "trades"):
            sightings.add("weekdays", result.subject.symbol.split(","), record.times[0], record.times[-1])
        overfitting = [warning for warning in result.summary["warnings"] if "overfitting" in warning]
        doubts = overfitting * result.summary["overfitting_warning"]
    else:
        record = given_record(args.metrics or {}, args.trades or (), args.equity_curve or ())
        analysis, doubts = _of_record(record, record.trades.pnl), []
    analysis = analysis.replace(recommendations=list(advice_on(record, analysis, doubts)))
    unwanted = {name for kind, names in _PARTS.items() if args.analysis_type not in ("full", kind) for name in names}
    return Analysis(**{name: part for name, part in analysis.given().items() if name not in unwanted})


def _of_record(record: TrackRecord, positions: Floats) -> Analysis:
    """``positions`` are the trades' profits, with the legs of one position added up."""
    metrics = record.metrics
    counts = (metrics.total_trades, metrics.total, len(record.trades) or math.nan)
    count = next((int(count) for count in counts if not math.isnan(count)), None)
    too_short = len(record.equity) <= _FEWEST_DAYS
    lacking = {
        f"var_95, cvar_95 and recovery_time_avg need {_FEWEST_DAYS} days of equity_curve.": too_short,
        "max_consecutive_losses and the trade figures need trades.": not len(record.trades),
    }
    return Analysis(
        summary=Summary.of(metrics.given() | {"period": record.period, "total_trades": count}),
        risk_analysis=_risk(record.equity, positions),
        trade_analysis=_habits(record, positions),
        recommendations=[],
        warnings=[text for text, applies in lacking.items() if applies],
    )


def _with_market(analysis: Analysis, record: TrackRecord, result: SavedResult, candles: CandleView) -> Analysis:
    """Add what only a saved result can tell: its costs, its dates, and how its market went."""
    held = held_growth(candles, result.subject, record.times)
    holding = None if held is None else holding_of(held, record.metrics.annualization)
    regimes, summary = by_regime(record, held), analysis.summary
    if returned := result.summary.get("buy_and_hold") or (holding and holding.given()):
        summary = summary.replace(buy_and_hold_return=returned["total_return"])
    lacking = {
        NO_NET: not record.net,
        "buy_and_hold and by_regime need this result's candles, which are no longer cached.": not holding,
        f"by_regime needs {REGIME_DAYS} days.": holding and not regimes,
    }
    return analysis.replace(
        summary=summary,
        net=record.net,
        buy_and_hold=holding,
        cost_analysis=record.net and cost_analysis(record.metrics, record.net),
        by_regime=regimes,
        by_year=by_year(record, held),
        regime_method=REGIME_METHOD,
        warnings=[*analysis.warnings, *(text for text, applies in lacking.items() if applies)],
    )


def _risk(equity: Floats, profits: Floats) -> Risk:
    losing_runs = [len(list(run)) for lost, run in itertools.groupby(profits < 0) if lost]
    risk = Risk(
        var_95=None,
        cvar_95=None,
        max_consecutive_losses=max(losing_runs, default=0) if len(profits) else None,
        recovery_time_avg=None,
        units="var_95 and cvar_95 are a day's return in percent; times are trading days from a peak.",
    )
    if len(equity) <= _FEWEST_DAYS:
        return risk
    returns = 100 * daily_returns(equity)
    bound = float(np.percentile(returns, 5))
    peaks = np.flatnonzero(drawdowns(equity) == 0)
    recoveries = [int(days) for days in np.diff(peaks) if days > 1]
    return risk.replace(
        var_95=bound,
        cvar_95=returns[returns <= bound].mean(),
        recovery_time_avg=np.mean(recoveries) if recoveries else math.nan,
        longest_recovery=max(recoveries, default=math.nan),
        days_since_peak=int(len(equity) - 1 - peaks[-1]),
    )


def _habits(record: TrackRecord, positions: Floats) -> Habits:
    trades, profits, days = record.trades, record.trades.pnl, _ranked_days(record)
    won, lost = profits[profits > 0].sum(), -profits[profits < 0].sum()
    held = (trades.closed_at - trades.opened_at) / 1000
    weekdays = np.where(np.isnan(held), np.nan, (trades.opened_at // DAY_MS + 3) % 7)
    return Habits(
        best_days=[Day(**day) for day in days[::-1][:_DAYS_SHOWN] if day["profit"] > 0],
        worst_days=[Day(**day) for day in days[:_DAYS_SHOWN] if day["profit"] < 0],
        avg_trade_duration=np.nanmean(held) if np.isfinite(held).any() else record.metrics.average_holding_period,
        profit_factor=won / lost if lost else record.metrics.profit_factor,
        by_side=_grouped(profits, {"long": trades.side > 0, "short": trades.side < 0}),
        by_entry_weekday=_grouped(profits, {name: weekdays == day for day, name in enumerate(calendar.day_name)}),
        profit_without_best_5=np.sort(positions)[:-5].sum() if len(positions) > 5 else None,
        units="avg_trade_duration is seconds; profits are in the quote currency, after fees.",
    )


def _ranked_days(record: TrackRecord) -> list[dict[str, Any]]:
    """Worst first: by the change in equity, or by closed trades where there is no curve."""
    if len(record.equity) > 1:
        changes, returns = np.diff(record.equity), 100 * daily_returns(record.equity)
        return [
            ({"date": iso_date(record.times[day])} if len(record.times) else {"day": day + 1})
            | {"return": float(returns[day]), "profit": changes[day]}
            for day in np.argsort(returns, kind="stable").tolist()
        ]
    dated = record.trades.take(record.trades.closed_at >= 0)
    dates, which = np.unique(dated.closed_at // DAY_MS * DAY_MS, return_inverse=True)
    profits = np.bincount(which, dated.pnl)
    return [{"date": iso_date(dates[day]), "profit": profits[day]} for day in np.argsort(profits, kind="stable")]


def _grouped(profits: Floats, groups: Mapping[str, NDArray[np.bool_]]) -> dict[str, Group]:
    return {name: Group(trades=int(own.sum()), profit=profits[own].sum()) for name, own in groups.items() if own.any()}
