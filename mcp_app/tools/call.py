"""One call of a tool: its progress, and the parts that report to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fastcore.progress import Progress
from mcp_app.tools.app import App

if TYPE_CHECKING:
    from mcp_app.research.backtests.running import Backtester
    from mcp_app.research.evaluation.evaluator import Engines
    from mcp_app.research.importing.importer import Importer
    from mcp_app.research.search.trials import Searcher
    from mcp_app.research.verdicts.judging import Judge


@dataclass(frozen=True)
class Call:
    app: App
    progress: Progress = field(default_factory=Progress)

    @property
    def importer(self) -> Importer:
        from mcp_app.research.importing.importer import Importer
        from mcp_app.workspace.downloaded_spans import DownloadedSpans

        app = self.app
        return Importer(app.settings, app.config_file, app.store, DownloadedSpans(app.records), self.progress)

    @property
    def backtester(self) -> Backtester:
        from mcp_app.research.backtests.running import Backtester

        app = self.app
        return Backtester(app.settings.safety, app.executor, app.results, app.ledger, self.progress)

    @property
    def engines(self) -> Engines:
        from mcp_app.research.evaluation.evaluator import Engines

        return Engines(self.app.settings.limits, self.app.executor, self.app.worker_columns, self.progress)

    @property
    def judge(self) -> Judge:
        from mcp_app.research.verdicts.dossiers import Gatherer
        from mcp_app.research.verdicts.holdout import Holdout
        from mcp_app.research.verdicts.judging import Judge

        app = self.app
        holdout = Holdout(app.planner, app.store.view(None), app.executor, self.progress)
        return Judge(Gatherer(app.planner, app.ledger, app.results, self.engines), self.backtester, holdout, app.looks)

    def searcher(self, tool: str) -> Searcher:
        from mcp_app.research.search.trials import Searcher
        from mcp_app.workspace.checkpoints import Checkpoints

        app = self.app
        return Searcher(tool, self.engines, app.results, app.ledger, Checkpoints(app.records))
