"""What is kept of candle scenarios: a few numbers each, measured alike on both engines."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.metrics import daily_returns, max_drawdown
from jesse_bridge.execution.jobs import BacktestOutcome
from mcp_app.research.costs import net_of
from mcp_app.research.evaluation.jesse import value_of
from mcp_app.research.montecarlo.confidence import short
from mcp_app.research.montecarlo.figures import FAN_POINTS, KEPT_SCENARIOS, spaced
from mcp_app.research.runs import Run

METRICS = ("total_return", "max_drawdown", "sharpe_ratio", "calmar_ratio", "win_rate", "total_trades", "annual_return")
OBJECTIVES = {
    "total_return": "total_return",
    "sharpe_ratio": "sharpe",
    "calmar_ratio": "calmar",
    "win_rate": "win_rate",
    "annual_return": "cagr",
}
_KEPT_FAILURES = 100

Columns = dict[str, Floats]


def measure(objectives: Mapping[str, Any], trades: Any, returns: Floats) -> tuple[Columns, Floats]:
    """Return the metrics and the growth curves of some runs, from their objectives, trade counts and daily returns."""
    growth = np.ones((len(returns), returns.shape[1] + 1))
    np.cumprod(1 + returns, axis=1, out=growth[:, 1:])
    columns = {metric: np.array(objectives[name], dtype=np.float64) for metric, name in OBJECTIVES.items()}
    columns["total_trades"] = np.array(trades, dtype=np.float64)
    columns["max_drawdown"] = max_drawdown(growth)
    columns["lowest_equity"] = 100 * (growth.min(axis=1) - 1)
    for metric in ("total_return", "annual_return"):  # a search gives an idle run no score; here it earned nothing
        columns[metric][columns["total_trades"] == 0] = 0.0
    return columns, growth


def measure_outcome(run: Run, outcome: BacktestOutcome) -> tuple[Columns, Floats]:
    """Measure a run in Jesse, net of its ``ranking_costs`` if it has any."""
    objectives = {name: [value_of(name, run, outcome)] for name in OBJECTIVES.values()}
    equity = net_of(run, outcome, costs).equity if (costs := run.ranking_costs) else outcome.equity
    return measure(objectives, [len(outcome.trades)], daily_returns(equity)[None])


class Tally:
    """Holds every scenario's metrics, and the curves at ``points`` of the first thousand and of any added later."""

    def __init__(self, count: int, samples: int) -> None:
        self.columns = {name: np.full(count, np.nan) for name in (*METRICS, "lowest_equity")}
        self.failed = np.zeros(count, dtype=bool)
        self.errors: dict[int, str] = {}
        self.curves: dict[int, Floats] = {}
        self.from_jesse: set[int] = set()  # in a compiled run, the scenarios that Jesse ran instead
        self.points = spaced(samples, FAN_POINTS)

    def add(self, first: int, columns: Columns, growth: Floats) -> None:
        for name, values in columns.items():
            self.columns[name][first : first + len(values)] = values
        kept = growth if len(growth) == 1 else growth[: max(0, KEPT_SCENARIOS - first)]
        self.curves.update(enumerate(kept[:, self.points], first))

    def fail(self, index: int, message: str) -> None:
        self.failed[index] = True
        if len(self.errors) < _KEPT_FAILURES:
            self.errors[index] = message[:300]

    def finished(self, name: str) -> Floats:
        return self.columns[name][~self.failed]

    def landmarks(self) -> dict[str, int]:
        """The finished scenarios with the worst, the median and the best total return."""
        indices = np.flatnonzero(~self.failed)
        ranked = indices[np.argsort(self.finished("total_return"), kind="stable")].tolist()
        return {"worst": ranked[0], "median": ranked[len(ranked) // 2], "best": ranked[-1]} if ranked else {}

    def metrics(self, index: int) -> dict[str, float]:
        metrics = {name: short(self.columns[name][index]) for name in METRICS}
        jesses_name = {"net_profit_percentage": metrics["total_return"]}  # as in original.metrics
        return metrics | {"total_trades": int(metrics["total_trades"])} | jesses_name
