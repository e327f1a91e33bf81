"""One Jesse backtest: looked up or run, counted in the ledger, summarised in two periods and saved."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcore.errors import CodedError, InvalidInput
from fastcore.market import CLOSE, OPEN, TIME
from fastcore.metrics import Trades, compute_metrics, intrabar_drawdown, period_metrics
from fastcore.times import DAY_MS, date_ms, iso_date
from jesse_bridge.execution import backtests as workers
from jesse_bridge.execution.jobs import BacktestOutcome
from jesse_bridge.strategies.declarations import literal_hyperparameters
from mcp_app.research.runs import Run, digest
from mcp_app.research.strategies.hyperparameters import range_warnings
from mcp_app.tools.app import App
from mcp_app.tools.registry import Call
from mcp_app.workspace.ledger import Trial
from mcp_app.workspace.results import Result

_TRAINING_SHARE = 0.7


@dataclass(frozen=True)
class Backtest:
    result_id: str
    summary: dict[str, Any]
    outcome: BacktestOutcome
    cached: bool


def run_backtest(call: Call, run: Run, split_date: str | None = None, *, tool: str = "backtest") -> Backtest:
    """Return the saved result of this run, making it first if there is none."""
    app = call.app
    split_ms = _split_ms(run, split_date)
    cache_key = digest(run.hashes)
    earlier = app.results.cached(cache_key)
    outcome = saved_outcome(app, earlier[0]) if earlier else _run_in_jesse(call, run, tool)
    summary = _summarise(app, run, outcome, split_ms)
    subject = run.subject
    same = [
        result
        for result in earlier
        if (result.summary["split_date"], result.subject.strategy) == (summary["split_date"], subject.strategy)
    ]
    results, ledger = app.results, app.ledger
    with app.records.write():
        ledger.record(run, [trial_of(outcome)], tool=tool, engine="jesse")
        result_id = same[0].id if same else results.save("backtest", subject, summary, _sections(outcome), cache_key)
    return Backtest(result_id, summary, outcome, cached=bool(earlier))


def trial_of(outcome: BacktestOutcome) -> Trial:
    metrics = outcome.metrics
    return Trial(
        outcome.hyperparameters, metrics.get("sharpe_ratio"), metrics["net_profit_percentage"], metrics["total"]
    )


def full_metrics(run: Run, outcome: BacktestOutcome) -> dict[str, Any]:
    """Jesse's metrics untouched, plus ours; the keys are the same with no trades."""
    trades, account = Trades.from_records(outcome.trades), run.job.account
    return {
        **compute_metrics(trades, outcome.equity, outcome.equity_times, account.annualization),
        **outcome.metrics,
        "max_drawdown_intrabar": intrabar_drawdown(trades, run.job.markets, account),
    }


def overfitting_warning(
    app: App,
    training: Mapping[str, Any],
    testing: Mapping[str, Any],
    places: tuple[str, str] = ("in training", "in testing"),
) -> str | None:
    """Say so if a positive training Sharpe falls in testing by more than the operator's threshold."""
    before, after = training.get("sharpe_ratio"), testing.get("sharpe_ratio")
    if before is None or not (0 < before < math.inf):
        return None
    if after is None or math.isnan(after):
        return f"Possible overfitting: Sharpe is {before:.2f} {places[0]}, with too little trading for one {places[1]}."
    if (fall := 1 - after / before) > app.settings.safety.overfitting_threshold:
        by = f" {fall:.0%}," * (after >= 0)
        return f"Possible overfitting: Sharpe falls{by} from {before:.2f} {places[0]} to {after:.2f} {places[1]}."
    return None


def drawdown_doubts(metrics: Mapping[str, Any], where: str = "") -> list[str]:
    """Say what a run's daily figures hide. ``where`` names its period, as in " in testing"."""
    daily, intrabar = metrics["max_drawdown"], metrics["max_drawdown_intrabar"]
    if intrabar <= -100:
        ruin = f"Equity fell to zero or below{where}."
        return [f"{ruin} An exchange would have liquidated the account, but Jesse trades on."]
    if hides_dips(daily, intrabar):
        sampled = f"Jesse's max_drawdown{where} ({daily:.1f}%) samples once a day."
        return [f"{sampled} Minute by minute it was {intrabar:.1f}%."]
    return []


def hides_dips(sampled: float, intrabar: float) -> bool:
    return intrabar < 1.5 * sampled - 5


def saved_outcome(app: App, result: Result) -> BacktestOutcome:
    """Rebuild what Jesse answered from a saved backtest."""
    trades, equity, times, logs, jesse = (
        app.results.section(result, name) for name in ("trades", "equity_curve", "equity_times", "logs", "jesse")
    )
    return BacktestOutcome(
        trades=trades, equity=np.array(equity, float), equity_times=np.array(times, float), logs=logs, **jesse
    )


