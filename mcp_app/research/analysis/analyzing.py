"""``analyze_results``: a record's risks and habits, and advice that quotes them."""

import calendar
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.metrics import daily_returns
from fastcore.times import DAY_MS, iso_date
from mcp_app.research.analysis.records import Record

_SUMMARY = (
    "net_profit_percentage",
    "annual_return",
    "sharpe_ratio",
    "max_drawdown",
    "max_drawdown_intrabar",
    "win_rate",
)
_FEWEST_DAYS = 20  # for a 5% tail to hold a day
_DAYS_SHOWN = 3


def analyze(record: Record, analysis_type: str) -> dict[str, Any]:
    count = next(
        (n for n in (record.metric("total_trades"), record.metric("total")) if n == n), len(record.trades) or math.nan
    )
    summary: dict[str, Any] = {"period": record.period, "total_trades": int(count) if count == count else None}
    summary |= {name: record.metric(name) for name in _SUMMARY if name in record.metrics}
    if record.result and "buy_and_hold" in record.result.summary:
        summary["buy_and_hold_return"] = record.result.summary["buy_and_hold"]["total_return"]
    risk, habits = _risk(record), _habits(record)
    data: dict[str, Any] = {"summary": summary}
    if analysis_type in ("full", "risk"):
        data["risk_analysis"] = risk
    if analysis_type in ("full", "trades"):
        data["trade_analysis"] = habits
    lacking = {
        f"var_95, cvar_95 and recovery_time_avg need {_FEWEST_DAYS} days of equity_curve.": len(record.equity)
        <= _FEWEST_DAYS,
        "max_consecutive_losses and the trade figures need trades.": not record.trades,
    }
    advice = list(_advice(record, summary, risk, habits))
    return data | {"recommendations": advice, "warnings": [text for text, applies in lacking.items() if applies]}


def _risk(record: Record) -> dict[str, Any]:
    runs = itertools.groupby(trade["PNL"] < 0 for trade in record.trades)
    losing_run = max((len(list(run)) for lost, run in runs if lost), default=0) if record.trades else None
    risk: dict[str, Any] = {
        "var_95": None,
        "cvar_95": None,
        "max_consecutive_losses": losing_run,
        "recovery_time_avg": None,
    }
    if len(record.equity) > _FEWEST_DAYS:
        returns = 100 * daily_returns(record.equity)
        bound = float(np.percentile(returns, 5))
        peaks = np.flatnonzero(record.equity >= np.maximum.accumulate(record.equity))
        recoveries = [int(days) for days in np.diff(peaks) if days > 1]
        risk |= {
            "var_95": bound,
            "cvar_95": float(returns[returns <= bound].mean()),
            "recovery_time_avg": float(np.mean(recoveries)) if recoveries else math.nan,
            "longest_recovery": max(recoveries, default=math.nan),
            "days_since_peak": int(len(record.equity) - 1 - peaks[-1]),
        }
    return risk | {"units": "var_95 and cvar_95 are a day's return in percent; times are trading days from a peak."}


