"""``jesse-mcp repair``."""

import typer

from mcp_app.cli.common import open_app


def register(cli: typer.Typer) -> None:
    cli.command()(repair)


def repair(context: typer.Context) -> None:
    """Mend a damaged workspace: restore its records from a backup, index the candles again, and say what was lost."""
    from mcp_app.research.candles.upkeep import repair_workspace

    for line in repair_workspace(open_app(context).state_dir) or ["Nothing is damaged."]:
        typer.echo(line)
