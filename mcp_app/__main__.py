"""The ``jesse-mcp`` command."""

import importlib
import pkgutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from fastcore.errors import CodedError
from mcp_app import cli as commands


def build_cli() -> typer.Typer:
    cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @cli.callback(invoke_without_command=True)
    def root(
        context: typer.Context,
        workspace: Annotated[Path | None, typer.Option(help="Overrides JESSE_PROJECT_PATH.")] = None,
        version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    ) -> None:
        """Quant research on Jesse, for agents and people. With no command, serves MCP over stdio."""
        context.obj = workspace
        if version:
            typer.echo(importlib.import_module("importlib.metadata").version("jesse-mcp-analytics"))
            raise typer.Exit
        if context.invoked_subcommand is None:
            from mcp_app.cli.serve import serve

            serve(context)

    for module in pkgutil.iter_modules(commands.__path__):
        if module.name.startswith("_"):  # heavy, so left to the command that needs it
            continue
        if register := getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), "register", None):
            register(cli)
    return cli


def main() -> None:
    try:
        build_cli()(prog_name="jesse-mcp")
    except CodedError as error:
        print(f"Error ({error.code}): {error.message}", file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
