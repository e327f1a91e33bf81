"""``jesse-mcp report``."""

from pathlib import Path
from typing import Annotated

import typer

from fastcore.errors import InvalidInput, NotFound
from mcp_app.cli.common import open_app
from mcp_app.reports.models import ReportArguments
from mcp_app.tools.toolsets.reports import archive_of

_FORMATS = ("html", "png")


def register(cli: typer.Typer) -> None:
    cli.command()(report)


def report(
    context: typer.Context,
    result_id: Annotated[str, typer.Argument(metavar="[RESULT_ID]", help="A result's id, or latest.")] = "latest",
    file_format: Annotated[
        str | None, typer.Option("--format", help="html or png. Default: as --output ends, or else html.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="The file to write. Default: under .jesse-mcp/reports.")] = None,
) -> None:
    """Write a saved result as an offline page or a picture, and print the file's path."""
    chosen = _format_of(file_format, output)
    app = open_app(context)
    found = app.results.newest(limit=1) if result_id == "latest" else [app.results.get(result_id)]
    if not found:
        raise NotFound("There is no saved result yet. Make one with `jesse-mcp backtest`, or see `jesse-mcp demo`.")

    from mcp_app.reports.building import write_report

    asked = ReportArguments.model_validate({"result_id": found[0].id, "format": chosen})
    typer.echo(write_report(asked, archive_of(app), output and output.resolve()).path)


def _format_of(asked: str | None, output: Path | None) -> str:
    ending = output.suffix.lower().removeprefix(".") if output else ""
    if asked not in (None, *_FORMATS):
        raise InvalidInput(f"--format is html or png, not '{asked}'.")
    if asked and ending in _FORMATS and ending != asked:
        raise InvalidInput(f"--format is {asked}, but --output ends in .{ending}. Change one of them.")
    if output and output.exists() and not output.is_file():
        raise InvalidInput(f"{output} is not a file. Give --output a file's name.")
    return asked or (ending if ending in _FORMATS else "html")
