"""Reports of ``backtest`` and ``backtest_batch``."""

import math
from collections.abc import Mapping, Sequence

from fastcore.times import date_ms
from mcp_app.reports import charts, formats
from mcp_app.reports.document import Block, Facts, Finding, KeyFigure, Passages, Table
from mcp_app.reports.formats import change, count, counted, number, tone_of
from mcp_app.reports.kinds import common, runs
from mcp_app.reports.source import Body, Source
from mcp_app.reports.trading import history_charts
from mcp_app.research.backtests.models import BacktestResult, BatchResult, BatchRun
from mcp_app.research.models import Figures

_MOST_CURVES = 8
_LATER = "“Later” is each run's out-of-sample period. Only “After costs” counts slippage and funding."


def backtest(source: Source) -> Body:
    summary, record = source.result.read(BacktestResult), source.record()
    later, trades = summary.out_of_sample, len(record.trades)
    periods = {"Whole run": summary.metrics, "In sample": summary.in_sample, "Out of sample": later}
    history = source.history(record, max(date_ms(summary.split_date), source.result.subject.start_ms))
    finding = common.judged_or(source, f"It {runs.outcome_of(record)} over {counted(trades, 'trade')}.")
    profit = later.net_profit_percentage
    figures = [
        *runs.run_figures(source, record),
        KeyFigure("Out of sample", change(profit), f"Sharpe {number(later.sharpe_ratio)}", tone_of(profit)),
        common.trials_figure(source),
    ]
    blocks = [
        *history_charts(history),
        *runs.run_blocks(source, record),
        common.metrics_table(periods, f"Out of sample is the same run from {summary.split_date} on."),
        *runs.trade_table(record),
    ]
    if chosen := summary.hyperparameters:
        blocks.append(Facts("Parameters", [(name, formats.precise(value, 6)) for name, value in chosen.items()]))
    idle = Finding("No trades", "The strategy never opened a position, so there is nothing to judge.", "unsure")
    return Body(finding if trades else idle, figures, blocks)


def batch(source: Source) -> Body:
    summary, rows = source.result.read(BatchResult), list(map(BatchRun.of, source.section("results")))
    by_net, best = summary.ranked_by == "net", summary.comparison
    scored = {row.name: Figures.of(one) for row in rows if (one := row.net if by_net else row.metrics)}
    done = sorted((row for row in rows if row.success), key=lambda row: _worst_last(scored[row.name].sharpe_ratio))
    after = ", after costs" * by_net
    values = {row.name: dict(row.metrics or {}) | dict(scored[row.name]) for row in done}

    def winner(title: str, key: str, metric: str) -> KeyFigure:
        name = best[key] or ""
        return KeyFigure(title, common.METRICS[metric][1](values.get(name, {}).get(metric)), name)

    figures = [
        KeyFigure("Runs", count(len(rows)), f"{summary.failed} failed"),
        winner("Best net Sharpe" if by_net else "Best Sharpe", "best_sharpe", "sharpe_ratio"),
        winner("Best net return" if by_net else "Best return", "best_return", "net_profit_percentage"),
        winner("Least drawdown", "lowest_drawdown", "max_drawdown"),
        winner("Most trades", "most_trades", "total_trades"),
        common.trials_figure(source),
    ]
    table = [
        [row.name, *common.brief(row.metrics), common.brief(row.net)[0], *common.brief(row.out_of_sample)[:2]]
        for row in done
    ]
    later = [(row.name, row.out_of_sample and row.out_of_sample.sharpe_ratio) for row in done]
    blocks = [
        charts.ranking(f"Sharpe{after or ', whole run'}", [(row.name, scored[row.name].sharpe_ratio) for row in done]),
        charts.ranking("Sharpe, out of sample", later, "In the same order.", which="the same"),
        *_curves(source, [row.name for row in done], by_net),
        Table("Runs", ["Run", *common.BRIEF_HEADER, "After costs", "Later return", "Later Sharpe"], table, _LATER),
    ]
    if doubts := _warnings(done):
        blocks.append(Passages("Each run's warnings", doubts))
    blocks += _settings(source.members)
    warnings = [f"Run “{row.name}” failed: {row.error.message}" for row in rows if row.error]
    if doubts:
        warnings.append(f"Runs with warnings of their own: {sum(bool(row.warnings) for row in done)} of {len(done)}.")
    text = "The best of several runs is often the luckiest. Check it with compare_runs or verdict."
    finding = Finding(f"Best Sharpe{after}: {best['best_sharpe']}", text)
    idle = Finding("Nothing to rank", "No run traded enough to have a Sharpe ratio.", "unsure")
    return Body(finding if best["best_sharpe"] else idle, figures, blocks, warnings)


def _worst_last(sharpe: float) -> float:
    return -sharpe if formats.known(sharpe) else math.inf


def _warnings(rows: Sequence[BatchRun]) -> list[tuple[str, str]]:
    """Those that every run has are said once."""
    shared = [one for one in rows[0].warnings if len(rows) > 1 and all(one in row.warnings for row in rows)]
    own = {row.name: [one for one in row.warnings if one not in shared] for row in rows}
    return [(name, "\n".join(texts)) for name, texts in [("Every run", shared), *own.items()] if texts]


def _settings(members: Mapping[str, Source]) -> list[Block]:
    assumed = {name: run.summary["assumptions"] for name, run in members.items()}
    if not assumed:
        return []
    rows = [
        [
            name,
            f"{formats.some_names(run.result.subject.symbol)} {run.result.subject.timeframe}, "
            f"{own['start_date']} to {own['end_date']}",
            formats.parameters(run.summary["hyperparameters"]),
            *common.account_of(own).values(),
        ]
        for (name, run), own in zip(members.items(), assumed.values(), strict=True)
    ]
    header = ["Run", "Market", "Parameters", *common.account_of(next(iter(assumed.values())))]
    notes = dict.fromkeys(note for own in assumed.values() for note in own["notes"])
    return [Table("Assumptions", header, rows, " ".join(notes), prose=[1, 2], folded=len(rows) > 8)]


def _curves(source: Source, names: Sequence[str], by_net: bool) -> list[Block]:
    curves = {}
    for name in names[:_MOST_CURVES]:
        if run := source.members.get(name):
            record = run.record()
            equity = (record.after_costs if by_net and record.after_costs else record).equity
            curves[name] = record.times, 100 * (equity / equity[0] - 1)
    title = f"Return{', after costs' * by_net}{formats.some_of('the best', len(curves), len(names))}"
    return (
        [charts.lines(title, curves, "After fees. The best by Sharpe come first.", in_percent=True)] if curves else []
    )
