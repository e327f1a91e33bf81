"""The parts of a workspace that a desk works with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fastcore.candles import CandleStore, CandleView
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Executor
from jesse_bridge.strategies import StrategyFiles
from mcp_app.research.planning import Planner
from mcp_app.workspace.settings import Settings

if TYPE_CHECKING:
    from mcp_app.research.evaluation.evaluator import Engines


@dataclass(frozen=True)
class Facilities:
    """Those that follow the settings are functions, since the operator may edit the settings at any moment."""

    state_dir: Path
    store: CandleStore
    executor: Executor
    settings: Callable[[], Settings]
    strategies: Callable[[], StrategyFiles]
    engines: Callable[[Progress], Engines]

    @property
    def candles(self) -> CandleView:
        """The candles before the holdout."""
        return self.store.view(self.settings().cutoff_ms)

    @property
    def planner(self) -> Planner:
        """A desk may run for longer than one backtest is allowed to."""
        settings = self.settings()
        limits = settings.limits.model_copy(update={"max_backtest_days": 10**6})
        return Planner(settings.model_copy(update={"limits": limits}), self.strategies(), self.candles)
