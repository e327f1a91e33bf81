"""What a saved result claims, in one form for every kind: a strategy, its runs and its daily returns."""

from dataclasses import dataclass

import numpy as np

from fastcore.checks import Floats
from fastcore.errors import InvalidInput, NotFound
from fastcore.metrics import Trades, cut_period, daily_returns
from fastcore.times import date_ms
from fastcore.verdicts import Performance, performance
from mcp_app.research.runs import Run
from mcp_app.tools.app import App
from mcp_app.tools.call import Call
from mcp_app.workspace.results import SavedResult


@dataclass(frozen=True)
class Period:
    trades: Trades
    equity: Floats
    times: Floats

    def then(self, later: "Period") -> "Period":
        """Trade on with the same money."""
        scale = max(self.equity[-1], 0) / later.equity[0]
        columns = {
            name: np.append(getattr(self.trades, name), getattr(later.trades, name) * (scale if sized else 1))
            for name, sized in _TRADE_COLUMNS.items()
        }
        equity = np.append(self.equity, later.equity[1:] * scale)
        return Period(Trades(**columns), equity, np.append(self.times, later.times[1:]))

    def measured(self, annualization: int) -> Performance:
        return performance(daily_returns(self.equity), len(self.trades), annualization)


_TRADE_COLUMNS = dict.fromkeys(("side", "entry_price", "exit_price", "opened_at", "closed_at"), False)
_TRADE_COLUMNS |= dict.fromkeys(("qty", "fee", "pnl"), True)


@dataclass(frozen=True)
class Case:
    result: SavedResult
    run: Run  # with the parameters that would be traded
    runs: list[Run]  # those that made the returns
    whole: Period
    in_sample: Period | None
    out_of_sample: Period | None


def case_of(call: Call, result: SavedResult) -> Case:
    app, inputs = call.app, result.subject.inputs
    if result.kind == "verdict":
        try:
            return case_of(call, app.results.get(result.summary["judged_result_id"]))
        except NotFound:
            raise NotFound(f"The result that '{result.id}' judged is gone. Run it again, and judge that.") from None
    if "recipe" not in inputs:
        raise InvalidInput(
            f"'{result.id}' is a result of {result.kind}, which ran no strategy. "
            "Give one of backtest, optimize or walk_forward."
        )
    run = app.planner.replay(inputs["recipe"])
    if run.hashes["data"] != inputs["recipe"]["data_hash"]:
        raise InvalidInput(f"The cached candles have changed since '{result.id}' was made. Run it again first.")
    if reader := {"backtest": _backtest, "optimize": _optimization, "walk_forward": _walk}.get(result.kind):
        return reader(app, result, run)
    call.progress.stage("Backtesting the run that the result names")
    run = run.with_parameters(result.summary.get("best_parameters") or run.job.hyperparameters)
    return _backtest(app, app.results.get(call.backtester.run(run, tool="verdict").result_id), run)


def _saved_period(app: App, result: SavedResult, prefix: str = "") -> Period:
    trades, equity, times = (
        app.results.section(result, prefix + name) for name in ("trades", "equity_curve", "equity_times")
    )
    return Period(Trades.from_records(trades), np.array(equity, float), np.array(times, float))


def _backtest(app: App, result: SavedResult, run: Run) -> Case:
    whole, split_ms = _saved_period(app, result), date_ms(result.summary["split_date"])
    bounds = (None, split_ms), (split_ms, None)
    before, after = (Period(*cut_period(whole.trades, whole.equity, whole.times, *pair)) for pair in bounds)
    run = run.with_parameters(result.summary["hyperparameters"])
    return Case(result, run, [run], whole, before, after)


def _optimization(app: App, result: SavedResult, run: Run) -> Case:
    summary, training = result.summary, _saved_period(app, result, "training_")
    run = run.with_parameters(summary["best_parameters"])
    if summary["testing_metrics"] is None:
        return Case(result, run, [run], training, training, None)
    tested = app.planner.replay(run.recipe, (summary["testing_start"], summary["testing_end"]))
    testing = _saved_period(app, result, "testing_")
    return Case(result, run, [run, tested], training.then(testing), training, testing)


def _walk(app: App, result: SavedResult, run: Run) -> Case:
    """Only the joined testing periods count: each fold's training overlaps its neighbours' testing."""
    rows, equity, times, folds = (
        app.results.section(result, name) for name in ("joined_trades", "equity_curve", "equity_times", "periods")
    )
    trades = Trades(**{name: np.array([row[name] for row in rows], float) for name in _TRADE_COLUMNS})
    joined = Period(trades, np.array(equity, float), np.array(times, float))
    runs = [
        app.planner.replay(run.recipe, (fold["testing_start"], fold["testing_end"])).with_parameters(
            fold["best_parameters"]
        )
        for fold in folds
        if fold["testing_metrics"] and fold["testing_metrics"]["total"]
    ]
    run = run.with_parameters(result.summary["recommended_parameters"] or run.job.hyperparameters)
    return Case(result, run, runs, joined, None, joined)
