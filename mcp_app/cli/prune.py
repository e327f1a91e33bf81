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
    """Delete old results, reports and jobs. Trial counts, verdicts, pair scans, journals and candles stay."""
    app = open_app(context)
    before_ms = int(time.time() * 1000) - older_than_days * DAY_MS
    deleted = app.results.prune(before_ms, keep=["verdict", "pairs_scan"])
    app.jobs.prune(before_ms)
    for page in (app.state_dir / "reports").glob("*.*"):
        if page.stat().st_mtime * 1000 < before_ms:
            page.unlink(missing_ok=True)
    app.records.compact()
    typer.echo(f"Deleted {deleted} results. Trial counts are unchanged.")
