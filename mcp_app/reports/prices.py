"""Trades on their market's candles: data for the page's zoomable chart, and a still for the picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fastcore.candles import CandleView, Series
from fastcore.checks import Floats
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME
from fastcore.metrics import Trades
from fastcore.times import MINUTE_MS, TIMEFRAMES
from mcp_app.reports import canvas, formats
from mcp_app.reports.canvas import GREEN, GREY, INK, RED, days
from mcp_app.reports.charts import signed_colours
from mcp_app.reports.document import Block, Chart, PriceChart

# These keep a page near a megabyte. The first two are shared among its symbols.
_MOST_BARS, _MOST_TRADES = 36_000, 3000
_MOST_BARS_EACH, _MOST_SYMBOLS = 12_000, 40
_MOST_IN_STILL = 40  # more trades would hide the price
_DIGITS = 5


@dataclass(frozen=True)
class _Traded:
    symbol: str
    timeframe: str  # of the bars, which may be longer than those traded
    bars: Floats
    trades: Trades

    @property
    def step_ms(self) -> int:
        return TIMEFRAMES[self.timeframe] * MINUTE_MS


def price_chart(
    view: CandleView, traded: Sequence[tuple[Series, str]], trades: Trades, start_ms: float, end_ms: float
) -> list[Block]:
    """``traded`` holds each symbol's series and timeframe. The symbols that won or lost the most come first."""
    owners = [
        (*route, own) for route in traded if len(own := trades.take(np.asarray(trades.symbol) == route[0].symbol))
    ]
    shown = sorted(owners, key=lambda owner: -abs(owner[2].pnl.sum()))[:_MOST_SYMBOLS]
    markets = []
    for series, timeframe, own in shown:
        timeframe = _fitting(series, timeframe, end_ms - start_ms, min(_MOST_BARS // len(shown), _MOST_BARS_EACH))
        step_ms = TIMEFRAMES[timeframe] * MINUTE_MS
        if len(bars := view.bars(series, timeframe, int(start_ms // step_ms * step_ms), int(end_ms))):
            markets.append(_Traded(series.symbol, timeframe, bars, own))
    if not markets:
        return []
    title = f"Trades on {markets[0].symbol}" if len(owners) == 1 else "Trades on price"
    caption = "Scroll or pinch to zoom, and drag to move. A line runs from each entry to its exit: green won, red lost."
    if len(shown) < len(owners):
        caption += f" The {len(shown)} of {len(owners):,} symbols that won or lost the most."
    packed = [_packed(market, _MOST_TRADES // len(markets)) for market in markets]
    return [PriceChart(title, packed, _still(markets[0], len(owners)), caption)]


def _fitting(series: Series, traded: str, span_ms: float, most: int) -> str:
    """Return the shortest timeframe, from the traded one up, of which the range holds no more than ``most`` bars."""
    longer = [name for name, size in TIMEFRAMES.items() if size >= TIMEFRAMES[traded] and size % series.minutes == 0]
    return next((name for name in longer if span_ms / (TIMEFRAMES[name] * MINUTE_MS) <= most), longer[-1])


def _packed(market: _Traded, most_trades: int) -> dict[str, Any]:
    """Prices travel as small whole numbers, in a third of the space. price.js unpacks them."""
    bars, trades, step_ms = market.bars, market.trades.take(slice(-most_trades, None)), market.step_ms
    decimals = int(np.clip(_DIGITS - 1 - math.floor(math.log10(bars[:, LOW].min())), 0, 14))
    ticks = np.rint(bars[:, [CLOSE, OPEN, HIGH, LOW]] * 10.0**decimals)
    slots, distinct = np.unique(np.rint((bars[:, TIME] - bars[0, TIME]) / step_ms), return_index=True)
    ticks, times = ticks[distinct], bars[distinct, TIME]
    rows = np.column_stack([np.diff(slots, prepend=0), np.diff(ticks[:, 0], prepend=0), ticks[:, 1:] - ticks[:, :1]])
    # A fill is stamped with the end of its minute, so it belongs to the last bar that opened before then.
    first, last = (np.maximum(np.searchsorted(times, at) - 1, 0) for at in (trades.opened_at, trades.closed_at))
    count, earlier = len(market.trades), len(market.trades) - len(trades)
    numbers = zip(first, last, trades.entry_price, trades.exit_price, trades.side, trades.pnl, strict=True)
    return {
        "symbol": market.symbol,
        "about": f"{market.timeframe} bars in UTC, with their trades{formats.some_of('the last', len(trades), count)}",
        "start": int(times[0]) // 1000,
        "step": step_ms // 1000,
        "decimals": decimals,
        "rows": rows.astype(np.int64).tolist(),
        "trades": [
            [int(opened), int(closed), _short(entry), _short(left), int(side > 0), _short(profit)]
            for opened, closed, entry, left, side, profit in numbers
        ],
        "earlier": earlier,
    }


def _short(value: float) -> float:
    return float(f"{value:.7g}")


def _still(market: _Traded, symbols: int) -> Chart:
    shown = market.trades.take(slice(-_MOST_IN_STILL, None))
    times, closes = market.bars[:, TIME] + market.step_ms, market.bars[:, CLOSE]
    first, last = np.searchsorted(times, [shown.opened_at.min(), shown.closed_at.max()])
    window = slice(max(0, first - 1), last + 1) if len(shown) < len(market.trades) else slice(None)
    kept = canvas.outline(closes[window])
    ends = np.array([[days(shown.opened_at), shown.entry_price], [days(shown.closed_at), shown.exit_price]])
    colours = np.array(signed_colours(shown.pnl))

    def draw(ax: Axes) -> None:
        ax.plot(days(times[window][kept]), closes[window][kept], color=GREY, lw=0.8, alpha=0.8)
        ax.add_collection(LineCollection(list(ends.transpose(2, 0, 1)), colors=colours, linewidths=1.4, zorder=3))
        size = 80 if canvas.width_of(ax) > 600 else 36
        for side, name, marker in ((1, "Long", "^"), (-1, "Short", "v")):
            if (own := shown.side == side).any():
                x, y = ends[0][:, own]
                ax.scatter(x, y, s=size, c=colours[own], marker=marker, edgecolors="white", lw=0.5, zorder=4)
                ax.plot([], [], marker, color=INK, label=name)
        ax.plot([], [], color=GREEN, lw=2, label="Won")
        ax.plot([], [], color=RED, lw=2, label="Lost")
        canvas.time_axis(ax)

    title = f"Trades on {market.symbol}" + f", one of {symbols:,} symbols" * (symbols > 1)
    return Chart(title + formats.some_of("the last", len(shown), len(market.trades)), draw, height=260)
