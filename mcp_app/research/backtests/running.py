"""One Jesse backtest: looked up or run, counted in the ledger, summarised in two periods and saved."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcore.costs import FILL, Net
from fastcore.errors import CodedError, InvalidInput
from fastcore.market import CLOSE, OPEN, TIME
from fastcore.metrics import Trades, compute_metrics, intrabar_drawdown, max_drawdown, period_metrics
from fastcore.progress import Progress
from fastcore.rules import parse_constraints, parse_rules
from fastcore.times import DAY_MS, date_ms, iso_date
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.jobs import BacktestOutcome, Executor
from jesse_bridge.strategies.declarations import literal_hyperparameters
from mcp_app.research.backtests.doubts import drawdown_doubts, overfitting_warning
from mcp_app.research.backtests.models import BacktestArguments, BacktestResult, BuyAndHold
from mcp_app.research.costs import net_doubts, net_metrics, net_of
from mcp_app.research.models import Metrics, PeriodMetrics, Trade
from mcp_app.research.planning import Planner
from mcp_app.research.portfolios import by_symbol, entry_warnings, symbol_shares
from mcp_app.research.runs import Run, digest
from mcp_app.research.strategies.hyperparameters import range_warnings
from mcp_app.research.track_records import sections_of
from mcp_app.workspace.encoding import page_of, stored_json
from mcp_app.workspace.ledger import Ledger, Trial
from mcp_app.workspace.results import Results, SavedResult, Subject
from mcp_app.workspace.settings import Safety

_TRAINING_SHARE = 0.7


@dataclass(frozen=True)
class Backtest:
    result_id: str
    summary: BacktestResult
    outcome: BacktestOutcome
    cached: bool


@dataclass(frozen=True)
class Backtester:
    safety: Safety
    executor: Executor
    results: Results
    ledger: Ledger
    progress: Progress

    def run(self, run: Run, split_date: str | None = None, *, tool: str = "backtest") -> Backtest:
        """Return the saved result of this run, making it first if there is none."""
        require_constraints(run)
        split_ms = _split_ms(run, split_date)
        cache_key = digest(run.hashes)
        earlier = self.results.cached(cache_key)
        outcome = saved_outcome(self.results, earlier[0]) if earlier else None
        if outcome is None or outcome.fills is None:  # an earlier release kept no fills
            outcome = self._in_jesse(run, tool)
        net = net_of(run, outcome)
        summary, subject = _summarise(self.safety, run, outcome, net, split_ms), run.subject
        same = [
            result.id
            for result in earlier
            if (result.summary["split_date"], result.subject.strategy) == (summary.split_date, subject.strategy)
            and _costs_in(result.subject, result.summary.get("net")) == _costs_in(subject, summary.net)
        ]
        with self.ledger.transaction():
            self.ledger.record(run, [trial_of(outcome)], tool=tool, engine="jesse")
            result_id = (
                same[0]
                if same
                else self.results.save("backtest", subject, summary, _sections(run, outcome, net), cache_key)
            )
        return Backtest(result_id, summary, outcome, cached=bool(earlier))

    def _in_jesse(self, run: Run, tool: str) -> BacktestOutcome:
        try:
            return run_backtest(self.executor, run.job, self.progress)
        except CodedError as error:
            if error.code == "strategy_error":  # it met the market before it failed, so it was an attempt
                self.ledger.record(run, [Trial(run.job.hyperparameters or {})], tool=tool, engine="jesse")
            raise


def backtest(args: BacktestArguments, planner: Planner, backtester: Backtester) -> BacktestResult:
    backtester.progress.stage("Backtesting in Jesse")
    run = planner.plan(args, args.start_date, args.end_date)
    done = backtester.run(run, args.split_date)
    outcome, warnings = done.outcome, list(done.summary.warnings)
    asked: dict[str, Any] = {
        "equity_curve": args.include_equity_curve and [round(value, 2) for value in outcome.equity.tolist()],
        "logs": args.include_logs and outcome.logs,
        "trades": args.include_trades and [Trade.of(trade) for trade in outcome.trades],
    }
    sections = {name: items for name, items in asked.items() if items is not False}
    for name, items in sections.items():
        sections[name], page = page_of(items, 0, len(items), 18_000 // len(sections))
        if page["next_offset"]:
            rest = f"result_get with section='{name}' and offset={page['next_offset']} has the rest"
            warnings.append(f"{name} shows {len(sections[name])} of {len(items)}: {rest}.")
    trials = backtester.ledger.counts(run)
    return done.summary.replace(
        result_id=done.result_id, cached=done.cached, trials=trials, warnings=warnings, **sections
    )


def trial_of(outcome: BacktestOutcome) -> Trial:
    metrics = outcome.metrics
    return Trial(
        outcome.hyperparameters, metrics.get("sharpe_ratio"), metrics["net_profit_percentage"], metrics["total"]
    )


def full_metrics(run: Run, outcome: BacktestOutcome) -> Metrics:
    """Jesse's metrics untouched, plus ours; the fields are the same with no trades."""
    trades, account = Trades.from_records(outcome.trades), run.job.account
    ours = compute_metrics(trades, outcome.equity, outcome.equity_times, account.annualization)
    intrabar = intrabar_drawdown(trades, run.job.markets, account)
    return Metrics.of(ours | outcome.metrics | {"max_drawdown_intrabar": intrabar})


