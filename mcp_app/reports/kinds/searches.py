"""Reports of ``optimize`` and ``walk_forward``."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastcore.times import date_ms
from mcp_app.reports import canvas, charts, formats
from mcp_app.reports.document import Block, Chart, Facts, KeyFigure, Table
from mcp_app.reports.formats import count, counted, number, parameters, share
from mcp_app.reports.kinds import common, runs
from mcp_app.reports.landscape import landscape_charts
from mcp_app.reports.source import Body, Source
from mcp_app.reports.trading import history_charts
from mcp_app.research.search.models import FoldResult, OptimizeResult, WalkForwardResult

_MOST_REFITS = 30


def optimize(source: Source) -> Body:
    summary, record = source.result.read(OptimizeResult), source.record()
    training, testing, top = summary.training_metrics, summary.testing_metrics, summary.top_candidates
    history, period = source.history(source.record("training")), "Testing" if testing else "Training"
    if testing:
        history = history.then(source.history(record))
    figures = [
        *runs.run_figures(source, record, period),
        KeyFigure("Training Sharpe", number(training.sharpe_ratio), f"Best of {count(summary.distinct_trials)}")
        if testing
        else KeyFigure("Testing Sharpe", formats.DASH, "Nothing is out of sample"),
        common.trials_figure(source),
    ]
    names = list(summary.parameter_importance or summary.search.searched)
    landscape = landscape_charts(source.section("trials"), names, summary.distinct_trials)
    before, after = [one.training_sharpe for one in top], [one.testing_sharpe for one in top]
    ranking = "Testing played no part in the ranking." + " These are net." * (summary.ranked_by == "net")
    leaders = charts.before_and_after("Sharpe of the best trials", "Rank in training", before, after, ranking)
    candidates = [
        [f"No. {one.rank}", parameters(one.parameters), number(one.fitness, 3), *map(number, pair)]
        for one, *pair in zip(top, before, after, strict=True)
    ]
    winner = parameters(summary.best_parameters)
    caption = f"The winner: {winner}." + " Testing starts a new account, scaled here to follow on." * bool(testing)
    dates = f"Training: {summary.training_start} to {summary.training_end}."
    dates += f" Testing: {summary.testing_start} to {summary.testing_end}." * bool(testing)
    header = ["Rank", "Parameters", "Fitness", "Training Sharpe", "Testing Sharpe"]
    blocks = [
        *history_charts(history, caption),
        *landscape[:1],
        replace(leaders, height=290),
        *landscape[1:],
        Table("Best trials", header, candidates, prose=[1]),
        *runs.run_blocks(source, record),
        common.metrics_table({"Training": training, "Testing": testing}, dates),
        _search_facts(summary),
        *runs.trade_table(record),
    ]
    outcome = f"The winner, {winner}, {runs.outcome_of(record)} in {period.lower()}."
    return Body(common.judged_or(source, outcome), figures, blocks)


def _search_facts(summary: OptimizeResult | WalkForwardResult) -> Block:
    search = summary.search
    facts = [
        ("Objective", search.objective + ", net" * (summary.ranked_by == "net")),
        ("Sampler", search.sampler),
        ("Trials run", count(summary.trials_completed)),
        ("Searched", ", ".join(search.searched) or formats.DASH),
    ]
    if search.fixed:
        facts.append(("Fixed", parameters(search.fixed)))
    if search.constraints:
        facts.append(("Constraints", "; ".join(search.constraints)))
    if isinstance(summary, OptimizeResult):
        if near := summary.parameter_stability:
            facts.append(("Median Sharpe near the winner", number(near["neighbours_median_sharpe"])))
        facts += [(f"Importance of {name}", share(part)) for name, part in (summary.parameter_importance or {}).items()]
    return Facts("Search", facts)


def walk_forward(source: Source) -> Body:
    summary, record = source.result.read(WalkForwardResult), source.record()
    folds = list(map(FoldResult.of, source.section("periods")))
    figures = [
        *runs.run_figures(source, record, "Testing"),
        KeyFigure(
            "Folds in profit", f"{sum(fold.passed for fold in folds)} of {len(folds)}", "In their testing periods"
        ),
        common.trials_figure(source),
    ]
    training = [fold.training_metrics and fold.training_metrics.sharpe_ratio for fold in folds]
    testing = [fold.testing_metrics and fold.testing_metrics.sharpe_ratio for fold in folds]
    rows = [
        [
            f"{index}. {fold.testing_start} to {fold.testing_end}",
            f"{parameters(fold.best_parameters)}\n{fold.note}".strip(),
            number(training[index - 1]),
            *common.brief(fold.testing_metrics),
            common.brief(fold.testing_net)[0],
        ]
        for index, fold in enumerate(folds, 1)
    ]
    header = ["Testing period", "Parameters", "Training Sharpe", *common.BRIEF_HEADER, "After costs"]
    refits = [date_ms(fold.testing_start) for fold in folds[1:]] if len(folds) <= _MOST_REFITS else []
    blocks = [
        *history_charts(source.history(record), "All of it is out of sample: the testing periods, joined.", refits),
        _timeline(folds),
        charts.before_and_after("Sharpe by fold", "Fold", training, testing, "A fit that holds keeps its Sharpe."),
        Table("Each fold", header, rows, prose=[1]),
        *runs.run_blocks(source, record),
        common.metrics_table({"Out of sample": record.metrics}),
        _search_facts(summary),
        *runs.trade_table(record),
    ]
    outcome = f"Out of sample it {runs.outcome_of(record)} over {counted(len(folds), 'fold')}."
    return Body(common.judged_or(source, outcome), figures, blocks)


def _timeline(folds: Sequence[FoldResult]) -> Chart:
    def draw(ax: Axes) -> None:
        places, passed = np.arange(1, len(folds) + 1), np.array([fold.passed for fold in folds])
        for period, own, colour, name in (
            ("training", places > 0, "#cdd3dc", "Training"),
            ("testing", passed, canvas.GREEN, "Testing, won"),
            ("testing", ~passed, canvas.RED, "Lost or flat"),
        ):
            first, last = (
                canvas.days([date_ms(getattr(one, f"{period}_{end}")) for one in folds]) for end in ("start", "end")
            )
            if own.any():
                ax.barh(places[own], (last + 1 - first)[own], 0.62, first[own], color=colour, label=name)
        ax.yaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        ax.set(ylim=(len(folds) + 0.6, 0.4), ylabel="Fold")
        ax.grid(False)
        canvas.time_axis(ax)

    return Chart("Folds", draw, "Each is fitted on the grey days, then trades those that follow.", half=True)
