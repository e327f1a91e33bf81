"""``jesse-mcp prune``."""

import time
from typing import Annotated

import typer

from fastcore.times import DAY_MS
from mcp_app.cli.common import open_app


def register(cli: typer.Typer) -> None:
    cli.command()(prune)


def prune(
    context: typer.Context,
    older_than_days: Annotated[int, typer.Option(min=0, help="Keep what is newer than this.")] = 30,
) -> None:
    """Remove old results, reports and jobs, and all that was set aside. Trial counts, verdicts and journals stay."""
    from mcp_app.workspace.downloaded_spans import DownloadedSpans

    app = open_app(context)
    before_ms = int(time.time() * 1000) - older_than_days * DAY_MS
    deleted = app.results.prune(before_ms)
    if app.store.view().damage():
        DownloadedSpans(app.records).clear()  # or the lost dates would never be asked for again
    strategies, files = app.deleted_strategies.empty(), app.store.empty_set_aside()
    app.jobs.prune(before_ms)
    for page in (app.state_dir / "reports").glob("*.*"):
        if page.stat().st_mtime * 1000 < before_ms:
            page.unlink(missing_ok=True)
    app.records.compact()
    app.records.back_up(keep_older=False)
    aside = f", and {strategies} strategies and {files} candle files that were set aside" * bool(strategies or files)
    typer.echo(f"Deleted {deleted} results{aside}. Trial counts are unchanged.")