def _sections(outcome: BacktestOutcome) -> dict[str, Any]:
    return {
        "trades": outcome.trades,
        "equity_curve": outcome.equity,
        "equity_times": outcome.equity_times.astype(np.int64),
        "logs": outcome.logs,
        "jesse": {name: getattr(outcome, name) for name in ("metrics", "hyperparameters", "hints", "seconds")},
    }


def _run_in_jesse(call: Call, run: Run, tool: str) -> BacktestOutcome:
    try:
        return workers.run_backtest(call.app.executor, run.job, call.progress)
    except CodedError as error:
        if error.code == "strategy_error":  # it met the market before it failed, so it was an attempt
            call.app.ledger.record(run, [Trial(run.job.hyperparameters or {})], tool=tool, engine="jesse")
        raise


def _split_ms(run: Run, split_date: str | None) -> int:
    if split_date is None:
        exact = run.start_ms + _TRAINING_SHARE * (run.end_ms - run.start_ms)
        midnight = round(exact / DAY_MS) * DAY_MS
        return midnight if run.start_ms < midnight < run.end_ms else int(exact)
    if not run.start_ms < (split_ms := date_ms(split_date)) < run.end_ms:
        dates = f"after {iso_date(run.start_ms)} and by {iso_date(run.end_ms - 1)}"
        raise InvalidInput(f"split_date is the first day out of sample, so it must fall {dates}, not on {split_date}.")
    return split_ms


def _summarise(app: App, run: Run, outcome: BacktestOutcome, split_ms: int) -> dict[str, Any]:
    trades, account = Trades.from_records(outcome.trades), run.job.account

    def period(start_ms: int | None, end_ms: int | None) -> dict[str, Any]:
        metrics = period_metrics(trades, outcome.equity, outcome.equity_times, start_ms, end_ms, account.annualization)
        return {
            "start_date": iso_date(start_ms or run.start_ms),
            "end_date": iso_date((end_ms or run.end_ms) - 1),
            **metrics,
            "max_drawdown_intrabar": intrabar_drawdown(trades, run.job.markets, account, start_ms, end_ms),
        }

    metrics, in_sample, out_of_sample = full_metrics(run, outcome), period(None, split_ms), period(split_ms, None)
    overfitting = overfitting_warning(app, in_sample, out_of_sample, ("in sample", "out of sample"))
    warnings = list(run.warnings)
    with suppress(CodedError):  # Jesse runs some declarations that a search would refuse
        declared = [entry for strategy in run.strategies for entry in literal_hyperparameters(strategy) or ()]
        warnings += range_warnings(outcome.hyperparameters, declared)
    warnings += [*_doubts(app, run, outcome, metrics, out_of_sample), *filter(None, [overfitting])]
    return {
        "engine": "jesse",
        "hyperparameters": outcome.hyperparameters,
        "metrics": metrics,
        "split_date": iso_date(split_ms),
        "in_sample": in_sample,
        "out_of_sample": out_of_sample,
        "overfitting_warning": overfitting is not None,
        "buy_and_hold": _buy_and_hold(run, split_ms),
        "assumptions": run.assumptions,
        "warnings": warnings,
    }


def _doubts(app: App, run: Run, outcome: BacktestOutcome, metrics: dict, out_of_sample: dict) -> list[str]:
    fewest, count, later = app.settings.safety.min_trades_warning, metrics["total"], out_of_sample["total"]
    if count == 0:
        return ["No trades were made, so most metrics are null.", *outcome.hints]
    doubts = []
    if count < fewest:
        doubts += [f"Only {count} trades: fewer than {fewest} say little about a strategy.", *outcome.hints]
    elif later < fewest:
        doubts.append(f"Only {later} trades out of sample: fewer than {fewest} say little about that period.")
    return doubts + drawdown_doubts(metrics)


def _buy_and_hold(run: Run, split_ms: int) -> dict[str, float]:
    """Equal cash in each traded symbol from the first open, unleveraged and before fees, valued once a day."""
    traded = {route.symbol for route in run.job.routes}
    times = np.unique([*range(run.start_ms + DAY_MS, run.end_ms, DAY_MS), split_ms, run.end_ms])
    growth = [
        rows[np.maximum(np.searchsorted(rows[:, TIME], times) - 1, 0), CLOSE] / rows[0, OPEN]
        for rows in (market.candles for market in run.job.markets if market.symbol in traded)
    ]
    value = np.concatenate([[1.0], np.mean(growth, axis=0)])
    at_split = value[1 + np.searchsorted(times, split_ms)]
    return {
        "total_return": 100 * (value[-1] - 1),
        "in_sample_return": 100 * (at_split - 1),
        "out_of_sample_return": 100 * (value[-1] / at_split - 1),
        "max_drawdown": 100 * float(np.min(value / np.maximum.accumulate(value)) - 1),
    }
