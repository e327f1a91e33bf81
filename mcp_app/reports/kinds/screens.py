"""The report of ``screen``."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize

from fastcore.times import timeframe_minutes
from mcp_app.reports import canvas, charts, formats
from mcp_app.reports.canvas import BLUE, INK, RED
from mcp_app.reports.document import Block, Chart, Finding, KeyFigure, Table
from mcp_app.reports.formats import count, number, share
from mcp_app.reports.kinds import common
from mcp_app.reports.source import Body, Source
from mcp_app.research.screens.models import Cell, ScreenResult, Skipped

_MOST_IN_MAP, _MOST_IN_TABLE = 40, 1000
_COLOURS = LinearSegmentedColormap.from_list("scores", [RED, "#f4f4f2", BLUE])
_BREAK_EVEN = {"omega": 1.0, "profit_factor": 1.0, "win_rate": 0.5}


def screen(source: Source) -> Body:
    summary = source.result.read(ScreenResult)
    rows, skipped = list(map(Cell.of, source.section("results"))), list(map(Skipped.of, source.section("skipped")))
    best, objective = rows[0], summary.objective
    measure = formats.words(objective) + ", net" * (summary.ranked_by == "net")
    place = f"{best.symbol} {best.timeframe}"
    figures = [
        KeyFigure("Best", number(summary.best), place),
        KeyFigure("Median", number(summary.median), measure),
        KeyFigure("Profitable", share(summary.share_profitable), f"of {formats.counted(len(rows), 'cell')}"),
        KeyFigure("Skipped", count(len(skipped))),
        common.trials_figure(source),
    ]
    blocks: list[Block] = [_heat_map(rows, measure, _BREAK_EVEN.get(objective, 0.0)), _table(rows, measure)]
    if skipped:
        reasons = [[row.symbol, row.timeframe, row.reason] for row in skipped[:_MOST_IN_TABLE]]
        blocks.append(Table("Skipped", ["Symbol", "Timeframe", "Reason"], reasons, prose=[2]))
    text = (
        f"It scored {number(summary.best)} against a median of {number(summary.median)}. The best of many is "
        f"often the luckiest: only verdict, on {summary.best_result_id}, says whether it is more."
    )
    idle = Finding("Nothing to rank", f"No cell traded enough to have a {objective}.", "unsure")
    return Body(Finding(f"Best: {place}", text) if formats.known(summary.best) else idle, figures, blocks)


def _heat_map(rows: Sequence[Cell], measure: str, even: float) -> Chart:
    """Symbols down, by their best cell, and timeframes across. ``even`` is the score that takes no colour."""
    ranked = list(dict.fromkeys(row.symbol for row in rows))
    half, caption = _MOST_IN_MAP // 2, f"Blue is above {even:g} and red below. A dash has no score."
    symbols = ranked if len(ranked) <= _MOST_IN_MAP else [*ranked[:half], *ranked[-half:]]
    if len(symbols) < len(ranked):
        caption += f" The best {half} and the worst {half} of {len(ranked):,} symbols."
    timeframes = sorted({row.timeframe for row in rows}, key=timeframe_minutes)
    by_place = {(row.symbol, row.timeframe): row.score for row in rows}
    scores = charts.finite([[by_place.get((symbol, one), np.nan) for one in timeframes] for symbol in symbols])
    reach = float(np.nanmax(np.abs(scores - even), initial=1e-9))

    def draw(ax: Axes) -> None:
        pale = Normalize(even - 1.6 * reach, even + 1.6 * reach)  # so that text can be read on any cell
        ax.pcolormesh(scores, cmap=_COLOURS, norm=pale, edgecolors="white", linewidth=1)
        if canvas.width_of(ax) / len(timeframes) > 70:
            for (down, across), score in np.ndenumerate(scores):
                ax.text(across + 0.5, down + 0.5, number(score), ha="center", va="center", size=11, color=INK)
        ax.set_xticks(np.arange(len(timeframes)) + 0.5, timeframes)
        ax.set_yticks(np.arange(len(symbols)) + 0.5, [canvas.fitted(one, 0.4 * canvas.width_of(ax)) for one in symbols])
        ax.invert_yaxis()
        ax.spines[:].set_visible(False)
        ax.grid(False)

    return Chart(f"Heat map: {measure}", draw, caption, 44 + 18 * max(len(symbols), 2))


def _table(rows: Sequence[Cell], measure: str) -> Table:
    has_net = any(row.net for row in rows)
    has_dates = any(row.start_date for row in rows)
    lines = [
        [row.symbol, row.timeframe, number(row.score), *common.brief(row.metrics)]
        + common.brief(row.net)[:1] * has_net
        + [f"{row.start_date} to {row.end_date}" if row.start_date else "All"] * has_dates
        for row in rows[:_MOST_IN_TABLE]
    ]
    caption = "Each from its own wallet. Return, Sharpe and drawdown are before slippage and funding."
    caption += " With no costs given, only a cell with ambiguous trades or ruin has a net return." * (
        has_net and not all(row.net for row in rows)
    )
    caption += f" The best {_MOST_IN_TABLE:,} of {len(rows):,}." * (len(rows) > _MOST_IN_TABLE)
    header = ["Symbol", "Timeframe", f"Score: {measure}", *common.BRIEF_HEADER]
    header += ["Net return"] * has_net + ["Dates"] * has_dates
    return Table("Cells", header, lines, caption)
