"""What the commands for people share: one workspace, tool calls with a progress bar, and tables."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

from fastcore.errors import CodedError, InvalidInput

if TYPE_CHECKING:
    from rich.console import Console

    from fastcore.progress import Progress
    from mcp_app.tools.app import App
    from mcp_app.tools.envelope import Answer


def open_app(context: typer.Context, desk: str | None = None) -> App:
    """Return the workspace's app, which closes when the command ends."""
    from mcp_app.tools.app import App

    app = App(context.obj, desk=desk)
    context.call_on_close(app.close)
    return app


def console(stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)  # users' text stays text


def answer_of(app: App, tool: str, arguments: Any) -> Answer:
    """Call a tool as a client would and wait for its end, with a progress bar on a terminal."""
    import anyio

    from mcp_app.tools.dispatch import Dispatcher
    from mcp_app.tools.terminal import progress_bar

    with progress_bar(tool) as draw:

        async def show(progress: Progress) -> None:
            draw(progress)

        return anyio.run(lambda: Dispatcher(app).call(tool, arguments, show, to_the_end=True))


def run_tool(app: App, tool: str, /, **arguments: Any) -> dict[str, Any]:
    """Return a tool's data, or raise its error. Arguments that are ``None`` count as not given."""
    from mcp_app.tools.inventory import inventory

    if any(known.name == tool and known.is_job for known in inventory().tools):
        arguments["detail"] = "full"  # the tables need it, whatever the setting
    envelope = answer_of(app, tool, arguments).envelope
    if error := envelope["error"]:
        raise CodedError(error["code"], error["message"])
    return envelope["data"]


def parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{option} is not valid JSON: {error}.") from None


def cell(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 0.1 or value == 0 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.table import Table

    body = list(rows)
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, min_width=len(title))
    for index, name in enumerate(header):
        is_numeric = any(isinstance(row[index], int | float) for row in body)
        table.add_column(name, justify="right" if is_numeric else "left", overflow="fold")
    for row in body:
        table.add_row(*map(cell, row))
    console().print(table)


def print_warnings(data: dict[str, Any]) -> None:
    for warning in data.get("warnings", ()):
        console().print(f"! {warning}", style="yellow")
