"""Reports of ``monte_carlo_trades`` and ``monte_carlo_candles``."""

from mcp_app.reports import charts
from mcp_app.reports.document import Block, Facts, Finding, KeyFigure, Table
from mcp_app.reports.formats import change, count, counted, percent, precise, probability, share, words
from mcp_app.reports.kinds import common
from mcp_app.reports.source import Body, Source

_DRAWN = ("total_return", "max_drawdown", "sharpe_ratio", "calmar_ratio")
_MEASURED = {
    "trades": "All are measured on equity after each trade, so the original differs from Jesse's daily figures.",
    "time": "All are measured on daily equity, with the starting balance as the first peak.",
}


def monte_carlo(source: Source) -> Body:
    summary, fan, binned = source.summary, source.section("fan"), source.section("histograms")
    analysis, total = summary["confidence_analysis"], summary["num_scenarios"]
    metrics = analysis["metrics"]
    profit, drawdown = metrics["total_return"], metrics["max_drawdown"]
    figures = [
        KeyFigure("Scenarios", count(total), words(summary.get("method") or summary["pipeline"])),
        KeyFigure("Ended in profit", share(summary["profitable_share"]), "Share of scenarios"),
        KeyFigure(
            "Risk of ruin",
            share(summary["risk_of_ruin"]),
            f"Losing {precise(summary['ruin_threshold'])}% of the start",
            "bad" if summary["risk_of_ruin"] > 0 else "plain",
        ),
        KeyFigure("Median return", change(profit["percentiles"]["50th"]), f"Original {change(profit['original'])}"),
        KeyFigure("Poor return", change(profit["percentiles"]["5th"]), "One in twenty is worse"),
        KeyFigure("Deep drawdown", percent(drawdown["percentiles"]["5th"]), "One in twenty is worse"),
    ]
    if summary.get("method") == "shuffle":  # every order of the same trades ends at the same return
        figures[1] = KeyFigure("Return", change(profit["original"]), "The same in any order")
        figures[3] = KeyFigure("Original drawdown", percent(drawdown["original"]), "From trade to trade")
        figures[4] = KeyFigure("Median drawdown", percent(drawdown["percentiles"]["50th"]), "Half are worse")
    sample = f" The bands come from {fan['scenarios']:,} of the {total:,}." * (fan["scenarios"] < total)
    blocks: list[Block] = [charts.fan(fan, f"Thin lines are single scenarios.{sample}")]
    blocks += [
        charts.histogram(
            common.METRICS[name][0], binned[name], ("Scenarios", "Original"), in_percent=name in _DRAWN[:2]
        )
        for name in _DRAWN
        if name in binned
    ]
    ranks = {entry["metric"]: entry["rank"] or entry["message"] for entry in analysis["interpretation"]["detailed"]}
    rows = [
        [
            title,
            *map(show, [metric["original"], *(metric["percentiles"][level] for level in common.LEVELS)]),
            probability(metric["p_value"]),
            ranks[name],
        ]
        for name, metric in metrics.items()
        for title, show in [common.METRICS[name]]
    ]
    depths = [(f"{depth} or deeper", share(part)) for depth, part in summary["drawdown_risk"].items()]
    header = ["Metric", "Original", "5th", "Median", "95th", "p-value", "Rank"]
    blocks += [
        Table("The original among the scenarios", header, rows, _MEASURED[fan["axis"]], prose=[6]),
        Facts("Chance of a drawdown", depths, "The share of scenarios that fell this far from a peak."),
    ]
    title = f"One scenario in twenty has a drawdown of {percent(drawdown['percentiles']['5th'])} or worse"
    finding = Finding(
        title if total >= 20 else f"Only {counted(total, 'scenario')}", analysis["interpretation"]["overall"]
    )
    return Body(finding, figures, blocks)
