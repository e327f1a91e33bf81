"""``jesse-mcp holdout``."""

import os
from typing import Annotated

import typer

from fastcore.errors import InvalidInput
from fastcore.times import DAY_MS, date_ms, iso_date
from mcp_app.cli.common import open_app, print_table
from mcp_app.tools.app import App
from mcp_app.workspace.settings import read_config, write_config


def register(cli: typer.Typer) -> None:
    cli.command()(holdout)


def holdout(
    context: typer.Context,
    start: Annotated[str | None, typer.Argument(metavar="[DATE]", help="The first day to seal, as YYYY-MM-DD.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the seal.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Agree to open dates that are sealed now.")] = False,
) -> None:
    """Show the sealed holdout and the looks at it, or seal all candles from DATE on."""
    app = open_app(context)
    if start and clear:
        raise InvalidInput("Give a date or --clear, not both.")
    if start or clear:
        _move(app, iso_date(date_ms(start)) if start else None, yes)
    _show(app)


def _move(app: App, start: str | None, agreed: bool) -> None:
    now = app.settings.safety.holdout_start
    for name, value in os.environ.items():
        if name.upper().startswith("JESSE_MCP_SAFETY") and value and "holdout_start" in (name + value).lower():
            raise InvalidInput(f"{name} overrides {app.config_file}. Change or unset that variable.")
    if now and (start is None or start > now) and not agreed:
        raise InvalidInput(
            f"That opens sealed candles from {now} on to every tool, and what has been seen cannot be unseen. "
            "Add --yes to do it."
        )
    settings = read_config(app.config_file)
    safety = {name: value for name, value in settings.get("safety", {}).items() if name != "holdout_start"}
    settings["safety"] = safety | ({"holdout_start": start} if start else {})
    write_config(app.config_file, settings)


def _show(app: App) -> None:

    cutoff, looks = app.cutoff_ms, app.looks
    if cutoff is None:
        typer.echo("No holdout is sealed. Seal one with: jesse-mcp holdout YYYY-MM-DD")
    else:
        typer.echo(f"Candles from {iso_date(cutoff)} on are sealed.")
        _show_series(app, cutoff)
    if spent := looks.all():
        in_force = {look.id for look in looks.in_force()}
        rows = [
            [
                iso_date(look.created_ms),
                look.claim["dossier"]["subject"]["strategy"],
                ", ".join(look.markets),
                f"{iso_date(look.start_ms)} to {iso_date(look.end_ms - 1)}",
                look.number,
                (look.answer["verdict"] if look.answer else "unfinished") + ("" if look.id in in_force else ", lapsed"),
            ]
            for look in spent
        ]
        print_table("Looks", ["When", "Strategy", "Market", "Dates", "Look", "Verdict"], rows)


def _show_series(app: App, cutoff: int) -> None:
    def days(start: int, end: int) -> int:
        return max(0, round((end - start) / DAY_MS))

    rows = [
        [
            one.exchange,
            one.symbol,
            one.timeframe,
            days(one.first, min(one.end, cutoff)),
            days(max(one.first, cutoff), one.end),
        ]
        for one in app.store.view(None).series()
    ]
    if rows:
        print_table("Cached candles", ["Exchange", "Symbol", "Timeframe", "Open days", "Sealed days"], rows)
    if seen := sum(context.trial_count for context in app.ledger.contexts() if context.end_ms > cutoff):
        typer.echo(f"Trials that have already run on sealed dates: {seen:,}. They raise the bar on their markets.")
