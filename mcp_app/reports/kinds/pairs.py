"""Reports of ``pairs_analysis`` and ``pairs_scan``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mcp_app.reports import canvas, charts
from mcp_app.reports.canvas import BLUE, GREY, MUTED
from mcp_app.reports.document import Block, Chart, Check, Checks, Facts, Finding, KeyFigure, Passages, Table
from mcp_app.reports.formats import DASH, count, counted, number, precise, probability, share, words
from mcp_app.reports.source import Body, Source

_MOST_ROWS = 25
_BINS = 20


def analysis(source: Source) -> Body:
    summary = source.summary
    test, spread, advice = summary["cointegration"], summary["spread_analysis"], summary["recommendation"]
    stability, johansen, hedge = summary["stability"], summary["johansen"], summary["hedge_ratio"]
    checks = [Check(words(one["name"]), one["passed"], one["meaning"]) for one in advice["checks"]]
    failed = ", ".join(check.name.lower() for check in checks if not check.passed)
    finding = (
        Finding("Worth a backtest", "The pair passes every check on these dates. Backtest it on later ones.", "good")
        if advice["tradeable"]
        else Finding("Not tradeable", f"It fails these checks: {failed}.", "bad")
    )
    figures = [
        KeyFigure("Cointegration p", probability(test["p_value"]), f"Confidence: {test['confidence']}"),
        KeyFigure("Half-life", number(spread["half_life"], 1), f"Bars of {summary['timeframe']}"),
        KeyFigure("Log beta", number(hedge["log_beta"], 3), "The hedge, by value"),
        KeyFigure("Last z-score", number(spread["current_z_score"]), f"Entry at ±{precise(advice['entry_threshold'])}"),
        KeyFigure("Correlation", number(summary["correlation"]["pearson"]), "Of log returns"),
        KeyFigure("Shared bars", count(summary["bars"])),
    ]
    facts = [
        ("Engle-Granger statistic", number(test["statistic"])),
        ("Johansen", DASH if not johansen else "Cointegrated" if johansen["is_cointegrated"] else "Not cointegrated"),
        ("Log beta, first 70%", number(stability and stability["earlier_log_beta"], 3)),
        ("Log beta, last 30%", number(stability and stability["later_log_beta"], 3)),
        ("Rolling window", counted(spread["lookback_period"], "bar")),
    ]
    blocks = [
        *_spread_charts(source.section("series"), "", advice["entry_threshold"]),
        Checks("Checks", checks),
        Facts("Tests", facts),
        Passages("Sizing", [("", advice["position_sizing"])]),
    ]
    return Body(finding, figures, blocks, title=_name(summary))


def scan(source: Source) -> Body:
    summary, table, skipped = source.summary, source.section("pairs"), source.section("skipped")
    tested, survivors, best = summary["pairs_tested"], summary["pairs_surviving"], table[0] if table else {}
    figures = [
        KeyFigure("Symbols", count(summary["symbols_tested"]), f"{len(skipped):,} skipped"),
        KeyFigure("Pairs tested", count(tested)),
        KeyFigure("Survivors", count(survivors), f"False discoveries {share(summary['fdr'])}"),
        KeyFigure("Best q-value", probability(best.get("q_value")), _name(best) if best else ""),
        KeyFigure("Its half-life", number(best.get("half_life"), 1), f"Bars of {summary['timeframe']}"),
        KeyFigure("Its log beta", number(best.get("log_beta"), 3)),
    ]
    blocks: list[Block] = []
    if table:
        rows = [
            [
                _name(row),
                "yes" if row["survives"] else "no",
                *(probability(row[name]) for name in ("p_value", "q_value")),
                number(row["log_beta"], 3),
                number(row["half_life"], 1),
                count(row["bars"]),
            ]
            for row in table[:_MOST_ROWS]
        ]
        header = ["Pair", "Survives", "p-value", "q-value", "Log beta", "Half-life", "Bars"]
        caption = "The q-value allows for the number of pairs tried. Half-lives are in bars."
        blocks += _spread_charts(source.section("series"), f" of {_name(best)}")
        blocks += [_p_values(table)] if tested >= _BINS else []
        blocks.append(Table("Pairs" if tested == len(rows) else f"The best {len(rows)} pairs", header, rows, caption))
    if skipped:
        reasons = [[row.get("symbol") or _name(row), row["reason"]] for row in skipped[:100]]
        blocks.append(Table(f"Skipped ({len(skipped):,})", ["Symbol", "Reason"], reasons, prose=[1], folded=True))
    finding = Finding(f"Surviving pairs: {survivors:,} of {tested:,}", summary["conclusion"])
    return Body(finding, figures, blocks, title=counted(summary["symbols_tested"], "symbol"))


def _name(pair: Mapping[str, Any]) -> str:
    return f"{pair['symbol1']} / {pair['symbol2']}"


def _spread_charts(series: Sequence[Mapping[str, Any]], of: str, entry: float | None = None) -> list[Block]:
    times = canvas.days(np.array([row["time"][:19] for row in series], "datetime64[ms]").astype(np.int64))

    def line(ax: Axes, name: str) -> np.ndarray:
        kept = canvas.outline(values := charts.finite([row[name] for row in series]))
        ax.plot(times[kept], values[kept], color=BLUE, lw=0.9)
        ax.set_xlim(times[0], times[-1])
        canvas.time_axis(ax)
        return values

    def spread(ax: Axes) -> None:
        values = line(ax, "spread")
        mean, reach = values.mean(), 2 * values.std()
        ax.axhline(mean, color=MUTED, lw=1, label="Mean")
        ax.axhspan(mean - reach, mean + reach, color=GREY, alpha=0.16, lw=0, label="±2 standard deviations")

    def z_score(ax: Axes) -> None:
        line(ax, "z_score")
        if entry:
            ax.hlines([-entry, entry], times[0], times[-1], colors=canvas.SERIES[1], label="Entry", lw=1.6, zorder=3)

    def hedge(ax: Axes) -> None:
        line(ax, "log_beta")

    return [
        Chart(f"Spread{of}", spread, "In log prices, with a hedge fitted in hindsight to the whole range.", 280),
        Chart("Z-score", z_score, "From a rolling fit to earlier bars only, as a strategy would see it.", 230, True),
        Chart("Rolling log beta", hedge, "A hedge that wanders is hard to trade.", 230, True),
    ]


def _p_values(table: Sequence[Mapping[str, Any]]) -> Chart:
    def draw(ax: Axes) -> None:
        counts, edges = np.histogram([row["p_value"] for row in table], _BINS, (0, 1))
        ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.4, label="Pairs")
        ax.axhline(len(table) / _BINS, color=canvas.INK, lw=1.4, ls="--", label="Chance alone")
        ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        ax.set_xlabel("p-value")

    return Chart("All p-values", draw, "Unrelated pairs spread evenly. Real ones pile up at the left.", 220)
