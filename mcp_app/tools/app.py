"""Assembles one workspace's parts, for tools to hand to workflows. Each is imported and built on first use."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fastcore.spreading import Cluster
from mcp_app.workspace.settings import DeskSettings, Settings, find_workspace, load_settings

if TYPE_CHECKING:
    from fastcore.candles import CandleStore, CandleView
    from fastcore.records import Records
    from jesse_bridge.execution.indicator_columns import WorkerColumns
    from jesse_bridge.execution.jobs import Executor
    from jesse_bridge.strategies import StrategyFiles
    from mcp_app.research.candles.queries import SqlViews
    from mcp_app.research.planning import Planner
    from mcp_app.workspace.deleted_strategies import DeletedStrategies
    from mcp_app.workspace.families import Families
    from mcp_app.workspace.iterations import Iterations
    from mcp_app.workspace.jobs import Jobs
    from mcp_app.workspace.ledger import Ledger
    from mcp_app.workspace.looks import Looks
    from mcp_app.workspace.notes import Notes
    from mcp_app.workspace.recovery import Losses
    from mcp_app.workspace.results import Results

T = TypeVar("T")

_SAVING_SECONDS = 0.5


class _part(Generic[T]):
    """A property that is built once for each app, as its ``service``."""

    def __init__(self, build: Callable[[App], T]) -> None:
        self._build = build

    def __get__(self, app: App, owner: type | None = None) -> T:
        return app.service(self._build)


class App:
    def __init__(
        self,
        workspace: Path | None = None,
        *,
        desk: str | None = None,
        desk_settings: DeskSettings | None = None,
        executor: Executor | None = None,
    ):
        """``desk_settings`` sets up ``desk`` in place of the settings file."""
        self.workspace, self.config_file = find_workspace(workspace)
        self.state_dir = self.workspace / ".jesse-mcp"
        self.desk = desk
        self._own_desks = {desk: desk_settings} if desk and desk_settings else {}
        self._borrowed_executor = executor
        self._services: dict[Any, Any] = {}
        self._building: dict[Any, threading.Lock] = {}
        self._loaded: tuple[bytes, Settings] | None = None

    @property
    def settings(self) -> Settings:
        """The settings in force. An edit to the file applies at once; a broken file fails every call."""
        text, deadline = self._config_text(), time.monotonic() + _SAVING_SECONDS
        # An editor empties or moves the file as it saves, and the defaults have no seal and no permissions.
        while not text and self._loaded and self._loaded[0] and time.monotonic() < deadline:
            time.sleep(0.01)
            text = self._config_text()
        if self._loaded is None or self._loaded[0] != text:
            settings = load_settings(self.workspace, self.config_file, text)
            self._loaded = text, settings.model_copy(update={"desks": settings.desks | self._own_desks})
        return self._loaded[1]

    def permits(self, tool: str) -> bool:
        """Whether the operator's ``permissions``, or this desk's own, include a tool."""
        settings = self.settings
        desk = settings.desks.get(self.desk) if self.desk else None
        allowed = desk.permissions if desk and desk.permissions is not None else settings.permissions
        return allowed is None or tool in allowed

    @property
    def cutoff_ms(self) -> int | None:
        """When the sealed holdout starts."""
        return self.settings.cutoff_ms

    def service(self, build: Callable[[App], T]) -> T:
        """Return this app's one ``build(app)``. Its ``stop`` and ``close``, if it has them, end it with the app.

        Get a service before you open a transaction: another thread may be building it, and waiting to write.
        """
        if build not in self._services:
            with self._building.setdefault(build, threading.Lock()):
                if build not in self._services:
                    self._services[build] = build(self)
        return self._services[build]

    @_part
    def records(self) -> Records:
        from mcp_app.workspace.schema import open_records

        return open_records(self.state_dir)

    @_part
    def store(self) -> CandleStore:
        from fastcore.candles import CandleStore

        return CandleStore(self.state_dir / "candles", self.records)

    @property
    def candles(self) -> CandleView:
        """The only door to candles for research: it stops at the holdout."""
        return self.store.view(self.cutoff_ms)

    @property
    def executor(self) -> Executor:
        return self._borrowed_executor or self.service(_executor)

    @property
    def cluster(self) -> Cluster | None:
        """Where compiled work may spread, when there is a ``ray_address``."""
        return self.executor if self.settings.ray_address and isinstance(self.executor, Cluster) else None

    @property
    def strategies(self) -> StrategyFiles:
        from jesse_bridge.strategies import StrategyFiles

        settings = self.settings
        folder = settings.path(settings.jesse.strategies_path)
        return StrategyFiles(folder, self.state_dir, settings.limits.max_strategy_file_size_kb)

    @property
    def deleted_strategies(self) -> DeletedStrategies:
        from mcp_app.workspace.deleted_strategies import DeletedStrategies

        return DeletedStrategies(self.strategies, self.state_dir)

    @_part
    def results(self) -> Results:
        from mcp_app.workspace.results import Results

        return Results(self.records, lambda: self.cutoff_ms)

    @_part
    def families(self) -> Families:
        from mcp_app.workspace.families import Families

        return Families(self.records)

    @_part
    def ledger(self) -> Ledger:
        from mcp_app.workspace.ledger import Ledger

        return Ledger(self.records, self.families, lambda: self.cutoff_ms)

    @_part
    def looks(self) -> Looks:
        from mcp_app.workspace.looks import Looks

        return Looks(self.records, self.families, lambda: self.cutoff_ms)

    @_part
    def notes(self) -> Notes:
        from mcp_app.workspace.notes import Notes

        return Notes(self.records)

    @property
    def losses(self) -> Losses:
        from mcp_app.workspace.recovery import Losses

        return Losses(self.records)

    @_part
    def iterations(self) -> Iterations:
        from mcp_app.workspace.iterations import Iterations

        return Iterations(self.records, lambda: self.cutoff_ms)

    @_part
    def jobs(self) -> Jobs:
        from mcp_app.workspace.jobs import Jobs

        return Jobs(self.records, lambda: self.settings, self.permits)

    @_part
    def worker_columns(self) -> WorkerColumns:
        from jesse_bridge.execution.indicator_columns import WorkerColumns

        return WorkerColumns(self.executor)

    @property
    def planner(self) -> Planner:
        from mcp_app.research.planning import Planner

        return Planner(self.settings, self.strategies, self.candles)

    @property
    def sql_views(self) -> SqlViews:
        from mcp_app.research.candles.queries import SqlViews

        return SqlViews(self.settings, self.store, self.results, self.ledger.sightings, self.permits)

    def close(self) -> None:
        """Stop the work under way first. Otherwise it would meet closed workers, and save that as its own failure."""
        with ExitStack() as ending:  # runs last to first, and goes on if one fails
            ending.callback(self._services.clear)
            for step in ("close", "stop"):
                for service in list(self._services.values()):
                    if end := getattr(service, step, None):
                        ending.callback(end)

    def _config_text(self) -> bytes:
        try:
            return self.config_file.read_bytes()
        except OSError:
            return b""


def _executor(app: App) -> Executor:
    from fastcore.threads import available_cores
    from jesse_bridge.execution.cluster import RayExecutor
    from jesse_bridge.execution.pool import LocalPool

    limits, safety = app.settings.limits, app.settings.safety
    options: dict[str, Any] = {
        "timeout": limits.backtest_timeout_seconds,
        "allowed_imports": safety.allowed_imports,
        "allow_weak_isolation": safety.allow_weak_isolation,
    }
    if app.settings.ray_address:
        return RayExecutor(app.settings.ray_address, **options)
    return LocalPool(slots=min(limits.max_concurrent_backtests, max(2, available_cores())), **options)
