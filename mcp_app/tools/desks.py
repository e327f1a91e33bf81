"""Hands a workspace's parts to its desk."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcp_app.tools.app import App
from mcp_app.tools.call import Call

if TYPE_CHECKING:
    from mcp_app.desks.desk import Desk
    from mcp_app.desks.facilities import Facilities
    from mcp_app.desks.news import Collection


def facilities_of(app: App) -> Facilities:
    from mcp_app.desks.facilities import Facilities

    return Facilities(
        app.state_dir,
        app.store,
        app.executor,
        settings=lambda: app.settings,
        strategies=lambda: app.strategies,
        engines=lambda progress: Call(app, progress).engines,
    )


def desk_of(app: App) -> Desk:
    return app.service(_desk)


def news_of(app: App) -> Collection:
    return app.service(_news)


def _desk(app: App) -> Desk:
    from mcp_app.desks.desk import Desk

    return Desk(app.desk or "", facilities_of(app))


def _news(app: App) -> Collection:
    from mcp_app.desks.news import Collection

    return Collection()
