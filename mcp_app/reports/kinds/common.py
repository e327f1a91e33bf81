"""Parts that the reports of several kinds share."""

from collections.abc import Callable, Mapping
from typing import Any

from mcp_app.reports.document import Facts, Finding, KeyFigure, Table, Tone
from mcp_app.reports.formats import amount, change, count, number, percent, precise, share, words
from mcp_app.reports.source import Source
from mcp_app.workspace.models import Data

Metrics = Data | Mapping[str, Any]

METRICS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "net_profit_percentage": ("Return", change),
    "total_return": ("Return", change),
    "annual_return": ("Annual return", change),
    "sharpe_ratio": ("Sharpe", number),
    "sortino_ratio": ("Sortino", number),
    "calmar_ratio": ("Calmar", amount),
    "max_drawdown": ("Max drawdown", percent),
    "max_drawdown_intrabar": ("Intraday drawdown", percent),
    "total_trades": ("Trades", count),
    "win_rate": ("Win rate", share),
    "profit_factor": ("Profit factor", number),
    "expectancy": ("Mean trade", amount),
    "largest_losing_trade": ("Worst trade", amount),
    "losing_streak": ("Losing streak", count),
    "fee": ("Fees paid", amount),
}
LEVELS = ("5th", "50th", "95th")
BRIEF = ("net_profit_percentage", "sharpe_ratio", "max_drawdown", "total_trades")
BRIEF_HEADER = [METRICS[name][0] for name in BRIEF]
_VERDICT_TONES: dict[str, Tone] = {"supported": "good", "rejected": "bad"}


def brief(metrics: Metrics | None) -> list[str]:
    return [METRICS[name][1](dict(metrics or {}).get(name)) for name in BRIEF]


def account_of(settings: Mapping[str, Any]) -> dict[str, str]:
    futures = f"Futures, {precise(settings['leverage'])}× {settings['leverage_mode']}"
    return {
        "Starting balance": precise(settings["starting_balance"]),
        "Fee on each fill": f"{precise(100 * settings['fee'])}%",
        "Account": futures if settings["exchange_type"] == "futures" else "Spot",
    }


def metrics_table(periods: Mapping[str, Metrics | None], caption: str = "") -> Table | Facts:
    columns = {name: dict(metrics) for name, metrics in periods.items() if metrics}
    rows = [
        [title, *(show(metrics.get(name)) for metrics in columns.values())]
        for name, (title, show) in METRICS.items()
        if any(name in metrics for metrics in columns.values())
    ]
    if len(columns) == 1:
        return Facts(f"Metrics, {next(iter(columns)).lower()}", [(title, value) for title, value in rows], caption)
    return Table("Metrics", ["", *columns], rows, f"{caption} A dash is undefined.")


def trials_figure(source: Source) -> KeyFigure:
    return KeyFigure("Trials counted", count((source.trials or {}).get("family")), "In this family, to date")


def verdict_finding(summary: Mapping[str, Any], lead: str = "") -> Finding:
    name = summary["verdict"]
    title = f"{lead}{name.replace('_', ' ')}" if lead else words(name)
    return Finding(title, summary["reason"], _VERDICT_TONES.get(name, "unsure"))


def judged_or(source: Source, outcome: str) -> Finding:
    """Only a verdict may call a run good."""
    if source.verdict:
        return verdict_finding(source.verdict.summary, "Verdict: ")
    return Finding("Not judged yet", f"{outcome} Only verdict says whether that is more than luck.")
