"""Reports of ``optimize`` and ``walk_forward``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastcore.times import date_ms
from mcp_app.reports import canvas, charts, formats
from mcp_app.reports.document import Block, Chart, Facts, KeyFigure, Table
from mcp_app.reports.formats import change, count, counted, number, parameters, share
from mcp_app.reports.kinds import common
from mcp_app.reports.landscape import landscape_charts
from mcp_app.reports.source import Body, Source
from mcp_app.reports.trading import history_charts, trade_charts, trade_table
from mcp_app.research.analysis.records import saved_record

_MOST_REFITS = 30


def optimize(source: Source) -> Body:
    summary = source.summary
    training, testing = summary["training_metrics"], summary["testing_metrics"]
    history = last = source.history("training_")
    if testing:
        history = history.then(last := source.history("testing_"))
    period, metrics = ("Testing", testing) if testing else ("Training", training)
    trades = source.section(f"{period.lower()}_trades")
    figures = [
        *common.run_figures(metrics, last.held_return, period),
        KeyFigure("Training Sharpe", number(training["sharpe_ratio"]), f"Best of {count(summary['distinct_trials'])}")
        if testing
        else KeyFigure("Testing Sharpe", formats.DASH, "Nothing is out of sample"),
        common.trials_figure(source),
    ]
    names = list(summary["parameter_importance"] or summary["search"]["searched"])
    landscape = landscape_charts(source.section("trials"), names, summary["distinct_trials"])
    top = summary["top_candidates"]
    sharpes = [[one[name] for one in top] for name in ("training_sharpe", "testing_sharpe")]
    leaders = charts.before_and_after(
        "Sharpe of the best trials",
        "Rank in training",
        sharpes[0],
        sharpes[1],
        "Testing played no part in the ranking.",
    )
    candidates = [
        [f"No. {one['rank']}", parameters(one["parameters"]), number(one["fitness"], 3), *map(number, pair)]
        for one, *pair in zip(top, *sharpes, strict=True)
    ]
    winner = parameters(summary["best_parameters"])
    caption = f"The winner: {winner}." + " Testing starts a new account, scaled here to follow on." * bool(testing)
    dates = [f"{name.title()}: {summary[f'{name}_start']} to {summary[f'{name}_end']}." for name in _periods(testing)]
    blocks = [
        *history_charts(history, caption),
        *landscape[:1],
        replace(leaders, height=290),
        *landscape[1:],
        *trade_charts(trades, source.prices),
        common.metrics_table({"Training": training, "Testing": testing}, " ".join(dates)),
        Table(
            "Best trials", ["Rank", "Parameters", "Fitness", "Training Sharpe", "Testing Sharpe"], candidates, prose=[1]
        ),
        _search_facts(summary),
        *trade_table(trades),
    ]
    outcome = f"The winner, {winner}, returned {change(metrics['net_profit_percentage'])} in {period.lower()}."
    return Body(common.judged_or(source, outcome), figures, blocks)


def _periods(testing: Any) -> list[str]:
    return ["training", "testing"] if testing else ["training"]


def _search_facts(summary: Mapping[str, Any]) -> Block:
    search = summary["search"]
    facts = [
        ("Objective", search["objective"]),
        ("Sampler", search["sampler"]),
        ("Trials run", count(summary["trials_completed"])),
        ("Searched", ", ".join(search["searched"]) or formats.DASH),
    ]
    if search["fixed"]:
        facts.append(("Fixed", parameters(search["fixed"])))
    if near := summary.get("parameter_stability"):
        facts.append(("Median Sharpe near the winner", number(near["neighbours_median_sharpe"])))
    facts += [
        (f"Importance of {name}", share(part)) for name, part in (summary.get("parameter_importance") or {}).items()
    ]
    return Facts("Search", facts)


def walk_forward(source: Source) -> Body:
    summary, folds, history = source.summary, source.section("periods"), source.history()
    metrics, passed = summary["out_of_sample_metrics"], sum(fold["passed"] for fold in folds)
    figures = [
        *common.run_figures(metrics, history.held_return, "Testing"),
        KeyFigure("Folds in profit", f"{passed} of {len(folds)}", "In their testing periods"),
        common.trials_figure(source),
    ]
    training, testing = (
        [(fold[period] or {}).get("sharpe_ratio") for fold in folds]
        for period in ("training_metrics", "testing_metrics")
    )
    rows = [
        [
            f"{index}. {fold['testing_start']} to {fold['testing_end']}",
            "\n".join([parameters(fold["best_parameters"]), fold.get("note", "")]).strip(),
            number(training[index - 1]),
            *common.brief(fold["testing_metrics"]),
        ]
        for index, fold in enumerate(folds, 1)
    ]
    refits = [date_ms(fold["testing_start"]) for fold in folds[1:]] if len(folds) <= _MOST_REFITS else []
    symbol = source.result.subject.symbol  # joined trades name no symbol, so those of several routes match no price
    trades = [trade | {"symbol": symbol} for trade in saved_record(source.app, source.result.id).trades]
    blocks = [
        *history_charts(history, "All of it is out of sample: the testing periods, joined.", refits),
        _timeline(folds),
        charts.before_and_after("Sharpe by fold", "Fold", training, testing, "A fit that holds keeps its Sharpe."),
        *trade_charts(trades, source.prices),
        Table("Each fold", ["Testing period", "Parameters", "Training Sharpe", *common.BRIEF_HEADER], rows, prose=[1]),
        common.metrics_table({"Out of sample": metrics}),
        _search_facts(summary),
        *trade_table(trades),
    ]
    outcome = (
        f"Out of sample it returned {change(metrics['net_profit_percentage'])} over {counted(len(folds), 'fold')}."
    )
    return Body(common.judged_or(source, outcome), figures, blocks)


def _timeline(folds: Sequence[Mapping[str, Any]]) -> Chart:
    def draw(ax: Axes) -> None:
        places, passed = np.arange(1, len(folds) + 1), np.array([fold["passed"] for fold in folds])
        for period, own, colour, name in (
            ("training", places > 0, "#cdd3dc", "Training"),
            ("testing", passed, canvas.GREEN, "Testing, won"),
            ("testing", ~passed, canvas.RED, "Lost or flat"),
        ):
            first, last = (canvas.days([date_ms(one[f"{period}_{end}"]) for one in folds]) for end in ("start", "end"))
            if own.any():
                ax.barh(places[own], (last + 1 - first)[own], 0.62, first[own], color=colour, label=name)
        ax.yaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        ax.set(ylim=(len(folds) + 0.6, 0.4), ylabel="Fold")
        ax.grid(False)
        canvas.time_axis(ax)

    return Chart("Folds", draw, "Each is fitted on the grey days, then trades those that follow.", half=True)
