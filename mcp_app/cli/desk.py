"""``jesse-mcp desk``."""

import shlex
from typing import Annotated

import typer

from mcp_app.cli.common import open_app


def register(cli: typer.Typer) -> None:
    group = typer.Typer(help="Set up paper trading.", no_args_is_help=True, rich_markup_mode=None)
    group.command()(add)
    cli.add_typer(group, name="desk")


def add(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The new desk's name.")],
    result_id: Annotated[str, typer.Option("--from", help="A backtest, a search, a finalist or a verdict.")],
    live: Annotated[bool, typer.Option("--live", help="Follow the exchange from now on.")] = False,
    start: Annotated[str | None, typer.Option(help="YYYY-MM-DD. Default: the day after the result.")] = None,
    end: Annotated[str | None, typer.Option(help="YYYY-MM-DD, included. Default: none.")] = None,
    cash: Annotated[float | None, typer.Option(help="Default: the result's starting balance.")] = None,
) -> None:
    """Add a desk that trades a result's strategy, with its parameters, symbols, account and costs."""
    from mcp_app.desks.adding import add_desk
    from mcp_app.tools.desks import facilities_of

    app = open_app(context)
    given = {"clock": "live" if live else None, "start_date": start, "end_date": end, "initial_cash": cash}
    wishes = {key: value for key, value in given.items() if value is not None}
    added = add_desk(name, result_id, wishes, app.results, facilities_of(app), app.config_file)
    desk = added.settings
    market = desk.symbols[0] if len(desk.symbols) == 1 else f"{len(desk.symbols)} symbols"
    when = "live" if live else f"as a replay from {desk.start_date}"
    typer.echo(f"Desk '{name}' trades {desk.strategy} on {market} at {desk.timeframe}, {when}.")
    if added.repeats_result:
        typer.echo("The result has seen those dates. For new evidence, import later candles or use --live.")
    command = f"jesse-mcp --workspace {shlex.quote(str(app.workspace))}"
    typer.echo(f"For an agent: {command} serve --desk {shlex.quote(name)}")
    typer.echo(f"For a look:   {command} call get_status --desk {shlex.quote(name)}")
