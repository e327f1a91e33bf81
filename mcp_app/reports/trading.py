"""An account's history beside its market: equity, drawdown and monthly returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from fastcore.checks import Floats
from fastcore.metrics import drawdowns
from mcp_app.reports import canvas, formats
from mcp_app.reports.canvas import BLUE, GREY, MUTED, ORANGE, RED, days
from mcp_app.reports.charts import signed_colours
from mcp_app.reports.document import Block, Chart


@dataclass(frozen=True)
class History:
    times: Floats
    equity: Floats
    held: Floats | None = None  # the same cash in equal parts of each symbol; None without candles
    split_ms: float | None = None  # out of sample from here on
    net: Floats | None = None  # equity after costs

    def then(self, later: "History") -> "History":
        """Compound a later account onto this one. A ruined one has nothing to compound, so the later starts afresh."""

        def joined(first: Floats, second: Floats) -> Floats:
            return np.r_[first, second * (first[-1] / second[0] if first[-1] > 0 else 1)]

        held, net = (
            None if first is None or second is None else joined(first, second)
            for first, second in ((self.held, later.held), (self.net, later.net))
        )
        return History(np.r_[self.times, later.times], joined(self.equity, later.equity), held, later.times[0], net)


def drawdown_of(equity: Floats) -> Floats:
    return 100 * drawdowns(equity)


def monthly_returns(times: Floats, equity: Floats) -> tuple[np.ndarray, Floats]:
    """Return each month and its change in percent. A day belongs to the month of its middle."""
    months = ((times[:-1] + times[1:]) / 2).astype("datetime64[ms]").astype("datetime64[M]")
    names, firsts = np.unique(months, return_index=True)
    bounds = equity[[*firsts, -1]]
    return names, 100 * (bounds[1:] / np.where(bounds[:-1] > 0, bounds[:-1], np.nan) - 1)


def history_charts(history: History, caption: str = "", refits_ms: Sequence[float] = ()) -> list[Block]:
    x = days(history.times)

    def frame(ax: Axes, label: str | None = None) -> None:
        if history.split_ms is not None:
            ax.axvspan(days(history.split_ms), x[-1], color=BLUE, alpha=0.08, lw=0, label=label)
            ax.axvline(days(history.split_ms), color=BLUE, lw=1, ls=(0, (4, 3)))
        for index, refit in enumerate(refits_ms):
            ax.axvline(days(refit), color=MUTED, lw=1, ls=":", label="Refit" if label and not index else None)
        ax.set_xlim(x[0], max(x[-1], x[0] + 1 / 24))
        canvas.time_axis(ax)

    def equity(ax: Axes) -> None:
        ax.plot(x, history.equity, color=BLUE, lw=2, label="Strategy", zorder=3)
        if history.net is not None:
            ax.plot(x, history.net, color=ORANGE, lw=1.4, label="After costs", zorder=2.5)
        if history.held is not None:
            ax.plot(x, history.held, color=GREY, lw=1.4, label="Buy and hold")
        canvas.log_scale_if_vast(ax)
        frame(ax, "Out of sample")

    def drawdown(ax: Axes) -> None:
        ax.fill_between(x, depth := drawdown_of(history.equity), color=RED, alpha=0.2, lw=0)
        ax.plot(x, depth, color=RED, lw=1.2, label="Strategy", zorder=3)
        if history.held is not None:
            ax.plot(x, drawdown_of(history.held), color=GREY, lw=1, label="Buy and hold")
        ax.set_ylim(min(ax.get_ylim()[0], -1), 0)
        canvas.percent_axis(ax.yaxis)
        frame(ax)

    months, returns = monthly_returns(history.times, history.equity)

    def monthly(ax: Axes) -> None:
        bars = ax.bar(range(len(months)), np.nan_to_num(returns), 0.72, color=signed_colours(returns))
        room = (canvas.width_of(ax) - 70) / len(months)
        if room > 32:
            ax.bar_label(bars, [formats.number(one, int(abs(one) < 10)) for one in returns], padding=2, size=10.5)
        step = next((step for step in (1, 2, 3, 6, 12, 24, 60) if step * room > 42), 120)
        marked = [(index, one.item()) for index, one in enumerate(months) if one.astype(int) % step == 0]
        names = [f"{month:%Y}" if month.month == 1 and len(months) > 12 else f"{month:%b}" for _, month in marked]
        ax.set_xticks([index for index, _ in marked], names)
        ax.axhline(0, color=MUTED, lw=0.8)
        ax.use_sticky_edges = False
        ax.margins(x=0.02 if len(months) > 2 else 0.5, y=0.18)
        canvas.percent_axis(ax.yaxis)

    about = f"Valued once a day, after fees. Buy and hold is unleveraged and pays no fee. {caption}"
    charts: list[Block] = [Chart("Equity", equity, about.strip(), 290)]
    if np.nanmax(history.equity) > np.nanmin(history.equity):
        part = "The first and last months may be partial."
        charts.append(Chart("Drawdown", drawdown, "The fall from the highest daily balance so far.", 200, half=True))
        charts.append(Chart("Monthly returns", monthly, part, 200, half=True))
    return charts
