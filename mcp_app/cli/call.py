"""``jesse-mcp call``."""

import json
import sys
from typing import Annotated

import typer

from fastcore.errors import CodedError
from mcp_app.cli.common import answer_of, open_app, parse_json


def register(cli: typer.Typer) -> None:
    cli.command()(call)


def call(
    context: typer.Context,
    tool: Annotated[str, typer.Argument(help="The tool's name.")],
    arguments: Annotated[str, typer.Option("--json", help="Its arguments as a JSON object; - reads stdin.")] = "{}",
    desk: Annotated[str | None, typer.Option(help="Call a tool of this desk.")] = None,
) -> None:
    """Call any tool, wait for it and print its envelope. Exits with 1 if it failed."""
    from mcp_app.tools.envelope import failure

    try:
        given = parse_json(sys.stdin.read() if arguments == "-" else arguments, "--json")
        answer = answer_of(open_app(context, desk), tool, given)
    except CodedError as error:
        answer = failure(error)
    typer.echo(json.dumps(answer.envelope, indent=2, ensure_ascii=False))
    raise typer.Exit(0 if answer.envelope["ok"] else 1)
