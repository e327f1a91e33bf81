"""Reports of ``verdict``, ``edge_test`` and ``strategy_audit``."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from fastcore.times import date_ms
from mcp_app.reports import canvas, charts
from mcp_app.reports.document import Block, Chart, Check, Checks, Facts, Finding, KeyFigure, Passages, Table
from mcp_app.reports.formats import DASH, change, count, known, number, precise, probability, share, tone_of, words
from mcp_app.reports.formats import parameters as spelled
from mcp_app.reports.kinds import common
from mcp_app.reports.source import Body, Source
from mcp_app.reports.trading import history_charts

_PERIODS = {"whole": "Whole run", "in_sample": "In sample", "out_of_sample": "Out of sample", "holdout": "Holdout"}
_PERIODS |= {"unseen": "Unseen dates"}
_EVIDENCE = {"seen": "Dates that shaped it", "unseen": "Dates that did not shape it"}
_BASIS_POINTS = 1e4


def verdict(source: Source) -> Body:
    summary, periods = source.summary, source.summary["periods"]
    checks = [
        Check(words(one["name"]), one["passed"], one["meaning"], _value(one["name"], one["value"]), one["required"])
        for one in summary["checks"]
    ]
    required = [check for check in checks if check.required]

    def sharpe(name: str) -> KeyFigure:
        period = periods.get(name)
        missing = "The look gave none" if name == "holdout" and summary["holdout"] else "Not run"
        note = f"Sharpe, ± {number(period['sharpe_error'])}" if period and known(period["sharpe"]) else "No Sharpe"
        return KeyFigure(_PERIODS[name], number(period and period["sharpe"]), note if period else missing)

    figures = [
        KeyFigure(
            "Checks passed", f"{sum(bool(one.passed) for one in required)} of {len(required)}", "Of those required"
        ),
        *map(sharpe, ("whole", "out_of_sample", "holdout")),
        KeyFigure("Trades", count(periods["whole"]["trades"])),
        KeyFigure(
            "Trials counted", count(summary["trials_counted"]), f"{number(summary['effective_trials'], 1)} effective"
        ),
    ]
    if evidence := summary.get("evidence"):  # verdicts of the first release have none
        figures[4:4] = [sharpe("unseen"), KeyFigure("Evidence", words(evidence), _EVIDENCE[evidence])]
    split = summary["split_date"]
    history = source.history(split_ms=date_ms(split) if split else None)
    blocks: list[Block] = [Checks("Checks", checks)]
    if steps := summary["next_steps"]:
        blocks.append(Passages("What to do next", [("", step) for step in steps]))
    blocks += history_charts(history, "The holdout is never drawn.")
    if binned := source.section("trial_sharpes"):
        caption = "Trials of the family's largest search, over that search's own dates."
        blocks.append(charts.histogram("Sharpe among the trials", binned, ("Trials", "This run"), caption))
    rows = [
        [
            _PERIODS[name],
            count(one["days"]),
            count(one["trades"]),
            change(one["total_return"]),
            number(one["sharpe"]),
            number(one["sharpe_error"]),
        ]
        for name, one in periods.items()
        if one
    ]
    judged = f"Of {summary['judged_kind']} {summary['judged_result_id']}. Parameters: {spelled(summary['parameters'])}."
    blocks.append(Table("Periods", ["Period", "Days", "Trades", "Return", "Sharpe", "Its error"], rows, judged))
    return Body(common.verdict_finding(summary), figures, blocks)


def _basis_points(fraction: float | None) -> str:
    return DASH if fraction is None else f"{number(_BASIS_POINTS * fraction, 1)} bp"


def _value(name: str, value: Any) -> str:
    if isinstance(value, float):
        if name.endswith("_profit") or name == "execution":
            return change(value)
        if name == "cost_margin":
            return _basis_points(value)
        return probability(value) if 0 < value < 0.001 else number(value, 3 if abs(value) <= 1 else 1)
    return "" if value is None else precise(value)


def edge_test(source: Source) -> Body:
    summary, binned = source.summary, source.section("histograms")
    metrics, lucky = summary["metrics"], summary["permuted"]["sharpe"] or {}
    profit = metrics["net_profit_percentage"]
    figures = [
        KeyFigure("p-value", probability(summary["p_value"]), "Lower is better"),
        KeyFigure(
            "Did as well", count(summary["at_least_as_good"]), f"Of {count(summary['num_permutations'])} markets"
        ),
        KeyFigure("Real Sharpe", number(summary["real"]["sharpe"]), f"Best of {count(summary['trials_per_search'])}"),
        KeyFigure("Sharpe by luck", number(lucky.get("50th")), "The median winner"),
        KeyFigure("Real return", change(profit), "All in sample", tone_of(profit)),
        common.trials_figure(source),
    ]
    captions = {"fitness": "The p-value comes from this.", "sharpe": "What searching alone can find."}
    blocks: list[Block] = [
        charts.histogram(f"{words(name)} of each search's winner", one, ("Permuted", "Real"), captions[name])
        for name, one in binned.items()
    ]
    rows = [
        [
            words(name),
            *(number(value, 3) for value in (real, *map((summary["permuted"][name] or {}).get, common.LEVELS))),
        ]
        for name, real in summary["real"].items()
    ]
    caption = "A permuted market has the same bars in a random order, so there is nothing in it to predict."
    facts = [("Objective", summary["search"]["objective"])]
    chosen = f"Parameters: {spelled(summary['best_parameters'])}."
    blocks += [
        Table("Real against permuted", ["Measure", "Real", "5th", "Median", "95th"], rows, caption),
        Facts("The real winner", [*facts, *zip(common.BRIEF_HEADER, common.brief(metrics), strict=True)], chosen),
    ]
    finding = Finding("Luck can explain it", summary["conclusion"], "bad")
    if summary["significant"]:
        finding = Finding("Unlikely to be luck", summary["conclusion"], "good" if profit > 0 else "unsure")
    return Body(finding, figures, blocks)


def audit(source: Source) -> Body:
    summary = source.summary
    warm_up, costs, metrics, state = (
        summary["warm_up"],
        summary["break_even"],
        summary["metrics"],
        summary["look_ahead"],
    )
    slack, clean = costs["extra_cost_per_fill"], {"clean": True, "found": False}.get(state)
    steady = None if warm_up["sensitive"] is None else not warm_up["sensitive"]
    checks = [
        Check("No look-ahead", clean, summary["look_ahead_reason"]),
        Check("Steady across warm-ups", steady, warm_up["meaning"], required=False),
        Check("Profit after fees", None if slack is None else slack > 0, costs["meaning"], required=False),
    ]
    profit = metrics["net_profit_percentage"]
    figures = [
        KeyFigure("Return", change(profit), "After fees", tone_of(profit)),
        KeyFigure("Sharpe", number(metrics["sharpe_ratio"])),
        KeyFigure("Trades", count(metrics["total_trades"])),
        KeyFigure("Break-even cost", _basis_points(slack), "Per fill, on top of fees"),
        KeyFigure("The same, per trade", number(costs["cost_per_trade"]), "In the quote currency"),
        common.trials_figure(source),
    ]
    blocks: list[Block] = [Checks("Checks", checks)]
    if evidence := summary["look_ahead_evidence"]:
        blocks.append(Passages("Evidence of look-ahead", [(words(name), _told(one)) for name, one in evidence.items()]))
    if curve := source.section("cost_curve"):
        blocks.append(_cost_chart(curve, slack))
    if backtest := source.related(summary["backtest_id"]):
        blocks += history_charts(backtest.history(split_ms=date_ms(backtest.summary["split_date"])))[:1]
    runs = [
        [f"{count(run['warm_up_candles'])} bars", *common.brief(run), share(run["trades_shared"])]
        for run in warm_up["runs"]
    ]
    blocks.append(
        Table("Warm-ups", ["Warm-up", *common.BRIEF_HEADER, "Same trades"], runs, f"From {warm_up['start_date']}.")
    )
    if probes := source.section("probes"):
        rows = [
            [words(one["kind"]), precise(one["cut"]), count(one["orders_compared"]), "yes" if one["same"] else "no"]
            for one in probes
        ]
        caption = "Orders placed before the cut must not change when the candles after it do."
        blocks.append(Table("Probes", ["Probe", "Cut", "Orders compared", "Same"], rows, caption, prose=[1]))
    title = {"clean": "No look-ahead found", "found": "It reads the future"}.get(state, "Look-ahead is not ruled out")
    finding = Finding(title, summary["look_ahead_reason"], "unsure" if clean is None else checks[0].tone)
    return Body(
        finding, figures, blocks, [f"A warm-up failed: {run['error']}" for run in warm_up["runs"] if "error" in run]
    )


def _told(value: Any) -> str:
    return spelled(value) if isinstance(value, Mapping) else precise(value)


def _cost_chart(curve: Sequence[Mapping[str, float]], slack: float) -> Chart:
    def draw(ax: Axes) -> None:
        costs = [_BASIS_POINTS * point["extra_cost_per_fill"] for point in curve]
        ax.plot(costs, [point["total_return"] for point in curve], color=canvas.BLUE, lw=2, label="Return")
        ax.axhline(0, color=canvas.MUTED, lw=0.8)
        if slack > 0:
            ax.plot(_BASIS_POINTS * slack, 0, "o", ms=8, color=canvas.RED, label="Break-even")
        ax.set_xlabel("Extra basis points on each fill")
        canvas.percent_axis(ax.yaxis)

    return Chart("What slippage would leave", draw, "The same trades at the same sizes. Jesse charges no slippage.")
