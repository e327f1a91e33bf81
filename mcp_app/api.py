"""The tools as methods, for notebooks and scripts."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Self, TypeVar

import polars as pl

from fastcore.errors import CodedError
from fastcore.progress import Progress
from mcp_app.research.track_records import KINDS, Period, TrackRecord, track_record
from mcp_app.tools.app import App
from mcp_app.tools.dispatch import Dispatcher
from mcp_app.tools.methods import ToolMethods
from mcp_app.tools.terminal import progress_bar
from mcp_app.workspace.encoding import plain
from mcp_app.workspace.failures import as_coded
from mcp_app.workspace.models import Result

T = TypeVar("T")

_TIME = pl.Datetime("ms")


class Workspace(ToolMethods):
    """An open workspace, under the same ledger, holdout and permissions as a server on it.

    Each tool is a method that takes the tool's arguments by name, waits for the end and returns its typed result, in
    which an undefined number is NaN. A failure raises ``CodedError``, whose ``code`` is the envelope's.

    Args:
        path: As for ``open_workspace``.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder, Workspace(folder) as lab:
    ...     lab.journal_note(text="Keep June unseen.").note_id
    1
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._app = App(None if path is None else Path(path))
        self._dispatcher = Dispatcher(self._app)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the workers. All that was answered is already saved."""
        self._app.close()

    def trades(self, result_id: str, period: Period | None = None) -> pl.DataFrame:
        """Return one row for each trade of a backtest, a search's winner or a walk-forward's joined tests.

        Args:
            result_id: The ``result_id`` of ``backtest``, ``optimize`` or ``walk_forward``.
            period: For ``optimize``, "training" or "testing". The default is testing.
        """
        trades = self._track_record(result_id, period).trades
        columns = {name: getattr(trades, name) for name in ("qty", "entry_price", "exit_price", "fee", "pnl")}
        return pl.DataFrame(
            {
                "symbol": pl.Series(trades.symbol, dtype=pl.String),
                "type": pl.Series(["long" if side > 0 else "short" for side in trades.side], dtype=pl.String),
                "opened_at": pl.Series(trades.opened_at).cast(pl.Int64).cast(_TIME),
                "closed_at": pl.Series(trades.closed_at).cast(pl.Int64).cast(_TIME),
                **columns,
            }
        )

    def equity(self, result_id: str, period: Period | None = None) -> pl.DataFrame:
        """Return ``time`` and ``equity``, daily from the starting balance. The parameters are those of ``trades``."""
        record = self._track_record(result_id, period)
        return pl.DataFrame({"time": pl.Series(record.times).cast(pl.Int64).cast(_TIME), "equity": record.equity})

    def sql(self, query: str, end_date: str | None = None) -> pl.DataFrame:
        """Run one SELECT as ``candles_query`` does, with room for many more rows.

        Args:
            query: DuckDB SQL over the views ``candles``, ``gaps``, ``funding``, ``results`` and ``trades``.
            end_date: The last day that the query can see. Later days stay unseen evidence for ``verdict``.
        """
        self._dispatcher.check_permission("candles_query")
        views = self._app.sql_views
        return _waited("SQL", lambda progress: views.frame(query, end_date, progress))

    def _call(self, tool: str, arguments: dict[str, Any]) -> Result:
        # Through JSON, as from a client: dates, paths, arrays and parts of earlier results become plain values.
        given = json.loads(json.dumps(arguments, default=plain))
        return _waited(tool, lambda progress: self._dispatcher.run(tool, given, progress))

    def _track_record(self, result_id: str, period: Period | None) -> TrackRecord:
        self._dispatcher.check_permission("result_get")
        return track_record(self._app.results, self._app.results.get(result_id, KINDS), period)


def open_workspace(path: str | os.PathLike[str] | None = None) -> Workspace:
    """Open a workspace, with no server. Close it, or use ``with``, to stop its workers.

    Args:
        path: Any folder or Jesse project. The default is the server's: ``JESSE_PROJECT_PATH``, or the user's data
            folder.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder, open_workspace(folder) as lab:
    ...     lab.results_list().total
    0
    """
    return Workspace(path)


def _waited(title: str, work: Callable[[Progress], T]) -> T:
    """Work in a thread, so that Ctrl-C can cancel it. No event loop is touched, so a notebook's may be running."""
    progress = Progress()
    with ThreadPoolExecutor(1) as thread, progress_bar(title) as draw:
        future = thread.submit(work, progress)
        try:
            while not wait([future], timeout=0.2).done:
                draw(progress)
        finally:
            progress.cancel()
    if (error := future.exception()) and not isinstance(error, CodedError):
        raise as_coded(error) from error
    return future.result()
