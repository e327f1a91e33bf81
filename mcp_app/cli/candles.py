"""``jesse-mcp import`` and ``jesse-mcp sql``."""

import csv
import os
import sys
from typing import Annotated

import typer

from fastcore.errors import InvalidInput
from mcp_app.cli.common import console, open_app, print_table, print_warnings, run_tool

_MAX_OUTPUT_BYTES = 256 << 20


def register(cli: typer.Typer) -> None:
    cli.command("import")(import_candles)
    cli.command()(sql)


def import_candles(
    context: typer.Context,
    exchange: Annotated[str, typer.Argument(help="Binance, Bybit, Yahoo…; for files, any label.")],
    symbol: Annotated[str | None, typer.Argument(help="Such as BTC-USDT. Files may state their own.")] = None,
    path: Annotated[str | None, typer.Option("--path", "--file", help="A file, folder or quoted glob.")] = None,
    start_date: Annotated[str | None, typer.Option("--start-date", "--start", help="YYYY-MM-DD.")] = None,
    end_date: Annotated[str | None, typer.Option("--end-date", "--end", help="YYYY-MM-DD, included.")] = None,
    exchange_type: Annotated[str | None, typer.Option(help="futures (default) or spot.")] = None,
    source: Annotated[str | None, typer.Option(help="exchange, file, jesse_db, yahoo or alpha_vantage.")] = None,
    timeframe: Annotated[str | None, typer.Option(help="Of the source's bars; detected in files.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For times that state none.")] = None,
    columns: Annotated[str | None, typer.Option(help="Such as timestamp,open,close,high,low,volume.")] = None,
    date_order: Annotated[str | None, typer.Option(help="day_first or month_first.")] = None,
    decimal: Annotated[str | None, typer.Option(help="point or comma.")] = None,
    on_bad_rows: Annotated[str | None, typer.Option(help="error (default) or skip.")] = None,
    on_conflict: Annotated[str | None, typer.Option(help="error (default), keep or replace.")] = None,
    market_closes: Annotated[
        bool | None, typer.Option("--market-closes/--always-open", help="Default: detected.", show_default=False)
    ] = None,
    adjust: Annotated[bool, typer.Option("--adjust", help="Adjust prices for splits.")] = False,
    kind: Annotated[str | None, typer.Option(help="candles (default) or funding.")] = None,
) -> None:
    """Download candles or funding, or read them from files."""
    arguments = dict(context.params)
    app = open_app(context)
    if path:
        arguments["path"] = os.path.abspath(os.path.expanduser(path))  # a shell's paths start at its own folder
    data = run_tool(app, "candles_import", **arguments)
    header = "Symbol", "Bars", "From", "To", "New", "Held", "Gaps"
    rows = (
        [
            *(one[name] for name in ("symbol", "timeframe")),
            *(time[:10] for time in one["date_range"].values()),
            *(one.get(name) for name in ("candles_imported", "candles_already_stored", "gap_count")),
        ]
        for one in data["series"]
    )
    what = "funding events" if kind == "funding" else "candles"
    print_table(f"Imported {data['candles_imported']:,} {what} of {data['exchange'] or exchange}", header, rows)
    for reading in data.get("read_as", ()):
        roles = ", ".join(f"{role}={column}" for role, column in reading["columns"].items())
        console().print(f"Read {reading['file']} as {reading['format']}; {reading['times']}; {roles}.")
    print_warnings({"warnings": [*data.get("warnings", ()), *data.get("bad_rows", ())]})


def sql(
    context: typer.Context,
    statement: Annotated[str | None, typer.Argument(metavar="SELECT", help="One SELECT; - reads stdin.")] = None,
    max_rows: Annotated[int, typer.Option(min=1, help="Most rows to print.")] = 200,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV in place of a table.")] = False,
    views: Annotated[
        bool, typer.Option("--views", help="Print the script that gives a DuckDB shell the views.")
    ] = False,
) -> None:
    """Query the views candles, gaps, funding, results and trades, and the macro bars('4h')."""
    if views == (statement is not None):
        raise InvalidInput('Give either a query, as in jesse-mcp sql "SELECT * FROM gaps", or --views.')
    from mcp_app.research.candles.queries import SqlViews

    app = open_app(context)
    sql_views = SqlViews(app.settings, app.store, app.results, app.ledger.sightings)
    if statement is None:
        typer.echo(sql_views.script(app.state_dir / "views"))
        return
    text = sys.stdin.read() if statement == "-" else statement
    answer = sql_views.run(text, sql_views.view(), max_rows, _MAX_OUTPUT_BYTES)
    if as_csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows([answer.columns, *answer.rows])
    else:
        rows = ([f"{value:.10g}" if isinstance(value, float) else value for value in row] for row in answer.rows)
        print_table(f"{len(answer.rows):,} row(s)", answer.columns, rows)
    if answer.truncated:
        console(stderr=True).print("! There are more rows. Raise --max-rows to see them.", style="yellow")
