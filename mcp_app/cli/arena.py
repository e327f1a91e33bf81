"""``jesse-mcp arena``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mcp_app.cli.common import console, open_app, print_table

if TYPE_CHECKING:
    from mcp_app.arena.config import Competitor
    from mcp_app.arena.standings import Standing


def register(cli: typer.Typer) -> None:
    cli.command()(arena)


def arena(
    context: typer.Context,
    config: Annotated[Path, typer.Argument(help="A JSON file that names the competitors, the dates and log_path.")],
) -> None:
    """Let models, strategies and your own agents paper-trade on equal desks. Run it again to resume."""
    from mcp_app.arena.contest import run_arena
    from mcp_app.arena.leaderboard import write_leaderboard
    from mcp_app.tools.venue import venue_of

    watcher = _Terminal()
    with watcher.display:
        outcome = run_arena(venue_of(open_app(context)), config.absolute(), watcher)
    page = write_leaderboard(outcome)
    header = "#", "Competitor", "Equity", "Return %", "Max DD %", "Sharpe", "Fills", "Steps"
    print_table("Leaderboard", header, map(_row, outcome.standings))
    for standing in outcome.standings:
        for text in [f"Stopped. {standing.failure}"] * bool(standing.failure) + standing.warnings:
            console().print(_printable(f"! {standing.competitor.name}: {text}"), style="yellow")
    console().print(f"Curves and decisions: {page}", soft_wrap=True)
    if not all(standing.finished for standing in outcome.standings):
        console().print("Not every competitor finished. Run the same command again to resume.")
        raise typer.Exit(1)


def _row(standing: Standing) -> list[Any]:
    figures = map(standing.metrics.get, ("equity", "total_return", "max_drawdown", "sharpe", "fills", "steps"))
    return [standing.rank, _printable(standing.competitor.name), *figures]


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)  # no terminal escapes


class _Terminal:
    """One line for each competitor, kept up to date."""

    def __init__(self) -> None:
        from rich import progress as bars

        errors = console(stderr=True)
        columns = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[state]}"))
        self.display = bars.Progress(
            bars.SpinnerColumn(), *columns, console=errors, transient=True, disable=not errors.is_terminal
        )
        self._lines: dict[str, bars.TaskID] = {}

    def announce(self, text: str) -> None:
        self.display.console.print(_printable(text), soft_wrap=True)

    def moved(self, competitor: Competitor, status: dict[str, Any]) -> None:
        if competitor.signature not in self._lines:
            self._lines[competitor.signature] = self.display.add_task(_printable(competitor.name), total=1, state="")
        state = f"{status['time'][:16].replace('T', ' ')}  step {status['step']:,}  equity {status['equity']:,.2f}"
        self.display.update(self._lines[competitor.signature], state=state, completed=int(status["finished"]))
