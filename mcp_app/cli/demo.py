"""``jesse-mcp demo``."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from mcp_app.cli.common import open_app
from mcp_app.tools.app import App


def register(cli: typer.Typer) -> None:
    cli.command()(demo)


def demo(
    context: typer.Context,
    output: Annotated[Path, typer.Option(help="Where to write the report.")] = Path("jesse-mcp-demo.html"),
    keep: Annotated[bool, typer.Option("--keep", help="Run in the workspace, not in a throw-away one.")] = False,
) -> None:
    """Tour the product on a made-up market. It needs no network, account or key."""
    from mcp_app.cli._tour import run_demo

    if keep:
        return run_demo(open_app(context), output)
    with tempfile.TemporaryDirectory() as folder, closing(App(Path(folder))) as app:
        return run_demo(app, output)
