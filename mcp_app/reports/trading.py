"""An account's history beside its market: equity, drawdown, monthly returns and trades on price."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fastcore.checks import Floats
from fastcore.market import CLOSE, OPEN, TIME
from fastcore.times import MINUTE_MS, iso_time
from mcp_app.reports import canvas, formats
from mcp_app.reports.canvas import BLUE, GREEN, GREY, INK, MUTED, RED, days
from mcp_app.reports.charts import finite, signed_colours
from mcp_app.reports.document import Block, Chart, Table

_MOST_DRAWN = 40  # more trades would hide the price
_MOST_LISTED = 100
_MOST_SYMBOLS = 6


@dataclass(frozen=True)
class Prices:
    """A symbol's first open, then each close, at the time when it was known."""

    times: Floats
    values: Floats

    @classmethod
    def of(cls, candles: Floats, minutes: int) -> "Prices":
        closed_at = candles[:, TIME] + minutes * MINUTE_MS
        return cls(np.r_[candles[0, TIME], closed_at], np.r_[candles[0, OPEN], candles[:, CLOSE]])

    def growth(self, times: Floats) -> Floats:
        """Jesse stamps a balance with the opening time of the minute whose close valued it."""
        known_at = np.r_[times[0], times[1:] + MINUTE_MS]
        values = self.values[np.maximum(np.searchsorted(self.times, known_at, "right") - 1, 0)]
        return values / values[0]


@dataclass(frozen=True)
class History:
    times: Floats
    equity: Floats
    held: Floats | None  # the same cash in equal parts of each symbol; None without candles
    split_ms: float | None = None  # out of sample from here on

    @classmethod
    def of(cls, times: Any, equity: Any, prices: Mapping[str, Prices], split_ms: float | None = None) -> "History":
        times, equity = np.array(times, float), finite(equity)
        held = equity[0] * np.mean([one.growth(times) for one in prices.values()], axis=0) if prices else None
        return cls(times, equity, held, split_ms)

    def then(self, later: "History") -> "History":
        """Compound a later account onto this one. A ruined one has nothing to compound, so the later starts afresh."""

        def joined(first: Floats, second: Floats) -> Floats:
            return np.r_[first, second * (first[-1] / second[0] if first[-1] > 0 else 1)]

        held = None if self.held is None or later.held is None else joined(self.held, later.held)
        return History(np.r_[self.times, later.times], joined(self.equity, later.equity), held, later.times[0])

    @property
    def held_return(self) -> float | None:
        return None if self.held is None else 100 * (self.held[-1] / self.held[0] - 1)


def drawdown_of(equity: Floats) -> Floats:
    return 100 * (equity / np.fmax.accumulate(equity) - 1)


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
    charts: list[Block] = [Chart("Equity", equity, about.strip(), 320)]
    if np.nanmax(history.equity) > np.nanmin(history.equity):
        part = "The first and last months may be partial."
        charts.append(Chart("Drawdown", drawdown, "The fall from the highest daily balance so far.", 220, half=True))
        charts.append(Chart("Monthly returns", monthly, part, 220, half=True))
    return charts


def trade_charts(trades: Sequence[Mapping[str, Any]], prices: Mapping[str, Prices]) -> list[Block]:
    """One chart a symbol, of Jesse's trades."""
    return [
        _trades_on_price(symbol, prices[symbol], own)
        for symbol in list(prices)[:_MOST_SYMBOLS]
        if (own := [trade for trade in trades if trade["symbol"] == symbol])
    ]


def trade_table(trades: Sequence[Mapping[str, Any]]) -> list[Block]:
    rows = [
        [_minute(trade["opened_at"]), _minute(trade["closed_at"]), f"{trade['type']} {trade['symbol']}"]
        + [formats.precise(trade[name], 6) for name in ("qty", "entry_price", "exit_price")]
        + [formats.number(trade["PNL"], sign="+")]
        for trade in trades[-_MOST_LISTED:]
    ]
    header = ["Opened (UTC)", "Closed", "Position", "Quantity", "Entry", "Exit", "Profit"]
    title = f"Trades{_last_of(len(rows), len(trades))}"
    return [Table(title, header, rows, "result_get pages every trade.", prose=[1, 2], folded=True)] if rows else []


def _trades_on_price(symbol: str, prices: Prices, trades: Sequence[Mapping[str, Any]]) -> Chart:
    shown = trades[-_MOST_DRAWN:]
    ends = finite([[[one["opened_at"], one["entry_price"]], [one["closed_at"], one["exit_price"]]] for one in shown])
    first, last = np.searchsorted(prices.times, [np.nanmin(ends[..., 0]), np.nanmax(ends[..., 0])])
    window = slice(max(0, first - 1), last + 1) if len(shown) < len(trades) else slice(None)
    kept = canvas.outline(prices.values[window])
    ends[..., 0] = days(ends[..., 0])
    colours, sides = np.array(signed_colours([one["PNL"] for one in shown])), np.array([one["type"] for one in shown])

    def draw(ax: Axes) -> None:
        ax.plot(days(prices.times[window][kept]), prices.values[window][kept], color=GREY, lw=0.8, alpha=0.8)
        ax.add_collection(LineCollection(list(ends), colors=colours, linewidths=1.4, zorder=3))
        size = 80 if canvas.width_of(ax) > 600 else 36
        for side, marker in (("long", "^"), ("short", "v")):
            if (own := sides == side).any():
                x, y = ends[own, 0].T
                ax.scatter(x, y, s=size, c=colours[own], marker=marker, edgecolors="white", lw=0.5, zorder=4)
                ax.plot([], [], marker, color=INK, label=side.title())
        ax.plot([], [], color=GREEN, lw=2, label="Won")
        ax.plot([], [], color=RED, lw=2, label="Lost")
        canvas.time_axis(ax)

    title = f"Trades on {symbol}{_last_of(len(shown), len(trades))}"
    return Chart(title, draw, "A line runs from each entry to its exit.", 300)


def _last_of(shown: int, count: int) -> str:
    return f" (the last {shown} of {count:,})" if shown < count else ""


def _minute(ms: float) -> str:
    return iso_time(ms)[:16].replace("T", " ")