def saved_outcome(results: Results, result: SavedResult) -> BacktestOutcome:
    """Rebuild what Jesse answered from a saved backtest."""
    trades, equity, times, logs, jesse = (
        results.section(result, name) for name in ("trades", "equity_curve", "equity_times", "logs", "jesse")
    )
    if "fills" in results.sections(result):
        jesse["fills"] = np.array(results.section(result, "fills"), float).reshape(-1).view(FILL)
    return BacktestOutcome(
        trades=trades, equity=np.array(equity, float), equity_times=np.array(times, float), logs=logs, **jesse
    )


def _costs_in(subject: Subject, net: object) -> str:
    return stored_json([subject.inputs["recipe"]["settings"].get("costs"), net])


def _sections(run: Run, outcome: BacktestOutcome, net: Net) -> dict[str, Any]:
    kept = ("metrics", "hyperparameters", "hints", "seconds", "entries_scaled", "entries_skipped")
    sections = sections_of(outcome.trades, outcome.equity, net) | {"fills": outcome.fills}
    sections |= {"logs": outcome.logs, "jesse": {name: getattr(outcome, name) for name in kept}}
    if len(run.symbols) > 1:
        sections["by_symbol"] = by_symbol(run.symbols, Trades.from_records(outcome.trades))
    if run.portfolio:  # routes that share their text appear once
        sources = {route.source: route.symbol for route in reversed(run.job.routes)}
        sections["source"] = [{"symbol": symbol, "code": code} for code, symbol in reversed(sources.items())]
    return sections


def require_constraints(run: Run) -> None:
    """Refuse parameters that the rules themselves rule out."""
    given = run.job.hyperparameters
    for rules in (strategy.rules for strategy in run.distinct_strategies):
        if given and rules and rules.get("constraints"):
            program = parse_rules(rules)
            constraints = parse_constraints(program.constraints, program.parameters)
            if broken := constraints.broken({**program.defaults, **given}):
                raise InvalidInput(f"These hyperparameters break the rules' constraint {broken[0]!r}. Change them.")


def _split_ms(run: Run, split_date: str | None) -> int:
    if split_date is None:
        exact = run.start_ms + _TRAINING_SHARE * (run.end_ms - run.start_ms)
        midnight = round(exact / DAY_MS) * DAY_MS
        return midnight if run.start_ms < midnight < run.end_ms else int(exact)
    if not run.start_ms < (split_ms := date_ms(split_date)) < run.end_ms:
        dates = f"after {iso_date(run.start_ms)} and by {iso_date(run.end_ms - 1)}"
        raise InvalidInput(f"split_date is the first day out of sample, so it must fall {dates}, not on {split_date}.")
    return split_ms


