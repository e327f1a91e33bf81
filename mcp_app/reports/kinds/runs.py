"""What the report of any track record shows: key figures, symbols, trades, costs, regimes and years."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from fastcore.checks import Floats
from fastcore.metrics import Trades
from fastcore.times import iso_time
from mcp_app.reports import canvas, charts, formats
from mcp_app.reports.document import Block, Chart, Facts, KeyFigure, Table
from mcp_app.reports.formats import DASH, amount, change, count, known, number, percent, precise, share, tone_of
from mcp_app.reports.prices import price_chart
from mcp_app.reports.source import Source
from mcp_app.research.analysis.holding import holding_of
from mcp_app.research.analysis.models import CostAnalysis, Stretch
from mcp_app.research.analysis.slippage import cost_analysis
from mcp_app.research.analysis.stretches import REGIME_METHOD, by_regime, by_year
from mcp_app.research.models import NetMetrics
from mcp_app.research.portfolios import by_symbol
from mcp_app.research.track_records import NO_NET, TrackRecord

_MOST_LISTED = 100


def outcome_of(record: TrackRecord) -> str:
    """Such as "returned +5.0%, or +3.1% after costs,"."""
    after = f", or {change(record.net.net_profit_percentage)} after costs," if record.net else ""
    return f"returned {change(record.metrics.net_profit_percentage)}{after}"


def run_figures(source: Source, record: TrackRecord, period: str = "") -> list[KeyFigure]:
    """Six figures. ``period`` says which part of the run they are of."""

    def figure(name: str, value: str, note: str, noted: object, tone_by: float = 0) -> KeyFigure:
        label = f"{period} {name}" if period else name[0].upper() + name[1:]
        return KeyFigure(label, value, note if known(noted) else "", tone_of(tone_by))

    metrics, net, held = record.metrics, record.net, source.held(record.times)
    profit, intrabar = metrics.net_profit_percentage, metrics.max_drawdown_intrabar
    held_return = None if held is None else 100 * (held[-1] - 1)
    after = [KeyFigure("After costs", DASH, "Saved before they were counted"), KeyFigure("Break-even", DASH)]
    if net:
        bearable = cost_analysis(metrics, net).break_even_slippage_bps
        note = "Ruined" if net.ruined else f"Sharpe {number(net.sharpe_ratio)}"
        after = [
            KeyFigure("After costs", change(net.net_profit_percentage), note, tone_of(net.net_profit)),
            KeyFigure("Break-even", _bps(bearable), f"Slippage; {_bps(net.assumptions.slippage_bps)} assumed"),
        ]
    return [
        figure("return", change(profit), f"Buy and hold {change(held_return)}", held_return, profit),
        figure(
            "Sharpe", number(metrics.sharpe_ratio), f"Sortino {number(metrics.sortino_ratio)}", metrics.sortino_ratio
        ),
        figure("drawdown", percent(metrics.max_drawdown), f"Intraday {percent(intrabar)}", intrabar),
        figure("trades", count(metrics.total_trades), f"{share(metrics.win_rate)} won", metrics.total_trades or None),
        *after,
    ]


def run_blocks(source: Source, record: TrackRecord) -> list[Block]:
    """All that follows the equity charts, the most telling first."""
    if not record.net:
        source.warnings.append(NO_NET)
    if not len(record.trades):
        return []
    held, times = source.held(record.times), record.times
    costs, regimes = record.net and cost_analysis(record.metrics, record.net), by_regime(record, held)
    symbols = _symbols(source, record)
    blocks = [*symbols[:1], *price_chart(source.archive.candles, source.traded, record.trades, times[0], times[-1])]
    if costs and costs.profit_by_slippage and record.net:
        blocks.append(_slippage_chart(costs, record.net))
    if regimes:
        returns = [(formats.words(name), one.total_return) for name, one in regimes.items()]
        caption = "Each day is rising or falling, and also calm or wild."
        blocks.append(charts.ranking("Return by regime", returns, caption, show=change))
    return [
        *blocks,
        *symbols[1:],
        *_gross_and_net(record, held),
        *_stretches("By regime", regimes, REGIME_METHOD),
        *_stretches("By year", by_year(record, held), "The first and last years may be partial."),
    ]


def trade_table(record: TrackRecord) -> list[Block]:
    trades, net = record.trades.take(slice(-_MOST_LISTED, None)), _net_pnl(record)[-_MOST_LISTED:]
    assert trades.symbol is not None
    rows = [
        [_minute(trades.opened_at[i]), _minute(trades.closed_at[i])]
        + [f"{'long' if trades.side[i] > 0 else 'short'} {trades.symbol[i]}"]
        + [precise(column[i], 6) for column in (trades.qty, trades.entry_price, trades.exit_price)]
        + [number(column[i], sign="+") for column in (trades.pnl, net)]
        for i in range(len(trades))
    ]
    header = ["Opened (UTC)", "Closed", "Position", "Quantity", "Entry", "Exit", "Profit", "After costs"]
    title = "Trades" + formats.some_of("the last", len(rows), len(record.trades))
    return [Table(title, header, rows, "result_get pages every trade.", prose=[1, 2], folded=True)] if rows else []


def _net_pnl(record: TrackRecord) -> Floats:
    return record.after_costs.trades.pnl if record.after_costs else np.full(len(record.trades), np.nan)


def _minute(ms: float) -> str:
    return iso_time(ms)[:16].replace("T", " ")


def _bps(value: float | None) -> str:
    return f"{amount(value, 1)} bp" if known(value) else DASH


def _symbols(source: Source, record: TrackRecord) -> list[Block]:
    """A chart and a table of what each symbol added, if there are several."""
    routes = {route["symbol"]: route for route in source.result.subject.inputs["recipe"]["routes"]}
    trades: Trades = record.trades
    assert trades.symbol is not None
    symbols = [symbol for symbol in dict.fromkeys([*routes, *trades.symbol.tolist()]) if "," not in symbol]
    if len(symbols) < 2 or not np.isin(trades.symbol, symbols).all():  # early walk-forwards kept no trade's symbol
        return []
    shares, net = by_symbol(symbols, trades), _net_pnl(record)
    ways = {symbol: f"{route['name'] or 'Unnamed'}, {route['timeframe']}" for symbol, route in routes.items()}
    differ = len(set(ways.values())) > 1
    rows = [
        [
            one.symbol,
            *([ways.get(one.symbol, "")] * differ),
            count(one.trades),
            share(one.win_rate if one.trades else None),
            number(one.fee),
            number(one.net_profit, sign="+"),
            number(net[trades.symbol == one.symbol].sum(), sign="+"),
        ]
        for one in shares
    ]
    header = ["Symbol", *["Strategy"] * differ, "Trades", "Win rate", "Fees", "Profit", "After costs"]
    profits = [(one.symbol, one.net_profit) for one in shares]
    return [
        charts.ranking("Profit by symbol", profits, "After fees.", show=_signed, both_ends=True, half=False),
        Table("By symbol", header, rows, "The rows sum to the whole.", prose=[1] * differ, folded=len(rows) > 12),
    ]


def _signed(value: float) -> str:
    return amount(value, 0 if abs(value) >= 100 else 2, "+")


def _slippage_chart(costs: CostAnalysis, net: NetMetrics) -> Chart:
    points = [(one.slippage_bps, one.net_profit_percentage) for one in costs.profit_by_slippage]
    assumed = net.assumptions.slippage_bps, net.net_profit_percentage

    def draw(ax: Axes) -> None:
        ax.plot(*zip(*sorted([*points, assumed]), strict=True), color=canvas.BLUE, lw=2)
        ax.plot(*assumed, "o", ms=8, color=canvas.INK, label="Assumed")
        if costs.break_even_slippage_bps:
            ax.plot(costs.break_even_slippage_bps, 0, "o", ms=8, color=canvas.RED, label="Break-even")
        ax.axhline(0, color=canvas.MUTED, lw=0.8)
        ax.margins(x=0.04, y=0.12)
        ax.set_xlabel("Basis points on each market or stop fill")
        canvas.percent_axis(ax.yaxis)

    return Chart("Return against slippage", draw, "The same fills, after all other costs.", 200, half=True)


def _gross_and_net(record: TrackRecord, held: Floats | None) -> list[Block]:
    metrics, net = record.metrics, record.net
    rows = [
        [name, change(one.net_profit_percentage), number(one.sharpe_ratio), percent(one.max_drawdown)]
        for name, one in (("Gross", metrics), ("Net", net))
        if one
    ]
    if held is not None:
        one = holding_of(held, metrics.annualization)
        rows.append(["Buy and hold", change(one.total_return), number(one.sharpe_ratio), percent(one.max_drawdown)])
    caption = "Gross is Jesse's, after its fee. Net re-prices the same fills, without changing their sizes or times."
    table = Table("Gross against net", ["", "Return", "Sharpe", "Max drawdown"], rows, caption)
    if not net:
        return [table]
    amounts = {
        "Gross profit": metrics.net_profit,
        "Slippage paid": net.slippage_paid,
        "Funding paid": net.funding_paid,
        "Saved by maker fees": net.fees_saved,
        f"Lost on {formats.counted(net.ambiguous_trades, 'ambiguous trade')}": net.ambiguity_paid,
        "Net profit": net.net_profit,
    }
    assumed = net.assumptions
    terms = (
        f"Slippage: {_bps(assumed.slippage_bps)}, {assumed.slippage}. Funding: {assumed.funding}. "
        f"Maker fee: {precise(100 * assumed.maker_fee)}%."
    )
    return [table, Facts("Costs", [(name, number(value)) for name, value in amounts.items()], terms)]


def _stretches(title: str, stretches: Mapping[str, Stretch], caption: str) -> Sequence[Block]:
    rows = [
        [
            formats.words(name),
            count(one.days),
            count(one.trades),
            change(one.total_return),
            change(one.net_return),
            number(one.sharpe_ratio),
            change(one.buy_and_hold_return),
        ]
        for name, one in stretches.items()
    ]
    header = ["", "Days", "Trades", "Return", "After costs", "Sharpe", "Buy and hold"]
    return [Table(title, header, rows, caption)] if rows else []