def _habits(record: Record) -> dict[str, Any]:
    trades = record.trades
    profits = np.array([trade["PNL"] for trade in trades], dtype=np.float64)
    won, lost = profits[profits > 0].sum(), -profits[profits < 0].sum()
    timed = [trade for trade in trades if "opened_at" in trade and "closed_at" in trade]
    held = [(trade["closed_at"] - trade["opened_at"]) / 1000 for trade in timed]
    held = held or [trade["holding_period"] for trade in trades if "holding_period" in trade]
    days = _ranked_days(record)
    return {
        "best_days": [day for day in days[::-1][:_DAYS_SHOWN] if day["profit"] > 0],
        "worst_days": [day for day in days[:_DAYS_SHOWN] if day["profit"] < 0],
        "avg_trade_duration": float(np.mean(held)) if held else record.metric("average_holding_period"),
        "profit_factor": float(won / lost) if lost else record.metric("profit_factor"),
        "by_side": _grouped([trade.get("type") for trade in trades], profits, ["long", "short"]),
        "by_entry_weekday": _grouped(
            [calendar.day_name[(int(trade["opened_at"] // DAY_MS) + 3) % 7] for trade in timed],
            np.array([trade["PNL"] for trade in timed]),
            list(calendar.day_name),
        ),
        "profit_without_best_5": float(np.sort(profits)[:-5].sum()) if len(profits) > 5 else None,
        "units": "avg_trade_duration is seconds; profits are in the quote currency, after fees.",
    }


def _ranked_days(record: Record) -> list[dict[str, Any]]:
    """Worst first: by the change in equity, or by closed trades where there is no curve."""
    if len(record.equity) > 1:
        changes, returns = np.diff(record.equity), 100 * daily_returns(record.equity)
        order = np.argsort(returns, kind="stable").tolist()
        return [
            ({"day": day + 1} if record.times is None else {"date": iso_date(record.times[day])})
            | {"return": returns[day], "profit": changes[day]}
            for day in order
        ]
    by_date: dict[str, float] = {}
    for trade in record.trades:
        if trade.get("closed_at", -1) >= 0:
            day = iso_date(trade["closed_at"])
            by_date[day] = by_date.get(day, 0) + trade["PNL"]
    return [{"date": day, "profit": profit} for day, profit in sorted(by_date.items(), key=lambda item: item[1])]


def _grouped(labels: list[Any], profits: Floats, order: list[str]) -> dict[str, Any]:
    chosen = {name: profits[[label == name for label in labels]] for name in order if name in labels}
    return {name: {"trades": len(part), "profit": float(part.sum())} for name, part in chosen.items()}


def _advice(record: Record, summary: dict[str, Any], risk: dict[str, Any], habits: dict[str, Any]) -> Iterator[str]:
    count, gain = summary["total_trades"], record.metric("net_profit_percentage")
    drawdown = np.fmin(record.metric("max_drawdown"), record.metric("max_drawdown_intrabar"))
    profit, fees = record.metric("net_profit"), record.metric("fee")
    if count == 0:
        yield "It made 0 trades. The backtest's warnings say why that may be; mend that first."
        return
    if count is not None and count < 30:
        yield f"{count} trades are too few to judge. Lengthen the range or use a smaller timeframe."
    if profit < 0 < profit + fees:
        yield f"It earns {profit + fees:,.0f} before fees and pays {fees:,.0f}. Aim for fewer, larger moves."
    elif gain < 0:
        yield f"It loses {-gain:.1f}%. Change the entry idea; tuning a loser mostly fits noise."
    elif 0 < profit < fees:
        yield f"Fees ({fees:,.0f}) exceed net profit ({profit:,.0f}), so slippage could erase it. Run strategy_audit."
    if (rest := habits["profit_without_best_5"]) is not None and rest < 0 < profit:
        yield f"Without its five best trades it loses {-rest:,.0f}. Run monte_carlo_trades with method='bootstrap'."
    if drawdown <= -100:
        yield f"The drawdown is {drawdown:.1f}%, which is ruin. Run it again with far smaller positions."
    elif drawdown < -20:
        share = math.log(0.8) / math.log1p(drawdown / 100)  # losses compound: a quarter of the size turns -80% to -33%
        yield f"The drawdown is {drawdown:.1f}%. Positions {share:.0%} of this size would have brought it near -20%."
    sides = habits["by_side"]
    for weak, strong in (("long", "short"), ("short", "long")):
        if len(sides) == 2 and sides[weak]["profit"] < 0 < sides[strong]["profit"]:
            figures = f"lose {-sides[weak]['profit']:,.0f} while {strong}s earn {sides[strong]['profit']:,.0f}"
            yield f"Its {weak}s {figures}. That may be only this period's direction: test others first."
    if (streak := risk["max_consecutive_losses"] or 0) >= 8:
        yield f"It lost {streak} trades in a row. Size positions so that you would sit through more than that."
    if (under := risk.get("days_since_peak", 0)) > max(len(record.equity) / 3, _FEWEST_DAYS):
        yield f"Equity has been below its peak for {under} days. Run walk_forward to see if the edge has faded."
    if (held := summary.get("buy_and_hold_return", math.nan)) > gain:
        yield f"Buy and hold returned {held:.1f}% against {gain:.1f}%. Only lower risk can offset that."
    if record.result and record.result.summary.get("overfitting_warning"):
        yield from (warning for warning in record.result.summary["warnings"] if "overfitting" in warning)
    if (sharpe := record.metric("sharpe_ratio")) > 0:
        yield f"A Sharpe of {sharpe:.2f} does not allow for how much was tried. Call verdict before relying on it."