def _summarise(safety: Safety, run: Run, outcome: BacktestOutcome, net: Net, split_ms: int) -> BacktestResult:
    trades, account = Trades.from_records(outcome.trades), run.job.account

    def period(start_ms: int | None, end_ms: int | None) -> PeriodMetrics:
        return PeriodMetrics(
            start_date=iso_date(start_ms or run.start_ms),
            end_date=iso_date((end_ms or run.end_ms) - 1),
            max_drawdown_intrabar=intrabar_drawdown(trades, run.job.markets, account, start_ms, end_ms),
            **period_metrics(trades, outcome.equity, outcome.equity_times, start_ms, end_ms, account.annualization),
        )

    metrics, before, after = full_metrics(run, outcome), period(None, split_ms), period(split_ms, None)
    overfitting = overfitting_warning(safety.overfitting_threshold, before, after, ("in sample", "out of sample"))
    warnings = [*run.warnings, *net_doubts(run, net, trades, outcome.fills)]
    with suppress(CodedError):  # Jesse runs some declarations that a search would refuse
        declared = [entry for strategy in run.distinct_strategies for entry in literal_hyperparameters(strategy) or ()]
        warnings += range_warnings(outcome.hyperparameters, declared)
    warnings += [*_doubts(safety.min_trades_warning, outcome, metrics, after), *filter(None, [overfitting])]
    several = symbol_shares(run.portfolio, run.symbols, trades)
    if run.portfolio:
        several |= {"entries_scaled": outcome.entries_scaled, "entries_skipped": outcome.entries_skipped}
        warnings += entry_warnings(outcome)
    return BacktestResult(
        **several,
        engine="jesse",
        hyperparameters=outcome.hyperparameters,
        metrics=metrics,
        net=net_metrics(run, net),
        split_date=iso_date(split_ms),
        in_sample=before,
        out_of_sample=after,
        overfitting_warning=overfitting is not None,
        buy_and_hold=_buy_and_hold(run, split_ms),
        assumptions=run.assumptions,
        warnings=warnings,
    )


def _doubts(fewest: int, outcome: BacktestOutcome, metrics: Metrics, out_of_sample: Metrics) -> list[str]:
    count, later = metrics.total, out_of_sample.total
    if count == 0:
        return ["No trades were made, so most metrics are null.", *outcome.hints]
    doubts = []
    if count < fewest:
        doubts += [f"Only {count} trades: fewer than {fewest} say little about a strategy.", *outcome.hints]
    elif later < fewest:
        doubts.append(f"Only {later} trades out of sample: fewer than {fewest} say little about that period.")
    return doubts + drawdown_doubts(metrics)


def _buy_and_hold(run: Run, split_ms: int) -> BuyAndHold:
    """Equal cash in each traded symbol from the first open, unleveraged and before fees, valued once a day."""
    traded = {route.symbol for route in run.job.routes}
    times = np.unique([*range(run.start_ms + DAY_MS, run.end_ms, DAY_MS), split_ms, run.end_ms])
    growth = [
        rows[np.maximum(np.searchsorted(rows[:, TIME], times) - 1, 0), CLOSE] / rows[0, OPEN]
        for rows in (market.candles for market in run.job.markets if market.symbol in traded)
    ]
    value = np.concatenate([[1.0], np.mean(growth, axis=0)])
    at_split = value[1 + np.searchsorted(times, split_ms)]
    return BuyAndHold(
        total_return=100 * (value[-1] - 1),
        in_sample_return=100 * (at_split - 1),
        out_of_sample_return=100 * (value[-1] / at_split - 1),
        max_drawdown=max_drawdown(value),
    )
