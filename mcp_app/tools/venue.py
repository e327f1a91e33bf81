"""Hands a workspace's parts to an arena, whose competitors call the desk tools by the path that clients take."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from mcp_app.arena.venue import DeskTools, Envelope, Venue
from mcp_app.tools.app import App
from mcp_app.tools.call import Call
from mcp_app.tools.desks import desk_of, facilities_of
from mcp_app.tools.dispatch import Dispatcher
from mcp_app.workspace.settings import DeskSettings


def venue_of(app: App) -> Venue:
    @contextmanager
    def open_desk(name: str, settings: DeskSettings) -> Iterator[DeskTools]:
        with closing(App(app.workspace, desk=name, desk_settings=settings, executor=app.executor)) as own:
            dispatcher = Dispatcher(own)

            async def call(tool: str, arguments: dict[str, Any]) -> Envelope:
                return (await dispatcher.call(tool, arguments)).envelope

            described = {tool.name: (tool.description, tool.schema) for tool in dispatcher.tools.values()}
            yield DeskTools(desk_of(own), call, described)

    return Venue(facilities_of(app), Call(app).importer, app.ledger, open_desk)
