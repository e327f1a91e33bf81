"""Reports of ``backtest`` and ``backtest_batch``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcore.times import date_ms
from mcp_app.reports import charts, formats
from mcp_app.reports.document import Block, Facts, Finding, KeyFigure, Passages, Table
from mcp_app.reports.formats import change, count, counted, number, tone_of
from mcp_app.reports.kinds import common
from mcp_app.reports.source import Body, Source
from mcp_app.reports.trading import history_charts, trade_charts, trade_table

_MOST_CURVES, _MOST_BARS = 8, 16
_LATER = "“Later” is each run's out-of-sample period."


def backtest(source: Source) -> Body:
    summary, trades = source.summary, source.section("trades")
    metrics, later = summary["metrics"], summary["out_of_sample"]
    profit, later_profit = metrics["net_profit_percentage"], later["net_profit_percentage"]
    periods = {"Whole run": metrics, "In sample": summary["in_sample"], "Out of sample": later}
    history = source.history(split_ms=max(date_ms(summary["split_date"]), source.result.subject.start_ms))
    finding = common.judged_or(source, f"It returned {change(profit)} over {counted(len(trades), 'trade')}.")
    figures = [
        *common.run_figures(metrics, summary["buy_and_hold"]["total_return"]),
        KeyFigure(
            "Out of sample", change(later_profit), f"Sharpe {number(later['sharpe_ratio'])}", tone_of(later_profit)
        ),
        common.trials_figure(source),
    ]
    blocks = [
        *history_charts(history),
        *trade_charts(trades, source.prices),
        common.metrics_table(periods, f"Out of sample is the same run from {summary['split_date']} on."),
        *_routes(source.result.subject.inputs["recipe"]["routes"], trades),
        *trade_table(trades),
    ]
    if chosen := summary["hyperparameters"]:
        blocks.append(Facts("Parameters", [(name, formats.precise(value, 6)) for name, value in chosen.items()]))
    idle = Finding("No trades", "The strategy never opened a position, so there is nothing to judge.", "unsure")
    return Body(finding if trades else idle, figures, blocks)


def _routes(routes: Sequence[Mapping[str, Any]], trades: Sequence[Mapping[str, Any]]) -> list[Block]:
    rows = [
        [route["symbol"], route["name"] or "Unnamed", route["timeframe"], count(len(own)), number(sum(own), sign="+")]
        for route in routes
        for own in [[trade["PNL"] for trade in trades if trade["symbol"] == route["symbol"]]]
    ]
    return [Table("Routes", ["Symbol", "Strategy", "Timeframe", "Trades", "Profit"], rows, prose=[1])] * (len(rows) > 1)


def batch(source: Source) -> Body:
    rows, summary = source.section("results"), source.summary
    done = sorted((row for row in rows if row["success"]), key=_sharpe, reverse=True)
    by_name, best = {row["name"]: row["metrics"] for row in done}, summary["comparison"]

    def winner(title: str, key: str, metric: str) -> KeyFigure:
        value = common.METRICS[metric][1](by_name.get(best[key], {}).get(metric))
        return KeyFigure(title, value, best[key] or "")

    figures = [
        KeyFigure("Runs", count(len(rows)), f"{summary['failed']} failed"),
        winner("Best Sharpe", "best_sharpe", "sharpe_ratio"),
        winner("Best return", "best_return", "net_profit_percentage"),
        winner("Least drawdown", "lowest_drawdown", "max_drawdown"),
        winner("Most trades", "most_trades", "total_trades"),
        common.trials_figure(source),
    ]
    shown, order = done[:_MOST_BARS], f"The best {_MOST_BARS} by Sharpe." * (len(done) > _MOST_BARS)
    table = [[row["name"], *common.brief(row["metrics"]), *common.brief(row["out_of_sample"])[:2]] for row in done]
    blocks = [
        *_curves(source, done),
        charts.ranking("Sharpe, whole run", [(row["name"], row["metrics"]["sharpe_ratio"]) for row in shown], order),
        charts.ranking("Sharpe, out of sample", [(row["name"], row["out_of_sample"]["sharpe_ratio"]) for row in shown]),
        Table("Runs", ["Run", *common.BRIEF_HEADER, "Later return", "Later Sharpe"], table, _LATER),
    ]
    if doubts := [(row["name"], "\n".join(row["warnings"])) for row in done if row["warnings"]]:
        blocks.append(Passages("Each run's warnings", doubts))
    blocks += _settings(source.members)
    warnings = [f"Run “{row['name']}” failed: {row['error']['message']}" for row in rows if not row["success"]]
    if doubts:
        warnings.append(f"Runs with warnings of their own: {len(doubts)} of {len(done)}.")
    text = "The best of several runs is often the luckiest. Check it with compare_runs or verdict."
    finding = Finding(f"Best Sharpe: {best['best_sharpe']}", text)
    idle = Finding("Nothing to rank", "No run traded enough to have a Sharpe ratio.", "unsure")
    return Body(finding if best["best_sharpe"] else idle, figures, blocks, warnings)


def _settings(runs: Mapping[str, Source]) -> list[Block]:
    assumed = {name: run.summary["assumptions"] for name, run in runs.items()}
    if not assumed:
        return []
    rows = [
        [
            name,
            f"{run.result.subject.symbol} {run.result.subject.timeframe}, {own['start_date']} to {own['end_date']}",
            formats.parameters(run.summary["hyperparameters"]),
            *common.account_of(own).values(),
        ]
        for (name, run), own in zip(runs.items(), assumed.values(), strict=True)
    ]
    header = ["Run", "Market", "Parameters", *common.account_of(next(iter(assumed.values())))]
    notes = dict.fromkeys(note for own in assumed.values() for note in own["notes"])
    return [Table("Assumptions", header, rows, " ".join(notes), prose=[1, 2])]


def _sharpe(row: Mapping[str, Any]) -> float:
    return row["metrics"]["sharpe_ratio"] if formats.known(row["metrics"]["sharpe_ratio"]) else -np.inf


def _curves(source: Source, rows: Sequence[Mapping[str, Any]]) -> list[Block]:
    curves = {}
    for row in rows[:_MOST_CURVES]:
        if run := source.members.get(row["name"]):
            equity = np.array(run.section("equity_curve"))
            curves[row["name"]] = run.section("equity_times"), 100 * (equity / equity[0] - 1)
    caption = "After fees." + f" The best {_MOST_CURVES} of {len(rows)} by Sharpe." * (len(rows) > _MOST_CURVES)
    return [charts.lines("Return", curves, caption, in_percent=True)] if curves else []
